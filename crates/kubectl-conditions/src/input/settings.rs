//! Small YAML files of settings, which are read whole: kubeconfigs and rules.

use std::{fs::File, io::Read, path::Path};

use anyhow::{Result, anyhow, bail};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde_json::Value;
use serde_saphyr::{UserMessageFormatter, options::DuplicateKeyPolicy};

/// The text of a file in UTF-8, or in UTF-16 with a byte-order mark.
pub(crate) fn text(path: &Path, max_mebibytes: u64) -> Result<String> {
    let (mut text, max_bytes) = (String::new(), max_mebibytes << 20);
    let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).build(File::open(path)?);
    decoded.take(max_bytes + 1).read_to_string(&mut text)?;
    if text.len() as u64 > max_bytes {
        bail!("it is larger than the limit of {max_mebibytes} MiB");
    }
    // Files that were joined with `cat` have a byte-order mark each.
    Ok(text.replace('\u{feff}', ""))
}

pub(crate) fn documents(text: &str, duplicate_keys: DuplicateKeyPolicy) -> Result<Vec<Value>> {
    // A snippet would quote the file, credentials included.
    let options = serde_saphyr::options! { duplicate_keys: duplicate_keys, with_snippet: false };
    serde_saphyr::from_multiple_with_options(text, options)
        .map_err(|error| anyhow!(error.render_with_formatter(&UserMessageFormatter)))
}
