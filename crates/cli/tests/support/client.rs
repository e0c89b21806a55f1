//! A Python client of a server, which a test asks to fill it and look into it.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use parking_lot::Mutex;

use super::services::python;

/// Evaluates one expression for each line, and answers with a line of JSON.
const SERVE: &str = "
import json, sys
print('null')
for line in sys.stdin:
    print(json.dumps(eval(line), default=str))";

pub struct Client(Mutex<(Child, BufReader<ChildStdout>)>);

impl Client {
    /// Returns once the script has run.
    pub fn new(script: &str, arguments: &[&str]) -> Option<Self> {
        let mut command = python(&[script, SERVE].concat())?;
        command.args(arguments).env("AWS_EC2_METADATA_DISABLED", "true");
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut answers = BufReader::new(child.stdout.take().unwrap());
        answers.read_line(&mut String::new()).unwrap();
        Some(Self(Mutex::new((child, answers))))
    }

    /// The value of a Python expression: a string as it is, and anything else as JSON.
    #[track_caller]
    pub fn ask(&self, expression: &str) -> String {
        let ((child, answers), mut answer) = (&mut *self.0.lock(), String::new());
        writeln!(child.stdin.as_ref().unwrap(), "{expression}").unwrap();
        answers.read_line(&mut answer).unwrap();
        match serde_json::from_str(&answer).expect("the client has failed") {
            serde_json::Value::String(text) => text,
            other => other.to_string(),
        }
    }

    /// Calls a function of the script with texts.
    #[track_caller]
    pub fn call(&self, function: &str, texts: &[&str]) -> String {
        self.ask(&format!("{function}(*{})", serde_json::json!(texts)))
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // It ends with its input.
        _ = self.0.get_mut().0.wait();
    }
}
