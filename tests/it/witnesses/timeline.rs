//! A timeline lays a frame out once for all that come to the same point, and reads only the cells that a store has
//! touched. Here each of its steps is held against a layout that is made afresh.

use indexmap::IndexMap;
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
    layouter: Layouter,
    dead_frames: DeadFrames,
    /// An address, and the arguments of a function that a pointer leads into.
    varying: Regex,
    compared: usize,
    /// Each with the first step that has it.
    faults: IndexMap<String, u64>,
}

impl Witness {
    fn plain(&self, text: &str) -> String {
        self.varying.replace_all(text, "$1").replace(" (partly assigned)", "").replace("; partly assigned", "")
    }

    /// What a row has that its slot has not, if anything.
    fn difference(&self, card: CardAt<'_>, row: &Row, slot: &Slot) -> Option<String> {
        let (value, meaning) = (Wording::FULL.content(&slot.content), Wording::FULL.slot_meaning(slot));
        let shown = format!("{}{}", row.declaration, card.fill(&row.meaning));
        let values: Vec<_> = row.fields.iter().map(|field| card.value(field)).collect();
        let agrees = if row.fields[0].name.is_empty() {
            let is_timeless = !matches!(slot.purpose, Purpose::Gap(Gap::Leftover(Some(_))));
            self.plain(values[0]) == self.plain(&value) && (self.plain(&shown) == self.plain(&meaning) || !is_timeless)
        } else {
            // Each number is in the whole value, in order.
            let mut parts = value.split([' ', ',', '{', '}']);
            let mut numbers = values.iter().filter(|it| **it == "?" || it.parse::<i64>().is_ok());
            value.contains('×') || numbers.all(|number| parts.any(|part| part == *number))
        };
        let is_in_place = card.range(row.offset, row.size) == slot.range();
        (!agrees || !is_in_place).then(|| format!("{values:?} {shown}, for {value} {meaning}"))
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
        let mut faults = Vec::from_iter((own.len() != frames.len()).then(|| format!("{} frames", own.len())));
        for (card, frame) in own.into_iter().zip(frames) {
            let Some((in_slots, others)) = card.shape.rows.split_at_checked(frame.all_slots().count()) else {
                faults.push(format!("{} has too few rows", card.label()));
                continue;
            };
            faults.extend(
                in_slots.iter().zip(frame.all_slots()).find_map(|(row, slot)| self.difference(*card, row, slot)),
            );
            for row in others.iter().filter(|row| row.fields[0].name.is_empty()) {
                let value = self.plain(card.value(&row.fields[0]));
                let mut namesakes = frame.off_stack().filter(|local| local.declaration == row.declaration);
                let is_right = namesakes.any(|local| self.plain(&Wording::FULL.content(&local.content())) == value);
                faults.extend((!is_right).then(|| format!("{} is not {value}", row.declaration)));
            }
            self.compared += 1;
        }
        faults.into_iter().for_each(|fault| _ = self.faults.entry(fault).or_insert(event.seq));
    }
}

/// How the timeline of a program differs from fresh layouts.
fn faults(compiler: &str, source: &str, flags: &[&str]) -> Vec<String> {
    let target = Target::compile(compiler, source, flags);
    let recording = target.file("run");
    target.command("record", &["--detail", "instructions", "-o"]).arg(&recording).run();
    let mut witness = Witness {
        timeline: page(&Target::named(&recording), &[]).1,
        layouter: Layouter::default(),
        dead_frames: DeadFrames::default(),
        varying: Regex::new(r"0x(?:…|[0-9a-f]{8})([0-9a-f]{4})|\([^()]*\)\.|\.").unwrap(),
        compared: 0,
        faults: IndexMap::new(),
    };
    let options = Options { detail: Detail::Instructions, ..Options::default() };
    Subject::open(Start { path: recording, ..Start::default() }, options).unwrap().observe(&mut witness).unwrap();
    assert!(witness.compared > 3, "{source}");
    let first = witness.faults.into_iter().take(8);
    first.map(|(fault, seq)| format!("{source} by {compiler} {flags:?}, step {seq}: {fault}")).collect()
}

#[track_caller]
fn assert_none(faults: impl IntoIterator<Item = Vec<String>>) {
    let faults: Vec<_> = faults.into_iter().flatten().collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

const PROGRAMS: [&str; 2] = ["tests/programs/shapes_of_frames.c", "tests/programs/linked.c"];

#[test]
fn every_step_has_the_frames_of_a_fresh_layout() {
    let builds = [&["-g"][..], &["-g", "-O2"], &[]];
    assert_none(builds.into_iter().flat_map(|flags| PROGRAMS.map(|source| faults("cc", source, flags))));
}

#[test]
fn so_has_every_step_of_the_samples() {
    let samples =
        ["fib", "eight_args", "struct_return", "red_zone", "swap", "dangling", "longjmp", "overrun", "signal"];
    let samples = samples.map(|sample| faults("cc", &format!("samples/{sample}.c"), &["-g"]));
    let others =
        [faults("cc", "samples/tail_call.c", &["-g", "-O2"]), faults("cc", "tests/programs/factorial.s", &["-g"])];
    assert_none(samples.into_iter().chain(others));
}

#[test]
#[ignore = "needs clang"]
fn so_has_every_step_of_clangs_code() {
    assert_none([&["-g"][..], &["-g", "-O1"]].map(|flags| faults("clang", PROGRAMS[0], flags)));
}
