//! The namespaces and classes that an entry is in, and types by their names. DWARF only links parents to children.

use super::{DebugInfo, DieRef, Unit, die::Die};
use crate::binary::{FileAddr, Image, Language, Type, names};
use gimli::UnitOffset;
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// A namespace or a named type.
pub(super) struct Scope {
    offset: UnitOffset,
    /// The index of the one that it is in.
    parent: Option<u32>,
    /// It is the definition of a struct, class or union.
    is_record: bool,
}

impl Unit {
    /// In order of offset.
    fn scopes(&self) -> &[Scope] {
        self.scopes.get_or_init(|| {
            let mut scopes = Vec::new();
            // A damaged unit still yields those before the damage.
            self.scan_scopes(&mut scopes).ok();
            scopes
        })
    }

    fn scan_scopes(&self, scopes: &mut Vec<Scope>) -> gimli::Result<()> {
        use gimli::constants::*;
        let (mut entries, mut open) = (self.unit.entries_raw(None)?, Vec::new());
        while !entries.is_empty() {
            let (offset, depth) = (entries.next_offset(), entries.next_depth());
            let Some(shape) = entries.read_abbreviation()? else { continue };
            entries.skip_attributes(shape.attributes())?;
            while open.pop_if(|(outer, _)| *outer >= depth).is_some() {}
            let is_class = [DW_TAG_structure_type, DW_TAG_class_type, DW_TAG_union_type].contains(&shape.tag());
            if is_class || [DW_TAG_namespace, DW_TAG_enumeration_type, DW_TAG_typedef].contains(&shape.tag()) {
                let is_record = is_class && shape.attributes().iter().any(|it| it.name() == DW_AT_byte_size);
                let parent = open.last().map(|(_, index)| *index);
                open.push((depth, scopes.len() as u32));
                scopes.push(Scope { offset, parent, is_record });
            }
        }
        Ok(())
    }
}

impl Die<'_> {
    /// The names of the namespaces and classes around a type, from the outermost on.
    pub fn scope_names(&self) -> Vec<String> {
        if self.unit().compiler.language == Language::C {
            return Vec::new();
        }
        // gcc defines a nested class away from its declaration.
        let at = self.link(gimli::DW_AT_specification).unwrap_or(self.id());
        let scopes = self.debug.units[at.unit].scopes();
        let parent = |scope: &Scope| scopes.get(scope.parent? as usize);
        let own = scopes.binary_search_by_key(&at.offset, |scope| scope.offset).ok();
        let outwards = std::iter::successors(own.and_then(|own| parent(&scopes[own])), |scope| parent(scope));
        let name = |scope: &Scope| self.debug.die(DieRef { offset: scope.offset, ..at })?.name();
        let mut names: Vec<_> = outwards.filter_map(name).collect();
        names.reverse();
        names
    }

    /// A type's name as the source writes it anywhere.
    pub fn type_name(&self) -> Option<String> {
        let name = self.name()?;
        Some(match self.unit().compiler.language {
            Language::Rust if name.starts_with("{async_") => {
                let function = self.scope_names().into_iter().rfind(|scope| !scope.starts_with('{'));
                function.map_or(name, |function| format!("future of {function}"))
            }
            Language::Rust => names::rust(&name),
            _ => names::cxx(&self.scope_names().into_iter().chain([name]).collect::<Vec<_>>().join("::")),
        })
    }
}

impl DebugInfo {
    /// The struct, class or union of this [`Die::type_name`], unless several of different sizes have it.
    pub(super) fn record_named(&self, name: &str) -> Option<DieRef> {
        let index = self.records.get_or_init(|| {
            let mut index = FxHashMap::<String, Vec<DieRef>>::default();
            for (number, unit) in self.units.iter().enumerate().filter(|it| it.1.compiler.language != Language::Rust) {
                let records = unit.scopes().iter().filter(|scope| scope.is_record);
                for at in records.map(|scope| DieRef { unit: number, offset: scope.offset }) {
                    if let Some(name) = self.die(at).and_then(|die| die.name()) {
                        index.entry(template_name(&name).to_owned()).or_default().push(at);
                    }
                }
            }
            index
        });
        // The last part of the name may or may not lie after a template's arguments.
        let is_string = name == "std::string";
        let stems =
            [if is_string { "basic_string" } else { template_name(name) }, template_name(name.rsplit('>').next()?)];
        let candidates = stems.into_iter().filter_map(|stem| index.get(stem.rsplit("::").next()?)).flatten();
        let mut matches =
            candidates.filter_map(|at| self.die(*at)).filter(|die| die.type_name().as_deref() == Some(name));
        let (first, size) = (matches.next()?, |die: &Die<'_>| die.number(gimli::DW_AT_byte_size));
        matches.all(|other| size(&other) == size(&first)).then(|| first.id())
    }
}

/// `vector` for `vector<int>`.
pub(super) fn template_name(name: &str) -> &str {
    name.split('<').next().unwrap_or(name)
}

impl Image {
    /// The C++ class whose vtable holds `address`.
    pub fn class_with_vtable_at(&self, address: FileAddr) -> Option<Rc<Type>> {
        let symbol = self.object_at(address)?;
        let mangled = symbol.name.strip_prefix("_ZTV")?;
        let find =
            || names::mangled_type(mangled).and_then(|name| Type::standard(&name).or_else(|| self.class_named(&name)));
        self.classes.borrow_mut().entry(symbol.range.start).or_insert_with(find).clone()
    }

    /// The struct or class of this qualified name.
    pub fn class_named(&self, name: &str) -> Option<Rc<Type>> {
        let debug = self.debug()?;
        // The debug info does not count a function as the scope of a class in it.
        let local =
            || debug.record_named(name.rsplit_once(")::").map_or(name.strip_prefix("main::"), |it| Some(it.1))?);
        Some(debug.ty(debug.record_named(name).or_else(local)?))
    }
}

impl Type {
    /// The name of the C++ type that a `type_info` calls `mangled`.
    pub fn demangled_name(mangled: &str) -> Option<String> {
        names::mangled_type(mangled)
    }
}
