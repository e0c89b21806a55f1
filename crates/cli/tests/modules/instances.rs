//! Many states of one operator, as `by` makes them.

use weir_api::{AnyOperator, Context, Event, Record, Secrets, State, Step, Turn, Value, compile, json};

use super::Bench;

fn push(operator: &dyn AnyOperator, state: &mut State, n: i64) -> String {
    let cx = Context::new(usize::MAX);
    let mut events = vec![Event::new(Record::from_pairs([("n", Value::Int(n))], &cx.arena))];
    operator.push(Turn::new(|| Some(state)), &mut events, &cx).unwrap();
    json::to_string(Value::Record(events[0].record))
}

fn with_operator(text: &str, work: impl FnOnce(&dyn AnyOperator)) {
    let compiled = compile(text, &weir_cli::registry(), &Secrets::default()).unwrap();
    let Step::Ordered(operator) = &compiled.block.0[0].step else {
        panic!("a module is an ordered operator")
    };
    work(&**operator);
}

#[test]
fn each_state_has_its_own_instance_which_a_checkpoint_holds() {
    for bench in ["js", "node", "python"].into_iter().filter_map(|runtime| Bench::probe(runtime, "")) {
        with_operator(
            &format!("module {} role=factory", bench.path("modules/probe").display()),
            |operator| {
                let mut states: Vec<_> = (0..2000).map(|_| operator.start()).collect();
                for round in 1..=3 {
                    for (key, state) in (0..).zip(&mut states) {
                        assert_eq!(push(operator, &mut **state, key), format!("{{\"sum\":{}}}", round * key));
                        if round == 2 {
                            *state = operator.restore(&operator.save(&mut **state).unwrap()).unwrap();
                        }
                    }
                }
            },
        );
    }
}

#[test]
fn dropping_a_state_frees_its_instance() {
    let bench = Bench::new("js").unwrap();
    bench.write(
        "a.js",
        "exports.create = () => { const held = new Uint8Array(2e6); return () => ({ n: held.length }) }",
    );
    bench.write(
        "a.py",
        "def create():\n held = bytes(20_000_000)\n return lambda event: {'n': len(held) // 10}",
    );
    for script in ["a.js", "a.py"] {
        with_operator(&format!("module {} --max-memory 16Mi", bench.path(script).display()), |operator| {
            (0..50).for_each(|_| assert_eq!(push(operator, &mut *operator.start(), 0), r#"{"n":2000000}"#));
        });
    }
}
