//! Limits that end a command which runs away.

use std::process::{Command, Stdio};

/// They are inherited, so each process of a traced program has them too.
#[derive(Clone, Copy)]
pub struct Caps {
    pub cpu_seconds: u64,
    pub address_space_mib: u64,
}

impl Caps {
    /// A command that becomes `program` under these limits.
    pub fn command(self, program: &str) -> Command {
        let (seconds, kib) = (self.cpu_seconds, self.address_space_mib << 10);
        let script = format!("ulimit -c 0 && ulimit -t {seconds} && ulimit -v {kib} && exec \"$0\" \"$@\"");
        let mut command = Command::new("sh");
        command.args(["-c", &script, program]).stdin(Stdio::null());
        command
    }
}
