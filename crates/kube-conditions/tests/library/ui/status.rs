use kube_conditions::{CommonStatus, HasCommonStatus};

#[derive(HasCommonStatus, serde::Serialize)]
struct NotFlattened {
    common: CommonStatus,
}

#[derive(HasCommonStatus)]
struct NoCommonStatus {
    endpoint: String,
}

fn main() {
    let _ = NoCommonStatus { endpoint: String::new() }.conditions();
}
