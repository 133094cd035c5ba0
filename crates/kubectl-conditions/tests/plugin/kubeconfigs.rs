//! kubectl and the plugin side by side, on one table of kubeconfigs and environments.
//!
//! Every address is that of a server which the test starts on loopback, and both programs get an environment with
//! nothing else in it. Go sends no request for `localhost` through a proxy, but takes `LOCALHOST` for any other name.
//! So that stands for a remote server: whichever route a program takes, it ends on this machine.
//!
//! pki/ holds an authority, and two certificates that it issued for one key to `CN=alice,O=system:masters`. They are
//! valid for a century, and nothing but this test's API server trusts them.

use std::{
    fs,
    net::SocketAddr,
    path::Path,
    sync::{Arc, Mutex},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use kube_conditions_testkit::ControlPlane;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    process::Command,
};

use crate::support::*;

const PKI: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/plugin/pki");
/// Notes what it was told, and prints the file that its argument names.
const CREDENTIAL_PLUGIN: &str = r#"echo "$KUBERNETES_EXEC_INFO" >> runs; cat "$0""#;

/// What can be seen of a run from outside.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Outcome {
    Direct,
    Proxied,
    /// Directly, after one run of the credential plugin, which was told that there is no terminal.
    LoggedIn,
    /// The server that speaks plain HTTP was asked, and was given no credentials.
    Anonymous,
    Fails,
}

#[derive(Default)]
struct Case {
    name: &'static str,
    /// Laid over a kubeconfig that names the API server, its authority and no credentials.
    cluster: Value,
    user: Value,
    /// A kubeconfig that comes before that one in `KUBECONFIG`.
    first: Value,
    variables: Vec<(&'static str, String)>,
    flags: Vec<String>,
}

/// What the table is made of.
struct Setting {
    server: String,
    authority: String,
    token: String,
    proxy: SocketAddr,
    plain: SocketAddr,
}

fn pem(name: &str) -> String {
    fs::read_to_string(Path::new(PKI).join(name)).unwrap()
}

fn credential_plugin(prints: &str, more: Value) -> Value {
    let exec = json!({
        "apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "IfAvailable",
        "command": "sh", "args": ["-c", CREDENTIAL_PLUGIN, prints],
    });
    json!({"exec": with(exec, more)})
}

fn table(Setting { server, authority, token, proxy, plain }: &Setting) -> Vec<(Case, Outcome)> {
    use Outcome::*;
    let user = |name, user| Case { name, user, ..Case::default() };
    let admin = |name| user(name, json!({"token": token}));
    let cluster = |name, cluster| Case { cluster, ..admin(name) };
    let remote = |name, variables: &[(&'static str, &str)]| Case {
        variables: variables.iter().map(|(name, value)| (*name, value.to_string())).collect(),
        ..cluster(
            name,
            json!({"server": server.replace("127.0.0.1", "LOCALHOST"), "tls-server-name": "kubernetes"}),
        )
    };
    let (bare_proxy, proxy) = (proxy.to_string(), format!("http://{proxy}"));
    let except = |name, list: &str| remote(name, &[("HTTPS_PROXY", &proxy), ("NO_PROXY", list)]);
    let port = server.rsplit(':').next().unwrap();
    let plain = format!("http://{plain}");
    let encoded = |name| BASE64_STANDARD.encode(pem(name));
    let wrapped = textwrap::fill(&BASE64_STANDARD.encode(fs::read(authority).unwrap()), 76);
    let blank = json!({
        "token": "", "tokenFile": "", "username": "", "password": "", "as": "", "client-certificate": "",
        "client-certificate-data": "", "client-key": "", "client-key-data": "",
    });
    let certificate =
        json!({"client-certificate-data": encoded("client.crt"), "client-key-data": encoded("client.key")});
    let flags = |words: &[&str]| words.iter().map(|word| word.to_string()).collect();
    let sparse = json!({
        "contexts": [{"name": "other", "context": {"namespace": "shop", "extensions": [{"name": "tool"}]}}],
        "users": [{"name": "other", "user": {"exec": {"command": "login", "args": null, "provideClusterInfo": null}}}],
    });
    let needs_variable = json!({"env": [{"name": "HOME", "value": ""}], "args": ["-c", r#"test -z "$HOME" && cat token.json"#]});
    vec![
        (admin("a token"), Direct),
        (Case { first: sparse, ..admin("entries with null or missing fields") }, Direct),
        (user("a plugin's empty variable", credential_plugin("", needs_variable)), Direct),
        (user("a wrong token", json!({"token": "wrong"})), Fails),
        (user("a token with a line break", json!({"token": format!("{token}\nmore")})), Fails),
        (user("a token file that ends in a line break", json!({"tokenFile": "token"})), Direct),
        (user("a token file beside an old token", json!({"tokenFile": "token", "token": "wrong"})), Direct),
        (user("a token file that is missing", json!({"tokenFile": "absent"})), Fails),
        (user("a token among empty fields", with(blank.clone(), json!({"token": token}))), Direct),
        (user("a certificate among empty fields", with(blank, certificate)), Direct),
        (Case { first: json!({"current-context": ""}), ..admin("an empty current-context first") }, Direct),
        (
            Case { first: json!({"current-context": "absent"}), ..admin("a wrong current-context first") },
            Fails,
        ),
        (Case { flags: flags(&["--kubeconfig", "", "--context", ""]), ..admin("empty flags") }, Direct),
        (
            cluster(
                "empty fields of a cluster",
                json!({"certificate-authority-data": "", "tls-server-name": "", "proxy-url": ""}),
            ),
            Direct,
        ),
        (
            cluster(
                "an authority in wrapped base64",
                json!({"certificate-authority": "", "certificate-authority-data": wrapped}),
            ),
            Direct,
        ),
        (cluster("a server with a slash", json!({"server": format!("{server}/")})), Direct),
        (cluster("plain HTTP in the kubeconfig", json!({"server": plain})), Anonymous),
        (Case { flags: flags(&["-s", &plain, "--token", token]), ..admin("plain HTTP by flags") }, Anonymous),
        (
            Case {
                cluster: json!({"server": plain}),
                ..user("plain HTTP and a plugin", credential_plugin("token.json", json!({})))
            },
            Anonymous,
        ),
        (remote("a proxy", &[("HTTPS_PROXY", &proxy)]), Proxied),
        (remote("a proxy with no scheme", &[("https_proxy", &bare_proxy)]), Proxied),
        (remote("proxies for other schemes", &[("HTTP_PROXY", &proxy), ("ALL_PROXY", &proxy)]), Direct),
        (
            Case { variables: vec![("HTTPS_PROXY", proxy.clone())], ..admin("a proxy and a local server") },
            Direct,
        ),
        (except("an exception", "other.test, localhost,"), Direct),
        (except("an exception for the port", &format!("localhost:{port}")), Direct),
        (except("an exception for all", "*"), Direct),
        (except("exceptions for others", "host,.localhost,localhost:1,"), Proxied),
        (
            Case {
                variables: vec![("NO_PROXY", "*".into())],
                ..cluster("proxy-url and an exception", json!({"proxy-url": proxy}))
            },
            Proxied,
        ),
        (user("a plugin's token", credential_plugin("token.json", json!({}))), LoggedIn),
        (
            user(
                "a plugin's certificate",
                credential_plugin("certificate.json", json!({"provideClusterInfo": true})),
            ),
            LoggedIn,
        ),
        (
            user(
                "a plugin beside a token",
                with(credential_plugin("absent", json!({})), json!({"token": token})),
            ),
            Direct,
        ),
        (user("a plugin that fails", credential_plugin("absent", json!({}))), Fails),
        (
            user(
                "a plugin that needs a terminal",
                credential_plugin("token.json", json!({"interactiveMode": "Always"})),
            ),
            Fails,
        ),
    ]
}

/// The heads of the requests that a server got.
type Heads = Arc<Mutex<Vec<String>>>;

/// With `tunnel_to`, a proxy that leads there whatever it is asked for. Without, a server that refuses everything.
async fn serve(tunnel_to: Option<SocketAddr>) -> (SocketAddr, Heads) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, heads) = (listener.local_addr().unwrap(), Heads::default());
    let answer = move |stream: TcpStream, heads: Heads| async move {
        let (mut stream, mut head) = (BufReader::new(stream), String::new());
        while stream.read_line(&mut head).await? > "\r\n".len() {}
        // A connection that was opened in reserve carries no request.
        heads.lock().unwrap().extend((!head.is_empty()).then(|| head.to_lowercase()));
        let Some(server) = tunnel_to else {
            return stream
                .write_all(b"HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\nconnection: close\r\n\r\n")
                .await;
        };
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
        tokio::io::copy_bidirectional(&mut stream, &mut TcpStream::connect(server).await?).await.map(drop)
    };
    let noted = heads.clone();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(answer(stream, noted.clone()));
        }
    });
    (address, heads)
}

impl Setting {
    async fn of(plane: &ControlPlane) -> (Self, [Heads; 2]) {
        let admin: Value = serde_json::from_slice(&fs::read(plane.kubeconfig()).unwrap()).unwrap();
        let text = |pointer| admin.pointer(pointer).and_then(Value::as_str).unwrap().to_owned();
        let server = text("/clusters/0/cluster/server");
        let (proxy, proxied) = serve(Some(server.trim_start_matches("https://").parse().unwrap())).await;
        let (plain, in_the_clear) = serve(None).await;
        let (authority, token) =
            (text("/clusters/0/cluster/certificate-authority"), text("/users/0/user/token"));
        (Self { server, authority, token, proxy, plain }, [proxied, in_the_clear])
    }

    /// Runs `words` in a home of its own, and returns with that what the credential plugin was told each time.
    async fn run(&self, mut command: Command, words: &str, case: &Case) -> (Ran, Vec<Value>) {
        let cluster = json!({"server": self.server, "certificate-authority": self.authority});
        let config = json!({
            "current-context": "it",
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "clusters": [{"name": "it", "cluster": if case.cluster.is_null() { cluster } else { with(cluster, case.cluster.clone()) }}],
            "users": [{"name": "it", "user": case.user}],
        });
        let issued = |status| {
            json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status}).to_string()
        };
        let home = folder(&[
            ("first", &if case.first.is_null() { String::new() } else { case.first.to_string() }),
            ("config", &config.to_string()),
            ("token", &format!("{}\r\n", self.token)),
            (
                "token.json",
                &issued(json!({"token": self.token, "expirationTimestamp": "2999-01-01T00:00:00Z"})),
            ),
            (
                "expired.json",
                &issued(json!({"token": self.token, "expirationTimestamp": "2001-01-01T00:00:00Z"})),
            ),
            (
                "certificate.json",
                &issued(
                    json!({"clientCertificateData": pem("client.crt"), "clientKeyData": pem("client.key")}),
                ),
            ),
            ("runs", ""),
        ]);
        command.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", home.path()).current_dir(home.path());
        command.env("KUBECONFIG", format!("{0}/first:{0}/config", home.path().display()));
        let ran =
            run(command.envs(case.variables.clone()).args(words.split(' ')).args(&case.flags), b"").await;
        let runs = fs::read_to_string(home.path().join("runs")).unwrap();
        (ran, runs.lines().filter(|line| !line.is_empty()).map(|line| line.parse().unwrap()).collect())
    }
}

const GET: &str = "get namespaces default -o name";

#[tokio::test]
async fn the_plugin_connects_as_kubectl_does() {
    let plane = ControlPlane::builder().api_server_arg(format!("--client-ca-file={PKI}/authority.crt"));
    let plane = plane.start().await.unwrap();
    let (setting, heads) = Setting::of(&plane).await;
    let mut differences = Vec::new();
    for (case, expected) in table(&setting) {
        for (program, command) in [("kubectl", plane.kubectl()), ("the plugin", Command::new(plugin()))] {
            let (ran, runs) = setting.run(command, GET, &case).await;
            let [proxied, in_the_clear] =
                heads.each_ref().map(|heads| std::mem::take(&mut *heads.lock().unwrap()));
            let outcome = match (ran.stdout.as_str(), proxied.len(), &runs[..]) {
                _ if in_the_clear.iter().any(|head| head.contains("authorization")) => None,
                ("namespace/default\n", 0, []) => Some(Outcome::Direct),
                ("namespace/default\n", _, []) => Some(Outcome::Proxied),
                ("namespace/default\n", 0, [told]) if told["spec"]["interactive"] == false => {
                    Some(Outcome::LoggedIn)
                }
                ("", 0, []) if !in_the_clear.is_empty() => Some(Outcome::Anonymous),
                ("", 0, _) if matches!(ran.code, Some(1 | 2)) => Some(Outcome::Fails),
                _ => None,
            };
            if outcome != Some(expected) {
                differences.push(format!(
                    "{}: {program} gave {outcome:?}, not {expected:?}: {ran:?} {runs:?}",
                    case.name
                ));
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[tokio::test]
async fn unusable_credentials_end_a_wait_at_once_with_their_cause() {
    let (setting, _) = Setting::of(ControlPlane::shared().await.unwrap()).await;
    let old = json!({"client-certificate": format!("{PKI}/version-1.crt"), "client-key": format!("{PKI}/client.key")});
    for (user, cause) in [
        (old, "X.509 version 1"),
        (json!({"token": "secret\n"}), "line break"),
        (credential_plugin("absent", json!({})), "cat: absent"),
        (credential_plugin("token", json!({})), "printed no ExecCredential"),
        (credential_plugin("", json!({"command": "no-such-login", "installHint": "Ask Bo"})), "Ask Bo"),
    ] {
        let case = Case { user, ..Case::default() };
        let (ran, _) = setting.run(Command::new(plugin()), "wait ns/default --timeout 1h", &case).await;
        assert!(!ran.exits(2).complains(cause).stderr.contains(&setting.token));
    }
}

#[tokio::test]
async fn a_credential_plugin_that_hangs_ends_with_the_wait() {
    let (setting, _) = Setting::of(ControlPlane::shared().await.unwrap()).await;
    // It would outlast the patience of `run`.
    let hangs =
        Case { user: credential_plugin("", json!({"args": ["-c", "exec sleep 600"]})), ..Case::default() };
    let (ran, _) = setting.run(Command::new(plugin()), "wait ns/default --timeout 1s", &hangs).await;
    assert!(matches!(ran.code, Some(2 | 3)), "{ran:?}");
}

#[tokio::test]
async fn a_credential_plugin_runs_again_when_its_token_has_expired() {
    let (setting, _) = Setting::of(ControlPlane::shared().await.unwrap()).await;
    let expires = Case { user: credential_plugin("expired.json", json!({})), ..Case::default() };
    let (ran, runs) = setting.run(Command::new(plugin()), GET, &expires).await;
    ran.exits(0);
    assert!(runs.len() > 1, "{runs:?}");
}
