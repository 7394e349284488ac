// Builds containers and linked structures, overwrites some of their words as its seed chooses, and aborts.
#![allow(dead_code, static_mut_refs)]

use std::cell::RefCell;
use std::collections::{BTreeMap, BinaryHeap, HashMap, LinkedList, VecDeque};
use std::rc::{Rc, Weak};

mod unseen {
    use std::alloc::{GlobalAlloc, Layout, System};

    /// Each block's address and its words. The last is the containers themselves.
    static mut BLOCKS: [(usize, usize); 400] = [(0, 0); 400];
    static mut COUNT: usize = 0;
    static mut STATE: usize = 0;

    struct Noting;

    #[global_allocator]
    static ALLOCATOR: Noting = Noting;

    unsafe impl GlobalAlloc for Noting {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            let block = System.alloc(layout);
            note(block as usize, layout.size());
            block
        }

        unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
    }

    pub unsafe fn start(seed: usize) {
        (STATE, COUNT) = (seed, 0);
    }

    pub unsafe fn note(address: usize, bytes: usize) {
        if bytes >= 8 && COUNT < BLOCKS.len() {
            BLOCKS[COUNT] = (address, bytes / 8);
            COUNT += 1;
        }
    }

    unsafe fn roll(bound: usize) -> usize {
        STATE = STATE.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (STATE >> 33) % bound
    }

    unsafe fn any_word((start, words): (usize, usize)) -> *mut usize {
        (start as *mut usize).add(roll(words))
    }

    pub unsafe fn damage() {
        for _ in 0..=roll(4) {
            let (block, other) = (BLOCKS[if roll(3) > 0 { roll(COUNT) } else { COUNT - 1 }], BLOCKS[roll(COUNT)]);
            let word = any_word(block);
            let numbers = [0, 1, !0, !15, 1 << roll(64), (*word).wrapping_add(8), (*word).wrapping_sub(1), *word << 20];
            let addresses = [block.0, other.0, word as usize, any_word(other) as usize, *any_word(other)];
            *word = if roll(2) == 0 { numbers[roll(numbers.len())] } else { addresses[roll(addresses.len())] };
        }
    }
}

enum Tree {
    Leaf(char),
    Pair(Box<Tree>, Box<Tree>),
    Many(Vec<Tree>),
}

struct Node {
    next: Option<Rc<RefCell<Node>>>,
    back: Weak<RefCell<Node>>,
}

struct All {
    text: String,
    borrowed: &'static str,
    rows: Vec<Vec<u8>>,
    units: Vec<()>,
    slice: Box<[Option<String>]>,
    queue: VecDeque<u64>,
    list: LinkedList<String>,
    heap: BinaryHeap<i32>,
    table: HashMap<String, Vec<u32>>,
    index: BTreeMap<u64, u64>,
    tree: Tree,
    ring: Rc<RefCell<Node>>,
    shared: Rc<str>,
    any: Box<dyn std::fmt::Debug>,
}

#[inline(never)]
fn look(_all: &All) {}

fn main() {
    unsafe { unseen::start(std::env::args().nth(1).unwrap().parse().unwrap()) };
    let last = Rc::new(RefCell::new(Node { next: None, back: Weak::new() }));
    let all = All {
        text: "some text of a length".into(),
        borrowed: "constant",
        rows: vec![vec![1; 9], vec![]],
        units: vec![(); 3],
        slice: [Some("more than a word".into()), None].into(),
        queue: [1, 2, 3].into(),
        list: ["a".into(), "b".into()].into(),
        heap: [3, 1, 2].into(),
        table: [("one".into(), vec![1, 2]), ("two".into(), vec![])].into(),
        index: (0..14).map(|key| (key, key)).collect(),
        tree: Tree::Pair(Tree::Leaf('a').into(), Tree::Many(vec![Tree::Leaf('b'), Tree::Many(vec![])]).into()),
        ring: Rc::new(RefCell::new(Node { back: Rc::downgrade(&last), next: Some(last) })),
        shared: "shared text".into(),
        any: Box::new(5_u64),
    };
    unsafe { unseen::note(&raw const all as usize, size_of::<All>()) };
    for _ in 0..12 {
        unsafe { unseen::damage() };
        look(&all);
    }
    std::process::abort();
}
