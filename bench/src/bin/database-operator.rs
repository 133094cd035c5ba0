//! The Database example on `Operator`, and nothing else. As for the baseline, the last argument is the cloud's folder.

use example_operators::{cloud::Cloud, database::Databases, setup::OPERATOR};
use kube_conditions::Operator;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let cloud = Cloud::open(std::env::args_os().next_back().unwrap_or_default().into())?;
    Ok(Operator::new(OPERATOR).reconciler(Databases { cloud }).run().await?)
}
