//! A whole event stream, and the questions that tests ask of it.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::Path;
use std::thread;

use nix::sys::personality::{self, Persona};

use super::event::Event;
use super::{Call, Kind, Outcome};

pub struct Trace {
    /// The events of known kinds.
    pub events: Vec<Event>,
    /// How stacklens ran; with `--streams inherit` it holds the program's output.
    pub outcome: Outcome,
}

impl Trace {
    pub fn read(jsonl: &Path, outcome: Outcome) -> Self {
        let mut events: Vec<Event> = fs::read_to_string(jsonl)
            .unwrap()
            .lines()
            .map(|line| serde_json::from_str(line).unwrap_or_else(|why| panic!("{why}: {line}")))
            .collect();
        assert!(events.is_sorted_by(|a, b| a.seq < b.seq), "seq must rise");
        events.retain(|event| !matches!(event.kind, Kind::Other));
        Self { events, outcome }
    }

    /// One process's events in their short form.
    pub fn script(&self, process: u32) -> Vec<String> {
        let own = self.events.iter().filter(|event| event.process == process);
        own.map(|event| event.kind.to_string()).collect()
    }

    /// How the first process ended, as `exit 0` or `exit SIGSEGV`.
    pub fn end(&self) -> String {
        let last = self.events.iter().rfind(|event| event.process == 1);
        last.expect("some event").kind.to_string()
    }

    /// The calls of the first process, up to its first exec.
    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.first_image().filter_map(|event| match &event.kind {
            Kind::Call(call) => Some(call),
            _ => None,
        })
    }

    /// The `nth` call of `function`, counting from 1.
    #[track_caller]
    pub fn call(&self, function: &str, nth: usize) -> &Call {
        let call = self.calls().filter(|call| call.function == function).nth(nth - 1);
        call.unwrap_or_else(|| panic!("no call #{nth} of {function}"))
    }

    /// What `call` returned, if it did and the value is known.
    pub fn result(&self, call: &Call) -> Option<&str> {
        self.first_image().find_map(|event| match &event.kind {
            Kind::Return { id, value, .. } if *id == call.id => value.as_deref(),
            _ => None,
        })
    }

    pub fn counts(&self) -> BTreeMap<String, u64> {
        let mut counts = BTreeMap::new();
        for call in self.calls() {
            *counts.entry(call.function.clone()).or_default() += 1;
        }
        counts
    }

    /// One forest per thread, spelled as `main(a(b b) c)`.
    pub fn forests(&self) -> Vec<String> {
        let mut roots: BTreeMap<_, Vec<&Call>> = BTreeMap::new();
        let mut children: HashMap<u64, Vec<&Call>> = HashMap::new();
        for event in self.first_image() {
            let Kind::Call(call) = &event.kind else { continue };
            match call.parent {
                Some(parent) => children.entry(parent).or_default().push(call),
                None => roots.entry(event.thread).or_default().push(call),
            }
        }
        roots.values().map(|roots| spell(roots, &children)).collect()
    }

    /// Each activation that ended without returning, as `function: cause`, thread by thread.
    pub fn unwinds(&self) -> Vec<String> {
        let mut events: Vec<_> = self.first_image().collect();
        events.sort_by_key(|event| event.thread);
        let spelled = events.iter().filter_map(|event| match &event.kind {
            Kind::Unwind { function, cause, .. } => Some(format!("{function}: {cause}")),
            _ => None,
        });
        spelled.collect()
    }

    /// Fails unless each activation, in any process, ends exactly once and under its own name.
    #[track_caller]
    pub fn assert_balanced(&self) {
        let mut live = BTreeMap::new();
        for event in &self.events {
            match &event.kind {
                Kind::Call(call) => {
                    let twin = live.insert((event.process, call.id), &call.function);
                    assert_eq!(twin, None, "{event:?} reuses an id");
                }
                Kind::Return { id, function, .. } | Kind::Unwind { id, function, .. } => {
                    let ended = live.remove(&(event.process, *id));
                    assert_eq!(ended, Some(function), "{event:?} has no call");
                }
                _ => {}
            }
        }
        assert!(live.is_empty(), "never ended: {:?}", live.last_key_value());
    }

    /// Fails unless this run has the events and the output of an `earlier` one.
    #[track_caller]
    pub fn assert_repeats(&self, earlier: &Self) {
        let (now, before) = (self.fingerprints(), earlier.fingerprints());
        for (index, (now, before)) in now.iter().zip(&before).enumerate() {
            assert_eq!(now, before, "the runs part at event {index}");
        }
        assert_eq!(now.len(), before.len(), "the runs differ in length");
        assert_eq!(self.outcome.stdout, earlier.outcome.stdout);
    }

    /// Every event, thread by thread, without the numbers that depend on scheduling.
    fn fingerprints(&self) -> Vec<String> {
        let addresses_repeat = aslr_can_be_turned_off();
        let mut events: Vec<_> = self.events.iter().collect();
        events.sort_by_key(|event| (event.process, event.thread.unwrap_or(1)));
        let fingerprint = |Event { process, thread, kind, .. }: &Event| {
            let detail = match kind {
                Kind::Call(Call { depth, args, return_address, rsp, rbp, .. }) if addresses_repeat => {
                    format!("{depth} {args:?} {return_address:?} {rsp:?} {rbp:?}")
                }
                Kind::Return { value, .. } if addresses_repeat => format!("{value:?}"),
                _ => String::new(),
            };
            format!("{process} {thread:?} {kind} {detail}")
        };
        events.into_iter().map(fingerprint).collect()
    }

    fn first_image(&self) -> impl Iterator<Item = &Event> {
        let own = self.events.iter().filter(|event| event.process == 1);
        own.take_while(|event| !matches!(event.kind, Kind::Exec { .. }))
    }
}

fn spell(siblings: &[&Call], children: &HashMap<u64, Vec<&Call>>) -> String {
    let spelled = siblings.iter().map(|call| match children.get(&call.id) {
        Some(own) => format!("{}({})", call.function, spell(own, children)),
        None => call.function.clone(),
    });
    spelled.collect::<Vec<_>>().join(" ")
}

/// Containers often forbid it. The setting belongs to a thread, so a spare one can try.
fn aslr_can_be_turned_off() -> bool {
    thread::spawn(|| personality::set(Persona::ADDR_NO_RANDOMIZE).is_ok()).join().unwrap()
}
