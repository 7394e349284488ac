//! Finds the allocator's entries and returns, so that the log can tell the heap's blocks.

use super::{Step, Word};
use crate::{
    binary::{
        FileAddr, Image, Modules, RuntimeAddr, Source,
        register::{RAX, RDI, RDX, RSI, RSP},
    },
    code,
    run::{Allocator, Op},
};
use iced_x86::{FlowControl, Instruction, Mnemonic};
use rustc_hash::{FxHashMap, FxHashSet};

/// An allocator's own paths to its returns are far shorter.
const MAX_INSTRUCTIONS: usize = 50_000;

/// By where each loaded file starts, once code of that file has run.
#[derive(Clone, Default)]
pub struct Allocators(FxHashMap<u64, Sites>);

#[derive(Clone, Default)]
struct Sites {
    entries: FxHashMap<FileAddr, Allocator>,
    returns: FxHashSet<FileAddr>,
}

fn function_named(name: &[u8]) -> Option<Allocator> {
    Some(match name {
        b"malloc" | b"valloc" => Allocator::Malloc,
        b"calloc" => Allocator::Calloc,
        b"realloc" => Allocator::Realloc,
        b"aligned_alloc" | b"memalign" => Allocator::AlignedAlloc,
        b"posix_memalign" => Allocator::PosixMemalign,
        b"free" => Allocator::Free,
        _ => return None,
    })
}

impl Sites {
    /// The returns are found by following jumps, since an entry often hands its work to a function without a name.
    /// `calloc` may end with a jump through the PLT to `memset`, which then returns the block.
    fn of(image: &Image) -> Self {
        let entries: FxHashMap<_, _> = image.functions_named(function_named).collect();
        let with_result = entries.iter().filter(|(_, function)| **function != Allocator::Free);
        let memsets = image.functions_named(|name| (name == b"memset").then_some(()));
        let starts = with_result.map(|(entry, _)| *entry).chain(memsets.flat_map(|(entry, ())| variants(image, entry)));
        let returns =
            reachable(image, starts.collect()).into_iter().filter(|it| it.flow_control() == FlowControl::Return);
        Self { entries, returns: returns.map(|it| FileAddr(it.ip())).collect() }
    }
}

/// The function at `entry`, with those that it chooses among for the processor, if it is such a resolver.
fn variants(image: &Image, entry: FileAddr) -> impl Iterator<Item = FileAddr> {
    let is_choice = |it: &Instruction| it.mnemonic() == Mnemonic::Lea && it.is_ip_rel_memory_operand();
    let choices = reachable(image, vec![entry]).into_iter().filter(is_choice);
    choices.map(|it| FileAddr(it.ip_rel_memory_address())).chain([entry])
}

/// The instructions that direct jumps lead to, from the `pending` ones on.
fn reachable(image: &Image, mut pending: Vec<FileAddr>) -> Vec<Instruction> {
    use FlowControl::{ConditionalBranch, Exception, IndirectBranch, Return, UnconditionalBranch};
    let (mut seen, mut found) = (FxHashSet::default(), Vec::new());
    while let Some(start) = pending.pop() {
        for instruction in code::decode(image.bytes_at(start), start.0) {
            if seen.len() >= MAX_INSTRUCTIONS || !seen.insert(instruction.ip()) {
                break;
            }
            found.push(instruction);
            let flow = instruction.flow_control();
            if matches!(flow, ConditionalBranch | UnconditionalBranch) {
                pending.push(FileAddr(instruction.near_branch_target()));
            }
            if matches!(flow, Return | UnconditionalBranch | IndirectBranch | Exception) {
                break;
            }
        }
    }
    found
}

impl Allocators {
    /// Forgets the files that are no longer among `modules`.
    pub fn retain(&mut self, modules: &Modules) {
        self.0.retain(|start, _| modules.iter().any(|module| module.mapping.range.start == *start));
    }

    /// Logs what the replay needs before `step`, if that enters or leaves the allocator.
    pub fn log(&mut self, modules: &Modules, step: &mut Step) -> Option<()> {
        let module = modules.at(RuntimeAddr(step.point.address))?;
        let (image, address) = module.locate(RuntimeAddr(step.point.address))?;
        let sites = self.0.entry(module.mapping.range.start).or_insert_with(|| Sites::of(image));
        let word = |register| Word::Source(Source::Register(register));
        if let Some(&function) = sites.entries.get(&address) {
            step.ops.extend((!step.own).then_some(Op::Depart));
            step.log(Op::AllocatorCall(function), [RSP, RDI, RSI, RDX].map(word));
        }
        if sites.returns.contains(&address) {
            step.log(Op::AllocatorReturn, [RSP, RAX].map(word));
        }
        Some(())
    }
}
