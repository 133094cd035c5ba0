//! Changes to the sample: those of `--edit`, and the default ones.

use std::{fmt, str::FromStr};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use crate::json::{self, Step};

/// A new value for one field, as in `spec.image=web:2` or `spec.containers[0].args=["-v"]`.
///
/// The value is text if the field is text now, and otherwise JSON if it can be read as such. `\.` is a dot in a key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edit {
    path: Vec<Step>,
    value: String,
}

impl FromStr for Edit {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (path, value) = text.split_once('=').context("expected PATH=VALUE, such as spec.image=web:2")?;
        let mut steps = Vec::new();
        for part in path.trim().trim_start_matches('.').replace("\\.", "\0").split('.') {
            let mut pieces = part.split('[');
            let key = pieces.next().unwrap_or_default().replace('\0', ".");
            ensure!(!key.is_empty(), "the path has an empty key");
            steps.push(Step::Key(key));
            for piece in pieces {
                let index = piece.strip_suffix(']').and_then(|digits| digits.parse().ok());
                steps.push(Step::Index(
                    index.context("expected a position in brackets, such as containers[0]")?,
                ));
            }
        }
        Ok(Self { path: steps, value: value.to_owned() })
    }
}

impl fmt::Display for Edit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (at, step) in self.path.iter().enumerate() {
            match step {
                Step::Key(key) => write!(f, "{}{}", if at == 0 { "" } else { "." }, key.replace('.', "\\."))?,
                Step::Index(index) => write!(f, "[{index}]")?,
            }
        }
        write!(f, "={}", self.value)
    }
}

impl Edit {
    /// Another tag for each image in the sample's spec.
    pub(crate) fn of_images(sample: &Value) -> Vec<Self> {
        let names_image = |key: &str| key == "image" || key == "imageName" || key.ends_with("Image");
        let edit = |leaf: json::Leaf<'_>| {
            let old = leaf.value.as_str().filter(|old| !old.is_empty())?;
            let value = match leaf.keys()[..] {
                ["spec", .., parent, "tag"] if names_image(parent) => next_tag(old),
                ["spec", .., key] if names_image(key) => next_image(old),
                _ => return None,
            };
            Some(Self { path: leaf.path, value })
        };
        json::leaves(sample).into_iter().filter_map(edit).collect()
    }

    pub(crate) fn apply_all<'a>(edits: impl IntoIterator<Item = &'a Self>, object: &Value) -> Result<Value> {
        let mut edited = object.clone();
        for edit in edits {
            edit.apply(&mut edited).with_context(|| edit.to_string())?;
        }
        Ok(edited)
    }

    /// The scalars of the value that it gives `sample`, as a child would spell them.
    pub(crate) fn new_values(&self, sample: &Value) -> Vec<String> {
        let mut edited = sample.clone();
        let leaves = self.apply(&mut edited).map(json::leaves).unwrap_or_default();
        let spell = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        leaves.iter().map(|leaf| spell(leaf.value)).filter(|it| !it.is_empty()).collect()
    }

    /// Returns the field's new value.
    fn apply<'a>(&self, object: &'a mut Value) -> Result<&'a Value> {
        let mut field = object;
        for step in &self.path {
            if field.is_null() {
                *field = json!({});
            }
            let index = match step {
                Step::Index(index) => Some(*index),
                Step::Key(key) => key.parse().ok(),
            };
            field = match (field, step, index) {
                (Value::Object(map), Step::Key(key), _) => map.entry(key).or_insert(Value::Null),
                (Value::Array(list), _, Some(index)) => {
                    list.get_mut(index).with_context(|| format!("the list has no item {index}"))?
                }
                (_, Step::Key(key), _) => bail!("what comes before {key} is no map"),
                (_, Step::Index(index), _) => bail!("what comes before [{index}] is no list"),
            };
        }
        *field = match serde_json::from_str::<Value>(&self.value) {
            Ok(value) if value.is_string() || !field.is_string() => value,
            _ => self.value.as_str().into(),
        };
        Ok(field)
    }
}

fn next_image(image: &str) -> String {
    let image = image.split_once('@').map_or(image, |(name, _digest)| name);
    // A colon before the last slash is a registry's port.
    let (name, tag) = image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((image, "1"));
    format!("{name}:{}", next_tag(tag))
}

/// Raises the last number of the version. Operators often parse the tag, and refuse a downgrade or another major.
fn next_tag(tag: &str) -> String {
    let (version, suffix) = tag.split_at(tag.find('-').unwrap_or(tag.len()));
    let stem = version.trim_end_matches(|c: char| c.is_ascii_digit());
    match version[stem.len()..].parse::<u32>() {
        Ok(number) => format!("{stem}{}{suffix}", u64::from(number) + 1),
        Err(_) => format!("{tag}-2"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(edit: &str, object: Value) -> Result<Value> {
        Edit::apply_all([&edit.parse()?], &object)
    }

    #[test]
    fn each_image_gets_another_tag() {
        let sample = json!({"metadata": {"labels": {"image": "no"}}, "spec": {
            "a": {"image": "registry:5000/web"},
            "b": [{"initImage": "busybox:1.36.9-musl@sha256:00"}],
            "c": {"image": {"repository": "db", "tag": "v16"}, "imagePullPolicy": "Always"},
            "image": "web:latest",
        }});
        let edits: Vec<_> = Edit::of_images(&sample).iter().map(Edit::to_string).collect();
        let expected = [
            "spec.a.image=registry:5000/web:2",
            "spec.b[0].initImage=busybox:1.36.10-musl",
            "spec.c.image.tag=v17",
            "spec.image=web:latest-2",
        ];
        assert_eq!(edits, expected);
    }

    #[test]
    fn a_value_is_text_where_the_field_is() {
        assert_eq!(edited("a=1.10", json!({"a": "1.9"})).unwrap(), json!({"a": "1.10"}));
        assert_eq!(edited("a=3", json!({"a": 1})).unwrap(), json!({"a": 3}));
        assert_eq!(edited("a.b=x=y", json!({})).unwrap(), json!({"a": {"b": "x=y"}}));
    }

    #[test]
    fn a_version_that_looks_like_a_number_is_looked_for_as_it_was_written() {
        let edit: Edit = "spec.version=1.30".parse().unwrap();
        assert_eq!(edit.new_values(&json!({"spec": {"version": "1.29"}})), ["1.30"]);
    }

    #[test]
    fn a_path_reaches_into_lists() {
        for path in [r"a[0].b\.c", r".a.0.b\.c"] {
            assert_eq!(edited(&format!("{path}=1"), json!({"a": [{}]})).unwrap(), json!({"a": [{"b.c": 1}]}));
        }
    }

    #[test]
    fn a_path_that_does_not_fit_is_an_error() {
        for edit in ["a[1]=1", "a.b=1", "a[x]=1", "a..b=1", "a", "a[0].b=1"] {
            assert!(edited(edit, json!({"a": [1]})).is_err(), "{edit}");
        }
    }
}
