//! A client's place among the others.

/// Which client is asking.
#[derive(Clone, Copy, Debug)]
pub struct Seat {
    /// From 0. The client talks to node `index % nodes`.
    pub index: usize,
    /// How many clients there are. In the final requests, how many of them read.
    pub clients: usize,
    /// How many nodes serve clients.
    pub nodes: usize,
}

impl Seat {
    /// Whether this client should make no writes. A write to a node that is cut off blocks its client, so
    /// without such a reader nobody might see that the node serves stale data.
    ///
    /// The last client of each node only reads, if that leaves a writer on each node and two in all.
    pub fn only_reads(self) -> bool {
        self.index >= self.writers()
    }

    /// How many clients write. They have the lowest indexes.
    pub fn writers(self) -> usize {
        if self.clients >= Self::enough_for(2, self.nodes) { self.clients - self.nodes } else { self.clients }
    }

    /// The fewest clients of which at least `writers` write, with a writer and a reader on each node.
    pub fn enough_for(writers: usize, nodes: usize) -> usize {
        writers.max(nodes) + nodes
    }
}
