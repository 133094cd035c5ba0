//! Follows what an object says: that something is missing, that a webhook or a server doesn't answer, or that it waits
//! for a sibling.

use super::{Exploration, Search};
use crate::cause::{
    Id, Need, Problem, Role,
    leftover::is_leftover,
    links::Link,
    object::Details,
    trouble::{Weight, probe},
    words::{self, Mention, mentions},
};

/// The built-in kinds that others need, each with its `apiVersion`.
const NEEDED_KINDS: [(&str, &str); 8] = [
    ("Secret", "v1"),
    ("ConfigMap", "v1"),
    ("ServiceAccount", "v1"),
    ("Service", "v1"),
    ("PersistentVolumeClaim", "v1"),
    ("StorageClass", "storage.k8s.io/v1"),
    ("PriorityClass", "scheduling.k8s.io/v1"),
    ("RuntimeClass", "node.k8s.io/v1"),
];

impl<'a> Exploration<'a> {
    pub(super) fn follow_message(&mut self, position: usize) {
        let object = self.index.object(position);
        let is_about_here = !object.custom().is_some_and(|custom| custom.is_remote);
        let words = self.message_of(position).to_owned();
        if words.is_empty() || !is_about_here {
            return;
        }
        for absent in words::absent_objects(&words) {
            self.follow_mention(position, &absent, true);
        }
        if let Some(awaited) =
            words::subject(&words).filter(|_| object.verdict.reason() == "DependencyNotReady")
        {
            self.follow_mention(position, &awaited, false);
        }
        if let Some(name) = words::webhook(&words).filter(|_| words.contains("failed calling webhook")) {
            self.follow_webhook(position, name, &words);
        }
        if let Some(Problem::Crash(run)) =
            self.nodes[position].trouble.as_ref().map(|own| own.problem.clone())
        {
            self.follow_server(position, &run.last_words);
            self.follow_same_error(position, &run.last_words);
        }
        self.follow_named_siblings(position);
    }

    fn follow_mention(&mut self, from: usize, mention: &Mention<'_>, is_absent: bool) {
        let object = self.index.object(from);
        let Some((kind, api_version)) = self.kind_of(from, mention) else { return };
        let is_it = |id: &Id| id.kind() == kind && id.name() == mention.name;
        if self.nodes[from].edges.iter().any(|edge| is_it(self.id(edge.to))) {
            return;
        }
        // Its spec knows the group and the namespace better than its message does.
        let in_spec = object.links.iter().find(|link| is_it(&link.to)).cloned();
        // An ExternalSecret that says "secret x not found" means the secret in its vault, not one in the cluster.
        if in_spec.is_none()
            && object.id.kind().contains(kind)
            && !object.verdict.reason().starts_with("Dependency")
        {
            return;
        }
        let namespace = mention.namespace.unwrap_or(object.id.namespace());
        if let Some(link) =
            in_spec.or_else(|| Link::named(Role::Mentions, &api_version, kind, namespace, mention.name))
        {
            self.follow_link(from, &link, is_absent);
        }
    }

    /// The kind and `apiVersion` that a message means, unless it may as well mean something outside the cluster.
    fn kind_of<'m>(&self, from: usize, mention: &Mention<'m>) -> Option<(&'m str, String)>
    where
        'a: 'm,
    {
        let object = self.index.object(from);
        let is_capital = mention.kind.starts_with(char::is_uppercase);
        let is_declared = object.verdict.reason().starts_with("Dependency");
        if let Some((kind, api_version)) =
            NEEDED_KINDS.into_iter().find(|(kind, _)| words::names_kind(mention.kind, kind))
        {
            // A program has secrets and services of its own.
            let is_sure =
                mention.is_marked || (object.pod().is_none() && (is_capital || mention.name.contains('-')));
            return is_sure.then(|| (kind, api_version.to_owned()));
        }
        let is_sure = is_declared || !mention.group.is_empty() || (is_capital && mention.is_marked);
        if !is_sure || object.custom().is_none() {
            return None;
        }
        let kind = if is_capital { mention.kind } else { self.index.kind_called(mention.kind)? };
        Some((kind, if mention.group.is_empty() { String::new() } else { format!("{}/", mention.group) }))
    }

    fn follow_webhook(&mut self, from: usize, name: &str, words: &str) {
        for kind in ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"] {
            self.need(|| Need::list("admissionregistration.k8s.io/v1", kind, "", ""));
        }
        match self.index.webhooks.get(name).copied() {
            Some(configuration) => self.cite(from, Role::Needs, configuration),
            // The message has the Service's address too.
            None => self.follow_server(from, words),
        }
    }

    /// Follows the Service whose address is in an error.
    fn follow_server(&mut self, from: usize, error: &str) {
        let client = self.index.object(from);
        let Some((name, namespace)) = words::service_address(error) else { return };
        let id = Id::new("v1", "Service", namespace.unwrap_or(client.id.namespace()), name, "");
        let Some(server) = self.index.find(&id) else { return self.need(|| Need::Object(id)) };
        let is_its_own = match (&self.index.object(server).details, client.pod()) {
            (Details::Service(service), Some(pod)) => {
                id.namespace() == client.id.namespace() && service.selector.selects(&pod.labels)
            }
            _ => false,
        };
        if !is_its_own {
            self.callers.entry(server).or_insert(from);
            self.follow(from, Role::Mentions, server);
            self.reach(server, Search::Fully, 0);
        }
    }

    /// If a program crashes with the same error that another Pod's probe reports, that Pod is probably its server.
    fn follow_same_error(&mut self, from: usize, error: &str) {
        let client = self.index.object(from);
        let events = self.index.probe_errors.get(client.id.namespace()).into_iter().flatten();
        let alike = events
            .filter(|event| probe::own_error(event).is_some_and(|its| words::share_a_phrase(its, error)));
        let mut servers: Vec<_> = alike.filter_map(|event| self.index.find(&event.about)).collect();
        servers.retain(|server| {
            *server != from && self.index.object(*server).owners.first() != client.owners.first()
        });
        servers.dedup();
        servers.into_iter().for_each(|server| self.follow(from, Role::Mentions, server));
    }

    /// An object may wait for another child of its owner, and say so only in its message.
    fn follow_named_siblings(&mut self, position: usize) {
        const MAX_SIBLINGS: usize = 16;
        let object = self.index.object(position);
        let Some(parent) = self.index.parent(position).filter(|_| !object.id.is_built_in()) else { return };
        let is_named = |sibling: &usize| {
            let (other, words) = (self.index.object(*sibling), self.message_of(position));
            other.id.kind() != object.id.kind()
                && !other.is_healthy()
                && mentions(words, other.id.kind())
                && mentions(words, other.id.name())
                && !is_leftover(&self.index, *sibling)
        };
        let siblings = self.index.children(parent).iter().copied().take(MAX_SIBLINGS);
        for sibling in siblings.filter(is_named).collect::<Vec<_>>() {
            self.follow(position, Role::Mentions, sibling);
        }
    }

    pub(super) fn message_of(&self, position: usize) -> &str {
        self.nodes[position].trouble.as_ref().map_or("", |trouble| &trouble.message)
    }

    pub(super) fn has_own_error(&self, position: usize) -> bool {
        self.nodes[position].trouble.as_ref().is_some_and(|own| own.weight == Weight::Fault)
    }
}
