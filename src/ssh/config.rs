//! A host's settings, asked of `ssh` itself, which alone knows every rule of its configuration.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::Host;

/// What `ssh -G` prints for one host.
pub struct HostConfig<'a> {
    host: &'a Host,
    file: Option<&'a Path>,
    text: String,
}

impl<'a> HostConfig<'a> {
    /// With a `file`, ssh reads neither the user's configuration nor the system's.
    pub fn read(host: &'a Host, file: Option<&'a Path>) -> Result<Self> {
        Self { host, file, text: String::new() }.with(&[])
    }

    fn with(&self, options: &[&str]) -> Result<Self> {
        let Host { host, user, port, .. } = self.host;
        let mut ssh = Command::new("ssh");
        ssh.arg("-G").args(options);
        ssh.args(self.file.iter().flat_map(|file| [Path::new("-F"), file]));
        ssh.args(user.iter().flat_map(|user| ["-l", user]));
        ssh.args(port.map(|port| format!("-p{port}")));
        let text = output(ssh.arg("--").arg(host))
            .with_context(|| format!("cannot read the SSH settings of `{host}`"))?;
        Ok(Self { text, ..*self })
    }

    fn all(&self, key: &'static str) -> impl Iterator<Item = &str> {
        self.text.lines().filter_map(move |line| line.strip_prefix(key)?.strip_prefix(' '))
    }

    pub fn get(&self, key: &'static str) -> Option<&str> {
        self.all(key).next()
    }

    pub fn required(&self, key: &'static str) -> Result<&str> {
        self.get(key).with_context(|| format!("`ssh -G` gave no {key}"))
    }

    /// `ssh -G` fills in `%h` and the like for some keys only, so `text` is passed off as one of those.
    fn expand(&self, text: &str, option: &str, key: &'static str) -> Result<String> {
        if !text.contains(['%', '$']) {
            return Ok(text.to_owned());
        }
        Ok(self.with(&[&format!("{option}{text}")])?.required(key)?.to_owned())
    }

    pub fn key_files(&self) -> Result<Vec<PathBuf>> {
        let files = self.all("identityfile").filter(|file| *file != "none");
        files.map(|file| self.expand(file, "-S", "controlpath").map(expand_home)).collect()
    }

    pub fn agent_socket(&self) -> Option<PathBuf> {
        let variable = match self.get("identityagent") {
            None | Some("SSH_AUTH_SOCK") => "SSH_AUTH_SOCK",
            Some("none") => return None,
            Some(socket) => match socket.strip_prefix('$') {
                Some(variable) => variable,
                None => return Some(expand_home(socket)),
            },
        };
        std::env::var_os(variable).filter(|socket| !socket.is_empty()).map(PathBuf::from)
    }

    /// The files that `key` lists. ssh puts spaces between them, and quotes none that a name has.
    pub fn known_hosts(&self, key: &'static str) -> Vec<PathBuf> {
        let files = self.get(key).filter(|files| *files != "none").unwrap_or_default();
        let mut names: Vec<String> = Vec::new();
        for word in files.split_terminator(' ') {
            match names.last_mut() {
                Some(name) if name.starts_with(['/', '~']) && !word.starts_with(['/', '~']) => {
                    *name += &format!(" {word}");
                }
                _ => names.push(word.to_owned()),
            }
        }
        names.iter().map(expand_home).collect()
    }

    /// The shell command whose input and output lead to the host, if it is not reached directly.
    pub fn proxy_command(&self) -> Result<Option<String>> {
        let expand = |text| self.expand(text, "-oRemoteCommand=", "remotecommand");
        let Some(hops) = self.get("proxyjump") else {
            ensure!(self.get("proxyusefdpass") != Some("yes"), "ProxyUseFdpass is not supported");
            return self.get("proxycommand").map(expand).transpose();
        };
        let (hops, file) = (expand(hops)?, self.file.map(Path::to_string_lossy));
        let target = format!("[{}]:{}", self.required("hostname")?, self.required("port")?);
        let mut words = vec!["ssh", "-oBatchMode=yes", "-W", &target];
        words.extend(file.iter().flat_map(|file| ["-F", file]));
        // Without `-J`, the last hop follows its own ProxyJump.
        let (earlier, last) = hops.rsplit_once(',').unzip();
        words.extend(earlier.iter().flat_map(|earlier| ["-J", earlier]));
        let last = format!("ssh://{}", last.unwrap_or(&hops));
        Ok(Some(shlex::try_join(words.into_iter().chain([&*last]))?))
    }
}

/// What `command` prints, or else its complaint.
pub fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.stdin(Stdio::null()).output().with_context(|| format!("cannot run `{program}`"))?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Replaces a leading `~` with the user's home.
pub fn expand_home(path: impl AsRef<Path>) -> PathBuf {
    let (path, home) = (path.as_ref(), std::env::home_dir().unwrap_or_default());
    path.strip_prefix("~").map_or_else(|_| path.to_owned(), |rest| home.join(rest))
}
