//! What a description says of a database that runs: its recovery, its integrity and its members.

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;

use super::description::MemberCommands;
use super::{Described, PATIENT, QUICK};
use crate::db::{Integrity, Operator};
use crate::nemesis::Membership;
use crate::os::{Cluster, Node, on_each};
use crate::template::Template;

#[async_trait]
impl Operator for Described {
    async fn version(&self, cluster: &Cluster, node: &Node) -> Result<String> {
        let printed = match &self.description.version {
            Some(version) => self.run("`version`", version, cluster, node).await?,
            None => self.client.version(cluster, node).await?,
        };
        Ok(printed.lines().next().unwrap_or_default().chars().take(200).collect())
    }

    async fn recover(&self, cluster: &Cluster) -> Result<()> {
        let Some(recover) = &self.description.recover else { return Ok(()) };
        for node in cluster.nodes() {
            // Its servers may only just have been started again.
            cluster.wait_for("`recover`", || self.run("`recover`", recover, cluster, node)).await;
        }
        Ok(())
    }

    async fn check_integrity(&self, cluster: &Cluster) -> Result<Integrity> {
        let Some(commands) = &self.description.integrity else { return Ok(Integrity::Unchecked) };
        let everywhere = async |place: &str, command: &Template| {
            on_each(cluster.nodes(), async |node| {
                command.run(place, node, &self.scope(cluster, node), PATIENT).await
            })
            .await
        };
        if let Some(check) = &commands.check {
            let findings = cluster.nodes().iter().zip(everywhere("`integrity.check`", check).await?);
            if let Some((node, damage)) = findings.into_iter().find(|(_, printed)| !printed.is_empty()) {
                return Ok(Integrity::damaged(node, &damage));
            }
        }
        let Some(digest) = &commands.digest else { return Ok(Integrity::Intact) };
        let printed = everywhere("`integrity.digest`", digest).await?;
        let mut copies = Vec::new();
        for (node, printed) in cluster.nodes().iter().zip(&printed).filter(|(_, it)| !it.is_empty()) {
            let (position, digest) =
                printed.split_once('\n').context("`integrity.digest` must print two lines or more")?;
            copies.push((node.name(), position.to_owned(), digest.replace('\n', ", ")));
        }
        Integrity::of_copies(&copies)
    }

    fn membership(&self) -> Option<&dyn Membership> {
        self.description.member.as_ref().map(|_| self as _)
    }
}

impl Described {
    /// Runs a command about `target` on the first of the other nodes where it works.
    async fn ask_peers(
        &self,
        key: &str,
        command: fn(&MemberCommands) -> &Template,
        cluster: &Cluster,
        target: &Node,
    ) -> Result<String> {
        let command = command(self.description.member.as_ref().context("the description has no `member`")?);
        let mut answer = Err(anyhow!("there is no other node"));
        for peer in cluster.peers(target) {
            let scope = self.scope(cluster, peer).about(target);
            answer = command.run(&format!("`member.{key}`"), peer, &scope, QUICK).await;
            if answer.is_ok() {
                break;
            }
        }
        answer
    }
}

#[async_trait]
impl Membership for Described {
    async fn remove(&self, cluster: &Cluster, node: &Node) -> Result<()> {
        self.ask_peers("remove", |it| &it.remove, cluster, node).await.map(drop)
    }

    async fn has_left(&self, cluster: &Cluster, node: &Node) -> Result<String> {
        self.ask_peers("verify", |it| &it.verify, cluster, node).await
    }

    async fn add(&self, cluster: &Cluster, node: &Node) -> Result<()> {
        let announce = || self.ask_peers("add", |it| &it.add, cluster, node);
        let scope = self.scope(cluster, node).joining(&cluster.wait_for("`member.add`", announce).await);
        self.write_files(node, &scope).await?;
        for process in &self.description.processes {
            if process.runs_in(&scope, &self.variables)? {
                process.start(node, &scope).await?;
                cluster.wait_for(&process.name.to_string(), || process.ready(node, &scope)).await;
            }
        }
        Ok(())
    }
}
