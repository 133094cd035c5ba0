//! Searching a text under every stack of encodings.
//!
//! Each decoder makes another view of the text, which is searched and then decoded further. Nothing says
//! which encodings were used or in which order, so all orders are tried. Their number is bounded, and a
//! decoder that has nothing to undo ends its branch: ordinary text has one view, or a few.

use super::{
    decode::{Decoder, Sink},
    ranges::{self, Ranges},
};
use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    ops::Range,
};

const MAX_LAYERS: usize = 3;
/// Each program that hands an error on may quote it once more. So many outer rounds of that count as one layer.
const MAX_QUOTINGS: usize = 12;
/// Any word can be read as base64, so fewer digits than this would match a short secret by chance.
const MIN_DIGITS: usize = 6;

/// The parts of `text` that hold something which `search` finds in a view. It finds nothing shorter than
/// `shortest`.
pub(super) fn find(text: &[u8], shortest: usize, search: &dyn Fn(&[u8], &mut Ranges)) -> Ranges {
    let depth = Depth { layers: MAX_LAYERS, quotings: MAX_QUOTINGS };
    Walk { shortest, search, visited: HashMap::new() }.visit(text, depth)
}

/// What may still be undone below a view.
#[derive(Clone, Copy)]
struct Depth {
    layers: usize,
    /// Zero once another decoder than [`Decoder::Backslashes`] was used.
    quotings: usize,
}

impl Depth {
    fn after(self, decoder: Decoder) -> Option<Self> {
        match (decoder, self.quotings) {
            (Decoder::Backslashes, 1..) => Some(Self { layers: MAX_LAYERS - 1, quotings: self.quotings - 1 }),
            _ => Some(Self { layers: self.layers.checked_sub(1)?, quotings: 0 }),
        }
    }
}

/// A depth-first walk over views of the same bytes. What is decoded from digits gets a walk of its own.
struct Walk<'a> {
    shortest: usize,
    search: &'a dyn Fn(&[u8], &mut Ranges),
    /// By a view's hash, the most layers that were undone below it. Most orders of decoders give the same view.
    visited: HashMap<u64, usize, RandomState>,
}

impl Walk<'_> {
    fn visit(&mut self, text: &[u8], depth: Depth) -> Ranges {
        let mut found = Ranges::new();
        (self.search)(text, &mut found);
        if let Some(view) = Decoder::Normalize.view(text, self.shortest) {
            let mut inside = Ranges::new();
            (self.search)(&view, &mut inside);
            let sources = self.trace(Decoder::Normalize, text, inside);
            found.extend(sources.into_iter().filter_map(|source| without_outer_spaces(text, source)));
        }
        for decoder in Decoder::LAYERS {
            let Some(depth) = depth.after(decoder) else { continue };
            let Some(view) = decoder.view(text, self.shortest) else { continue };
            if decoder.reads_digits() {
                let inside = Walk { visited: HashMap::new(), ..*self }.visit(&view, depth);
                found.extend(
                    self.trace(decoder, text, inside).into_iter().filter(|it| it.len() >= MIN_DIGITS),
                );
            } else if self.is_new(&view, depth) {
                let inside = self.visit(&view, depth);
                found.extend(self.trace(decoder, text, inside));
            }
            ranges::merge(&mut found);
        }
        found
    }

    fn is_new(&mut self, view: &[u8], depth: Depth) -> bool {
        let hash = self.visited.hasher().hash_one(view);
        let is_new = self.visited.get(&hash).is_none_or(|layers| *layers < depth.layers);
        if is_new {
            self.visited.insert(hash, depth.layers);
        }
        is_new
    }

    /// Where in `text` these parts of its view came from. Finds are rare, so this decodes again rather than
    /// have each view keep a map.
    fn trace(&self, decoder: Decoder, text: &[u8], mut inside: Ranges) -> Ranges {
        if inside.is_empty() {
            return inside;
        }
        ranges::merge(&mut inside);
        let mut tracer = Tracer { wanted: &inside, position: 0, partial: None, sources: Ranges::new() };
        decoder.decode(text, self.shortest, &mut tracer);
        tracer.sources
    }
}

/// Normalizing makes one byte of a secret's last `+` and the spaces after it.
fn without_outer_spaces(text: &[u8], range: Range<usize>) -> Option<Range<usize>> {
    let start = range.end - text[range.clone()].trim_ascii_start().len();
    let length = text[range].trim_ascii().len();
    (length > 0).then_some(start..start + length)
}

/// Follows a decoder's output, and notes the source of each wanted range.
struct Tracer<'a> {
    /// The ranges of the view whose end is still to come, in order.
    wanted: &'a [Range<usize>],
    /// How much of the view has gone by.
    position: usize,
    /// The source so far of the first wanted range.
    partial: Option<Range<usize>>,
    sources: Ranges,
}

impl Tracer<'_> {
    /// Takes `length` bytes of the view. `source_of` tells where a part of them came from.
    fn advance(&mut self, length: usize, source_of: impl Fn(Range<usize>) -> Range<usize>) {
        let start = self.position;
        self.position += length;
        while let [wanted, rest @ ..] = self.wanted
            && wanted.start < self.position
        {
            let part = source_of(wanted.start.saturating_sub(start)..wanted.end.min(self.position) - start);
            let source = self.partial.take().map_or(part.clone(), |partial| ranges::union(&partial, &part));
            if wanted.end > self.position {
                self.partial = Some(source);
                return;
            }
            ranges::push(&mut self.sources, source);
            self.wanted = rest;
        }
    }
}

impl Sink for Tracer<'_> {
    fn keep(&mut self, start: usize, bytes: &[u8]) {
        self.advance(bytes.len(), |part| start + part.start..start + part.end);
    }

    fn put(&mut self, source: Range<usize>, bytes: &[u8]) {
        self.advance(bytes.len(), |_| source.clone());
    }
}
