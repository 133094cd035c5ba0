use crate::options::{Grammar, Mistake, Options, match_self, variants};
use proc_macro2::TokenStream;
use quote::quote;
use syn::{DeriveInput, Variant};

const ON_VARIANT: Grammar = Grammar {
    attribute: "reason",
    place: "a variant",
    flags: &["terminal", "waiting", "skip", "transparent"],
    texts: &["rename"],
    repeatable: &[],
};

pub(crate) fn derive(input: &DeriveInput) -> TokenStream {
    let mut mistake = Mistake::default();
    let variants = variants(input, "FailureReason", &mut mistake);
    if let Some(attribute) = input.attrs.iter().find(|attribute| attribute.path().is_ident("reason")) {
        mistake.at(attribute, "`#[reason(…)]` goes on a variant");
    }
    let options: Vec<_> =
        variants.iter().map(|variant| ON_VARIANT.read(&variant.attrs, &mut mistake)).collect();
    variants.iter().zip(&options).for_each(|(variant, options)| validate(variant, options, &mut mistake));
    let (error, impls) = (mistake.report(), expand(input, &variants, &options));
    quote!(#error #impls)
}

fn validate(variant: &Variant, options: &Options, mistake: &mut Mistake) {
    let literal = options.name_of(variant);
    let name = literal.value();
    let valid = name.len() <= 1024
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && !name.ends_with([',', ':'])
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_,:".contains(c));
    if options.has("transparent") {
        if delegate(variant, options).is_none()
            || ["terminal", "waiting", "skip", "rename"].iter().any(|other| options.has(other))
        {
            mistake.at(&variant.ident, "`transparent` stands alone, on a variant with one field");
        }
    } else if options.has("terminal") && options.has("waiting") {
        mistake.at(&variant.ident, "a variant is `terminal` or `waiting`, not both");
    } else if options.has("skip") && options.has("rename") {
        mistake.at(literal, "a skipped variant has no reason to rename");
    } else if !valid && !options.has("skip") {
        mistake.at(literal, "a reason is one CamelCase word, such as `AccessDenied`");
    }
}

/// The field that a transparent variant leaves the answers to.
fn delegate(variant: &Variant, options: &Options) -> Option<TokenStream> {
    let (ident, member) = (&variant.ident, variant.fields.members().next());
    let member = member.filter(|_| options.has("transparent") && variant.fields.len() == 1)?;
    Some(quote!(Self::#ident { #member: inner }))
}

fn expand(input: &DeriveInput, variants: &[&Variant], options: &[Options]) -> TokenStream {
    let ident = &input.ident;
    let (impl_generics, generics, where_clause) = input.generics.split_for_impl();
    let reasons = variants.iter().zip(options).map(|(variant, options)| {
        let name = options.name_of(variant);
        if options.has("skip") {
            quote!(::core::option::Option::None)
        } else {
            quote!(::core::option::Option::Some(::core::convert::From::from(#name)))
        }
    });
    let reason = match_self(variants, reasons);
    let [is_terminal, is_waiting] = ["terminal", "waiting"].map(|flag| {
        match_self(variants, options.iter().map(|options| options.has(flag)).map(|has| quote!(#has)))
    });
    // A generic enum has no one type to recognise.
    let registration = input.generics.params.is_empty().then(|| {
        quote! {
            ::kube_conditions::__private::inventory::submit! {
                ::kube_conditions::__private::Classifier::of::<#ident>()
            }
        }
    });
    let delegates: Vec<_> =
        variants.iter().zip(options).filter_map(|(variant, options)| delegate(variant, options)).collect();
    quote! {
        #[automatically_derived]
        #[allow(irrefutable_let_patterns)]
        impl #impl_generics ::kube_conditions::FailureReason for #ident #generics #where_clause {
            fn reason(&self) -> ::core::option::Option<::kube_conditions::Reason> {
                #(if let #delegates = self { return ::kube_conditions::FailureReason::reason(inner); })*
                #reason
            }

            fn is_terminal(&self) -> bool {
                #(if let #delegates = self { return ::kube_conditions::FailureReason::is_terminal(inner); })*
                #is_terminal
            }

            fn is_waiting(&self) -> bool {
                #(if let #delegates = self { return ::kube_conditions::FailureReason::is_waiting(inner); })*
                #is_waiting
            }
        }

        #registration
    }
}
