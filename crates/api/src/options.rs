//! Turning a part's arguments into the fields of its struct.

use std::num::NonZeroU64;
use std::sync::Arc;

use regex::Regex;

use crate::ast::{self, Arg, ArgKind};
use crate::{
    Arity, Block, CodecDef, Diagnostic, Expr, FieldRef, Kind, Number, Param, Part, Path, Reader, Result,
    Scope, Source, Span, Takes, Target, Template, Writer, parse_quantity, time,
};

/// A struct whose fields are a part's arguments. Derive it.
pub trait Options: Sized {
    const DOC: &'static str;
    fn params() -> Vec<Param>;
    fn bind(args: &Args) -> Result<Self>;
}

/// The arguments that one part was given.
pub struct Args<'s> {
    pub(crate) given: &'s [(&'static str, Arg)],
    pub span: Span,
    pub scope: &'s Scope<'s>,
}

impl Args<'_> {
    pub fn get<T: FromArgs>(&self, name: &str, default: Option<&str>) -> Result<T> {
        let word =
            |text: &str| Arg { kind: ArgKind::Word(vec![ast::Piece::Text(text.into())]), span: self.span };
        let default = default.map(word);
        let given: Vec<_> =
            self.given.iter().filter(|(param, _)| *param == name).map(|(_, arg)| arg).collect();
        T::from_args(&if given.is_empty() { default.iter().collect() } else { given }, self.scope)
    }
}

/// As a flattened field, the place where the part stands in the text.
impl Options for Span {
    const DOC: &'static str = "";

    fn params() -> Vec<Param> {
        Vec::new()
    }

    fn bind(args: &Args) -> Result<Self> {
        Ok(args.span)
    }
}

/// The type of a field, which says how often its argument may be given.
pub trait FromArgs: Sized {
    const TAKES: Takes;
    const ARITY: Arity;
    fn from_args(args: &[&Arg], scope: &Scope) -> Result<Self>;
}

/// The value of one argument. The parser sees to it that the argument is of the kind it takes.
pub trait FromArg: Sized {
    const TAKES: Takes;
    fn from_arg(arg: &Arg, scope: &Scope) -> Result<Self>;
}

/// A value that is written as one word.
pub trait FromWord: Sized {
    const PLACEHOLDER: &'static str;
    /// The error says what was expected.
    fn from_word(word: &str) -> Result<Self, String>;
}

const PARSED: &str = "the parser gives each parameter the kind of argument that it takes";

impl FromArgs for bool {
    const TAKES: Takes = Takes::Flag;
    const ARITY: Arity = Arity::Optional;

    fn from_args(args: &[&Arg], _: &Scope) -> Result<Self> {
        Ok(!args.is_empty())
    }
}

impl<T: FromArg> FromArgs for T {
    const TAKES: Takes = T::TAKES;
    const ARITY: Arity = Arity::One;

    fn from_args(args: &[&Arg], scope: &Scope) -> Result<Self> {
        let arg = args.first().ok_or_else(|| Diagnostic::error("an argument is missing"))?;
        T::from_arg(arg, scope).map_err(|error| error.at(arg.span))
    }
}

impl<T: FromArg> FromArgs for Option<T> {
    const TAKES: Takes = T::TAKES;
    const ARITY: Arity = Arity::Optional;

    fn from_args(args: &[&Arg], scope: &Scope) -> Result<Self> {
        Vec::from_args(args, scope).map(|mut values| values.pop())
    }
}

impl<T: FromArg> FromArgs for Vec<T> {
    const TAKES: Takes = T::TAKES;
    const ARITY: Arity = Arity::OneOrMore;

    fn from_args(args: &[&Arg], scope: &Scope) -> Result<Self> {
        args.chunks(1).map(|arg| T::from_args(arg, scope)).collect()
    }
}

impl<T: FromArg> FromArgs for Option<Vec<T>> {
    const TAKES: Takes = T::TAKES;
    const ARITY: Arity = Arity::Any;

    fn from_args(args: &[&Arg], scope: &Scope) -> Result<Self> {
        (!args.is_empty()).then(|| Vec::from_args(args, scope)).transpose()
    }
}

impl<T: FromWord> FromArg for T {
    const TAKES: Takes = Takes::Word(T::PLACEHOLDER);

    fn from_arg(arg: &Arg, scope: &Scope) -> Result<Self> {
        let word = Template::from_arg(arg, scope)?.at_start(scope)?;
        T::from_word(&word).map_err(|expected| Diagnostic::error(format!("`{word}` is not {expected}")))
    }
}

impl FromWord for String {
    const PLACEHOLDER: &'static str = "TEXT";

    fn from_word(word: &str) -> Result<Self, String> {
        Ok(word.to_owned())
    }
}

impl FromWord for u64 {
    const PLACEHOLDER: &'static str = "N";

    fn from_word(word: &str) -> Result<Self, String> {
        let whole = Number::parse(word).map_or_else(|| parse_quantity(word), Number::to_int);
        whole.and_then(|whole| whole.try_into().ok()).ok_or_else(|| "a count, such as 10 or 2k".into())
    }
}

impl FromWord for NonZeroU64 {
    const PLACEHOLDER: &'static str = "N";

    fn from_word(word: &str) -> Result<Self, String> {
        u64::from_word(word).ok().and_then(Self::new).ok_or_else(|| "a count above zero".into())
    }
}

/// A number of bytes above zero.
#[derive(Clone, Copy, Debug)]
pub struct Size(pub u64);

impl FromWord for Size {
    const PLACEHOLDER: &'static str = "SIZE";

    fn from_word(word: &str) -> Result<Self, String> {
        NonZeroU64::from_word(word)
            .map(|size| Self(size.get()))
            .map_err(|_| "a size, such as 500k or 10Mi".into())
    }
}

impl FromWord for std::time::Duration {
    const PLACEHOLDER: &'static str = "DURATION";

    fn from_word(word: &str) -> Result<Self, String> {
        let positive = time::parse_duration(word).filter(|duration| duration.is_positive());
        positive
            .map(|duration| duration.unsigned_abs())
            .ok_or_else(|| "a duration, such as 30s or 5min".into())
    }
}

impl FromWord for crate::Time {
    const PLACEHOLDER: &'static str = "TIME";

    fn from_word(word: &str) -> Result<Self, String> {
        crate::Value::Text(word).to_time().ok_or_else(|| "a time, such as 2026-01-31T12:00:00Z".into())
    }
}

impl FromWord for Regex {
    const PLACEHOLDER: &'static str = "REGEX";

    fn from_word(word: &str) -> Result<Self, String> {
        let bare = word.strip_prefix('/').and_then(|rest| rest.strip_suffix('/')).unwrap_or(word);
        crate::argument::regex(bare).map_err(|fault| format!("usable: {fault}"))
    }
}

impl FromArg for Template {
    const TAKES: Takes = Takes::Word("PATH");

    fn from_arg(arg: &Arg, scope: &Scope) -> Result<Self> {
        let ArgKind::Word(pieces) = &arg.kind else { unreachable!("{PARSED}") };
        Self::compile(pieces, scope)
    }
}

pub struct Codec(pub &'static CodecDef);

impl FromArg for Codec {
    const TAKES: Takes = Takes::Word("CODEC");

    fn from_arg(arg: &Arg, scope: &Scope) -> Result<Self> {
        let (word, codecs) = (String::from_arg(arg, scope)?, scope.registry().codecs);
        codecs
            .iter()
            .find(|codec| codec.name == word || codec.extensions.contains(&&*word))
            .map(Self)
            .ok_or_else(|| {
                let names: Vec<_> = codecs.iter().map(|codec| codec.name).collect();
                Diagnostic::error(format!("there is no codec named `{word}`"))
                    .help(format!("choose from {}", names.join(", ")))
            })
    }
}

impl FromArg for Expr {
    const TAKES: Takes = Takes::Expression("EXPR");

    fn from_arg(arg: &Arg, scope: &Scope) -> Result<Self> {
        let ArgKind::Expr(expr) = &arg.kind else { unreachable!("{PARSED}") };
        Self::compile(expr, scope)
    }
}

/// A field that is written to.
impl FromArg for Path {
    const TAKES: Takes = Takes::Expression("FIELD");

    fn from_arg(arg: &Arg, scope: &Scope) -> Result<Self> {
        let ArgKind::Expr(expr) = &arg.kind else { unreachable!("{PARSED}") };
        scope.path(expr)
    }
}

impl FromArg for FieldRef {
    const TAKES: Takes = <Path as FromArg>::TAKES;

    fn from_arg(arg: &Arg, scope: &Scope) -> Result<Self> {
        Ok(scope.watch(Path::from_arg(arg, scope)?, arg.span))
    }
}

/// `target = value`, or a field or expression that names its own target.
pub struct Assignment {
    /// `None` is the whole event.
    pub target: Option<Path>,
    pub value: Expr,
    /// Whether the user wrote the target.
    pub is_named: bool,
    pub span: Span,
}

impl FromArg for Assignment {
    const TAKES: Takes = Takes::Assignment;

    fn from_arg(arg: &Arg, scope: &Scope) -> Result<Self> {
        let ArgKind::Assignment { target, value } = &arg.kind else { unreachable!("{PARSED}") };
        Ok(Self {
            target: scope.target(target.as_ref(), value)?,
            value: Expr::compile(value, scope)?,
            is_named: target.is_some(),
            span: arg.span,
        })
    }
}

pub struct SortKey {
    pub key: Expr,
    pub descending: bool,
}

impl FromArg for SortKey {
    const TAKES: Takes = Takes::SortKey;

    fn from_arg(arg: &Arg, scope: &Scope) -> Result<Self> {
        let ArgKind::SortKey { key, descending } = &arg.kind else { unreachable!("{PARSED}") };
        Ok(Self { key: Expr::compile(key, scope)?, descending: *descending })
    }
}

impl FromArg for Block {
    const TAKES: Takes = Takes::Block;

    fn from_arg(arg: &Arg, scope: &Scope) -> Result<Self> {
        let ArgKind::Block(calls) = &arg.kind else { unreachable!("{PARSED}") };
        scope.block(calls)
    }
}

/// Lets a field hold a connector or format, found in the registry by `$find` and built from its arguments.
macro_rules! part_argument {
    ($built:ty, $kind:ident, $find:ident, $side:ident) => {
        impl FromArg for $built {
            const TAKES: Takes = Takes::Part(Kind::$kind);

            fn from_arg(arg: &Arg, scope: &Scope) -> Result<Self> {
                let ArgKind::Part(call) = &arg.kind else { unreachable!("{PARSED}") };
                let part: Option<&Part<Self>> =
                    scope.registry().$find(&call.name.text).and_then(|def| def.$side.as_ref());
                let built = part.expect(PARSED).build(&Args { given: &call.args, span: call.span, scope })?;
                let used = crate::Use::of(Kind::$kind, call, scope);
                scope.shared.uses.borrow_mut().extend(used);
                Ok(built)
            }
        }
    };
}

part_argument!(Box<dyn Source>, Source, connector, source);
part_argument!(Target, Target, connector, target);
part_argument!(Arc<dyn Reader>, Reader, format, reader);
part_argument!(Box<dyn Writer>, Writer, format, writer);
