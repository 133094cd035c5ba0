//! The order of the search.

use std::{
    env,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Stdio,
};

use super::{Minimum, Program, announce, archive::Archive, cache::Slot, releases};
use crate::{Error, Process, Result};

const CONDA_CLIENTS: [&str; 3] = ["micromamba", "mamba", "conda"];

pub(super) struct Finder {
    pub(super) assets: Option<PathBuf>,
    pub(super) path: Vec<PathBuf>,
    pub(super) cache: PathBuf,
    pub(super) archive: Option<Archive>,
}

impl Finder {
    pub(super) fn from_env() -> Self {
        let folder = |name| env::var_os(name).and_then(|value| std::path::absolute(value).ok());
        let caches = folder("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        Self {
            assets: folder("KUBEBUILDER_ASSETS"),
            path: env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect(),
            cache: caches.unwrap_or_else(env::temp_dir).join("kube-conditions-testkit"),
            archive: releases::official(env::consts::OS, env::consts::ARCH),
        }
    }

    pub(super) fn find(&self, program: Program) -> Result<PathBuf> {
        let mut tried = Vec::new();
        let found = self.on_machine(program, &mut tried).or_else(|| self.in_cache(program));
        found
            .or_else(|| self.install(program, &mut tried))
            .ok_or_else(|| Error::ProgramMissing { program: program.name.into(), tried: tried.join("\n") })
    }

    fn on_machine(&self, program: Program, tried: &mut Vec<String>) -> Option<PathBuf> {
        let folders = self.assets.iter().chain(&self.path);
        for candidate in folders.filter_map(|folder| executable(folder, program.name)) {
            match program.minimum {
                Some(minimum @ Minimum { version: (major, minor), .. }) if !meets(&candidate, minimum) => {
                    tried.push(format!("- {} is not {major}.{minor} or later", candidate.display()));
                }
                _ => return Some(candidate),
            }
        }
        None
    }

    fn in_cache(&self, program: Program) -> Option<PathBuf> {
        let unpacked = || Slot::new(&self.cache, &self.archive_of(program)?.name).program(program.name);
        Slot::new(&self.cache, program.packages).program(program.name).or_else(unpacked)
    }

    fn install(&self, program: Program, tried: &mut Vec<String>) -> Option<PathBuf> {
        let mut fill = |source: &str, name: &str, install: &dyn Fn(&Path) -> Result<()>| {
            let slot = Slot::new(&self.cache, name);
            let filled = slot.fill(|folder| {
                announce(&format!("Installing {name} from {source} into {}", folder.display()));
                install(folder)
            });
            let path = slot.program(program.name);
            if path.is_none() {
                let why = filled.map_or_else(|e| e.chain(), |()| format!("{name} has no {}", program.name));
                tried.push(format!("- {source}: {why}"));
            }
            path
        };
        let client = CONDA_CLIENTS.iter().find_map(|name| self.path.iter().find_map(|f| executable(f, name)));
        let from_conda = client.as_ref().and_then(|client| {
            fill("conda-forge", program.packages, &|prefix| conda_create(client, prefix, program.packages))
        });
        let found = from_conda.or_else(|| {
            let archive = self.archive_of(program)?;
            fill("the envtest archive", &archive.name, &|folder| archive.install(folder))
        });
        if client.is_none() {
            tried.push(format!("- conda-forge: install one of {} to use it", CONDA_CLIENTS.join(", ")));
        }
        found
    }

    fn archive_of(&self, program: Program) -> Option<&Archive> {
        self.archive.as_ref().filter(|_| program.in_archive)
    }
}

pub(super) fn executable(folder: &Path, name: &str) -> Option<PathBuf> {
    let path = std::path::absolute(folder.join(name)).ok()?;
    let file = path.metadata().ok()?;
    (file.is_file() && file.permissions().mode() & 0o111 != 0).then_some(path)
}

fn conda_create(client: &Path, prefix: &Path, packages: &str) -> Result<()> {
    let mut command = tokio::process::Command::new(client);
    command.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]);
    // As a `Process` it dies with us, and so can't write on after our lock on the cache is gone.
    Process::spawn(command.arg("--prefix").arg(prefix).args(packages.split_whitespace()))?.finish()
}

fn meets(program: &Path, minimum: Minimum) -> bool {
    // Some wrappers of kubectl ask the user's current cluster which version to run.
    let output = std::process::Command::new(program)
        .args(minimum.args)
        .env("KUBECONFIG", "/dev/null")
        .stdin(Stdio::null())
        .output();
    output.is_ok_and(|output| version_in(&String::from_utf8_lossy(&output.stdout)) >= Some(minimum.version))
}

/// The major and minor number of the first word like `v1.34.3`.
fn version_in(text: &str) -> Option<(u32, u32)> {
    text.split_whitespace().find_map(|word| {
        let mut numbers = word.strip_prefix('v')?.split('.').map(str::parse);
        Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
    })
}
