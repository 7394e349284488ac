//! The probes that only the write log has. They capture nothing, since the log has the machine at each.

use super::PlannedProbe;
use crate::{
    binary::{Function, Image},
    code::{self, Code, is_call},
    run::{Detail, Role},
};

/// A function's marks.
pub fn marks(image: &Image, function: &Function, code: &Code, detail: Detail) -> Vec<PlannedProbe> {
    let (body, address) = (code.body_start(), |index: usize| code.instructions[index].ip());
    let mark = |index, role| PlannedProbe::before(address(index), role, Vec::new());
    let mut marks: Vec<_> =
        code.returns().filter_map(|ret| Some(mark(code.epilogue(ret).next()?, Role::Leaving))).collect();
    if body > 0 {
        // A loop may start right after the prologue. The mark then follows the prologue's last instruction.
        let starts_loop = code.branches().any(|(_, branch)| code::direct_target(branch) == Some(address(body)));
        marks.push(PlannedProbe { instruction: address(body - usize::from(starts_loop)), ..mark(body, Role::Built) });
    }
    if detail >= Detail::Lines {
        marks.extend(line_starts(image, function, code).into_iter().map(|index| mark(index, Role::Line)));
    }
    marks
}

/// Where the line changes, and where a branch enters a line in its middle.
fn line_starts(image: &Image, function: &Function, code: &Code) -> Vec<usize> {
    let mut rows: Vec<_> = function.ranges.iter().flat_map(|range| image.lines_in(range)).collect();
    rows.dedup_by(|row, previous| row.1 == previous.1);
    let targets = code.instructions.iter().filter(|i| !is_call(i)).filter_map(code::direct_target);
    let mut starts: Vec<_> =
        rows.iter().map(|(address, _)| *address).chain(targets).filter_map(|at| code.index_of(at)).collect();
    // In assembly, each instruction of the prologue is a line that its author has written.
    let is_assembly = rows.first().is_some_and(|(_, line)| line.is_assembly());
    let first = if is_assembly { 0 } else { code.body_start() };
    starts.push(first);
    starts.retain(|&index| index >= first && !function.has_library_code_at(image, code.instructions[index].ip()));
    starts.sort_unstable();
    starts.dedup();
    starts
}
