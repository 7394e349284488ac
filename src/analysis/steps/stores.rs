//! What a line has stored, in the terms of its source.

use super::{
    Change, Changes,
    parts::{MAX_PARTS, written_parts},
    statement::{Element, Route, Statement, spelled},
    trail::Written,
};
use crate::{
    analysis::{
        layout::Layouter,
        objects::{Aim, Contents, Holder, Locator, Object},
    },
    binary::{Type, Variable},
    run::{Event, HeapBlock, Routine, Stamp, StoreKind, Write, Writer},
    value::{MAX_TEXT, Part, Scope, Value, Why},
};

/// Of a line that writes more objects, the first are reported.
const MAX_OBJECTS: usize = 64;

/// The writes that one line has made to one object.
struct Group<'a> {
    holder: Option<Holder<'a>>,
    object: Object,
    writes: Vec<&'a Write>,
    /// It is a block that one of the line's pointers leads to.
    is_pointed_to: bool,
}

/// Whether the stores to a variable tell its changes. An optimiser keeps all but arrays elsewhere too.
pub(super) fn is_told_by_stores(is_optimised: bool, ty: &Type) -> bool {
    !is_optimised || ty.is_array()
}

/// Describes the stores that an event lists.
pub(super) struct Reporter<'a> {
    event: &'a Event<'a>,
    layouter: &'a Layouter,
    locator: Locator<'a>,
    /// The index of the activation whose variables go by their bare names.
    own: Option<usize>,
    /// The step after which they were made.
    since: u32,
    trail: Written<'a>,
}

impl<'a> Reporter<'a> {
    pub fn new(event: &'a Event<'a>, layouter: &'a Layouter, own: Option<usize>, since: u32) -> Self {
        Self { event, layouter, locator: Locator::of(event), own, since, trail: Written::new(event, since) }
    }

    /// What has been stored and freed.
    pub fn changes(&self) -> Changes {
        let (mut stored, mut elements, mut initialised) = (Vec::new(), Vec::new(), Vec::new());
        for mut group in self.groups(self.event.stores.since(self.since)) {
            let writer = group.writes[0].stamp.writer();
            let (statement, is_traced) =
                (self.statement(writer, group.object.block()), matches!(writer, Writer::Instruction(_)));
            if let Some(&block) = group.object.block() {
                let last = group.writes.iter().map(|write| write.range.end).max().unwrap_or(u64::MAX);
                match statement.route_to(&block, last.min(group.object.range.end) - 1) {
                    Some(Route::Pointer(view)) => (group.object, group.is_pointed_to) = (view, true),
                    Some(Route::Container) => {
                        self.describe_elements(&group, &statement, &mut elements);
                        continue;
                    }
                    None if is_traced && self.describe_elements(&group, &statement.without_text(), &mut elements) => {
                        continue;
                    }
                    None => group.object = self.locator.block(&block, &Aim::at(block.address, None)),
                }
                if block.allocated.writer() == writer {
                    initialised.push((group, statement));
                    continue;
                }
            }
            self.describe(&group, &statement, &mut stored);
        }
        // What `strdup` or the like puts in a new block is told once, with the pointer if that shows it.
        for (group, statement) in initialised {
            let shows_it = |it: &Change| {
                !matches!(it.after, Value::Pointer { .. }) && it.after.address() == Some(group.object.start)
            };
            if !stored.iter().any(shows_it) {
                self.describe(&group, &statement, &mut stored);
            }
        }
        // What a library frees for itself is left out, since the line has no pointer to it.
        let freed = self.event.stores.freed_since(self.since).iter().take(MAX_OBJECTS);
        let freed =
            freed.filter_map(|block| Some(self.statement(block.freed?.writer(), Some(block)).view_of(block)?.name));
        Changes { stored: merged(stored, elements), freed: freed.collect() }
    }

    /// That of a `writer` to an object, which may be a `block`. What leads to a new one has just been written, too.
    fn statement(&self, writer: Writer, block: Option<&HeapBlock>) -> Statement<'_> {
        let is_new = block.is_some_and(|block| block.allocated.step > self.event.stores.began_at());
        let scope = if is_new { Scope::OnlyAlong(&self.trail) } else { Scope::Along(&self.trail) };
        Statement::of(self.event, writer, self.own, scope)
    }

    fn groups(&self, writes: &'a [Write]) -> Vec<Group<'a>> {
        let mut groups: Vec<Group<'a>> = Vec::new();
        for write in writes.iter().filter(|write| write.stamp.kind() != Some(StoreKind::Push)) {
            // One write can run over several objects.
            let mut address = write.range.start;
            while address < write.range.end
                && let Some(group) = self.group_at(&mut groups, address, write.stamp.writer())
            {
                address = group.object.range.end;
                if group.is_meant_by(write, self.event) {
                    group.writes.push(write);
                }
            }
        }
        groups.retain(|group| !group.writes.is_empty());
        groups.sort_by_key(|group| group.writes[0].stamp.step);
        groups
    }

    /// The one of `groups` whose object holds `address`, which is added if need be.
    fn group_at<'g>(&self, groups: &'g mut Vec<Group<'a>>, address: u64, writer: Writer) -> Option<&'g mut Group<'a>> {
        if let Some(index) = groups.iter().rposition(|group| group.object.range.contains(&address)) {
            return groups.get_mut(index);
        }
        // A library may fill any number of blocks, and the line's own store comes last.
        let has_room = groups.len() < MAX_OBJECTS || matches!(writer, Writer::Instruction(_));
        let (holder, object) =
            has_room.then(|| self.locator.object_at(address, self.event.program.address_of(writer)))??;
        groups.push(Group { holder, object, writes: Vec::new(), is_pointed_to: false });
        groups.last_mut()
    }

    fn describe(&self, group: &Group<'a>, statement: &Statement<'_>, changes: &mut Vec<Change>) {
        let (object, prefix) = (&group.object, self.prefix(group));
        let ranges: Vec<_> = group.writes.iter().map(|write| write.range.clone()).collect();
        let is_on_heap = object.block().is_some();
        if object.ty.is_none() {
            return changes.extend(self.untyped(group, statement));
        }
        let is_direct = || prefix.is_empty() && !is_on_heap && statement.names(&object.name);
        for (part, slice) in written_parts(object, &ranges, &|member| statement.names(member)) {
            let through = if is_direct() { None } else { statement.way_to(object, &part.path, slice) };
            let own_name = spelled(&(prefix.clone() + &object.full_name()), &part.path, slice);
            let (name, alias) = match through {
                Some(through) if is_on_heap => (through, Some(own_name)),
                through => (own_name, through),
            };
            changes.extend(Change { alias, ..self.change(group, name, &part) }.narrowed(&part.ty));
        }
    }

    /// The bytes that the line has written to a block of no known type, unless that is a library's own.
    fn untyped(&self, group: &Group<'a>, statement: &Statement<'_>) -> Option<Change> {
        let Group { object, writes, .. } = group;
        let is_own = statement.has_made(self.event, writes[0].stamp.writer()) || group.is_pointed_to;
        let start = writes.iter().map(|write| write.range.start).min()?.max(object.range.start);
        let end = writes.iter().map(|write| write.range.end).max()?.min(object.range.end);
        is_own.then(|| Change {
            name: format!("{}+{}", object.name, start - object.range.start),
            alias: None,
            is_on_heap: true,
            before: Value::Unknown(Why::UnknownType),
            after: Contents::of(&self.locator, object).untyped(start..end, MAX_TEXT),
        })
    }

    /// Describes writes to a block that a library container keeps its elements in. Says whether it is such a block.
    fn describe_elements(&self, group: &Group<'a>, statement: &Statement<'_>, changes: &mut Vec<Change>) -> bool {
        // A node has its links first, and a vector grows at its end.
        let mut writes: Vec<_> = group.writes.iter().map(|write| write.range.clone()).collect();
        writes.sort_by_key(|write| std::cmp::Reverse(write.start));
        let mut elements: Vec<Element> = Vec::new();
        for write in writes {
            let holds_it = |it: &Element| it.part.start <= write.start && write.end <= it.part.start + it.part.ty.size;
            if elements.iter().any(holds_it) {
                continue;
            }
            // A library copies several elements at once.
            let last_byte = write.end - 1..write.end;
            let whole = statement.element_at(&write);
            let is_several = whole.is_none();
            let Some(element) = whole.or_else(|| statement.element_at(&last_byte)) else { break };
            if elements.len() == MAX_PARTS || is_several {
                let (name, owner) = element.owner.clone();
                let after = owner.ty.as_ref().map(|ty| Contents::of(&self.locator, &owner).brief(ty, owner.start));
                let before = Value::Unknown(Why::NotRecorded);
                changes.extend(after.map(|after| Change { name, alias: None, is_on_heap: true, before, after }));
                elements.push(element);
                elements.truncate(1);
                break;
            }
            elements.push(element);
        }
        changes.extend(
            elements
                .iter()
                .rev()
                .map(|it| self.change(group, it.name.clone(), &it.part))
                .filter(|it| it.after.is_known()),
        );
        !elements.is_empty()
    }

    /// What the group's writes have made of `part`.
    fn change(&self, group: &Group<'a>, name: String, part: &Part) -> Change {
        let earlier = |address| self.overwritten(group, address);
        let contents = || Contents::of(&self.locator, &group.object);
        // What a container led to then is not kept, so its bytes tell only whether it had a value at all.
        let is_container = !part.ty.is_scalar() && part.ty.reads_memory();
        let old = contents().before(self.since, &earlier);
        let before = if self.is_leftover(group, part) == Some(true) {
            Value::Unknown(Why::NotAssigned)
        } else if is_container {
            Value::Unknown(
                old.untyped(part.start..part.start + part.ty.size, MAX_TEXT).why().unwrap_or(Why::NotRecorded),
            )
        } else {
            old.brief(&part.ty, part.start)
        };
        let after = contents().brief(&part.ty, part.start);
        Change { name, alias: None, is_on_heap: group.object.block().is_some(), before, after }
    }

    /// What the names of a caller's variables start with, such as `main.`.
    fn prefix(&self, group: &Group<'_>) -> String {
        let Some((holder, (index, activation))) = group.holder.as_ref().and_then(|it| Some((it, it.activation?)))
        else {
            return String::new();
        };
        let is_own = holder.thread.thread == self.event.thread && Some(index) == self.own;
        if is_own { String::new() } else { format!("{}.", self.event.program[activation.routine].name) }
    }

    /// What the byte at `address` was before the group's writes, if one of them has changed it.
    fn overwritten(&self, group: &Group<'_>, address: u64) -> Option<(Option<u8>, Stamp)> {
        let write = group.writes.iter().find(|write| write.range.contains(&address))?;
        let kept = self.event.stores.overwritten_by(write).get((address - write.range.start) as usize);
        Some(kept.copied().unwrap_or((None, write.stamp)))
    }

    /// Whether what `part` held was left by another variable, or by this one the last time that its block ran.
    fn is_leftover(&self, group: &Group<'_>, part: &Part) -> Option<bool> {
        let (routine, variable) = group.variable(self.event).filter(|(_, variable)| !variable.scope.is_empty())?;
        let own_pc = |stamp: Stamp| self.event.program.address_of(stamp.writer()).filter(|&pc| routine.contains(pc));
        let (old, new) = (own_pc(self.overwritten(group, part.start)?.1)?, own_pc(group.writes[0].stamp)?);
        let stores = [routine.to_file(old)?, routine.to_file(new)?];
        if !variable.in_scope(stores[0]) {
            // In Rust, a variable's first store comes before its scope.
            let earlier = self.locator.variables(group.holder.as_ref()?, |other, _| other.in_scope(stores[0]));
            return Some(earlier.iter().any(|other| other.range.contains(&part.start)));
        }
        let (image, function) = routine.code.as_ref()?;
        Some(
            stores[0] >= stores[1]
                && self.layouter.leaves_block(&self.layouter.code(function, image), variable, stores),
        )
    }
}

impl Group<'_> {
    /// The local that it is of, with its function.
    fn variable<'e>(&self, event: &Event<'e>) -> Option<(&'e Routine, &'e Variable)> {
        let routine = &event.program[self.holder.as_ref()?.activation?.1.routine];
        let (image, function) = routine.code.as_ref()?;
        Some((routine, function.body(image).variables.get(self.object.variable?)?))
    }

    /// Whether `write` gave the object a value, unlike a prologue's, a dead frame's or the allocator's.
    fn is_meant_by(&self, write: &Write, event: &Event<'_>) -> bool {
        if let Some(block) = self.object.block() {
            return block.number > 0 && write.stamp.step > block.given_at;
        }
        let built_at = self.holder.as_ref().and_then(|holder| holder.activation).map_or(0, |(_, it)| it.built_at);
        let is_told = |(routine, variable): (&Routine, &Variable)| {
            variable.is_own() && is_told_by_stores(routine.is_optimised(), &variable.ty)
        };
        write.stamp.step > built_at && self.variable(event).is_none_or(is_told)
    }
}

/// A container that has grown is told as a whole or, if that is cut short, by the `elements` that were written.
fn merged(mut stored: Vec<Change>, mut elements: Vec<Change>) -> Vec<Change> {
    // An element may be a container too, and then has to come before its own.
    for index in 0..elements.len() {
        let whole = &elements[index].name;
        if let Some(part) = elements[..index].iter().position(|it| it.name != *whole && is_part_of(&it.name, whole)) {
            elements[part..=index].rotate_right(1);
        }
    }
    for element in elements {
        let is_part = |whole: &str| is_part_of(&element.name, whole);
        let whole = stored.iter().position(|it| is_part(&it.name) || it.alias.as_deref().is_some_and(is_part));
        match whole.map(|index| (index, &stored[index])) {
            Some((_, whole)) if !whole.after.is_cut() || whole.name == element.name => {}
            Some((index, whole)) if whole.before.why() != Some(Why::NotAssigned) && !element.after.is_cut() => {
                stored[index] = element
            }
            _ => stored.push(element),
        }
    }
    stored
}

/// Whether the expression `part` names `whole` or something in it.
fn is_part_of(part: &str, whole: &str) -> bool {
    let rest = part.strip_prefix(whole).or_else(|| part.strip_prefix(whole.strip_prefix('*')?));
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['[', '.', '-']))
}
