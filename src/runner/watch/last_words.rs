//! What a server's log says about its end.

use std::sync::LazyLock;

use regex::Regex;

/// What programs write as they panic or fail an assertion. The nodes match it too, so it keeps to
/// the syntax that POSIX's extended regular expressions share with Rust's.
pub const PANIC: &str = concat!(
    // Go, which catches a fatal signal, and exits with status 2
    r#"(^|[ "])panic: |^fatal error: |runtime error: |^SIG(SEGV|BUS|ABRT|ILL|FPE): "#,
    // Rust, TiKV up to 2.1, and later TiKV, whose orderly exits are FATAL too but have no backtrace
    r"|panicked at|' panicked '|\[FATAL\].*\[backtrace=",
    // glibc, musl and libstdc++
    r"|Assertion .*' failed|Assertion failed: |stack smashing detected|terminate called ",
    // PostgreSQL
    r"|PANIC: |TRAP: |was terminated by signal",
    // MariaDB, Redis and Java
    r"|got signal (6|7|11) |Assertion failure|REDIS BUG REPORT START|A fatal error has been detected by",
);

const MAX_LINE_CHARS: usize = 300;

macro_rules! pattern {
    ($name:ident = $pattern:expr) => {
        static $name: LazyLock<Regex> = LazyLock::new(|| Regex::new($pattern).expect("a valid pattern"));
    };
}

pattern!(PANICS = PANIC);
pattern!(SIGNAL = r"(?:terminated by|got) signal ([0-9]+)");
// A refused flag is followed by pages of usage, in which anything may look like an error.
pattern!(
    BAD_FLAG = "(?i-u)flag provided but not defined|(unknown|unrecognized|invalid) (flag|option)|for flag -"
);
pattern!(FATAL = r"(?i-u)\b(fatal|crit|critical)\b| C \| ");
pattern!(ERROR = "(?i-u)erro|fail|invalid|cannot|could not|unable|denied|not found");
pattern!(NO_SPACE = r"(?i-u)no space left|enospc|disk (is )?full|err(no|or)[ a-z:=]{0,10}28\b");
pattern!(
    NO_PEERS = concat!(
        "(?i-u)connection (refused|reset)|unreachable|no route|timed out|deadline exceeded|unavailable",
        "|(not|n't|failed to|unable to) (connect|reach|join)|no (leader|quorum|peer|primary)",
        "|not bootstrapped|failed to respond|waiting for",
    )
);
// Galera aborts by design when the node that is bringing it up to date goes away.
pattern!(LOST_DONOR = "State transfer (cannot be completed|request failed)|Will never receive state");

/// A part of a log that ends with a panic, or else with the last that the server wrote.
pub struct LastWords(String);

impl LastWords {
    pub fn new(excerpt: &str) -> Self {
        // Before any line is cut short, which could leave half of a secret.
        Self(crate::secrets::mask(excerpt).to_string())
    }

    fn is_panic(line: &str) -> bool {
        PANICS.is_match(line)
    }

    /// The line in which it panicked.
    pub fn panic(&self) -> Option<&str> {
        self.0.lines().find(|line| Self::is_panic(line)).map(clip)
    }

    /// The signal that the panic's line names, which may have killed only one of its processes.
    pub fn signal(&self) -> Option<u8> {
        SIGNAL.captures(self.panic()?)?[1].parse().ok()
    }

    /// So many of the last lines, the newest first, without the frames of a stack trace. Go and Java
    /// indent those with a tab, or write a function's name alone.
    fn last_messages(&self, count: usize) -> impl Iterator<Item = &str> {
        let is_message = |line: &&str| !line.starts_with('\t') && line.trim().contains([' ', '"']);
        self.0.lines().rev().filter(is_message).take(count)
    }

    /// The one line that best says why it ended.
    pub fn cause(&self) -> &str {
        let last = |pattern: &Regex, within| self.last_messages(within).find(|line| pattern.is_match(line));
        let last_line = self.0.lines().rev().find(|line| !line.trim().is_empty());
        let line = self.panic().or(last(&BAD_FLAG, usize::MAX)).or(last(&FATAL, 40)).or(last(&ERROR, 10));
        clip(line.or(last_line).unwrap_or("it wrote nothing to its log"))
    }

    /// The last five lines, after the cause if that is not among them.
    pub fn ending(&self) -> String {
        let mut lines: Vec<&str> = self.0.lines().rev().take(5).map(clip).collect();
        if !lines.contains(&self.cause()) {
            lines.push(self.cause());
        }
        lines.reverse();
        lines.join("\n")
    }

    pub fn blame_a_full_disk(&self) -> bool {
        NO_SPACE.is_match(&self.0)
    }

    pub fn blame_the_peers(&self) -> bool {
        NO_PEERS.is_match(self.cause())
    }

    pub fn end_in_a_search_for_peers(&self) -> bool {
        self.blame_the_peers() || self.last_messages(3).any(|line| line.contains("connecting to"))
    }

    pub fn blame_a_lost_donor(&self) -> bool {
        self.last_messages(40).any(|line| LOST_DONOR.is_match(line))
    }
}

fn clip(line: &str) -> &str {
    line[..line.floor_char_boundary(MAX_LINE_CHARS)].trim_end()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nodes_and_the_controller_know_the_same_panics() {
        let panics = [
            "panic: tocommit(9) is out of range",
            "fatal error: concurrent map writes",
            "SIGSEGV: segmentation violation",
            "thread 'main' panicked at src/main.rs:2:5:",
            r#"[ERROR] [panic_hook.rs:104] ["thread 'raftstore-4' panicked 'no entry' at \"raft_log.rs:448\""]"#,
            r#"[FATAL] [lib.rs:465] ["to_commit 9 is out of range"] [backtrace="   0: tikv_util::set_panic_hook"]"#,
            "server: log.c:31: replay: Assertion `entry != NULL' failed.",
            "LOG:  server process (PID 7) was terminated by signal 11: Segmentation fault",
            "[ERROR] mysqld got signal 6 ;",
        ];
        let others = [
            r#"[FATAL] [server.rs:428] ["failed to connect to PD"]"#,
            r#"[FATAL] [main.go:120] ["bootstrap"] [stack="main.main"]"#,
            "abort_on_panic: false",
            "server: fatal error: no peer answers",
            "got signal 15 and stops",
        ];
        for line in panics.iter().chain(&others) {
            let script = r#"printf '%s\n' "$0" | grep -qE -e "$1""#;
            let grep = std::process::Command::new("sh").args(["-c", script, line, PANIC]).status().unwrap();
            let wanted = panics.contains(line);
            assert_eq!((LastWords::is_panic(line), grep.success()), (wanted, wanted), "{line}");
        }
    }

    #[test]
    fn the_cause_is_found_above_usage_and_farewells() {
        let usage = "  --log-level: debug, error or fatal\n".repeat(100);
        let bad_flag = LastWords::new(&format!("flag provided but not defined: -x\n{usage}"));
        assert_eq!(bad_flag.cause(), "flag provided but not defined: -x");
        assert!(bad_flag.ending().starts_with("flag provided") && !bad_flag.blame_the_peers());

        let alone = LastWords::new("starting\nFATAL: n1: connection refused\nLOG: shut down\n");
        assert_eq!(alone.cause(), "FATAL: n1: connection refused");
        assert!(alone.blame_the_peers());

        let stack = "session.(*session).execute\n\t/src/my tidb/errors.go:812\n".repeat(30);
        assert_eq!(LastWords::new(&format!("[fatal] no leader\n{stack}")).cause(), "[fatal] no leader");
    }
}
