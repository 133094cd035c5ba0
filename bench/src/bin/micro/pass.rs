//! The library's part of a pass that changes nothing, against what every operator pays: parsing the object.

use crate::settled::{FINALIZER, NAME, Settled};
use anyhow::{Result, ensure};
use benchmarks::{Scoreboard, Target, median};
use example_operators::database::{Database, DatabaseCondition::Available};
use k8s_openapi::{api::core::v1::ConfigMap, jiff::Timestamp};
use kube::{Api, api::ObjectMeta};
use kube_conditions::{ConditionType, Outcome, Pass};
use std::{hint::black_box, time::Instant};

const ROUNDS: usize = 101;
const CALLS_PER_ROUND: u32 = 500;

pub async fn measure(settled: &Settled, board: &mut Scoreboard) -> Result<()> {
    let db: Database = serde_json::from_str(&settled.json)?;
    let endpoint = db.status.as_ref().and_then(|status| status.endpoint.clone());
    let reporter = settled.reporter();
    let _wakeups = reporter.wakeups();
    let cached = Api::<ConfigMap>::default_namespaced(settled.plane.client()).get(NAME).await?;
    let child = ConfigMap {
        metadata: ObjectMeta { name: Some(NAME.into()), ..ObjectMeta::default() },
        data: cached.data.clone(),
        ..ConfigMap::default()
    };

    let pass_with = async |child: Option<&ConfigMap>| {
        let apply = async |pass: &mut Pass<Database>| {
            if let Some(child) = child {
                pass.apply(child).await?;
            }
            pass.set(Available.when(true, "Running", "NotCreated"));
            pass.status_mut().endpoint = endpoint.clone();
            Ok(Outcome::Done)
        };
        let clean_up = async |_: &mut _| Ok(Outcome::Done);
        Ok(reporter.reconcile_with_cleanup(black_box(&db), FINALIZER, apply, clean_up).await?)
    };
    let parse = async || Ok(serde_json::from_str::<Database>(black_box(&settled.json))?);

    board.heading(format_args!("unchanged pass: a settled Database of {} bytes", settled.json.len()));
    for (name, child) in [("pass / parsing", None), ("pass with a cached child / parsing", Some(&child))] {
        // A new reporter applies each child once.
        pass_with(child).await?;
        let (began, mut rounds) = (Timestamp::now(), Vec::new());
        for _ in 0..ROUNDS {
            rounds.push([
                micros_per_call(async || pass_with(child).await).await?,
                micros_per_call(&parse).await?,
            ]);
        }
        let mut sent = settled.plane.audit_log().entries()?;
        sent.retain(|request| request.time() > began && request.verb() != "watch");
        ensure!(sent.is_empty(), "the passes sent requests: {sent:?}");
        let [pass, parsing] = [0, 1].map(|which| median(rounds.iter().map(|round| round[which])));
        board.figure(name, pass / parsing, Target::AtMost(2.0), format_args!("{pass:.2} / {parsing:.2} µs"));
    }
    Ok(())
}

async fn micros_per_call<T>(call: impl AsyncFn() -> Result<T>) -> Result<f64> {
    let start = Instant::now();
    for _ in 0..CALLS_PER_ROUND {
        black_box(call().await?);
    }
    Ok((start.elapsed() / CALLS_PER_ROUND).as_secs_f64() * 1e6)
}
