//! Keeps the servers running, and tells their crashes from the exits that are to be expected.

mod alarm;
mod blame;
mod last_words;
mod set_up;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use futures::future::{join_all, try_join_all};

use super::recorder::Recorder;
use super::{Event, Sink};
use crate::history::Note;
use crate::os::{Death, Node, ServerState, StandingShell};
use alarm::PanicAlarm;
use blame::{Manner, Victim, explaining_fault};
use last_words::{LastWords, PANIC};
use set_up::{FalseStarts, ServerId};

/// Between two looks at a node's servers, and so the most that a crash's time is late.
const INTERVAL: Duration = Duration::from_millis(500);
/// More panics in the log, and the server's death, are the same crash for this long.
const THROES: Duration = Duration::from_secs(10);

pub struct Watch<'a> {
    recorder: &'a Recorder,
    sink: &'a Sink,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    /// How far each server's log has been read.
    offsets: HashMap<ServerId, u64>,
    /// When a server that has not died since last panicked, and whether that was a crash.
    panics: HashMap<ServerId, (Instant, bool)>,
    /// The ends that are no crash, by the server's name and what is said of them.
    excused: BTreeMap<(String, String), Excused>,
    false_starts: FalseStarts,
    /// Whether a server that does not start has ended the run, which says all there is to say.
    has_given_up: bool,
    /// The names of the servers that have crashed in set-up.
    crashed_in_set_up: BTreeSet<String>,
}

#[derive(Default)]
struct Excused {
    nodes: BTreeSet<String>,
    times: u32,
    cause: String,
    /// How many faults had struck when it was last shown as progress.
    shown_after: Option<usize>,
}

/// A death, or a panic in the log of a server that lives on.
struct Incident {
    server: ServerId,
    death: Option<Death>,
    words: LastWords,
}

impl Incident {
    fn manner(&self) -> Manner {
        let may_lack_space = self.words.blame_a_full_disk();
        match self.death.as_ref().and_then(|death| death.exit.signal()).or(self.words.signal()) {
            Some(signal) => match Manner::of_signal(signal, may_lack_space) {
                Manner::Panic { .. } if self.words.panic().is_none() => self.manner_of_bare_abort(),
                manner => manner,
            },
            None if self.words.panic().is_some() => Manner::Panic { may_lack_space },
            None => Manner::Orderly,
        }
    }

    /// An abort with no panic or assertion in the log is how some servers give up, and how others fail
    /// in the middle of an exit. Their last error may then never have reached the log.
    fn manner_of_bare_abort(&self) -> Manner {
        let is_starting = self.death.as_ref().is_some_and(|death| death.while_starting);
        if self.words.blame_a_lost_donor() || is_starting && self.words.end_in_a_search_for_peers() {
            return Manner::Orderly;
        }
        Manner::Panic { may_lack_space: true }
    }

    /// What follows the server's name in a sentence.
    fn detail(&self) -> String {
        match (self.death.as_ref().map(|death| death.exit), self.words.panic()) {
            (Some(exit), Some(panic)) => format!("{exit} after it panicked: {panic}"),
            (Some(exit), None) => format!("{exit}. Its log ends:\n{}", self.words.ending()),
            (None, _) => format!("panicked, as its log says: {}", self.words.cause()),
        }
    }
}

impl<'a> Watch<'a> {
    pub fn new(recorder: &'a Recorder, sink: &'a Sink) -> Self {
        Self { recorder, sink, memory: Mutex::default() }
    }

    /// Keeps the servers running. Ends only if one will not start.
    pub async fn supervise(&self, nodes: &[Node]) -> anyhow::Error {
        match try_join_all(nodes.iter().map(|node| self.supervise_node(node, nodes))).await {
            Err(error) => error,
            Ok(_) => std::future::pending().await,
        }
    }

    async fn supervise_node(&self, node: &Node, nodes: &[Node]) -> Result<()> {
        let (mut shell, mut alarm) = (node.standing_shell(), PanicAlarm::default());
        loop {
            tokio::time::sleep(INTERVAL).await;
            self.look(node, nodes, &mut shell, alarm.take()).await?;
            let servers = node.servers().await.into_iter();
            alarm.cover(node, servers.map(|server| (self.offset(&id(node, &server.name)), server.name)));
        }
    }

    /// Reports what has happened since the supervision ended.
    pub async fn look_once_more(&self, node: &Node, nodes: &[Node]) {
        if !self.memory.lock().unwrap().has_given_up {
            let servers = node.servers().await.into_iter().map(|server| server.name).collect();
            self.look(node, nodes, &mut node.standing_shell(), servers).await.ok();
        }
    }

    /// Judges the deaths on `node`, and the panics in the logs of `suspects`. A node that does not
    /// answer is the lease's business, so its errors are passed over.
    async fn look(
        &self,
        node: &Node,
        nodes: &[Node],
        shell: &mut StandingShell,
        suspects: BTreeSet<String>,
    ) -> Result<()> {
        for death in node.supervise(shell).await.unwrap_or_default() {
            let server = id(node, &death.process);
            let words = self.read_log(node, &server, death.log_size).await;
            self.judge(&Incident { server, death: Some(death), words }, &census(nodes).await)?;
        }
        for server in suspects.iter().map(|process| id(node, process)) {
            let words = self.read_log(node, &server, None).await;
            // If there is none now, it has been read with the death that it led to.
            if words.panic().is_some() {
                self.judge(&Incident { server, death: None, words }, &[])?;
            }
        }
        Ok(())
    }

    fn offset(&self, server: &ServerId) -> u64 {
        self.memory.lock().unwrap().offsets.get(server).copied().unwrap_or_default()
    }

    /// Reads what is new in a log, up to its size at a death or to its end. So no panic counts twice.
    async fn read_log(&self, node: &Node, server: &ServerId, death_at: Option<u64>) -> LastWords {
        let excerpt = node.log_excerpt(&server.1, (self.offset(server), death_at), PANIC).await;
        let Ok((text, end)) = excerpt else { return LastWords::new("(its log could not be read)") };
        let words = LastWords::new(&text);
        // The last lines of a server that lives on may yet be needed to explain its death.
        if death_at.is_some() || words.panic().is_some() {
            self.memory.lock().unwrap().offsets.insert(server.clone(), end);
        }
        words
    }

    /// Records a crash, or notes why it is none. Fails if the set-up cannot succeed.
    fn judge(&self, incident: &Incident, servers: &[(ServerId, ServerState)]) -> Result<()> {
        let memory = &mut *self.memory.lock().unwrap();
        let (node, process) = incident.server.clone();
        let peers: Vec<_> = servers.iter().filter(|(server, _)| *server != incident.server).collect();
        let (excuse, is_set_up) = (self.excuse(incident, &peers), self.recorder.elapsed().is_zero());

        let earlier = memory.panics.remove(&incident.server).filter(|(when, _)| when.elapsed() < THROES);
        // A panic that a fault explains does not cover a segmentation fault that follows it.
        let same = earlier.filter(|(_, was_crash)| *was_crash || incident.manner() != Manner::Faulted);
        if incident.death.is_none() {
            memory.panics.insert(incident.server.clone(), same.unwrap_or((Instant::now(), excuse.is_none())));
        }
        match excuse {
            _ if same.is_some() => {}
            Some(excuse) => self.note(memory, incident, excuse),
            // A server that cannot start fails alike on every node and at every try.
            None if is_set_up && !memory.crashed_in_set_up.insert(process.clone()) => {}
            None => {
                let (node, process) = incident.server.clone();
                self.recorder.note(Note::Crash { node, process, detail: incident.detail() });
            }
        }

        if is_set_up && incident.death.is_some() {
            let peers: Vec<_> = peers.iter().map(|(peer, state)| (peer.clone(), state.is_up)).collect();
            let blames_peers = incident.words.blame_the_peers();
            if memory.false_starts.is_hopeless(&incident.server, blames_peers, &peers, Instant::now()) {
                memory.has_given_up = true;
                memory.excused.retain(|(name, _), _| *name != process);
                bail!("{process} on {node} does not start: it {}", incident.detail());
            }
        }
        Ok(())
    }

    /// What to say of an incident that is no crash.
    fn excuse(&self, incident: &Incident, peers: &[&(ServerId, ServerState)]) -> Option<String> {
        let (node, manner, now) = (&incident.server.0, incident.manner(), self.recorder.elapsed());
        let is_starting = now.is_zero() || incident.death.as_ref().is_some_and(|death| death.while_starting);
        if manner == Manner::Orderly && is_starting {
            return Some("exited while starting".to_owned());
        }
        let has_neighbours = peers.iter().any(|((other, _), _)| other == node);
        let verb = match manner {
            Manner::Orderly => "exited",
            Manner::Panic { .. } => "panicked",
            Manner::Killed | Manner::BusError | Manner::Faulted => "was killed",
        };
        if let Some(fault) =
            explaining_fault(Victim { node, manner, has_neighbours }, &self.recorder.notes(), now)
        {
            return Some(format!("{verb} under `{fault}`"));
        }
        let lacks_a_peer = manner == Manner::Orderly && peers.iter().any(|(_, state)| state.is_recovering);
        lacks_a_peer.then(|| "exited before its peers were back".to_owned())
    }

    /// Shows one line of progress for a fault, however many servers exit after it and how often.
    fn note(
        &self,
        memory: &mut Memory,
        Incident { server: (node, process), words, .. }: &Incident,
        excuse: String,
    ) {
        let text = format!("{process} on {node} {excuse}, and is started again: {}", words.cause());
        let excused = memory.excused.entry((process.clone(), excuse)).or_default();
        excused.nodes.insert(node.clone());
        excused.times += 1;
        excused.cause = words.cause().to_owned();
        let faults =
            self.recorder.notes().iter().filter(|(_, note)| matches!(note, Note::Inject { .. })).count();
        // In set-up it may yet become the run's error, which is to be said once.
        if !self.recorder.elapsed().is_zero() && excused.shown_after.replace(faults) != Some(faults) {
            (self.sink)(Event::Notice { text });
        }
    }

    /// For the result: a sentence for each kind of end that was no crash, with the last cause.
    pub fn early_exits(&self) -> Vec<String> {
        let sentence =
            |((process, excuse), Excused { nodes, times, cause, .. }): (&(String, String), &Excused)| {
                let nodes = nodes.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
                let times = if *times == 1 { "once".to_owned() } else { format!("{times} times") };
                format!("{process} on {nodes} {excuse} {times}, and was started again: {cause}")
            };
        self.memory.lock().unwrap().excused.iter().map(sentence).collect()
    }
}

fn id(node: &Node, process: &str) -> ServerId {
    (node.name().to_owned(), process.to_owned())
}

/// Every server of the cluster.
async fn census(nodes: &[Node]) -> Vec<(ServerId, ServerState)> {
    let of_node = async |node: &Node| {
        let with_id = |state: ServerState| (id(node, &state.name), state);
        node.servers().await.into_iter().map(with_id).collect::<Vec<_>>()
    };
    join_all(nodes.iter().map(of_node)).await.concat()
}
