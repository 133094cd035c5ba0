//! The reconcilers that the model runs, and the cloud that they look at.

use crate::{
    model::{ConditionType, Declaration, DeclaredType, NoConditions, Polarity},
    policy::{
        FailureSummary,
        operation::OperationRequest,
        report::{Explanation, ObservedCondition, PassReport, PassResult, PassStart, StatusRules},
        timing::Timing,
    },
};
use fastrand::Rng;

#[derive(Clone, Copy)]
struct Gated;

impl AsRef<str> for Gated {
    fn as_ref(&self) -> &str {
        "Missing"
    }
}

impl ConditionType for Gated {
    const TYPES: &'static [DeclaredType] =
        &[DeclaredType::__new("Missing", Polarity::Negative, true, false, "")];
}

/// The generation that the cloud's resource is at.
pub(super) type Cloud = Option<i64>;

pub(super) struct Author {
    pub(super) rules: StatusRules,
    /// Looks its result up, rather than running two steps once each.
    looks_up: bool,
    unsafe_to_repeat: bool,
}

impl Author {
    pub(super) fn random(rng: &mut Rng) -> Self {
        let declaration =
            if rng.bool() { Declaration::of::<Gated>() } else { Declaration::of::<NoConditions>() };
        let rules = StatusRules {
            declaration,
            timing: Timing::default(),
            ready_follows_pass: rng.u8(..5) == 0,
            message_limit: 4096,
        };
        Self { rules, looks_up: rng.bool(), unsafe_to_repeat: rng.u8(..3) == 0 }
    }

    /// With `trouble`, the pass may also end in any other way.
    pub(super) fn pass(
        &self,
        pass_start: PassStart,
        cloud: Cloud,
        trouble: Option<&mut Rng>,
    ) -> (PassReport, Vec<ObservedCondition>) {
        let once = |names: &[&'static str]| {
            names.iter().copied().find(|name| {
                !pass_start.record.as_ref().is_some_and(|record| record.has_succeeded(name, &pass_start))
            })
        };
        let wanted = match (pass_start.deleting, self.looks_up) {
            (true, _) if pass_start.running => None,
            (true, _) => once(&["Delete"]),
            (false, true) => (cloud != Some(pass_start.generation)).then_some("Apply"),
            (false, false) => once(&["Prepare", "Apply"]),
        };
        let note = Explanation::new("Seen", "");
        let mut seen = vec![ObservedCondition {
            type_: "Missing".into(),
            status: cloud.is_none().into(),
            note,
            generation: pass_start.generation,
        }];
        let request = wanted
            .map(|name| OperationRequest { name: name.into(), unsafe_to_repeat: self.unsafe_to_repeat });
        let mut report =
            PassReport { pass_start, end: PassResult::Done, rolling: None, request, recheck: None };
        if let Some(rng) = trouble {
            match rng.u8(..20) {
                0 | 1 => report.end = PassResult::Failed(fault(rng)),
                2 => {
                    (report.end, report.request) =
                        (PassResult::Waiting(Explanation::new("Dependency", "waiting")), None)
                }
                3 => report.rolling = Some("1 of 2 ready".into()),
                4 => seen.clear(),
                5 => seen[0].status = None.into(),
                _ => {}
            }
        }
        (report, seen)
    }
}

pub(super) fn fault(rng: &mut Rng) -> FailureSummary {
    FailureSummary {
        terminal: rng.u8(..4) == 0,
        message: format!("refused, request id {:x}", rng.u64(..)),
        ..FailureSummary::default()
    }
}
