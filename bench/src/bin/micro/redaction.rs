//! Whether redaction is linear: the time per byte of a large error against that of a small one.

use crate::settled::{FINALIZER, Settled};
use anyhow::{Result, ensure};
use benchmarks::{Scoreboard, Target, quantile};
use example_operators::database::Database;
use kube_conditions::{Failure, Outcome, Pass, Redactor};
use std::{hint::black_box, time::Instant};

const SECRET: &str = "s3cr3t/P@ss+\"w0rd\"&more";
const SIZE_RATIO: usize = 10;
const RUNS: usize = 3;
/// Linear work gives 1, and quadratic work `SIZE_RATIO`. The room is for the CPU's caches.
const TARGET: Target = Target::AtMost(2.0);

/// Each is repeated to the size wanted.
const TEXTS: [(&str, &str); 20] = [
    ("a log", "2026-03-01T08:13:48Z failed to create instance db-7: status 403, request id: 9f86d081\n"),
    ("JSON", r#"{"name":"db","note":"a \"b\"\n","url":"https://u:p@h/x?a=%20","password":"hunter2"},"#),
    ("one word", "a"),
    ("spaces", " "),
    ("backslashes", "\\"),
    ("quotes", "\""),
    ("escaped quotes", "a\\\""),
    ("%", "%"),
    ("%5C", "%5C"),
    ("&", "&"),
    ("password=", "password="),
    ("password=\"", "password=\\\""),
    ("token=", "token="),
    ("://", "a://"),
    ("Bearer", "Bearer "),
    ("key headers", "-----BEGIN PRIVATE KEY----- "),
    ("colour codes", "\u{1b}[31mé\u{0}"),
    ("the secret", SECRET),
    ("near-misses", "s3cr3t/P@ss+\"w0rd\"&mor"),
    ("escaped near-misses", "s3cr3t\\/P%40ss%2B\\\\\\\"w0rd&quot;\\u0026mor"),
];

pub async fn measure(settled: &Settled, bytes: usize, board: &mut Scoreboard) -> Result<()> {
    let mut redactor = Redactor::new();
    redactor.add(SECRET);
    board.heading(format_args!("Redactor::message: time per byte at {bytes} bytes / at a tenth of that"));
    let redact = async |text: &str| {
        ensure!(!redactor.message(text).contains(SECRET), "the secret shows");
        Ok(())
    };
    compare_sizes(bytes, board, redact).await?;

    // After the first, each failure differs from the stored one in its request id alone. So it is
    // redacted, cut and compared with that one, and nothing is sent.
    let (db, reporter) = (serde_json::from_str::<Database>(&settled.json)?, settled.reporter());
    let mut request_id = 0_u64;
    let fail_with = async |text: &str| {
        request_id += 1;
        let error = format!("request id: {request_id:016x}, {text}");
        let apply = async |pass: &mut Pass<Database>| {
            pass.redact(SECRET);
            Err(Failure::retryable("Refused", error))
        };
        let result =
            reporter.reconcile_with_cleanup(&db, FINALIZER, apply, async |_| Ok(Outcome::Done)).await;
        let said = result.err().map(|error| error.to_string()).unwrap_or_default();
        ensure!(said.contains("request id") && !said.contains(SECRET), "the pass ended with {said:?}");
        Ok(())
    };
    board.heading("a pass that fails with that error");
    compare_sizes(bytes, board, fail_with).await
}

async fn compare_sizes(
    bytes: usize,
    board: &mut Scoreboard,
    mut handle: impl AsyncFnMut(&str) -> Result<()>,
) -> Result<()> {
    for (name, unit) in TEXTS {
        let mut millis = async |bytes: usize| {
            let (text, mut times) = (unit.repeat(bytes / unit.len()), Vec::new());
            for _ in 0..RUNS {
                let start = Instant::now();
                handle(black_box(&text)).await?;
                times.push(start.elapsed().as_secs_f64() * 1e3);
            }
            // The fastest, since the first may have stored the error.
            anyhow::Ok(quantile(times, 0.0))
        };
        let (small, large) = (millis(bytes / SIZE_RATIO).await?, millis(bytes).await?);
        let detail = format_args!("{large:.0} ms, {small:.1} ms");
        board.figure(name, large / small / SIZE_RATIO as f64, TARGET, detail);
    }
    Ok(())
}
