//! The program's standard error, kept with its node's logs.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::ChildStderr;
use tokio::sync::watch;

use crate::secrets::mask;

/// Among each node's logs, the standard error of its clients.
pub const LOG: &str = "client.log";
/// A longer line is copied in parts.
const MAX_LINE: u64 = 1 << 20;
const MAX_QUOTED: usize = 300;

/// Copies line by line, so that secrets are masked before they reach the disk. It ends when the pipe closes.
pub struct Log {
    last_line: watch::Receiver<Option<String>>,
}

impl Log {
    pub fn start(errors: ChildStderr, folder: &Path) -> Result<Self> {
        let path = folder.join(LOG);
        let file =
            fs::create_dir_all(folder).and_then(|()| File::options().create(true).append(true).open(&path));
        let file = file.with_context(|| format!("cannot write {}", path.display()))?;
        let (sender, last_line) = watch::channel(None);
        tokio::spawn(copy(errors, file, sender));
        Ok(Self { last_line })
    }

    /// What a program that has ended said last.
    pub async fn last_line(&mut self) -> Option<String> {
        let end_of_copy = async { while self.last_line.changed().await.is_ok() {} };
        // A child that has left the process group may keep the pipe open.
        tokio::time::timeout(Duration::from_secs(1), end_of_copy).await.ok();
        self.last_line.borrow().clone()
    }
}

async fn copy(errors: ChildStderr, mut file: File, last_line: watch::Sender<Option<String>>) {
    let (mut errors, mut line) = (BufReader::new(errors), Vec::new());
    while let Ok(1..) = (&mut errors).take(MAX_LINE).read_until(b'\n', &mut line).await {
        let text = String::from_utf8_lossy(&line);
        let text = mask(&text);
        // On a full disk the pipe must still be drained, or the program would block.
        file.write_all(text.as_bytes()).ok();
        if !text.trim().is_empty() {
            last_line.send_replace(Some(text.trim().chars().take(MAX_QUOTED).collect()));
        }
        line.clear();
    }
}
