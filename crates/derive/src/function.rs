//! `#[function]`.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::meta::ParseNestedMeta;
use syn::{FnArg, Ident, Index, ItemFn, LitStr, Token};

use crate::doc_comment;

#[derive(Default)]
pub struct Settings {
    examples: Vec<TokenStream>,
    flags: Vec<Ident>,
}

impl Settings {
    pub fn parse(&mut self, meta: &ParseNestedMeta) -> syn::Result<()> {
        if !meta.path.is_ident("example") {
            self.flags.push(meta.path.require_ident()?.clone());
            return Ok(());
        }
        let pair;
        syn::parenthesized!(pair in meta.input);
        let texts = pair.parse_terminated(|input| input.parse::<LitStr>(), Token![,])?;
        self.examples.push(quote!((#texts)));
        Ok(())
    }
}

pub fn expand(Settings { examples, flags }: &Settings, function: &ItemFn) -> TokenStream {
    let (ident, generics, doc) = (&function.sig.ident, &function.sig.generics, doc_comment(&function.attrs));
    let name = ident.to_string().trim_end_matches('_').to_owned();
    let definition = format_ident!("{}", name.to_uppercase());
    let typed = function.sig.inputs.iter().filter_map(|input| match input {
        FnArg::Typed(typed) => Some((&typed.pat, &typed.ty)),
        FnArg::Receiver(_) => None,
    });
    let (names, types): (Vec<_>, Vec<_>) = typed.map(|(name, ty)| (quote!(#name).to_string(), ty)).unzip();
    let indices = (0..names.len()).map(Index::from);
    quote! {
        #function

        #[allow(clippy::extra_unused_lifetimes)]
        pub static #definition: weir_api::FunctionDef = {
            fn params #generics () -> Vec<weir_api::FunctionParam> {
                let all: &[Option<_>] = &[#(<#types as weir_api::Argument>::describe(#names)),*];
                all.iter().copied().flatten().collect()
            }
            fn build #generics (given: &mut weir_api::Given) -> Result<weir_api::Callable, weir_api::Diagnostic> {
                let plans = (#(<#types as weir_api::Argument>::plan(given)?,)*);
                Ok(weir_api::callable(plans, |plans, env| {
                    let result = #ident(#(weir_api::Argument::get(&plans.#indices, env)?),*);
                    weir_api::Returned::into_value(result, env.arena())
                }))
            }
            weir_api::FunctionDef {
                examples: &[#(#examples),*],
                #(#flags: true,)*
                ..weir_api::FunctionDef::new(#name, #doc, params, build)
            }
        };
    }
}
