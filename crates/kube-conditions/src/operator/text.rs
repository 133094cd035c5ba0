//! Copying an object's JSON out of a watch event, so that it can be parsed more than once.

use serde::{
    Deserializer,
    de::{DeserializeSeed, Error, IgnoredAny, MapAccess, Visitor},
};
use serde_json::value::RawValue;
use std::fmt;

/// The managed fields are most of a small object, and cost more to parse than all the rest.
///
/// This takes a value of any depth, since serde_json has no limit on what it only skips or copies.
pub(super) fn without_managed_fields<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    let mut json = Vec::with_capacity(2048);
    CopyFields { json: &mut json, is_metadata: false }.deserialize(from)?;
    String::from_utf8(json).map_err(D::Error::custom)
}

/// Appends a JSON object to `json`: the whole one, or its `metadata`.
struct CopyFields<'a> {
    json: &'a mut Vec<u8>,
    is_metadata: bool,
}

impl<'de> DeserializeSeed<'de> for CopyFields<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        from.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for CopyFields<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let Self { json, is_metadata } = self;
        json.push(b'{');
        while let Some(key) = map.next_key::<String>()? {
            if is_metadata && key == "managedFields" {
                map.next_value::<IgnoredAny>()?;
                continue;
            }
            serde_json::to_writer(&mut *json, &key).map_err(A::Error::custom)?;
            json.push(b':');
            if !is_metadata && key == "metadata" {
                map.next_value_seed(CopyFields { json, is_metadata: true })?;
            } else {
                json.extend(map.next_value::<Box<RawValue>>()?.get().as_bytes());
            }
            json.push(b',');
        }
        json.pop_if(|last| *last == b',');
        json.push(b'}');
        Ok(())
    }
}
