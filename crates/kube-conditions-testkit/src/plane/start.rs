//! Bringing the servers up.

use std::{
    ops::ControlFlow::{Break, Continue},
    path::PathBuf,
    time::Duration,
};

use k8s_openapi::api::core::v1::{Namespace, ServiceAccount};
use kube::Api;

use super::{ControlPlane, get, servers::Layout};
use crate::{
    Error, Process, Program, Result,
    access::Access,
    poll::{poll, settled},
};

const START_TIMEOUT: Duration = Duration::from_secs(180);
const PORT_ATTEMPTS: u32 = 5;

/// The options of a [`ControlPlane`], from [`ControlPlane::builder`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ControlPlaneBuilder {
    controller_manager: bool,
    api_server_args: Vec<String>,
}

/// How to start the API server, which is kept for a restart.
#[derive(Clone, Debug)]
pub(super) struct Launch {
    program: PathBuf,
    args: Vec<String>,
}

impl ControlPlaneBuilder {
    /// Also runs kube-controller-manager: owned objects are collected, namespaces can be deleted, and
    /// Deployments get ReplicaSets and Pods. Those stay pending, unless a [`Kubelet`](crate::Kubelet) is started.
    pub fn controller_manager(mut self) -> Self {
        self.controller_manager = true;
        self
    }

    /// Adds an argument of kube-apiserver, such as `--feature-gates=…`, after the testkit's own.
    pub fn api_server_arg(mut self, arg: impl Into<String>) -> Self {
        self.api_server_args.push(arg.into());
        self
    }

    /// Finds or installs the programs (see [`Program`]), starts them, and waits until they are ready.
    pub async fn start(self) -> Result<ControlPlane> {
        let launch = Launch { program: Program::KUBE_APISERVER.find().await?, args: self.api_server_args };
        let etcd = Program::ETCD.find_beside(&launch.program).await?;
        let kubectl = Program::KUBECTL.find_beside(&launch.program).await?;
        let mut plane = retry_on_taken_port(|| async {
            let layout = Layout::new()?;
            let etcd = layout.etcd(&etcd)?;
            // An API server that finds no etcd yet backs off for a second.
            until_ready("etcd", &etcd, || async { layout.etcd_listens() }).await?;
            let (api_server, admin) = launch.api_server(&layout, &etcd).await?;
            Ok(ControlPlane {
                controller_manager: None,
                api_server: Some(api_server).into(),
                etcd,
                admin,
                layout,
                launch: launch.clone(),
                kubectl: kubectl.clone(),
                crds: Default::default(),
            })
        })
        .await?;
        if self.controller_manager {
            plane.start_controller_manager().await?;
        }
        Ok(plane)
    }
}

impl ControlPlane {
    /// Adds [kube-controller-manager](ControlPlaneBuilder::controller_manager) to a plane that has none.
    ///
    /// Its garbage collector knows the CRDs that are installed by now at once, and later ones only after up to
    /// 30 seconds.
    pub async fn start_controller_manager(&mut self) -> Result<()> {
        if self.controller_manager.is_some() {
            return Ok(());
        }
        let program = Program::KUBE_CONTROLLER_MANAGER.find_beside(&self.launch.program).await?;
        let layout = &self.layout;
        let access = Access::new(&layout.scratch, &layout.url(), Some(&layout.controllers_token)).await?;
        let process = layout.controller_manager(&program, &access.kubeconfig)?;
        // It has no port to ask, but making this account is among its first acts.
        let accounts = Api::<ServiceAccount>::default_namespaced(self.client());
        until_ready("kube-controller-manager", &process, || accounts.get("default")).await?;
        self.controller_manager = Some(process);
        Ok(())
    }
}

impl Launch {
    pub(super) async fn api_server(&self, layout: &Layout, etcd: &Process) -> Result<(Process, Access)> {
        let server = layout.api_server(&self.program, &self.args)?;
        poll("kube-apiserver to make its certificate", START_TIMEOUT, || async {
            server.ensure_running()?;
            Ok(if layout.has_certificate() { Break(()) } else { Continue(server.tail()) })
        })
        .await?;
        let admin = Access::new(&layout.scratch, &layout.url(), Some(&layout.admin_token)).await?;
        let client = admin.client_without_retries();
        let namespaces = Api::<Namespace>::all(client.clone());
        let ready = until_ready("kube-apiserver", &server, || async {
            get(&client, "/readyz", "*/*").await?;
            namespaces.get("default").await
        })
        .await;
        // If etcd is gone, that is the cause of whatever the API server says.
        etcd.ensure_running().and(ready)?;
        Ok((server, admin))
    }
}

async fn until_ready<T, E, F>(name: &str, server: &Process, probe: impl Fn() -> F) -> Result<T>
where
    E: std::fmt::Display,
    F: Future<Output = Result<T, E>>,
{
    poll(&format!("{name} to be ready"), START_TIMEOUT, || async {
        server.ensure_running()?;
        // Another program that took the port may accept the connection and never answer.
        let answer = tokio::time::timeout(Duration::from_secs(10), probe()).await;
        let answer = answer.map_err(|late| late.to_string()).and_then(|it| it.map_err(|e| e.to_string()));
        Ok(settled(answer.map_err(|why| format!("{why}; its output ends:\n{}", server.tail()))))
    })
    .await
}

/// A port that was free when it was chosen can be taken before the server binds it.
pub(super) async fn retry_on_taken_port<T, F: Future<Output = Result<T>>>(
    start: impl Fn() -> F,
) -> Result<T> {
    for _ in 1..PORT_ATTEMPTS {
        match start().await {
            Err(Error::Exited { output, .. }) if output.contains("address already in use") => {}
            other => return other,
        }
    }
    start().await
}
