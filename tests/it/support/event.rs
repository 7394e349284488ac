//! One line of `trace --format jsonl`, declared apart from the product's types so that a change
//! to the published format fails a test.

use std::fmt;

use serde::Deserialize;

#[derive(Debug, Deserialize)]
pub struct Event {
    pub seq: u64,
    pub process: u32,
    pub thread: Option<u32>,
    #[serde(flatten)]
    pub kind: Kind,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Kind {
    Call(Call),
    Return {
        id: u64,
        function: String,
        value: Option<String>,
    },
    Unwind {
        id: u64,
        function: String,
        cause: String,
    },
    Output {
        stream: String,
        text: String,
    },
    Exec {
        path: String,
    },
    Exit {
        code: Option<i32>,
        signal: Option<String>,
    },
    #[serde(other)]
    Other,
}

#[derive(Debug, Deserialize)]
pub struct Call {
    pub id: u64,
    pub parent: Option<u64>,
    pub depth: u32,
    pub stack: u32,
    pub function: String,
    pub args: Vec<Argument>,
    /// Null for a program's entry point, which nobody called.
    pub return_address: Option<Address>,
    pub rsp: Address,
    pub rbp: Address,
    #[serde(default)]
    pub inherited: bool,
    #[serde(default)]
    pub tail_call: bool,
}

impl Call {
    /// The argument's value, if it is listed and known.
    pub fn arg(&self, name: &str) -> Option<&str> {
        self.args.iter().find(|arg| arg.name.as_deref() == Some(name))?.value.as_deref()
    }
}

#[derive(Debug, Deserialize)]
pub struct Argument {
    pub name: Option<String>,
    pub value: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Address(pub u64);

impl Address {
    pub fn parse(text: &str) -> Option<Self> {
        u64::from_str_radix(text.strip_prefix("0x")?, 16).ok().map(Self)
    }
}

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text).ok_or_else(|| format!("{text:?} is not an address"))
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

/// The short form in which tests spell what they expect, such as `call fib(3)`. An unknown
/// argument is `?`, and any address but null is `ptr`.
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Call(call) => {
                let verb = match call {
                    Call { inherited: true, .. } => "inherit",
                    Call { tail_call: true, .. } => "tail-call",
                    _ => "call",
                };
                let args: Vec<_> = call.args.iter().map(|arg| arg.value.as_deref().map_or("?", masked)).collect();
                write!(f, "{verb} {}({})", call.function, args.join(", "))
            }
            Self::Return { function, value: None, .. } => write!(f, "return {function}"),
            Self::Return { function, value: Some(value), .. } => {
                write!(f, "return {function} = {}", masked(value))
            }
            Self::Unwind { function, cause, .. } => write!(f, "unwind {function}: {cause}"),
            Self::Output { stream, text } => write!(f, "{stream} {text}"),
            Self::Exec { path } => write!(f, "exec {}", path.rsplit('/').next().unwrap()),
            Self::Exit { signal: Some(signal), .. } => write!(f, "exit {signal}"),
            Self::Exit { code, .. } => write!(f, "exit {}", code.expect("a code or a signal")),
            Self::Other => Ok(()),
        }
    }
}

fn masked(value: &str) -> &str {
    match Address::parse(value) {
        Some(Address(1..)) => "ptr",
        _ => value,
    }
}
