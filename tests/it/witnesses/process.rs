//! Holds the replay against the live process, whenever that is stopped for a signal or after writing output.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use iced_x86::{Decoder, DecoderOptions, FlowControl};
use stacklens::binary::register::Register;
use stacklens::binary::{Catalog, Files, RuntimeAddr};
use stacklens::process::Launch;
use stacklens::run::{
    Content, Detail, Event, Kind, LOGGED_FLAGS, Machine, Observer, Op, Record, Replay, Sink, Snapshot,
};
use stacklens::tracer::{self, Options, Summary};
use stacklens::unwind::Memory;

use crate::support::Target;

/// What stands for each byte of an environment variable's value.
const WITHHELD: u8 = b'*';
const PATIENCE: Duration = Duration::from_secs(120);

/// What has been compared.
#[derive(Debug, Default)]
pub struct Comparison {
    pub summary: Summary,
    pub output: String,
    /// The thread of the latest stop.
    thread: u32,
    /// The stops at which memory was compared, and those at which registers were too.
    pub stops: usize,
    pub stops_with_registers: usize,
    /// The most bytes of the stack, the heap and the globals that the replay did not know at one stop.
    pub max_unknown_bytes: usize,
    differences: Vec<Difference>,
}

#[derive(Debug)]
struct Difference {
    /// The thread that had stopped.
    thread: u32,
    address: Option<u64>,
    text: String,
}

#[derive(Default)]
struct Witness {
    comparison: Comparison,
    /// The registers of the stopped thread, while the event that shows its machine is awaited.
    stopped: Option<Snapshot>,
    /// The last traced instruction of each thread.
    last_pc: HashMap<u32, u64>,
}

/// The process's folder in `/proc`. It is the only child of this thread.
fn proc_folder() -> String {
    format!("/proc/{}", fs::read_to_string("/proc/thread-self/children").unwrap().trim())
}

fn read(memory: &File, range: Range<u64>) -> Vec<u8> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    let length = memory.read_at(&mut bytes, range.start).unwrap_or(0);
    bytes.truncate(length);
    bytes
}

impl Comparison {
    fn compare_memory(&mut self, machine: &Machine, memory: &File) {
        let executable = fs::read_link(proc_folder() + "/exe").unwrap_or_default();
        let mut unknown = 0;
        for line in fs::read_to_string(proc_folder() + "/maps").unwrap().lines() {
            let fields: Vec<_> = line.split_whitespace().collect();
            let (start, end) = fields[0].split_once('-').unwrap();
            let [start, end] = [start, end].map(|address| u64::from_str_radix(address, 16).unwrap());
            let name = fields.get(5).copied().unwrap_or_default();
            if fields[1].starts_with("rw") && fields[1].ends_with('p') {
                let is_required = ["[stack]", "[heap]", executable.to_str().unwrap()].contains(&name);
                let skipped = self.compare_area(machine, start, &read(memory, start..end), is_required);
                unknown += if is_required { skipped } else { 0 };
            }
        }
        self.stops += 1;
        self.max_unknown_bytes = self.max_unknown_bytes.max(unknown);
    }

    /// Gives how many bytes the replay does not know. Most of the libraries' data is unknown, so that is sampled.
    fn compare_area(&mut self, machine: &Machine, start: u64, real: &[u8], is_required: bool) -> usize {
        let (mut replayed, mut offset, mut unknown) = (vec![0; real.len()], 0, 0);
        while offset < real.len() {
            let known = offset..offset + machine.read(start + offset as u64, &mut replayed[offset..]);
            if replayed[known.clone()] != real[known.clone()]
                && let Some(at) = known.clone().find(|&at| ![real[at], WITHHELD].contains(&replayed[at]))
            {
                let (address, shown) = (start + at as u64, at..known.end.min(at + 8));
                let (replayed, real, after) = (&replayed[shown.clone()], &real[shown], self.output.lines().last());
                let text = format!("{address:#x} has {real:x?}, not {replayed:x?}, after {after:?}");
                self.differences.push(Difference { thread: self.thread, address: Some(address), text });
            }
            let gap = if is_required { 1 } else { 128 };
            unknown += usize::from(known.end < real.len()) * gap;
            offset = known.end + gap;
        }
        unknown
    }

    fn compare_registers(&mut self, machine: &Machine, real: &Snapshot) {
        let flags = LOGGED_FLAGS.iter().fold(0, |mask, (bit, _)| mask | 1 << bit);
        let mut compare = |name: String, replayed: Option<u128>, actual: Option<u128>| {
            if replayed != actual {
                let pc = real.registers.pc();
                let text = format!("{name} is {actual:x?}, not {replayed:x?}, at {pc:#x}");
                self.differences.push(Difference { thread: self.thread, address: None, text });
            }
        };
        for register in (0..16).map(Register) {
            let [replayed, actual] = [&machine.registers, &real.registers].map(|all| all.get(register).map(u128::from));
            compare(format!("{register:?}"), replayed, actual);
        }
        let is_shown = |value: u128| !value.to_le_bytes().windows(3).any(|bytes| bytes == [WITHHELD; 3]);
        for (number, replayed) in machine.xmm.iter().enumerate().filter(|(_, value)| value.is_some_and(is_shown)) {
            compare(format!("xmm{number}"), *replayed, real.xmm.get(number).copied());
        }
        compare(
            "rflags".into(),
            machine.flags.bits().map(|bits| (bits & flags).into()),
            Some((real.flags & flags).into()),
        );
        self.stops_with_registers += 1;
    }
}

struct Shared<'a>(&'a RefCell<Witness>);

impl Observer for Shared<'_> {
    fn event(&mut self, event: &Event<'_>) {
        let witness = &mut *self.0.borrow_mut();
        match (event.kind, event.machine) {
            (Kind::Output { text, .. }, _) => witness.comparison.output += text,
            (Kind::Instruction { pc: RuntimeAddr(pc) }, Some(machine)) if event.process == 1 => {
                let Some(real) = witness.stopped.take() else {
                    witness.last_pc.insert(event.thread, pc);
                    return;
                };
                // Once the main thread has ended, the process has no memory under its id.
                let Ok(memory) = File::open(proc_folder() + "/mem") else { return };
                witness.comparison.thread = event.thread;
                witness.comparison.compare_memory(machine, &memory);
                // Registers are logged only in traced code, so the thread must not have left that.
                let stays = |last: u64| {
                    let code = read(&memory, last..last + 15);
                    let instruction = Decoder::with_ip(64, &code, last, DecoderOptions::NONE).decode();
                    let goes_on =
                        matches!(instruction.flow_control(), FlowControl::Next | FlowControl::ConditionalBranch);
                    goes_on && instruction.next_ip() == pc || instruction.near_branch_target() == pc
                };
                if witness.last_pc.remove(&event.thread).is_some_and(stays) {
                    witness.comparison.compare_registers(machine, &real);
                }
            }
            _ => {}
        }
    }
}

/// Holds the log back until the next record, so that the program spends its time running and is interrupted there.
struct Interposer<'a> {
    replay: Replay<'a, Shared<'a>>,
    witness: &'a RefCell<Witness>,
    held: Vec<(u32, Vec<u64>)>,
}

impl Sink for Interposer<'_> {
    fn record(&mut self, record: Record) {
        if !matches!(record, Record::Probes { .. }) {
            self.held.drain(..).for_each(|(thread, words)| self.replay.hits(thread, &words));
        }
        // Another thread's system call may have written memory already, and be logged only when it returns.
        if let Record::Memory { thread, start, content: Content::Written(bytes) } = &record {
            let written = *start..start + bytes.len() as u64;
            let is_explained =
                |it: &Difference| it.thread != *thread && it.address.is_some_and(|at| written.contains(&at));
            self.witness.borrow_mut().comparison.differences.retain(|difference| !is_explained(difference));
        }
        if let Record::Registers { thread, snapshot } = &record {
            // An instruction that does nothing shows the machine as the log alone has left it.
            let ops = vec![Op::Instruction { address: snapshot.registers.pc().0, is_watched: false }];
            self.witness.borrow_mut().stopped = Some(snapshot.clone());
            self.replay.record(Record::Fragment { thread: *thread, ops, words: Vec::new() });
            self.witness.borrow_mut().stopped = None;
        }
        self.replay.record(record);
    }

    fn hits(&mut self, thread: u32, words: &[u64]) {
        self.held.push((thread, words.into()));
    }

    fn is_done(&self) -> bool {
        false
    }
}

/// Runs `target` with the log, and fails if the replay has a wrong byte or register at any stop.
#[track_caller]
pub fn assert_replay_agrees(target: &Target, arguments: &[&str], options: Options) -> Comparison {
    let arguments = [target.path.as_os_str()].into_iter().chain(arguments.iter().map(AsRef::as_ref)).map(Into::into);
    let launch = Launch {
        path: target.path.clone(),
        arguments: arguments.collect(),
        stack_limit: Some(1 << 20),
        ..Launch::default()
    };
    let options = Options { detail: Detail::Instructions, ..options };
    let (stopper, (_running, ended)) = (options.stopper.clone(), mpsc::channel::<()>());
    thread::spawn(move || (ended.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout)).then(|| stopper.stop()));

    let (catalog, witness) = (Catalog::new(Files::on_disk()), RefCell::default());
    let mut observer = Shared(&witness);
    let replay = Replay::new(&catalog, options.detail, &mut observer);
    let summary =
        tracer::trace(&launch, &options, &catalog, &mut Interposer { replay, witness: &witness, held: vec![] });
    let comparison = Comparison { summary: summary.unwrap(), ..witness.take().comparison };
    assert!(!options.stopper.is_stopped(), "it hangs: {comparison:?}");
    let differences: Vec<_> = comparison.differences.iter().take(12).map(|difference| &difference.text).collect();
    assert!(differences.is_empty(), "{differences:#?}");
    comparison
}
