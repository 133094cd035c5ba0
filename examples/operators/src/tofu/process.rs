//! An OpenTofu process that never dies with unsaved state.

use std::{
    env,
    fs::File,
    io::{self, BufRead, BufReader},
    path::Path,
    process::ExitStatus,
};
use tokio::process::{Child, Command};

/// What provisioners and the download of providers need. The operator's credentials are not among it.
const INHERITED: [&str; 12] = [
    "PATH",
    "TMPDIR",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "no_proxy",
    "TF_CLI_CONFIG_FILE",
    "TF_PLUGIN_CACHE_DIR",
];

pub(super) fn command(program: &Path, folder: &Path) -> Command {
    let mut command = Command::new(program);
    let inherited = INHERITED.into_iter().filter_map(|name| Some((name, env::var_os(name)?)));
    command.env_clear().envs(inherited).env("HOME", folder).env("TF_IN_AUTOMATION", "1");
    // Ctrl-C must not reach it: with our SIGTERM that makes two signals, and at the second it quits unsaved.
    command.current_dir(folder).process_group(0);
    command
}

/// Dropping it leaves the process running, since SIGKILL would lose the state.
pub(super) struct Running {
    child: Child,
    output: BufReader<File>,
    partial: Vec<u8>,
    /// Its id, once it was told to stop.
    terminated: Option<i32>,
}

impl Running {
    /// The process holds `lock` as its standard input, and so for as long as it lives, even without us.
    pub(super) fn start(mut command: Command, folder: &Path, lock: &File) -> io::Result<Self> {
        // A pipe would kill it with SIGPIPE once the operator is gone. The file loses its name at once.
        let file = tempfile::NamedTempFile::new_in(folder)?;
        let (output, sink) = (BufReader::new(file.reopen()?), file.into_file());
        let child = command.stdin(lock.try_clone()?).stdout(sink.try_clone()?).stderr(sink).spawn()?;
        Ok(Self { child, output, partial: Vec::new(), terminated: None })
    }

    /// Hands over the lines that are new, and tells how the process ended if it has.
    pub(super) fn poll(&mut self, mut on_line: impl FnMut(&str)) -> io::Result<Option<ExitStatus>> {
        // In this order, so that its last words count.
        let exit = self.child.try_wait()?;
        while self.output.read_until(b'\n', &mut self.partial)? > 0 {
            if self.partial.ends_with(b"\n") {
                on_line(&String::from_utf8_lossy(&self.partial));
                self.partial.clear();
            }
        }
        if exit.is_some() {
            on_line(&String::from_utf8_lossy(&self.partial));
            // What its provisioners started would run on beside the next attempt. Any sooner, this
            // would also hit providers that are still saving their work.
            if let Some(id) = self.terminated {
                send_sigterm(-id);
            }
        }
        Ok(exit)
    }

    /// OpenTofu then stops its work, saves the state and exits. It is told only once.
    pub(super) fn terminate(&mut self) {
        // A child has an id only until it is reaped, so the id is still ours.
        if let (None, Some(id)) = (self.terminated, self.child.id()) {
            send_sigterm(*self.terminated.insert(id.cast_signed()));
        }
    }
}

/// To a process, or with a negative id to its group.
fn send_sigterm(id: i32) {
    // SAFETY: `kill` touches no memory.
    unsafe { libc::kill(id, libc::SIGTERM) };
}
