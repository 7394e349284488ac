//! The steps of packing that work on many words at once, and their form for any x86-64 processor.

use super::{REPEATED, STRETCH};
use crate::run::header;
use safe_arch::{
    cmp_eq_mask_i16_m128i, cmp_eq_mask_i32_m128i, m128i, move_mask_i8_m128i, pack_i16_to_i8_m128i,
    pack_i32_to_i16_m128i, shr_imm_u64_m128i,
};

/// So many differences are encoded at once.
pub const GROUP: usize = 8;

pub type Stretch = [u64; STRETCH];

/// A set of vector instructions. In a mask, bit 0 stands for the first word.
pub trait Lanes: Copy {
    /// The words that differ.
    fn misses(self, these: &Stretch, those: &Stretch) -> u32;

    /// The words that look like a hit's header.
    fn headers(self, words: &Stretch) -> u32;

    /// Puts the differences of the `missed` words at the start of `out`.
    fn subtract(self, these: &Stretch, those: &Stretch, missed: u32, out: &mut Stretch);

    /// Encodes the second group of `differences`. Gives its codes, and how many of `bytes` it has taken.
    fn encode(self, differences: &[u64; 2 * GROUP], bytes: &mut [u8; 8 * GROUP]) -> (u32, usize);
}

/// SSE2.
#[derive(Clone, Copy)]
pub struct Narrow;

/// The words whose halves have both compared equal, given the answers for each `two` words.
#[inline(always)]
fn equal(two: impl Fn(usize) -> m128i) -> u32 {
    // The answers are narrowed, joined in pairs, and narrowed again to a byte each.
    let four = |at| pack_i32_to_i16_m128i(two(at), two(at + 2));
    let eight = |at| cmp_eq_mask_i16_m128i(pack_i16_to_i8_m128i(four(at), four(at + 4)), m128i::from(u128::MAX));
    let sixteen = |at| (move_mask_i8_m128i(pack_i16_to_i8_m128i(eight(at), eight(at + 8))) as u32) << at;
    sixteen(0) | sixteen(16)
}

#[inline(always)]
fn pair(words: &Stretch, at: usize) -> m128i {
    [words[at], words[at + 1]].into()
}

impl Lanes for Narrow {
    #[inline(always)]
    fn misses(self, these: &Stretch, those: &Stretch) -> u32 {
        !equal(|at| cmp_eq_mask_i32_m128i(pair(these, at), pair(those, at)))
    }

    #[inline(always)]
    fn headers(self, words: &Stretch) -> u32 {
        let mark = [header::of(0, 0) >> header::MARK_SHIFT; 2].into();
        equal(|at| cmp_eq_mask_i32_m128i(shr_imm_u64_m128i::<{ header::MARK_SHIFT as i32 }>(pair(words, at)), mark))
    }

    #[inline(always)]
    fn subtract(self, these: &Stretch, those: &Stretch, mut missed: u32, out: &mut Stretch) {
        let mut count = 0;
        while missed != 0 {
            let index = missed.trailing_zeros() as usize;
            out[count % STRETCH] = these[index].wrapping_sub(those[index]);
            (missed, count) = (missed & (missed - 1), count + 1);
        }
    }

    /// Only the difference just before is tried for a repeat.
    #[inline(always)]
    fn encode(self, differences: &[u64; 2 * GROUP], bytes: &mut [u8; 8 * GROUP]) -> (u32, usize) {
        let (mut codes, mut length) = (0, 0);
        for (index, &[before, difference]) in differences[GROUP - 1..].array_windows().enumerate() {
            let zigzag = difference << 1 ^ (difference as i64 >> 63) as u64;
            bytes[length.min(8 * index)..][..8].copy_from_slice(&zigzag.to_le_bytes());
            let own = (zigzag | 1).ilog2() / 8 + 1;
            let (code, taken) =
                std::hint::select_unpredictable(difference == before, (u32::from(REPEATED) + 1, 0), (own, own));
            (codes, length) = (codes | code << (4 * index), length + taken as usize);
        }
        (codes, length)
    }
}
