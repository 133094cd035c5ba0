//! YAML, turned into JSON one object at a time.
//!
//! This reads the parser's events, since serde-saphyr's own limits count per document: they would either
//! refuse a long list, or let one of its items be of any size.

use std::{
    cell::{Cell, RefCell},
    collections::{HashMap, HashSet},
    mem,
};

use anyhow::Result;
use kube_conditions::health::ObjectView;
use serde_json::value::RawValue;
use serde_saphyr::granit_parser::{ErrorKind, Event, Options, ParseResult, Parser, ScalarStyle};

use super::{
    error::{InputError, LineError, MAX_ALIAS_BYTES, MAX_ALIAS_FACTOR, MAX_DEPTH, MAX_OBJECT_BYTES},
    json,
    list::{self, Items, Part, Sink},
    scalar,
    text::Text,
};
use crate::json::field_text;

/// Feeds characters to the parser, and shares its counters and its error with the reader of the events.
#[derive(Default)]
struct CharSource {
    bytes: Cell<usize>,
    bytes_at_last_event: Cell<usize>,
    error: RefCell<Option<LineError>>,
    is_mid_line: Cell<bool>,
    /// What is left of a `---` line that the file lacks, and how many of those have been supplied.
    marker: Cell<&'static str>,
    added_lines: Cell<usize>,
}

impl CharSource {
    fn next(&self, text: &mut Text<'_>) -> Result<Option<char>, LineError> {
        let mut marker = self.marker.get().chars();
        if let Some(next) = marker.next() {
            self.marker.set(marker.as_str());
            return Ok(Some(next));
        }
        if text.rest().is_empty()
            && text.read_more()?
            && self.bytes.get() - self.bytes_at_last_event.get() > MAX_OBJECT_BYTES
        {
            return Err(text.error_at(0, InputError::TooLarge));
        }
        let next = text.rest().chars().next();
        // The parser would take this one for the end of the file.
        if next == Some('\0') {
            return Err(text.error_at(0, InputError::Encoding));
        }
        let length = next.map_or(0, char::len_utf8);
        text.consume(length);
        self.bytes.set(self.bytes.get() + length);
        // Files that were joined with `cat` have a byte-order mark each, so a document begins there.
        if next == Some('\u{feff}') && !self.is_mid_line.get() {
            self.marker.set("---\n");
            self.added_lines.set(self.added_lines.get() + 1);
            return self.next(text);
        }
        self.is_mid_line.set(!matches!(next, Some('\n' | '\r')));
        Ok(next)
    }
}

pub(super) fn read(text: &mut Text<'_>, sink: &mut Sink<'_>) -> Result<()> {
    let lines_before = text.line_at(0) - 1;
    let source = CharSource::default();
    let characters = std::iter::from_fn(|| {
        let next = source.next(text).map_err(|error| {
            source.error.replace(Some(error));
            ErrorKind::UnexpectedEof
        });
        next.transpose()
    });
    let mut options = Options::default();
    options.set_emit_comments(false);
    (options.flow_nesting_limit, options.block_nesting_limit) = (MAX_DEPTH, MAX_DEPTH);
    let mut reader = Reader {
        events: Parser::new_from_fallible_iter_with_options(characters, options),
        source: &source,
        lines_before,
        line: 1,
        anchors: HashMap::new(),
        anchored_bytes: 0,
        aliased_in_object: 0,
        aliased_in_file: 0,
    };
    loop {
        match reader.next()? {
            Event::StreamEnd => return Ok(()),
            Event::StreamStart | Event::DocumentStart(..) => {}
            Event::DocumentEnd => {
                reader.anchors.clear();
                (reader.anchored_bytes, reader.aliased_in_object) = (0, 0);
            }
            Event::MappingStart(..) => reader.top_map(sink)?,
            Event::SequenceStart(..) => {
                while let Some(first) = reader.element()? {
                    reader.value(first, sink)?;
                }
                sink(Part::EndOfList)?;
            }
            Event::Scalar(text, ScalarStyle::Plain, ..) if text.contains([' ', '/']) => {
                return Err(reader.error(InputError::PlainText).into());
            }
            other => _ = reader.value(other, sink)?,
        }
    }
}

struct Reader<'s, E> {
    events: E,
    source: &'s CharSource,
    lines_before: usize,
    line: usize,
    /// The JSON of each anchored node.
    anchors: HashMap<usize, String>,
    anchored_bytes: usize,
    aliased_in_object: usize,
    aliased_in_file: usize,
}

/// The members that the merge keys of one map bring in. They are inserted at once, since each insertion moves the
/// whole map.
#[derive(Default)]
struct Merged {
    /// The JSON of each map's members, with a comma after it.
    maps: Vec<String>,
    bytes: usize,
}

impl Merged {
    /// Puts them first in the JSON object that opens at `start`. Of equal keys the last counts, so a map's own
    /// override merged ones, and those of earlier maps later ones.
    fn insert(&self, json: &mut String, start: usize) {
        if !self.maps.is_empty() {
            json.insert_str(start + 1, &self.maps.iter().rev().map(String::as_str).collect::<String>());
        }
    }
}

impl<E> Reader<'_, E> {
    fn error(&self, problem: InputError) -> LineError {
        LineError {
            line: (self.lines_before + self.line).saturating_sub(self.source.added_lines.get()),
            problem,
        }
    }

    fn parse<'j>(&self, json: &'j str) -> Result<ObjectView<'j>, LineError> {
        ObjectView::parse(json).map_err(|error| self.error(InputError::Yaml(error.to_string())))
    }
}

impl<E: Iterator<Item = ParseResult<'static>>> Reader<'_, E> {
    /// A document's own map, whose `items` are streamed.
    fn top_map(&mut self, sink: &mut Sink<'_>) -> Result<()> {
        let mut json = String::from("{");
        let (mut items, mut merged, mut keys) = (None, Merged::default(), HashSet::new());
        while let Some(key) = self.element()? {
            let key = self.key(key, 1)?;
            self.check_top_key(key.as_deref(), &mut keys)?;
            let value = self.next()?;
            if key.as_deref() == Some("items") && matches!(value, Event::SequenceStart(..)) {
                let mut head = json.clone();
                merged.insert(&mut head, 0);
                close(&mut head, '}');
                items = Items::open(&self.parse(&head)?);
                if let Some(items) = &mut items {
                    while let Some(first) = self.element()? {
                        if !self.value(first, &mut |item| items.push(item, sink))? {
                            items.push(Part::Item(&list::not_an_object()), sink)?;
                        }
                    }
                    continue;
                }
            }
            self.member(key, value, &mut json, &mut merged, 1)?;
        }
        merged.insert(&mut json, 0);
        close(&mut json, '}');
        match items {
            // kubectl sorts the keys, so `kind` follows the items. YAML that is cut anywhere is mostly still valid.
            Some(_) if keys.contains("apiVersion") && self.parse(&json)?.kind().is_none() => {
                Err(self.error(InputError::CutOff).into())
            }
            Some(_) => list::close(&self.parse(&json)?, items, sink),
            None => self.pass(&json, sink),
        }
    }

    /// Refuses a key that an object's own map has had already: the second object would replace the first.
    fn check_top_key(&self, key: Option<&str>, earlier: &mut HashSet<String>) -> Result<(), LineError> {
        match key {
            Some("LAST DEPLOYED") => Err(self.error(InputError::HelmRelease)),
            Some(key) if !earlier.insert(key.to_owned()) => {
                Err(self.error(InputError::RepeatedKey(key.to_owned())))
            }
            _ => Ok(()),
        }
    }

    /// Reads the node that begins with `first`, and passes it on unless it is null. Says whether it did.
    fn value(&mut self, first: Event<'static>, sink: &mut Sink<'_>) -> Result<bool> {
        let mut json = String::new();
        self.aliased_in_object = 0;
        self.node(first, &mut json, 0)?;
        if json.starts_with('{') {
            self.pass(&json, sink)?;
        } else if json != "null" {
            sink(Part::Document(&list::not_an_object()))?;
        }
        Ok(json != "null")
    }

    /// A list that was not streamed is in another list, or got its items by an alias.
    fn pass(&self, json: &str, sink: &mut Sink<'_>) -> Result<()> {
        let object = self.parse(json)?;
        let is_list = object.kind() == Some("List")
            || (list::may_be_list(&object) && field_text(json, &["items"]).is_some());
        if is_list {
            json::read(&mut Text::new(json.as_bytes()), sink)
        } else {
            sink(Part::Document(&object))
        }
    }

    fn node(&mut self, first: Event<'static>, json: &mut String, depth: usize) -> Result<(), LineError> {
        if depth > MAX_DEPTH {
            return Err(self.error(InputError::TooDeep));
        }
        let (start, anchor) = (json.len(), first.anchor_id());
        match first {
            Event::Scalar(text, style, _, tag) => scalar::write(&text, style, tag.as_deref(), json),
            Event::Alias(id) => self.alias(id, json)?,
            Event::SequenceStart(..) => {
                json.push('[');
                while let Some(element) = self.element()? {
                    self.node(element, json, depth + 1)?;
                    json.push(',');
                }
                close(json, ']');
            }
            Event::MappingStart(..) => {
                json.push('{');
                let (mut merged, mut keys) = (Merged::default(), HashSet::new());
                while let Some(key) = self.element()? {
                    let key = self.key(key, depth + 1)?;
                    if depth == 0 {
                        self.check_top_key(key.as_deref(), &mut keys)?;
                    }
                    let value = self.next()?;
                    self.member(key, value, json, &mut merged, depth + 1)?;
                }
                merged.insert(json, start);
                close(json, '}');
            }
            _ => return Err(self.error(InputError::Yaml("expected a value".into()))),
        }
        if json.len() > MAX_OBJECT_BYTES {
            return Err(self.error(InputError::TooLarge));
        }
        if let Some(anchor) = anchor {
            // Each entry has a cost of its own, so that many tiny anchors count too.
            self.anchored_bytes += json.len() - start + mem::size_of::<(usize, String)>();
            if self.anchored_bytes > MAX_ALIAS_BYTES {
                return Err(self.error(InputError::AliasesTooLarge));
            }
            self.anchors.insert(anchor, json[start..].to_owned());
        }
        Ok(())
    }

    /// The text of a key, or `None` for the merge key `<<`.
    fn key(&mut self, first: Event<'static>, depth: usize) -> Result<Option<String>, LineError> {
        match first {
            Event::Scalar(text, ScalarStyle::Plain, ..) if text == "<<" => Ok(None),
            Event::Scalar(text, _, 0, _) => Ok(Some(text.into_owned())),
            Event::MappingStart(..) | Event::SequenceStart(..) => Err(self.error(InputError::Yaml(
                "a key must be text. If this is a template, render it first".into(),
            ))),
            other => {
                let mut json = String::new();
                self.node(other, &mut json, depth)?;
                Ok(Some(serde_json::from_str(&json).unwrap_or(json)))
            }
        }
    }

    /// Adds a member to the JSON object that is open, or those of a merge key to `merged`.
    fn member(
        &mut self,
        key: Option<String>,
        value: Event<'static>,
        json: &mut String,
        merged: &mut Merged,
        depth: usize,
    ) -> Result<(), LineError> {
        if let Some(key) = key {
            scalar::write_string(&key, json);
            json.push(':');
            self.node(value, json, depth)?;
            json.push(',');
            return Ok(());
        }
        let mut text = String::new();
        self.node(value, &mut text, depth)?;
        let maps = serde_json::from_str::<Vec<&RawValue>>(&text);
        for map in
            maps.map_or_else(|_| vec![text.as_str()], |maps| maps.into_iter().map(RawValue::get).collect())
        {
            match map.strip_prefix('{').and_then(|map| map.strip_suffix('}')) {
                Some("") => {}
                Some(members) => {
                    merged.bytes += members.len() + 1;
                    merged.maps.push(format!("{members},"));
                }
                None => return Err(self.error(InputError::Yaml("<< takes a map, or a list of maps".into()))),
            }
        }
        if json.len() + merged.bytes > MAX_OBJECT_BYTES {
            Err(self.error(InputError::TooLarge))
        } else {
            Ok(())
        }
    }

    fn alias(&mut self, id: usize, json: &mut String) -> Result<(), LineError> {
        let Some(anchored) = self.anchors.get(&id) else {
            return Err(self.error(InputError::Yaml(
                "an alias refers to a node that holds it, or to another document".into(),
            )));
        };
        self.aliased_in_object += anchored.len();
        self.aliased_in_file += anchored.len();
        if self.aliased_in_object > MAX_ALIAS_BYTES {
            return Err(self.error(InputError::AliasesTooLarge));
        }
        if self.aliased_in_file > MAX_ALIAS_BYTES + MAX_ALIAS_FACTOR.saturating_mul(self.source.bytes.get()) {
            return Err(self.error(InputError::TooManyAliases));
        }
        json.push_str(anchored);
        Ok(())
    }

    /// The first event of a collection's next element, or `None` at its end.
    fn element(&mut self) -> Result<Option<Event<'static>>, LineError> {
        Ok(Some(self.next()?).filter(|event| !matches!(event, Event::SequenceEnd | Event::MappingEnd)))
    }

    fn next(&mut self) -> Result<Event<'static>, LineError> {
        match self.events.next() {
            Some(Ok((event, span))) => {
                self.line = span.start.line();
                self.source.bytes_at_last_event.set(self.source.bytes.get());
                Ok(event)
            }
            Some(Err(error)) => {
                self.line = error.marker().line();
                let problem = match error.kind() {
                    ErrorKind::RecursionLimitExceeded => InputError::TooDeep,
                    _ => InputError::Yaml(error.info()),
                };
                Err(self.source.error.take().unwrap_or_else(|| self.error(problem)))
            }
            None => Ok(Event::StreamEnd),
        }
    }
}

/// Puts the closing bracket in place of the last comma.
fn close(json: &mut String, bracket: char) {
    if json.ends_with(',') {
        json.pop();
    }
    json.push(bracket);
}
