//! What the parser needs to know about the parts that a pipeline names.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Operator,
    /// A connector, as `from` uses it.
    Source,
    /// A connector, as `to` uses it.
    Target,
    Reader,
    Writer,
}

impl Kind {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Operator => "operator",
            Self::Source => "connector to read from",
            Self::Target => "connector to write to",
            Self::Reader => "format to read",
            Self::Writer => "format to write",
        }
    }
}

/// One argument that a part accepts.
#[derive(Clone, Debug)]
pub struct Param {
    pub name: &'static str,
    pub doc: &'static str,
    pub place: Place,
    pub takes: Takes,
    pub arity: Arity,
    /// The word that stands in when the argument is left out.
    pub default: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Positional,
    /// `--name`, and maybe a letter.
    Option(Option<char>),
    /// After the bare name, as in `by host`.
    Keyword,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Takes {
    Flag,
    /// A shell-like word, with its placeholder for the reference.
    Word(&'static str),
    Expression(&'static str),
    /// `name = expression`, or an expression alone.
    Assignment,
    SortKey,
    Block,
    Part(Kind),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arity {
    One,
    Optional,
    OneOrMore,
    Any,
}

impl Arity {
    pub fn repeats(self) -> bool {
        matches!(self, Self::OneOrMore | Self::Any)
    }
}

impl Param {
    pub fn is_required(&self) -> bool {
        matches!(self.arity, Arity::One | Arity::OneOrMore) && self.default.is_none()
    }

    /// How the argument is written, such as `--max-size SIZE`.
    pub fn usage(&self) -> String {
        let (value, more) = match self.takes {
            Takes::Flag => ("", ""),
            Takes::Word(placeholder) => (placeholder, " …"),
            Takes::Expression(placeholder) => (placeholder, ", …"),
            Takes::Assignment => ("NAME = EXPR", ", …"),
            Takes::SortKey => ("EXPR [desc]", ", …"),
            Takes::Block => ("{ … }", ""),
            Takes::Part(Kind::Source | Kind::Target) => ("CONNECTOR ARGS", ""),
            Takes::Part(_) => ("FORMAT ARGS", ""),
        };
        let lead = match self.place {
            Place::Positional => String::new(),
            Place::Option(None) => format!("--{} ", self.name),
            Place::Option(Some(letter)) => format!("-{letter}|--{} ", self.name),
            Place::Keyword => format!("{} ", self.name),
        };
        format!("{lead}{value}{}", if self.arity.repeats() { more } else { "" }).trim_end().to_owned()
    }

    /// How a whole part is written.
    pub fn synopsis(name: &str, params: &[Self]) -> String {
        params.iter().fold(name.to_owned(), |text, param| match param.is_required() {
            true => format!("{text} {}", param.usage()),
            false => format!("{text} [{}]", param.usage()),
        })
    }
}

pub trait Grammar {
    fn params(&self, kind: Kind, name: &str) -> Option<Vec<Param>>;

    fn names(&self, kind: Kind) -> Vec<&'static str>;

    /// The connector that a path or URL stands for.
    fn connector_for(&self, kind: Kind, location: &str) -> Option<&'static str>;
}
