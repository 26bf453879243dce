//! The spellings of the numbers in a range, and of the multiples of a number. Signs are left to the caller.
//!
//! A reader rounds a float to the nearest `f64`. Rounding keeps the order, so a text that lies between the
//! spellings of two floats is read as a float between them, however many digits it has.

use std::sync::{LazyLock, OnceLock};

use rustc_hash::FxHashMap;
use serde_json::Number;

use super::automaton::Automaton;
use super::nodes::{ENDLESS, Kind};
use super::{Result, Steps};

/// The most digits before a decimal point.
const WHOLE_DIGITS: usize = 40;
const INTEGER: &str = "0|[1-9][0-9]*";
/// From 1e16 on, every float is whole.
const WHOLE_FLOAT: &str = r"[0-9]+(\.0)?|[0-9.]+e\+?(1[6-9]|[2-9][0-9]|[0-9]{3})";
/// Of 15 digits at most, which rounding does not change.
const SHORT_FLOAT: &str = "[0-9.]{1,16}";

/// Counts the floats from zero, so that the next float has the next rank.
pub(super) fn rank(float: f64) -> i128 {
    i128::from(float.abs().to_bits()) * if float < 0.0 { -1 } else { 1 }
}

/// For each kind of number, the measures of the nearest ones at or below `number` and at or above it.
pub(super) fn neighbours(number: &Number) -> [(Kind, i128, i128); 2] {
    let float = number.as_f64().unwrap_or_default();
    let whole = |float: f64| (float as i128).clamp(-ENDLESS / 2, ENDLESS / 2);
    let (floor, ceiling) =
        number.as_i128().map_or((whole(float.floor()), whole(float.ceil())), |it| (it, it));
    let error = number.as_i128().map_or(0, |exact| whole(float) - exact);
    let (below, above) = (rank(float) - i128::from(error > 0), rank(float) + i128::from(error < 0));
    [(Kind::Integer, floor, ceiling), (Kind::Float, below, above)]
}

/// `units` × 10^-`places`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Divisor {
    units: u32,
    places: usize,
}

impl Divisor {
    pub(super) const ONE: Self = Self { units: 1, places: 0 };

    /// `None` if an automaton would have too many remainders to remember.
    pub(super) fn new(number: &Number) -> Option<Self> {
        let (whole, fraction) = Decimal::new(&number.to_string()).written_out();
        let units = format!("{whole}{fraction}").parse().ok().filter(|&units| units <= 1000)?;
        Some(Self { units, places: fraction.len() })
    }

    /// Its multiples, among the spellings without an exponent.
    fn multiples(self, steps: &Steps) -> Result<Automaton> {
        Automaton::explore((0, None), steps, |&(remainder, places): &(u32, Option<usize>)| {
            let mut edges =
                Vec::from_iter(places.is_none().then_some(('.'.into(), '.'.into(), (remainder, Some(0)))));
            let zero = u32::from('0');
            if places == Some(self.places) {
                edges.push((zero, zero, (remainder, places)));
            } else {
                let after = |digit| ((remainder * 10 + digit) % self.units, places.map(|places| places + 1));
                edges.extend((0..10).map(|digit| (zero + digit, zero + digit, after(digit))));
            }
            let padded = (places.unwrap_or(0)..self.places).fold(remainder, |it, _| it * 10 % self.units);
            (padded == 0, edges)
        })
    }
}

/// The numbers of a kind with measures from `low`, which is not negative, to `high`. Each divisor comes with
/// whether they are its multiples. `patterns` keeps automata for later calls.
pub(super) fn magnitudes(
    kind: Kind,
    (low, high): (i128, i128),
    divisors: &[(Divisor, bool)],
    patterns: &mut FxHashMap<String, Automaton>,
    steps: &Steps,
) -> Result<Automaton> {
    let mut pattern = |pattern: &str| -> Result<Automaton> {
        if !patterns.contains_key(pattern) {
            patterns.insert(pattern.into(), automaton_of(pattern, steps)?);
        }
        Ok(patterns[pattern].clone())
    };
    let spelled = |measure: i128| match kind {
        Kind::Float => serde_json::Value::from(f64::from_bits(measure as u64)).to_string(),
        _ => measure.to_string(),
    };
    let mut texts = if low == high {
        Automaton::of_words(&[&spelled(low)], steps)?
    } else {
        let mut texts = if kind == Kind::Float { pattern(&floats())? } else { pattern(INTEGER)? };
        if low > 0 {
            texts = texts.filter(&pattern(&Decimal::new(&spelled(low)).beyond(true))?, true, steps)?;
        }
        texts.filter(&pattern(&Decimal::new(&spelled(high)).beyond(false))?, false, steps)?
    };
    for &(divisor, divides) in divisors {
        if kind == Kind::Float && divisor == Divisor::ONE && divides {
            if low < high {
                texts = texts.filter(&pattern(WHOLE_FLOAT)?, true, steps)?;
            } else if f64::from_bits(low as u64).fract() != 0.0 {
                texts.states.clear();
            }
            continue;
        }
        if kind == Kind::Float {
            texts = texts.filter(&pattern(SHORT_FLOAT)?, true, steps)?;
        }
        texts = texts.filter(&divisor.multiples(steps)?.merged(steps)?, divides, steps)?.merged(steps)?;
    }
    Ok(texts)
}

/// Nearly every schema needs the patterns of numbers without bounds, and most would spend longer on them than on all
/// else. So they are built once, and their steps are counted each time.
fn automaton_of(pattern: &str, steps: &Steps) -> Result<Automaton> {
    type Built = OnceLock<Result<(Automaton, usize)>>;
    static COMMON: LazyLock<[(String, Built); 5]> = LazyLock::new(|| {
        let largest = [u64::MAX.into(), i64::MIN.unsigned_abs().into(), f64::MAX.into()];
        let [a, b, c] = largest.map(|it: serde_json::Value| Decimal::new(&it.to_string()).beyond(false));
        [INTEGER.into(), floats(), a, b, c].map(|pattern| (pattern, OnceLock::new()))
    });
    let Some((_, built)) = COMMON.iter().find(|(common, _)| common == pattern) else {
        return Automaton::of_pattern(pattern, steps);
    };
    let build = || {
        let own = Steps::default();
        Ok((Automaton::of_pattern(pattern, &own)?, own.0.get()))
    };
    let (automaton, cost) = built.get_or_init(build).clone()?;
    steps.take(cost).map(|()| automaton)
}

fn floats() -> String {
    let widest = u64::MAX.to_string();
    let as_long = departures(&widest, true).map(|(start, left)| format!("{start}[0-9]{{{left}}}|"));
    let too_wide =
        format!("{}[1-9][0-9]{{{},{}}}", String::from_iter(as_long), widest.len(), WHOLE_DIGITS - 1);
    let with_point = format!(r"(0|[1-9][0-9]{{0,{}}})\.[0-9]+", WHOLE_DIGITS - 1);
    format!(r"{too_wide}|{with_point}|[1-9](\.[0-9]+)?e[+-]?(0[1-9]|[1-9][0-9]{{0,2}})")
}

/// `digits` with a point after the first, × 10^`exponent`. They neither begin nor end with a zero.
struct Decimal {
    digits: String,
    exponent: i32,
}

impl Decimal {
    /// `text` is a JSON number above zero.
    fn new(text: &str) -> Self {
        let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = format!("{whole}{fraction}");
        let digits = all.trim_start_matches('0');
        let shift = digits.len() as i32 - fraction.len() as i32 - 1;
        Self { digits: digits.trim_end_matches('0').into(), exponent: exponent.parse().unwrap_or(0) + shift }
    }

    /// The digits before the point and after it.
    fn written_out(&self) -> (String, String) {
        let Ok(exponent) = usize::try_from(self.exponent) else {
            return ("0".into(), "0".repeat(self.exponent.unsigned_abs() as usize - 1) + &self.digits);
        };
        let padded = format!("{:0<1$}", self.digits, exponent + 1);
        (padded[..=exponent].into(), padded[exponent + 1..].into())
    }

    /// A pattern that, of all well-formed spellings, matches those of the greater numbers.
    fn beyond(&self, or_equal: bool) -> String {
        let size = self.exponent.unsigned_abs().to_string();
        let (same, greater) = match self.exponent {
            0.. => (format!(r"\+?0?{size}"), format!(r"\+?0?({})", integers_above(&size))),
            _ => (format!("-0?{size}"), format!(r"\+?[0-9]+|-0?({})", integers_below(&size))),
        };
        let mantissa = Self { digits: self.digits.clone(), exponent: 0 }.beyond_written_out(or_equal);
        let mut forms = vec![format!("({mantissa})e{same}"), format!("[0-9.]+e({greater})")];
        forms.extend((self.exponent < WHOLE_DIGITS as i32).then(|| self.beyond_written_out(or_equal)));
        forms.join("|")
    }

    fn beyond_written_out(&self, or_equal: bool) -> String {
        let (whole, fraction) = self.written_out();
        let mut forms = vec![format!(r"({})(\.[0-9]+)?", integers_above(&whole))];
        let zeros = fraction.len() - fraction.trim_start_matches('0').len();
        forms.extend((zeros > 0).then(|| format!(r"{whole}\.0{{0,{}}}[1-9][0-9]*", zeros - 1)));
        let mut rests = Vec::from_iter(departures(&fraction[zeros..], true).map(|(start, _)| start));
        rests.push(format!("{}{}", &fraction[zeros..], if or_equal { "" } else { "0*[1-9]" }));
        forms.push(format!(r"{whole}\.0{{{zeros}}}({})[0-9]*", rests.join("|")));
        forms.extend((or_equal && fraction.is_empty()).then_some(whole));
        forms.join("|")
    }
}

/// Patterns for a beginning of `digits` and then a digit that is higher or lower, each with the digits left.
fn departures(digits: &str, upwards: bool) -> impl Iterator<Item = (String, usize)> {
    digits.bytes().map(|digit| digit - b'0').enumerate().filter_map(move |(index, digit)| {
        let (least, most) = if upwards { (digit + 1, 9) } else { (0, digit.checked_sub(1)?) };
        (least <= most).then(|| (format!("{}[{least}-{most}]", &digits[..index]), digits.len() - index - 1))
    })
}

fn integers_above(digits: &str) -> String {
    let as_long = departures(digits, true).map(|(start, left)| format!("|{start}[0-9]{{{left}}}"));
    format!("[1-9][0-9]{{{},}}{}", digits.len(), String::from_iter(as_long))
}

fn integers_below(digits: &str) -> String {
    let as_long = departures(digits, false).map(|(start, left)| format!("|{start}[0-9]{{{left}}}"));
    format!("[0-9]{{0,{}}}{}", digits.len() - 1, String::from_iter(as_long))
}
