//! The contests: what stacklens and each peer are asked to do, and by how much stacklens must win.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::job::{Job, Run, median, race};
use crate::row::{Row, Unit};
use crate::{cores, workloads};

type Contest = fn() -> Result<Vec<Row>>;

pub const ALL: &[(&str, Contest)] = &[
    ("traps", traps),
    ("start-up", start_up),
    ("lines", lines),
    ("moment", moment),
    ("log-calls", || log(&fib(35)?)),
    ("log-loops", || log(&Job::program(compile("benches/peers/merge.c", "")?).arg("800000"))),
    ("log-library", || log(&Job::program(compile("benches/peers/words.c", "")?).arg("200000"))),
    ("check-calls", || check(&fib(32)?)),
    ("check-loops", || check(&Job::program(compile("benches/peers/merge.c", "-O2")?).arg("1000000"))),
    ("check-library", || check(&Job::program(compile("benches/peers/words.c", "")?).arg("100000"))),
    ("record-fib", || record_faster_by(25.0, &fib(32)?)),
    ("record-cores", cores),
    ("record-arguments", || record(&Job::program(compile("benches/peers/queens.c", "")?).arg("10"))),
    ("record-duktape", || record(&Job::program(workloads::duktape()).arg(workloads::file("orders.js")).arg("15"))),
    ("record-lua-O0", || record(&lua("-O0", 150))),
    ("record-lua-O2", || record(&lua("-O2", 200))),
    ("record-sqlite", || record(&sqlite(40_000))),
    ("record-threads", || record(&Job::program(compile("benches/peers/threads.c", "-pthread")?))),
    ("record-python", python),
    ("system-calls", system_calls),
    ("crowd", crowd),
    ("compare", compare),
    ("dangling", dangling),
    ("json-memory", json_memory),
    ("memory", memory),
    ("overflow", overflow),
    ("overflow-stripped", overflow_stripped),
    ("overflow-growth", overflow_growth),
    ("overflow-memory", overflow_memory),
    ("peak", peak),
    ("bound", bound),
];

const UFTRACE_OPTIONS: &str = "--no-libcall -P . -a";
const MEMORY_LIMIT: f64 = 100e6;
/// How much more than its exact share a larger run may cost, for noise.
const TOLERANCE: f64 = 1.25;

fn traps() -> Result<Vec<Row>> {
    const CALLS: usize = 21_891;
    let program = fib(20)?;
    let [ours, gdb, ltrace] = race([
        &Job::stacklens("trace --probes trap --format jsonl").tracing(&program),
        &gdb_script("calls.py").running(&program),
        &Job::new("ltrace -L -x fib").running(&program),
    ])?;
    ours.must_print("\"fib\"", 2 * CALLS)?;
    gdb.must_print(" fib", 2 * CALLS)?;
    ltrace.must_print("fib(", CALLS)?;
    Ok(vec![
        faster("trace fib(20), against a gdb script", &ours, &gdb, 10.0),
        faster("trace fib(20), against ltrace", &ours, &ltrace, 4.0),
    ])
}

fn start_up() -> Result<Vec<Row>> {
    let program = fib(3)?;
    let [ours, uftrace] = race([
        &Job::stacklens("tree").tracing(&program),
        &Job::new("uftrace").words(UFTRACE_OPTIONS).running(&program),
    ])?;
    ours.must_print("fib(", 5)?;
    uftrace.must_print("fib(", 5)?;
    Ok(vec![faster("tree of fib(3), against uftrace", &ours, &uftrace, 2.0)])
}

/// A program that executes so many source lines.
fn stepping(lines: usize) -> Result<Job> {
    Ok(Job::program(compile("benches/peers/steps.c", "")?).arg((lines / 5).to_string()))
}

/// gdb gets a hundredth of the lines, and its time is scaled up.
fn lines() -> Result<Vec<Row>> {
    const GDB_STEPS: usize = 10_000;
    const LINES: usize = 100 * GDB_STEPS;
    let program = stepping(LINES)?;
    let [listed, recorded, gdb] = race([
        &Job::stacklens("trace --detail lines --format jsonl").tracing(&program),
        &Job::stacklens("record --detail lines -o recording").tracing(&program),
        &gdb_script("steps.py").running(&program),
    ])?;
    listed.must_print("\"locals\"", LINES)?;
    gdb.must_print("line ", GDB_STEPS)?;
    let against_gdb = |what, ours: &Run| Row::new(what, Unit::Seconds, [ours.seconds, 100.0 * gdb.seconds], 1000.0);
    Ok(vec![
        against_gdb("1M lines listed with locals, against gdb", &listed),
        against_gdb("the same lines recorded", &recorded),
    ])
}

fn moment() -> Result<Vec<Row>> {
    const LINES: usize = 10_000_000;
    let recorded = Job::stacklens("record --detail lines -o recording").tracing(&stepping(LINES)?).run()?;
    let last_turn = format!("line:steps.c:6#{}", LINES / 5);
    let [last] = race([&Job::stacklens("frames --at").arg(last_turn).arg(recorded.file("recording"))])?;
    last.must_print(&(LINES / 5 - 1).to_string(), 1)?;
    Ok(vec![Row::at_most("frames at the last of 10M lines, against 1 s", Unit::Seconds, last.seconds, 1.0)])
}

fn log(program: &Job) -> Result<Vec<Row>> {
    let [ours, memcheck] = race([
        &Job::stacklens("record --detail instructions -o recording").tracing(program),
        &Job::new("valgrind -q").running(program),
    ])?;
    ours.must_not_print("the write log ended")?;
    Ok(vec![faster("every instruction recorded, against memcheck", &ours, &memcheck, 1.0)])
}

fn check(program: &Job) -> Result<Vec<Row>> {
    let [ours, memcheck] =
        race([&Job::stacklens("check").tracing(program), &Job::new("valgrind -q").running(program)])?;
    Ok(vec![faster("check, against memcheck", &ours, &memcheck, 2.0)])
}

fn recorders(program: &Job) -> [Job; 2] {
    [
        Job::stacklens("record -o recording").tracing(program),
        Job::new("uftrace record -d recording").words(UFTRACE_OPTIONS).running(program),
    ]
}

fn record(program: &Job) -> Result<Vec<Row>> {
    record_faster_by(10.0, program)
}

fn record_faster_by(target: f64, program: &Job) -> Result<Vec<Row>> {
    let [ours, uftrace] = recorders(program);
    let [ours, uftrace, native] = race([&ours, &uftrace, program])?;
    // Nobody can be ten times as fast as a peer that adds little to the program's own time.
    let speed = if uftrace.seconds < 30.0 * native.seconds {
        let added = [&ours, &uftrace].map(|run| run.seconds - native.seconds);
        Row::new("time added by record, against uftrace", Unit::Seconds, added, target)
    } else {
        faster("record, against uftrace", &ours, &uftrace, target)
    };
    let sizes = [ours.bytes_written()?, uftrace.bytes_written()?];
    let [tree, report] = race([
        &Job::stacklens("tree --merge").arg(ours.file("recording")),
        &Job::new("uftrace report -d").arg(uftrace.file("recording")),
    ])?;
    tree.must_print("main", 1)?;
    report.must_print("main", 1)?;
    Ok(vec![
        speed,
        Row::new("file size", Unit::Bytes, sizes, 10.0),
        faster("tree --merge, against uftrace report", &tree, &report, 5.0),
    ])
}

fn python() -> Result<Vec<Row>> {
    let [ours, uftrace] = race(recorders(&Job::new("/usr/bin/python3.11d -c pass")).each_ref())?;
    Ok(vec![faster("record python3.11d -c pass, against uftrace", &ours, &uftrace, 10.0)])
}

/// Sorts runs by where the cores were just before and after them. There is a row for each placing that came up.
fn cores() -> Result<Vec<Row>> {
    const RUNS: usize = 100;
    let [ours, uftrace] = recorders(&fib(32)?);
    let [uftrace] = race([&uftrace])?;
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..RUNS {
        let (before, run, after) = (cores::are_far_apart(), ours.run()?, cores::are_far_apart());
        times[usize::from(before)].extend((before == after).then_some(run.seconds));
    }
    let seen = ["share a cache", "share none"].into_iter().zip(times).filter(|(_, times)| !times.is_empty());
    let row = |(place, times): (&str, Vec<f64>)| {
        let what = format!("{} runs on cores that {place}", times.len());
        Row::new(&what, Unit::Seconds, [median(times), uftrace.seconds], 10.0)
    };
    Ok(seen.map(row).collect())
}

fn system_calls() -> Result<Vec<Row>> {
    let program = Job::program(compile("benches/peers/stats.c", "")?).arg("200000");
    let [recorded, measured, native] =
        race([&recorders(&program)[0], &Job::stacklens("depth").tracing(&program), &program])?;
    measured.must_print("size_of", 1)?;
    let row = |what, run: &Run| Row::at_most(what, Unit::Seconds, run.seconds, 1.2 * native.seconds);
    Ok(vec![row("record, against 1.2 x untraced", &recorded), row("depth, against 1.2 x untraced", &measured)])
}

fn crowd() -> Result<Vec<Row>> {
    let program = Job::program(compile("benches/peers/crowd.c", "-pthread")?);
    let [few, many] = ["2500", "10000"].map(|threads| program.clone().arg(threads));
    let depth = |program| Job::stacklens("depth").tracing(program);
    let [native, small, large] = race([&few, &depth(&few), &depth(&many)])?;
    small.must_print("descend", 1)?;
    let linear = 4.0 * small.seconds * TOLERANCE;
    Ok(vec![
        Row::at_most(
            "depth of 2,500 threads, against 5 x untraced",
            Unit::Seconds,
            small.seconds,
            5.0 * native.seconds,
        ),
        Row::at_most("10,000 threads, against 4 x 2,500 + 25%", Unit::Seconds, large.seconds, linear),
    ])
}

fn compare() -> Result<Vec<Row>> {
    let of = |functions: usize| {
        let definitions =
            (0..functions).map(|n| format!("__attribute__((noipa)) int f{n}(int x) {{ return x + {n}; }}\n"));
        let calls = (0..functions).map(|n| format!("f{n}(1);"));
        let source = definitions.chain(["int main(void) {".into()]).chain(calls).chain(["}".into()]).collect();
        let source = write_source(&format!("many-{functions}.c"), source)?;
        anyhow::Ok(Job::stacklens("compare --format json").arg(compile(&source, "")?).arg(compile(&source, "-Og")?))
    };
    let [small, large] = race([&of(2_000)?, &of(20_000)?])?;
    large.must_print("f19999", 1)?;
    let linear = 10.0 * small.seconds * TOLERANCE;
    Ok(vec![Row::at_most("20,000 functions, against 10 x 2,000 + 25%", Unit::Seconds, large.seconds, linear)])
}

fn dangling() -> Result<Vec<Row>> {
    let program = Job::program(compile("benches/peers/dangling.c", "")?);
    let page = |frees| Job::stacklens("html -o run.html").tracing(&program.clone().arg(frees));
    let [live, freed] = race([&page("0"), &page("1")])?;
    let what = "html with 300 dangling pointers, against none + 25%";
    Ok(vec![Row::at_most(what, Unit::Seconds, freed.seconds, live.seconds * TOLERANCE)])
}

/// fib(31) makes 4.4 million calls.
fn json_memory() -> Result<Vec<Row>> {
    let peak = Job::stacklens("tree --format json -o tree.json").tracing(&fib(31)?).peak_memory()?;
    Ok(vec![Row::at_most("tree --format json, 4M calls, against the limit", Unit::Bytes, peak, MEMORY_LIMIT)])
}

/// fib(33) makes 11 million calls and fib(38) 126 million.
fn memory() -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for (name, words) in [("record", "record -o recording"), ("tree --merge", "tree --merge")] {
        let peak = |n| Job::stacklens(words).tracing(&fib(n)?).peak_memory();
        let (short, long) = (peak(33)?, peak(38)?);
        rows.extend([
            Row::at_most(&format!("{name}, 126M calls, against the limit"), Unit::Bytes, long, MEMORY_LIMIT),
            Row::at_most(&format!("{name}, against 11M calls + 25%"), Unit::Bytes, long, short * TOLERANCE),
        ]);
    }
    Ok(rows)
}

fn overflow_report(stack_size: &str) -> Result<Job> {
    let depth = Job::stacklens("depth --stack-size").arg(stack_size);
    Ok(depth.arg(compile("samples/endless.c", "")?).exiting_with(1))
}

fn overflow() -> Result<Vec<Row>> {
    let report = overflow_report("8M")?;
    let [ours, gdb, sanitizer] = race([
        &report,
        &Job::new("gdb -batch -nx -ex run -ex").arg("bt -2").arg(compile("samples/endless.c", "")?),
        &Job::program(compile("samples/endless.c", "-fsanitize=address")?).exiting_with(1),
    ])?;
    ours.must_print("sum_even", 1)?;
    gdb.must_print(" in main ", 1)?;
    sanitizer.must_print("stack-overflow", 1)?;
    Ok(vec![
        faster("depth of 262,000 frames, against gdb", &ours, &gdb, 100.0),
        faster("the same, against AddressSanitizer", &ours, &sanitizer, 2.0),
        Row::at_most("its memory, against the limit", Unit::Bytes, report.peak_memory()?, MEMORY_LIMIT),
    ])
}

fn overflow_stripped() -> Result<Vec<Row>> {
    let program = compile("samples/endless.c", "-s")?;
    let [ours, gdb] = race([
        &Job::stacklens("depth --stack-size 8M").arg(&program).exiting_with(1),
        &Job::new("gdb -batch -nx -ex run -ex").arg("bt -2").arg(&program),
    ])?;
    ours.must_print("main > [ endless", 1)?;
    gdb.must_print("__libc_start", 1)?;
    Ok(vec![faster("depth of a stripped overflow, against gdb", &ours, &gdb, 100.0)])
}

fn overflow_growth() -> Result<Vec<Row>> {
    let [small, large] = race([&overflow_report("128M")?, &overflow_report("1024M")?])?;
    let linear = 8.0 * small.seconds * TOLERANCE;
    Ok(vec![Row::at_most("depth of 1 GiB, against 8 x 128 MiB + 25%", Unit::Seconds, large.seconds, linear)])
}

fn overflow_memory() -> Result<Vec<Row>> {
    const MIB: f64 = (1 << 20) as f64;
    let show = Job::stacklens("show --stack-size 128M").arg(compile("samples/endless.c", "")?);
    Ok(vec![
        Row::at_most(
            "depth of 256 MiB, against 400 MiB",
            Unit::Bytes,
            overflow_report("256M")?.peak_memory()?,
            400.0 * MIB,
        ),
        Row::at_most("show of 128 MiB, against 4 times that", Unit::Bytes, show.peak_memory()?, 512.0 * MIB),
    ])
}

fn bound() -> Result<Vec<Row>> {
    const FUNCTIONS: usize = 10_000;
    let of = |program: &Path| Job::stacklens("bound --format json").arg(program);
    let [sqlite, python] = race([&of(&workloads::sqlite()), &of(Path::new("/usr/bin/python3.11d"))])?;
    let [small, large] = race([&of(&tangle(FUNCTIONS)?), &of(&tangle(8 * FUNCTIONS)?)])?;
    [&sqlite, &python, &small, &large].iter().try_for_each(|run| run.must_print("\"kind\": \"main\"", 1))?;
    let linear = 8.0 * small.seconds * TOLERANCE;
    Ok(vec![
        Row::at_most("bound of SQLite, against 1 s", Unit::Seconds, sqlite.seconds, 1.0),
        Row::at_most("bound of python3.11d, against 5 s", Unit::Seconds, python.seconds, 5.0),
        Row::at_most("80,000 functions, against 8 x 10,000 + 25%", Unit::Seconds, large.seconds, linear),
    ])
}

/// A program whose functions each call the next, one at random, and any of them through a pointer.
fn tangle(functions: usize) -> Result<PathBuf> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut source = ".globl main; main: jmp f0; .size main,.-main\n".to_owned();
    for number in 0..functions {
        let (next, other) = ((number + 1) % functions, random.usize(..functions));
        let calls = format!("call f{next}; call f{other}; lea f{number}(%rip),%rdi; call *(%rbx)");
        source += &format!("f{number}: push %rbx; {calls}; pop %rbx; ret; .size f{number},.-f{number}\n");
    }
    compile(&write_source(&format!("tangle-{functions}.s"), source + ".section .note.GNU-stack\n")?, "")
}

/// Gives the file's path.
fn write_source(name: &str, text: String) -> Result<String> {
    let path = format!("{}/{name}", env!("CARGO_TARGET_TMPDIR"));
    std::fs::write(&path, text)?;
    Ok(path)
}

fn peak() -> Result<Vec<Row>> {
    let program = fib(36)?;
    let [ours, drd] = race([
        &Job::stacklens("depth").tracing(&program),
        &Job::new("valgrind --tool=drd --show-stack-usage=yes").running(&program),
    ])?;
    ours.must_print("fib", 1)?;
    drd.must_print("finished and used", 1)?;
    Ok(vec![faster("depth of fib(36), against valgrind drd", &ours, &drd, 5.0)])
}

fn faster(what: &str, ours: &Run, theirs: &Run, target: f64) -> Row {
    Row::new(what, Unit::Seconds, [ours.seconds, theirs.seconds], target)
}

pub fn fib(n: u32) -> Result<Job> {
    Ok(Job::program(compile("samples/fib.c", "")?).arg(n.to_string()))
}

fn lua(level: &str, rounds: u32) -> Job {
    Job::program(workloads::lua(level)).arg(workloads::file("busy.lua")).arg(rounds.to_string())
}

fn sqlite(rows: u32) -> Job {
    Job::program(workloads::sqlite()).arg(workloads::file("rows.sql")).arg(rows.to_string())
}

fn gdb_script(name: &str) -> Job {
    Job::new("gdb -batch -nx -x").arg(project_file("benches/peers").join(name)).arg("--args")
}

pub fn compile(source: &str, flag: &str) -> Result<PathBuf> {
    let source = project_file(source);
    let name = format!("{}{flag}", source.file_stem().expect("a file").display());
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    Job::new("gcc -g -O0").words(flag).arg(source).arg("-o").arg(&program).run()?;
    Ok(program)
}

fn project_file(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}
