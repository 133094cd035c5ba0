use crate::options::Mistake;
use proc_macro2::{TokenStream, TokenTree};
use quote::quote;
use syn::{Attribute, Data, DeriveInput, Field, Meta, Type};

pub(crate) fn derive(input: &DeriveInput) -> TokenStream {
    let mut mistake = Mistake::default();
    let field = parse(input, &mut mistake);
    if let Some(field) = field.filter(|field| !has_serde_option(&field.attrs, &["flatten"])) {
        mistake.at(
            &field.ident,
            "add `#[serde(flatten)]` to this field, or no tool will find `status.conditions`",
        );
    }
    if let Some(field) = fields(input).find(|field| is_required(input, field)) {
        mistake.at(
            &field.ident,
            "add `#[serde(default)]`, or make this an `Option`: a new object's status has no such field",
        );
    }
    let (error, impls) = (mistake.report(), expand(input, field));
    quote!(#error #impls)
}

fn parse<'a>(input: &'a DeriveInput, mistake: &mut Mistake) -> Option<&'a Field> {
    let mut common = fields(input).filter(|field| is_of_type(field, "CommonStatus"));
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

fn fields(input: &DeriveInput) -> impl Iterator<Item = &Field> {
    let fields = match &input.data {
        Data::Struct(data) => Some(&data.fields),
        _ => None,
    };
    fields.into_iter().flatten().filter(|field| field.ident.is_some())
}

fn is_of_type(field: &Field, name: &str) -> bool {
    matches!(&field.ty, Type::Path(ty) if ty.path.segments.last().is_some_and(|last| last.ident == name))
}

/// The API server refuses a CRD whose default status lacks a required field.
fn is_required(input: &DeriveInput, field: &Field) -> bool {
    !is_of_type(field, "Option")
        && !has_serde_option(&field.attrs, &["default", "flatten", "skip", "skip_deserializing"])
        && !has_serde_option(&input.attrs, &["default"])
}

fn has_serde_option(attributes: &[Attribute], options: &[&str]) -> bool {
    let is_option =
        |token| matches!(token, TokenTree::Ident(word) if options.iter().any(|option| word == option));
    attributes.iter().any(|attribute| {
        matches!(&attribute.meta, Meta::List(list) if list.path.is_ident("serde") && list.tokens.clone().into_iter().any(is_option))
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
