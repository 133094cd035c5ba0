//! The registered secrets, and the forms of them that are searched for.

use super::{
    decode::Decoder,
    layers,
    needles::Needles,
    ranges::{self, Ranges},
    shell,
};
use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use std::{
    collections::{BTreeSet, HashSet},
    sync::{Arc, OnceLock},
};

/// Tools quote single lines of a key. A shorter line, such as `}`, is no secret of its own.
const MIN_LINE: usize = 16;
/// Decoding base64 finds no shorter secret.
const MIN_DECODED: usize = 4;
const MIN_NORMALIZED: usize = 3;
const MIN_TAIL: usize = 5;

/// Secrets that share one search table. The table is built when a message first needs it, so adding a secret is cheap.
#[derive(Default)]
pub(crate) struct SecretSet {
    pub(super) values: BTreeSet<Vec<u8>>,
    forms: OnceLock<Needles>,
    shell_pieces: OnceLock<Needles>,
}

impl SecretSet {
    pub(super) fn new(values: BTreeSet<Vec<u8>>) -> Self {
        Self { values, ..Self::default() }
    }

    pub(super) fn add(&mut self, secret: &[u8]) {
        self.values.insert(secret.to_vec());
        self.forms.take();
        self.shell_pieces.take();
    }

    fn forms(&self) -> &Needles {
        self.forms.get_or_init(|| self.needles(forms))
    }

    fn shell_pieces(&self) -> &Needles {
        self.shell_pieces.get_or_init(|| self.needles(|secret| shell::pieces(secret.trim_ascii())))
    }

    /// What `derive` gives for each secret, both as it is and normalized.
    fn needles(&self, derive: impl Fn(&[u8]) -> Vec<Vec<u8>>) -> Needles {
        let mut strings: Vec<_> = self.values.iter().flat_map(|secret| derive(secret)).collect();
        for index in 0..strings.len() {
            let normalized = Decoder::Normalize.view(strings[index].trim_ascii(), MIN_NORMALIZED);
            strings.extend(normalized);
        }
        Needles::new(strings)
    }
}

/// Where `text` has a secret of any set, however that is encoded.
pub(super) fn find(sets: &[Arc<SecretSet>], text: &str) -> Ranges {
    if sets.is_empty() || text.is_empty() {
        return Ranges::new();
    }
    let pieces: Vec<_> = if shell::may_be_output(text) {
        sets.iter().map(|set| set.shell_pieces()).collect()
    } else {
        Vec::new()
    };
    let all = sets.iter().map(|set| set.forms()).chain(pieces.iter().copied());
    layers::find(text.as_bytes(), all.map(Needles::shortest).min().unwrap_or(usize::MAX), &|view, found| {
        sets.iter().for_each(|set| set.forms().find(view, found));
        let mut words = Ranges::new();
        pieces.iter().for_each(|pieces| pieces.find(view, &mut words));
        ranges::merge(&mut words);
        shell::retain_whole_words(view, &mut words);
        found.append(&mut words);
    })
}

/// Where `text` has a secret as it is.
pub(super) fn find_plain(sets: &[Arc<SecretSet>], text: &str) -> Ranges {
    let mut found = Ranges::new();
    sets.iter().for_each(|set| set.forms().find(text.as_bytes(), &mut found));
    found
}

/// A character for a mask that can be no part of a secret.
pub(super) fn unused_char(sets: &[Arc<SecretSet>]) -> Option<char> {
    let texts = sets.iter().flat_map(|set| &set.values).flat_map(|value| value.utf8_chunks());
    let used: HashSet<char> = texts.flat_map(|chunk| chunk.valid().chars()).collect();
    ['*', '#'].into_iter().chain('█'..=char::MAX).find(|c| !used.contains(c))
}

/// `secret`, and what becomes of it in ways that decoding can't undo.
fn forms(secret: &[u8]) -> Vec<Vec<u8>> {
    // Secrets often end in a newline that their users strip.
    let trimmed = secret.trim_ascii();
    let mut forms = shell::distinctive_pieces(trimmed);
    forms.push(secret.to_vec());
    if trimmed.len() < secret.len() {
        forms.push(trimmed.to_vec());
    }
    if trimmed.contains(&b'\n') {
        let lines = trimmed.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii);
        forms.extend(lines.filter(|line| line.len() >= MIN_LINE).map(Vec::from));
    }
    let short = [secret, trimmed].into_iter().filter(|form| form.len() < MIN_DECODED);
    forms.extend(short.map(|form| STANDARD_NO_PAD.encode(form).into_bytes()));
    match str::from_utf8(trimmed) {
        Ok(text) => forms.extend(tail(text).map(Vec::from)),
        Err(_) => forms.extend(as_lossy_text(trimmed).map(Vec::from)),
    }
    forms
}

/// `secret` without its start, which a stray `\` or `%` before it would turn into an escape.
///
/// `None` for a name or a word: nothing escapes those, and other names end like them.
fn tail(secret: &str) -> Option<&str> {
    let rest = secret.trim_start_matches('\\');
    let start = if rest.bytes().take(2).all(|byte| byte.is_ascii()) { 2 } else { rest.ceil_char_boundary(1) };
    let tail = rest.get(start..)?;
    let is_name = secret.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte));
    (!is_name && tail.len() >= MIN_TAIL && tail.len() * 2 > secret.len()).then_some(tail)
}

/// Where bytes are no UTF-8, Rust and Python put one U+FFFD for a broken character, and Go one for each byte.
fn as_lossy_text(secret: &[u8]) -> [String; 2] {
    let each_byte =
        secret.utf8_chunks().map(|it| it.valid().to_owned() + &"\u{fffd}".repeat(it.invalid().len()));
    [String::from_utf8_lossy(secret).into_owned(), each_byte.collect()]
}
