//! The objects in the files of `-f`, narrowed by the other arguments, with the CRDs that are among them.

use std::{collections::HashMap, rc::Rc};

use anyhow::{Result, bail};
use kube_conditions::health::{KindInfo, ObjectView};
use serde_json::{Map, Value};

use super::{
    Gaps, Objects,
    copies::{Copies, Versions},
    fields::FieldSelector,
    input_check::InputCheck,
    labels::LabelSelector,
    words,
};
use crate::{
    cluster::Connection,
    input::{self, Entry, Source},
    json::field,
};

/// Files up to this size are read twice, so that a CRD counts for the objects before it too, and an object
/// for its older copies.
const READ_AHEAD: u64 = 8 * 1024 * 1024;

pub(crate) struct Files<'a> {
    sources: Vec<Source>,
    named: Vec<(&'a str, Option<&'a str>)>,
    labels: Option<LabelSelector>,
    fields: Option<FieldSelector>,
    namespace: Option<&'a str>,
}

impl<'a> Files<'a> {
    pub(crate) fn new(objects: &'a Objects, connection: &'a Connection) -> Result<Self> {
        let sources = match &objects.kustomize {
            Some(folder) => vec![Source::kustomization(folder)?],
            None if objects.files.is_empty() => {
                bail!("--local reads files: name them with -f (--filename) or -k")
            }
            None => input::sources(&objects.files, objects.recursive)?,
        };
        Ok(Self {
            sources,
            fields: objects.field_selector().map(str::parse).transpose()?,
            named: words::parse(&objects.words)?,
            labels: objects.selector().map(str::parse).transpose()?,
            namespace: connection.namespace().filter(|_| objects.local && !objects.all_namespaces),
        })
    }

    /// For a command that shows nothing before the end of its input: a short pipe is then read twice too.
    pub(crate) fn buffered(mut self) -> Result<Self> {
        self.sources.iter_mut().try_for_each(|source| source.buffer(READ_AHEAD))?;
        Ok(self)
    }

    /// Passes on the selected objects, with no regard for CRDs or copies. Every file must be readable.
    pub(crate) fn scan(&self, mut take: impl FnMut(&ObjectView<'_>) -> Result<()>) -> Result<()> {
        let take =
            |_, Entry { object, .. }: Entry<'_>| if self.selects(object) { take(object) } else { Ok(()) };
        input::read(&self.sources, take)?.forbid()
    }

    /// Passes on the selected objects.
    pub(crate) fn read(
        &self,
        versions: Versions,
        mut take: impl FnMut(Entry<'_>, Option<&Rc<KindInfo>>) -> Result<()>,
    ) -> Result<Gaps> {
        self.read_all(
            versions,
            |entry, info| if self.selects(entry.object) { take(entry, info) } else { Ok(()) },
        )
    }

    /// Passes on every object, selected or not.
    pub(crate) fn read_all(
        &self,
        versions: Versions,
        mut take: impl FnMut(Entry<'_>, Option<&Rc<KindInfo>>) -> Result<()>,
    ) -> Result<Gaps> {
        let (mut kinds, mut copies) = (Kinds::default(), Copies::new(versions));
        // Only selected objects count as copies. Else `TYPE.GROUP` would miss an object whose copy under another
        // group came first.
        let may_be_copy = |object: &ObjectView<'_>| self.named.is_empty() || self.selects(object);
        for (file, source) in self.sources.iter().enumerate() {
            if source.size().is_some_and(|size| size <= READ_AHEAD) {
                // The second reading reports any error, after the objects that come before it.
                _ = source.read(&mut |entry| {
                    kinds.learn(entry.object);
                    if may_be_copy(entry.object) {
                        copies.look_ahead(file, entry);
                    }
                    Ok(())
                });
            }
        }
        let mut check = InputCheck::new(self.namespace, &self.named);
        let unread = input::read(&self.sources, |file, entry| {
            kinds.learn(entry.object);
            check.inspect(entry.object, || self.selects(entry.object));
            let is_copy = may_be_copy(entry.object) && copies.is_copy(file, entry);
            if is_copy { Ok(()) } else { take(entry, kinds.of(entry.object)) }
        })?;
        Ok(Gaps { unread, absence: check.absence() })
    }

    pub(crate) fn selects(&self, object: &ObjectView<'_>) -> bool {
        let is_named = |(type_, name): &(&str, Option<&str>)| {
            is_of_type(object, type_) && name.is_none_or(|name| object.name() == Some(name))
        };
        let has_labels = |wanted: &LabelSelector| {
            let labels: Map<String, Value> = field(object.json(), &["metadata", "labels"]);
            wanted.matches(labels.iter().filter_map(|(key, value)| Some((key.as_str(), value.as_str()?))))
        };
        (self.named.is_empty() || self.named.iter().any(is_named))
            && self.namespace.is_none_or(|wanted| object.namespace().is_none_or(|own| own == wanted))
            && self.labels.as_ref().is_none_or(has_labels)
            && self.fields.as_ref().is_none_or(|fields| fields.accept(object))
    }
}

/// With no discovery to ask, a type is a kind or its regular plural.
pub(crate) fn is_of_type(object: &ObjectView<'_>, word: &str) -> bool {
    const SHORT_NAMES: [(&str, &str); 18] = [
        ("cj", "cronjob"),
        ("cm", "configmap"),
        ("crd", "customresourcedefinition"),
        ("deploy", "deployment"),
        ("ds", "daemonset"),
        ("hpa", "horizontalpodautoscaler"),
        ("ing", "ingress"),
        ("no", "node"),
        ("ns", "namespace"),
        ("pdb", "poddisruptionbudget"),
        ("po", "pod"),
        ("pv", "persistentvolume"),
        ("pvc", "persistentvolumeclaim"),
        ("rc", "replicationcontroller"),
        ("rs", "replicaset"),
        ("sa", "serviceaccount"),
        ("sts", "statefulset"),
        ("svc", "service"),
    ];
    let (word, kind) = (word.to_lowercase(), object.kind().unwrap_or_default().to_lowercase());
    let (name, qualifier) = word.split_once('.').unwrap_or((&word, ""));
    let singulars = [Some(name), name.strip_suffix('s'), name.strip_suffix("es")];
    let is_kind = singulars.contains(&Some(&kind))
        || name.strip_suffix("ies").is_some_and(|stem| kind.strip_suffix('y') == Some(stem))
        || SHORT_NAMES.contains(&(name, &kind));
    is_kind
        && (qualifier.is_empty()
            || qualifier == object.group()
            || qualifier.split_once('.').is_some_and(|(_, group)| group == object.group()))
}

/// What the CRDs seen so far say, by kind and then group.
#[derive(Default)]
struct Kinds(HashMap<String, HashMap<String, Rc<KindInfo>>>);

impl Kinds {
    fn learn(&mut self, object: &ObjectView<'_>) {
        if object.kind() == Some("CustomResourceDefinition")
            && let Some(info) = KindInfo::from_crd(object)
        {
            self.0.entry(info.kind().to_owned()).or_default().insert(info.group().to_owned(), Rc::new(info));
        }
    }

    fn of(&self, object: &ObjectView<'_>) -> Option<&Rc<KindInfo>> {
        self.0.get(object.kind()?)?.get(object.group())
    }
}
