//! What a line has stored, in the terms of its source.

use super::{Change, Changes, SourceLine, parts::written_parts};
use crate::{
    analysis::{
        layout::Layouter,
        objects::{Contents, Holder, Hop, Locator, Object, Reach},
    },
    binary::{FileAddr, RuntimeAddr, Type, Variable},
    run::{Event, HeapBlock, Stamp, StoreKind, Write, Writer},
    value::{Accessor, Part, Path, Value, Why},
};
use std::{cell::OnceCell, ops::ControlFlow};

/// Of a line that writes more objects, the first are reported.
const MAX_OBJECTS: usize = 64;
/// The way to an object is looked for among so many pointers of each variable that the line names.
const MAX_POINTERS: usize = 2048;

/// The writes that one line has made to one object.
struct Group<'a> {
    holder: Option<Holder<'a>>,
    object: Object,
    writes: Vec<&'a Write>,
}

/// The source line that made a write, and the frame that ran it.
struct Statement {
    source: Option<SourceLine>,
    /// The activation's index, if it is still live.
    index: Option<usize>,
}

impl Statement {
    /// Where the line first has `name` as a word of its own. Without its text, any name may be there.
    fn position_of(&self, name: &str) -> Option<usize> {
        let Some(Ok(text)) = self.source.as_ref().map(SourceLine::text) else { return Some(0) };
        let position = text.split(|c: char| !c.is_alphanumeric() && c != '_').position(|word| word == name);
        position.or((name == "this").then_some(usize::MAX))
    }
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
}

impl<'a> Reporter<'a> {
    pub fn new(event: &'a Event<'a>, layouter: &'a Layouter, own: Option<usize>) -> Self {
        Self { event, layouter, locator: Locator::of(event), own }
    }

    /// Adds what has been stored and freed after `step`.
    pub fn report(&self, step: u32, changes: &mut Changes) {
        for group in self.groups(self.event.stores.since(step)) {
            self.describe(group, &mut changes.stored);
        }
        changes
            .freed
            .extend(self.event.stores.freed_since(step).iter().take(MAX_OBJECTS).filter_map(|block| self.freed(block)));
    }

    fn groups(&self, writes: &'a [Write]) -> Vec<Group<'a>> {
        let mut groups: Vec<Group<'a>> = Vec::new();
        for write in writes.iter().filter(|write| write.stamp.kind() != Some(StoreKind::Push)) {
            // One write can run over several objects.
            let mut address = write.range.start;
            while address < write.range.end {
                let known = groups.iter().rposition(|group| group.object.range.contains(&address));
                let Some(index) = known.or_else(|| {
                    let (holder, object) =
                        self.object_at(address, write.stamp).filter(|_| groups.len() < MAX_OBJECTS)?;
                    groups.push(Group { holder, object, writes: Vec::new() });
                    Some(groups.len() - 1)
                }) else {
                    break;
                };
                let group = &mut groups[index];
                address = group.object.range.end;
                if group.is_meant_by(write, self.event) {
                    group.writes.push(write);
                }
            }
        }
        groups.retain(|group| !group.writes.is_empty());
        groups
    }

    /// Of variables that share their bytes, a function's own store means the one that is in scope there.
    fn object_at(&self, address: u64, stamp: Stamp) -> Option<(Option<Holder<'a>>, Object)> {
        self.locator.object_at(address, self.event.program.address_of(stamp.writer()))
    }

    fn statement(&self, writer: Writer) -> Statement {
        /// A callee's stores are reported by the time that it returns, and a caller's by the callee's first line.
        const MAX_CALLERS: usize = 2;
        let Event { program, stack, modules, .. } = self.event;
        let pc = program.address_of(writer);
        let runs = |&index: &usize| pc.is_some_and(|pc| program[stack.frames().at(index).routine].contains(pc));
        let index = self.own.into_iter().chain((0..stack.depth()).rev().take(MAX_CALLERS)).find(runs);
        Statement { source: pc.and_then(|pc| SourceLine::at(modules, pc)), index }
    }

    /// Follows the pointers that `statement` names, from left to right, until `accept` takes one.
    fn find_way<T>(&self, statement: &Statement, accept: impl Fn(&Reach, &Hop) -> Option<T>) -> Option<T> {
        let is_named = |name: &str, ty: &Type| ty.has_pointers() && statement.position_of(name).is_some();
        let holder = self.locator.holder(statement.index?)?;
        let locals = self.locator.variables(&holder, |it, _| is_named(&it.name, &it.ty)).into_iter();
        let mut roots: Vec<_> = locals.chain(self.locator.statics(|it| is_named(&it.name, &it.ty))).collect();
        roots.sort_by_key(|root| statement.position_of(&root.name));
        roots.into_iter().find_map(|root| {
            let mut found = None;
            Reach::search(&self.locator, [root.into()].into_iter(), MAX_POINTERS, &mut |reach, hop| {
                let is_absent =
                    |step: &Accessor| matches!(step, Accessor::Member(name) if statement.position_of(name).is_none());
                if hop.is_internal || hop.path.0.iter().any(is_absent) {
                    return ControlFlow::Continue(false);
                }
                found = accept(reach, hop);
                if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(true) }
            });
            found
        })
    }

    /// The name of a block that the line has freed through a pointer of its own, unlike those inside libraries.
    fn freed(&self, block: &HeapBlock) -> Option<String> {
        let statement = self.statement(block.freed?.writer());
        self.find_way(&statement, |_, hop| {
            let is_it = hop.block.is_some_and(|it| it.serial == block.serial);
            is_it.then(|| self.locator.block(block, hop.address, hop.pointee.clone()).name)
        })
    }

    fn describe(&self, mut group: Group<'a>, changes: &mut Vec<Change>) {
        let first = group.writes[0].stamp;
        let statement = OnceCell::new();
        let statement = || statement.get_or_init(|| self.statement(first.writer()));
        if let Some(&block) = group.object.block() {
            let seen = self
                .find_way(statement(), |_, hop| hop.block.filter(|it| it.serial == block.serial).map(|_| hop.clone()));
            let (address, pointee) = seen.map_or((block.address, None), |hop| (hop.address, hop.pointee));
            group.object = self.locator.block(&block, address, pointee);
        }
        let (object, prefix) = (&group.object, self.prefix(&group));
        let earlier = |address| self.overwritten(&group, address);
        let (now, before) = (Contents::of(&self.locator, object), Contents::of(&self.locator, object).before(&earlier));
        let ranges: Vec<_> = group.writes.iter().map(|write| write.range.clone()).collect();
        for (part, slice) in written_parts(object, &ranges, &|member| statement().position_of(member).is_some()) {
            let is_direct =
                prefix.is_empty() && object.block().is_none() && statement().position_of(&object.name).is_some();
            let through = if is_direct { None } else { self.way_to(statement(), object, &part, slice) };
            let own_name = spelled(&(prefix.clone() + &object.full_name()), &part.path, slice);
            let (name, alias) = match (through, object.block()) {
                (Some(through), Some(_)) => (through, Some(own_name)),
                (through, _) => (own_name, through),
            };
            let before = if self.is_leftover(&group, &part) {
                Value::Unknown(Why::NotAssigned)
            } else {
                before.brief(&part.ty, part.start)
            };
            let change = Change {
                name,
                alias,
                is_on_heap: object.block().is_some(),
                before,
                after: now.brief(&part.ty, part.start),
            };
            changes.extend(change.narrowed(&part.ty));
        }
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

    /// Such as `n->next` or `a[2..5]`, if the line names a pointer that leads to `part`.
    fn way_to(&self, statement: &Statement, object: &Object, part: &Part, slice: Option<u64>) -> Option<String> {
        self.find_way(statement, |reach, hop| {
            let leads_there = match object.block() {
                Some(block) => hop.block.is_some_and(|it| it.serial == block.serial),
                None => object.range.contains(&hop.address),
            };
            let steps = leads_there.then(|| hop.through(object, &part.path))??;
            let (root, way) = reach.way_to(hop)?;
            Some(spelled(&root.name, &way.join(&steps.0), slice))
        })
    }

    /// What the byte at `address` was before the group's writes, if one of them has changed it.
    fn overwritten(&self, group: &Group<'_>, address: u64) -> Option<(Option<u8>, Stamp)> {
        let write = group.writes.iter().find(|write| write.range.contains(&address))?;
        let kept = self.event.stores.overwritten_by(write).get((address - write.range.start) as usize);
        Some(kept.copied().unwrap_or((None, write.stamp)))
    }

    /// Whether what `part` held was left by another variable, or by this one the last time that its block ran.
    fn is_leftover(&self, group: &Group<'_>, part: &Part) -> bool {
        let judge = || {
            let (variable, (_, activation)) = group.object.variable.as_ref().zip(group.holder.as_ref()?.activation)?;
            let routine = &self.event.program[activation.routine];
            let own = |stamp: Stamp| -> Option<FileAddr> {
                let pc: RuntimeAddr = self.event.program.address_of(stamp.writer())?;
                routine.to_file(pc).filter(|_| routine.contains(pc))
            };
            let (image, function) = routine.code.as_ref()?;
            let variable: &Variable =
                function.body(image).variables.get(*variable).filter(|it| !it.scope.is_empty())?;
            let (old, new) = (own(self.overwritten(group, part.start)?.1)?, own(group.writes[0].stamp)?);
            Some(
                !variable.in_scope(old)
                    || self.layouter.leaves_block(&self.layouter.code(function, image), variable, [old, new]),
            )
        };
        judge().unwrap_or(false)
    }
}

impl Group<'_> {
    /// Whether `write` gave the object a value, unlike a prologue's, a dead frame's or the allocator's.
    fn is_meant_by(&self, write: &Write, event: &Event<'_>) -> bool {
        if let Some(block) = self.object.block() {
            return block.number > 0 && write.stamp.step > block.given_at;
        }
        let Some((_, activation)) = self.holder.as_ref().and_then(|holder| holder.activation) else { return true };
        let is_optimised =
            event.program[activation.routine].code.as_ref().is_some_and(|(_, function)| function.optimised);
        write.stamp.step > activation.built_at
            && self.object.ty.as_ref().is_some_and(|ty| is_told_by_stores(is_optimised, ty))
    }
}

/// The expression for `path` from `root`. For a `slice` of so many elements, the path leads to the first.
fn spelled(root: &str, path: &Path, slice: Option<u64>) -> String {
    match (path.0.split_last(), slice) {
        (Some((Accessor::Element(first), array)), Some(count)) => {
            format!("{}[{first}..{}]", Path(array.into()).after(root), first + count - 1)
        }
        _ => path.after(root),
    }
}
