//! Programs that link, store and free at random, against a model of what each line does.

use serde_json::{Value, json};

use super::{object, variable};
use crate::support::{Target, list};

const VARIABLES: [&str; 4] = ["a", "b", "c", "d"];

struct Node {
    key: u32,
    next: Option<usize>,
    is_freed: bool,
}

/// A program, with what it has come to and what each of its lines has stored.
#[derive(Default)]
struct Model {
    nodes: Vec<Node>,
    variables: [Option<usize>; 4],
    lines: Vec<String>,
    /// For each line: its changes, each with the number or the target that it has got.
    changes: Vec<Value>,
}

fn label(node: usize) -> String {
    format!("node#{}", node + 1)
}

impl Model {
    fn generate(seed: u64) -> Self {
        let (mut model, mut random) = (Self::default(), fastrand::Rng::with_seed(seed));
        while model.lines.len() < 60 {
            let (to, from, key) = (random.usize(..4), random.usize(..4), random.u32(..100));
            let (mut way, mut node) = (VARIABLES[from].to_owned(), model.variables[from]);
            let live = |node: Option<usize>| node.filter(|&node| !model.nodes[node].is_freed);
            if let Some(first) = live(node).filter(|&first| random.bool() && model.nodes[first].next != Some(first)) {
                (way, node) = (way + "->next", model.nodes[first].next);
            }
            let name = VARIABLES[to];
            match (random.u8(..8), live(node)) {
                (0 | 1, _) => {
                    model.nodes.push(Node { key: 0, next: None, is_freed: false });
                    model.variables[to] = Some(model.nodes.len() - 1);
                    model.add_pointer(name, "calloc(1, sizeof(struct node))", model.variables[to]);
                }
                (2, _) if way != name => {
                    model.variables[to] = node;
                    model.add_pointer(name, &way, node);
                }
                (3 | 4, Some(node)) => {
                    model.nodes[node].key = key;
                    model.lines.push(format!("{way}->key = {key};"));
                    model.changes.push(json!([[format!("{way}->key"), key.to_string()]]));
                }
                (5 | 6, Some(node)) => {
                    model.nodes[node].next = model.variables[to];
                    model.add_pointer(&format!("{way}->next"), name, model.variables[to]);
                }
                (7, Some(node)) => {
                    model.nodes[node].is_freed = true;
                    model.lines.push(format!("free({way});"));
                    model.changes.push(json!([]));
                }
                _ => {}
            }
        }
        model
    }

    fn add_pointer(&mut self, place: &str, expression: &str, node: Option<usize>) {
        self.lines.push(format!("{place} = {expression};"));
        self.changes.push(json!([[place, node.map_or("0x0".to_owned(), label)]]));
    }

    /// Its statements start at line 5.
    fn source(&self) -> String {
        let start = "#include <stdlib.h>\nstruct node { int key; struct node *next; } *c, *d;\nvoid look(void) {}\n";
        format!("{start}int main(void) {{ struct node *a = 0, *b = 0;\n{}\nlook();\n}}", self.lines.join("\n"))
    }

    /// The nodes that its variables lead to. What a freed node held leads nowhere.
    fn reachable(&self) -> std::collections::BTreeSet<usize> {
        let next = |&node: &usize| self.nodes[node].next.filter(|_| !self.nodes[node].is_freed);
        self.variables.iter().flat_map(|&first| std::iter::successors(first, next).take(self.nodes.len())).collect()
    }
}

#[test]
fn stores_blocks_and_targets_are_those_of_the_model() {
    for seed in 0..6 {
        let model = Model::generate(seed);
        let target = Target::source("graph.c", model.source());
        let events = target.events(&["--detail", "lines"]).into_iter();
        let told = |change: &Value| json!([change["name"], change["target"].get("name").unwrap_or(&change["value"])]);
        let changes = events.filter(|event| event["line"].as_u64() > Some(5)).take(model.lines.len());
        let changes: Vec<Value> = changes.map(|event| list(&event["changed"]).iter().map(told).collect()).collect();
        for ((told, expected), line) in changes.iter().zip(&model.changes).zip(&model.lines) {
            assert_eq!(told, expected, "seed {seed}: {line}");
        }
        assert_eq!(changes.len(), model.lines.len());

        let (report, _) = target.json("frames", &["--at", "call:look"], 0);
        for (name, node) in VARIABLES.into_iter().zip(model.variables) {
            let pointer = if name < "c" { variable(&report, name) } else { object(&report, name) };
            let found = pointer["target"]["name"].as_str().map(|name| name.split(',').next().unwrap().to_owned());
            assert_eq!(found, node.map(label), "seed {seed}: {name}");
            assert_eq!(pointer["target"]["dangling"].as_bool(), node.map(|node| model.nodes[node].is_freed));
        }
        let blocks = list(&report["objects"]).iter().filter(|object| object["region"] == "heap");
        assert_eq!(blocks.count(), model.reachable().len(), "seed {seed}");
        for node in model.reachable() {
            let (block, Node { key, next, is_freed }) = (object(&report, &label(node)), &model.nodes[node]);
            let next = next.filter(|_| !is_freed).map(label);
            assert_eq!(block.get("freed_at").is_some(), *is_freed, "seed {seed}: {block}");
            assert_eq!(block["pointers"][0]["target"]["name"].as_str(), next.as_deref(), "seed {seed}: {block}");
            assert!(*is_freed || block["value"].as_str().unwrap().starts_with(&format!("{{key = {key},")), "{block}");
        }
    }
}
