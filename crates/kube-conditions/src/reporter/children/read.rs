//! Reading children and dependencies.

use super::{
    ChildOptions, ChildSummary, ObjectName,
    address::{Address, kind_id},
    manifest, refusal,
};
use crate::{
    health::{Health, ObjectView},
    policy::Failure,
    reporter::{Pass, ReportedKind},
    store::{
        api, lock,
        retry::{RetryBudget, Setback},
    },
};
use kube::{
    Resource,
    api::{GetParams, ListParams, ObjectMeta},
    core::request,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;
use std::{
    collections::BTreeSet,
    sync::{Arc, MutexGuard},
};

/// An object of any kind, of which only the metadata is read.
#[derive(Deserialize)]
pub(super) struct Metadata {
    pub(super) metadata: ObjectMeta,
}

/// One page of a list.
#[derive(Deserialize)]
pub(super) struct Page<T> {
    pub(super) metadata: kube::core::ListMeta,
    pub(super) items: Option<Vec<T>>,
}

/// What the server has at an address.
pub(super) enum Live {
    Present {
        meta: Box<ObjectMeta>,
        text: Arc<str>,
    },
    Absent,
    /// We may not look.
    Forbidden,
}

impl<K: ReportedKind> Pass<K> {
    /// Reads an object as it lives: a child, to set conditions from it, or a dependency that is optional.
    ///
    /// A child that this pass has applied, or that refused its apply, costs no request. Anything
    /// else needs `get`, and is a dependency from then on, as with [`require`](Self::require).
    pub async fn get<C>(&self, name: impl Into<ObjectName>) -> Result<Option<C>, Failure>
    where
        C: Resource<DynamicType = (), Scope: 'static> + Serialize + DeserializeOwned + Clone + 'static,
    {
        let read = async {
            let address = Address::named::<C>(name.into(), &(), &self.object.target)?;
            let text = self.read_dependency::<C>(&address, |_| true).await?;
            text.map(|text| parse(&address, &text)).transpose()
        };
        self.note_failure(read.await)
    }

    /// The objects of a kind that the parent controls, by name, whoever made them. Needs `list` and `get`.
    ///
    /// It is for children that outlive the pass that applied them, such as a Job for each generation.
    pub async fn children<C>(&self) -> Result<Vec<C>, Failure>
    where
        C: Resource<DynamicType = (), Scope: 'static> + Serialize + DeserializeOwned + Clone + 'static,
    {
        let controlled =
            self.note_failure(self.controlled::<C>().await)?.into_iter().map(|it| (it.name, it.namespace));
        let mut names = BTreeSet::from_iter(controlled);
        let kind = kind_id(&C::group(&()), &C::plural(&()));
        let applied = self.summary().applied.clone().into_iter().filter(|(its_kind, _)| *its_kind == kind);
        names.extend(applied.map(|(_, it)| (it.name, it.namespace)));
        let mut children = Vec::new();
        for (name, namespace) in names {
            let child = self.get::<C>(ObjectName { namespace, name }).await?;
            children
                .extend(child.filter(|child| manifest::is_controlled_by(child.meta(), &self.object.target)));
        }
        Ok(children)
    }

    /// Reads an object that the parent depends on and doesn't own. Needs `get`.
    ///
    /// While it is missing, `?` ends the pass as waiting, with the reason `DependencyMissing`. A
    /// Secret's values are redacted from then on. A pass comes as soon as the object does: under
    /// a `Controller` of your own, give that [`dependents`](crate::StatusReporter::dependents).
    pub async fn require<C>(&self, name: impl Into<ObjectName>) -> Result<C, Failure>
    where
        C: Resource<DynamicType = (), Scope: 'static> + Serialize + DeserializeOwned + Clone + 'static,
    {
        self.note_failure(self.require_unless(name.into(), |_| None).await)
    }

    /// As [`require`](Self::require), and the pass also waits, with `DependencyNotReady`, until the object is `Healthy`.
    ///
    /// That is never terminal, since the cure is over there.
    pub async fn require_healthy<C>(&self, name: impl Into<ObjectName>) -> Result<C, Failure>
    where
        C: Resource<DynamicType = (), Scope: 'static> + Serialize + DeserializeOwned + Clone + 'static,
    {
        let complaint = |text: &str| {
            let verdict = self.object.context.health_rules.verdict(&ObjectView::parse(text).ok()?);
            (verdict.health() != Health::Healthy).then(|| super::health::words_of(&verdict).to_owned())
        };
        self.note_failure(self.require_unless(name.into(), complaint).await)
    }

    async fn require_unless<C>(
        &self,
        name: ObjectName,
        complaint: impl Fn(&str) -> Option<String>,
    ) -> Result<C, Failure>
    where
        C: Resource<DynamicType = (), Scope: 'static> + Serialize + DeserializeOwned + Clone + 'static,
    {
        let address = Address::named::<C>(name, &(), &self.object.target)?;
        let text = self.read_dependency::<C>(&address, |text| complaint(text).is_none()).await?;
        let named = || address.seen_from(&self.object.target);
        let text =
            text.ok_or_else(|| Failure::waiting("DependencyMissing", format!("{} doesn't exist", named())))?;
        match complaint(&text) {
            Some(complaint) => {
                Err(Failure::waiting("DependencyNotReady", format!("{}: {complaint}", named())))
            }
            None => parse(&address, &text),
        }
    }

    /// The author's store may lag behind the event that woke us. So the pass never waits on its
    /// word: its copy is taken only if there is one, it is no older than that event, and it `will_do`.
    async fn read_dependency<C>(
        &self,
        address: &Address,
        will_do: impl Fn(&str) -> bool,
    ) -> Result<Option<Arc<str>>, Failure>
    where
        C: Resource<DynamicType = ()> + Serialize + Clone + 'static,
    {
        if let Some(seen) = self.summary().seen.get(&address.place) {
            return Ok(seen.clone());
        }
        let options = &ChildOptions::new();
        let read = async || {
            Box::pin(self.read(address, options))
                .await
                .map_err(|error| refusal::of_dependency(address, error))
        };
        let is_watched = self.subscribe(address).await.is_some();
        let stored = self.stored::<C>(address, options).flatten();
        let stored = stored.filter(|it| {
            manifest::version_number(it.meta()) >= self.object.context.named.last_mapped(address.place)
        });
        let stored = stored.and_then(|it| serde_json::to_string(&*it).ok());
        let text = match (
            is_watched,
            self.object.context.named.known(address.place),
            stored.filter(|text| will_do(text)),
        ) {
            (true, Some(known), _) => known.json,
            (true, None, _) => {
                let request = self.begin_request(address);
                read().await.inspect(|text| request.read(text.as_ref()))?
            }
            (false, _, Some(stored)) => Some(stored.into()),
            (false, _, None) => read().await?,
        };
        self.see(address, text.clone());
        Ok(text)
    }

    /// Notes what is at an address, for the rest of this pass. A Secret's values are redacted, whoever put them there.
    pub(super) fn see(&self, address: &Address, text: Option<Arc<str>>) {
        let mut summary = self.summary();
        if let Some(secret) =
            text.as_ref().filter(|_| address.is_secret()).and_then(|text| serde_json::from_str(text).ok())
        {
            summary.secrets.extend(manifest::secrets(&secret));
        }
        summary.seen.insert(address.place, text);
    }

    /// What the author's store has at an address. `None`: there is no store for it.
    pub(super) fn stored<C>(&self, address: &Address, options: &ChildOptions) -> Option<Option<Arc<C>>>
    where
        C: Resource<DynamicType = ()> + Clone + 'static,
    {
        let stored = self.reporter.0.child_stores.get(address.namespace.as_deref(), &address.name);
        stored.filter(|_| options.remote.is_none())
    }

    /// Asks the server. An operator that only watches its children has `list` and no `get`, which does as well.
    pub(super) async fn read(
        &self,
        address: &Address,
        options: &ChildOptions,
    ) -> kube::Result<Option<Arc<str>>> {
        // A proxy, or a server that is starting, answers 404 too, but doesn't name the object. So does
        // one that lacks the kind. That answer is taken at once only where nothing lasting follows from it.
        let matters = self.start.deleting || self.object.context.named.is_named(address.place);
        let mut retry = RetryBudget::brief(&*self.object.context.backend.clock);
        let forbidden = loop {
            match self.send(address.request().get(&address.name, &GetParams::default()), options).await {
                Ok(text) => return Ok(Some(text.into())),
                Err(kube::Error::Api(status)) if status.code == 404 => {
                    if api::is_about(&status, &address.name) || !matters || !retry.wait(Setback::Outage).await
                    {
                        return Ok(None);
                    }
                }
                Err(kube::Error::Api(status)) if status.code == 403 => break kube::Error::Api(status),
                Err(error) => return Err(error),
            }
        };
        let by_name = ListParams::default().fields(&format!("metadata.name={}", address.name));
        let Ok(list) = self.send(address.request().list(&by_name), options).await else {
            return Err(forbidden);
        };
        let page: Page<Box<RawValue>> = serde_json::from_str(&list).map_err(kube::Error::SerdeError)?;
        Ok(page.items.into_iter().flatten().next().map(|item| with_type(item.get(), address).into()))
    }

    pub(super) async fn read_if_allowed(
        &self,
        address: &Address,
        options: &ChildOptions,
    ) -> Result<Live, Failure> {
        match self.read(address, options).await {
            Ok(Some(text)) => {
                Ok(Live::Present { meta: parse::<Metadata>(address, &text)?.metadata.into(), text })
            }
            Ok(None) => Ok(Live::Absent),
            Err(kube::Error::Api(status)) if status.code == 403 => Ok(Live::Forbidden),
            Err(error) => Err(refusal::failure(address, "read", error)),
        }
    }

    /// Each request about a child is safe to repeat, and one lost reply must not make `Synced` False.
    pub(super) async fn send(
        &self,
        request: Result<api::Request, request::Error>,
        options: &ChildOptions,
    ) -> kube::Result<String> {
        let backend = &self.object.context.backend;
        let api = options.remote.as_ref().map_or(&*backend.api, |remote| remote.api());
        api.send_idempotent(request, &*backend.clock).await
    }

    pub(super) fn summary(&self) -> MutexGuard<'_, ChildSummary> {
        lock(&self.children)
    }
}

/// The items of a built-in kind's list don't say what they are.
fn with_type(item: &str, address: &Address) -> String {
    let Ok(serde_json::Value::Object(mut fields)) = serde_json::from_str(item) else { return item.into() };
    fields.insert("apiVersion".into(), address.resource.api_version.as_str().into());
    fields.insert("kind".into(), address.resource.kind.as_str().into());
    serde_json::Value::Object(fields).to_string()
}

pub(super) fn parse<T: DeserializeOwned>(address: &Address, text: &str) -> Result<T, Failure> {
    serde_json::from_str(text).map_err(|error| {
        Failure::retryable("ChildUnavailable", format!("{address} doesn't fit its Rust type: {error}"))
    })
}
