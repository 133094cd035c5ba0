//! Which object has the next pass. No I/O.

use crate::cache::ObjectName;
use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    sync::Arc,
};
use tokio::time::Instant;

pub(super) type Key = Arc<ObjectName>;
type Namespace = Option<String>;

/// Why an object needs a pass, from the most urgent to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Priority {
    /// Somebody has changed it.
    Edit,
    /// A child, a dependency, an operation or a trigger has news.
    Wakeup,
    /// Its timer, or the first pass after a start.
    Routine,
}

const PRIORITIES: [Priority; 3] = [Priority::Edit, Priority::Wakeup, Priority::Routine];

/// The passes of one kind that are due, that run, and that are planned.
///
/// - An object has one pass at a time. Whatever asks for another meanwhile gets one after it.
/// - A higher priority goes first, but no priority starves.
/// - Within a priority, the namespace with the fewest running passes goes first.
/// - `reserved` of the `limit` passes are kept for namespaces with no running pass, so that slow passes in one
///   namespace can't block the others.
pub(super) struct Queue {
    limit: usize,
    reserved: usize,
    states: HashMap<Key, State>,
    timers: BTreeSet<(Instant, Key)>,
    lanes: [Lane; 3],
    depth: usize,
    running: HashMap<Key, Instant>,
    /// How many passes run in each namespace that has any.
    running_in: HashMap<Namespace, usize>,
    started: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Planned(Instant),
    Due(Priority),
    Running { again: Option<Priority> },
}

/// The objects that are due at one priority. One that has moved up stays listed until its turn, and is then skipped.
#[derive(Default)]
struct Lane {
    turns: VecDeque<Namespace>,
    waiting: HashMap<Namespace, VecDeque<Key>>,
}

impl Queue {
    pub(super) fn new(limit: usize, has_many_namespaces: bool) -> Self {
        Self {
            limit,
            reserved: if has_many_namespaces { limit.div_ceil(8) } else { 0 },
            states: HashMap::new(),
            timers: BTreeSet::new(),
            lanes: Default::default(),
            depth: 0,
            running: HashMap::new(),
            running_in: HashMap::new(),
            started: 0,
        }
    }

    /// Asks for a pass as soon as may be.
    pub(super) fn add(&mut self, key: Key, priority: Priority) {
        match self.states.get_mut(&key) {
            Some(State::Running { again }) => {
                *again = Some(again.map_or(priority, |asked| asked.min(priority)));
                return;
            }
            Some(State::Due(asked)) if *asked <= priority => return,
            Some(State::Due(_)) => {}
            Some(State::Planned(at)) => {
                self.timers.remove(&(*at, key.clone()));
                self.depth += 1;
            }
            None => self.depth += 1,
        }
        self.lanes[priority as usize].push(key.clone());
        self.states.insert(key, State::Due(priority));
    }

    /// The object whose pass is to begin now, if one is due and the limit allows it.
    pub(super) fn start(&mut self, now: Instant) -> Option<Key> {
        while let Some((_, key)) = self.timers.first().filter(|(at, _)| *at <= now) {
            self.add(key.clone(), Priority::Routine);
        }
        let free = self.limit.checked_sub(self.running.len()).filter(|free| *free > 0)?;
        // Of every 16 starts, each lower priority goes first once, so that it doesn't starve.
        let first = match self.started % 16 {
            7 => Priority::Wakeup,
            15 => Priority::Routine,
            _ => Priority::Edit,
        };
        let key =
            [first].into_iter().chain(PRIORITIES).find_map(|it| self.take(it, free <= self.reserved))?;
        self.states.insert(key.clone(), State::Running { again: None });
        self.running.insert(key.clone(), now);
        *self.running_in.entry(key.namespace.clone()).or_default() += 1;
        (self.depth, self.started) = (self.depth - 1, self.started.wrapping_add(1));
        Some(key)
    }

    fn take(&mut self, priority: Priority, only_idle_namespaces: bool) -> Option<Key> {
        let lane = &mut self.lanes[priority as usize];
        let running_in = |namespace: &Namespace| self.running_in.get(namespace).copied().unwrap_or(0);
        loop {
            // Look at one more namespace than there are running passes: at least one of those is idle.
            let next_turns = lane.turns.iter().take(self.running.len() + 1);
            let (running, turn) = next_turns.map(running_in).zip(0..).min()?;
            if running > 0 && only_idle_namespaces {
                return None;
            }
            let key = lane.pop(turn)?;
            if self.states.get(&key) == Some(&State::Due(priority)) {
                return Some(key);
            }
        }
    }

    /// A pass has ended, and has asked for the next at this time.
    pub(super) fn finish(&mut self, key: Key, next: Option<Instant>) {
        if self.running.remove(&key).is_some()
            && let Some(count) = self.running_in.get_mut(&key.namespace)
        {
            *count -= 1;
            self.running_in.retain(|_, count| *count > 0);
        }
        match (self.states.remove(&key), next) {
            (Some(State::Running { again: Some(priority) }), _) => self.add(key, priority),
            (_, Some(at)) => {
                self.timers.insert((at, key.clone()));
                self.states.insert(key, State::Planned(at));
            }
            (_, None) => {}
        }
    }

    /// Drops the timer of an object that is gone.
    pub(super) fn cancel(&mut self, key: &Key) {
        if let Some(&State::Planned(at)) = self.states.get(key) {
            self.timers.remove(&(at, key.clone()));
            self.states.remove(key);
        }
    }

    pub(super) fn next_timer(&self) -> Option<Instant> {
        self.timers.first().map(|(at, _)| *at)
    }

    /// How many objects wait for a pass that is due.
    pub(super) fn depth(&self) -> usize {
        self.depth
    }

    /// When each of the running passes began.
    pub(super) fn running(&self) -> impl ExactSizeIterator<Item = Instant> {
        self.running.values().copied()
    }
}

impl Lane {
    fn push(&mut self, key: Key) {
        let waiting = self.waiting.entry(key.namespace.clone()).or_default();
        if waiting.is_empty() {
            self.turns.push_back(key.namespace.clone());
        }
        waiting.push_back(key);
    }

    /// Takes the first object of the namespace at index `turn` in `turns`, and moves that namespace to the back.
    fn pop(&mut self, turn: usize) -> Option<Key> {
        let namespace = self.turns.remove(turn)?;
        let waiting = self.waiting.get_mut(&namespace)?;
        let key = waiting.pop_front();
        if waiting.is_empty() {
            self.waiting.remove(&namespace);
        } else {
            self.turns.push_back(namespace);
        }
        key
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::{iter::from_fn, time::Duration};

    fn key(namespace: &str, name: impl ToString) -> Key {
        Arc::new((namespace, name.to_string()).into())
    }

    #[test]
    fn slow_passes_of_one_namespace_leave_room_for_the_others() {
        let (mut queue, now) = (Queue::new(32, true), Instant::now());
        (0..70).for_each(|name| queue.add(key("slow", name), Priority::Edit));
        assert_eq!(from_fn(|| queue.start(now)).count(), 28);
        queue.add(key("other", 0), Priority::Routine);
        assert_eq!((queue.start(now), queue.start(now)), (Some(key("other", 0)), None));
    }

    #[test]
    fn edits_go_first_without_starving_routine_passes() {
        let (mut queue, now) = (Queue::new(1, true), Instant::now());
        (0..100).for_each(|name| queue.add(key("a", name), Priority::Routine));
        let order = Vec::from_iter((0..16).map(|_| {
            queue.add(key("a", 99), Priority::Edit);
            let started = queue.start(now).unwrap();
            queue.finish(started.clone(), None);
            started
        }));
        assert_eq!((&order[0], &order[15]), (&key("a", 99), &key("a", 0)));
    }

    #[test]
    fn each_requested_pass_runs_within_the_limits() {
        for seed in 0..100 {
            let (mut rng, mut now) = (fastrand::Rng::with_seed(seed), Instant::now());
            let limit = rng.usize(1..6);
            let mut queue = Queue::new(limit, rng.bool());
            let (mut wanted, mut running) = (BTreeSet::new(), Vec::new());
            for step in 0..400 {
                let is_draining = step >= 300;
                now += Duration::from_secs(1);
                if !is_draining {
                    let key = key(&rng.u8(..3).to_string(), rng.u8(..5));
                    wanted.insert(key.clone());
                    queue.add(key, PRIORITIES[rng.usize(..3)]);
                }
                if !running.is_empty() && (is_draining || rng.bool()) {
                    let key: Key = running.swap_remove(rng.usize(..running.len()));
                    let next = (!is_draining && rng.bool()).then(|| now + Duration::from_secs(rng.u64(..20)));
                    wanted.extend(next.map(|_| key.clone()));
                    queue.finish(key, next);
                }
                while let Some(key) = queue.start(now) {
                    assert!(wanted.remove(&key) && !running.contains(&key), "seed {seed}: {key:?}");
                    running.push(key);
                }
                assert!(running.len() <= limit);
            }
            assert!(wanted.is_empty() && queue.depth() == 0 && queue.states.is_empty(), "seed {seed}");
        }
    }
}
