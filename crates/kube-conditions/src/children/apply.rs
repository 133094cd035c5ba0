//! Getting one manifest applied.
//!
//! Each write is locked by the version that it was decided on. So no apply takes an object that has changed
//! hands, or puts back an owner reference that the garbage collector has just removed.

use super::{
    address::{Address, INVALID_CHILD},
    contest::{Contest, Move},
    decide::{ApplyStep, Updates, apply_step},
    fields,
    live::{LiveObject, parse, version_of},
    manifest::Manifest,
    memory::{Applied, RememberedObject},
    options::ChildOptions,
    ownership::{self, Holder},
    pass::{Children, POLL, ParentCheck, cached, is_up},
    refusal::{self, CHILD_NOT_OWNED},
    remove::Deletion,
    summary::{CHILD_CONTESTED, Complaint, Severity},
};
use crate::{
    cache::{Cached, KindWatch, is_applied_by},
    model::names::PARENT_ANNOTATION,
    policy::{Failure, FailureClass},
    store::api,
};
use kube::{
    Resource,
    api::{Patch, PatchParams},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use std::sync::Arc;

/// Each round follows a change of the child, by us or by somebody else, so a few are plenty.
const MAX_ROUNDS: usize = 10;
/// After this many conflicts, a child is taken to change all the time, as a workload's status does in a rollout.
const BUSY_AFTER_CONFLICTS: usize = 2;
/// No object that exists has this version, so an apply that is locked by it creates or gets a conflict.
const ABSENT: &str = "1";
const UNLOCKED: &str = "";

impl Children {
    /// Gives the child as the server has it afterwards, and lets its health count.
    pub(crate) async fn apply<C: Resource<Scope: 'static> + Serialize + DeserializeOwned>(
        &self,
        child: &C,
        kind: &C::DynamicType,
        options: &ChildOptions,
        updates: Updates,
    ) -> Result<C, Failure> {
        let applied = async {
            let address = Address::of(child, kind, self.parent())?;
            self.spare(&address);
            let manifest = Manifest::new(child, address, self.parent(), options)?;
            parse(&manifest.address, &self.apply_manifest(&manifest, options, updates).await?)
        };
        self.note_failure(applied.await).inspect_err(|failure| {
            self.summary().needs_retry |= failure.class() == FailureClass::Retryable;
        })
    }

    async fn apply_manifest(
        &self,
        manifest: &Manifest,
        options: &ChildOptions,
        updates: Updates,
    ) -> Result<Arc<str>, Failure> {
        let address = &manifest.address;
        self.ensure_not_paused()?;
        if self.state.is_deleting && !options.without_owner {
            let message = format!(
                "{address} is not applied: a child of an object that is being deleted would hold that up"
            );
            return Err(Failure::terminal(INVALID_CHILD, message));
        }
        let watch = self.subscribe(address, options).await;
        let mut apply = Apply {
            children: self,
            manifest,
            options,
            updates,
            watch: watch.as_deref(),
            is_taken_back: false,
            conflicts: 0,
        };
        let json = match cached(address, apply.watch) {
            Cached::Present { json, version } if apply.is_settled_at(&version.to_string()) => json,
            cached => {
                let applied = Box::pin(apply.run(cached)).await;
                apply.report_contest();
                applied?
            }
        };
        self.count_health(address, &json, options).await;
        Ok(json)
    }
}

/// One call of [`Children::apply`].
struct Apply<'a> {
    children: &'a Children,
    manifest: &'a Manifest,
    options: &'a ChildOptions,
    updates: Updates,
    watch: Option<&'a KindWatch>,
    is_taken_back: bool,
    conflicts: usize,
}

/// What an apply knows of the child at the start of a round, or that it has ended.
enum Round {
    /// The child is ours at this version, unless the write's lock says otherwise.
    Assume(String),
    Read,
    Decide(Option<Arc<str>>),
    Done(Arc<str>),
}

/// Why a write failed.
enum Setback {
    /// The child has changed, so the round begins again.
    Conflict,
    Refused(kube::Error),
    Failed(Failure),
}

impl From<kube::Error> for Setback {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if refusal::is_failed_precondition(&status) => Self::Conflict,
            error => Self::Refused(error),
        }
    }
}

impl From<Failure> for Setback {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl Apply<'_> {
    async fn run(&mut self, cached: Cached) -> Result<Arc<str>, Failure> {
        let address = &self.manifest.address;
        let mut round = match cached {
            Cached::Present { json, .. } => Round::Decide(Some(json)),
            Cached::Absent => Round::Decide(None),
            Cached::Unknown => self.likeliest_version().map_or(Round::Read, Round::Assume),
        };
        let mut rounds = 0;
        loop {
            rounds += 1;
            let (version, next) = match round {
                Round::Done(json) => return Ok(json),
                _ if rounds > MAX_ROUNDS => return Err(refusal::keeps_changing(address, "apply")),
                Round::Assume(version) => (version.clone(), self.write(&version).await),
                Round::Read => (String::new(), Ok(Round::Decide(self.read().await?))),
                Round::Decide(json) => {
                    let live = json.map(|json| LiveObject::parse(address, json)).transpose()?;
                    (live.as_ref().map_or(ABSENT, LiveObject::version).to_owned(), self.decide(live).await)
                }
            };
            round = match next {
                Ok(next) => next,
                Err(Setback::Conflict) => {
                    self.conflicts += 1;
                    Round::Decide(self.read().await?)
                }
                Err(Setback::Refused(error)) => self.look_into_refusal(&version, error).await?,
                Err(Setback::Failed(failure)) => return Err(failure),
            };
        }
    }

    /// Nothing is remembered of a child in another cluster, since its address doesn't say which.
    fn with_memory<T>(&self, change: impl FnOnce(&mut RememberedObject) -> T) -> T {
        match self.options.remote {
            Some(_) => change(&mut RememberedObject::default()),
            None => self.children.memory.with(&self.manifest.address, change),
        }
    }

    /// Whether this same manifest last returned this version, so that an apply would change nothing.
    fn is_unchanged_at(&self, version: &str) -> bool {
        self.with_memory(|known| known.version_after(self.manifest.hash) == Some(version))
    }

    fn is_settled_at(&self, version: &str) -> bool {
        self.is_unchanged_at(version) && !self.is_contested()
    }

    fn is_contested(&self) -> bool {
        self.with_memory(|known| {
            known.contest.take_if(|contest| contest.is_over(self.children.parent().now()));
            known.contest.is_some()
        })
    }

    /// The version to lock a write by without reading the child first, if one is likely to hold.
    fn likeliest_version(&self) -> Option<String> {
        let (address, parent) = (&self.manifest.address, self.children.parent());
        let watch = self.watch.filter(|watch| is_up(watch));
        let last = self.with_memory(|known| Some(known.applied.as_ref()?.version.to_string()));
        let may_skip_read =
            self.updates == Updates::Always && self.options.take_over.is_empty() && !self.is_contested();
        match (watch.and_then(|watch| watch.controlled(&address.name, &parent.uid)), last) {
            (Some(controlled), _) => {
                (may_skip_read && controlled.is_applied_and_live).then_some(controlled.version)
            }
            (None, Some(last)) => (may_skip_read && watch.is_none()).then_some(last),
            // Right for a new parent, and for a child that the watch would have shown as the parent's.
            (None, None) => {
                let seems_absent =
                    self.children.state.is_new || (watch.is_some() && !self.options.without_owner);
                seems_absent.then(|| ABSENT.into())
            }
        }
    }

    async fn read(&self) -> Result<Option<Arc<str>>, Failure> {
        let address = &self.manifest.address;
        let failed = |error| refusal::failure(address, "read", error);
        match self.children.read(address, self.watch, self.options).await {
            // With only `create` and `patch`, a dry run that changes nothing is a read.
            Err(kube::Error::Api(status)) if status.code == 403 => {
                match self.dry_run(&Patch::Merge(json!({}))).await {
                    Err(kube::Error::Api(missing)) if missing.code == 404 => Ok(None),
                    read => read.map(Some).map_err(|error| refusal::failure(address, "apply", error)),
                }
            }
            read => read.map_err(failed),
        }
    }

    async fn decide(&mut self, live: Option<LiveObject>) -> Result<Round, Setback> {
        let address = &self.manifest.address;
        let Some(live) = live else {
            return match self.contest_move(None) {
                Move::Hold => {
                    Err(Failure::retryable(CHILD_CONTESTED, format!("{address}: somebody keeps deleting it"))
                        .into())
                }
                Move::Apply | Move::Keep => self.write(ABSENT).await,
            };
        };
        let ownership = self.children.ownership(address, &live, self.options);
        match apply_step(&live, ownership, self.options, self.updates) {
            ApplyStep::Keep => Ok(Round::Done(live.json)),
            ApplyStep::Update
                if self.contest_move(Some(&live)) != Move::Apply || self.is_unchanged_at(live.version()) =>
            {
                Ok(Round::Done(live.json))
            }
            ApplyStep::Update if self.conflicts >= BUSY_AFTER_CONFLICTS && self.is_intact(&live).await? => {
                Ok(Round::Done(live.json))
            }
            ApplyStep::Update => self.write(&self.claim_fields(&live).await?).await,
            ApplyStep::TakeBack if self.contest_move(Some(&live)) == Move::Hold => Ok(Round::Done(live.json)),
            ApplyStep::TakeBack => {
                self.children.check_parent(ParentCheck::IsLive).await?;
                self.is_taken_back = true;
                Ok(Round::Decide(Some(self.patch(&Patch::Merge(self.manifest.take_back(&live.meta))).await?)))
            }
            ApplyStep::ShareIfEqual(_) if self.would_change_nothing(&live).await? => {
                Ok(Round::Done(live.json))
            }
            ApplyStep::ShareIfEqual(holder) | ApplyStep::Refuse(holder) => {
                Err(self.not_owned(&holder).into())
            }
            ApplyStep::AwaitDeletion => Err(refusal::being_deleted(address).into()),
        }
    }

    /// A new manifest is a user's wish, which is never paced.
    fn contest_move(&self, live: Option<&LiveObject>) -> Move {
        let (children, manifest) = (self.children, self.manifest);
        self.with_memory(|known| {
            let is_repeated = known.version_after(manifest.hash).is_some();
            match &mut known.contest {
                Some(contest) if is_repeated && !self.is_taken_back => {
                    contest.next_move(&manifest.json, live, children.manager(), children.parent().now())
                }
                _ => Move::Apply,
            }
        })
    }

    fn report_contest(&self) {
        let (address, now) = (&self.manifest.address, self.children.parent().now());
        let complaint = self.with_memory(|known| known.contest.as_ref()?.complaint(now));
        if let Some((message, look_again)) = complaint {
            let mut summary = self.children.summary();
            summary.complaints.push((Severity::Contested, Complaint::about(address, message)));
            summary.poll_within(look_again);
        }
    }

    fn not_owned(&self, holder: &Holder) -> Failure {
        if self.options.remote.is_none() {
            self.children.summary().strangers.insert(self.manifest.address.clone());
        }
        // `Controller::owns` doesn't hear of a stranger.
        if !self.watch.is_some_and(is_up) {
            self.children.summary().poll_within(POLL);
        }
        let child = self.manifest.address.seen_from(self.children.parent());
        let annotation = self.manifest.json["metadata"]["annotations"][PARENT_ANNOTATION].as_str();
        Failure::terminal(CHILD_NOT_OWNED, holder.explain(&child, annotation.unwrap_or_default()))
    }

    /// Sends the apply, locked by `version`.
    async fn write(&self, version: &str) -> Result<Round, Setback> {
        let (children, hash) = (self.children, self.manifest.hash);
        let reply = self.patch(&Patch::Apply(self.body(version))).await?;
        let new_version = version_of(&reply);
        self.with_memory(|known| {
            if known.version_after(hash).is_none() {
                known.contest = None;
            } else if new_version != version || self.is_taken_back {
                known.contest =
                    Some(Contest::after_apply(known.contest.take(), reply.clone(), children.parent().now()));
            }
            known.applied = Some(Applied { manifest_hash: hash, version: new_version.into() });
        });
        Ok(Round::Done(reply))
    }

    fn body(&self, version: &str) -> Value {
        let replaced_for = self.children.memory.with(&self.manifest.address, |known| known.replaced_for);
        self.manifest.body(version, replaced_for == Some(self.manifest.hash))
    }

    /// Where others may manage the manifest's fields too, makes them ours alone. Gives the version to go on from.
    async fn claim_fields(&self, live: &LiveObject) -> Result<String, Setback> {
        let (manager, old) = (self.children.manager(), &self.options.take_over);
        let has_old_manager = || ownership::managers(&live.meta).iter().any(|name| old.contains(name));
        if is_applied_by(&live.meta, manager) && !self.is_taken_back && !has_old_manager() {
            return Ok(live.version().into());
        }
        let applied = self.dry_run(&Patch::Apply(self.body(live.version()))).await?;
        let applied = LiveObject::parse(&self.manifest.address, applied)?;
        let [before, after] =
            [live, &applied].map(|it| it.meta.managed_fields.as_deref().unwrap_or_default());
        let Some(entries) = fields::claim(before, after, manager, old) else {
            return Ok(live.version().into());
        };
        let patch = json!({"metadata": {"resourceVersion": live.version(), "managedFields": entries}});
        Ok(version_of(&self.patch(&Patch::Merge(patch)).await?))
    }

    /// Whether the manifest is the last one that we applied, and all its fields are still ours. Whoever changes
    /// a field becomes its manager, and a dry run needs no lock.
    async fn is_intact(&self, live: &LiveObject) -> Result<bool, Setback> {
        let Manifest { address, hash, .. } = self.manifest;
        if self.with_memory(|known| known.version_after(*hash).is_none()) {
            return Ok(false);
        }
        let applied = LiveObject::parse(address, self.dry_run(&Patch::Apply(self.body(UNLOCKED))).await?)?;
        let [before, after] =
            [live, &applied].map(|it| fields::applied_by(&it.meta, self.children.manager()));
        Ok(before == after)
    }

    /// Asks the server, which alone knows the defaults and how values are normalized.
    async fn would_change_nothing(&self, live: &LiveObject) -> Result<bool, Setback> {
        let applied = match self.dry_run(&Patch::Apply(self.manifest.body(live.version(), false))).await {
            Err(kube::Error::Api(status)) if refusal::is_invalid(&status) => return Ok(false),
            applied => applied?,
        };
        let [before, after] = [&live.json, &applied].map(|json| {
            let mut object: Value = serde_json::from_str(json).unwrap_or_default();
            let meta =
                object.as_object_mut().and_then(|object| object.remove("metadata")).unwrap_or_default();
            let mut annotations = meta["annotations"].as_object().cloned().unwrap_or_default();
            annotations.remove(PARENT_ANNOTATION);
            (object, annotations, meta["labels"].clone(), meta["finalizers"].clone())
        });
        Ok(before == after)
    }

    async fn patch(&self, patch: &Patch<Value>) -> kube::Result<Arc<str>> {
        let address = &self.manifest.address;
        self.children.summary().written_kinds.insert(address.kind.clone());
        let request = async { self.send_patch(patch, false).await.map(Some) };
        Ok(self.children.cache_reply(address, self.watch, request).await?.unwrap_or_default())
    }

    async fn dry_run(&self, patch: &Patch<Value>) -> kube::Result<Arc<str>> {
        self.send_patch(patch, true).await
    }

    async fn send_patch(&self, patch: &Patch<Value>, dry_run: bool) -> kube::Result<Arc<str>> {
        let address = &self.manifest.address;
        // A denial may quote the values, also that of a dry run.
        if address.is_secret() {
            self.children.hide_values(address, &self.manifest.json);
        }
        let force = matches!(patch, Patch::Apply(_));
        let params = PatchParams { dry_run, force, ..PatchParams::apply(self.children.manager()) };
        self.children.send(address.request().patch(&address.name.name, &params, patch), self.options).await
    }

    /// The server has refused a write that was locked by `version`. What follows depends on the object that is there.
    async fn look_into_refusal(&self, version: &str, error: kube::Error) -> Result<Round, Failure> {
        let (children, address) = (self.children, &self.manifest.address);
        let (may_depend_on_child, is_immutable) = match &error {
            kube::Error::Api(status) => (
                refusal::is_invalid(status) || api::is_denial(status) || status.code == 404,
                refusal::is_only_about_immutable_fields(status),
            ),
            _ => (false, false),
        };
        let refused = refusal::failure(address, "apply", error);
        if !may_depend_on_child {
            return Err(refused);
        }
        let Ok(json) = self.read().await else { return Err(refused) };
        if json.as_deref().map_or(ABSENT.into(), version_of) != version {
            return Ok(Round::Decide(json));
        }
        let Some(json) = json else { return Err(refused) };
        let live = LiveObject::parse(address, json)?;
        if live.is_deleting() {
            children.see(address, Some(live.json));
            return Err(refusal::being_deleted(address));
        }
        let is_ours = matches!(
            children.ownership(address, &live, self.options),
            ownership::Ownership::Controlled | ownership::Ownership::WithoutOwner
        );
        let failure = match is_immutable && is_ours {
            false => refused,
            true => match children
                .delete_for_replacement(self.manifest, self.watch, &live, self.options, refused)
                .await
            {
                Ok(Deletion::Gone) => return Ok(Round::Decide(None)),
                Ok(Deletion::Changed) => return Ok(Round::Read),
                Ok(Deletion::Begun) => {
                    children.see(address, Some(live.json));
                    return Err(refusal::being_deleted(address));
                }
                Err(failure) => failure,
            },
        };
        children.count_health(address, &live.json, self.options).await;
        if failure.class() == FailureClass::Waiting {
            children.summary().await_replacement(live.meta.uid.as_deref().unwrap_or_default());
        }
        Err(failure)
    }
}
