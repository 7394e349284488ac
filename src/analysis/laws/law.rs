//! The five laws, and the reasons for which a machine departs from them.

/// What the textbook says of a control stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Law {
    Nesting,
    Path,
    Chain,
    Return,
    Growth,
}

impl Law {
    /// In the order of their numbers.
    pub const ALL: [Self; 5] = [Self::Nesting, Self::Path, Self::Chain, Self::Return, Self::Growth];

    /// From 1.
    pub fn number(self) -> usize {
        self as usize + 1
    }

    /// The word that JSON uses.
    pub fn name(self) -> &'static str {
        ["nesting", "stack_is_path", "walks_agree", "returns_to_caller", "grows_down_aligned"][self as usize]
    }

    /// The law in a line.
    pub fn statement(self) -> &'static str {
        match self {
            Self::Nesting => "Activations nest like parentheses",
            Self::Path => "The stack is the path from the root",
            Self::Chain => "Each saved rbp leads to the caller",
            Self::Return => "A return restores its caller's state",
            Self::Growth => "The stack grows down, aligned at calls",
        }
    }
}

/// Why the machine departs from the textbook.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reason {
    TailCall,
    Inlined,
    NoFramePointer,
    Longjmp,
    Exception,
    Signal,
    StackSwitch,
    UnalignedLeaf,
    /// Assembly has left its function by a jump, where the textbook has a `ret`.
    Jump,
    /// Go has a calling convention of its own, and moves its stacks.
    GoRuntime,
    /// The thread or the program ended, or was replaced, under live activations.
    Exit,
    /// A signal killed the process under live activations.
    Killed,
    Overwritten,
    /// There is no evidence for any of the others.
    Unexplained,
}

impl Reason {
    /// The word that JSON uses.
    pub fn name(self) -> &'static str {
        match self {
            Self::TailCall => "tail_call",
            Self::Inlined => "inlined",
            Self::NoFramePointer => "no_frame_pointer",
            Self::Longjmp => "longjmp",
            Self::Exception => "exception",
            Self::Signal => "signal",
            Self::StackSwitch => "stack_switch",
            Self::UnalignedLeaf => "unaligned_leaf",
            Self::Jump => "jump",
            Self::GoRuntime => "go_runtime",
            Self::Exit => "exit",
            Self::Killed => "killed",
            Self::Overwritten => "overwritten",
            Self::Unexplained => "unexplained",
        }
    }

    /// Whether it means that something is wrong.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Overwritten | Self::Unexplained)
    }
}
