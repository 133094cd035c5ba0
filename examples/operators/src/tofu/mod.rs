//! Drives the real OpenTofu, with each workspace's state in `workspaces/NAMESPACE/NAME`.

mod folder;
mod inputs;
mod process;
mod sensitive;
mod state;
mod stream;

pub(crate) use inputs::{Config, Inputs, Variables};

use crate::workspace::{Workspace, WorkspaceSpec, WorkspaceStatus};
use anyhow::Context;
use folder::Folder;
use kube::ResourceExt;
use kube_conditions::{Failure, OperationHandle};
use process::Running;
use std::{
    fs::{File, TryLockError},
    io,
    path::{Path, PathBuf, absolute},
    time::Duration,
};
use stream::Transcript;
use tokio::time::sleep;

const POLL: Duration = Duration::from_millis(50);
/// For the state's own lock, which somebody who runs OpenTofu by hand may hold.
const LOCK_TIMEOUT: &str = "-lock-timeout=5m";

type Operation = OperationHandle<WorkspaceStatus>;

pub(crate) struct Tofu {
    program: PathBuf,
    root: PathBuf,
}

impl Tofu {
    pub(crate) fn new(program: &Path, cloud: &Path) -> io::Result<Self> {
        Ok(Self { program: absolute(program)?, root: absolute(cloud.join("workspaces"))? })
    }

    pub(crate) fn is_provisioned(&self, workspace: &Workspace) -> anyhow::Result<bool> {
        Ok(self.folder(workspace).journal()?.provisioned)
    }

    /// Takes the workspace's folder, after any run that outlived its operator has ended.
    pub(crate) async fn open(&self, workspace: &Workspace, op: Operation) -> Result<Session<'_>, Failure> {
        let folder = self.folder(workspace);
        let lock = folder.lock_file()?;
        loop {
            match lock.try_lock() {
                Ok(()) => return Ok(Session { program: &self.program, folder, lock, op }),
                Err(TryLockError::WouldBlock) if !op.is_cancelled() => {
                    op.progress("waiting for an earlier run of OpenTofu to end");
                    sleep(POLL).await;
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    fn folder(&self, workspace: &Workspace) -> Folder {
        Folder(self.root.join(workspace.namespace().unwrap_or_default()).join(workspace.name_any()))
    }
}

/// One operation's sole use of a workspace's folder.
pub(crate) struct Session<'a> {
    program: &'a Path,
    folder: Folder,
    lock: File,
    op: Operation,
}

impl Session<'_> {
    pub(crate) async fn apply(&self, inputs: &Inputs) -> Result<(), Failure> {
        self.prepare(inputs).await?;
        self.folder.note(|journal| {
            journal
                .variables
                .extend(inputs.spec().variables_secret.map(|name| (name, inputs.variables.clone())));
            journal.attempted = Some(inputs.spec());
        })?;
        let before = self.folder.state()?;
        let note_applied = || self.folder.note(|journal| journal.applied = Some(inputs.spec()));
        let applied = self.run(&["apply", "-auto-approve", LOCK_TIMEOUT], inputs, note_applied).await;
        // A run may rewrite the state without touching a resource. If it encrypted the state with a new key, only
        // this spec can read it for the destroy.
        if applied.is_err() && self.folder.state().is_ok_and(|state| state != before) {
            note_applied()?;
        }
        applied?;
        Ok(self
            .folder
            .note(|journal| (journal.provisioned, journal.applied) = (true, Some(inputs.spec())))?)
    }

    /// `None`: the state holds nothing to destroy.
    pub(crate) fn spec_to_destroy(&self, present: &WorkspaceSpec) -> Result<Option<WorkspaceSpec>, Failure> {
        if self.folder.state()?.is_empty() {
            return Ok(None);
        }
        self.folder.note(|journal| _ = journal.at_deletion.get_or_insert_with(|| present.clone()))?;
        Ok(Some(self.folder.journal()?.spec_to_destroy(present).clone()))
    }

    /// What the Secret that `spec` names held at the last apply.
    pub(crate) fn last_variables(&self, spec: &WorkspaceSpec) -> Result<Option<Variables>, Failure> {
        let mut by_secret = self.folder.journal()?.variables;
        let variables = spec.variables_secret.as_ref().and_then(|name| by_secret.remove(name));
        Ok(variables.map(|all| all.into_iter().map(|(name, value)| (name, value.into_bytes())).collect()))
    }

    pub(crate) async fn destroy(&self, inputs: &Inputs) -> Result<(), Failure> {
        self.prepare(inputs).await?;
        let mut has_begun = false;
        let begun = || {
            has_begun = true;
            Ok(())
        };
        match self.run(&["destroy", "-auto-approve", LOCK_TIMEOUT], inputs, begun).await {
            // The refresh reads data sources and checks conditions. What those name may have been deleted
            // first, and the state has all that destroying needs.
            Err(_) if !has_begun => {
                self.run(&["destroy", "-auto-approve", "-refresh=false", LOCK_TIMEOUT], inputs, || Ok(()))
                    .await
            }
            destroyed => destroyed,
        }
    }

    pub(crate) fn remove(self) -> Result<(), Failure> {
        Ok(self.folder.remove()?)
    }

    async fn prepare(&self, inputs: &Inputs) -> Result<(), Failure> {
        // The state may hold a password that the spec no longer has.
        let secrets = inputs.secrets().chain(sensitive::in_document(self.folder.state()?.resources()));
        secrets.for_each(|secret| self.op.redact(secret));
        self.folder.write("main.tf.json", &inputs.config.text)?;
        // The spec alone decides the providers' versions: nobody could edit a lock file in this folder.
        self.run(&["init", "-upgrade"], inputs, || Ok(())).await
    }

    /// Calls `begun` when the first resource is touched.
    async fn run(
        &self,
        args: &[&str],
        inputs: &Inputs,
        begun: impl FnOnce() -> anyhow::Result<()>,
    ) -> Result<(), Failure> {
        if self.op.is_cancelled() {
            return Err("cancelled".into());
        }
        let mut command = process::command(self.program, &self.folder.0);
        command.args(args).args(["-json", "-input=false", "-no-color"]).envs(inputs.environment());
        let mut running = Running::start(command, &self.folder.0, &self.lock)
            .with_context(|| format!("failed to start {}", self.program.display()))?;
        let (mut transcript, mut begun, mut shown) = (Transcript::default(), Some(begun), None);
        loop {
            let exit = running.poll(|line| transcript.read(line))?;
            begun.take_if(|_| transcript.has_begun()).map(|begun| begun()).transpose()?;
            match exit {
                Some(exit) if exit.success() => return Ok(()),
                Some(exit) => return Err(transcript.failure(&format!("OpenTofu ended with {exit}")).into()),
                None => {}
            }
            if let Some(progress) = transcript.progress().filter(|now| Some(now) != shown.as_ref()) {
                self.op.progress(&*shown.insert(progress));
            }
            if self.op.is_cancelled() {
                running.terminate();
            }
            sleep(POLL).await;
        }
    }
}
