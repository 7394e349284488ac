//! Compares trees: whether two are alike, and in which members or elements they differ.

use super::{Accessor, Field, Item, Notation, Path, Value, Why};

/// A part in which two values differ.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference<'a> {
    /// The path to it, as the source would write it. It is empty for the whole value.
    pub path: Path,
    /// What the part was.
    pub before: &'a Value,
    /// What it is.
    pub after: &'a Value,
}

impl Value {
    /// The smallest parts in which `after` differs. An aggregate with more than `max_parts` of them is given whole.
    pub fn diff<'a>(&'a self, after: &'a Self, max_parts: usize) -> Vec<Difference<'a>> {
        if self.reads_as(after) {
            return Vec::new();
        }
        let whole = || vec![Difference { path: Path::default(), before: self, after }];
        if let Some(added) = self.additions(after).filter(|added| added.len() <= max_parts) {
            return added;
        }
        let (old, new) = (self.parts(), after.parts());
        if !self.has_shape_of(after) || !old.iter().map(|(path, _)| path).eq(new.iter().map(|(path, _)| path)) {
            return whole();
        }
        let changed: Vec<_> = old.iter().zip(&new).filter(|((_, old), (_, new))| !old.reads_as(new)).collect();
        if changed.is_empty() || changed.len() > max_parts {
            return whole();
        }
        let mut differences = Vec::new();
        for ((path, old), (_, new)) in changed {
            let inside = old.diff(new, max_parts).into_iter();
            differences
                .extend(inside.map(|inner| Difference { path: Path([&path[..], &inner.path.0].concat()), ..inner }));
        }
        differences
    }

    /// What is new in a container that is too long to be read whole: some elements, or else only its length.
    fn additions<'a>(&'a self, after: &'a Self) -> Option<Vec<Difference<'a>>> {
        const MAX_WHOLE: usize = 24;
        const ABSENT: &Value = &Value::Unknown(Why::NotAssigned);
        let (Self::Group(old), Self::Group(new)) = (self, after) else { return None };
        let (length, new_length) = old.length.as_ref().zip(new.length.as_ref())?;
        (length != new_length && self.to_string().len() > MAX_WHOLE).then_some(())?;
        let (mut kept, mut added) = (old.items.iter().peekable(), Vec::new());
        for item in &new.items {
            if kept.next_if(|old| old.key == item.key && old.value.reads_as(&item.value)).is_none() {
                added.push(Difference { path: Path(vec![item.key.clone()?]), before: ABSENT, after: &item.value });
            }
        }
        if new.cut {
            let method = if new.notation == Notation::Braces { "size()" } else { "len()" };
            added.push(Difference {
                path: Path(vec![Accessor::Member(method.into())]),
                before: length,
                after: new_length,
            });
        }
        kept.next().is_none().then_some(added)
    }

    /// Whether they can differ only in their parts.
    fn has_shape_of(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Group(a), Self::Group(b)) => (&a.name, a.cut, &a.length) == (&b.name, b.cut, &b.length),
            (Self::Indirect(a), Self::Indirect(b)) => self.address() == other.address() && a.owners == b.owners,
            _ => true,
        }
    }

    /// Its elements, or its members with those of its anonymous members and base classes, each with its path.
    fn parts(&self) -> Vec<(Vec<Accessor>, &Self)> {
        match self {
            Self::Array { elements, .. } => (0..).map(|index| vec![Accessor::Element(index)]).zip(elements).collect(),
            Self::Group(group) => {
                let parts = group.items.iter().map(|item| Some((vec![item.key.clone()?], &item.value)));
                parts.collect::<Option<_>>().unwrap_or_default()
            }
            Self::Indirect(indirect) => {
                // Only C++'s smart pointers and iterators need a `*` or an `->`.
                let accessor =
                    (indirect.name.ends_with("_ptr") || indirect.name == "iterator").then_some(Accessor::Dereference);
                indirect.content.iter().map(|content| (Vec::from_iter(accessor.clone()), content)).collect()
            }
            Self::Record { fields, .. } => {
                let all: Vec<_> = fields.iter().map(|field| (field, field.parts())).collect();
                let uses =
                    |path: &[Accessor]| all.iter().flat_map(|(_, parts)| parts).filter(|it| it.0 == path).count();
                let mut parts = Vec::new();
                for (field, (path, value)) in all.iter().flat_map(|(field, own)| own.iter().map(move |it| (field, it)))
                {
                    // A base class is named only to tell its member from another of the same name.
                    let is_hidden = field.transparent && !field.name.is_empty() && uses(path) > 1;
                    let base = is_hidden.then(|| Accessor::Member(field.name.clone()));
                    parts.push((base.into_iter().chain(path.iter().cloned()).collect(), *value));
                }
                parts
            }
            _ => Vec::new(),
        }
    }

    /// Whether both have the same text, wherever their strings lie and for whatever reason a part is unknown.
    pub fn reads_as(&self, other: &Self) -> bool {
        self.matches(other, |a, b| !a.is_known() && !b.is_known())
    }

    /// Whether two builds of a program may mean the same by them. Addresses move from build to build, and a part
    /// that one has lost can be anything.
    pub fn may_equal(&self, other: &Self) -> bool {
        self.matches(other, |a, b| [a, b].iter().any(|it| matches!(it, Self::Unknown(_) | Self::Pointer { .. })))
    }

    /// Whether they are equal in each part that is not `ignored`.
    fn matches(&self, other: &Self, ignored: fn(&Self, &Self) -> bool) -> bool {
        let each = |a: &[Self], b: &[Self]| a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.matches(b, ignored));
        match (self, other) {
            _ if ignored(self, other) => true,
            (Self::Real(a), Self::Real(b)) => a == b || a.is_nan() && b.is_nan(),
            (Self::Pointer { address: a, .. }, Self::Pointer { address: b, .. }) => a == b,
            (Self::Complex(a), Self::Complex(b)) => each(&**a, &**b),
            (Self::Text { bytes: a, cut, .. }, Self::Text { bytes: b, cut: other, .. }) => a == b && cut == other,
            (Self::Array { elements: a, cut }, Self::Array { elements: b, cut: other }) => cut == other && each(a, b),
            (Self::Record { fields: a, cut }, Self::Record { fields: b, cut: other }) => {
                cut == other && a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.value.matches(&b.value, ignored))
            }
            (Self::Group(a), Self::Group(b)) => {
                let is_alike = |(a, b): (&Item, &Item)| {
                    let have_one_key = match (&a.key, &b.key) {
                        (Some(Accessor::Key(a)), Some(Accessor::Key(b))) => a.matches(b, ignored),
                        (a, b) => a == b,
                    };
                    have_one_key && a.value.matches(&b.value, ignored)
                };
                self.has_shape_of(other) && a.items.len() == b.items.len() && a.items.iter().zip(&b.items).all(is_alike)
            }
            (Self::Indirect(a), Self::Indirect(b)) => {
                a.owners == b.owners
                    && a.pointer.matches(&b.pointer, ignored)
                    && each(a.content.as_slice(), b.content.as_slice())
            }
            _ => self == other,
        }
    }
}

impl Field {
    /// What it adds to its record's [`Value::parts`].
    fn parts(&self) -> Vec<(Vec<Accessor>, &Value)> {
        if self.transparent {
            self.value.parts()
        } else {
            vec![(vec![Accessor::Member(self.name.clone())], &self.value)]
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::value::{
        Accessor, Group, Item, Notation,
        Value::{self, Signed, Unknown},
        Why,
        build::{array, numbers, pointer, record, text},
    };

    fn changes(before: &Value, after: &Value) -> Vec<String> {
        let differences = before.diff(after, 2).into_iter();
        differences.map(|it| format!("v{}: {} → {}", it.path, it.before, it.after)).collect()
    }

    #[test]
    fn a_difference_names_its_member_or_element() {
        let points = |y| array([0, y].map(|y| record([("x", Signed(1)), ("y", Signed(y))])));
        assert_eq!(changes(&points(4), &points(5)), ["v[1].y: 4 → 5"]);
        assert_eq!(changes(&points(4), &points(4)), [""; 0]);
    }

    #[test]
    fn many_differences_or_another_shape_are_given_whole() {
        assert_eq!(changes(&numbers(&[1, 2, 3]), &numbers(&[4, 5, 6])), ["v: {1, 2, 3} → {4, 5, 6}"]);
        assert_eq!(changes(&numbers(&[1]), &numbers(&[1, 2])), ["v: {1} → {1, 2}"]);
        assert_eq!(changes(&Unknown(Why::NotAssigned), &numbers(&[1])), ["v: ? → {1}"]);
    }

    #[test]
    fn a_long_container_tells_what_it_has_gained() {
        let vector = |shown: u64, length: u128| {
            let item = |index| Item { key: Some(Accessor::Element(index)), value: Signed(100) };
            let (items, cut) = ((0..shown).map(item).collect(), u128::from(shown) < length);
            Value::from(Group {
                name: "".into(),
                notation: Notation::Braces,
                items,
                cut,
                length: Some(Value::Unsigned(length)),
            })
        };
        assert_eq!(changes(&vector(1, 1), &vector(2, 2)), ["v: {100} → {100, 100}"]);
        assert_eq!(changes(&vector(9, 9), &vector(10, 10)), ["v[9]: ? → 100"]);
        assert_eq!(changes(&vector(9, 90), &vector(9, 89)), ["v.size(): 90 → 89"]);
    }

    #[test]
    fn base_classes_and_anonymous_members_are_passed_over() {
        let list = |end| record([("<Base<int, long>>", record([("", record([("end", pointer(end))]))]))]);
        assert_eq!(changes(&list(0), &list(8)), ["v.end: 0x0 → 0x8"]);
    }

    #[test]
    fn a_hidden_member_is_named_with_its_base_class() {
        let both = |base, own| record([("<Base>", record([("id", Signed(base))])), ("id", Signed(own))]);
        assert_eq!(changes(&both(1, 1), &both(2, 3)), ["v.<Base>.id: 1 → 2", "v.id: 1 → 3"]);
    }

    #[test]
    fn builds_may_differ_in_addresses_and_in_nothing_else() {
        let node = |next, name| record([("next", pointer(next)), ("name", text(next, name))]);
        assert!(node(0x10, "0xa").may_equal(&node(0x20, "0xa")));
        assert!(!node(0x10, "0xa").may_equal(&node(0x10, "0xb")));
        assert!(Unknown(Why::OptimisedOut).may_equal(&Signed(1)));
    }
}
