//! The activation tree with calls that share a path joined and counted. Its size follows the number of
//! different paths, not the length of the run.

use crate::run::{Detail, Event, Kind, Observer, Program, RoutineId};
use rustc_hash::FxHashMap;

/// All the calls along one path.
#[derive(Clone, Debug, Default)]
pub struct Branch {
    /// An index of [`Merged::names`].
    pub name: u32,
    /// How many calls took this very path.
    pub calls: u64,
    /// How many calls were deeper than the limit, below this path.
    pub folded_calls: u64,
    /// An index of [`Merged::branches`].
    pub parent: u32,
    /// The routine and the branch of the last two different children, which most calls repeat.
    recent: [(u32, u32); 2],
}

/// Builds the merged tree of all threads and processes.
pub struct Merged {
    /// Branch 0 stands above the roots. Parents come before their children.
    pub branches: Vec<Branch>,
    /// The functions' names.
    pub names: Vec<String>,
    max_depth: usize,
    name_numbers: FxHashMap<String, u32>,
    name_of_routine: Vec<u32>,
    children: FxHashMap<(u32, u32), u32>,
    /// The current stack's number and branch, and the branch of each other stack.
    current: (u32, u32),
    parked: FxHashMap<u32, u32>,
}

impl Merged {
    /// An empty tree that counts calls deeper than `max_depth` at that depth.
    pub fn new(max_depth: usize) -> Self {
        let (names, name_numbers, name_of_routine, children, parked) = Default::default();
        Self {
            branches: vec![Branch::default()],
            names,
            max_depth,
            name_numbers,
            name_of_routine,
            children,
            current: (0, 0),
            parked,
        }
    }

    /// For each branch: its children in order of first call, and how many calls it and they all stand for.
    pub fn families(&self) -> Vec<(Vec<usize>, u64)> {
        let mut families: Vec<_> =
            self.branches.iter().map(|branch| (Vec::new(), branch.calls + branch.folded_calls)).collect();
        for (index, branch) in self.branches.iter().enumerate().skip(1).rev() {
            families[index].0.reverse();
            let total = families[index].1;
            let (siblings, sum) = &mut families[branch.parent as usize];
            siblings.push(index);
            *sum += total;
        }
        families[0].0.reverse();
        families
    }

    #[cold]
    fn switch_to(&mut self, stack: u32) {
        let (left, branch) = std::mem::replace(&mut self.current, (stack, self.parked.remove(&stack).unwrap_or(0)));
        if branch != 0 {
            self.parked.insert(left, branch);
        }
    }

    /// Routines of one name are one function here, even in different processes.
    fn child(&mut self, parent: u32, routine: RoutineId, program: &Program) -> u32 {
        for routine in &program.routines()[self.name_of_routine.len()..] {
            self.name_of_routine.push(*self.name_numbers.entry(routine.name.clone()).or_insert_with(|| {
                self.names.push(routine.name.clone());
                self.names.len() as u32 - 1
            }));
        }
        let name = self.name_of_routine[routine.0 as usize];
        let child = *self.children.entry((parent, name)).or_insert_with(|| {
            self.branches.push(Branch { name, parent, ..Branch::default() });
            self.branches.len() as u32 - 1
        });
        let recent = &mut self.branches[parent as usize].recent;
        *recent = [(routine.0, child), recent[0]];
        child
    }
}

impl Observer for Merged {
    #[inline(always)]
    fn event(&mut self, event: &Event<'_>) {
        if !matches!(event.kind, Kind::Call | Kind::Return(_) | Kind::Unwind(_)) {
            return;
        }
        if self.current.0 != event.stack.number {
            self.switch_to(event.stack.number);
        }
        let (at, too_deep) = (self.current.1, event.stack.depth() > self.max_depth);
        let branch = &mut self.branches[at as usize];
        match (event.kind, event.stack.top()) {
            (Kind::Call, _) if too_deep => branch.folded_calls += 1,
            (Kind::Call, Some(top)) => {
                let known = branch
                    .recent
                    .iter()
                    .find(|&&(routine, child)| routine == top.routine.0 && child != 0)
                    .map(|&(_, child)| child);
                self.current.1 = known.unwrap_or_else(|| self.child(at, top.routine, event.program));
                self.branches[self.current.1 as usize].calls += u64::from(!top.inherited);
            }
            _ if too_deep => {}
            _ => self.current.1 = branch.parent,
        }
    }

    fn needs(&self) -> Option<Detail> {
        Some(Detail::Calls)
    }
}
