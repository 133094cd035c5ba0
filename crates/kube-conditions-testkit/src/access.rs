use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
    sync::Arc,
};

use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use serde_json::json;
use tokio::process::Command;

use crate::{Result, error::During, unique, watchdog::Scratch};

/// Variables that would take Helm past the kubeconfig, to the developer's own cluster.
const HELM_OVERRIDES: [&str; 8] = [
    "HELM_KUBEAPISERVER",
    "HELM_KUBEASGROUPS",
    "HELM_KUBEASUSER",
    "HELM_KUBECAFILE",
    "HELM_KUBECONTEXT",
    "HELM_KUBETLS_SERVER_NAME",
    "HELM_KUBETOKEN",
    "HELM_NAMESPACE",
];

/// One way into a control plane: an address and an identity, as a kubeconfig and as a client's settings.
#[derive(Clone, Debug)]
pub(crate) struct Access {
    pub(crate) config: Config,
    pub(crate) kubeconfig: PathBuf,
    pub(crate) scratch: Arc<Scratch>,
}

impl Access {
    /// Without a token, `server` is plain HTTP.
    pub(crate) async fn new(scratch: &Arc<Scratch>, server: &str, token: Option<&str>) -> Result<Self> {
        let authority = token.map(|_| certificate(scratch.path()));
        let text = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "testkit",
            "clusters": [{"name": "testkit", "cluster": {"server": server, "certificate-authority": authority}}],
            "users": [{"name": "testkit", "user": {"token": token}}],
            "contexts": [
                {"name": "testkit", "context": {"cluster": "testkit", "user": "testkit", "namespace": "default"}}
            ],
        });
        let kubeconfig = scratch.write(&unique("kubeconfig"), &format!("{text:#}"))?;
        let loaded = async {
            Config::from_custom_kubeconfig(Kubeconfig::read_from(&kubeconfig)?, &KubeConfigOptions::default())
                .await
        };
        let mut config = loaded.await.map_err(std::io::Error::other).during("load the new kubeconfig")?;
        config.proxy_url = None;
        Client::try_from(config.clone())
            .during("make a client: turn on a TLS feature of kube, such as `rustls-tls` with `ring`")?;
        Ok(Self { config, kubeconfig, scratch: scratch.clone() })
    }

    pub(crate) fn client(&self) -> Client {
        client_of(self.config.clone())
    }

    /// A client that hands on a 429 or a 503, where kube's default tries again.
    pub(crate) fn client_without_retries(&self) -> Client {
        let mut config = self.config.clone();
        config.default_retry = false;
        client_of(config)
    }

    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.kill_on_drop(true).env("KUBECONFIG", &self.kubeconfig);
        command.env("NO_PROXY", crate::no_proxy()).env("no_proxy", crate::no_proxy());
        for home in ["KUBECACHEDIR", "HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"] {
            command.env(home, self.scratch.path().join(home.to_lowercase()));
        }
        for name in HELM_OVERRIDES {
            command.env_remove(name);
        }
        command
    }
}

fn client_of(config: Config) -> Client {
    Client::try_from(config).expect("these settings made a client when the kubeconfig was written")
}

/// Where the API server puts the certificate that it makes for itself.
pub(crate) fn certificate(folder: &Path) -> PathBuf {
    folder.join("apiserver.crt")
}
