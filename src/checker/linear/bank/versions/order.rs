//! Puts the operations that succeeded in the order of their versions, and finds those that do not fit.

use smallvec::SmallVec;

use crate::checker::linear::bank::ledger::{BankOp, Ledger, by_account};
use crate::checker::linear::bank::sum::shift;
use crate::checker::linear::engine::{Timeline, TimelineStep};
use crate::checker::linear::part::Part;
use crate::checker::linear::witness::phrases::NamedOp;
use crate::history::{Error, History, Op};

/// Keeps sums of versions far from overflow.
const MAX_VERSION: i64 = 1 << 48;
const VERSIONS: &str = "`versions` has a version from 0 to 2^48 for each account that the operation touches";

/// The place of every operation that succeeded. They are named by their numbers in the timeline.
pub struct VersionOrder<'o> {
    history: &'o History,
    pub ledger: &'o Ledger,
    pub timeline: &'o Timeline<BankOp>,
    /// The versions of all the accounts for a read, and of `from` and `to` for a transfer, from `starts[step]`.
    versions: Vec<i64>,
    starts: Vec<usize>,
    /// One read for each set of versions that was seen, oldest first. Segment `n` ends at cut `n`.
    pub cuts: Vec<usize>,
    /// For each account, the versions that transfers made and those transfers, in order.
    pub made: Vec<Vec<(i64, usize)>>,
    /// The order of the steps, with ties: twice its segment for a transfer, and one more for a read at the
    /// end of that segment.
    pub ranks: Vec<usize>,
}

/// Operations whose versions contradict each other.
pub struct Conflict {
    pub name: &'static str,
    pub culprit: usize,
    pub others: Vec<usize>,
    /// The accounts that the argument uses.
    pub accounts: Vec<usize>,
    /// The rest of a sentence that starts with the culprit.
    pub clause: String,
}

impl<'o> VersionOrder<'o> {
    /// `None` unless every step has versions. The steps are yet to be placed.
    pub fn read(
        part: &Part<'o>,
        ledger: &'o Ledger,
        timeline: &'o Timeline<BankOp>,
    ) -> Result<Option<Self>, Error> {
        let to_itself =
            |step: &TimelineStep<BankOp>| matches!(step.op, BankOp::Transfer(it, _) if it.from == it.to);
        let lacks_versions = |step: &TimelineStep<BankOp>| part.op(step.id).versions().is_none();
        if timeline.steps.iter().any(lacks_versions)
            || timeline.steps.iter().chain(&timeline.timed_out).any(to_itself)
        {
            return Ok(None);
        }
        let (mut versions, mut starts) = (Vec::new(), vec![0]);
        for step in &timeline.steps {
            let (op, start) = (part.op(step.id), versions.len());
            versions.resize(start + if step.op.row().is_some() { ledger.accounts.len() } else { 2 }, -1);
            for (account, version) in op.versions().and_then(by_account).into_iter().flatten() {
                let place = ledger.number(&account).and_then(|number| match step.op {
                    BankOp::Transfer(transfer, _) => {
                        [transfer.from, transfer.to].iter().position(|&it| it == number)
                    }
                    _ => Some(number as usize),
                });
                if let Some((place, version)) = place.zip(version.as_i64()) {
                    versions[start + place] = version;
                }
            }
            if !versions[start..].iter().all(|version| (0..=MAX_VERSION).contains(version)) {
                return Err(op.reject(VERSIONS));
            }
            starts.push(versions.len());
        }
        let (made, ranks) = (vec![Vec::new(); ledger.accounts.len()], vec![0; timeline.steps.len()]);
        Ok(Some(Self {
            history: part.history,
            ledger,
            timeline,
            versions,
            starts,
            cuts: Vec::new(),
            made,
            ranks,
        }))
    }

    pub fn versions(&self, step: usize) -> &[i64] {
        &self.versions[self.starts[step]..self.starts[step + 1]]
    }

    pub fn balances(&self, read: usize) -> &'o [i64] {
        self.ledger.row(self.timeline.steps[read].op.row().expect("the step is a read"))
    }

    pub fn is_read(&self, step: usize) -> bool {
        self.timeline.steps[step].op.row().is_some()
    }

    /// Each account that a step touches, with its version.
    pub fn touched(&self, step: usize) -> impl Iterator<Item = (usize, i64)> {
        let transfer = (!self.is_read(step)).then(|| self.timeline.steps[step].op.transfer());
        let account = move |place: usize| transfer.map_or(place, |it| [it.from, it.to][place] as usize);
        self.versions(step).iter().enumerate().map(move |(place, &version)| (account(place), version))
    }

    /// The read that ends a segment, or the last transfer of the segment that no read ends.
    pub fn end_of(&self, segment: usize) -> usize {
        let last = || self.transfers_of(segment).next_back();
        self.cuts.get(segment).copied().or_else(last).unwrap_or(self.ranks.len() - 1)
    }

    pub fn transfers_of(&self, segment: usize) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.ranks.len()).filter(move |&step| self.ranks[step] == 2 * segment)
    }

    /// The accounts whose balances at the end of `segment` its acknowledged transfers do not account for.
    pub fn accounts_to_explain(&self, segment: usize) -> Vec<usize> {
        let start = segment.checked_sub(1).map(|before| self.balances(self.cuts[before]));
        let Some(start) = start.or(self.ledger.initial.as_deref()) else { return Vec::new() };
        let (mut balances, end) = (start.to_vec(), self.balances(self.cuts[segment]));
        for transfer in self.transfers_of(segment).map(|step| self.timeline.steps[step].op.transfer()) {
            shift(&mut balances, transfer.from, transfer.to, transfer.amount);
        }
        differing(&balances, end)
    }

    pub fn op(&self, step: usize) -> Op<'o> {
        self.history.op(self.timeline.steps[step].id as usize)
    }

    /// A step, for a sentence about these `accounts`.
    pub fn name(&self, step: usize, accounts: &[usize]) -> NamedOp<'o> {
        if !self.is_read(step) || accounts.is_empty() {
            return self.op(step).into();
        }
        self.ledger.name_read(self.op(step), self.balances(step), |account| accounts.contains(&account))
    }

    /// Places every step, or gives the conflict that shows first.
    pub fn place(&mut self) -> Result<(), Conflict> {
        let Err(conflict) = self.place_until(u32::MAX) else { return self.check_real_time(u32::MAX) };
        // A conflict lies among the steps that have returned by some time. The first such time is found
        // by bisection, which starts just before this conflict, since most often there is no earlier one.
        let shows_at = |order: &Self, conflict: &Conflict| {
            let steps = conflict.others.iter().chain([&conflict.culprit]);
            steps.map(|&step| order.timeline.steps[step].ret).max().unwrap_or(0)
        };
        let (mut first, mut clean_until) = (conflict, 0);
        let mut until = shows_at(self, &first);
        loop {
            match self.place_until(until).and_then(|()| self.check_real_time(until)) {
                Ok(()) => clean_until = until,
                Err(earlier) => first = earlier,
            }
            let shown = shows_at(self, &first);
            if clean_until >= shown {
                return Err(first);
            }
            until = shown.midpoint(clean_until + 1);
        }
    }

    /// Places the steps that returned before the time `until`.
    fn place_until(&mut self, until: u32) -> Result<(), Conflict> {
        let steps = &self.timeline.steps;
        let returned =
            (0..steps.partition_point(|step| step.call < until)).filter(|&step| steps[step].ret < until);
        let (reads, transfers): (Vec<_>, Vec<_>) = returned.partition(|&step| self.is_read(step));
        self.place_reads(reads)?;
        self.place_transfers(&transfers)
    }

    /// A conflict between two steps that is the fault of neither alone, so it shows when the second returns.
    fn between(
        &self,
        name: &'static str,
        mut steps: [usize; 2],
        accounts: Vec<usize>,
        clause: impl Fn(String) -> String,
    ) -> Conflict {
        steps.sort_by_key(|&step| self.timeline.steps[step].ret);
        let [other, culprit] = steps;
        let clause = clause(self.name(other, &accounts).mention());
        Conflict { name, culprit, others: vec![other], accounts, clause }
    }

    fn place_reads(&mut self, mut reads: Vec<usize>) -> Result<(), Conflict> {
        // Of two reads that can be ordered at all, this puts the older first.
        reads.sort_by(|&a, &b| self.versions(a).cmp(self.versions(b)));
        self.cuts.clear();
        for read in reads {
            match self.cuts.last() {
                Some(&cut) if self.versions(cut) == self.versions(read) => {
                    if self.balances(cut) != self.balances(read) {
                        let accounts = differing(self.balances(cut), self.balances(read));
                        let clause = |other| format!("but {other} has other balances at the same versions");
                        return Err(self.between("unexplained-read", [cut, read], accounts, clause));
                    }
                }
                Some(&cut)
                    if self.versions(cut).iter().zip(self.versions(read)).any(|(old, new)| old > new) =>
                {
                    let ahead = |one, other| {
                        self.touched(one).find(|&(it, version)| version > self.versions(other)[it])
                    };
                    let accounts =
                        [ahead(cut, read), ahead(read, cut)].into_iter().flatten().map(|it| it.0).collect();
                    let clause =
                        |other| format!("and it and {other} each saw a transfer that the other missed");
                    return Err(self.between("long-fork", [cut, read], accounts, clause));
                }
                _ => self.cuts.push(read),
            }
            self.ranks[read] = 2 * self.cuts.len() - 1;
        }
        Ok(())
    }

    fn place_transfers(&mut self, transfers: &[usize]) -> Result<(), Conflict> {
        let mut made = vec![Vec::new(); self.ledger.accounts.len()];
        for &step in transfers {
            self.touched(step).for_each(|(account, version)| made[account].push((version, step)));
        }
        for (number, made) in made.iter_mut().enumerate() {
            let account = &self.ledger.accounts[number];
            made.sort_unstable();
            if let Some(&(0, step)) = made.first() {
                let clause = |_| format!("but left account {account} at version 0");
                return Err(self.between("lost-update", [step, step], vec![number], clause));
            }
            if let Some(&[(version, first), (_, second)]) = made.array_windows().find(|[a, b]| a.0 == b.0) {
                let clause = |other| format!("but {other} also made version {version} of account {account}");
                return Err(self.between("lost-update", [first, second], vec![number], clause));
            }
        }
        self.made = made;
        for &step in transfers {
            let segment =
                |(account, version)| self.cuts.partition_point(|&cut| self.versions(cut)[account] < version);
            let segments: SmallVec<[_; 2]> = self.touched(step).map(segment).collect();
            if segments[0] != segments[1] {
                let (read, accounts) =
                    (self.cuts[segments[0].min(segments[1])], self.touched(step).map(|it| it.0));
                let accounts: Vec<_> = accounts.collect();
                let [seen, missed] = if segments[0] < segments[1] { [0, 1] } else { [1, 0] }
                    .map(|place| &self.ledger.accounts[accounts[place]]);
                let transfer = self.name(step, &accounts).mention();
                let clause = format!("which shows {transfer} in account {seen} but not in account {missed}");
                return Err(Conflict {
                    name: "read-skew",
                    culprit: read,
                    others: vec![step],
                    accounts,
                    clause,
                });
            }
            self.ranks[step] = 2 * segments[0];
        }
        Ok(())
    }

    /// Nothing may come, by its versions, before an operation that had returned when it was called.
    fn check_real_time(&self, until: u32) -> Result<(), Conflict> {
        // Among the steps that have returned: each account's newest version with its step, and the step
        // of the highest rank.
        let mut newest = vec![(-1, 0); self.ledger.accounts.len()];
        let mut latest: Option<usize> = None;
        for endpoint in &self.timeline.endpoints[..self.timeline.position(until)] {
            let step = endpoint.step();
            if self.timeline.steps[step].ret >= until {
                continue;
            }
            if endpoint.is_return() {
                for (account, version) in self.touched(step) {
                    if version > newest[account].0 {
                        newest[account] = (version, step);
                    }
                }
                latest = latest.filter(|&latest| self.ranks[latest] >= self.ranks[step]).or(Some(step));
                continue;
            }
            let name = if self.is_read(step) { "stale-read" } else { "illegal-operation" };
            if let Some((number, version)) =
                self.touched(step).find(|&(account, version)| version < newest[account].0)
            {
                let ((newer, other), account) = (newest[number], &self.ledger.accounts[number]);
                let finished = self.name(other, &[number]).already_finished();
                let clause = format!(
                    "with version {version} of account {account}, but {finished} with version {newer}"
                );
                return Err(Conflict {
                    name,
                    culprit: step,
                    others: vec![other],
                    accounts: vec![number],
                    clause,
                });
            }
            if let Some(other) = latest.filter(|&latest| self.ranks[latest] > self.ranks[step]) {
                return Err(self.out_of_order(name, step, other));
            }
        }
        Ok(())
    }

    /// The conflict of a `transfer` that was called after `other` had returned, but comes before it.
    fn out_of_order(&self, name: &'static str, transfer: usize, other: usize) -> Conflict {
        let mut accounts: Vec<_> = self.touched(transfer).map(|(account, _)| account).collect();
        let (mut others, first) = (vec![other], self.op(transfer).index());
        let why = if self.is_read(other) {
            format!("had seen the versions of #{first} before it began")
        } else {
            // The first read to see the one forces their order.
            let read = self.cuts[self.ranks[transfer] / 2];
            others.push(read);
            accounts.extend(self.touched(other).map(|(account, _)| account));
            format!(
                "{} saw #{first} without #{}",
                self.name(read, &accounts).mention(),
                self.op(other).index()
            )
        };
        let clause = format!("but {}, and {why}", self.name(other, &accounts).already_finished());
        Conflict { name, culprit: transfer, others, accounts, clause }
    }
}

/// The accounts whose numbers differ.
fn differing(ours: &[i64], theirs: &[i64]) -> Vec<usize> {
    (0..ours.len()).filter(|&account| ours[account] != theirs[account]).collect()
}
