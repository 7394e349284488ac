//! What is said of a mistake in assembly.

use super::{Account, place};
use crate::{
    analysis::findings::{AssemblyMistake, Imbalance, Mistake, Restoration, Slot},
    binary::register::Register,
    report::words::{counted, listed},
};

const CALLEE_SAVED: &str = "A function must hand back rbx, rbp and r12 to r15 as it found them.";
const BALANCED: &str = "At a ret or a tail jump, rsp must be where it was at the function's first instruction.";
const BELOW_RSP: &str =
    "A call overwrites what lies below rsp, so only a function that calls nothing may keep data there.";

fn bytes(count: u64) -> String {
    counted(count, "byte")
}

/// Such as `rbp+16`, which reads the same to those who write either syntax.
fn address((base, offset): (Register, i64)) -> String {
    format!("{base}{offset:+}")
}

/// A slot of the frame of `owner`, or else of the function itself.
fn slot(slot: &Slot, owner: Option<&str>) -> String {
    let whose = owner.map_or("its".to_owned(), |owner| format!("{owner}'s"));
    match slot {
        Slot::ReturnAddress => format!("{whose} return address"),
        Slot::Saved(register) => format!("{whose} saved {register}"),
        Slot::Variable(name) => format!("{whose} variable {name}"),
        Slot::Unnamed => format!("a part of {}'s frame that is no argument", owner.unwrap_or("its caller")),
    }
}

fn subject_of(slot: &Slot) -> String {
    match slot {
        Slot::ReturnAddress => "return address".to_owned(),
        Slot::Saved(register) => register.to_string(),
        Slot::Variable(name) => name.clone(),
        Slot::Unnamed => "caller's frame".to_owned(),
    }
}

fn told(subject: impl ToString, message: String, rule: &'static str, cure: impl Into<String>) -> Account {
    Account { subject: Some(subject.to_string()), message, rule, cure: cure.into() }
}

/// The account of a `mistake` that `function` has made.
pub fn account(function: &str, mistake: &AssemblyMistake) -> Account {
    use AssemblyMistake::*;
    match mistake {
        Unsaved(register) => told(
            register,
            format!("{function} changes {register} without saving it"),
            CALLEE_SAVED,
            format!(
                "Push {register} at the start and pop it before each ret, or use a caller-saved register such as rcx or r8."
            ),
        ),
        Unrestored { register, saved_at, how } => {
            let saved_at = place(saved_at);
            let (message, cure) = match how {
                Restoration::Missing => (
                    format!("{function} ends without restoring {register}, which it saved at {saved_at}"),
                    format!("Restore {register} on every path out of the function."),
                ),
                Restoration::WrongSlot => (
                    format!("{function} loads {register} from another place than the one where {saved_at} saved it"),
                    "Restore it from the same slot, counting any pushes in between.".to_owned(),
                ),
                Restoration::Undone => (
                    format!("{function} changes {register} again after restoring it"),
                    format!("Restore {register} after its last use."),
                ),
            };
            told(register, message, CALLEE_SAVED, cure)
        }
        PopOrder { register, gets } => {
            let popped =
                gets.map_or(format!("a word other than the saved {register}"), |other| format!("the saved {other}"));
            told(
                register,
                format!("{function} pops {popped} into {register}"),
                "The last register to be pushed is the first to be popped.",
                "Pop in the reverse order of the pushes, with rsp where the last push left it.",
            )
        }
        Unbalanced(imbalance) => unbalanced(function, imbalance),
        FramePointer { was_set: false, .. } => told(
            "rbp",
            format!("{function} sets rsp from rbp, which it never made its frame pointer"),
            BALANCED,
            "Begin with a push of rbp and a copy of rsp to rbp, or do without leave.",
        ),
        FramePointer { used_at, .. } => told(
            "rbp",
            format!("{function} changes rbp, from which {} then sets rsp", place(used_at)),
            BALANCED,
            "Leave the frame pointer alone between the prologue and the epilogue.",
        ),
        ReturnFromStart => told(
            "rsp",
            format!("{function} ends with ret, but the kernel gave it argc and no return address"),
            "Nothing calls a program's first function, so it has nowhere to return to.",
            "End it with the exit system call: 60 in eax, the status in edi, then syscall.",
        ),
        MissingRet { next, is_start } => told(
            function,
            format!(
                "{function} runs off its end{}",
                next.as_ref().map(|next| format!(" into {next}")).unwrap_or_default()
            ),
            "A label does not stop the processor, so every path through a function must end in a ret or a jump.",
            if *is_start { "End it with the exit system call." } else { "Add a ret after this instruction." },
        ),
        Misaligned { callee, bytes: excess, passed_on } => {
            let onwards =
                passed_on.as_ref().map(|(name, at)| format!(", and so {} calls {name} misaligned", place(at)));
            told(
                "rsp",
                format!(
                    "{function} calls {callee} with rsp {} off a multiple of 16{}",
                    bytes(*excess),
                    onwards.unwrap_or_default()
                ),
                "rsp must be a multiple of 16 at a call into C or a library; a function starts with it 8 off.",
                format!("Subtract {excess} more from rsp before the call, and add it back afterwards."),
            )
        }
        CallerSaved { register, callee: Some(callee), call } => told(
            register,
            format!("{function} relies on {register} after the call of {callee} at {}", place(call)),
            "A callee may change every register but rbx, rbp, rsp and r12 to r15, even if this one does not.",
            if register.is_xmm() {
                format!("Store {register} in the frame before the call, and load it again afterwards.")
            } else {
                format!(
                    "Set {register} again after the call, or keep the value in a callee-saved register or in the frame."
                )
            },
        ),
        CallerSaved { register, callee: None, call } => told(
            register,
            format!("{function} relies on {register} after the syscall at {}", place(call)),
            "The syscall instruction overwrites rcx and r11.",
            format!("Keep the value in another register, or push {register} before the syscall and pop it afterwards."),
        ),
        BelowRsp { bytes: distance, callee, call, read_at } => told(
            "rsp",
            format!(
                "{function} keeps data {} below rsp across the call of {callee} at {}, and reads it at {}",
                bytes(*distance),
                place(call),
                place(read_at)
            ),
            BELOW_RSP,
            format!(
                "Make room first: subtract {} from rsp, and add it back at the end.",
                distance.next_multiple_of(16)
            ),
        ),
        PassesBelowRsp { bytes: distance, callee } => told(
            "rsp",
            format!("{function} gives {callee} the address of data {} below rsp", bytes(*distance)),
            BELOW_RSP,
            format!(
                "Make room first: subtract {} from rsp, and add it back at the end.",
                distance.next_multiple_of(16)
            ),
        ),
        BeyondRedZone(distance) => told(
            "rsp",
            format!("{function} uses memory {} below rsp, beyond the red zone", bytes(*distance)),
            "Only the 128 bytes below rsp, the red zone, are safe from signal handlers.",
            "Subtract the size of the locals from rsp, and add it back at the end.",
        ),
        OverRedZone { variable } => told(
            variable.as_deref().unwrap_or("rsp"),
            format!(
                "inline assembly in {function} overwrites {}, which is in the red zone below rsp",
                variable.as_deref().unwrap_or("a local")
            ),
            "A compiler keeps a leaf function's locals below rsp, and does not know that inline assembly pushes.",
            "Subtract 128 from rsp before the first push and add it back after the last pop, or build with -mno-red-zone.",
        ),
        StackArgument { slot: read, owner, first } => told(
            subject_of(read),
            match read {
                Slot::Unnamed => format!("{function} reads {}", slot(read, owner.as_deref())),
                _ => format!("{function} reads {} as if it were an argument", slot(read, owner.as_deref())),
            },
            "Arguments on the stack start just above the return address, 8 bytes each, and each push moves them further from rsp.",
            format!("Here the first argument on the stack is at {}.", address(*first)),
        ),
        Overwrite { slot: hit, owner, callee } => {
            let hit_slot = slot(hit, Some(&**owner).filter(|owner| *owner != function || *hit == Slot::Unnamed));
            told(
                subject_of(hit),
                match callee {
                    Some(callee) => format!("{function} calls {callee}, which overwrites {hit_slot}"),
                    None => format!("{function} overwrites {hit_slot}"),
                },
                "A function's locals lie below its return address and its saved registers, and what lies above is its caller's.",
                "Check the offset, its sign and the size of the store, and that the frame has room for it.",
            )
        }
        VectorCount { callee, vectors, value } => told(
            "al",
            match value {
                Some(value) => format!(
                    "{function} calls {callee} with {value} in al, and passes {}",
                    counted((*vectors).into(), "floating-point argument")
                ),
                None => format!("{function} calls {callee} without setting al"),
            },
            "At a call of a variadic function, al must say how many arguments are in xmm registers.",
            format!("Set eax to {vectors} just before the call."),
        ),
        DirectionFlag { until } => told(
            "direction flag",
            format!("{function} sets the direction flag, and it is still set at {}", place(until)),
            "The direction flag must be clear at every call and ret.",
            "Add a cld after the string instruction.",
        ),
        Unset(base, offset) => {
            let address = address((*base, *offset));
            told(
                &address,
                format!("{function} uses the local at {address} before anything is stored there"),
                "A new frame holds whatever earlier calls have left in it.",
                "Store a value first, or correct the offset.",
            )
        }
    }
}

fn unbalanced(function: &str, Imbalance { bytes: excess, exit, target, unpopped, .. }: &Imbalance) -> Account {
    let (amount, exit) = (bytes(excess.unsigned_abs()), place(exit));
    let exit = target.as_ref().map_or(format!("the ret at {exit}"), |target| format!("the jump to {target} at {exit}"));
    if *excess > 0 {
        let message = format!("{function} takes {amount} too many off the stack, so rsp is too high for {exit}");
        return told(
            "rsp",
            message,
            BALANCED,
            "Match each pop with a push, and each addition to rsp with a subtraction; leave pops rbp itself.",
        );
    }
    let names = listed(unpopped.iter().map(Register::to_string).collect());
    let left = if unpopped.is_empty() { String::new() } else { format!(", with {names} pushed and not popped") };
    let message = format!("{function} leaves rsp {amount} too low for {exit}{left}");
    told("rsp", message, BALANCED, "Undo every push and every subtraction from rsp, on every path out of the function.")
}

/// How each instruction has moved rsp, if that helps.
pub fn moves(mistake: &Mistake) -> Option<String> {
    const MAX_MOVES: usize = 16;
    let Mistake::Assembly(mistake) = mistake else { return None };
    let AssemblyMistake::Unbalanced(Imbalance { moves, .. }) = &**mistake else { return None };
    let each = moves.iter().take(MAX_MOVES).map(|(at, bytes)| match &at.line {
        Some(line) => format!("{bytes:+} at line {}", line.number),
        None => format!("{bytes:+} at {}", place(at)),
    });
    let more = (moves.len() > MAX_MOVES).then(|| "…".to_owned());
    (!moves.is_empty()).then(|| each.chain(more).collect::<Vec<_>>().join(", "))
}
