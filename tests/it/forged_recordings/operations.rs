//! Makes up operations and records of the write log, with sizes, registers and addresses that no tracer would give.

use fastrand::Rng;
use stacklens::{
    binary::register::Register,
    run::{
        Address, Allocator, Computation, Content, Cutoff, Input, Move, Op, Operand, Operation, Record, Segment, Store,
        StoreKind, Stored,
    },
};

use super::mutate::odd_number;

fn size(random: &mut Rng) -> u8 {
    let any = random.u8(..);
    random.choice([0, 1, 2, 3, 4, 8, 8, 9, 16, 64, 65, any]).unwrap()
}

fn register(random: &mut Rng) -> Register {
    Register(if random.u8(..4) == 0 { random.u8(..) } else { random.u8(..34) })
}

fn operand(random: &mut Rng) -> Operand {
    Operand {
        segment: random.choice([None, None, Some(Segment::Fs), Some(Segment::Gs)]).unwrap(),
        base: random.bool().then(|| register(random)),
        index: random.bool().then(|| (register(random), size(random))),
        displacement: odd_number(0, random) as i64,
        narrow: random.u8(..8) == 0,
    }
}

fn input(random: &mut Rng) -> Input {
    let number = odd_number(0, random) as i32;
    let inputs = [Input::Register(register(random)), Input::Constant(number), Input::Frame(register(random), number)];
    random.choice(inputs).unwrap()
}

fn computation(random: &mut Rng) -> Computation {
    use Operation::*;
    let operations = [Add, Subtract, And, Or, Xor, Multiply, ShiftLeft, ShiftRight, ShiftRightSigned];
    Computation {
        operation: random.choice(operations).unwrap(),
        bytes: size(random),
        inputs: [input(random), input(random)],
        to: random.bool().then(|| register(random)),
    }
}

fn store(random: &mut Rng) -> Store {
    let values = [
        Stored::Logged,
        Stored::Computed,
        Stored::Register(register(random)),
        Stored::Constant(random.i32(..)),
        Stored::ReturnAddress(size(random)),
        Stored::Masked(size(random)),
    ];
    Store {
        address: if random.bool() { Address::Logged(None) } else { Address::Derived(operand(random)) },
        bytes: size(random),
        value: random.choice(values).unwrap(),
        kind: random.choice([StoreKind::Push, StoreKind::FrameWord, StoreKind::Other]).unwrap(),
    }
}

pub fn op(random: &mut Rng) -> Op {
    use Allocator::*;
    let probe = random.u32(..60);
    let ops = [
        Op::Hit { probe, sources: size(random), unreadable: random.bool() },
        Op::Mark { probe },
        Op::Instruction { address: odd_number(0, random), is_watched: false },
        Op::Depart,
        Op::Arrive,
        Op::Set(register(random)),
        Op::Flags,
        Op::MoveRsp(odd_number(0, random) as i32),
        Op::Allocate,
        Op::Store(store(random)),
        Op::Store(store(random)),
        Op::Fill(size(random)),
        Op::Copy(size(random)),
        Op::Move(Move { to: register(random), from: input(random), bytes: size(random), extended_bytes: size(random) }),
        Op::Compute(computation(random)),
        Op::Address { to: register(random), operand: operand(random) },
        Op::Load { to: register(random), operand: operand(random) },
        Op::Access { operand: operand(random), bytes: size(random), reads: random.bool(), writes: random.bool() },
        Op::AllocatorCall(random.choice([Malloc, Calloc, Realloc, AlignedAlloc, PosixMemalign, Free]).unwrap()),
        Op::AllocatorReturn,
    ];
    random.choice(ops).unwrap()
}

/// A record whose addresses lie near some of those that the run uses, or at some edge.
pub fn record(addresses: &[u64], random: &mut Rng) -> Record {
    let base = *random.choice(addresses).unwrap();
    let address = |random: &mut Rng| match random.u8(..4) {
        0 => odd_number(base, random),
        _ => base.wrapping_add_signed(random.i64(-4096..4096)),
    };
    let thread = if random.u8(..8) == 0 { random.u32(..4) } else { 1 };
    match random.u8(..20) {
        0 => Record::LogBegins { thread },
        1 => Record::LogEnds { thread, cutoff: Cutoff::Limit(odd_number(0, random)) },
        2 => Record::SharesMemory { thread, with: random.u32(..4) },
        3 => Record::Segments { thread, bases: [address(random), address(random)] },
        4..10 => {
            let (length, bytes) = (odd_number(4096, random), vec![random.u8(..); random.usize(..5000)]);
            let contents = [
                Content::Loaded(bytes.clone()),
                Content::Written(bytes),
                Content::Zeros(length),
                Content::Unknown(length),
                Content::Shared(length),
                Content::Moved { from: address(random), length },
            ];
            Record::Memory { thread, start: address(random), content: random.choice(contents).unwrap() }
        }
        _ => {
            let ops: Vec<_> = (0..random.usize(1..6)).map(|_| op(random)).collect();
            let count = ops.iter().map(Op::words).sum::<usize>().saturating_sub(usize::from(random.u8(..8) == 0));
            Record::Fragment { thread, ops, words: (0..count).map(|_| address(random)).collect() }
        }
    }
}
