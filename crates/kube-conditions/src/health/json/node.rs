//! The entries of the index: the scanner writes them, and the cursor reads them.

use std::ops::Range;

/// The type of a value, or its absence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    Absent,
    Null,
    Bool,
    Number,
    String,
    Array,
    Object,
}

/// A stretch of the source text or, for a string that had escapes, of the unescaped text.
#[derive(Clone, Copy, Default)]
pub(super) struct Span {
    start: u32,
    pub(super) len: u32,
}

impl Span {
    const UNESCAPED: u32 = 1 << 31;
    pub(super) const MAX_OFFSET: usize = Self::UNESCAPED as usize - 1;

    pub(super) fn source(start: usize, end: usize) -> Self {
        Self { start: start as u32, len: (end - start) as u32 }
    }

    pub(super) fn unescaped(start: usize, end: usize) -> Self {
        Self { start: start as u32 | Self::UNESCAPED, len: (end - start) as u32 }
    }

    #[inline]
    pub(super) fn of<'a, T>(self, source: &'a T, unescaped: &'a T) -> &'a T
    where
        T: std::ops::Index<Range<usize>, Output = T> + ?Sized,
    {
        let start = (self.start & !Self::UNESCAPED) as usize;
        let text = if self.start & Self::UNESCAPED == 0 { source } else { unescaped };
        &text[start..start + self.len as usize]
    }
}

/// One value. The nodes of its members or items follow it.
#[derive(Clone, Copy)]
pub(super) struct Node {
    pub(super) key: Span,
    pub(super) text: Span,
    /// The number of nodes that this value takes, its own included.
    pub(super) size: u32,
    pub(super) type_: Type,
}
