//! `trace --format jsonl`: one event a line.

use super::{Address, Began, LogEnded, Named, Valued};
use crate::{
    report::{events, log_end::LogEnd},
    run::{Event, Kind, Status, signal_name},
};
use serde::Serialize;
use std::io::{self, Write};

#[derive(Serialize)]
struct Line<T> {
    kind: &'static str,
    seq: u64,
    process: u32,
    thread: u32,
    #[serde(flatten)]
    rest: T,
}

#[derive(Serialize)]
struct Call<'a> {
    stack: u32,
    id: u64,
    parent: Option<u64>,
    depth: usize,
    function: &'a str,
    args: Vec<Named<'a>>,
    return_address: Option<Address>,
    rsp: Address,
    rbp: Address,
    #[serde(flatten)]
    began: Began,
}

#[derive(Serialize)]
struct End<'a, T> {
    id: u64,
    function: &'a str,
    #[serde(flatten)]
    how: T,
}

/// Writes a line of this kind for `event`, with the keys of `rest` after the common ones.
pub fn line(out: &mut impl Write, event: &Event<'_>, kind: &'static str, rest: impl Serialize) -> io::Result<()> {
    serde_json::to_writer(
        &mut *out,
        &Line { kind, seq: event.seq, process: event.process, thread: event.thread, rest },
    )?;
    out.write_all(b"\n")
}

/// Writes the line that says that the write log has ended. It is no event, and has no number.
pub fn write_log_end(out: &mut impl Write, log_end: LogEnd) -> io::Result<()> {
    #[derive(Serialize)]
    #[serde(tag = "kind", rename_all = "snake_case")]
    enum Notice {
        LogEnded(LogEnded),
    }
    serde_json::to_writer(&mut *out, &Notice::LogEnded(log_end.into()))?;
    writeln!(out)
}

/// Writes the line of a numbered event.
pub fn write(out: &mut impl Write, event: &Event<'_>) -> io::Result<()> {
    use serde_json::json;
    let top = event.stack.top().map(|top| (top, event.program[top.routine].name.as_str()));
    match (event.kind, top) {
        (Kind::Call, Some((top, function))) => {
            let (arguments, depth) = (event.arguments(), event.stack.depth());
            let call = Call {
                stack: event.stack.number,
                id: top.id,
                parent: depth.checked_sub(2).map(|parent| event.stack.frames().at(parent).id),
                depth,
                function,
                args: arguments
                    .iter()
                    .map(|argument| Named { name: argument.name, value: Valued(Some(&argument.value)) })
                    .collect(),
                return_address: (!top.return_address.is_null()).then_some(Address(top.return_address.0)),
                rsp: Address(top.rsp),
                rbp: Address(top.rbp),
                began: top.into(),
            };
            line(out, event, "call", call)
        }
        (Kind::Return(_), Some((top, function))) => {
            line(out, event, "return", End { id: top.id, function, how: Valued(event.result().as_ref()) })
        }
        (Kind::Unwind(cause), Some((top, function))) => {
            line(out, event, "unwind", End { id: top.id, function, how: json!({"cause": cause.name()}) })
        }
        (Kind::Output { stream, text }, _) => {
            line(out, event, "output", json!({"stream": events::stream(stream), "text": text}))
        }
        (Kind::Signal(signal), _) => {
            let (name, address) = (signal_name(signal.number), signal.address.map(Address));
            line(
                out,
                event,
                "signal",
                json!({"signal": name, "pc": Address(signal.pc.0), "address": address, "handled": signal.handler.is_some()}),
            )
        }
        (Kind::Fork { parent }, _) => line(out, event, "fork", json!({"parent_process": parent})),
        (Kind::Exec { path }, _) => line(out, event, "exec", json!({"path": path})),
        (Kind::Exit(Status::Code(code)), _) => line(out, event, "exit", json!({"code": code})),
        (Kind::Exit(Status::Signal(signal)), _) => line(out, event, "exit", json!({"signal": signal_name(signal)})),
        (Kind::Exit(Status::Stopped), _) => line(out, event, "exit", json!({"signal": "SIGKILL", "stopped": true})),
        _ => Ok(()),
    }
}
