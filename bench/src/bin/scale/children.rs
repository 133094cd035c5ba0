//! Whether a child costs more among many siblings.

use crate::{
    Options,
    operator::{Operator, Programs},
};
use anyhow::Result;
use benchmarks::{Scoreboard, Target, median};
use example_operators::site::{Site, SiteSpec};
use kube::Api;
use kube_conditions_testkit::{ControlPlane, RbacRule, Wait};

const FEW: usize = 300;

pub async fn measure(programs: &Programs, options: &Options, board: &mut Scoreboard) -> Result<()> {
    let mut pairs = Vec::new();
    for _ in 0..options.runs.get() {
        pairs.push([cpu_millis(programs, FEW).await?, cpu_millis(programs, FEW * 10).await?]);
    }
    let [few, many] = [0, 1].map(|which| median(pairs.iter().map(|pair| pair[which])));
    board.heading(format_args!("children: one Site with {} pages against {FEW}", FEW * 10));
    board.figure("CPU", many / few, Target::AtMost(13.0), format_args!("{many:.0} / {few:.0} ms"));
    Ok(())
}

/// From the operator's start until its first pass has applied every page.
async fn cpu_millis(programs: &Programs, pages: usize) -> Result<f64> {
    let plane = ControlPlane::start().await?;
    plane.install_crd(&kube_conditions::crd::<Site>()).await?;
    let pages = (0..pages).map(|number| (format!("p{number}"), "text".to_owned())).collect();
    let sites = Api::<Site>::default_namespaced(plane.client());
    let site = Site::new("web", SiteSpec { image: "web:1".into(), pages, ..SiteSpec::default() });
    sites.create(&Default::default(), &site).await?;
    let operator = Operator::start_sites(
        programs,
        &plane.user("operator", [RbacRule::new("*", &["*"], &["*"])]).await?,
    )?;
    Wait::on(&sites, "web").timeout(crate::stage::PATIENCE).condition("Synced", "True").await?;
    Ok(operator.usage()?.cpu_millis)
}
