//! The [`Lanes`] of AVX-512, which can close the gaps between the words or the bytes of a register.
#![allow(unsafe_code)]

use super::{
    MAX_AGO, Packer, REPEATED,
    lanes::{GROUP, Lanes, Stretch},
};
use crate::run::header;
use std::arch::x86_64::*;

/// Proof that the processor has the instructions. That is all that the `unsafe` blocks of its methods rest on.
#[derive(Clone, Copy)]
pub struct Wide(());

impl Wide {
    pub fn detect() -> Option<Self> {
        let has_all = is_x86_feature_detected!("avx512vbmi2")
            && is_x86_feature_detected!("avx512cd")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("popcnt");
        has_all.then_some(Self(()))
    }

    /// [`Packer::pack_with`], compiled for these instructions.
    pub fn pack<'a>(self, packer: &'a mut Packer, words: &[u64]) -> &'a [u8] {
        #[target_feature(enable = "avx512vbmi2,avx512cd,bmi1,bmi2,popcnt")]
        fn compiled<'a>(lanes: Wide, packer: &'a mut Packer, words: &[u64]) -> &'a [u8] {
            packer.pack_with(lanes, words)
        }
        // SAFETY: see `Wide`.
        unsafe { compiled(self, packer, words) }
    }
}

/// The eight words from `at` on.
#[inline(always)]
fn vector(words: &[u64], at: usize) -> __m512i {
    // SAFETY: any 64 bytes are a vector.
    unsafe { std::mem::transmute::<[u64; 8], _>(*words[at..].first_chunk().expect("there are eight")) }
}

#[inline(always)]
fn words_of(vector: __m512i) -> [u64; 8] {
    // SAFETY: any 64 bytes are eight words.
    unsafe { std::mem::transmute(vector) }
}

const QUARTERS: [usize; 4] = [0, 8, 16, 24];

impl Lanes for Wide {
    #[inline(always)]
    fn misses(self, these: &Stretch, those: &Stretch) -> u32 {
        let mut mask = 0;
        for at in QUARTERS {
            // SAFETY: see `Wide`.
            mask |= u32::from(unsafe { _mm512_cmpneq_epi64_mask(vector(these, at), vector(those, at)) }) << at;
        }
        mask
    }

    #[inline(always)]
    fn headers(self, words: &Stretch) -> u32 {
        let (mut mask, mark) = (0, vector(&[header::of(0, 0) >> header::MARK_SHIFT; 8], 0));
        for at in QUARTERS {
            // SAFETY: see `Wide`.
            let marked = unsafe {
                _mm512_cmpeq_epi64_mask(_mm512_srli_epi64::<{ header::MARK_SHIFT }>(vector(words, at)), mark)
            };
            mask |= u32::from(marked) << at;
        }
        mask
    }

    #[inline(always)]
    fn subtract(self, these: &Stretch, those: &Stretch, missed: u32, out: &mut Stretch) {
        for at in QUARTERS {
            let (kept, before) = ((missed >> at) as u8, (missed & !(u32::MAX << at)).count_ones() as usize);
            // SAFETY: see `Wide`.
            let all =
                unsafe { _mm512_maskz_compress_epi64(kept, _mm512_sub_epi64(vector(these, at), vector(those, at))) };
            out[before..][..8].copy_from_slice(&words_of(all));
        }
    }

    #[inline(always)]
    fn encode(self, differences: &[u64; 2 * GROUP], bytes: &mut [u8; 8 * GROUP]) -> (u32, usize) {
        let all = vector(differences, GROUP);
        // SAFETY: see `Wide`.
        unsafe {
            let zigzag = _mm512_xor_si512(_mm512_slli_epi64::<1>(all), _mm512_srai_epi64::<63>(all));
            let unused = _mm512_srli_epi64::<3>(_mm512_lzcnt_epi64(zigzag));
            let mut codes = _mm512_sub_epi64(_mm512_set1_epi64(8), unused);
            for ago in (1..=MAX_AGO).rev() {
                let repeats = _mm512_cmpeq_epi64_mask(all, vector(differences, GROUP - ago));
                codes = _mm512_mask_mov_epi64(codes, repeats, _mm512_set1_epi64(i64::from(REPEATED) + ago as i64));
            }
            let new = _mm512_cmple_epu64_mask(codes, _mm512_set1_epi64(REPEATED.into()));
            let used = _mm512_maskz_srlv_epi64(new, _mm512_set1_epi64(-1), _mm512_slli_epi64::<3>(unused));
            let used = _mm512_movepi8_mask(used);
            bytes.copy_from_slice(
                words_of(_mm512_maskz_compress_epi8(used, zigzag)).map(u64::to_le_bytes).as_flattened(),
            );
            let codes = _pext_u64(_mm_cvtsi128_si64(_mm512_cvtepi64_epi8(codes)) as u64, 0x0f0f_0f0f_0f0f_0f0f);
            (codes as u32, used.count_ones() as usize)
        }
    }
}
