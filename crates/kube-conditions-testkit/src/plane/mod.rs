//! A real control plane on loopback.

mod crd;
mod servers;
mod start;
mod user;

use std::{
    ffi::OsStr,
    fmt,
    path::{Path, PathBuf},
};

use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client, Config, api::ObjectMeta};
use tokio::{
    process::Command,
    sync::{Mutex, OnceCell},
};

use crate::{AuditLog, Process, Result, access::Access, error::During, unique};
pub use start::ControlPlaneBuilder;
pub use user::{RbacRule, User};

/// A real etcd and kube-apiserver on loopback, with RBAC and an audit log, and without a kubelet.
///
/// The servers and their files go when this value is dropped or the process ends, even by SIGKILL.
///
/// ```
/// use k8s_openapi::api::core::v1::ConfigMap;
/// use kube::Api;
/// use kube_conditions_testkit::ControlPlane;
///
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let plane = ControlPlane::shared().await?;
/// let namespace = plane.namespace("example").await?;
/// let maps = Api::<ConfigMap>::namespaced(plane.client(), &namespace);
/// assert!(maps.get_opt("settings").await?.is_none());
/// # Ok(()) }
/// ```
pub struct ControlPlane {
    // Fields drop in this order: each server before the one that it uses, and the files last.
    controller_manager: Option<Process>,
    api_server: Mutex<Option<Process>>,
    etcd: Process,
    pub(crate) admin: Access,
    layout: servers::Layout,
    launch: start::Launch,
    kubectl: PathBuf,
    crds: crd::Installs,
}

impl ControlPlane {
    /// Starts a control plane of the caller's own, with the default options.
    pub async fn start() -> Result<Self> {
        Self::builder().start().await
    }

    /// Chooses options before the start.
    pub fn builder() -> ControlPlaneBuilder {
        ControlPlaneBuilder::default()
    }

    /// One control plane for the whole process, started at the first call and usable from any runtime.
    ///
    /// Tests that share it should each work in their own [`namespace`](Self::namespace), and must not stop
    /// its API server.
    pub async fn shared() -> Result<&'static Self> {
        static SHARED: OnceCell<ControlPlane> = OnceCell::const_new();
        SHARED.get_or_try_init(Self::start).await
    }

    /// A new client for the user `admin`, who may do anything.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime. A client works only as long as the runtime that made it.
    pub fn client(&self) -> Client {
        self.admin.client()
    }

    /// The settings behind [`client`](Self::client), to make a client with other layers or headers.
    pub fn config(&self) -> Config {
        self.admin.config.clone()
    }

    /// The path of a kubeconfig for the user `admin`.
    pub fn kubeconfig(&self) -> &Path {
        &self.admin.kubeconfig
    }

    /// A command for any program, with `KUBECONFIG` set, and with kubectl's and Helm's files kept apart from
    /// the developer's own. Give it to [`Process::spawn`] if it runs for long.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        self.admin.command(program)
    }

    /// A [`command`](Self::command) for the kubectl that came with the API server.
    pub fn kubectl(&self) -> Command {
        self.command(&self.kubectl)
    }

    /// Creates a namespace and returns its name: `prefix` and a random suffix.
    pub async fn namespace(&self, prefix: &str) -> Result<String> {
        let name = unique(prefix);
        let namespace = Namespace { metadata: named(&name), ..Namespace::default() };
        let created = Api::all(self.client()).create(&Default::default(), &namespace).await;
        created.during(format_args!("create the namespace {name}"))?;
        Ok(name)
    }

    /// The requests that the API server has answered since it first started.
    pub fn audit_log(&self) -> AuditLog {
        AuditLog::new(self.layout.audit_log())
    }

    /// Kills the API server, as a crash would. etcd runs on. Does nothing if it is stopped.
    pub async fn stop_api_server(&self) -> Result<()> {
        let mut running = self.api_server.lock().await;
        if let Some(server) = running.take() {
            server.kill().await?;
        }
        Ok(())
    }

    /// Starts the API server again, with the same port, data and credentials, and waits until it is ready.
    /// Does nothing if it runs.
    pub async fn start_api_server(&self) -> Result<()> {
        let mut running = self.api_server.lock().await;
        if running.as_ref().is_none_or(|server| server.exit_status().is_some()) {
            // A new server takes a moment to serve each CRD, so an install has to wait again.
            self.crds.clear();
            let start = || self.launch.api_server(&self.layout, &self.etcd);
            *running = Some(start::retry_on_taken_port(start).await?.0);
        }
        Ok(())
    }
}

impl fmt::Debug for ControlPlane {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ControlPlane")
            .field("url", &self.layout.url())
            .field("kubeconfig", &self.kubeconfig())
            .field("controller_manager", &self.controller_manager.is_some())
            .finish_non_exhaustive()
    }
}

fn named(name: &str) -> ObjectMeta {
    ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() }
}

async fn get(client: &Client, path: &str, accept: &str) -> kube::Result<String> {
    let request = http::Request::get(path).header(http::header::ACCEPT, accept).body(Vec::new());
    client.request_text(request.map_err(kube::Error::HttpError)?).await
}
