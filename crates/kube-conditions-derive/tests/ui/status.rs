use kube_conditions::{CommonStatus, HasCommonStatus};

#[derive(HasCommonStatus, serde::Serialize)]
struct NotFlattened {
    common: CommonStatus,
}

#[derive(HasCommonStatus)]
struct NoCommonStatus {
    endpoint: String,
}

#[derive(HasCommonStatus, serde::Serialize)]
struct RequiredField {
    #[serde(flatten)]
    common: CommonStatus,
    endpoint: Option<String>,
    replicas: u32,
}

fn main() {
    let _ = NoCommonStatus { endpoint: String::new() }.conditions();
}
