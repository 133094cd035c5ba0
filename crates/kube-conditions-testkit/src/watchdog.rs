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

use crate::{Result, error::During};

/// A shell script that gets a line on drop, or the end of its input when this process dies.
#[derive(Debug)]
struct Watchdog(Child);

impl Watchdog {
    fn spawn(script: &str, argument: &OsStr) -> Result<Self> {
        Command::new("/bin/sh")
            .args(["-c", &format!("trap '' HUP INT TERM; {script}"), "testkit-watchdog"])
            .arg(argument)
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
#[derive(Debug)]
pub(crate) struct Group(Watchdog);

impl Group {
    pub(crate) fn new() -> Result<Self> {
        Watchdog::spawn("read -r line; kill -s KILL 0", OsStr::new("")).map(Self)
    }

    pub(crate) fn admit(&self, command: &mut Command) {
        command.process_group(self.0.0.id().cast_signed());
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
