//! The search for short cycles. It explains a verdict that `graph` has already reached.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use rustc_hash::FxHashMap;

use crate::checker::isolation::graph::{Edge, Graph, Kind, Knots, Node, State, commit_of, node_of, start_of};
use crate::checker::isolation::levels::{Class, Order, Rule};

/// The cost of a plain hop. Surcharges, all smaller, favour the hop that assumes least.
const HOP: u32 = 16;
/// A cycle of so many hops is easy to follow.
const SHORT: usize = 3;
/// The edges that the searches under one rule may visit, beyond the number in the graph.
const SPARE_VISITS: usize = 1 << 19;

/// One dependency between two transactions.
#[derive(Clone, Copy, Debug)]
pub(super) struct Hop {
    pub from: Node,
    pub to: Node,
    pub kind: Kind,
    pub order: Order,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Shape {
    G0,
    G1c,
    GSingle,
    GNonadjacent,
    G2Item,
}

impl Shape {
    /// Elle's name for a cycle that rests on `order`, and perhaps on a phantom.
    pub fn name(self, order: Order, has_phantom: bool) -> String {
        let shape = match self {
            Self::G0 => "G0",
            Self::G1c => "G1c",
            Self::GSingle => "G-single",
            Self::GNonadjacent => "G-nonadjacent",
            Self::G2Item if has_phantom => "G2",
            Self::G2Item => "G2-item",
        };
        format!("{shape}{}", order.suffix())
    }
}

pub(super) struct Cycle {
    pub hops: Vec<Hop>,
    cost: u32,
}

impl Cycle {
    /// The weakest rule that forbids this cycle.
    pub fn rule(&self) -> Rule {
        let kinds = || self.hops.iter().map(|hop| hop.kind);
        let adjacent = kinds().zip(kinds().cycle().skip(1)).any(|pair| pair == (Kind::Rw, Kind::Rw));
        let class = kinds().map(Kind::class).fold(Class::Uncommitted, Class::max);
        let order = self.hops.iter().map(|hop| hop.order).fold(Order::None, Order::max);
        Rule { class: if adjacent { Class::Serial } else { class }, order }
    }

    pub fn shape(&self) -> Shape {
        match self.rule().class {
            Class::Uncommitted => Shape::G0,
            Class::Committed | Class::Monotonic | Class::Atomic | Class::Causal => Shape::G1c,
            Class::Snapshot if self.hops.iter().filter(|hop| hop.kind == Kind::Rw).count() < 2 => {
                Shape::GSingle
            }
            Class::Snapshot => Shape::GNonadjacent,
            Class::Serial => Shape::G2Item,
        }
    }

    /// Makes a closed walk fit to be told: no transaction twice, and a stretch of one session as one hop.
    fn tidy(mut hops: Vec<Hop>, cost: u32) -> Self {
        while let Some((commit, length)) = detour(&hops) {
            hops.rotate_left(commit + 1);
            hops.truncate(length);
        }
        let first = hops.iter().position(|hop| hop.kind != Kind::Process).unwrap_or(0);
        hops.rotate_left(first);
        hops.dedup_by(|next, hop| {
            let same_session = (hop.kind, next.kind) == (Kind::Process, Kind::Process);
            if same_session {
                hop.to = next.to;
            }
            same_session
        });
        let first = (0..hops.len()).min_by_key(|&at| hops[at].from).unwrap_or(0);
        hops.rotate_left(first);
        Self { hops, cost }
    }
}

/// A walk may pass both a transaction's commit and its start. The part from the one to the other is
/// a forbidden cycle itself. Returns the hop into the commit, and the length, of the shortest such part.
fn detour(hops: &[Hop]) -> Option<(usize, usize)> {
    let into = |commit| hops.iter().enumerate().filter(move |(_, hop)| (hop.kind == Kind::Rw) == commit);
    let starts: FxHashMap<Node, usize> = into(false).map(|(at, hop)| (hop.to, at)).collect();
    into(true)
        .filter_map(|(at, hop)| Some((at, (starts.get(&hop.to)? + hops.len() - at) % hops.len())))
        .min_by_key(|&(_, length)| length)
}

/// The clearest cycle that was found of each name that `level` forbids, the gravest first, each with
/// the number found. There is at least one if `level` is broken.
///
/// The clearest is the first to show of those whose `length`, as told, is short; or else the shortest.
pub(super) fn clearest(
    graph: &Graph,
    level: Rule,
    length: impl Fn(&Cycle) -> usize,
    has_phantom: impl Fn(&Cycle) -> bool,
) -> Vec<(Cycle, u64)> {
    let mut search = Search::new(graph);
    let mut found: BTreeMap<(Order, Shape, bool), (Cycle, usize, u64)> = BTreeMap::new();
    let mut broken: Vec<Rule> = Vec::new();
    // A transaction that closes a cycle is not blamed again for the same cycle under a stronger rule.
    let mut blamed: Vec<Option<Rule>> = vec![None; graph.txns as usize];
    for rule in level.parts() {
        let Some(knots) = graph.knots(rule) else { continue };
        let mut record = |cycle: Cycle| {
            let name = (rule.order, cycle.shape(), cycle.shape() == Shape::G2Item && has_phantom(&cycle));
            let best = match found.remove(&name) {
                Some((best, told, count)) if told <= SHORT || told <= length(&cycle) => {
                    (best, told, count + 1)
                }
                beaten => {
                    let told = length(&cycle);
                    (cycle, told, beaten.map_or(0, |(.., count)| count) + 1)
                }
            };
            found.insert(name, best);
        };
        let mut tied =
            (0..graph.txns).flat_map(|txn| [start_of(txn), commit_of(txn)]).filter(|&s| knots.tie(s, s));

        // Each cycle is sought from the transaction in it that was called last, which keeps searches local.
        search.visits = graph.edges.items().len() + SPARE_VISITS;
        let mut bound = u32::MAX;
        for state in tied.clone() {
            let txn = node_of(state);
            if search.visits == 0 {
                break;
            }
            if blamed[txn as usize].is_some_and(|weaker| rule.includes(weaker)) {
                continue;
            }
            let Some(cycle) = search.through(state, rule, &knots, txn, bound) else { continue };
            if cycle.rule() == rule {
                // Slightly longer cycles still count, since they may have another name.
                bound = bound.min(cycle.cost + 3 * HOP);
                blamed[txn as usize] = Some(rule);
                record(cycle);
            }
        }

        // One search with no limits is linear, and cannot miss.
        if bound == u32::MAX && !broken.iter().any(|&weaker| rule.includes(weaker)) {
            search.visits = usize::MAX;
            let cycle = tied.next().and_then(|state| search.through(state, rule, &knots, Node::MAX, bound));
            record(cycle.expect("a knot has a cycle through each of its states"));
        }
        broken.push(rule);
    }
    found.into_values().map(|(cycle, _, count)| (cycle, count)).collect()
}

/// Dijkstra's algorithm, with memory that is reused from one search to the next.
struct Search<'a> {
    graph: &'a Graph,
    /// How many more edges may be visited.
    visits: usize,
    trail: Vec<Option<Arrival>>,
    touched: Vec<State>,
    queue: BinaryHeap<Reverse<(u32, State)>>,
}

#[derive(Clone, Copy)]
struct Arrival {
    cost: u32,
    from: State,
    kind: Kind,
    order: Order,
}

fn cost(edge: Edge) -> u32 {
    let hop = match edge.kind {
        Kind::Relay => return u32::from(edge.order != Order::None),
        Kind::IsolatedWw => HOP + HOP / 2,
        Kind::CleanWw => HOP + 1,
        _ => HOP,
    };
    hop + edge.order as u32
}

impl<'a> Search<'a> {
    fn new(graph: &'a Graph) -> Self {
        let trail = vec![None; graph.edges.count() as usize * 2];
        Self { graph, visits: 0, trail, touched: Vec::new(), queue: BinaryHeap::new() }
    }

    /// The cheapest cycle through `origin` that costs less than `bound` and has no transaction after `last`.
    fn through(&mut self, origin: State, rule: Rule, knots: &Knots, last: Node, bound: u32) -> Option<Cycle> {
        self.touched.drain(..).for_each(|state| self.trail[state as usize] = None);
        self.queue.clear();
        self.queue.push(Reverse((0, origin)));
        while let Some(Reverse((spent, from))) = self.queue.pop() {
            if from == origin && spent > 0 {
                return Some(Cycle::tidy(self.retrace(origin), spent));
            }
            if self.trail[from as usize].is_some_and(|best| best.cost < spent) {
                continue;
            }
            let edges = self.graph.edges.of(node_of(from));
            self.visits = self.visits.saturating_sub(edges.len());
            if self.visits == 0 {
                break;
            }
            for &edge in edges {
                let Some(to) = edge.follow(from, rule) else { continue };
                let cost = spent + cost(edge);
                let wanted = cost < bound && self.graph.earliest(edge.to) <= last && knots.tie(origin, to);
                if wanted && self.trail[to as usize].is_none_or(|best| cost < best.cost) {
                    self.trail[to as usize] =
                        Some(Arrival { cost, from, kind: edge.kind, order: edge.order });
                    self.touched.push(to);
                    self.queue.push(Reverse((cost, to)));
                }
            }
        }
        None
    }

    fn retrace(&self, origin: State) -> Vec<Hop> {
        let mut hops = Vec::new();
        let (mut state, mut to, mut order) = (origin, node_of(origin), Order::None);
        while let Some(arrival) = self.trail[state as usize] {
            state = arrival.from;
            order = order.max(arrival.order);
            if arrival.kind != Kind::Relay {
                hops.push(Hop { from: node_of(state), to, kind: arrival.kind, order });
                (to, order) = (node_of(state), Order::None);
            }
            if state == origin {
                break;
            }
        }
        hops.reverse();
        hops
    }
}
