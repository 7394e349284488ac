//! The page of `show`, put together from the other views.

use super::{
    FAINT, Look, STRONG, counted, damage, depth,
    frames::{self, Drawing, sheet::Handout},
    heading, opening,
    outline::Outline,
    tree,
};
use crate::{
    analysis::{
        climax::Reason, damage::Incident, depth::Depth, layout::Layout, opening::Opening, scene::Scene, tree::Tree,
    },
    run::About,
};
use std::io::{self, Write};

/// All that the page draws.
#[allow(missing_docs)]
pub struct Page<'a> {
    pub about: &'a About,
    pub opening: Opening,
    pub events: u64,
    pub deepest_seq: u64,
    pub tree: Tree,
    /// None if no traced function was ever called.
    pub climax: Option<(Scene, Reason)>,
    pub layout: Layout,
    pub damage: Vec<Incident>,
    pub depth: Depth,
}

impl Page<'_> {
    /// Writes it.
    pub fn write(&self, out: &mut impl Write, look: Look) -> io::Result<()> {
        let handout = Handout::default();
        let drawing = Drawing::new(&self.layout, look, handout);
        writeln!(out, "{}\n", heading(self.about, drawing.sheet.addresses, look))?;
        opening::Table::new(&self.opening, look, drawing.sheet.addresses).write(out, self.events, self.deepest_seq)?;

        if !self.tree.nodes.is_empty() {
            writeln!(out, "\n{}", look.paint(STRONG, "Activation tree"))?;
            tree::write(out, look, &Outline::of_tree(&self.tree, usize::MAX))?;
        }
        if self.tree.folded() > 0 {
            let folded = counted(self.tree.folded(), "call");
            writeln!(out, "{}", look.paint(FAINT, format!("{folded} folded; `tree --merge` counts them all")))?;
        }

        if self.depth.overflowed() {
            depth::write_overflows(out, look, None, &self.depth)?;
        } else if let Some((scene, reason)) = &self.climax {
            writeln!(out, "\n{}", frames::caption(scene, Some(*reason), handout, look))?;
            drawing.write(out)?;
        }
        damage::write(out, look, &self.damage)
    }
}
