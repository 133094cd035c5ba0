//! The command lines of etcd, kube-apiserver and kube-controller-manager.

use std::{
    net::{Ipv4Addr, TcpListener},
    path::{Path, PathBuf},
    sync::Arc,
};

use tokio::process::Command;

use crate::{Process, Result, access::certificate, dice, error::During, unique, watchdog::Scratch};

const AUDIT_POLICY: &str = r#"{
  "apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"],
  "rules": [{"level": "None", "users": ["system:apiserver"]}, {"level": "Metadata"}]
}"#;

/// The ports, files and tokens of one control plane.
#[derive(Debug)]
pub(super) struct Layout {
    pub(super) scratch: Arc<Scratch>,
    pub(super) admin_token: String,
    pub(super) controllers_token: String,
    etcd_port: u16,
    peer_port: u16,
    api_port: u16,
    etcd_prefix: String,
}

impl Layout {
    pub(super) fn new() -> Result<Self> {
        let scratch = Arc::new(Scratch::new()?);
        let token = || format!("{:016x}{:016x}", dice().u64(..), dice().u64(..));
        let (admin_token, controllers_token) = (token(), token());
        let users = format!(
            "{admin_token},admin,admin,system:masters\n\
             {controllers_token},system:kube-controller-manager,controllers,system:masters\n"
        );
        scratch.write("tokens.csv", &users)?;
        scratch.write("audit-policy.json", AUDIT_POLICY)?;
        // All three are held at once, so that they differ.
        let held = [free_port()?, free_port()?, free_port()?];
        let [etcd_port, peer_port, api_port] = held.map(|(port, _listener)| port);
        // Should another plane's etcd win our port, our API server must not touch that plane's data.
        let etcd_prefix = unique("/registry");
        Ok(Self { scratch, admin_token, controllers_token, etcd_port, peer_port, api_port, etcd_prefix })
    }

    pub(super) fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.api_port)
    }

    pub(super) fn audit_log(&self) -> PathBuf {
        self.scratch.path().join("audit.log")
    }

    /// The API server writes its key after its certificate.
    pub(super) fn has_certificate(&self) -> bool {
        certificate(self.scratch.path()).with_extension("key").exists()
    }

    pub(super) fn etcd(&self, program: &Path) -> Result<Process> {
        let clients = format!("http://127.0.0.1:{}", self.etcd_port);
        let peers = format!("http://127.0.0.1:{}", self.peer_port);
        let mut command = self.command(program);
        command
            .args(["--data-dir=etcd", "--quota-backend-bytes=8589934592", "--logger=zap", "--log-level=warn"])
            .args(["--listen-client-urls", &clients, "--advertise-client-urls", &clients])
            .args(["--listen-peer-urls", &peers, "--initial-advertise-peer-urls", &peers])
            .arg(format!("--initial-cluster=default={peers}"))
            // As variables, which an etcd without the option ignores. Progress reports keep the watch of a
            // quiet kind recent, so that a recorder has little to read back after a restart.
            .env("ETCD_EXPERIMENTAL_WATCH_PROGRESS_NOTIFY_INTERVAL", "5s")
            .env("ETCD_UNSAFE_NO_FSYNC", "true");
        if cfg!(target_arch = "aarch64") {
            command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
        }
        Process::spawn(&mut command).map(Process::quiet)
    }

    pub(super) fn etcd_listens(&self) -> std::io::Result<()> {
        std::net::TcpStream::connect((Ipv4Addr::LOCALHOST, self.etcd_port)).map(drop)
    }

    pub(super) fn api_server(&self, program: &Path, extra_args: &[String]) -> Result<Process> {
        let mut command = self.command(program);
        command
            .arg(format!("--etcd-servers=http://127.0.0.1:{}", self.etcd_port))
            .arg(format!("--etcd-prefix={}", self.etcd_prefix))
            .arg(format!("--secure-port={}", self.api_port))
            .args(["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--cert-dir=."])
            .args(["--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/16"])
            .args(["--token-auth-file=tokens.csv", "--authorization-mode=RBAC"])
            // The server makes its TLS key before it reads these, which saves us making a key.
            .args([
                "--service-account-key-file=apiserver.key",
                "--service-account-signing-key-file=apiserver.key",
            ])
            .args([
                "--service-account-issuer=https://127.0.0.1",
                "--disable-admission-plugins=ServiceAccount",
            ])
            .args(["--audit-policy-file=audit-policy.json", "--audit-log-path=audit.log"])
            // In megabytes: the log is never rotated.
            .arg("--audit-log-maxsize=1000000")
            .args(["--enable-priority-and-fairness=false", "--profiling=false"])
            .args(extra_args);
        Process::spawn(&mut command).map(Process::quiet)
    }

    pub(super) fn controller_manager(&self, program: &Path, kubeconfig: &Path) -> Result<Process> {
        let mut command = self.command(program);
        command
            .args(["--leader-elect=false", "--secure-port=0", "--kube-api-qps=200", "--kube-api-burst=400"])
            // By default it makes a folder under /usr/libexec.
            .arg("--flex-volume-plugin-dir=volume-plugins")
            .arg("--kubeconfig")
            .arg(kubeconfig);
        Process::spawn(&mut command).map(Process::quiet)
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        // etcd refuses to start if one of the developer's ETCD_* variables shadows a flag.
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        // Trades memory for less time in Go's garbage collector.
        command.env("GOGC", "200").current_dir(self.scratch.path());
        command
    }
}

/// A port below the ephemeral range, which no outgoing connection takes while the API server is stopped.
fn free_port() -> Result<(u16, TcpListener)> {
    let bind = || {
        let port = dice().u16(12_000..30_000);
        TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map(|listener| (port, listener))
    };
    (0..100).fold(bind(), |found, _| found.or_else(|_| bind())).during("find a free port on 127.0.0.1")
}
