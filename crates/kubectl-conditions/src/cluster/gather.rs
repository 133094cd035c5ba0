//! Reads what the walk for causes asks for, until it asks for nothing new.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    rc::Rc,
};

use futures::{StreamExt, future::join_all, stream};
use k8s_openapi::jiff::Timestamp;

use super::{Cluster, Discovery, MAX_REQUESTS, Query, RequestError, Resource};
use crate::{
    cause::{Answer, Diagnosis, Exploration, Id, Need, Root, Scope, Snapshot, is_built_in_group},
    rules,
};

/// After this many narrow requests for one kind in one namespace, one list serves all that follow.
const MAX_NARROW_READS: usize = 12;

/// Logs are read for this many crashes, the worst first.
const MAX_LOGS: usize = 10;

/// One request.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Read {
    /// At its preferred version.
    resource: Rc<Resource>,
    namespace: Option<String>,
    filter: Filter,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Filter {
    All,
    Name(String),
    Labels(String),
    /// The events about objects of a kind, or about one of them.
    About {
        kind: String,
        name: Option<String>,
        /// Without one, the warnings.
        reason: Option<&'static str>,
    },
    /// The Leases that are not those of Nodes.
    Elections,
}

impl Read {
    fn new(resource: &Rc<Resource>, namespace: &str, filter: Filter) -> Self {
        let namespace = (resource.namespaced && !namespace.is_empty()).then(|| namespace.to_owned());
        Self { resource: resource.clone(), namespace, filter }
    }

    /// The list that makes all reads like this one needless.
    fn widened(&self) -> Self {
        let filter = match &self.filter {
            Filter::About { kind, reason, .. } => {
                Filter::About { kind: kind.clone(), name: None, reason: *reason }
            }
            Filter::Elections => Filter::Elections,
            _ => Filter::All,
        };
        Self { filter, ..self.clone() }
    }

    fn query(&self) -> Query {
        let needs_content = matches!(&*self.resource.kind, "Lease" | "ControllerRevision");
        let query = Query { needs_content, ..Query::all(&self.resource, self.namespace.as_deref()) };
        match &self.filter {
            Filter::All => query,
            Filter::Name(name) => Query { names: vec![name.clone()], ..query },
            Filter::Labels(labels) => Query { labels: Some(labels.clone()), ..query },
            Filter::Elections => {
                Query { fields: Some("metadata.namespace!=kube-node-lease".into()), ..query }
            }
            Filter::About { kind, name, reason } => {
                let warnings = (kind != "PersistentVolumeClaim").then_some(("type", "Warning"));
                let name = name.as_deref().map(|name| ("involvedObject.name", name));
                let fields = [
                    Some(("involvedObject.kind", kind.as_str())),
                    name,
                    reason.map(|reason| ("reason", reason)).or(warnings),
                ];
                fields
                    .into_iter()
                    .flatten()
                    .fold(query, |query, (field, value)| query.with_field(field, value))
            }
        }
    }
}

/// Remembers what it has read, so it suits one look at a cluster, or a few in quick succession.
pub(crate) struct Gatherer<'a> {
    cluster: &'a Cluster,
    discovery: &'a Discovery,
    fetched: Snapshot,
    outcomes: HashMap<Read, Result<(), RequestError>>,
    /// How many narrow reads were asked for, by the list that would replace them.
    narrow_reads: HashMap<Read, usize>,
    /// The crashes whose logs were asked for. `None` if no log is to be read.
    logged: Option<HashSet<String>>,
}

impl<'a> Gatherer<'a> {
    pub(crate) fn new(cluster: &'a Cluster, discovery: &'a Discovery) -> Self {
        Self {
            cluster,
            discovery,
            fetched: Snapshot::default(),
            outcomes: HashMap::new(),
            narrow_reads: HashMap::new(),
            logged: None,
        }
    }

    /// Sets whether it reads the logs of the crashes that are causes.
    pub(crate) fn with_logs(self, reads_logs: bool) -> Self {
        Self { logged: reads_logs.then(HashSet::new), ..self }
    }

    /// Reads every kind that may be unwell, in a namespace or else in the whole cluster.
    ///
    /// `None` if no kind could be listed.
    pub(crate) async fn survey(&mut self, namespace: Option<&str>) -> Result<Option<Snapshot>, RequestError> {
        let kinds = self
            .discovery
            .listable()
            .filter(|kind| may_be_unwell(kind) && (kind.namespaced || namespace.is_none()));
        self.fetch(kinds.map(|kind| Read::new(kind, namespace.unwrap_or_default(), Filter::All)).collect())
            .await?;
        if !self.outcomes.values().any(Result::is_ok) {
            return Ok(None);
        }
        // Any Pod may have a probe that fails, and one list is cheaper than a request for each.
        if let Some(events) =
            self.discovery.by_kind("v1", "Event").filter(|_| !self.fetched.objects.is_empty())
        {
            let filter = Filter::About { kind: "Pod".to_owned(), name: None, reason: None };
            self.fetch(vec![Read::new(&events, namespace.unwrap_or_default(), filter)]).await?;
        }
        if let Some(name) = namespace {
            // The Namespace may be stuck in its deletion. Most of its users may not read it, so a refusal gives no
            // warning.
            let reads =
                self.reads_for(&Need::Object(Id::new("v1", "Namespace", "", name, ""))).unwrap_or_default();
            self.fetch(reads.clone()).await?;
            self.outcomes.retain(|read, _| !reads.contains(read));
        }
        Ok(Some(std::mem::take(&mut self.fetched)))
    }

    /// Notes that the caller lists `query` itself, and with what outcome.
    pub(crate) fn assume(&mut self, query: &Query, outcome: Result<(), RequestError>) {
        if query.names.is_empty() && query.labels.is_none() && query.fields.is_none() {
            let namespace = query.namespace.as_deref().unwrap_or_default();
            self.outcomes.insert(Read::new(&query.resource, namespace, Filter::All), outcome);
        }
    }

    /// `base` with all that the walk from `roots` needs, as far as the user may read it. Objects keep their
    /// positions.
    ///
    /// Fails only if the cluster as a whole can't be read.
    pub(crate) async fn complete(
        &mut self,
        base: &Snapshot,
        roots: &[Root],
        also: &[Need],
    ) -> Result<Snapshot, RequestError> {
        let mut answers = HashMap::new();
        loop {
            let mut snapshot = base.clone();
            snapshot.extend(&self.fetched);
            snapshot.set_live(answers.clone(), Timestamp::now());
            let mut needs = Exploration::new(&snapshot, roots).needs;
            needs.extend(also.iter().cloned());
            needs.retain(|need| !answers.contains_key(need));

            let (reads, known) = (self.plan(&needs), answers.len());
            let is_complete = reads.is_empty();
            self.fetch(reads).await?;
            answers
                .extend(needs.into_iter().filter_map(|need| self.answer(&need).map(|answer| (need, answer))));
            // A log may name a Service, and so lead further.
            if is_complete && answers.len() == known && !self.fetch_logs(&snapshot, roots).await {
                return Ok(snapshot);
            }
        }
    }

    /// Reads the logs of the causes that have crashed. Says whether any told something new.
    async fn fetch_logs(&mut self, snapshot: &Snapshot, roots: &[Root]) -> bool {
        let (cluster, Some(logged)) = (self.cluster, &mut self.logged) else { return false };
        let diagnosis = Diagnosis::new(snapshot, roots);
        let runs =
            diagnosis.causes.iter().filter_map(|cause| Some((diagnosis.id(cause.node), cause.failed_run()?)));
        let runs = runs.filter(|(pod, _)| is_namespace_name(pod.namespace()) && is_object_name(pod.name()));
        let runs = runs.filter(|(_, run)| logged.len() < MAX_LOGS && logged.insert(run.key.clone()));
        let tails = join_all(runs.map(async |(pod, run)| (run, cluster.log_tail(pod, run).await))).await;
        let told = tails
            .iter()
            .filter(|(run, tail)| tail.as_ref().is_some_and(|tail| self.fetched.add_log(run, tail)));
        told.count() > 0
    }

    /// The requests for `needs` that have not been made yet.
    fn plan(&mut self, needs: &HashSet<Need>) -> Vec<Read> {
        let wanted = needs.iter().filter_map(|need| self.reads_for(need)).flatten();
        let wanted: HashSet<_> =
            wanted.filter(|read| !self.has(read) && !self.outcomes.contains_key(read)).collect();
        for read in &wanted {
            *self.narrow_reads.entry(read.widened()).or_default() += 1;
        }
        let choose = |read: &Read| {
            let wide = read.widened();
            let is_worth_it = self.narrow_reads[&wide] > MAX_NARROW_READS || wanted.contains(&wide);
            match self.outcomes.get(&wide) {
                None if is_worth_it => Some(wide),
                // Whoever may not list a kind may not list a part of it, but may still get by name.
                Some(Err(_)) if !matches!(read.filter, Filter::Name(_)) => None,
                _ => Some(read.clone()),
            }
        };
        wanted.iter().filter_map(choose).collect::<HashSet<_>>().into_iter().collect()
    }

    /// Whether all that `read` would find is at hand.
    fn has(&self, read: &Read) -> bool {
        let all = Read { filter: Filter::All, ..read.clone() };
        let everywhere = |read: &Read| Read { namespace: None, ..read.clone() };
        [read, &read.widened(), &all, &everywhere(&read.widened()), &everywhere(&all)]
            .iter()
            .any(|read| matches!(self.outcomes.get(read), Some(Ok(()))))
    }

    fn answer(&self, need: &Need) -> Option<Answer> {
        let reads = self.reads_for(need)?;
        match (reads.first(), need) {
            (Some(first), _) => reads.iter().all(|read| self.has(read)).then_some(Answer::Read {
                api_version: first.resource.api_version(),
                is_namespaced: first.resource.namespaced,
            }),
            (None, Need::Object(id)) if id.api_version().is_empty() && !self.discovery.down.is_empty() => {
                None
            }
            (None, Need::Object(id)) => {
                (!self.discovery.is_down(id.group())).then_some(Answer::KindNotServed)
            }
            (None, _) => None,
        }
    }

    /// Empty if the cluster doesn't serve the kind. `None` if no object can have such a name: these come from
    /// other people's objects, and go into a URL.
    fn reads_for(&self, need: &Need) -> Option<Vec<Read>> {
        let of_kind = |id: &Id, filter: Filter| {
            let kinds = self.kinds_of(id);
            let lacks_namespace = matches!(filter, Filter::Name(_))
                && id.namespace().is_empty()
                && kinds.iter().any(|kind| kind.namespaced);
            (is_namespace_name(id.namespace()) && !lacks_namespace)
                .then(|| kinds.iter().map(|kind| Read::new(kind, id.namespace(), filter.clone())).collect())
        };
        let events = |id: &Id, reason| {
            let filter =
                Filter::About { kind: id.kind().to_owned(), name: Some(id.name().to_owned()), reason };
            of_kind(&Id::new("v1", "Event", id.namespace(), "", ""), filter)
        };
        let in_scope = |scope: &Scope, is_wanted: fn(&Resource) -> bool| {
            let namespace = scope.namespace().unwrap_or_default();
            let kinds =
                self.discovery.listable().filter(|kind| scope.admits(kind.namespaced) && is_wanted(kind));
            is_namespace_name(namespace)
                .then(|| kinds.map(|kind| Read::new(kind, namespace, Filter::All)).collect())
        };
        match need {
            Need::Object(id) if is_object_name(id.name()) => of_kind(id, Filter::Name(id.name().to_owned())),
            Need::Object(_) => None,
            Need::List { of, selector } if selector.is_empty() => of_kind(of, Filter::All),
            Need::List { of, selector } => of_kind(of, Filter::Labels(selector.clone())),
            // CRDs are large, and hardly ever the children that are at fault.
            Need::Children(scope) => in_scope(scope, |kind| may_be_unwell(kind) && !kind.is_crd()),
            Need::Everything(scope) => {
                in_scope(scope, |kind| kind.to_string() != "events" && kind.group != "metrics.k8s.io")
            }
            Need::CustomObjects(namespace) => {
                in_scope(&Scope::Namespace(namespace.clone()), |kind| !is_built_in_group(&kind.group))
            }
            Need::Leases(namespace) => {
                let leases = |namespace| {
                    of_kind(&Id::new("coordination.k8s.io/v1", "Lease", namespace, "", ""), Filter::Elections)
                };
                let everywhere: Vec<Read> = leases("")?;
                let is_refused =
                    everywhere.iter().any(|read| matches!(self.outcomes.get(read), Some(Err(_))));
                if is_refused { leases(namespace) } else { Some(everywhere) }
            }
            Need::Events(id) => events(id, None),
            Need::EventsWithReason(id, reason) => events(id, Some(reason)),
        }
    }

    /// A reference without a group may mean the kind of that name in any.
    fn kinds_of(&self, id: &Id) -> Vec<Rc<Resource>> {
        match id.api_version() {
            "" => self.discovery.listable().filter(|kind| kind.kind == id.kind()).cloned().collect(),
            _ => Vec::from_iter(self.discovery.by_kind(&format!("{}/", id.group()), id.kind())),
        }
    }

    async fn fetch(&mut self, reads: Vec<Read>) -> Result<(), RequestError> {
        let cluster = self.cluster;
        let fetches = reads.into_iter().map(async |read| {
            let query = read.query();
            let page = match read.filter {
                Filter::Name(_) => cluster.first_page(&query).await,
                _ => cluster.list(&query).await,
            };
            (read, page)
        });
        let mut fetches = stream::iter(fetches).buffer_unordered(MAX_REQUESTS);
        while let Some((read, page)) = fetches.next().await {
            let outcome = match page {
                // A 400 is for a selector, which comes from somebody's object.
                Err(error) if !error.concerns_one_kind() && error.code() != Some(400) => return Err(error),
                Err(error) => Err(error),
                Ok(page) => {
                    let now = Timestamp::now();
                    page.items.iter().for_each(|item| _ = self.fetched.add(item, now));
                    Ok(())
                }
            };
            self.outcomes.insert(read, outcome);
        }
        Ok(())
    }

    /// What could not be read, a sentence each.
    pub(crate) fn unseen(&self) -> Vec<String> {
        let (mut forbidden, mut errors) = (BTreeSet::new(), HashMap::new());
        for (read, outcome) in self.outcomes.iter().filter(|(read, _)| !self.has(read)) {
            match outcome {
                // Few users may read these, and they only add detail to a cause, so a refusal gives no warning.
                Err(_) if matches!(&*read.resource.kind, "Lease" | "ControllerRevision") => {}
                Err(error) if error.code() == Some(403) && read.resource.kind != "Event" => {
                    forbidden.insert(read.resource.to_string());
                }
                Err(error) => _ = errors.insert(read.resource.to_string(), error.to_string()),
                Ok(()) => {}
            }
        }
        let mut sentences: Vec<_> = errors.into_values().collect();
        sentences.sort();
        if !forbidden.is_empty() {
            let kinds = Vec::from_iter(forbidden).join(", ");
            sentences.push(format!("a cause may be hidden, since it is forbidden to read {kinds}"));
        }
        sentences
    }

    /// How many requests were made, and how many objects they found.
    pub(crate) fn cost(&self) -> (usize, usize) {
        (self.outcomes.len() + self.logged.as_ref().map_or(0, HashSet::len), self.fetched.objects.len())
    }

    /// The lists of Pods that were read, in which a change may well change the causes.
    pub(crate) fn pod_queries(&self) -> Vec<Query> {
        let lists = self
            .outcomes
            .iter()
            .filter(|(read, outcome)| outcome.is_ok() && read.resource.to_string() == "pods");
        lists.map(|(read, _)| read.query()).collect()
    }
}

/// Whether the kind can have a status or has a rule of the user's, or sends traffic to something that can.
fn may_be_unwell(kind: &Resource) -> bool {
    const BUILT_IN: &str = "Pod Service PersistentVolumeClaim PersistentVolume ReplicationController Node Namespace \
        Deployment ReplicaSet StatefulSet DaemonSet Job CronJob Ingress HorizontalPodAutoscaler PodDisruptionBudget \
        APIService CustomResourceDefinition ValidatingWebhookConfiguration MutatingWebhookConfiguration \
        VolumeAttachment";
    !is_built_in_group(&kind.group)
        || rules::find(&kind.group, &kind.kind).is_some()
        || BUILT_IN.split_whitespace().any(|name| name == kind.kind)
}

/// The empty name stands for none.
fn is_namespace_name(name: &str) -> bool {
    name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
}

fn is_object_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._:@".contains(c))
}
