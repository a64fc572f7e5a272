//! Whether a fault explains why a server has ended. If none does, it has crashed.

use std::time::Duration;

use crate::history::Note;

/// How long after a fault's end a server may still give up because of it.
const AFTERMATH: Duration = Duration::from_secs(5);

/// How a server, or one of its processes, has ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Manner {
    /// It chose to exit, with any status.
    Orderly,
    /// It panicked, failed an assertion or aborted. It `may_lack_space` if it says so, or gives no reason.
    Panic { may_lack_space: bool },
    /// Somebody ended it with a signal.
    Killed,
    /// It got SIGBUS, which is how a write to a mapped file learns that the file is cut short or has no room.
    BusError,
    /// The kernel ended it for what it did, as with SIGSEGV.
    Faulted,
}

impl Manner {
    /// By the numbers that the signals have on Linux.
    pub fn of_signal(signal: u8, may_lack_space: bool) -> Self {
        const ILL: u8 = 4;
        const ABRT: u8 = 6;
        const BUS: u8 = 7;
        match signal {
            // Compilers abort with an illegal instruction.
            ABRT | ILL => Self::Panic { may_lack_space },
            BUS => Self::BusError,
            // HUP, INT, QUIT, KILL and TERM
            1 | 2 | 3 | 9 | 15 => Self::Killed,
            _ => Self::Faulted,
        }
    }
}

/// A server that has ended.
#[derive(Clone, Copy)]
pub struct Victim<'a> {
    pub node: &'a str,
    pub manner: Manner,
    /// Whether other servers run on its node.
    pub has_neighbours: bool,
}

/// The name of a fault that explains the end of `victim` at `now`, by the history's `notes` so far.
pub fn explaining_fault<'a>(victim: Victim, notes: &'a [(Duration, Note)], now: Duration) -> Option<&'a str> {
    let is_over = |fault: u32| {
        notes.iter().any(|(at, note)| *note == Note::Heal { id: fault } && *at + AFTERMATH < now)
    };
    notes.iter().rev().find_map(|(_, note)| {
        let Note::Inject { id, fault, nodes, .. } = note else { return None };
        let is_target = nodes.iter().any(|node| node == victim.node);
        // Damage may be read long after the fault's end, and to stop is then the right thing to do.
        let is_damaged = fault == "corrupt-file" && is_target;
        let explains = match victim.manner {
            Manner::Orderly | Manner::Panic { .. } | Manner::BusError if is_damaged => {
                return Some(fault.as_str());
            }
            Manner::Orderly => match effect(fault) {
                Effect::Routine => false,
                // A server that is started again must cope, as long as its peers are there.
                Effect::TakesDown => !is_target || nodes.len() > 1 || victim.has_neighbours,
                Effect::Hinders | Effect::Unknown => true,
            },
            Manner::Panic { may_lack_space } => may_lack_space && is_target && fault == "disk-full",
            Manner::BusError => is_target && fault == "disk-full",
            Manner::Killed => is_target && effect(fault) == Effect::Unknown,
            Manner::Faulted => false,
        };
        (explains && !is_over(*id)).then_some(fault.as_str())
    })
}

#[derive(PartialEq)]
enum Effect {
    /// It takes servers down through the supervisor, which does not count that as their end.
    TakesDown,
    /// It leaves a server without its peers, its disk or its sense of time.
    Hinders,
    /// It asks the database for something that is part of its job.
    Routine,
    /// A user's own fault may do anything, such as kill a server behind the supervisor's back.
    Unknown,
}

fn effect(fault: &str) -> Effect {
    match fault {
        "kill" | "stop" | "power-loss" | "upgrade" => Effect::TakesDown,
        "partition" | "packet-loss" | "packet-delay" | "bandwidth" | "pause" | "clock" | "member"
        | "disk-full" | "slow-disk" | "corrupt-file" => Effect::Hinders,
        "ddl" | "compact" | "defragment" | "step-down" | "leader-transfer" | "shuffle-leader"
        | "shuffle-region" | "random-merge" => Effect::Routine,
        _ => Effect::Unknown,
    }
}

#[cfg(test)]
mod tests {
    use super::Manner::*;
    use super::*;

    /// Whether `fault`, which strikes n1 from 10 s to 20 s, explains an end on `node` at `second`.
    fn explains(fault: &str, node: &str, manner: Manner, second: u64) -> bool {
        let inject =
            Note::Inject { id: 1, fault: fault.into(), nodes: vec!["n1".into()], detail: String::new() };
        let mut notes =
            vec![(Duration::from_secs(10), inject), (Duration::from_secs(20), Note::Heal { id: 1 })];
        notes.retain(|(at, _)| at.as_secs() <= second);
        let victim = Victim { node, manner, has_neighbours: false };
        explaining_fault(victim, &notes, Duration::from_secs(second)) == Some(fault)
    }

    #[test]
    fn an_orderly_exit_is_explained_during_a_fault_and_just_after() {
        assert_eq!(
            [5, 15, 22, 30].map(|at| explains("partition", "n2", Orderly, at)),
            [false, true, true, false]
        );
        assert!(explains("clock", "n1", Orderly, 15) && explains("kill", "n2", Orderly, 15));
        assert!(!explains("kill", "n1", Orderly, 22) && !explains("ddl", "n1", Orderly, 15));
    }

    #[test]
    fn only_a_full_or_damaged_disk_explains_a_panic() {
        let [no_space, other] = [true, false].map(|may_lack_space| Panic { may_lack_space });
        assert!(explains("disk-full", "n1", no_space, 15) && explains("corrupt-file", "n1", other, 500));
        assert!(!explains("disk-full", "n1", other, 15) && !explains("disk-full", "n2", no_space, 15));
        assert!(!explains("corrupt-file", "n2", other, 15) && !explains("partition", "n1", other, 15));
    }

    #[test]
    fn only_a_full_or_damaged_disk_explains_a_bus_error() {
        let faults = ["disk-full", "corrupt-file", "slow-disk", "shell"];
        assert_eq!(faults.map(|fault| explains(fault, "n1", BusError, 15)), [true, true, false, false]);
        assert!(!explains("disk-full", "n2", BusError, 15));
    }

    #[test]
    fn only_a_users_fault_explains_a_kill_and_none_a_segmentation_fault() {
        assert!(explains("shell", "n1", Killed, 15));
        assert!(!explains("shell", "n2", Killed, 15) && !explains("pause", "n1", Killed, 15));
        assert!(
            ["shell", "corrupt-file", "disk-full"].iter().all(|fault| !explains(fault, "n1", Faulted, 15))
        );
    }
}
