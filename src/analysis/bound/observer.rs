//! What a run adds to a bound: where calls through pointers led, and how deep each root went.

use super::summary::Site;
use crate::{
    binary::{FileAddr, Image},
    code::{Code, Footprint},
    run::{Activation, Detail, Event, Kind, Observer, Origin, RoutineId},
};
use rustc_hash::FxHashMap;
use std::{collections::BTreeSet, rc::Rc};

/// The observer of a run of the program that is to be bounded.
#[derive(Default)]
pub struct Observed {
    /// The executable, once it has made a call.
    pub image: Option<Rc<Image>>,
    /// By the address after a call, or by the entry of a function that made a tail call: the entries that it led to.
    targets: FxHashMap<(FileAddr, bool), BTreeSet<FileAddr>>,
    /// By the entry of a stack's oldest function or of a handler: from its CFA to the lowest byte of any frame.
    peaks: FxHashMap<FileAddr, u64>,
    /// By stack: the activations that peaks are counted from, each with its depth.
    roots: FxHashMap<u32, Vec<(usize, Activation)>>,
    footprints: FxHashMap<RoutineId, Footprint>,
}

impl Observed {
    /// The functions that were called at `site` of the function at `caller`.
    pub(super) fn targets(&self, caller: FileAddr, site: Site) -> impl Iterator<Item = FileAddr> {
        let key = if site.is_tail { (caller, true) } else { (site.end, false) };
        self.targets.get(&key).into_iter().flatten().copied()
    }

    pub(super) fn peak(&self, root: FileAddr) -> Option<u64> {
        self.peaks.get(&root).copied()
    }

    /// The entry of an activation's function, if that is in the executable.
    fn entry(&self, event: &Event<'_>, activation: &Activation) -> Option<FileAddr> {
        let (image, function) = event.program[activation.routine].code.as_ref()?;
        Rc::ptr_eq(image, self.image.as_ref()?).then_some(function.entry)
    }

    fn note_call(&mut self, event: &Event<'_>, top: &Activation) -> Option<()> {
        if self.image.is_none() {
            self.image = event.modules.iter().find(|module| module.mapping.traced)?.image().cloned();
        }
        let (depth, roots) = (event.stack.depth(), self.roots.entry(event.stack.number).or_default());
        roots.retain(|&(root_depth, _)| root_depth < depth);
        if roots.is_empty() || matches!(top.origin, Origin::Signal(_)) {
            roots.push((depth, *top));
        }
        let key = match top.origin {
            Origin::Call => (event.routine()?.to_file(top.return_address)?, false),
            Origin::TailCall => (self.entry(event, &event.stack.frames().get(depth.checked_sub(2)?)?)?, true),
            Origin::Signal(_) => return None,
        };
        let target = self.entry(event, top)?;
        self.targets.entry(key).or_default().insert(target);
        Some(())
    }

    /// The top activation has its frame, which goes down to `grown_to` if that is given.
    fn note_depth(&mut self, event: &Event<'_>, top: &Activation, grown_to: Option<u64>) -> Option<()> {
        let (image, function) = event.routine()?.code.as_ref()?;
        let footprint = *self.footprints.entry(top.routine).or_insert_with(|| Code::of(function, image).footprint());
        let rsp = grown_to.filter(|_| !footprint.switches).unwrap_or(top.cfa().saturating_sub(footprint.frame));
        let (_, root) =
            self.roots.get(&event.stack.number)?.iter().rfind(|(depth, _)| *depth <= event.stack.depth())?;
        let bytes = root.cfa().checked_sub(rsp)?.saturating_add(footprint.red_zone);
        let peak = self.peaks.entry(self.entry(event, root)?).or_default();
        *peak = bytes.max(*peak);
        Some(())
    }
}

impl Observer for Observed {
    fn event(&mut self, event: &Event<'_>) {
        match (event.kind, event.stack.top()) {
            (Kind::Call, Some(top)) => {
                self.note_call(event, top);
                self.note_depth(event, top, None);
            }
            (Kind::Grown { rsp }, Some(top)) => _ = self.note_depth(event, top, Some(rsp)),
            _ => {}
        }
    }

    fn needs(&self) -> Option<Detail> {
        Some(Detail::Calls)
    }
}
