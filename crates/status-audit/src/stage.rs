//! What all checks share: the control plane, the operator, the recorder and the sample.

use std::{
    collections::BTreeSet,
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use kube::api::ApiResource;
use kube_conditions::health::{KindInfo, ObjectView};
use kube_conditions_testkit::{AuditLog, ControlPlane, Kubelet, eventually};
use kubectl_conditions::shared::Rules;
use serde_json::{Value, json};
use tokio::{
    sync::Mutex,
    time::{Instant, sleep},
};

use crate::{
    Audit, Edit,
    cluster::Cluster,
    manifests::{Manifests, label},
    operator::{Operator, START_UP},
    record::{Reader, Recorder},
    redact::Secrets,
    stand_ins::Tasks,
};

/// The pause between two new copies. Some operators lose objects that come in a burst, which is not what is audited.
const PACE: Duration = Duration::from_millis(200);

pub(crate) struct Stage<'a> {
    pub(crate) plane: &'a ControlPlane,
    pub(crate) cluster: Cluster,
    pub(crate) manifests: Manifests,
    /// `None` for a built-in kind.
    pub(crate) operator: Option<Operator>,
    pub(crate) recorder: Recorder,
    pub(crate) patience: Duration,
    /// Empty if the sample has nothing that the audit knows how to change.
    pub(crate) edits: Vec<Edit>,
    /// What each copy gets beside it.
    pub(crate) companions: Vec<Value>,
    /// Set if the control settled only once all Pods that may end had ended.
    pub(crate) tasks: OnceLock<Tasks>,
    /// How many kinds of children the control has, once it has settled.
    pub(crate) kinds_of_children: OnceLock<usize>,
    /// The objects of `--with`, as they were stored where their files put them.
    originals: Vec<Value>,
    log: AuditLog,
    pace: Mutex<()>,
    kubelets: Mutex<Vec<Arc<Kubelet>>>,
}

impl<'a> Stage<'a> {
    pub(crate) async fn set_up(
        audit: &Audit,
        plane: &'a ControlPlane,
        manifests: Manifests,
        rules: &'static Rules,
    ) -> Result<Self> {
        let cluster = Cluster::discover(plane.client()).await?;
        let sample = &manifests.sample;
        let (kind, is_namespaced) = cluster.resolve(sample)?;
        ensure!(
            is_namespaced,
            "{} is cluster-scoped, and each check needs a copy in a namespace of its own",
            kind.kind
        );
        let (originals, companions) = create_originals(&cluster, &manifests).await?;
        let validated = cluster.validate("default", sample).await;
        validated.with_context(|| format!("the API server refuses the sample {}", audit.sample.display()))?;
        let edits = choose_edits(&cluster, sample, &audit.edits).await?;

        let log = plane.audit_log().starting_now()?;
        let operator = match audit.command.split_first() {
            Some((program, arguments)) => Some(Operator::new(plane, program, arguments).await?),
            None => None,
        };
        if let Some(operator) = &operator {
            operator.start().await?;
            tokio::select! {
                asked = wait_for_first_request(log.clone(), operator, &kind) => asked?,
                exit = operator.exits() => bail!(Secrets::of(&originals, sample).redact(&format!("{exit:#}"))),
            }
        }
        wait_for_garbage_collector(plane, &cluster).await?;

        // The operator may have installed further CRDs.
        let cluster = Cluster::discover(plane.client()).await?;
        let kind_info = manifests.crd_of_sample().and_then(|crd| KindInfo::from_crd(&ObjectView::of(crd)));
        let user = operator.as_ref().map(|it| it.user_name().to_owned());
        let (kinds, reader) = (cluster.watchable_kinds(&kind), Reader { rules, kind_info });
        let recorder = Recorder::start(&cluster.client, kinds, reader, log.starting_now()?, user).await;
        Ok(Self {
            plane,
            cluster,
            manifests,
            operator,
            recorder,
            patience: audit.patience,
            edits,
            companions,
            tasks: OnceLock::new(),
            kinds_of_children: OnceLock::new(),
            originals,
            log,
            pace: Mutex::default(),
            kubelets: Mutex::default(),
        })
    }

    pub(crate) async fn operator_exits(&self) -> anyhow::Error {
        match &self.operator {
            Some(operator) => operator.exits().await,
            None => std::future::pending().await,
        }
    }

    /// Waits for the turn of the next copy to be created.
    pub(crate) async fn take_turn(&self) {
        let _turn = self.pace.lock().await;
        sleep(PACE).await;
    }

    /// The kubelet runs until the audit ends. Without it, a copy whose check is over would become unwell, and `helm`
    /// would count that.
    pub(crate) async fn start_kubelet(&self, namespace: &str) -> Result<Arc<Kubelet>> {
        let kubelet = Arc::new(Kubelet::start(self.plane, namespace).await?);
        self.kubelets.lock().await.push(kubelet.clone());
        Ok(kubelet)
    }

    /// The values of all Secrets so far.
    pub(crate) fn secrets(&self) -> Secrets {
        let traces = self.recorder.all();
        let recorded = traces.iter().flat_map(|trace| trace.objects()).flat_map(|object| object.versions());
        Secrets::of(
            self.originals.iter().chain(recorded.map(|version| &version.json)),
            &self.manifests.sample,
        )
    }

    /// The namespaces in which the operator has looked for the sample's kind. `None` stands for all of them.
    pub(crate) fn watched_namespaces(&self, operator: &Operator) -> Result<BTreeSet<Option<String>>> {
        let (kind, _) = self.cluster.resolve(&self.manifests.sample)?;
        let mut requests = self.log.entries()?;
        requests.retain(|it| it.user() == operator.user_name() && it.resource() == Some(&kind.plural));
        Ok(requests.iter().map(|it| it.namespace().map(str::to_owned)).collect())
    }
}

/// Creates the objects of `--with` where their files say, in case the sample or the operator looks for them there.
///
/// Gives them as stored, and the manifests of those that are in the sample's namespace.
async fn create_originals(cluster: &Cluster, manifests: &Manifests) -> Result<(Vec<Value>, Vec<Value>)> {
    let home = manifests.sample["metadata"]["namespace"].as_str().unwrap_or("default");
    let (mut stored, mut companions) = (Vec::new(), Vec::new());
    for object in &manifests.with {
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or(home);
        let created = async {
            let manifest = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}});
            if !stored.iter().any(|it| label(it) == label(&manifest)) {
                cluster.apply("", &manifest).await?;
            }
            cluster.apply(namespace, object).await
        };
        let created =
            created.await.with_context(|| format!("the API server refuses {} of --with", label(object)))?;
        stored.push(created);
        if namespace == home && cluster.resolve(object)?.1 {
            companions.push(object.clone());
        }
    }
    Ok((stored, companions))
}

/// The user's edits, which must be valid, or else the default ones, if they are.
async fn choose_edits(cluster: &Cluster, sample: &Value, given: &[Edit]) -> Result<Vec<Edit>> {
    let edits = if given.is_empty() { Edit::of_images(sample) } else { given.to_vec() };
    match cluster.validate("default", &Edit::apply_all(&edits, sample)?).await {
        Ok(()) => Ok(edits),
        Err(_) if given.is_empty() => Ok(Vec::new()),
        Err(error) => Err(error.context("the API server refuses the sample with --edit")),
    }
}

/// Keeps the operator's start-up from counting against the patience. One that never asks fails `settles` later.
async fn wait_for_first_request(mut log: AuditLog, operator: &Operator, kind: &ApiResource) -> Result<()> {
    let deadline = Instant::now() + START_UP;
    while Instant::now() < deadline {
        if log
            .take_entries()?
            .iter()
            .any(|it| it.user() == operator.user_name() && it.resource() == Some(&kind.plural))
        {
            break;
        }
        sleep(Duration::from_millis(100)).await;
    }
    Ok(())
}

/// Until the collector has its graph, deletions hang through no fault of the operator.
async fn wait_for_garbage_collector(plane: &ControlPlane, cluster: &Cluster) -> Result<()> {
    let namespace = plane.namespace("audit").await?;
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "nobody", "uid": "nobody"});
    let garbage = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "garbage", "ownerReferences": [owner]}});
    cluster.create(&namespace, &garbage).await?;
    // A dry run of its creation is refused for as long as it exists.
    let is_gone = || cluster.validate(&namespace, &garbage);
    Ok(eventually("the garbage collector to start", Duration::from_secs(180), is_gone).await?)
}
