//! Finds the recursions of a call graph, and puts the rest in an order in which callees come first.

use super::{
    Doubt, Turn,
    graph::{Choice, Edge, EdgeRole, Graph, Key},
};
use petgraph::{algo::kosaraju_scc, graph::DiGraph};
use rustc_hash::FxHashMap;

/// Each turn that is worked out takes a pass over its recursion, so a tangle of them gets only so many.
const MAX_TURNS: usize = 32;

/// Nodes that can all reach each other, or a single one.
pub(super) struct Component {
    /// Callees come first, by the edges that are [`EdgeRole::Plain`]. Those in one group make only tail calls of each other.
    pub groups: Vec<Vec<usize>>,
    /// The nodes at which the turns of its recursion are counted.
    pub limited: Vec<usize>,
}

/// Marks the recursions of `graph`, and gives its components, callees first.
pub(super) fn order(graph: &mut Graph) -> Vec<Component> {
    mark_unknown_targets(graph);
    let whole = Partition::of(graph);
    let mut components = Vec::new();
    for (number, members) in whole.sets.iter().enumerate() {
        let is_recursive = whole.grows(graph, number);
        let limited: Vec<_> = members.iter().copied().filter(|&it| is_recursive && graph[it].limit.is_some()).collect();
        limited.iter().for_each(|&node| graph[node].is_limited = true);
        if !limited.is_empty() {
            whole.mark(graph, number, EdgeRole::Turn, |graph, _, to| graph[to].is_limited);
        }
        components.push(Component { groups: Vec::new(), limited });
    }
    cut_choices(graph);
    cut_back_edges(graph);
    for group in Partition::of(graph).sets {
        components[whole.set_of[group[0]]].groups.push(group);
    }
    components
}

fn is_choice(graph: &Graph, node: usize) -> bool {
    matches!(graph.get_index(node), Some((Key::OneOf(_), _)))
}

/// Gives a doubt to each node that reaches [`Choice::Unknown`] through choices alone.
fn mark_unknown_targets(graph: &mut Graph) {
    let Some(unknown) = graph.get_index_of(&Key::OneOf(Choice::Unknown)) else { return };
    let mut users: FxHashMap<usize, Vec<usize>> = FxHashMap::default();
    for (from, node) in graph.values().enumerate() {
        let choices = node.edges.iter().filter(|edge| is_choice(graph, edge.to));
        choices.for_each(|edge| users.entry(edge.to).or_default().push(from));
    }
    let mut pending = vec![unknown];
    while let Some(node) = pending.pop() {
        graph[node].doubt = Some(Doubt::Unknown);
        pending.extend(users.remove(&node).unwrap_or_default());
    }
}

/// A cycle through a choice may be no recursion at all, so no path follows a choice round one.
fn cut_choices(graph: &mut Graph) {
    let partition = Partition::of(graph);
    for (number, members) in partition.sets.iter().enumerate() {
        if !partition.grows(graph, number) {
            continue;
        }
        let chooses = |&node: &usize| {
            !is_choice(graph, node) && partition.inner_edges(graph, node).any(|edge| is_choice(graph, edge.to))
        };
        let callers: Vec<_> = members.iter().copied().filter(chooses).collect();
        if let Some(&first) = callers.first() {
            graph[first].recursion =
                Some(Some(partition.subgraph(graph, number).turn(graph, partition.place[first], false)));
        }
        callers.iter().for_each(|&caller| _ = graph[caller].doubt.get_or_insert(Doubt::MayRecurse));
        partition.mark(graph, number, EdgeRole::Cut, |graph, from, _| is_choice(graph, from));
    }
}

/// Cuts each remaining recursion where a search from its first function comes back to one that it is in.
fn cut_back_edges(graph: &mut Graph) {
    let partition = Partition::of(graph);
    for (number, members) in partition.sets.iter().enumerate() {
        if !partition.grows(graph, number) {
            continue;
        }
        let subgraph = partition.subgraph(graph, number);
        let (postorder, mut rank) = (subgraph.postorder(0), vec![0; members.len()]);
        postorder.iter().enumerate().for_each(|(position, &place)| rank[place] = position);
        let is_back_edge = |from: usize, to: usize| rank[partition.place[to]] >= rank[partition.place[from]];
        let mut is_head = vec![false; members.len()];
        for &from in members {
            let back_edges = partition.inner_edges(graph, from).filter(|edge| is_back_edge(from, edge.to));
            back_edges.for_each(|edge| is_head[partition.place[edge.to]] = true);
        }
        for (count, &head) in postorder.iter().rev().filter(|&&place| is_head[place]).enumerate() {
            graph[members[head]].recursion = Some((count < MAX_TURNS).then(|| subgraph.turn(graph, head, true)));
        }
        partition.mark(graph, number, EdgeRole::Cut, |_, from, to| is_back_edge(from, to));
    }
}

/// The strongly connected components by the edges that are [`EdgeRole::Plain`], callees first.
struct Partition {
    /// Each is in the order of its nodes, which is that in which calls from the roots reach them.
    sets: Vec<Vec<usize>>,
    set_of: Vec<usize>,
    /// By node: its index in its set.
    place: Vec<usize>,
}

impl Partition {
    fn of(graph: &Graph) -> Self {
        let mut plain = DiGraph::<(), (), usize>::with_capacity(graph.len(), 0);
        graph.keys().for_each(|_| _ = plain.add_node(()));
        for (from, node) in graph.values().enumerate() {
            plain.extend_with_edges(node.edges.iter().filter(|it| it.role == EdgeRole::Plain).map(|it| (from, it.to)));
        }
        let (mut sets, mut set_of, mut place) = (Vec::new(), vec![0; graph.len()], vec![0; graph.len()]);
        for set in kosaraju_scc(&plain) {
            let mut members: Vec<_> = set.iter().map(|node| node.index()).collect();
            members.sort_unstable();
            for (index, &member) in members.iter().enumerate() {
                (set_of[member], place[member]) = (sets.len(), index);
            }
            sets.push(members);
        }
        Self { sets, set_of, place }
    }

    fn inner_edges<'a>(&'a self, graph: &'a Graph, from: usize) -> impl Iterator<Item = &'a Edge> {
        let is_inner = move |edge: &&Edge| edge.role == EdgeRole::Plain && self.set_of[edge.to] == self.set_of[from];
        graph[from].edges.iter().filter(is_inner)
    }

    /// Whether going round a set takes stack, as a cycle of tail calls does not.
    fn grows(&self, graph: &Graph, set: usize) -> bool {
        self.sets[set].iter().any(|&from| self.inner_edges(graph, from).any(|edge| !edge.is_tail))
    }

    /// Gives `role` to the edges inside a set that `applies` to.
    fn mark(&self, graph: &mut Graph, set: usize, role: EdgeRole, applies: impl Fn(&Graph, usize, usize) -> bool) {
        for &from in &self.sets[set] {
            for index in 0..graph[from].edges.len() {
                let Edge { to, role: old, .. } = graph[from].edges[index];
                if old == EdgeRole::Plain && self.set_of[to] == set && applies(graph, from, to) {
                    graph[from].edges[index].role = role;
                }
            }
        }
    }

    fn subgraph(&self, graph: &Graph, set: usize) -> Subgraph<'_> {
        let (members, mut starts, mut edges) = (&self.sets[set], vec![0], Vec::new());
        for &from in members {
            let bytes = |edge: &Edge| if edge.is_tail { 0 } else { graph[from].frame };
            edges.extend(self.inner_edges(graph, from).map(|edge| (self.place[edge.to], bytes(edge))));
            starts.push(edges.len());
        }
        Subgraph { members, starts, edges }
    }
}

/// One set, packed so that many passes over it stay in the cache. Its nodes go by their places in it.
struct Subgraph<'a> {
    members: &'a [usize],
    /// Where each node's edges start, and where the last one's end.
    starts: Vec<usize>,
    /// Where each leads, and what the caller takes meanwhile.
    edges: Vec<(usize, u64)>,
}

impl Subgraph<'_> {
    fn edges_of(&self, node: usize) -> &[(usize, u64)] {
        &self.edges[self.starts[node]..self.starts[node + 1]]
    }

    /// The order in which a depth-first search from `start` leaves the nodes.
    fn postorder(&self, start: usize) -> Vec<usize> {
        let (mut order, mut is_seen) = (Vec::with_capacity(self.members.len()), vec![false; self.members.len()]);
        let mut path = vec![(start, self.edges_of(start).iter())];
        is_seen[start] = true;
        while let Some((node, edges)) = path.last_mut() {
            match edges.find(|&&(to, _)| !std::mem::replace(&mut is_seen[to], true)) {
                Some(&(to, _)) => path.push((to, self.edges_of(to).iter())),
                None => {
                    order.push(*node);
                    path.pop();
                }
            }
        }
        order
    }

    /// The dearest way from `head` back to it that goes round no other cycle.
    fn turn(&self, graph: &Graph, head: usize, is_certain: bool) -> Turn {
        // By node: the bytes from there to the head, and the next node on the way.
        let mut ways: Vec<Option<(u64, usize)>> = vec![None; self.members.len()];
        for node in self.postorder(head) {
            let through = |&(to, bytes): &(usize, u64)| {
                let rest = if to == head { 0 } else { ways[to]?.0 };
                Some((rest.saturating_add(bytes), to))
            };
            ways[node] = self.edges_of(node).iter().filter_map(through).max();
        }
        let next = |&node: &usize| ways[node].map(|way| way.1).filter(|&next| next != head);
        let nodes = std::iter::successors(Some(head), next).map(|place| self.members[place]);
        let nodes = nodes.filter(|&node| !is_choice(graph, node)).collect();
        Turn { nodes, cycle: Vec::new(), bytes: ways[head].map_or(0, |way| way.0), is_certain }
    }
}
