//! `trace --format jsonl`: one event a line.

use super::{Began, LogEnded, Valued, line::Line};
use crate::{
    analysis::objects::{Locator, Thrown},
    report::{events, log_end::LogEnd},
    run::{Event, Kind, Status, signal_name},
};
use serde::Serialize;
use std::io::{self, Write};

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
    let top = event.stack.top().map(|top| (top, event.program[top.routine].name.as_str()));
    let line = |kind| Line::new(event, kind);
    match (event.kind, top) {
        (Kind::Call, Some((top, function))) => {
            let (depth, began) = (event.stack.depth(), Began::from(top));
            line("call")
                .field("stack", event.stack.number)
                .field("id", top.id)
                .field("parent", depth.checked_sub(2).map(|parent| event.stack.frames().at(parent).id))
                .field("depth", depth)
                .field("function", function)
                .named(
                    "args",
                    Locator::of(event).top_arguments().iter().map(|argument| (argument.name, &argument.value)),
                )
                .address("return_address", (!top.return_address.is_null()).then_some(top.return_address.0))
                .address("rsp", top.rsp)
                .address("rbp", top.rbp)
                .optional("tail_call", began.tail_call.then_some(true))
                .optional("inherited", began.inherited.then_some(true))
                .optional("handles", began.handles)
                .finish(out)
        }
        (Kind::Return(_), Some((top, function))) => line("return")
            .field("id", top.id)
            .field("function", function)
            .valued(Valued(Locator::result(event).as_ref()))
            .optional(
                "register",
                event
                    .routine()
                    .and_then(|routine| routine.result_register())
                    .filter(|_| event.result().is_some_and(|it| it.is_known())),
            )
            .finish(out),
        (Kind::Unwind(cause), Some((top, function))) => {
            line("unwind").field("id", top.id).field("function", function).field("cause", cause.name()).finish(out)
        }
        (Kind::Throw(exception) | Kind::Catch(exception), top) => {
            let thrown = Thrown::of(event, exception);
            line(if thrown.is_caught { "catch" } else { "throw" })
                .field("id", top.map(|(top, _)| top.id))
                .field("function", top.map(|(_, function)| function))
                .field("type", &thrown.type_name)
                .valued(Valued(Some(&thrown.value)))
                .field("file", thrown.line.as_ref().map(|line| line.file_name()))
                .field("line", thrown.line.as_ref().map(|line| line.number))
                .optional("rethrown", thrown.is_rethrown.then_some(true))
                .finish(out)
        }
        (Kind::Output { stream, text }, _) => {
            line("output").field("stream", events::stream(stream)).field("text", text).finish(out)
        }
        (Kind::Signal(signal), _) => line("signal")
            .field("signal", signal_name(signal.number))
            .address("pc", signal.pc.0)
            .address("address", signal.address)
            .field("handled", signal.handler.is_some())
            .finish(out),
        (Kind::Fork { parent }, _) => line("fork").field("parent_process", parent).finish(out),
        (Kind::Exec { path }, _) => line("exec").field("path", path).finish(out),
        (Kind::Exit(Status::Code(code)), _) => line("exit").field("code", code).finish(out),
        (Kind::Exit(Status::Signal(signal)), _) => line("exit").field("signal", signal_name(signal)).finish(out),
        (Kind::Exit(Status::Stopped), _) => line("exit").field("signal", "SIGKILL").field("stopped", true).finish(out),
        _ => Ok(()),
    }
}
