//! What is waited for.

use std::str::FromStr;

use kube_conditions::health::{ConditionView, ObjectView};

use super::{jsonpath::PathGoal, parents};
use crate::terminal::{clean, parenthetical};

const MAX_LISTED_CONDITIONS: usize = 12;

#[derive(Clone)]
pub(super) enum Goal {
    Healthy,
    Condition { type_: String, status: String },
    Path(PathGoal),
    Create,
    Delete,
}

impl FromStr for Goal {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if let Some(path) = text.strip_prefix("jsonpath=") {
            return PathGoal::parse(path).map(Self::Path);
        }
        match text.split('=').collect::<Vec<_>>()[..] {
            [word] if word.eq_ignore_ascii_case("healthy") => Ok(Self::Healthy),
            [word] if word.eq_ignore_ascii_case("create") => Ok(Self::Create),
            [word] if word.eq_ignore_ascii_case("delete") => Ok(Self::Delete),
            ["condition", type_] if !type_.is_empty() => {
                Ok(Self::Condition { type_: type_.into(), status: "True".into() })
            }
            ["condition", type_, status] if !type_.is_empty() && !status.is_empty() => {
                Ok(Self::Condition { type_: type_.into(), status: status.into() })
            }
            _ => {
                Err("expected healthy, create, delete, condition=TYPE[=STATUS] or jsonpath={PATH}[=VALUE]"
                    .into())
            }
        }
    }
}

/// What `object` has in place of the condition, or `None` if it has it for its current generation.
/// A route has it when each of its parents says so.
pub(super) fn lacks(object: &ObjectView<'_>, type_: &str, status: &str) -> Option<String> {
    let answers = if find(object, type_).is_none() { parents::answers(object) } else { Vec::new() };
    if answers.is_empty() {
        return lacks_own(object, type_, status);
    }
    answers.iter().find_map(|(parent, answer)| match answer {
        Some(answer) => Some(format!("{} from its parent {parent}", lacks_own(answer, type_, status)?)),
        None => Some(format!("has no answer from its parent {parent} yet")),
    })
}

fn find<'a>(object: &'a ObjectView<'_>, type_: &str) -> Option<ConditionView<'a>> {
    object.condition(type_).or_else(|| object.conditions().find(|it| it.type_().eq_ignore_ascii_case(type_)))
}

fn lacks_own(object: &ObjectView<'_>, type_: &str, status: &str) -> Option<String> {
    let Some(condition) = find(object, type_) else {
        return Some(format!("has no condition {}{}", clean(type_), listing(object)));
    };
    let has = format!("has {}={}", clean(condition.type_()), clean(condition.status()));
    let seen = condition.observed_generation().filter(|own| *own != 0).or(object.observed_generation());
    match (seen, object.generation()) {
        (Some(seen), Some(current)) if seen < current => Some(format!(
            "{has} for generation {seen}, but the controller has not caught up with generation {current}"
        )),
        _ if condition.status().eq_ignore_ascii_case(status) => None,
        _ => Some(has + &parenthetical(condition.reason(), condition.message())),
    }
}

/// ` (it has Ready=True, Synced=False)`, or nothing.
pub(super) fn listing(object: &ObjectView<'_>) -> String {
    let conditions = object.conditions().take(MAX_LISTED_CONDITIONS);
    let conditions: Vec<_> =
        conditions.map(|it| format!("{}={}", clean(it.type_()), clean(it.status()))).collect();
    if conditions.is_empty() { String::new() } else { format!(" (it has {})", conditions.join(", ")) }
}
