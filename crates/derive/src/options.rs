//! `#[derive(Options)]`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Data, DeriveInput, Field, LitChar, LitStr};

use crate::doc_comment;

pub fn expand(input: &DeriveInput) -> syn::Result<TokenStream> {
    let Data::Struct(data) = &input.data else {
        return Err(syn::Error::new_spanned(input, "options are declared as a struct"));
    };
    let (params, values): (Vec<_>, Vec<_>) = data.fields.iter().map(field).collect::<syn::Result<_>>()?;
    let (name, doc) = (&input.ident, doc_comment(&input.attrs));
    Ok(quote! {
        impl weir_api::Options for #name {
            const DOC: &'static str = #doc;

            fn params() -> Vec<weir_api::Param> {
                <[Vec<weir_api::Param>]>::concat(&[#(#params),*])
            }

            fn bind(args: &weir_api::Args) -> Result<Self, weir_api::Diagnostic> {
                Ok(Self { #(#values),* })
            }
        }
    })
}

/// The field's parameters, and its initialiser.
fn field(field: &Field) -> syn::Result<(TokenStream, TokenStream)> {
    let (ident, ty, doc) = (&field.ident, &field.ty, doc_comment(&field.attrs));
    let mut name = quote!(#ident).to_string().replace('_', "-");
    let mut place = quote!(Option(None));
    let mut default = quote!(None);
    let mut special = None;
    for attribute in field.attrs.iter().filter(|attribute| attribute.path().is_ident("option")) {
        attribute.parse_nested_meta(|meta| {
            match meta.path.require_ident()?.to_string().as_str() {
                "positional" => place = quote!(Positional),
                "keyword" => place = quote!(Keyword),
                "name" => name = meta.value()?.parse::<LitStr>()?.value(),
                "short" => {
                    place = meta.value()?.parse().map(|letter: LitChar| quote!(Option(Some(#letter))))?
                }
                "default" => default = meta.value()?.parse().map(|word: LitStr| quote!(Some(#word)))?,
                "skip" => special = Some((quote!(Vec::new()), quote!(#ident: Default::default()))),
                "flatten" => {
                    let options = quote!(<#ty as weir_api::Options>);
                    special = Some((quote!(#options::params()), quote!(#ident: #options::bind(args)?)));
                }
                _ => return Err(meta.error("unknown setting")),
            }
            Ok(())
        })?;
    }
    let param = quote!(vec![weir_api::Param {
        name: #name,
        doc: #doc,
        place: weir_api::Place::#place,
        takes: <#ty as weir_api::FromArgs>::TAKES,
        arity: <#ty as weir_api::FromArgs>::ARITY,
        default: #default,
    }]);
    Ok(special.unwrap_or((param, quote!(#ident: args.get(#name, #default)?))))
}
