//! Shadow memory against a plain array.

use super::*;

/// Each byte by itself: its value if that is known, and its last write.
type Model = Vec<(Option<u8>, Stamp)>;

const SIZE: usize = 6 * PAGE;

fn change(random: &mut fastrand::Rng, stamp: Stamp, memory: &mut ShadowMemory, model: &mut Model) {
    let length = if random.bool() { random.usize(1..20) } else { random.usize(1..3 * PAGE) };
    let (start, from) = (random.usize(..SIZE - length), random.usize(..SIZE - length));
    let (indices, range) = (start..start + length, span(start as u64, length));
    match random.u8(..7) {
        0 => {
            let bytes: Vec<u8> = indices.clone().map(|_| random.u8(..)).collect();
            let quick =
                bytes[..].try_into().ok().and_then(|word| memory.try_store::<8>(range.start, word, stamp, |_| false));
            if quick.is_none() {
                memory.store(range.start, &bytes, stamp);
            }
            indices.zip(bytes).for_each(|(at, byte)| model[at] = (Some(byte), stamp));
        }
        1 => {
            let element = &random.u64(..).to_le_bytes()[..1 << random.u8(..4)];
            memory.fill(range, element, stamp);
            indices.zip(element.iter().cycle()).for_each(|(at, &byte)| model[at] = (Some(byte), stamp));
        }
        2 => {
            memory.copy(range, from as u64, stamp, |_, _| 0);
            indices.for_each(|at| model[at] = (model[at - start + from].0, stamp));
        }
        6 => {
            memory.copy_down(range, from as u64, stamp, |_, _| 0);
            indices.rev().for_each(|at| model[at] = (model[at - start + from].0, stamp));
        }
        3 => {
            memory.forget(range, stamp);
            model[indices].fill((None, stamp));
        }
        4 => {
            memory.unstamp(range);
            model[indices].iter_mut().for_each(|byte| byte.1 = Stamp::default());
        }
        _ => {
            let page = start / PAGE * PAGE;
            memory.map(span(page as u64, PAGE), Some(Backing::Zeros));
            model[page..page + PAGE].fill((Some(0), Stamp::default()));
        }
    }
}

fn assert_agrees(memory: &ShadowMemory, model: &Model) {
    for ((address, stamp), &(value, expected)) in (0..).zip(memory.stamps(0..SIZE as u64)).zip(model) {
        let mut byte = [0];
        assert_eq!((memory.read(address, &mut byte) == 1).then_some(byte[0]), value, "at {address}");
        assert!(value.is_none() || stamp == expected, "at {address}");
    }
}

#[test]
fn it_agrees_with_a_plain_array_and_so_does_an_earlier_copy() {
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut memory, mut model) = (ShadowMemory::default(), vec![(None, Stamp::default()); SIZE]);
        for step in 1..30 {
            let earlier = (memory.clone(), model.clone());
            change(&mut random, Stamp::new(step, Writer::Instruction(step)), &mut memory, &mut model);
            assert_agrees(&memory, &model);
            assert_agrees(&earlier.0, &earlier.1);
        }
    }
}

#[test]
fn stamps_survive_when_old_pages_are_compressed() {
    let (mut memory, pages) = (ShadowMemory::default(), 3 * MIN_EXPANDED as u32);
    let address = |page: u32| u64::from(page) * PAGE_BYTES + 5;
    (1..pages).for_each(|page| memory.store(address(page), &[1, 2], Stamp::new(page, Writer::Library(Some(7)))));
    assert_eq!(memory.expanded.len(), MIN_EXPANDED);
    for page in 1..pages {
        let stamps: Vec<_> = memory.stamps(span(address(page) - 1, 4)).collect();
        assert_eq!(stamps.iter().map(|stamp| stamp.step).collect::<Vec<_>>(), [0, page, page, 0]);
        assert_eq!(stamps[1].writer(), Writer::Library(Some(7)));
    }
}

#[test]
fn a_vast_area_of_zeros_is_known_as_far_as_its_pages_are() {
    const END: u64 = 1 << 60;
    let mut memory = ShadowMemory::default();
    memory.map(0..END, Some(Backing::Zeros));
    memory.store(END / 4, &[7], Stamp::LOADED);
    assert!(memory.knows(5..END) && !memory.knows(5..END + 1));
    memory.forget(END / 2..END / 2 + 1, Stamp::default());
    assert!(memory.knows(5..END / 2) && !memory.knows(5..END / 2 + 1) && !memory.knows(5..END));
}

#[test]
fn shared_memory_is_never_known() {
    let mut memory = ShadowMemory::default();
    memory.map(0..4096, Some(Backing::Shared));
    memory.store(0, &[7; 3000], Stamp::LOADED);
    assert!((0..3000).all(|address| !memory.knows(address..address + 1)));
}
