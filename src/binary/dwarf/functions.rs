//! Functions, their prototypes and their variables.

use super::{DebugInfo, DieRef, Unit, die::Die};
use crate::binary::{
    Body, FileAddr, Function, Inlined, Kind, Language, Location, Type, Variable, ownership::is_system, symbols,
};
use std::{cell::Cell, ops::Range, rc::Rc};

/// A function's declared parameters, in the order of the source, and its result type.
pub struct Prototype {
    pub frame_base: Location,
    pub parameters: Vec<Variable>,
    pub result: Option<Rc<Type>>,
    pub variadic: bool,
    /// An old-style C definition, whose callers pass `float` as `double`.
    pub unprototyped: bool,
    /// Only LLVM states one.
    pub convention: Option<gimli::DwCc>,
    /// It shares a section with its unit's other functions. Link-time optimisation gives each its own.
    pub shares_section: bool,
}

impl DebugInfo {
    /// Every function that has code. Unless one `may_nest` in another, as in GNU C, the bodies of C's are not searched.
    pub fn functions(&self, may_nest: bool) -> Vec<Function> {
        let mut functions = Vec::new();
        for (index, unit) in self.units.iter().enumerate() {
            let (offsets, has_lists, typed) = subprograms(unit, may_nest);
            let dies = offsets.into_iter().filter_map(|offset| self.die(DieRef { unit: index, offset }));
            functions.extend(dies.filter_map(|die| function(&die, has_lists, typed)));
        }
        functions
    }

    /// The parameters' locations hold only at `entry`: reading whole lists would slow a large program's start.
    pub fn prototype(&self, function: DieRef, entry: FileAddr) -> Option<Prototype> {
        let die = self.die(function)?;
        let children = leading_children(&die);
        let mut parameters: Vec<_> =
            children.iter().filter(|child| child.tag() == gimli::DW_TAG_formal_parameter).collect();
        // A clone lists the parameters that it dropped last; their abstract entries keep the order.
        if parameters.iter().all(|parameter| parameter.link(gimli::DW_AT_abstract_origin).is_some()) {
            let origin = |parameter: &Die<'_>| parameter.link(gimli::DW_AT_abstract_origin);
            // With link-time optimisation it lists them twice, and not always with a location.
            parameters.sort_by_key(|parameter| (origin(parameter), parameter.own(gimli::DW_AT_location).is_none()));
            parameters.dedup_by_key(|parameter| origin(parameter));
        }
        let unprototyped = die.unit().compiler.language == Language::C && !die.flag(gimli::DW_AT_prototyped);
        let scope = Rc::from([]);
        let on_entry = |die: &Die<'_>| {
            let location = die.location_until(gimli::DW_AT_location, |range| range.start == entry);
            Variable { location: die.or_constant(location), ..unplaced(die, &scope, None) }
        };
        let convention = die.inherited(gimli::DW_AT_calling_convention, |_, value| match value {
            gimli::AttributeValue::CallingConvention(convention) => Some(convention),
            _ => None,
        });
        Some(Prototype {
            frame_base: die.location(gimli::DW_AT_frame_base),
            parameters: parameters.into_iter().map(on_entry).collect(),
            result: die.type_ref().map(|ty| self.ty(ty)),
            variadic: children.iter().any(|child| child.tag() == gimli::DW_TAG_unspecified_parameters),
            unprototyped,
            convention,
            shares_section: die.unit().compiler.is_llvm() && shares_section(&die),
        })
    }

    pub fn body(&self, function: DieRef) -> Option<Body> {
        let die = self.die(function)?;
        let mut body = Body { frame_base: die.location(gimli::DW_AT_frame_base), ..Body::default() };
        let mut blocks = std::collections::VecDeque::from([(die, Rc::from([]), None)]);
        while let Some((block, scope, inlined)) = blocks.pop_front() {
            for child in expand_packs(block.children()) {
                match child.tag() {
                    gimli::DW_TAG_formal_parameter => body.variables.push(variable(&child, &scope, inlined)),
                    gimli::DW_TAG_variable if is_automatic(&child) => {
                        body.variables.push(variable(&child, &scope, inlined))
                    }
                    gimli::DW_TAG_lexical_block => {
                        let ranges = child.ranges();
                        blocks.push_back((
                            child,
                            if ranges.is_empty() { scope.clone() } else { ranges.into() },
                            inlined,
                        ));
                    }
                    gimli::DW_TAG_inlined_subroutine => {
                        let ranges: Rc<[_]> = child.ranges().into();
                        if !ranges.is_empty() {
                            let called_at = child.line(gimli::DW_AT_call_file, gimli::DW_AT_call_line);
                            body.inlined.push(Inlined {
                                name: qualified_name(&child),
                                ranges: ranges.clone(),
                                called_at,
                                own: child.declared().is_none_or(|line| !is_system(&line.file)),
                            });
                            blocks.push_back((child, ranges, Some(body.inlined.len() - 1)));
                        }
                    }
                    _ => {}
                }
            }
        }
        Some(body)
    }
}

/// Whether the function's unit is one stretch of code that holds more than the function.
fn shares_section(function: &Die<'_>) -> bool {
    let root = DieRef { offset: function.unit().unit.header.root_offset(), ..function.id() };
    let length = |die: &Die<'_>| die.own(gimli::DW_AT_high_pc)?.udata_value();
    function.debug.die(root).and_then(|unit| length(&unit)) > length(function)
}

/// The unit's functions that have code, whether anything in it has a location list, and whether anything has a
/// type. An assembler and `-g1` name functions, but say nothing of their arguments.
fn subprograms(unit: &Unit, may_nest: bool) -> (Vec<gimli::UnitOffset>, bool, bool) {
    use gimli::constants::*;
    const LIST_FORMS: [gimli::DwForm; 4] = [DW_FORM_loclistx, DW_FORM_sec_offset, DW_FORM_data4, DW_FORM_data8];
    let (mut found, mut has_lists, mut has_types) = (Vec::new(), false, false);
    let is_flat = !may_nest && unit.compiler.producer.strip_prefix("GNU C").is_some_and(|rest| !rest.starts_with('+'));
    let mut scan = || -> gimli::Result<()> {
        let mut entries = unit.unit.entries_raw(None)?;
        while !entries.is_empty() {
            let offset = entries.next_offset();
            let Some(shape) = entries.read_abbreviation()? else { continue };
            let mut attributes = shape.attributes().iter();
            has_types |= matches!(shape.tag(), gimli::DW_TAG_base_type | gimli::DW_TAG_formal_parameter);
            match shape.tag() {
                gimli::DW_TAG_subprogram
                    if attributes.any(|a| matches!(a.name(), gimli::DW_AT_low_pc | gimli::DW_AT_ranges)) =>
                {
                    found.push(offset)
                }
                gimli::DW_TAG_formal_parameter if !has_lists => {
                    has_lists = attributes.any(|a| a.name() == gimli::DW_AT_location && LIST_FORMS.contains(&a.form()));
                }
                _ => {}
            }
            // gcc ends the attributes of an entry that has children with the offset of its next sibling.
            match shape.attributes() {
                [others @ .., last] if is_flat && has_types && last.name() == gimli::DW_AT_sibling => {
                    entries.skip_attributes(others)?;
                    match entries.read_attribute(*last)?.raw_value() {
                        gimli::AttributeValue::UnitRef(next) if next > offset => {
                            entries = unit.unit.entries_raw(Some(next))?
                        }
                        _ => {}
                    }
                }
                all => entries.skip_attributes(all)?,
            }
        }
        Ok(())
    };
    // A damaged unit still yields the functions before the damage.
    scan().ok();
    (found, has_lists, has_types)
}

fn function(die: &Die<'_>, unit_has_lists: bool, unit_has_types: bool) -> Option<Function> {
    let ranges = die.ranges();
    if ranges.is_empty() {
        return None;
    }
    let compiler = &die.unit().compiler;
    let mut function = Function::new(die.name().unwrap_or_default(), ranges, compiler.clone());
    function.declared = die.declared();
    function.die = Some(die.id());
    // Go has a convention of its own, and its DWARF lists results among the parameters.
    function.typed = unit_has_types && !compiler.producer.starts_with("Go ");
    // Each compiler has its own sign of optimisation; none of them states it for a function.
    function.optimised = match compiler.language {
        Language::Rust => unit_has_lists && !die.unit().is_debug_build() && !keeps_parameters_in_its_frame(die),
        _ if compiler.is_llvm() => {
            die.flag(gimli::DW_AT_call_all_calls)
                || die.flag(gimli::DW_AT_GNU_all_call_sites)
                || seems_optimised(die, unit_has_lists)
        }
        _ => compiler.states_optimisation,
    };
    Some(function)
}

/// Before DWARF 4, and in strict DWARF 4, clang has no attribute that tells. Unoptimised code gives each scalar
/// parameter one home in memory.
fn seems_optimised(die: &Die<'_>, unit_has_lists: bool) -> bool {
    let version = die.unit().unit.header.version();
    if version >= 5 {
        return false;
    }
    let mut scalars = leading_children(die);
    scalars.retain(|child| child.tag() == gimli::DW_TAG_formal_parameter && die.debug.type_of(child).is_scalar());
    let has_one_home = |parameter: &Die<'_>| match parameter.home() {
        Location::Fixed(at) => {
            !matches!(at.operations()[..], [gimli::Operation::Register { .. }] | [.., gimli::Operation::StackValue])
        }
        _ => false,
    };
    if scalars.is_empty() { version < 4 && unit_has_lists } else { !scalars.iter().all(has_one_home) }
}

impl Unit {
    /// rustc does not state its options, and a function may have no parameters to judge by.
    fn is_debug_build(&self) -> bool {
        *self.is_debug_build.get_or_init(|| self.keeps_most_parameters_in_frames())
    }

    fn keeps_most_parameters_in_frames(&self) -> bool {
        const SAMPLE: usize = 64;
        let (mut in_frames, mut seen) = (0, 0);
        let mut scan = || -> gimli::Result<()> {
            let mut entries = self.unit.entries_raw(None)?;
            while !entries.is_empty() && seen < SAMPLE {
                let Some(shape) = entries.read_abbreviation()? else { continue };
                if shape.tag() != gimli::DW_TAG_formal_parameter {
                    entries.skip_attributes(shape.attributes())?;
                    continue;
                }
                for &attribute in shape.attributes() {
                    let code = entries.read_attribute(attribute)?.exprloc_value();
                    seen += usize::from(attribute.name() == gimli::DW_AT_location);
                    in_frames += usize::from(code.is_some_and(|code| code.0.first() == Some(&gimli::DW_OP_fbreg.0)));
                }
            }
            Ok(())
        };
        scan().is_ok() && 2 * in_frames > seen
    }
}

fn keeps_parameters_in_its_frame(die: &Die<'_>) -> bool {
    leading_children(die).iter().filter(|child| child.tag() == gimli::DW_TAG_formal_parameter).any(|parameter| {
        matches!(parameter.home(), Location::Fixed(at) if matches!(at.operations()[..], [gimli::Operation::FrameOffset { .. }]))
    })
}

/// A function's children as far as its parameters go. Reading the rest would double a large program's start-up.
fn leading_children<'a>(die: &Die<'a>) -> Vec<Die<'a>> {
    use gimli::constants::*;
    const BODY: [gimli::DwTag; 5] =
        [DW_TAG_variable, DW_TAG_lexical_block, DW_TAG_inlined_subroutine, DW_TAG_call_site, DW_TAG_GNU_call_site];
    let may_be_clone = die.own(DW_AT_abstract_origin).is_some();
    // clang lists a function's static variables before its parameters.
    let may_have_statics = Cell::new(die.unit().compiler.is_llvm());
    let ends = |tag| {
        may_have_statics.set(may_have_statics.get() && tag != DW_TAG_formal_parameter);
        !may_be_clone && BODY.contains(&tag) && !(tag == DW_TAG_variable && may_have_statics.get())
    };
    expand_packs(die.children_until(ends))
}

/// Replaces each of a template's parameter packs with its members.
fn expand_packs(mut children: Vec<Die<'_>>) -> Vec<Die<'_>> {
    while let Some(pack) = children.iter().position(|child| child.tag() == gimli::DW_TAG_GNU_formal_parameter_pack) {
        let members = children[pack].children();
        children.splice(pack..=pack, members);
    }
    children
}

fn qualified_name(die: &Die<'_>) -> String {
    die.text(gimli::DW_AT_linkage_name)
        .map(|name| symbols::source_name(&name))
        .or_else(|| die.name())
        .unwrap_or_default()
}

/// Whether a variable belongs to the activation, unlike statics and the compiler's own.
fn is_automatic(die: &Die<'_>) -> bool {
    use gimli::Operation::{Address, AddressIndex, TLS};
    let is_static = matches!(die.location(gimli::DW_AT_location), Location::Fixed(at)
        if matches!(at.operations()[..], [Address { .. } | AddressIndex { .. }] | [_, TLS]));
    !is_static && die.name().is_some() && !die.flag(gimli::DW_AT_declaration) && !die.flag(gimli::DW_AT_artificial)
}

fn variable(die: &Die<'_>, scope: &Rc<[Range<FileAddr>]>, inlined: Option<usize>) -> Variable {
    Variable { location: die.home(), declared: die.declared(), ..unplaced(die, scope, inlined) }
}

fn unplaced(die: &Die<'_>, scope: &Rc<[Range<FileAddr>]>, inlined: Option<usize>) -> Variable {
    let ty = die.debug.type_of(die);
    let is_this = || die.name().is_some_and(|name| name == "this" || name == "__closure");
    let is_closure = matches!(ty.kind, Kind::Pointer { reference: true, .. }) && is_this();
    let name = if is_closure { Some("captures".to_owned()) } else { die.name() };
    Variable {
        name: name.unwrap_or_else(|| "_".to_owned()),
        ty,
        location: Location::None,
        parameter: die.tag() == gimli::DW_TAG_formal_parameter,
        declared: None,
        scope: scope.clone(),
        inlined,
    }
}
