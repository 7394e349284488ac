//! Variables that have a fixed address, or one in each thread.

use super::{DebugInfo, DieRef, Unit, die::Die};
use crate::binary::{FileAddr, Location, Static, ownership::is_system};
use gimli::{Operation, UnitOffset};

impl DebugInfo {
    /// The statics that the program's own files declare.
    pub fn statics(&self) -> Vec<Static> {
        let mut statics = Vec::new();
        for (index, unit) in self.units.iter().enumerate() {
            let die = |offset| self.die(DieRef { unit: index, offset });
            let found = candidates(unit).into_iter();
            statics
                .extend(found.filter_map(|(variable, function)| own_static(&die(variable)?, function.and_then(die))));
        }
        statics
    }
}

/// The unit's variables that have one location throughout, each with the function that it is in.
fn candidates(unit: &Unit) -> Vec<(UnitOffset, Option<UnitOffset>)> {
    let (mut found, mut functions) = (Vec::new(), Vec::new());
    let mut scan = || -> gimli::Result<()> {
        let mut entries = unit.unit.entries_raw(None)?;
        while !entries.is_empty() {
            let (offset, depth) = (entries.next_offset(), entries.next_depth());
            let Some(shape) = entries.read_abbreviation()? else { continue };
            while functions.pop_if(|(outer, _)| *outer >= depth).is_some() {}
            if shape.tag() != gimli::DW_TAG_variable {
                functions.extend((shape.tag() == gimli::DW_TAG_subprogram).then_some((depth, offset)));
                entries.skip_attributes(shape.attributes())?;
                continue;
            }
            for &attribute in shape.attributes() {
                let code = entries.read_attribute(attribute)?.exprloc_value();
                let is_fixed = code.is_some_and(|code| code.0.first() != Some(&gimli::DW_OP_fbreg.0));
                if is_fixed && attribute.name() == gimli::DW_AT_location {
                    found.push((offset, functions.last().map(|(_, function)| *function)));
                }
            }
        }
        Ok(())
    };
    // A damaged unit still yields the variables before the damage.
    scan().ok();
    found
}

fn own_static(die: &Die<'_>, function: Option<Die<'_>>) -> Option<Static> {
    let Location::Fixed(expression) = die.location(gimli::DW_AT_location) else { return None };
    let indexed = |index| die.unit().dwarf.address(&die.unit().unit, index).ok();
    let (address, is_thread_local) = match expression.operations()[..] {
        [Operation::Address { address }] => (address, false),
        [Operation::AddressIndex { index }] => (indexed(index)?, false),
        [Operation::UnsignedConstant { value }, Operation::TLS] => (value, true),
        [Operation::ConstantIndex { index }, Operation::TLS] => (indexed(index)?, true),
        _ => return None,
    };
    // Compilers describe their own too: `__func__`, string literals, Rust's vtables.
    let declared = die.declared().filter(|line| !is_system(&line.file) && !die.flag(gimli::DW_AT_artificial))?;
    Some(Static {
        name: die.name()?,
        function: function.and_then(|function| function.name()),
        ty: die.debug.type_of(die),
        declared,
        address: FileAddr(address),
        is_thread_local,
    })
}
