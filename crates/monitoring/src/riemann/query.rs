//! Riemann's query language.

use std::cmp::Ordering;

use regex::{Regex, RegexBuilder};
use weir_api::{Arena, Env, EventTime, Number, Value, json};

use crate::usual::{field, member};

const LONGEST: usize = 16 << 10;
const DEEPEST: usize = 64;
const MOST_PATTERNS: usize = 100;
/// In bytes, once it is compiled.
const LARGEST_PATTERN: usize = 1 << 20;

pub enum Query {
    Any(Vec<Query>),
    All(Vec<Query>),
    Not(Box<Query>),
    Tagged(String),
    Holds(Operand),
    Equal(Operand, Operand),
    /// With the orders in which they may stand.
    Ordered(Operand, Operand, [Ordering; 2]),
    Matches(Operand, Regex),
}

pub enum Operand {
    Field(String),
    Text(String),
    Number(String),
    Constant(Option<bool>),
}

impl Query {
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.len() > LONGEST {
            return Err(format!("the query is longer than the limit of {LONGEST} bytes"));
        }
        let mut parser = Parser { rest: text.trim_start(), patterns: 0 };
        let query = parser.any(0)?;
        if parser.rest.is_empty() { Ok(query) } else { Err(parser.expected("`and`, `or` or the end")) }
    }

    pub fn matches<'a>(&'a self, event: &Env<'a>, time: &EventTime) -> bool {
        let value = |operand: &'a Operand| operand.of(event, time);
        let order = |left, right| Some(number(value(left))?.compare(number(value(right))?));
        match self {
            Self::Any(parts) => parts.iter().any(|part| part.matches(event, time)),
            Self::All(parts) => parts.iter().all(|part| part.matches(event, time)),
            Self::Not(query) => !query.matches(event, time),
            Self::Tagged(wanted) => matches!(field(event, "tags"), Some(Value::List(tags))
                if tags.iter().any(|tag| tag.display(event.arena()) == wanted)),
            Self::Holds(operand) => !matches!(value(operand), Value::Null | Value::Bool(false)),
            Self::Equal(left, right) => match (value(left), value(right)) {
                (Value::Null, other) | (other, Value::Null) => other.is_null(),
                (one, other) if one.is_number() || other.is_number() => {
                    order(left, right) == Some(Ordering::Equal)
                }
                (one, other) => weir_api::equal(one, other, event.arena()),
            },
            Self::Ordered(left, right, orders) => {
                order(left, right).is_some_and(|order| orders.contains(&order))
            }
            Self::Matches(operand, pattern) => {
                value(operand).to_text(event.arena()).is_some_and(|text| pattern.is_match(text))
            }
        }
    }
}

/// As in Riemann, no text is a number.
fn number(value: Value<'_>) -> Option<Number<'_>> {
    value.to_number().filter(|_| value.is_number())
}

impl Operand {
    fn of<'a>(&'a self, event: &Env<'a>, time: &EventTime) -> Value<'a> {
        let seconds = |duration: weir_api::Duration| Value::Float(duration.as_secs_f64());
        match self {
            Self::Text(text) => Value::Text(text),
            Self::Number(number) => Value::Number(number),
            Self::Constant(truth) => truth.map(Value::Bool).unwrap_or_default(),
            Self::Field(name) => match &**name {
                "time" => time.of(event.record, event.arena()).map(|time| seconds(time.as_duration())),
                "ttl" => field(event, name).and_then(Value::to_duration).map(seconds),
                "metric_f" | "metric_d" | "metric_sint64" => field(event, "metric"),
                _ => field(event, name)
                    .or_else(|| member(field(event, "attributes")?.to_record(event.arena())?, name, event)),
            }
            .unwrap_or_default(),
        }
    }
}

struct Parser<'q> {
    /// It never begins with white space.
    rest: &'q str,
    patterns: usize,
}

impl<'q> Parser<'q> {
    fn expected(&self, wanted: &str) -> String {
        match self.rest {
            "" => format!("expected {wanted} at the end"),
            rest => format!("expected {wanted} at `{rest:.20}`"),
        }
    }

    fn advance(&mut self, length: usize) -> &'q str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest.trim_start();
        taken
    }

    /// The name or number that comes next, if one does.
    fn word(&self) -> &'q str {
        let is_part = |letter: char| letter.is_alphanumeric() || "_-+./:".contains(letter);
        self.rest.split(|letter| !is_part(letter)).next().unwrap_or_default()
    }

    fn takes_word(&mut self, word: &str) -> bool {
        self.word() == word && self.takes(word)
    }

    fn takes(&mut self, mark: &str) -> bool {
        self.rest.starts_with(mark) && !self.advance(mark.len()).is_empty()
    }

    fn any(&mut self, depth: usize) -> Result<Query, String> {
        let all = |parser: &mut Self| parser.joined("and", |parser| parser.term(depth)).map(Query::All);
        self.joined("or", all).map(Query::Any)
    }

    fn joined(
        &mut self,
        word: &str,
        part: impl Fn(&mut Self) -> Result<Query, String>,
    ) -> Result<Vec<Query>, String> {
        let mut parts = vec![part(self)?];
        while self.takes_word(word) {
            parts.push(part(self)?);
        }
        Ok(parts)
    }

    fn term(&mut self, depth: usize) -> Result<Query, String> {
        use Ordering::{Equal, Greater, Less};
        if depth > DEEPEST {
            return Err(format!("the query is nested more than {DEEPEST} deep"));
        }
        if self.takes_word("not") {
            return Ok(Query::Not(self.term(depth + 1)?.into()));
        }
        if self.takes("(") {
            let inner = self.any(depth + 1)?;
            return if self.takes(")") { Ok(inner) } else { Err(self.expected("`)`")) };
        }
        if self.takes_word("tagged") {
            return self.text().map(Query::Tagged);
        }
        let left = self.operand()?;
        let orders = match ["=~", "~=", "!=", "<=", ">=", "=", "<", ">"]
            .into_iter()
            .find(|mark| self.takes(mark))
        {
            None => return Ok(Query::Holds(left)),
            Some("=~") => {
                let parts: Vec<_> = self.text()?.split('%').map(regex::escape).collect();
                return Ok(Query::Matches(left, self.compile(&format!("(?s)^{}$", parts.join(".*")))?));
            }
            Some("~=") => return self.text().and_then(|text| Ok(Query::Matches(left, self.compile(&text)?))),
            Some("=") => return Ok(Query::Equal(left, self.operand()?)),
            Some("!=") => return Ok(Query::Not(Query::Equal(left, self.operand()?).into())),
            Some("<=") => [Less, Equal],
            Some(">=") => [Greater, Equal],
            Some("<") => [Less; 2],
            Some(_) => [Greater; 2],
        };
        Ok(Query::Ordered(left, self.operand()?, orders))
    }

    fn compile(&mut self, pattern: &str) -> Result<Regex, String> {
        self.patterns += 1;
        if self.patterns > MOST_PATTERNS {
            return Err(format!("the query has more than {MOST_PATTERNS} patterns"));
        }
        RegexBuilder::new(pattern).size_limit(LARGEST_PATTERN).build().map_err(|error| error.to_string())
    }

    fn operand(&mut self) -> Result<Operand, String> {
        let word = self.word();
        let operand = match word {
            "" if self.rest.starts_with('"') => return self.text().map(Operand::Text),
            "true" | "false" => Operand::Constant(Some(word == "true")),
            "nil" | "null" => Operand::Constant(None),
            "and" | "or" | "not" | "tagged" => return Err(self.expected("a field or a value")),
            _ if word.starts_with(|letter: char| letter.is_alphabetic() || letter == '_') => {
                Operand::Field(word.into())
            }
            _ if Number::parse(word).is_some() => Operand::Number(word.into()),
            _ => return Err(self.expected("a field or a value")),
        };
        self.advance(word.len());
        Ok(operand)
    }

    /// It is escaped as in JSON.
    fn text(&mut self) -> Result<String, String> {
        let length = self.rest.starts_with('"').then(|| json::skip_value(self.rest.as_bytes()).ok());
        let length = length.flatten().ok_or_else(|| self.expected("a string in double quotes"))?;
        Ok(json::unquote(self.advance(length), &Arena::new()).to_owned())
    }
}
