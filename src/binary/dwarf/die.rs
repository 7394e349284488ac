//! One debugging information entry, with references followed. An attribute that does not parse counts as missing.

use super::{DebugInfo, Dwarf, Unit};
use crate::binary::{Bytes, Expression, FileAddr, Line, Location};
use gimli::{AttributeValue, DwAt, DwTag, UnitOffset};
use std::{ops::Range, sync::Arc};

/// Where an entry is: its unit's index and its offset there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct DieRef {
    pub(super) unit: usize,
    pub(super) offset: UnitOffset,
}

#[derive(Clone)]
pub(super) struct Die<'a> {
    pub debug: &'a DebugInfo,
    unit: usize,
    entry: gimli::DebuggingInformationEntry<Bytes>,
}

impl DebugInfo {
    pub(super) fn die(&self, at: DieRef) -> Option<Die<'_>> {
        Some(Die { debug: self, unit: at.unit, entry: self.units[at.unit].unit.entry(at.offset).ok()? })
    }

    fn find(&self, dwarf: &Dwarf, offset: gimli::DebugInfoOffset) -> Option<DieRef> {
        let mut units = self.units.iter().enumerate().filter(|(_, unit)| Arc::ptr_eq(&unit.dwarf, dwarf));
        units.find_map(|(unit, of)| Some(DieRef { unit, offset: offset.to_unit_offset(&of.unit.header)? }))
    }

    fn find_type_unit(&self, signature: gimli::DebugTypeSignature) -> Option<DieRef> {
        use gimli::UnitType::{SplitType, Type};
        self.units.iter().enumerate().find_map(|(unit, of)| match of.unit.header.type_() {
            Type { type_signature, type_offset } | SplitType { type_signature, type_offset }
                if type_signature == signature =>
            {
                Some(DieRef { unit, offset: type_offset })
            }
            _ => None,
        })
    }
}

impl<'a> Die<'a> {
    pub fn id(&self) -> DieRef {
        DieRef { unit: self.unit, offset: self.entry.offset() }
    }

    pub fn unit(&self) -> &'a Unit {
        &self.debug.units[self.unit]
    }

    fn unit_ref(&self) -> gimli::UnitRef<'a, Bytes> {
        self.unit().unit.unit_ref(&self.unit().dwarf)
    }

    pub fn tag(&self) -> DwTag {
        self.entry.tag()
    }

    /// An attribute of this very entry.
    pub fn own(&self, name: DwAt) -> Option<AttributeValue<Bytes>> {
        self.entry.attr_value(name)
    }

    /// What this very entry's attribute refers to.
    pub fn link(&self, name: DwAt) -> Option<DieRef> {
        match self.own(name)? {
            AttributeValue::UnitRef(offset) => Some(DieRef { unit: self.unit, offset }),
            AttributeValue::DebugInfoRef(offset) => self.debug.find(&self.unit().dwarf, offset),
            AttributeValue::DebugInfoRefSup(offset) => self.debug.find(self.unit().dwarf.sup.as_ref()?, offset),
            AttributeValue::DebugTypesRef(signature) => self.debug.find_type_unit(signature),
            _ => None,
        }
    }

    /// Reads an attribute here, or else from the abstract entry or declaration that this one completes.
    pub fn inherited<T>(&self, name: DwAt, read: impl FnOnce(&Self, AttributeValue<Bytes>) -> Option<T>) -> Option<T> {
        const MAX_LINKS: usize = 8;
        let mut origin = None;
        for _ in 0..MAX_LINKS {
            let die = origin.as_ref().unwrap_or(self);
            if let Some(value) = die.own(name) {
                return read(die, value);
            }
            origin = Some(
                self.debug
                    .die(die.link(gimli::DW_AT_abstract_origin).or_else(|| die.link(gimli::DW_AT_specification))?)?,
            );
        }
        None
    }

    pub fn text(&self, name: DwAt) -> Option<String> {
        self.inherited(name, |die, value| {
            Some(String::from_utf8_lossy(&die.unit_ref().attr_string(value).ok()?).into_owned())
        })
    }

    pub fn name(&self) -> Option<String> {
        self.text(gimli::DW_AT_name)
    }

    pub fn number(&self, name: DwAt) -> Option<u64> {
        self.inherited(name, |_, value| value.udata_value())
    }

    /// Where a member starts in its record, in bytes. DWARF 2 gives an expression that adds it to the record's address.
    pub fn member_offset(&self) -> Option<u64> {
        let Some(value) = self.own(gimli::DW_AT_data_member_location) else { return Some(0) };
        let Some(code) = value.exprloc_value() else { return value.udata_value() };
        match (Expression { code, encoding: self.unit().unit.encoding() }).operations()[..] {
            [gimli::Operation::PlusConstant { value }] => Some(value),
            _ => None,
        }
    }

    pub fn flag(&self, name: DwAt) -> bool {
        self.inherited(name, |_, value| Some(value == AttributeValue::Flag(true))).unwrap_or(false)
    }

    pub fn type_ref(&self) -> Option<DieRef> {
        self.inherited(gimli::DW_AT_type, |die, _| die.link(gimli::DW_AT_type))
    }

    /// The entry of this one's type.
    pub fn type_die(&self) -> Option<Self> {
        self.debug.die(self.type_ref()?)
    }

    /// The source line that a pair of attributes gives.
    pub fn line(&self, file: DwAt, line: DwAt) -> Option<Line> {
        let file = self.inherited(file, |die, value| match value {
            AttributeValue::FileIndex(index) => die.unit().files.get(index as usize)?.clone(),
            _ => None,
        })?;
        Some(self.debug.line_of(&file, self.number(line).unwrap_or(0) as u32))
    }

    pub fn declared(&self) -> Option<Line> {
        self.line(gimli::DW_AT_decl_file, gimli::DW_AT_decl_line)
    }

    /// The addresses of its code, without empty ranges.
    pub fn ranges(&self) -> Vec<Range<FileAddr>> {
        let Ok(mut ranges) = self.unit_ref().die_ranges(&self.entry) else { return Vec::new() };
        std::iter::from_fn(|| ranges.next().ok().flatten())
            .map(|range| FileAddr(range.begin)..FileAddr(range.end))
            .filter(|range| !range.is_empty())
            .collect()
    }

    pub fn location(&self, name: DwAt) -> Location {
        self.location_until(name, |_| false)
    }

    /// A location whose list is read only as far as the first range that `suffices`.
    pub fn location_until(&self, name: DwAt, suffices: impl Fn(&Range<FileAddr>) -> bool) -> Location {
        let expression = |code| Expression { code, encoding: self.unit().unit.encoding() };
        let Some(value) = self.own(name) else { return Location::None };
        if let Some(code) = value.exprloc_value() {
            return if code.0.is_empty() { Location::None } else { Location::Fixed(expression(code)) };
        }
        let Ok(Some(mut list)) = self.unit_ref().attr_locations(value) else { return Location::None };
        let mut entries = Vec::new();
        while let Ok(Some(mut raw)) = list.next_raw() {
            // gcc gives an empty range to a place that holds only until the first statement, and gimli drops those.
            let widened = widen_if_empty(&mut raw);
            let Ok(entry) = list.convert_raw(raw) else { break };
            entries
                .extend(entry.map(|e| {
                    (FileAddr(e.range.begin)..FileAddr(e.range.end) - u64::from(widened), expression(e.data))
                }));
            if entries.last().is_some_and(|(range, _)| suffices(range)) {
                break;
            }
        }
        Location::List(entries)
    }

    /// `DW_AT_const_value` as a number. Compilers write negative ones in a signed form.
    pub fn constant(&self) -> Option<i128> {
        self.inherited(gimli::DW_AT_const_value, |_, value| match value {
            AttributeValue::Sdata(number) => Some(number.into()),
            other => other.udata_value().map(i128::from),
        })
    }

    /// Where a variable lives, or its value if that never changes.
    pub fn home(&self) -> Location {
        self.or_constant(self.location(gimli::DW_AT_location))
    }

    /// `location`, or the variable's constant value if it has none.
    pub fn or_constant(&self, location: Location) -> Location {
        match (location, self.own(gimli::DW_AT_const_value)) {
            (Location::None, Some(AttributeValue::Block(bytes))) => Location::Constant(bytes.to_vec()),
            (Location::None, _) => {
                self.constant().map_or(Location::None, |number| Location::Constant(number.to_le_bytes().into()))
            }
            (location, _) => location,
        }
    }

    pub fn children(&self) -> Vec<Self> {
        self.children_until(|_| false)
    }

    /// The children before the first whose tag `ends` them.
    pub fn children_until(&self, ends: impl Fn(DwTag) -> bool) -> Vec<Self> {
        let mut children = Vec::new();
        let mut read = || -> gimli::Result<()> {
            let mut entries = self.unit().unit.entries_raw(Some(self.entry.offset()))?;
            // An entry costs far more to read than to skip, and only the children themselves are read.
            while let Ok(shape) = entries.clone().read_abbreviation() {
                match (entries.next_depth(), shape) {
                    (1, Some(shape)) if !ends(shape.tag()) => {
                        let mut entry = gimli::DebuggingInformationEntry::null();
                        entries.read_entry(&mut entry)?;
                        children.push(Self { debug: self.debug, unit: self.unit, entry });
                    }
                    (1, _) => break,
                    _ => {
                        let attributes = entries.read_abbreviation()?.map_or(&[][..], |shape| shape.attributes());
                        entries.skip_attributes(attributes)?;
                    }
                }
            }
            Ok(())
        };
        if self.entry.has_children() {
            read().ok();
        }
        children
    }
}

/// Makes an empty range one byte long, and says whether it did.
fn widen_if_empty(entry: &mut gimli::RawLocListEntry<Bytes>) -> bool {
    use gimli::RawLocListEntry::*;
    let (start, end) = match entry {
        AddressOrOffsetPair { begin, end, .. } | OffsetPair { begin, end, .. } | StartEnd { begin, end, .. } => {
            (*begin, end)
        }
        StartxLength { length, .. } | StartLength { length, .. } => (0, length),
        _ => return false,
    };
    let is_empty = start == *end && start < u64::MAX;
    *end += u64::from(is_empty);
    is_empty
}
