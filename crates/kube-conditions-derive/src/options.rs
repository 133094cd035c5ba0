//! Reading `#[attribute(flag, key = "text")]`, and keeping the first mistake.

use proc_macro2::TokenStream;
use quote::ToTokens;
use std::fmt::Display;
use syn::{Attribute, Data, DeriveInput, Error, LitStr, Token, Variant, ext::IdentExt};

#[derive(Default)]
pub(crate) struct Mistake(Option<Error>);

impl Mistake {
    pub(crate) fn at(&mut self, tokens: impl ToTokens, message: impl Display) {
        self.0.get_or_insert_with(|| Error::new_spanned(tokens, message));
    }

    pub(crate) fn report(self) -> Option<TokenStream> {
        self.0.map(Error::into_compile_error)
    }
}

/// The options that one attribute takes in one place.
pub(crate) struct Grammar {
    pub(crate) attribute: &'static str,
    pub(crate) place: &'static str,
    pub(crate) flags: &'static [&'static str],
    pub(crate) texts: &'static [&'static str],
    pub(crate) repeatable: &'static [&'static str],
}

pub(crate) struct Options(Vec<(&'static str, Option<LitStr>)>);

impl Grammar {
    pub(crate) fn read(&self, attributes: &[Attribute], mistake: &mut Mistake) -> Options {
        let mut options = Options(Vec::new());
        for attribute in attributes.iter().filter(|attribute| attribute.path().is_ident(self.attribute)) {
            let read = attribute.parse_nested_meta(|meta| {
                let error = |message| Error::new_spanned(&meta.path, message);
                let mut known = self.flags.iter().chain(self.texts);
                let key = known.find(|key| meta.path.is_ident(key)).ok_or_else(|| error(self.unknown()))?;
                if options.has(key) && !self.repeatable.contains(key) {
                    return Err(error(format!("`{key}` is given twice")));
                }
                let text = match (self.texts.contains(key), meta.input.peek(Token![=])) {
                    (true, true) => Some(meta.value()?.parse()?),
                    (false, false) => None,
                    (true, false) => return Err(error(format!("write `{key} = \"…\"`"))),
                    (false, true) => return Err(error(format!("`{key}` takes no value"))),
                };
                options.0.push((key, text));
                Ok(())
            });
            mistake.0 = mistake.0.take().or(read.err());
        }
        options
    }

    fn unknown(&self) -> String {
        let flags = self.flags.iter().map(|flag| format!("`{flag}`"));
        let known: Vec<_> = flags.chain(self.texts.iter().map(|key| format!("`{key} = \"…\"`"))).collect();
        format!("unknown option; {} takes {}", self.place, known.join(", "))
    }
}

impl Options {
    pub(crate) fn has(&self, key: &str) -> bool {
        self.0.iter().any(|(known, _)| *known == key)
    }

    pub(crate) fn texts(&self, key: &str) -> impl Iterator<Item = LitStr> {
        self.0.iter().filter(move |(known, _)| *known == key).filter_map(|(_, text)| text.clone())
    }

    /// `rename`, or else the variant's own name.
    pub(crate) fn name_of(&self, variant: &Variant) -> LitStr {
        let own = || LitStr::new(&variant.ident.unraw().to_string(), variant.ident.span());
        self.texts("rename").next().unwrap_or_else(own)
    }
}

pub(crate) fn variants<'a>(input: &'a DeriveInput, derive: &str, mistake: &mut Mistake) -> Vec<&'a Variant> {
    let Data::Enum(data) = &input.data else {
        mistake.at(&input.ident, format!("{derive} is derived on an enum"));
        return Vec::new();
    };
    data.variants.iter().collect()
}

/// A `match` on `self`. With no variants, after a mistake, it still compiles.
pub(crate) fn match_self(variants: &[&Variant], values: impl Iterator<Item = TokenStream>) -> TokenStream {
    if variants.is_empty() {
        return quote::quote!(::core::unreachable!());
    }
    let idents = variants.iter().map(|variant| &variant.ident);
    quote::quote!(match self { #(Self::#idents { .. } => #values,)* })
}
