//! Seeded input.

use fastrand::Rng;

/// The seeds of a property test. `WEIR_ROUNDS=50` tries fifty times as many.
pub fn seeds(count: u64) -> impl Iterator<Item = Rng> {
    (0..count * std::env::var("WEIR_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap())).map(Rng::with_seed)
}

pub fn pick<'t>(rng: &mut Rng, choices: &[&'t str]) -> &'t str {
    choices[rng.usize(..choices.len())]
}

/// Up to `most` of the choices, joined.
pub fn soup(rng: &mut Rng, choices: &[&str], most: usize) -> String {
    (0..rng.usize(..=most)).map(|_| pick(rng, choices)).collect()
}

/// A compact JSON value that is not an object, in any of its spellings.
pub fn json_value(rng: &mut Rng) -> String {
    const NUMBERS: &str =
        "0 -0 7 443 -12 1.50 1e400 2E-3 0.30000000000000004 18446744073709551616 true false null";
    const TEXT: &[&str] = &[
        "a",
        "12",
        " ",
        "é",
        "😀",
        r"\n",
        r#"\""#,
        r"\\",
        r"\/",
        r"\u00e9",
        r"\ud83d\ude00",
        "{",
        "}",
        "],",
        ":",
        "twenty-nine plain characters.",
    ];
    match rng.u8(..8) {
        0..3 => pick(rng, &NUMBERS.split(' ').collect::<Vec<_>>()).to_owned(),
        3..6 => format!("\"{}\"", soup(rng, TEXT, 5)),
        6 => format!("[{}]", (0..rng.u8(..3)).map(|_| json_value(rng)).collect::<Vec<_>>().join(",")),
        _ => format!("[{{\"x\":{}}},{{}}]", json_value(rng)),
    }
}

/// A compact object of one of a few shapes, so that each comes often.
pub fn json_record(rng: &mut Rng, n: usize) -> String {
    const SHAPES: &[&str] = &[
        r#","a":?,"b":?"#,
        r#","a":?,"b":{"c":?,"d":{}},"e":?"#,
        r#","b":?,"a key that is longer than one vector of bytes":?,"\u00e9":?"#,
        r#","b.c":?,"a":?,"a":?"#,
    ];
    let mut parts = pick(rng, SHAPES).split('?');
    let first = parts.next().unwrap();
    format!("{{\"n\":{n}{first}{}}}", parts.map(|part| json_value(rng) + part).collect::<String>())
}

/// Removes, adds or replaces one byte, or cuts the end off.
pub fn mutate(rng: &mut Rng, text: &str, bytes: &[u8]) -> Vec<u8> {
    let (mut text, at, byte) =
        (text.as_bytes().to_vec(), rng.usize(1..text.len()), bytes[rng.usize(..bytes.len())]);
    match rng.u8(..7) {
        0..2 => _ = text.remove(at),
        2..4 => text.insert(at, byte),
        4..6 => text[at] = byte,
        _ => text.truncate(at),
    }
    text
}

/// Events with few keys, mixed types and gaps, for the operators.
pub fn events(rng: &mut Rng, count: usize) -> String {
    let event = |n| {
        let host = pick(rng, &[r#""host":"a","#, r#""host":"b","#, r#""host":12,"#, r#""host":"12","#, ""]);
        let id = pick(
            rng,
            &[r#""id":{"port":22},"#, r#""id.port":443,"#, r#""id":{"port":80,"x":1},"#, r#""id":7,"#],
        );
        let tags = pick(rng, &["[]", r#"["x"]"#, r#"["y","x"]"#, "null"]);
        let (key, size) = (rng.usize(..count / 3), f64::from(rng.u16(..)) / 10.0);
        format!(
            r#"{{"n":{n},{host}{id}"key":"k{key}","size":{size},"tags":{tags},"body":"{{\"n\":0,\"z\":{key}}}"}}"#
        ) + "\n"
    };
    (0..count).map(event).collect()
}
