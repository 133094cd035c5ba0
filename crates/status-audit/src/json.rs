//! Walking through an object's JSON.

use serde_json::{Map, Value};

/// The items of a list, and none for anything else.
pub(crate) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// A string's text, and nothing for anything else.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A scalar, and the way to it.
pub(crate) struct Leaf<'a> {
    pub(crate) path: Vec<Step>,
    pub(crate) value: &'a Value,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Key(String),
    Index(usize),
}

impl Leaf<'_> {
    /// The keys of its path, without the positions in lists.
    pub(crate) fn keys(&self) -> Vec<&str> {
        let keys = self.path.iter().filter_map(|step| match step {
            Step::Key(key) => Some(key.as_str()),
            Step::Index(_) => None,
        });
        keys.collect()
    }
}

pub(crate) fn leaves(root: &Value) -> Vec<Leaf<'_>> {
    fn walk<'a>(value: &'a Value, path: Vec<Step>, found: &mut Vec<Leaf<'a>>) {
        let to = |step| [&path[..], &[step]].concat();
        match value {
            Value::Object(map) => {
                map.iter().for_each(|(key, it)| walk(it, to(Step::Key(key.clone())), found))
            }
            Value::Array(list) => {
                list.iter().enumerate().for_each(|(at, it)| walk(it, to(Step::Index(at)), found))
            }
            value => found.push(Leaf { path, value }),
        }
    }
    let mut found = Vec::new();
    walk(root, Vec::new(), &mut found);
    found
}

/// The dotted path of the first field in which two unequal values differ.
pub(crate) fn first_difference(one: &Value, other: &Value) -> String {
    let (one, other) = (leaves(one), leaves(other));
    let is_missing = |leaf: &Leaf<'_>, among: &[Leaf<'_>]| {
        !among.iter().any(|it| it.path == leaf.path && it.value == leaf.value)
    };
    let differing =
        other.iter().find(|it| is_missing(it, &one)).or(one.iter().find(|it| is_missing(it, &other)));
    differing.map_or_else(|| "an empty field".to_owned(), |leaf| leaf.keys().join("."))
}

/// An object's spec, data, rules and the like: all but its metadata and status.
pub(crate) fn content(object: &Value) -> Value {
    let fields = object.as_object().into_iter().flatten();
    let kept = fields.filter(|(key, _)| !["metadata", "status"].contains(&key.as_str()));
    kept.map(|(key, value)| (key.clone(), value.clone())).collect::<Map<_, _>>().into()
}

/// Takes a field out of a map, and leaves anything else alone.
pub(crate) fn remove(root: &mut Value, map_pointer: &str, key: &str) {
    if let Some(Value::Object(map)) = root.pointer_mut(map_pointer) {
        map.remove(key);
    }
}

/// Whether `part` is in `text`, and not in the middle of a longer word or number.
pub(crate) fn has_word(text: &str, part: &str) -> bool {
    text.match_indices(part).any(|(at, _)| {
        let is_word = char::is_alphanumeric;
        !text[..at].ends_with(is_word) && !text[at + part.len()..].starts_with(is_word)
    })
}
