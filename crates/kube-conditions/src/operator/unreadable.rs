//! Telling the user of an object that its Rust type can't read.

use super::readable::{Unreadable, UnreadableStatus};
use crate::{
    model::{CommonStatus, HasCommonStatus},
    policy::Failure,
    reporter::{
        CachedObject, FromClosures, Outcome, Pass, ReconcileError, ReportedKind, Requeue, StatusReporter,
    },
    store::fence::Fence,
};
use kube::{Client, Resource, api::ObjectMeta, core::object::HasStatus};
use std::borrow::Cow;

type CommonPart<K> = CommonStatus<<<K as HasStatus>::Status as HasCommonStatus>::Condition>;

/// Stalls unreadable objects of the kind `K`.
///
/// If only the spec is unreadable, the kind's own reporter writes the status, since it knows of any running
/// operation. It can't handle a status that doesn't fit `K`, so this holds a second reporter for that case.
pub(super) struct UnreadableReporter<K: ReportedKind>(StatusReporter<Bare<K>>);

/// `K` without its spec and the author's own status fields.
#[derive(Clone)]
struct Bare<K: ReportedKind> {
    metadata: ObjectMeta,
    status: Option<CommonPart<K>>,
}

impl<K: ReportedKind> UnreadableReporter<K> {
    pub(super) fn new(client: Client, name: &str, fence: Fence) -> Self {
        Self(StatusReporter::builder(client, name).fenced(fence).build())
    }

    pub(super) async fn report(
        &self,
        reporter: &StatusReporter<K>,
        object: &Unreadable<K>,
        finalizer: Option<&str>,
    ) -> Result<Requeue, ReconcileError> {
        let Unreadable { metadata, error, status } = object;
        // No clean-up could run for it, so a finalizer is not added. One that is there stays.
        let finalizer = finalizer.filter(|name| metadata.finalizers.iter().flatten().any(|it| it == name));
        let message = &format!("the operator can't read this object: {error}");
        match status {
            UnreadableStatus::Whole(status) => {
                stall(reporter, metadata, status.as_ref(), finalizer, message).await
            }
            UnreadableStatus::CommonPart(status) => {
                stall(&self.0, metadata, Some(status), finalizer, message).await
            }
        }
    }
}

async fn stall<K: ReportedKind>(
    reporter: &StatusReporter<K>,
    metadata: &ObjectMeta,
    status: Option<&K::Status>,
    finalizer: Option<&str>,
    message: &str,
) -> Result<Requeue, ReconcileError> {
    let fail = async |_: &mut Pass<K>| Err::<Outcome, _>(Failure::terminal("Unreadable", message));
    reporter
        .run(CachedObject { meta: metadata, status, whole: None }, finalizer, FromClosures::new(fail, fail))
        .await
}

impl<K: ReportedKind> Resource for Bare<K> {
    type DynamicType = ();
    type Scope = K::Scope;

    fn kind(_: &()) -> Cow<'_, str> {
        K::kind(&())
    }

    fn group(_: &()) -> Cow<'_, str> {
        K::group(&())
    }

    fn version(_: &()) -> Cow<'_, str> {
        K::version(&())
    }

    fn plural(_: &()) -> Cow<'_, str> {
        K::plural(&())
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

impl<K: ReportedKind> HasStatus for Bare<K> {
    type Status = CommonPart<K>;

    fn status(&self) -> Option<&Self::Status> {
        self.status.as_ref()
    }

    fn status_mut(&mut self) -> &mut Option<Self::Status> {
        &mut self.status
    }
}
