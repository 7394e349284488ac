//! Who owns a peak or an overflow: libraries, system headers, thread-local data and futures.

use std::fs;

use serde_json::{Value, json};

use super::{assert_adds_up, number, overflowed};
use crate::support::{DEBUG, Launch, Target, project_file};

/// `main.c`, which may call `library_descend` in a stripped library. That one's debug info is in `library.debug`.
fn with_library(main: &str) -> Target {
    let mut target = Target::source("main.c", format!("int library_descend(int, void (*)(void));\n{main}"));
    let library = project_file("tests/programs/deep_library.c");
    let script = "cc -g -shared -fPIC -fno-stack-protector -Wl,--build-id=0xabcd1234 \"$0\" -o libdeep.so &&
        objcopy --only-keep-debug libdeep.so library.debug && strip libdeep.so &&
        cc -g -pthread main.c -L. -ldeep -Wl,-rpath,\"$PWD\",-z,now -o program";
    target.tool("sh").args(["-c", script]).arg(library).run().succeeds();
    target.path = target.file("program");
    target
}

fn recursion(thread: &Value) -> &Value {
    let found = thread["path"].as_array().unwrap().iter().find(|part| part["kind"] == "recursion");
    found.unwrap_or_else(|| panic!("{thread:#}"))
}

/// A sample is taken each time that the stack grows by a sixty-fourth.
#[track_caller]
fn assert_nearly(turns: &Value, real: u64) {
    assert!((real - real / 64 - 8..=real).contains(&number(turns)), "{turns} against {real}");
}

#[test]
#[ignore = "needs userfaultfd"]
fn a_near_miss_in_a_library_has_its_cycle_and_the_line_that_led_there() {
    let main = "#include <pthread.h>
        #include <signal.h>
        #include <sys/wait.h>
        #include <unistd.h>
        static void nothing(void) {}
        static void *work(void *unused) {
            sigset_t all; sigfillset(&all); pthread_sigmask(SIG_BLOCK, &all, 0);
            library_descend(500, nothing);
            library_descend(7000, nothing);
            library_descend(6000, nothing);
            return unused;
        }
        int main(void) {
            pthread_t thread; pthread_create(&thread, 0, work, 0); pthread_join(thread, 0);
            if (fork()) wait(0);
            work(0);
        }";
    let target = with_library(main);
    for probes in ["jump", "trap"] {
        let (report, _) = target.json("depth", &["--stack-size", "8M", "--probes", probes], 0);
        let threads = report["threads"].as_array().unwrap();
        assert_eq!(threads.len(), 3);
        for thread in threads {
            let found = recursion(thread);
            assert_eq!((&found["cycle"], &found["bytes_per_repeat"]), (&json!(["library_descend"]), &json!(1024)));
            assert_eq!(thread["own_line"], json!({"function": "work", "line": "main.c:10"}));
            assert_nearly(&found["repeats"], 7000);
            assert_adds_up(thread);
        }
    }
}

#[test]
fn the_kernel_can_use_a_stack_that_is_being_sampled() {
    let main = r#"#include <fcntl.h>
        #include <signal.h>
        #include <unistd.h>
        static volatile int signals, levels;
        static void count(int number) { signals++; }
        static void use_kernel(void) {
            char untouched[100000];
            long zeros = open("/dev/zero", O_RDONLY), result = 0, bytes = sizeof untouched;
            __asm__ volatile("syscall" : "+a"(result) : "D"(zeros), "S"(untouched), "d"(bytes) : "rcx", "r11", "memory");
            if (result != bytes || close(zeros)) _exit(3);
        }
        static void signal_self(void) { raise(SIGUSR1); }
        int main(void) {
            signal(SIGUSR1, count);
            for (levels = 1; levels <= 100; levels++) library_descend(levels, signal_self);
            library_descend(200, use_kernel);
            if (!vfork()) { library_descend(400, use_kernel); _exit(0); }
            return signals != 100;
        }"#;
    with_library(main).json("depth", &["--budget", "8M"], 0);
}

#[test]
fn a_librarys_debug_file_is_found_in_debuginfods_cache_or_by_its_link() {
    let target = with_library("int main(void) { return library_descend(1 << 30, 0); }");
    let line = |target: &Target, cache: &str| {
        let mut depth = target.command("depth", &["--format", "json"]);
        let report = serde_json::from_str(&depth.env("DEBUGINFOD_CACHE_PATH", cache).run().exits(1).stdout).unwrap();
        overflowed(&report)["overflow"]["turn"][0]["line"].clone()
    };
    assert_eq!(line(&target, "cache"), Value::Null);
    fs::create_dir_all(target.file("cache/abcd1234")).unwrap();
    fs::copy(target.file("library.debug"), target.file("cache/abcd1234/debuginfo")).unwrap();
    assert_eq!(line(&target, "cache"), "deep_library.c:6");

    target.tool("objcopy").args(["--add-gnu-debuglink=library.debug", "libdeep.so"]).run().succeeds();
    target.command("record", &["-o", "run"]).run();
    fs::remove_file(target.file("library.debug")).unwrap();
    assert_eq!(line(&Target::named(target.file("run")), "none"), "deep_library.c:6");
}

#[test]
#[ignore = "needs g++ and userfaultfd"]
fn a_chain_of_destructors_is_blamed_on_the_line_that_drops_it() {
    let source = "#include <memory>
        struct Item { std::unique_ptr<Item> rest; };
        int main() {
            std::unique_ptr<Item> list;
            for (int i = 0; i < 5000; i++) list.reset(new Item{std::move(list)});
            list = nullptr;
        }";
    let target = Target::source("list.cpp", source);
    let dropped = json!({"function": "main", "line": "list.cpp:6"});
    let (report, _) = target.json("depth", &[], 0);
    assert_nearly(&recursion(&report["threads"][0])["repeats"], 5001);
    assert_eq!(recursion(&report["threads"][0])["own_line"], dropped);

    let (report, _) = target.json("depth", &["--stack-size", "256K", "--only", "std::default_delete*"], 1);
    assert_eq!(overflowed(&report)["overflow"]["own_line"], dropped);
    assert_eq!(report["functions"][0]["name"], "std::default_delete<Item>::operator()");
}

#[test]
fn thread_local_data_and_a_call_of_null_are_named() {
    let source = "#include <pthread.h>
        static __thread char cache[100000];
        static void (*hook)(void);
        static int down(int n) { volatile char line[500]; line[0] = cache[0]; return n ? down(n - 1) + 1 : 0; }
        static void *work(void *deep) { if (deep) down(1000); hook(); return 0; }
        int main(int argc, char **argv) { pthread_t it; pthread_create(&it, 0, work, argv[1]); pthread_join(it, 0); }";
    let (target, small) = (Target::source("pool.c", source), ["--stack-size", "128K"]);
    let crash = target.json("depth", &small, 0).0["threads"][1]["crash"].take();
    assert_eq!(json!([crash["function"], crash["line"], crash["bad_call"]]), json!(["work", "pool.c:5", true]));
    assert!(target.text("frames", &[]).contains("a call through a null pointer"));

    let (report, _) = target.with_args(["deep"]).json("depth", &small, 1);
    let (thread, variable) = (overflowed(&report), &overflowed(&report)["thread_local"]["variables"][0]);
    assert_eq!(thread["overflow"]["cause"], "thread_local");
    assert_eq!((&variable["declaration"], &variable["bytes"]), (&json!("char cache[100000]"), &json!(100_000)));
}

#[test]
fn one_frame_is_the_cause_only_if_it_takes_half() {
    let source = "void c(void) { volatile char z[100000]; z[0] = 1; }
        void b(void) { volatile char y[90000]; y[0] = 1; c(); }
        int main(void) { volatile char x[80000]; x[0] = 1; b(); }";
    let (report, _) = Target::from_text("cc", source, DEBUG).json("depth", &["--stack-size", "256K"], 1);
    let overflow = &overflowed(&report)["overflow"];
    let functions: Vec<_> = overflow["costs"].as_array().unwrap().iter().map(|it| &it["function"]).collect();
    assert_eq!(json!([overflow["cause"], functions]), json!(["chain", ["c", "b", "main"]]));
}

#[test]
fn a_probed_array_of_variable_length_costs_its_own_bytes() {
    let source = "int down(int n) { volatile char row[n]; row[0] = 1; return down(n) + row[0]; }
        int main(void) { return down(96); }";
    let target = Target::from_text("gcc", source, &["-g", "-fstack-clash-protection"]);
    let (report, _) = target.json("depth", &["--stack-size", "256K"], 1);
    assert_eq!(overflowed(&report)["overflow"]["costs"][0]["variables"][0]["bytes"], 96);
}

#[test]
fn the_future_that_makes_a_frame_large_is_named() {
    let source = "use std::{pin::pin, task::{Context, Waker}};
        async fn fetch() { let page = [0u8; 100_000]; async {}.await; std::hint::black_box(&page); }
        async fn serve() { fetch().await; fetch().await; fetch().await }
        fn main() { let _ = pin!(serve()).poll(&mut Context::from_waker(Waker::noop())); }";
    let mut target = Target::source("server.rs", source);
    target.tool("rustc").args(["-g", "--edition=2024", "server.rs"]).run().succeeds();
    target.path = target.file("server");
    let (report, _) = target.json("depth", &["--stack-size", "512K"], 1);
    let future = &overflowed(&report)["overflow"]["costs"][0]["variables"][0];
    assert_eq!(
        json!([future["declaration"], future["line"], future["awaited"]]),
        json!(["future of fetch", "server.rs:3", true])
    );
}

#[test]
#[ignore = "needs perl, jq and gcc as Debian ships them"]
fn a_distributions_programs_are_explained() {
    let nested = format!("int x = {}1;", "(".repeat(100_000));
    let runs: [(&str, &[&str], &str); 4] = [
        ("bash", &["-c", "f() { f; }; f"], "execute_command_internal"),
        ("perl", &["-e", "sub f { my @a = sort { f() } 1, 2 } f()"], "Perl_pp_sort"),
        ("jq", &["-n", "reduce range(50000) as $i ([]; [.]) | length"], "jv_array_length"),
        ("gcc", &["-fsyntax-only", "nested.c"], "c_parse_file"),
    ];
    for (program, args, function) in runs {
        let target = Target::named(program).with_args(args);
        fs::write(target.file("nested.c"), &nested).unwrap();
        let (report, _) = target.json("depth", &["--stack-size", "256K"], 1);
        let thread = overflowed(&report);
        assert_eq!(thread["overflow"]["cause"], "recursion", "{program}");
        assert!(thread["path"].to_string().contains(function), "{program}: {thread:#}");
        assert_adds_up(thread);
    }
}

#[test]
fn a_large_variable_of_the_standard_library_goes_by_the_line_that_brought_it_in() {
    let text = "fn main() {\n    let large = Box::new(std::hint::black_box([1_u8; 9 << 20]));\n    println!(\"{}\", large[0]);\n}";
    let target = Target::compile("rustc", Target::source("large.rs", text).file("large.rs"), &["-g", "-O"]);
    let (report, _) = target.json("depth", &["--stack-size", "8M"], 1);
    assert_eq!(overflowed(&report)["overflow"]["costs"][0]["variables"][0]["line"], "large.rs:2");
}
