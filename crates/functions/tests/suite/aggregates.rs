//! Aggregates over groups, driven as `summarize` drives them.

use std::collections::HashSet;

use fastrand::Rng;
use weir_api::{Arena, Expr, Result, Room, Scope, Value, json};

use crate::harness::REGISTRY;

const GROUPS: u32 = 3;

struct Outcome {
    /// Each group's result as JSON.
    results: Vec<String>,
    /// The most room that was in use after a batch.
    peak: usize,
}

/// Deals the values to `groups` groups in turn. With `restarts`, the state is saved and restored after each batch.
fn summarize(call: &str, values: &[String], groups: u32, budget: usize, restarts: bool) -> Result<Outcome> {
    let parsed = weir_syntax::parse_expression(call)?;
    let (_, aggregations) = Scope::empty(&REGISTRY, |scope| Expr::compile_summary(&parsed, scope))?;
    let aggregate = &aggregations[0].aggregate;
    let (mut column, mut room, mut peak) = (aggregate.column(), Room { used: 0, budget }, 0);
    for batch in values.chunks(20 * groups as usize) {
        let arena = Arena::new();
        let prepared =
            batch.iter().map(|text| aggregate.prepare(Value::Json(text), &arena).unwrap_or_default());
        let dealt: Vec<_> = (0..groups).cycle().take(batch.len()).collect();
        aggregate.add(&mut *column, &dealt, &prepared.collect::<Vec<_>>(), &mut room, &arena)?;
        peak = peak.max(room.used);
        if restarts {
            column = aggregate.restore(&aggregate.save(&*column)?)?;
        }
    }
    let arena = Arena::new();
    let results =
        (0..groups).map(|group| Ok(json::to_string(aggregate.take(&mut *column, group, &arena)?.unwrap())));
    Ok(Outcome { results: results.collect::<Result<_>>()?, peak })
}

/// Integers and quarters, which floats hold exactly, with some nulls.
fn numbers(rng: &mut Rng, count: usize) -> Vec<String> {
    let number = |_| match rng.u8(..8) {
        0 => "null".to_owned(),
        1..=3 => format!("{:.2}", f64::from(rng.i32(-2000..2000)) / 4.0),
        _ => rng.i32(-500..500).to_string(),
    };
    (0..count).map(number).collect()
}

fn model(call: &str, values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let (count, sum) = (values.len() as f64, values.iter().sum::<f64>());
    let variance = values.iter().map(|value| (value - sum / count).powi(2)).sum::<f64>() / (count - 1.0);
    let quantile = |share: f64| {
        let at = share * (count - 1.0);
        sorted[at.floor() as usize] * (1.0 - at.fract()) + sorted[at.ceil() as usize] * at.fract()
    };
    match call {
        "count(x)" => count,
        "sum(x)" => sum,
        "mean(x)" => sum / count,
        "min(x)" => quantile(0.0),
        "max(x)" => quantile(1.0),
        "median(x)" => quantile(0.5),
        "quantile(x, 0.9)" => quantile(0.9),
        "variance(x)" => variance,
        "stddev(x)" => variance.sqrt(),
        "first(x)" => values[0],
        "last(x)" => values[values.len() - 1],
        "count_distinct(x)" => {
            values.iter().map(|value| value.to_bits()).collect::<HashSet<_>>().len() as f64
        }
        _ => panic!("there is no model of {call}"),
    }
}

#[test]
fn results_agree_with_simple_models() {
    let calls = [
        "count(x)",
        "sum(x)",
        "mean(x)",
        "min(x)",
        "max(x)",
        "median(x)",
        "quantile(x, 0.9)",
        "variance(x)",
        "stddev(x)",
        "first(x)",
        "last(x)",
        "count_distinct(x)",
    ];
    for seed in 0..20 {
        let values = numbers(&mut Rng::with_seed(seed), 40 + 30 * seed as usize);
        for call in calls {
            let outcome = summarize(call, &values, GROUPS, usize::MAX, false).unwrap();
            for (group, result) in outcome.results.iter().enumerate() {
                let members = values.iter().skip(group).step_by(GROUPS as usize);
                let expected = model(call, &members.filter_map(|text| text.parse().ok()).collect::<Vec<_>>());
                let error = (result.parse::<f64>().unwrap() - expected).abs();
                assert!(
                    error <= 1e-11 * expected.abs().max(1.0),
                    "{call}, seed {seed}: {result}, not {expected}"
                );
            }
        }
    }
}

#[test]
fn a_restored_state_gives_the_same_result() {
    let mut rng = Rng::with_seed(3);
    let mut values = numbers(&mut rng, 400);
    let others = ["true", "false", r#""1.5s""#, r#""text""#, "[1]", r#"{"a":1.0}"#, "99999999999999999999"];
    values.extend(others.iter().cycle().take(40).map(|other| other.to_string()));
    rng.shuffle(&mut values);
    for def in &REGISTRY.aggregates {
        let call = format!("{}({})", def.name, ["x", "0.3"][..def.params.len()].join(", "));
        let [straight, restarted] =
            [false, true].map(|restarts| summarize(&call, &values, GROUPS, usize::MAX, restarts).unwrap());
        assert_eq!(straight.results, restarted.results, "{call}");
    }
}

#[test]
fn a_state_that_spills_keeps_to_the_budget_and_gives_the_same_result() {
    let values = numbers(&mut Rng::with_seed(4), 5000);
    for call in ["count_distinct(x)", "median(x)", "quantile(x, 0)", "quantile(x, 0.999)", "quantile(x, 1)"] {
        let in_memory = summarize(call, &values, 1, usize::MAX, false).unwrap();
        for budget in [2_000, 20_000] {
            let spilled = summarize(call, &values, 1, budget, false).unwrap();
            assert!(
                spilled.peak <= budget && budget < in_memory.peak,
                "{call} used {} of {budget}",
                spilled.peak
            );
            assert_eq!(spilled.results, in_memory.results, "{call}");
        }
    }
}

#[test]
fn a_list_that_outgrows_the_budget_ends_the_run() {
    let values = numbers(&mut Rng::with_seed(5), 1000);
    for call in ["collect(x)", "distinct(x)"] {
        let error = summarize(call, &values, 1, 1000, false).err().expect(call);
        assert!(error.message().contains("no longer fit in the memory budget"), "{call}");
    }
}

#[test]
fn a_replaced_value_gives_its_room_back() {
    let values: Vec<_> = (0..1000).map(|count| format!(r#""host-{count:04}""#)).collect();
    for call in ["last(x)", "max(x)"] {
        let outcome = summarize(call, &values, 1, usize::MAX, false).unwrap();
        assert_eq!(outcome.results, [r#""host-0999""#]);
        assert!((9..50).contains(&outcome.peak), "{call} used {}", outcome.peak);
    }
}
