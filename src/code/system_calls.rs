//! Where a file's code enters the kernel.

use super::{Effects, FlowControl, Instruction, JUMP, Mnemonic, direct_target, falls_through, is_call};
use crate::binary::{
    FileAddr, Image,
    register::{CALLEE_SAVED, R11, RAX, RCX, Register},
};
use iced_x86::{
    Code,
    Register::{RBP, RSP},
};
use rustc_hash::FxHashSet;
use std::ops::Range;

/// `syscall`, `int 0x80` and `sysenter`.
const OPCODES: [[u8; 2]; 3] = [[0x0f, 0x05], [0xcd, 0x80], [0x0f, 0x34]];
/// glibc's `clone` ends its CFI just before its system call.
const MAX_BYTES_PAST_CFI: u64 = 16;

/// A `syscall` instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SystemCall {
    /// Where it is.
    pub address: FileAddr,
    /// The call that it makes, if that is always the same.
    pub number: Option<i64>,
    /// The instruction before it, if every path runs that, and a jump to a copy could take its place.
    pub movable: Option<FileAddr>,
    /// Its function may have taken an address in its own frame by then, and so may pass one.
    pub may_pass_frame: bool,
}

/// Every system call in the file. None if it may enter the kernel in some other place or way.
pub fn system_calls(image: &Image) -> Option<Vec<SystemCall>> {
    let mut calls = Vec::new();
    for section in image.code_sections()? {
        let bytes = image.bytes_at(section.start).get(..(section.end - section.start) as usize)?;
        for offset in OPCODES.iter().flat_map(|opcode| memchr::memmem::find_iter(bytes, opcode)) {
            let address = section.start + offset as u64;
            let function: Vec<_> =
                code_around(image, address).iter().flat_map(|code| image.instructions(code)).collect();
            let index = function.partition_point(|instruction| instruction.next_ip() <= address);
            let Some([before @ .., found]) = function.get(..=index).filter(|it| !it.iter().any(|it| it.is_invalid()))
            else {
                // Libraries such as OpenSSL keep tables among their code.
                (!may_set_number(&bytes[..offset])).then_some(())?;
                continue;
            };
            match found.mnemonic() {
                // A return address may be given a probe of its own.
                Mnemonic::Syscall if found.ip() == address && !before.last().is_some_and(|it| is_call(it)) => {
                    let may_pass_frame = takes_frame_address_before(&function, index);
                    let (number, movable) = (number_at(&function, index), movable_before(&function, index));
                    calls.push(SystemCall { address, number, movable, may_pass_frame });
                }
                Mnemonic::Syscall | Mnemonic::Sysenter | Mnemonic::Int => return None,
                // The bytes are part of another instruction.
                _ => {}
            }
        }
    }
    Some(calls)
}

/// A stretch of instructions that holds `address`. CFI is asked first, since a library's functions are dear to index.
fn code_around(image: &Image, address: FileAddr) -> Option<Range<FileAddr>> {
    let runs_on_to_it = |piece: Range<FileAddr>| {
        let mut rest = image.instructions(&(piece.end..address + 1));
        rest.all(|instruction| falls_through(&instruction)).then(|| piece.start..address + 2)
    };
    let cfi = image.cfi();
    let just_before = || (1..=MAX_BYTES_PAST_CFI).find_map(|back| cfi.piece_at(address - back)).and_then(runs_on_to_it);
    let in_function = || image.function_at(address)?.ranges.iter().find(|range| range.contains(&address)).cloned();
    cfi.piece_at(address).or_else(just_before).or_else(in_function)
}

/// Whether these bytes, read as code, may end with instructions that choose a system call.
fn may_set_number(bytes: &[u8]) -> bool {
    const MAX_BYTES: usize = 64;
    const MAX_NUMBER: u64 = 1023;
    const POP_RAX: u8 = 0x58;
    let sets_number = |it: &Instruction| match it.code() {
        Code::Pushq_imm8 => bytes.get(it.next_ip().0 as usize) == Some(&POP_RAX),
        _ if Register::from_operand(it.op0_register()) != Some(RAX) => false,
        Code::Mov_r32_imm32 | Code::Mov_rm64_imm32 | Code::Mov_r64_imm64 => it.immediate(1) <= MAX_NUMBER,
        Code::Xor_rm32_r32 | Code::Xor_r32_rm32 | Code::Xor_rm64_r64 => it.op0_register() == it.op1_register(),
        Code::Mov_rm32_r32 | Code::Mov_rm64_r64 | Code::Mov_r64_rm64 => true,
        Code::Mov_r32_rm32 => [RSP, RBP].contains(&it.memory_base()),
        _ => false,
    };
    (bytes.len().saturating_sub(MAX_BYTES)..bytes.len()).any(|start| {
        let run: Vec<_> = Instruction::decode_all(&bytes[start..], FileAddr(start as u64)).collect();
        run.first().is_some_and(sets_number) && run.iter().all(|it| !it.is_invalid() && falls_through(it))
    })
}

/// The constant that every path puts in eax before the instruction at `index`.
fn number_at(function: &[Instruction], index: usize) -> Option<i64> {
    if function.iter().any(|it| it.flow_control() == FlowControl::IndirectBranch) {
        return None;
    }
    // Each open question is what a register holds before an instruction.
    let (mut open, mut asked, mut number) = (vec![(index, RAX)], FxHashSet::default(), None);
    while let Some((index, register)) = open.pop() {
        let runs_on = index.checked_sub(1).filter(|&before| falls_through(&function[before]));
        let jumps = (0..function.len()).filter(|&from| direct_target(&function[from]) == Some(function[index].ip()));
        let before: Vec<usize> = runs_on.into_iter().chain(jumps).collect();
        // Control comes from outside, unless this is padding.
        if index == 0 || before.is_empty() && function[index].mnemonic() != Mnemonic::Nop {
            return None;
        }
        for from in before {
            let it = &function[from];
            let is_changed = match it.mnemonic() {
                Mnemonic::Call => !CALLEE_SAVED.contains(&register),
                Mnemonic::Syscall => [RAX, RCX, R11].contains(&register),
                _ => Effects::of(it).writes.contains(register),
            };
            let copied = || Register::from_operand(it.op1_register());
            let (source, constant) = match it.code() {
                _ if !is_changed => (Some(register), None),
                Code::Mov_r32_imm32 | Code::Mov_rm64_imm32 | Code::Mov_r64_imm64 => {
                    (None, Some(it.immediate(1) as i64))
                }
                Code::Xor_rm32_r32 | Code::Xor_r32_rm32 if copied() == Some(register) => (None, Some(0)),
                Code::Mov_rm32_r32 | Code::Mov_r32_rm32 | Code::Mov_rm64_r64 => (Some(copied()?), None),
                _ => return None,
            };
            if constant.is_some_and(|constant| *number.get_or_insert(constant) != constant) {
                return None;
            }
            open.extend(source.map(|source| (from, source)).filter(|question| asked.insert(*question)));
        }
    }
    number
}

fn movable_before(function: &[Instruction], index: usize) -> Option<FileAddr> {
    let before = function[..index].last().filter(|it| it.flow_control() == FlowControl::Next)?;
    (before.len() as u64 >= JUMP && leads_alone_to(function, before, index)).then(|| before.ip())
}

/// Whether no branch enters the instructions after `earlier`, up to the one at `index`.
fn leads_alone_to(function: &[Instruction], earlier: &Instruction, index: usize) -> bool {
    let between = earlier.next_ip()..=function[index].ip();
    !function.iter().any(|branch| {
        branch.flow_control() == FlowControl::IndirectBranch
            || direct_target(branch).is_some_and(|target| between.contains(&target))
    })
}

/// Whether an instruction that can run before the one at `index` takes an address in the function's frame.
fn takes_frame_address_before(function: &[Instruction], index: usize) -> bool {
    let (before, after) = function.split_at(index);
    let goes_back = |branch: &Instruction| {
        branch.flow_control() == FlowControl::IndirectBranch
            || direct_target(branch).is_some_and(|target| (function[0].ip()..=after[0].ip()).contains(&target))
    };
    let earlier = if after.iter().any(goes_back) { function } else { before };
    let sets_rbp =
        |it: &Instruction| it.mnemonic() == Mnemonic::Mov && (it.op0_register(), it.op1_register()) == (RBP, RSP);
    let has_frame_pointer = earlier.iter().any(sets_rbp);
    earlier.iter().filter(|it| !sets_rbp(it)).any(|it| {
        let source = if it.mnemonic() == Mnemonic::Lea { it.memory_base() } else { it.op1_register() };
        source == RSP || source == RBP && has_frame_pointer
    })
}

#[cfg(test)]
mod tests {
    use super::{may_set_number, number_at, takes_frame_address_before};
    use crate::code::{Code, bytes::*};

    const SYSCALL: &[u8] = &[0x0f, 0x05];
    const MOV_39_EAX: &[u8] = &[0xb8, 39, 0, 0, 0];
    const MOV_RDI_RAX: &[u8] = &[0x48, 0x89, 0xf8];

    /// The number of the call that follows `before`.
    fn number(before: &[&[u8]]) -> Option<i64> {
        number_at(&Code::assembled(&[before, &[SYSCALL, RET]].concat()).instructions, before.len())
    }

    #[test]
    fn an_address_in_the_frame_counts_if_it_can_be_taken_before_the_call() {
        let (local_to_rsi, back_eight_bytes): (&[u8], &[u8]) = (&[0x48, 0x8d, 0x75, 0xf0], &[0x74, 0xf8]);
        let passes_frame = |before: &[&[u8]], after: &[&[u8]]| {
            let code = Code::assembled(&[&[PUSH_RBP, MOV_RSP_RBP], before, &[SYSCALL], after].concat());
            takes_frame_address_before(&code.instructions, 2 + before.len())
        };
        assert!(passes_frame(&[local_to_rsi], &[RET]));
        assert!(!passes_frame(&[], &[local_to_rsi, RET]));
        assert!(passes_frame(&[], &[local_to_rsi, back_eight_bytes]));
    }

    #[test]
    fn bytes_that_choose_a_call_are_told_from_most_random_ones() {
        let (push_39_pop_rax, xor_eax): (&[u8], &[u8]) = (&[0x6a, 39, 0x58], &[0x31, 0xc0]);
        for choice in [MOV_39_EAX, MOV_RDI_RAX, push_39_pop_rax, xor_eax] {
            assert!(may_set_number(&[&[0x06, 0xe9], choice, TEST_EDI].concat()));
            assert!(!may_set_number(&[choice, RET].concat()));
        }
        let mut random = fastrand::Rng::with_seed(1);
        let tables = (0..1000).map(|_| Vec::from_iter((0..64).map(|_| random.u8(..))));
        assert!(tables.filter(|table| may_set_number(table)).count() < 20);
    }

    #[test]
    fn a_number_is_known_only_if_every_path_sets_it() {
        assert_eq!(number(&[MOV_39_EAX, TEST_EDI]), Some(39));
        assert_eq!(number(&[&[0x31, 0xc0]]), Some(0));
        assert_eq!(number(&[MOV_39_EAX, MOV_RDI_RAX]), None);
        assert_eq!(number(&[MOV_39_EAX, CALL_AWAY, TEST_EDI]), None);
        let skip_five_bytes = &[0x74, 5];
        assert_eq!(number(&[MOV_RDI_RAX, skip_five_bytes, MOV_39_EAX]), None);
        assert_eq!(number(&[MOV_39_EAX, skip_five_bytes, &[0xb8, 40, 0, 0, 0]]), None);
        assert_eq!(number(&[MOV_39_EAX, skip_five_bytes, MOV_39_EAX]), Some(39));
    }

    #[test]
    fn a_number_can_wait_in_a_register_that_nothing_changes() {
        let [to_ebx, to_edx] = [0xbb, 0xba].map(|opcode| [opcode, 39, 0, 0, 0]);
        let [from_ebx, from_edx] = [0xd8, 0xd0].map(|registers| [0x89, registers]);
        assert_eq!(number(&[&to_ebx, CALL_AWAY, &from_ebx]), Some(39));
        assert_eq!(number(&[&to_edx, SYSCALL, &from_edx]), Some(39));
        assert_eq!(number(&[&to_edx, CALL_AWAY, &from_edx]), None);
        assert_eq!(number(&[TEST_EDI, &from_ebx]), None);
    }
}
