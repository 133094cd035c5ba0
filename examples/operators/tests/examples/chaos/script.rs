//! From a seed to the steps of a run. No I/O.

use fastrand::Rng;
use serde_json::{Value, json};

/// The Secret that exists.
pub const LOGIN: &str = "login";
/// For how many steps the operators have no rights: a second or two.
const LAPSE_STEPS: usize = 60;
const FAILING_GROUPS: [&str; 6] = ["missing", "missing", "panic", "denied", "noisy", "invalid"];

#[derive(Clone, Copy)]
pub struct Size {
    pub objects: usize,
    pub actions: usize,
    pub kills: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Act(String, Action),
    Migrate(String, MigrationAction),
    KillOperator,
    TerminateOperator,
    RestartApiServer,
    RevokeRights,
    GrantRights,
}

#[derive(Clone, Debug, PartialEq)]
pub enum MigrationAction {
    /// Edits the spec, or creates the object if there is none.
    Put(Value),
    Delete,
    Retry,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Edits the spec, or creates the object if there is none.
    Put(Value),
    Delete,
    /// Deletes the object, and creates it again as soon as it is gone.
    Recreate(Value),
    Pause,
    Resume,
    Retry,
    DeleteChild,
    Audit(Writer),
}

/// How the second writer stores its condition.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Writer {
    Apply,
    LockedMerge,
}

pub fn script(seed: u64, size: Size) -> Vec<Step> {
    let dice = &mut Rng::with_seed(seed);
    let (mut steps, mut created, mut touched) = (Vec::new(), 0, Vec::<usize>::new());
    while steps.len() < size.objects + size.actions {
        // Creations fill the first two thirds or so, among the other actions.
        let (object, action) = if created == 0 || (created < size.objects && dice.bool()) {
            created += 1;
            (created - 1, Action::Put(spec(dice)))
        } else if dice.u8(..3) == 0 {
            (dice.usize(..created), action(dice))
        } else {
            // The races are on objects that the operator is still busy with.
            (touched[dice.usize(touched.len().saturating_sub(12)..touched.len())], action(dice))
        };
        touched.push(object);
        steps.push(Step::Act(format!("db-{object:03}"), action));
    }
    for _ in 0..size.objects / 2 {
        let name = format!("migration-{:02}", dice.usize(..size.objects / 5));
        steps.insert(dice.usize(..steps.len()), Step::Migrate(name, migration_action(dice)));
    }
    let upsets = std::iter::repeat_n(Step::KillOperator, size.kills);
    // A new process would make up for a lost wake-up, so the last one has to live through the last quarter.
    let stretch = steps.len() / 10..steps.len() * 3 / 4;
    for upset in upsets.chain([Step::TerminateOperator, Step::RestartApiServer]) {
        steps.insert(dice.usize(stretch.clone()), upset);
    }
    let lapse = dice.usize(stretch);
    steps.insert(lapse, Step::RevokeRights);
    steps.insert(steps.len().min(lapse + LAPSE_STEPS), Step::GrantRights);
    steps
}

fn migration_action(dice: &mut Rng) -> MigrationAction {
    match dice.u8(..10) {
        0 => MigrationAction::Delete,
        1 | 2 => MigrationAction::Retry,
        _ => MigrationAction::Put(json!({
            "steps": dice.u32(2..6),
            "stepMillis": dice.u32(..600),
            "timeoutMillis": (dice.u8(..4) == 0).then_some(700),
            "cancelOnChange": dice.bool(),
        })),
    }
}

fn action(dice: &mut Rng) -> Action {
    match dice.u8(..100) {
        0..36 => Action::Put(spec(dice)),
        36..44 => Action::Delete,
        44..52 => Action::Recreate(spec(dice)),
        52..59 => Action::Pause,
        59..70 => Action::Resume,
        70..73 => Action::Retry,
        73..77 => Action::DeleteChild,
        77..89 => Action::Audit(Writer::Apply),
        _ => Action::Audit(Writer::LockedMerge),
    }
}

fn spec(dice: &mut Rng) -> Value {
    // Few good groups, so that an edit often goes back to what the cloud has.
    let groups: &[&str] = if dice.u8(..5) == 0 { &FAILING_GROUPS } else { &["a", "b", "c"] };
    let secret = match dice.u8(..40) {
        0 => Some("absent"),
        1..10 => Some(LOGIN),
        _ => None,
    };
    let millis = [0, 20, 200, 600, 1500][dice.usize(..5)];
    json!({"parameterGroup": dice.choice(groups), "passwordSecret": secret, "applyMillis": millis})
}

#[test]
fn the_seed_decides() {
    let size = Size { objects: 10, actions: 50, kills: 1 };
    assert_eq!(script(1, size), script(1, size));
    assert_ne!(script(1, size), script(2, size));
}
