//! Questions about what a controller has written in a message.

/// Whether `text` has `name` as a whole word, and not as a part of a longer name.
pub(super) fn mentions(text: &str, name: &str) -> bool {
    let continues = |c: char| c.is_alphanumeric() || c == '-';
    !name.is_empty()
        && text.match_indices(name).any(|(start, _)| {
            !text[..start].ends_with(continues) && !text[start + name.len()..].starts_with(continues)
        })
}

/// Whether `text` has any of the lower-case `phrases`, in any case.
pub(super) fn has_any(text: &str, phrases: &[&str]) -> bool {
    let text = text.to_lowercase();
    phrases.iter().any(|phrase| text.contains(phrase))
}

/// Whether `text` may be the name of an object.
pub(super) fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || matches!(c, '-' | '.'))
}

/// Whether `word` is `kind` or its plural, in any case.
pub(super) fn names_kind(word: &str, kind: &str) -> bool {
    let singulars = [Some(word), word.strip_suffix('s'), word.strip_suffix("es")];
    singulars.into_iter().flatten().any(|singular| singular.eq_ignore_ascii_case(kind))
}

/// Whether `text` says that the object doesn't exist, as in `secret "keys" not found`.
pub(super) fn says_absent(text: &str, kind: &str, name: &str) -> bool {
    const PHRASES: [&str; 7] =
        ["not found", "notfound", "not exist", "doesn't exist", "no such", "missing", "unable to retrieve"];
    if !text.contains(name) {
        return false;
    }
    let (text, kind) = (text.to_lowercase(), kind.to_lowercase());
    // Containers and volumes often have the names of what they use, so the name counts only after the kind.
    let names_it = |sentence: &str| sentence.split_once(&kind).is_some_and(|(_, rest)| mentions(rest, name));
    text.split(SEPARATOR).any(|sentence| names_it(sentence) && has_any(sentence, &PHRASES))
}

/// An object as a message names it.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Mention<'a> {
    /// As the message spells it, without a group: `Secret`, `secrets`.
    pub(super) kind: &'a str,
    /// Empty if the message gives none.
    pub(super) group: &'a str,
    pub(super) namespace: Option<&'a str>,
    pub(super) name: &'a str,
    /// Whether quotes or a slash show that it is a name, and no word of the sentence.
    pub(super) is_marked: bool,
}

/// Finds `KIND NAME not found` and `missing KIND NAME`, in their usual spellings.
pub(super) fn absent_objects(text: &str) -> Vec<Mention<'_>> {
    const AFTER: [&str; 7] = [
        " not found",
        " is not found",
        " was not found",
        " does not exist",
        " doesn't exist",
        " is missing",
        " could not be found",
    ];
    const BEFORE: [&str; 4] = ["missing ", "not find ", "n't find ", "to find "];
    const MAX_OBJECTS: usize = 4;
    let lower = text.to_ascii_lowercase();
    let mut found = Vec::new();
    for (at, phrase) in AFTER.iter().flat_map(|phrase| lower.match_indices(phrase)).take(MAX_OBJECTS) {
        let mut words = text[..at].rsplit(' ');
        let (last, second) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
        // In `key "a" in secret "b" not found`, the Secret is there.
        if !matches!(words.next(), Some("in" | "from" | "of")) {
            found.extend(mention(second, last, &text[at + phrase.len()..]));
        }
    }
    for (at, phrase) in BEFORE.iter().flat_map(|phrase| lower.match_indices(phrase)).take(MAX_OBJECTS) {
        let rest = &text[at + phrase.len()..];
        let mut words = rest.strip_prefix("the ").unwrap_or(rest).splitn(3, ' ');
        let [first, second, rest] = [(); 3].map(|()| words.next().unwrap_or_default());
        let object = if first.contains('/') { mention("", first, "") } else { mention(first, second, rest) };
        // Here any word may follow the kind, as in "missing secret key".
        found.extend(object.filter(|object| object.is_marked || object.name.contains('-')));
    }
    found
}

/// The object of a message that begins `KIND NAME: `.
pub(super) fn subject(text: &str) -> Option<Mention<'_>> {
    let (kind, name) = text.split_once(": ")?.0.split_once(' ')?;
    mention(kind, name, "")
}

fn mention<'a>(kind: &'a str, name: &'a str, rest: &'a str) -> Option<Mention<'a>> {
    let bare = |word: &'a str| word.trim_matches(|c: char| !c.is_ascii_alphanumeric());
    let is_marked = name.contains(['"', '\'', '`', '/']);
    let (kind, path) = match bare(name).split_once('/') {
        Some((kind, path)) if kind.starts_with(char::is_uppercase) => (kind, path),
        _ => (bare(kind), bare(name)),
    };
    let stated =
        rest.trim_start().strip_prefix("in namespace ").and_then(|rest| rest.split(' ').next()).map(bare);
    let (namespace, name) =
        path.split_once('/').map_or((stated, path), |(namespace, name)| (Some(namespace), name));
    let (kind, group) = kind.split_once('.').unwrap_or((kind, ""));
    (is_name(name) && namespace.is_none_or(is_name) && !kind.is_empty()).then_some(Mention {
        kind,
        group,
        namespace,
        name,
        is_marked,
    })
}

/// The name of the admission webhook that refused a request, or could not be called.
pub(super) fn webhook(text: &str) -> Option<&str> {
    let (_, rest) = text.split_once(" webhook \"").or_else(|| text.split_once(" webhook \\\""))?;
    rest.split(['"', '\\']).next()
}

/// The first address in `text` that may be a Service's, as in `db:5432` or `db.shop.svc`: its name and any namespace.
pub(super) fn service_address(text: &str) -> Option<(&str, Option<&str>)> {
    let is_in_address = |c: char| c.is_alphanumeric() || matches!(c, '-' | '.' | ':' | '_');
    text.split(|c| !is_in_address(c)).find_map(|word| {
        let (host, port) = word.split_once(':').unwrap_or((word, ""));
        let has_port = port.trim_end_matches([':', '.']).parse::<u16>().is_ok_and(|port| port >= 20);
        let mut labels = host.split('.');
        let name = labels.next().filter(|name| is_name(name) && name.starts_with(char::is_alphabetic))?;
        match (labels.next(), labels.next()) {
            (namespace @ Some(_), Some("svc")) => Some((name, namespace)),
            (None, _) if has_port && name != "localhost" => Some((name, None)),
            _ => None,
        }
    })
}

/// Whether the two have three words in a row in common.
pub(super) fn share_a_phrase(one: &str, other: &str) -> bool {
    const MAX_WORDS: usize = 100;
    const MIN_LETTERS: usize = 16;
    let words = |text: &str| -> Vec<String> {
        text.split(|c: char| !c.is_alphabetic())
            .filter(|word| !word.is_empty())
            .take(MAX_WORDS)
            .map(str::to_lowercase)
            .collect()
    };
    let (one, other) = (words(one), words(other));
    let mut phrases =
        one.windows(3).filter(|phrase| phrase.iter().map(String::len).sum::<usize>() >= MIN_LETTERS);
    phrases.any(|phrase| other.windows(3).any(|theirs| theirs == phrase))
}

const SEPARATOR: &str = "; ";

/// Adds `more` to `text`, unless that has it already.
pub(super) fn append(text: &mut String, more: &str) {
    // The kubelet's events repeat a container's status after this word.
    let more = more.trim().trim_start_matches("Error: ");
    if !text.contains(more) {
        *text = if text.is_empty() || more.contains(text.as_str()) {
            more.to_owned()
        } else {
            [text.trim_end().trim_end_matches('.'), SEPARATOR, more].concat()
        };
    }
}
