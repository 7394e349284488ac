//! The values of environment variables stay out of recordings and reports.

use std::fs;

use crate::support::{DEBUG, Launch, Target};

const SECRET: &str = "opensesame-opensesame-opensesame-opensesame";
const PROGRAM: &str = r#"
#include <stdlib.h>
#include <unistd.h>
int crash(char *value, char *entry, char *argument) { return *(volatile int *)0; }
int main(int argc, char **argv, char **envp) {
    if (argc == 1) execl(*argv, *argv, "a=b", (char *)0);
    return crash(getenv("A_TOKEN"), envp[0], argv[1]);
}"#;

/// Runs a command with the secret in the first variable, which lies right after the arguments.
fn report(target: &Target, command: &str, options: &[&str]) -> String {
    target.command(command, options).env_clear().envs([("A_TOKEN", SECRET), ("B", SECRET)]).run().stdout
}

/// A recording's compressed blocks follow a header, each behind its length and a checksum.
fn unpacked(recording: &[u8]) -> String {
    let (mut rest, mut stream) = (&recording[12..], Vec::new());
    while let Some((length, _)) = rest.split_first_chunk() {
        let (block, after) = rest[12..].split_at(u32::from_le_bytes(*length) as usize);
        stream.extend(block);
        rest = after;
    }
    String::from_utf8_lossy(&zstd::decode_all(&stream[..]).unwrap()).into_owned()
}

#[test]
fn a_recording_of_a_crash_after_an_exec_holds_names_and_no_values() {
    let target = Target::from_text("cc", PROGRAM, DEBUG);
    report(&target, "record", &["-o", "run.stacklens"]);
    let text = unpacked(&fs::read(target.file("run.stacklens")).unwrap());
    assert!(text.contains("a=b\0A_TOKEN=*****") && !text.contains("sesame"));
}

#[test]
fn a_pointer_into_the_environment_shows_the_name() {
    let target = Target::from_text("cc", PROGRAM, DEBUG).with_args(["a=b"]);
    let events = report(&target, "trace", &["--detail", "frames", "--format", "jsonl"]);
    assert_eq!(events.matches("A_TOKEN=<withheld>").count(), 2, "{events}");
    let frames = report(&target, "frames", &["--all", "--raw", "--format", "json"]);
    assert!(frames.contains("A_TOKEN=<withheld>") && frames.contains("a=b") && !frames.contains("sesame"), "{frames}");
}

#[test]
fn a_running_process_shows_no_value() {
    let text = "#include <fcntl.h>\n#include <stdlib.h>\n#include <unistd.h>\n#include <sys/prctl.h>\n\
                int main(void) { char *token = getenv(\"A_TOKEN\"); prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);\n\
                creat(\"ready\", 0600); pause(); }";
    let target = Target::from_text("cc", text, DEBUG);
    let mut running = target.tool(&target.path).env("A_TOKEN", SECRET).start(None);
    running.wait_for("the program", || target.file("ready").exists());
    let pid = running.pid().to_string();
    let frames =
        crate::support::stacklens().args(["frames", "--pid", &pid, "--format", "json"]).run().succeeds().stdout;
    assert!(frames.contains("A_TOKEN=<withheld>") && !frames.contains("sesame"), "{frames}");
}
