//! The words that the patterns go by. Case doesn't count in any of them.

/// How sure a key makes it that its value is a credential.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Key {
    /// Its value is one, unless that reads as an error's cause.
    Certain,
    /// Also a word of prose, as in "failed to get token: not found". Its value is one if it is assigned, or
    /// looks random.
    Ambiguous,
    /// As `Ambiguous`, and its value is often an object's name, as in `secret="db"`.
    Naming,
    /// Too short to be told by its ending. It counts as a whole key, with a value that is assigned.
    Short,
}

/// Keys by their ending, separators aside: `password` also stands for `masterPassword` and `DB_PASS_WORD`.
/// The first that fits counts.
pub(super) const KEYS: [(&str, Key); 22] = [
    ("password", Key::Certain),
    ("passwd", Key::Certain),
    ("passphrase", Key::Certain),
    ("secretkey", Key::Certain),
    ("accesskey", Key::Certain),
    ("accountkey", Key::Certain),
    ("privatekey", Key::Certain),
    ("apikey", Key::Certain),
    ("clientsecret", Key::Certain),
    ("accesstoken", Key::Certain),
    ("refreshtoken", Key::Certain),
    ("authtoken", Key::Certain),
    ("apitoken", Key::Certain),
    ("securitytoken", Key::Certain),
    ("sessiontoken", Key::Certain),
    ("token", Key::Ambiguous),
    ("signature", Key::Ambiguous),
    ("secret", Key::Naming),
    ("credential", Key::Naming),
    ("credentials", Key::Naming),
    ("sig", Key::Short),
    ("pwd", Key::Short),
];

/// Values that are no credential under any key: `password=null`, `(using password: YES)`.
pub(super) const NO_VALUES: &str = "required missing invalid expired empty forbidden unauthorized incorrect \
    eof none null nil undefined unset true false yes no";

/// How the name of a cause ends: `password: timeout`, `apiKey: AccessDenied`.
pub(super) const CAUSE_ENDINGS: &str = "error exception failure failed denied refused rejected revoked \
    timeout timedout exceeded exhausted throttled throttling canceled cancelled aborted unavailable \
    unreachable unauthenticated unauthorized forbidden unsupported unknown notfound notset missing required \
    invalid malformed mismatch conflict expired locked sealed disabled tooshort toolong";

/// Names that start a cause, and have the digits or symbols of a password: `password: x509: …`.
pub(super) const CAUSE_STARTS: &str = "i/o x509 asn1 pkcs1 pkcs7 pkcs8 pkcs12 http2 oauth2 base64 utf8 utf-8 \
    sha256 ed25519 s3 ec2 k8s";

/// A clause with one of these, or with a word in -ing, tells what was being done: `failed to fetch password: …`.
pub(super) const ACTIONS: &str = "failed failure unable cannot can't could couldn't error get fetch read \
    load parse decode decrypt rotate generate retrieve resolve lookup refresh verify validate create update";

/// After one of these the value follows all the same: `failed to log in with password: …`.
pub(super) const PREPOSITIONS: &str = "with using and";

/// What follows a flag in a sentence about it: `--password is required`.
pub(super) const AFTER_A_FLAG: &str = "is was are and or not must may can cannot should needs requires flag \
    option argument to for with without when if via on instead";

/// What follows the name of an object, and no credential: `secret="db" not found`.
pub(super) const AFTER_A_NAME: [&str; 8] = [
    "not found",
    "is not found",
    "was not found",
    "does not exist",
    "doesn't exist",
    "is missing",
    "already exists",
    "has no ",
];

/// Whether `word` is in one of the lists above.
pub(super) fn has(list: &str, word: &str) -> bool {
    list.split(' ').any(|known| word.eq_ignore_ascii_case(known))
}

/// Whether the letters and digits of `name` end in `ending`.
pub(super) fn ends_with(name: &str, ending: &str) -> bool {
    let mut letters = name.bytes().rev().filter(u8::is_ascii_alphanumeric);
    ending.bytes().rev().all(|want| letters.next().is_some_and(|b| b.eq_ignore_ascii_case(&want)))
}
