//! Why a frame has bytes that its call has not written.

use super::{Gap, Manner, Purpose, Role, Slot, stored::FrameCode, tiling::Tiling};
use crate::{code::STACK_ALIGNMENT, run::Writer, unwind::Frame};
use std::ops::Range;

impl FrameCode<'_> {
    /// Claims all that is left of `tiling` above rsp and above its lowest slot. `nameless` are the ranges that no
    /// variable or saved register has, lowest first.
    pub fn explain_gaps(&self, tiling: &mut Tiling, nameless: &[Range<u64>]) {
        let frame = &self.matched.frame;
        for gap in tiling.gaps_above(frame.registers.rsp()) {
            let around = &nameless[nameless.partition_point(|range| range.end <= gap.start)];
            let object = self.object_start(around, tiling);
            let named = self.usage.named.within(self.stores.offsets(&gap));
            let named: Vec<_> =
                named.filter_map(|it| Some(self.stores.address(it.start)?..self.stores.address(it.end)?)).collect();
            let mut cuts: Vec<_> = named.iter().flat_map(|range| [range.start, range.end]).collect();
            cuts.extend(
                [object, self.floor_address(), self.stores.realigned, Some(frame.registers.rsp())]
                    .into_iter()
                    .flatten(),
            );
            cuts.retain(|cut| gap.contains(cut));
            cuts.extend([gap.start, gap.end]);
            cuts.sort_unstable();
            cuts.dedup();
            let may_be_used =
                |at: &u64| object.is_some_and(|start| start <= *at) || named.iter().any(|it| it.contains(at));
            cuts.dedup_by(|next, kept| *next < gap.end && may_be_used(next) && may_be_used(kept));
            for part in cuts.windows(2).map(|ends| ends[0]..ends[1]) {
                let slots = match may_be_used(&part.start) {
                    true => vec![Slot::gap(part.clone(), self.leftover(&part))],
                    false => self.spare(part.clone(), tiling.below(part.start), frame),
                };
                tiling.extend(slots);
            }
        }
    }

    fn floor_address(&self) -> Option<u64> {
        self.stores.address(self.floor()?)
    }

    /// The lowest address in `range` at which something starts that the code reaches through a pointer or an index.
    fn object_start(&self, range: &Range<u64>, tiling: &Tiling) -> Option<u64> {
        let (offsets, is_typed) = (self.stores.offsets(range), self.scope.function.typed);
        // Next to a named array, such an address is that array's end, or its start less a constant index.
        let is_end = |&offset: &i64| offset == offsets.start && tiling.below(range.start).is_some_and(|it| it.is_array);
        let indexed = if is_typed { &[][..] } else { &self.usage.indexed };
        let starts =
            self.usage.addressed.iter().chain(indexed).filter(|start| offsets.contains(start) && !is_end(start));
        self.stores.address(*starts.min()?)
    }

    /// Why bytes that the function may use hold nothing of this call's.
    fn leftover(&self, range: &Range<u64>) -> Gap {
        let (machine, Some(entered_at)) = (self.context.machine, self.entered_at()) else { return Gap::Doubtful };
        let is_large = range.end - range.start > 64;
        if is_large {
            return if machine.written_at(range.clone()) > entered_at { Gap::Doubtful } else { Gap::Leftover(None) };
        }
        let author = |writer| {
            let at = self.context.program.address_of(writer).filter(|_| matches!(writer, Writer::Instruction(_)))?;
            machine.modules.function_at(at).map(|function| &function.name)
        };
        let mut authors = machine.writes(range.clone()).map(|stamp| author(stamp.writer()));
        let first = authors.next().flatten();
        Gap::Leftover(first.filter(|_| authors.all(|other| other == first)).cloned())
    }

    /// The slots for bytes that no instruction refers to, which lie on the slot `below` if there is one.
    fn spare(&self, range: Range<u64>, below: Option<&Slot>, frame: &Frame) -> Vec<Slot> {
        let (length, is_typed) = (range.end - range.start, self.scope.function.typed);
        let whole = |gap| vec![Slot::gap(range.clone(), gap)];
        if self.stores.realigned == Some(range.start) {
            return whole(Gap::Realignment);
        }
        let is_below_floor =
            self.floor_address().is_some_and(|floor| range.start < floor && range.start >= frame.registers.rsp());
        let is_on_arguments = below.is_some_and(|it| it.role == Role::StackArgument || it.purpose == Purpose::Argument);
        if is_below_floor && self.usage.allocates && !is_on_arguments {
            let has_array = self.scope.body.variables.iter().any(|variable| variable.ty.is_variable_length());
            return whole(if has_array { Gap::Rounding } else { Gap::Allocated });
        }
        let is_on_push =
            below.and_then(|it| it.write.as_ref()).is_some_and(|it| matches!(it.manner, Manner::Pushed(_)));
        let is_lowest = range.start == frame.registers.rsp() || Some(range.start) == self.floor_address() || is_on_push;
        let evens_pushes = is_on_arguments || is_below_floor && is_typed;
        if !self.code.is_leaf() && (is_lowest && range.start.is_multiple_of(STACK_ALIGNMENT) || evens_pushes) {
            let unused = range.start..range.end - length % STACK_ALIGNMENT;
            return vec![Slot::gap(unused.end..range.end, Gap::Alignment), Slot::gap(unused, Gap::Unused)];
        }
        // The least alignment that would leave a gap of this length.
        let multiple = (length + 1).next_power_of_two();
        let aligned = below.filter(|below| multiple <= STACK_ALIGNMENT && below.address.is_multiple_of(multiple));
        let is_compiled = !self.scope.image.line_at(self.scope.function.entry).is_some_and(|line| line.is_assembly());
        let rounds = length < STACK_ALIGNMENT && range.start.is_multiple_of(STACK_ALIGNMENT) && is_compiled;
        match aligned {
            Some(below) if below.size >= multiple => {
                whole(Gap::Padding { below: below.name.clone().filter(|_| below.role == Role::Variable), multiple })
            }
            _ if rounds => whole(Gap::Rounding),
            _ if length < STACK_ALIGNMENT && is_compiled && below.is_some() => whole(Gap::Between),
            _ => whole(Gap::Unused),
        }
    }
}
