//! The operator in `baseline/`, with its controller as a task.

#[rustfmt::skip]
#[path = "../../baseline/cloud.rs"]
mod cloud;

include!(concat!(env!("OUT_DIR"), "/baseline.rs"));

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    Ok(tokio::spawn(run()).await??)
}
