//! Settings and secrets from outside the pipeline. Names are constant, so no event chooses what is read.

use std::ffi::OsString;

use weir_api::{FunctionDef, Literal, Prepare, Stop, Value, function, provided_secret};

pub static ALL: &[&FunctionDef] = &[&ENV, &SECRET];

/// Reads an environment variable at the start, or gives null if it is not set.
#[function(example(r#"env("WEIR_EXAMPLE_REGION") ?? "local""#, r#""local""#))]
fn env_(name: &Variable) -> Result<Option<String>, Stop> {
    std::env::var_os(&name.0).map(|value| text(&name.0, value)).transpose()
}

/// Reads a secret at the start: the environment variable NAME, or else the file that NAME_FILE names.
///
/// A file's final line break is not part of the secret. A secret can be compared with `==`, hashed, or given
/// to a connector, but it cannot be put into events, and messages leave it out.
#[function(yields_secret, example(r#"secret("WEIR_EXAMPLE_TOKEN") == "hunter2""#, "true"))]
fn secret(name: &Variable) -> Result<String, Stop> {
    find_secret(&name.0, |name| provided_secret(name).map(Into::into).or_else(|| std::env::var_os(name)))
}

fn find_secret(name: &str, variable: impl Fn(&str) -> Option<OsString>) -> Result<String, Stop> {
    if let Some(value) = variable(name) {
        return text(name, value);
    }
    let path = variable(&format!("{name}_FILE")).ok_or_else(|| {
        Stop::unusable(format!(
            "the secret is missing: set `{name}`, or set `{name}_FILE` to a file that holds it"
        ))
    })?;
    // The path is left out, in case the secret itself was put there by mistake.
    let content = std::fs::read_to_string(path)
        .map_err(|error| Stop::unusable(format!("cannot read the file that `{name}_FILE` names: {error}")))?;
    Ok(content.strip_suffix("\r\n").or_else(|| content.strip_suffix('\n')).unwrap_or(&content).to_owned())
}

fn text(name: &str, value: OsString) -> Result<String, Stop> {
    value.into_string().map_err(|_| Stop::unusable(format!("the variable `{name}` is not UTF-8")))
}

struct Variable(String);

impl Prepare for Variable {
    const KIND: &'static str = "variable name";

    fn prepare(literal: Literal) -> Result<Self, String> {
        match literal {
            Literal::Value(Value::Text(name)) if !name.is_empty() && !name.contains(['=', '\0']) => {
                Ok(Self(name.to_owned()))
            }
            _ => Err(r#"expected the name of an environment variable, such as "API_TOKEN""#.to_owned()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(variables: &[(&str, &str)]) -> Result<String, String> {
        let variable =
            |name: &str| variables.iter().find(|(known, _)| *known == name).map(|(_, value)| value.into());
        find_secret("TOKEN", variable).map_err(|stop| format!("{stop:?}"))
    }

    #[test]
    fn a_file_stands_in_for_the_variable_and_loses_one_line_break() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let path = file.path().to_str().unwrap();
        for (content, secret) in [("a b", "a b"), ("a\n", "a"), ("a\r\n", "a"), ("a\n\n", "a\n")] {
            std::fs::write(path, content).unwrap();
            assert_eq!(found(&[("TOKEN_FILE", path)]).unwrap(), secret);
        }
        assert_eq!(found(&[("TOKEN_FILE", path), ("TOKEN", "direct")]).unwrap(), "direct");
    }

    #[test]
    fn an_unreadable_file_is_reported_without_its_name() {
        let error = found(&[("TOKEN_FILE", "hunter2")]).unwrap_err();
        assert!(error.contains("`TOKEN_FILE`") && !error.contains("hunter2"), "{error}");
    }
}
