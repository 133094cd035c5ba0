//! An operator's logic for one kind.

use super::{
    Outcome, Pass, ReconcileError, ReportedKind, StatusReporter, StatusReporterBuilder,
    status_reporter::Requeue,
};
use crate::policy::Failure;
use kube::runtime::controller::Action;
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
    /// that, so a failure can't freeze them. Read children with [`Pass::get`].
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

impl<K: ReportedKind> StatusReporter<K> {
    /// Runs one pass of a [`Reconciler`], under a `Controller` of your own. It is for you to build the
    /// reporter with its [`configure`](Reconciler::configure).
    pub async fn reconcile_with<R: Reconciler<Kind = K>>(
        &self,
        reconciler: &R,
        object: Arc<K>,
    ) -> Result<Action, ReconcileError> {
        self.run_reconciler(reconciler, object).await.map(Requeue::action)
    }

    pub(crate) async fn run_reconciler<R: Reconciler<Kind = K>>(
        &self,
        reconciler: &R,
        object: Arc<K>,
    ) -> Result<Requeue, ReconcileError> {
        let apply = async |pass: &mut Pass<K>| {
            let apply = async |pass: &mut Pass<K>| reconciler.apply(object.clone(), pass).await;
            pass.finally(apply, async |pass: &mut Pass<K>| {
                reconciler.set_conditions(object.clone(), pass).await
            })
            .await
        };
        let clean_up = async |pass: &mut Pass<K>| reconciler.clean_up(object.clone(), pass).await;
        self.run((&*object).into(), R::FINALIZER, apply, clean_up).await
    }
}
