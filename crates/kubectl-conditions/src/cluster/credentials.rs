//! A user's credentials as they are now: from the kubeconfig itself, a token file or a credential plugin.
//!
//! kube would run a plugin three times, on the runtime's thread, where no deadline can end it. So it is given only
//! the token or the certificate that results.

use std::{
    io::{self, IsTerminal},
    process::Stdio,
};

use anyhow::{Context, Result, anyhow, bail};
use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{ChildStderr, Command},
};

use crate::terminal;

/// The kubelet replaces a ServiceAccount's token long before it expires. client-go reads the file again this often.
const TOKEN_FILE_LIFETIME: SignedDuration = SignedDuration::from_secs(60);

pub(super) struct Credentials {
    /// It names no token file and no plugin.
    pub(super) user: AuthInfo,
    pub(super) expires: Option<Timestamp>,
}

/// Chooses among a user's ways to log in, in kubectl's order.
pub(super) async fn obtain(configured: &AuthInfo) -> Result<Credentials> {
    let mut user = configured.clone();
    let (token_file, plugin, mut expires) = (user.token_file.take(), user.exec.take(), None);
    let has_own = user.token.is_some()
        || user.username.is_some()
        || user.client_certificate.is_some()
        || user.client_certificate_data.is_some();
    if let Some(path) = token_file {
        match std::fs::read_to_string(&path) {
            Ok(token) => user.token = Some(token.trim().into()),
            Err(_) if user.token.is_some() => {}
            Err(error) => bail!("can't read the token file {path}: {error}"),
        }
        expires = Some(Timestamp::now() + TOKEN_FILE_LIFETIME);
    } else if let Some(plugin) = plugin.filter(|_| !has_own) {
        let issued = run(&plugin).await?;
        let encoded = |pem: String| (!pem.is_empty()).then(|| BASE64_STANDARD.encode(pem));
        user.token = issued.token.filter(|token| !token.is_empty()).map(Into::into);
        user.client_certificate_data = issued.client_certificate_data.and_then(encoded);
        user.client_key_data = issued.client_key_data.and_then(encoded).map(Into::into);
        expires = issued.expiration_timestamp;
    }
    if user.token.as_ref().is_some_and(|token| token.expose_secret().contains(char::is_control)) {
        bail!("the token holds a line break or another control character: put it on one line");
    }
    Ok(Credentials { user, expires })
}

/// What a plugin prints.
#[derive(Deserialize)]
struct ExecCredential {
    status: Issued,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Issued {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Timestamp>,
}

/// Runs a credential plugin. Dropping the future kills it.
async fn run(plugin: &ExecConfig) -> Result<Issued> {
    let program = plugin.command.as_deref().context("the kubeconfig's credential plugin has no command")?;
    let is_interactive = match (&plugin.interactive_mode, io::stdin().is_terminal()) {
        (Some(ExecInteractiveMode::Never), _) => false,
        (Some(ExecInteractiveMode::Always), false) => {
            bail!(
                "the credential plugin {program} has interactiveMode Always, and standard input is not a terminal"
            )
        }
        (_, has_terminal) => has_terminal,
    };
    let mut info = json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": {"interactive": is_interactive}});
    if let Some(cluster) = plugin.cluster.as_ref().filter(|_| plugin.provide_cluster_info) {
        info["spec"]["cluster"] = json!(cluster);
    }
    let variables = plugin.env.iter().flatten().filter_map(|pair| pair.get("name").zip(pair.get("value")));
    let spawned = Command::new(program)
        .args(plugin.args.iter().flatten())
        .envs(variables)
        .env("KUBERNETES_EXEC_INFO", info.to_string())
        .stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() })
        .stdout(Stdio::piped())
        // If a child of the plugin outlived us with our pipe open, whoever reads that would wait for it.
        .stderr(if io::stderr().is_terminal() { Stdio::inherit() } else { Stdio::piped() })
        .kill_on_drop(true)
        .spawn();
    let mut child = spawned.map_err(|error| {
        let hint = plugin.install_hint.as_ref().map(|hint| format!(". {hint}")).unwrap_or_default();
        anyhow!("can't run the credential plugin {program}: {error}{hint}")
    })?;
    let relay = child.stderr.take().map(|pipe| tokio::spawn(relay(pipe)));
    let output = child.wait_with_output().await?;
    if !output.status.success() {
        if let Some(relay) = relay {
            // Its last words are the cause. A browser that it opened may hold the pipe for long.
            _ = tokio::time::timeout(std::time::Duration::from_secs(1), relay).await;
        }
        bail!("the credential plugin {program} failed ({})", output.status);
    }
    // The parser's error would quote the output, credentials included.
    let issued =
        serde_saphyr::from_slice::<ExecCredential>(&output.stdout).ok().map(|printed| printed.status);
    issued.filter(|issued| issued.token.is_some() || issued.client_certificate_data.is_some()).with_context(
        || format!("the credential plugin {program} printed no ExecCredential with a token or a certificate"),
    )
}

async fn relay(pipe: ChildStderr) {
    let mut lines = BufReader::new(pipe).split(b'\n');
    while let Ok(Some(line)) = lines.next_segment().await {
        terminal::note(String::from_utf8_lossy(&line));
    }
}
