//! Places a tree's boxes side by side: each subtree as close to its elder siblings as their contours allow, and each
//! parent midway over its children. It takes linear time, and does not recurse.

use crate::report::tree::Outline;

const GAP: i64 = 14;

/// The left and right edge of some subtrees at each level, the deepest first, so that a parent is pushed.
#[derive(Default)]
struct Contour {
    edges: Vec<[i64; 2]>,
    /// To be added to every edge.
    shift: i64,
}

impl Contour {
    /// Takes in `next` on its right, in time for the levels that they share. Gives how far `next` had to move.
    fn join(&mut self, mut next: Self) -> i64 {
        let shared = self.edges.iter().rev().zip(next.edges.iter().rev());
        let distance = shared.map(|(own, other)| own[1] + self.shift + GAP - other[0] - next.shift).max().unwrap_or(0);
        next.shift += distance;
        let side = usize::from(self.edges.len() >= next.edges.len());
        if side == 0 {
            std::mem::swap(self, &mut next);
        }
        for (deeper, shallower) in self.edges.iter_mut().rev().zip(next.edges.iter().rev()) {
            deeper[side] = shallower[side] + next.shift - self.shift;
        }
        distance
    }
}

/// The middle of each entry's box, given their even `widths`. The leftmost edge is at 0.
pub fn middles(outline: &Outline, widths: &[i64]) -> Vec<i64> {
    let mut contours: Vec<_> = widths.iter().map(|_| Contour::default()).collect();
    // At first each is relative to its parent's.
    let mut middles = vec![0; widths.len()];
    let mut line_up = |siblings: &[usize], contours: &mut [Contour]| {
        let mut all = Contour::default();
        siblings.iter().for_each(|&sibling| middles[sibling] = all.join(std::mem::take(&mut contours[sibling])));
        let middle = siblings.last().map_or(0, |&last| middles[last] / 2);
        siblings.iter().for_each(|&sibling| middles[sibling] -= middle);
        Contour { shift: all.shift - middle, ..all }
    };
    for (index, entry) in outline.entries.iter().enumerate().rev() {
        let mut contour = line_up(&entry.children, &mut contours);
        contour.edges.push([-widths[index] / 2, widths[index] / 2].map(|edge| edge - contour.shift));
        contours[index] = contour;
    }
    let all = line_up(&outline.roots, &mut contours);
    let left = all.edges.iter().map(|edges| edges[0] + all.shift).min().unwrap_or(0);
    outline.roots.iter().for_each(|&root| middles[root] -= left);
    for (index, entry) in outline.entries.iter().enumerate() {
        entry.children.iter().for_each(|&child| middles[child] += middles[index]);
    }
    middles
}
