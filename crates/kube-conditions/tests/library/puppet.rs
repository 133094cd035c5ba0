//! An operation whose work the test controls.

use crate::widget::*;
use k8s_openapi::jiff::Timestamp;
use kube_conditions::{Failure, OperationHandle, OperationSpec, Pass};
use kube_conditions_testkit::{ObjectVersion, eventually};
use std::future::pending;
use tokio::sync::oneshot;

pub(crate) type Op = OperationHandle<WidgetStatus>;
pub(crate) type Ended = Result<(), Failure>;

/// An operation that the test holds in its hand.
pub(crate) struct Puppet {
    started: oneshot::Receiver<Op>,
    pub(crate) end: oneshot::Sender<Ended>,
}

impl Puppet {
    pub(crate) async fn op(&mut self) -> Test<Op> {
        Ok(tokio::time::timeout(PATIENCE, &mut self.started).await??)
    }

    /// Whether the work was dropped without having begun.
    pub(crate) fn never_ran(&mut self) -> bool {
        matches!(self.started.try_recv(), Err(oneshot::error::TryRecvError::Closed))
    }
}

impl Bench<'_> {
    /// A pass over `name` that asks for an operation.
    pub(crate) async fn ask_of(&self, name: &str, spec: impl Into<OperationSpec>) -> Test<Puppet> {
        let ((start, started), (end, ended)) = (oneshot::channel(), oneshot::channel());
        let work = async move |op| {
            start.send(op).ok();
            match ended.await {
                Ok(result) => result,
                Err(_) => pending().await,
            }
        };
        let asking = async |pass: &mut Pass<Widget>| done(pass).await.and(Ok(pass.operation(spec, work)));
        self.reporter.reconcile(&self.api.get(name).await?, asking).await?;
        Ok(Puppet { started, end })
    }

    pub(crate) async fn ask(&self, spec: impl Into<OperationSpec>) -> Test<Puppet> {
        self.ask_of(ONE, spec).await
    }

    pub(crate) async fn end(&self, puppet: Puppet, result: Ended) -> Test<ObjectVersion> {
        assert!(puppet.end.send(result).is_ok(), "it doesn't run");
        self.finished().await
    }

    /// The stored time is the wall clock's, which no test can skip.
    pub(crate) async fn until_retry_is_due(&self) -> Test {
        let due: Timestamp =
            serde_json::from_value(self.stored().await?.status()["operation"]["retryAt"].clone())?;
        let is_due = || async { (Timestamp::now() > due).then_some(()).ok_or(due) };
        Ok(eventually("the time of the retry", PATIENCE, is_due).await?)
    }

    pub(crate) async fn finished(&self) -> Test<ObjectVersion> {
        Ok(self.wait().until("the end", |version| version.is("AsyncOperation", "True")).await?)
    }
}

pub(crate) fn charge() -> OperationSpec {
    OperationSpec::new("Charge").unsafe_to_repeat("order 1")
}
