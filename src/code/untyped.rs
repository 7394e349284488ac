//! The signature of a function that DWARF does not describe: the registers that it reads, and the one that it returns.

use super::{
    Code, Effects, FlowControl, Instruction, Mnemonic,
    inputs::{candidates, register_width},
};
use crate::binary::{
    FileAddr, Function, Image, Kind, Parameter, Place, RegisterUse, Signature, Source, Type,
    register::{RAX, Register, XMM0},
};
use iced_x86::{MemorySize, OpKind};
use rustc_hash::{FxHashMap, FxHashSet};

/// A register that is only handed on is followed through so many functions.
const MAX_CALLEES: usize = 16;

fn parameter(name: String, source: Source, bytes: u8, is_float: bool) -> Parameter {
    let kind = if is_float { Kind::Float } else { Kind::Integer { signed: true } };
    Parameter { name, ty: Type::unnamed(bytes.into(), kind).into(), place: Place::words(bytes.into(), [source]) }
}

impl Function {
    fn register_use(&self, image: &Image) -> &RegisterUse {
        self.register_use.get_or_init(|| Code::of(self, image).register_use(image).into())
    }
}

impl Code {
    /// What the code of `function` takes and returns.
    pub(super) fn untyped_signature(&self, function: &Function, image: &Image) -> Signature {
        // Go has a convention of its own, and nothing calls the entry point.
        if function.compiler.producer.starts_with("Go ") || function.entry == image.entry {
            return Signature::default();
        }
        let own = function.register_use.get_or_init(|| self.register_use(image).into());
        let widths = widths(own, image);
        let in_registers = candidates().filter_map(|it| Some(self.in_register(it, *widths.get(&it)?)));
        let on_stack = self.stack_inputs().into_iter().map(|(offset, size)| {
            let (from_rsp, is_float) = (offset as i32 + 8, matches!(size, MemorySize::Float32 | MemorySize::Float64));
            parameter(format!("[rsp+{from_rsp}]"), Source::Stack(from_rsp), size.size().clamp(1, 8) as u8, is_float)
        });
        let parameters = in_registers.chain(on_stack).collect();
        Signature { parameters, variadic: own.is_variadic, result: self.untyped_result(), ..Signature::default() }
    }

    /// The low `bytes` of `register`. If that is 0, nothing that it is used for tells its size.
    fn in_register(&self, register: Register, bytes: u8) -> Parameter {
        let precision = || {
            let has = |size| self.instructions.iter().any(|instruction| instruction.memory_size() == size);
            match (has(MemorySize::Float32), has(MemorySize::Float64)) {
                (true, false) => Some(4),
                (false, true) => Some(8),
                _ => None,
            }
        };
        let known = Some(bytes).filter(|&bytes| bytes > 0).or_else(|| register.is_xmm().then(precision)?);
        let bytes = known.unwrap_or(8);
        parameter(register.part(bytes.into()), Source::Register(register), bytes, register.is_xmm() && known.is_some())
    }

    /// xmm0 if it is set only to be returned, and else rax, unless that cannot have changed.
    fn untyped_result(&self) -> Option<Parameter> {
        let names_xmm0 = self.instructions.iter().any(|it| Register::from_operand(it.op0_register()) == Some(XMM0));
        if names_xmm0 {
            let last = self.last_before_return(|it| it.reads.contains(XMM0) || it.writes.contains(XMM0));
            let setters = last.into_iter().filter(|it| Effects::of(it).destination == Some(XMM0));
            let precision = |setter: &Instruction| match setter.mnemonic() {
                Mnemonic::Cvtsi2sd | Mnemonic::Cvtss2sd => 8,
                Mnemonic::Cvtsi2ss | Mnemonic::Cvtsd2ss => 4,
                _ => register_width(setter, XMM0),
            };
            if let Some(bytes) = setters.map(precision).max() {
                return Some(self.in_register(XMM0, bytes));
            }
        }
        // A small constant is put in eax whatever the type.
        let is_constant = |it: &Instruction| match it.mnemonic() {
            Mnemonic::Mov => it.try_immediate(1).is_ok_and(|number| i32::try_from(number).is_ok()),
            mnemonic => mnemonic == Mnemonic::Xor && it.op0_register() == it.op1_register(),
        };
        let size = |it: &Instruction| match it.op0_kind() {
            _ if it.op_count() == 0 => 8,
            OpKind::Register => it.op0_register().size(),
            _ => it.memory_size().size(),
        };
        let setters = self.last_before_return(|it| it.writes.contains(RAX));
        let bytes = setters.into_iter().filter(|it| !is_constant(it)).map(size).max().unwrap_or(8);
        self.may_change(RAX).then(|| self.in_register(RAX, bytes.min(8) as u8))
    }

    /// On each path to a `ret`, the last instruction that is `wanted`, unless a call follows it.
    fn last_before_return(&self, wanted: impl Fn(Effects) -> bool) -> Vec<&Instruction> {
        let blocks = self.blocks();
        let mut predecessors = vec![Vec::new(); blocks.len()];
        for (number, block) in blocks.iter().enumerate() {
            block.successors.iter().for_each(|&next| predecessors[next].push(number));
        }
        let returns =
            |&number: &usize| self.instructions[blocks[number].instructions.end - 1].mnemonic() == Mnemonic::Ret;
        let mut pending: Vec<_> = (0..blocks.len()).filter(returns).collect();
        let (mut seen, mut found) = (FxHashSet::default(), Vec::new());
        while let Some(number) = pending.pop() {
            let calls = |it: &Instruction| matches!(it.flow_control(), FlowControl::Call | FlowControl::IndirectCall);
            let code = &self.instructions[blocks[number].instructions.clone()];
            match code.iter().rfind(|it| calls(it) || wanted(Effects::of(it))) {
                Some(last) => found.extend(Some(last).filter(|last| !calls(last))),
                None => pending.extend(predecessors[number].iter().filter(|&&earlier| seen.insert(earlier))),
            }
        }
        found
    }
}

/// The most bytes of each register that a function reads, or that one of the functions does that it hands it to.
fn widths(own: &RegisterUse, image: &Image) -> FxHashMap<Register, u8> {
    let mut widths = FxHashMap::default();
    let mut note = |register, bytes: u8| {
        let known = widths.entry(register).or_default();
        *known = bytes.max(*known);
    };
    let (mut followed, mut pending) =
        (FxHashSet::<(FileAddr, Vec<Register>)>::default(), vec![(own, Vec::from_iter(candidates()))]);
    while let Some((used, live)) = pending.pop() {
        let is_live = |register: &Register| live.contains(register);
        let uses = used.reads.iter().copied().chain(used.given_away.iter().map(|&register| (register, 0)));
        uses.filter(|(register, _)| is_live(register)).for_each(|(register, bytes)| note(register, bytes));
        for (entry, passed) in &used.passes {
            let passed: Vec<_> = passed.iter().copied().filter(is_live).collect();
            let is_new = followed.len() < MAX_CALLEES && followed.insert((*entry, passed.clone()));
            let Some(callee) = image.function_at(*entry).filter(|_| is_new && !passed.is_empty()) else { continue };
            pending.push((callee.register_use(image), passed));
        }
    }
    widths
}

#[cfg(test)]
mod tests {
    use crate::binary::testing::{entry, function, load};

    #[test]
    fn a_function_takes_what_it_or_its_callees_read() {
        let cases = [
            ("leaf", "lea (%rdi,%rdx),%eax; ret", "edi edx -> eax"),
            ("pointer", "test %sil,%sil; jz 1f; mov (%rdi),%rax; ret; 1: xor %eax,%eax; ret", "rdi sil -> rax"),
            ("forwards", "mov $1,%edi; jmp leaf", "edx -> rax"),
            ("survives", "call leaf; add %ecx,%eax; ret", "edi edx ecx -> eax"),
            ("aligns", "push %rcx; call nothing; pop %rdx; ret", "-> rax"),
            ("keeps", "push %rdi; mov $0,%edi; call forwards; pop %rdi; add %rdi,%rax; ret", "rdi edx -> rax"),
            ("ping", "dec %edi; jnz pong; ret", "edi rsi -> rax"),
            ("pong", "inc %rsi; jmp ping", "edi rsi -> rax"),
            ("prints", "mov $1,%eax; mov $1,%edi; syscall; ret", "rsi rdx -> rax"),
            ("library", "mov $9,%edx; xor %esi,%esi; jmp elsewhere@PLT", "rdi -> rax"),
            ("stacked", "push %rbp; mov %rsp,%rbp; mov 24(%rbp),%eax; leave; ret", "[rsp+16] -> eax"),
            ("real", "cvtss2sd %xmm1,%xmm1; addsd %xmm1,%xmm0; ret", "xmm0 xmm1 -> xmm0"),
            ("nothing", "sbb %esi,%esi; ret", "->"),
        ];
        let padding = function("first", "nop; ret");
        let modules = load(&(padding + &cases.map(|(name, body, _)| function(name, body)).concat()));
        for (name, _, expected) in cases {
            let (image, start) = modules.locate(entry(&modules, name)).unwrap();
            let signature = image.function_at(start).unwrap().signature(image);
            let names = signature.parameters.iter().map(|it| &*it.name).chain(["->"]);
            let names: Vec<_> = names.chain(signature.result.iter().map(|it| &*it.name)).collect();
            assert_eq!(names.join(" "), expected, "{name}");
        }
    }
}
