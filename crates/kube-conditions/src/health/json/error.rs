/// The deepest nesting that is read. It bounds the scanner's recursion.
pub(super) const MAX_DEPTH: usize = 256;

/// Why some bytes are not the JSON text of an object.
///
/// The message leaves the position out, since the caller knows better where its buffer began: see
/// [`offset`](Self::offset).
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{problem}")]
pub struct ParseError {
    offset: usize,
    problem: Problem,
}

impl ParseError {
    pub(super) fn new(offset: usize, problem: Problem) -> Self {
        Self { offset, problem }
    }

    /// The offset of the offending byte in the input.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// Whether the input ended inside the object, so that more of it may complete the object.
    pub fn is_incomplete(&self) -> bool {
        self.problem == Problem::Incomplete
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Problem {
    #[error("the text ends before the object does")]
    Incomplete,
    #[error("expected a JSON object")]
    NotAnObject,
    #[error("expected a key in double quotes")]
    ExpectedKey,
    #[error("expected `:`")]
    ExpectedColon,
    #[error("expected `,` or a closing bracket")]
    ExpectedComma,
    #[error("expected a value")]
    ExpectedValue,
    #[error("invalid escape in a string")]
    BadEscape,
    #[error("unescaped control character in a string")]
    ControlInString,
    #[error("invalid UTF-8")]
    NotUtf8,
    #[error("more text follows the object")]
    Trailing,
    #[error("nested deeper than the limit of {MAX_DEPTH} levels")]
    TooDeep,
    #[error("the object is larger than the limit of 2 GiB")]
    TooLarge,
}
