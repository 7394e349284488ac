//! One plain sentence for each step, about what the thread has just done.

use super::{
    State, Tables,
    addresses::{register, shortener},
    nodes::Nodes,
};
use crate::{
    analysis::{
        depth, label,
        scene::{Phase, Scene},
        steps::{Change, Listed, Transfer},
    },
    binary::register::{RAX, RIP, RSP, Register},
    code::{FlowControl, Mnemonic},
    report::{
        events,
        wording::Wording,
        words::{counted, grouped, listed},
    },
    run::{Cause, Origin, Signal, Status, Stream, signal_name},
    unwind::Registers,
    value::Value,
};
use rustc_hash::FxHashMap;

const MAX_CHANGES: usize = 3;

/// An instruction that a thread was about to run.
struct Pending {
    listed: Listed,
    registers: Registers,
    transfer: Option<Transfer>,
    stores_at: Option<u64>,
}

/// Remembers what each thread did last.
#[derive(Default)]
pub(super) struct Sentences {
    /// By machine stack and depth: an activation and its last line.
    lines: FxHashMap<(u32, usize), (u64, u32)>,
    /// By thread: what it has written since its last step by line.
    printed: FxHashMap<u32, String>,
    pending: FxHashMap<u32, Pending>,
}

/// What a call, a return, a signal or a stop means. `frame` sums up the top activation's frame, if it has one.
pub(super) fn phase(scene: &Scene, nodes: &Nodes, frame: Option<&str>) -> String {
    let (top, caller) = (nodes.label(scene, 0).unwrap_or("untraced code"), nodes.label(scene, 1));
    let activation = scene.stack.top();
    let returns_to = activation.and_then(|top| scene.machine.modules.function_at(top.call_site()));
    let caller_or_library = caller.filter(|_| returns_to.is_some()).unwrap_or("library code");
    match (scene.phase, activation.map(|top| top.origin)) {
        (Phase::Called, Some(Origin::TailCall)) => {
            format!("{} jumped to {top}: a tail call, which pushes no return address.", caller.unwrap_or("Its caller"))
        }
        (Phase::Called, Some(Origin::Signal(number))) => {
            format!("The kernel started {top} to handle {}.", signal_name(number.into()))
        }
        (Phase::Called, _) => {
            let frame = frame.map(|frame| format!(", whose frame now takes {frame}")).unwrap_or_default();
            format!("{} called {top}{frame}.", caller.filter(|_| returns_to.is_some()).unwrap_or("Library code"))
        }
        (Phase::Returning, origin) => {
            let result = match &scene.result {
                Some(result) if result.is_known() => format!(" {}", brief(scene, result)),
                _ => String::new(),
            };
            match (origin, caller) {
                (Some(Origin::TailCall), Some(caller)) => format!("{top} returns{result}, for {caller} too."),
                _ => format!("{top} returns{result} to {caller_or_library}, and gives up its frame."),
            }
        }
        (Phase::Interrupted(signal), _) => interruption(scene, top, &signal),
        (Phase::Ended(Cause::Stopped) | Phase::Frozen, _) => format!("stacklens stopped the program here, in {top}."),
        (Phase::Ended(_) | Phase::Running, _) => format!("The program was killed here, in {top}."),
    }
}

fn brief(scene: &Scene, value: &Value) -> String {
    Wording::new(&shortener(scene)).brief(value)
}

fn word(scene: &Scene, word: u64) -> String {
    Wording::new(&shortener(scene)).word(word)
}

fn interruption(scene: &Scene, top: &str, signal: &Signal) -> String {
    let name = signal_name(signal.number);
    match signal.fault_address() {
        _ if !signal.is_crash() => format!("{name} interrupted {top}."),
        _ if scene.stack.top().is_some_and(|top| top.hijacked) => {
            format!("{name}: {top} could not return, because its return address was overwritten.")
        }
        _ if depth::ran_off(signal, &scene.bounds, &scene.machine) => {
            let (depth, bytes) = (grouped(scene.stack.depth() as u64), scene.bounds.end - scene.bounds.start);
            format!("{name}: the stack overflowed its {} in {top}, {depth} calls deep.", counted(bytes, "byte"))
        }
        Some(address) => format!("{name} in {top}, at address {address:#x}."),
        None => format!("{name} in {top}."),
    }
}

pub(super) fn unwind(label: &str, cause: Cause) -> String {
    format!("{label} ended without returning ({}); its frame is drawn as it was last seen.", cause.name())
}

/// For a call whose prologue was never seen to end.
pub(super) fn unbuilt(label: &str) -> String {
    format!("{label} was called; its frame was not seen complete.")
}

pub(super) fn output(stream: Stream, text: &str) -> String {
    format!("The program wrote {} to {}.", quoted(text), events::stream(stream))
}

fn quoted(output: &str) -> String {
    format!("“{}”", label::cut(output.trim_end().replace('\n', " ↵ ")))
}

pub(super) fn fork(parent: u32) -> String {
    format!("Process {parent} forked this one.")
}

pub(super) fn exec(path: &str) -> String {
    format!("The process became {path}.")
}

pub(super) fn exit(status: Status) -> String {
    match status {
        Status::Code(code) => format!("The process exited with status {code}."),
        other => format!("The process was {}.", events::status(other)),
    }
}

impl Sentences {
    /// Keeps what the thread has written for the sentence of its next line.
    pub fn note_output(&mut self, thread: u32, text: &str) {
        const ENOUGH: usize = 200;
        let printed = self.printed.entry(thread).or_default();
        printed.extend(text.chars().take(ENOUGH.saturating_sub(printed.len())));
    }

    /// The thread will not go straight on from its last instruction.
    pub fn interrupt(&mut self, thread: u32) {
        self.pending.remove(&thread);
    }

    /// The top activation, named `top`, is about to run line `number`.
    pub fn line(&mut self, scene: &Scene, top: &str, number: u32, changes: &[Change]) -> String {
        let id = scene.stack.top().map_or(0, |top| top.id);
        let last = self.lines.insert((scene.stack.number, scene.stack.depth()), (id, number));
        let printed = self.printed.remove(&scene.thread);
        let Some((_, last)) = last.filter(|(last_id, _)| *last_id == id) else {
            return format!("{top} is about to run line {number}.");
        };
        let set = |change: &Change| format!("set {} to {}", change.name, brief(scene, &change.after));
        let mut deeds: Vec<_> = changes.iter().take(MAX_CHANGES).map(set).collect();
        deeds.extend((changes.len() > MAX_CHANGES).then(|| format!("changed {} more", changes.len() - MAX_CHANGES)));
        deeds.extend(printed.map(|text| format!("printed {}", quoted(&text))));
        if deeds.is_empty() {
            format!("Line {last} ran, and line {number} is next.")
        } else {
            format!("Line {last} {}; line {number} is next.", listed(deeds))
        }
    }

    /// The thread is about to run `next`, and looks like `state`.
    pub fn instruction(&mut self, scene: &Scene, next: &Listed, tables: &Tables, state: &State) -> String {
        let machine = &scene.machine;
        let pending = Pending {
            listed: next.clone(),
            registers: machine.registers,
            transfer: next.transfer(machine),
            stores_at: next.stores_at(machine),
        };
        let deed = self.pending.insert(scene.thread, pending).and_then(|done| done.deed(scene, tables, state));
        deed.unwrap_or_else(|| format!("{} is about to run.", next.text))
    }
}

impl Pending {
    /// What it did, unless other code has run since.
    fn deed(&self, scene: &Scene, tables: &Tables, state: &State) -> Option<String> {
        let (Listed { text, instruction, .. }, before, after) = (&self.listed, self.registers, scene.machine.registers);
        let went_on = after.pc() == before.pc() + instruction.len() as u64;
        let moved = after.rsp().wrapping_sub(before.rsp()) as i64;
        let rsp = format!("rsp {} by {}", if moved < 0 { "fell" } else { "rose" }, moved.unsigned_abs());
        let moving = self.transfer.and_then(|transfer| transfer.word);
        let what = moving.map_or("a word".to_owned(), |moving| word(scene, moving));
        Some(match (instruction.mnemonic(), instruction.flow_control()) {
            (Mnemonic::Call, _) if moved == -8 => format!("{text} pushed the return address {what}, and {rsp}."),
            (Mnemonic::Call, _) if went_on && moved == 0 => {
                format!("{text} ran at full speed and came back, with {} in rax.", register(scene, after.get(RAX)?))
            }
            (Mnemonic::Ret, _) if moving == Some(after.pc().0) => {
                format!("ret popped the return address {what}, and {rsp}.")
            }
            (_, FlowControl::ConditionalBranch) => {
                format!("{text} {}.", if went_on { "did not jump" } else { "jumped" })
            }
            (_, FlowControl::UnconditionalBranch | FlowControl::IndirectBranch) if moved == 0 => {
                format!("{text} jumped.")
            }
            _ if !went_on => return None,
            (Mnemonic::Push, _) => format!("{text} put {what} on the stack, and {rsp}."),
            (Mnemonic::Pop, _) => format!("{text} took {what} off the stack, and {rsp}."),
            (Mnemonic::Leave, _) => format!("leave dropped the frame and popped {what} into rbp; {rsp}."),
            _ if moved != 0 => format!("{text} {} the frame: {rsp}.", if moved < 0 { "grew" } else { "shrank" }),
            (Mnemonic::Cmp | Mnemonic::Test, _) => format!("{text} compared its operands and set the flags."),
            _ => format!("{text} {}.", self.effect(scene, tables, state)),
        })
    }

    fn effect(&self, scene: &Scene, tables: &Tables, state: &State) -> String {
        if let Some(address) = self.stores_at {
            return match tables.slots_of(state.stack).find(|slot| slot.holds(address)) {
                Some(slot) if slot.known => {
                    let name = slot.name.clone().unwrap_or_else(|| format!("the slot at {}", slot.offset));
                    format!("set {name} to {}", label::cut(slot.value.clone()))
                }
                _ => format!("wrote to memory at {}", word(scene, address)),
            };
        }
        let (after, named) = (scene.machine.registers, Register::from_operand(self.listed.instruction.op0_register()));
        let is_set = |&r: &Register| r != RSP && (Some(r) == named || after.get(r) != self.registers.get(r));
        let set = (0..RIP.0)
            .map(Register)
            .filter(is_set)
            .filter_map(|r| Some(format!("{r} to {}", register(scene, after.get(r)?))));
        match (set.collect::<Vec<_>>(), named) {
            (set, _) if !set.is_empty() => format!("set {}", listed(set)),
            (_, Some(vector)) => format!("used {vector}"),
            _ => "ran".to_owned(),
        }
    }
}
