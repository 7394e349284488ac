//! Reads what one cell shows, and notes which memory that took.

use super::draft::Now;
use crate::{
    analysis::{
        layout::Content,
        objects::{Aim, Contents, Object, Target},
    },
    binary::{Kind, Modules, Type},
    run::untyped_word,
    unwind::Memory,
    value::{self, AddressSpace, Destination, Link, Piece, Pointer, Real, Scope, Storage, Value, Why},
};
use std::{
    cell::RefCell,
    ops::{ControlFlow, Range},
    rc::Rc,
};

/// An object has at most about so many cells, and its last holds the rest.
pub(super) const MAX_FIELDS: usize = 128;
/// So many of the pointers in a container get arrows, if they are among its first links.
const MAX_LINKS: usize = 64;

/// How the bytes of a cell are read.
#[derive(Clone)]
pub(super) enum Reader {
    /// As a part of a variable or a heap block. A field's pointer is drawn as a dot.
    Typed { object: Rc<Object>, ty: Rc<Type>, is_field: bool },
    /// As a register that a prologue has saved.
    Saved,
    /// As a word that has no type, unless nothing has written it since the step `born`.
    Untyped { is_real: bool, born: u32 },
    /// Not from memory at all.
    Register { ty: Rc<Type>, word: u64 },
}

/// A pointer in a cell.
pub(super) struct Lead {
    pub target: Target,
    pub aim: Aim,
}

#[derive(Default)]
pub(super) struct Reading {
    pub value: String,
    /// The cell is this one pointer, and the first of `leads` is its own.
    pub is_pointer: bool,
    pub leads: Vec<Lead>,
    /// What it has read beyond its own bytes.
    pub consulted: Vec<Range<u64>>,
}

/// The parts of a value that get a cell each. One without a name is the whole.
pub(super) fn fields(ty: &Rc<Type>, address: u64) -> Vec<Piece> {
    let is_whole = |ty: &Type| ty.is_text() || ty.is_private() || !ty.virtual_bases.is_empty();
    let mut pieces = Piece { name: String::new(), address, ty: ty.clone() }.leaves(MAX_FIELDS, &is_whole);
    pieces.iter_mut().for_each(|piece| piece.name = piece.name.trim_start_matches('.').to_owned());
    pieces
}

/// Memory, with a note of what has been read.
struct Noting<'a> {
    space: &'a dyn AddressSpace,
    consulted: &'a RefCell<Vec<Range<u64>>>,
    /// The pointers inside a value are named. One that is the whole value is followed afterwards.
    names_targets: bool,
}

impl Noting<'_> {
    fn note(&self, address: u64, length: usize) {
        let (mut consulted, end) = (self.consulted.borrow_mut(), address.saturating_add(length as u64));
        match consulted.last_mut().filter(|last| (last.start..=last.end).contains(&address)) {
            Some(last) => last.end = last.end.max(end),
            None => consulted.push(address..end),
        }
    }
}

impl AddressSpace for Noting<'_> {
    fn fill(&self, address: u64, into: &mut [Option<u8>]) {
        self.note(address, into.len());
        self.space.fill(address, into);
    }

    fn text_at(&self, address: u64) -> Vec<u8> {
        let text = self.space.text_at(address);
        self.note(address, text.iter().take_while(|&&byte| byte != 0).count() + 1);
        text
    }

    fn block_at(&self, address: u64, home: Option<u64>) -> Option<Range<u64>> {
        self.note(address, 1);
        self.space.block_at(address, home)
    }

    fn modules(&self) -> Option<&Modules> {
        self.space.modules()
    }

    fn target(&self, pointer: &Pointer<'_>) -> Option<Rc<Destination>> {
        self.names_targets.then(|| self.space.target(pointer))?
    }
}

/// Up to eight bytes as a number.
fn bits_at(now: Now<'_>, range: &Range<u64>) -> Option<u64> {
    let (mut bytes, size) = ([0; 8], (range.end - range.start) as usize);
    (now.scene.machine.read(range.start, bytes.get_mut(..size)?) == size).then(|| u64::from_le_bytes(bytes))
}

fn lead(now: Now<'_>, aim: Aim, home: Option<u64>) -> Option<Lead> {
    Some(Lead { target: now.locator.locate(&aim, home)?, aim })
}

impl Reading {
    /// Of a `value` that has been read as a `ty`, and is kept at `home` unless that is a register.
    fn of(now: Now<'_>, value: Value, ty: &Type, home: Option<u64>) -> Self {
        let is_constant = |address: &u64| {
            matches!(value, Value::Text { .. }) && !now.scene.machine.modules.text_at(*address).is_empty()
        };
        let address =
            value.address().filter(|address| matches!(ty.kind, Kind::Pointer { .. }) && !is_constant(address));
        let leads = Vec::from_iter(address.and_then(|address| lead(now, Aim::at(address, ty.pointee()), home)));
        Self { value: now.wording.content(&value.into()), is_pointer: !leads.is_empty(), leads, consulted: Vec::new() }
    }

    fn typed(now: Now<'_>, object: &Object, ty: &Type, address: u64) -> Self {
        let (contents, consulted) = (Contents::of(now.locator, object), RefCell::default());
        let is_pointer = matches!(ty.kind, Kind::Pointer { .. });
        let value = contents.value(ty, address, |ty, storage, missing, space| match ty.kind {
            Kind::Integer { .. } | Kind::Float | Kind::Char { .. } => value::read(ty, storage, missing, space),
            _ => {
                value::read(ty, storage, missing, &Noting { space, consulted: &consulted, names_targets: !is_pointer })
            }
        });
        let has_links = !is_pointer && value.is_known() && ty.has_pointers() && !ty.is_private();
        let mut reading = Self::of(now, value, ty, Some(address));
        let mut links = 0..MAX_LINKS;
        if has_links {
            // More elements may have arrows than the text shows.
            let space = Noting { space: &contents, consulted: &consulted, names_targets: false };
            let _ = value::links(ty, Storage::at(address), &space, Scope::First, &mut |link| {
                if let Link::Pointer(pointer, _) = link {
                    reading.leads.extend(lead(now, Aim::from(&pointer), pointer.home));
                }
                links.next().map_or(ControlFlow::Break(()), |_| ControlFlow::Continue(()))
            });
        }
        Self { consulted: consulted.take(), ..reading }
    }

    fn untyped(now: Now<'_>, range: &Range<u64>, is_real: bool) -> Self {
        let (machine, size) = (&now.scene.machine, range.end - range.start);
        let module = machine.modules.iter().find(|module| module.mapping.traced);
        let value = match bits_at(now, range).zip(module) {
            Some((bits, _)) if is_real => {
                Value::Real(if size == 4 { Real::Single(bits as u32) } else { Real::Double(bits) })
            }
            Some((bits, module)) => untyped_word(bits, size, module),
            None => Value::Unknown(Why::NotRecorded),
        };
        let address = value.address();
        let content = address.map_or(value.into(), Content::Word);
        // A word that is no longer needed may point anywhere.
        let live = address
            .and_then(|address| lead(now, Aim::at(address, None), Some(range.start)))
            .filter(|it| !it.target.dangling);
        Self {
            value: now.wording.content(&content),
            is_pointer: live.is_some(),
            leads: Vec::from_iter(live),
            consulted: Vec::new(),
        }
    }
}

impl Reader {
    /// What the cell at `range` shows. The part of it that was `stored` last is never among what a long value leaves out.
    pub fn read(&self, now: Now<'_>, range: &Range<u64>, stored: Option<u64>) -> Reading {
        let (machine, plain) =
            (&now.scene.machine, |content| Reading { value: now.wording.content(&content), ..Reading::default() });
        match self {
            Self::Typed { object, ty, is_field } => {
                let is_rest = *is_field && ty.is_array() && ty.size > MAX_FIELDS as u64;
                let part = stored.filter(|_| is_rest).and_then(|at| object.parts_holding(at..at + 1).last());
                match part.filter(|part| !matches!(part.ty.kind, Kind::Char { .. })) {
                    Some(part) => {
                        let reading = Reading::typed(now, object, &part.ty, part.start);
                        Reading {
                            value: format!("… {} = {} …", part.path, reading.value),
                            is_pointer: false,
                            ..reading
                        }
                    }
                    None => Reading::typed(now, object, ty, range.start),
                }
            }
            Self::Saved => plain(bits_at(now, range).map_or(Content::Unknown(Why::NotRecorded), Content::Word)),
            Self::Untyped { born, .. } if machine.written_at(range.clone()) <= *born => {
                plain(Content::Unknown(Why::NotAssigned))
            }
            Self::Untyped { is_real, .. } => Reading::untyped(now, range, *is_real),
            Self::Register { ty, word } => {
                let (bytes, consulted) = (word.to_le_bytes().map(Some), RefCell::default());
                let space = Noting { space: now.locator, consulted: &consulted, names_targets: false };
                let value = value::read(ty, Storage::of(&bytes, None), Why::OptimisedOut, &space);
                Reading { consulted: consulted.take(), ..Reading::of(now, value, ty, None) }
            }
        }
    }
}

/// Such as `s.age` or `a[2]`, for one of the [`fields`] of `owner`.
pub(super) fn part_name(owner: &str, field: &str) -> Rc<str> {
    let is_member = field.starts_with(|first: char| first.is_alphanumeric() || first == '_');
    [owner, if is_member { "." } else { "" }, field].concat().into()
}
