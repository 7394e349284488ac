//! Functions in a module, a method and a panic.

mod shapes {
    pub struct Square(pub i64);

    impl Square {
        pub fn scaled(&self, factor: i64) -> i64 {
            area(self.0, factor)
        }
    }

    pub fn area(width: i64, height: i64) -> i64 {
        width * height
    }
}

fn half(x: f64) -> f64 {
    x / 2.0
}

/// Rust passes a slice in two registers and returns a pair in two, whatever C would do.
fn split(cells: &[i32], at: i32) -> (i32, i32) {
    (cells[0] + at, at)
}

fn refuse(code: i32) {
    panic!("refused {code}");
}

fn attempt() {
    refuse(7);
}

fn recover(code: i32) -> i32 {
    code
}

fn main() {
    let area = shapes::Square(6).scaled(7);
    println!("{area} {} {:?}", half(5.0), split(&[1, 2], 9));
    if std::panic::catch_unwind(attempt).is_err() {
        std::process::exit(recover(3));
    }
}
