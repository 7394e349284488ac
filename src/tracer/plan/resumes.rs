//! Probes the return addresses of calls that can end in a jump to untraced code. Only there is their result.

use super::{Planned, PlannedProbe, decoded::Decoded};
use crate::{
    binary::{
        FileAddr, Image, Source,
        register::{RAX, RDX, Register, XMM0},
    },
    code::{self, is_call},
    run::Role,
};
use rustc_hash::FxHashSet;

/// Where a result can be read at a return address.
pub const RESULT_REGISTERS: [Source; 4] =
    [Source::Register(RAX), Source::Register(RDX), Source::Register(XMM0), Source::Register(Register(XMM0.0 + 1))];

/// A call instruction.
pub struct Call {
    pub returns_to: FileAddr,
    length: u8,
    /// None if it is known only at run time.
    pub callee: Option<FileAddr>,
    /// Its last four bytes are the distance to the callee.
    pub is_direct: bool,
    /// It is not its function's last instruction.
    returns: bool,
}

pub(super) fn calls(image: &Image, decoded: &Decoded<'_>) -> Vec<Call> {
    let calls = decoded.code.branches().filter(|(_, branch)| is_call(branch)).map(|(index, call)| {
        let callee = code::direct_target(call).or_else(|| Some(image.callee(call)?.entry));
        let (is_direct, returns) = (call.is_call_near(), decoded.code.next_index(index).is_some());
        Call { returns_to: call.next_ip(), length: call.len() as u8, callee, is_direct, returns }
    });
    calls.collect()
}

pub(super) fn add(image: &Image, functions: &mut [Planned]) {
    let mut leavers: FxHashSet<FileAddr> = functions.iter().filter(|f| f.leaves()).map(|f| f.entry).collect();
    if leavers.is_empty() {
        return;
    }
    let mut known = 0;
    while std::mem::replace(&mut known, leavers.len()) < leavers.len() {
        for caller in &*functions {
            if caller.tail_calls.iter().any(|callee| leavers.contains(callee)) {
                leavers.insert(caller.entry);
            }
        }
    }
    let leaving = || leavers.iter().filter_map(|&entry| image.functions().starting_at(entry));
    let results = leaving().flat_map(|function| &function.signature(image).result);
    let used: FxHashSet<Source> = results.flat_map(|result| result.place.sources()).collect();
    let sources: Vec<Source> = RESULT_REGISTERS.into_iter().filter(|source| used.contains(source)).collect();
    let names: FxHashSet<&str> = leaving().map(|function| function.name.as_str()).collect();
    let may_leave = |call: &&Call| {
        if let Some(callee) = call.callee.filter(|&callee| image.function_at(callee).is_some()) {
            return leavers.contains(&callee);
        }
        // A shared library calls its own exported functions as it does imports, through its tables.
        let instruction = image.instruction_at(call.returns_to - u64::from(call.length));
        instruction.and_then(|it| image.callee_name(&it)).map_or(call.callee.is_none(), |name| names.contains(name))
    };

    for Planned { probes, calls, .. } in functions {
        let probed: FxHashSet<FileAddr> =
            probes.iter().filter(|probe| probe.role == Role::Resume).map(|probe| probe.instruction).collect();
        let addresses = calls
            .iter()
            .filter(|call| call.returns)
            .filter(may_leave)
            .map(|call| call.returns_to)
            .filter(|at| !probed.contains(at));
        let resume = |address| PlannedProbe::before(address, Role::Resume, sources.clone());
        probes.extend(addresses.map(resume));
    }
}
