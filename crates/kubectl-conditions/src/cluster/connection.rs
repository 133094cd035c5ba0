//! kubectl's connection flags, laid over the kubeconfig.

use std::{env, time::Duration};

use anyhow::{Context as _, Result, anyhow, bail};
use clap::{ArgAction, Args};
use http::uri::Scheme;
use kube::config::{AuthInfo, Cluster, Config, ExecAuthCluster, Kubeconfig};

use super::{kubeconfig, namespace, proxy};
use crate::{duration, terminal::shell_word};

// All but the common flags are left out of `-h`, so that a command's own stay in sight.
#[derive(Args, Default)]
#[command(next_help_heading = "Connection, as with kubectl")]
pub(crate) struct Connection {
    /// The namespace to look in
    #[arg(short, long, global = true)]
    pub(crate) namespace: Option<String>,
    /// The kubeconfig file to use
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<String>,
    /// The kubeconfig's context to use
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The kubeconfig's cluster to use
    #[arg(long, global = true, hide_short_help = true, value_name = "NAME")]
    cluster: Option<String>,
    /// The kubeconfig's user to use
    #[arg(long, global = true, hide_short_help = true, value_name = "NAME")]
    user: Option<String>,
    /// The address of the API server
    #[arg(short, long, global = true, hide_short_help = true, value_name = "URL")]
    server: Option<String>,
    /// A bearer token for the API server
    #[arg(long, global = true, hide_short_help = true, allow_hyphen_values = true)]
    token: Option<String>,
    /// The user to impersonate
    #[arg(long = "as", global = true, hide_short_help = true, value_name = "USER")]
    as_user: Option<String>,
    /// A group to impersonate (repeatable)
    #[arg(long, global = true, hide_short_help = true, value_name = "GROUP")]
    as_group: Vec<String>,
    /// The uid to impersonate
    #[arg(long, global = true, hide_short_help = true, value_name = "UID")]
    as_uid: Option<String>,
    /// The certificate of the server's authority
    #[arg(long, global = true, hide_short_help = true, value_name = "FILE")]
    certificate_authority: Option<String>,
    /// The client's certificate
    #[arg(long, global = true, hide_short_help = true, value_name = "FILE")]
    client_certificate: Option<String>,
    /// The client's key
    #[arg(long, global = true, hide_short_help = true, value_name = "FILE")]
    client_key: Option<String>,
    /// The name to expect in the server's certificate
    #[arg(long, global = true, hide_short_help = true, value_name = "NAME")]
    tls_server_name: Option<String>,
    /// Don't check the server's certificate
    #[arg(long, global = true, hide_short_help = true, value_name = "BOOL", action = ArgAction::Set)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true", hide_possible_values = true)]
    insecure_skip_tls_verify: Option<bool>,
    /// The time allowed for one request; 0 is no limit
    #[arg(long, global = true, hide_short_help = true, value_name = "DURATION", value_parser = duration::parse)]
    request_timeout: Option<Duration>,
    /// Accepted for kubectl's sake: nothing is cached on disk
    #[arg(long, global = true, hide_short_help = true, value_name = "DIR")]
    cache_dir: Option<String>,
    /// Don't ask for compressed responses
    #[arg(long, global = true, hide_short_help = true, value_name = "BOOL", action = ArgAction::Set)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true", hide_possible_values = true)]
    disable_compression: Option<bool>,
}

impl Connection {
    pub(crate) fn namespace(&self) -> Option<&str> {
        given(&self.namespace).map(String::as_str)
    }

    pub(super) fn request_timeout(&self) -> Option<Duration> {
        self.request_timeout.filter(|timeout| !timeout.is_zero())
    }

    pub(super) fn config(&self) -> Result<Config> {
        if given(&self.as_user).is_none() && (given(&self.as_uid).is_some() || !self.as_group.is_empty()) {
            bail!("--as-group and --as-uid need a user: add --as");
        }
        let (mut cluster, mut user, namespace) = self.choose(self.read_kubeconfig()?)?;
        self.override_cluster(&mut cluster);
        let mut config = match &cluster.server {
            Some(server) => {
                self.override_user(&mut user);
                remote(server, &cluster, user)?
            }
            None => {
                let mut config = Config::incluster().map_err(|_| {
                    anyhow!("no cluster is configured: set KUBECONFIG or --kubeconfig, or read files with --local -f FILE")
                })?;
                self.override_user(&mut config.auth_info);
                config
            }
        };
        config.proxy_url =
            proxy::choose(&config.cluster_url, cluster.proxy_url.as_deref(), |name| env::var(name).ok())?;
        let of_pod = || namespace::of_pod(namespace::SERVICE_ACCOUNT.as_ref(), |name| env::var(name).ok());
        if let Some(namespace) = self.namespace().map(str::to_owned).or(namespace).or_else(of_pod) {
            config.default_namespace = namespace;
        }
        config.disable_compression = self.disable_compression.unwrap_or(config.disable_compression);
        // kube would spend minutes on the 503 of an API group that is down.
        config.default_retry = false;
        Ok(config)
    }

    /// A kubectl command for the same cluster, without any credential, that is fit to be pasted into a shell.
    /// `namespace` may be empty.
    pub(crate) fn kubectl(&self, words: &[&str], namespace: &str) -> String {
        let flags = [
            ("-n", &Some(namespace.to_owned())),
            ("--kubeconfig", &self.kubeconfig),
            ("--context", &self.context),
            ("--cluster", &self.cluster),
            ("--server", &self.server),
            ("--user", &self.user),
            ("--as", &self.as_user),
        ];
        let flags =
            flags.into_iter().filter_map(|(flag, value)| Some([flag, given(value)?.as_str()])).flatten();
        words
            .iter()
            .copied()
            .chain(flags)
            .fold("kubectl".to_owned(), |command, word| command + " " + &shell_word(word))
    }

    pub(crate) fn contexts(&self) -> Vec<String> {
        self.read_kubeconfig().unwrap_or_default().contexts.into_iter().map(|context| context.name).collect()
    }

    fn read_kubeconfig(&self) -> Result<Kubeconfig> {
        kubeconfig::read(given(&self.kubeconfig).map(AsRef::as_ref))
    }

    fn choose(&self, file: Kubeconfig) -> Result<(Cluster, AuthInfo, Option<String>)> {
        let missing = |what: &str, name: &str| {
            anyhow!("the kubeconfig has no {what} \"{name}\": `kubectl config get-{what}s` lists them")
        };
        let context = match given(&self.context).or(given(&file.current_context)) {
            Some(name) => file
                .contexts
                .iter()
                .find(|c| c.name == *name)
                .ok_or_else(|| missing("context", name))?
                .context
                .clone(),
            None => None,
        }
        .unwrap_or_default();

        let name = given(&self.cluster).unwrap_or(&context.cluster);
        let cluster = file.clusters.into_iter().find(|cluster| cluster.name == *name);
        if cluster.is_none() && given(&self.cluster).is_some() {
            return Err(missing("cluster", name));
        }
        let name = given(&self.user).or(context.user.as_ref());
        let user = file.auth_infos.into_iter().find(|user| Some(&user.name) == name);
        if let (None, Some(name)) = (&user, given(&self.user)) {
            return Err(missing("user", name));
        }
        Ok((
            cluster.and_then(|named| named.cluster).unwrap_or_default(),
            user.and_then(|named| named.auth_info).unwrap_or_default(),
            context.namespace,
        ))
    }

    fn override_cluster(&self, cluster: &mut Cluster) {
        if let Some(server) = given(&self.server) {
            cluster.server = Some(server.clone());
            cluster.tls_server_name = None;
        }
        if let Some(name) = given(&self.tls_server_name) {
            cluster.tls_server_name = Some(name.clone());
        }
        let authority = given(&self.certificate_authority);
        if authority.is_some() || self.insecure_skip_tls_verify == Some(true) {
            cluster.certificate_authority = authority.cloned();
            cluster.certificate_authority_data = None;
            cluster.insecure_skip_tls_verify = self.insecure_skip_tls_verify;
        }
    }

    fn override_user(&self, user: &mut AuthInfo) {
        if let Some(token) = given(&self.token) {
            user.token = Some(token.clone().into());
            (user.token_file, user.exec, user.auth_provider, user.username) = (None, None, None, None);
        }
        if let Some(path) = given(&self.client_certificate) {
            (user.client_certificate, user.client_certificate_data) = (Some(path.clone()), None);
        }
        if let Some(path) = given(&self.client_key) {
            (user.client_key, user.client_key_data) = (Some(path.clone()), None);
        }
        if let Some(name) = given(&self.as_user) {
            user.impersonate = Some(name.clone());
            user.impersonate_uid = given(&self.as_uid).cloned();
            user.impersonate_groups = Some(self.as_group.clone());
        }
    }
}

/// kubectl takes an empty value for none, which scripts rely on: `--context "$CONTEXT"`.
fn given(value: &Option<String>) -> Option<&String> {
    value.as_ref().filter(|value| !value.is_empty())
}

/// The settings for a cluster of the kubeconfig. kube's own way to them fails on a `NO_PROXY` that Go accepts.
fn remote(server: &str, cluster: &Cluster, mut user: AuthInfo) -> Result<Config> {
    let url = if server.contains("://") { server.to_owned() } else { format!("https://{server}") };
    let mut config = Config::new(url.parse().context("the server's address is not a URL")?);
    if config.cluster_url.scheme() != Some(&Scheme::HTTPS) {
        // Like kubectl, send no credentials in the clear.
        config.auth_info = AuthInfo {
            impersonate: user.impersonate,
            impersonate_uid: user.impersonate_uid,
            impersonate_groups: user.impersonate_groups,
            impersonate_user_extra: user.impersonate_user_extra,
            ..AuthInfo::default()
        };
    } else {
        let loaded = ExecAuthCluster::try_from(cluster).map_err(|error| anyhow!("{error}"))?;
        if let Some(bundle) = &loaded.certificate_authority_data {
            let sections = pem::parse_many(bundle).context("the certificate authority is not PEM")?;
            let certificates = sections.into_iter().filter(|section| section.tag() == "CERTIFICATE");
            config.root_cert = Some(certificates.map(pem::Pem::into_contents).collect());
        }
        if let Some(plugin) = &mut user.exec {
            plugin.cluster = Some(loaded);
        }
        config.auth_info = user;
    }
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
    config.disable_compression = cluster.disable_compression == Some(true);
    config.tls_server_name = cluster.tls_server_name.clone();
    Ok(config)
}
