//! The way to a part of a value, in the source's terms.

use super::Value;
use crate::binary::{Form, Kind, Member, Type};
use std::{fmt, ops::Range, rc::Rc};

/// One step into a value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Accessor {
    /// `.name`
    Member(Rc<str>),
    /// `[index]`
    Element(u64),
    /// `[key]`, in a map.
    Key(Rc<Value>),
    /// What a pointer leads to: `*`, or the `->` of the next member.
    Dereference,
}

/// The steps from a value to one of its parts. There are none to the whole.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Path(pub Vec<Accessor>);

impl Path {
    /// This path, and then `rest`.
    pub fn join(&self, rest: &[Accessor]) -> Self {
        Self([&self.0, rest].concat())
    }

    /// The expression that takes it from the variable `root`: `n->next`, `*p`, `(*rows)[2].x`.
    pub fn after(&self, root: &str) -> String {
        // A `*` is held back, because the next step may need it as `->` or in brackets.
        let (mut text, mut stars) = (root.to_owned(), 0);
        let bracketed = |text: String, stars| if stars == 0 { text } else { format!("({}{text})", "*".repeat(stars)) };
        for accessor in &self.0 {
            text = match accessor {
                Accessor::Dereference => {
                    stars += 1;
                    continue;
                }
                Accessor::Member(name) if stars > 0 => format!("{}->{name}", bracketed(text, stars - 1)),
                Accessor::Member(name) => format!("{text}.{name}"),
                Accessor::Element(index) => format!("{}[{index}]", bracketed(text, stars)),
                Accessor::Key(key) => format!("{}[{key}]", bracketed(text, stars)),
            };
            stars = 0;
        }
        "*".repeat(stars) + &text
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.after(""))
    }
}

/// A member or an element, however deep, or the whole value.
#[derive(Clone, Debug)]
pub struct Part {
    /// The way to it.
    pub path: Path,
    /// Its type.
    pub ty: Rc<Type>,
    /// Where it starts.
    pub start: u64,
}

/// The parts of a `ty` that hold all of the bytes at `offsets`, from the whole value to the smallest. Of a union's
/// members the best fit is taken, and bit-fields that share the bytes are not told apart.
pub fn parts_holding(ty: &Rc<Type>, offsets: Range<u64>) -> impl Iterator<Item = Part> {
    let whole = Part { path: Path::default(), ty: ty.clone(), start: 0 };
    std::iter::successors(Some(whole), move |outer| {
        let inside = offsets.start - outer.start..offsets.end.saturating_sub(outer.start);
        let (accessor, ty, offset) = match &outer.ty.kind {
            Kind::Array { element, .. } => {
                let index = inside.start.checked_div(element.size)?;
                let offset = index * element.size;
                (inside.end <= offset.saturating_add(element.size)).then_some(())?;
                (Some(Accessor::Element(index)), element, offset)
            }
            Kind::Record { members, .. } => {
                let member = member_holding(members, &inside)?;
                (member.accessor(), &member.ty, member.bit_offset / 8)
            }
            Kind::Library(library) => match &library.form {
                Form::Wrapper(offset, ty) if *offset <= inside.start && inside.end - offset <= ty.size => {
                    (None, ty, *offset)
                }
                _ => return None,
            },
            _ => return None,
        };
        Some(Part { path: outer.path.join(accessor.as_slice()), ty: ty.clone(), start: outer.start + offset })
    })
}

fn member_holding<'a>(members: &'a [Member], offsets: &Range<u64>) -> Option<&'a Member> {
    let holds = |member: &&Member| {
        let start = member.bit_offset / 8;
        // A flexible array member has whatever follows.
        let size = if member.ty.is_variable_length() { u64::MAX } else { member.ty.size };
        member.bits.is_none()
            && !member.is_hidden
            && !member.ty.is_empty()
            && start <= offsets.start
            && offsets.end - start <= size
    };
    members.iter().filter(holds).min_by_key(|member| member.ty.size)
}

impl Member {
    /// The source names the members of a base class, or of an anonymous member, as the record's own.
    pub(super) fn accessor(&self) -> Option<Accessor> {
        (!self.is_base && !self.name.is_empty()).then(|| Accessor::Member(self.name.clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::{Accessor::*, Path, parts_holding};
    use crate::value::build::{array_of, member, record_of, short};

    #[test]
    fn a_path_reads_as_c_writes_it() {
        let next = || Member("next".into());
        let paths = [
            (vec![Dereference], "*p"),
            (vec![Dereference, next(), Dereference, next()], "p->next->next"),
            (vec![Dereference, Dereference, next()], "(*p)->next"),
            (vec![Dereference, Element(2), next()], "(*p)[2].next"),
            (vec![Element(1), Dereference], "*p[1]"),
        ];
        for (steps, expected) in paths {
            assert_eq!(Path(steps).after("p"), expected);
        }
    }

    #[test]
    fn the_smallest_part_holds_all_of_the_bytes() {
        let point = record_of(4, vec![member("x", short(), 0, None), member("y", short(), 16, None)]);
        let points = array_of(point, 100);
        let smallest = |offsets| parts_holding(&points, offsets).last().unwrap().path.to_string();
        assert_eq!([362..364, 363..364, 360..364, 362..366].map(smallest), ["[90].y", "[90].y", "[90]", ""]);
    }
}
