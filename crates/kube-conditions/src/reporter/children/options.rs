use crate::store::api::Api;
use kube::{Client, api::PropagationPolicy};
use std::{fmt, panic::AssertUnwindSafe, sync::Arc, time::Duration};

/// How [`Pass::apply_with`](crate::Pass::apply_with) treats a child.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ChildOptions {
    pub(super) without_owner: bool,
    pub(super) block_owner_deletion: bool,
    pub(super) ignore_health: bool,
    pub(super) explain_by_pods: bool,
    pub(super) deadline: Option<Duration>,
    pub(super) recreate: Option<PropagationPolicy>,
    pub(super) take_over: Vec<String>,
    pub(super) remote: Option<Remote>,
}

/// The client of another cluster.
#[derive(Clone)]
pub(super) struct Remote(Arc<AssertUnwindSafe<Client>>);

impl Remote {
    pub(super) fn api(&self) -> &dyn Api {
        &self.0.0
    }
}

impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Client")
    }
}

impl ChildOptions {
    /// The child gets a controller owner reference, and its health counts.
    pub fn new() -> Self {
        Self::default()
    }

    /// No owner reference, as for a child in another namespace. Nothing deletes it with its
    /// parent, and `Controller::owns` doesn't hear of it.
    pub fn without_owner(mut self) -> Self {
        self.without_owner = true;
        self
    }

    /// A foreground deletion of the parent waits for this child.
    ///
    /// Where the API server enforces rights on owner references, as OpenShift's does, this needs
    /// `update` on the parent's `/finalizers`.
    pub fn block_owner_deletion(mut self) -> Self {
        self.block_owner_deletion = true;
        self
    }

    /// The child's health doesn't affect the pass, as for a kind whose objects never get a status.
    pub fn ignore_health(mut self) -> Self {
        self.ignore_health = true;
        self
    }

    /// While this workload is unready, its message also has the complaint of its worst current Pod,
    /// such as a pull error or a crash's last words. Needs `list` on Pods.
    ///
    /// A Pod can go wrong with no change of its workload, so passes then come every 2 to 30 s.
    pub fn explain_by_pods(mut self) -> Self {
        self.explain_by_pods = true;
        self
    }

    /// Once the child has been unready for `limit`, the pass fails with the retryable `ChildTimedOut`.
    ///
    /// The time starts over with each generation of the parent or the child. A restart of the
    /// operator starts it over too, unless it has run out.
    pub fn deadline(mut self, limit: Duration) -> Self {
        self.deadline = Some(limit);
        self
    }

    /// If the apply is refused only because it changes an immutable field, the child is deleted with
    /// this propagation, and applied anew once it is gone. The pass waits meanwhile. Needs `delete`.
    ///
    /// `Orphan` keeps a StatefulSet's Pods running. Nothing is deleted unless the parent controls the
    /// child, this operator applied it, and the server would take the new one.
    pub fn recreate_if_immutable(mut self, propagation: PropagationPolicy) -> Self {
        self.recreate = Some(propagation);
        self
    }

    /// Takes over the fields of this field manager, so that those left out of the apply are removed.
    ///
    /// For children that an earlier release made with create or patch. `kubectl get -o yaml
    /// --show-managed-fields` has the name, which is `unknown` for a kube client that gave none.
    pub fn take_over(mut self, manager: impl Into<String>) -> Self {
        self.take_over.push(manager.into());
        self
    }

    /// The child is in the cluster that `client` reaches. It gets no owner reference.
    ///
    /// Nothing watches it, so passes come every 2 to 30 s while it is unready.
    pub fn client(mut self, client: Client) -> Self {
        self.remote = Some(Remote(Arc::new(AssertUnwindSafe(client))));
        self.without_owner()
    }
}
