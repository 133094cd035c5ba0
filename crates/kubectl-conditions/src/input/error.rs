//! Why a file can't be read, and the limits on what is.

use std::io;

use crate::terminal::count;

const ASK_FOR_JSON: &str = "If kubectl wrote it, add `-o json` to that command";
const MIB: usize = 1024 * 1024;
/// As JSON. The API server stores no object above 3 MiB; indentation can multiply that.
pub(super) const MAX_OBJECT_BYTES: usize = 16 * MIB;
/// Levels of maps and lists: the same as the health reader allows.
pub(super) const MAX_DEPTH: usize = 256;
/// The JSON that the anchors of one YAML document may hold, and that the aliases of one object may add.
pub(super) const MAX_ALIAS_BYTES: usize = 4 * MIB;
/// How many times its own size a YAML file's aliases may add in all, beyond [`MAX_ALIAS_BYTES`].
pub(super) const MAX_ALIAS_FACTOR: usize = 100;

#[derive(Debug, thiserror::Error)]
#[error("line {line}: {problem}")]
pub(super) struct LineError {
    pub(super) line: usize,
    pub(super) problem: InputError,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum InputError {
    #[error("{0}")]
    Io(io::Error),
    #[error("this is not UTF-8: save the file as UTF-8, or as UTF-16 with a byte-order mark")]
    Encoding,
    #[error("invalid JSON: {0}")]
    Json(String),
    #[error("invalid YAML: {0}")]
    Yaml(String),
    #[error("expected Kubernetes objects, and found plain text. {ASK_FOR_JSON}")]
    PlainText,
    #[error("it is empty: did the command that wrote it fail?")]
    Empty,
    #[error("it holds no Kubernetes object, which has an apiVersion, a kind and a name. {ASK_FOR_JSON}")]
    NoObjects,
    #[error("beside its objects it holds {} with no kind or name", count(*.0, "value"))]
    Mixed(usize),
    #[error("its objects don't say their kind: add apiVersion and kind to them, or to their list")]
    NoKind,
    #[error("it holds an error from the API server in place of objects: {0}")]
    Refusal(String),
    #[error(
        "the key \"{0}\" comes a second time: a line `---` is missing between two documents, or `- ` before an item"
    )]
    RepeatedKey(String),
    #[error("the list ends before its `kind`: is the file cut off?")]
    CutOff,
    #[error("it is compressed or an archive ({0}): unpack it, and give the file or, with -R, the folder")]
    Packed(&'static str),
    #[error("a colon is followed by a no-break space, as in text from a web page: type a plain space")]
    NoBreakSpace,
    #[error("this is Helm's account of a release: use `helm get manifest` or `helm template`")]
    HelmRelease,
    #[error(
        "`kubectl cluster-info dump` prints logs between the objects: run it with --output-directory, and read that folder with -R"
    )]
    ClusterInfoDump,
    #[error("one object is larger than the size limit of {} MiB", MAX_OBJECT_BYTES / MIB)]
    TooLarge,
    #[error("nesting is deeper than the limit of {MAX_DEPTH} levels")]
    TooDeep,
    #[error("YAML anchors and aliases expand to more than the limit of {} MiB", MAX_ALIAS_BYTES / MIB)]
    AliasesTooLarge,
    #[error("YAML aliases expand to more than the limit of {MAX_ALIAS_FACTOR} times the file's size")]
    TooManyAliases,
}
