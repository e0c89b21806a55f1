//! Macros that turn a plain struct or function into a documented part of the language.

mod function;
mod options;

use proc_macro::TokenStream;
use syn::{Attribute, Expr, ExprLit, Lit, Meta, parse_macro_input};

/// Implements `weir_api::Options`: each field is an argument, and its doc comment is its reference text.
///
/// A field is an option (`--max-size`) unless `#[option(…)]` says `positional`, `keyword` or `flatten`.
/// It may also give `short = 's'`, `name = "else"` and `default = "10"`. `#[option(skip)]` is no argument.
#[proc_macro_derive(Options, attributes(option))]
pub fn derive_options(input: TokenStream) -> TokenStream {
    options::expand(&parse_macro_input!(input)).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// Declares `static NAME: FunctionDef` for a function whose parameters implement `weir_api::Argument`.
///
/// Takes any number of `example(EXPRESSION, RESULT_AS_JSON)`, and the flags `volatile`, `yields_secret`
/// and `hides_secrets`. A trailing underscore is not part of the name.
#[proc_macro_attribute]
pub fn function(settings: TokenStream, item: TokenStream) -> TokenStream {
    let mut declared = function::Settings::default();
    let parser = syn::meta::parser(|meta| declared.parse(&meta));
    parse_macro_input!(settings with parser);
    function::expand(&declared, &parse_macro_input!(item)).into()
}

fn doc_comment(attributes: &[Attribute]) -> String {
    let lines = attributes.iter().filter_map(|attribute| match &attribute.meta {
        Meta::NameValue(pair) if pair.path.is_ident("doc") => match &pair.value {
            Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) => Some(line.value().trim().to_owned()),
            _ => None,
        },
        _ => None,
    });
    let text = lines.collect::<Vec<_>>().join("\n");
    text.split("\n\n").map(|paragraph| paragraph.replace('\n', " ")).collect::<Vec<_>>().join("\n\n")
}
