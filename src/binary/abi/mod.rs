//! Calling conventions: where each argument and the result travel.

mod rust;

use super::{
    Count, Kind, Place, Source, Type, Why,
    register::{self, R8, R9, RAX, RCX, RDX, Register, XMM0},
};

/// The registers of the Microsoft convention's first four arguments, unless they are floating-point.
pub const MICROSOFT_ARGUMENTS: [Register; 4] = [RCX, RDX, R8, R9];

/// A set of rules for placing arguments and results.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Convention {
    /// The convention of Linux.
    SystemV(WideIntegers),
    /// `ms_abi`. gcc returns a `long double` through a hidden pointer, and LLVM on the x87 stack.
    Microsoft { llvm: bool },
    /// Rust's own. A closure's captures come first, in so many words that the debug info does not list.
    Rust { captures: usize },
}

/// What becomes of a 16-byte integer that finds no two free registers. Compilers and their versions differ.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WideIntegers {
    /// It goes on the stack at a multiple of 16, as the ABI says of `__int128`.
    Aligned,
    /// It goes on the stack at a multiple of 8, as the ABI says of `_BitInt`.
    Packed,
    /// Each half goes where a `long` would, as before LLVM 18.
    Split,
    /// Like `Aligned`, but no later argument gets the register that was left, as in LLVM 18.
    SkipsRegister,
}

/// Where one convention puts the values of one prototype.
#[derive(Debug, PartialEq)]
pub struct Assignment {
    pub convention: Convention,
    /// At the first instruction.
    pub arguments: Vec<Place>,
    /// At `ret`.
    pub result: Option<Place>,
}

impl Convention {
    /// Where it puts arguments of these `types`, and a result of the type that it `returns`.
    pub fn assign(self, types: &[&Type], returns: Option<&Type>) -> Assignment {
        let result = returns.map(|ty| match self {
            Self::SystemV(_) => system_v_result(ty),
            Self::Microsoft { llvm } => microsoft_result(ty, llvm),
            Self::Rust { .. } => rust::result(ty),
        });
        let hidden_pointer = result.as_ref().is_some_and(Place::is_indirect);
        let arguments = match self {
            Self::SystemV(wide) => system_v_arguments(types, hidden_pointer, wide),
            Self::Rust { captures } => rust::arguments(types, usize::from(hidden_pointer) + captures),
            Self::Microsoft { .. } => {
                types.iter().zip(usize::from(hidden_pointer)..).map(|(ty, at)| microsoft_argument(ty, at)).collect()
            }
        };
        Assignment { convention: self, arguments, result }
    }

    /// The general registers that carry arguments, in order.
    pub fn registers(self) -> &'static [Register] {
        match self {
            Self::SystemV(_) | Self::Rust { .. } => &register::ARGUMENTS,
            Self::Microsoft { .. } => &MICROSOFT_ARGUMENTS,
        }
    }
}

impl Assignment {
    /// Whether the caller puts an argument, or the address for the result, in `register`.
    pub fn fills(&self, register: Register) -> bool {
        let hidden_pointer = self.result.as_ref().is_some_and(Place::is_indirect);
        let captures = if let Convention::Rust { captures } = self.convention { captures } else { 0 };
        self.convention.registers()[..usize::from(hidden_pointer) + captures].contains(&register)
            || self.arguments.iter().flat_map(Place::sources).any(|source| source.register() == Some(register))
    }

    /// Where the Microsoft convention lets a function keep the argument of this number that came in a register.
    pub fn home_slot(&self, index: usize) -> Option<Source> {
        let position = index + usize::from(self.result.as_ref().is_some_and(Place::is_indirect));
        matches!(self.convention, Convention::Microsoft { .. }).then(|| microsoft_slot(position))
    }
}

/// The class of one eight-byte piece of a value.
#[derive(Clone, Copy, PartialEq)]
enum Class {
    Empty,
    Integer,
    Sse,
    SseUp,
    X87,
    X87Up,
}

/// The classes of a value's pieces, or None if it travels in memory.
fn classify(ty: &Type) -> Option<Vec<Class>> {
    if ty.size > 16 {
        return None;
    }
    let mut classes = vec![Class::Empty; ty.size.div_ceil(8) as usize];
    classify_at(ty, 0, &mut classes)?;
    match classes[..] {
        [first, Class::X87Up] if first != Class::X87 => None,
        [first, Class::SseUp] if first != Class::Sse => Some(vec![first, Class::Sse]),
        _ => Some(classes),
    }
}

/// Merges the classes of a `ty` at `offset` into `classes`. None means that the whole value travels in memory.
fn classify_at(ty: &Type, offset: u64, classes: &mut [Class]) -> Option<()> {
    let mut merge = |first: Class, rest: Class| {
        let misaligned = !offset.is_multiple_of(ty.align);
        (0..ty.size.div_ceil(8)).try_for_each(|piece| {
            let slot = classes.get_mut((offset / 8 + piece) as usize).filter(|_| !misaligned)?;
            *slot = merged(*slot, if piece == 0 { first } else { rest })?;
            Some(())
        })
    };
    match &ty.raw().kind {
        Kind::Float | Kind::Array { vector: true, .. } => merge(Class::Sse, Class::SseUp),
        Kind::X87 => merge(Class::X87, Class::X87Up),
        Kind::Complex(part) => (0..2).try_for_each(|i| classify_at(part, offset + i * part.size, classes)),
        Kind::Array { element, count: Count::Fixed(count), .. } => (0..*count.min(&16))
            .try_for_each(|i| classify_at(element, offset.checked_add(i.checked_mul(element.size)?)?, classes)),
        Kind::Record { members, .. } => members.iter().try_for_each(|member| {
            let offset = offset.checked_add(member.bit_offset / 8)?;
            if member.bits.is_none() {
                return classify_at(&member.ty, offset, classes);
            }
            *classes.get_mut((offset / 8) as usize)? = Class::Integer;
            Some(())
        }),
        _ => merge(Class::Integer, Class::Integer),
    }
}

/// The ABI's rule for two classes in one piece. None is its class MEMORY.
fn merged(a: Class, b: Class) -> Option<Class> {
    match (a, b) {
        _ if a == b => Some(a),
        (Class::Empty, other) => Some(other),
        (Class::Integer, _) | (_, Class::Integer) => Some(Class::Integer),
        (Class::X87 | Class::X87Up, _) | (_, Class::X87 | Class::X87Up) => None,
        _ => Some(Class::Sse),
    }
}

/// Whether C++ passes the value as a hidden pointer. A class without a definition here is one that it does.
pub fn by_reference(ty: &Type) -> bool {
    matches!(ty.raw().kind, Kind::Record { by_reference: true, .. }) || matches!(ty.kind, Kind::Opaque) && ty.size == 0
}

/// Hands out registers from `integers` and from `xmm` on, one for each piece.
fn in_registers(
    ty: &Type,
    classes: &[Class],
    integers: &mut impl Iterator<Item = Register>,
    xmm: &mut u8,
) -> Option<Place> {
    let sources = classes.iter().map(|class| {
        Some(match class {
            Class::Integer => Source::Register(integers.next()?),
            Class::Sse => {
                *xmm += 1;
                Source::Register(Register::xmm(*xmm - 1))
            }
            Class::SseUp => Source::XmmHigh(Register::xmm(*xmm - 1)),
            Class::X87 => Source::X87(0),
            Class::X87Up => Source::X87(1),
            // Only padding is here, so any word will do.
            Class::Empty => Source::Register(RAX),
        })
    });
    Some(Place::words(ty.size, sources.collect::<Option<Vec<_>>>()?))
}

fn system_v_result(ty: &Type) -> Place {
    if matches!(&ty.kind, Kind::Complex(part) if matches!(part.kind, Kind::X87)) {
        return Place::words(ty.size, (0..4).map(Source::X87));
    }
    if is_wide_vector(ty) {
        return Place::Unavailable(Why::NotRecorded);
    }
    let classes = classify(ty).filter(|_| !by_reference(ty));
    let place = classes.and_then(|classes| in_registers(ty, &classes, &mut [RAX, RDX].into_iter(), &mut 0));
    place.unwrap_or_else(|| Place::behind(Source::Register(RAX), 0, ty.size))
}

/// These travel in ymm or zmm registers or in memory, as compiler flags decide.
fn is_wide_vector(ty: &Type) -> bool {
    ty.size > 16 && matches!(ty.kind, Kind::Array { vector: true, .. })
}

/// Whether [`WideIntegers`] matters to it.
pub fn is_wide_integer(ty: &Type) -> bool {
    ty.size == 16 && matches!(ty.kind, Kind::Integer { .. } | Kind::BitInt { .. } | Kind::Enum { .. })
}

/// Whether a record that would use an xmm register has a gap that alignment does not explain. DWARF leaves out
/// unnamed bit-fields, and one of those moves its piece to a general register.
pub fn may_hide_bit_field(ty: &Type) -> bool {
    fn has_gap(ty: &Type) -> bool {
        match &ty.raw().kind {
            Kind::Array { element, .. } => has_gap(element),
            Kind::Record { members, .. } => {
                let mut end = 0_u64;
                for member in members.iter().filter(|member| member.bit_offset < 128) {
                    let start = member.bit_offset / 8;
                    if start > end.next_multiple_of(member.ty.align) || has_gap(&member.ty) {
                        return true;
                    }
                    end = end.max(start + member.ty.size.min(16));
                }
                end > 0 && ty.size > end.next_multiple_of(ty.align)
            }
            _ => false,
        }
    }
    classify(ty).is_some_and(|classes| classes.contains(&Class::Sse)) && has_gap(ty)
}

fn system_v_arguments(types: &[&Type], hidden_pointer: bool, wide: WideIntegers) -> Vec<Place> {
    let mut integers = register::ARGUMENTS.into_iter().skip(hidden_pointer.into());
    let (mut xmm, mut stack_bytes, mut lost) = (0, 0_u64, false);
    let mut push = |size: u64, align: u64| {
        let start = stack_bytes.next_multiple_of(align.clamp(8, 4096));
        stack_bytes = start + size.min(1 << 30).next_multiple_of(8);
        // The return address lies below the first of them.
        (start + 8) as i32
    };
    let places = types.iter().map(|ty| {
        lost |= is_wide_vector(ty);
        if lost {
            return Place::Unavailable(Why::NotRecorded);
        }
        let mut next_word = || integers.next().map_or_else(|| Source::Stack(push(8, 8)), Source::Register);
        if by_reference(ty) {
            return Place::behind(next_word(), 0, ty.size);
        }
        if is_wide_integer(ty) && wide == WideIntegers::Split {
            return Place::words(ty.size, [next_word(), next_word()]);
        }
        // An argument that does not fit whole takes no register at all.
        let (mut integers_after, mut xmm_after) = (integers.clone(), xmm);
        let classes = classify(ty).filter(|classes| !classes.contains(&Class::X87));
        let place = classes.and_then(|classes| in_registers(ty, &classes, &mut integers_after, &mut xmm_after));
        if let Some(place) = place.filter(|_| usize::from(xmm_after) <= register::VECTOR_ARGUMENTS) {
            (integers, xmm) = (integers_after, xmm_after);
            return place;
        }
        if is_wide_integer(ty) && wide == WideIntegers::SkipsRegister {
            integers.next();
        }
        let align = match wide {
            _ if !is_wide_integer(ty) => ty.align,
            WideIntegers::Packed => 8,
            _ => 16,
        };
        Place::on_stack(push(ty.size, align), ty.size)
    });
    places.collect()
}

/// The Microsoft convention passes anything else by its address.
fn fits_microsoft_word(ty: &Type) -> bool {
    matches!(ty.size, 1 | 2 | 4 | 8) && !by_reference(ty)
}

fn microsoft_slot(position: usize) -> Source {
    Source::Stack((position as i32).wrapping_add(1).wrapping_mul(8))
}

fn microsoft_argument(ty: &Type, position: usize) -> Place {
    let word = match MICROSOFT_ARGUMENTS.get(position) {
        Some(_) if matches!(ty.kind, Kind::Float) && ty.size <= 8 => Source::Register(Register::xmm(position as u8)),
        Some(&register) => Source::Register(register),
        None => microsoft_slot(position),
    };
    match ty.kind {
        Kind::Record { .. } if ty.size == 0 => Place::Constant(Vec::new()),
        _ if fits_microsoft_word(ty) => Place::words(ty.size, [word]),
        _ => Place::behind(word, 0, ty.size),
    }
}

fn microsoft_result(ty: &Type, llvm: bool) -> Place {
    let in_xmm = || Place::words(ty.size, [Source::Register(XMM0), Source::XmmHigh(XMM0)]);
    match ty.kind {
        Kind::X87 if llvm => system_v_result(ty),
        Kind::Float if ty.size <= 8 || llvm => in_xmm(),
        Kind::Integer { .. } | Kind::Array { vector: true, .. } if ty.size == 16 => in_xmm(),
        Kind::Array { vector: true, .. } => Place::Unavailable(Why::UnknownPlace),
        _ if fits_microsoft_word(ty) => Place::words(ty.size, [Source::Register(RAX)]),
        _ => Place::behind(Source::Register(RAX), 0, ty.size),
    }
}

#[cfg(test)]
mod tests {
    use super::{Convention, WideIntegers};
    use crate::binary::{Kind, Member, Place, Source, Type};

    const SYSTEM_V: Convention = Convention::SystemV(WideIntegers::Aligned);

    fn scalar(size: u64, kind: Kind) -> Type {
        Type { align: size, ..Type::unnamed(size, kind) }
    }

    fn int(size: u64) -> Type {
        scalar(size, Kind::Integer { signed: true })
    }

    fn float(size: u64) -> Type {
        scalar(size, Kind::Float)
    }

    /// A struct without padding.
    fn record(types: &[Type]) -> Type {
        let (mut members, mut size) = (Vec::new(), 0);
        for ty in types {
            members.push(Member {
                name: "".into(),
                is_base: false,
                is_hidden: false,
                ty: ty.clone().into(),
                bit_offset: 8 * size,
                bits: None,
            });
            size += ty.size;
        }
        Type::unnamed(size, Kind::Record { members, by_reference: false })
    }

    /// Such as `rdi+xmm0`, `8+16` for offsets from rsp, or `*rax`.
    fn words(place: &Place) -> String {
        let word = |source| match source {
            Source::Register(register) => Some(register.to_string()),
            Source::Stack(offset) => Some(offset.to_string()),
            Source::BehindRegister(register, 0) => Some(format!("*{register}")),
            _ => None,
        };
        let own = place.sources().filter(|&source| Some(source) != place.hidden_pointer());
        own.filter_map(word).collect::<Vec<_>>().join("+")
    }

    fn arguments(convention: Convention, types: &[Type], result: Option<&Type>) -> Vec<String> {
        convention.assign(&Vec::from_iter(types), result).arguments.iter().map(words).collect()
    }

    #[test]
    fn each_eight_bytes_of_a_small_struct_take_a_register_of_their_class() {
        let types = [record(&[float(8), int(8)]), record(&[float(4), int(4)]), record(&[float(4), float(4)])];
        assert_eq!(arguments(SYSTEM_V, &types, None), ["xmm0+rdi", "rsi", "xmm1"]);
    }

    #[test]
    fn large_and_packed_structs_travel_in_memory() {
        let (large, packed) = (record(&[int(8), int(8), int(8)]), record(&[int(1), int(4)]));
        assert_eq!(words(&SYSTEM_V.assign(&[], Some(&large)).result.unwrap()), "*rax");
        assert_eq!(arguments(SYSTEM_V, &[large.clone(), packed, int(4)], Some(&large)), ["8+16+24", "32", "rsi"]);
    }

    #[test]
    fn compilers_differ_on_a_wide_integer_with_one_register_left() {
        let types = [8, 8, 8, 8, 8, 16, 8].map(int);
        let last_two = |wide| arguments(Convention::SystemV(wide), &types, None).split_off(5);
        assert_eq!(last_two(WideIntegers::Aligned), ["8+16", "r9"]);
        assert_eq!(last_two(WideIntegers::Split), ["r9+8", "16"]);
        assert_eq!(last_two(WideIntegers::SkipsRegister), ["8+16", "24"]);
    }

    #[test]
    fn microsoft_gives_each_position_one_register() {
        let types = [int(4), float(8), record(&[int(8), int(8)]), int(8), int(8)];
        assert_eq!(arguments(Convention::Microsoft { llvm: false }, &types, None), ["rcx", "xmm1", "*r8", "r9", "40"]);
    }
}
