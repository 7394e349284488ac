//! `--core` and `--pid`, which read a process at one moment instead of running TARGET.

use super::{build, destination::OldFile, note, report::Place, target::TargetArgs};
use crate::{frozen::Frozen, process, view::text::counted};
use anyhow::{Result, anyhow, bail, ensure};
use nix::unistd::Pid;
use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

/// Flatten it after [`TargetArgs`], whose TARGET it makes optional.
#[derive(clap::Args)]
#[command(next_help_heading = "After the fact", mut_args(spare_target))]
pub struct FrozenArgs {
    /// Read this core file; TARGET is its executable [default: the one that the core names]
    #[arg(long, value_name = "FILE", conflicts_with = "pid")]
    core: Option<PathBuf>,
    /// Stop this process for a moment, read every thread, and let it go on
    #[arg(long, value_parser = clap::value_parser!(i32).range(1..))]
    pid: Option<i32>,
}

fn spare_target(arg: clap::Arg) -> clap::Arg {
    if arg.get_id() == "targets" { arg.required(false).required_unless_present_any(["core", "pid"]) } else { arg }
}

/// Only a regular file is looked into, since a pipe would lose what is read.
fn is_core(path: &Path) -> bool {
    let mut header = [0; 64];
    let is_read = path.is_file() && File::open(path).and_then(|mut file| file.read_exact(&mut header)).is_ok();
    is_read && process::is_core(&header)
}

/// The files that a process has loaded, and those that the debug info of its own code names.
pub fn files(frozen: &Frozen) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for module in frozen.threads.iter().take(1).flat_map(|thread| thread.machine.modules.iter()) {
        files.push(module.mapping.path.clone());
        if module.mapping.traced
            && let Some(image) = module.image()
        {
            files.extend(image.source_files().into_iter().map(PathBuf::from));
        }
    }
    files
}

impl FrozenArgs {
    /// The process, if either option was given or the last TARGET is a core file. It has only the thread that
    /// `--thread` names, if that does. A running one has its statics and its heap only if it is `with_data`.
    pub fn open(&self, target: &TargetArgs, place: Place<'_>, with_data: bool) -> Result<Option<Frozen>> {
        let (core, targets) = match target.targets.split_last() {
            Some((last, others)) if self.core.is_none() && self.pid.is_none() && is_core(last) => (Some(last), others),
            _ => (self.core.as_ref(), &target.targets[..]),
        };
        let name = match (core, self.pid) {
            (Some(core), _) => core.display().to_string(),
            (_, Some(pid)) => format!("process {pid}"),
            _ => return Ok(None),
        };
        if let Some(option) = target.live_option().filter(|option| *option != "--lib") {
            bail!("stacklens does not run {name}, so {option} cannot apply; leave it out");
        }
        target.note_idle_options(&format!("{name} is not run"));
        target.toolchain.ensure_unused(&name)?;
        let executable = match targets {
            [] => None,
            [one] if !build::is_source(one) => Some(super::target::find_program(one)?),
            _ => bail!("{name} needs the very executable that was running; give that alone as TARGET"),
        };
        let selection = target.selection()?;
        let (executable, traced) = (executable.as_deref(), |library: &Path| selection.takes_library(library));
        let frozen = match core {
            Some(core) => Frozen::from_core(core, executable, &traced),
            None => Frozen::from_process(Pid::from_raw(self.pid.unwrap_or_default()), executable, &traced, with_data),
        };
        let mut frozen = frozen.map_err(|error| anyhow!("{name} {error}"))?;
        if let Some(old) = OldFile::at(place.path) {
            old.spare(files(&frozen))?;
        }
        for library in &frozen.changed {
            note(&format!(
                "{} is missing or has changed since it was loaded, so the callers of its functions cannot be found",
                library.display()
            ));
        }
        let threads = frozen.threads.len() as u64;
        frozen.threads.retain(|thread| target.thread.is_none_or(|wanted| wanted == thread.number));
        ensure!(!frozen.threads.is_empty(), "{name} has {}; check --thread", counted(threads, "thread"));
        Ok(Some(frozen))
    }
}
