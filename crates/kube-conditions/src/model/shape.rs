//! How one condition is held in memory, and read and written, so that nothing of it is ever lost.

use super::{ConditionStatus, lenient::AnyShape};
use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::MapAccess};
use serde_json::{Map, Value};

/// An entry is kept as JSON unless it has exactly the usual fields.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub(super) enum Shape {
    Regular(Regular),
    Odd(Value),
}

/// The fields of `metav1.Condition`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Regular {
    #[serde(rename = "type")]
    pub(super) type_: String,
    #[serde(serialize_with = "status_text")]
    pub(super) status: ConditionStatus,
    pub(super) reason: String,
    pub(super) message: String,
    pub(super) last_transition_time: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) observed_generation: Option<i64>,
}

fn status_text<S: Serializer>(status: &ConditionStatus, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(status.as_str())
}

/// A time that is written back in the very spelling that it was read in.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub(super) enum Time {
    /// Whole seconds in UTC, as nearly all are.
    Usual(Timestamp),
    Text(Box<str>),
}

impl Time {
    pub(super) fn at(time: Timestamp) -> Self {
        Self::Usual(Timestamp::from_second(time.as_second()).unwrap_or(time))
    }

    pub(super) fn parse(text: &str) -> Self {
        // A leap second would come back as :59.
        let is_usual = matches!(
            text.as_bytes(),
            [_, _, _, _, b'-', _, _, b'-', _, _, b'T', _, _, b':', _, _, b':', b'0'..=b'5', _, b'Z']
        );
        match text.parse() {
            Ok(time) if is_usual => Self::Usual(time),
            _ => Self::Text(text.into()),
        }
    }

    pub(super) fn timestamp(&self) -> Option<Timestamp> {
        match self {
            Self::Usual(time) => Some(*time),
            Self::Text(text) => text.parse().ok(),
        }
    }
}

/// In the order of [`KEYS`].
#[derive(Deserialize)]
#[serde(field_identifier, rename_all = "camelCase")]
enum Key {
    Type,
    Status,
    Reason,
    Message,
    LastTransitionTime,
    ObservedGeneration,
    Other(String),
}

const KEYS: [&str; 6] = ["type", "status", "reason", "message", "lastTransitionTime", "observedGeneration"];

impl AnyShape for Shape {
    fn from_other(value: Value) -> Self {
        Self::Odd(value)
    }

    fn from_map<'de, A: MapAccess<'de>>(mut map: A) -> Result<Self, A::Error> {
        let (mut usual, mut fields) = ([const { None }; KEYS.len()], Map::new());
        while let Some((key, value)) = map.next_entry()? {
            let index = match key {
                Key::Type => 0,
                Key::Status => 1,
                Key::Reason => 2,
                Key::Message => 3,
                Key::LastTransitionTime => 4,
                Key::ObservedGeneration => 5,
                Key::Other(key) => {
                    fields.insert(key, value);
                    continue;
                }
            };
            usual[index] = Some(value);
        }
        if fields.is_empty()
            && let Some(regular) = take_regular(&mut usual)
        {
            return Ok(Self::Regular(regular));
        }
        fields.extend(KEYS.into_iter().zip(usual).filter_map(|(key, value)| Some((key.to_owned(), value?))));
        Ok(Self::Odd(fields.into()))
    }
}

/// Leaves `fields` as they are unless they make a regular entry.
fn take_regular(fields: &mut [Option<Value>; KEYS.len()]) -> Option<Regular> {
    use {Value::String as Text, std::mem::take};

    let [
        Some(Text(type_)),
        Some(Text(status)),
        Some(Text(reason)),
        Some(Text(message)),
        Some(Text(time)),
        generation,
    ] = fields
    else {
        return None;
    };
    let status = Some(ConditionStatus::read(status)).filter(|read| read.as_str() == status)?;
    let observed_generation = match generation {
        Some(generation) => Some(generation.as_i64()?),
        None => None,
    };
    let last_transition_time = Time::parse(time);
    Some(Regular {
        type_: take(type_),
        status,
        reason: take(reason),
        message: take(message),
        last_transition_time,
        observed_generation,
    })
}

impl<'de> Deserialize<'de> for Shape {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::read(from)
    }
}
