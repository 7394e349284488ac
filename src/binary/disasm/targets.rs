//! The places in a function that control reaches without a direct branch.

use super::{FlowControl, Instruction, Mnemonic};
use crate::binary::{FileAddr, Function, Image};
use gimli::Reader;
use iced_x86::{OpKind, Register};

/// How far a jump table is read. Nothing in the file says where one ends.
const MAX_TABLE_ENTRIES: usize = 1 << 16;

/// The addresses that an instruction mentions.
pub(super) fn addresses(instruction: &Instruction) -> impl Iterator<Item = FileAddr> {
    (0..instruction.op_count()).filter_map(|operand| match instruction.op_kind(operand) {
        OpKind::Memory if matches!(instruction.memory_base(), Register::RIP | Register::None) => {
            Some(FileAddr(instruction.memory_displacement64()))
        }
        OpKind::Immediate32 | OpKind::Immediate32to64 | OpKind::Immediate64 => {
            Some(FileAddr(instruction.immediate(operand)))
        }
        _ => None,
    })
}

/// Every address that the function's indirect jumps might reach: labels whose address it takes, and the
/// entries of whatever looks like a jump table. It errs on the side of too many: a missed target would let the
/// planner overwrite an instruction that is jumped to.
pub fn indirect_targets(image: &Image, function: &Function, instructions: &[Instruction]) -> Vec<FileAddr> {
    let has_indirect_jump = instructions.iter().any(|i| i.flow_control() == FlowControl::IndirectBranch);
    let start = function.ranges.iter().map(|range| range.start.0).min().unwrap_or(0);
    let span = function.ranges.iter().map(|range| range.end.0).max().unwrap_or(0) - start;
    let takes_address = |i: &&Instruction| {
        // Few instructions mention the function at all, and this tells without a branch on their operands.
        let numbers = [i.memory_displacement64(), i.immediate32().into(), i.immediate64()];
        has_indirect_jump
            || numbers.into_iter().any(|number| number.wrapping_sub(start) < span)
                && matches!(i.mnemonic(), Mnemonic::Lea | Mnemonic::Mov | Mnemonic::Push)
    };
    // The large code model counts from the global offset table.
    let wide = instructions.iter().filter(|i| has_indirect_jump && i.op1_kind() == OpKind::Immediate64);
    let far = wide.flat_map(|i| image.offset_tables().map(|base| base + i.immediate64()));
    let mentioned = instructions.iter().filter(takes_address).flat_map(addresses).chain(far);
    let (mut labels, mut tables): (Vec<FileAddr>, Vec<FileAddr>) = (Vec::new(), Vec::new());
    for address in mentioned {
        if function.contains(address) {
            labels.push(address);
        }
        // In hand-written code a table may lie among the instructions.
        let may_be_table = !function.contains(address) || !function.has_debug_info();
        if has_indirect_jump && may_be_table && !image.bytes_at(address).is_empty() {
            tables.push(address);
        }
    }
    for list in [&mut labels, &mut tables] {
        list.sort_unstable();
        list.dedup();
    }
    // The entry for an unreachable case may point just past the function.
    let inside = |target: &FileAddr| function.contains(*target) || function.contains(*target - 1);
    let mut targets = labels.clone();
    for table in tables {
        // A table of labels can have holes, such as the unused opcodes of an interpreter.
        let pointers = (0..).map_while(|slot| image.pointer_at(table + 8 * slot));
        targets.extend(
            pointers.take_while(|target| target.0 == 0 || inside(target)).take(MAX_TABLE_ENTRIES).filter(inside),
        );
        let wide_offsets = image.bytes_at(table).as_chunks().0.iter().map(|&offset| u64::from_le_bytes(offset));
        targets.extend(wide_offsets.map(|offset| table + offset).take_while(inside).take(MAX_TABLE_ENTRIES));
        for base in labels.iter().copied().chain([table]) {
            let offsets = image.bytes_at(table).as_chunks().0.iter().map(|&offset| i32::from_le_bytes(offset));
            targets.extend(offsets.map(|offset| base.offset(offset.into())).take_while(inside).take(MAX_TABLE_ENTRIES));
        }
    }
    targets
}

/// Whether the indirect jump that ends `code` goes through a `switch` table, and so stays in its function.
pub fn is_switch(image: &Image, function: &Function, code: &[Instruction]) -> bool {
    let [before @ .., jump] = code else { return false };
    let reads_table = |i: &Instruction| {
        i.memory_index_scale() == 8
            && image.pointer_at(FileAddr(i.memory_displacement64())).is_some_and(|first| function.contains(first))
    };
    if jump.op0_kind() != OpKind::Register {
        return reads_table(jump);
    }
    let producer = before
        .iter()
        .rev()
        .take(6)
        .find(|i| i.op0_kind() == OpKind::Register && i.op0_register() == jump.op0_register());
    // Position-independent tables hold offsets. Only the large code model finds a function by such a sum too.
    let is_large = || before.iter().rev().take(16).any(|i| i.op1_kind() == OpKind::Immediate64);
    producer.is_some_and(|i| {
        i.mnemonic() == Mnemonic::Add && i.op1_kind() == OpKind::Register && !is_large()
            || i.mnemonic() == Mnemonic::Mov && reads_table(i)
    })
}

/// Where the unwinder resumes the function to run a `catch` or a destructor.
pub fn landing_pads(image: &Image, function: &Function) -> Vec<FileAddr> {
    let tables = function.ranges.iter().filter_map(|range| image.cfi().exception_table(range.start));
    let mut pads: Vec<FileAddr> =
        tables.flat_map(|(start, table)| read_pads(image.bytes_at(table), table, start).unwrap_or_default()).collect();
    pads.sort_unstable();
    pads.dedup();
    pads
}

/// Reads the call-site table of a language-specific data area that lies at `address`.
fn read_pads(table: &[u8], address: FileAddr, function_start: FileAddr) -> gimli::Result<Vec<FileAddr>> {
    let mut input = gimli::EndianSlice::new(table, gimli::LittleEndian);
    let number =
        |input: &mut gimli::EndianSlice<'_, gimli::LittleEndian>, encoding: gimli::DwEhPe| match encoding.format() {
            gimli::DW_EH_PE_uleb128 => input.read_uleb128(),
            gimli::DW_EH_PE_udata4 | gimli::DW_EH_PE_sdata4 => input.read_i32().map(|number| number as u64),
            _ => input.read_u64(),
        };
    let base = match gimli::DwEhPe(input.read_u8()?) {
        gimli::DW_EH_PE_omit => function_start,
        encoding if encoding.application() == gimli::DW_EH_PE_pcrel => address + 1 + number(&mut input, encoding)?,
        encoding => FileAddr(number(&mut input, encoding)?),
    };
    if gimli::DwEhPe(input.read_u8()?) != gimli::DW_EH_PE_omit {
        input.read_uleb128()?;
    }
    let encoding = gimli::DwEhPe(input.read_u8()?);
    let length = input.read_uleb128()?;
    let mut sites = input.split(length as usize)?;
    let mut pads = Vec::new();
    while !sites.is_empty() {
        let (_start, _length) = (number(&mut sites, encoding)?, number(&mut sites, encoding)?);
        let (pad, _action) = (number(&mut sites, encoding)?, sites.read_uleb128()?);
        pads.extend((pad != 0).then(|| base + pad));
    }
    Ok(pads)
}

#[cfg(test)]
mod tests {
    use super::{indirect_targets, is_switch, read_pads};
    use crate::binary::{
        FileAddr,
        testing::{entry, function, load},
    };

    #[test]
    fn a_table_of_offsets_gives_the_cases_of_a_switch() {
        let jump = "lea .Ltable(%rip),%rdx; movslq (%rdx,%rdi,4),%rax; add %rdx,%rax; jmp *%rax";
        let table = ".section .rodata; .Ltable: .long .Lone-.Ltable, .Lzero-.Ltable, 0x7fff0000";
        let modules = load(&(function("f", &format!("{jump}; .Lzero: ret; .Lone: ret")) + table));
        let (image, start) = modules.locate(entry(&modules, "f")).unwrap();
        let function = image.function_at(start).unwrap();
        let code: Vec<_> = image.instructions(&function.ranges[0]).collect();
        assert_eq!(indirect_targets(image, function, &code), [code[5].ip(), code[4].ip()]);
        assert!(is_switch(image, function, &code[..4]));
    }

    #[test]
    fn landing_pads_count_from_the_function_and_zero_means_none() {
        // No base, no type table, and two call sites in LEB128: start, length, pad, action.
        let table = [0xff, 0xff, 0x01, 8, 4, 5, 0, 0, 9, 5, 0x30, 1];
        assert_eq!(read_pads(&table, FileAddr(0x2000), FileAddr(0x1100)).unwrap(), [FileAddr(0x1130)]);
        assert!(read_pads(&table[..7], FileAddr(0x2000), FileAddr(0x1100)).is_err());
    }
}
