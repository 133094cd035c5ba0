//! Finding, and if need be installing, the programs that tests run.

mod archive;
mod cache;
mod finder;
mod releases;
#[cfg(test)]
mod tests;

use std::{io::Write, path::PathBuf};

use crate::{Result, error::During};
use finder::Finder;

const KUBERNETES: &str = "kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd";

/// A program that a test needs.
///
/// It is looked for in this order:
///
/// 1. the folder that `KUBEBUILDER_ASSETS` names;
/// 2. `PATH`;
/// 3. the cache, `kube-conditions-testkit` in `XDG_CACHE_HOME` or `~/.cache`;
/// 4. conda-forge, if `micromamba`, `mamba` or `conda` is on `PATH`;
/// 5. for etcd, kube-apiserver and kubectl, the official envtest archive, fetched with `curl` and checked
///    against its SHA-512.
///
/// Any number of threads and processes may look at once: one installs and the others wait.
///
/// ```
/// # use kube_conditions_testkit::{ControlPlane, Program};
/// # async fn example(plane: &ControlPlane) -> Result<(), Box<dyn std::error::Error>> {
/// let Some(helm) = Program::HELM.find_or_skip().await else { return Ok(()) };
/// assert!(plane.command(helm).arg("list").status().await?.success());
/// # Ok(()) }
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Program {
    name: &'static str,
    packages: &'static str,
    in_archive: bool,
    minimum: Option<Minimum>,
}

/// The oldest version that will do, and the arguments that make the program print its own.
#[derive(Clone, Copy, Debug)]
struct Minimum {
    version: (u32, u32),
    args: &'static [&'static str],
}

impl Program {
    /// etcd.
    pub const ETCD: Self = Self::envtest("etcd");
    /// kube-apiserver.
    pub const KUBE_APISERVER: Self = Self::envtest("kube-apiserver");
    /// kube-controller-manager, which the envtest archive lacks.
    pub const KUBE_CONTROLLER_MANAGER: Self = Self::conda_forge("kube-controller-manager", KUBERNETES);
    /// kubectl 1.33 or later. An older one is passed over.
    pub const KUBECTL: Self = Self::envtest("kubectl").at_least((1, 33), &["version", "--client"]);
    /// Helm 4. Helm 3, whose `--wait` ignores custom resources, is passed over.
    pub const HELM: Self =
        Self::conda_forge("helm", "kubernetes-helm=4").at_least((4, 0), &["version", "--short"]);
    /// OpenTofu.
    pub const TOFU: Self = Self::conda_forge("tofu", "opentofu");

    /// Any program of conda-forge. `packages` holds one or more conda specs with spaces between them, such
    /// as `"jq=1.8"`.
    pub const fn conda_forge(name: &'static str, packages: &'static str) -> Self {
        Self { name, packages, in_archive: false, minimum: None }
    }

    const fn envtest(name: &'static str) -> Self {
        Self { in_archive: true, ..Self::conda_forge(name, KUBERNETES) }
    }

    const fn at_least(self, version: (u32, u32), args: &'static [&'static str]) -> Self {
        Self { minimum: Some(Minimum { version, args }), ..self }
    }

    /// The program's path, after installing it if need be.
    pub async fn find(self) -> Result<PathBuf> {
        let search = tokio::task::spawn_blocking(move || Finder::from_env().find(self));
        search.await.map_err(std::io::Error::other).during(format_args!("look for {}", self.name))?
    }

    /// The program's path, or `None` after saying that the test is skipped. The notice shows even while the
    /// test's output is captured.
    ///
    /// # Panics
    ///
    /// If the program can't be had and the variable `CI` is `true` or `1`: there, a skip would go unseen.
    pub async fn find_or_skip(self) -> Option<PathBuf> {
        let error = match self.find().await {
            Ok(path) => return Some(path),
            Err(error) => error,
        };
        let in_ci = std::env::var("CI").is_ok_and(|ci| ci == "1" || ci.eq_ignore_ascii_case("true"));
        assert!(!in_ci, "no test is skipped under CI=true, and {error:?}");
        announce(&format!("SKIPPED {}: {error:?}", std::thread::current().name().unwrap_or("a test")));
        None
    }

    /// As [`find`](Self::find), but prefers the copy beside `sibling`, which is of the same release.
    pub(crate) async fn find_beside(self, sibling: &std::path::Path) -> Result<PathBuf> {
        match sibling.parent().and_then(|folder| finder::executable(folder, self.name)) {
            Some(path) => Ok(path),
            None => self.find().await,
        }
    }
}

/// Writes past the test harness, which captures only `eprintln!` and its kin.
fn announce(text: &str) {
    if cfg!(test) {
        // The unit tests only pretend to install.
        return eprintln!("{text}");
    }
    let _ = std::io::stderr().write_all(format!("{text}\n").as_bytes());
}
