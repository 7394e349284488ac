//! A frame's layout with its values taken out, so that it serves every frame that has come to the same point in the
//! same way. Laying a frame out costs a hundred times as much as reading a cell.

use super::{
    draft::{Draft, Now, hole, intern},
    reading::{fields, part_name},
};
use crate::{
    analysis::{
        layout::{Content, Entry, FrameLayout, Gap, Layouter, Local, Purpose, Role, Slot, State},
        objects::{Object, Pointee, Target},
        walk::Evidence,
    },
    binary::{RuntimeAddr, Type, register::Register},
    report::{
        card,
        timeline::{Arrow, CELL, CardKind, Field, Id, Row, Shape, Table},
        words::counted,
    },
    unwind::Home,
    value::{Piece, Value},
};
use rustc_hash::FxHashMap;
use std::{ops::Range, rc::Rc};

/// The textbook's record gives so many parts of a variable.
const MAX_RECORD_PARTS: usize = 16;

/// Where a cell's content comes from.
pub(super) enum Source {
    /// It is the same in every frame that has the template.
    Fixed([Id; CELL]),
    /// A part of the variable at these offsets.
    Variable {
        whole: Range<i64>,
        ty: Rc<Type>,
        is_field: bool,
    },
    Saved,
    Untyped {
        is_real: bool,
    },
    /// A saved rbp, which names the frame that it leads to.
    Link,
    Register(Register, Rc<Type>),
    /// What the function is returning.
    Result,
}

pub(super) struct Spec {
    /// The first of its parts in the card. It is the same in all of a function's templates.
    pub part: usize,
    pub name: Rc<str>,
    /// From the CFA.
    pub offsets: Range<i64>,
    pub source: Source,
}

/// Which frames a template is good for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reach {
    /// This one, as it is now.
    Moment,
    /// This one, whenever it comes to the same point.
    Activation,
    Function,
}

pub(super) struct Template {
    pub shape: Id,
    pub summary: Id,
    /// In order of their parts.
    pub specs: Vec<Spec>,
    /// The offsets of the variables that it reads. A store there changes nothing else.
    pub variables: Vec<Range<i64>>,
    /// The offset that the frame pointer has, if there is one.
    pub rbp: Option<i64>,
    /// Some variable is read from a register.
    pub has_registers: bool,
    pub reach: Reach,
}

/// Gives each cell of a function its parts, by its offset, its size and how it is read.
pub(super) type Numbering = Table<(i64, u64, usize)>;

/// How one frame becomes a template.
pub(super) struct Maker<'a> {
    pub draft: &'a mut Draft,
    pub now: Now<'a>,
    pub layouter: &'a Layouter,
    pub numbering: &'a mut Numbering,
    pub frame: &'a FrameLayout,
    /// The machine's registers are the frame's own.
    pub has_registers: bool,
    /// A return address belongs to the caller's frame.
    pub csapp: bool,
}

struct Making<'a> {
    maker: Maker<'a>,
    /// The variables in memory, with the parameters of the callee, lowest first.
    objects: Vec<Object>,
    template: Template,
    rows: Vec<Row>,
    /// The first of those for each address, or else for a variable's name.
    row_numbers: FxHashMap<Result<u64, &'a str>, usize>,
}

impl Maker<'_> {
    pub fn make(self) -> Template {
        let (locator, frame) = (self.now.locator, self.frame);
        let depth = frame.activation.map_or(0, |(_, depth)| depth);
        let own =
            depth.checked_sub(1).and_then(|index| locator.holder(index)).map(|it| locator.variables(&it, |_, _| true));
        let passed = locator.holder(depth).map(|callee| locator.variables(&callee, |it, _| it.parameter));
        let mut objects: Vec<_> = own.into_iter().chain(passed).flatten().collect();
        objects.sort_by_key(|object| object.range.start);
        let is_sound = self.now.scene.machine.is_logged && frame.evidence == Evidence::Walked && depth > 0;
        let (shape, summary, specs, variables) = Default::default();
        let rbp = frame.rbp.map(|rbp| rbp.wrapping_sub(frame.cfa) as i64);
        let code = frame.pc.and_then(|pc| self.now.scene.machine.modules.locate(pc));
        let body = code.and_then(|(image, pc)| Some(image.function_at(pc)?.body(image)));
        let has_vla = body.is_some_and(|body| body.variables.iter().any(|it| it.ty.is_variable_length()));
        let reach = match (is_sound, has_vla) {
            (false, _) => Reach::Moment,
            (true, true) => Reach::Activation,
            (true, false) => Reach::Function,
        };
        let template = Template { shape, summary, specs, variables, rbp, has_registers: false, reach };
        Making { maker: self, objects, template, rows: Vec::new(), row_numbers: FxHashMap::default() }.finish()
    }
}

/// `slot` without what its meaning says of its value now, or of earlier calls. It leads to `pointee` if it can lead.
fn timeless(slot: &Slot, pointee: Option<Pointee>) -> Slot {
    let mut slot = slot.clone();
    match &mut slot.purpose {
        _ if slot.overwritten => return slot,
        Purpose::ReturnAddress(_) | Purpose::AccessLink(_) => {}
        Purpose::Saved(meant) => meant.clone_from(&pointee),
        Purpose::Gap(Gap::Leftover(author)) => *author = None,
        Purpose::Variable { remarks, .. } => remarks.new_parts.clear(),
        _ => {}
    }
    // The cells of the parts that are not assigned say so themselves.
    slot.state = slot.state.map(|state| if state == State::Partly { State::Assigned } else { state });
    Slot { target: pointee.map(|pointee| Target { address: 0, pointee, dangling: false }), ..slot }
}

/// `meaning`, whose pointee is a hole, with the arrow left to that hole too.
fn without_arrow(meaning: &str) -> String {
    meaning.replace(" → \0", "\0")
}

impl<'a> Making<'a> {
    fn offsets(&self, range: &Range<u64>) -> Range<i64> {
        let [start, end] = [range.start, range.end].map(|at| at.wrapping_sub(self.maker.frame.cfa) as i64);
        start..end
    }

    fn limit(&mut self, reach: Reach) {
        self.template.reach = self.template.reach.min(reach);
    }

    /// Adds a cell, and gives its field. One that is not in memory is told from others by `range` alone.
    fn cell(&mut self, owner: &str, name: String, range: Range<i64>, source: Source) -> Field {
        let how = match &source {
            Source::Variable { ty, .. } | Source::Register(_, ty) => Rc::as_ptr(ty) as usize,
            Source::Untyped { is_real } => 1 + usize::from(*is_real),
            Source::Fixed(_) | Source::Link | Source::Result => 0,
            Source::Saved => 3,
        };
        let size = range.end.abs_diff(range.start);
        let part = CELL * self.maker.numbering.insert_full((range.start, size, how)).0;
        self.template.specs.push(Spec { part, name: part_name(owner, &name), offsets: range.clone(), source });
        Field { name, offset: range.start, size, cell: part }
    }

    /// What a cell shows now. If that is a value, no other moment is known to have it.
    fn fixed(&mut self, content: &Content, target: Option<&Target>, is_constant: bool) -> Source {
        if !is_constant && matches!(content, Content::Value(_) | Content::Word(_)) {
            self.limit(Reach::Moment);
        }
        let Maker { draft, now, .. } = &mut self.maker;
        let pointee = target.map(|target| format!(" → {}", now.wording.pointee(&target.pointee)));
        let arrow = target
            .filter(|target| !is_constant && target.block().is_none())
            .and_then(|target| Some(Arrow { address: target.anchor()?, block: None, dangles: target.dangling }));
        let arrows = intern(&mut draft.timeline.arrows, Vec::from_iter(arrow));
        Source::Fixed([draft.text(&now.wording.content(content)), draft.text(&pointee.unwrap_or_default()), arrows])
    }

    /// The cells of the variable at `range`, if its bytes and the log tell its value from now on.
    fn variable(&mut self, name: &str, range: Range<u64>, state: Option<State>) -> Option<Vec<Field>> {
        let Maker { now, frame, .. } = self.maker;
        let from_here = &self.objects[self.objects.partition_point(|it| it.range.start < range.start)..];
        let object = from_here.iter().find(|it| it.range == range && it.name == name)?;
        let (ty, function) = (object.ty.clone()?, now.scene.machine.modules.function_at(frame.pc?)?);
        // An optimiser lends a variable's bytes to others, so there a write proves nothing.
        let is_told = state != Some(State::Partly) || !function.optimised;
        (is_told && now.scene.machine.is_logged).then_some(())?;
        let whole = self.offsets(&range);
        self.template.variables.push(whole.clone());
        let cells = fields(&ty, range.start).into_iter().map(|Piece { name: field, address, ty }| {
            let offsets = self.offsets(&(address..address + ty.size));
            let source = Source::Variable { whole: whole.clone(), ty, is_field: !field.is_empty() };
            self.cell(name, field, offsets, source)
        });
        Some(cells.collect())
    }

    /// How a slot that holds no variable is read, unless only a layout can tell.
    fn reader_of(&self, slot: &Slot) -> Option<Source> {
        let is_word = matches!(slot.content, Content::Word(_) | Content::Value(_)) && slot.size <= 8;
        (is_word && !slot.overwritten && slot.text.is_none() && self.maker.now.scene.machine.is_logged).then_some(())?;
        let is_several = matches!(&slot.content, Content::Value(Value::Text { .. } | Value::Array { .. }));
        let is_real = matches!(slot.content, Content::Value(Value::Real(_)));
        match (&slot.purpose, slot.name.as_deref()) {
            (Purpose::Saved(_), Some("rbp")) => Some(Source::Link),
            (Purpose::Saved(_), _) if slot.write.is_none() => Some(Source::Saved),
            (
                Purpose::ReturnAddress(_) | Purpose::AccessLink(_) | Purpose::Variable { .. } | Purpose::Startup(_),
                _,
            ) => None,
            _ => (!is_several).then_some(Source::Untyped { is_real }),
        }
    }

    fn slot(&mut self, slot: &Slot) -> Row {
        let Maker { now, frame, .. } = self.maker;
        let (offsets, position) = (self.offsets(&slot.range()), frame.offset(slot.address));
        let name = slot
            .name
            .clone()
            .filter(|_| slot.declaration.is_some())
            .unwrap_or_else(|| format!("the slot at {position}"));
        let is_known = matches!(slot.content, Content::Value(_) | Content::Word(_));
        let is_variable = matches!(slot.purpose, Purpose::Variable { is_part: false, .. });
        let is_plain = is_variable && is_known && slot.text.is_none();
        let is_return_address = slot.role == Role::ReturnAddress && !slot.overwritten;
        let fields = is_plain.then(|| self.variable(&name, slot.range(), slot.state)).flatten().unwrap_or_else(|| {
            let source = self
                .reader_of(slot)
                .unwrap_or_else(|| self.fixed(&slot.content, slot.target.as_ref(), is_return_address));
            vec![self.cell(&name, String::new(), offsets.clone(), source)]
        });
        if slot.overwritten {
            self.limit(Reach::Moment);
        }
        let pointee =
            (fields[0].name.is_empty() && !slot.overwritten).then(|| Pointee::Symbol(hole(fields[0].cell + 1)));
        let meaning = without_arrow(&now.wording.slot_meaning(&timeless(slot, pointee)));
        let declaration =
            slot.declaration.clone().filter(|it| is_variable && meaning.starts_with(it)).unwrap_or_default();
        let returns_to = slot.target.as_ref().filter(|_| is_return_address).map(|target| RuntimeAddr(target.address));
        let leads = returns_to.map_or(0, |to| self.maker.draft.place(&now.scene.machine.modules, to.call_site(), to));
        Row {
            offset: offsets.start,
            size: slot.size,
            role: slot.role.name().to_owned(),
            meaning: meaning[declaration.len()..].to_owned(),
            is_damaged: slot.overwritten,
            position,
            declaration,
            fields,
            leads,
        }
    }

    /// The row of a variable that is in registers, in a caller's frame, or known only to the compiler.
    fn off_stack(&mut self, index: usize, local: &Local, types: &[(String, Rc<Type>)]) -> Option<Row> {
        let Maker { now, frame, has_registers, .. } = self.maker;
        let mut row = Row {
            position: card::place_of(local, now.wording)?,
            role: Role::Variable.name().to_owned(),
            ..Row::default()
        };
        let mut named = types.iter().filter(|(name, _)| *name == local.name);
        let ty = named.next().filter(|_| named.next().is_none()).map(|(_, ty)| ty);
        let nowhere = i64::MAX - index as i64..i64::MAX - index as i64;
        let in_memory = local.memory().next().filter(|_| local.homes.len() == 1);
        if let Some(range) = &in_memory {
            (row.offset, row.size, row.position) =
                (self.offsets(range).start, range.end - range.start, frame.offset(range.start));
            // Only an argument on the stack is at the same distance from every frame.
            self.limit(if local.arrived_in.is_none() && ty.is_some_and(|ty| ty.is_scalar()) {
                Reach::Function
            } else {
                Reach::Activation
            });
        }
        let live = match (&local.homes[..], ty.filter(|_| local.value.is_known())) {
            (&[(Home::Register(register), _)], Some(ty)) if has_registers && !register.is_xmm() => {
                let key = nowhere.start - (i64::from(register.0) << 32);
                self.template.has_registers = true;
                Some(vec![self.cell(&local.name, String::new(), key..key, Source::Register(register, ty.clone()))])
            }
            (_, Some(_)) => in_memory.and_then(|range| self.variable(&local.name, range, local.state)),
            _ => None,
        };
        row.fields = live.unwrap_or_else(|| {
            let source = self.fixed(&local.content(), local.target.as_ref(), false);
            vec![self.cell(&local.name, String::new(), nowhere, source)]
        });
        row.fields.iter_mut().filter(|field| field.size == 0).for_each(|field| field.offset = 0);
        let pointee = Pointee::Symbol(hole(row.fields[0].cell + 1));
        let target = row.fields[0].name.is_empty().then_some(Target { address: 0, pointee, dangling: false });
        let meaning = without_arrow(&now.wording.local_meaning(&Local { target, ..local.clone() }));
        row.meaning = meaning.strip_prefix(&local.declaration).unwrap_or(&meaning).to_owned();
        Some(Row { declaration: local.declaration.clone(), ..row })
    }

    fn add_row(&mut self, key: Result<u64, &'a str>, row: Row) {
        self.row_numbers.entry(key).or_insert(self.rows.len());
        self.rows.push(row);
    }

    /// A phrase for the value of the row at an address, or of a variable that has none.
    fn value_at(&self, key: Result<u64, &str>, part: usize) -> Option<String> {
        let fields = &self.rows[*self.row_numbers.get(&key)?].fields;
        let holes = fields.iter().take(MAX_RECORD_PARTS).map(|field| hole(field.cell + part));
        let all: Vec<_> = holes.chain((fields.len() > MAX_RECORD_PARTS).then(|| "...".to_owned())).collect();
        Some(if fields[0].name.is_empty() { all.concat() } else { format!("{{{}}}", all.join(", ")) })
    }

    fn record_entry(&mut self, entry: Entry<'_>) -> String {
        let wording = self.maker.now.wording;
        let phrase = match entry {
            Entry::Variable(local) => {
                let in_slot = local.memory().next().and_then(|range| self.value_at(Ok(range.start), 0));
                self.value_at(Err(&local.name), 0).or(in_slot).map(|value| card::assignment(&local.name, &value))
            }
            Entry::Result(result) if result.value.is_some() => {
                Some(hole(self.cell("", String::new(), i64::MIN..i64::MIN, Source::Result).cell))
            }
            Entry::Link(slot) => self.value_at(Ok(slot.address), usize::from(slot.target.is_some())),
            Entry::Saved(slot) => self
                .value_at(Ok(slot.address), 0)
                .map(|value| card::assignment(slot.name.as_deref().unwrap_or_default(), &value)),
            _ => None,
        };
        phrase.unwrap_or_else(|| card::record_entry(entry, wording))
    }

    fn finish(mut self) -> Template {
        let Maker { now, frame, layouter, csapp, .. } = self.maker;
        for slot in frame.all_slots() {
            let row = self.slot(slot);
            self.add_row(Ok(slot.address), row);
        }
        let depth = frame.activation.filter(|_| frame.off_stack().next().is_some()).map(|(_, depth)| depth);
        let types = depth.map(|depth| layouter.declarations(now.scene, now.program, depth)).unwrap_or_default();
        for (index, local) in frame.off_stack().enumerate() {
            if let Some(row) = self.off_stack(index, local, &types) {
                self.add_row(Err(&local.name), row);
            }
        }
        let mut field = |(name, entries): (&str, Vec<Entry<'_>>)| {
            let lines: Vec<_> = entries.into_iter().map(|entry| self.record_entry(entry)).collect();
            (name.to_owned(), if lines.is_empty() { card::NO_ENTRY.to_owned() } else { lines.join("\n") })
        };
        let record = frame.record().into_iter().map(&mut field).collect();

        let given_up = usize::from(csapp && frame.slots.first().is_some_and(|slot| slot.role == Role::ReturnAddress));
        let gained = if csapp && !frame.interrupted { 8 } else { 0 };
        let (mut summary, red_zone) =
            (counted(frame.size + gained - 8 * given_up as u64, "byte"), frame.red_zone_bytes());
        summary.extend((red_zone > 0).then(|| format!(" + {red_zone} in the red zone")));
        let Self { maker: Maker { draft, .. }, mut template, rows, .. } = self;
        let shape = Shape { kind: CardKind::Own, rows, given_up, remarks: card::remarks(frame, now.wording), record };
        template.specs.sort_by_key(|spec| spec.part);
        Template { shape: intern(&mut draft.timeline.shapes, shape), summary: draft.text(&summary), ..template }
    }
}
