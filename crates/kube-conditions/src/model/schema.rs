//! The JSON schema of the library's part of status.

use super::{CommonStatus, ConditionType, Conditions, Polarity, names};
use crate::redact::message;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use std::borrow::Cow;

const TYPE_PATTERN: &str = r"^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$";
const REASON_PATTERN: &str = "^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$";

fn describe<T: ConditionType>() -> String {
    let mut text = String::from("The latest observations of the object's state.");
    for type_ in T::TYPES {
        let good = if type_.polarity() == Polarity::Positive { "True" } else { "False" };
        let gates = if type_.gates_ready() { ", and Ready needs that" } else { "" };
        let (name, rest) = (type_.name(), if type_.prefix { "*" } else { "" });
        text += format!("\n{name}{rest} ({good} is good{gates}). {}", type_.description).trim_end();
    }
    text
}

impl<T: ConditionType> JsonSchema for Conditions<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Conditions".into()
    }

    fn schema_id() -> Cow<'static, str> {
        std::any::type_name::<Self>().into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": describe::<T>(),
            "type": "array",
            "x-kubernetes-list-type": "map",
            "x-kubernetes-list-map-keys": ["type"],
            "items": {
                "type": "object",
                "required": ["type", "status", "reason", "message", "lastTransitionTime"],
                "properties": {
                    "type": {"description": "What the condition is about.", "type": "string", "maxLength": 316, "pattern": TYPE_PATTERN},
                    "status": {"description": "Whether it holds.", "type": "string", "enum": ["True", "False", "Unknown"]},
                    "reason": {"description": "Why, for programs.", "type": "string", "minLength": 1, "maxLength": 1024, "pattern": REASON_PATTERN},
                    "message": {"description": "Why, for people.", "type": "string", "maxLength": message::MAX_LIMIT},
                    "lastTransitionTime": {"description": "When the status last changed.", "type": "string", "format": "date-time"},
                    "observedGeneration": {"description": "The generation that it was evaluated for.", "type": "integer", "format": "int64", "minimum": 0},
                },
            },
        })
    }
}

impl<T: ConditionType> JsonSchema for CommonStatus<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "CommonStatus".into()
    }

    fn schema_id() -> Cow<'static, str> {
        std::any::type_name::<Self>().into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut conditions = Conditions::<T>::json_schema(generator);
        let standard = format!(
            "\nReady: the object is usable. True at the current generation: the last change is live.\
             \n{}: False while something fails.\
             \nReconciling: work is under way, or a failure may clear by itself.\
             \nStalled: somebody has to act.\
             \nPaused: the annotation {} holds all work.\
             \nAsyncOperation: False while a long operation runs.\
             \nLastAsyncOperation: how the last one ended.",
            T::SYNCED,
            names::PAUSED_ANNOTATION,
        );
        conditions.insert("description".into(), (describe::<T>() + &standard).into());
        json_schema!({
            "type": "object",
            // Helm takes an object with no status for ready, and waits for one that is behind.
            "default": {"observedGeneration": -1},
            "properties": {
                "observedGeneration": {"description": "The newest generation that the operator has reported on, or -1.", "type": "integer", "format": "int64", "default": -1},
                "conditions": conditions,
                "lastDoneGeneration": {"description": "The newest generation that was fully live.", "type": "integer", "format": "int64"},
                "lastHandledRetry": {"description": "The last value of the retry annotation that was acted on.", "type": "string"},
                "operation": {
                    "description": "The latest long operation.",
                    "type": "object",
                    "x-kubernetes-preserve-unknown-fields": true,
                    "properties": {
                        "uid": {"description": "The uid of the object that it was started for.", "type": "string"},
                        "name": {"description": "What it does.", "type": "string"},
                        "id": {"description": "Its idempotency key.", "type": "string"},
                        "generation": {"description": "The generation that it was started for.", "type": "integer", "format": "int64"},
                        "attempt": {"description": "Counts from 1.", "type": "integer", "format": "int64"},
                        "state": {"description": "Running, Succeeded or Failed.", "type": "string"},
                        "startedAt": {"description": "When this attempt began.", "type": "string", "format": "date-time"},
                        "checkpoint": {"description": "Where it resumes after an interruption.", "type": "string"},
                        "retryAt": {"description": "No new attempt begins before this time.", "type": "string", "format": "date-time"},
                    },
                },
            },
        })
    }
}
