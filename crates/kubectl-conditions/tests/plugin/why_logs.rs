//! The logs of crashes. Those in `logs/` are what small programs really printed, with their paths shortened.

use std::sync::{Arc, Mutex};

use kube_conditions_testkit::PodBehavior;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

use crate::{support::*, why::*, workloads::*};

const JAVA: &str = include_str!("logs/java.txt");
const WITHOUT_LOG: &str = "container main exited with code 1 after 4 restarts";

/// The message of the cause in a folder with one crashing Pod, and this as its `logs.txt`.
async fn message_with(log: impl AsRef<[u8]>) -> String {
    let mut pod = with(pod("api-1", crashing()), json!({"metadata": {"namespace": "shop"}}));
    pod["status"]["containerStatuses"][0]["lastState"]["terminated"]["message"] = Value::Null;
    let files = folder(&[("pods.json", &pod.to_string()), ("shop/api-1/logs.txt", "")]);
    std::fs::write(files.path().join("shop/api-1/logs.txt"), log).unwrap();
    let ran =
        run(offline(plugin()).args(["why", "--local", "-o", "jsonl", "-f"]).arg(files.path()), b"").await;
    ran.exits(0).column("message").remove(0)
}

async fn said(log: &str) -> String {
    let message = message_with(log).await;
    message.split_once("its log says: ").map_or("", |(_, said)| said).to_owned()
}

#[tokio::test]
async fn real_crashes_give_their_telling_lines() {
    for (log, lines) in [
        (
            JAVA,
            "java.nio.file.NoSuchFileException: /etc/shop/db.properties | java.lang.IllegalStateException: the pool could not be configured",
        ),
        (
            include_str!("logs/python.txt"),
            "ImproperlyConfigured: settings.json can't be read | json.decoder.JSONDecodeError: Expecting value: line 1 column 10 (char 9)",
        ),
        (
            include_str!("logs/node.txt"),
            "Error: ENOENT: no such file or directory, open '/etc/shop/key.pem' | Error: TLS could not be set up",
        ),
        (
            include_str!("logs/rust.txt"),
            r#"the configuration is needed: Config { step: "read", source: Os { code: 2, kind: NotFound, message: "No such file or directory" } }"#,
        ),
        (include_str!("logs/json.txt"), "RuntimeError: no queue is configured | KeyError: 'QUEUE_URL'"),
    ] {
        assert_eq!(said(log).await, lines);
        let unindented: String = log.lines().flat_map(|line| [line.trim_start(), "\n"]).collect();
        assert_eq!(
            said(&unindented).await.split(" | ").next(),
            lines.split(" | ").next(),
            "without indentation"
        );
    }
}

#[tokio::test]
async fn other_habits_give_their_telling_lines() {
    let report = "ERROR 1 --- Reporter :\n\n*****\nAPPLICATION FAILED TO START\n*****\n\nDescription:\n\nPort 8080 was already in use.\n\nAction:\n\nStop the process that failed.\n";
    let chain = "Error: failed to start\n\nCaused by:\n    0: failed to read a.toml\n    1: Is a directory\n\nStack backtrace:\n   0: anyhow::error::new\n";
    let go = "panic: nil map\n\ngoroutine 1 [running]:\nmain.failHard(0x1, 0x2)\n\t/app/errors.go:9 +0x2c\nexit status 2\n";
    let shutdown = "INFO stopping\njava.io.IOException: already closed\n";
    let handled = format!(
        "java.io.IOException: once\n\tat A.b(A.java:1)\n{}FATAL no licence\n",
        "INFO fine\n".repeat(9)
    );
    for (log, lines) in [
        (report, "Port 8080 was already in use."),
        (chain, "Is a directory | failed to read a.toml"),
        (go, "panic: nil map"),
        (
            "2026-03-01T10:00:00.1Z Caused by: no disk\n2026-03-01T10:00:00.1Z \tat A.error(A.java:1)\n",
            "no disk",
        ),
        (
            "[emerg] port already in use\n[notice] trying again\n[emerg] giving up\n",
            "[emerg] port already in use | [emerg] giving up",
        ),
        ("WARN could not log in\nINFO stopping\n", "WARN could not log in"),
        (&format!("{report}{shutdown}"), "Port 8080 was already in use."),
        (&format!("ERROR Application run failed\nCaused by: no host\n{shutdown}"), "no host"),
        (&handled, "FATAL no licence"),
        ("{\"level\":\"fatal\",\"msg\":\"no start\",\"error\":\"port taken\"}\n", "no start: port taken"),
        (
            "{\"level\":60,\"err\":{\"message\":\"no start\",\"cause\":{\"message\":\"port taken\"}}}\n",
            "port taken | no start",
        ),
        ("2026/03/01 10:00:00 set QUEUE_URL first\n", "set QUEUE_URL first"),
        ("INFO 0 errors\n\tat A.error(A.java:1)\n", ""),
    ] {
        assert_eq!(said(log).await, lines, "{log}");
    }
}

#[tokio::test]
async fn only_the_crashed_containers_part_of_a_file_counts() {
    let part = |container, log| {
        let mark = |word| format!("==== {word} logs for container {container} of pod shop/api-1 ====\n");
        mark("START") + log + &mark("END")
    };
    assert_eq!(said(&(part("main", "ERROR mine\n") + &part("proxy", "ERROR its\n"))).await, "ERROR mine");
    assert_eq!(said(&part("proxy", "ERROR its\n")).await, "");
}

#[tokio::test]
async fn a_line_is_redacted_before_it_is_cut() {
    let log = format!(
        "\u{1b}[31mERROR\u{1b}[0m \u{7}{} password={} {}\n",
        "a ".repeat(85),
        "hunter2".repeat(40),
        "b ".repeat(300)
    );
    let said = said(&log).await;
    assert!(said.starts_with("ERROR a a") && said.len() <= 400 && !said.contains("hunter"), "{said}");
}

#[tokio::test]
async fn a_binary_log_changes_nothing() {
    assert_eq!(message_with(b"\x00\xffERROR \xfe\x01 x\n".repeat(1000)).await, WITHOUT_LOG);
}

/// An API server on loopback that answers for logs itself, and passes all else on to a real one.
#[derive(Clone)]
struct LogServer {
    cluster: kube::Client,
    log: Arc<Mutex<Vec<u8>>>,
    requests: Arc<Mutex<Vec<String>>>,
}

impl LogServer {
    async fn serve(self, listener: TcpListener) {
        loop {
            tokio::spawn(self.clone().answer(listener.accept().await.unwrap().0));
        }
    }

    async fn answer(self, mut stream: TcpStream) {
        let (mut head, mut lines) = (Vec::new(), BufReader::new(&mut stream).lines());
        while let Some(line) = lines.next_line().await.ok().flatten().filter(|line| !line.is_empty()) {
            head.push(line);
        }
        let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else { return };
        self.requests.lock().unwrap().push(path.to_owned());
        let body = if path.contains("/log?") {
            self.log.lock().unwrap().clone()
        } else {
            let accept = head.iter().find_map(|line| line.strip_prefix("accept: ")).unwrap_or("*/*");
            let request = http::Request::get(path).header("accept", accept).body(Vec::new()).unwrap();
            self.cluster.request_text(request).await.unwrap().into_bytes()
        };
        let head = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\nconnection: close\r\n\r\n", body.len());
        // The plugin hangs up on a log that is too long.
        _ = stream.write_all(&[head.as_bytes(), &body].concat()).await;
    }
}

#[tokio::test]
async fn a_clusters_logs_are_read_on_a_terminal_or_when_asked_for() {
    let Some(site) = Site::open().await else { return };
    site.kubelet.set_image("api:1", PodBehavior::crash(1, "").restarts(4));
    site.apply(&[with(workload("Deployment", "api", "api:1"), json!({"spec": {"replicas": 1}}))]).await;
    site.finds("deploy/api", "Pod/api-", &[WITHOUT_LOG]).await;

    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let config = json!({
        "current-context": "a", "contexts": [{"name": "a", "context": {"cluster": "a", "namespace": site.shop.namespace}}],
        "clusters": [{"name": "a", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}],
    });
    let files = folder(&[("config", &config.to_string())]);
    let server = LogServer {
        cluster: site.shop.plane.client(),
        log: Arc::new(Mutex::new(JAVA.into())),
        requests: Arc::default(),
    };
    tokio::spawn(server.clone().serve(listener));
    let start = async |program: &str, words: &[&str]| {
        server.requests.lock().unwrap().clear();
        let ran = run(offline(program).env("KUBECONFIG", files.path().join("config")).args(words), b"").await;
        let requests = server.requests.lock().unwrap().clone();
        (ran, requests)
    };
    let piped = async |words: &str| start(&plugin(), &Vec::from_iter(words.split(' '))).await;
    let on_terminal =
        async |words: &str| start("script", &["-qec", &format!("'{}' {words}", plugin()), "/dev/null"]).await;
    let logs_in = |requests: &[String]| requests.iter().filter(|path| path.contains("/log?")).count();

    let (ran, requests) = piped("why deploy/api --logs").await;
    ran.prints("NoSuchFileException");
    let bounds = ["previous=true", "container=main", "tailLines=", "limitBytes="];
    assert!(
        requests.len() <= 10 && bounds.iter().all(|it| requests.last().unwrap().contains(it)),
        "{requests:#?}"
    );
    on_terminal("explain deploy/api").await.0.prints("NoSuchFileException");
    piped("wait deploy/api --fail-on degraded --logs").await.0.exits(1).complains("NoSuchFileException");

    for words in ["why deploy/api", "explain deploy/api", "wait deploy/api --fail-on degraded"] {
        let (ran, requests) = piped(words).await;
        ran.complains("--logs");
        assert_eq!(logs_in(&requests), 0, "{words}");
    }
    assert_eq!(logs_in(&on_terminal("why deploy/api --no-logs").await.1), 0);

    *server.log.lock().unwrap() = b"ERROR without end\n".repeat(500_000);
    assert_eq!(piped("why deploy/api --logs -o jsonl").await.0.exits(0).column("message"), [WITHOUT_LOG]);
    let reader = site.reader(&[("apps", "deployments"), ("apps", "replicasets"), ("", "pods")]).await;
    let ran = site.shop.run_with(reader.command(plugin()), "why deploy/api --logs -o jsonl").await;
    assert_eq!(ran.exits(0).column("message"), [WITHOUT_LOG]);
}
