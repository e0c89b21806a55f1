//! From a rule's detection to a test. The parser has checked that modifiers and values go together, and an error
//! says what else weir cannot honour.

use std::cmp::Ordering;

use regex::RegexBuilder;
use rsigma_parser::{
    ConditionExpr, Detection, DetectionItem, Detections, FieldSpec, Modifier, Quantifier, SigmaValue,
    SpecialChar, StringPart,
};
use weir_api::{Number, Value};

use crate::fields::{EVERYTHING, FieldId, Names};
use crate::pattern::{self, Pattern, Sign};
use crate::required::required;
use crate::test::{Check, Test, TimePart};

pub type Outcome<T> = Result<T, String>;

pub fn detections(all: &Detections, names: &mut Names) -> Outcome<Test> {
    if all.timeframe.is_some() {
        return Err("`timeframe` belongs to old aggregations; write a correlation rule".into());
    }
    let tests = all.conditions.iter().map(|one| condition(one, all, names));
    some(tests.collect::<Outcome<_>>()?, "its list of conditions").map(Test::any)
}

fn some<T>(items: Vec<T>, what: &str) -> Outcome<Vec<T>> {
    if items.is_empty() { Err(format!("{what} is empty")) } else { Ok(items) }
}

fn condition(one: &ConditionExpr, all: &Detections, names: &mut Names) -> Outcome<Test> {
    let mut each = |parts: &[ConditionExpr]| {
        parts.iter().map(|part| condition(part, all, names)).collect::<Outcome<_>>()
    };
    match one {
        ConditionExpr::And(parts) => each(parts).map(Test::all),
        ConditionExpr::Or(parts) => each(parts).map(Test::any),
        ConditionExpr::Not(part) => Ok(Test::Not(condition(part, all, names)?.into())),
        ConditionExpr::Identifier(name) => detection(
            all.named.get(name).ok_or_else(|| format!("its condition names `{name}`, which it lacks"))?,
            names,
        ),
        ConditionExpr::Selector { quantifier, pattern } => {
            let mut chosen =
                Vec::from_iter(all.named.iter().filter(|(name, _)| pattern.matches_detection_name(name)));
            chosen.sort_by_key(|(name, _)| *name);
            let tests = chosen.into_iter().map(|(_, one)| detection(one, names)).collect::<Outcome<_>>()?;
            let tests = some(tests, &format!("what `{pattern}` stands for"))?;
            Ok(match quantifier {
                Quantifier::Any => Test::any(tests),
                Quantifier::All => Test::all(tests),
                Quantifier::Count(count) => Test::at_least(count.get() as usize, tests),
            })
        }
    }
}

fn detection(one: &Detection, names: &mut Names) -> Outcome<Test> {
    match one {
        Detection::AllOf(items) => {
            some(items.iter().map(|one| item(one, names)).collect::<Outcome<_>>()?, "a selection")
                .map(Test::all)
        }
        Detection::AnyOf(options) => {
            options.iter().map(|one| detection(one, names)).collect::<Outcome<_>>().map(Test::any)
        }
        Detection::Keywords(values) => {
            item(&DetectionItem { field: FieldSpec::new(None, Vec::new()), values: values.clone() }, names)
        }
        _ => Err("it matches inside arrays, which is no part of Sigma 2".into()),
    }
}

fn item(DetectionItem { field: spec, values }: &DetectionItem, names: &mut Names) -> Outcome<Test> {
    let field = spec.name.as_ref().map_or(Ok(EVERYTHING), |name| names.id(name))?;
    let tests = values.iter().map(|one| value(one, field, spec, names)).collect::<Outcome<_>>();
    let named = |reason| format!("{}: {reason}", spec.name.as_deref().unwrap_or("a keyword"));
    let tests = tests.and_then(|tests| some(tests, "its list of values")).map_err(named)?;
    let test = if spec.has_modifier(Modifier::All) { Test::all(tests) } else { Test::any(tests) };
    Ok(if spec.has_modifier(Modifier::Neq) { Test::Not(test.into()) } else { test })
}

fn value(value: &SigmaValue, field: FieldId, spec: &FieldSpec, names: &mut Names) -> Outcome<Test> {
    use Modifier::*;
    let modifiers = Vec::from_iter(
        spec.modifiers.iter().copied().filter(|modifier| !matches!(modifier, All | Neq | Cased)),
    );
    let (is_cased, has) = (spec.has_modifier(Cased), |modifier| spec.has_modifier(modifier));

    let text = value.to_string();
    // This is how the parser spells a value with a YAML tag.
    if text.starts_with("TaggedValue {") {
        return Err("a value must be a string, a number, a boolean or null".into());
    }
    let check = match (&*modifiers, value) {
        _ if has(Expand) => return Err("nothing gives its placeholders a value".into()),
        ([], SigmaValue::Null) if field != EVERYTHING => return Ok(Test::Null(field)),
        (_, SigmaValue::Null) => return Err("null goes only with a field that has no modifier".into()),
        (_, SigmaValue::Float(number))
            if number.abs() >= i64::MAX as f64 && !has(Gt) && !has(Gte) && !has(Lt) && !has(Lte) =>
        {
            return Err("a number this large loses digits; put it in quotes".into());
        }
        ([], SigmaValue::Float(number)) if field != EVERYTHING => {
            Check::Compare { part: None, holds: Ordering::is_eq, number: Number::Float(*number) }
        }
        ([Exists], SigmaValue::Bool(true)) => return Ok(Test::Exists(field)),
        ([Exists], SigmaValue::Bool(false)) => return Ok(Test::Not(Test::Exists(field).into())),
        ([Cidr], _) => {
            let subnet =
                Value::Text(&text).to_subnet().or_else(|| Value::Text(&text).to_ip().map(Into::into));
            Check::Subnet(subnet.ok_or_else(|| format!("`{text}` is no subnet"))?)
        }
        _ if has(Re) => regex(&text, [IgnoreCase, Multiline, DotAll].map(has))?,
        _ if has(FieldRef) => {
            let holds: fn(&str, &str) -> bool = match () {
                _ if has(Contains) => |own, other| own.contains(other),
                _ if has(StartsWith) => |own, other| own.starts_with(other),
                _ if has(EndsWith) => |own, other| own.ends_with(other),
                _ => |own, other| own == other,
            };
            Check::Other { field: names.id(&text)?, holds, is_cased }
        }
        ([only], _) if let Some((part, holds)) = comparison(*only) => {
            let number = match Number::parse(&text).ok_or_else(|| format!("`{text}` is no number"))? {
                Number::Int(whole) => Number::Int(whole),
                other => Number::Float(other.to_f64()),
            };
            Check::Compare { part, holds, number }
        }
        _ => {
            let is_keyword = field == EVERYTHING && !has(StartsWith) && !has(EndsWith);
            let modifiers = Vec::from_iter(modifiers.iter().copied().chain(is_keyword.then_some(Contains)));
            let test = |signs: Vec<Sign>| {
                Ok(Test::Value(field, Check::Text { pattern: Pattern::new(&signs, is_cased)?, is_cased }))
            };
            return spellings(value, &modifiers)?
                .into_iter()
                .map(test)
                .collect::<Outcome<_>>()
                .map(Test::any);
        }
    };
    Ok(Test::Value(field, check))
}

fn regex(text: &str, [ignores_case, is_multiline, dot_is_any]: [bool; 3]) -> Outcome<Check> {
    let unusable = |error: String| {
        format!(
            "its regular expression cannot be used: {}",
            error.lines().last().unwrap_or_default().trim_start_matches("error: ")
        )
    };
    let built = RegexBuilder::new(text)
        .case_insensitive(ignores_case)
        .multi_line(is_multiline)
        .dot_matches_new_line(dot_is_any)
        .build();
    let texts = regex_syntax::parse(text).ok().and_then(|parsed| required(&parsed));
    Ok(Check::Regex(built.map_err(|error| unusable(error.to_string()))?, texts))
}

type Comparison = (Option<TimePart>, fn(Ordering) -> bool);

fn comparison(modifier: Modifier) -> Option<Comparison> {
    let part = |part: TimePart| (Some(part), Ordering::is_eq as _);
    Some(match modifier {
        Modifier::Gt => (None, Ordering::is_gt),
        Modifier::Gte => (None, Ordering::is_ge),
        Modifier::Lt => (None, Ordering::is_lt),
        Modifier::Lte => (None, Ordering::is_le),
        Modifier::Minute => part(|time| time.minute().into()),
        Modifier::Hour => part(|time| time.hour().into()),
        Modifier::Day => part(|time| time.day().into()),
        Modifier::Week => part(|time| time.iso_week_date().week().into()),
        Modifier::Month => part(|time| time.month().into()),
        Modifier::Year => part(|time| time.year()),
        _ => return None,
    })
}

/// The patterns that a value stands for, once its modifiers are applied.
fn spellings(value: &SigmaValue, modifiers: &[Modifier]) -> Outcome<Vec<Vec<Sign>>> {
    use Modifier::*;
    let sign = |part: &StringPart| match part {
        StringPart::Plain(text) => pattern::letters(text),
        StringPart::Special(SpecialChar::WildcardMulti) => vec![Sign::Any],
        StringPart::Special(SpecialChar::WildcardSingle) => vec![Sign::One],
    };
    let mut signs = match value {
        SigmaValue::String(string) => string.parts.iter().flat_map(sign).collect(),
        other => pattern::letters(&other.to_string()),
    };
    let (ends, changes): (Vec<_>, Vec<_>) =
        modifiers.iter().partition(|modifier| matches!(modifier, Contains | StartsWith | EndsWith));
    let text = pattern::plain(&signs).ok_or("a value with a wildcard cannot be encoded");
    let wide = |mark: &str, order: fn(u16) -> [u8; 2]| {
        text.clone().map(|text| Vec::from_iter([mark, &text].concat().encode_utf16().flat_map(order)))
    };
    let mut all = match changes[..] {
        [] => vec![signs],
        [WindAsh] => vec![(pattern::windash(&mut signs), signs).1],
        [ref width @ .., last @ (Base64 | Base64Offset)] => {
            let bytes = match width {
                [] => text.clone()?.into_bytes(),
                [Wide] => wide("", u16::to_le_bytes)?,
                [Utf16be] => wide("", u16::to_be_bytes)?,
                [Utf16] => wide("\u{feff}", u16::to_le_bytes)?,
                _ => return Err("its modifiers do not go together".into()),
            };
            if last == Base64 { vec![pattern::base64(&bytes)] } else { pattern::base64_inside(&bytes).into() }
        }
        _ => return Err("its modifiers do not go together, or not with this value".into()),
    };
    let star = |open_with| (ends.contains(&Contains) || ends.contains(&open_with)).then_some(Sign::Any);
    all.iter_mut().for_each(|signs| {
        *signs = star(EndsWith).into_iter().chain(signs.drain(..)).chain(star(StartsWith)).collect()
    });
    Ok(all)
}
