//! Rounding by a number's decimal digits, so that `floor(0.29, 2)` is 0.29 although no float is.

use weir_api::{Arena, Number, Stop, Value};

use super::scratch::formatted;

#[derive(Clone, Copy)]
pub enum Rounding {
    /// Halves go away from zero.
    Nearest,
    Down,
    Up,
    TowardZero,
}

impl Rounding {
    /// `step` is positive.
    pub fn divide(self, amount: i128, step: i128) -> i128 {
        let (quotient, rest) = (amount / step, amount % step);
        let goes_outward = match self {
            Self::Nearest => rest.abs() >= step - rest.abs(),
            Self::Down => rest < 0,
            Self::Up => rest > 0,
            Self::TowardZero => false,
        };
        if goes_outward { quotient + rest.signum() } else { quotient }
    }

    /// Keeps `digits` digits after the point. With none left, the result is an integer.
    pub fn round<'a>(self, value: Value<'a>, digits: i16, arena: &'a Arena) -> Result<Number<'a>, Stop> {
        let number = value.to_number().ok_or_else(|| Stop::not("a number", value))?;
        if digits >= 0 && !matches!(number, Number::Float(_)) {
            return Ok(number);
        }
        let decimal = Decimal::of(value, arena)?;
        if digits > 0 && decimal.places <= digits.into() {
            return Ok(number);
        }
        let Some(units) = decimal.units(digits.into(), self) else {
            // It is a float so large that it has no digit at this place.
            return Ok(number);
        };
        match digits {
            ..=0 => shifted(units, -i64::from(digits)).map(Number::Int).ok_or_else(too_large),
            // Both operands are exact as floats, so the quotient is the nearest float.
            1..=18 if units.abs() < 1 << 53 => {
                Ok(Number::Float(units as i64 as f64 / 10_i64.pow(digits as u32) as f64))
            }
            _ => Number::parse(formatted(format_args!("{units}e-{digits}"), arena)).ok_or_else(too_large),
        }
    }
}

pub fn too_large() -> Stop {
    Stop::unusable("the result is too large")
}

/// `digits` divided by ten to the power of `places`.
#[derive(Clone, Copy)]
pub struct Decimal {
    digits: i128,
    pub places: i64,
}

impl Decimal {
    pub fn of<'a>(value: Value<'a>, arena: &'a Arena) -> Result<Self, Stop> {
        match value.to_number().ok_or_else(|| Stop::not("a number", value))? {
            Number::Int(digits) => Ok(Self { digits, places: 0 }),
            Number::Huge(_) => Err(too_large()),
            Number::Float(float) => {
                let written = if let Value::Number(text) | Value::Text(text) = value {
                    Self::parse(text)
                } else {
                    None
                };
                written
                    .or_else(|| Self::parse(formatted(format_args!("{float:e}"), arena)))
                    .ok_or_else(too_large)
            }
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let text = text.trim_ascii();
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let mut letters = whole.trim_start_matches(['-', '+']).chars().chain(fraction.chars());
        let size = letters
            .try_fold(0_i128, |sum, digit| sum.checked_mul(10)?.checked_add(digit.to_digit(10)?.into()))?;
        let places = fraction.len() as i64 - i64::from(exponent.parse::<i32>().ok()?);
        Some(Self { digits: if text.starts_with('-') { -size } else { size }, places })
    }

    /// The number times ten to the power of `places`, as an integer. `None` if that needs over 128 bits.
    pub fn units(self, places: i64, rounding: Rounding) -> Option<i128> {
        if places >= self.places {
            return shifted(self.digits, places - self.places);
        }
        Some(match shifted(1, self.places - places) {
            Some(step) => rounding.divide(self.digits, step),
            // The step is more than twice the number, so only the sign counts.
            None => rounding.divide(self.digits.signum(), 10),
        })
    }
}

fn shifted(digits: i128, zeros: i64) -> Option<i128> {
    if digits == 0 { Some(0) } else { digits.checked_mul(10_i128.checked_pow(zeros.try_into().ok()?)?) }
}
