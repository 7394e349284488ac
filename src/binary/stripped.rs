//! The functions that have lost their symbols. `strip` keeps `.eh_frame`, which has an entry for each.

use super::{
    FileAddr, Image, Symbol,
    cfi::{CfaRule, Rule},
    disasm::{self, Mnemonic},
    register::{RIP, RSP},
    symbols::Symbols,
};
use iced_x86::Register;
use object::{Object, ObjectSection};
use std::ops::Range;

/// The symbols of `image`, and one for each other piece of code that has unwind tables.
pub(super) fn recover_symbols(image: &Image) -> Symbols {
    let (known, stubs, main) = (image.symbols(), stub_sections(image), main_address(image));
    let mut all = known.all.clone();
    // The last function's name and code. A compiler describes a cold part just after the function that it is from.
    let mut previous: Option<(String, Range<FileAddr>)> = None;
    for range in image.cfi().ranges() {
        if range.is_empty() || stubs.iter().any(|stubs| stubs.contains(&range.start)) {
            continue;
        }
        if let Some(symbol) = known.at(range.start) {
            previous = Some((symbol.name.clone(), range));
            continue;
        }
        let is_callable = starts_as_called(image, range.start);
        let whole = previous.take().filter(|(_, code)| is_cold_part(image, &range, code, is_callable));
        let name = match &whole {
            Some((whole, _)) => format!("{whole}.cold"),
            None if range.start == image.entry && main.is_some() => continue,
            None if range.start == image.entry => "_start".to_owned(),
            None if Some(range.start) == main => "main".to_owned(),
            None if is_callable => image.name_by_address(range.start),
            None => continue,
        };
        previous = whole.is_none().then(|| (name.clone(), range.clone()));
        all.push(Symbol { name, range, local: true, is_label: false, seems_data: false, aliases: Vec::new() });
    }
    all.sort_by_key(|symbol| symbol.range.start);
    Symbols { all, inner: known.inner.clone(), stripped: known.stripped }
}

impl Image {
    /// What a function without a symbol goes by: its file and its address there, such as `bash+0x4a2f0`.
    pub fn name_by_address(&self, entry: FileAddr) -> String {
        let file = self.path.file_name().unwrap_or_default().to_string_lossy();
        format!("{}+{entry:#x}", file.split(['.', '@']).find(|stem| !stem.is_empty()).unwrap_or_default())
    }
}

/// The procedure linkage tables, which have unwind tables and are no functions.
fn stub_sections(image: &Image) -> Vec<Range<FileAddr>> {
    let elf = image.elf();
    let stubs = elf.sections().filter(|section| section.name().is_ok_and(|name| name.contains("plt")));
    stubs.map(|section| FileAddr(section.address())..FileAddr(section.address()) + section.size()).collect()
}

/// The start-up code passes `main` to libc as the first argument.
fn main_address(image: &Image) -> Option<FileAddr> {
    const START_UP_BYTES: u64 = 64;
    let start_up = image.instructions(&(image.entry..image.entry + START_UP_BYTES));
    let before_call = start_up.take_while(|instruction| !disasm::is_call(instruction));
    let load = before_call.filter(|it| [Register::RDI, Register::EDI].contains(&it.op0_register())).last()?;
    match (load.mnemonic(), load.rip_relative_address()) {
        (Mnemonic::Lea, address) => address,
        (Mnemonic::Mov, Some(slot)) => image.pointer_at(slot),
        (Mnemonic::Mov, None) => load.try_immediate(1).ok().map(FileAddr),
        _ => None,
    }
}

/// Whether the stack holds only a return address at `address`.
fn starts_as_called(image: &Image, address: FileAddr) -> bool {
    image.cfi().row_in_file(address).is_some_and(|row| {
        !row.signal && matches!((row.cfa, &row.rules[..]), (CfaRule::Offset(RSP, 8), [(RIP, Rule::At(-8))]))
    })
}

/// Whether `part` belongs to the function whose other code is `whole`. The linker puts cold code first.
fn is_cold_part(image: &Image, part: &Range<FileAddr>, whole: &Range<FileAddr>, is_callable: bool) -> bool {
    let is_earlier = part.start < whole.start;
    if is_earlier != is_callable {
        return is_earlier;
    }
    // A plain jump to its first byte may be a tail call.
    image.instructions(whole).any(|branch| {
        let is_call_like = |target| is_callable && target == part.start && !branch.is_jcc_short_or_near();
        disasm::direct_target(&branch).is_some_and(|target| part.contains(&target) && !is_call_like(target))
    })
}
