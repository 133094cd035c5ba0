//! What many readers of one large Secret cost.

use crate::{
    operator::{Contender, Programs},
    stage::Stage,
};
use anyhow::Result;
use benchmarks::{Scoreboard, Target};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use serde_json::json;

const READERS: usize = 40;

pub async fn measure(programs: &Programs, board: &mut Scoreboard) -> Result<()> {
    let (small, large) = (peak_mib(programs, 10).await?, peak_mib(programs, 900_000).await?);
    board.heading(format_args!("readers: {READERS} objects that read one Secret"));
    board.figure(
        "MiB added by 900 KB",
        large - small,
        Target::AtMost(60.0),
        format_args!("{large:.1} - {small:.1} MiB"),
    );
    Ok(())
}

async fn peak_mib(programs: &Programs, bytes: usize) -> Result<f64> {
    let stage = Stage::new(programs, Contender::Operator).await?;
    let mut rng = fastrand::Rng::with_seed(1);
    let bundle = String::from_iter(std::iter::repeat_with(|| rng.alphanumeric()).take(bytes));
    let secret =
        json!({"metadata": {"name": "login"}, "stringData": {"password": "hunter2", "bundle": bundle}});
    let secrets = Api::<Secret>::default_namespaced(stage.plane.client());
    secrets.create(&Default::default(), &serde_json::from_value(secret)?).await?;
    // Each fails, so that each has a message to search.
    stage
        .create(READERS, &json!({"parameterGroup": "missing", "passwordSecret": "login", "applyMillis": 0}))
        .await?;
    let operator = stage.start_operator().await?;
    tokio::time::sleep(std::time::Duration::from_secs(20)).await;
    Ok(operator.usage()?.peak_kib / 1024.0)
}
