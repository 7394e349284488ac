//! What is said of a local that has been misused.

use super::Account;
use crate::{
    analysis::findings::{LocalMistake, Misuse, Victim},
    report::words::{counted, listed},
};

/// `function` is the one that makes the mistake, or has a library make it.
pub fn account(function: &str, mistake: &LocalMistake) -> Account {
    let LocalMistake { misuse, owner, variable, declared, part, library_call, .. } = mistake;
    let (name, declaration) = variable.as_ref().map_or(("a local", "a local"), |(name, whole)| (name, whole));
    let actor =
        library_call.as_ref().map_or_else(|| function.to_owned(), |call| format!("{function} calls {call}, which"));
    let owner = owner.as_deref().unwrap_or("a function");
    let whose = if owner == function { String::new() } else { format!(" in {owner}") };
    let local = variable.as_ref().map_or_else(|| "a local".to_owned(), |(name, _)| format!("the local {name}"));
    let at_line = declared.as_ref().map(|line| format!(" at {line}")).unwrap_or_default();
    let (message, rule, cure) = match misuse {
        Misuse::Unset => (
            format!("{actor} reads {}{whose} before anything has been stored in it", part.as_deref().unwrap_or(name)),
            "A local starts with whatever an earlier call left on the stack, so it must be set before it is used.",
            match library_call {
                Some(_) => format!("Give {name} a value{at_line}, or end its string with '\\0'."),
                None if let Some(member) = part.as_ref().filter(|part| mistake.is_cxx && part.contains('.')) => {
                    format!("Set {member} first, as a rule in the constructor.")
                }
                None => format!("Give {name} a value where it is declared{at_line}."),
            },
        ),
        Misuse::Dangling => (
            format!("{actor} uses a pointer to {local} of {owner} after that call has ended"),
            "A local lives only until its function returns; later calls use its bytes for their own frames.",
            match mistake.owner {
                Some(_) if !mistake.is_cxx => {
                    format!("Move {declaration}{at_line} to the caller's frame, or to the heap with malloc.")
                }
                _ => format!("Return or keep a copy of {local}{at_line}, and not its address or a reference to it."),
            },
        ),
        Misuse::DeadJump => (
            format!(
                "{function} calls {} to go back into {owner}, whose call has ended since its setjmp{at_line}",
                library_call.as_deref().unwrap_or("longjmp")
            ),
            "longjmp may only go to a function that has not returned since it called setjmp.",
            "Call setjmp in a function that is still running at the jump, not in a helper.".to_owned(),
        ),
        Misuse::WritePastEnd | Misuse::WriteBeforeStart | Misuse::ReadPastEnd => {
            let verb = if *misuse == Misuse::ReadPastEnd { "reads" } else { "writes" };
            let side = if *misuse == Misuse::WriteBeforeStart { "before the start" } else { "past the end" };
            let what = part.as_ref().map_or_else(|| counted(mistake.excess, "byte"), |part| format!("{part},"));
            (
                format!("{actor} {verb} {what} {side} of {declaration}{whose}, {}", reached(mistake)),
                "A variable's neighbours in the frame lie right beside it, and nothing stops an access at its end.",
                match library_call {
                    Some(_) => {
                        format!("Make {name} large enough, with a byte for any '\\0', or limit the call to its size.")
                    }
                    None => format!("Keep within {name}: an array of n elements runs from [0] to [n - 1]."),
                },
            )
        }
    };
    Account { subject: variable.as_ref().map(|(name, _)| name.clone()), message, rule, cure }
}

/// Such as `into total and the saved rbp`.
fn reached(mistake: &LocalMistake) -> String {
    let name = |victim: &Victim| match victim {
        Victim::Variable(name) => name.clone(),
        Victim::Slot(content) => format!("the {content}"),
    };
    let preposition = if mistake.misuse == Misuse::ReadPastEnd { "from" } else { "into" };
    match mistake.victims.iter().map(name).collect::<Vec<_>>() {
        names if names.is_empty() => format!("{preposition} bytes that belong to none of its variables"),
        names => format!("{preposition} {}", listed(names)),
    }
}
