//! What holds for any input. The generators are seeded, so a failure repeats.

use std::net::Ipv6Addr;

use fastrand::Rng;
use weir_api::{Duration, FunctionParam, Time, Value, json};

use crate::harness::{REGISTRY, compile, evaluate, run};

fn holds_for(conditions: &[&str], mut check: impl FnMut(&mut Rng, &dyn Fn(Value))) {
    let mut rng = Rng::with_seed(1);
    for condition in conditions {
        let expr = compile(condition).unwrap();
        let assert = |x: Value| {
            assert_eq!(evaluate(&expr, &[("x", x)]), ("true".into(), None), "{condition} for {x:?}")
        };
        (0..300).for_each(|_| check(&mut rng, &assert));
    }
}

#[test]
fn encodings_round_trip() {
    let conditions = [
        "x.encode_base64().decode_base64() == x",
        r#"x.encode_base64("url").decode_base64() == x"#,
        "x.encode_hex().upper().decode_hex() == x",
        "x.encode_url().decode_url() == x",
        r#"parse_query("k=" + x.encode_url()).k == x"#,
    ];
    holds_for(&conditions, |rng, assert| {
        assert(Value::Bytes(&(0..rng.usize(..20)).map(|_| rng.u8(..)).collect::<Vec<_>>()));
    });
}

#[test]
fn strings_come_apart_and_go_back_together() {
    let conditions = [
        r#"x.split(",").join(",") == x"#,
        r#"x.split("").length() == greatest(x.length(), 1)"#,
        r#"x.replace(",", "é") == x.split(/,/).join("é")"#,
        r#"x.replace(/a*/, "$0") == x"#,
        "x.slice(0, -3) + x.slice(-3) == x",
        "x.reverse().reverse() == x",
        r#"x.pad_start(15, "éa").length() == 15"#,
        "x.to_json().parse_json() == x",
        "x.defang().refang() == x",
    ];
    let letters = ['a', 'B', ',', '.', '@', 'é', '😀', '"', '\\', '\n'];
    holds_for(&conditions, |rng, assert| {
        assert(Value::Text(&(0..rng.usize(..12)).map(|_| rng.choice(letters).unwrap()).collect::<String>()));
    });
}

#[test]
fn times_round_trip() {
    let conditions = [
        r#"x.format_time("%F %T%.f %z", "Asia/Kolkata").parse_time("%F %T%.f %z") == x"#,
        r#"x.format_time("%d %b %Y %I:%M:%S%.f %p", "-03:30").parse_time("%d %b %Y %I:%M:%S%.f %p", "-03:30") == x"#,
        r#"x.to_epoch("ns").from_epoch("ns") == x"#,
        r#"x.to_epoch("ms").from_epoch("ms") == floor(x, 1ms)"#,
        "x.string().time() == x",
        r#"x.start_of("day") == floor(x, 1d)"#,
        r#"x.start_of("week", "Europe/Oslo").weekday("Europe/Oslo") == 1"#,
    ];
    holds_for(&conditions, |rng, assert| {
        assert(Value::Time(
            Time::new(rng.i64(-500_000_000..4_000_000_000), rng.i32(0..1_000_000_000)).unwrap(),
        ));
    });
}

#[test]
fn integers_and_addresses_round_trip() {
    let conditions = [
        "range(2, 37).all(radix => x.format_int(radix).parse_int(radix) == x)",
        r#"x.format_number().replace(",", "").int() == x"#,
        "floor(x, -3) <= x and x <= ceil(x, -3) and ceil(x, -3) - floor(x, -3) in [0, 1000]",
    ];
    holds_for(&conditions, |rng, assert| {
        assert(Value::Number(&(rng.i128(..) >> rng.u32(1..128)).to_string()))
    });
    holds_for(&["x.ip_to_int().int_to_ip(6) == x", "x in subnet(x, 61)"], |rng, assert| {
        assert(Value::Ip(Ipv6Addr::from_bits(rng.u128(..)).into()));
    });
}

fn awkward_values() -> Vec<Value<'static>> {
    let written = r#"null true 0 -0 1 -1 2 7 128 0.5 -1e-999 1e308 1e999 1e99999999999 9223372036854775807
        -9223372036854775808 170141183460469231731687303715884105727 -170141183460469231731687303715884105728
        -999999999999999999999999999999999999999999 0.00000000000000000000000000000000000000000000000001
        "" "\u0020" "é" "a😀." "\u0000" "." "-" ".5" "5." "0x" "$1${" "%" "%ff" "/" "C:\\" "a.b" "1h" "::" "0.0.0.0/0"
        "UTC" "+25:59" "9999-12-31" "http://é/" "\u001b[" [] [[]] [null,1,"a"] [1e999,-1e308,"1s"] [["a",1],{"key":[]}]
        {} {"a":{"b":1},"a":{"":[]},"":null}"#;
    let typed = [
        Value::Float(f64::MAX),
        Value::Float(-5e-324),
        Value::Bytes(b"\xff\xfe\x00\xd8"),
        Value::Time(Time::MIN),
        Value::Time(Time::MAX),
        Value::Duration(Duration::MIN),
        Value::Duration(Duration::MAX),
        Value::Duration(Duration::from_nanos(1)),
        Value::List(&[
            Value::Duration(Duration::MAX),
            Value::Duration(Duration::MAX),
            Value::Duration(Duration::MIN),
        ]),
    ];
    written.split_whitespace().map(|text| json::parse(text).unwrap()).chain(typed).collect()
}

/// Ways to write an argument that suit its kind, with `field` wherever it may come from the event.
fn spellings<'s>(param: &FunctionParam, field: &'s str) -> Vec<&'s str> {
    match param.kind {
        "x => …" => vec!["v => v", "v => [v]", "v => c"],
        "(a, b) => …" => vec!["(k, v) => v", "(k, v) => [k, v]"],
        "regex" => vec!["/(?<a>.)?/", r"/\b/"],
        "string or regex" | "string or regex, …" => vec![field, "/(.)??/"],
        "any, …" => vec![field, "b, c"],
        "time pattern" => vec![r#""%s""#, r#""%F %T%.f %Q""#, r#""%y %j %G-%V""#, r#""%b %e""#],
        "variable name" => vec![r#""CARGO_PKG_NAME""#],
        words if words.starts_with('"') => words.split(" | ").collect(),
        _ => vec![field],
    }
}

#[test]
fn every_function_gives_valid_json_for_awkward_values() {
    let mut calls: Vec<_> = REGISTRY
        .aggregates
        .iter()
        .map(|def| (def.name, ["a", "0.9"][..def.params.len()].join(", ")))
        .collect();
    for def in REGISTRY.functions.iter().filter(|def| !def.yields_secret) {
        let mut lists = vec![Vec::new()];
        for (param, field) in (def.params)().iter().zip(["a", "b", "c", "d"]) {
            if param.optional {
                calls.extend(lists.iter().map(|list| (def.name, list.join(", "))));
            }
            let longer = |next| lists.iter().map(move |list: &Vec<&str>| [list.as_slice(), &[next]].concat());
            lists = spellings(param, field).into_iter().flat_map(longer).collect();
        }
        calls.extend(lists.iter().map(|list| (def.name, list.join(", "))));
    }
    let (pool, mut rng) = (awkward_values(), Rng::with_seed(2));
    for (name, arguments) in calls {
        let call = format!("{name}({arguments})");
        let expr = compile(&call).unwrap_or_else(|error| panic!("{call}: {error}"));
        let seconds =
            if arguments.split(", ").any(|argument| argument == "b") { &pool[..] } else { &pool[..1] };
        for (&a, &b) in pool.iter().flat_map(|a| seconds.iter().map(move |b| (a, b))) {
            let [c, d] = [(); 2].map(|()| *rng.choice(&pool).unwrap());
            let fields = [("a", a), ("b", b), ("c", c), ("d", d)];
            let (result, _) = evaluate(&expr, &fields);
            assert!(json::parse(&result).is_ok(), "{call} gave {result} for {fields:?}");
        }
    }
}

/// Quadratic work on these sizes would take minutes.
#[test]
fn large_inputs_take_no_quadratic_time() {
    let wide = r#"range(x).map(n => [f"k{n}", {n: n}]).from_entries()"#;
    let cases = [
        r#"trim(repeat("z", x * 5), repeat("a", x * 5) + "z") == """#.to_owned(),
        r#"redact(repeat("2 a.", x) + "@").length() == x * 4 + 1"#.to_owned(),
        r#"strip_ansi(repeat("\u001b]a", x)).length() == x"#.to_owned(),
        r#"parse_query(repeat("a=1&", x)).a.length() == x"#.to_owned(),
        format!("[{wide}].all(r => merge(r, r).length() == x)"),
        format!(r#"[{wide}].all(r => pick(r, r.keys().map(k => k + ".n")).length() == x)"#),
        format!(r#"not has({wide}, repeat("a.", x))"#),
    ];
    let started = std::time::Instant::now();
    for condition in cases {
        assert_eq!(run(&condition, Value::Int(40_000)), ("true".into(), None), "{condition}");
    }
    assert!(started.elapsed().as_secs() < 30);
}
