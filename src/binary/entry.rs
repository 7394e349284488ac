//! What DWARF and a function's own code say about where its arguments arrive.

use super::{
    Expression, Function, Image, Kind, Language, Location, Parameter, Place, Source, Variable,
    code::{self, Flow, Prologue},
    dwarf::Prototype,
    register::{ARGUMENTS, RBP, RSP, Register},
    signature::MOST_BYTES,
    value::Why,
};
use gimli::Operation;
use std::cell::OnceCell;

/// Reads DWARF locations as they stand at a function's first instruction.
pub(super) struct Entry<'a> {
    function: &'a Function,
    prototype: &'a Prototype,
    image: &'a Image,
    prologue: OnceCell<Prologue>,
}

impl<'a> Entry<'a> {
    pub fn new(function: &'a Function, image: &'a Image, prototype: &'a Prototype) -> Self {
        Self { function, image, prototype, prologue: OnceCell::new() }
    }

    fn prologue(&self) -> &Prologue {
        self.prologue.get_or_init(|| Prologue::of(self.function, self.image))
    }

    /// Whether the function takes some argument from another place than its type suggests. DWARF does not
    /// always tell how a record travels, and clang leaves out an unused object that is passed by address.
    pub fn refutes(&self, by_abi: &[Place]) -> bool {
        let Prototype { parameters, result, .. } = self.prototype;
        let has_records = parameters.iter().map(|p| &p.ty).chain(result).any(|ty| !ty.is_scalar());
        (has_records || self.function.compiler.language == Language::Cxx)
            && parameters
                .iter()
                .zip(by_abi)
                .any(|(variable, by_abi)| self.stated(variable).is_some_and(|stated| stated.contradicts(by_abi)))
    }

    /// LLVM's callers leave a register or a slot unfilled if the callee never reads it.
    pub fn filled_part(&self, variable: &Variable, place: Place, flow: Option<&Flow>) -> Place {
        let Place::Pieces(mut pieces) = place else { return place };
        let stated: Vec<_> = self.stated(variable).iter().flat_map(Place::sources).filter_map(register_of).collect();
        let uses = |offset: i32, bytes| {
            let start = i64::from(offset) - 8;
            flow.is_some_and(|flow| flow.uses(start..start.saturating_add_unsigned(bytes)))
        };
        let is_read = match pieces.first() {
            Some((Some(Source::Stack(offset)), _)) => uses(*offset, variable.ty.size),
            Some((Some(Source::BehindStack(offset, _)), _)) => uses(*offset, 8),
            _ => {
                for (source, _) in &mut pieces {
                    source.take_if(|source| {
                        register_of(*source).is_some_and(|register| {
                            !stated.contains(&register) && !code::reads_at_entry(self.image, self.function, register)
                        })
                    });
                }
                pieces.is_empty() || pieces.iter().any(|(source, _)| source.is_some())
            }
        };
        if is_read { Place::Pieces(pieces) } else { Place::Unavailable(Why::OptimisedOut) }
    }

    /// Where an argument is if the ABI does not hold, or if it is `disputed` whether it does.
    pub fn place(&self, variable: &Variable, by_abi: &Place, disputed: bool) -> Place {
        let why = match self.function.compiler.language {
            _ if self.function.optimised => Why::OptimisedOut,
            Language::Rust => Why::RustAbi,
            _ => Why::UnknownPlace,
        };
        let is_sure = |place: &Place| match place {
            _ if !self.function.optimised => true,
            // LLVM describes `n = 0` as an opening statement just as it does a constant argument.
            Place::Constant(bytes) => bytes.is_empty() || !self.function.compiler.is_llvm(),
            // gcc names the registers that an `__int128` is moved to, or swaps its halves.
            _ if variable.ty.size > 8 && variable.ty.is_scalar() && !self.function.compiler.is_llvm() => {
                place == by_abi
            }
            // An optimised prologue may already have stored a new value, and optimised DWARF has faults too.
            _ => place == by_abi || !(disputed || lives_in_frame(variable)),
        };
        self.stated(variable).filter(is_sure).unwrap_or(Place::Unavailable(why))
    }

    /// Where DWARF, read back through the prologue, says that the argument arrives.
    fn stated(&self, variable: &Variable) -> Option<Place> {
        let size = variable.ty.size;
        match &variable.location {
            _ if size == 0 && !matches!(variable.ty.kind, Kind::Opaque) => Some(Place::Constant(Vec::new())),
            Location::Constant(bytes) => Some(Place::Constant(bytes.clone())),
            Location::Fixed(at) if lives_in_frame(variable) => self.spilled(at, size),
            // A place in a realigned frame exists only after the prologue.
            Location::Fixed(at) if counts_from(at, &[RSP, RBP]) => None,
            Location::Fixed(_) if !self.function.optimised && self.function.compiler.language != Language::Rust => None,
            location => self.direct(location.on_arrival(self.function.entry)?, size),
        }
    }

    /// The frame base's offset from the CFA: at the first instruction, or once the frame is `built`.
    fn frame_base(&self, built: bool) -> Option<i64> {
        match self.prototype.frame_base.at(self.function.entry)?.operations()[..] {
            [Operation::CallFrameCFA] => Some(0),
            [Operation::Register { register }] => match (Register::from_dwarf(register)?, built) {
                (RSP, false) => Some(-8),
                (RSP, true) => self.prologue().rsp,
                (RBP, true) => self.prologue().rbp,
                _ => None,
            },
            _ => None,
        }
    }

    /// Traces a variable's slot back to the registers that the prologue fills it from.
    fn spilled(&self, at: &Expression, size: u64) -> Option<Place> {
        let operations = at.operations();
        let [Operation::FrameOffset { offset }, rest @ ..] = &operations[..] else { return None };
        let slot = self.frame_base(true)?.checked_add(*offset)?;
        match rest {
            [] if slot >= 0 => Some(Place::on_stack(i32::try_from(slot).ok()?.checked_add(8)?, size)),
            [] => Some(Place::Pieces(self.prologue().origin(slot, size.min(MOST_BYTES))?)),
            [Operation::Deref { .. }] => Some(Place::behind(self.prologue().origin(slot, 8)?[0].0?, 0, size)),
            _ => None,
        }
    }

    fn direct(&self, at: &Expression, size: u64) -> Option<Place> {
        let operations = at.operations();
        if !operations.iter().any(|operation| matches!(operation, Operation::Piece { .. })) {
            return self.whole(&operations, size, at.encoding);
        }
        let mut pieces = Vec::new();
        for piece in operations.split_inclusive(|operation| matches!(operation, Operation::Piece { .. })) {
            let [location @ .., Operation::Piece { size_in_bits, bit_offset: None }] = piece else { return None };
            let size = Some(size_in_bits / 8).filter(|&size| size <= MOST_BYTES && size_in_bits % 8 == 0)?;
            match self.whole(location, size, at.encoding) {
                Some(Place::Pieces(known)) => pieces.extend(known),
                _ => pieces.push((None, size as u8)),
            }
        }
        pieces.iter().any(|(source, _)| source.is_some()).then_some(Place::Pieces(pieces))
    }

    fn whole(&self, operations: &[Operation<super::Bytes>], size: u64, encoding: gimli::Encoding) -> Option<Place> {
        let caller_slot = |offset: i64| {
            i32::try_from(offset).ok().filter(|&offset| offset >= 8).map(|offset| Place::on_stack(offset, size))
        };
        match operations {
            [Operation::Register { register }] => match Register::from_dwarf(*register)? {
                xmm if xmm.is_xmm() => Some(Place::words(size, [Source::Register(xmm), Source::XmmHigh(xmm)])),
                general => (general.0 < 16).then(|| Place::words(size, [Source::Register(general)])),
            },
            [Operation::EntryValue { expression }, Operation::StackValue] => {
                let inner = Expression { code: gimli::Expression(expression.clone()), encoding }.operations();
                self.whole(inner.get(..1).filter(|only| matches!(only, [Operation::Register { .. }]))?, size, encoding)
            }
            [Operation::FrameOffset { offset }] => {
                caller_slot(self.frame_base(false)?.checked_add(*offset)?.checked_add(8)?)
            }
            [Operation::RegisterOffset { register, offset, .. }] => {
                match Register::from_dwarf(*register).filter(|r| r.0 < 16)? {
                    RSP => caller_slot(*offset),
                    pointer => Some(Place::behind(Source::Register(pointer), i32::try_from(*offset).ok()?, size)),
                }
            }
            [Operation::UnsignedConstant { value }, Operation::StackValue] => {
                Some(Place::Constant(value.to_le_bytes().into()))
            }
            [Operation::SignedConstant { value }, Operation::StackValue] => {
                Some(Place::Constant(value.to_le_bytes().into()))
            }
            [Operation::ImplicitValue { data }] => Some(Place::Constant(data.to_vec())),
            _ => None,
        }
    }
}

/// LLVM drops arguments but never reorders them. Where its DWARF has two out of order, it describes them as
/// they are after opening statements such as a swap, which took no instruction.
pub(super) fn forget_reassigned(parameters: &mut [Parameter]) {
    let rank = |register: Register| ARGUMENTS.iter().position(|r| *r == register).unwrap_or(register.index());
    let firsts: Vec<_> = parameters.iter().map(|p| p.place.sources().next().and_then(register_of)).collect();
    let clash = |earlier: &Option<Register>, later: &Option<Register>| {
        earlier.zip(*later).is_some_and(|(a, b)| a.is_xmm() == b.is_xmm() && rank(a) >= rank(b))
    };
    for (index, parameter) in parameters.iter_mut().enumerate() {
        let own = &firsts[index];
        if firsts[..index].iter().any(|other| clash(other, own))
            || firsts[index + 1..].iter().any(|other| clash(own, other))
        {
            parameter.place = Place::Unavailable(Why::OptimisedOut);
        }
    }
}

fn lives_in_frame(variable: &Variable) -> bool {
    matches!(&variable.location, Location::Fixed(at) if matches!(at.operations()[..], [Operation::FrameOffset { .. }, ..]))
}

fn counts_from(at: &Expression, bases: &[Register]) -> bool {
    matches!(at.operations()[..], [Operation::RegisterOffset { register, .. }, ..]
        if Register::from_dwarf(register).is_some_and(|base| bases.contains(&base)))
}

fn register_of(source: Source) -> Option<Register> {
    match source {
        Source::Register(register) | Source::XmmHigh(register) | Source::BehindRegister(register, _) => Some(register),
        _ => None,
    }
}
