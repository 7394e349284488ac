//! A watched instruction, decoded once.

use super::{
    AssemblyMistake,
    callee::Callee,
    dataflow::{Dataflow, Operand},
};
use crate::{
    binary::{
        Author, FileAddr, Function, Image, Modules, RuntimeAddr,
        register::{ARGUMENTS, CALLEE_SAVED, RSP, Register},
    },
    code::{self, Code, Effects, FlowControl, Instruction, Mnemonic, RspChange},
    run::Event,
};
use iced_x86::InstructionInfoFactory;
use std::rc::Rc;

/// Where a call or a jump leads.
pub enum Target {
    /// An import has no address here.
    Fixed(Option<RuntimeAddr>, Rc<Callee>),
    Indirect(Operand),
}

pub enum Flow {
    Next,
    /// A jump that stays in its function. It has the code of its condition, if flags decide.
    Branch(RuntimeAddr, Option<u8>),
    /// One that may leave.
    Jump(Target, Option<u8>),
    Call(Target),
    Return,
    SystemCall,
}

/// What lies past a function's last instruction, if that can run on.
pub struct End {
    pub next: Option<String>,
}

impl End {
    /// The mistake of running on to it, at `event`.
    pub fn mistake(&self, event: &Event<'_>) -> AssemblyMistake {
        let is_start = event.stack.top().is_some_and(|top| top.return_address.is_null());
        AssemblyMistake::MissingRet { next: self.next.clone(), is_start }
    }
}

pub struct Decoded {
    pub instruction: iced_x86::Instruction,
    pub author: Author,
    /// Its function's.
    pub entry: RuntimeAddr,
    /// That is the file's entry point.
    pub is_in_start: bool,
    pub dataflow: Dataflow,
    pub flow: Flow,
    pub rsp_change: RspChange,
    pub end: Option<End>,
}

impl Decoded {
    /// The instruction at `pc`, which is in a function by `author`.
    pub fn at(modules: &Modules, pc: RuntimeAddr, author: Author) -> Option<Self> {
        let module = modules.traced_at(pc)?;
        let (image, address) = module.locate(pc)?;
        let (function, in_file) = (image.function_at(address)?, image.instruction_at(address)?);
        let instruction = code::decode(image.bytes_at(address), pc.0).next()?;
        let target = || {
            let (direct, name) = (code::direct_target(&in_file), image.callee_name(&in_file));
            if direct.is_none() && name.is_none() {
                return Target::Indirect(Operand::of(&instruction, 0));
            }
            let address = direct.or(image.callee(&in_file).map(|it| it.entry)).map(|it| module.to_runtime(it));
            Target::Fixed(address, Callee::at(modules, address, name).into())
        };
        let condition =
            (instruction.condition_code() as u8).checked_sub(1).filter(|_| instruction.is_jcc_short_or_near());
        let inside = code::direct_target(&in_file).filter(|&target| function.contains(target));
        let flow = match (instruction.flow_control(), inside) {
            _ if code::is_call(&instruction) => Flow::Call(target()),
            _ if matches!(instruction.mnemonic(), Mnemonic::Syscall | Mnemonic::Int) => Flow::SystemCall,
            (FlowControl::Return, _) => Flow::Return,
            (_, Some(inside)) => Flow::Branch(module.to_runtime(inside), condition),
            (FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch | FlowControl::IndirectBranch, _) => {
                Flow::Jump(target(), condition)
            }
            _ => Flow::Next,
        };
        Some(Self {
            author,
            entry: module.to_runtime(function.entry),
            is_in_start: function.entry == image.entry,
            dataflow: Dataflow::of(&instruction, InstructionInfoFactory::new().info(&instruction)),
            flow,
            rsp_change: RspChange::of(&instruction),
            end: end(image, function, &in_file),
            instruction,
        })
    }

    pub fn next_pc(&self) -> RuntimeAddr {
        RuntimeAddr(self.instruction.next_ip())
    }
}

fn is_padding(instruction: &Instruction) -> bool {
    instruction.mnemonic() == Mnemonic::Nop
        || instruction.mnemonic() == Mnemonic::Xchg
            && instruction.len() == 2
            && instruction.op0_register() == instruction.op1_register()
}

/// What `last` runs into, if nothing of its function but padding follows it.
fn end(image: &Image, function: &Function, last: &Instruction) -> Option<End> {
    let stops = matches!(last.mnemonic(), Mnemonic::Ud2 | Mnemonic::Hlt | Mnemonic::Int3);
    if !code::falls_through(last) || stops || is_padding(last) && last.ip() != function.entry {
        return None;
    }
    let is_other = |address| image.function_at(address).is_some_and(|other| other.entry != function.entry);
    let mut following = image.instructions(&(last.next_ip()..FileAddr::MAX));
    let next = following.find(|next| !is_padding(next) || is_other(next.ip())).map_or(last.next_ip(), |next| next.ip());
    let other = image.function_at(next);
    match other {
        Some(other) if other.entry == function.entry || other.entry != next => None,
        Some(other) if leads_into(image, function, last, other) => None,
        _ => Some(End { next: other.map(|other| other.name.clone()) }),
    }
}

/// Whether a function without a size ends by setting an argument for the `next`, and so is a second way into that.
fn leads_into(image: &Image, function: &Function, last: &Instruction, next: &Function) -> bool {
    let is_sized = image.symbol_at(function.entry).is_some_and(|symbol| !symbol.range.is_empty());
    let is_scratch = |register: &Register| !CALLEE_SAVED.contains(register) && *register != RSP;
    let argument = Effects::of(last).destination.filter(is_scratch);
    !is_sized
        && argument.is_some_and(|register| {
            Code::of(next, image).is_used(0, register, |found| match found {
                code::Use::Read => true,
                code::Use::ReachesCall(_) => {
                    ARGUMENTS.contains(&register)
                        && matches!(last.mnemonic(), Mnemonic::Mov | Mnemonic::Lea | Mnemonic::Xor)
                }
                code::Use::Returned => false,
            })
        })
}
