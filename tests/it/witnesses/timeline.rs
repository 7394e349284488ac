//! A timeline lays a frame out once for all that come to the same point, and reads only the cells that a store has
//! touched. Here each of its steps is held against a layout that is made afresh.

use regex_lite::Regex;
use stacklens::{
    analysis::{
        dead_frames::DeadFrames,
        layout::{Gap, Layouter, Purpose, Selection, Slot},
        scene::Scene,
    },
    process::Launch as Start,
    report::{
        timeline::{CardAt, CardKind, Row, Timeline},
        wording::Wording,
    },
    run::{Detail, Event, Observer},
    subject::Subject,
    tracer::Options,
};

use crate::page::page;
use crate::support::{Launch, Target};

struct Witness {
    timeline: Timeline,
    name: String,
    layouter: Layouter,
    dead_frames: DeadFrames,
    /// An address, and the arguments of a function that a pointer leads into.
    varying: Regex,
    compared: usize,
}

impl Witness {
    fn plain(&self, text: &str) -> String {
        self.varying.replace_all(text, "$1").replace(" (partly assigned)", "").replace("; partly assigned", "")
    }

    fn compare(&self, card: CardAt<'_>, row: &Row, slot: &Slot, context: &str) {
        assert_eq!(card.range(row.offset, row.size), slot.range(), "{context}");
        let (value, meaning) = (Wording::FULL.content(&slot.content), Wording::FULL.slot_meaning(slot));
        match &row.fields[..] {
            [whole] if whole.name.is_empty() => {
                assert_eq!(self.plain(card.value(whole)), self.plain(&value), "{meaning}, {context}");
                let is_timeless = !matches!(slot.purpose, Purpose::Gap(Gap::Leftover(Some(_))));
                let shown = format!("{}{}", row.declaration, card.fill(&row.meaning));
                assert!(self.plain(&shown) == self.plain(&meaning) || !is_timeless, "{shown} for {meaning}, {context}");
            }
            // Each number is in the whole value, in order.
            fields if !value.contains('×') => {
                let numbers = fields.iter().map(|field| card.value(field)).filter(|it| *it == "?" || it.parse::<i64>().is_ok());
                let mut parts = value.split([' ', ',', '{', '}']);
                numbers.for_each(|number| assert!(parts.any(|part| part == number), "{number} in {value}, {context}"));
            }
            _ => {}
        }
    }
}

impl Observer for Witness {
    fn event(&mut self, event: &Event<'_>) {
        self.dead_frames.event(event);
        let mut scene = Scene { dead_frames: self.dead_frames.near(event.stack.depth()), ..Scene::default() };
        let at = self.timeline.step_of(event.seq);
        if !event.kind.is_step() || self.timeline.step(at).seq != event.seq || !scene.follow(event, u32::MAX) {
            return;
        }
        let layout = self.layouter.layout(&scene, event.program, Selection::newest(64));
        let cards = self.timeline.listed(&self.timeline.stack, at);
        let own: Vec<_> = cards.iter().filter(|card| card.shape.kind == CardKind::Own).collect();
        let frames: Vec<_> = layout.frames.iter().filter(|frame| frame.own).collect();
        assert_eq!(own.len(), frames.len(), "{}, step {}", self.name, event.seq);
        for (card, frame) in own.into_iter().zip(frames) {
            let context = format!("{}, step {}, in {}", self.name, event.seq, card.label());
            let (in_slots, others) = card.shape.rows.split_at(frame.all_slots().count().min(card.shape.rows.len()));
            assert_eq!(in_slots.len(), frame.all_slots().count(), "{context}");
            in_slots.iter().zip(frame.all_slots()).for_each(|(row, slot)| self.compare(*card, row, slot, &context));
            for row in others.iter().filter(|row| row.fields[0].name.is_empty()) {
                let value = self.plain(card.value(&row.fields[0]));
                let mut namesakes = frame.off_stack().filter(|local| local.declaration == row.declaration);
                let is_right = namesakes.any(|local| self.plain(&Wording::FULL.content(&local.content())) == value);
                assert!(is_right, "{} is not {value}, {context}", row.declaration);
            }
            self.compared += 1;
        }
    }
}

fn hold(compiler: &str, source: &str, flags: &[&str]) {
    let target = Target::compile(compiler, source, flags);
    let recording = target.file("run");
    target.command("record", &["--detail", "instructions", "-o"]).arg(&recording).run();
    let mut witness = Witness {
        timeline: page(&Target::named(&recording), &[]).1,
        name: format!("{source} by {compiler} {flags:?}"),
        layouter: Layouter::default(),
        dead_frames: DeadFrames::default(),
        varying: Regex::new(r"0x(?:…|[0-9a-f]{8})([0-9a-f]{4})|\([^()]*\)\.|\.").unwrap(),
        compared: 0,
    };
    let options = Options { detail: Detail::Instructions, ..Options::default() };
    Subject::open(Start { path: recording, ..Start::default() }, options).unwrap().observe(&mut witness).unwrap();
    assert!(witness.compared > 3, "{}", witness.name);
}

const PROGRAMS: [&str; 2] = ["tests/programs/shapes_of_frames.c", "tests/programs/linked.c"];

#[test]
fn every_step_has_the_frames_of_a_fresh_layout() {
    for flags in [&["-g"][..], &["-g", "-O2"], &[]] {
        PROGRAMS.into_iter().for_each(|source| hold("cc", source, flags));
    }
}

#[test]
fn so_has_every_step_of_the_samples() {
    for sample in ["fib", "eight_args", "struct_return", "red_zone", "swap", "dangling", "longjmp", "overrun", "signal"] {
        hold("cc", &format!("samples/{sample}.c"), &["-g"]);
    }
    hold("cc", "samples/tail_call.c", &["-g", "-O2"]);
    hold("cc", "tests/programs/factorial.s", &["-g"]);
}

#[test]
#[ignore = "needs clang"]
fn so_has_every_step_of_clangs_code() {
    for flags in [&["-g"][..], &["-g", "-O1"]] {
        hold("clang", PROGRAMS[0], flags);
    }
}
