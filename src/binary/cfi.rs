//! Call frame information: how to find the caller from any instruction.

use super::{Bytes, Expression, FileAddr, image::section, register::Register};
use gimli::{BaseAddresses, CieOrFde, DebugFrame, EhFrame, UnwindSection};
use rustc_hash::FxHashMap;
use std::{cell::RefCell, ops::Range, rc::Rc};

type Fde = gimli::FrameDescriptionEntry<Bytes>;

/// See [`Cfi::cfa_rules`].
pub type CfaRules = Vec<(FileAddr, Option<(Register, i64)>)>;

/// How to compute the CFA.
#[derive(Clone, Debug)]
pub enum CfaRule {
    /// A register plus an offset.
    Offset(Register, i64),
    /// An expression, as in a realigned frame or a signal's.
    Expression(Expression),
}

/// How to recover one of the caller's registers.
#[derive(Clone, Debug)]
pub enum Rule {
    /// It is lost. For the return address, this marks the outermost frame.
    Undefined,
    /// It is saved at this offset from the CFA.
    At(i64),
    /// It is saved where the expression says.
    AtExpression(Expression),
    /// It is the CFA plus this offset.
    Is(i64),
    /// It is the value of the expression.
    IsExpression(Expression),
    /// It is in another register.
    In(Register),
}

/// The rules that hold at one instruction.
#[derive(Clone, Debug)]
pub struct Row {
    /// The rule for the CFA.
    pub cfa: CfaRule,
    /// The rules for the registers that this frame has changed.
    pub rules: Vec<(Register, Rule)>,
    /// The frame is a signal's: its caller was interrupted rather than making a call.
    pub signal: bool,
}

/// A file's `.eh_frame` and `.debug_frame`.
pub struct Cfi {
    bases: BaseAddresses,
    eh_frame: EhFrame<Bytes>,
    debug_frame: DebugFrame<Bytes>,
    eh_entries: Vec<Fde>,
    debug_entries: Vec<Fde>,
    has_exception_tables: bool,
    context: RefCell<gimli::UnwindContext<usize>>,
    rows: RefCell<FxHashMap<FileAddr, Option<Rc<Row>>>>,
}

impl Cfi {
    pub(super) fn read(file: &Bytes, debug_file: &Bytes) -> Self {
        let find = |file: &Bytes, name| {
            object::File::parse(&**file)
                .ok()
                .and_then(|elf| section(file, &elf, name))
                .unwrap_or_else(|| (0, file.range(0..0)))
        };
        let (address, eh_frame) = find(file, ".eh_frame");
        let bases = BaseAddresses::default().set_eh_frame(address);
        let (eh_frame, mut debug_frame) =
            (EhFrame::from(eh_frame), DebugFrame::from(find(debug_file, ".debug_frame").1));
        debug_frame.set_address_size(8);
        let eh_entries = entries(&eh_frame, &bases);
        Self {
            has_exception_tables: eh_entries.iter().any(|entry| entry.lsda().is_some()),
            eh_entries,
            debug_entries: entries(&debug_frame, &bases),
            bases,
            eh_frame,
            debug_frame,
            context: Default::default(),
            rows: Default::default(),
        }
    }

    /// The rules at `address`, which `find` is asked for once.
    pub(crate) fn cached_row(&self, address: FileAddr, find: impl FnOnce() -> Option<Row>) -> Option<Rc<Row>> {
        self.rows.borrow_mut().entry(address).or_insert_with(|| find().map(Rc::new)).clone()
    }

    pub(crate) fn row_in_file(&self, address: FileAddr) -> Option<Row> {
        self.row_in(&self.eh_frame, &self.eh_entries, address)
            .or_else(|| self.row_in(&self.debug_frame, &self.debug_entries, address))
    }

    /// The code of each entry of `.eh_frame`, in the order in which the compiler wrote them.
    pub(super) fn ranges(&self) -> impl Iterator<Item = Range<FileAddr>> {
        let mut entries: Vec<&Fde> = self.eh_entries.iter().collect();
        entries.sort_unstable_by_key(|entry| entry.offset());
        entries.into_iter().map(code_of)
    }

    /// The start of the function, or of the piece of one, that holds `address`.
    pub fn start_of(&self, address: FileAddr) -> Option<FileAddr> {
        self.piece_at(address).map(|piece| piece.start)
    }

    /// The function, or the piece of one, that holds `address`.
    pub fn piece_at(&self, address: FileAddr) -> Option<Range<FileAddr>> {
        entry_at(&self.eh_entries, address).map(code_of)
    }

    /// The piece of code around `address`, and each place in it from which the CFA has a new rule. Rules that are no
    /// register and offset are None. It takes one pass, where asking for each row would take many.
    pub fn cfa_rules(&self, address: FileAddr) -> Option<(Range<FileAddr>, CfaRules)> {
        let entry = entry_at(&self.eh_entries, address)?;
        let (mut context, mut rules) = (self.context.borrow_mut(), Vec::new());
        let mut rows = entry.rows(&self.eh_frame, &self.bases, &mut context).ok()?;
        while let Some(row) = rows.next_row().ok()? {
            let rule = match row.cfa() {
                gimli::CfaRule::RegisterAndOffset { register, offset } => {
                    Register::from_dwarf(*register).zip(Some(*offset))
                }
                gimli::CfaRule::Expression(_) => None,
            };
            rules.push((FileAddr(row.start_address()), rule));
        }
        Some((code_of(entry), rules))
    }

    /// The start of the code around `address` and the address of its exception table, if it has one.
    pub fn exception_table(&self, address: FileAddr) -> Option<(FileAddr, FileAddr)> {
        let entry = self.has_exception_tables.then(|| entry_at(&self.eh_entries, address))??;
        let table = entry.lsda()?.direct().ok().filter(|&table| table != 0)?;
        Some((FileAddr(entry.initial_address()), FileAddr(table)))
    }

    fn row_in(&self, section: &impl UnwindSection<Bytes>, entries: &[Fde], address: FileAddr) -> Option<Row> {
        let entry = entry_at(entries, address)?;
        let mut context = self.context.borrow_mut();
        let row = entry.unwind_info_for_address(section, &self.bases, &mut context, address.0).ok()?;
        let expression = |at: &gimli::UnwindExpression<usize>| {
            Some(Expression { code: at.get(section).ok()?, encoding: entry.cie().encoding() })
        };
        let cfa = match row.cfa() {
            gimli::CfaRule::RegisterAndOffset { register, offset } => {
                CfaRule::Offset(Register::from_dwarf(*register)?, *offset)
            }
            gimli::CfaRule::Expression(at) => CfaRule::Expression(expression(at)?),
        };
        let rules = row.registers().filter_map(|(register, rule)| {
            let rule = match rule {
                gimli::RegisterRule::SameValue => return None,
                gimli::RegisterRule::Offset(offset) => Rule::At(*offset),
                gimli::RegisterRule::ValOffset(offset) => Rule::Is(*offset),
                gimli::RegisterRule::Register(other) => Rule::In(Register::from_dwarf(*other)?),
                gimli::RegisterRule::Expression(at) => Rule::AtExpression(expression(at)?),
                gimli::RegisterRule::ValExpression(at) => Rule::IsExpression(expression(at)?),
                _ => Rule::Undefined,
            };
            Some((Register::from_dwarf(*register)?, rule))
        });
        Some(Row { cfa, rules: rules.collect(), signal: entry.is_signal_trampoline() })
    }
}

fn entries<S: UnwindSection<Bytes>>(section: &S, bases: &BaseAddresses) -> Vec<Fde> {
    let mut entries = Vec::new();
    let mut all = section.entries(bases);
    while let Ok(Some(entry)) = all.next() {
        if let CieOrFde::Fde(partial) = entry {
            // Nearly all entries share their CIE with the one before.
            let known = entries
                .last()
                .map(Fde::cie)
                .filter(|cie| cie.offset() == gimli::UnwindOffset::into(partial.cie_offset()));
            let entry = partial
                .parse(|section, bases, at| known.cloned().map_or_else(|| section.cie_from_offset(bases, at), Ok));
            entries.extend(entry);
        }
    }
    // An entry is too large to move about more than once.
    entries.sort_by_cached_key(|entry: &Fde| (entry.initial_address(), entry.len()));
    entries
}

fn code_of(entry: &Fde) -> Range<FileAddr> {
    FileAddr(entry.initial_address())..FileAddr(entry.end_address())
}

fn entry_at(entries: &[Fde], FileAddr(address): FileAddr) -> Option<&Fde> {
    let started = entries.partition_point(|entry| entry.initial_address() <= address);
    entries[..started].last().filter(|entry| entry.contains(address))
}
