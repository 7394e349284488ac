//! A frame is drawn only once its arguments are in it, and until its true epilogue.

use super::frames_from_main;
use crate::support::{DEBUG, Target};

/// The value of `variable` in the newest frame at a moment.
#[track_caller]
fn value_at(target: &Target, moment: &str, variable: &str) -> Option<String> {
    let (report, _) = target.json("frames", &["--at", moment], 0);
    let newest = report["frames"].as_array().unwrap().last().unwrap();
    let mut slots = ["slots", "red_zone"].into_iter().filter_map(|part| newest[part].as_array()).flatten();
    let slot = slots.find(|slot| slot["name"] == variable);
    slot.unwrap_or_else(|| panic!("no {variable} in {newest}"))["value"].as_str().map(str::to_owned)
}

#[test]
fn a_pop_in_inline_assembly_is_not_the_epilogue() {
    let bodies =
        ["push $7; pop %%rcx", "sub $128,%%rsp; pushf; pop %%rcx; add $128,%%rsp", "push $7; jmp 1f; 1: pop %%rcx"];
    for assembly in bodies {
        let source = format!(
            "int leaf(void) {{ int kept = 1; __asm__ volatile(\"{assembly}\" ::: \"rcx\"); return kept; }}
             int main(void) {{ return leaf() - 1; }}"
        );
        let (report, _) = Target::from_text("cc", &source, DEBUG).json("frames", &["--at", "return:leaf"], 0);
        assert_eq!(frames_from_main(&report).last().unwrap().size, 16, "{assembly}");
        assert_eq!(report["rsp"], report["rbp"], "{assembly}");
    }
}

#[test]
fn a_rust_frame_has_its_own_arguments() {
    let source = "fn down(n: u32) -> u32 { if n < 1 { return n; } down(n - 1) + n }
                  fn main() { println!(\"{}\", down(1) + down(7)); }";
    let source = Target::source("down.rs", source);
    let target = Target::compile("rustc", source.file("down.rs"), &["-g"]);
    assert_eq!(value_at(&target, "call:down::down(7)", "n").as_deref(), Some("7"));
}

#[test]
#[ignore = "needs clang"]
fn a_struct_that_is_copied_twice_is_in_its_frame() {
    let source = "struct triple { int a, b, c; };
                  int sum(struct triple t) { return t.a + t.b + t.c; }
                  int main(void) { return sum((struct triple){1, 2, -3}); }";
    let target = Target::from_text("clang", source, DEBUG);
    assert_eq!(value_at(&target, "call:sum", "t").as_deref(), Some("{a = 1, b = 2, c = -3}"));
}

#[test]
#[ignore = "needs clang"]
fn push_rax_is_no_store_of_a_parameter() {
    let source = "volatile long sink;
                  void note(void) { sink = 1; }
                  long keep(long n) { note(); return n; }
                  int main(void) { return keep(41) - 41; }";
    let target = Target::from_text("clang", source, &["-g", "-fomit-frame-pointer"]);
    assert_eq!(target.trace_once(&[]).call("keep", 1).arg("n"), Some("41"));
    assert_eq!(value_at(&target, "call:keep", "n").as_deref(), Some("41"));
}
