//! What each record does: to threads, processes, their files and their memory.

use super::{Cursor, Interruption, Process, Replay, Thread, index};
use crate::{
    binary::{Modules, RuntimeAddr},
    run::{Activation, Cause, ControlStack, Kind, Machine, Observer, Op, Record, Role, Status, Stream},
};
use std::{ops::Range, rc::Rc};

impl<O: Observer> Replay<'_, O> {
    /// A record that names an unknown thread or process is dropped: only a forged recording has one.
    pub(super) fn apply(&mut self, mut record: Record) -> Option<()> {
        confine(&mut record);
        match record {
            Record::Thread { process, stack, forked_from } => self.start_thread(process, stack, forked_from)?,
            Record::Exec { thread, path, stack } => self.cursor(thread)?.exec(&path, stack),
            Record::Modules { process, mappings } => {
                let process = self.processes.get_mut(index(process))?;
                process.modules = process.modules.updated(&self.catalog, mappings);
            }
            Record::Probes { process, mut probes } => {
                let modules = &self.processes.get(index(process))?.modules;
                for probe in &mut probes {
                    if let Role::Run(ops) = &mut probe.role {
                        mark_watched(ops, modules, self.observer);
                    }
                }
                self.program.add(modules, probes, self.detail)
            }
            Record::Snapshot { thread, snapshot } => self.cursor(thread)?.snapshot(snapshot),
            Record::Registers { thread, snapshot } => {
                let cursor = self.cursor(thread)?;
                cursor.thread.machine.set_registers(&snapshot);
                cursor.thread.fresh = cursor.thread.machine.is_logged;
            }
            Record::LogBegins { thread } => self.cursor(thread)?.process.memory.set(Some(Rc::default())),
            Record::LogEnds { thread, cutoff } => {
                self.cutoff.get_or_insert((cutoff, self.counts.events));
                let mut cursor = self.cursor(thread)?;
                cursor.thread.machine = Machine::default();
                cursor.emit(Kind::LogEnds(cutoff));
            }
            Record::SharesMemory { thread, with } => {
                let memory = self.cursor(with)?.process.memory.clone();
                let process = self.threads.get(index(thread))?.process;
                self.processes.get_mut(index(process))?.memory = memory;
            }
            Record::Memory { thread, start, content } => self.cursor(thread)?.change_memory(start, content)?,
            Record::Fragment { thread, mut ops, words } => {
                let modules = self.cursor(thread)?.process.modules.clone();
                mark_watched(&mut ops, &modules, self.observer);
                let script = self.program.script(&ops, self.detail);
                let mut cursor = self.cursor(thread)?;
                cursor.run(&script, &words);
                cursor.thread.fresh = false;
            }
            Record::Segments { thread, bases } => self.cursor(thread)?.thread.machine.segment_bases = bases,
            Record::Signal { thread, signal } => {
                let mut cursor = self.cursor(thread)?;
                cursor.emit_last(Kind::Signal(&signal));
                cursor.interrupt(&signal);
            }
            Record::SignalReturn { thread, rsp } => self.cursor(thread)?.end_interruption(rsp),
            Record::Output { thread, stream, bytes } => {
                let text = self.whole_characters(stream, bytes)?;
                self.cursor(thread)?.emit_last(Kind::Output { stream, text: &text });
            }
            Record::AwaitsInput { thread } => {
                let mut cursor = self.cursor(thread)?;
                cursor.emit(Kind::AwaitsInput);
                cursor.thread.awaits_input = true;
            }
            Record::Written { thread, lowest, stale } => self.cursor(thread)?.emit(Kind::Written { lowest, stale }),
            Record::Stack { thread, note } => self.cursor(thread)?.emit(Kind::Stack(&note)),
            Record::Bounds { thread, stack } => self.cursor(thread)?.thread.bounds = stack,
            Record::ThreadEnd { thread, cause } => self.cursor(thread)?.end_thread(cause),
            Record::Exit { thread, status } => {
                let mut cursor = self.cursor(thread)?;
                cursor.end_parked(match status {
                    Status::Code(_) => Cause::Exit,
                    Status::Signal(_) => Cause::Signal,
                    Status::Stopped => Cause::Stopped,
                });
                cursor.emit(Kind::Exit(status));
                cursor.drop_memory();
            }
        }
        Some(())
    }

    fn start_thread(&mut self, process: u32, bounds: Range<u64>, forked_from: Option<u32>) -> Option<()> {
        let parent = forked_from.and_then(|parent| self.threads.get(index(parent))).cloned();
        if index(process) == self.processes.len() {
            let original = parent.as_ref().and_then(|parent| self.processes.get(index(parent.process)));
            self.processes.push(original.map(Process::forked).unwrap_or_default());
        }
        self.counts.stacks += 1;
        let (number, native) = (self.threads.len() as u32 + 1, self.counts.stacks);
        self.threads.push(Thread {
            number,
            process,
            bounds,
            native,
            stack: ControlStack::numbered(native),
            ..Thread::default()
        });
        let mut cursor = self.cursor(number)?;
        if cursor.process.has_program {
            cursor.emit(Kind::ThreadStart);
        }
        if let Some(parent) = parent {
            cursor.inherit(parent);
        }
        Some(())
    }

    /// The text of a write. A character that two writes share goes with the second.
    fn whole_characters(&mut self, stream: Stream, bytes: Vec<u8>) -> Option<String> {
        let pending = &mut self.unfinished[stream as usize];
        pending.extend(bytes);
        let last = pending.utf8_chunks().last()?.invalid();
        let cut =
            if std::str::from_utf8(last).is_err_and(|error| error.error_len().is_none()) { last.len() } else { 0 };
        let text = String::from_utf8_lossy(&pending[..pending.len() - cut]).into_owned();
        pending.drain(..pending.len() - cut);
        (!text.is_empty()).then_some(text)
    }
}

/// Keeps stacks and their memory where a program can have them, so that an analysis can add and subtract freely.
fn confine(record: &mut Record) {
    /// With five levels of page tables.
    const END_OF_USER_SPACE: u64 = 1 << 56;
    match record {
        Record::Thread { stack, .. } | Record::Exec { stack, .. } | Record::Bounds { stack, .. } => {
            stack.end = stack.end.min(END_OF_USER_SPACE);
            stack.start = stack.start.min(stack.end);
        }
        Record::Snapshot { snapshot, .. } => {
            snapshot.stack.retain(|region| region.start < END_OF_USER_SPACE);
        }
        _ => {}
    }
}

fn mark_watched(ops: &mut [Op], modules: &Modules, observer: &mut (impl Observer + ?Sized)) {
    for op in ops {
        if let Op::Instruction { address, is_watched, .. } = op {
            *is_watched = observer.watches(modules, RuntimeAddr(*address));
        }
    }
}

impl<O: Observer + ?Sized> Cursor<'_, O> {
    fn inherit(&mut self, parent: Thread) {
        self.emit(Kind::Fork { parent: parent.process });
        let number = self.thread.stack.number;
        self.thread.handlers =
            parent.handlers.iter().map(|handler| Interruption { stack: number, ..*handler }).collect();
        self.thread.machine.segment_bases = parent.machine.segment_bases;
        if !self.thread.machine.is_logged {
            self.thread.machine = parent.machine;
        }
        self.thread.logged = parent.logged;
        self.thread.stack.words = parent.stack.words;
        for frame in parent.stack.frames.as_slice().iter() {
            self.counts.activations += 1;
            self.thread.stack.frames.push(Activation { id: self.counts.activations, inherited: true, ..frame });
            self.emit(Kind::Call);
        }
    }

    fn exec(&mut self, path: &str, bounds: Range<u64>) {
        if std::mem::replace(&mut self.process.has_program, true) {
            self.unwind_to(0, Some(Cause::Exec));
            self.end_parked(Cause::Exec);
            self.emit(Kind::Exec { path });
        }
        self.drop_memory();
        self.process.modules = Modules::default();
        let Thread { number, process, native, .. } = *self.thread;
        *self.thread =
            Thread { number, process, native, bounds, stack: ControlStack::numbered(native), ..Thread::default() };
        self.emit(Kind::ThreadStart);
    }

    fn end_thread(&mut self, cause: Cause) {
        self.emit_last(Kind::ThreadEnd(cause));
        self.unwind_to(0, Some(cause));
        if let Some(native) = self.thread.native_parked {
            self.switch_to(native);
            self.unwind_to(0, Some(cause));
        }
        // A run can have many thousands of threads, one after another.
        self.thread.stack = ControlStack::numbered(self.thread.native);
        self.return_memory();
        (self.thread.machine, self.thread.stores) = Default::default();
    }

    fn end_parked(&mut self, cause: Cause) {
        while let Some(&key) = self.process.parked.keys().next_back() {
            self.switch_to(key);
            self.unwind_to(0, Some(cause));
        }
    }
}
