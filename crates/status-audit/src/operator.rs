//! The operator's process.

use std::{
    env,
    ffi::OsString,
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use k8s_openapi::api::rbac::v1::PolicyRule;
use kube_conditions_testkit::{ControlPlane, Process, RbacRule, User};
use tokio::sync::Mutex;

/// How long a program may take to get going, beyond the patience.
pub(crate) const START_UP: Duration = Duration::from_secs(30);

/// Variables that lead clients past `KUBECONFIG`, such as to the cluster in which a CI job runs.
const OTHER_CLUSTER: [&str; 3] = ["KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT", "KUBERNETES_MASTER"];

pub(crate) struct Operator {
    program: OsString,
    arguments: Vec<OsString>,
    /// It may do anything, and is a user of its own so that the audit log tells its requests apart.
    user: User,
    home: PathBuf,
    process: Mutex<Option<Process>>,
}

impl Operator {
    pub(crate) async fn new(
        plane: &ControlPlane,
        program: &OsString,
        arguments: &[OsString],
    ) -> Result<Self> {
        let all = || vec!["*".to_owned()];
        let paths = PolicyRule { non_resource_urls: Some(all()), verbs: all(), ..PolicyRule::default() };
        let user = plane.user("operator", [RbacRule::new("*", &["*"], &["*"]), paths.into()]).await?;
        let home = make_home(user.kubeconfig()).context("failed to make the operator's home folder")?;
        Ok(Self { program: program.clone(), arguments: arguments.to_vec(), user, home, process: None.into() })
    }

    pub(crate) fn user_name(&self) -> &str {
        self.user.name()
    }

    pub(crate) async fn start(&self) -> Result<()> {
        let mut command = self.user.command(&self.program);
        command.args(&self.arguments).env("HOME", &self.home).env("NO_COLOR", "1");
        for name in OTHER_CLUSTER {
            command.env_remove(name);
        }
        *self.process.lock().await =
            Some(Process::spawn(&mut command).context("the operator doesn't start")?);
        Ok(())
    }

    /// Kills it, with all the processes that it has started.
    pub(crate) async fn kill(&self) {
        self.process.lock().await.take();
    }

    /// Returns once it has ended without being killed. The error has the end of its log.
    pub(crate) async fn exits(&self) -> anyhow::Error {
        loop {
            if let Some(Err(exit)) = self.process.lock().await.as_ref().map(Process::ensure_running) {
                return anyhow::Error::from(exit).context("the operator exited");
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    pub(crate) async fn log(&self) -> String {
        let output = self.process.lock().await.as_ref().map(Process::output).unwrap_or_default();
        console::strip_ansi_codes(&output).into_owned()
    }
}

/// Makes a folder of links to all that is in the user's home, but whose `.kube/config` is the audit's.
///
/// Some programs read that file whatever `KUBECONFIG` says, and interpreters need the rest of the home.
fn make_home(kubeconfig: &Path) -> std::io::Result<PathBuf> {
    // Beside the kubeconfig, it goes with the plane's files.
    let home = kubeconfig.with_extension("home");
    fs::create_dir_all(home.join(".kube"))?;
    fs::copy(kubeconfig, home.join(".kube/config"))?;
    let entries = env::home_dir().and_then(|real| fs::read_dir(real).ok()).into_iter().flatten().flatten();
    for entry in entries.filter(|entry| entry.file_name() != ".kube") {
        symlink(entry.path(), home.join(entry.file_name()))?;
    }
    Ok(home)
}
