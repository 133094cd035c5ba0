//! From the arguments to a snapshot in which to look for causes, out of files or a cluster.

use anyhow::{Result, bail};
use k8s_openapi::jiff::Timestamp;

use crate::{
    cause::{Diagnosis, Id, Need, Root, Snapshot},
    cluster::{Connection, Gatherer, Query},
    input::Entry,
    item::Item,
    logs,
    select::{Files, Gaps, Objects, Remote, Versions},
    terminal,
};

#[derive(Default)]
pub(crate) struct Survey {
    pub(crate) snapshot: Snapshot,
    pub(crate) roots: Vec<Root>,
    pub(crate) gaps: Gaps,
}

impl Survey {
    /// Adds an object to find the causes of. Returns its position, unless it is an event.
    pub(crate) fn add_root(&mut self, item: &Item, is_named: bool) -> Option<usize> {
        let position = self.snapshot.add(item, Timestamp::now())?;
        self.roots.push(Root { position, is_named });
        Some(position)
    }

    /// Reads all objects of the files, and passes on those that the arguments select, with their positions.
    pub(crate) fn of_files(
        objects: &Objects,
        connection: &Connection,
        mut take: impl FnMut(Item, Option<usize>),
    ) -> Result<Self> {
        let files = Files::new(objects, connection)?.buffered()?;
        let is_named = objects.has_names();
        let (mut survey, now) = (Self::default(), Timestamp::now());
        let gaps = files.read_all(Versions::Newest, |Entry { object, .. }, info| {
            let item = Item::new(object.clone(), info.cloned());
            let position = survey.snapshot.add(&item, now);
            if files.selects(object) {
                survey.roots.extend(position.map(|position| Root { position, is_named }));
                take(item, position);
            }
            Ok(())
        })?;
        Ok(Self { gaps, ..survey })
    }

    /// Adds what the logs in the folders of `-f` say of the crashes among the causes.
    pub(crate) fn read_log_files(&mut self, objects: &Objects, flags: &logs::Flags) {
        let folders = objects.folders();
        if flags.reads_files() && !folders.is_empty() {
            for (run, tail) in logs::in_folders(&folders, objects.recursive, &self.diagnose()) {
                self.snapshot.add_log(&run, &tail);
            }
        }
    }

    /// Reads the objects that the arguments name, and passes them on. The error beside the survey is for after
    /// the rest has been shown, such as a name that doesn't exist.
    pub(crate) async fn of_queries(
        remote: &Remote,
        mut take: impl FnMut(&Query, Item, Option<usize>),
    ) -> (Self, Result<()>) {
        let mut survey = Self::default();
        let add = |query: &Query, item| {
            let position = survey.add_root(&item, !query.names.is_empty());
            take(query, item, position);
            Ok(())
        };
        let read = remote.cluster.read(&remote.queries, add).await;
        if read.is_ok() {
            survey.gaps = remote.gaps(survey.has_namespaced()).await;
        }
        (survey, read)
    }

    /// Reads all that may be unwell in the namespace, or in the whole cluster, and follows its links.
    pub(crate) async fn of_namespace(
        remote: &Remote,
        mut gatherer: Gatherer<'_>,
        is_everywhere: bool,
    ) -> Result<Self> {
        let Some(snapshot) = gatherer.survey((!is_everywhere).then(|| remote.cluster.namespace())).await?
        else {
            bail!("no kind could be listed: try one namespace with -n, or see `kubectl auth can-i --list`");
        };
        let roots = (0..snapshot.objects.len()).map(|position| Root { position, is_named: false }).collect();
        let mut survey = Self { snapshot, roots, gaps: Gaps::default() };
        survey.gaps = remote.gaps(survey.has_namespaced()).await;
        survey.follow_links(&mut gatherer, &[]).await?;
        Ok(survey)
    }

    /// Adds what the links from the roots lead to, and `also`. Warns of what could not be read.
    pub(crate) async fn follow_links(&mut self, gatherer: &mut Gatherer<'_>, also: &[Need]) -> Result<()> {
        self.snapshot = gatherer.complete(&self.snapshot, &self.roots, also).await?;
        gatherer.unseen().iter().for_each(terminal::warn);
        Ok(())
    }

    fn has_namespaced(&self) -> bool {
        self.snapshot.objects.iter().any(|object| !object.id.namespace().is_empty())
    }

    pub(crate) fn root_id(&self, root: &Root) -> &Id {
        &self.snapshot.objects[root.position].id
    }

    pub(crate) fn diagnose(&self) -> Diagnosis<'_> {
        Diagnosis::new(&self.snapshot, &self.roots)
    }
}

/// Says which kinds the walk looked for in vain in the files, so that nobody takes their absence for health.
pub(crate) fn warn_of_gaps(diagnosis: &Diagnosis<'_>) {
    const MAX_KINDS: usize = 10;
    let kinds: Vec<_> = diagnosis.walk.not_in_dump.iter().take(MAX_KINDS).map(String::as_str).collect();
    if !kinds.is_empty() {
        terminal::warn(format_args!(
            "a cause may be hidden, since the files lack these kinds: {}",
            kinds.join(", ")
        ));
    }
}
