//! What Secrets and ConfigMaps that no pass names cost an operator that watches both kinds.

use crate::{
    operator::{Contender, Programs},
    stage::Stage,
};
use anyhow::Result;
use benchmarks::{Scoreboard, Target};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::Api;
use serde_json::{from_value, json};

const DATABASES: usize = 10;
/// Each is a Secret and a ConfigMap of 100 kB.
const PAIRS: usize = 1000;

pub async fn measure(programs: &Programs, board: &mut Scoreboard) -> Result<()> {
    board.heading(format_args!("strangers: 200 MB of Secrets and ConfigMaps that no pass names"));
    let alone = peak_mib(programs, 0).await?;
    let crowded = peak_mib(programs, PAIRS).await?;
    board.figure(
        "added peak memory, MiB",
        crowded - alone,
        Target::Below(10.0),
        format_args!("{crowded:.1} against {alone:.1}"),
    );
    Ok(())
}

/// Half of the pairs are there for the first list, and half come through the watch.
async fn peak_mib(programs: &Programs, pairs: usize) -> Result<f64> {
    let stage = Stage::new(programs, Contender::Operator).await?;
    let secrets = Api::<Secret>::default_namespaced(stage.plane.client());
    let maps = Api::<ConfigMap>::default_namespaced(stage.plane.client());
    let create = async |number: usize| {
        // As after `kubectl apply`, half of the bytes are in the metadata, which the operator does receive.
        let text = "x".repeat(50_000);
        let metadata = json!({"name": format!("stranger-{number}"), "annotations": {"last-applied": text}});
        secrets
            .create(
                &Default::default(),
                &from_value(json!({"metadata": metadata, "stringData": {"key": text}}))?,
            )
            .await?;
        maps.create(&Default::default(), &from_value(json!({"metadata": metadata, "data": {"key": text}}))?)
            .await?;
        anyhow::Ok(())
    };
    let create_all = async |numbers| stream::iter(numbers).map(Ok).try_for_each_concurrent(8, create).await;
    let login = json!({"metadata": {"name": "login"}, "stringData": {"password": "unguessable"}});
    secrets.create(&Default::default(), &from_value(login)?).await?;
    create_all(0..pairs / 2).await?;

    let operator = stage.start_operator().await?;
    stage
        .create(
            DATABASES,
            &json!({"parameterGroup": "standard", "applyMillis": 0, "passwordSecret": "login"}),
        )
        .await?;
    stage.settle(DATABASES, &operator).await?;
    create_all(pairs / 2..pairs).await?;
    stage.settle(DATABASES, &operator).await?;
    Ok(operator.usage()?.peak_kib / 1024.0)
}
