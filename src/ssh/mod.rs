//! One kept SSH session a node. The only user of russh.

mod config;
mod endpoint;
mod host_key;
mod login;
mod vagrant;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use russh::client::{Handle, Msg};
use russh::{Channel, ChannelMsg};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::{Mutex, Semaphore};
use tokio::time::timeout;

pub use config::expand_home;
pub use endpoint::{Endpoint, Host};
use host_key::HostKeyCheck;

const LOGIN_DEADLINE: Duration = Duration::from_secs(20);
/// sshd allows ten, and frees a closed channel a moment later than we do.
const MAX_CHANNELS: usize = 6;
const MAX_STDERR: usize = 16 << 10;

/// How a remote command ended.
pub struct CommandEnd {
    pub status: u32,
    pub stderr: String,
}

/// Logs in when first used, and again whenever the connection has been lost.
pub struct SshSession {
    pub endpoint: Endpoint,
    handle: Mutex<Option<Arc<Handle<HostKeyCheck>>>>,
    channels: Semaphore,
}

impl SshSession {
    pub fn new(endpoint: Endpoint) -> Self {
        Self { endpoint, handle: Mutex::new(None), channels: Semaphore::new(MAX_CHANNELS) }
    }

    /// Runs `command` at most once: one that may have started is never sent again.
    pub async fn exec(
        &self,
        command: &str,
        stdin: impl AsyncRead + Unpin,
        stdout: &mut (impl AsyncWrite + Unpin),
        deadline: Duration,
    ) -> Result<CommandEnd> {
        let _permit = self.channels.acquire().await?;
        let (mut reader, writer) = self.open_channel().await?.split();
        let send = async {
            // A command that ends without reading its input explains itself by its status.
            if writer.exec(false, command).await.is_ok() && writer.data(stdin).await.is_ok() {
                writer.eof().await.ok();
            }
            std::future::pending().await
        };
        let receive = async {
            let (mut status, mut stderr) = (None, Vec::new());
            // The status can follow the end of the output, so read until the channel closes.
            while let Some(message) = reader.wait().await {
                match message {
                    ChannelMsg::Data { data } => stdout.write_all(&data).await?,
                    ChannelMsg::ExtendedData { data, .. } => {
                        stderr.extend_from_slice(&data);
                        stderr.drain(..stderr.len().saturating_sub(MAX_STDERR));
                    }
                    ChannelMsg::ExitStatus { exit_status } => status = Some(exit_status),
                    _ => {}
                }
            }
            stdout.flush().await?;
            let status = status.context("the SSH connection was lost, or the command was killed")?;
            Ok(CommandEnd { status, stderr: String::from_utf8_lossy(&stderr).trim().to_owned() })
        };
        let exchange = async {
            tokio::select! { ending = receive => ending, never = send => never }
        };
        let ending = timeout(deadline, exchange).await;
        timeout(Duration::from_secs(1), writer.close()).await.ok();
        ending.map_err(|_| anyhow!("no answer over SSH in {}", humantime::format_duration(deadline)))?
    }

    /// On a new connection if the kept one is dead, or has all the channels that MaxSessions allows.
    async fn open_channel(&self) -> Result<Channel<Msg>> {
        let open = async |handle: &Handle<HostKeyCheck>| {
            let opened = timeout(Duration::from_secs(10), handle.channel_open_session()).await;
            opened.context("the SSH server stopped answering")?.context("cannot open an SSH channel")
        };
        let kept = self.connection(None).await?;
        match open(&kept).await {
            Ok(channel) => Ok(channel),
            Err(_) => open(&*self.connection(Some(&kept)).await?).await,
        }
    }

    /// The kept connection, or a new one if that is closed or `broken`.
    async fn connection(
        &self,
        broken: Option<&Arc<Handle<HostKeyCheck>>>,
    ) -> Result<Arc<Handle<HostKeyCheck>>> {
        let login = async {
            let mut kept = self.handle.lock().await;
            kept.take_if(|kept| kept.is_closed() || broken.is_some_and(|broken| Arc::ptr_eq(kept, broken)));
            match &*kept {
                Some(handle) => Ok(handle.clone()),
                None => Ok(kept.insert(Arc::new(login::log_in(&self.endpoint).await?)).clone()),
            }
        };
        let (endpoint, waited) = (&self.endpoint, humantime::format_duration(LOGIN_DEADLINE));
        let silent = || format!("{endpoint} did not answer in {waited}; check that it is up and runs sshd");
        timeout(LOGIN_DEADLINE, login).await.ok().with_context(silent)?
    }
}
