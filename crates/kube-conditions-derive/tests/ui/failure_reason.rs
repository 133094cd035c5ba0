use kube_conditions::FailureReason;

#[derive(Debug, thiserror::Error, FailureReason)]
#[error("failed")]
enum BadReason {
    #[reason(rename = "not found")]
    NotFound,
}

#[derive(Debug, thiserror::Error, FailureReason)]
#[error("failed")]
enum FlagWithValue {
    #[reason(terminal = true)]
    Invalid,
}

fn main() {}
