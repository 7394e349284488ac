//! A run of code, prepared for the replay.
//!
//! Half of a run's operations only say that an instruction begins, which seldom matters. So each of the others carries
//! its position, and the replay catches up with the step and the pc only where something can see them.

use super::Op;

/// The operations of a run, in order.
#[derive(Default)]
pub(super) struct Script {
    pub ops: Box<[(Op, Position)]>,
    pub end: Position,
    /// Each [`Op::Hit`], after the offset of its words. They are all that counts once the log is not wanted.
    pub hits: Box<[(usize, Op)]>,
}

/// The newest traced instruction that has begun.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Position {
    pub pc: u64,
    /// The replay's number for it.
    pub number: u32,
    /// How many have begun in this run.
    pub count: u32,
}

impl Script {
    /// `number` numbers an instruction by its address, and only those that are `shown` keep their own operations.
    pub fn new(ops: &[Op], mut number: impl FnMut(u64) -> u32, shown: impl Fn(&Op) -> bool) -> Self {
        let (mut placed, mut hits, mut offset, mut position) = (Vec::new(), Vec::new(), 0, Position::default());
        for op in ops {
            if !matches!(op, Op::Instruction { .. }) || shown(op) {
                placed.push((*op, position));
            }
            match *op {
                Op::Instruction { address, .. } => {
                    position = Position { pc: address, number: number(address), count: position.count + 1 }
                }
                Op::Hit { .. } => hits.push((offset, *op)),
                _ => {}
            }
            offset += op.words();
        }
        Self { ops: placed.into(), end: position, hits: hits.into() }
    }
}
