//! Topological sorting.

use super::groups::Groups;

/// The nodes, each after those that are `before` it, and otherwise in the order of their numbers. If
/// there is no such order, the nodes of a cycle.
pub(super) fn topological(before: &Groups<u32>) -> Result<Vec<u32>, Vec<u32>> {
    #[derive(Clone, Copy, PartialEq)]
    enum Mark {
        Unseen,
        Waiting,
        Placed,
    }
    let mut marks = vec![Mark::Unseen; before.count() as usize];
    let mut order = Vec::with_capacity(marks.len());
    let mut path = Vec::new();
    for root in 0..before.count() {
        if marks[root as usize] == Mark::Unseen {
            marks[root as usize] = Mark::Waiting;
            path.push((root, before.of(root).iter()));
        }
        while let Some((node, earlier)) = path.last_mut() {
            match earlier.find(|&&other| marks[other as usize] != Mark::Placed) {
                None => {
                    marks[*node as usize] = Mark::Placed;
                    order.push(*node);
                    path.pop();
                }
                Some(&other) if marks[other as usize] == Mark::Waiting => {
                    return Err(path.iter().map(|(node, _)| *node).skip_while(|&it| it != other).collect());
                }
                Some(&other) => {
                    marks[other as usize] = Mark::Waiting;
                    path.push((other, before.of(other).iter()));
                }
            }
        }
    }
    Ok(order)
}
