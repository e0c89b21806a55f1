//! What must hold for every format, checked on seeded random input.

use fastrand::Rng;
use weir_api::{Context, Fields};

use crate::harness::{read_with, reader};

/// Chunking and pushdown change nothing, for the sample and for damaged copies of it.
pub fn check_reader(format: &str, sample: &str) {
    let (reader, mut rng) = (reader(format), Rng::with_seed(7));
    for round in 0..400 {
        let input =
            if round == 0 { sample.as_bytes().to_vec() } else { mutated(sample.as_bytes(), &mut rng) };
        let shown = String::from_utf8_lossy(&input);
        let whole = read_with(&*reader, &input, &Fields::All, || usize::MAX);
        assert!(round > 0 || whole.events.len() > 1, "{format}: the sample gives {whole:?}");
        let size: usize = whole.events.iter().map(|event| event.to_string().len()).sum();
        assert!(size <= 200 * (input.len() + 10), "{format} blows up on {shown:?}");
        let most = if round % 16 == 0 { 1 } else { 60 };
        assert_eq!(
            read_with(&*reader, &input, &Fields::All, || rng.usize(1..=most)),
            whole,
            "{format}: {shown:?}"
        );
        let bare = read_with(&*reader, &input, &Fields::NONE, || usize::MAX);
        assert_eq!((bare.schemas, bare.rejects), (whole.schemas, whole.rejects), "{format}: {shown:?}");
        reader.parse(&shown, &Context::new(usize::MAX));
    }
}

fn mutated(sample: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut bytes = sample.to_vec();
    for _ in 0..rng.usize(1..5) {
        let start = rng.usize(..=bytes.len());
        let end = bytes.len().min(start + rng.usize(..12));
        match rng.u8(..8) {
            0 => bytes.truncate(start),
            1 => drop(bytes.drain(start..end)),
            2 => bytes.insert(start, rng.u8(..)),
            3 => drop(bytes.splice(start..start, bytes[start..end].repeat(rng.usize(1..4)))),
            4 => drop(bytes.splice(start..end, awkward_text(rng).into_bytes())),
            _ => drop(bytes.splice(start..start, awkward_text(rng).into_bytes())),
        }
    }
    bytes
}

/// Text made of what means something to one format or another.
pub fn awkward_text(rng: &mut Rng) -> String {
    const PARTS: [&str; 30] = [
        " ",
        "\t",
        "\n",
        "\r",
        "\0",
        "\\",
        "\"",
        "'",
        "=",
        "|",
        ",",
        "-",
        "#",
        "[",
        "]",
        "<",
        ">",
        ":",
        "^",
        "é",
        "\u{feff}",
        "(empty)",
        "\\x41",
        "\\n",
        " k=v",
        "a",
        "word",
        "7",
        "12 <3>",
        "99999999999999999999",
    ];
    (0..rng.usize(..5)).map(|_| PARTS[rng.usize(..PARTS.len())]).collect()
}

/// Runs `check` on many pairs of awkward texts.
pub fn for_awkward_texts(check: impl Fn(String, String)) {
    let mut rng = Rng::with_seed(11);
    (0..600).for_each(|_| check(awkward_text(&mut rng), awkward_text(&mut rng)));
}
