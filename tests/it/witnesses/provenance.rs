//! A program says where its own pointers come from, and the replay must agree.

use stacklens::binary::register::{RCX, RDI, RDX, RSI};
use stacklens::process::Launch;
use stacklens::run::{Derivation, Detail, Event, Kind, Observer};
use stacklens::subject::Subject;
use stacklens::tracer::{Firing, Options};

use crate::support::{DEBUG, Target};

/// The start of a pointer's object, the size of a block or else -1, and whether it has ended.
type Object = (u64, i64, bool);

/// For each call of `expect`: what the replay found, and what the program said.
#[derive(Default)]
struct Claims(Vec<(Option<Object>, Object)>);

impl Observer for Claims {
    fn event(&mut self, event: &Event<'_>) {
        let is_claim = matches!(event.kind, Kind::Call) && event.routine().is_some_and(|it| it.name == "expect");
        let Some(machine) = event.machine.filter(|_| is_claim) else { return };
        let [start, size, state] = [RSI, RDX, RCX].map(|register| machine.registers.get(register).unwrap());
        let provenance = machine.provenance_in(RDI).unwrap();
        let found = match provenance.derivation() {
            Derivation::Frame { entered_at, .. } => {
                Some((provenance.base, -1, event.stack.entered_at(entered_at).is_none()))
            }
            Derivation::Seen(step) => {
                let block = machine.heap().unwrap().at_step(provenance.base, step);
                block.map(|block| (block.address, block.size as i64, block.freed.is_some()))
            }
        };
        self.0.push((found, (start, size as i64, state == 1)));
    }
}

fn assert_claims_hold(compiler: &str, flags: &[&str], firing: Firing) {
    let target = Target::compile(compiler, "tests/programs/provenance.c", &[DEBUG, &["-w"], flags].concat());
    let launch = Launch { path: target.path.clone(), arguments: vec!["provenance".into()], ..Launch::default() };
    let (options, mut claims) = (Options { detail: Detail::Frames, firing, ..Options::default() }, Claims::default());
    Subject::open(launch, options).unwrap().observe(&mut claims).unwrap();
    let (found, said): (Vec<_>, Vec<_>) = claims.0.into_iter().map(|(found, said)| (found, Some(said))).unzip();
    assert_eq!((found.len(), found), (15, said), "{compiler} {flags:?}");
}

#[test]
fn a_pointer_keeps_the_local_or_the_block_that_it_was_made_from() {
    assert_claims_hold("cc", &[], Firing::Jump);
    assert_claims_hold("cc", &[], Firing::Trap);
    assert_claims_hold("cc", &["-static"], Firing::Jump);
}

#[test]
#[ignore = "needs clang and musl-gcc"]
fn so_it_does_with_another_compiler_or_allocator() {
    assert_claims_hold("clang", &[], Firing::Jump);
    assert_claims_hold("musl-gcc", &[], Firing::Jump);
}
