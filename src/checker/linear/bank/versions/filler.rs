//! Searches for the timed-out transfers that fill the gaps of a segment, and for their order.
//!
//! The search is depth-first. At each [`FillPoint`] it applies every acknowledged transfer whose versions
//! come next. When none does, it tries each timed-out transfer between two accounts that are at a gap.

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::order::VersionOrder;
use crate::checker::Exhausted;
use crate::checker::linear::bank::ledger::BankTransfer;
use crate::checker::linear::engine::Meter;

/// The work that an attempt gets at first. It doubles every other round, up to a limit that no search reaches.
const FIRST_WORK: u64 = 10_000;
const MAX_DOUBLINGS: u64 = 40;
/// The hasty attempts look among the transfers that timed out last: twice as many as there are gaps and
/// a few more, and then so many times that.
const SPARE_RECENT: usize = 4;
const RECENT_SCALES: [usize; 4] = [1, 3, 10, usize::MAX];
/// An account with no more gaps than this is settled before the others.
const FEW_GAPS: i64 = 4;
/// How many points are tried between two reports of memory to the meter.
const POINTS_PER_REPORT: usize = 1024;

/// Why a segment was not filled.
pub enum FillFailure {
    /// `alone` if the segment fails even with every timed-out transfer to itself.
    Unexplained {
        segment: usize,
        alone: bool,
    },
    Exhausted {
        segment: usize,
        why: Exhausted,
    },
}

/// How to go about a search.
#[derive(Clone, Copy, PartialEq)]
struct FillAttempt {
    /// The first of the timed-out transfers to consider.
    oldest: usize,
    /// Guess that the order does not matter once no acknowledged transfer is left.
    hasty: bool,
    /// Shuffles the choices a little, unless it is 0.
    seed: u64,
}

/// Misses nothing.
const THOROUGH: FillAttempt = FillAttempt { oldest: 0, hasty: false, seed: 0 };

/// An account at some point of a segment.
#[derive(Clone)]
struct AccountProgress {
    version: i64,
    balance: Option<i64>,
    /// The next of its [`VersionOrder::made`].
    next_made: usize,
    /// The gaps left in this segment, and what they must add to the balance, where those are known.
    gaps: Option<i64>,
    owed: Option<i64>,
}

/// A point in the order that is being built.
#[derive(Clone)]
struct FillPoint {
    segment: usize,
    accounts: Vec<AccountProgress>,
    /// The first of [`Filler::sorted`] that is yet to take effect.
    pending: usize,
    /// Stands for the set of timed-out transfers used, which determines all the rest.
    fingerprint: u128,
}

pub struct Filler<'f> {
    order: &'f VersionOrder<'f>,
    meter: &'f Meter<'f>,
    /// The steps by rank and then by return, each with the earliest return from there on.
    sorted: Vec<(usize, u32)>,
    /// The equal timed-out transfers in the order of their calls, by amount, for each pair of accounts.
    pool: FxHashMap<(u32, u32), IndexMap<i64, Vec<usize>, FxBuildHasher>>,
    /// The least and the most that one of them moves.
    smallest: i64,
    largest: i64,
    overdrafts: bool,
}

impl<'f> Filler<'f> {
    pub fn new(order: &'f VersionOrder, meter: &'f Meter, overdrafts: bool) -> Self {
        let mut sorted: Vec<_> = order.timeline.steps.iter().map(|step| step.ret).enumerate().collect();
        sorted.sort_unstable_by_key(|&(step, ret)| (order.ranks[step], ret));
        for at in (1..sorted.len()).rev() {
            sorted[at - 1].1 = sorted[at - 1].1.min(sorted[at].1);
        }
        let mut filler = Self {
            order,
            meter,
            sorted,
            pool: FxHashMap::default(),
            smallest: i64::MAX,
            largest: 0,
            overdrafts,
        };
        for (member, step) in order.timeline.timed_out.iter().enumerate() {
            let BankTransfer { from, to, amount } = step.op.transfer();
            filler.pool.entry((from, to)).or_default().entry(amount).or_default().push(member);
            (filler.smallest, filler.largest) = (filler.smallest.min(amount), filler.largest.max(amount));
        }
        filler
    }

    /// 0 if the segment can be filled in only one way, and more the more ways there may be.
    pub fn freedom(&self, segment: usize) -> i64 {
        let accounts = self.start(segment, 0).accounts;
        match accounts.iter().try_fold(0i64, |sum, account| Some(sum.saturating_add(account.gaps?))) {
            Some(0) => 0,
            // One transfer, whose accounts and amount are known.
            Some(2) if accounts.iter().any(|account| account.owed.is_some_and(|owed| owed != 0)) => 0,
            gaps => gaps.unwrap_or(i64::MAX),
        }
    }

    /// The point at which `segment` begins.
    fn start(&self, segment: usize, fingerprint: u128) -> FillPoint {
        let order = self.order;
        let (before, end) = (segment.checked_sub(1).map(|cut| order.cuts[cut]), order.cuts.get(segment));
        let balances = before.map(|cut| order.balances(cut)).or(order.ledger.initial.as_deref());
        let account = |(number, made): (usize, &Vec<(i64, usize)>)| {
            let (version, balance) =
                (before.map_or(0, |cut| order.versions(cut)[number]), balances.map(|it| it[number]));
            let next_made = made.partition_point(|it| it.0 <= version);
            let Some(&end) = end else {
                return AccountProgress { version, balance, next_made, gaps: None, owed: None };
            };
            let last = order.versions(end)[number];
            let (mut gaps, mut owed) =
                (last - version, balance.map(|balance| order.balances(end)[number] - balance));
            for &(_, step) in made[next_made..].iter().take_while(|it| it.0 <= last) {
                let BankTransfer { to, amount, .. } = order.timeline.steps[step].op.transfer();
                gaps -= 1;
                owed = owed
                    .map(|owed| owed.saturating_sub(if to as usize == number { amount } else { -amount }));
            }
            AccountProgress { version, balance, next_made, gaps: Some(gaps), owed }
        };
        let pending = self.sorted.partition_point(|&(step, _)| order.ranks[step] < 2 * segment);
        FillPoint {
            segment,
            accounts: order.made.iter().enumerate().map(account).collect(),
            pending,
            fingerprint,
        }
    }

    /// Whether `segment` can be filled. If so, marks what that uses.
    ///
    /// What filled it most likely timed out just before, so quick tries among ever older transfers take
    /// turns with the thorough search, and all get ever more work.
    pub fn solve(&self, segment: usize, used: &mut [bool]) -> Result<bool, FillFailure> {
        let (gaps, called) = (self.freedom(segment) as usize, self.called_by_end(segment));
        let recent = gaps.saturating_mul(2).saturating_add(SPARE_RECENT);
        let mut round = 0;
        loop {
            let hasty = |scale: usize| FillAttempt {
                oldest: called.saturating_sub(recent.saturating_mul(scale)),
                hasty: true,
                seed: round,
            };
            for attempt in RECENT_SCALES.into_iter().filter(|_| gaps > 0).map(hasty).chain([THOROUGH]) {
                self.meter.allow_work(FIRST_WORK << (round / 2).min(MAX_DOUBLINGS));
                match self.search(segment, segment, attempt, used)? {
                    Some(found) if found || attempt == THOROUGH => return Ok(found),
                    _ => {}
                }
            }
            round += 1;
        }
    }

    /// Whether a little work shows that `segment` has a choice of transfers, and none that fills it.
    pub fn fails_quickly(&self, segment: usize) -> bool {
        self.meter.allow_work(FIRST_WORK);
        let none_used = || vec![false; self.order.timeline.timed_out.len()];
        self.freedom(segment) > 0
            && matches!(self.search(segment, segment, THOROUGH, &mut none_used()), Ok(Some(false)))
    }

    /// Whether all the segments can be filled together.
    pub fn solve_all(&self) -> Result<bool, FillFailure> {
        self.meter.allow_work(u64::MAX);
        let mut used = vec![false; self.order.timeline.timed_out.len()];
        Ok(self.search(0, self.order.cuts.len(), THOROUGH, &mut used)? == Some(true))
    }

    /// How many of the timed-out transfers were called in time to be in `segment`.
    fn called_by_end(&self, segment: usize) -> usize {
        let timeline = self.order.timeline;
        let end = self.order.cuts.get(segment).map_or(u32::MAX, |&cut| timeline.steps[cut].ret);
        timeline.timed_out.partition_point(|step| step.call < end)
    }

    /// Fills the segments from `first` to `last`; `None` if the allowed work runs out first.
    fn search(
        &self,
        first: usize,
        last: usize,
        attempt: FillAttempt,
        used: &mut [bool],
    ) -> Result<Option<bool>, FillFailure> {
        // Each point with the transfer that led to it, and those that are yet to be tried from it.
        let mut path: Vec<(FillPoint, Option<usize>, Vec<usize>)> = Vec::new();
        let mut tried = FxHashSet::default();
        let mut next = Some((self.start(first, 0), None));
        loop {
            if let Some((mut point, member)) = next.take() {
                while self.advance(&mut point) {
                    if point.segment == last {
                        return Ok(Some(true));
                    }
                    point = self.start(point.segment + 1, point.fingerprint);
                }
                let choices = self.choices(&point, attempt, used);
                path.push((point, member, choices));
            }
            let depth = path.len();
            let Some((point, member, choices)) = path.last_mut() else { return Ok(Some(false)) };
            if (tried.len() + 1).is_multiple_of(POINTS_PER_REPORT) {
                let point_size = size_of_val(&*point.accounts) + choices.capacity() * size_of::<usize>();
                self.meter.set_memory(4 * size_of::<u128>() * tried.len() + 2 * depth * point_size);
            }
            let may_go_on = self.meter.work(point.accounts.len() as u64);
            self.meter
                .within_budget()
                .map_err(|why| FillFailure::Exhausted { segment: point.segment, why })?;
            if !may_go_on {
                path.iter().filter_map(|(_, member, _)| *member).for_each(|member| used[member] = false);
                return Ok(None);
            }
            let Some(choice) = choices.pop() else {
                member.inspect(|&member| used[member] = false);
                path.pop();
                continue;
            };
            let fingerprint = point.fingerprint ^ fastrand::Rng::with_seed(choice as u64).u128(..);
            if tried.insert(fingerprint) {
                let mut point = FillPoint { fingerprint, ..point.clone() };
                point.apply(self.order.timeline.timed_out[choice].op.transfer(), true);
                used[choice] = true;
                next = Some((point, Some(choice)));
            }
        }
    }

    /// The time before which an operation must have been called to come next.
    fn horizon(&self, point: &FillPoint) -> u32 {
        self.sorted.get(point.pending).map_or(u32::MAX, |&(_, ret)| ret)
    }

    /// Applies every acknowledged transfer whose turn it is, and says whether that ends the segment.
    fn advance(&self, point: &mut FillPoint) -> bool {
        let order = self.order;
        let in_segment = |step: usize, point: &FillPoint| order.ranks[step] == 2 * point.segment;
        let mut moved = true;
        while std::mem::take(&mut moved) {
            for account in 0..point.accounts.len() {
                let Some(&(_, step)) = order.made[account].get(point.accounts[account].next_made) else {
                    continue;
                };
                let transfer = order.timeline.steps[step].op.transfer();
                if in_segment(step, point)
                    && order
                        .touched(step)
                        .all(|(account, version)| point.accounts[account].version + 1 == version)
                    && order.timeline.steps[step].call < self.horizon(point)
                    && self.affords(point, transfer)
                {
                    point.apply(transfer, false);
                    moved = true;
                    let is_done = |&&(step, _): &&(usize, u32)| {
                        in_segment(step, point)
                            && order
                                .touched(step)
                                .all(|(account, version)| point.accounts[account].version >= version)
                    };
                    point.pending += self.sorted[point.pending..].iter().take_while(is_done).count();
                }
            }
        }
        self.has_no_transfer_left(point)
            && point
                .accounts
                .iter()
                .all(|account| account.gaps.unwrap_or(0) == 0 && account.owed.unwrap_or(0) == 0)
    }

    /// Whether an account can gain `owed` from so many timed-out transfers, going by their size alone.
    fn is_within_reach(&self, gaps: i64, owed: i64) -> bool {
        owed.saturating_abs() <= gaps.saturating_mul(self.largest)
    }

    /// The last of `members`, among the first `called` that timed out, that is still to be had. To take
    /// the last leaves the earlier ones, which fit more places, to others.
    fn last_unused(members: &[usize], called: usize, attempt: FillAttempt, used: &[bool]) -> Option<usize> {
        let members = members[..members.partition_point(|&member| member < called)].iter().copied();
        members.rev().take_while(|&member| member >= attempt.oldest).find(|&member| !used[member])
    }

    /// False if it is plain that the gaps cannot be filled from `point` on.
    fn is_hopeful(&self, point: &FillPoint, attempt: FillAttempt, used: &[bool]) -> bool {
        let (accounts, called) = (&point.accounts, self.called_by_end(point.segment));
        let gaps = accounts.iter().filter_map(|account| account.gaps).map(i128::from);
        let total: i128 = gaps.clone().sum();
        let has_last_transfer = |number: usize, owed: i64| {
            let partners = (0..accounts.len()).filter(|&partner| accounts[partner].gaps != Some(0));
            partners.map(|partner| if owed > 0 { (partner, number) } else { (number, partner) }).any(
                |(from, to)| {
                    let members =
                        self.pool.get(&(from as u32, to as u32)).and_then(|pair| pair.get(&owed.abs()));
                    members.is_some_and(|members| Self::last_unused(members, called, attempt, used).is_some())
                },
            )
        };
        // Each transfer fills a gap in two different accounts.
        total % 2 == 0
            && total <= 2 * called as i128
            && gaps.max().is_none_or(|most| 2 * most <= total)
            && accounts.iter().enumerate().all(|(number, account)| match account.gaps.zip(account.owed) {
                Some((gaps, owed)) if !self.is_within_reach(gaps, owed) => false,
                Some((1, 0)) => self.smallest == 0,
                Some((1, owed)) => has_last_transfer(number, owed),
                _ => true,
            })
    }

    /// The timed-out transfers that could come next, the most promising last.
    fn choices(&self, point: &FillPoint, attempt: FillAttempt, used: &[bool]) -> Vec<usize> {
        if !self.is_hopeful(point, attempt, used) {
            return Vec::new();
        }
        let (accounts, timed_out) = (&point.accounts, &self.order.timeline.timed_out);
        let called = timed_out.partition_point(|step| step.call < self.horizon(point));
        let next_made =
            |number: usize| self.order.made[number].get(accounts[number].next_made).map(|it| it.0);
        let at_gap = |&number: &usize| {
            accounts[number].gaps != Some(0) && next_made(number) != Some(accounts[number].version + 1)
        };
        // How much harder it gets to settle an account, or `None` if that becomes impossible.
        let strain = |number: usize, gain: i64| match accounts[number] {
            AccountProgress { gaps: Some(gaps), owed: Some(owed), .. } => {
                let spread = |gaps: i64, owed: i64| {
                    (owed as f64 / self.largest.max(1) as f64).powi(2) / gaps.max(1) as f64
                };
                let rest = owed.saturating_sub(gain);
                self.is_within_reach(gaps - 1, rest).then(|| spread(gaps - 1, rest) - spread(gaps, owed))
            }
            // After the last read, an account with no transfer to come needs nothing.
            _ => Some(f64::from(next_made(number).is_none())),
        };
        let open: Vec<_> = (0..accounts.len()).filter(at_gap).collect();
        // The account with the fewest gaps fails soonest. While all have many, keep them level instead.
        let gaps = |&&number: &&usize| accounts[number].gaps;
        let focus = open
            .iter()
            .min_by_key(gaps)
            .filter(|it| gaps(it) <= Some(FEW_GAPS))
            .or(open.iter().max_by_key(gaps));
        let focus = focus.filter(|_| attempt.hasty && self.has_no_transfer_left(point));
        let mut rng = fastrand::Rng::with_seed(attempt.seed ^ point.fingerprint as u64);
        let mut choices = Vec::new();
        let pairs = open.iter().flat_map(|&from| open.iter().map(move |&to| (from, to)));
        for (from, to) in pairs.filter(|&(from, to)| focus.is_none_or(|&focus| from == focus || to == focus))
        {
            for (&amount, members) in self.pool.get(&(from as u32, to as u32)).into_iter().flatten() {
                let Some(member) = Self::last_unused(members, called, attempt, used) else { continue };
                self.meter.work(1);
                if let Some((out, into)) = strain(from, -amount).zip(strain(to, amount))
                    && self.affords(point, timed_out[member].op.transfer())
                {
                    choices
                        .push((out + into + if attempt.seed == 0 { 0.0 } else { rng.f64() / 2.0 }, member));
                }
            }
        }
        choices.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        choices.into_iter().map(|(_, member)| member).collect()
    }

    /// Whether every acknowledged transfer of the segment has taken effect.
    fn has_no_transfer_left(&self, point: &FillPoint) -> bool {
        self.sorted.get(point.pending).is_none_or(|&(step, _)| self.order.ranks[step] != 2 * point.segment)
    }

    fn affords(&self, point: &FillPoint, BankTransfer { from, amount, .. }: BankTransfer) -> bool {
        self.overdrafts || point.accounts[from as usize].balance.is_none_or(|balance| balance >= amount)
    }
}

impl FillPoint {
    fn apply(&mut self, BankTransfer { from, to, amount }: BankTransfer, fills_gap: bool) {
        for (number, gain) in [(from, -amount), (to, amount)] {
            let account = &mut self.accounts[number as usize];
            account.version += 1;
            account.balance = account.balance.map(|balance| balance.saturating_add(gain));
            if fills_gap {
                account.gaps = account.gaps.map(|gaps| gaps - 1);
                account.owed = account.owed.map(|owed| owed.saturating_sub(gain));
            } else {
                account.next_made += 1;
            }
        }
    }
}
