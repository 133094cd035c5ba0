//! Downloading, checking and unpacking an envtest archive.

use std::{
    fs::{self, File},
    io::{self, Seek},
    path::Path,
    process::{Command, Stdio},
};

use indicatif::{ProgressBar, ProgressStyle};
use sha2::{Digest, Sha512};

use crate::{Result, error::During};

pub(super) struct Archive {
    pub(super) name: String,
    pub(super) url: String,
    pub(super) sha512: String,
}

impl Archive {
    /// Puts the archive's programs in `folder/bin`.
    pub(super) fn install(&self, folder: &Path) -> Result<()> {
        let bin = folder.join("bin");
        fs::create_dir_all(&bin).during(format_args!("make {}", bin.display()))?;
        let mut file = tempfile::tempfile_in(folder).during("make a file for the download")?;
        download(&self.url, &folder.join("headers"), &mut file)
            .and_then(|()| verify(&mut file, &self.sha512))
            .during(format_args!("download {}", self.url))?;
        unpack(&mut file, &bin).during(format_args!("unpack {}", self.url))
    }
}

/// Uses curl, since an HTTPS client in this crate would force a TLS stack on the operator under test, and
/// kube can't choose between two rustls providers.
fn download(url: &str, headers: &Path, file: &mut File) -> io::Result<()> {
    let mut curl = Command::new("curl")
        .args(["--fail", "--location", "--silent", "--show-error"])
        .args(["--connect-timeout", "30", "--speed-limit", "1000", "--speed-time", "60"])
        .args(["--noproxy", &crate::no_proxy(), "--url", url, "--dump-header"])
        .arg(headers)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(|error| io::Error::other(format!("curl is needed, and did not start: {error}")))?;
    let copied = curl.stdout.take().map_or(Ok(()), |body| copy_with_progress(body, headers, file));
    let output = curl.wait_with_output()?;
    copied?;
    if output.status.success() {
        fs::remove_file(headers)
    } else {
        Err(io::Error::other(String::from_utf8_lossy(&output.stderr).trim()))
    }
}

fn copy_with_progress(body: impl io::Read, headers: &Path, file: &mut File) -> io::Result<()> {
    let mut body = io::BufReader::new(body);
    // The headers are on disk once the body has begun.
    io::BufRead::fill_buf(&mut body)?;
    let length = content_length(&fs::read_to_string(headers).unwrap_or_default());
    let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes} {eta}");
    let bar = length.map_or_else(ProgressBar::no_length, ProgressBar::new);
    bar.set_style(style.map_err(io::Error::other)?);
    io::copy(&mut bar.wrap_read(body), file).map(|_| bar.finish_and_clear())
}

/// The length in the last response, as redirects come before it.
pub(super) fn content_length(headers: &str) -> Option<u64> {
    let last_response = headers.lines().rev().take_while(|line| !line.starts_with("HTTP/"));
    let mut fields = last_response.filter_map(|line| line.split_once(':'));
    fields.find(|(name, _)| name.eq_ignore_ascii_case("content-length"))?.1.trim().parse().ok()
}

fn verify(file: &mut File, expected: &str) -> io::Result<()> {
    let mut hash = Sha512::new();
    file.rewind()?;
    io::copy(file, &mut hash)?;
    let actual = format!("{:x}", hash.finalize());
    if actual == expected {
        return Ok(());
    }
    Err(io::Error::other(format!(
        "its SHA-512 is {actual}, not {expected}: check for a proxy that alters it"
    )))
}

fn unpack(file: &mut File, bin: &Path) -> io::Result<()> {
    file.rewind()?;
    for entry in tar::Archive::new(flate2::read::GzDecoder::new(file)).entries()? {
        let mut entry = entry?;
        let target = entry.path()?.file_name().map(|name| bin.join(name));
        if let Some(target) = target.filter(|_| entry.header().entry_type().is_file()) {
            entry.unpack(target)?;
        }
    }
    Ok(())
}
