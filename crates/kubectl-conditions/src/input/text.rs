//! A window that slides over a file's text, so that only the object at hand is in memory.

use std::io::{self, Read};

use encoding_rs_io::DecodeReaderBytes;

use super::error::{InputError, LineError};

pub(super) const CHUNK: usize = 256 * 1024;
/// This many bytes stay in the window after they are consumed, to explain an error.
const NEAR: usize = 1024;

pub(super) struct Text<'a> {
    reader: DecodeReaderBytes<Box<dyn Read + 'a>, Vec<u8>>,
    chunk: Vec<u8>,
    /// How many bytes at the start of `chunk` are left over from the last read.
    carried: usize,
    window: String,
    position: usize,
    lines_before_window: usize,
}

impl<'a> Text<'a> {
    pub(super) fn new(reader: impl Read + 'a) -> Self {
        Self {
            reader: DecodeReaderBytes::new(Box::new(reader)),
            chunk: vec![0; CHUNK],
            carried: 0,
            window: String::new(),
            position: 0,
            lines_before_window: 0,
        }
    }

    /// What has been read and not consumed.
    pub(super) fn rest(&self) -> &str {
        &self.window[self.position..]
    }

    /// Whether the file has only white space. For before anything is consumed.
    pub(super) fn is_blank(&mut self) -> Result<bool, LineError> {
        while self.window.len() < CHUNK && self.window.trim().is_empty() {
            if !self.read_more()? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether these words are within a few lines of the place that reading has come to.
    pub(super) fn is_near(&self, words: &str) -> bool {
        let start = self.window.floor_char_boundary(self.position.saturating_sub(NEAR));
        self.window[start..self.window.floor_char_boundary(self.position + NEAR)].contains(words)
    }

    pub(super) fn consume(&mut self, bytes: usize) {
        self.position += bytes;
    }

    /// The number of the line that is `offset` bytes into the rest.
    pub(super) fn line_at(&self, offset: usize) -> usize {
        1 + self.lines_before_window + newlines(&self.window.as_bytes()[..self.position + offset])
    }

    pub(super) fn error_at(&self, offset: usize, problem: InputError) -> LineError {
        LineError { line: self.line_at(offset), problem }
    }

    /// Doubles a long rest, up to just past `limit`, so that parsing it anew each time stays linear.
    pub(super) fn read_much_more(&mut self, limit: usize) -> Result<bool, LineError> {
        let before = self.rest().len();
        let enough = if before < CHUNK { 0 } else { limit.min(2 * before) };
        while self.read_more()? && self.rest().len() <= enough {}
        Ok(self.rest().len() > before)
    }

    /// Makes the rest longer, or returns false at the end of the file.
    pub(super) fn read_more(&mut self) -> Result<bool, LineError> {
        let dropped = self.window.floor_char_boundary(self.position.saturating_sub(NEAR));
        self.lines_before_window += newlines(&self.window.as_bytes()[..dropped]);
        self.window.drain(..dropped);
        self.position -= dropped;
        loop {
            let end = self.rest().len();
            let read = match self.reader.read(&mut self.chunk[self.carried..]) {
                Ok(0) if self.carried == 0 => return Ok(false),
                Ok(0) => return Err(self.error_at(end, InputError::Encoding)),
                Ok(read) => read,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => return Err(self.error_at(end, InputError::Io(error))),
            };
            let bytes = &self.chunk[..self.carried + read];
            // A read may end in the middle of a character.
            let whole = str::from_utf8(bytes).or_else(|error| str::from_utf8(&bytes[..error.valid_up_to()]));
            let whole = whole.unwrap_or_default();
            self.window.push_str(whole);
            let left_over = whole.len()..bytes.len();
            if left_over.len() >= char::MAX_LEN_UTF8 {
                return Err(self.error_at(self.rest().len(), InputError::Encoding));
            }
            self.carried = left_over.len();
            self.chunk.copy_within(left_over, 0);
            if self.rest().len() > end {
                return Ok(true);
            }
        }
    }
}

fn newlines(bytes: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', bytes).count()
}
