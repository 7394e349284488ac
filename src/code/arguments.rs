//! What DWARF and a function's own code say about where its arguments arrive.

use super::{Code, interpreter::Symbolic};
use crate::binary::{
    Bytes, Expression, Function, Kind, Language, Location, MAX_VALUE_BYTES, Parameter, Place, Prototype, Source,
    Variable, Why,
    abi::{self, Assignment, Convention},
    register::{RBP, RSP, Register},
};
use gimli::Operation;
use std::mem::discriminant;

/// The evidence for and against each calling convention: DWARF's locations at the entry, and what the code reads.
pub(super) struct ArgumentEvidence<'a> {
    function: &'a Function,
    prototype: &'a Prototype,
    code: &'a Code,
    /// Where DWARF, read back through the prologue, says that each argument arrives.
    stated: Vec<Option<Place>>,
}

impl<'a> ArgumentEvidence<'a> {
    pub fn new(function: &'a Function, code: &'a Code, prototype: &'a Prototype) -> Self {
        let mut evidence = Self { function, code, prototype, stated: Vec::new() };
        evidence.stated = prototype.parameters.iter().map(|variable| evidence.locate(variable)).collect();
        evidence
    }

    /// The `candidates` that neither DWARF nor the code refutes. The others are rare, so they need those of the first
    /// one's kind refuted.
    pub fn plausible<'c>(&self, candidates: &'c [Assignment]) -> Vec<&'c Assignment> {
        let is_usual =
            |candidate: &&Assignment| discriminant(&candidate.convention) == discriminant(&candidates[0].convention);
        let is_unrefuted = |candidate: &&Assignment| {
            !self.contradicts(candidate) && !self.reads_unfilled_register(candidate, candidates)
        };
        let usual: Vec<_> = candidates.iter().filter(is_usual).filter(is_unrefuted).collect();
        if usual.is_empty() { candidates.iter().filter(|c| !is_usual(c)).filter(is_unrefuted).collect() } else { usual }
    }

    /// Whether the code leaves its result where one of the `rivals` would have it, and not in `place`. No argument
    /// tells `ms_abi` from System V if all of them are floating-point.
    pub fn returns_elsewhere(&self, place: &Place, rivals: &[Assignment]) -> bool {
        let is_set = |place: &Place| {
            place.sources().filter_map(Source::register).all(|register| self.code.sets_only_to_return(register))
        };
        let mut results = rivals.iter().filter(|rival| !self.contradicts(rival)).flat_map(|rival| &rival.result);
        results.any(|other| other != place && !other.is_indirect() && is_set(other)) && !is_set(place)
    }

    /// Whether some argument is stated to arrive elsewhere.
    fn contradicts(&self, candidate: &Assignment) -> bool {
        let Prototype { parameters, result, .. } = self.prototype;
        let Function { optimised, compiler, .. } = self.function;
        // LLVM states the convention, and these types leave it no choice. Its optimised locations are less reliable,
        // since they count opening statements that took no instruction.
        let mut types = parameters.iter().map(|parameter| &parameter.ty).chain(result);
        let is_plain = compiler.language == Language::C && types.all(|ty| ty.is_scalar() && !abi::is_wide_integer(ty));
        let has_lists = parameters.iter().any(|parameter| matches!(parameter.location, Location::List(_)));
        if compiler.is_llvm() && is_plain && (*optimised || has_lists) {
            return false;
        }
        self.stated.iter().zip(&candidate.arguments).enumerate().any(|(index, (stated, by_abi))| match stated {
            None => false,
            // The prologue fills the variable with a constant, so the linker has dropped the argument.
            Some(Place::Constant(_) | Place::Unavailable(_)) => {
                !optimised && parameters[index].ty.is_scalar() && parameters[index].lives_in_frame()
            }
            Some(stated) => {
                let is_at_home = candidate.home_slot(index).is_some_and(|home| stated.sources().next() == Some(home));
                !is_at_home && stated.contradicts(by_abi)
            }
        })
    }

    /// Whether the code takes a value from a register that `candidate` leaves unfilled, but that one of its `rivals`
    /// or a misjudged record would fill. Only what DWARF has not settled is worth this search.
    fn reads_unfilled_register(&self, candidate: &Assignment, rivals: &[Assignment]) -> bool {
        let Prototype { parameters, result, variadic, .. } = self.prototype;
        let is_confirmed = |index: usize| self.stated[index].as_ref().is_some_and(|s| s.sources().next().is_some());
        let is_general = |index: usize| {
            let register = candidate.arguments[index].sources().next().and_then(Source::register);
            register.is_some_and(|register| !register.is_xmm())
        };
        // One argument in its general register settles the convention, and whether a hidden pointer comes first.
        let is_anchored = (0..parameters.len()).any(|index| is_confirmed(index) && is_general(index));
        let has_open_record = (0..parameters.len()).any(|i| !parameters[i].ty.is_scalar() && !is_confirmed(i))
            || !is_anchored && result.as_ref().is_some_and(|ty| !ty.is_scalar());
        let unfilled = |convention: Convention| convention.registers().iter().copied().filter(|r| !candidate.fills(*r));
        let conventions = rivals.iter().map(|rival| rival.convention).filter(|it| matches!(it, Convention::SystemV(_)));
        // A record that was wrongly thought to travel in memory would take the first free register.
        let conventions = conventions.chain([candidate.convention]).filter(|_| has_open_record);
        let first_free = conventions.flat_map(|convention| unfilled(convention).take(1));
        let open_rivals = rivals.iter().filter(|rival| !is_anchored && !self.contradicts(rival));
        let of_rivals =
            open_rivals.flat_map(|rival| unfilled(rival.convention).filter(|register| rival.fills(*register)));
        !variadic && first_free.chain(of_rivals).any(|register| self.code.reads_at_entry(register))
    }

    /// Whether the registers of `place` hold something from the caller.
    fn is_from_entry(&self, place: &Place) -> bool {
        let mut registers = place.sources().filter_map(Source::register);
        registers.all(|register| self.code.reads_at_entry(register) || !self.code.writes(register))
    }

    /// The part of an argument that callers are sure to fill. They may leave out what an optimised callee never reads.
    pub fn filled_part(&self, index: usize, place: Place) -> Place {
        match self.function.compiler.is_llvm() {
            _ if !self.function.optimised => place,
            true => self.filled_by_llvm(index, place),
            false => self.filled_by_gcc(index, place),
        }
    }

    /// gcc's callers skip the stores to single members of an object that travels by its address.
    fn filled_by_gcc(&self, index: usize, place: Place) -> Place {
        let ty = &self.prototype.parameters[index].ty;
        let Some(pointer) = place.hidden_pointer().filter(|_| abi::by_reference(ty) && ty.size > 0) else {
            return place;
        };
        let (size, mut pieces, mut end) = (ty.size.min(MAX_VALUE_BYTES) as i64, Vec::new(), 0);
        for loaded in self.code.loads_behind(pointer).within(0..size) {
            pieces.extend((end..loaded.start).map(|_| (None, 1)));
            if let Place::Pieces(known) = Place::behind(pointer, loaded.start as i32, loaded.end.abs_diff(loaded.start))
            {
                pieces.extend(known);
            }
            end = loaded.end;
        }
        pieces.extend((end..size).map(|_| (None, 1)));
        if end > 0 { Place::Pieces(pieces) } else { Place::Unavailable(Why::OptimisedOut) }
    }

    /// LLVM's callers leave out whole registers and slots.
    fn filled_by_llvm(&self, index: usize, place: Place) -> Place {
        let Place::Pieces(mut pieces) = place else { return place };
        let stated: Vec<_> = self.stated[index].iter().flat_map(Place::sources).filter_map(Source::register).collect();
        let uses = |offset: i32, bytes| {
            let start = i64::from(offset) - 8;
            self.code.mentions(start..start.saturating_add_unsigned(bytes))
        };
        let is_read = match pieces.first() {
            Some((Some(Source::Stack(offset)), _)) => uses(*offset, self.prototype.parameters[index].ty.size),
            Some((Some(Source::BehindStack(offset, _)), _)) => uses(*offset, 8),
            _ => {
                let is_unused = |register| !stated.contains(&register) && !self.code.reads_at_entry(register);
                for (source, _) in &mut pieces {
                    source.take_if(|source| source.register().is_some_and(is_unused));
                }
                pieces.is_empty() || pieces.iter().any(|(source, _)| source.is_some())
            }
        };
        if is_read { Place::Pieces(pieces) } else { Place::Unavailable(Why::OptimisedOut) }
    }

    /// Where an argument is if the ABI does not hold, or if it is `disputed` whether it does.
    pub fn place(&self, index: usize, by_abi: &Place, disputed: bool) -> Place {
        let variable = &self.prototype.parameters[index];
        let why = match self.function.compiler.language {
            _ if self.function.optimised => Why::OptimisedOut,
            Language::Rust => Why::RustAbi,
            _ => Why::UnknownPlace,
        };
        let is_sure = |place: &Place| match place {
            _ if !self.function.optimised => match place.sources().next() {
                // A slot of the caller's that the prologue fills is only the home of an argument from a register.
                Some(Source::Stack(offset)) => self.code.prologue().first_store(i64::from(offset) - 8).is_none(),
                _ => true,
            },
            // LLVM describes `n = 0` as an opening statement just as it does a constant argument.
            Place::Constant(bytes) => bytes.is_empty() || !self.function.compiler.is_llvm(),
            // gcc names the registers that an `__int128` is moved to, or swaps its halves.
            _ if variable.ty.size > 8 && variable.ty.is_scalar() && !self.function.compiler.is_llvm() => {
                place == by_abi
            }
            // An optimised prologue may already have stored a new value, and optimised DWARF has faults too.
            _ => place == by_abi || !(disputed || variable.lives_in_frame()),
        };
        self.stated[index].clone().filter(is_sure).unwrap_or(Place::Unavailable(why))
    }

    fn locate(&self, variable: &Variable) -> Option<Place> {
        let size = variable.ty.size;
        match &variable.location {
            _ if size == 0 && !matches!(variable.ty.kind, Kind::Opaque) => Some(Place::Constant(Vec::new())),
            Location::Constant(bytes) => Some(Place::Constant(bytes.clone())),
            Location::Fixed(at) if variable.lives_in_frame() => self.spilled(at, variable),
            // A place in a realigned frame exists only after the prologue.
            Location::Fixed(at) if counts_from(at, &[RSP, RBP]) => None,
            Location::Fixed(_) if !self.function.optimised && self.function.compiler.language != Language::Rust => None,
            // Without variable tracking, gcc names the one register that the prologue moves an argument to.
            Location::Fixed(at) if self.function.compiler.producer.starts_with("GNU") => {
                self.direct(at, size).filter(|place| self.is_from_entry(place))
            }
            location => self.direct(location.on_arrival(self.function.entry)?, size),
        }
    }

    /// Traces a variable's slot back to the registers that the prologue fills it from.
    fn spilled(&self, at: &Expression, variable: &Variable) -> Option<Place> {
        let (operations, size) = (at.operations(), variable.ty.size);
        let [Operation::FrameOffset { offset }, rest @ ..] = &operations[..] else { return None };
        let slot = self.code.prologue().frame_base?.checked_add(*offset)?;
        let may_be_folded = variable.ty.is_scalar() && self.function.compiler.is_llvm();
        match rest {
            [] if slot >= 0 => Some(Place::on_stack(i32::try_from(slot).ok()?.checked_add(8)?, size)),
            [] => match self.code.prologue().first_store(slot).filter(|_| may_be_folded) {
                Some((Symbolic::Number(number), bytes)) if bytes == size && size <= 8 => {
                    Some(Place::Constant(number.to_le_bytes().into()))
                }
                Some((Symbolic::Number(_) | Symbolic::Static, _)) => Some(Place::Unavailable(Why::OptimisedOut)),
                _ => Some(Place::Pieces(self.code.prologue().origin(slot, size.min(MAX_VALUE_BYTES))?)),
            },
            [Operation::Deref { .. }] => Some(Place::behind(self.code.prologue().origin(slot, 8)?[0].0?, 0, size)),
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
            let size = Some(size_in_bits / 8).filter(|&size| size <= MAX_VALUE_BYTES && size_in_bits % 8 == 0)?;
            match self.whole(location, size, at.encoding) {
                Some(Place::Pieces(known)) => pieces.extend(known),
                _ => pieces.push((None, size as u8)),
            }
        }
        // DWARF may leave out the last pieces.
        let described: u64 = pieces.iter().map(|&(_, bytes)| u64::from(bytes)).sum();
        pieces.extend((described..size.min(MAX_VALUE_BYTES)).map(|_| (None, 1)));
        pieces.iter().any(|(source, _)| source.is_some()).then_some(Place::Pieces(pieces))
    }

    fn whole(&self, operations: &[Operation<Bytes>], size: u64, encoding: gimli::Encoding) -> Option<Place> {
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
                caller_slot(self.code.frame_base(Some(-8), None)?.checked_add(*offset)?.checked_add(8)?)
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
pub(super) fn forget_reassigned(parameters: &mut [Parameter], order: &[Register]) {
    let rank = |register: Register| order.iter().position(|r| *r == register).unwrap_or(register.index());
    let firsts: Vec<_> = parameters.iter().map(|p| p.place.sources().next().and_then(Source::register)).collect();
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

fn counts_from(at: &Expression, bases: &[Register]) -> bool {
    matches!(at.operations()[..], [Operation::RegisterOffset { register, .. }, ..]
        if Register::from_dwarf(register).is_some_and(|base| bases.contains(&base)))
}
