//! What the calling convention lets a caller know of the code that a call or a jump leads to.

use crate::{
    binary::{
        Author, Function, Image, Modules, RuntimeAddr, Source,
        register::{RAX, RDX, Register, XMM0, all_arguments},
    },
    code::{
        self, Code, FlowControl, Instruction, Mnemonic,
        contracts::{Contract, Format, Gives, name_in_source},
    },
};

const XMM1: Register = Register(XMM0.0 + 1);
/// The registers that can carry a result.
const RESULTS: [Register; 4] = [RAX, RDX, XMM0, XMM1];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CalleeKind {
    /// The entry of a function whose instructions are watched.
    Assembly,
    /// Any other place in such a function.
    Label,
    /// C, or a library.
    Compiled,
    /// Code that nothing describes, such as a helper under a label that the assembler has left out.
    Unknown,
}

pub struct Callee {
    pub name: String,
    pub kind: CalleeKind,
    /// The registers that it is known to need, if its instructions are not watched.
    pub arguments: Vec<Register>,
    /// It is assembly that may read rdx, or hand it on.
    pub takes_rdx: bool,
    pub is_variadic: bool,
    /// Its last argument is a format, which tells the unnamed ones.
    pub format: Option<Format>,
    /// The registers that may hold its result.
    pub results: Vec<Register>,
    /// The caller-saved registers that it goes out of its way to hand back.
    pub kept: Vec<Register>,
    /// Whether it returns, if that is the same every time.
    pub returns: Option<bool>,
    /// It is a profiler's hook or the loader's, which keeps every register and needs no alignment.
    pub is_transparent: bool,
}

impl Callee {
    /// The code at `target`, where that is known. An import has a `name` even if it is not.
    pub fn at(modules: &Modules, target: Option<RuntimeAddr>, name: Option<&str>) -> Self {
        let own = target.and_then(|target| modules.locate_traced(target)).and_then(|(image, address)| {
            Some((image, image.function_at(address).filter(|function| function.own)?, address))
        });
        let is_undescribed = target.and_then(|target| modules.locate_traced(target)).is_some_and(|(image, address)| {
            let is_sized = image.symbol_at(address).is_some_and(|symbol| !symbol.range.is_empty());
            let is_import = name.is_some() && image.function_at(address).is_none();
            !is_sized && !is_import && image.cfi().start_of(address).is_none()
        });
        let name = name.map(str::to_owned).or_else(|| modules.name_at(target?));
        let name = name.map_or("a function".to_owned(), |name| name_in_source(&name).to_owned());
        let is_transparent = matches!(name.trim_start_matches('_'), "mcount" | "fentry__" | "morestack");
        let (kind, arguments, results) = (CalleeKind::Compiled, Vec::new(), RESULTS.into());
        let unknown = Self {
            name,
            kind,
            arguments,
            takes_rdx: false,
            is_variadic: false,
            format: None,
            results,
            kept: Vec::new(),
            returns: None,
            is_transparent,
        };
        match own {
            Some((image, function, address)) if image.author(function) == Author::Compiler => {
                if address == function.entry { unknown.compiled(image, function) } else { unknown }
            }
            Some((_, function, address)) if address != function.entry => Self { kind: CalleeKind::Label, ..unknown },
            Some((image, function, _)) => {
                let code = Code::of(function, image);
                let mut sources = function.signature(image).parameters.iter().flat_map(|it| it.place.sources());
                let takes_rdx = sources.any(|source| source.register() == Some(RDX));
                Self {
                    kind: CalleeKind::Assembly,
                    takes_rdx,
                    results: possible_results(&code),
                    kept: kept(&code),
                    ..unknown
                }
            }
            None if is_undescribed => Self { kind: CalleeKind::Unknown, ..unknown },
            None => unknown.in_library(),
        }
    }

    fn in_library(self) -> Self {
        let Some(contract) = Contract::of(&self.name) else { return self };
        let (arguments, format) = (contract.registers().collect(), contract.format());
        let results = match contract.gives {
            Gives::Integer => vec![RAX],
            Gives::Float => vec![XMM0],
            Gives::Nothing | Gives::Never => Vec::new(),
        };
        let returns = Some(contract.gives != Gives::Never);
        Self { arguments, is_variadic: format.is_some(), format, results, returns, ..self }
    }

    fn compiled(self, image: &Image, function: &Function) -> Self {
        let (code, signature) = (Code::of(function, image), function.signature(image));
        let may_return = code.branches().any(|(_, branch)| match branch.flow_control() {
            FlowControl::Return | FlowControl::IndirectBranch => true,
            _ => !code::is_call(branch) && code.leaves(branch),
        });
        let returns = (!may_return).then_some(false);
        if !signature.known {
            // A variadic function stores every register, whether or not it was given anything there.
            let is_variadic = code.reads_at_entry(RAX);
            let arguments = all_arguments().filter(|&it| !is_variadic && code.reads_at_entry(it)).collect();
            return Self { arguments, results: possible_results(&code), returns, ..self };
        }
        // A struct's register may hold nothing but a member that has no value yet.
        let scalars = signature.parameters.iter().filter(|parameter| parameter.ty.is_scalar());
        let arguments = scalars.flat_map(|parameter| parameter.place.sources()).filter_map(Source::register).collect();
        let results = signature.result.as_ref().map_or_else(Vec::new, |result| {
            let registers: Vec<_> = result.place.sources().filter_map(Source::register).collect();
            if registers.is_empty() || result.place.is_indirect() { RESULTS.into() } else { registers }
        });
        Self { arguments, is_variadic: signature.variadic, results, returns, ..self }
    }
}

/// A function has no result in a register that it never changes, unless it hands back a floating-point argument.
fn possible_results(code: &Code) -> Vec<Register> {
    let may_hand_back = |register: Register| register.is_xmm() && (code.reads_at_entry(register) || !code.writes(RAX));
    let runs_into_next = code.instructions.last().is_some_and(|last| code::falls_through(last));
    RESULTS
        .into_iter()
        .filter(|&register| runs_into_next || code.may_change(register) || may_hand_back(register))
        .collect()
}

/// The registers that a function pushes before anything else, and pops last of all before each `ret`.
fn kept(code: &Code) -> Vec<Register> {
    fn moved<'a>(run: impl Iterator<Item = &'a Instruction>, mnemonic: Mnemonic) -> Vec<Register> {
        let is_base = |it: &Instruction| [it.op0_register(), it.op1_register()].contains(&iced_x86::Register::RSP);
        let run = run.filter(|it| !is_base(it) && it.mnemonic() != Mnemonic::Leave);
        run.take_while(|it| it.mnemonic() == mnemonic)
            .filter_map(|it| Register::from_operand(it.op0_register()))
            .collect()
    }
    let mut kept = moved(code.instructions.iter(), Mnemonic::Push);
    for exit in code.returns() {
        let popped = moved(code.instructions[..exit].iter().rev(), Mnemonic::Pop);
        kept.retain(|register| popped.contains(register));
    }
    kept
}
