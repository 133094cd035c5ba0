//! Reading objects once: by name, or page by page.

use std::{collections::BTreeMap, rc::Rc};

use anyhow::{Result, bail};
use futures::{StreamExt, future::try_join_all, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use kube::{
    api::{GetParams, ListParams},
    core::Request,
};
use kube_conditions::health::ObjectView;
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};
use tokio::task::spawn_local;

use super::{Cluster, MAX_REQUESTS, RequestError, Resource, discovery::api_root, metadata};
use crate::{item::Item, json::with_type, terminal};

const PAGE_SIZE: u32 = 500;

/// Some objects of one kind.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Query {
    pub(crate) resource: Rc<Resource>,
    /// `None` is every namespace, or a kind that has none.
    pub(crate) namespace: Option<String>,
    /// With none, all that the selectors match.
    pub(crate) names: Vec<String>,
    pub(crate) labels: Option<String>,
    pub(crate) fields: Option<String>,
    /// Whether the kind came with a category, or with all kinds, and was not named itself.
    pub(crate) is_implied: bool,
    /// Whether plain data, such as a ConfigMap, is wanted whole and not as metadata. A Secret never comes whole.
    pub(crate) needs_content: bool,
}

impl Query {
    pub(crate) fn all(resource: &Rc<Resource>, namespace: Option<&str>) -> Self {
        let namespace = namespace.filter(|_| resource.namespaced).map(str::to_owned);
        Self {
            resource: resource.clone(),
            namespace,
            names: Vec::new(),
            labels: None,
            fields: None,
            is_implied: false,
            needs_content: false,
        }
    }

    /// Narrows it to the objects whose `field` has `value`.
    pub(crate) fn with_field(mut self, field: &str, value: &str) -> Self {
        let term = format!("{field}={}", value.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\="));
        self.fields = Some(self.fields.map_or(term.clone(), |fields| format!("{fields},{term}")));
        self
    }

    /// The field selector. A single name goes in it, which a role with `resourceNames` requires.
    pub(super) fn field_selector(&self) -> Option<String> {
        match &self.names[..] {
            [name] => self.clone().with_field("metadata.name", name).fields,
            _ => self.fields.clone(),
        }
    }

    pub(super) fn covers(&self, item: &Item) -> bool {
        self.names.is_empty() || self.names.iter().any(|name| item.object.name() == Some(name))
    }

    pub(super) fn request(&self) -> Request {
        let scope = self.namespace.as_ref().map(|name| format!("/namespaces/{name}")).unwrap_or_default();
        Request::new(format!("{}{scope}/{}", api_root(&self.resource.api_version()), self.resource.plural))
    }

    pub(super) fn attempt(&self, verb: &str, name: Option<&str>) -> String {
        let name = name.map(|name| format!(" \"{name}\"")).unwrap_or_default();
        format!("{verb} {}{name}{}", self.resource, self.scope())
    }

    /// ` in namespace shop`, or the like.
    pub(crate) fn scope(&self) -> String {
        match &self.namespace {
            Some(namespace) => format!(" in namespace {namespace}"),
            None if self.resource.namespaced => " in all namespaces".to_owned(),
            None => String::new(),
        }
    }
}

#[derive(Default)]
pub(super) struct Page {
    pub(super) items: Vec<Item>,
    pub(super) version: Option<String>,
    next: Option<String>,
}

#[derive(Deserialize)]
struct List {
    #[serde(default)]
    metadata: ListMeta,
    items: Option<Vec<Box<RawValue>>>,
}

impl Cluster {
    /// Passes on the objects of `queries` in order, while the first pages of the next few are under way.
    ///
    /// What can't be read doesn't stop the rest: a kind is a warning, and a named object an error at the end.
    pub(crate) async fn read(
        self: &Rc<Self>,
        queries: &[Query],
        take: impl FnMut(&Query, Item) -> Result<()>,
    ) -> Result<()> {
        if !self.read_permitted(queries, take).await? && !queries.is_empty() {
            bail!(Skipped::ALL);
        }
        Ok(())
    }

    /// As [`read`](Self::read), but it is no error if every kind is refused. Says whether any was read.
    pub(crate) async fn read_permitted(
        self: &Rc<Self>,
        queries: &[Query],
        mut take: impl FnMut(&Query, Item) -> Result<()>,
    ) -> Result<bool> {
        let first_pages = stream::iter(queries).map(|query| {
            let (cluster, owned) = (self.clone(), query.clone());
            // As a task, a request gives its permit back even while nobody awaits it.
            let task = spawn_local(async move { cluster.first_page(&owned).await });
            async move { (query, task.await) }
        });
        let mut first_pages = first_pages.buffered(MAX_REQUESTS);
        let (mut skipped, mut missing, mut any_read) = (Skipped::default(), Vec::new(), false);
        while let Some((query, page)) = first_pages.next().await {
            let mut page = page?;
            loop {
                match page {
                    Ok(Page { items, next, .. }) => {
                        any_read = true;
                        if let ([name], []) = (&query.names[..], &items[..]) {
                            missing.push(format!("{} \"{name}\" not found{}", query.resource, query.scope()));
                        }
                        items.into_iter().try_for_each(|item| take(query, item))?;
                        let Some(token) = next else { break };
                        page = self.page(query, Some(token)).await;
                    }
                    Err(error) if !error.concerns_one_kind() || queries.len() == 1 => {
                        return Err(error.into());
                    }
                    Err(error) if query.names.is_empty() => break skipped.add(query, error),
                    Err(error) => break missing.push(error.to_string()),
                }
            }
        }
        skipped.warn();
        if let Some(last) = missing.pop() {
            missing.into_iter().for_each(terminal::error);
            bail!(last);
        }
        Ok(any_read)
    }

    pub(super) async fn first_page(&self, query: &Query) -> Result<Page, RequestError> {
        if query.names.is_empty() {
            return self.page(query, None).await;
        }
        match self.get_each(query).await {
            // A user may be allowed to list and not to get.
            Err(error) if error.code() == Some(403) => self.list(query).await.or(Err(error)),
            other => other,
        }
    }

    /// Those of the named objects that exist.
    pub(super) async fn get_each(&self, query: &Query) -> Result<Page, RequestError> {
        let gets = query.names.iter().map(async |name| {
            let get = if query.is_for_metadata() { Request::get_metadata } else { Request::get };
            let request = get(&query.request(), name, &GetParams::default());
            match self.send::<Box<RawValue>>(query.attempt("get", Some(name)), request).await {
                Err(error) if error.code() == Some(404) => Ok(None),
                found => found.map(Some),
            }
        });
        let found: Vec<_> = try_join_all(gets).await?.into_iter().flatten().collect();
        Ok(Page { items: self.items(query, &found).await, ..Page::default() })
    }

    /// All pages as one.
    pub(super) async fn list(&self, query: &Query) -> Result<Page, RequestError> {
        let mut all = self.page(query, None).await?;
        while let Some(token) = all.next.take() {
            let page = self.page(query, Some(token)).await?;
            all.items.extend(page.items);
            all.next = page.next;
        }
        Ok(all)
    }

    async fn page(&self, query: &Query, continue_token: Option<String>) -> Result<Page, RequestError> {
        let list = async |continue_token| {
            let mut params = ListParams::default().limit(PAGE_SIZE);
            (params.label_selector, params.field_selector) = (query.labels.clone(), query.field_selector());
            params.continue_token = continue_token;
            let list = if query.is_for_metadata() { Request::list_metadata } else { Request::list };
            self.send::<List>(query.attempt("list", None), list(&query.request(), &params)).await
        };
        let List { metadata, items } = match list(continue_token).await {
            // If the pages are read too slowly, the list's revision expires. The 410 has a token that continues the
            // list at a newer one.
            Err(error) => match error.status().and_then(|status| status.metadata.as_ref()?.continue_.clone())
            {
                Some(token) if error.code() == Some(410) => list(Some(token)).await?,
                _ => return Err(error),
            },
            Ok(list) => list,
        };
        Ok(Page {
            items: self.items(query, &items.unwrap_or_default()).await,
            version: metadata.resource_version.filter(|version| !version.is_empty()),
            next: metadata.continue_.filter(|token| !token.is_empty()),
        })
    }

    pub(super) async fn items(&self, query: &Query, texts: &[Box<RawValue>]) -> Vec<Item> {
        if texts.is_empty() {
            return Vec::new();
        }
        let (resource, info) = (&query.resource, self.kind_info(&query.resource).await);
        let read = |text: &RawValue| {
            let metadata = query.is_for_metadata().then(|| metadata::untyped(text));
            let json =
                with_type(metadata.as_deref().unwrap_or(text.get()), &resource.api_version(), &resource.kind);
            let object = ObjectView::parse(&json).unwrap_or_else(|_| without_deep_fields(&json));
            Item::new(object, info.clone())
        };
        texts.iter().map(|text| read(text)).filter(|item| query.covers(item)).collect()
    }
}

/// An object that is nested past the reader's limit, without those fields of its spec, status or metadata
/// that are to blame. Only free-form data gets so deep, and no rule reads that.
fn without_deep_fields(json: &str) -> ObjectView<'static> {
    let members = |json| serde_json::from_str::<BTreeMap<String, &RawValue>>(json).unwrap_or_default();
    let fits = |value: &RawValue| ObjectView::parse(&format!(r#"{{"spec":{{"field":{value}}}}}"#)).is_ok();
    let pruned = members(json).into_iter().filter_map(|(key, value)| {
        let mut fields = members(value.get());
        fields.retain(|_, field| fits(field));
        Some((key, if fits(value) { value.to_owned() } else { to_raw_value(&fields).ok()? }))
    });
    ObjectView::of(&pruned.collect::<BTreeMap<_, _>>())
}

/// The kinds that couldn't be listed.
#[derive(Default)]
pub(crate) struct Skipped {
    forbidden: Vec<Query>,
    errors: Vec<RequestError>,
}

impl Skipped {
    pub(super) const ALL: &str =
        "none of these kinds could be listed: try one namespace with -n, or see `kubectl auth can-i --list`";

    pub(crate) fn add(&mut self, query: &Query, error: RequestError) {
        if error.code() == Some(403) { self.forbidden.push(query.clone()) } else { self.errors.push(error) }
    }

    /// Warns of those added since the last call, and says whether there were any.
    pub(crate) fn warn(&mut self) -> bool {
        let Self { forbidden, errors } = std::mem::take(self);
        errors.iter().for_each(terminal::warn);
        if !forbidden.is_empty() {
            let scope = forbidden.iter().map(Query::scope).max().unwrap_or_default();
            let mut kinds: Vec<_> = forbidden.iter().map(|query| query.resource.to_string()).collect();
            kinds.sort();
            terminal::warn(format_args!(
                "left out, since it is forbidden to list them{scope}: {}",
                kinds.join(", ")
            ));
        }
        !(forbidden.is_empty() && errors.is_empty())
    }
}
