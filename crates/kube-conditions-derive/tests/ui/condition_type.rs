use kube_conditions::{CommonStatus, ConditionType};

#[derive(ConditionType, Clone, Copy)]
enum Computed {
    Ready,
}

#[derive(ConditionType, Clone, Copy)]
#[condition(synced = "Reconcilable")]
enum Reserved {
    Reconcilable,
}

#[derive(ConditionType, Clone, Copy)]
enum Misspelt {
    #[condition(gate_ready)]
    Available,
}

#[derive(ConditionType, Clone, Copy)]
enum Twice {
    Available,
    #[condition(rename = "available")]
    Other,
}

#[derive(ConditionType, Clone, Copy)]
enum BadName {
    #[condition(rename = "Up to date")]
    UpToDate,
}

#[derive(ConditionType, Clone, Copy)]
enum WithFields {
    Replicas(u32),
}

#[derive(ConditionType, Clone, Copy)]
#[condition(retired = "Available")]
enum RetiredButUsed {
    Available,
}

#[derive(ConditionType, Clone, Copy)]
enum SharedPrefix {
    #[condition(prefix = "Pod")]
    Pod,
    PodsReady,
}

#[derive(ConditionType, Clone, Copy)]
enum PrefixWithColumn {
    #[condition(prefix = "Pod-", column)]
    Pod,
}

#[derive(ConditionType, Clone, Copy)]
struct NoEnum;

// Using the types adds no errors of its own.
fn main() {
    let _ = Misspelt::Available.is(true, "Running");
    let _ = Misspelt::new_available(true, "Running", "");
    let _ = kube_conditions::Declaration::of::<NoEnum>();
    let _ = CommonStatus::<WithFields>::default();
}
