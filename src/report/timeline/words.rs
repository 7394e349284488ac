//! The fixed words of the page and the terminal stepper.

use serde::Serialize;

/// Each `{}` is for [`filled`].
#[derive(Serialize)]
pub struct Words {
    /// Where the stepper is: the step's number, and the depth.
    pub position: &'static str,
    pub thread: &'static str,
    /// Beside a call site: the one activation that waits there, or how many do, or that a fold hides how many.
    pub waits: &'static str,
    pub waiting: &'static str,
    pub many_waiting: &'static str,
    /// Of an activation in the tree.
    pub running: &'static str,
    pub suspended: &'static str,
    /// Which way the stack is drawn.
    pub downwards: &'static str,
    pub upwards: &'static str,
    /// Why a pane is empty.
    pub no_source: &'static str,
    pub no_source_at_all: &'static str,
    pub no_code: &'static str,
    pub no_stack: &'static str,
    pub no_blocks: &'static str,
    pub no_calls: &'static str,
    pub no_registers: &'static str,
    pub no_output: &'static str,
    /// Stands for the hidden elements of an array.
    pub more: &'static str,
    /// The size and the address of what has been chosen.
    pub extent: &'static str,
    /// Why a move leads nowhere, with the command that helps.
    pub past_the_end: &'static str,
    pub step_left_out: &'static str,
    pub line_left_out: &'static str,
    pub line_never_runs: &'static str,
    pub no_earlier_store: &'static str,
    pub no_later_store: &'static str,
    pub store_left_out: &'static str,
    pub nothing_chosen: &'static str,
    /// What the signs mean.
    pub signs: &'static str,
}

pub const WORDS: Words = Words {
    position: "Step {} · depth {}",
    thread: "Thread {}",
    waits: "{} waits",
    waiting: "{} waiting",
    many_waiting: "many waiting",
    running: "running",
    suspended: "waiting",
    downwards: "high addresses first",
    upwards: "low addresses first",
    no_source: "No source line belongs to this step.",
    no_source_at_all: "No source. Build with -g to see lines.",
    no_code: "No traced code is running.",
    no_stack: "There is no stack at this step.",
    no_blocks: "No pointer leads to the heap now.",
    no_calls: "This thread made no traced call.",
    no_registers: "Not read at this step.",
    no_output: "Nothing yet.",
    more: "… {} more",
    extent: "{} B at {}",
    past_the_end: "There is no step {}: the run ends here.",
    step_left_out: "Step {} is left out here. This starts there: {}",
    line_left_out: "Line {} runs only in a part that is left out. This starts there: {}",
    line_never_runs: "Line {} has no code of its own, or never runs.",
    no_earlier_store: "No earlier step stored to it.",
    no_later_store: "No later step stores to it.",
    store_left_out: "Nothing stores to it between here and a part that is left out. This shows that part: {}",
    nothing_chosen: "Choose a slot or a field first.",
    signs: "▶ runs next, ▷ waits for a call, and ● is what the last step stored. \
        ✖ is a mistake or a dangling pointer, ◆ a departure from the textbook, and ⋯ a part that is left out.",
};

/// The keys that both have, and what they do.
pub const KEYS: [(&str, &str); 12] = [
    ("→ ← n p PgDn PgUp", "Next step, previous step"),
    ("c l i", "Step by call, by line, by instruction"),
    ("o O", "Over calls, forwards and backwards"),
    ("u U", "Out to the end of this call, or back to its start"),
    ("Space", "Play or pause"),
    ("Home End", "First step, last step"),
    ("d x m", "Deepest point, crash, next mark"),
    ("a b", "Assembly, the textbook's records"),
    ("t", "Next thread"),
    ("Tab ↑ ↓", "Choose a pane, and a line, call, slot or field in it"),
    ("Enter", "Go to the chosen line or call"),
    ("w W", "Who wrote this? Go to its last store, or its next"),
];

/// One of [`WORDS`], with `parts` in place of its `{}`.
pub fn filled(words: &str, parts: &[&str]) -> String {
    let parts = parts.iter().copied().chain(std::iter::repeat(""));
    words.split("{}").zip(parts).flat_map(|(words, part)| [words, part]).collect()
}
