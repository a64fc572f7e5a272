//! Many short lists in one allocation.

/// Items sorted into numbered groups, each in its original order.
pub(super) struct Groups<T> {
    starts: Vec<u32>,
    items: Vec<T>,
}

impl<T: Copy> Groups<T> {
    /// Sorts `(group, item)` pairs into `count` groups, in linear time.
    pub fn new(count: usize, pairs: impl Iterator<Item = (u32, T)> + Clone) -> Self {
        // Counting two places ahead lets one array serve as the cursors and end up as the starts.
        let mut starts = vec![0; count + 2];
        pairs.clone().for_each(|(group, _)| starts[group as usize + 2] += 1);
        for group in 2..starts.len() {
            starts[group] += starts[group - 1];
        }
        let filler = pairs.clone().next().map(|(_, item)| item);
        let mut items = filler.map_or(Vec::new(), |item| vec![item; starts[count + 1] as usize]);
        pairs.for_each(|(group, item)| {
            let cursor = &mut starts[group as usize + 1];
            items[*cursor as usize] = item;
            *cursor += 1;
        });
        starts.pop();
        Self { starts, items }
    }

    pub fn count(&self) -> u32 {
        self.starts.len() as u32 - 1
    }

    pub fn items(&self) -> &[T] {
        &self.items
    }

    pub fn of(&self, group: u32) -> &[T] {
        &self.items[self.range(group)]
    }

    pub fn of_mut(&mut self, group: u32) -> &mut [T] {
        let range = self.range(group);
        &mut self.items[range]
    }

    /// Where a group is among the [`items`](Self::items).
    pub fn range(&self, group: u32) -> std::ops::Range<usize> {
        self.starts[group as usize] as usize..self.starts[group as usize + 1] as usize
    }
}
