//! An operator's logic for one kind.

use super::{builder::StatusReporterBuilder, kind::ReportedKind, outcome::Outcome, pass::Pass};
use crate::policy::Failure;
use std::sync::Arc;

/// What an operator does for one kind. Give it to an `Operator`, and to the testkit's `PassTester`.
///
/// Only [`apply`](Self::apply) is required. Write the methods as `async fn`.
///
/// ```
/// # use kube::CustomResource;
/// use kube_conditions::{CommonStatus, Failure, Outcome, Pass, Reconciler};
/// # use std::sync::Arc;
/// # #[derive(CustomResource, serde::Serialize, serde::Deserialize, schemars::JsonSchema, Clone, Debug)]
/// # #[kube(group = "example.com", version = "v1", kind = "Bucket", namespaced, status = "CommonStatus")]
/// # struct BucketSpec { region: String }
///
/// struct Buckets;
///
/// impl Reconciler for Buckets {
///     type Kind = Bucket;
///
///     async fn apply(&self, bucket: Arc<Bucket>, pass: &mut Pass<Bucket>) -> Result<Outcome, Failure> {
///         Ok(pass.operation_once("Create", async move |op| Ok(println!("{} {}", bucket.spec.region, op.id()))))
///     }
/// }
/// ```
pub trait Reconciler: Send + Sync + 'static {
    /// The custom resource.
    type Kind: ReportedKind;

    /// A name such as `example.com/database`, for an operator with state outside the cluster. It is
    /// stored before `apply` first runs. Without it, [`clean_up`](Self::clean_up) never runs.
    const FINALIZER: Option<&'static str> = None;

    /// Brings the world in line with the spec. It doesn't run while the object is paused or being deleted.
    fn apply(
        &self,
        object: Arc<Self::Kind>,
        pass: &mut Pass<Self::Kind>,
    ) -> impl Future<Output = Result<Outcome, Failure>> + Send;

    /// Sets the declared conditions from what is there. It runs after `apply`, whatever became of
    /// that, and while the object is paused, so that they never freeze. Read children with [`Pass::get`].
    /// In a pause the pass refuses to apply or delete.
    fn set_conditions(
        &self,
        object: Arc<Self::Kind>,
        pass: &mut Pass<Self::Kind>,
    ) -> impl Future<Output = Result<(), Failure>> + Send {
        let _ = (object, pass);
        async { Ok(()) }
    }

    /// Removes what is outside the cluster, once the object is being deleted and no operation runs.
    /// The [finalizer](Self::FINALIZER) goes when this is done.
    fn clean_up(
        &self,
        object: Arc<Self::Kind>,
        pass: &mut Pass<Self::Kind>,
    ) -> impl Future<Output = Result<Outcome, Failure>> + Send {
        let _ = (object, pass);
        async { Ok(Outcome::Done) }
    }

    /// Sets options of this kind's reporter, such as its backoff or a health rule.
    fn configure(&self, builder: StatusReporterBuilder<Self::Kind>) -> StatusReporterBuilder<Self::Kind> {
        builder
    }
}

/// A [`Reconciler`] for the length of one pass, which is what the reporter runs.
///
/// Closures can't be a `Reconciler` themselves, since they borrow, run once, and need not be `Send`.
pub(crate) trait OnePass<K: ReportedKind> {
    async fn apply(&mut self, pass: &mut Pass<K>) -> Result<Outcome, Failure>;

    async fn set_conditions(&mut self, pass: &mut Pass<K>) -> Result<(), Failure>;

    async fn clean_up(&mut self, pass: &mut Pass<K>) -> Result<Outcome, Failure>;
}

/// Adapts a reconciler and the object to call it with.
pub(super) struct FromReconciler<'a, R: Reconciler>(pub(super) &'a R, pub(super) &'a Arc<R::Kind>);

impl<R: Reconciler> OnePass<R::Kind> for FromReconciler<'_, R> {
    async fn apply(&mut self, pass: &mut Pass<R::Kind>) -> Result<Outcome, Failure> {
        self.0.apply(self.1.clone(), pass).await
    }

    async fn set_conditions(&mut self, pass: &mut Pass<R::Kind>) -> Result<(), Failure> {
        self.0.set_conditions(self.1.clone(), pass).await
    }

    async fn clean_up(&mut self, pass: &mut Pass<R::Kind>) -> Result<Outcome, Failure> {
        self.0.clean_up(self.1.clone(), pass).await
    }
}

/// Adapts two closures. A pass runs at most one of them, once.
pub(crate) struct FromClosures<A, C>(Option<(A, C)>);

impl<A, C> FromClosures<A, C> {
    pub(crate) fn new<K: ReportedKind>(apply: A, clean_up: C) -> Self
    where
        A: AsyncFnOnce(&mut Pass<K>) -> Result<Outcome, Failure>,
        C: AsyncFnOnce(&mut Pass<K>) -> Result<Outcome, Failure>,
    {
        Self(Some((apply, clean_up)))
    }
}

impl<K: ReportedKind, A, C> OnePass<K> for FromClosures<A, C>
where
    A: AsyncFnOnce(&mut Pass<K>) -> Result<Outcome, Failure>,
    C: AsyncFnOnce(&mut Pass<K>) -> Result<Outcome, Failure>,
{
    async fn apply(&mut self, pass: &mut Pass<K>) -> Result<Outcome, Failure> {
        let Some((apply, _)) = self.0.take() else { return Ok(Outcome::Done) };
        apply(pass).await
    }

    async fn set_conditions(&mut self, _: &mut Pass<K>) -> Result<(), Failure> {
        Ok(())
    }

    async fn clean_up(&mut self, pass: &mut Pass<K>) -> Result<Outcome, Failure> {
        let Some((_, clean_up)) = self.0.take() else { return Ok(Outcome::Done) };
        clean_up(pass).await
    }
}
