//! Whole elections on a paused clock, against a server that is late and loses replies.

use super::{Candidate, Election, LeaseTiming, default_name};
use crate::{
    policy::Now,
    store::{
        Backend,
        api::{Api, Lines, Reply, Request},
        clock::Clock,
        lock, merge,
    },
};
use fastrand::Rng;
use http::Method;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::core::Status;
use serde_json::{Value, json};
use std::{
    future::pending,
    sync::{Arc, Mutex},
    time::Duration,
};
use tokio::time::{Instant, sleep};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

const TICK: Duration = Duration::from_millis(50);

#[derive(Clone)]
struct Cluster(Arc<Mutex<State>>);

struct State {
    rng: Rng,
    lease: Option<Value>,
    version: u64,
    requests: usize,
    /// The share of requests that are late, lost or refused.
    trouble: f64,
    working: usize,
    most_working: usize,
    terms: usize,
}

impl State {
    fn answer(&mut self, request: &Request) -> Result<String, u16> {
        let body: Value = serde_json::from_slice(request.body()).unwrap_or_default();
        let is_dry_run = request.uri().query().is_some_and(|query| query.contains("dryRun"));
        let mut lease = match (request.method(), self.lease.clone()) {
            (&Method::POST, None) => json!({}),
            (&Method::POST, Some(_)) => return Err(409),
            (_, None) => return Err(404),
            (method, Some(lease)) if method == Method::GET || is_dry_run => return Ok(lease.to_string()),
            (_, Some(lease)) => lease,
        };
        if body["metadata"]
            .get("resourceVersion")
            .is_some_and(|it| *it != lease["metadata"]["resourceVersion"])
        {
            return Err(409);
        }
        merge::apply(lease.as_object_mut().unwrap(), body.as_object().unwrap());
        self.version += 1;
        lease["metadata"]["resourceVersion"] = self.version.to_string().into();
        Ok(self.lease.insert(lease).to_string())
    }
}

impl Api for Cluster {
    fn request(&self, request: Request) -> Reply<'_> {
        let (state, cluster) = (&mut *lock(&self.0), self.clone());
        state.requests += 1;
        let fault = (state.rng.f64() < state.trouble).then(|| state.rng.u8(..4));
        let mut delay = |is_late| Duration::from_millis(state.rng.u64(..if is_late { 20_000 } else { 20 }));
        let (there, back) = (delay(fault == Some(0)), delay(fault == Some(1)));
        // A task of its own, so that a request takes effect even after its sender has given up.
        let answered = tokio::spawn(async move {
            sleep(there).await;
            if fault == Some(2) { Err(503) } else { lock(&cluster.0).answer(&request) }
        });
        Box::pin(async move {
            let answer = answered.await.unwrap();
            sleep(back).await;
            if fault == Some(3) {
                pending::<()>().await;
            }
            answer.map_err(|code| kube::Error::Api(Status::failure("", "").with_code(code).boxed()))
        })
    }

    fn watch(&self, _: Request) -> Reply<'_, Lines> {
        unreachable!("an election watches nothing")
    }

    fn client(&self) -> kube::Client {
        unreachable!("an election needs no client")
    }
}

/// A wall clock that is wrong by a constant.
struct SkewedClock(Timestamp, Instant);

impl Clock for SkewedClock {
    fn now(&self) -> Now {
        Now { at: self.0 + self.1.elapsed(), entropy: 0 }
    }

    fn new_id(&self) -> uuid::Uuid {
        uuid::Uuid::nil()
    }
}

/// One process is at work for as long as this lives.
struct Term(Cluster);

impl Drop for Term {
    fn drop(&mut self) {
        lock(&self.0.0).working -= 1;
    }
}

/// Dropping it kills the process.
struct Process {
    task: AbortOnDropHandle<()>,
    stop: CancellationToken,
    leads: CancellationToken,
}

impl Cluster {
    fn new(seed: u64) -> Self {
        let rng = Rng::with_seed(seed);
        let state = State {
            rng,
            lease: None,
            version: 0,
            requests: 0,
            trouble: 0.0,
            working: 0,
            most_working: 0,
            terms: 0,
        };
        Self(Arc::new(Mutex::new(state)))
    }

    fn start(&self) -> Process {
        let (skew, id) = {
            let rng = &mut lock(&self.0).rng;
            (SignedDuration::from_secs(rng.i64(-1800..=1800)), rng.u32(..))
        };
        let clock = SkewedClock(Timestamp::constant(1_767_225_600, 0) + skew, Instant::now());
        let backend = Backend::with(Arc::new(self.clone()), Arc::new(clock), "test".into());
        let election =
            Election::new(format!("host-{id:08x}"), vec![], LeaseTiming::default(), Instant::now());
        let mut candidate = Candidate::new(Arc::new(backend), "default".into(), "test".into(), election);
        let (stop, leads, cluster) = (CancellationToken::new(), CancellationToken::new(), self.clone());
        let (stopped, led) = (stop.clone(), leads.clone());
        let task = tokio::spawn(async move {
            let lead = async {
                let until = candidate.acquire(drop).await;
                let _term = cluster.begin_term();
                led.cancel();
                candidate.renew(until, |_| true).await;
            };
            if stopped.run_until_cancelled(lead).await.is_none() {
                candidate.release().await;
            }
        });
        Process { task: AbortOnDropHandle::new(task), stop, leads }
    }

    fn begin_term(&self) -> Term {
        let state = &mut *lock(&self.0);
        (state.working, state.terms) = (state.working + 1, state.terms + 1);
        state.most_working = state.most_working.max(state.working);
        Term(self.clone())
    }

    /// How long it takes until somebody works. Processes that have ended are started again meanwhile.
    async fn time_to_leader(&self, processes: &mut [Process]) -> Duration {
        let began = Instant::now();
        loop {
            self.run(processes, TICK).await;
            if lock(&self.0).working > 0 || began.elapsed() > Duration::from_secs(60) {
                return began.elapsed();
            }
        }
    }

    async fn run(&self, processes: &mut [Process], time: Duration) {
        let began = Instant::now();
        while began.elapsed() < time {
            sleep((time / 20).max(TICK)).await;
            processes.iter_mut().filter(|it| it.task.is_finished()).for_each(|it| *it = self.start());
        }
    }
}

fn leader(processes: &mut [Process]) -> &mut Process {
    processes.iter_mut().find(|it| it.leads.is_cancelled() && !it.task.is_finished()).expect("a leader")
}

#[tokio::test(start_paused = true)]
async fn leadership_passes_on_without_overlap_under_faults() {
    let seeds = std::env::var("MODEL_SEEDS").map_or(60, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        let (cluster, mut rng) = (Cluster::new(seed), Rng::with_seed(seed));
        let mut processes = [(); 3].map(|()| cluster.start());
        for _ in 0..20 {
            lock(&cluster.0).trouble = [0.1, 0.3, 0.6, 1.0][rng.usize(..4)];
            cluster.run(&mut processes, Duration::from_secs(rng.u64(1..30))).await;
            match rng.u8(..4) {
                0 => processes[rng.usize(..3)] = cluster.start(),
                1 => processes[rng.usize(..3)].stop.cancel(),
                _ => {}
            }
        }
        lock(&cluster.0).trouble = 0.0;
        cluster.run(&mut processes, Duration::from_secs(45)).await;
        *leader(&mut processes) = cluster.start();
        let without_leader = cluster.time_to_leader(&mut processes).await;
        assert!(without_leader <= Duration::from_secs(20), "seed {seed}: {without_leader:?}");
        assert_eq!(lock(&cluster.0).most_working, 1, "seed {seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_renewal_is_one_request() {
    let cluster = Cluster::new(1);
    let mut alone = [cluster.start()];
    cluster.time_to_leader(&mut alone).await;
    lock(&cluster.0).requests = 0;
    cluster.run(&mut alone, Duration::from_secs(60)).await;
    assert_eq!(lock(&cluster.0).requests, 30);
}

#[tokio::test(start_paused = true)]
async fn a_leader_outlasts_short_outages_and_deletions_of_its_lease() {
    let cluster = Cluster::new(1);
    let mut alone = [cluster.start()];
    cluster.time_to_leader(&mut alone).await;
    cluster.run(&mut alone, Duration::from_secs(60)).await;

    let mut standbys = [cluster.start(), cluster.start()];
    for outage in 0..20 {
        lock(&cluster.0).trouble = 1.0;
        sleep(Duration::from_secs(4)).await;
        lock(&cluster.0).trouble = 0.0;
        cluster.run(&mut standbys, Duration::from_millis(21_000 + outage * 100)).await;
        lock(&cluster.0).lease = None;
        cluster.run(&mut standbys, Duration::from_secs(3)).await;
    }
    let state = lock(&cluster.0);
    assert!(state.terms == 1 && state.working == 1 && state.lease.is_some());
}

#[tokio::test(start_paused = true)]
async fn a_lease_without_a_holder_is_taken_at_once() {
    let cluster = Cluster::new(2);
    lock(&cluster.0).lease = Some(json!({"metadata": {"resourceVersion": "0"}}));
    let mut processes = [cluster.start(), cluster.start()];
    assert!(cluster.time_to_leader(&mut processes).await < Duration::from_secs(1));
    leader(&mut processes).stop.cancel();
    assert!(cluster.time_to_leader(&mut processes).await < Duration::from_secs(3));
    assert_eq!(lock(&cluster.0).terms, 2);
}

#[test]
fn the_default_name_tells_shards_apart() {
    let names = [
        default_name("shop", &["a".into()], None),
        default_name("shop", &["b".into()], None),
        default_name("shop", &[], Some("shard=a")),
        default_name("Shop", &[], None),
        default_name("_shop/.", &[], None),
    ];
    assert!(names.iter().all(|name| name.starts_with("shop-") && name.len() == 13), "{names:?}");
    assert_eq!(std::collections::BTreeSet::from(names).len(), 5);
}

#[test]
fn the_default_name_is_a_valid_object_name() {
    assert_eq!(default_name("shop.example.com", &[], None), "shop.example.com");
    assert!(default_name("店", &[], None).starts_with("operator-"));
    assert!(default_name(&"a.".repeat(200), &[], None).len() <= 253);
}
