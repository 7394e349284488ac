//! The page of `show`, put together from the other views.

use super::{
    FAINT, Look, STRONG, blocks, counted, damage, findings, first_events,
    frames::{self, Drawing},
    heading, tree,
};
use crate::{
    analysis::{
        crash::Crash, damage::Incident, depth::Depth, findings::Finding, first_events::FirstEvents, landmarks::Reason,
        layout::Layout, scene::Scene, tree::Tree,
    },
    report::addresses::ShortAddresses,
    report::{depth::overflows, sheet::Handout, tree::Outline},
    run::About,
};
use std::io::{self, Write};

/// All that the page draws.
pub struct Page<'a> {
    pub about: &'a About,
    pub handout: Handout,
    pub first_events: FirstEvents,
    pub events: u64,
    pub deepest_seq: u64,
    pub tree: Tree,
    /// None if no traced function was ever called.
    pub drawn: Option<(Scene, Reason)>,
    pub layout: Layout,
    pub findings: Vec<Finding>,
    pub crash: Option<Crash>,
    pub damage: Vec<Incident>,
    pub depth: Depth,
}

impl Page<'_> {
    /// The spelling that suits the first events, for a page that draws no frames.
    fn listed_addresses(&self) -> Option<ShortAddresses> {
        let rsps = self.first_events.first.iter().filter_map(|row| Some(row.frame.as_ref()?.rsp));
        Some(ShortAddresses::between(rsps.clone().min()?, rsps.max()?))
    }

    /// Writes it.
    pub fn write(&self, out: &mut impl Write, look: Look) -> io::Result<()> {
        let handout = self.handout;
        let drawing = Drawing::new(&self.layout, look, handout);
        let addresses = self.listed_addresses().filter(|_| self.drawn.is_none()).unwrap_or(drawing.sheet.addresses);
        writeln!(out, "{}\n", heading(self.about, addresses, look))?;
        first_events::Table::new(&self.first_events, look, addresses, handout.blank).write(
            out,
            self.events,
            self.deepest_seq,
            if handout.blank { &[] } else { &self.findings },
        )?;

        if !self.tree.nodes.is_empty() {
            writeln!(out, "\n{}", look.paint(STRONG, "Activation tree"))?;
            let mut outline = Outline::of_tree(&self.tree, usize::MAX);
            if handout.blank {
                outline.blank();
            }
            tree::write(out, look, &outline)?;
        }
        if self.tree.folded() > 0 {
            let folded = counted(self.tree.folded(), "call");
            writeln!(out, "{}", look.paint(FAINT, format!("{folded} folded; `tree --merge` counts them all")))?;
        }

        if self.depth.overflowed() {
            if !handout.blank {
                blocks::write(out, look, None, &overflows(&self.depth))?;
            }
        } else if let Some((scene, reason)) = &self.drawn {
            writeln!(out, "\n{}", frames::caption(scene, self.about, Some(*reason), handout, look))?;
            drawing.write(out)?;
        }
        if handout.blank {
            return Ok(());
        }
        findings::write(out, look, &self.findings, self.crash.as_ref())?;
        damage::write(out, look, &self.damage)
    }
}
