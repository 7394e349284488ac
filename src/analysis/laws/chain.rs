//! Law 3 for one frame: whether the chain of saved frame pointers, which uses no CFI, finds what CFI finds.

use crate::{
    binary::{FileAddr, Modules, RuntimeAddr},
    code::{FlowControl, Mnemonic, falls_through},
    unwind::Memory,
};
use iced_x86::Register;
use rustc_hash::FxHashMap;

/// The saved rbp and the return address above it.
pub(super) const FRAME_RECORD_BYTES: u64 = 16;

/// A frame as CFI describes it.
#[derive(Clone, Copy)]
pub(super) struct CfiFrame {
    pub rsp: u64,
    pub rbp: Option<u64>,
    pub cfa: u64,
    pub return_address: RuntimeAddr,
    /// Where it has saved its caller's rbp.
    pub rbp_slot: Option<u64>,
    pub caller_rbp: Option<u64>,
}

/// What the chain makes of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Chained {
    /// It finds the frame, and goes on to `next_rbp`.
    Found { next_rbp: Option<u64> },
    /// It misses the frame, and CFI says that rbp does not point at it.
    NoFramePointer,
    /// It misses the frame, though CFI says that rbp points at its saved rbp, in this slot.
    Missed { slot: u64 },
    /// The frame record lies in memory that is not known.
    Unknown,
}

/// Follows one link of the chain, and compares the result with `frame`. `unlinked` is its [`Unlinked::depth`].
#[inline(always)]
pub(super) fn compare(memory: &impl Memory, frame: &CfiFrame, unlinked: Option<u64>) -> Chained {
    let record = frame.rbp_slot.filter(|&slot| Some(slot) == frame.rbp);
    // A realigned frame keeps a copy of its return address above its saved rbp, so its record ends below its CFA.
    let expected_top = record.map_or(frame.cfa, |slot| slot.wrapping_add(FRAME_RECORD_BYTES));
    let chain_top = match unlinked {
        Some(pushed) => frame.rsp.checked_add(pushed + 8),
        None => frame
            .rbp
            .filter(|&rbp| rbp >= frame.rsp && rbp % 8 == 0)
            .and_then(|rbp| rbp.checked_add(FRAME_RECORD_BYTES)),
    };
    let return_slot = expected_top.wrapping_sub(8);
    let is_found = chain_top == Some(expected_top)
        && (expected_top == frame.cfa || memory.word(return_slot) == Some(frame.return_address.0));
    match (is_found, record) {
        // Optimised code has pushed rbp only to use it for something else.
        (true, _) if unlinked.is_some() && frame.caller_rbp != frame.rbp => Chained::NoFramePointer,
        (true, _) if unlinked.is_some() => Chained::Found { next_rbp: frame.rbp },
        (true, Some(_)) => Chained::Found { next_rbp: frame.caller_rbp },
        (true, None) => Chained::Found { next_rbp: frame.rbp.and_then(|rbp| memory.word(rbp)) },
        (false, Some(_)) if memory.word(return_slot).is_none() => Chained::Unknown,
        (false, Some(slot)) if expected_top == frame.cfa => Chained::Missed { slot },
        (false, _) => Chained::NoFramePointer,
    }
}

/// Where rbp is still or again the caller's: before `mov rbp, rsp`, or on the way out after rbp is popped.
#[derive(Default)]
pub(super) struct Unlinked {
    /// By a function's start: the end of each instruction that has been read, with the depth there. A long function
    /// is asked about at each of its instructions.
    depths: FxHashMap<RuntimeAddr, Vec<(FileAddr, Option<u64>)>>,
}

impl Unlinked {
    /// How many bytes lie on the return address, if `address` is at such a place.
    pub fn depth(&mut self, modules: &Modules, address: RuntimeAddr) -> Option<u64> {
        let (image, pc) = modules.locate(address)?;
        if image.instruction_at(pc)?.flow_control() == FlowControl::Return {
            return Some(0);
        }
        let start = match image.symbol_at(pc).filter(|symbol| !symbol.range.is_empty()) {
            Some(symbol) if symbol.part_of().is_some() => return None,
            Some(symbol) => symbol.range.start,
            None => modules.function_at(address)?.entry,
        };
        let known = self.depths.entry(RuntimeAddr(address.0.wrapping_sub(pc.0).wrapping_add(start.0))).or_default();
        let (read_to, mut pushed) = known.last().copied().unwrap_or((start, Some(0)));
        for instruction in image.instructions(&(read_to..pc)) {
            pushed = match (instruction.mnemonic(), instruction.op0_register()) {
                (Mnemonic::Mov, Register::RBP) | (_, Register::RSP) => None,
                (Mnemonic::Leave, _) | (Mnemonic::Pop, Register::RBP) => Some(0),
                (Mnemonic::Push, _) => pushed.map(|bytes| bytes + 8),
                // What follows a jump is reached from elsewhere, most likely from the body.
                _ if !falls_through(&instruction) => None,
                _ => pushed,
            };
            known.push((instruction.next_ip(), pushed));
        }
        known[..known.partition_point(|(end, _)| *end <= pc)].last().map_or(Some(0), |(_, pushed)| *pushed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Words by their addresses.
    struct Words(&'static [(u64, u64)]);

    impl Memory for Words {
        fn read(&self, address: u64, into: &mut [u8]) -> usize {
            let Some((_, word)) = self.0.iter().find(|(at, _)| *at == address) else { return 0 };
            into.copy_from_slice(&word.to_le_bytes());
            into.len()
        }
    }

    /// After `push rbp; mov rbp, rsp; sub rsp, 16`.
    const BUILT: CfiFrame = CfiFrame {
        rsp: 0x1e0,
        rbp: Some(0x1f0),
        cfa: 0x200,
        return_address: RuntimeAddr(0x4011),
        rbp_slot: Some(0x1f0),
        caller_rbp: Some(0x230),
    };
    const STACK: Words = Words(&[(0x1f0, 0x230), (0x1f8, 0x4011)]);
    const LEADS_ON: Chained = Chained::Found { next_rbp: Some(0x230) };

    #[test]
    fn a_frame_is_found_at_each_stage_of_its_prologue() {
        let entered = CfiFrame { rsp: 0x1f8, rbp: Some(0x230), rbp_slot: None, ..BUILT };
        let pushed = CfiFrame { rsp: 0x1f0, rbp: Some(0x230), ..BUILT };
        assert_eq!(compare(&STACK, &entered, Some(0)), LEADS_ON);
        assert_eq!(compare(&STACK, &pushed, Some(8)), LEADS_ON);
        assert_eq!(compare(&STACK, &BUILT, None), LEADS_ON);
    }

    #[test]
    fn rbp_as_a_general_register_is_no_frame_pointer() {
        let frame = CfiFrame { rbp: Some(7), ..BUILT };
        assert_eq!(compare(&STACK, &frame, None), Chained::NoFramePointer);
        assert_eq!(compare(&STACK, &CfiFrame { rsp: 0x1f0, ..frame }, Some(8)), Chained::NoFramePointer);
    }

    #[test]
    fn a_realigned_frame_is_found_by_its_copy_of_the_return_address() {
        let frame = CfiFrame { cfa: 0x218, ..BUILT };
        assert_eq!(compare(&STACK, &frame, None), LEADS_ON);
        assert_eq!(compare(&Words(&[(0x1f8, 0)]), &frame, None), Chained::NoFramePointer);
        assert_eq!(compare(&Words(&[]), &frame, None), Chained::Unknown);
    }

    #[test]
    fn a_record_below_rsp_is_missed() {
        assert_eq!(compare(&STACK, &CfiFrame { rsp: 0x1f8, ..BUILT }, None), Chained::Missed { slot: 0x1f0 });
    }
}
