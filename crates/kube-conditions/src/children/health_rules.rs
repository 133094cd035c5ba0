//! The author's own rules for the health of a kind.

use crate::health::{Health, ObjectView, Verdict};
use kube::Resource;
use serde::de::DeserializeOwned;

type Rule = Box<dyn Fn(&ObjectView<'_>) -> Option<Verdict> + Send + Sync>;

/// The closures that the builder's `health_rule` was given, each with its API group and kind.
#[derive(Default)]
pub(crate) struct HealthRules(Vec<(String, String, Rule)>);

impl HealthRules {
    pub(crate) fn add<C>(&mut self, rule: impl Fn(&C) -> Option<Verdict> + Send + Sync + 'static)
    where
        C: Resource<DynamicType = ()> + DeserializeOwned,
    {
        let on_json = move |object: &ObjectView<'_>| match serde_json::from_str(object.json()) {
            Ok(typed) => rule(&typed),
            Err(_) => Some(Verdict::custom(
                "custom",
                Health::Progressing,
                "Unreadable",
                "it doesn't fit the type of its health rule",
            )),
        };
        self.0.push((C::group(&()).into(), C::kind(&()).into(), Box::new(on_json)));
    }

    /// By the author's last rule for its kind that has an opinion, or else by ours. One that is being deleted is `Terminating`.
    pub(super) fn verdict(&self, object: &ObjectView<'_>) -> Verdict {
        let of_kind = self
            .0
            .iter()
            .rev()
            .filter(|(group, kind, _)| object.group() == group && object.kind() == Some(kind));
        let custom = of_kind.filter(|_| !object.is_deleting()).find_map(|(.., rule)| rule(object));
        custom.unwrap_or_else(|| object.health())
    }
}
