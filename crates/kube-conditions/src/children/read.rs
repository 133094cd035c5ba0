//! Reading children and dependencies.

use super::{
    address::{Address, Collection, is_same_kind},
    live::LiveObject,
    options::ChildOptions,
    ownership::Ownership,
    pass::{Children, cached, is_up},
    refusal,
};
use crate::{
    cache::{Availability, Cached, KindWatch, Metadata, ObjectName, Page, controller, is_applied_by},
    policy::Failure,
    store::{
        api,
        retry::{RetryBudget, Setback},
    },
};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::{
    api::{GetParams, ListParams},
    core::{Selector, SelectorExt, request},
};
use serde_json::Value;
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

const PAGE_SIZE: u32 = 500;
const MAX_CONCURRENT_READS: usize = 8;

impl Children {
    /// The object's JSON, or `None` if there is none.
    async fn get(&self, address: &Address) -> Result<Option<Arc<str>>, Failure> {
        if let Some(seen) = self.summary().seen.get(address) {
            return Ok(seen.clone());
        }
        let options = &ChildOptions::new();
        let watch = self.subscribe(address, options).await;
        // Many parents may read one large Secret. The first asks the server, and the others then find it cached.
        let _turn = match &watch {
            Some(watch) if is_up(watch) && watch.get(&address.name) == Cached::Unknown => {
                Some(watch.turn_to_read(&address.name).await)
            }
            Some(_) | None => None,
        };
        let json = match cached(address, watch.as_deref()) {
            Cached::Present { json, .. } if !self.has_written_in_another_version(address) => Some(json),
            Cached::Absent if !self.has_written_in_another_version(address) => None,
            _ => {
                let read = self.read(address, watch.as_deref(), options).await;
                read.map_err(|error| refusal::of_dependency(address, error))?
            }
        };
        self.see(address, json.clone());
        Ok(json)
    }

    /// As `get`, but a stranger that has a child's name is not that child, so no condition may be set from it.
    pub(crate) async fn get_unless_refused(&self, address: &Address) -> Result<Option<Arc<str>>, Failure> {
        if self.summary().strangers.contains(address) {
            return Ok(None);
        }
        self.get(address).await
    }

    /// Each version of a kind has a watch of its own, which may not have shown that write yet.
    fn has_written_in_another_version(&self, address: &Address) -> bool {
        self.summary()
            .written_kinds
            .iter()
            .any(|kind| *kind != address.kind && is_same_kind(kind, &address.kind))
    }

    pub(crate) async fn require(&self, address: &Address) -> Result<Arc<str>, Failure> {
        self.get(address).await?.ok_or_else(|| {
            Failure::waiting(
                "DependencyMissing",
                format!("{} doesn't exist", address.seen_from(self.parent())),
            )
        })
    }

    /// The objects of a kind that the parent controls, by name.
    pub(crate) async fn controlled(
        &self,
        collection: &Collection,
    ) -> Result<Vec<(Address, Arc<str>)>, Failure> {
        let mut children = Vec::new();
        for name in self.candidates(collection).await?.into_keys() {
            let address = collection.address(name);
            let Some(json) = self.get(&address).await? else { continue };
            let live = LiveObject::parse(&address, json)?;
            if self.ownership(&address, &live, &ChildOptions::new()) == Ownership::Controlled {
                children.push((address, live.json));
            }
        }
        Ok(children)
    }

    /// The objects whose labels match, by name.
    ///
    /// The list only says where to look. Each is then read as any dependency is, so that its changes are heard.
    pub(crate) async fn selected(
        &self,
        collection: Collection,
        selector: &LabelSelector,
    ) -> Result<Vec<(Address, Arc<str>)>, Failure> {
        let selector = Selector::try_from(selector.clone())
            .map_err(|error| Failure::terminal("InvalidSelector", error.to_string()))?;
        let collection = Collection { labels: Some(selector.to_string()), ..collection };
        let watch = self.subscribe_to_all(&collection, Some(&selector)).await;
        let mut names = BTreeSet::new();
        self.list(&collection, &watch, |Metadata(meta)| names.extend([ObjectName::of(&meta)])).await?;
        let reads = names.into_iter().map(|name| self.get_if_selected(collection.address(name), &selector));
        let found: Vec<_> =
            stream::iter(Vec::from_iter(reads)).buffered(MAX_CONCURRENT_READS).try_collect().await?;
        Ok(found.into_iter().flatten().collect())
    }

    async fn get_if_selected(
        &self,
        address: Address,
        selector: &Selector,
    ) -> Result<Option<(Address, Arc<str>)>, Failure> {
        let Some(json) = self.get(&address).await? else { return Ok(None) };
        let Metadata(meta) = serde_json::from_str(&json)?;
        Ok(selector.matches(&meta.labels.unwrap_or_default()).then_some((address, json)))
    }

    /// What the parent may control, each with whether this operator seems to have applied it and it isn't being
    /// deleted. It may be out of date, so it only says where to look.
    pub(super) async fn candidates(
        &self,
        collection: &Collection,
    ) -> Result<BTreeMap<ObjectName, bool>, Failure> {
        let (watch, parent) = (self.subscribe_to_all(collection, None).await, self.parent());
        let mut found = BTreeMap::new();
        if is_up(&watch) {
            found.extend(
                watch
                    .all_controlled(&parent.uid)
                    .into_iter()
                    .map(|(name, it)| (name, it.is_applied_and_live)),
            );
        } else if watch.availability() != Availability::NotInstalled {
            let note = |Metadata(meta)| {
                if controller(&meta).is_some_and(|owner| owner.uid == parent.uid) {
                    let is_live = meta.deletion_timestamp.is_none();
                    found.insert(ObjectName::of(&meta), is_live && is_applied_by(&meta, self.manager()));
                }
            };
            self.list(collection, &watch, note).await?;
        }
        // The watch may not have shown what we have just applied.
        for (address, known) in &self.memory.lock().objects {
            if known.applied.is_some() && is_same_kind(&address.kind, &collection.kind) {
                found.entry(address.name.clone()).or_insert(true);
            }
        }
        found.retain(|name, _| parent.namespace.is_none() || name.namespace == parent.namespace);
        Ok(found)
    }

    /// Asks the server, page by page. A kind that isn't installed has no objects.
    async fn list(
        &self,
        collection: &Collection,
        watch: &KindWatch,
        mut each: impl FnMut(Metadata),
    ) -> Result<(), Failure> {
        let Collection { kind, namespace, labels } = collection;
        let mut params =
            ListParams { label_selector: labels.clone(), ..ListParams::default() }.limit(PAGE_SIZE);
        let role = if labels.is_some() { "Dependency" } else { "Child" };
        loop {
            let request = || api::collection(kind, namespace.as_deref()).list_metadata(&params);
            let reply = self.send_read(request, None, Some(watch), &ChildOptions::new()).await;
            let Some(json) = reply.map_err(|error| refusal::of_list(kind, role, error))? else {
                return Ok(());
            };
            let page: Page<Metadata> = serde_json::from_str(&json)?;
            page.items.into_iter().flatten().for_each(&mut each);
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(());
            }
        }
    }

    /// Asks the server, and tells the cache.
    pub(super) async fn read(
        &self,
        address: &Address,
        watch: Option<&KindWatch>,
        options: &ChildOptions,
    ) -> kube::Result<Option<Arc<str>>> {
        Box::pin(self.cache_reply(address, watch, self.send_get(address, watch, options))).await
    }

    /// Gives `None` if the object `name`, or the whole kind, doesn't exist.
    ///
    /// A proxy, or a server that is starting, answers 404 too. To believe that would prune live children.
    async fn send_read(
        &self,
        request: impl Fn() -> Result<api::Request, request::Error>,
        name: Option<&str>,
        watch: Option<&KindWatch>,
        options: &ChildOptions,
    ) -> kube::Result<Option<Arc<str>>> {
        let mut retry = RetryBudget::brief(&*self.parent().backend.clock);
        loop {
            let not_found = match self.send(request(), options).await {
                Err(kube::Error::Api(status)) if status.code == 404 => status,
                reply => return reply.map(Some),
            };
            let is_kind_missing = watch.is_some_and(|it| it.availability() == Availability::NotInstalled);
            if is_kind_missing || name.is_some_and(|name| api::is_about(&not_found, name)) {
                return Ok(None);
            }
            if !retry.wait(Setback::Outage).await {
                return match watch.is_some_and(is_up) {
                    true => {
                        Err(kube::Error::Service("the answer is 404, although the kind is installed".into()))
                    }
                    false => Ok(None),
                };
            }
        }
    }

    /// An operator that only watches its children has `list` and no `get`, which does as well.
    async fn send_get(
        &self,
        address: &Address,
        watch: Option<&KindWatch>,
        options: &ChildOptions,
    ) -> kube::Result<Option<Arc<str>>> {
        let name = &address.name.name;
        let request = || address.request().get(name, &GetParams::default());
        let forbidden = match self.send_read(request, Some(name), watch, options).await {
            Err(kube::Error::Api(status)) if status.code == 403 => kube::Error::Api(status),
            reply => return reply,
        };
        let by_name = ListParams::default().fields(&format!("metadata.name={name}"));
        let Ok(list) = self.send(address.request().list(&by_name), options).await else {
            return Err(forbidden);
        };
        let page: Page<Value> = serde_json::from_str(&list).map_err(kube::Error::SerdeError)?;
        let item = page.items.into_iter().flatten().find(|item| item["metadata"]["name"] == **name);
        Ok(item.map(|mut item| {
            // The items of a built-in kind's list don't say what they are.
            item["apiVersion"] = address.kind.api_version.as_str().into();
            item["kind"] = address.kind.kind.as_str().into();
            item.to_string().into()
        }))
    }
}
