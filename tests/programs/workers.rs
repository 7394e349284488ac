//! Threads that share a channel and a lock; one of them panics.

use std::sync::{Mutex, mpsc};
use std::thread;

fn fib(n: u32) -> u32 {
    if n < 2 { n } else { fib(n - 1) + fib(n - 2) }
}

fn main() {
    let (sender, receiver) = mpsc::channel();
    let finished = Mutex::new(0);
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                sender.send(fib(10)).unwrap();
                *finished.lock().unwrap() += 1;
            });
        }
    });
    let failed = thread::spawn(|| panic!("on purpose")).join().is_err();
    let total: u32 = receiver.try_iter().sum();
    println!("{total} {} {failed}", finished.lock().unwrap());
}
