//! Real programs for the tests and the benchmark: Lua and SQLite from their crates' sources, Duktape from Debian's.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

/// A file of this folder.
pub fn file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/workloads").join(name)
}

/// Lua 5.4 at the optimisation `level`; its arguments are a script and the script's arguments.
pub fn lua(level: &str) -> PathBuf {
    lua_with("cc", &[level])
}

/// The same, from any compiler and with any further arguments for it.
pub fn lua_with(compiler: &str, flags: &[&str]) -> PathBuf {
    let versions = entries(&crate_folder("lua-src"));
    let is_5_4 = |path: &PathBuf| path.file_name().unwrap().to_string_lossy().starts_with("lua-5.4");
    let folder = versions.into_iter().find(is_5_4).unwrap();
    // Lua draws on the clock and on addresses; without that, every run makes the same calls.
    let fixed = ["-Dluai_makeseed(L)=0", "-Dl_randomizePivot()=0", "-DSTRCACHE_N=1", "-DSTRCACHE_M=2"];
    build(compiler, "lua", &folder, &[flags, &fixed].concat())
}

/// SQLite, unoptimised; its arguments are a file of SQL and the value of its parameter.
pub fn sqlite() -> PathBuf {
    let folder = crate_folder("libsqlite3-sys").join("sqlite3");
    build("cc", "sqlite", &folder, &["-O0", "-DSQLITE_OMIT_LOAD_EXTENSION", "-pthread"])
}

/// Duktape, a JavaScript engine of 100,000 lines, at -O2; its arguments are a script and its number of rounds.
#[allow(dead_code, reason = "only the benchmark runs it")]
pub fn duktape() -> PathBuf {
    build("cc", "duktape", Path::new("/usr/share/duktape"), &["-O2"])
}

/// Compiles the driver `NAME.c` with the library in `folder`, unless an earlier run has.
fn build(compiler: &str, name: &str, folder: &Path, flags: &[&str]) -> PathBuf {
    let driver = file(&format!("{name}.c"));
    let mut recipe = DefaultHasher::new();
    (fs::read(&driver).unwrap(), compiler, folder, flags).hash(&mut recipe);
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}-{:x}", recipe.finish()));

    let lock = File::create(program.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    if !program.exists() {
        let mut sources = entries(folder);
        sources.retain(|path| path.extension() == Some("c".as_ref()) && !path.ends_with("wasm32-wasi-vfs.c"));
        let unfinished = program.with_extension("part");
        let mut cc = Command::new(compiler);
        cc.arg("-g").args(flags).arg("-I").arg(folder).arg(driver).args(sources);
        output_of(cc.args(["-lm", "-o"]).arg(&unfinished));
        fs::rename(unfinished, &program).unwrap();
    }
    program
}

/// Where Cargo has unpacked a dependency.
fn crate_folder(name: &str) -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(env!("CARGO_MANIFEST_DIR"));
    cargo.args(["metadata", "--format-version=1", "--filter-platform=x86_64-unknown-linux-gnu"]);
    let metadata: Value = serde_json::from_slice(&output_of(&mut cargo)).unwrap();
    let packages = metadata["packages"].as_array().unwrap();
    let package = packages.iter().find(|package| package["name"] == name).unwrap();
    Path::new(package["manifest_path"].as_str().unwrap()).parent().unwrap().to_owned()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

fn output_of(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}
