//! Small programs for unit tests, assembled and linked by the system's C compiler.

use super::{Catalog, Files, Mapping, Modules, RuntimeAddr};
use std::{fs, process::Command};

/// Where each program is taken to be loaded.
const BASE: u64 = 0x5555_0000_0000;

/// A position-independent file made of `assembly` alone, as a process would have it.
pub fn load(assembly: &str) -> Modules {
    let folder = tempfile::tempdir().unwrap();
    let (source, path) = (folder.path().join("unit.s"), folder.path().join("libunit.so.1"));
    fs::write(&source, format!("{assembly}\n.section .note.GNU-stack\n")).unwrap();
    let built = Command::new("cc").args(["-shared", "-nostdlib", "-o"]).args([&path, &source]).status().unwrap();
    assert!(built.success());
    let files = Files::archive();
    files.insert(path.clone(), fs::read(&path).unwrap());
    let mapping = Mapping { path, range: BASE..BASE + 0x100_0000, traced: true };
    Modules::default().updated(&Catalog::new(files), vec![mapping])
}

/// The assembly of a function with a symbol.
pub fn function(name: &str, body: &str) -> String {
    format!(".text; .globl {name}; .hidden {name}; .type {name},@function; {name}: {body}; .size {name},.-{name}\n")
}

/// Where the function of this name starts.
pub fn entry(modules: &Modules, name: &str) -> RuntimeAddr {
    let module = modules.at(RuntimeAddr(BASE)).unwrap();
    let function = module.image().unwrap().functions().iter().find(|function| function.name == name).unwrap();
    module.to_runtime(function.entry)
}
