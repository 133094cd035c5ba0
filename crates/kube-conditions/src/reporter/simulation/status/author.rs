//! The reconcilers that the model runs.

use super::{judge::Attempt, server::Outside};
use crate::{
    model::{CommonStatus, ConditionType, DeclaredType, Polarity},
    operations::{OperationHandle, OperationSpec},
    policy::Failure,
    reporter::{Outcome, Pass},
};
use fastrand::Rng;
use kube::{CustomResource, ResourceExt};
use serde::{Deserialize, Serialize};
use std::time::Duration;
use tokio_util::sync::CancellationToken;

const STEPS: u32 = 2;

#[derive(CustomResource, Serialize, Deserialize, Clone, Debug)]
#[kube(group = "model.example.com", version = "v1", kind = "Thing", status = "Status", schema = "disabled")]
pub(super) struct ThingSpec {
    /// The key of unsafe work. Some edits leave it as it is.
    pub(super) key: i64,
}

pub(super) type Status = CommonStatus<Missing>;

/// The one declared condition, a negative gate.
#[derive(Clone, Copy, Debug)]
pub(super) struct Missing;

impl AsRef<str> for Missing {
    fn as_ref(&self) -> &str {
        "Missing"
    }
}

impl ConditionType for Missing {
    const TYPES: &'static [DeclaredType] =
        &[DeclaredType::__new("Missing", Polarity::Negative, true, false, "")];
}

/// The choices that an operator's author makes. One run has one set.
#[derive(Clone, Copy, Debug)]
pub(super) struct Style {
    pub(super) gated: bool,
    pub(super) ready_follows_pass: bool,
    /// With the echo filter and wake-ups.
    pub(super) streams: bool,
    pub(super) max_operations: Option<usize>,
    pub(super) unsafe_to_repeat: bool,
    /// Looks its result up, rather than running two operations once each.
    looks_up: bool,
    cancel_on_change: bool,
}

impl Style {
    /// What makes an operation other work: its key, or else the generation.
    pub(super) fn work_of(&self, thing: &Thing) -> i64 {
        if self.unsafe_to_repeat { thing.spec.key } else { thing.metadata.generation.unwrap() }
    }

    pub(super) fn random(rng: &mut Rng) -> Self {
        Self {
            gated: rng.bool(),
            ready_follows_pass: rng.u8(..5) == 0,
            streams: rng.bool(),
            max_operations: rng.bool().then_some(1),
            unsafe_to_repeat: rng.bool(),
            looks_up: rng.bool(),
            cancel_on_change: rng.u8(..3) == 0,
        }
    }
}

/// The business logic of one process.
#[derive(Clone)]
pub(super) struct Author {
    pub(super) outside: Outside,
    pub(super) style: Style,
    pub(super) killed: CancellationToken,
    /// A release with a bug, whose every pass fails.
    pub(super) is_broken: bool,
}

impl Author {
    pub(super) async fn apply(&self, thing: &Thing, pass: &mut Pass<Thing>) -> Result<Outcome, Failure> {
        let in_cloud = self.outside.lock().judge.cloud.get(&thing.name_any()).copied();
        self.trouble().await?;
        if self.style.gated && !self.outside.chance.unlucky(5) {
            pass.set(Missing.is(in_cloud.is_none(), "Seen"));
        } else if self.style.gated {
            pass.set(Missing.is(None, "Unclear"));
            pass.recheck_after(Duration::from_secs(5));
        }
        if self.outside.chance.unlucky(5) {
            pass.recheck_after(Duration::from_secs(5));
            return Ok(Outcome::waiting("Dependency", "waiting"));
        }
        Ok(match self.style.looks_up {
            true if in_cloud == Some(self.style.work_of(thing)) => Outcome::Done,
            true => pass.operation(self.spec(thing, "Apply"), self.work(thing, "Apply")),
            false if self.once(thing, pass, "Prepare").is_done() => self.once(thing, pass, "Apply"),
            false => Outcome::waiting("Preparing", ""),
        })
    }

    pub(super) async fn clean_up(&self, thing: &Thing, pass: &mut Pass<Thing>) -> Result<Outcome, Failure> {
        self.trouble().await?;
        Ok(self.once(thing, pass, "Delete"))
    }

    async fn trouble(&self) -> Result<(), Failure> {
        self.outside.chance.delay(10).await;
        if self.is_broken || self.outside.chance.unlucky(10) { Err(self.failure()) } else { Ok(()) }
    }

    fn failure(&self) -> Failure {
        let message = format!("refused, request id {:x}", self.outside.chance.number());
        if self.outside.chance.unlucky(25) { Failure::terminal("Refused", message) } else { message.into() }
    }

    fn once(&self, thing: &Thing, pass: &mut Pass<Thing>, name: &'static str) -> Outcome {
        pass.operation_once(self.spec(thing, name), self.work(thing, name))
    }

    fn spec(&self, thing: &Thing, name: &str) -> OperationSpec {
        let spec = OperationSpec::new(name).timeout(Duration::from_secs(20)).grace(Duration::from_secs(1));
        let spec = if self.style.unsafe_to_repeat { spec.unsafe_to_repeat(thing.spec.key) } else { spec };
        if self.style.cancel_on_change { spec.cancel_on_change() } else { spec }
    }

    fn work(
        &self,
        thing: &Thing,
        operation: &'static str,
    ) -> impl FnOnce(OperationHandle<Status>) -> futures::future::BoxFuture<'static, Result<(), Failure>> + use<>
    {
        let (author, object, work) = (self.clone(), thing.name_any(), self.style.work_of(thing));
        move |op| {
            Box::pin(async move {
                let attempt = Attempt { object, operation, work, id: op.id().into(), number: op.attempt() };
                match author.killed.run_until_cancelled(author.run(attempt, op)).await {
                    Some(result) => result,
                    None => std::future::pending().await,
                }
            })
        }
    }

    async fn run(&self, attempt: Attempt, op: OperationHandle<Status>) -> Result<(), Failure> {
        let _running = self.outside.lock().begin_work(&attempt);
        for step in op.last_checkpoint().map_or(Ok(0), str::parse)?..STEPS {
            if self.style.cancel_on_change && op.is_cancelled() {
                return Err("stopped".into());
            }
            self.outside.lock().run_step(&attempt, step);
            op.progress(format!("step {step}"));
            self.outside.chance.delay(15).await;
            if self.outside.chance.unlucky(10) {
                // Safe work begins again after any error, so it has always undone its steps.
                let is_undone = !self.style.unsafe_to_repeat || self.outside.chance.unlucky(50);
                self.outside.lock().judge.failed(&attempt, is_undone.then_some(step));
                return Err(if is_undone { self.failure().without_effect() } else { self.failure() });
            }
            let checkpoint = (step + 1).to_string();
            op.checkpoint(&checkpoint).await?;
            self.outside.lock().judge.checkpoint_returned(&attempt, &checkpoint);
        }
        self.outside.lock().judge.took_effect(&attempt);
        Ok(())
    }
}
