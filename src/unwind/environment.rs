//! The environment strings at the top of a program's first stack. Their values can be secrets, so none is kept.

use rustc_hash::FxHashMap;
use std::ops::Range;

/// What each byte of a value is replaced by.
const FILL: u8 = b'*';
/// What a value is spelled as.
const WITHHELD: &[u8] = b"<withheld>\0";
/// The kernel ends the stack with the program's path and a null word.
const STACK_END: [u8; 9] = [0; 9];

/// The bytes of an xmm register, and of each part of a wider one.
const LANE: usize = 16;
/// How far after one lane `xsave` can put the register's next.
const NEXT_LANE: [usize; 2] = [LANE, 416];

/// Where a process has its environment variables, and what they are called.
#[derive(Default)]
pub struct Environment {
    /// In order of address.
    variables: Vec<Variable>,
    /// The strings as they were, with the bytes around them, and their address.
    original: (u64, Vec<u8>),
    /// Each 16 bytes of them that straddle the start or the end of a value, with their address.
    edges: FxHashMap<[u8; LANE], u64>,
}

struct Variable {
    /// With its `=`, or empty if it is not known. It lies just before the value.
    name: Vec<u8>,
    /// Without the final NUL.
    value: Range<u64>,
}

impl Variable {
    fn start(&self) -> u64 {
        self.value.start - self.name.len() as u64
    }
}

impl Environment {
    /// The environment in `stack`, the bytes from `start` on, if they end where a first stack does.
    ///
    /// The program may have cut its strings up, and changed or overwritten the pointers to them.
    pub fn in_stack(start: u64, stack: &[u8]) -> Option<Self> {
        let end = start.checked_add(stack.len() as u64).filter(|end| end.is_multiple_of(4096))?;
        let with_path = stack.strip_suffix(&STACK_END).filter(|rest| rest.last().is_some_and(|&last| last != 0))?;
        let strings = &with_path[..with_path.iter().rposition(|&byte| byte == 0)?];
        let first = match last_argument(start, stack, end) {
            Some(argument) => {
                let offset = (argument - start) as usize;
                offset + strings.get(offset..)?.iter().position(|&byte| byte == 0)? + 1
            }
            // Nothing tells the arguments from the variables, so take all the strings.
            None => strings.windows(4).rposition(|bytes| bytes == [0; 4]).map_or(0, |gap| gap + 4),
        };

        let (mut variables, mut address) = (Vec::<Variable>::new(), start + first as u64);
        for string in strings[first..].split(|&byte| byte == 0) {
            let string_end = address + string.len() as u64;
            match (string.iter().position(|&byte| byte == b'='), variables.last_mut()) {
                (Some(equals), _) => variables.push(Variable {
                    name: string[..=equals].to_vec(),
                    value: address + equals as u64 + 1..string_end,
                }),
                (None, Some(cut_up)) => cut_up.value.end = string_end,
                (None, None) => {}
            }
            address = string_end + 1;
        }
        let kept = first.saturating_sub(LANE);
        let original = (start + kept as u64, stack[kept..].to_vec());
        let mut environment = Self { variables, original, edges: FxHashMap::default() };
        let before = |edge: u64, bytes: usize| edge.saturating_sub(bytes as u64)..edge;
        let edges = environment.values().flat_map(|value| before(value.start, LANE).chain(before(value.end, LANE - 2)));
        environment.edges = edges.filter_map(|address| Some((*environment.lane_at(address)?, address))).collect();
        Some(environment)
    }

    /// The environment of a `stack` that has the kernel's pointers but not their strings. Only where the strings
    /// start is known, so everything from there up counts as one value.
    pub fn above_stack(start: u64, stack: &[u8]) -> Option<Self> {
        /// The kernel allows the strings less room than this.
        const MAX_BYTES: u64 = 8 << 20;
        let limit = start.checked_add(stack.len() as u64 + MAX_BYTES)?;
        let argv = argv(start, stack, limit)?;
        let words = stack.as_chunks().0.get(argv.end - 1..)?.first_chunk()?;
        let [last_argument, _, first, second] = words.map(u64::from_le_bytes);
        let value = first..limit;
        (last_argument < first && value.contains(&second))
            .then(|| Self { variables: vec![Variable { name: Vec::new(), value }], ..Self::default() })
    }

    /// The addresses that hold values, lowest first.
    pub fn values(&self) -> impl Iterator<Item = Range<u64>> + '_ {
        self.variables.iter().map(|variable| variable.value.clone())
    }

    /// Overwrites the values among `bytes`, which were read from `address`.
    pub fn mask(&self, address: u64, bytes: &mut [u8]) {
        self.mask_values(address, bytes);
        let unaligned = bytes.len().min(address.wrapping_neg() as usize % LANE);
        self.mask_lanes(&mut bytes[unaligned..]);
    }

    /// Overwrites the values in vector registers, or in aligned memory where those may have been saved.
    ///
    /// libc's string functions load whole registers, so `strrchr(argv[0], '/')` picks up the first variable, and lazy
    /// binding or a signal later spills it. Unlike a copy that the program makes, such a load crosses a value's end.
    pub fn mask_lanes(&self, bytes: &mut [u8]) {
        let lanes = bytes.as_chunks().0.iter().enumerate().filter(|(_, lane)| lane[6..8] != [0, 0]);
        let mut found: Vec<_> =
            lanes.filter_map(|(index, lane)| Some((index * LANE, *self.edges.get(lane)?))).collect();
        while let Some((offset, source)) = found.pop() {
            self.mask_values(source, &mut bytes[offset..offset + LANE]);
            let next_source = source + LANE as u64;
            let Some(expected) = self.lane_at(next_source) else { continue };
            let next = NEXT_LANE.map(|distance| offset + distance).into_iter();
            let next = next.filter(|&next| bytes.get(next..).is_some_and(|rest| rest.starts_with(expected)));
            found.extend(next.take(1).map(|next| (next, next_source)));
        }
    }

    fn lane_at(&self, address: u64) -> Option<&[u8; LANE]> {
        let (start, bytes) = &self.original;
        bytes.get(address.checked_sub(*start)? as usize..)?.first_chunk()
    }

    fn mask_values(&self, address: u64, bytes: &mut [u8]) {
        let end = address.saturating_add(bytes.len() as u64);
        let first = self.variables.partition_point(|variable| variable.value.end <= address);
        for value in self.values().skip(first).take_while(|value| value.start < end) {
            bytes[(value.start.max(address) - address) as usize..(value.end.min(end) - address) as usize].fill(FILL);
        }
    }

    fn variable_at(&self, address: u64) -> Option<&Variable> {
        let index = self.variables.partition_point(|variable| variable.value.end < address);
        self.variables.get(index).filter(|variable| variable.start() <= address)
    }

    /// The name of the variable that `address` points into.
    pub fn name_at(&self, address: u64) -> Option<String> {
        Some(String::from_utf8_lossy(self.variable_at(address)?.name.strip_suffix(b"=")?).into_owned())
    }

    /// What is shown for a pointer into a variable: `NAME=<withheld>`, with a NUL.
    pub fn text_at(&self, address: u64) -> Option<Vec<u8>> {
        self.variable_at(address).map(|variable| [&variable.name, WITHHELD].concat())
    }
}

/// Which words of `stack` are the kernel's `argv`: the highest that point upwards, between their count and a null.
fn argv(start: u64, stack: &[u8], limit: u64) -> Option<Range<usize>> {
    let mut run = None;
    for (index, word) in stack.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).enumerate().rev() {
        run = match run {
            _ if word == 0 => Some(0),
            Some(count) if word == count as u64 => return Some(index + 1..index + 1 + count),
            Some(count) if (start + 8 * index as u64..limit).contains(&word) => Some(count + 1),
            _ => None,
        };
    }
    None
}

/// The address of the highest argument. `getopt` reorders the pointers.
fn last_argument(start: u64, stack: &[u8], end: u64) -> Option<u64> {
    stack.as_chunks().0[argv(start, stack, end)?].iter().map(|word| u64::from_le_bytes(*word)).max()
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: u64 = 0x7000;

    /// A first stack with two arguments, and the address of its strings.
    fn stack(strings: &[u8]) -> (Vec<u8>, u64) {
        let mut bytes = vec![0; 4096 - 8 - strings.len()];
        let at = START + bytes.len() as u64;
        let vectors = [2, at, at + 2, 0, at + 6, at + 13, 0].map(u64::to_le_bytes);
        bytes[..56].copy_from_slice(vectors.as_flattened());
        ([&bytes, strings, &[0; 8]].concat(), at)
    }

    fn masked(mut stack: Vec<u8>, at: u64) -> Vec<u8> {
        Environment::in_stack(START, &stack).unwrap().mask(START, &mut stack);
        stack[(at - START) as usize..stack.len() - 8].to_vec()
    }

    #[test]
    fn values_are_masked_even_when_cut_up_and_arguments_are_not() {
        let (stack, at) = stack(b"p\0a=b\0KEY=x=\0PATH=/a\0/b\0NONE=\0./p\0");
        assert_eq!(masked(stack, at), b"p\0a=b\0KEY=**\0PATH=*****\0NONE=\0./p\0");
    }

    #[test]
    fn values_are_masked_when_the_pointers_are_overwritten() {
        let (mut stack, at) = stack(b"p\0arg\0KEY=xy\0./p\0");
        stack[..56].fill(b'A');
        assert_eq!(masked(stack, at), b"p\0arg\0KEY=**\0./p\0");
    }

    #[test]
    fn a_spilled_register_is_masked_and_the_programs_own_copy_is_not() {
        let value = b"0123456789abcdefghijklmnopqrstuvwxyz";
        let (stack, _) = stack(&[&b"p\0arg\0KEY="[..], value, b"\0B=\0./p\0"].concat());
        let mut memory = [0; 1024];
        memory[..16].copy_from_slice(b"arg\0KEY=01234567");
        memory[416..432].copy_from_slice(&value[8..24]);
        memory[512..548].copy_from_slice(value);
        memory[640..672].copy_from_slice(b"\0\0\0\0\0\0p\0arg\0KEY=0123456789abcdef");
        Environment::in_stack(START, &stack).unwrap().mask(0x1000, &mut memory);
        assert_eq!(&memory[..16], b"arg\0KEY=********");
        assert_eq!(memory[416..432], [b'*'; 16]);
        assert_eq!(&memory[512..548], value);
        assert_eq!(memory[656..672], [b'*'; 16]);
    }

    #[test]
    fn the_pointers_alone_tell_where_the_environment_starts() {
        let (stack, at) = stack(b"p\0arg\0KEY=xy\0B=\0./p\0");
        let environment = Environment::above_stack(START, &stack[..1024]).unwrap();
        assert_eq!(environment.text_at(at + 2), None);
        assert_eq!(environment.text_at(at + 10).unwrap(), b"<withheld>\0");
    }
}
