//! The example operators of kube-conditions. Each is one file of business logic on the public API.

pub mod broker;
pub mod cloud;
pub mod database;
pub mod gate;
pub mod image;
#[cfg(doctest)]
mod manual;
pub mod migration;
mod rights;
mod secrets;
pub mod setup;
pub mod site;
pub mod stand_in;
mod tofu;
pub mod workspace;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
pub use rights::lease_rights;
use setup::Setup;

/// The CRDs of all the examples.
pub fn crds() -> Vec<CustomResourceDefinition> {
    use kube_conditions::crd;
    vec![
        crd::<database::Database>(),
        crd::<workspace::Workspace>(),
        crd::<broker::Broker>(),
        crd::<image::Image>(),
        crd::<migration::Migration>(),
        crd::<site::Site>(),
    ]
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Kind {
    /// Slow calls to a simulated cloud.
    Database,
    /// A real OpenTofu apply.
    Workspace,
    /// Child resources and long rollouts.
    Broker,
    /// Three questions, three conditions.
    Image,
    /// A condition on somebody else's Pods.
    Gate,
    /// Work that must not run twice.
    Migration,
    /// Many children, and dependencies.
    Site,
}

impl Kind {
    /// Runs this kind's operator until `setup` says to stop.
    pub async fn run(self, setup: Setup) -> anyhow::Result<()> {
        match self {
            Self::Database => database::run(setup).await,
            Self::Workspace => workspace::run(setup).await,
            Self::Broker => broker::run(setup).await,
            Self::Image => image::run(setup).await,
            Self::Gate => gate::run(setup).await,
            Self::Migration => migration::run(setup).await,
            Self::Site => site::run(setup).await,
        }
    }
}
