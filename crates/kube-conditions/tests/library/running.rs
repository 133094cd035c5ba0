//! Widgets under a real `Operator`, on a control plane with the garbage collector.

use crate::widget::*;
use futures::future::BoxFuture;
use kube::{
    Api,
    api::{DeleteParams, Patch, PatchParams},
};
use kube_conditions::{Failure, Operator, OperatorError, Outcome, Pass, Reconciler};
use kube_conditions_testkit::{AuditEntry, AuditLog, ControlPlane, ObjectVersion, Program, Wait, eventually};
use serde_json::{Value, json};
use std::sync::Arc;
use tokio::sync::OnceCell;
use tokio_util::task::AbortOnDropHandle;

pub(crate) type Step = for<'a> fn(Arc<Widget>, &'a mut Pass<Widget>) -> BoxFuture<'a, Result<(), Failure>>;

/// A [`Step`] from the body of a reconciler's method.
macro_rules! step {
    (|$widget:pat_param, $pass:pat_param| $body:expr) => {
        |$widget, $pass| {
            Box::pin(async move {
                $body;
                Ok(())
            })
        }
    };
}
pub(crate) use step;

/// A reconciler of `apply` and `clean_up`. Its gate is always good.
pub(crate) struct Script(pub(crate) Step, pub(crate) Step);

impl Reconciler for Script {
    type Kind = Widget;
    const FINALIZER: Option<&str> = Some("example.com/widget");

    async fn apply(&self, widget: Arc<Widget>, pass: &mut Pass<Widget>) -> Result<Outcome, Failure> {
        self.0(widget, pass).await.map(|()| Outcome::Done)
    }

    async fn set_conditions(&self, _: Arc<Widget>, pass: &mut Pass<Widget>) -> Result<(), Failure> {
        done(pass).await.map(drop)
    }

    async fn clean_up(&self, widget: Arc<Widget>, pass: &mut Pass<Widget>) -> Result<Outcome, Failure> {
        self.1(widget, pass).await.map(|()| Outcome::Done)
    }
}

/// Dropping it kills the operator.
pub(crate) type Running = AbortOnDropHandle<Result<(), OperatorError>>;

/// A bench with the garbage collector, the workload controllers and mutating admission policies, or else a skipped test.
macro_rules! bench_with_controllers {
    () => {
        match $crate::running::plane_with_controllers().await? {
            Some(plane) => Bench::on(plane, &kube_conditions::crd::<Widget>()).await?,
            None => return Ok(()),
        }
    };
}
pub(crate) use bench_with_controllers;

pub(crate) async fn plane_with_controllers() -> Test<Option<&'static ControlPlane>> {
    static PLANE: OnceCell<ControlPlane> = OnceCell::const_new();
    if Program::KUBE_CONTROLLER_MANAGER.find_or_skip().await.is_none() {
        return Ok(None);
    }
    let builder = ControlPlane::builder()
        .api_server_arg("--feature-gates=MutatingAdmissionPolicy=true")
        .api_server_arg("--runtime-config=admissionregistration.k8s.io/v1beta1=true");
    let start = async || {
        let mut plane = builder.start().await?;
        // The garbage collector would learn of a later CRD only after 30 s.
        plane.install_crd(&kube_conditions::crd::<Widget>()).await?;
        plane.start_controller_manager().await?;
        Test::Ok(plane)
    };
    Ok(Some(PLANE.get_or_try_init(start).await?))
}

impl Bench<'_> {
    pub(crate) fn run(&self, apply: Step) -> Running {
        self.run_reconciler(Script(apply, step!(|_, _| {})))
    }

    pub(crate) fn run_reconciler(&self, reconciler: impl Reconciler<Kind = Widget>) -> Running {
        let operator =
            Operator::new(MANAGER).client(self.operator_client.clone()).namespaces([&self.namespace]);
        AbortOnDropHandle::new(tokio::spawn(
            operator.without_lease().reconciler(reconciler).shutdown_on(std::future::pending()).run(),
        ))
    }

    pub(crate) async fn until_done(&self, name: &str) -> Test<ObjectVersion> {
        let is_done = |it: &ObjectVersion| {
            it.is_current("Ready") && row(it) == "Ready=True/Ready Synced=True/ReconcileSuccess"
        };
        Ok(Wait::on(&self.api, name).until("done", is_done).await?)
    }

    /// Gives the message.
    pub(crate) async fn until_failed(&self, name: &str, reason: &str) -> Test<String> {
        let has_failed =
            |it: &ObjectVersion| it.is_current("Synced") && it.condition("Synced")["reason"] == reason;
        Ok(message(&Wait::on(&self.api, name).until(reason, has_failed).await?, "Synced").to_owned())
    }

    pub(crate) async fn remove(&self, name: &str, params: DeleteParams) -> Test {
        self.api.delete(name, &params).await?;
        Ok(Wait::on(&self.api, name).timeout(PATIENCE * 2).gone().await?)
    }

    /// The operator's requests in `log`.
    pub(crate) fn requests(&self, log: &AuditLog) -> Test<Vec<AuditEntry>> {
        Ok(log.entries()?.into_iter().filter(|entry| entry.user() == self.operator.name()).collect())
    }

    /// Installs an admission policy for this namespace, and waits until `is_active` says so. `kind` is `Validating` or `Mutating`.
    pub(crate) async fn admit(&self, kind: &str, mut spec: Value, is_active: impl AsyncFn() -> bool) -> Test {
        let version = if kind == "Mutating" { "v1beta1" } else { "v1" };
        spec["matchConstraints"]["namespaceSelector"] =
            json!({"matchLabels": {"kubernetes.io/metadata.name": self.namespace}});
        let mut binding = json!({"policyName": self.namespace});
        if kind == "Validating" {
            binding["validationActions"] = json!(["Deny"]);
        }
        for (suffix, spec) in [("AdmissionPolicy", spec), ("AdmissionPolicyBinding", binding)] {
            let gvk = kube::api::GroupVersionKind::gvk(
                "admissionregistration.k8s.io",
                version,
                &format!("{kind}{suffix}"),
            );
            let api = Api::<kube::api::DynamicObject>::all_with(
                self.client.clone(),
                &kube::api::ApiResource::from_gvk(&gvk),
            );
            let object = json!({"apiVersion": gvk.api_version(), "kind": gvk.kind, "metadata": {"name": self.namespace}, "spec": spec});
            api.patch(&self.namespace, &PatchParams::apply("test"), &Patch::Apply(object)).await?;
        }
        Ok(eventually("the policy", PATIENCE, || async { is_active().await.then_some(()).ok_or("not yet") })
            .await?)
    }
}
