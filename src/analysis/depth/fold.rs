//! Finds the recursions in a list of functions, in linear time.

use rustc_hash::FxHashMap;
use std::{cmp::Reverse, ops::Range};

/// More than these would not fit a report, and each takes a pass over the list.
const MAX_FOLDS: usize = 6;

/// A stretch of the list that goes round and round. The last turn may be cut short.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fold {
    /// All of it.
    pub range: Range<usize>,
    /// How many turns begin in it.
    pub turns: usize,
    /// Where the last one begins.
    pub last: usize,
    /// A whole turn of the commonest shape.
    pub sample: Range<usize>,
    /// How many different shapes its whole turns have.
    pub shapes: usize,
}

/// The folds of `functions`, which are small numbers. They are in order and do not overlap.
pub fn folds(functions: &[u32]) -> Vec<Fold> {
    let (mut found, mut rest) = (Vec::new(), Vec::from_iter(Some(0..functions.len())));
    while found.len() < MAX_FOLDS
        && let Some(range) = rest.pop()
    {
        if let Some(fold) = fold_in(functions, range.clone()) {
            rest.extend([range.start..fold.range.start, fold.range.end..range.end]);
            rest.sort_by_key(Range::len);
            found.push(fold);
        }
    }
    found.sort_by_key(|fold| fold.range.start);
    found
}

/// The recursion of the function that is in `range` most often.
fn fold_in(functions: &[u32], range: Range<usize>) -> Option<Fold> {
    let list = &functions[range.clone()];
    let mut counts = vec![0_usize; *list.iter().max()? as usize + 1];
    list.iter().for_each(|&function| counts[function as usize] += 1);
    let most = *counts.iter().max().filter(|&&most| most > 1)?;
    let first = list.iter().position(|&function| counts[function as usize] == most)?;
    let span = first..list.iter().rposition(|&function| function == list[first])? + 1;
    let fold = regular(list, &span).or_else(|| irregular(list, &span, &counts))?;
    let moved = |inner: Range<usize>| range.start + inner.start..range.start + inner.end;
    Some(Fold { range: moved(fold.range), last: range.start + fold.last, sample: moved(fold.sample), ..fold })
}

/// The middle half of `span` is clear of how the recursion began and ended. If it repeats, it is extended both ways.
fn regular(list: &[u32], span: &Range<usize>) -> Option<Fold> {
    /// Less than this can repeat by chance in an irregular recursion.
    const MIN_EVIDENCE: usize = 16;
    let middle = span.start + span.len() / 4..span.end - span.len() / 4;
    let period = period(&list[middle.clone()]);
    if middle.len() < MIN_EVIDENCE.max(2 * period) {
        return None;
    }
    let start = (0..middle.start).rfind(|&at| list[at] != list[at + period]).map_or(0, |at| at + 1);
    let end = (middle.end..list.len()).find(|&at| list[at] != list[at - period]).unwrap_or(list.len());
    let turns = (end - start).div_ceil(period);
    Some(Fold {
        range: start..end,
        turns,
        last: start + (turns - 1) * period,
        sample: start..start + period,
        shapes: 1,
    })
}

/// The least shift under which a list matches itself. That of its start usually holds throughout, and takes less room.
fn period(list: &[u32]) -> usize {
    const START: usize = 1 << 12;
    let likely = period_by_borders(&list[..list.len().min(START)]);
    if list[likely..] == list[..list.len() - likely] { likely } else { period_by_borders(list) }
}

/// The same from Knuth, Morris and Pratt's table of borders.
fn period_by_borders(list: &[u32]) -> usize {
    let (mut borders, mut border) = (vec![0_u32; list.len()], 0);
    for (at, &function) in list.iter().enumerate().skip(1) {
        while border > 0 && function != list[border] {
            border = borders[border - 1] as usize;
        }
        border += usize::from(function == list[border]);
        borders[at] = border as u32;
    }
    list.len() - border
}

/// Takes each call of the function that `span` starts with as the start of a turn.
fn irregular(list: &[u32], span: &Range<usize>, counts: &[usize]) -> Option<Fold> {
    let starts: Vec<usize> = span.clone().filter(|&at| list[at] == list[span.start]).collect();
    // The function may also be on the way into the recursion, or out of it.
    let recurs = |turn: &[usize]| list[turn[0]..turn[1]].iter().all(|&function| counts[function as usize] > 1);
    let starts = &starts[starts.windows(2).position(recurs)?..starts.windows(2).rposition(recurs)? + 2];
    let mut shapes = FxHashMap::default();
    for turn in starts.windows(2) {
        shapes.entry(&list[turn[0]..turn[1]]).or_insert((0, Reverse(turn[0]))).0 += 1;
    }
    let (shape, &(_, Reverse(sample))) = shapes.iter().max_by_key(|(_, rank)| **rank)?;
    let last = *starts.last()?;
    let end = last + list[last..].iter().zip(*shape).take_while(|(function, usual)| function == usual).count();
    let (range, sample) = (starts[0]..end, sample..sample + shape.len());
    (starts.len() > 2 || end - last == shape.len()).then_some(Fold {
        range,
        turns: starts.len(),
        last,
        sample,
        shapes: shapes.len(),
    })
}

#[cfg(test)]
mod tests {
    use super::{Fold, folds};

    /// Seeded numbers below a bound.
    fn dice(seed: u64) -> impl FnMut(usize) -> usize {
        let mut random = fastrand::Rng::with_seed(seed);
        move |bound| random.usize(..bound)
    }

    fn only_fold(list: &[u32]) -> Fold {
        let mut found = folds(list);
        assert_eq!(found.len(), 1, "{list:?} gave {found:?}");
        found.remove(0)
    }

    #[test]
    fn a_period_need_not_be_that_of_the_start() {
        let turn = [vec![0; 5000], vec![1]].concat();
        assert_eq!([super::period(&turn.repeat(3)), super::period(&[0, 1, 2].repeat(5000))], [5001, 3]);
    }

    #[test]
    fn a_planted_cycle_is_found_with_its_start_and_turns() {
        for seed in 0..500 {
            let mut roll = dice(seed);
            // Only the first function is sure to be in a turn once, so no shorter cycle explains the list.
            let cycle: Vec<u32> = [0].into_iter().chain((0..roll(40)).map(|_| 1 + roll(6) as u32)).collect();
            let (before, turns, cut) = (roll(30), 40 + roll(200), roll(cycle.len()));
            let middle = cycle.iter().copied().cycle().take(turns * cycle.len() - cut);
            let list: Vec<u32> = (100..).take(before).chain(middle).chain((200..).take(roll(30))).collect();
            let fold = only_fold(&list);
            assert_eq!((fold.range.start, fold.turns, fold.shapes), (before, turns, 1), "seed {seed}");
            assert_eq!(list[fold.sample], cycle, "seed {seed}");
        }
    }

    #[test]
    fn an_irregular_recursion_is_one_fold_with_its_commonest_turn() {
        let shapes: [&[u32]; 5] = [&[0, 1], &[0, 1], &[0, 1], &[0, 2, 3], &[0, 4]];
        for seed in 0..200 {
            let mut roll = dice(seed);
            let turns = 300 + roll(300);
            // The way in passes through the recursive function too.
            let way_in = [100, 0, 101, 102];
            let list: Vec<u32> = way_in.into_iter().chain((0..turns).flat_map(|_| shapes[roll(5)]).copied()).collect();
            let fold = only_fold(&list);
            assert_eq!((fold.range.start, fold.turns, fold.shapes), (4, turns, 3), "seed {seed}");
            assert_eq!(list[fold.sample], [0, 1], "seed {seed}");
        }
    }

    #[test]
    fn folds_of_any_list_are_ordered_and_hold_their_samples() {
        for seed in 0..3000 {
            let mut roll = dice(seed);
            let kinds = 1 + roll(12);
            let list: Vec<u32> = (0..roll(80)).map(|_| roll(kinds) as u32).collect();
            let mut end = 0;
            for Fold { range, turns, last, sample, .. } in folds(&list) {
                assert!(end <= range.start && range.end <= list.len() && turns >= 2, "seed {seed}");
                assert!(range.start <= sample.start && !sample.is_empty() && sample.end <= last, "seed {seed}");
                assert!(last < range.end && list[last] == list[range.start], "seed {seed}");
                end = range.end;
            }
        }
    }

    #[test]
    fn recursions_in_a_row_stay_apart_and_a_plain_chain_has_none() {
        let list = [vec![9], vec![1; 50], vec![8], [2, 3].repeat(70)].concat();
        assert_eq!(folds(&list).iter().map(|fold| fold.turns).collect::<Vec<_>>(), [50, 70]);
        assert_eq!(folds(&[1, 2, 3, 4, 2, 5]), []);
    }
}
