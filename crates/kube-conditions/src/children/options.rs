use crate::store::api::Api;
use kube::{Client, api::PropagationPolicy};
use std::{fmt, panic::AssertUnwindSafe, sync::Arc, time::Duration};

/// How [`Pass::apply_with`](crate::Pass::apply_with) treats a child.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ChildOptions {
    pub(super) without_owner: bool,
    pub(super) adopt: bool,
    pub(super) block_owner_deletion: bool,
    pub(super) ignore_health: bool,
    pub(super) explain_by_pods: bool,
    pub(super) deadline: Option<Duration>,
    pub(super) recreate: Option<PropagationPolicy>,
    pub(super) resizes_claims: bool,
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
    /// such as a pull error or a crash's last words. If it can make no Pod, it has the warning event that
    /// says why. Needs `list` on Pods, and on `events` in `events.k8s.io`.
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
    /// `Orphan` keeps a StatefulSet's Pods running. Nothing is deleted unless this operator made the child
    /// for this parent, and the server would take the new one. It happens once for one manifest, and never
    /// where it would delete a PersistentVolumeClaim.
    pub fn recreate_if_immutable(mut self, propagation: PropagationPolicy) -> Self {
        self.recreate = Some(propagation);
        self
    }

    /// Lets [`recreate_if_immutable`](Self::recreate_if_immutable) make a StatefulSet again when its
    /// `volumeClaimTemplates` change. The claims that exist don't follow, so your pass has to resize them.
    pub fn resizes_claims(mut self) -> Self {
        self.resizes_claims = true;
        self
    }

    /// An object of the child's name that somebody else made becomes the parent's, and is deleted with it.
    ///
    /// One that has a controller, or that another parent applies without an owner, is still refused.
    pub fn adopt(mut self) -> Self {
        self.adopt = true;
        self
    }

    /// Takes over the fields of this field manager, so that those left out of the apply are removed.
    /// An object in which it has fields is [adopted](Self::adopt). Call it once for each old manager.
    ///
    /// For children that your operator once made with create or patch. `kubectl get -o yaml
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
