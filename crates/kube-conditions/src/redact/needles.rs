//! Searching for many byte strings at once, in time that is linear in them and in the text.

use super::ranges::{self, Ranges};
use aho_corasick::AhoCorasick;
use memchr::memchr_iter;
use std::collections::HashMap;
use std::sync::{
    OnceLock,
    atomic::{AtomicUsize, Ordering},
};

/// A longer string is searched for in parts of this size. So at most this many needles end at one byte
/// of the text, however alike they are, and a long secret is found even where it was cut short.
pub(super) const MAX_NEEDLE: usize = 64;
/// About how many bytes a plain search reads in the time that the automaton takes to build: at the least,
/// and for each needle.
const BUILD_COST: usize = 64 * 1024;
const BUILD_COST_PER_NEEDLE: usize = 2 * 1024;
/// The same for starting one plain search.
const SEARCH_COST: usize = 32;
/// An automaton takes some fifty bytes for each byte of its needles. Past this many, they are looked up by their start.
const MAX_AUTOMATON_BYTES: usize = 64 * 1024;
const START: usize = 8;

/// Strings to search for.
///
/// Most sets live for one pass and meet a few short messages, which doesn't pay for an automaton. So the
/// needles are searched for one by one, until that has cost as much as building it.
pub(super) struct Needles {
    /// Distinct, none empty, and the shortest first.
    needles: Vec<Vec<u8>>,
    /// In a large set, the needles of `START` bytes or more are here instead, in the same order.
    long: Vec<Vec<u8>>,
    /// The lengths of those that begin with these bytes, as bits.
    lengths: HashMap<[u8; START], u64>,
    spent: AtomicUsize,
    automaton: OnceLock<Option<AhoCorasick>>,
}

impl Needles {
    pub(super) fn new(strings: Vec<Vec<u8>>) -> Self {
        let mut needles = Vec::with_capacity(strings.len());
        for string in strings {
            if string.len() > MAX_NEEDLE {
                needles.extend(string.chunks_exact(MAX_NEEDLE).map(Vec::from));
                needles.push(string[string.len() - MAX_NEEDLE..].to_vec());
            } else if !string.is_empty() {
                needles.push(string);
            }
        }
        needles.sort_unstable_by(|a, b| a.len().cmp(&b.len()).then_with(|| a.cmp(b)));
        needles.dedup();
        let is_large = needles.iter().map(Vec::len).sum::<usize>() > MAX_AUTOMATON_BYTES;
        let long = needles.split_off(needles.partition_point(|needle| !is_large || needle.len() < START));
        let mut lengths = HashMap::new();
        for (start, needle) in long.iter().filter_map(|needle| Some((*needle.first_chunk()?, needle))) {
            *lengths.entry(start).or_default() |= 1 << (needle.len() - 1);
        }
        Self { needles, long, lengths, spent: AtomicUsize::new(0), automaton: OnceLock::new() }
    }

    /// The length of the shortest needle.
    pub(super) fn shortest(&self) -> usize {
        self.needles.first().or(self.long.first()).map_or(usize::MAX, Vec::len)
    }

    /// Adds every occurrence to `found`, also those that overlap.
    pub(super) fn find(&self, text: &[u8], found: &mut Ranges) {
        self.find_long(text, found);
        let fitting = &self.needles[..self.needles.partition_point(|needle| needle.len() <= text.len())];
        if fitting.is_empty() {
            return;
        }
        if let Some(automaton) = self.automaton(fitting.len().saturating_mul(SEARCH_COST + text.len())) {
            return automaton.find_overlapping_iter(text).for_each(|hit| ranges::push(found, hit.range()));
        }
        for needle in fitting {
            let starts = memchr_iter(needle[0], &text[..=text.len() - needle.len()]);
            let hits = starts.map(|start| start..start + needle.len());
            hits.filter(|hit| text[hit.clone()] == **needle).for_each(|hit| ranges::push(found, hit));
        }
    }

    fn find_long(&self, text: &[u8], found: &mut Ranges) {
        if self.long.is_empty() {
            return;
        }
        for at in 0..text.len() {
            let Some(lengths) = text[at..].first_chunk().and_then(|start| self.lengths.get(start)) else {
                continue;
            };
            let mut candidates = (START..=MAX_NEEDLE).rev().filter(|length| lengths >> (length - 1) & 1 == 1);
            let is_needle = |it: &[u8]| {
                self.long.binary_search_by(|needle| (needle.len(), &**needle).cmp(&(it.len(), it))).is_ok()
            };
            if let Some(length) = candidates.find(|length| text.get(at..at + length).is_some_and(is_needle)) {
                ranges::push(found, at..at + length);
            }
        }
    }

    /// `None` while a plain search that reads `cost` bytes is the cheaper way.
    fn automaton(&self, cost: usize) -> Option<&AhoCorasick> {
        let spent = self.spent.load(Ordering::Relaxed).saturating_add(cost);
        self.spent.store(spent, Ordering::Relaxed);
        if spent <= self.needles.len().saturating_mul(BUILD_COST_PER_NEEDLE).saturating_add(BUILD_COST) {
            return None;
        }
        // Building fails only for gigabytes of needles.
        self.automaton.get_or_init(|| AhoCorasick::new(&self.needles).ok()).as_ref()
    }
}
