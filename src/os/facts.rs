//! What a node says of itself at login, and which of its addresses is the cluster's.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::quote;
use crate::ssh::{Endpoint, SshSession};

#[derive(Clone, Debug, Default)]
pub struct NodeFacts {
    pub sudo: bool,
    /// As `uname -m` has it.
    pub machine: String,
    /// The same on machines that share a kernel, and so a clock.
    pub boot_id: String,
    /// The port that sshd listens on, which forwarding may hide from us.
    pub ssh_port: u16,
    ssh_address: Option<IpAddr>,
    /// Every address that is this node's alone.
    pub addresses: Vec<IpAddr>,
    pub address: String,
}

const SURVEY: &str = r#"PATH=$PATH:/usr/sbin:/sbin
echo "chaos $(id -u) $(uname -m) $(cat /proc/sys/kernel/random/boot_id) $SSH_CONNECTION"
ip -o address show scope global | awk '{ sub("/.*", "", $4); print $4 }'"#;

impl NodeFacts {
    /// For a node that only clients will talk to.
    pub fn without_login(endpoint: &Endpoint) -> Self {
        let address = endpoint.given.address.as_ref().unwrap_or(&endpoint.hostname).clone();
        Self { address, ..Self::default() }
    }

    pub async fn gather(session: &SshSession) -> Result<Self> {
        let run = async |command: &str| {
            let mut output = Vec::new();
            let ending =
                session.exec(command, tokio::io::empty(), &mut output, Duration::from_secs(20)).await?;
            anyhow::Ok((ending, String::from_utf8_lossy(&output).into_owned()))
        };
        let (ending, survey) = run(&format!("sh -c {}", quote(SURVEY))).await?;
        let words: Vec<&str> = survey.split_whitespace().collect();
        let ["chaos", uid, machine, boot_id, _, _, ssh_address, ssh_port, addresses @ ..] = &words[..] else {
            let said = survey.clone() + &ending.stderr;
            bail!(
                "it must run Linux, with a login shell other than csh whose start-up files print nothing; it said {said:?}"
            );
        };
        let sudo = session.endpoint.given.sudo.unwrap_or(*uid != "0");
        if sudo {
            let (ending, _) = run("sudo -n true").await?;
            ensure!(
                ending.status == 0,
                "sudo does not work unattended ({}). Its sudoers needs `{} ALL=(ALL) NOPASSWD: ALL` and no `requiretty`; or log in as root",
                ending.stderr,
                session.endpoint.user
            );
        }
        Ok(Self {
            sudo,
            machine: machine.to_string(),
            boot_id: boot_id.to_string(),
            ssh_port: ssh_port.parse()?,
            ssh_address: ssh_address.parse().ok(),
            addresses: addresses.iter().filter_map(|address| address.parse().ok()).collect(),
            address: String::new(),
        })
    }

    /// Settles the cluster address. An address that `others` have too, as behind VirtualBox's NAT,
    /// names no node.
    pub async fn choose_address(&mut self, endpoint: &Endpoint, others: &[IpAddr]) -> Result<()> {
        self.addresses.retain(|address| !others.contains(address));
        let address = if let Some(given) = &endpoint.given.address {
            let mut resolved = tokio::net::lookup_host((given.as_str(), 0)).await.into_iter().flatten();
            let address = resolved.find(|address| address.is_ipv4()).map(|address| address.ip());
            address
                .with_context(|| format!("`address: {given}` is not an IPv4 address, nor the name of one"))?
        } else {
            let candidates = self.addresses.iter().filter(|address| address.is_ipv4());
            let is_second_choice =
                |address| (Some(address) == self.ssh_address) == endpoint.has_management_network;
            *candidates.min_by_key(|address| is_second_choice(**address)).context(
                "it has no IPv4 address of its own, or no `ip` command; install iproute2, or set the host's `address`",
            )?
        };
        if !self.addresses.contains(&address) {
            self.addresses.push(address);
        }
        self.address = address.to_string();
        Ok(())
    }
}
