//! One value of each kind, and arguments that Rust leaves in its caller's memory.
#![allow(unused)]

use std::{cell::RefCell, collections::*, rc::Rc};

enum Shape {
    Dot,
    Oblong { wide: u32, tall: u32 },
}

struct Node {
    key: i32,
    next: Option<Box<Node>>,
}

fn look() {}

fn consume(words: Vec<String>, shape: Shape, count: usize) -> Result<usize, String> {
    look();
    Ok(words.len() + count)
}

fn main() {
    let (text, letter, numbers) = ("héllo", 'é', [1, 2, 3]);
    let part = &numbers[1..];
    let list = Node { key: 1, next: Some(Box::new(Node { key: 2, next: None })) };
    let shared = Rc::new(RefCell::new(vec![Shape::Dot]));
    let other = shared.clone();
    let mut ring = VecDeque::from([1, 2]);
    ring.push_front(0);
    let chain = LinkedList::from([(1, 2.5)]);
    let squares: BTreeMap<u32, u32> = (0..500).map(|n| (n, n * n)).collect();
    let table = HashMap::from([("a", 1)]);
    let borrowed = &list.key;
    for count in [4100, 7700] {
        consume(vec![text.to_owned()], Shape::Oblong { wide: 3, tall: 4 }, count);
    }
}
