//! The longest path from each node of a call graph, in one pass over its edges.

use super::{
    cycles::Component,
    graph::{EdgeRole, Graph, Key},
};

/// What a node takes while it makes a call, and what it takes besides when it makes none.
pub(super) type Sizes<'a> = &'a dyn Fn(usize) -> (u64, u64);

/// The most bytes on some way from a node.
#[derive(Clone, Copy, Default)]
struct Way {
    bytes: u64,
    /// What the node itself adds.
    own: u64,
    next: Option<usize>,
}

/// The longest paths for one choice of sizes.
pub(super) struct Longest<'a> {
    graph: &'a Graph,
    components: &'a [Component],
    component_of: Vec<usize>,
    /// By node: the longest way that starts no further turn of its recursion.
    out: Vec<Way>,
    /// The longest way to the start of one.
    round: Vec<Option<Way>>,
    /// The longer of the two, with all the turns that follow the second.
    total: Vec<u64>,
}

/// A node on a path, with what it adds each time, and how often it is there.
pub(super) struct Visit {
    pub node: usize,
    pub bytes: u64,
    pub times: u64,
    /// It is one of several that a pointer may lead to.
    pub is_chosen: bool,
}

impl<'a> Longest<'a> {
    pub fn find(graph: &'a Graph, components: &'a [Component], sizes: Sizes<'_>) -> Self {
        let nodes = graph.len();
        let (component_of, out, round, total) =
            (vec![usize::MAX; nodes], vec![Way::default(); nodes], vec![None; nodes], vec![0; nodes]);
        let mut longest = Self { graph, components, component_of, out, round, total };
        for (number, component) in components.iter().enumerate() {
            component.groups.iter().flatten().for_each(|&node| longest.component_of[node] = number);
            component.groups.iter().for_each(|group| longest.settle(group, sizes));
            let turns = longest.last_turn(component).map(|(bytes, _)| bytes);
            for &node in component.groups.iter().flatten() {
                let before = if graph[node].is_limited { Some(0) } else { longest.round[node].map(|way| way.bytes) };
                let through_turns = before.zip(turns).map(|(before, turns)| before.saturating_add(turns));
                longest.total[node] = longest.out[node].bytes.max(through_turns.unwrap_or(0));
            }
        }
        longest
    }

    /// The most bytes that a call of `node` takes.
    pub fn bytes(&self, node: usize) -> u64 {
        self.total[node]
    }

    fn settle(&mut self, group: &[usize], sizes: Sizes<'_>) {
        let is_longer = |way: &Way, other: Option<Way>| other.is_none_or(|other| way.bytes > other.bytes);
        for &node in group {
            let (frame, red_zone) = sizes(node);
            let own = frame.saturating_add(red_zone);
            let (mut out, mut round) = (Way { bytes: own, own, next: None }, None);
            for edge in &self.graph[node].edges {
                let own = if edge.is_tail { 0 } else { frame };
                let way = |rest: u64| Way { bytes: own.saturating_add(rest), own, next: Some(edge.to) };
                let is_inner = self.component_of[edge.to] == self.component_of[node];
                let (to_out, to_round) = match edge.role {
                    EdgeRole::Cut => continue,
                    EdgeRole::Turn => (None, Some(0)),
                    EdgeRole::Plain if group.binary_search(&edge.to).is_ok() => continue,
                    EdgeRole::Plain if is_inner => {
                        (Some(self.out[edge.to].bytes), self.round[edge.to].map(|it| it.bytes))
                    }
                    EdgeRole::Plain => (Some(self.total[edge.to]), None),
                };
                out = to_out.map(way).filter(|way| is_longer(way, Some(out))).unwrap_or(out);
                round = to_round.map(way).filter(|way| is_longer(way, round)).or(round);
            }
            (self.out[node], self.round[node]) = (out, round);
        }
        // Tail calls lead from any of a group to any other, and cost nothing.
        let via = |best: usize, bytes: u64| Way { bytes, own: 0, next: Some(best) };
        if let Some(&best) = group.iter().max_by_key(|&&node| self.out[node].bytes) {
            let way = via(best, self.out[best].bytes);
            group.iter().filter(|&&node| node != best).for_each(|&node| self.out[node] = way);
        }
        if let Some((bytes, best)) = group.iter().filter_map(|&node| Some((self.round[node]?.bytes, node))).max() {
            group.iter().filter(|&&node| node != best).for_each(|&node| self.round[node] = Some(via(best, bytes)));
        }
    }

    /// What all the turns of a recursion take with the way out of the last one, and the node at which that starts.
    fn last_turn(&self, component: &Component) -> Option<(u64, usize)> {
        let turn = |node: usize| self.round[node].map_or(0, |way| way.bytes);
        let all = component.limited.iter().map(|&node| u128::from(turn(node)) * u128::from(self.limit(node)));
        let all = all.fold(0, u128::saturating_add);
        let ending_in = |&node: &usize| {
            let bytes = (all - u128::from(turn(node))).saturating_add(self.out[node].bytes.into());
            (u64::try_from(bytes).unwrap_or(u64::MAX), node)
        };
        component.limited.iter().map(ending_in).max()
    }

    fn limit(&self, node: usize) -> u64 {
        self.graph[node].limit.unwrap_or(1).max(1)
    }

    /// The longest path from `root`, without its choices.
    pub fn path(&self, root: usize) -> Vec<Visit> {
        let (mut path, mut next, mut entered) = (Vec::new(), Some(root), None);
        // The frames of the last turn that was listed, which the way out of a recursion goes through again.
        let mut last_turn = 0..0;
        while let Some(mut node) = next {
            let number = self.component_of[node];
            let is_new = entered.replace(number) != Some(number);
            if is_new && self.total[node] > self.out[node].bytes {
                let component = &self.components[number];
                if !self.graph[node].is_limited {
                    self.push_turn(node, 1, &mut path);
                }
                node = self.last_turn(component).map_or(node, |(_, last)| last);
                for &head in &component.limited {
                    let before = path.len();
                    self.push_turn(head, self.limit(head) - u64::from(head == node), &mut path);
                    last_turn = if head == node { before..path.len() } else { last_turn };
                }
            }
            let bytes = self.out[node].own;
            match last_turn.next().map(|index| &mut path[index]).filter(|it| (it.node, it.bytes) == (node, bytes)) {
                Some(repeated) => repeated.times += 1,
                None => path.push(Visit { node, bytes, times: 1, is_chosen: false }),
            }
            next = self.out[node].next;
        }
        for index in 1..path.len() {
            path[index].is_chosen = matches!(self.graph.get_index(path[index - 1].node), Some((Key::OneOf(_), _)));
        }
        let is_shown = |visit: &Visit| match self.graph.get_index(visit.node) {
            Some((Key::OneOf(_), _)) => false,
            Some((Key::Given(_), _)) if visit.bytes == 0 => false,
            _ => visit.times > 0,
        };
        path.retain(is_shown);
        path
    }

    /// Adds the way from `start` to where the next turn begins.
    fn push_turn(&self, start: usize, times: u64, path: &mut Vec<Visit>) {
        let mut node = start;
        while let Some(way) = self.round[node] {
            path.push(Visit { node, bytes: way.own, times, is_chosen: false });
            let Some(next) = way.next.filter(|&next| !self.graph[next].is_limited) else { break };
            node = next;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Longest;
    use crate::{
        analysis::bound::{
            cycles,
            graph::{Edge, EdgeRole, Graph, Key, Node},
        },
        binary::FileAddr,
    };

    const NODES: usize = 6;

    /// The deepest stack from node 0 after so many `calls`, by trying every one. A state counts entries of `limited`.
    fn deepest(graph: &Graph, limited: usize, calls: usize) -> u64 {
        let mut states = std::collections::BTreeMap::from([((0, u64::from(limited == 0)), 0)]);
        for _ in 0..calls {
            for ((node, entries), above) in states.clone() {
                for edge in &graph[node].edges {
                    let entries = entries + u64::from(edge.to == limited);
                    if Some(entries) <= graph[limited].limit {
                        let known = states.entry((edge.to, entries)).or_default();
                        *known = (above + if edge.is_tail { 0 } else { graph[node].frame }).max(*known);
                    }
                }
            }
        }
        states.iter().map(|(&(node, _), above)| above + graph[node].frame + graph[node].red_zone).max().unwrap()
    }

    #[test]
    fn the_longest_path_is_the_deepest_stack_or_else_there_is_none() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut closed = 0;
        for _ in 0..1000 {
            let mut graph = Graph::default();
            for number in 0..NODES as u64 {
                let edge = |_| Edge { to: random.usize(..NODES), is_tail: random.bool(), role: EdgeRole::Plain };
                let edges = (0..number % 2 + 1).map(edge).collect();
                let (frame, red_zone) = (random.u64(8..100), random.u64(..9));
                graph.insert(Key::Function(FileAddr(number)), Node { frame, red_zone, edges, ..Node::default() });
            }
            let limited = random.usize(..NODES);
            graph[limited].limit = Some(random.u64(1..4));
            let (expected, later) = (deepest(&graph, limited, 30), deepest(&graph, limited, 60));
            let components = cycles::order(&mut graph);
            let longest = Longest::find(&graph, &components, &|node| (graph[node].frame, graph[node].red_zone));
            assert_eq!(longest.path(0).iter().map(|visit| visit.bytes * visit.times).sum::<u64>(), longest.bytes(0));
            if graph.values().all(|node| node.recursion.is_none()) {
                assert_eq!([longest.bytes(0), later], [expected; 2]);
                closed += 1;
            } else {
                assert!(longest.bytes(0) <= later);
            }
        }
        assert!(closed > 100);
    }
}
