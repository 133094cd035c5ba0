//! Watches on children and dependencies that begin by themselves, for the `Operator`.
//!
//! They carry metadata only, and keep nothing of objects that no pass named and no parent controls. An
//! object's content comes from the pass's own request, and is used again until a watch says that it has changed.
#![cfg_attr(not(feature = "operator"), allow(dead_code))]

mod metadata;
mod named;
pub(crate) mod probe;
mod watch;

pub(super) use named::{Known, NamedObjects};
pub(super) use watch::{Controlled, KindWatch};

use super::{children::hash, context::ReporterContext};
use crate::store::lock;
use kube::{Client, api::ApiResource};
use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};
use tokio_util::task::AbortOnDropHandle;

/// The watches of one reporter, one for each kind that its passes have named. It is part of the reporter's context.
pub(crate) struct Watches {
    client: Client,
    /// An operator that is confined to some namespaces may have no rights beyond them.
    by_namespace: bool,
    problems: Arc<probe::Problems>,
    running: Mutex<HashMap<u64, RunningWatch>>,
}

/// A watch, and the task that feeds it.
type RunningWatch = (Arc<KindWatch>, AbortOnDropHandle<()>);

impl Watches {
    pub(crate) fn new(client: Client, by_namespace: bool) -> Self {
        Self { client, by_namespace, problems: Arc::default(), running: Mutex::default() }
    }

    /// The watch that covers this kind in this namespace. It starts with the first call.
    pub(super) fn covering(
        &self,
        context: &Arc<ReporterContext>,
        kind: &ApiResource,
        namespace: Option<&str>,
    ) -> Arc<KindWatch> {
        let namespace = namespace.filter(|_| self.by_namespace);
        let id = hash((&kind.group, &kind.plural, namespace));
        let mut running = lock(&self.running);
        let (watch, _) = running.entry(id).or_insert_with(|| {
            let watch = Arc::new(KindWatch::new(id, kind));
            let source = probe::Source {
                client: self.client.clone(),
                kind: kind.clone(),
                namespace: namespace.map(str::to_owned),
                problems: self.problems.clone(),
                meanwhile: "Until then, passes poll it",
                failed_lists: 0.into(),
            };
            let task = tokio::spawn(watch.clone().run(source, Arc::downgrade(context)));
            (watch, AbortOnDropHandle::new(task))
        });
        watch.clone()
    }
}
