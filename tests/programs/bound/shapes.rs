//! A trait object, a `fmt` that the standard library calls, and a thread.

use std::{fmt, hint::black_box};

trait Shape {
    fn area(&self) -> u8;
}

struct Square(u8);
struct Circle(u8);

impl Shape for Square {
    fn area(&self) -> u8 {
        black_box(&[self.0; 3_000])[1]
    }
}

impl Shape for Circle {
    fn area(&self) -> u8 {
        black_box(&[self.0; 50_000])[1]
    }
}

impl fmt::Display for Square {
    fn fmt(&self, to: &mut fmt::Formatter) -> fmt::Result {
        write!(to, "{}", black_box(&[self.0; 70_000])[2])
    }
}

#[inline(never)]
fn largest(shapes: &[Box<dyn Shape>]) -> Option<u8> {
    shapes.iter().map(|shape| shape.area()).max()
}

#[inline(never)]
fn work() {
    black_box(&[black_box(1_u8); 9_000]);
}

fn main() {
    let shapes: Vec<Box<dyn Shape>> = vec![Box::new(Square(1)), Box::new(Circle(2))];
    println!("{:?} {}", largest(black_box(&shapes)), Square(3));
    std::thread::spawn(|| work()).join().unwrap();
}
