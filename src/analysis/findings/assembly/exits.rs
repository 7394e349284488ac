//! What a function owes its caller when it returns or jumps away: rsp and the callee-saved registers.

use super::{
    AssemblyMistake, Imbalance, Restoration, Slot,
    callee::{Callee, CalleeKind},
    code_at,
    frames::{Frames, MoveKind, Save, Source},
    instruction::Target,
    shadow::{Cause, Origin, Undefined},
    step::Step,
};
use crate::{
    analysis::{
        damage::callee_at,
        findings::{At, Findings, Rule},
    },
    binary::{
        RuntimeAddr,
        register::{RAX, RBP, Register, XMM0},
    },
    code::{Effects, Mnemonic},
    run::{Event, word_at},
    unwind::Memory,
};

impl Step<'_> {
    /// `is_taken` is None if the flags are not known.
    pub fn jump(&mut self, target: &Target, is_taken: Option<bool>) {
        if is_taken == Some(false) {
            return;
        }
        let (address, callee) = self.resolve(target);
        let (top, (at, rsp)) = (self.frames.top(), (self.at, self.rsp));
        if address.is_some() && address == top.return_address {
            return self.leave(rsp.wrapping_sub(8), None);
        }
        match (address, callee.kind) {
            (Some(address), CalleeKind::Assembly | CalleeKind::Label) => {
                // The code there may never return, or may share this function's epilogue.
                if callee.kind == CalleeKind::Assembly && rsp != top.rsp {
                    self.frames.top_mut().jumped.get_or_insert((at, rsp, callee));
                }
                self.go_to(address);
            }
            _ if is_taken.is_none() => {}
            (_, CalleeKind::Unknown) => self.frames.previous = None,
            // It may be a jump through a table of labels that could not be read.
            (None, _) if matches!(target, Target::Indirect(_)) && rsp != top.rsp => self.frames.previous = None,
            _ if callee.returns == Some(false) || top.return_address.is_none() || self.has_pushed_target() => {
                self.frames.previous = None;
            }
            _ => {
                if rsp == top.rsp {
                    self.check_handover(&callee, rsp.wrapping_add(8));
                }
                self.leave(rsp, Some(&callee));
            }
        }
    }

    /// Whether the word on top of the stack is an address in code, which the frame has pushed in order to go there.
    fn has_pushed_target(&self) -> bool {
        let word = word_at(self.rsp);
        let stored = self.frames.stored.get(self.machine, self.rsp, 8).unwrap_or_default();
        let is_pushed = self.writer_of(word).is_some_and(|writer| {
            self.frames.moves().iter().any(|it| it.at.pc == writer.pc)
                || writer.pc.0.abs_diff(self.at.pc.0) < 16 && !self.is_by_hand()
        });
        let is_code = |target| self.event.modules.name_at(RuntimeAddr(target)).is_some();
        self.rsp < self.frames.top().rsp
            && is_pushed
            && stored.origin == Origin::Unknown
            && self.machine.word(self.rsp).is_some_and(is_code)
    }

    pub fn ret(&mut self) {
        let (top, target) = (self.frames.top(), self.machine.word(self.rsp).map(RuntimeAddr));
        let is_home = target.is_some() && target == top.return_address;
        if let Some(target) = target.filter(|_| !is_home && self.has_pushed_target()) {
            return self.go_to(target);
        }
        if top.return_address.is_none() && !top.is_lost {
            self.report(self.at, Rule::ReturnFromStart, |_| AssemblyMistake::ReturnFromStart);
            self.findings.go_astray(self.event);
            return;
        }
        // Functions that call each other may agree that the callee removes the arguments.
        let extra = self.decoded.instruction.try_immediate(0).unwrap_or(0);
        let rsp = if is_home && top.has_watched_caller { top.rsp } else { self.rsp.wrapping_add(extra) };
        if rsp == top.rsp && !top.is_lost && target.is_some() && !is_home {
            self.check_return_address();
        } else if rsp == top.rsp && !top.is_lost && !top.has_watched_caller {
            self.check_result();
        }
        self.check_direction();
        let is_astray = !self.frames.top().is_lost && target.is_some() && !is_home;
        self.leave(rsp, None);
        if is_astray {
            self.findings.go_astray(self.event);
        }
    }

    /// The return address is not what the call pushed.
    fn check_return_address(&mut self) {
        let top = self.frames.top();
        let writer = self.writer_of(word_at(top.rsp)).filter(|_| !top.is_damaged);
        if let Some(at) = writer {
            self.report_overwrite(at, Slot::ReturnAddress);
        }
        self.frames.top_mut().is_damaged = true;
    }

    fn report_overwrite(&mut self, at: At, slot: Slot) {
        self.report(at, Rule::Overwrite, |step| AssemblyMistake::Overwrite {
            slot,
            owner: step.event.modules.name_at(step.frames.top().entry).unwrap_or_default(),
            callee: callee_at(step.event.modules, at.pc),
        });
    }

    /// Compiled code is about to use the result.
    fn check_result(&mut self) {
        let (top, modules) = (self.frames.top(), self.event.modules);
        let undefined = self.frames.registers[RAX].undefined;
        // A `main` that sets no status at all is careless, but relies on nothing.
        let is_set = undefined.is_some_and(|it| it.read_at.is_some() || !matches!(it.cause, Cause::Call(..)));
        if is_set && modules.function_at(top.entry).is_some_and(|function| function.name == "main") {
            self.rely_on(undefined.filter(|_| !self.was_popped(undefined.and_then(|it| it.read_at))));
        } else if let Some(return_address) = top.return_address.filter(|_| self.is_by_hand()) {
            for register in [RAX, XMM0] {
                // Compiled code fills a vector piece by piece, which reads it too.
                let is_meant = |it: &Undefined| register == RAX || it.read_at.is_some();
                let undefined = self.frames.registers[register].undefined.filter(is_meant);
                if undefined.is_some()
                    && self.knowledge.around_call(modules, return_address).results.contains(&register)
                {
                    self.rely_on(undefined);
                }
            }
        }
    }

    /// Whether `at` is a push or a pop, which may only have aligned the stack.
    fn was_popped(&self, at: Option<At>) -> bool {
        at.is_some_and(|at| self.frames.moves().iter().any(|it| it.at.pc == at.pc))
    }

    /// Ends the newest frame, whose return address should be at `rsp`. It may be jumping to a `successor`.
    fn leave(&mut self, rsp: u64, successor: Option<&Callee>) {
        let top = self.frames.top();
        let mut is_rbp_wrong = false;
        if !top.is_lost {
            let excess = rsp.wrapping_sub(top.rsp) as i64;
            is_rbp_wrong = self.wrong_registers().any(|register| register == RBP);
            let lacks_push = self.check_unsaved(excess != 0);
            if lacks_push || excess != 0 {
                self.withdraw_consequences(lacks_push || excess % 16 != 0);
            }
            if excess == 0 {
                self.check_restored();
            } else if !(lacks_push && excess > 0 || self.frames.top().is_damaged) {
                self.report_imbalance(excess, successor);
            }
            // Compiled code finds its locals through rbp.
            let has_new_rbp =
                self.event.stack.top().is_some_and(|top| Some(top.rbp) != self.machine.registers.get(RBP));
            if excess != 0 || is_rbp_wrong && has_new_rbp && !self.frames.top().has_watched_caller {
                self.findings.go_astray(self.event);
            }
        }
        let Some(frame) = self.frames.pop() else { return };
        self.frames.previous = None;
        if let Some(interrupted) = frame.interrupted {
            (self.frames.registers, self.frames.previous) = *interrupted;
        } else if frame.has_watched_caller {
            let caller = self.frames.top_mut();
            // The caller's frame pointer may be gone.
            caller.is_lost |= is_rbp_wrong;
            if let Some(call) = &mut caller.call {
                call.is_watched = successor.is_none();
            }
        }
    }

    fn wrong_registers(&self) -> impl Iterator<Item = Register> {
        let changed = self.frames.saves().iter().filter(|save| save.changed_at.is_some() && !save.is_excused);
        changed.map(|save| save.register)
    }

    /// One missing push or pop is one mistake, though it moves the arguments and may leave calls misaligned.
    fn withdraw_consequences(&mut self, misaligns: bool) {
        let function = self.event.modules.name_at(self.frames.top().entry).unwrap_or_default();
        self.findings.withdraw(Rule::StackArgument, &function);
        if misaligns {
            self.findings.withdraw(Rule::Misaligned, &function);
        }
    }

    /// Reports each register that was written without being saved, and says whether one of them is popped even so.
    fn check_unsaved(&mut self, is_unbalanced: bool) -> bool {
        let mut lacks_push = false;
        for index in 0..self.frames.saves().len() {
            let save = &self.frames.saves()[index];
            let Some(at) = save.unsaved_write() else { continue };
            let (register, popped_at) = (save.register, save.last_write.filter(|it| it.1 == Source::Pop));
            // A pop too many is reported as that.
            if !(is_unbalanced && popped_at.is_some_and(|(pop, _)| pop.pc == at.pc)) {
                lacks_push |= popped_at.is_some();
                self.report(at, Rule::CalleeSaved, |_| AssemblyMistake::Unsaved(register));
            }
        }
        lacks_push
    }

    /// Reports the first register that was saved and does not come back.
    fn check_restored(&mut self) {
        let mut first: Option<(At, usize)> = None;
        for index in 0..self.frames.saves().len() {
            let save = &self.frames.saves()[index];
            let (register, is_excused) = (save.register, save.is_excused);
            let at = match (save.changed_at, save.saved_at, save.overwritten_at, save.last_write) {
                (None, ..) => {
                    self.rely_on_register(register);
                    continue;
                }
                (_, None, ..) => continue,
                _ if is_excused => continue,
                (_, _, Some(overwritten_at), _) => overwritten_at,
                (.., Some((at, Source::Pop | Source::Frame))) => at,
                (Some(at), ..) if save.was_restored => at,
                _ => self.at,
            };
            let is_overwritten = self.frames.saves()[index].overwritten_at.is_some();
            if first.is_none_or(|(earlier, _)| is_overwritten || at.pc < earlier.pc) {
                first = Some((at, index));
            }
            if is_overwritten {
                break;
            }
        }
        let Some((at, index)) = first else { return };
        let save = &self.frames.saves()[index];
        let (register, saved_at) = (save.register, save.saved_at.unwrap_or(at));
        let how = match save.last_write {
            _ if save.overwritten_at.is_some() => {
                if !self.frames.top().is_damaged {
                    self.report_overwrite(at, Slot::Saved(register));
                }
                return;
            }
            Some((_, Source::Pop)) if !save.was_restored => {
                let gets = self.entry_register(self.frames.registers[register]);
                return self.report(at, Rule::PopOrder, |_| AssemblyMistake::PopOrder { register, gets });
            }
            _ if save.was_restored => Restoration::Undone,
            Some((_, Source::Frame)) => Restoration::WrongSlot,
            _ => Restoration::Missing,
        };
        self.report(at, Rule::CalleeSaved, |step| AssemblyMistake::Unrestored {
            register,
            saved_at: step.place(saved_at),
            how,
        });
    }

    /// rsp is `excess` bytes above the return address.
    fn report_imbalance(&mut self, excess: i64, successor: Option<&Callee>) {
        let (top, moves) = (self.frames.top(), self.frames.moves());
        let jumped = top.jumped.clone().filter(|(_, rsp, _)| rsp.wrapping_sub(top.rsp) as i64 == excess);
        let exit = jumped.as_ref().map_or(self.at, |(at, ..)| *at);
        let of_kind = |kind| moves.iter().filter(move |it| it.kind == kind);
        let are_pushes_matched = of_kind(MoveKind::PushOrPop).map(|it| it.bytes).sum::<i64>() == 0
            && of_kind(MoveKind::Reset).next().is_none();
        let wrong_amount = of_kind(MoveKind::Arithmetic).rfind(|it| it.bytes > 0).filter(|_| are_pushes_matched);
        let at = wrong_amount.map(|it| it.at).or(top.raised_at).unwrap_or(exit);
        self.report(at, Rule::Unbalanced, |step| {
            let is_unpopped = |register: &&Save| {
                let is_pushed = register.saved_at.is_some_and(|at| step.was_popped(Some(at)));
                excess < 0
                    && is_pushed
                    && register.slot.is_some()
                    && register.last_write.is_none_or(|it| it.1 != Source::Pop)
            };
            AssemblyMistake::Unbalanced(Imbalance {
                bytes: excess,
                exit: step.place(exit),
                target: jumped.as_ref().map(|(.., callee)| &**callee).or(successor).map(|callee| callee.name.clone()),
                unpopped: step.frames.saves().iter().filter(is_unpopped).map(|save| save.register).collect(),
                moves: step.frames.moves().iter().map(|it| (step.place(it.at), it.bytes)).collect(),
            })
        });
    }
}

/// A function that crashes or hangs never shows what it hands back, but if it has a `ret` it was meant to return.
pub fn check_unfinished(event: &Event<'_>, frames: &Frames, findings: &mut Findings) {
    let top = frames.top();
    for save in frames.saves().iter().filter(|_| !top.is_lost && top.return_address.is_some()) {
        let Some(at) = save.unsaved_write().filter(|at| !findings.count_again(Rule::CalleeSaved, at.pc)) else {
            continue;
        };
        let instructions = code_at(event.modules, top.entry).map(|code| code.instructions).unwrap_or_default();
        let of_kind = |mnemonic| instructions.iter().filter(move |instruction| instruction.mnemonic() == mnemonic);
        if of_kind(Mnemonic::Ret).next().is_some() {
            findings.report(event, at, Rule::CalleeSaved, || AssemblyMistake::Unsaved(save.register).into());
        }
        if of_kind(Mnemonic::Pop).any(|pop| Effects::of(pop).destination == Some(save.register)) {
            findings.withdraw(Rule::Misaligned, &event.modules.name_at(top.entry).unwrap_or_default());
        }
    }
}
