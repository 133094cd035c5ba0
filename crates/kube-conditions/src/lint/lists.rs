//! Finding an object's lists of conditions: its own, and those in the entries of a list such as `status.parents`.

use crate::health::ObjectView;
use crate::health::json::{Json, Type};

/// One list of conditions.
pub(super) struct ConditionList<'a> {
    pub(super) conditions: Json<'a>,
    /// `None` for `status.conditions`.
    pub(super) entry: Option<EntryName>,
}

/// Which entry of which list holds the conditions, such as `listeners[https]`.
pub(super) struct EntryName {
    text: String,
    /// False if it is known only by its index, which another entry may have in the next version.
    pub(super) is_keyed: bool,
    /// Its conditions are about this object, as in a route's `parents`. Other entries may copy another object's status.
    is_about_object: bool,
}

impl ConditionList<'_> {
    /// What findings call the condition of this type.
    pub(super) fn subject(&self, type_: &str) -> String {
        match (&self.entry, type_) {
            (None, _) => type_.to_owned(),
            (Some(entry), "") => format!("a condition of {}", entry.text),
            (Some(entry), _) => format!("{type_} of {}", entry.text),
        }
    }
}

pub(super) fn all<'a>(object: &'a ObjectView<'_>) -> impl Iterator<Item = ConditionList<'a>> {
    let own = ConditionList { conditions: object.status().get("conditions"), entry: None };
    let nested = object.status().members().flat_map(|list| {
        let entries =
            list.items().enumerate().filter(|(_, entry)| entry.get("conditions").type_() == Type::Array);
        entries.map(move |(index, entry)| {
            let key = key_of(entry);
            let is_keyed = !key.is_empty();
            let text = format!("{}[{}]", list.key(), if is_keyed { key } else { index.to_string() });
            let is_about_object = list.key() == "listeners" || !entry.get("controllerName").is_nothing();
            ConditionList {
                conditions: entry.get("conditions"),
                entry: Some(EntryName { text, is_keyed, is_about_object }),
            }
        })
    });
    [own].into_iter().chain(nested)
}

/// The lists whose `observedGeneration`s refer to this object.
pub(super) fn about_object<'a>(object: &'a ObjectView<'_>) -> impl Iterator<Item = ConditionList<'a>> {
    all(object).filter(|list| list.entry.as_ref().is_none_or(|entry| entry.is_about_object))
}

/// An entry's name or reference, and its controller.
fn key_of(entry: Json<'_>) -> String {
    let named = entry.members().find(|field| field.key().ends_with("Ref")).unwrap_or(entry);
    let parts = named.pick(["kind", "namespace", "name", "sectionName", "port"]);
    let mut key =
        Vec::from_iter(parts.iter().filter(|it| !it.is_nothing()).map(|it| it.as_str().unwrap_or(it.text())))
            .join("/");
    if !key.is_empty()
        && let Some(controller) = entry.get("controllerName").as_str()
    {
        key = format!("{key}, {controller}");
    }
    key
}
