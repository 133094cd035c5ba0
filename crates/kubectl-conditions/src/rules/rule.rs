//! A compiled rule, and its verdict on an object.

use std::path::Path;

use anyhow::{Context, Result};
use kube_conditions::health::{
    Health::{self, Degraded, Failed, Healthy, Progressing, Suspended, Terminating, Unknown},
    ObjectView, Verdict,
};

use super::{
    expression::{Expression, Scope},
    file::{Entry, FIELDS},
};

/// What each test of [`FIELDS`] means if it holds.
const MEANINGS: [Health; 5] = [Suspended, Progressing, Failed, Degraded, Healthy];

pub(crate) struct Rule {
    pub(super) entry: Entry,
    /// `KIND in FILE`, which its verdicts give as their rule.
    pub(super) name: String,
    /// Each with its field and its meaning, in the order in which they are tried.
    tests: Vec<(&'static str, Expression, Health)>,
    message: Option<Expression>,
    /// The top-level fields that any of them reads.
    variables: Vec<String>,
}

impl Rule {
    pub(super) fn compile(entry: Entry, file: &Path) -> Result<Self> {
        let (mut tests, mut message, mut variables) = (Vec::new(), None, Vec::new());
        for (index, (field, source)) in FIELDS.into_iter().zip(&entry.expressions).enumerate() {
            let Some(source) = source else { continue };
            let expression = Expression::compile(source)
                .with_context(|| format!("the rule for {entry}: {field} doesn't compile"))?;
            variables.extend(expression.variables());
            match MEANINGS.get(index) {
                Some(health) => tests.push((field, expression, *health)),
                None => message = Some(expression),
            }
        }
        Ok(Self { name: format!("{entry} in {}", file.display()), entry, tests, message, variables })
    }

    /// `library` is the built-in verdict. It decides only for an object that is being deleted, and gives its reason
    /// and message where it agrees with the rule.
    pub(crate) fn judge(&'static self, object: &ObjectView<'_>, library: Verdict) -> Verdict {
        if library.health() == Terminating {
            return library;
        }
        if let Some((seen, generation)) = object.observed_generation().zip(object.generation())
            && seen != generation
        {
            let mut message =
                format!("status.observedGeneration is {seen}, and the object is at generation {generation}");
            if matches!(library.health(), Degraded | Failed) {
                message += &format!("; {}: {}", library.reason(), library.message());
            }
            return Verdict::custom(&self.name, Progressing, "GenerationNotObserved", message)
                .with_stale(true);
        }
        self.evaluate(object, &library).unwrap_or_else(|error| {
            Verdict::custom(&self.name, Progressing, "RuleError", format!("{error:#}"))
        })
    }

    fn evaluate(&'static self, object: &ObjectView<'_>, library: &Verdict) -> Result<Verdict> {
        let scope = Scope::new(object.json(), &self.variables).context("your rule can't read the object")?;
        let mut held = None;
        for (field, test, health) in &self.tests {
            if scope.test(test).with_context(|| format!("{field} of your rule fails"))? {
                held = Some((*field, *health));
                break;
            }
        }
        let health = held.map_or(Progressing, |(_, health)| health);

        // The object's own reason and message say more than the name of an expression, unless they contradict the
        // rule.
        let has_words =
            library.health() != Unknown && library.reason() != Verdict::NO_STATUS && !library.is_stale();
        let is_unwell = |health| !matches!(health, Healthy | Suspended);
        let agrees =
            has_words && (library.health() == health || (is_unwell(health) && is_unwell(library.health())));
        let (reason, message) = match held {
            _ if agrees => (library.reason(), library.message().to_owned()),
            Some((_, Healthy)) => ("", String::new()),
            Some((field, _)) => ("", format!("{field} of your rule is true")),
            None => ("", "no expression of your rule is true yet".to_owned()),
        };
        // The field that explains a failure is mostly absent while all is well, which must not make it unwell.
        let own = self.message.as_ref().map(|expression| scope.text(expression));
        let message = match own {
            Some(Ok(own)) if !own.is_empty() => own,
            Some(Err(error)) if health != Healthy => {
                format!("{message} (message of your rule fails: {error})")
            }
            _ => message,
        };
        Ok(Verdict::custom(&self.name, health, reason, message)
            .with_since(library.since().filter(|_| agrees)))
    }
}
