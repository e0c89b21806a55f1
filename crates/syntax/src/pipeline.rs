//! Declarations, pipelines, and the arguments of each part.

use crate::ast::{Arg, ArgKind, Call, Declaration, Definition, Expr, ExprKind, Name, Program};
use crate::scanner::{Scanner, continues_name};
use crate::{Diagnostic, Grammar, Kind, Param, Place, Result, Span, Takes, nearest};

const MAX_TEXT: usize = 16 << 20;

/// What other tools call weir's operators.
const ELSEWHERE: [(&str, &str); 14] = [
    ("filter", "where"),
    ("search", "where"),
    ("stats", "summarize"),
    ("limit", "head"),
    ("dedup", "deduplicate"),
    ("uniq", "deduplicate"),
    ("eval", "set"),
    ("extend", "set"),
    ("put", "select"),
    ("project", "select"),
    ("replace", "set"),
    ("unique", "changed this"),
    ("hash", "set FIELD = sha256(FIELD)"),
    ("pseudonymize", "set FIELD = crypto_pan(FIELD, KEY)"),
];

/// Options that are near in meaning. A part has one of each group, under the name that its protocol uses.
const KINDRED: [&[&str]; 6] = [
    &["--exit", "--once"],
    &["--token", "--bearer", "--api-key"],
    &["--ttl", "--retain", "--max-age", "--expiry"],
    &["--interval", "--every", "--refresh"],
    &["--max-body", "--max-frame"],
    &["--listen", "--bind"],
];

/// With `pinned`, every span is that one.
pub fn parse(text: &str, grammar: &dyn Grammar, pinned: Option<Span>) -> Result<Program> {
    let mut scanner = scan(text, pinned)?;
    let mut parser = Parser { grammar, defined: Vec::new() };
    let mut declarations = Vec::new();
    while let Some(declaration) = parser.declaration(&mut scanner)? {
        declarations.push(declaration);
    }
    let pipeline = parser.pipeline(&mut scanner)?;
    match scanner.ahead() {
        "" => Ok(Program { declarations, pipeline }),
        _ => Err(scanner.expected("`|`")),
    }
}

fn scan(text: &str, pinned: Option<Span>) -> Result<Scanner<'_>> {
    if text.len() > MAX_TEXT {
        return Err(Diagnostic::error("the pipeline's text is longer than the limit of 16 MiB"));
    }
    Ok(Scanner { text, at: 0, depth: 0, pinned })
}

/// Reads a text that holds only declarations. Returns each one's name and whole extent.
pub fn parse_declarations(text: &str, grammar: &dyn Grammar) -> Result<Vec<(String, Span)>> {
    let (mut scanner, mut parser) = (scan(text, None)?, Parser { grammar, defined: Vec::new() });
    let mut found = Vec::new();
    while !scanner.ahead().is_empty() {
        let start = scanner.start();
        match parser.declaration(&mut scanner)? {
            Some(Declaration::Let(name, _) | Declaration::Def(Definition { name, .. })) => {
                found.push((name.text, scanner.since(start)));
            }
            None => return Err(scanner.expected("`def` or `let`").help("only declarations can be shared")),
        }
    }
    Ok(found)
}

pub fn parse_expression(text: &str) -> Result<Expr> {
    let mut scanner = Scanner { text, at: 0, depth: 0, pinned: None };
    let expression = scanner.expression()?;
    if scanner.ahead().is_empty() { Ok(expression) } else { Err(scanner.expected("the end")) }
}

struct Parser<'g> {
    grammar: &'g dyn Grammar,
    /// The user's own operators so far.
    defined: Vec<String>,
}

fn at_end_of_call(text: &Scanner) -> bool {
    text.ahead().is_empty() || text.ahead().starts_with(['|', '}'])
}

/// The next word's `--name` or `-n`, if it is an option.
fn option_ahead<'t>(text: &Scanner<'t>) -> Option<&'t str> {
    let word = text.peek_word();
    let is_short = matches!(word.as_bytes(), [b'-', letter] if letter.is_ascii_alphabetic());
    (is_short || text.at_long_option()).then(|| word.split_once('=').map_or(word, |(name, _)| name))
}

/// The parameter that the next word introduces, and the length of its spelling.
fn introduced<'p>(text: &Scanner, params: &'p [Param]) -> Option<(&'p Param, usize)> {
    let option = option_ahead(text).unwrap_or_default();
    params.iter().find_map(|param| match param.place {
        Place::Option(letter) => {
            let is_short = option.len() == 2 && option.chars().next_back() == letter;
            (is_short || option.strip_prefix("--") == Some(param.name)).then_some((param, option.len()))
        }
        Place::Keyword => {
            let after = text.ahead().strip_prefix(param.name)?;
            let ends = |letter: char| letter.is_whitespace() || matches!(letter, '{' | '|' | '}');
            after.chars().next().is_none_or(ends).then_some((param, param.name.len()))
        }
        Place::Positional => None,
    })
}

impl Parser<'_> {
    fn declaration(&mut self, text: &mut Scanner) -> Result<Option<Declaration>> {
        let variable = |text: &mut Scanner| text.expect("$").and_then(|()| text.name("a name after `$`"));
        if text.eat("let") {
            let name = variable(text)?;
            text.expect("=")?;
            let value = text.expression()?;
            text.expect(";")?;
            return Ok(Some(Declaration::Let(name, value)));
        }
        if !text.eat("def") {
            return Ok(None);
        }
        let name = text.name("the new operator's name")?;
        if self.defined.contains(&name.text) || self.grammar.params(Kind::Operator, &name.text).is_some() {
            return Err(Diagnostic::error(format!("there already is an operator `{}`", name.text))
                .at(name.span)
                .help("choose another name"));
        }
        let params = if text.eat("(") { text.list(")", variable)? } else { Vec::new() };
        let body = self.block(text)?;
        text.eat(";");
        self.defined.push(name.text.clone());
        Ok(Some(Declaration::Def(Definition { name, params, body })))
    }

    fn pipeline(&self, text: &mut Scanner) -> Result<Vec<Call>> {
        let mut calls = vec![self.operator(text)?];
        while text.eat("|") {
            calls.push(self.operator(text)?);
        }
        Ok(calls)
    }

    fn block(&self, text: &mut Scanner) -> Result<Vec<Call>> {
        text.nested(|text| {
            if text.peek_word() == "if" {
                return Ok(vec![self.operator(text)?]);
            }
            text.expect("{")?;
            let calls = if text.ahead().starts_with('}') { Vec::new() } else { self.pipeline(text)? };
            text.expect("}").map(|()| calls)
        })
    }

    fn operator(&self, text: &mut Scanner) -> Result<Call> {
        let name = text.name("an operator").map_err(|error| error.help("`weir help` lists the operators"))?;
        if !self.defined.contains(&name.text) {
            return self.call(text, Kind::Operator, name, &[]);
        }
        let argument = |text: &mut Scanner| Ok(("", self.argument(text, Takes::Expression(""), &[])?));
        let args = match text.eat_adjacent("(") {
            true => text.list(")", argument)?,
            false if at_end_of_call(text) => Vec::new(),
            false => {
                let mut args = vec![argument(text)?];
                while text.eat(",") {
                    args.push(argument(text)?);
                }
                args
            }
        };
        Ok(Call { span: text.since(name.span.range().start), name, args })
    }

    fn part(&self, text: &mut Scanner, kind: Kind, outer: &[Param]) -> Result<Call> {
        let (start, word) = (text.start(), text.peek_word());
        let mut name = Name { text: word.to_owned(), span: Span::new(start, start + word.len()) };
        let is_connector = matches!(kind, Kind::Source | Kind::Target);
        if !is_connector || word == "-" || self.grammar.params(kind, word).is_some() {
            text.at += word.len();
        }
        if is_connector && self.grammar.params(kind, word).is_none() {
            if kind == Kind::Target {
                self.refuse_slip(&name)?;
            }
            let location = word.trim_start_matches(['"', '\'']);
            let scheme = location.split_once("://").map_or(location, |(scheme, _)| scheme);
            name.text = self.grammar.connector_for(kind, location).unwrap_or(scheme).to_owned();
        }
        self.call(text, kind, name, outer)
    }

    /// Keeps `to stdot` and `to csv` from quietly making files of those names.
    fn refuse_slip(&self, name: &Name) -> Result<()> {
        let word = name.text.as_str();
        let meant = match self.grammar.params(Kind::Writer, word) {
            Some(_) => Some(format!("write {word}")),
            None if word.chars().all(char::is_alphabetic) => {
                nearest(word, self.grammar.names(Kind::Target)).map(str::to_owned)
            }
            None => None,
        };
        meant.map_or(Ok(()), |meant| {
            Err(self
                .unknown(Kind::Target, name)
                .help(format!("did you mean `{meant}`? A file of this name is `./{word}`")))
        })
    }

    /// Reads arguments up to the end of the operator, or up to one that belongs to `outer`.
    fn call(&self, text: &mut Scanner, kind: Kind, name: Name, outer: &[Param]) -> Result<Call> {
        let params = self.grammar.params(kind, &name.text).ok_or_else(|| self.unknown(kind, &name))?;
        let usage = || format!("write it as `{}`", Param::synopsis(&name.text, &params));
        let mut positional = params.iter().filter(|param| param.place == Place::Positional).peekable();
        let mut args: Vec<(&str, Arg)> = Vec::new();
        while !at_end_of_call(text) {
            let param = if let Some((param, length)) = introduced(text, &params) {
                let start = text.start();
                text.at += length;
                if !param.arity.repeats() && args.iter().any(|(given, _)| *given == param.name) {
                    let message = format!("`{}` is given twice", &text.text[start..text.at]);
                    return Err(Diagnostic::error(message).at(text.since(start)).help("keep one of them"));
                }
                if param.takes == Takes::Flag {
                    args.push((param.name, Arg { kind: ArgKind::Flag, span: text.since(start) }));
                    continue;
                }
                text.eat_adjacent("=");
                if at_end_of_call(text) || text.at_long_option() {
                    return Err(text.expected("a value").help(format!("write it as `{}`", param.usage())));
                }
                param
            } else if introduced(text, outer).is_some() {
                break;
            } else if let Some(option) = option_ahead(text).filter(|_| {
                text.at_long_option()
                    || positional.peek().is_none_or(|next| matches!(next.takes, Takes::Word(_)))
            }) {
                let known =
                    params.iter().chain(outer).filter(|param| matches!(param.place, Place::Option(_)));
                let known: Vec<_> = known.map(|param| format!("--{}", param.name)).collect();
                let start = text.start();
                let error = Diagnostic::error(format!("`{}` has no option `{option}`", name.text))
                    .at(Span::new(start, start + option.len()));
                let mut kindred = KINDRED.into_iter().filter(|group| group.contains(&option)).flatten();
                return Err(match kindred.find(|other| known.iter().any(|own| own == *other)) {
                    Some(own) => error.help(format!("did you mean `{own}`?")),
                    None => error.help(usage()).suggest(option, known.iter().map(String::as_str)),
                });
            } else {
                let takes_more =
                    |param: &&Param| param.arity.repeats() && matches!(param.takes, Takes::Word(_));
                let next = positional.peek().copied().filter(takes_more).or_else(|| positional.next());
                next.ok_or_else(|| self.left_over(text, args.last().map(|(_, arg)| arg), usage()))?
            };
            args.push((param.name, self.argument(text, param.takes, &params)?));
            while param.arity.repeats() && !matches!(param.takes, Takes::Word(_)) && text.eat(",") {
                args.push((param.name, self.argument(text, param.takes, &params)?));
            }
        }
        let span = text.since(name.span.range().start);
        match params
            .iter()
            .find(|param| param.is_required() && args.iter().all(|(given, _)| *given != param.name))
        {
            Some(missing) => Err(Diagnostic::error(format!("`{}` needs `{}`", name.text, missing.usage()))
                .at(span)
                .help(format!("{}. {}", usage(), missing.doc.replace('\n', " ")))),
            None => Ok(Call { name, args, span }),
        }
    }

    fn argument(&self, text: &mut Scanner, takes: Takes, outer: &[Param]) -> Result<Arg> {
        let start = text.start();
        let kind = match takes {
            Takes::Flag => ArgKind::Flag,
            Takes::Word(_) => ArgKind::Word(text.word()?),
            Takes::Expression(_) => ArgKind::Expr(text.expression()?),
            Takes::Assignment => match text.expression()? {
                target if text.eat("=") => {
                    ArgKind::Assignment { target: Some(target), value: text.expression()? }
                }
                value => ArgKind::Assignment { target: None, value },
            },
            Takes::SortKey => {
                let (key, reversed) = match text.expression()? {
                    Expr { kind: ExprKind::Negate(key), .. } => (*key, true),
                    key => (key, false),
                };
                ArgKind::SortKey { key, descending: (!text.eat("asc") && text.eat("desc")) != reversed }
            }
            Takes::Block => ArgKind::Block(self.block(text)?),
            Takes::Part(kind) => ArgKind::Part(self.part(text, kind, outer)?),
        };
        Ok(Arg { kind, span: text.since(start) })
    }

    fn unknown(&self, kind: Kind, name: &Name) -> Diagnostic {
        let known = self.grammar.names(kind);
        let error =
            Diagnostic::error(format!("there is no {} named `{}`", kind.noun(), name.text)).at(name.span);
        match ELSEWHERE.iter().find(|(theirs, _)| kind == Kind::Operator && *theirs == name.text) {
            Some((_, ours)) => error.help(format!("did you mean `{ours}`?")),
            None if matches!(name.text.as_str(), "let" | "def") => {
                error.help("declarations stand before the pipeline, with no `|` between")
            }
            None => error
                .help(format!("choose from {}", known.join(", ")))
                .suggest(&name.text, known.iter().copied().chain(self.defined.iter().map(String::as_str))),
        }
    }

    /// Explains text that follows the last argument.
    fn left_over(&self, text: &Scanner, last: Option<&Arg>, usage: String) -> Diagnostic {
        let rest = text.ahead();
        let word = &rest[..rest.find(|letter| !continues_name(letter)).unwrap_or(rest.len())];
        let after_expression = last.is_some_and(|arg| matches!(arg.kind, ArgKind::Expr(_)));
        text.expected("`|` or the end").help(if after_expression && rest.starts_with('=') {
            "compare with `==`".to_owned()
        } else if self.grammar.params(Kind::Operator, word).is_some() {
            format!("put `|` before `{word}`")
        } else if ["AND", "OR", "NOT", "IN", "BY", "DESC", "ASC"].contains(&word) {
            format!("write `{}` in lower case", word.to_lowercase())
        } else if after_expression && rest.starts_with("!in") {
            "write `not in`".to_owned()
        } else if after_expression && ["contains", "ni"].contains(&word) {
            "ask whether a list or text has something with `in`, as in `\"a\" in tags`".to_owned()
        } else if after_expression
            && ["ago", "second", "minute", "hour", "day"].contains(&word.trim_end_matches('s'))
        {
            "write a duration as `2h`, and a time so long ago as `now() - 2h`".to_owned()
        } else {
            usage
        })
    }
}
