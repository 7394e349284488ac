//! What the table of registers by instruction says, cell by cell.

use super::{addresses::ShortAddresses, events::NUMBER, wording::SHORT_BLANK};
use crate::{
    analysis::register_table::{RegisterTable, Row},
    binary::{
        RuntimeAddr,
        register::{ARGUMENTS, RAX, RBP, RSP, Register},
    },
    run::untyped_word,
    value::Value,
};

/// How many of the columns name the instruction.
pub const LEADING: usize = 3;
/// It goes under the title.
pub const CAPTION: &str = "Each row has the registers as they are before its instruction runs.";

/// The table in words.
pub struct Cells {
    pub addresses: ShortAddresses,
    pub headings: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

/// Arguments come first, then the result, and the stack's registers last.
fn rank(register: Register) -> usize {
    let place = ARGUMENTS.into_iter().chain([RAX]).position(|other| other == register);
    place.unwrap_or(if register == RBP { usize::MAX } else { ARGUMENTS.len() + register.index() })
}

/// The low `bytes` of a word: a number, a short address, or a place in the code such as `fib+36`.
fn word(row: &Row, word: Option<u64>, bytes: u64, addresses: ShortAddresses) -> String {
    let Some((word, module)) = word.zip(row.modules.at(row.registers.pc())) else { return "?".to_owned() };
    match untyped_word(word, bytes, module) {
        Value::Pointer { address, .. } => {
            let at = RuntimeAddr(address);
            let is_code = row.modules.locate(at).is_some_and(|(image, inside)| image.is_code(inside));
            let name = if is_code { row.modules.describe_pc(at) } else { row.modules.object_at(at) };
            name.unwrap_or_else(|| addresses.spell(address))
        }
        number => number.to_string(),
    }
}

impl Cells {
    /// With a column for each of the `chosen` registers, or else for each that is used. A worksheet, which is `blank`,
    /// has only the values that it starts from.
    pub fn new(table: &RegisterTable, chosen: &[(Register, u64)], blank: bool) -> Self {
        let mut columns = chosen.to_vec();
        if chosen.is_empty() {
            columns = table.used();
            columns.sort_by_key(|&(register, _)| rank(register));
            columns.push((RSP, 8));
        }
        let rsps = || table.rows.iter().map(|row| row.registers.rsp());
        let first = rsps().next().unwrap_or(0);
        let addresses =
            ShortAddresses::between(rsps().min().unwrap_or(0), rsps().max().unwrap_or(0)).explained_by(first);
        let has_top = columns.contains(&(RSP, 8));
        let names =
            columns.iter().map(|(register, bytes)| register.part(*bytes)).chain(has_top.then(|| "*rsp".to_owned()));
        let cells = |(index, row): (usize, &Row)| {
            let words = columns.iter().map(|&(register, bytes)| (row.registers.get(register), bytes));
            let values = words.chain(has_top.then_some((row.top, 8))).map(|(value, bytes)| match blank && index > 0 {
                true => SHORT_BLANK.to_owned(),
                false => word(row, value, bytes, addresses),
            });
            let leading =
                [row.seq.to_string(), format!("{}{:+}", row.function, row.listed.offset), row.listed.text.clone()];
            leading.into_iter().chain(values).collect()
        };
        let headings = [NUMBER, "at", "instruction"].map(String::from).into_iter().chain(names).collect();
        Self { addresses, headings, rows: table.rows.iter().enumerate().map(cells).collect() }
    }
}
