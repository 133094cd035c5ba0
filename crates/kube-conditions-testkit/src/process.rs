use std::{
    fs::File,
    ops::ControlFlow::{Break, Continue},
    os::unix::fs::FileExt,
    path::Path,
    process::{Child, ExitStatus, Stdio},
    sync::{Mutex, MutexGuard},
    time::Duration,
};

use tokio::process::Command;

use crate::{
    Error, Result,
    error::During,
    lock,
    poll::{PATIENCE, poll},
    watchdog::Group,
};

const TAIL_LINES: usize = 30;

/// A running program, such as the operator under test, that dies with the test.
///
/// It is killed, with all that it started, when this value is dropped or the test's process ends in any
/// way. Its standard output and error are captured together, and their end is printed if the test panics.
///
/// ```
/// # use kube_conditions_testkit::{ControlPlane, Process};
/// # async fn example(plane: &ControlPlane) -> kube_conditions_testkit::Result<()> {
/// let operator = Process::spawn(plane.command("target/debug/my-operator").arg("--verbose"))?;
/// operator.wait_for_output("watching").await?;
/// assert!(operator.terminate().await?.success());
/// assert!(!operator.output().contains("hunter2"));
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Process {
    name: String,
    child: Mutex<Child>,
    output: File,
    quiet: bool,
    _group: Group,
}

impl Process {
    /// Starts the command, with no input and with its output captured.
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let command = command.as_std_mut();
        let program = Path::new(command.get_program()).to_owned();
        // A file never fills up as a pipe does, and one without a name can't be left behind.
        let output = tempfile::tempfile().during("make a temporary file: check TMPDIR")?;
        let sink = || output.try_clone().during("share a temporary file");
        let group = Group::new()?;
        group.admit(command);
        let child = command.stdin(Stdio::null()).stdout(sink()?).stderr(sink()?).spawn();
        Ok(Self {
            child: Mutex::new(child.during(format_args!("start {}", program.display()))?),
            name: program.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            output,
            quiet: false,
            _group: group,
        })
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.child().id()
    }

    /// All that it has written to standard output and error so far.
    pub fn output(&self) -> String {
        let mut bytes = vec![0; self.output.metadata().map_or(0, |file| file.len() as usize)];
        // The child shares the file's offset, which a positioned read leaves alone.
        match self.output.read_exact_at(&mut bytes, 0) {
            Ok(()) => String::from_utf8_lossy(&bytes).into_owned(),
            Err(error) => format!("(the output can't be read: {error})"),
        }
    }

    /// How it ended, or `None` while it runs.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child().try_wait().ok().flatten()
    }

    /// Waits up to a minute for `text` to show in the output. Fails at once if the program ends without it.
    pub async fn wait_for_output(&self, text: &str) -> Result<()> {
        poll(&format!("{} to print {text:?}", self.name), PATIENCE, || async {
            // In this order, so that the last words of a program count.
            let running = self.ensure_running();
            if self.output().contains(text) { Ok(Break(())) } else { running.map(|()| Continue(self.tail())) }
        })
        .await
    }

    /// Waits for the program to end.
    pub async fn wait(&self, timeout: Duration) -> Result<ExitStatus> {
        poll(&format!("{} to end", self.name), timeout, || async {
            Ok(self.exit_status().map_or_else(|| Continue(self.tail()), Break))
        })
        .await
    }

    /// Sends SIGTERM and returns at once, so that a test can watch the shutdown.
    pub fn send_sigterm(&self) -> Result<()> {
        // The lock keeps the child from being reaped, and so its id from being reused.
        let mut child = self.child();
        if matches!(child.try_wait(), Ok(None)) {
            std::process::Command::new("/bin/sh")
                .args(["-c", &format!("kill -s TERM {}", child.id())])
                .status()
                .during(format_args!("send SIGTERM to {}", self.name))?;
        }
        Ok(())
    }

    /// Sends SIGTERM, and waits up to a minute for the program to end.
    pub async fn terminate(&self) -> Result<ExitStatus> {
        self.send_sigterm()?;
        self.wait(PATIENCE).await
    }

    /// Sends SIGKILL, and waits for the program to end. What it started lives on until this value is dropped.
    pub async fn kill(&self) -> Result<ExitStatus> {
        self.child().kill().during(format_args!("kill {}", self.name))?;
        self.wait(PATIENCE).await
    }

    /// Blocks until the program ends, and fails unless it succeeded.
    pub(crate) fn finish(self) -> Result<()> {
        let status = self.child().wait().during(format_args!("wait for {}", self.name))?;
        if status.success() { Ok(()) } else { self.ensure_running() }
    }

    /// Fails if the program has ended, with how it did and the end of its output.
    pub fn ensure_running(&self) -> Result<()> {
        match self.exit_status() {
            Some(status) => Err(Error::Exited { program: self.name.clone(), status, output: self.tail() }),
            None => Ok(()),
        }
    }

    pub(crate) fn tail(&self) -> String {
        let output = self.output();
        let start = output.trim_end().rmatch_indices('\n').nth(TAIL_LINES - 1).map_or(0, |(at, _)| at + 1);
        output[start..].trim_end().to_owned()
    }

    /// For a server, whose log would only bury the test's own failure.
    pub(crate) fn quiet(mut self) -> Self {
        self.quiet = true;
        self
    }

    fn child(&self) -> MutexGuard<'_, Child> {
        lock(&self.child)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let mut child = self.child();
        let _ = child.kill();
        let _ = child.wait();
        if std::thread::panicking() && !self.quiet {
            eprintln!("---- the output of {} ends ----\n{}", self.name, self.tail());
        }
    }
}
