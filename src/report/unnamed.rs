//! Why a frame has the bytes that no variable has, in words.

use crate::{
    analysis::layout::{Content, Gap, Manner, Operand, Purpose, Slot, Write},
    binary::{Line, register::CALLEE_SAVED},
    value::Value,
};

/// The footnote on the sign that stands for a gap's value.
pub const MASKED: [&str; 2] = ["· ", "whatever earlier calls left there; --raw shows it"];

/// Such as `alignment: keeps rsp a multiple of 16`.
pub fn gap(gap: &Gap) -> String {
    match gap {
        Gap::Alignment => "alignment: keeps rsp a multiple of 16".to_owned(),
        Gap::Realignment => "alignment: the prologue rounded rsp down".to_owned(),
        Gap::Padding { below, multiple } => {
            format!("padding: aligns {} to {multiple} bytes", below.as_deref().unwrap_or("the next slot"))
        }
        Gap::Rounding => "padding: locals get 16 bytes at a time".to_owned(),
        Gap::Between => "padding between variables".to_owned(),
        Gap::Inside(variable) => format!("padding inside {variable}"),
        Gap::Leftover(Some(function)) => format!("leftover of {function}, not written yet"),
        Gap::Leftover(None) => "leftover: not written yet by this call".to_owned(),
        Gap::Allocated => "from alloca, not written yet".to_owned(),
        Gap::Doubtful => "not known: in use, or a leftover".to_owned(),
        Gap::Unused => "unused: no instruction refers to it".to_owned(),
        Gap::Signal => "the CPU's state, saved by the kernel".to_owned(),
        Gap::Untraced => "locals of code that is not traced".to_owned(),
    }
}

/// Such as `line 7`, or `fib+9` where there are no lines. Another function's line has its file too.
pub fn place(write: &Write) -> Option<String> {
    let line = |line: &Line| match write.manner {
        Manner::Callee(_) => line.to_string(),
        _ => format!("line {}", line.number),
    };
    write.line.as_ref().map(line).or_else(|| write.place.clone())
}

/// Such as `pushed from rdi (caller-saved), line 7`. Who saves a register is beside the point for an argument.
fn how(write: &Write, is_argument: bool) -> String {
    let from = |operand: &Operand| match operand {
        Operand::Register(register, bytes) => format!(" from {}", register.part(*bytes)),
        Operand::Constant => " as a constant".to_owned(),
        Operand::Other => String::new(),
    };
    let deed = match &write.manner {
        Manner::Pushed(operand @ Operand::Register(register, _)) if write.is_save && !is_argument => {
            let saver = if CALLEE_SAVED.contains(register) { "callee" } else { "caller" };
            format!("pushed{} ({saver}-saved)", from(operand))
        }
        Manner::Pushed(operand) => format!("pushed{}", from(operand)),
        Manner::Stored(operand) => format!("stored{}", from(operand)),
        Manner::Updated => "updated".to_owned(),
        // The place names the function.
        Manner::Callee(_) if write.line.is_none() => return format!("written by {}", place(write).unwrap_or_default()),
        Manner::Callee(name) | Manner::Library(Some(name)) => format!("written by {name}"),
        Manner::Library(None) => "written by a library".to_owned(),
        Manner::Kernel => "written by a system call".to_owned(),
    };
    place(write).into_iter().fold(deed, |deed, place| format!("{deed}, {place}"))
}

/// What a slot is that has a value but no name, with its pointer's `target` if it has one.
pub fn stored(slot: &Slot, target: Option<String>) -> String {
    let is_argument = slot.argument_of.is_some() || slot.purpose == Purpose::Argument;
    let how = slot.write.as_ref().map(|write| how(write, is_argument));
    let register = slot.write.as_ref().and_then(Write::register);
    let (what, how) = match (&slot.purpose, register) {
        (Purpose::Spill, Some(register)) => {
            let place = slot.write.as_ref().and_then(place).map(|place| format!(", {place}"));
            (Some(format!("spill of {register}{}", place.unwrap_or_default())), None)
        }
        (Purpose::VariadicRegister, register) => {
            (Some(format!("{}, kept for va_arg", register.as_deref().unwrap_or("a register"))), None)
        }
        (Purpose::ResultAddress, _) => (Some("where the result goes (arrived in rdi)".to_owned()), None),
        (Purpose::Spill | Purpose::Temporary, _) => (Some("temporary".to_owned()), how),
        (Purpose::Allocated, _) => (Some("from alloca".to_owned()), how),
        (Purpose::Overrun(array), _) => (Some(format!("past the end of {array}")), how),
        (Purpose::Argument, _) if slot.argument_of.is_none() => (Some("stack argument".to_owned()), how),
        (Purpose::Nameless, _) if how.is_none() => (Some("a local value, with no name".to_owned()), None),
        _ => (None, how),
    };
    let text = what.into_iter().chain(how).collect::<Vec<_>>().join(": ");
    target.into_iter().fold(text, |text, target| format!("{text} → {target}"))
}

/// The small negative number that a word may be meant as. Setting a 32-bit register clears the upper half.
pub fn as_int(slot: &Slot) -> Option<i32> {
    let Content::Value(Value::Signed(word)) = slot.content else { return None };
    u32::try_from(word).ok().map(u32::cast_signed).filter(|int| (-1 << 24..0).contains(int))
}
