//! `export`: health checks for Argo CD and Flux.

mod checks;

use anyhow::{Context, Result, anyhow, bail};
use kube_conditions::{Declaration, health::ObjectView, names::TYPES_ANNOTATION};
use serde_json::Value;

use self::checks::Kind;
use crate::{
    Exit,
    cluster::{Connection, Query},
    item::Item,
    json::field,
    select::{Files, Objects, Remote, Selection},
    terminal,
};

/// Print health checks for Argo CD or Flux
#[derive(clap::Subcommand)]
#[command(after_help = "\
Examples:
  kubectl conditions export argocd
  kubectl conditions export flux --local -f crds.yaml")]
pub(crate) enum Export {
    /// Lua health checks, as a patch for the ConfigMap argocd-cm
    #[command(after_help = "\
Name CRDs or the types that they define. With no name, every CRD that has the annotation kube-conditions/types is exported.

Examples:
  kubectl conditions export argocd databases > health.yaml
  kubectl patch configmap argocd-cm -n argocd --patch-file health.yaml")]
    Argocd(Objects),
    /// CEL health checks, for the spec of a Kustomization that has wait: true or healthChecks
    #[command(after_help = "\
Name CRDs or the types that they define. With no name, every CRD that has the annotation kube-conditions/types is exported.

Examples:
  kubectl conditions export flux crd/databases.example.com
  kubectl conditions export flux --local -f crds.yaml")]
    Flux(Objects),
}

pub(crate) async fn run(args: &Export, connection: &Connection) -> Result<Exit> {
    let (Export::Argocd(objects) | Export::Flux(objects)) = args;
    let mut kinds = Vec::new();
    if objects.local {
        Files::new(objects, connection)?.scan(|object| {
            if object.kind() == Some("CustomResourceDefinition") {
                kinds.push(kind_of(object)?);
            }
            Ok(())
        })?;
    } else {
        kinds = from_cluster(objects, connection).await?;
    }
    if kinds.is_empty() {
        bail!(
            "found no CRD with the annotation {TYPES_ANNOTATION}, which the CRDs of operators built on kube-conditions have"
        );
    }
    // Flux refuses two entries for one kind.
    kinds.sort();
    kinds.dedup_by(|a, b| (&a.group, &a.kind) == (&b.group, &b.kind));
    terminal::print(&match args {
        Export::Argocd(_) => checks::argocd(&kinds),
        Export::Flux(_) => checks::flux(&kinds),
    })?;
    Ok(Exit::Done)
}

async fn from_cluster(objects: &Objects, connection: &Connection) -> Result<Vec<Kind>> {
    let selection = if objects.are_unnamed() {
        Selection::new(&objects.with_type("customresourcedefinitions"), connection)?
    } else {
        Selection::new(objects, connection)?
    };
    let remote = Remote::open(&selection, connection).await?.whole()?;
    let (crds, others): (Vec<_>, Vec<_>) =
        remote.queries.into_iter().partition(|query| query.resource.is_crd());
    let mut kinds = Vec::new();
    let take = |query: &Query, crd: Item| {
        // Only a CRD that was asked for by name is refused.
        if !query.names.is_empty() || annotation(&crd.object).is_some() {
            kinds.push(kind_of(&crd.object)?);
        }
        Ok(())
    };
    remote.cluster.read(&crds, take).await?;
    // Beside CRDs, a release's files hold other objects.
    for Query { resource, .. } in others.iter().filter(|_| crds.is_empty() || !objects.has_files()) {
        let crd = remote.cluster.crd(resource).await?;
        kinds.push(kind_of(&crd.ok_or_else(|| {
            anyhow!("{resource} has no CRD, and so no annotation {TYPES_ANNOTATION} to export from")
        })?)?);
    }
    Ok(kinds)
}

pub(super) fn annotation(crd: &ObjectView<'_>) -> Option<String> {
    field(crd.json(), &["metadata", "annotations", TYPES_ANNOTATION])
}

fn kind_of(crd: &ObjectView<'_>) -> Result<Kind> {
    let name = crd.name().unwrap_or("<no name>");
    let Some(annotation) = annotation(crd) else {
        bail!(
            "the CRD {name} lacks the annotation {TYPES_ANNOTATION}: checks are exported only for operators built on kube-conditions, so leave it out"
        );
    };
    let declaration: Declaration = annotation.parse().with_context(|| format!("the CRD {name}"))?;
    let spec: Value = field(crd.json(), &["spec"]);
    let versions = spec["versions"].as_array().map_or(&[][..], Vec::as_slice);
    let version = versions
        .iter()
        .find(|version| version["storage"] == true)
        .or(versions.first())
        .unwrap_or(&Value::Null);
    let text = |value: &Value, path: &str| {
        value.as_str().map(str::to_owned).ok_or_else(|| anyhow!("the CRD {name} has no {path}"))
    };
    Ok(Kind {
        group: text(&spec["group"], "spec.group")?,
        kind: text(&spec["names"]["kind"], "spec.names.kind")?,
        version: text(&version["name"], "spec.versions")?,
        synced: declaration.synced().to_owned(),
    })
}
