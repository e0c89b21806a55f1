//! A `weir` with an operator, a function and a sink of its own.
//!
//! ```sh
//! cargo run -p custom-weir -- 'keep_if_greater_than 5 | set host = shout(host) | to custom-file out.json'
//! ```

mod custom_file;
mod keep;

use std::process::ExitCode;

use weir_api::function;

/// The text in capitals, with an exclamation mark.
#[function(example(r#"shout("db1")"#, r#""DB1!""#))]
fn shout(text: &str) -> String {
    text.to_uppercase() + "!"
}

fn main() -> ExitCode {
    let mut registry = weir_cli::registry();
    registry.operators.push(keep::definition());
    registry.functions.push(&SHOUT);
    registry.connectors.push(custom_file::definition());
    weir_cli::main_with(registry)
}
