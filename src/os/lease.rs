//! The controller's side of `shell/lease.sh`.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail, ensure};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::{LIBRARY, Node, on_each, sh};

const PULSE: Duration = Duration::from_millis(500);

/// A run's hold on its nodes. When it lapses, they undo their faults by themselves.
pub struct Lease {
    nodes: Vec<Node>,
    length: Duration,
    /// A task for each node held, so that nothing else that the run does can delay a pulse.
    renewals: Mutex<JoinSet<()>>,
    /// Why a node was lost.
    loss: watch::Sender<Option<String>>,
}

impl Lease {
    /// Nothing is held until [`claim`](Self::claim). `length` is how long a node waits for a pulse.
    pub fn new(nodes: &[Node], length: Duration) -> Self {
        Self { nodes: nodes.to_vec(), length, renewals: Mutex::default(), loss: watch::Sender::new(None) }
    }

    /// Fails if a live run holds a node, and waits out the lease of a dead one. What it wins is
    /// renewed until it is released, or this is dropped.
    pub async fn claim(&self) -> Result<()> {
        let lines = on_each(&self.nodes, Node::second_line).await?;
        let claim = |node| self.claim_node(node, &lines[Node::index(node)]);
        // One node first, so that of two runs that start together, one gets them all.
        let first = self.nodes.iter().min_by_key(|node| node.address());
        if let Some(node) = first {
            claim(node).await?;
        }
        let claim_rest = async |node| if Some(node) == first { Ok(()) } else { claim(node).await };
        on_each(&self.nodes, claim_rest).await.map(drop)
    }

    async fn claim_node(&self, node: &Node, line: &Node) -> Result<()> {
        let token = format!("{:016x}", fastrand::u64(..));
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let who = format!("process {} on {host}", std::process::id());
        let claim = sh!("claim", token, who, self.length.as_secs_f64().ceil());
        let mut answers = Vec::new();
        loop {
            let answer = node.run_with(&claim, LIBRARY.into(), Duration::from_secs(60)).await?;
            let Some((_pulse, holder)) = answer.split_once(' ') else { break };
            answers.push(answer.clone());
            answers.dedup();
            // One pulse may have been on its way when the holder died.
            ensure!(
                answers.len() <= 2,
                "{} is in use by another run of chaos ({holder}); wait for it, or stop it",
                node.name()
            );
            node.set_status(format!("waiting for the lease of {holder} to lapse"));
            sleep(PULSE).await;
        }
        *line.0.token.lock().unwrap() = Some(token.clone());
        *node.0.token.lock().unwrap() = Some(token);
        let (node, line, length, loss) = (node.clone(), line.clone(), self.length, self.loss.clone());
        self.renewals.lock().unwrap().spawn(async move {
            if let Err(error) = renew(&node, &line, length).await {
                loss.send_modify(|loss| *loss = loss.take().or(Some(format!("{error:#}"))));
            }
        });
        Ok(())
    }

    /// The nodes that are ours now.
    pub fn held(&self) -> Vec<Node> {
        self.nodes.iter().filter(|node| is_held(node)).cloned().collect()
    }

    /// Ends only when a node is lost.
    pub async fn keep(&self) -> anyhow::Error {
        self.loss.subscribe().wait_for(Option::is_some).await.ok();
        anyhow!(self.loss.borrow().clone().unwrap_or_default())
    }

    /// Gives a node back. If an undo has failed there, the node goes on trying it by itself.
    pub async fn release(node: &Node) -> Result<()> {
        let token = node.0.token.lock().unwrap().take().unwrap_or_default();
        node.run(&format!("owned_by {token}; release")).await.map(drop)
    }
}

fn is_held(node: &Node) -> bool {
    node.0.token.lock().unwrap().is_some()
}

/// Returns when `node` has been released.
async fn renew(node: &Node, line: &Node, length: Duration) -> Result<()> {
    let (mut renewed, mut shell) = (Instant::now(), line.standing_shell());
    loop {
        let answer = shell.ask("pulse", length).await;
        if !is_held(node) {
            return Ok(());
        }
        match answer {
            Ok(answer) if answer == "renewed" => renewed = Instant::now(),
            Ok(_) => bail!(
                "{} heard nothing from chaos for a whole lease, and has undone its faults; on a slow link, raise `lease`",
                node.name()
            ),
            Err(error) => ensure!(renewed.elapsed() < length, "lost {error:#}"),
        }
        sleep(PULSE).await;
    }
}
