//! What the machine code says for or against an explanation.

use crate::{
    binary::{Author, FileAddr, Function, Image, Modules, RuntimeAddr},
    code::{self, Code, FlowControl, Instruction, Mnemonic},
    run::{Event, Routine},
};
use rustc_hash::FxHashSet;

fn exits(image: &Image, function: &Function) -> impl Iterator<Item = Instruction> {
    Code::of(function, image).exits().into_iter()
}

/// Whether `function` can reach code that is not `traced`, where a longjmp or a throw can start unseen.
pub(super) fn calls_out(image: &Image, function: &Function, traced: impl Fn(&Function) -> bool) -> bool {
    exits(image, function).any(|exit| image.callee(&exit).is_none_or(|callee| !traced(callee)))
}

/// Whether `routine` jumps into the function that holds `pc`, as hand-written code does to share an epilogue.
pub(super) fn jumps_into(routine: &Routine, pc: RuntimeAddr) -> bool {
    let Some((image, function)) = &routine.code else { return false };
    let Some(other) = routine.to_file(pc).and_then(|pc| image.function_at(pc)) else { return false };
    let mut targets =
        exits(image, function).filter(|exit| !code::is_call(exit)).filter_map(|it| code::direct_target(&it));
    targets.any(|target| target != other.entry && other.contains(target))
}

/// Whether `function` jumps through a register or the stack.
pub(super) fn jumps_indirectly(image: &Image, function: &Function) -> bool {
    Code::of(function, image).instructions.windows(2).any(|pair| match [pair[0].mnemonic(), pair[1].mnemonic()] {
        [Mnemonic::Push, Mnemonic::Ret] => true,
        _ => pair[1].flow_control() == FlowControl::IndirectBranch && !pair[1].is_ip_rel_memory_operand(),
    })
}

/// Whether `function` calls only functions of its own file that do likewise. A compiler sees all such code, and
/// knows whether it needs an aligned stack.
pub(super) fn is_self_contained(image: &Image, function: &Function) -> bool {
    let (mut seen, mut pending) = (FxHashSet::from_iter([function.entry]), vec![function]);
    while let Some(caller) = pending.pop() {
        for exit in exits(image, caller) {
            match image.callee(&exit).filter(|callee| callee.compiler.producer == function.compiler.producer) {
                Some(callee) => pending.extend(seen.insert(callee.entry).then_some(&**callee)),
                None => return false,
            }
        }
    }
    true
}

/// Whether a walk goes through assembly without CFI, where a wrong step is stacklens's own and says nothing of the code.
#[cold]
pub(super) fn rests_on_inference(event: &Event<'_>) -> bool {
    /// Anything older has been walked at earlier events.
    const MAX_FRAMES: usize = 16;
    let mut newest = event.stack.frames().iter().rev().take(MAX_FRAMES);
    newest.any(|activation| {
        let code = event.program[activation.routine].code.as_ref();
        code.is_some_and(|(image, it)| image.cfi().start_of(it.entry).is_none() && image.author(it) == Author::Person)
    })
}

/// The name of what the call that ends at `address` leads to.
pub(super) fn callee_before(image: &Image, address: FileAddr) -> Option<&str> {
    // A direct call takes five bytes, and one through the offset table six.
    let call = |length: u64| image.instruction_at(address - length).filter(|call| call.next_ip() == address);
    [5, 6].into_iter().find_map(|length| image.callee_name(&call(length)?))
}

/// Whether the code at `address` is what ends a signal handler.
pub(super) fn is_signal_return(modules: &Modules, address: RuntimeAddr) -> bool {
    modules.locate(address).and_then(|(image, address)| image.row(address)).is_some_and(|row| row.signal)
}
