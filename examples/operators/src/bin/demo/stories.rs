//! The stories. Each fails if status doesn't go as its narration says.

use crate::{
    screen::{note, step, title},
    stage::{NAMESPACE, Stage},
};
use anyhow::{Result, ensure};
use example_operators::stand_in::{Build, StandIn};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::Api;
use kube_conditions_testkit::{ControlPlane, ObjectVersion};
use serde_json::json;

const READY: (&str, &str) = ("Ready", "True");
const SETTLED: (&str, &str) = ("Reconciling", "absent");
const RECONCILING: (&str, &str) = ("Reconciling", "True");
const STALLED: (&str, &str) = ("Stalled", "True");

pub async fn play(plane: &ControlPlane) -> Result<()> {
    let stand_in = StandIn::new(&plane.client(), NAMESPACE);
    database(plane).await?;
    broker(plane, &stand_in).await?;
    image(plane, &stand_in).await?;
    site(plane, &stand_in).await?;
    Ok(step("All four stories went as told.")?)
}

async fn create_secret(plane: &ControlPlane, name: &str) -> Result<()> {
    let secret = json!({"metadata": {"name": name}, "stringData": {"password": r#"s3"cr\e&t"#}});
    let secrets = Api::<Secret>::namespaced(plane.client(), NAMESPACE);
    secrets.create(&Default::default(), &serde_json::from_value(secret)?).await?;
    Ok(())
}

async fn database(plane: &ControlPlane) -> Result<()> {
    title("Database: slow calls to a simulated cloud")?;
    create_secret(plane, "orders-login").await?;
    let mut db = Stage::new(plane, "Database", "orders").await?;

    step("Create a database.")?;
    db.create(json!({"parameterGroup": "small", "passwordSecret": "orders-login"})).await?;
    db.reaches(1, &[READY, SETTLED]).await?;

    step("Ask for a parameter group that doesn't exist. The error quotes the password.")?;
    db.edit(json!({"parameterGroup": "missing"})).await?;
    db.reaches(2, &[READY, ("Synced", "False")]).await?;
    db.kubectl_get().await?;

    step("It is tried again. Ready stays, and Synced holds still through new request ids.")?;
    let failed_again = |version: &ObjectVersion| {
        version.status()["operation"]["attempt"].as_i64() >= Some(2) && version.is("AsyncOperation", "True")
    };
    db.until("a second failure", failed_again).await?;

    step("Fix the spec. A new operation shows at once, beside the old error.")?;
    db.edit(json!({"parameterGroup": "large"})).await?;
    db.reaches(3, &[("AsyncOperation", "False"), ("LastAsyncOperation", "False")]).await?;
    db.reaches(3, &[READY, SETTLED, ("Synced", "True"), ("LastAsyncOperation", "True")]).await?;
    db.went("Synced", &["True", "False", "True"])?;
    db.went("Ready", &["False", "True"])?;
    db.kubectl_get().await?;

    step("Delete it. The object stays until the cloud's instance is gone.")?;
    db.delete().await?;
    db.until("the object to go", ObjectVersion::is_deleted).await?;
    Ok(note("        It is gone.")?)
}

async fn broker(plane: &ControlPlane, stand_in: &StandIn) -> Result<()> {
    title("Broker: child resources and long rollouts")?;
    note("There is no kubelet here, so the demo itself writes the status of StatefulSets and Jobs.")?;
    let mut broker = Stage::new(plane, "Broker", "events").await?;

    step("Create a broker, and let its three replicas come up. Here Synced is named Reconcilable.")?;
    broker.create(json!({"replicas": 3, "image": "broker:1"})).await?;
    broker.reaches(1, &[RECONCILING]).await?;
    stand_in.roll(broker.name, 3, 3).await?;
    broker.reaches(1, &[READY, SETTLED]).await?;

    step("Set serviceType: Bogus. The API server refuses the Service, and no retry would help.")?;
    broker.edit(json!({"serviceType": "Bogus"})).await?;
    broker.reaches(2, &[READY, STALLED, ("Reconcilable", "False")]).await?;
    broker.kubectl_get().await?;

    step("Take that back, and roll out a new image. Ready stays, and Reconciling counts.")?;
    broker.edit(json!({"serviceType": null, "image": "broker:2"})).await?;
    broker.reaches(3, &[RECONCILING]).await?;
    for updated in 1..3 {
        stand_in.roll(broker.name, updated, 2).await?;
        let count = format!("{updated} of 3 replicas updated");
        broker
            .until(&count, |it| it.condition("Reconciling")["message"].to_string().contains(&count))
            .await?;
    }
    broker.kubectl_get().await?;

    step("The last replica comes up. Only now would `kubectl wait --for=condition=Ready` return.")?;
    stand_in.roll(broker.name, 3, 3).await?;
    broker.reaches(3, &[READY, SETTLED]).await?;
    broker.went("Ready", &["False", "True"])
}

async fn image(plane: &ControlPlane, stand_in: &StandIn) -> Result<()> {
    const OLD_IMAGE_SERVES: [(&str, &str); 4] =
        [READY, ("UpToDate", "False"), ("BuildFailing", "True"), STALLED];
    title("Image: three questions, three conditions")?;
    let mut image = Stage::new(plane, "Image", "web").await?;

    step("Create an image whose pull Secret doesn't exist yet.")?;
    image.create(json!({"source": "v1", "pullSecret": "registry"})).await?;
    image.reaches(1, &[("Synced", "False")]).await?;

    step("Create the Secret, and let the build complete.")?;
    create_secret(plane, "registry").await?;
    image.reaches(1, &[("Synced", "True"), RECONCILING]).await?;
    stand_in.end_build(image.name, 1, Build::Completes).await?;
    image.reaches(1, &[READY, SETTLED, ("UpToDate", "True")]).await?;

    step("Change the source, and let the second build fail. The first image can still be used.")?;
    image.edit(json!({"source": "v2"})).await?;
    image.reaches(2, &[RECONCILING]).await?;
    stand_in.end_build(image.name, 2, Build::Fails).await?;
    image.reaches(2, &OLD_IMAGE_SERVES).await?;
    image.kubectl_get().await?;

    step("Wipe the conditions. They come back the same, since they follow from the Jobs alone.")?;
    image.wipe_conditions().await?;
    image.reaches(2, &[("Ready", "absent")]).await?;
    image.reaches(2, &OLD_IMAGE_SERVES).await
}

async fn site(plane: &ControlPlane, stand_in: &StandIn) -> Result<()> {
    title("Site: dependencies, and children that come and go")?;
    let mut site = Stage::new(plane, "Site", "shop").await?;
    let pages = Api::<ConfigMap>::namespaced(plane.client(), NAMESPACE);

    step("Create a site whose Secret doesn't exist yet. It waits, and that is no failure.")?;
    site.create(
        json!({"image": "web:1", "secret": "shop-login", "pages": {"home": "Hello", "sale": "50% off"}}),
    )
    .await?;
    site.reaches(1, &[RECONCILING, ("Synced", "True")]).await?;

    step("Create the Secret. The site goes on at once, and its replica comes up.")?;
    create_secret(plane, "shop-login").await?;
    site.until("its children", |it| it.condition("Reconciling")["reason"] == "ChildNotReady").await?;
    stand_in.roll(site.name, 1, 1).await?;
    site.reaches(1, &[READY, SETTLED]).await?;

    step("Remove a page. Its ConfigMap is pruned.")?;
    site.edit(json!({"pages": {"sale": null}})).await?;
    site.reaches(2, &[READY, SETTLED]).await?;
    ensure!(pages.get_opt("shop-sale").await?.is_none(), "the page is still there");
    note("        The ConfigMap shop-sale is gone.")?;

    step("Set a variable twice. The StatefulSet refuses that, and the old one serves on.")?;
    site.edit(json!({"env": [{"name": "MODE", "value": "a"}, {"name": "MODE", "value": "b"}]})).await?;
    site.reaches(3, &[READY, STALLED]).await?;

    step("Now its replica goes. Ready tells, although every pass fails.")?;
    stand_in.roll(site.name, 1, 0).await?;
    site.reaches(3, &[("Ready", "False"), STALLED]).await
}
