//! Reads a type, reason, phase or message word by word, so that `UpgradeFailed`, `upgrade_failure` and
//! `failed to upgrade` say the same.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::sync::LazyLock;

use super::vocabulary as v;

/// What a phrase says. Of the words of one phrase, the one whose variant comes later wins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Tone {
    #[default]
    Neutral,
    Interim,
    Running,
    Good,
    Working,
    Excused,
    Caution,
    /// Something good is denied: `NotReady`.
    Unmet,
    Waiting,
    Leaving,
    Paused,
    Failure,
    Fatal,
}

impl Tone {
    pub(super) fn is_failure(self) -> bool {
        self >= Self::Failure
    }

    pub(super) fn is_unfinished(self) -> bool {
        matches!(self, Self::Working | Self::Waiting | Self::Leaving)
    }
}

/// The lists of the vocabulary that tell something beside a tone.
#[derive(Clone, Copy)]
pub(super) enum Mark {
    Error,
    Required,
    Outcome,
    Overall,
    General,
    PhaseKey,
    SettingKey,
    Caution,
    Past,
    Wish,
    Absence,
    Activity,
    Negation,
    /// The first word of a pair.
    StartsPair,
}

#[derive(Clone, Copy, Default)]
struct Marks(u16);

impl Marks {
    fn has(self, mark: Mark) -> bool {
        self.0 & 1 << mark as u16 != 0
    }

    fn add(&mut self, mark: Mark) {
        self.0 |= 1 << mark as u16;
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Phrase {
    pub(super) tone: Tone,
    /// Some word names a part of the object, as `Backup` does in `BackupFailed`.
    pub(super) names_a_part: bool,
    pub(super) words: usize,
    of_any_word: Marks,
    of_last_word: Marks,
}

impl Phrase {
    pub(super) fn read(text: &str) -> Self {
        // What a long message is about comes first.
        const LIMIT: usize = 240;
        let dictionary = &*DICTIONARY;
        let mut words = Words { rest: &text.as_bytes()[..text.len().min(LIMIT)] };
        let (mut phrase, mut negated, mut tone) = (Self::default(), false, Tone::Neutral);
        while let Some(key) = words.next_key(EMPTY_KEY) {
            let mut entry = dictionary.get(&key).copied().unwrap_or_default();
            if entry.marks.has(Mark::StartsPair) {
                let mut ahead = words.clone();
                if let Some(pair) = ahead.next_key(extend(key, b'-')).and_then(|key| dictionary.get(&key)) {
                    (entry, words) = (*pair, ahead);
                }
            }
            tone = if negated { entry.negated() } else { entry.tone };
            negated = entry.marks.has(Mark::Negation) || (negated && tone == Tone::Neutral);
            phrase.tone = phrase.tone.max(tone);
            phrase.names_a_part |= tone == Tone::Neutral && !entry.marks.has(Mark::General);
            phrase.of_any_word.0 |= entry.marks.0;
            phrase.of_last_word = entry.marks;
            phrase.words += 1;
        }
        // In `ProvisioningSucceeded` the work is only the subject.
        if phrase.tone == Tone::Working && tone == Tone::Good {
            phrase.tone = Tone::Good;
        }
        phrase
    }

    /// Reads a phase or a reason. Where no word is known, its form may still tell.
    pub(super) fn read_state(text: &str) -> Self {
        let phrase = Self::read(text);
        let tone = match phrase.tone {
            Tone::Neutral if text.starts_with("Un") && text.ends_with("able") => Tone::Failure,
            Tone::Neutral if text.ends_with("ing") && phrase.words == 1 => Tone::Working,
            tone => tone,
        };
        Self { tone, ..phrase }
    }

    pub(super) fn with_tone(self, tone: Tone) -> Self {
        Self { tone, ..self }
    }

    /// Whether it says that something is missing or short, and names no error.
    pub(super) fn is_absence(self) -> bool {
        self.has(Mark::Absence) && !self.is_plain_error()
    }

    pub(super) fn has(self, mark: Mark) -> bool {
        self.of_any_word.has(mark)
    }

    pub(super) fn ends_in(self, mark: Mark) -> bool {
        self.of_last_word.has(mark)
    }

    /// Whether it says `failed`, `error` or the like, and doesn't deny it.
    pub(super) fn is_plain_error(self) -> bool {
        self.tone.is_failure() && self.has(Mark::Error)
    }
}

/// Splits at anything but a letter, and at the humps of CamelCase.
#[derive(Clone)]
struct Words<'a> {
    rest: &'a [u8],
}

impl Words<'_> {
    /// Extends `key` by the next word.
    #[inline]
    fn next_key(&mut self, mut key: u64) -> Option<u64> {
        let mut text = self.rest;
        while !text.first()?.is_ascii_alphabetic() {
            text = &text[1..];
        }
        key = extend(key, text[0]);
        if text[0].is_ascii_uppercase() && text.get(1).is_some_and(u8::is_ascii_uppercase) {
            text = &text[1..];
            // The last capital of `TLSReady` begins the next word.
            while let [letter @ b'A'..=b'Z', rest @ ..] = text
                && !rest.first().is_some_and(u8::is_ascii_lowercase)
            {
                (key, text) = (extend(key, *letter), rest);
            }
        } else {
            text = &text[1..];
            while let [letter @ b'a'..=b'z', rest @ ..] = text {
                (key, text) = (extend(key, *letter), rest);
            }
        }
        self.rest = text;
        Some(key)
    }
}

/// Words are looked up by a 64-bit FNV hash of their small letters, which needs no buffer.
const EMPTY_KEY: u64 = 0xcbf2_9ce4_8422_2325;

fn extend(key: u64, letter: u8) -> u64 {
    (key ^ u64::from(letter | 0x20)).wrapping_mul(0x0100_0000_01b3)
}

#[derive(Default)]
struct KeyHasher(u64);

impl Hasher for KeyHasher {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.iter().copied().fold(self.0, extend);
    }

    fn write_u64(&mut self, key: u64) {
        self.0 = key;
    }
}

#[derive(Clone, Copy, Default)]
struct Entry {
    tone: Tone,
    marks: Marks,
}

impl Entry {
    fn negated(self) -> Tone {
        match self.tone {
            Tone::Neutral => Tone::Neutral,
            Tone::Good if self.marks.has(Mark::Required) => Tone::Failure,
            Tone::Good | Tone::Running | Tone::Interim => Tone::Unmet,
            _ => Tone::Excused,
        }
    }
}

#[derive(Default)]
struct Builder(HashMap<u64, Entry, BuildHasherDefault<KeyHasher>>);

impl Builder {
    fn entry(&mut self, word: &str) -> &mut Entry {
        self.0.entry(word.bytes().fold(EMPTY_KEY, extend)).or_default()
    }

    fn update(&mut self, list: &str, change: impl Fn(&mut Entry)) {
        for word in list.split_whitespace() {
            change(self.entry(word));
            if let Some((first, second)) = word.split_once('-') {
                self.entry(first).marks.add(Mark::StartsPair);
                change(self.entry(&[first, second].concat()));
            }
        }
    }

    /// Adds a good word, and its opposites that are written as one word.
    fn good(&mut self, word: &str, opposite: Tone) {
        self.entry(word).tone = Tone::Good;
        for prefix in ["un", "not", "non"] {
            self.entry(&[prefix, word].concat()).tone = opposite;
        }
    }

    fn verb(&mut self, verb: &str) {
        let stem = verb.strip_suffix('e').unwrap_or(verb);
        // Spelling doubles some last letters. The forms that are no words do no harm.
        for stem in [stem, &[stem, &stem[stem.len() - 1..]].concat()] {
            self.entry(&[stem, "ing"].concat()).tone = Tone::Working;
            let done = stem.strip_suffix('y').filter(|stem| !stem.ends_with('o'));
            self.good(
                &done.map_or_else(|| [stem, "ed"].concat(), |stem| [stem, "ied"].concat()),
                Tone::Unmet,
            );
        }
    }
}

/// A later list overrides an earlier one, and so the forms that were derived.
static DICTIONARY: LazyLock<HashMap<u64, Entry, BuildHasherDefault<KeyHasher>>> = LazyLock::new(|| {
    let mut builder = Builder::default();
    v::VERBS.split_whitespace().for_each(|verb| builder.verb(verb));
    v::GOOD.split_whitespace().for_each(|word| builder.good(word, Tone::Unmet));
    v::REQUIRED.split_whitespace().for_each(|word| builder.good(word, Tone::Failure));
    for (list, tone) in [
        (v::GOOD, Tone::Good),
        (v::NEUTRAL, Tone::Neutral),
        (v::WORKING, Tone::Working),
        (v::UNMET, Tone::Unmet),
        (v::INTERIM, Tone::Interim),
        (v::RUNNING, Tone::Running),
        (v::EXCUSED, Tone::Excused),
        (v::CAUTION, Tone::Caution),
        (v::WAITING, Tone::Waiting),
        (v::LEAVING, Tone::Leaving),
        (v::PAUSED, Tone::Paused),
        (v::FAILURE, Tone::Failure),
        (v::ERROR, Tone::Failure),
        (v::FATAL, Tone::Fatal),
    ] {
        builder.update(list, |entry| entry.tone = tone);
    }
    for (list, mark) in [
        (v::ERROR, Mark::Error),
        (v::REQUIRED, Mark::Required),
        (v::OUTCOME, Mark::Outcome),
        (v::OVERALL, Mark::Overall),
        (v::GENERAL, Mark::General),
        (v::PHASE_KEYS, Mark::PhaseKey),
        (v::SETTING_KEYS, Mark::SettingKey),
        (v::CAUTION, Mark::Caution),
        (v::PAST, Mark::Past),
        (v::WISH, Mark::Wish),
        (v::VERBS, Mark::Activity),
        (v::ACTIVITY, Mark::Activity),
        (v::ABSENCE, Mark::Absence),
        (v::NEGATION, Mark::Negation),
        (v::NEGATION, Mark::General),
    ] {
        builder.update(list, |entry| entry.marks.add(mark));
    }
    builder.0
});
