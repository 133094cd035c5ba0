//! Secrets that are remembered from one pass to the next.

use super::{Redactor, secrets::SecretSet};
use std::{
    collections::{BTreeSet, HashMap},
    hash::BuildHasher,
    sync::{Arc, Mutex, PoisonError, Weak},
};

/// How many versions of each source are kept, the present one included. A program may go on quoting a password
/// for long after it was rotated.
const MAX_VERSIONS: usize = 8;
/// How many sources are kept that the last pass didn't read.
const MAX_FORMER_SOURCES: usize = 64;

/// The sets that are in use. Equal sets are shared, so that a large secret has one search table however many read it.
#[derive(Default)]
pub(crate) struct SecretSets(Mutex<HashMap<u64, Weak<SecretSet>>>);

impl SecretSets {
    /// `None` if there is nothing to hide.
    pub(crate) fn intern(&self, mut values: BTreeSet<Vec<u8>>) -> Option<Arc<SecretSet>> {
        values.remove(&[][..]);
        if values.is_empty() {
            return None;
        }
        let mut sets = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let hash = sets.hasher().hash_one(&values);
        if let Some(same) = sets.get(&hash).and_then(Weak::upgrade).filter(|known| known.values == values) {
            return Some(same);
        }
        if sets.len() == sets.capacity() {
            sets.retain(|_, set| set.strong_count() > 0);
        }
        let set = Arc::new(SecretSet::new(values));
        sets.insert(hash, Arc::downgrade(&set));
        Some(set)
    }
}

/// The secrets that the passes over one object have read, by the name of their source. Each pass is one round.
#[derive(Default)]
pub(crate) struct SecretHistory {
    sources: HashMap<String, Source>,
    rounds: u64,
}

#[derive(Default)]
struct Source {
    /// The newest last.
    versions: Vec<Arc<SecretSet>>,
    last_round: u64,
}

impl SecretHistory {
    pub(crate) fn add_to(&self, redactor: &mut Redactor) {
        self.sources
            .values()
            .flat_map(|source| &source.versions)
            .for_each(|set| redactor.add_set(set.clone()));
    }

    pub(crate) fn remember(&mut self, met: Vec<(String, Arc<SecretSet>)>) {
        self.rounds += 1;
        for (name, set) in met {
            let Source { versions, last_round } = self.sources.entry(name).or_default();
            versions.retain(|known| !Arc::ptr_eq(known, &set));
            versions.drain(..versions.len().saturating_sub(MAX_VERSIONS - 1));
            versions.push(set);
            *last_round = self.rounds;
        }
        // Sources that were last read in the same round are kept or dropped together, even beyond the limit.
        // So a pass that fails before it reads anything forgets no secret of the pass before.
        let mut former = Vec::from_iter(
            self.sources.values().map(|it| it.last_round).filter(|round| *round < self.rounds),
        );
        former.sort_unstable_by(|a, b| b.cmp(a));
        if let Some(oldest_kept) = former.get(MAX_FORMER_SOURCES - 1) {
            self.sources.retain(|_, source| source.last_round >= *oldest_kept);
        }
    }
}
