use crate::options::{Grammar, Mistake, Options, match_self, variants};
use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{DeriveInput, Expr, ExprLit, Lit, LitStr, Variant, ext::IdentExt};

const ON_ENUM: Grammar = Grammar {
    attribute: "condition",
    place: "the enum",
    flags: &[],
    texts: &["synced", "retired"],
    repeatable: &["retired"],
};
const ON_VARIANT: Grammar = Grammar {
    attribute: "condition",
    place: "a variant",
    flags: &["gates_ready", "negative", "column", "external", "optional"],
    texts: &["rename", "prefix"],
    repeatable: &[],
};
const COMPUTED: [&str; 6] =
    ["Ready", "Reconciling", "Stalled", "Paused", "AsyncOperation", "LastAsyncOperation"];

struct Model<'a> {
    synced: LitStr,
    retired: Vec<LitStr>,
    types: Vec<Type<'a>>,
}

struct Type<'a> {
    variant: &'a Variant,
    name: LitStr,
    options: Options,
}

impl Type<'_> {
    /// Whether `name` is only the beginning of names that are given at run time.
    fn is_prefix(&self) -> bool {
        self.options.has("prefix")
    }
}

pub(crate) fn derive(input: &DeriveInput) -> TokenStream {
    let mut mistake = Mistake::default();
    let model = parse(input, &mut mistake);
    validate(&model, &mut mistake);
    let (error, impls) = (mistake.report(), expand(input, &model));
    quote!(#error #impls)
}

fn parse<'a>(input: &'a DeriveInput, mistake: &mut Mistake) -> Model<'a> {
    let options = ON_ENUM.read(&input.attrs, mistake);
    let types = variants(input, "ConditionType", mistake).into_iter().map(|variant| {
        let options = ON_VARIANT.read(&variant.attrs, mistake);
        let name = options.texts("prefix").next().unwrap_or_else(|| options.name_of(variant));
        Type { variant, name, options }
    });
    Model {
        synced: options.texts("synced").next().unwrap_or_else(|| LitStr::new("Synced", input.ident.span())),
        retired: options.texts("retired").collect(),
        types: types.collect(),
    }
}

fn validate(model: &Model<'_>, mistake: &mut Mistake) {
    for type_ in model.types.iter().filter(|type_| !type_.variant.fields.is_empty()) {
        mistake.at(
            &type_.variant.fields,
            "a condition type has no fields; put details in the reason and the message",
        );
    }
    // kubectl wait ignores case, so names that differ only in case are the same to it.
    let mut taken: Vec<String> = Vec::new();
    let declared = model.types.iter().filter(|type_| !type_.is_prefix()).map(|type_| &type_.name);
    for literal in [&model.synced].into_iter().chain(declared) {
        let name = literal.value();
        let is = |other: &str| other.eq_ignore_ascii_case(&name);
        if !is_qualified_name(&name) {
            mistake.at(literal, "a condition type looks like `Available` or `example.com/Available`");
        } else if is("Ready") {
            mistake.at(
                literal,
                "`Ready` is computed; declare its inputs, and mark them `#[condition(gates_ready)]`",
            );
        } else if COMPUTED.into_iter().any(is) || taken.first().is_some_and(|synced| is(synced)) {
            mistake.at(
                literal,
                format!("the reporter sets `{name}` from how each pass ends; choose another name"),
            );
        } else if taken.iter().any(|other| is(other)) {
            mistake.at(literal, format!("the type `{name}` is declared twice"));
        }
        taken.push(name);
    }
    for literal in &model.retired {
        let name = literal.value();
        if taken.contains(&name) || COMPUTED.contains(&name.as_str()) {
            mistake.at(literal, format!("`{name}` is still in use, so it can't be retired"));
        }
    }
    for type_ in model.types.iter().filter(|type_| type_.is_prefix()) {
        validate_prefix(type_, model, mistake);
    }
}

/// A pass removes all that has the prefix and that it didn't set, so no other type may have it.
fn validate_prefix(type_: &Type<'_>, model: &Model<'_>, mistake: &mut Mistake) {
    let (literal, prefix) = (&type_.name, type_.name.value());
    let others = model.types.iter().filter(|other| !std::ptr::eq(*other, type_)).map(|other| &other.name);
    let mut others = others.chain([&model.synced]).map(LitStr::value).chain(COMPUTED.map(str::to_owned));
    if prefix.is_empty() || !is_qualified_name(&format!("{prefix}00000000")) {
        mistake.at(literal, "a prefix looks like `Pod-` or `example.com/Pod-`");
    } else if let Some(option) = ["rename", "column", "optional"].into_iter().find(|it| type_.options.has(it))
    {
        mistake.at(literal, format!("`{option}` is for a type with one name, so it can't go with `prefix`"));
    } else if let Some(other) = others.find(|other| other.starts_with(&prefix)) {
        mistake
            .at(literal, format!("`{other}` has this prefix too; choose a longer one, or end it with `-`"));
    }
}

fn is_qualified_name(name: &str) -> bool {
    let (prefix, local) = name.split_once('/').unwrap_or(("a", name));
    let edges_are_plain = |word: &&str| !word.is_empty() && word.trim_matches(['-', '_', '.']) == *word;
    name.len() <= 316
        && prefix.split('.').chain([local]).all(|word| edges_are_plain(&word))
        && prefix.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
        && local.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b))
}

fn expand(input: &DeriveInput, model: &Model<'_>) -> TokenStream {
    let (ident, Model { synced, retired, types }) = (&input.ident, model);
    let (impl_generics, generics, where_clause) = input.generics.split_for_impl();
    let variants: Vec<_> = types.iter().map(|type_| type_.variant).collect();
    let name = match_self(&variants, types.iter().map(|Type { name, .. }| quote!(#name)));
    let declared = types.iter().map(declared_type);
    let with_helpers = types.iter().filter(|type_| type_.variant.fields.is_empty() && !type_.is_prefix());
    let helpers = with_helpers.map(|type_| helpers(input, type_.variant));
    quote! {
        #[automatically_derived]
        impl #impl_generics ::core::convert::AsRef<str> for #ident #generics #where_clause {
            fn as_ref(&self) -> &str { #name }
        }

        #[automatically_derived]
        impl #impl_generics ::kube_conditions::ConditionType for #ident #generics #where_clause {
            const TYPES: &'static [::kube_conditions::DeclaredType] = &[#(#declared),*];
            const SYNCED: &'static str = #synced;
            const RETIRED: &'static [&'static str] = &[#(#retired),*];
        }

        #[allow(dead_code)]
        impl #impl_generics #ident #generics #where_clause { #(#helpers)* }
    }
}

fn declared_type(Type { variant, name, options }: &Type<'_>) -> TokenStream {
    let polarity = if options.has("negative") { quote!(Negative) } else { quote!(Positive) };
    let [gates_ready, column, external, optional, prefix] =
        ["gates_ready", "column", "external", "optional", "prefix"].map(|option| options.has(option));
    let docs = variant.attrs.iter().filter(|attribute| attribute.path().is_ident("doc"));
    let lines = docs.filter_map(|attribute| match &attribute.meta.require_name_value().ok()?.value {
        Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) => Some(line.value().trim().to_owned()),
        _ => None,
    });
    let description = lines.collect::<Vec<_>>().join(" ");
    quote! {
        ::kube_conditions::DeclaredType::__new(
            #name, ::kube_conditions::Polarity::#polarity, #gates_ready, #column, #description,
        ).__with(#external, #optional, #prefix)
    }
}

fn helpers(input: &DeriveInput, variant: &Variant) -> TokenStream {
    let (vis, ident) = (&input.vis, &variant.ident);
    let snake = snake_case(&ident.unraw().to_string());
    let (new, is) = (format_ident!("new_{snake}"), format_ident!("is_{snake}"));
    let (new_doc, is_doc) =
        (format!("An observation of `{ident}`."), format!("Whether `{ident}` is listed, and True."));
    quote! {
        #[doc = #new_doc]
        #vis fn #new(
            status: impl ::core::convert::Into<::kube_conditions::ConditionStatus>,
            reason: impl ::core::convert::Into<::kube_conditions::Reason>,
            message: impl ::core::convert::Into<::std::string::String>,
        ) -> ::kube_conditions::Observation<Self> {
            ::kube_conditions::Observation::new(Self::#ident {}, status, reason).message(message)
        }

        #[doc = #is_doc]
        #vis fn #is(conditions: &impl ::kube_conditions::ConditionList) -> bool {
            ::kube_conditions::ConditionList::is_true(conditions, Self::#ident {})
        }
    }
}

/// `DNSReady` gives `dns_ready`.
fn snake_case(name: &str) -> String {
    let chars: Vec<char> = name.chars().collect();
    let mut out = String::new();
    for (at, c) in chars.iter().enumerate() {
        let begins_word = |before: char| {
            !before.is_uppercase() || chars.get(at + 1).is_some_and(|next| next.is_lowercase())
        };
        if c.is_uppercase() && at > 0 && chars[at - 1] != '_' && begins_word(chars[at - 1]) {
            out.push('_');
        }
        out.extend(c.to_lowercase());
    }
    out
}
