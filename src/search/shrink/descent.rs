//! Which outlines to try, and which to believe. It touches nothing: an [`Oracle`] does the runs.

use std::collections::HashMap;
use std::time::Duration;

use super::outline::{Outline, SHORTEST, Strike, whole_seconds};

/// So many faults are tried alone, before the slower search for a combination.
const SUSPECTS: usize = 4;
/// Before and after a fault that is tried alone.
const CALM: Duration = Duration::from_secs(2);

/// When a run showed the anomaly, on the clock of its outline.
#[derive(Clone, Copy, Debug)]
pub struct Witness {
    /// The first call among its operations.
    pub from: Duration,
    /// The last result.
    pub to: Duration,
}

/// An outline reproduces the anomaly if it does so in `hits` of `tries` runs.
#[derive(Clone, Copy, Debug)]
pub struct Bar {
    pub hits: u32,
    pub tries: u32,
}

impl Bar {
    fn misses(self) -> u32 {
        self.tries - self.hits
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub hits: u32,
    pub runs: u32,
}

/// Why a search ended early.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    Budget,
    Interrupted,
    Broke,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    Explore,
    Confirm,
}

pub trait Oracle {
    /// The time left in the budget.
    fn left(&self) -> Duration;

    /// About how long a run of `outline` takes.
    fn cost(&self, outline: &Outline) -> Duration;

    /// Runs `outline` once.
    async fn run(&mut self, outline: &Outline, purpose: Purpose) -> Result<Option<Witness>, Stop>;

    /// Hears what was made of a series of runs.
    fn judged(&mut self, tally: Tally, reproduces: bool);
}

/// The failure that a search starts from.
pub struct Start {
    pub outline: Outline,
    pub witness: Witness,
    pub nodes: usize,
    /// For each fault, whether it could be made to strike the leader instead.
    pub can_aim: Vec<bool>,
}

pub struct Found {
    pub outline: Outline,
    /// Over all the runs of `outline`.
    pub tally: Tally,
    /// Whether `outline` met the bar. If not, it is only the one that came closest.
    pub reproduces: bool,
    pub stop: Option<Stop>,
}

#[derive(Clone, Copy, Default)]
struct Trials {
    tally: Tally,
    /// The end of the latest witness.
    seen_by: Duration,
    reproduces: Option<bool>,
}

struct Search<'a, O> {
    start: &'a Start,
    bar: Bar,
    oracle: &'a mut O,
    /// The most time that is kept back for the confirmation.
    reserve: Duration,
    trials: HashMap<Outline, Trials>,
    /// The smallest outline that has met the bar.
    best: Option<Outline>,
    lacked_time: bool,
}

/// Finds a small outline that meets `bar`, and then has it do so again.
pub async fn descend(start: &Start, bar: Bar, oracle: &mut impl Oracle) -> Found {
    let reserve = oracle.left() / 3;
    let mut search =
        Search { start, bar, oracle, reserve, trials: HashMap::new(), best: None, lacked_time: false };
    let stop = search.run().await.err().or(search.lacked_time.then_some(Stop::Budget));
    let reproduces = search.best.is_some();
    let rate = |tally: Tally| (tally.hits * 1000 / tally.runs.max(1), tally.runs);
    let closest =
        search.trials.iter().max_by_key(|(_, trials)| rate(trials.tally)).map(|(outline, _)| outline);
    let outline = search.best.as_ref().or(closest).unwrap_or(&start.outline).clone();
    Found { tally: search.trials_of(&outline).tally, outline, reproduces, stop }
}

impl<O: Oracle> Search<'_, O> {
    /// Of many outlines, one may meet the bar by luck. If it fails to again, the descent starts over
    /// without it, which costs no run until it takes another turn.
    async fn run(&mut self) -> Result<(), Stop> {
        loop {
            self.best = None;
            self.descend().await?;
            let Some(best) = self.best.clone() else { return Ok(()) };
            if self.series(&best, self.bar.misses(), Purpose::Confirm).await? != Some(false) {
                return Ok(());
            }
        }
    }

    async fn descend(&mut self) -> Result<(), Stop> {
        let Start { outline: whole, witness, .. } = self.start;
        // An anomaly that needs no fault comes at a random time, so it gets a few chances.
        let time = (witness.to * 3).min(self.reserve / self.bar.tries);
        let time = whole_seconds(time).max(5 * SHORTEST).min(whole.time);
        let calm = Outline { strikes: Vec::new(), time, ..*whole };
        for outline in
            [calm].into_iter().chain(self.single_faults()).chain([whole.until(witness.to), whole.clone()])
        {
            if self.accepts(outline, self.bar.misses()).await? {
                self.drop_faults().await?;
                self.cut_time().await?;
                return self.drop_clients().await;
            }
        }
        Ok(())
    }

    /// The likeliest culprits, each alone: in force at the witness's end, then during it, then before.
    fn single_faults(&self) -> Vec<Outline> {
        let Start { outline: whole, witness, can_aim, .. } = self.start;
        let cut = whole.until(witness.to);
        let mut suspects = cut.strikes.clone();
        suspects.sort_by_key(|it| (it.end() < witness.to, witness.from.saturating_sub(it.end())));
        let alone = |strike: Strike| {
            let length = whole_seconds(strike.length);
            let strikes = vec![Strike { at: CALM, length, ..strike }];
            Outline { strikes, time: CALM + length + CALM, ..cut }
        };
        // It may have struck the leader by chance, who is another in each run.
        let aimed =
            suspects.first().filter(|it| can_aim[it.fault]).map(|it| Strike { on_leader: true, ..*it });
        suspects.into_iter().take(SUSPECTS).chain(aimed).map(alone).collect()
    }

    /// Delta debugging: takes out halves, then quarters, and at last single faults.
    async fn drop_faults(&mut self) -> Result<(), Stop> {
        let mut size = self.best().strikes.len();
        while size > 1 {
            size = size.div_ceil(2);
            let mut first = 0;
            while let count @ 2.. = self.best().strikes.len()
                && first < count
            {
                let outline = self.best().without(first..count.min(first + size));
                if outline.strikes.is_empty() || !self.accepts(outline, self.bar.misses()).await? {
                    first += size;
                }
            }
        }
        Ok(())
    }

    async fn cut_time(&mut self) -> Result<(), Stop> {
        if self.best().strikes.is_empty() {
            let time = whole_seconds(self.trials_of(self.best()).seen_by * 2);
            self.refine(|best| Outline { time: time.min(best.time), ..best.clone() }).await?;
        } else {
            self.refine(|best| best.with_calms_up_to(SHORTEST)).await?;
        }
        while self.refine(|best| best.with_calms_up_to(whole_seconds(best.longest_calm() / 2))).await? {}
        for position in 0..self.best().strikes.len() {
            while self.refine(|best| best.with_half_of(position)).await? {}
        }
        Ok(())
    }

    async fn drop_clients(&mut self) -> Result<(), Stop> {
        let nodes = self.start.nodes;
        self.refine(|best| Outline { clients: best.clients.min(nodes), ..best.clone() }).await?;
        while self.refine(|best| Outline { clients: best.clients.div_ceil(2), ..best.clone() }).await? {}
        Ok(())
    }

    /// Less time or fewer clients are not worth a rarer anomaly, so these may miss no more than the best did.
    async fn refine(&mut self, change: impl Fn(&Outline) -> Outline) -> Result<bool, Stop> {
        let (outline, Tally { hits, runs }) = (change(self.best()), self.trials_of(self.best()).tally);
        Ok(outline != *self.best() && self.accepts(outline, (runs - hits).min(self.bar.misses())).await?)
    }

    async fn accepts(&mut self, outline: Outline, misses: u32) -> Result<bool, Stop> {
        let reproduces = match self.trials_of(&outline).reproduces {
            Some(known) => known,
            None => self.series(&outline, misses, Purpose::Explore).await?.unwrap_or(false),
        };
        if reproduces {
            self.best = Some(outline);
        }
        Ok(reproduces)
    }

    /// Runs `outline` until it is clear whether it meets the bar, with at most so many `misses`.
    /// `None` if the budget does not allow for that, though it may for a shorter outline.
    async fn series(
        &mut self,
        outline: &Outline,
        misses: u32,
        purpose: Purpose,
    ) -> Result<Option<bool>, Stop> {
        let (Bar { hits: needed, tries }, mut tally) = (self.bar, Tally::default());
        // Most outlines never hit, and one that met the bar would probably have by now.
        let patience = if purpose == Purpose::Explore { tries.div_ceil(needed) } else { tries };
        let reproduces = loop {
            if tally.runs - tally.hits > misses || tally.hits == 0 && tally.runs == patience {
                break false;
            } else if tally.hits == needed && purpose == Purpose::Explore || tally.runs == tries {
                break true;
            }
            let cost = match purpose {
                Purpose::Explore => self.oracle.cost(outline) * (needed - tally.hits) + self.kept_back(),
                Purpose::Confirm => self.oracle.cost(outline),
            };
            if cost > self.oracle.left() {
                self.lacked_time = true;
                return Ok(None);
            }
            let witness = self.oracle.run(outline, purpose).await?;
            let trials = self.trials.entry(outline.clone()).or_default();
            trials.seen_by = witness.map_or(trials.seen_by, |witness| witness.to.max(trials.seen_by));
            for tally in [&mut tally, &mut trials.tally] {
                tally.runs += 1;
                tally.hits += u32::from(witness.is_some());
            }
        };
        self.trials.entry(outline.clone()).or_default().reproduces = Some(reproduces);
        self.oracle.judged(tally, reproduces);
        Ok(Some(reproduces))
    }

    /// For the confirmation.
    fn kept_back(&self) -> Duration {
        let cost = self.best.as_ref().map(|best| self.oracle.cost(best) * self.bar.tries);
        cost.unwrap_or_default().min(self.reserve)
    }

    fn best(&self) -> &Outline {
        self.best.as_ref().expect("an outline is accepted before it is refined")
    }

    fn trials_of(&self, outline: &Outline) -> Trials {
        self.trials.get(outline).copied().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests;
