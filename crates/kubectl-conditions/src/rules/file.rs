//! The entries of a rules file: a bare list, `healthCheckExprs`, or whole objects that have that in their spec.

use std::{fmt, path::Path};

use anyhow::{Context, Result, bail};
use serde_json::{Map, Value};
use serde_saphyr::{
    granit_parser::{Event, Parser},
    options::DuplicateKeyPolicy,
};

use crate::input::settings;

const KEY: &str = "healthCheckExprs";
const MAX_FILE_MEBIBYTES: u64 = 4;

/// The fields that hold CEL: the tests in the order in which they are tried, and then the message.
pub(super) const FIELDS: [&str; 6] = ["suspended", "inProgress", "failed", "degraded", "current", "message"];

/// One rule, as it was written.
pub(super) struct Entry {
    group: String,
    /// With none, the rule is for the whole group.
    pub(super) kind: Option<String>,
    /// The source of each of [`FIELDS`].
    pub(super) expressions: [Option<String>; 6],
}

impl Entry {
    pub(super) fn applies_to(&self, group: &str, kind: &str) -> bool {
        self.group.eq_ignore_ascii_case(group)
            && self.kind.as_ref().is_none_or(|own| own.eq_ignore_ascii_case(kind))
    }

    pub(super) fn is_for_same_kind(&self, other: &Self) -> bool {
        self.kind.is_some() == other.kind.is_some()
            && self.applies_to(&other.group, other.kind.as_deref().unwrap_or_default())
    }
}

/// `Tenant.corp.example.com`.
impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.kind, self.group.as_str()) {
            (Some(kind), "") => f.write_str(kind),
            (Some(kind), group) => write!(f, "{kind}.{group}"),
            (None, "") => f.write_str("the core group"),
            (None, group) => write!(f, "the group {group}"),
        }
    }
}

pub(super) fn read(path: &Path) -> Result<Vec<Entry>> {
    parse(&settings::text(path, MAX_FILE_MEBIBYTES)?)
}

fn parse(text: &str) -> Result<Vec<Entry>> {
    if let Some(line) = line_with_tag(text) {
        bail!(
            "line {line}: YAML takes a leading ! for a tag, and drops it: put quotes around the expression"
        );
    }
    // A forgotten dash between two rules gives each key twice.
    let documents = settings::documents(text, DuplicateKeyPolicy::Error)?;
    let mut lists = Vec::new();
    documents.iter().for_each(|document| find_lists(document, &mut lists));
    if lists.is_empty() && documents.iter().any(|document| !document.is_null()) {
        bail!(
            "it holds no rules: give a list of them, bare or under {KEY}, or a Kustomization that has spec.{KEY}"
        );
    }
    let mut entries = Vec::new();
    for list in lists {
        let first = entries.len();
        for value in list {
            let entry = entry(value).with_context(|| match value["kind"].as_str() {
                Some(kind) => format!("the rule for {kind}"),
                None => format!("rule {}", entries.len() + 1),
            })?;
            if entries[first..].iter().any(|other| entry.is_for_same_kind(other)) {
                bail!("it has two rules for {entry}: keep one, since the version doesn't count");
            }
            entries.push(entry);
        }
    }
    Ok(entries)
}

/// Without quotes, `current: !status.busy && status.up` is the tag `status.busy`, the anchor `&` and `status.up`.
fn line_with_tag(text: &str) -> Option<usize> {
    Parser::new_from_str(text).map_while(Result::ok).find_map(|(event, span)| match event {
        Event::Scalar(.., Some(tag)) if tag.core_suffix().is_none() => {
            Some(span.tag_start().unwrap_or(span.start).line())
        }
        _ => None,
    })
}

/// Collects the lists of rules in a document. Other objects, such as a Kustomization's source, are passed over.
fn find_lists<'a>(document: &'a Value, lists: &mut Vec<&'a [Value]>) {
    let is_rule = || FIELDS.iter().any(|field| document.get(field).is_some());
    match (document.get(KEY).or(document["spec"].get(KEY)), document) {
        (Some(Value::Null), _) => lists.push(&[]),
        (Some(Value::Array(list)), _) | (None, Value::Array(list)) => lists.push(list),
        (Some(single), _) => lists.push(std::slice::from_ref(single)),
        (None, _) if is_rule() => lists.push(std::slice::from_ref(document)),
        (None, _) => {
            document["items"].as_array().into_iter().flatten().for_each(|item| find_lists(item, lists))
        }
    }
}

fn entry(value: &Value) -> Result<Entry> {
    let fields = value.as_object().context("expected a map with apiVersion, kind and current")?;
    let is_known = |key: &str| ["apiVersion", "kind"].contains(&key) || FIELDS.contains(&key);
    if let Some(key) = fields.keys().find(|key| !is_known(key)) {
        bail!("\"{key}\" is not a field of a rule: those are apiVersion, kind, {}", FIELDS.join(", "));
    }
    let api_version = text(fields, "apiVersion")?.context("it has no apiVersion")?;
    let group = match api_version.split_once('/') {
        Some((group, _version)) if group.split('.').all(is_name) => group,
        None if api_version == "v1" => "",
        _ => bail!("the apiVersion \"{api_version}\" is not GROUP/VERSION"),
    };
    text(fields, "current")?.context("it has no expression under current")?;
    let kind = text(fields, "kind")?;
    if kind.as_ref().is_some_and(|kind| !is_name(kind)) {
        bail!("its kind is not the name of one kind: leave it out to mean the whole group");
    }
    let mut expressions = [const { None }; FIELDS.len()];
    for (expression, field) in expressions.iter_mut().zip(FIELDS) {
        *expression = text(fields, field)?;
    }
    Ok(Entry { group: group.to_owned(), kind, expressions })
}

/// No cluster has a kind or a group with any other character, so such a rule would silently never apply.
fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
}

fn text(fields: &Map<String, Value>, key: &str) -> Result<Option<String>> {
    match fields.get(key) {
        None | Some(Value::Null) => Ok(None),
        Some(Value::String(text)) => Ok(Some(text.trim_ascii().to_owned()).filter(|text| !text.is_empty())),
        Some(Value::Bool(constant)) => Ok(Some(constant.to_string())),
        Some(_) => bail!("{key} is not text: put quotes around it"),
    }
}
