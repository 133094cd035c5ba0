//! Whether redaction is linear: the time per byte of a large error, or a large secret, against that of a small one.

use crate::settled::{FINALIZER, Settled};
use anyhow::{Result, ensure};
use benchmarks::{Scoreboard, Target, quantile};
use example_operators::database::Database;
use kube_conditions::{Failure, Outcome, Pass, Redactor};
use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    hint::black_box,
    time::Instant,
};

const SECRET: &str = "s3cr3t/P@ss+\"w0rd\"&more";
const SIZE_RATIO: usize = 10;
const RUNS: usize = 3;
/// Linear work gives 1, and quadratic work `SIZE_RATIO`. The room is for the CPU's caches.
const TARGET: Target = Target::AtMost(2.0);

/// Each is repeated to the size wanted.
const TEXTS: [(&str, &str); 25] = [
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
    ("password: word", "password: a "),
    ("base64 of base64", "Vm0wd2QyUXlVWGxW"),
    ("hex of hex", "3333"),
    ("numbers", "1 "),
    ("every escape, nested", r"sh: \\\\\\\\n%252525&amp;amp;amp;\\\\\\\\0 "),
];

/// The small secret has this many lines, each of 256 bytes with its newline.
const LINES: usize = 256;
/// Makes the line with this number.
type Line = fn(usize) -> String;
const SECRETS: [(&str, Line); 3] = [
    ("lines that differ in their ends", |number| format!("{}{number:05}", "a".repeat(250))),
    ("lines that end in each other", |number| format!("{:<255}", "a".repeat(16 + number % 240))),
    ("lines of random digits", |number| {
        (0..15)
            .map(|part| {
                format!("{:016x}-", BuildHasherDefault::<DefaultHasher>::new().hash_one((number, part)))
            })
            .collect()
    }),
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
    compare_sizes(bytes, board, fail_with).await?;
    compare_secrets(board)
}

/// The secret and the error grow together, so that work for each pair of their bytes would give `SIZE_RATIO`.
fn compare_secrets(board: &mut Scoreboard) -> Result<()> {
    board.heading(format_args!(
        "a secret of {} lines and an error twice its size: time per byte / at a tenth of both",
        LINES * SIZE_RATIO
    ));
    for (name, line) in SECRETS {
        let millis = |lines: usize| {
            let secret = (0..lines).map(line).collect::<Vec<_>>().join("\n");
            // Near-misses of every line, and then the secret as JSON has it.
            let text = format!("{} {secret:?}", "a".repeat(secret.len()));
            let mut times = Vec::new();
            for _ in 0..RUNS {
                let start = Instant::now();
                let mut redactor = Redactor::new();
                redactor.add(&secret);
                let message = redactor.message(black_box(&text));
                times.push(start.elapsed().as_secs_f64() * 1e3);
                ensure!(!message.contains(line(lines - 1).trim()), "the secret shows");
            }
            Ok(quantile(times, 0.0))
        };
        report(name, millis(LINES)?, millis(LINES * SIZE_RATIO)?, board);
    }
    Ok(())
}

fn report(name: &str, small_millis: f64, large_millis: f64, board: &mut Scoreboard) {
    let detail = format_args!("{large_millis:.0} ms, {small_millis:.1} ms");
    board.figure(name, large_millis / small_millis / SIZE_RATIO as f64, TARGET, detail);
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
        report(name, millis(bytes / SIZE_RATIO).await?, millis(bytes).await?, board);
    }
    Ok(())
}
