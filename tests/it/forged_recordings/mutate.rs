//! Changes a recording's items so that most still decode, and so reach the replay and the analyses.

use std::mem::discriminant;

use fastrand::Rng;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use stacklens::{
    binary::register::Register,
    run::{Content, Op, Probe, Record, Role},
};

use super::{
    format::{self, Item},
    operations,
};
use crate::damaged_files;

/// Pages near which arithmetic on addresses overflows.
pub const EDGES: [u64; 5] = [0, 1024, 1 << 63, u64::MAX - 2047, u64::MAX - 1023];

/// The stream of `items`, after a few changes.
pub fn forge(items: &[Item], random: &mut Rng) -> Vec<u8> {
    let mut items = items.to_vec();
    if random.u8(..4) == 0 {
        move_stack(&mut items, random.choice(EDGES).unwrap());
    }
    for _ in 0..random.choice([1, 2, 4, 8, 16]).unwrap() {
        // The first stays, or nothing else would be read.
        let (at, other) = (pick(&items, random).max(1), pick(&items, random).max(1));
        match random.u8(..12) {
            0 => drop(items.drain(at..(at + random.usize(1..4)).min(items.len() - 1))),
            1 => items.insert(random.choice([at, other]).unwrap(), items[at].clone()),
            2 => items.swap(at, random.choice([(at - 1).max(1), other]).unwrap()),
            _ => {
                let donor = items[other].clone();
                change(&mut items[if random.u8(..50) == 0 { 0 } else { at }], &donor, random);
            }
        }
    }
    let mut encoded: Vec<_> = items.iter().map(Item::encode).collect();
    if random.u8(..8) == 0 {
        // Lengths, counts and tags are near an item's start.
        let bytes = &mut encoded[pick(&items, random)];
        let at = random.usize(..bytes.len().min(16));
        bytes[at] = if random.bool() { 0xff } else { random.u8(..) };
    }
    encoded.concat()
}

/// Moves the first stack, and all that points into it, to the page at `to`. The run still hangs together.
pub fn move_stack(items: &mut [Item], to: u64) {
    let stack = items.iter().rev().find_map(|item| match item {
        Item::Record(Record::Exec { thread: 1, stack, .. }) => Some(stack.clone()),
        _ => None,
    });
    let (stack, mut words) = (stack.unwrap(), items.iter().flat_map(hit_words));
    let page = words.find(|word| stack.contains(word)).unwrap() / 1024 * 1024;
    let by = to.wrapping_sub(page);
    let moved = |word: u64| if word.abs_diff(page) < 16 << 20 { word.wrapping_add(by) } else { word };
    let move_words = |bytes: &mut [u8]| {
        for word in bytes.as_chunks_mut().0 {
            *word = moved(u64::from_le_bytes(*word)).to_le_bytes();
        }
    };
    for item in items {
        match item {
            Item::Hits { words, packed, .. } => {
                **packed = format::pack(&format::unpack(packed, *words).into_iter().map(moved).collect::<Vec<_>>())
            }
            Item::Record(Record::Thread { stack, .. } | Record::Exec { stack, .. }) => {
                *stack = moved(stack.start)..moved(stack.end)
            }
            Item::Record(Record::Signal { signal, .. }) => signal.rsp = moved(signal.rsp),
            Item::Record(Record::Snapshot { snapshot, .. } | Record::Registers { snapshot, .. }) => {
                for register in (0..16).map(Register) {
                    snapshot.registers.set(register, snapshot.registers.get(register).map(moved));
                }
                for region in &mut snapshot.stack {
                    region.start = moved(region.start);
                    move_words(&mut region.bytes);
                }
            }
            Item::Record(Record::Memory { start, content, .. }) => {
                *start = moved(*start);
                if let Content::Loaded(bytes) | Content::Written(bytes) = content {
                    move_words(bytes);
                }
            }
            Item::Record(Record::Fragment { words, .. }) => words.iter_mut().for_each(|word| *word = moved(*word)),
            _ => {}
        }
    }
}

fn hit_words(item: &Item) -> Vec<u64> {
    if let Item::Hits { words, packed, .. } = item { format::unpack(packed, *words) } else { Vec::new() }
}

/// The lists of operations in an item.
fn runs(item: &mut Item) -> Vec<&mut Vec<Op>> {
    match item {
        Item::Record(Record::Fragment { ops, .. }) => vec![ops],
        Item::Record(Record::Probes { probes, .. }) => {
            let runs =
                probes.iter_mut().map(|Probe { role, .. }| if let Role::Run(ops) = role { Some(ops) } else { None });
            runs.flatten().collect()
        }
        _ => Vec::new(),
    }
}

/// The stream of `items`, after a few changes to the write log alone.
pub fn forge_log(items: &[Item], random: &mut Rng) -> Vec<u8> {
    let mut items = items.to_vec();
    if random.u8(..4) == 0 {
        move_stack(&mut items, random.choice(EDGES).unwrap());
    }
    let addresses: Vec<u64> = items.iter().flat_map(hit_words).filter(|word| (4096..1 << 47).contains(word)).collect();
    let first_hits = items.iter().position(|item| matches!(item, Item::Hits { .. })).unwrap();
    for _ in 0..random.choice([1, 4, 16]).unwrap() {
        if random.bool() {
            let record = operations::record(&addresses, random);
            items.insert(random.usize(first_hits..items.len()), Item::Record(record));
            continue;
        }
        let all: Vec<_> = items.iter_mut().flat_map(runs).filter(|ops| !ops.is_empty()).collect();
        let ops = random.choice(all).unwrap();
        let at = random.usize(..ops.len());
        match random.u8(..4) {
            0 => drop(ops.remove(at)),
            1 => ops.insert(at, operations::op(random)),
            _ => ops[at] = changed(&ops[at], &operations::op(random), random).unwrap_or(ops[at]),
        }
    }
    format::stream(&items)
}

/// `value` with one field changed. A change that no longer fits its type is tried again.
fn changed<T: Serialize + DeserializeOwned>(value: &T, donor: &T, random: &mut Rng) -> Option<T> {
    let [fields, donor] = [value, donor].map(|it| serde_json::to_value(it).unwrap());
    let attempts = std::iter::repeat_with(|| {
        let mut fields = fields.clone();
        change_field(&mut fields, Some(&donor), random);
        serde_json::from_value(fields).ok()
    });
    attempts.take(8).flatten().next()
}

/// Half the time each kind of item is as likely as any other, or snapshots and hits would get every change.
fn pick(items: &[Item], random: &mut Rng) -> usize {
    let kind =
        |item: &Item| (discriminant(item), if let Item::Record(it) = item { Some(discriminant(it)) } else { None });
    let mut kinds = Vec::new();
    for kind in items.iter().map(kind) {
        kinds.extend((!kinds.contains(&kind)).then_some(kind));
    }
    let wanted = random.choice(kinds).filter(|_| random.bool());
    let places = (0..items.len()).filter(|&at| wanted.is_none_or(|wanted| kind(&items[at]) == wanted));
    random.choice(places.collect::<Vec<_>>()).unwrap()
}

fn change(item: &mut Item, donor: &Item, random: &mut Rng) {
    match item {
        Item::File { bytes, .. } if random.u8(..6) == 0 => {
            let length = random.usize(..=bytes.len());
            bytes.truncate(length);
        }
        Item::File { bytes, .. } if !bytes.is_empty() => damaged_files::damage(bytes, random),
        Item::Hits { thread, .. } if random.u8(..8) == 0 => *thread = random.u32(..4),
        Item::Hits { words: count, packed, .. } => {
            let mut words = format::unpack(packed, *count);
            change_words(&mut words, &hit_words(donor), random);
            (*count, **packed) = (words.len() as u32, format::pack(&words));
        }
        Item::Record(Record::Snapshot { snapshot, .. } | Record::Registers { snapshot, .. }) if random.bool() => {
            let Some(region) = random.choice(&mut snapshot.stack) else { return };
            if random.u8(..8) == 0 {
                // The replay keeps a region of a megabyte or more in another way.
                region.bytes.resize(random.usize(1 << 20..4 << 20), random.u8(..));
            }
            // The frames lie just above rsp.
            let first = snapshot.registers.rsp().saturating_sub(region.start) as usize / 8;
            for word in region.bytes.as_chunks_mut::<8>().0.iter_mut().skip(first).take(48) {
                if random.u8(..8) == 0 {
                    *word = odd_number(u64::from_le_bytes(*word), random).to_le_bytes();
                }
            }
        }
        _ => {
            if let Some(changed) = changed(&for_json(item), &for_json(donor), random) {
                *item = changed;
            }
        }
    }
}

/// Files, which are large, have no fields worth changing; and JSON has no room for an xmm register.
fn for_json(item: &Item) -> Item {
    let mut item = item.clone();
    match &mut item {
        Item::File { bytes, .. } => bytes.clear(),
        Item::Record(Record::Snapshot { snapshot, .. } | Record::Registers { snapshot, .. }) => {
            snapshot.xmm.iter_mut().for_each(|xmm| *xmm &= u128::from(u64::MAX))
        }
        _ => {}
    }
    item
}

fn change_words(words: &mut Vec<u64>, donated: &[u64], random: &mut Rng) {
    let Some(at) = random.choice(0..words.len()) else { return };
    match random.u8(..8) {
        0 => words.truncate(at),
        1 => words.extend(donated),
        2 => words[at] = *random.choice(donated).unwrap_or(&words[random.usize(..words.len())]),
        // In a header, this names a neighbouring probe.
        3 | 4 => words[at] ^= random.u64(1..32) << 7,
        _ => words[at] = odd_number(words[at], random),
    }
}

fn change_field(value: &mut Value, donor: Option<&Value>, random: &mut Rng) {
    const VARIANTS: &str = "Calls Lines Built Leaving Return Tail Resume Grown Line Instruction Setjmp Pad Context \
        Cleanup Longjmp Unwinder ThreadExit Switch Exit Exec Signal Stopped Stderr Depart Arrive Flags Allocate Logged Push \
        FrameWord Other Fs Gs GeneratedCode";
    match value {
        _ if donor.is_some() && random.u8(..12) == 0 => *value = donor.unwrap().clone(),
        Value::Object(fields) => {
            let (name, field) = random.choice(fields.iter_mut()).unwrap();
            change_field(field, donor.and_then(|donor| donor.get(name)), random);
        }
        Value::Array(list) if !list.is_empty() => {
            let (at, other) = (random.usize(..list.len()), list[random.usize(..list.len())].clone());
            match random.u8(..10) {
                0 => list.truncate(at),
                1 => drop(list.remove(at)),
                2 => list.insert(at, other),
                _ => change_field(&mut list[at], Some(&other), random),
            }
        }
        Value::Number(number) if random.u8(..8) == 0 && number.is_i64() => {
            *value = random.choice([-1, i32::MIN, i32::MAX]).into()
        }
        Value::Number(number) => *value = odd_number(number.as_u64().unwrap_or(0), random).into(),
        Value::String(text) if random.bool() => *text = random.choice(["", "é\u{1b}[2J\n漢"]).unwrap().repeat(40),
        Value::String(text) => *text = random.choice(VARIANTS.split(' ').collect::<Vec<_>>()).unwrap().into(),
        Value::Bool(flag) => *flag ^= true,
        _ => *value = odd_number(1, random).into(),
    }
}

/// A number near `usual`, or at the edge of some type.
pub fn odd_number(usual: u64, random: &mut Rng) -> u64 {
    match random.u8(..8) {
        0 => random.u64(..4),
        1 => u64::MAX - random.u64(..16),
        2 => u64::MAX >> random.choice([1, 17, 32, 33, 56]).unwrap(),
        3 => usual ^ 1 << random.u32(..64),
        4 => usual.wrapping_add_signed(random.i64(-2..=2)),
        5 => usual.wrapping_add_signed(8 * random.i64(-16..=16)),
        6 => usual.wrapping_add_signed(random.i64(..) >> random.u32(24..56)),
        _ => random.u64(..) >> random.u32(..64),
    }
}
