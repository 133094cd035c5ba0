//! From the arguments to the objects that they name, in a cluster or in files.

mod copies;
mod fields;
mod files;
mod input_check;
mod labels;
mod objects;
mod words;

use std::{collections::HashSet, fmt, rc::Rc};

use anyhow::{Result, bail};
use kube_conditions::health::ObjectView;

pub(crate) use self::{
    copies::Versions,
    files::{Files, is_of_type},
    objects::{Objects, switch},
};
use crate::{
    cause::Id,
    cluster::{Cluster, Connection, Discovery, Query, split_api_version},
    input::Unread,
    item::Item,
    json::field_text,
    terminal,
};

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Type {
    /// As the user typed it: a kind, a resource, a short name or a category.
    Word(String),
    /// As a manifest has it.
    Kind {
        api_version: String,
        kind: String,
    },
    Every,
}

impl Type {
    pub(crate) fn group(&self) -> &str {
        match self {
            Self::Word(word) => word.split_once('.').map_or("", |(_, group)| group),
            Self::Kind { api_version, .. } => split_api_version(api_version).0,
            Self::Every => "",
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Word(word) => write!(f, "type \"{word}\""),
            Self::Kind { api_version, kind } => write!(f, "kind {kind} of {api_version}"),
            Self::Every => f.write_str("type that can be listed"),
        }
    }
}

/// Objects that the user named, before the cluster says what their type is.
#[derive(Clone)]
pub(crate) struct Target {
    pub(crate) type_: Type,
    /// A manifest's own.
    namespace: Option<String>,
    pub(crate) names: Vec<String>,
}

pub(crate) struct Selection {
    pub(crate) targets: Vec<Target>,
    pub(crate) labels: Option<String>,
    fields: Option<String>,
    all_namespaces: bool,
    /// Whether every kind includes events. They have no health, and never stop coming.
    has_events: bool,
    /// The flag `-n`, which no manifest may contradict.
    namespace: Option<String>,
    /// Whether a manifest leaves its object's name to the API server.
    pub(crate) has_generated_names: bool,
    /// The kind and name of each manifest that is a hook of Helm's.
    pub(crate) hooks: HashSet<(String, String)>,
}

impl Selection {
    pub(crate) fn new(objects: &Objects, connection: &Connection) -> Result<Self> {
        if objects.are_unnamed() && !objects.all_namespaces {
            bail!(
                "name some objects, such as `deployments`, `deploy/web` or `-f FILE`, or use -A for all that the cluster has"
            );
        }
        Self::or_every_kind(objects, connection)
    }

    /// For `wait` and `watch`, which take a selector or a namespace with no type for every kind.
    pub(crate) fn to_follow(objects: &Objects, connection: &Connection) -> Result<Self> {
        let is_narrowed =
            objects.selector().or(objects.field_selector()).or(connection.namespace()).is_some();
        let new = if is_narrowed { Self::or_every_kind } else { Self::new };
        Ok(Self { has_events: false, ..new(objects, connection)?.merged() })
    }

    /// As [`new`](Self::new), but naming nothing means every kind in the namespace.
    pub(crate) fn or_every_kind(objects: &Objects, connection: &Connection) -> Result<Self> {
        let mut selection = Self {
            targets: Vec::new(),
            labels: objects.selector().map(str::to_owned),
            fields: objects.field_selector().map(str::to_owned),
            all_namespaces: objects.all_namespaces,
            namespace: connection.namespace().map(str::to_owned),
            has_events: true,
            has_generated_names: false,
            hooks: HashSet::new(),
        };
        match (&objects.words[..], objects.has_files()) {
            ([], false) => {
                selection.targets.push(Target { type_: Type::Every, namespace: None, names: Vec::new() })
            }
            ([], true) if selection.fields.is_some() => {
                bail!("give either -f or --field-selector. To pick some objects out of files, add --local")
            }
            ([], true) => selection.add_files(&Files::new(objects, connection)?)?,
            (words, false) => selection.add_words(words)?,
            _ => bail!("give either -f or TYPE and NAME. To pick some objects out of files, add --local"),
        }
        Ok(selection)
    }

    fn add_words(&mut self, words: &[String]) -> Result<()> {
        for (type_, name) in words::parse(words)? {
            if name.is_some() && self.labels.is_some() {
                bail!("give either names or -l, not both");
            }
            if name.is_some() && self.fields.is_some() {
                bail!("give either names or --field-selector, not both");
            }
            let names = name.map(str::to_owned).into_iter().collect();
            self.targets.push(Target { type_: Type::Word(type_.to_owned()), namespace: None, names });
        }
        Ok(())
    }

    fn add_files(&mut self, files: &Files<'_>) -> Result<()> {
        // As with kubectl, the selector picks among the manifests.
        (self.labels, self.all_namespaces) = (None, false);
        files.scan(|object| {
            if is_helm_hook(object) {
                match object.kind().zip(object.name()) {
                    Some((kind, name)) => _ = self.hooks.insert((kind.to_owned(), name.to_owned())),
                    // Only Helm knows the name that it got.
                    None => return Ok(()),
                }
            }
            match (object.api_version(), object.kind(), object.name().filter(|name| !name.is_empty())) {
                (Some(api_version), Some(kind), Some(name)) => self.targets.push(Target {
                    type_: Type::Kind { api_version: api_version.to_owned(), kind: kind.to_owned() },
                    namespace: object.namespace().filter(|name| !name.is_empty()).map(str::to_owned),
                    names: vec![name.to_owned()],
                }),
                _ => {
                    self.has_generated_names |=
                        field_text(object.json(), &["metadata", "generateName"]).is_some();
                    terminal::warn(format_args!(
                        "left out {}: to be looked up, it needs apiVersion, kind and metadata.name",
                        Id::of(object).label()
                    ));
                }
            }
            Ok(())
        })
    }

    /// Joins the targets of one type and namespace, so that one watch serves them all.
    pub(crate) fn merged(mut self) -> Self {
        for target in std::mem::take(&mut self.targets) {
            match self
                .targets
                .iter_mut()
                .find(|other| other.type_ == target.type_ && other.namespace == target.namespace)
            {
                Some(other) => other.names.extend(target.names),
                None => self.targets.push(target),
            }
        }
        self
    }

    /// The queries for `target`: several for a category, and none for a type that the cluster lacks.
    pub(crate) fn resolve(
        &self,
        target: &Target,
        discovery: &Discovery,
        cluster: &Cluster,
    ) -> Result<Vec<Query>> {
        let (resources, is_implied) = match &target.type_ {
            Type::Every => {
                let kinds =
                    discovery.listable().filter(|resource| resource.namespaced || self.all_namespaces);
                (
                    kinds.filter(|resource| self.has_events || resource.kind != "Event").cloned().collect(),
                    true,
                )
            }
            Type::Kind { api_version, kind } => (Vec::from_iter(discovery.by_kind(api_version, kind)), false),
            Type::Word(word) => match discovery.category(word) {
                members if members.is_empty() => (Vec::from_iter(discovery.by_word(word)), false),
                members => (members, true),
            },
        };
        let namespace = target.namespace.as_deref().unwrap_or(cluster.namespace());
        if resources.iter().any(|resource| resource.namespaced) {
            if let Some(flag) = self.namespace.as_deref().filter(|flag| *flag != namespace) {
                bail!("a manifest has the namespace \"{namespace}\", and -n says \"{flag}\": leave -n out");
            }
            if !namespace.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
                bail!("\"{namespace}\" is not the name of a namespace");
            }
            if self.all_namespaces && !target.names.is_empty() {
                bail!("a name can't be looked up in all namespaces: use -n in place of -A");
            }
        }
        let namespace = Some(namespace).filter(|_| !self.all_namespaces);
        let query = |resource| Query {
            names: target.names.clone(),
            labels: self.labels.clone(),
            fields: self.fields.clone(),
            is_implied,
            ..Query::all(resource, namespace)
        };
        Ok(resources.iter().map(query).collect())
    }

    /// Resolves every target. The error, if any, is for after the rest has been shown.
    fn resolve_all(&self, discovery: &Discovery, cluster: &Cluster) -> Result<(Vec<Query>, Result<()>)> {
        let (mut queries, mut unknown, mut is_broad) = (Vec::new(), Vec::new(), false);
        for target in &self.targets {
            let found = self.resolve(target, discovery, cluster)?;
            let is_down = discovery.is_down(target.type_.group()) && target.names.is_empty();
            if found.is_empty() && !(is_down && self.targets.len() > 1) && !unknown.contains(&target.type_) {
                unknown.push(target.type_.clone());
            }
            is_broad |= found.first().is_none_or(|query| query.is_implied);
            queries.extend(found);
        }
        if is_broad {
            warn_of_groups_down(discovery);
        }
        Ok((queries, unknown_types(&unknown)))
    }
}

pub(crate) fn is_helm_hook(object: &ObjectView<'_>) -> bool {
    field_text(object.json(), &["metadata", "annotations", "helm.sh/hook"]).is_some()
}

pub(crate) fn unknown_types(types: &[Type]) -> Result<()> {
    if types.is_empty() {
        return Ok(());
    }
    let types: Vec<_> = types.iter().map(ToString::to_string).collect();
    bail!("the cluster serves no {}: `kubectl api-resources` lists what it has", types.join(" and no "))
}

pub(crate) fn warn_of_groups_down(discovery: &Discovery) {
    for group in &discovery.down {
        terminal::warn(format_args!("the API group {group} is down, and its kinds are left out"));
    }
}

/// Why the objects that were read may not be those that the user meant.
#[derive(Default)]
#[must_use]
pub(crate) struct Gaps {
    unread: Unread,
    /// The sentence to say if the namespace doesn't exist, or the files lack an object that was named.
    absence: Option<String>,
}

impl Gaps {
    /// A gate, whose exit code vouches for the objects, fails on a gap. Any other command only warns.
    pub(crate) fn check(&self, is_gate: bool) -> Result<()> {
        match &self.absence {
            Some(sentence) if is_gate => bail!("{sentence}"),
            Some(sentence) => terminal::warn(sentence),
            None => {}
        }
        if is_gate { self.unread.forbid() } else { Ok(()) }
    }
}

/// A connection to a cluster, and the queries that the arguments come to there.
pub(crate) struct Remote {
    pub(crate) cluster: Rc<Cluster>,
    pub(crate) discovery: Discovery,
    pub(crate) queries: Vec<Query>,
    unknown_types: Result<()>,
}

impl Remote {
    pub(crate) async fn open(selection: &Selection, connection: &Connection) -> Result<Self> {
        let cluster = Cluster::connect(connection)?;
        let discovery = cluster.discover().await?;
        let (queries, unknown_types) = selection.resolve_all(&discovery, &cluster)?;
        Ok(Self { cluster, discovery, queries, unknown_types })
    }

    /// A list in a namespace that doesn't exist is merely empty. So unless an object of the namespace was found,
    /// this asks for the namespace itself. A user who may not ask gets no answer.
    pub(crate) async fn gaps(&self, has_found_namespaced: bool) -> Gaps {
        let namespace = self.queries.iter().find_map(|query| query.namespace.as_deref());
        let absence = match namespace {
            Some(name) if !has_found_namespaced && self.cluster.lacks_namespace(name).await => Some(format!(
                "the namespace \"{name}\" doesn't exist: `kubectl get namespaces` lists those that do"
            )),
            _ => None,
        };
        Gaps { absence, ..Gaps::default() }
    }

    /// For a command that does all that was asked, or nothing.
    pub(crate) fn whole(mut self) -> Result<Self> {
        std::mem::replace(&mut self.unknown_types, Ok(())).map(|()| self)
    }
}

/// Passes on each object of a selection in the cluster.
pub(crate) async fn each_selected(
    selection: &Selection,
    connection: &Connection,
    mut take: impl FnMut(Item) -> Result<()>,
) -> Result<Gaps> {
    let remote = Remote::open(selection, connection).await?;
    let mut has_found_namespaced = false;
    let take = |query: &Query, item| {
        has_found_namespaced |= query.resource.namespaced;
        take(item)
    };
    let read = remote.cluster.read(&remote.queries, take).await;
    if let (Err(error), Err(_)) = (&remote.unknown_types, &read) {
        terminal::error(error);
    }
    read?;
    Ok(remote.whole()?.gaps(has_found_namespaced).await)
}

pub(crate) const NOTHING_FOUND: &str = "no objects found: check the type, -n and -l";
