//! JSON values, one after another. Only lists and arrays are walked here: objects go whole to the
//! health reader, with their text unchanged.

use anyhow::Result;
use kube_conditions::health::ObjectView;
use serde_json::value::RawValue;

use super::{
    error::{InputError, LineError, MAX_DEPTH, MAX_OBJECT_BYTES},
    list::{self, Items, Part, Sink},
    text::{CHUNK, Text},
};

/// Whether the text goes on as JSON rather than as YAML, whose flow style has the same brackets.
pub(super) fn comes_next(text: &mut Text<'_>) -> Result<bool, LineError> {
    skip_comment_lines(text)?;
    loop {
        let mut after_brackets = text.rest().trim_start_matches(['[', ' ', '\t', '\r', '\n']);
        if let Some(members) = after_brackets.strip_prefix('{') {
            after_brackets = members.trim_ascii_start();
        } else if !after_brackets.is_empty() {
            return Ok(text.rest().trim_ascii_start().starts_with('['));
        }
        if !after_brackets.is_empty() {
            return Ok(after_brackets.starts_with(['"', '}']));
        }
        if text.rest().len() >= CHUNK || !text.read_more()? {
            return Ok(true);
        }
    }
}

/// Reads to the end of the text, or up to where it goes on as YAML.
pub(super) fn read(text: &mut Text<'_>, sink: &mut Sink<'_>) -> Result<()> {
    let mut reader = Reader { text };
    loop {
        skip_comment_lines(reader.text)?;
        if matches!(reader.peek()?, None | Some(b'-')) {
            return Ok(());
        }
        match reader.document(0, sink) {
            Err(error) if error.is::<HoldsComment>() => return Ok(()),
            other => other?,
        }
    }
}

/// The object at hand, of which nothing is consumed yet, is YAML: JSON but for a `#` comment.
#[derive(Debug, thiserror::Error)]
#[error("an object holds a comment")]
struct HoldsComment;

/// Skips lines that begin with `#` or `//`. The indent of the next line stays, since YAML needs it.
fn skip_comment_lines(text: &mut Text<'_>) -> Result<(), LineError> {
    loop {
        let (rest, start) = (text.rest(), text.rest().trim_ascii_start());
        let is_comment = start.starts_with('#') || start.starts_with("//");
        if !is_comment && !matches!(start, "" | "/") {
            return Ok(());
        }
        match start.find(['\n', '\r']) {
            Some(end) => text.consume(rest.len() - start.len() + end + 1),
            None if rest.len() > MAX_OBJECT_BYTES => return Err(text.error_at(0, InputError::TooLarge)),
            None => {
                if !text.read_much_more(MAX_OBJECT_BYTES)? {
                    text.consume(if is_comment { text.rest().len() } else { 0 });
                    return Ok(());
                }
            }
        }
    }
}

struct Reader<'t, 'a> {
    text: &'t mut Text<'a>,
}

impl Reader<'_, '_> {
    fn document(&mut self, depth: usize, sink: &mut Sink<'_>) -> Result<()> {
        match self.peek()? {
            Some(b'{') => self.object(depth, sink),
            Some(b'[') => {
                self.each(b']', depth, |reader| reader.document(depth + 1, sink))?;
                sink(Part::EndOfList)
            }
            _ if self.value()? == "null" => Ok(()),
            _ => sink(Part::Document(&list::not_an_object())),
        }
    }

    fn object(&mut self, depth: usize, sink: &mut Sink<'_>) -> Result<()> {
        loop {
            match ObjectView::parse_prefix(self.text.rest()) {
                Ok((object, used)) if !list::may_be_list(&object) && used <= MAX_OBJECT_BYTES => {
                    sink(Part::Document(&object))?;
                    self.text.consume(used);
                    return Ok(());
                }
                Ok(_) => break,
                Err(error) if !error.is_incomplete() => {
                    let found = self.text.rest().get(error.offset()..).unwrap_or_default();
                    if depth == 0 && found.starts_with('#') {
                        return Err(HoldsComment.into());
                    }
                    return Err(self.text.error_at(error.offset(), syntax(&error.to_string(), found)).into());
                }
                Err(_) => {}
            }
            if self.text.rest().len() >= CHUNK || !self.text.read_more()? {
                break;
            }
        }
        self.object_by_members(depth, sink)
    }

    /// The slow way, for a list, a large object, or one without a kind.
    fn object_by_members(&mut self, depth: usize, sink: &mut Sink<'_>) -> Result<()> {
        let mut members = String::new();
        let mut items = None;
        self.each(b'}', depth, |reader| {
            if reader.peek()? != Some(b'"') {
                return Err(reader.expected("a key in double quotes").into());
            }
            let key = reader.value()?;
            reader.expect(b':', "`:`")?;
            if key == "\"items\"" && items.is_none() && reader.peek()? == Some(b'[') {
                items = Items::open(&reader.parse(&format!("{{{members}}}"))?);
                if let Some(items) = &mut items {
                    return reader.each(b']', depth, |reader| reader.item(depth + 1, items, sink));
                }
            }
            let separator = if members.is_empty() { "" } else { "," };
            members.extend([separator, &key, ":", &reader.value()?]);
            if members.len() > MAX_OBJECT_BYTES {
                return Err(reader.text.error_at(0, InputError::TooLarge).into());
            }
            Ok(())
        })?;
        list::close(&self.parse(&format!("{{{members}}}"))?, items, sink)
    }

    fn item(&mut self, depth: usize, items: &mut Items, sink: &mut Sink<'_>) -> Result<()> {
        if self.peek()? == Some(b'{') {
            return self.object(depth, &mut |item| items.push(item, sink));
        }
        let value = self.value()?;
        self.parse(&format!("{{\"item\":{value}}}"))?;
        items.push(Part::Item(&list::not_an_object()), sink)
    }

    /// Calls `element` for each one between the bracket at hand and `close`.
    fn each(
        &mut self,
        close: u8,
        depth: usize,
        mut element: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        if depth >= MAX_DEPTH {
            return Err(self.text.error_at(0, InputError::TooDeep).into());
        }
        self.text.consume(1);
        if self.peek()? != Some(close) {
            element(self)?;
            while self.peek()? == Some(b',') {
                self.text.consume(1);
                element(self)?;
            }
        }
        Ok(self.expect(close, "`,` or a closing bracket")?)
    }

    /// Consumes one value of any type, and returns its text.
    fn value(&mut self) -> Result<String, LineError> {
        self.peek()?;
        let mut at_end = false;
        loop {
            let rest = self.text.rest();
            // The window may end in the middle of a number, which then reads as a shorter or an invalid one.
            let whole = if at_end {
                rest
            } else {
                rest.trim_end_matches(|c: char| c.is_ascii_digit() || "+-.eE".contains(c))
            };
            match serde_json::Deserializer::from_str(whole).into_iter::<&RawValue>().next() {
                Some(Ok(value)) => {
                    let value = value.get().to_owned();
                    self.text.consume(value.len());
                    return Ok(value);
                }
                Some(Err(error)) if at_end || !error.is_eof() => {
                    let line = self.text.line_at(0) + error.line().saturating_sub(1);
                    let error = error.to_string();
                    let (what, _position) = error.rsplit_once(" at line ").unwrap_or((&error, ""));
                    return Err(LineError { line, problem: InputError::Json(what.to_owned()) });
                }
                None if at_end => return Err(self.expected("a value")),
                _ if rest.len() > MAX_OBJECT_BYTES => {
                    return Err(self.text.error_at(0, InputError::TooLarge));
                }
                _ => at_end = !self.text.read_much_more(MAX_OBJECT_BYTES)?,
            }
        }
    }

    /// The next byte that is not white space.
    fn peek(&mut self) -> Result<Option<u8>, LineError> {
        loop {
            // Files that were joined with `cat` have a byte-order mark each.
            let rest = self.text.rest().trim_start_matches([' ', '\n', '\r', '\t', '\u{feff}']);
            let next = rest.bytes().next();
            self.text.consume(self.text.rest().len() - rest.len());
            if next.is_some() || !self.text.read_more()? {
                return Ok(next);
            }
        }
    }

    fn expect(&mut self, byte: u8, description: &str) -> Result<(), LineError> {
        if self.peek()? != Some(byte) {
            return Err(self.expected(description));
        }
        self.text.consume(1);
        Ok(())
    }

    fn expected(&self, what: &str) -> LineError {
        self.text.error_at(0, syntax(&format!("expected {what}"), self.text.rest()))
    }

    fn parse<'j>(&self, json: &'j str) -> Result<ObjectView<'j>, LineError> {
        ObjectView::parse(json).map_err(|error| self.text.error_at(0, InputError::Json(error.to_string())))
    }
}

/// Names the usual slips. It quotes nothing, since the text may be a Secret's.
fn syntax(what: &str, found: &str) -> InputError {
    let slip = match found.as_bytes() {
        _ if !what.starts_with("expected") => "",
        [] => ", but the file ends",
        [b'}' | b']', ..] if !what.contains("closing") => {
            ", but found a closing bracket: is there a comma too many?"
        }
        [b'/' | b'#', ..] => ", but found a comment",
        [b'\'', ..] => ", but found a single quote",
        _ if found.starts_with("NaN") || found.starts_with("Infinity") => ", and JSON has no NaN or Infinity",
        _ => "",
    };
    InputError::Json(format!("{what}{slip}"))
}
