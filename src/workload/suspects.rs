//! Clients that are probably on the wrong side of a fault.

use std::collections::HashMap;

use super::{Ending, Request, Seat};

/// Keeps a client whose write got no answer reading for a while. It is probably cut off, and so the
/// likeliest to see something stale, but would otherwise spend the fault waiting on more writes.
#[derive(Default)]
pub struct Suspects {
    /// By the client's index.
    reads_due: HashMap<usize, u32>,
}

impl Suspects {
    pub fn observe(&mut self, client: Seat, request: &Request, ending: Ending) {
        if ending == Ending::Info && !request.is_read() {
            self.reads_due.insert(client.index, 2);
        }
    }

    pub fn must_read(&mut self, client: Seat) -> bool {
        let Some(due @ 1..) = self.reads_due.get_mut(&client.index) else { return false };
        *due -= 1;
        true
    }
}
