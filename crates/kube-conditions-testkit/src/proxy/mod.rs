//! A proxy that makes requests fail.

mod faults;
mod server;

use std::{
    ffi::OsStr,
    io,
    net::{Ipv4Addr, TcpListener},
    path::Path,
    sync::{Arc, Mutex},
    thread::JoinHandle,
};

use kube::{Client, Config};
use tokio::{
    process::Command,
    sync::{oneshot, watch},
};

use crate::{ControlPlane, Error, Result, User, access::Access, error::During, lock, poll::PATIENCE};
pub use faults::{Fault, FaultRates};
use faults::{Plan, Script};

/// A proxy on loopback in front of the API server, which delays, loses and refuses requests on demand.
///
/// It speaks plain HTTP and asks for no credentials. It starts with no faults, streams watches, and runs on
/// a thread of its own until it is dropped. Upgraded connections, as for `exec`, are not supported.
///
/// ```
/// use std::time::Duration;
/// use kube_conditions_testkit::{Fault, FaultProxy, FaultRates, Process};
///
/// # async fn example(plane: &kube_conditions_testkit::ControlPlane) -> kube_conditions_testkit::Result<()> {
/// let proxy = FaultProxy::start(plane).await?;
/// let lost = proxy.on_next("PATCH", "/databases/orders/status", Fault::DropReply);
/// let operator = Process::spawn(&mut proxy.command("target/debug/my-operator"))?;
/// lost.hit().await?;
///
/// proxy.seed(7);
/// proxy.set_rates(FaultRates::default().delay(0.2, Duration::from_millis(300)).server_error(0.05));
/// // … and to let things settle:
/// proxy.set_rates(FaultRates::default());
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct FaultProxy {
    access: Access,
    plan: Arc<Mutex<Plan>>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl FaultProxy {
    /// Starts a proxy whose requests reach the API server as `admin`.
    pub async fn start(plane: &ControlPlane) -> Result<Self> {
        Self::before(&plane.admin).await
    }

    /// Starts a proxy whose requests reach the API server as `user`.
    pub async fn start_as(user: &User) -> Result<Self> {
        Self::before(&user.access).await
    }

    async fn before(upstream: &Access) -> Result<Self> {
        const ACTION: &str = "start the fault proxy on 127.0.0.1";
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).during(ACTION)?;
        let url = format!("http://{}", listener.local_addr().during(ACTION)?);
        let access = Access::new(&upstream.scratch, &url, None).await?;
        let plan = Arc::new(Mutex::new(Plan {
            rates: FaultRates::default(),
            dice: fastrand::Rng::with_seed(0),
            scripts: Vec::new(),
            injected: Vec::new(),
        }));
        let running = run_on_thread(listener, upstream, plan.clone()).during(ACTION)?;
        Ok(Self { access, plan, running: Some(running) })
    }

    /// A new client that goes through the proxy. Like any of kube's, it retries a 429, 503 or 504 unless
    /// `default_retry` is switched off in its [`config`](Self::config).
    pub fn client(&self) -> Client {
        self.access.client()
    }

    /// The settings behind [`client`](Self::client).
    pub fn config(&self) -> Config {
        self.access.config.clone()
    }

    /// The path of a kubeconfig that goes through the proxy.
    pub fn kubeconfig(&self) -> &Path {
        &self.access.kubeconfig
    }

    /// As [`ControlPlane::command`], through the proxy.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        self.access.command(program)
    }

    /// Restarts the random faults from this seed, which is 0 at first. The same requests in the same order
    /// then get the same faults.
    pub fn seed(&self, seed: u64) {
        lock(&self.plan).dice.seed(seed);
    }

    /// Sets the rates of random faults from now on. [`FaultRates::default`] switches them off.
    pub fn set_rates(&self, rates: FaultRates) {
        lock(&self.plan).rates = rates;
    }

    /// Gives `fault` to the next request with this method whose path, without the query, ends with
    /// `path_suffix`. Each call covers one request, in the order of the calls.
    pub fn on_next(&self, method: &str, path_suffix: &str, fault: Fault) -> ScriptedFault {
        let ((hit, was_hit), (release, released)) = (watch::channel(false), oneshot::channel());
        let script = Script { method: method.into(), path_suffix: path_suffix.into(), fault, hit, released };
        lock(&self.plan).scripts.push(script);
        ScriptedFault { request: format!("{method} …{path_suffix}"), was_hit, _release: release }
    }

    /// The faults that requests have got so far, in order.
    pub fn injected(&self) -> Vec<Fault> {
        lock(&self.plan).injected.clone()
    }
}

/// With a runtime of its own, the proxy still answers while the test blocks on a child program.
fn run_on_thread(
    listener: TcpListener,
    upstream: &Access,
    plan: Arc<Mutex<Plan>>,
) -> io::Result<(oneshot::Sender<()>, JoinHandle<()>)> {
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let entered = runtime.enter();
    let listener = tokio::net::TcpListener::from_std(listener)?;
    runtime.spawn(server::serve(listener, upstream.client_without_retries(), plan));
    drop(entered);
    let (stop, stopped) = oneshot::channel();
    let thread = std::thread::Builder::new().name("fault-proxy".into());
    Ok((stop, thread.spawn(move || drop(runtime.block_on(stopped)))?))
}

impl Drop for FaultProxy {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

/// A fault that waits for its request, from [`FaultProxy::on_next`]. It stays in place if this is dropped.
#[derive(Debug)]
pub struct ScriptedFault {
    request: String,
    was_hit: watch::Receiver<bool>,
    _release: oneshot::Sender<()>,
}

impl ScriptedFault {
    /// Whether the request has reached the proxy.
    pub fn was_hit(&self) -> bool {
        *self.was_hit.borrow()
    }

    /// Waits up to a minute for the request to reach the proxy.
    pub async fn hit(&self) -> Result<()> {
        let _ = tokio::time::timeout(PATIENCE, self.was_hit.clone().wait_for(|hit| *hit)).await;
        self.was_hit().then_some(()).ok_or_else(|| Error::Timeout {
            what: format!("the request {}", self.request),
            after: PATIENCE,
            last: "check the method and the path, and that the client goes through the proxy".into(),
        })
    }

    /// Lets a request under [`Fault::Hold`] go on. Dropping this value does the same.
    pub fn release(self) {}
}
