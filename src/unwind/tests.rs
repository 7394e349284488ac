//! The CFI walk, on stacks that are built by hand.

use super::{CfiWalk, Memory, Registers, WalkEnd};
use crate::binary::{
    Modules, RuntimeAddr,
    register::{RAX, RBP, RBX, RIP, RSP},
    testing::{entry, function, load},
};

/// The address of a stack's first word.
const LOWEST: u64 = 0x7000;

struct Stack(Vec<u64>);

impl Memory for Stack {
    fn read(&self, address: u64, into: &mut [u8]) -> usize {
        let bytes = self.0.iter().flat_map(|word| word.to_le_bytes()).skip(address.wrapping_sub(LOWEST) as usize);
        into.iter_mut().zip(bytes).map(|(to, from)| *to = from).count()
    }
}

/// `outer` calls `framed`, whose last instruction calls `frameless`. Only `bare` has no CFI.
fn program() -> Modules {
    let with_cfi = |name, body| function(name, &format!(".cfi_startproc; {body}; .cfi_endproc"));
    let prologue = "push %rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp,-16; mov %rsp,%rbp; .cfi_def_cfa_register rbp";
    let functions = [
        with_cfi("outer", ".cfi_undefined rip; call framed; hlt"),
        with_cfi("framed", &format!("{prologue}; call frameless")),
        with_cfi("frameless", "push %rbx; .cfi_def_cfa_offset 16; .cfi_offset rbx,-16; ud2"),
        function("bare", "push %rbx; ud2"),
    ];
    load(&functions.concat())
}

/// The stack of that chain of calls: rbx, a return address, rbp and another return address.
fn stack(modules: &Modules) -> Stack {
    Stack(vec![77, entry(modules, "frameless").0, 0, entry(modules, "outer").0 + 5])
}

fn registers(pc: RuntimeAddr, rsp: u64) -> Registers {
    let mut registers = Registers::new([1; 17]);
    for (register, value) in [(RIP, pc.0), (RSP, rsp), (RBP, LOWEST + 16)] {
        registers.set(register, Some(value));
    }
    registers
}

/// The function of each frame, and why the walk ended.
fn walk(modules: &Modules, stack: &Stack, registers: Registers) -> (String, WalkEnd) {
    let mut walk = CfiWalk::new(modules, stack, registers);
    let names: Vec<_> =
        walk.by_ref().map(|frame| modules.name_at(frame.lookup_address()).unwrap_or("?".into())).collect();
    (names.join(" "), walk.ending().unwrap())
}

#[test]
fn saved_registers_are_recovered_and_the_others_are_lost() {
    let modules = program();
    for leaf in ["frameless", "bare"] {
        let (stack, start) = (stack(&modules), registers(entry(&modules, leaf) + 1, LOWEST));
        assert_eq!(walk(&modules, &stack, start), (format!("{leaf} framed outer"), WalkEnd::Outermost));
        let frames: Vec<_> = CfiWalk::new(&modules, &stack, start).collect();
        assert_eq!([frames[0].cfa, frames[1].cfa], [LOWEST + 16, LOWEST + 32]);
        assert_eq!([RBX, RAX].map(|register| frames[1].registers.get(register)), [Some(77), None]);
        assert_eq!([frames[0].frame_pointer(), frames[1].frame_pointer()], [None, Some(LOWEST + 16)]);
    }
}

#[test]
fn a_call_through_a_null_pointer_keeps_its_callers() {
    let modules = program();
    let (stack, null) = (stack(&modules), RuntimeAddr::NULL);
    assert_eq!(walk(&modules, &stack, registers(null, LOWEST + 8)), ("? framed outer".into(), WalkEnd::Outermost));
    // With no return address at rsp, it was a jump.
    assert_eq!(walk(&modules, &stack, registers(null, LOWEST)), (String::new(), WalkEnd::NotCode(null)));
}

#[test]
fn damage_ends_the_walk_with_its_reason() {
    let modules = program();
    let (mut stack, mut start) = (stack(&modules), registers(entry(&modules, "frameless") + 1, LOWEST));
    stack.0[3] = 0x4141;
    assert_eq!(walk(&modules, &stack, start), ("frameless framed".into(), WalkEnd::NotCode(RuntimeAddr(0x4141))));
    start.set(RBP, Some(LOWEST - 16));
    assert_eq!(walk(&modules, &stack, start), ("frameless".into(), WalkEnd::Unreadable));
}
