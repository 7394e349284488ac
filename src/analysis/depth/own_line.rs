//! The last line of the user's own code in a path: the one that they can change.

use super::path::Path;
use crate::binary::{Line, RuntimeAddr};
use rustc_hash::FxHashSet;

/// A line outside system headers and libraries.
#[derive(Clone, PartialEq, Eq)]
pub struct OwnLine {
    /// Its function, which may have been inlined.
    pub function: String,
    /// Where that has got to, or else where it is declared.
    pub line: Line,
}

impl Path<'_> {
    /// The newest own line in the frames before the index `end`.
    pub(super) fn own_line_before(&self, end: usize) -> Option<OwnLine> {
        let mut seen = FxHashSet::default();
        let with_code = (0..end).rev().filter(|&index| self.kind(index).code.is_some());
        let mut distinct = with_code.filter(|&index| seen.insert((self.kind_of[index], self.entries.at(index).pc)));
        distinct.find_map(|index| self.own_line(index, self.entries.at(index).pc))
    }

    pub(super) fn own_line(&self, index: usize, pc: RuntimeAddr) -> Option<OwnLine> {
        let (image, function) = self.kind(index).code.as_ref()?;
        let at = self.modules.locate(pc).map(|(_, at)| at);
        // Each function has got to the line that calls the next.
        let mut line = at.and_then(|at| image.line_at(at));
        let calls: Vec<_> = at.into_iter().flat_map(|at| function.body(image).inlined_at(at)).collect();
        for call in calls.into_iter().rev() {
            if let (true, Some(line)) = (call.own, line) {
                return Some(OwnLine { function: call.name.clone(), line });
            }
            line = call.called_at.clone();
        }
        let line = line.or_else(|| function.declared.clone()).filter(|line| function.own && line.number > 0)?;
        Some(OwnLine { function: function.name.clone(), line })
    }
}
