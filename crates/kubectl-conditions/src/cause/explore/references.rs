//! Follows the references of an object, to what exists and to what doesn't.

use kube_conditions::health::Health;

use super::{Edge, Exploration, GraphNode, Search};
use crate::cause::{
    Answer, HashSet, Id, Need, Problem, Role, State,
    leftover::is_leftover,
    links::Link,
    object::{Details, Stage},
    trouble::{Trouble, Weight},
    words::{mentions, says_absent},
};

impl Exploration<'_> {
    pub(super) fn follow_links(&mut self, position: usize, search: Search) {
        let object = self.index.object(position);
        // A route that is accepted still depends on its Gateway.
        let is_router = object.links.iter().any(|link| link.role == Role::Routes);
        let mut seen = HashSet::default();
        for link in &object.links {
            let is_wanted = match (link.role, object.unwell_pod()) {
                (Role::Routes | Role::Applies | Role::RunsOn, _) => true,
                (_, Some(pod)) if link.to.kind() == "PersistentVolumeClaim" => {
                    matches!(pod.stage, Stage::Unscheduled | Stage::Creating)
                }
                (_, Some(pod)) if pod.stage == Stage::Pulling => self.nodes[position]
                    .trouble
                    .as_ref()
                    .is_some_and(|trouble| trouble.is_refused_by_registry()),
                // A Secret or a ConfigMap can only be at fault by being absent, and then the referrer's message names
                // it.
                (Role::Mentions, _) if matches!(link.to.kind(), "Secret" | "ConfigMap") => {
                    mentions(self.message_of(position), link.to.name())
                }
                (Role::Needs, _) => search == Search::Fully || is_router,
                _ => search == Search::Fully,
            };
            if is_wanted && seen.insert(&link.to) {
                let is_said = says_absent(self.message_of(position), link.to.kind(), link.to.name());
                self.follow_link(position, link, is_said);
            }
        }
    }

    /// `is_said` tells whether the message of `from` says that the target is absent.
    pub(super) fn follow_link(&mut self, from: usize, link: &Link, is_said: bool) {
        let Some(to) = self.index.find(&link.to) else { return self.follow_absent(from, link, is_said) };
        // A reference to an owner points at what this object serves, and not at what it needs.
        let leads_back = to == from || self.index.ancestors(from).any(|above| above == to);
        let is_blameless_node = match self.index.object(to).details {
            // A Node under pressure explains an eviction or a Pod that hangs, but not one with an error of its own.
            Details::Node { is_down: false } => {
                let is_evicted = self.index.object(from).unwell_pod().is_some_and(|pod| pod.is_evicted);
                self.index.object(to).health() != Health::Degraded
                    || (self.has_own_error(from) && !is_evicted)
            }
            _ => false,
        };
        if !leads_back && !is_blameless_node && !is_leftover(&self.index, to) {
            self.follow(from, link.role, to);
        }
    }

    /// Links to a node for a target that is known not to exist, if its absence may matter.
    fn follow_absent(&mut self, from: usize, link: &Link, is_said: bool) {
        let (referrer, to) = (self.index.object(from), &link.to);
        let is_secret = to.is("", "Secret");
        if is_secret && self.makes_secret(from, to.name()) {
            return;
        }
        let weight = match link.role {
            Role::Routes => Some(Weight::Fault),
            // An Ingress is served with the wrong certificate, and says nothing.
            Role::Needs if is_secret && referrer.id.kind() == "Ingress" => Some(Weight::Fault),
            // A healthy referrer evidently doesn't need the target: a Job that it applied may have been cleaned up,
            // or be in another cluster.
            _ if referrer.is_healthy() => None,
            _ if is_said => Some(Weight::Fault),
            Role::Needs | Role::Applies => Some(Weight::Suspect),
            _ => None,
        };
        let answer = self.read(Need::Object(to.clone()));
        // A kind without a group may be our own wrong guess, unless the referrer's reason vouches for it.
        let is_kind_sure = link.role != Role::Mentions
            || !to.api_version().is_empty()
            || referrer.verdict.reason() == "DependencyMissing";
        let is_dump = self.index.is_dump();
        let (problem, api_version, is_namespaced) = match &answer {
            Some(Answer::Read { api_version, is_namespaced }) => {
                (Problem::Absent, api_version.as_str(), *is_namespaced)
            }
            // The kind of a mere mention may be our own wrong guess.
            Some(Answer::KindNotServed) if link.role != Role::Mentions => {
                (Problem::KindNotServed, to.api_version(), true)
            }
            // In a dump nothing but its name tells the scope of a kind.
            None if is_dump && is_said && is_kind_sure => (
                Problem::Absent,
                to.api_version(),
                !to.kind().starts_with("Cluster") && !to.kind().ends_with("Class"),
            ),
            // Few dumps have Secrets, and few users may read them. If the object that should make this one is unwell,
            // it is blamed without proof that the Secret is absent.
            _ if is_secret && weight.is_some() && self.follow_makers(from, from, to) => return,
            _ => return weight.iter().for_each(|_| self.note_not_in_dump(to.kind())),
        };
        let Some(weight) = weight else { return };

        let namespace = if is_namespaced { to.namespace() } else { "" };
        let id = Id::new(api_version, to.kind(), namespace, to.name(), "");
        let verb = if link.role == Role::Routes { "sends traffic to" } else { "needs" };
        let (reason, lack) = match problem {
            Problem::KindNotServed => ("KindNotServed", "and the cluster serves no such kind"),
            _ => ("NotFound", "which does not exist"),
        };
        let mut message = format!("{} {verb} {}, {lack}", referrer.id.short_label(), id.short_label());
        let own = self.nodes[from].trouble.as_deref();
        if own.is_some_and(|own| own.weight == Weight::Fault || is_said) {
            message = format!("{message}: {}", self.message_of(from));
        }
        let is_failure = own.is_some_and(|own| own.is_failure);
        let since = own.map_or(referrer.touched, |own| own.since);
        let trouble =
            Trouble { weight, is_failure, ..Trouble::found(State::Missing, reason, message, problem, since) };

        let next = self.nodes.len();
        let number = *self.missing_numbers.entry(id.clone()).or_insert(next);
        if number == next {
            self.missing.push(id);
            let depth = self.nodes[from].depth + 1;
            self.nodes.push(GraphNode { search: Some(Search::Fully), depth, ..GraphNode::default() });
            if is_secret {
                self.follow_makers(number, from, to);
            }
        }
        let known = &mut self.nodes[number].trouble;
        if known.as_ref().is_none_or(|known| (known.weight, known.is_failure) < (weight, is_failure)) {
            *known = Some(trouble.into());
        }
        self.nodes[from].edges.push(Edge { role: link.role, to: number, is_cited: is_said });
    }

    /// Links `from` to the unwell objects that should make the Secret which `user` needs. Says whether there are any.
    fn follow_makers(&mut self, from: usize, user: usize, secret: &Id) -> bool {
        self.need(|| Need::CustomObjects(secret.namespace().to_owned()));
        let makers = self.index.secret_makers.get(&(secret.namespace(), secret.name())).cloned();
        let mut makers = makers.unwrap_or_default();
        makers.retain(|maker| {
            self.makes_secret(*maker, secret.name())
                && !self.index.ancestors(user).any(|above| above == *maker)
        });
        makers.iter().for_each(|maker| self.cite(from, Role::MadeBy, *maker));
        !makers.is_empty()
    }

    /// Whether the object should make the Secret. Some kinds have a `secretName` for a Secret that they only read:
    /// those are told apart by naming it in their error.
    fn makes_secret(&self, position: usize, name: &str) -> bool {
        let object = self.index.object(position);
        let is_issuer = ["Secret", "Certificate"].iter().any(|noun| object.id.kind().ends_with(noun));
        object.custom().is_some_and(|custom| *custom.secret == *name)
            && (is_issuer || !mentions(object.verdict.message(), name))
    }
}
