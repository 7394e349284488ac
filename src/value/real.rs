//! Floating-point numbers, with the fewest digits that read back as the same number.

use rustc_apfloat::{
    Float, FloatConvert,
    ieee::{Double, Half, Quad, X87DoubleExtended},
};

/// The bits of a floating-point number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Real {
    /// `_Float16`.
    Half(u16),
    /// `float`.
    Single(u32),
    /// `double`.
    Double(u64),
    /// The 80-bit `long double`.
    Extended(u128),
    /// `__float128`.
    Quad(u128),
}

impl Real {
    /// The number in the low `width` bits of `raw`, if any format is that wide.
    pub(super) fn new(raw: u128, width: u64) -> Option<Self> {
        Some(match width {
            16 => Self::Half(raw as u16),
            32 => Self::Single(raw as u32),
            64 => Self::Double(raw as u64),
            80 => Self::Extended(raw),
            128 => Self::Quad(raw),
            _ => return None,
        })
    }

    /// The nearest `double`.
    fn to_f64(self) -> f64 {
        let from_bits = |double: Double| f64::from_bits(double.to_bits() as u64);
        match self {
            Self::Half(bits) => from_bits(Half::from_bits(bits.into()).convert(&mut false).value),
            Self::Single(bits) => f32::from_bits(bits).into(),
            Self::Double(bits) => f64::from_bits(bits),
            Self::Extended(bits) => from_bits(X87DoubleExtended::from_bits(bits).convert(&mut false).value),
            Self::Quad(bits) => from_bits(Quad::from_bits(bits).convert(&mut false).value),
        }
    }

    pub(super) fn is_nan(self) -> bool {
        self.to_f64().is_nan()
    }

    /// Writes it as `%g` would, but with all the digits that it needs.
    pub(super) fn write(self, out: &mut String) {
        let scientific = match self {
            Self::Single(bits) => Some(format!("{:e}", f32::from_bits(bits))),
            Self::Half(_) | Self::Double(_) => None,
            Self::Extended(bits) => shortest(X87DoubleExtended::from_bits(bits)),
            Self::Quad(bits) => shortest(Quad::from_bits(bits)),
        };
        let scientific = scientific.unwrap_or_else(|| format!("{:e}", self.to_f64()));
        match Decimal::parse(&scientific) {
            Some(decimal) => decimal.write(out),
            None => out.push_str(&scientific.to_lowercase()),
        }
    }
}

/// The shortest scientific notation of a number in a format that Rust lacks, unless it is zero, infinite or NaN.
fn shortest<F: Float>(number: F) -> Option<String> {
    /// Well over the 36 that tell any two `__float128` apart.
    const EXACT_DIGITS: usize = 48;
    let exact = number.is_finite_non_zero().then(|| format!("{number:0$.1$}", 0, EXACT_DIGITS))?;
    let exact = Decimal::parse(&exact)?;
    let mut candidates = (1..=exact.digits.len()).map(|length| exact.rounded(length).scientific());
    candidates.find(|text| text.parse::<F>().is_ok_and(|parsed| parsed == number))
}

/// A finite number: its digits with a point after the first, times ten to the `exponent`.
struct Decimal {
    sign: &'static str,
    digits: String,
    exponent: i32,
}

impl Decimal {
    fn parse(scientific: &str) -> Option<Self> {
        let (mantissa, exponent) = scientific.split_once(['e', 'E'])?;
        Some(Self {
            sign: if mantissa.starts_with('-') { "-" } else { "" },
            digits: mantissa.chars().filter(char::is_ascii_digit).collect(),
            exponent: exponent.parse().ok()?,
        })
    }

    /// The nearest number of at most `length` digits.
    fn rounded(&self, length: usize) -> Self {
        let (kept, dropped) = self.digits.split_at(length);
        if dropped < "5" {
            return Self { digits: kept.to_owned(), ..*self };
        }
        let mut digits = kept.trim_end_matches('9').to_owned();
        match digits.pop() {
            Some(last) => Self { digits: format!("{digits}{}", char::from(last as u8 + 1)), ..*self },
            None => Self { digits: "1".to_owned(), exponent: self.exponent + 1, ..*self },
        }
    }

    fn scientific(&self) -> String {
        let (first, rest) = self.digits.split_at(1);
        let point = if rest.is_empty() { "" } else { "." };
        format!("{}{first}{point}{rest}e{:+03}", self.sign, self.exponent)
    }

    fn write(&self, out: &mut String) {
        let (Self { sign, digits, .. }, zeros) = (self, |count| "0".repeat(count));
        let whole_digits = (self.exponent + 1).unsigned_abs() as usize;
        match self.exponent {
            -4..0 => out.extend([sign, "0.", &zeros(whole_digits), digits]),
            0..17 if digits.len() <= whole_digits => out.extend([*sign, digits, &zeros(whole_digits - digits.len())]),
            0..17 => out.extend([*sign, &digits[..whole_digits], ".", &digits[whole_digits..]]),
            _ => out.push_str(&self.scientific()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Float, Quad, Real, X87DoubleExtended};
    use crate::value::Value;

    fn text(real: Real) -> String {
        Value::Real(real).to_string()
    }

    #[test]
    fn narrow_reals_read_as_c_prints_them() {
        let doubles = [2.5, 100.0, 1e20, -1.5e-7, 0.001, -0.0, f64::NEG_INFINITY, f64::NAN];
        assert_eq!(
            doubles.map(|number| text(Real::Double(number.to_bits()))),
            ["2.5", "100", "1e+20", "-1.5e-07", "0.001", "-0", "-inf", "nan"]
        );
        assert_eq!(text(Real::Single(0.1_f32.to_bits())), "0.1");
        assert_eq!(text(Real::Half(0x3e00)), "1.5");
    }

    #[test]
    fn wide_reals_have_all_their_digits() {
        for (bits, expected) in [
            (0xc000_a000_0000_0000_0000, "-2.5"),
            (0x3ffd_aaaa_aaaa_aaaa_aaab, "0.33333333333333333334"),
            (0x3fff_8000_0000_0000_0001, "1.0000000000000000001"),
            (0x3ffe_b333_3333_3333_3333, "0.7"),
            (0x73e6_d1ba_8323_fe55_8c61, "1e+4000"),
            (0x0000_0000_0000_0000_0001, "4e-4951"),
            (0x7fff_8000_0000_0000_0000, "inf"),
            (0, "0"),
        ] {
            assert_eq!(text(Real::Extended(bits)), expected);
        }
        assert_eq!(text(Real::Quad(0x3fff << 112 | 1)), "1.0000000000000000000000000000000002");
    }

    #[test]
    fn any_wide_real_reads_back_the_same() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..100 {
            let exponent = random.u128(0x3f00..0x4100);
            let extended = exponent << 64 | 1 << 63 | u128::from(random.u64(..));
            assert_eq!(text(Real::Extended(extended)).parse::<X87DoubleExtended>().unwrap().to_bits(), extended);
            let quad = exponent << 112 | random.u128(..1 << 112);
            assert_eq!(text(Real::Quad(quad)).parse::<Quad>().unwrap().to_bits(), quad);
        }
    }
}
