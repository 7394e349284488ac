//! `frames --format json`.

use super::Address;
use crate::analysis::{
    layout::{Content, FrameLayout, Layout, Local, Role, Slot, State, Target},
    scene::Scene,
    walk::Evidence,
};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use std::io::{self, Write};

#[derive(Serialize)]
struct Report<'a> {
    seq: u64,
    event: &'a str,
    process: u32,
    thread: u32,
    rsp: Address,
    rbp: Option<Address>,
    #[serde(serialize_with = "frames")]
    frames: &'a [FrameLayout],
    folded: Option<Value>,
    startup: Vec<Value>,
    walk_ended: Option<String>,
}

/// Writes the frames of `scene`, oldest first.
pub fn write(out: &mut impl Write, scene: &Scene, layout: &Layout) -> io::Result<()> {
    let report = Report {
        seq: scene.seq,
        event: &scene.what,
        process: scene.process,
        thread: scene.thread,
        rsp: Address(layout.rsp),
        rbp: layout.rbp.map(Address),
        frames: &layout.frames,
        folded: layout.fold.map(|fold| json!({"before": fold.before, "frames": fold.frames, "bytes": fold.bytes})),
        startup: layout.startup.iter().map(slot).collect(),
        walk_ended: layout.broken.map(|ending| ending.to_string()),
    };
    serde_json::to_writer(&mut *out, &report)?;
    writeln!(out)
}

/// One at a time, since an overflow has hundreds of thousands.
fn frames<S: Serializer>(frames: &[FrameLayout], to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(frames.iter().map(frame))
}

fn frame(frame: &FrameLayout) -> Value {
    json!({
        "function": frame.function,
        "label": frame.label,
        "id": frame.activation.map(|(id, _)| id),
        "own": frame.own,
        "module": frame.module,
        "pc": frame.pc.map(Address),
        "file": frame.line.as_ref().map(|line| line.file_name()),
        "line": frame.line.as_ref().map(|line| line.number),
        "inlined": frame.inlined,
        "tail_callers": frame.tail_callers,
        "cfa": Address(frame.cfa),
        "size": frame.size,
        "rbp": frame.rbp.map(Address),
        "return_address": frame.return_address.map(Address),
        "walked": frame.evidence == Evidence::Walked,
        "slots": frame.slots.iter().map(slot).collect::<Vec<_>>(),
        "red_zone": frame.red_zone.iter().map(slot).collect::<Vec<_>>(),
        "registers": frame.off_stack().map(local).collect::<Vec<_>>(),
    })
}

fn slot(slot: &Slot) -> Value {
    let masked = if slot.role == Role::Canary { "masked" } else { "leftover or padding" };
    let mut object = json!({
        "address": Address(slot.address),
        "size": slot.size,
        "role": slot.role.name(),
        "name": slot.name,
        "note": slot.note,
        "changed": slot.changed,
    });
    describe(&mut object, &slot.content, masked, slot.declaration.as_ref(), slot.state, slot.target.as_ref());
    if slot.overwritten {
        object["overwritten"] = json!({"original": slot.original.map(Address)});
    }
    if !slot.bytes.is_empty() {
        object["bytes"] = slot.bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>().into();
    }
    object
}

fn local(local: &Local) -> Value {
    let mut object = json!({"name": local.name, "register": local.place(), "note": local.note()});
    describe(&mut object, &local.content(), "", Some(&local.declaration), local.state, local.target.as_ref());
    object
}

/// Adds the keys that slots and variables in registers share.
fn describe(
    object: &mut Value,
    content: &Content,
    masked: &str,
    declaration: Option<&String>,
    state: Option<State>,
    target: Option<&Target>,
) {
    let (value, unavailable) = match content {
        Content::Text(text) => (json!(text), None),
        Content::Word(word) => (json!(Address(*word)), None),
        Content::Unknown(why) => (Value::Null, Some(json!(why.to_string()))),
        Content::Masked => (Value::Null, Some(json!(masked))),
    };
    let target = target.map(|to| json!({"address": Address(to.address), "name": to.name, "dangling": to.dangling}));
    let keys = [
        ("value", Some(value)),
        ("unavailable", unavailable),
        ("declaration", declaration.map(|text| json!(text))),
        ("state", state.map(|state| json!(state.name()))),
        ("target", target),
    ];
    for (key, value) in keys {
        value.into_iter().for_each(|value| object[key] = value);
    }
}
