//! Which instructions get probes, and what each captures.

use super::{
    PlannedProbe, RESULT_REGISTERS,
    decoded::{self, Decoded},
};
use crate::{
    binary::{
        FileAddr, Image, Language, Source,
        cfi::CfaRule,
        register::{RBP, RDI, RSP},
    },
    code::{self, FlowControl, Footprint, Instruction, Mnemonic, is_call},
    run::{Escape, Exception, Landing, Role, header},
    tracer::Options,
};
use rustc_hash::FxHashMap;

const RETURN_ADDRESS: Source = Source::Stack(0);

/// Places the probes of one file's functions.
pub(super) struct Sites<'a> {
    image: &'a Image,
    options: &'a Options,
    /// The file may call `makecontext`, and the stacks that it gives are wanted.
    makes_contexts: bool,
    /// What calling each address does to the stack.
    callees: FxHashMap<FileAddr, (Option<Escape>, Option<Landing>)>,
}

impl<'a> Sites<'a> {
    pub fn new(image: &'a Image, options: &'a Options) -> Self {
        let makes_contexts = options.growth && image.refers_to("makecontext");
        Self { image, options, makes_contexts, callees: FxHashMap::default() }
    }

    /// A function's probes, and the traced functions that it jumps to.
    pub fn of(&mut self, decoded: &Decoded<'_>) -> (Vec<PlannedProbe>, Vec<FileAddr>) {
        let mut placer = Placer { image: self.image, decoded, options: self.options, probes: Vec::new() };
        placer.landings(&mut self.callees);
        if self.makes_contexts {
            placer.contexts();
        }
        if !decoded.traced {
            return (placer.probes, Vec::new());
        }
        // Working it out now saves decoding the function again.
        decoded.function.signature_from(&decoded.code, self.image);
        let jumps_to = placer.exits();
        placer.entry(!jumps_to.is_empty());
        placer.growth();
        placer.exceptions();
        (placer.probes, jumps_to)
    }
}

/// The order of probes before one instruction: what has ended, what begins, then what is about to happen.
pub fn rank(role: &Role) -> u8 {
    match role {
        Role::Resume => 0,
        Role::Landing(_) => 1,
        Role::Entry { .. } => 2,
        Role::Built | Role::Grown => 3,
        Role::Line => 4,
        Role::Instruction | Role::Run(_) => 5,
        Role::Leaving | Role::Tail | Role::MakesContext => 6,
        Role::LibraryCall { .. } | Role::Throw | Role::Catch => 7,
        Role::Escape(_) | Role::Return => 8,
    }
}

/// What calling a function of this name does to the stack.
fn special(name: &str) -> (Option<Escape>, Option<Landing>) {
    match name.trim_start_matches('_') {
        "setjmp" | "sigsetjmp" => (None, Some(Landing::Setjmp)),
        "longjmp" | "siglongjmp" | "longjmp_chk" | "libc_siglongjmp" | "libc_longjmp" => (Some(Escape::Longjmp), None),
        "pthread_exit" | "thrd_exit" | "pthread_unwind_next" => (Some(Escape::ThreadExit), None),
        "Unwind_Resume" => (Some(Escape::Unwinder), None),
        "swapcontext" | "jump_fcontext" | "ontop_fcontext" => (Some(Escape::Switch), Some(Landing::Context)),
        "setcontext" => (Some(Escape::Switch), None),
        "getcontext" => (None, Some(Landing::Context)),
        _ => (None, None),
    }
}

/// Whether `call` leads to a hand-written switch of stacks that is no known function, and so has no probe of its own.
fn switches_unseen(image: &Image, call: &Instruction) -> bool {
    const MAX_SWITCH_BYTES: u64 = 512;
    let is_unknown = |&target: &FileAddr| image.callee(call).is_none() && image.function_at(target).is_none();
    code::direct_target(call).filter(is_unknown).is_some_and(|target| {
        let code = image.instructions(&(target..target + MAX_SWITCH_BYTES));
        !Footprint::switches_in(&code.take_while(|it| code::falls_through(it)).collect::<Vec<_>>()).is_empty()
    })
}

struct Placer<'a> {
    image: &'a Image,
    decoded: &'a Decoded<'a>,
    options: &'a Options,
    probes: Vec<PlannedProbe>,
}

impl Placer<'_> {
    fn add(&mut self, index: Option<usize>, role: Role, sources: impl IntoIterator<Item = Source>) {
        let Some(index) = index else { return };
        let mut distinct = Vec::new();
        for source in sources {
            if !distinct.contains(&source) && distinct.len() < header::MAX_SOURCES {
                distinct.push(source);
            }
        }
        let address = self.decoded.code.instructions[index].ip();
        self.probes.push(PlannedProbe::before(address, role, distinct));
    }

    fn entry(&mut self, tail_jumps: bool) {
        let arguments = self.decoded.function.signature(self.image).parameters.iter().flat_map(|p| p.place.sources());
        self.add(
            Some(0),
            Role::Entry { keeps_result: true, tail_jumps },
            [Source::Register(RBP), RETURN_ADDRESS].into_iter().chain(arguments),
        );
    }

    /// Probes around the calls that leave or enter frames sideways. `known` remembers each target's kind.
    fn landings(&mut self, known: &mut FxHashMap<FileAddr, (Option<Escape>, Option<Landing>)>) {
        let decoded = self.decoded;
        let is_cxx = decoded.function.compiler.language == Language::Cxx;
        for &pad in &decoded.code.landing_pads {
            self.add(
                decoded.code.index_of(pad),
                Role::Landing(Landing::Pad),
                Exception::LANDED.into_iter().filter(|_| is_cxx),
            );
        }
        for index in decoded.code.switches() {
            self.add(Some(index), Role::Escape(Escape::Switch), []);
        }
        for (index, call) in decoded.code.departures() {
            let look_up = || match self.image.callee_name(call).map(special).unwrap_or_default() {
                (None, None) if switches_unseen(self.image, call) => special("swapcontext"),
                named => named,
            };
            let (escape, landing) = match code::direct_target(call) {
                Some(target) => *known.entry(target).or_insert_with(look_up),
                None => look_up(),
            };
            if let Some(escape) = escape {
                self.add(Some(index), Role::Escape(escape), condition(call));
            }
            if let Some(landing) = landing.filter(|_| is_call(call)) {
                let names = |name, call: &Instruction| self.image.callee_name(call) == Some(name);
                let is_cleanup = names("__sigsetjmp", call)
                    && decoded.code.branches().any(|(_, other)| names("__pthread_register_cancel", other));
                self.add(
                    decoded.code.next_index(index),
                    Role::Landing(if is_cleanup { Landing::Cleanup } else { landing }),
                    [],
                );
            }
        }
    }

    /// Probes at each `throw` and each `catch`.
    fn exceptions(&mut self) {
        let decoded = self.decoded;
        let calls = decoded.code.branches().filter(|(_, branch)| is_call(branch));
        for (index, call) in calls.take_while(|_| decoded.function.compiler.language == Language::Cxx) {
            match self.image.callee_name(call) {
                Some("__cxa_throw") => self.add(Some(index), Role::Throw, Exception::THROWN),
                Some("__cxa_rethrow") => self.add(Some(index), Role::Throw, []),
                Some("__cxa_begin_catch") => self.add(Some(index), Role::Catch, Exception::CAUGHT),
                _ => {}
            }
        }
    }

    /// Probes wherever control leaves the function. Gives the traced functions that it jumps to.
    fn exits(&mut self) -> Vec<FileAddr> {
        let (decoded, image, options) = (self.decoded, self.image, self.options);
        let mut jumps_to = Vec::new();
        for (index, instruction) in decoded.code.branches() {
            let traced_callee = || {
                image
                    .callee(instruction)
                    .filter(|callee| options.selection.takes(callee) && decoded::starts_well(image, callee))
                    .map(|callee| callee.entry)
            };
            match instruction.flow_control() {
                FlowControl::Return if instruction.mnemonic() == Mnemonic::Ret => {
                    let result =
                        decoded.function.signature(image).result.iter().flat_map(|result| result.place.sources());
                    self.add(Some(index), Role::Return, [RETURN_ADDRESS].into_iter().chain(result));
                }
                FlowControl::Call | FlowControl::IndirectCall
                    if self.options.selection.library_calls && traced_callee().is_none() =>
                {
                    self.library_call(index);
                }
                FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch | FlowControl::IndirectBranch
                    if self.leaves(index) =>
                {
                    if let Some(callee) = traced_callee() {
                        jumps_to.push(callee);
                    } else {
                        self.add(Some(index), Role::Tail, condition(instruction));
                        self.library_call(index);
                    }
                }
                _ => {}
            }
        }
        // Hand-written code may run on into the next function, which is a tail call without the jump.
        let last = decoded.code.instructions.last();
        if let Some(last) = last.filter(|last| !decoded.function.typed && runs_on(last))
            && let Some(next) = image.function_at(last.next_ip())
        {
            if options.selection.takes(next) {
                jumps_to.push(next.entry);
            } else if last.flow_control() == FlowControl::Next {
                let probe = PlannedProbe::before(last.next_ip(), Role::Tail, Vec::new());
                self.probes.push(PlannedProbe { instruction: last.ip(), ..probe });
            }
        }
        jumps_to
    }

    /// Whether the jump at `index` may be a tail call.
    fn leaves(&self, index: usize) -> bool {
        let (function, code) = (self.decoded.function, &self.decoded.code.instructions[..=index]);
        let jump = &code[index];
        let stays = match code::direct_target(jump) {
            Some(target) => function.contains(target),
            None => code::is_switch(self.image, function, code),
        };
        !stays && self.image.row(jump.ip()).is_none_or(|row| matches!(row.cfa, CfaRule::Offset(RSP, 8)))
    }

    fn library_call(&mut self, index: usize) {
        let call = &self.decoded.code.instructions[index];
        // The program's own functions are left out only on purpose.
        let wanted = self.options.selection.library_calls && self.image.callee(call).is_none_or(|callee| !callee.own);
        let Some(name) = wanted
            .then(|| self.image.callee_name(call))
            .flatten()
            .filter(|name| !self.options.selection.skip.is_match(name))
        else {
            return;
        };
        let returns_to = is_call(call).then(|| call.next_ip());
        let of_jump = [RETURN_ADDRESS].into_iter().chain(condition(call)).filter(|_| returns_to.is_none());
        let role = Role::LibraryCall { name: name.to_owned(), returns_to: None };
        let sources = [Source::Register(RBP)].into_iter().chain(of_jump).collect();
        self.probes.push(PlannedProbe { returns_to, ..PlannedProbe::before(call.ip(), role, sources) });
        self.add(returns_to.and(self.decoded.code.next_index(index)), Role::Resume, RESULT_REGISTERS);
    }

    /// Probes each call of `makecontext`, for the stack in its first argument.
    fn contexts(&mut self) {
        /// In a `ucontext_t`.
        const STACK_START_AND_SIZE: [i32; 2] = [16, 32];
        let (code, image) = (&self.decoded.code, self.image);
        for (index, _) in code.branches().filter(|(_, call)| image.callee_name(call) == Some("makecontext")) {
            self.add(Some(index), Role::MakesContext, STACK_START_AND_SIZE.map(|at| Source::BehindRegister(RDI, at)));
        }
    }

    /// Probes wherever rsp falls below the prologue's.
    fn growth(&mut self) {
        let decoded = self.decoded;
        if !self.options.growth {
            return;
        }
        self.add(decoded.code.prologue().rsp.is_none().then(|| decoded.code.body_start()), Role::Grown, []);
        for index in decoded.code.growths() {
            self.add(decoded.code.next_index(index), Role::Grown, []);
        }
    }
}

/// Whether the next instruction runs after this one. A call at the end of a function does not return.
fn runs_on(instruction: &Instruction) -> bool {
    matches!(instruction.flow_control(), FlowControl::Next | FlowControl::ConditionalBranch)
}

fn condition(jump: &Instruction) -> Option<Source> {
    jump.is_jcc_short_or_near().then(|| Source::Condition(jump.condition_code() as u8 - 1))
}
