//! What `--metrics` serves, and the alert rules over it.

use crate::{
    database::quick,
    scene::{Mode, ONE, OPERATOR, PATIENCE, Scene, Test, in_both_modes},
};
use anyhow::{Context, ensure};
use clap::ValueEnum;
use example_operators::Kind;
use kube::{Client, Config};
use kube_conditions_testkit::{Fault, Process, Program, eventually};
use serde_json::{Value, json};
use std::{collections::BTreeSet, fs::File, path::Path};
use tokio::process::Command;

in_both_modes!(
    series_follow_an_object_and_go_with_it,
    an_object_that_is_removed_without_clean_up_leaves_no_series,
    writes_are_counted_by_their_result,
);

const PROMTOOL: Program = Program::conda_forge("promtool", "prometheus");
const ALERTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../alerts");
const PREFIX: &str = "operator_database_";
const ENDLESS: u64 = 3_600_000;

/// An operator, and a plain HTTP client for its port.
struct Served {
    process: Process,
    http: Client,
}

/// The text of one scrape.
struct Scrape(String);

impl Served {
    async fn start(command: &mut Command) -> Test<Self> {
        let process = Process::spawn(command.args(["--metrics", "127.0.0.1:0"]).env("RUST_LOG", "info"))?;
        process.wait_for_output("/metrics\n").await?;
        let output = process.output();
        let url =
            output.split_whitespace().find_map(|word| word.strip_suffix("/metrics")).context("no address")?;
        Ok(Self { process, http: Config::new(url.parse()?).try_into()? })
    }

    async fn get(&self, path: &str) -> Test<String> {
        Ok(self.http.request_text(http::Request::get(path).body(Vec::new())?).await?)
    }

    /// The first scrape in which each selector has this sum.
    async fn shows(&self, sums: &[(&str, f64)]) -> Test<Scrape> {
        let scrape = || async {
            let scrape = Scrape(self.get("/metrics").await?);
            for (selector, sum) in sums {
                ensure!(scrape.sum(selector) == *sum, "{selector} is not {sum} in\n{}", scrape.0);
            }
            Ok(scrape)
        };
        Ok(eventually("the series", PATIENCE, scrape).await?)
    }

    /// Waits until a sum has grown to `least`, beside these exact ones.
    async fn reaches(&self, selector: &str, least: f64, sums: &[(&str, f64)]) -> Test {
        let reached = || async {
            let sum = self.shows(sums).await?.sum(selector);
            (sum >= least).then_some(()).with_context(|| format!("it is {sum}"))
        };
        Ok(eventually(&format!("{selector} to reach {least}"), PATIENCE, reached).await?)
    }
}

impl Scrape {
    /// Of the series that match a selector such as `status_writes_total result=sent`.
    fn sum(&self, selector: &str) -> f64 {
        let mut words = selector.split(' ');
        let name = format!("{PREFIX}{}", words.next().unwrap_or_default());
        let wanted: Vec<_> = words.map(|label| label.replace('=', "=\"") + "\"").collect();
        let matching = self.series().filter(|(series, _)| {
            let parts: Vec<_> = series.split(['{', ',', '}']).collect();
            parts[0] == name && wanted.iter().all(|label| parts.contains(&label.as_str()))
        });
        matching.map(|(_, value)| value.parse::<f64>().unwrap()).sum()
    }

    fn series(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.rsplit_once(' '))
    }

    fn names_an_object(&self) -> bool {
        self.series().any(|(series, _)| series.starts_with(PREFIX) && series.contains("name=\""))
    }
}

async fn series_follow_an_object_and_go_with_it(mode: Mode) -> Test {
    let scene = Scene::new("Database", mode).await?;
    let served = Served::start(&mut scene.command()).await?;
    scene.create(ONE, quick("a")).await?;
    let ready = format!("namespace={} name=one type=Ready status=True reason=Ready", scene.namespace);
    let scrape = served
        .shows(&[
            (&format!("status_condition_count {ready}"), 1.0),
            ("status_condition_count type=Ready", 1.0),
            ("status_condition_count type=Reconciling", 0.0),
            ("status_condition_transitions_total type=Ready status=False reason=NotCreated", 1.0),
            ("status_condition_transitions_total type=Ready status=True reason=Ready", 1.0),
            ("status_condition_transition_seconds_count type=Ready status=False", 1.0),
            ("status_condition_transition_seconds_count type=Reconciling status=True", 1.0),
            ("operation_duration_seconds_count operation=Apply outcome=succeeded", 1.0),
            ("operations_running", 0.0),
            ("tracked_objects", 1.0),
        ])
        .await?;
    assert!(scrape.sum("operation_duration_seconds_sum") >= 0.3);
    let age = format!("status_condition_current_status_seconds {ready}");
    assert!(served.shows(&[]).await?.sum(&age) > scrape.sum(&age));

    scene.edit(ONE, quick("missing")).await?;
    let failed = "type=Synced status=False reason=ParameterGroupNotFound";
    served
        .shows(&[
            (&format!("status_condition_count {failed}"), 1.0),
            ("status_condition_count type=Synced", 1.0),
        ])
        .await?;
    let scrape = served.shows(&[("operation_duration_seconds_count outcome=failed", 2.0)]).await?;
    assert_eq!(
        scrape.sum(&format!("status_condition_transitions_total {failed}")),
        1.0,
        "a retry is no transition"
    );

    // The pause holds the deletion up.
    scene.patch(ONE, json!({"metadata": {"annotations": {"kube-conditions/paused": "true"}}})).await?;
    scene.delete(ONE).await?;
    served.reaches("termination_current_time_seconds name=one", 1.0, &[]).await?;
    scene.patch(ONE, json!({"metadata": {"annotations": null}})).await?;
    let scrape =
        served.shows(&[("tracked_objects", 0.0), ("termination_duration_seconds_count", 1.0)]).await?;
    assert!(
        !scrape.names_an_object() && scrape.sum("termination_duration_seconds_sum") > 1.0,
        "{}",
        scrape.0
    );
    Ok(())
}

async fn an_object_that_is_removed_without_clean_up_leaves_no_series(mode: Mode) -> Test {
    let scene = Scene::new("Database", mode).await?;
    let served = Served::start(&mut scene.command()).await?;
    scene.create(ONE, json!({"parameterGroup": "a", "applyMillis": ENDLESS})).await?;
    let scrape = served.shows(&[("operations_running operation=Apply", 1.0)]).await?;
    assert!(scrape.sum("operation_current_seconds name=one operation=Apply") > 0.0, "{}", scrape.0);

    scene.delete(ONE).await?;
    scene.patch(ONE, json!({"metadata": {"finalizers": null}})).await?;
    let scrape = served.shows(&[("status_condition_count", 0.0), ("operations_running", 1.0)]).await?;
    assert!(!scrape.names_an_object(), "{}", scrape.0);
    Ok(())
}

async fn writes_are_counted_by_their_result(mode: Mode) -> Test {
    let scene = Scene::new("Database", mode).await?;
    let proxy = scene.proxy().await?;
    proxy.on_next("PATCH", "/status", Fault::Refuse(500));
    let held = proxy.on_next("PATCH", "/status", Fault::Hold);
    let served =
        Served::start(scene.command().env("KUBECONFIG", proxy.kubeconfig()).args(["--resync", "1"])).await?;
    scene.create(ONE, quick("a")).await?;
    held.hit().await?;
    scene.patch(ONE, json!({"metadata": {"labels": {"makes": "a-conflict"}}})).await?;
    held.release();
    scene.wait(ONE).condition("Ready", "True").await?;

    let sent = scene.history().await?.status_writes() as f64;
    let counts = [("sent", sent), ("conflict", 1.0), ("failed", 1.0)];
    let counts = counts.map(|(result, count)| (format!("status_writes_total result={result}"), count));
    let counts = counts.each_ref().map(|(selector, count)| (selector.as_str(), *count));
    served.reaches("status_writes_total result=skipped", 3.0, &counts).await
}

#[tokio::test]
async fn a_write_loop_shows_as_deferred_writes() -> Test {
    let scene = Scene::new("Database", Mode::Plain).await?;
    let served = Served::start(&mut scene.command()).await?;
    scene.create(ONE, quick("noisy")).await?;
    served.reaches("status_writes_total result=deferred", 1.0, &[]).await
}

#[tokio::test]
async fn series_of_objects_can_be_switched_off() -> Test {
    let scene = Scene::new("Database", Mode::Plain).await?;
    let served = Served::start(scene.command().arg("--no-object-metrics")).await?;
    scene.create(ONE, quick("a")).await?;
    let scrape = served.shows(&[("status_condition_transitions_total type=Ready status=True", 1.0)]).await?;
    assert!(!scrape.names_an_object(), "{}", scrape.0);
    Ok(())
}

#[tokio::test]
async fn a_restart_shows_each_object_again_and_counts_no_transition() -> Test {
    let scene = Scene::new("Database", Mode::Plain).await?;
    let operator = scene.operator()?;
    scene.create(ONE, quick("a")).await?;
    scene.wait(ONE).condition("Ready", "True").await?;
    operator.kill().await?;
    let served = Served::start(&mut scene.command()).await?;
    let scrape = served.shows(&[("status_condition_count type=Ready status=True", 1.0)]).await?;
    assert_eq!(scrape.sum("status_condition_transitions_total"), 0.0);
    Ok(())
}

#[tokio::test]
async fn every_kind_serves_metrics_and_nothing_else() -> Test {
    let scene = Scene::new("Database", Mode::Plain).await?;
    for crd in example_operators::crds() {
        scene.plane.install_crd(&crd).await?;
    }
    for kind in Kind::value_variants() {
        if matches!(kind, Kind::Workspace) && Program::TOFU.find_or_skip().await.is_none() {
            continue;
        }
        let mut command = scene.plane.user("operator", kind.rights()).await?.command(OPERATOR);
        let kind = kind.to_possible_value().context("a kind with no name")?;
        command
            .args(["run", kind.get_name(), "--no-lease", "--controller-name", "example.com/a"])
            .args(["--namespace", &scene.namespace, "--cloud"])
            .arg(scene.cloud.path());
        let served = Served::start(&mut command).await?;
        // Gate and Route have no reporter.
        let wanted = match kind.get_name() {
            "gate" | "route" => "# EOF".into(),
            kind => format!("operator_{kind}_tracked_objects 0"),
        };
        let registered =
            || async { served.get("/metrics").await?.contains(&wanted).then_some(()).context("absent") };
        eventually(&wanted, PATIENCE, registered).await?;
        assert!(served.get("/").await.is_err() && served.process.exit_status().is_none());
    }
    Ok(())
}

async fn promtool(program: &Path, args: &[&str], input: &Path) -> Test<(Option<i32>, String)> {
    let mut command = Command::new(program);
    let output = command.args(args).current_dir(ALERTS).stdin(File::open(input)?).output().await?;
    Ok((output.status.code(), String::from_utf8([output.stdout, output.stderr].concat())?))
}

#[tokio::test]
async fn the_alert_rules_pass_their_unit_tests() -> Test {
    let Some(program) = PROMTOOL.find_or_skip().await else { return Ok(()) };
    for args in [["check", "rules", "rules.yaml"], ["test", "rules", "rules.test.yaml"]] {
        let (code, output) = promtool(&program, &args, Path::new("/dev/null")).await?;
        assert_eq!(code, Some(0), "{output}");
    }
    Ok(())
}

#[tokio::test]
async fn promtool_reads_what_is_served_and_the_alerts_fire_on_it() -> Test {
    let Some(program) = PROMTOOL.find_or_skip().await else { return Ok(()) };
    let scene = Scene::new("Database", Mode::Plain).await?;
    let served = Served::start(&mut scene.command()).await?;
    for (name, group) in [("well", "a"), ("stalled", "invalid"), ("failing", "denied"), ("paused", "invalid")]
    {
        scene.create(name, quick(group)).await?;
    }
    scene.create("slow", json!({"parameterGroup": "a", "applyMillis": ENDLESS})).await?;
    scene.wait("paused").condition("Stalled", "True").await?;
    scene.patch("paused", json!({"metadata": {"annotations": {"kube-conditions/paused": "true"}}})).await?;
    let scrape = served
        .shows(&[
            ("status_condition_count type=Ready status=True", 1.0),
            ("status_condition_count type=Synced status=False", 3.0),
            ("status_condition_count type=Paused", 1.0),
            ("status_condition_count name=slow type=AsyncOperation", 1.0),
        ])
        .await?;

    let file = scene.cloud.path().join("promtool-input");
    std::fs::write(&file, &scrape.0)?;
    let (_, remarks) = promtool(&program, &["check", "metrics"], &file).await?;
    // The first name is operatorpkg's. And this command reads the format before OpenMetrics, in
    // which a counter's help is under its name with `_total`.
    let known = [
        r#"status_condition_count non-histogram and non-summary metrics should not have "_count" suffix"#,
        "status_condition_transitions_total no help text",
        "status_writes_total no help text",
    ];
    let remarks: BTreeSet<_> = remarks.lines().map(|line| line.trim_start_matches(PREFIX)).collect();
    assert_eq!(remarks, known.into());

    let firing = [("Stalled", "stalled"), ("NotSynced", "failing"), ("OperationTooLong", "slow")];
    std::fs::write(&file, two_hours_later(&scrape, &firing).to_string())?;
    let (code, output) = promtool(&program, &["test", "rules", &file.to_string_lossy()], &file).await?;
    assert_eq!(code, Some(0), "{output}");
    Ok(())
}

/// A unit test for promtool in which all stays as scraped while it ages, and these alerts fire for these objects.
fn two_hours_later(scrape: &Scrape, firing: &[(&str, &str)]) -> Value {
    let series = scrape.series().map(|(series, value)| {
        let growth = if series.contains("_current_") { 60 } else { 0 };
        json!({"series": series, "values": format!("{value}+{growth}x120")})
    });
    let samples = firing.iter().map(|(alert, name)| json!({"labels": format!(r#"{{alertname="Database{alert}", name="{name}"}}"#), "value": 1}));
    json!({
        "rule_files": [format!("{ALERTS}/rules.yaml")],
        "tests": [{
            "interval": "1m",
            "input_series": series.collect::<Vec<_>>(),
            "promql_expr_test": [{
                "expr": "count by (alertname, name) (ALERTS)", "eval_time": "2h",
                "exp_samples": samples.collect::<Vec<_>>(),
            }],
        }],
    })
}

#[tokio::test]
async fn another_writers_condition_has_no_series_that_outlives_the_object() -> Test {
    let scene = Scene::new("Database", Mode::Operator).await?;
    let served = Served::start(&mut scene.command()).await?;
    scene.create(ONE, quick("a")).await?;
    served.shows(&[("status_condition_count type=Ready status=True", 1.0)]).await?;
    let entry = json!({"type": "Audited", "status": "True", "reason": "Passed", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    scene.set_foreign(ONE, &entry).await?;
    let scrape = served.shows(&[("status_condition_count type=Audited", 1.0)]).await?;
    assert_eq!(scrape.sum("status_condition_transitions_total type=Audited"), 0.0);
    Ok(())
}
