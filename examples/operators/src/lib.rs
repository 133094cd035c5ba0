//! The example operators of kube-conditions. Each is one file of business logic on the public API.

pub mod broker;
pub mod bundle;
pub mod cloud;
pub mod database;
pub mod gate;
pub mod gateway_api;
pub mod image;
#[cfg(doctest)]
mod manual;
pub mod migration;
pub mod own_controller;
mod rights;
pub mod route;
mod secrets;
pub mod setup;
pub mod site;
pub mod stand_in;
mod tofu;
pub mod workspace;

use cloud::Cloud;
use k8s_openapi::api::{
    apps::v1::StatefulSet,
    batch::v1::Job,
    core::v1::{ConfigMap, Secret, Service},
};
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
    /// One entry in the status of somebody else's HTTPRoutes.
    Route,
}

impl Kind {
    /// Runs this kind's operator until `setup` says to stop.
    pub async fn run(self, setup: Setup) -> anyhow::Result<()> {
        let cloud = || Cloud::open(setup.cloud.clone());
        match self {
            Self::Database => {
                let databases = database::Databases { cloud: cloud()? };
                setup.run(databases, |it| it.owns::<ConfigMap>()).await
            }
            Self::Workspace => {
                // This installs OpenTofu if need be. An operator in production has it in its image.
                let tofu = kube_conditions_testkit::Program::TOFU.find().await?;
                let workspaces = workspace::Workspaces::new(setup.client.clone(), &tofu, &setup.cloud)?;
                setup.run(workspaces, |it| it).await
            }
            Self::Broker => setup.run(broker::Brokers, |it| it.owns::<StatefulSet>().owns::<Service>()).await,
            Self::Image => setup.run(image::Images, |it| it.owns::<Job>()).await,
            Self::Gate => setup.run_task(gate::run).await,
            Self::Route => setup.run_task(route::run).await,
            Self::Migration => {
                let migrations = migration::Migrations { cloud: cloud()? };
                setup.run(migrations, |it| it).await
            }
            Self::Site => {
                setup
                    .run(site::Sites, |it| {
                        let children = it.owns::<StatefulSet>().owns::<ConfigMap>().owns::<Service>();
                        children.depends_on::<Secret>().depends_on::<database::Database>()
                    })
                    .await
            }
        }
    }
}
