//! Pages and figures name none of the user's folders, and no value of a `-D` flag.

use std::io::Read;

use base64::Engine;

use crate::support::{DEBUG, Launch, Target};

/// Each figure of `target`, and the data of its page.
fn shared(target: &Target, options: &[&str]) -> Vec<String> {
    let text = |command, own: &str| target.text(command, &[options, &Vec::from_iter(own.split_whitespace())].concat());
    let page = text("html", "--steps 3");
    let packed = page.split_once("application/octet-stream\">").unwrap().1.split_once('<').unwrap().0;
    let (bytes, mut timeline) = (base64::engine::general_purpose::STANDARD.decode(packed).unwrap(), String::new());
    flate2::read::GzDecoder::new(&*bytes).read_to_string(&mut timeline).unwrap();
    let trees = ["svg", "dot", "mermaid"].map(|format| text("tree", &format!("--detail frames --format {format}")));
    [&[timeline, text("frames", "--all --format svg"), text("depth", "--format svg")], &trees[..]].concat()
}

#[test]
fn a_title_has_the_names_of_macros_only() {
    let flags = "--cflags=-DKEY=hunter1 -D 'WORD=a hunter2' -Wp,-DX=hunter3 -I/srv/hunter4 -fno-inline";
    let all = shared(&Target::sample("fib"), &[flags]);
    assert!(all[1].contains("-O0 -DKEY=… -DWORD=… -fno-inline"), "{}", all[1]);
    assert!(all.iter().all(|text| !text.contains("hunter")));
}

#[test]
fn a_path_that_the_program_holds_loses_its_folder() {
    let source = "#include <unistd.h>
        int greet(const char *name) { return name[0]; }
        int main(int argc, char **argv) { greet(argv[0]); if (argc == 1) execl(argv[0], argv[0], \"again\", NULL); }";
    let live = Target::from_text("cc", source, DEBUG);
    let folder = live.path.parent().unwrap().file_name().unwrap().to_str().unwrap();
    let recorded = Target::named("run");
    live.command("record", &["--detail", "lines", "-o"]).arg(recorded.file("run")).run().succeeds();
    for target in [&live, &recorded] {
        let all = shared(target, &[]);
        assert!(all[0].contains("…/program"));
        assert!(all[1].contains("…/program"), "{}", all[1]);
        assert!(all.iter().all(|text| !text.contains(folder)));
    }
}
