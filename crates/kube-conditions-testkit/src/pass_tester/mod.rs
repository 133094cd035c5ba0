//! Real passes in a unit test, with no server.

mod objects;
mod outcome;
mod ready;

use crate::{ObjectVersion, lock};
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use k8s_openapi::{ClusterResourceScope, jiff::Timestamp};
use kube::{Client, Resource, client::Body, runtime::watcher::Event};
use kube_conditions::{
    __private::{self as library, TestEnvironment, Work},
    Failure, Reconciler, StatusReporter,
};
use objects::{Objects, query, refusal};
pub use outcome::TestedPass;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use std::{
    any::TypeId,
    fmt,
    sync::{Arc, Mutex},
    time::Duration,
};
use tokio::{
    sync::oneshot,
    time::{Instant, sleep},
};

const MANAGER: &str = "operator";

/// Runs real passes of a [`Reconciler`] over one object, on objects in memory.
///
/// Use it in a `#[tokio::test(start_paused = true)]`, so that delays take no time. A fixture needs no
/// uid, and is in the namespace `default` unless it names one.
///
/// It imitates no API server beyond storing what it is sent: nothing is validated or defaulted, and no
/// controller gives a child a status. Say what the server would refuse with [`refuse`](Self::refuse), and give a
/// child its status with [`make_ready`](Self::make_ready) or [`put`](Self::put). The client of a pass or an
/// operation reaches the same objects, but can't watch them, and its lists ignore selectors.
///
/// # Panics
///
/// Where the test makes no sense, as on a pass over an object that is gone.
pub struct PassTester<R: Reconciler> {
    reconciler: R,
    reporter: StatusReporter<R::Kind>,
    world: Arc<World>,
    namespace: String,
    path: String,
}

/// All that the reporter sees of the outside. The tester and the reporter share it.
struct World {
    objects: Mutex<Objects>,
    refusals: Mutex<Vec<Refusal>>,
    waiting_work: Mutex<Option<WaitingWork>>,
    began: (Timestamp, Instant),
}

/// Releases an operation that has started: `Some` ends it with that result, and `None` runs its work.
type WaitingWork = oneshot::Sender<Option<Result<(), Failure>>>;

/// The answer to each request with this method, whose path ends so.
struct Refusal {
    method: String,
    path_suffix: String,
    code: u16,
    message: String,
}

impl TestEnvironment for World {
    fn answer(&self, request: &http::Request<Vec<u8>>) -> kube::Result<String> {
        let path = request.uri().path();
        let applies = |it: &&Refusal| {
            request.method().as_str().eq_ignore_ascii_case(&it.method) && path.ends_with(&it.path_suffix)
        };
        if let Some(Refusal { code, message, .. }) = lock(&self.refusals).iter().find(applies) {
            return Err(refusal(*code, path, message));
        }
        Ok(lock(&self.objects).answer(request, self.now())?.to_string())
    }

    fn watch(&self, request: &http::Request<Vec<u8>>) -> BoxStream<'static, String> {
        let seconds =
            query(request, "timeoutSeconds").and_then(|seconds| seconds.parse().ok()).unwrap_or(u64::MAX);
        lock(&self.objects).watch(request).take_until(sleep(Duration::from_secs(seconds))).boxed()
    }

    fn client(self: Arc<Self>) -> Client {
        let answer = move |request: http::Request<Body>| {
            let world = self.clone();
            async move {
                let (parts, body) = request.into_parts();
                let request = http::Request::from_parts(parts, body.collect_bytes().await?.to_vec());
                let (code, body) = match world.answer(&request) {
                    Ok(body) => (200, body),
                    Err(kube::Error::Api(status)) => (status.code, json!(status).to_string()),
                    Err(error) => return Err(error),
                };
                http::Response::builder()
                    .status(code)
                    .body(Body::from(body.into_bytes()))
                    .map_err(kube::Error::HttpError)
            }
        };
        Client::new(tower::service_fn(answer), "default")
    }

    fn now(&self) -> Timestamp {
        self.began.0 + self.began.1.elapsed()
    }

    fn intercept(&self, work: Work) -> Work {
        let (sender, told) = oneshot::channel();
        *lock(&self.waiting_work) = Some(sender);
        Box::pin(async move {
            match told.await {
                Ok(Some(result)) => result,
                Ok(None) => work.await,
                Err(_) => std::future::pending().await,
            }
        })
    }
}

impl<R: Reconciler<Kind: Serialize + DeserializeOwned>> PassTester<R> {
    /// `object` is what the passes are over.
    pub fn new(reconciler: R, object: R::Kind) -> Self {
        let world = Arc::new(World {
            objects: Mutex::default(),
            refusals: Mutex::default(),
            waiting_work: Mutex::default(),
            began: (Timestamp::constant(1_767_225_600, 0), Instant::now()),
        });
        let reporter = library::reporter(&reconciler, MANAGER, world.clone());
        let namespace = object.meta().namespace.clone().unwrap_or_else(|| "default".into());
        let mut tester = Self { reconciler, reporter, world, namespace, path: String::new() };
        tester.path = tester.store(&object);
        tester
    }

    /// Runs one pass.
    pub async fn pass(&mut self) -> TestedPass {
        let before = self.json().expect("the object is gone, so no pass would come");
        while !lock(&self.world.objects).are_watches_drained() {
            tokio::task::yield_now().await;
        }
        let (next_pass, error) = library::pass(&self.reporter, &self.reconciler, parse(&before)).await;
        let object = match self.json() {
            Some(after) => {
                // As under `Operator`, the next pass is then not taken for the echo of this one.
                self.reporter.filter_echoes(stream::iter([Ok(Event::Apply(parse(&after)))])).count().await;
                ObjectVersion::new(after, self.world.now())
            }
            None => ObjectVersion::new(before.clone(), self.world.now()).deleted_at(self.world.now()),
        };
        let (old, new) = (&before["status"]["operation"], &object.status()["operation"]);
        let has_started =
            new["state"] == "Running" && [&old["id"], &old["attempt"]] != [&new["id"], &new["attempt"]];
        let operation = new["name"].as_str().filter(|_| has_started).map(str::to_owned);
        let log = std::mem::take(&mut lock(&self.world.objects).log);
        // The library adds a few milliseconds, so that a timer isn't early.
        let next_pass = next_pass.map(|delay| Duration::from_millis(delay.as_millis() as u64 / 10 * 10));
        TestedPass { object, log, operation, next_pass, error }
    }

    /// Lets the work of the operation that has started run, and gives the object once its outcome is stored.
    pub async fn run_operation(&mut self) -> ObjectVersion {
        self.release_work(None).await
    }

    /// Ends the operation that has started with this result, and doesn't run its work.
    pub async fn end_operation(&mut self, result: Result<(), Failure>) -> ObjectVersion {
        self.release_work(Some(result)).await
    }

    async fn release_work(&self, result: Option<Result<(), Failure>>) -> ObjectVersion {
        let waiting = lock(&self.world.waiting_work).take();
        assert!(waiting.is_some_and(|work| work.send(result).is_ok()), "no operation waits to run");
        let began = Instant::now();
        loop {
            sleep(began.elapsed() / 20 + Duration::from_millis(1)).await;
            let object = self.json().expect("the object went while its operation ran");
            if object["status"]["operation"]["state"] != "Running" {
                return ObjectVersion::new(object, self.world.now());
            }
            assert!(
                began.elapsed() < Duration::from_secs(7 * 24 * 3600),
                "the operation has no stored outcome after a week"
            );
        }
    }

    /// Moves the clock.
    pub async fn advance(&mut self, time: Duration) {
        sleep(time).await;
    }

    /// Changes the object, as a user would. A change of its spec is a new generation.
    pub fn edit(&mut self, change: impl FnOnce(&mut R::Kind)) {
        let mut object = parse(&self.json().expect("the object is gone"));
        change(&mut object);
        self.store(&object);
    }

    /// Deletes the object. It stays for as long as it has finalizers.
    pub fn delete(&mut self) {
        lock(&self.world.objects).delete(&self.path, self.world.now());
    }

    /// Stores a live object, such as a Secret, or a child with a status. It takes the place of one of its kind and name.
    pub fn put<C: Resource<DynamicType = ()> + Serialize + 'static>(&mut self, object: &C) {
        self.store(object);
    }

    /// A live object in the namespace of the object under test.
    pub fn get<C: Resource<DynamicType = ()> + DeserializeOwned + 'static>(&self, name: &str) -> Option<C> {
        lock(&self.world.objects).get(&self.path_of::<C>(None, name)).map(parse)
    }

    /// Gives such an object the status of one that is rolled out and healthy, as its controller would.
    ///
    /// A workload has all its replicas, a Job is complete, a claim is bound, and anything else is `Ready`.
    pub fn make_ready<C: Resource<DynamicType = ()> + 'static>(&mut self, name: &str) {
        let (path, mut objects) = (self.path_of::<C>(None, name), lock(&self.world.objects));
        let mut object = objects.get(&path).unwrap_or_else(|| panic!("there is no {path}")).clone();
        object["status"] = ready::status(&object, self.world.now());
        objects.put(&path, object);
    }

    /// Deletes such an object.
    pub fn remove<C: Resource<DynamicType = ()> + 'static>(&mut self, name: &str) {
        lock(&self.world.objects).delete(&self.path_of::<C>(None, name), self.world.now());
    }

    /// From now on, each request with this method whose path ends in `path_suffix` gets this answer.
    ///
    /// An apply is a `PATCH`, and a path looks like `/apis/apps/v1/namespaces/default/statefulsets/web`.
    pub fn refuse(&mut self, method: &str, path_suffix: &str, code: u16, message: &str) {
        let refusal =
            Refusal { method: method.into(), path_suffix: path_suffix.into(), code, message: message.into() };
        lock(&self.world.refusals).push(refusal);
    }

    /// Takes all [refusals](Self::refuse) back.
    pub fn stop_refusing(&mut self) {
        lock(&self.world.refusals).clear();
    }

    fn json(&self) -> Option<Value> {
        lock(&self.world.objects).get(&self.path).cloned()
    }

    /// Gives its path.
    fn store<C: Resource<DynamicType = ()> + Serialize + 'static>(&self, object: &C) -> String {
        let (meta, mut json) = (object.meta(), json!(object));
        let path = self
            .path_of::<C>(meta.namespace.as_deref(), meta.name.as_deref().expect("a fixture needs a name"));
        if is_namespaced::<C>() && meta.namespace.is_none() {
            json["metadata"]["namespace"] = self.namespace.as_str().into();
        }
        lock(&self.world.objects).put(&path, json);
        path
    }

    fn path_of<C: Resource<DynamicType = ()> + 'static>(
        &self,
        namespace: Option<&str>,
        name: &str,
    ) -> String {
        let namespace = is_namespaced::<C>().then(|| namespace.unwrap_or(&self.namespace));
        format!("{}/{name}", C::url_path(&(), namespace))
    }
}

fn is_namespaced<C: Resource + 'static>() -> bool {
    TypeId::of::<C::Scope>() != TypeId::of::<ClusterResourceScope>()
}

fn parse<C: DeserializeOwned>(json: &Value) -> C {
    C::deserialize(json).expect("a stored object fits its type")
}

impl<R: Reconciler> fmt::Debug for PassTester<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PassTester").field(&self.path).finish()
    }
}
