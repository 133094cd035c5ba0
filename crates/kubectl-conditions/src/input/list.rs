//! Tells lists from objects, whatever the order of their keys, and gives typed lists' items their kind.

use std::io::{BufRead, BufReader, BufWriter, Seek, Write};

use anyhow::{Context, Result};
use kube_conditions::health::ObjectView;
use tempfile::SpooledTempFile;

use crate::json::{field_text, with_type};

const HELD_IN_MEMORY: usize = 2 * 1024 * 1024;
const HOLDING: &str = "can't use a temporary file for a list whose kind follows its items (set TMPDIR)";

/// What the readers of JSON and YAML find.
#[derive(Clone, Copy)]
pub(super) enum Part<'a> {
    /// A value that stands alone or in an array.
    Document(&'a ObjectView<'a>),
    /// One of the `items` of a list.
    Item(&'a ObjectView<'a>),
    /// The end of a list or an array, which may have been empty.
    EndOfList,
}

pub(super) type Sink<'s> = dyn FnMut(Part<'_>) -> Result<()> + 's;

/// Whether an object of this kind may turn out to be a list.
pub(super) fn may_be_list(object: &ObjectView<'_>) -> bool {
    object.kind().is_none_or(|kind| kind.ends_with("List"))
}

/// The `items` of what may be a list, while they are read.
pub(super) struct Items {
    /// The items' type, if the keys before `items` gave it.
    item_type: Option<(String, String)>,
    /// From the first item that needs the keys after `items`, all wait here, a line each.
    held: Option<BufWriter<SpooledTempFile>>,
    any_passed: bool,
}

impl Items {
    /// `head` has the keys that came before `items`.
    pub(super) fn open(head: &ObjectView<'_>) -> Option<Self> {
        may_be_list(head).then(|| Self { item_type: item_type(head), held: None, any_passed: false })
    }

    pub(super) fn push(&mut self, part: Part<'_>, sink: &mut Sink<'_>) -> Result<()> {
        let (Part::Document(item) | Part::Item(item)) = part else { return Ok(()) };
        let is_typed = item.kind().is_some() && item.api_version().is_some();
        // An item with neither type nor name may be mere data, of a kind such as AllowList.
        if self.held.is_none() && (is_typed || (self.item_type.is_some() && item.name().is_some())) {
            self.any_passed = true;
            return pass(item, self.item_type.as_ref(), sink);
        }
        let held = self.held.get_or_insert_with(|| BufWriter::new(SpooledTempFile::new(HELD_IN_MEMORY)));
        // JSON has line breaks only between its tokens.
        item.json().split('\n').try_for_each(|part| held.write_all(part.as_bytes())).context(HOLDING)?;
        held.write_all(b"\n").context(HOLDING)
    }
}

/// Ends a JSON object or YAML map. `envelope` has all its keys but the streamed `items`.
pub(super) fn close(envelope: &ObjectView<'_>, items: Option<Items>, sink: &mut Sink<'_>) -> Result<()> {
    let is_plain = envelope.kind() == Some("List");
    let is_list = match &items {
        _ if !may_be_list(envelope) => false,
        Some(items) => is_plain || items.any_passed || envelope.name().is_none(),
        // Go writes an empty list's items as null.
        None => match field_text(envelope.json(), &["items"]) {
            Some("null") => is_plain || envelope.name().is_none(),
            other => is_plain && other.is_none(),
        },
    };
    if !is_list {
        return sink(Part::Document(envelope));
    }
    let Some(held) = items.and_then(|items| items.held) else { return sink(Part::EndOfList) };
    let mut held = held.into_inner().map_err(|error| error.into_error()).context(HOLDING)?;
    held.rewind().context(HOLDING)?;
    let item_type = item_type(envelope);
    for line in BufReader::new(held).lines() {
        let line = line.context(HOLDING)?;
        let item = ObjectView::parse(&line).unwrap_or_else(|_| not_an_object());
        match envelope.kind() {
            Some(_) => pass(&item, item_type.as_ref().filter(|_| !item.json().is_empty()), sink)?,
            // Other programs' JSON has `items` too.
            None => sink(Part::Document(&item))?,
        }
    }
    sink(Part::EndOfList)
}

/// Stands for a value such as `null` or `7`, so that such an item of a list still gets a row, with the health
/// `Unknown`.
pub(super) fn not_an_object() -> ObjectView<'static> {
    ObjectView::of(&())
}

fn item_type(list: &ObjectView<'_>) -> Option<(String, String)> {
    let kind = list.kind()?.strip_suffix("List").filter(|kind| !kind.is_empty())?;
    Some((list.api_version()?.to_owned(), kind.to_owned()))
}

fn pass(item: &ObjectView<'_>, item_type: Option<&(String, String)>, sink: &mut Sink<'_>) -> Result<()> {
    match item_type {
        Some((api_version, kind)) if item.kind().is_none() || item.api_version().is_none() => {
            sink(Part::Item(&ObjectView::parse(&with_type(item.json(), api_version, kind))?))
        }
        _ => sink(Part::Item(item)),
    }
}
