//! `frames --format json`.

use super::{
    Address, LogEnded,
    objects::{ChangedPart, InnerPointer, Object, Target},
};
use crate::{
    analysis::{
        layout::{self, Content, FrameLayout, FrameList, Role, State},
        scene::Scene,
        walk::Evidence,
    },
    report::{log_end::LogEnd, wording::Wording},
};
use serde::{Serialize, Serializer, ser::SerializeSeq};
use std::io::{self, Write};

#[derive(Serialize)]
struct Report<'a> {
    seq: u64,
    event: String,
    process: u32,
    thread: u32,
    rsp: Address,
    rbp: Option<Address>,
    #[serde(serialize_with = "frames")]
    frames: &'a FrameList<'a>,
    folded: Option<Fold>,
    startup: Vec<Slot<'a>>,
    objects: Vec<Object<'a>>,
    walk_ended: Option<String>,
    log_ended: Option<LogEnded>,
}

#[derive(Serialize)]
struct Fold {
    before: usize,
    bytes: u64,
    frames: u64,
}

#[derive(Serialize)]
struct Frame<'a> {
    cfa: Address,
    file: Option<&'a str>,
    function: &'a str,
    id: Option<u64>,
    inlined: &'a [String],
    label: String,
    line: Option<u32>,
    module: Option<&'a str>,
    own: bool,
    pc: Option<Address>,
    rbp: Option<Address>,
    red_zone: Vec<Slot<'a>>,
    registers: Vec<Local<'a>>,
    return_address: Option<Address>,
    size: u64,
    slots: Vec<Slot<'a>>,
    tail_callers: Vec<String>,
    walked: bool,
}

#[derive(Serialize)]
struct Slot<'a> {
    address: Address,
    #[serde(skip_serializing_if = "String::is_empty")]
    bytes: String,
    changed: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    changed_parts: Vec<ChangedPart>,
    #[serde(skip_serializing_if = "Option::is_none")]
    declaration: Option<&'a str>,
    name: Option<&'a str>,
    note: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    overwritten: Option<Overwritten>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'static str>,
    role: &'static str,
    size: u64,
    #[serde(flatten)]
    held: Held,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    written_by: Option<WrittenBy>,
}

#[derive(Serialize)]
struct WrittenBy {
    file: Option<String>,
    line: Option<u32>,
    library: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    register: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    instruction: Option<String>,
}

#[derive(Serialize)]
struct Overwritten {
    original: Option<Address>,
}

#[derive(Serialize)]
struct Local<'a> {
    declaration: &'a str,
    name: &'a str,
    note: String,
    register: Option<String>,
    #[serde(flatten)]
    held: Held,
}

/// The keys that slots and variables in registers share.
#[derive(Serialize)]
struct Held {
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    target: Option<Target>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pointers: Vec<InnerPointer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unavailable: Option<&'static str>,
    value: Option<String>,
}

/// Writes the frames of `scene`, oldest first.
pub fn write(out: &mut impl Write, scene: &Scene, list: &FrameList<'_>, log_end: Option<LogEnd>) -> io::Result<()> {
    let objects = list.objects();
    let report = Report {
        seq: scene.seq,
        event: Wording::FULL.event(&scene.event),
        process: scene.process,
        thread: scene.thread,
        rsp: Address(list.rsp()),
        rbp: list.rbp().map(Address),
        frames: list,
        folded: list.fold.map(|fold| Fold { before: fold.before, bytes: fold.bytes, frames: fold.frames }),
        startup: list.startup.iter().map(|it| slot(it, list)).collect(),
        objects: objects.statics.iter().chain(&objects.blocks).map(Object::from).collect(),
        walk_ended: list.broken.map(|ending| ending.to_string()),
        log_ended: log_end.map(LogEnded::from),
    };
    serde_json::to_writer(&mut *out, &report)?;
    writeln!(out)
}

/// Each is laid out in its turn, since an overflow has hundreds of thousands.
fn frames<S: Serializer>(list: &FrameList<'_>, to: S) -> Result<S::Ok, S::Error> {
    let mut sequence = to.serialize_seq(Some(list.count()))?;
    (0..list.count()).try_for_each(|index| sequence.serialize_element(&frame(&list.frame(index), list)))?;
    sequence.end()
}

fn frame<'a>(frame: &'a FrameLayout, list: &FrameList<'_>) -> Frame<'a> {
    let slot = |it| slot(it, list);
    Frame {
        cfa: Address(frame.cfa),
        file: frame.line.as_ref().map(|line| line.file_name()),
        function: &frame.function,
        id: frame.activation.map(|(id, _)| id),
        inlined: &frame.inlined,
        label: Wording::FULL.label(&frame.call),
        line: frame.line.as_ref().map(|line| line.number),
        module: frame.module.as_deref(),
        own: frame.own,
        pc: frame.pc.map(|pc| Address(pc.0)),
        rbp: frame.rbp.map(Address),
        red_zone: frame.red_zone.iter().map(slot).collect(),
        registers: frame.off_stack().map(local).collect(),
        return_address: frame.return_address.map(|to| Address(to.0)),
        size: frame.size,
        slots: frame.slots.iter().map(slot).collect(),
        tail_callers: frame.tail_callers.iter().map(|caller| Wording::FULL.label(caller)).collect(),
        walked: frame.evidence == Evidence::Walked,
    }
}

fn slot<'a>(slot: &'a layout::Slot, list: &FrameList<'_>) -> Slot<'a> {
    let masked = if slot.role == Role::Canary { "masked" } else { "leftover or padding" };
    Slot {
        address: Address(slot.address),
        bytes: slot.bytes.iter().map(|byte| format!("{byte:02x}")).collect(),
        changed: slot.changed,
        changed_parts: match &slot.purpose {
            layout::Purpose::Variable { remarks, .. } => ChangedPart::all(&remarks.new_parts),
            _ => Vec::new(),
        },
        declaration: slot.declaration.as_deref(),
        name: slot.name.as_deref(),
        note: Wording::FULL.slot_meaning(slot),
        overwritten: slot.overwritten.then(|| Overwritten { original: slot.original.map(Address) }),
        reason: slot.purpose.reason(),
        text: slot.text.as_deref().map(|text| String::from_utf8_lossy(text).into_owned()),
        role: slot.role.name(),
        size: slot.size,
        held: held(slot.content.clone(), masked, slot.state, slot.target.as_ref()),
        written_by: list.last_write(slot).map(|write| WrittenBy {
            file: write.line.as_ref().map(|line| line.file_name().to_owned()),
            line: write.line.map(|line| line.number),
            library: write.by_library,
            register: slot.write.as_ref().and_then(layout::Write::register),
            instruction: slot.write.as_ref().and_then(|write| write.place.clone()),
        }),
    }
}

fn local(local: &layout::Local) -> Local<'_> {
    let held = held(local.content(), "", local.state, local.target.as_ref());
    Local {
        declaration: &local.declaration,
        name: &local.name,
        note: Wording::FULL.local_meaning(local),
        register: local.place(),
        held,
    }
}

fn held(content: Content, masked: &'static str, state: Option<State>, target: Option<&layout::Target>) -> Held {
    let pointers = if let Content::Value(value) = &content { InnerPointer::all(value) } else { Vec::new() };
    let value = match content {
        Content::Value(value) => Ok(value.to_string()),
        Content::Word(word) => Ok(format!("{word:#x}")),
        Content::Unknown(why) => Err(why.words()),
        Content::Masked => Err(masked),
    };
    Held {
        state: state.map(State::name),
        target: target.map(Target::from),
        pointers,
        unavailable: value.as_ref().err().copied(),
        value: value.ok(),
    }
}
