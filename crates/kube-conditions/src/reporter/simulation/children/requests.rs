//! How the model's API server answers the operator.

use super::{
    author::FROZEN,
    cluster::{CONFIG_MAPS, Cluster, PARENTS},
    fields,
};
use crate::{
    reporter::simulation::chance::refusal,
    store::{api::Request, merge},
};
use http::Method;
use serde_json::{Value, json};

pub(super) const MANAGER: &str = "model";

/// What the mutating webhook does to a ConfigMap that is created.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Webhook {
    Absent,
    AddsKey,
    /// It overrules the manifest of the immutable child, so making that again never helps.
    ChangesValue,
}

pub(super) fn query<'a>(request: &'a Request, key: &str) -> Option<&'a str> {
    request.uri().query()?.split('&').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))
}

impl Cluster {
    /// `parent` is the one whose pass sent the request.
    pub(super) fn answer(
        &mut self,
        request: &Request,
        parent: &str,
        webhook: Webhook,
    ) -> kube::Result<Value> {
        self.requests += 1;
        let path = request.uri().path().trim_end_matches("/status");
        let body: Value = serde_json::from_slice(request.body()).unwrap_or_default();
        let (kind, name) = match path.split_once("/parents/").or(path.split_once("/configmaps/")) {
            Some((_, name)) if path.contains("/parents/") => (PARENTS, name),
            Some((_, name)) => (CONFIG_MAPS, name),
            None if path.ends_with("/events") => return Ok(body),
            // The library creates only as a dry run, which shows that the name is taken.
            None if request.method() == Method::POST => return Err(refusal(409, "")),
            None => {
                let items = if query(request, "fieldSelector").is_some() {
                    Vec::new()
                } else {
                    self.all(CONFIG_MAPS)
                };
                return Ok(
                    json!({"metadata": {"resourceVersion": self.version.to_string()}, "items": items}),
                );
            }
        };
        let is_apply =
            request.headers().get("content-type").is_some_and(|it| it == "application/apply-patch+yaml");
        let is_dry_run = query(request, "dryRun").is_some();
        if kind == CONFIG_MAPS && is_apply && !is_dry_run {
            self.judge.apply_sent(parent, name);
        }
        let old = self.get(kind, name).unwrap_or_default();
        let required =
            if request.method() == Method::DELETE { &body["preconditions"] } else { &body["metadata"] };
        let differs = |key| required.get(key).is_some_and(|wanted| *wanted != old["metadata"][key]);
        if old.is_null() && !is_apply {
            return Err(refusal(404, name));
        }
        if differs("uid") || (differs("resourceVersion") && !old.is_null()) {
            return Err(refusal(409, name));
        }
        let new = match *request.method() {
            Method::GET => return Ok(old),
            Method::DELETE => {
                self.judge.changed(parent, &old, &Value::Null);
                return Ok(self.delete(kind, old, None));
            }
            _ if is_apply && old.is_null() => webhook.admit(fields::apply(&old, &body, MANAGER)),
            _ if is_apply => fields::apply(&old, &body, MANAGER),
            _ => {
                let mut new = old.clone();
                merge::apply(new.as_object_mut().unwrap(), body.as_object().unwrap());
                new
            }
        };
        validate(&old, &new)?;
        if is_dry_run {
            return Ok(new);
        }
        let new = self.put(kind, new);
        if kind == CONFIG_MAPS && new != old {
            self.judge.changed(parent, &old, &new);
        }
        Ok(new)
    }
}

impl Webhook {
    fn admit(self, mut new: Value) -> Value {
        match self {
            Self::AddsKey => new["data"]["default"] = "".into(),
            Self::ChangesValue if new["metadata"]["name"] == FROZEN => {
                new["data"]["value"] = "overruled".into()
            }
            Self::ChangesValue | Self::Absent => {}
        }
        new
    }
}

fn validate(old: &Value, new: &Value) -> kube::Result<()> {
    let (field, message) = if !new["metadata"]["ownerReferences"][1].is_null() {
        ("metadata.ownerReferences", "Only one reference can have Controller set to true")
    } else if old["immutable"] == true && old["data"] != new["data"] {
        ("data", "Forbidden: field is immutable when `immutable` is set")
    } else {
        return Ok(());
    };
    let status = json!({"code": 422, "message": message, "details": {"causes": [{"field": field, "message": message}]}});
    Err(kube::Error::Api(serde_json::from_value(status).unwrap()))
}
