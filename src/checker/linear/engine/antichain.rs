//! A set that drops every item that another makes redundant.

use std::hash::{BuildHasher, Hash};

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

use super::shortcut::Shortcut;

/// Most sets hold a few items. To clear a table that once grew beyond this costs more than a new one.
const KEPT_CAPACITY: usize = 256;

/// The items whose keys have one hash, as a list through [`BucketLink::older`].
struct Bucket {
    hash: u64,
    newest: Option<u32>,
}

struct BucketLink {
    older: Option<u32>,
    /// False once a later item has made this one redundant.
    alive: bool,
}

/// Items in the order of their arrival. They keep their indexes, so one can refer to another.
pub struct Antichain<T> {
    items: Vec<T>,
    links: Vec<BucketLink>,
    groups: HashTable<Bucket>,
}

impl<T> Default for Antichain<T> {
    fn default() -> Self {
        Self { items: Vec::new(), links: Vec::new(), groups: HashTable::new() }
    }
}

impl<T> Antichain<T> {
    #[inline]
    pub fn clear(&mut self) {
        self.items.clear();
        self.links.clear();
        if self.groups.capacity() > KEPT_CAPACITY {
            self.groups = HashTable::new();
        }
        self.groups.clear();
    }

    /// Every item that was let in, even if a later one has made it redundant.
    #[inline]
    pub fn items(&self) -> &[T] {
        &self.items
    }

    #[inline]
    pub fn is_alive(&self, index: usize) -> bool {
        self.links[index].alive
    }

    /// Moves the items that are not redundant to `into`.
    #[inline]
    pub fn drain_into(&mut self, into: &mut Vec<T>) {
        into.extend(
            self.items.drain(..).zip(&self.links).filter(|(_, link)| link.alive).map(|(item, _)| item),
        );
    }

    /// Adds `item` unless another `covers` it, and retires those that it covers. Items whose keys differ
    /// must never cover each other. Returns the number of comparisons.
    #[inline]
    pub fn insert<K: Hash>(
        &mut self,
        item: T,
        key: impl Fn(&T) -> &K,
        covers: impl Fn(&T, &T) -> bool,
    ) -> u64 {
        let hash = FxBuildHasher.hash_one(key(&item));
        let entry = self.groups.entry(hash, |group| group.hash == hash, |group| group.hash);
        let group = entry.or_insert(Bucket { hash, newest: None }).into_mut();
        let (mut newer, mut next, mut comparisons) = (None::<usize>, group.newest, 0);
        while let Some(index) = next.map(|index| index as usize) {
            next = self.links[index].older;
            comparisons += 1;
            if covers(&self.items[index], &item) {
                Shortcut::Dominated.reached();
                return comparisons;
            } else if covers(&item, &self.items[index]) {
                self.links[index].alive = false;
                *newer.map_or(&mut group.newest, |newer| &mut self.links[newer].older) = next;
            } else {
                newer = Some(index);
            }
        }
        self.links.push(BucketLink { older: group.newest.replace(self.items.len() as u32), alive: true });
        self.items.push(item);
        comparisons
    }
}
