//! Feeds for the commands that show changes, and go on without a kind that can't be read.

use std::{collections::HashMap, rc::Rc};

use anyhow::{Result, bail};

use super::{Change, Cluster, Feeds, Query, RequestError, Skipped, follow::Update};
use crate::terminal;

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Starting,
    Following,
    Retrying,
    Refused,
}

pub(crate) struct Batch {
    /// There may be none.
    pub(crate) changes: Vec<Change>,
    /// Whether they are all that a query found at its start.
    pub(crate) is_first: bool,
    /// Whether they come from a list, which skips the versions between.
    pub(crate) is_listing: bool,
}

pub(crate) struct Live {
    feeds: Feeds,
    states: Vec<State>,
    /// Why each feed was refused that was.
    refusals: HashMap<usize, RequestError>,
    skipped: Skipped,
    is_interrupted: bool,
}

impl Live {
    pub(crate) fn new(cluster: &Rc<Cluster>, queries: impl IntoIterator<Item = Query>) -> Self {
        let mut live = Self {
            feeds: Feeds::new(cluster),
            states: Vec::new(),
            refusals: HashMap::new(),
            skipped: Skipped::default(),
            is_interrupted: false,
        };
        live.extend(queries);
        live
    }

    /// Follows these too, unless it already does.
    pub(crate) fn extend(&mut self, queries: impl IntoIterator<Item = Query>) {
        for query in queries {
            if !self.feeds.queries.contains(&query) {
                self.feeds.add(query);
                self.states.push(State::Starting);
            }
        }
    }

    /// Whether every query has had its first answer.
    pub(crate) fn has_started(&self) -> bool {
        !self.states.contains(&State::Starting)
    }

    /// Whether all that can be read is known as it is now.
    pub(crate) fn is_current(&self) -> bool {
        self.has_started() && !self.states.contains(&State::Retrying)
    }

    /// The queries that have had their first answer, with whether they are followed or were refused.
    pub(crate) fn outcomes(&self) -> impl Iterator<Item = (&Query, Result<(), RequestError>)> {
        let started =
            self.feeds.queries.iter().enumerate().filter(|(feed, _)| self.states[*feed] != State::Starting);
        started.map(|(feed, query)| (query, self.refusals.get(&feed).cloned().map_or(Ok(()), Err)))
    }

    /// Safe to cancel.
    pub(crate) async fn next(&mut self) -> Result<Batch> {
        let Update { feed, changes, is_listing, is_last } = self.feeds.next().await;
        let (query, before) = (&self.feeds.queries[feed], self.states[feed]);
        let (state, changes) = match changes {
            Ok(changes) => (State::Following, changes),
            Err(error) if !is_last => {
                // When the server goes away, every feed says so.
                if before != State::Retrying && (error.concerns_one_kind() || !self.is_interrupted) {
                    terminal::warn(format_args!("{error}. Trying again"));
                    self.is_interrupted |= !error.concerns_one_kind();
                }
                (State::Retrying, Vec::new())
            }
            Err(error) if error.concerns_one_kind() && query.names.is_empty() && self.states.len() > 1 => {
                self.refusals.insert(feed, error.clone());
                self.skipped.add(query, error);
                (State::Refused, Vec::new())
            }
            Err(error) => return Err(error.into()),
        };
        self.is_interrupted &= (before, state) != (State::Retrying, State::Following);
        self.states[feed] = state;
        if self.has_started()
            && self.skipped.warn()
            && self.states.iter().all(|state| *state == State::Refused)
        {
            bail!(Skipped::ALL);
        }
        Ok(Batch { changes, is_first: before == State::Starting, is_listing })
    }
}
