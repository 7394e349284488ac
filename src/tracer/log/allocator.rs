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
use iced_x86::FlowControl;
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
    fn of(image: &Image) -> Self {
        let entries: FxHashMap<_, _> = image.functions_named(function_named).collect();
        let with_result = entries.iter().filter(|(_, function)| **function != Allocator::Free);
        let mut pending: Vec<_> = with_result.map(|(entry, _)| *entry).collect();
        let (mut seen, mut returns) = (FxHashSet::default(), FxHashSet::default());
        while let Some(start) = pending.pop() {
            for instruction in code::decode(image.bytes_at(start), start.0) {
                if seen.len() >= MAX_INSTRUCTIONS || !seen.insert(instruction.ip()) {
                    break;
                }
                let flow = instruction.flow_control();
                if matches!(flow, FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch) {
                    pending.push(FileAddr(instruction.near_branch_target()));
                }
                returns.extend((flow == FlowControl::Return).then(|| FileAddr(instruction.ip())));
                use FlowControl::{Exception, IndirectBranch, Return, UnconditionalBranch};
                if matches!(flow, Return | UnconditionalBranch | IndirectBranch | Exception) {
                    break;
                }
            }
        }
        Self { entries, returns }
    }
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
