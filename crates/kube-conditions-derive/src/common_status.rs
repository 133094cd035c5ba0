use crate::options::Mistake;
use proc_macro2::{TokenStream, TokenTree};
use quote::quote;
use syn::{Data, DeriveInput, Field, Meta, Type};

pub(crate) fn derive(input: &DeriveInput) -> TokenStream {
    let mut mistake = Mistake::default();
    let field = parse(input, &mut mistake);
    if let Some(field) = field.filter(|field| !is_flattened(field)) {
        mistake.at(
            &field.ident,
            "add `#[serde(flatten)]` to this field, or no tool will find `status.conditions`",
        );
    }
    let (error, impls) = (mistake.report(), expand(input, field));
    quote!(#error #impls)
}

fn parse<'a>(input: &'a DeriveInput, mistake: &mut Mistake) -> Option<&'a Field> {
    let named = match &input.data {
        Data::Struct(data) => data.fields.iter().filter(|field| field.ident.is_some()).collect(),
        _ => Vec::new(),
    };
    let mut common = named.into_iter().filter(|field| {
        matches!(&field.ty, Type::Path(ty) if ty.path.segments.last().is_some_and(|last| last.ident == "CommonStatus"))
    });
    let first = common.next();
    if first.is_none() {
        mistake.at(
            &input.ident,
            "HasCommonStatus needs a struct with a field `#[serde(flatten)] common: CommonStatus<…>`",
        );
    } else if let Some(second) = common.next() {
        mistake.at(&second.ident, "a status has only one `CommonStatus`");
    }
    first
}

fn is_flattened(field: &Field) -> bool {
    let is_flatten = |token| matches!(token, TokenTree::Ident(word) if word == "flatten");
    field.attrs.iter().any(|attribute| {
        matches!(&attribute.meta, Meta::List(list) if list.path.is_ident("serde") && list.tokens.clone().into_iter().any(is_flatten))
    })
}

fn expand(input: &DeriveInput, field: Option<&Field>) -> TokenStream {
    let ident = &input.ident;
    let (impl_generics, generics, where_clause) = input.generics.split_for_impl();
    let (condition, shared, unique) = match field {
        Some(Field { ident, ty, .. }) => (
            quote!(<#ty as ::kube_conditions::HasCommonStatus>::Condition),
            quote!(&self.#ident),
            quote!(&mut self.#ident),
        ),
        None => (
            quote!(::kube_conditions::NoConditions),
            quote!(::core::unreachable!()),
            quote!(::core::unreachable!()),
        ),
    };
    quote! {
        #[automatically_derived]
        impl #impl_generics ::kube_conditions::HasCommonStatus for #ident #generics #where_clause {
            type Condition = #condition;

            fn common(&self) -> &::kube_conditions::CommonStatus<Self::Condition> { #shared }

            fn common_mut(&mut self) -> &mut ::kube_conditions::CommonStatus<Self::Condition> { #unique }
        }
    }
}
