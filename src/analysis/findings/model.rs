//! What there is to tell of a mistake.

use super::{AssemblyMistake, LocalMistake};
use crate::{
    analysis::{
        damage::{Callers, Content, Incident},
        steps::SourceLine,
    },
    binary::{Line, Modules, RuntimeAddr},
    code::Syntax,
};

/// A rule that a program can break.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rule {
    CalleeSaved,
    PopOrder,
    Unbalanced,
    MissingRet,
    Misaligned,
    CallerSaved,
    BelowRsp,
    RedZone,
    StackArgument,
    Overwrite,
    VectorCount,
    DirectionFlag,
    ReturnFromStart,
    UnsetLocal,
    DeadFrame,
    DeadJump,
    Overrun,
}

impl Rule {
    /// The word that JSON uses.
    pub fn name(self) -> &'static str {
        match self {
            Self::CalleeSaved => "callee_saved",
            Self::PopOrder => "pop_order",
            Self::Unbalanced => "unbalanced_stack",
            Self::MissingRet => "missing_ret",
            Self::Misaligned => "misaligned_call",
            Self::CallerSaved => "caller_saved",
            Self::BelowRsp => "below_rsp",
            Self::RedZone => "red_zone",
            Self::StackArgument => "stack_argument",
            Self::Overwrite => "overwrite",
            Self::VectorCount => "variadic_al",
            Self::DirectionFlag => "direction_flag",
            Self::ReturnFromStart => "return_from_start",
            Self::UnsetLocal => "unset_local",
            Self::DeadFrame => "dangling_pointer",
            Self::DeadJump => "longjmp_to_dead_frame",
            Self::Overrun => "overrun",
        }
    }
}

/// How a rule was broken.
#[derive(Clone, Debug)]
pub enum Mistake {
    Assembly(Box<AssemblyMistake>),
    /// A slot of a frame of `owner` is overwritten, perhaps by a library, and no other rule says how.
    Damage {
        content: Content,
        owner: String,
        callee: Option<String>,
    },
    /// A local variable is misused.
    Local(Box<LocalMistake>),
}

/// An instruction, as the source has it if that is known.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Place {
    /// The source name.
    pub function: String,
    /// The distance from the function's entry.
    pub offset: i64,
    pub line: Option<Line>,
    /// The text of the line, or else of the instruction.
    pub text: String,
}

impl Place {
    /// The place of the instruction at `pc`.
    pub fn of(modules: &Modules, pc: RuntimeAddr) -> Self {
        let function = modules.name_at(pc).unwrap_or_else(|| format!("{pc:#x}"));
        let Some((image, address)) = modules.locate(pc) else { return Self { function, ..Self::default() } };
        let source = SourceLine::at(modules, pc);
        let written = source.as_ref().and_then(|source| source.text().ok()).map(str::to_owned);
        let decoded = || Some(image.spell(&image.instruction_at(address)?, Syntax::default()));
        Self {
            function,
            offset: image.function_at(address).map_or(0, |function| address.offset_from(function.entry)),
            line: source.map(|source| source.line),
            text: written.or_else(decoded).unwrap_or_default(),
        }
    }
}

/// One mistake in the program's text, however often it was made.
#[derive(Clone, Debug)]
pub struct Finding {
    pub rule: Rule,
    pub mistake: Mistake,
    /// Its first cause.
    pub place: Place,
    /// The calls that led there the first time.
    pub callers: Callers,
    /// The thread that made it first.
    pub thread: u32,
    /// The last numbered event that had begun by then: at `--detail lines` its line, and so on.
    pub seq: u64,
    /// How often it was made.
    pub count: u64,
}

impl Finding {
    /// Adds to `findings` each of the `incidents` that comes before any mistake that can do damage.
    pub fn add_damage(findings: &mut Vec<Self>, incidents: &[Incident]) {
        let is_harmless =
            |rule| matches!(rule, Rule::UnsetLocal | Rule::Misaligned | Rule::VectorCount | Rule::CallerSaved);
        let first_harm = findings.iter().find(|finding| !is_harmless(finding.rule)).map_or(u64::MAX, |it| it.seq);
        for incident in incidents.iter().filter(|incident| incident.found_at.seq < first_harm) {
            let Some((place, slot)) = incident.writer.clone().zip(incident.slots.first()) else { continue };
            if let Some(known) = findings.iter_mut().find(|it| it.rule == Rule::Overwrite && it.place == place) {
                known.count += 1;
                continue;
            }
            let (content, owner, callee) = (slot.content, slot.function.clone(), incident.library_call.clone());
            findings.push(Self {
                rule: Rule::Overwrite,
                mistake: Mistake::Damage { content, owner, callee },
                place,
                callers: incident.callers.clone(),
                thread: incident.thread,
                seq: incident.intact_at.as_ref().unwrap_or(&incident.found_at).seq,
                count: 1,
            });
        }
        findings.sort_by_key(|finding| finding.seq);
    }
}
