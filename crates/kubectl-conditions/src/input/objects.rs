//! Picks the Kubernetes objects out of the values that a file holds.

use anyhow::Result;
use kube_conditions::health::ObjectView;

use super::{error::InputError, list::Part};
use crate::json::{field, field_text, with_type};

/// Go's typed clients drop `apiVersion` and `kind`, so support bundles hold built-in objects without them. Such an
/// object is taken to be of the kind of the first of these fields that it has.
const TYPICAL_FIELDS: [(&[&str], &str, &str); 16] = [
    (&["involvedObject"], "v1", "Event"),
    (&["spec", "containers"], "v1", "Pod"),
    (&["spec", "strategy"], "apps/v1", "Deployment"),
    (&["spec", "podManagementPolicy"], "apps/v1", "StatefulSet"),
    (&["status", "desiredNumberScheduled"], "apps/v1", "DaemonSet"),
    (&["status", "disruptionsAllowed"], "policy/v1", "PodDisruptionBudget"),
    (&["spec", "backoffLimit"], "batch/v1", "Job"),
    (&["spec", "jobTemplate"], "batch/v1", "CronJob"),
    (&["spec", "template"], "apps/v1", "ReplicaSet"),
    (&["spec", "sessionAffinity"], "v1", "Service"),
    (&["status", "loadBalancer"], "networking.k8s.io/v1", "Ingress"),
    (&["spec", "persistentVolumeReclaimPolicy"], "v1", "PersistentVolume"),
    (&["spec", "accessModes"], "v1", "PersistentVolumeClaim"),
    (&["status", "nodeInfo"], "v1", "Node"),
    (&["spec", "finalizers"], "v1", "Namespace"),
    (&["spec", "names"], "apiextensions.k8s.io/v1", "CustomResourceDefinition"),
];

/// An object of a file.
#[derive(Clone, Copy)]
pub(crate) struct Entry<'a> {
    pub(crate) object: &'a ObjectView<'a>,
    /// The number of the file's list that has it, if one does.
    pub(crate) list: Option<usize>,
    /// Whether a watch event says that the object is gone.
    pub(crate) is_deleted: bool,
}

/// Takes each object as it is read.
pub(crate) type Take<'t> = dyn FnMut(Entry<'_>) -> Result<()> + 't;

/// Goes through the parts of one file.
pub(super) struct Picker {
    is_in_folder: bool,
    objects: usize,
    lists: usize,
    /// The values that are neither an object nor a list.
    others: usize,
}

impl Picker {
    pub(super) fn new(is_in_folder: bool) -> Self {
        Self { is_in_folder, objects: 0, lists: 0, others: 0 }
    }

    pub(super) fn push(&mut self, part: Part<'_>, take: &mut Take<'_>) -> Result<()> {
        let value = match part {
            Part::Document(value) => value,
            Part::Item(object) => {
                return self.pick(Entry { object, list: Some(self.lists), is_deleted: false }, take);
            }
            Part::EndOfList => {
                self.lists += 1;
                return Ok(());
            }
        };
        match watch_event(value) {
            Some((type_, _)) if type_ == "BOOKMARK" => Ok(()),
            Some((type_, object)) => {
                self.pick(Entry { object: &object, list: None, is_deleted: type_ == "DELETED" }, take)
            }
            None => self.pick(Entry { object: value, list: None, is_deleted: false }, take),
        }
    }

    /// Whether the file was one of objects. An empty list is.
    pub(super) fn finish(self) -> Result<(), InputError> {
        match (self.objects, self.others) {
            (0, 0) if self.lists > 0 => Ok(()),
            (0, _) => Err(InputError::NoObjects),
            (_, 0) => Ok(()),
            (_, others) => Err(InputError::Mixed(others)),
        }
    }

    fn pick(&mut self, entry: Entry<'_>, take: &mut Take<'_>) -> Result<()> {
        let object = entry.object;
        let has = |path: &[&str]| field_text(object.json(), path).is_some();
        match object.kind() {
            Some("Status") if field::<String>(object.json(), &["status"]) == "Failure" => {
                return Err(InputError::Refusal(field(object.json(), &["message"])).into());
            }
            None | Some("") if object.name().is_some() && object.uid().is_some() => {
                if let Some((_, api_version, kind)) = TYPICAL_FIELDS.iter().find(|(path, ..)| has(path)) {
                    let typed = with_type(object.json(), api_version, kind);
                    self.objects += 1;
                    let object = &ObjectView::parse(&typed)?.or_type(*api_version, *kind);
                    return take(Entry { object, ..entry });
                } else if self.is_in_folder && has(&["status"]) {
                    return Err(InputError::NoKind.into());
                }
            }
            _ => {}
        }
        let is_typed = || object.kind().is_some() && object.api_version().is_some();
        let is_object = if self.is_in_folder {
            // Settings such as a kustomization have a type too, but no name and no status.
            (object.kind().is_some() && object.name().is_some())
                || (is_typed() && (has(&["metadata", "generateName"]) || has(&["status"])))
        } else {
            entry.list.is_some() || is_typed() || object.name().is_some()
        };
        if !is_object {
            self.others += 1;
            return Ok(());
        }
        self.objects += 1;
        take(entry)
    }
}

/// The type and the object of an event, as `kubectl get --watch --output-watch-events` prints it.
fn watch_event<'a>(value: &'a ObjectView<'_>) -> Option<(String, ObjectView<'a>)> {
    if value.kind().is_some_and(|kind| kind != "WatchEvent") {
        return None;
    }
    let type_: String = field(value.json(), &["type"]);
    let object = ObjectView::parse(field_text(value.json(), &["object"])?).ok()?;
    matches!(&*type_, "ADDED" | "MODIFIED" | "DELETED" | "BOOKMARK" | "ERROR").then_some((type_, object))
}
