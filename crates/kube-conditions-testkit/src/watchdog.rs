//! Clean-up that happens even when this process is killed.
//!
//! A shell reads a pipe whose other end only this process holds, so the read ends when this process does.
//! `PR_SET_PDEATHSIG` would not do: it is Linux's alone, and fires when the spawning *thread* ends.

use std::{
    ffi::OsStr,
    io::Write,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use crate::{Result, error::During, unique};

/// Marks the members of a [`Group`], and all that they start.
const GROUP_VARIABLE: &str = "KUBE_TESTKIT_GROUP";

/// A shell script that gets a line on drop, or the end of its input when this process dies.
#[derive(Debug)]
struct Watchdog(Child);

impl Watchdog {
    fn spawn(script: &str, argument: &OsStr) -> Result<Self> {
        Command::new("/bin/sh")
            .args(["-c", &format!("trap '' HUP INT TERM; {script}"), "testkit-watchdog"])
            .arg(argument)
            // It has its own work to finish when a program that uses the testkit is itself killed by it.
            .env_remove(GROUP_VARIABLE)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // A signal to the test's whole group, as from Ctrl-C or `timeout`, must spare the watchdog.
            .process_group(0)
            .spawn()
            .map(Self)
            .during("start /bin/sh")
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        if let Some(mut pipe) = self.0.stdin.take() {
            let _ = pipe.write_all(b"\n");
        }
        let _ = self.0.wait();
    }
}

/// A process group that is killed on drop, or when this process dies.
///
/// The watchdog leads the group, so it exists before any member does and its id can't be reused.
/// Programs such as `timeout` and `setsid` leave their group. On Linux they are found by a variable that they inherit.
#[derive(Debug)]
pub(crate) struct Group {
    watchdog: Watchdog,
    mark: String,
}

impl Group {
    pub(crate) fn new() -> Result<Self> {
        let script = r#"read -r line
            for file in $(grep -lsF "$1" /proc/[0-9]*/environ); do file=${file#/proc/}; kill -s KILL "${file%/*}"; done
            kill -s KILL 0"#;
        let mark = unique("group");
        Ok(Self { watchdog: Watchdog::spawn(script, OsStr::new(&format!("{GROUP_VARIABLE}={mark}")))?, mark })
    }

    pub(crate) fn admit(&self, command: &mut Command) {
        command.process_group(self.watchdog.0.id().cast_signed()).env(GROUP_VARIABLE, &self.mark);
    }
}

/// A private temporary folder that is removed on drop, or when this process dies.
#[derive(Debug)]
pub(crate) struct Scratch {
    path: PathBuf,
    _watchdog: Watchdog,
}

impl Scratch {
    pub(crate) fn new() -> Result<Self> {
        use std::os::unix::fs::PermissionsExt;

        let folder = tempfile::Builder::new()
            .prefix("kube-testkit-")
            .permissions(std::fs::Permissions::from_mode(0o700))
            .tempdir()
            .during("make a temporary folder: check TMPDIR")?;
        // After a sudden death the servers may write for a moment longer, hence the second removal.
        let script = r#"read -r line || { rm -rf -- "$1"; sleep 1; }; rm -rf -- "$1""#;
        let watchdog = Watchdog::spawn(script, folder.path().as_os_str())?;
        Ok(Self { path: folder.keep(), _watchdog: watchdog })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn write(&self, name: &str, contents: &str) -> Result<PathBuf> {
        let path = self.path.join(name);
        std::fs::write(&path, contents).during(format_args!("write {}", path.display()))?;
        Ok(path)
    }
}
