//! The programs of `tests/cases` and their expectations, which the README there describes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{env, fs};

use serde::Deserialize;

use super::{Target, Trace, project_file};

/// Hands the name of every case to the macro `$define`, so that each gets tests of its own.
macro_rules! each_case {
    ($define:ident) => {
        $define! {
            abort_ends_function alloca_and_vla alternate_stack_above asm_context_switch
            async_signals bit_fields call_in_first_bytes callback_tail_calls_libc cancelled_thread
            cet_endbr cloned_signatures cold_partition compressed_debug computed_goto coroutines
            dropped_values dwarf4_bit_fields dwarf5_split exec_from_thread exit_deep_hooks
            exit_from_thread fault_in_first_insn fork_child_calls huge_local_array
            live_scratch_registers longjmp_then_deeper loop_into_prologue main_exits_first
            nested_handlers_jump overflow_caught overflow_main overflow_thread own_gs_base
            own_sigtrap partial_inline pthread_exit_deep reads_own_stack realigned_stack
            realtime_signals red_zone reused_thread_stack scalar_types sigtrap_blocked
            sigtrap_ignored smashed_return spawn_self stack_arguments stacks_inside_frame
            static_no_libc static_pie string_constants struct_by_value struct_classes switch_table
            tail_call_through_got tail_chain threads_same_function tiny_functions unions_and_enums
            variadic_doubles vfork_and_system wide_scalars
            large_code_model preempting_handler reassigned_arguments unnamed_bit_field
            wide_integer_in_clone
            #[ignore = "needs g++"] cxx_hidden_pointer
            #[ignore = "needs g++"] cxx_methods
            #[ignore = "needs g++"] cxx_rethrow
            #[ignore = "needs g++"] cxx_throw_through_libc
            #[ignore = "needs g++"] cxx_unwind_cleanup
            #[ignore = "needs clang"] conditional_tail_call
            #[ignore = "needs clang"] dropped_values_clang
            #[ignore = "needs clang"] cxx_coroutine_parts
            #[ignore = "needs clang"] cxx_misleading_types
            #[ignore = "needs clang"] reassigned_arguments_clang
        }
    };
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Expectation {
    pub status: Status,
    pub stdout: String,
    pub threads: Option<Vec<String>>,
    pub counts: Option<BTreeMap<String, u64>>,
    pub overflow: Option<Overflow>,
    pub unwinds: Option<Vec<String>>,
    pub repeatable: Option<bool>,
    #[serde(default)]
    pub values: Vec<Values>,
    #[serde(default)]
    pub values_if_known: Vec<Values>,
    #[serde(default)]
    pub own_flags: bool,
    #[serde(default)]
    pub damaged: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Exit(i32),
    Signal(String),
}

impl Status {
    /// The event that reports this status, in its short form.
    pub fn event(&self) -> String {
        match self {
            Self::Exit(code) => format!("exit {code}"),
            Self::Signal(name) => format!("exit {name}"),
        }
    }
}

#[derive(Deserialize)]
pub struct Overflow {
    pub cycle: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Values {
    function: String,
    nth: usize,
    #[serde(default)]
    args: BTreeMap<String, String>,
    returns: Option<String>,
}

impl Values {
    /// Fails on a wrong value, and on an unknown one if the values are `required`.
    #[track_caller]
    pub fn assert_in(&self, trace: &Trace, required: bool) {
        let call = trace.call(&self.function, self.nth);
        let args = self.args.iter().map(|(name, want)| (name.as_str(), call.arg(name), want));
        let result = self.returns.iter().map(|want| ("result", trace.result(call), want));
        for (name, got, want) in args.chain(result) {
            if required || got.is_some() {
                assert_eq!(got, Some(want.as_str()), "{name} of {}#{}", self.function, self.nth);
            }
        }
    }
}

pub struct Case {
    pub expect: Expectation,
    source: PathBuf,
    needs_clang: bool,
    flags: Vec<String>,
}

impl Case {
    pub fn load(name: &str) -> Self {
        let file = |extension| project_file(&format!("tests/cases/{name}.{extension}"));
        let source = ["c", "cpp"].map(file).into_iter().find(|path| path.exists()).unwrap();
        let text = fs::read_to_string(&source).unwrap();
        let build = text.lines().next().unwrap().strip_prefix("// build:").unwrap();
        Self {
            expect: serde_json::from_slice(&fs::read(file("expect.json")).unwrap()).unwrap(),
            source,
            needs_clang: build.contains("clang"),
            flags: build.split_whitespace().filter(|&word| word != "clang").map(Into::into).collect(),
        }
    }

    /// Builds the case as its first line says. For a machine without compilers, `.ci/platforms` has done so already.
    pub fn build(&self) -> Target {
        match env::var_os("STACKLENS_BUILT_CASES") {
            Some(folder) => Target::named(Path::new(&folder).join(self.source.file_stem().unwrap())),
            None => self.build_with(self.compiler(), &[]),
        }
    }

    /// Builds with `cc`, `gcc` or `clang`, or its twin for C++; `overrides` follow the case's flags.
    pub fn build_with(&self, compiler: &str, overrides: &[&str]) -> Target {
        let compiler = match (self.source.extension().unwrap() == "cpp", compiler) {
            (false, _) => compiler,
            (true, "clang") => "clang++",
            (true, _) => "g++",
        };
        let flags: Vec<_> = self.flags.iter().map(String::as_str).collect();
        Target::compile(compiler, &self.source, &[&flags, overrides, &["-w"]].concat())
    }

    /// Fails unless `trace` has the calls and values that the case expects.
    pub fn assert_activations(&self, trace: &Trace) {
        let expect = &self.expect;
        if let Some(forests) = &expect.threads {
            assert_eq!(&trace.forests(), forests);
        }
        if let Some(counts) = &expect.counts {
            assert_eq!(&trace.counts(), counts);
        }
        if let Some(unwinds) = &expect.unwinds {
            assert_eq!(&trace.unwinds(), unwinds);
        }
        if let Some(overflow) = &expect.overflow {
            let mut calls: Vec<_> = trace.calls().collect();
            calls.sort_by_key(|call| call.depth);
            let deepest: BTreeSet<_> = calls.iter().rev().take(100).map(|call| &call.function).collect();
            assert_eq!(deepest, overflow.cycle.iter().collect());
        }
        for values in &expect.values {
            values.assert_in(trace, true);
        }
        for values in &expect.values_if_known {
            values.assert_in(trace, false);
        }
    }

    fn compiler(&self) -> &'static str {
        if self.needs_clang { "clang" } else { "cc" }
    }
}
