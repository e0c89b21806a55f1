//! The makers of network cards, from the IEEE's listings.

use foldhash::HashMap;
use weir_api::{Literal, Prepare, Stop, Value, function};

/// The hexadecimal digits that the IEEE's blocks fix, for the smallest first.
const DIGITS: [usize; 3] = [9, 7, 6];

/// By the number of digits and their value.
pub struct Vendors(HashMap<(usize, u64), String>);

impl Prepare for Vendors {
    const KIND: &'static str = "path";

    /// One with an absolute path is no part of a stack.
    fn announce(path: &str, scope: &weir_api::Scope) {
        if !path.starts_with('/') {
            scope.depend_on(&[path.into()]);
        }
    }

    fn prepare(literal: Literal) -> Result<Self, String> {
        let Literal::Value(Value::Text(path)) = literal else { return Err("expected a file's path".into()) };
        let bytes = std::fs::read(path).map_err(|error| format!("cannot read {path}: {error}"))?;
        let text = String::from_utf8_lossy(&bytes);
        let vendors: HashMap<_, _> = if text.contains("(base 16)") {
            of_text(&text).collect()
        } else {
            of_csv(&text).unwrap_or_default()
        };
        match vendors.is_empty() {
            true => Err(format!("{path} is none of the IEEE's listings, such as oui.csv or oui.txt")),
            false => Ok(Self(vendors)),
        }
    }
}

fn block(digits: &str, name: &str) -> Option<((usize, u64), String)> {
    let value = u64::from_str_radix(digits, 16).ok().filter(|_| DIGITS.contains(&digits.len()))?;
    Some(((digits.len(), value), name.trim().to_owned()))
}

/// A spreadsheet may have saved it with another separator or order.
fn of_csv(text: &str) -> Option<HashMap<(usize, u64), String>> {
    let header = text.lines().find(|line| line.to_lowercase().contains("assignment"))?;
    let separator = header.bytes().find(|byte| b",;\t".contains(byte))?;
    let place =
        |name| header.to_lowercase().split(char::from(separator)).position(|column| column.contains(name));
    let (digits, name) = (place("assignment")?, place("name")?);
    let mut format = csv::ReaderBuilder::new();
    let rows = format
        .delimiter(separator)
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(text.as_bytes())
        .into_records();
    Some(rows.filter_map(|row| row.ok().and_then(|row| block(row.get(digits)?, row.get(name)?))).collect())
}

/// A block has a line with its first six digits, and then one that repeats them or has the range of the other six.
fn of_text(text: &str) -> impl Iterator<Item = ((usize, u64), String)> {
    text.lines().zip(text.lines().skip(1)).filter_map(|(first, second)| {
        let (start, (range, name)) =
            (first.split_once("(hex)")?.0.trim().replace('-', ""), second.split_once("(base 16)")?);
        let (low, high) = range.trim().split_once('-').unwrap_or_default();
        let fixed =
            low.chars().zip(high.chars()).take_while(|(low, high)| low == high).map(|(digit, _)| digit);
        block(&String::from_iter(start.chars().chain(fixed)), name)
    })
}

/// Gives the organisation that a MAC address was assigned to, or null if there is none.
///
/// The file is the IEEE's `oui`, `mam` or `oui36`, as CSV or text, or several of one kind joined together. It is read at
/// the start. The address may have any of the usual separators, or none.
#[function(example(
    r#"mac_vendor("02:00:5e:10:00:01", "examples/detection/tables/vendors.csv")"#,
    r#""Example Lab""#
))]
fn mac_vendor<'a>(address: &'a str, file: &'a Vendors) -> Result<Option<&'a str>, Stop> {
    let mut digits = address.chars().filter(|letter| !matches!(letter, ':' | '-' | '.' | ' '));
    let parsed = digits.try_fold((0, 0_u64), |(count, value), digit| {
        Some((count + 1, value << 4 | u64::from(digit.to_digit(16)?)))
    });
    let Some((12, value)) = parsed else { return Err(Stop::not("a MAC address", Value::Text(address))) };
    Ok(DIGITS.iter().find_map(|&count| file.0.get(&(count, value >> (4 * (12 - count))))).map(String::as_str))
}
