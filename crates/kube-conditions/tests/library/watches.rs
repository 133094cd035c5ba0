//! The echo filter when a watch breaks, stops being polled, or selects by label.

use crate::widget::*;
use futures::{FutureExt, StreamExt, channel::mpsc};
use kube::runtime::watcher::Event;
use kube_conditions::Pass;
use kube_conditions_testkit::Fault;
use std::{pin::pin, time::Duration};
use tokio::time::timeout;

#[tokio::test]
async fn a_later_list_triggers_once_the_store_has_it() -> Test {
    let bench = Bench::new().await?;
    let (watch, events) = mpsc::unbounded();
    let mut changes = pin!(bench.reporter.filter_echoes(events));
    for event in [Event::Init, Event::InitDone, Event::Init, Event::InitApply(bench.get().await?)] {
        watch.unbounded_send(Ok(event))?;
    }
    assert!(changes.next().now_or_never().is_none());
    watch.unbounded_send(Ok(Event::InitDone))?;
    assert!(timeout(PATIENCE, changes.next()).await?.is_some());
    Ok(())
}

#[tokio::test]
async fn a_filter_that_is_no_longer_polled_holds_no_pass_up() -> Test {
    let mut bench = Bench::new().await?;
    let proxy = bench.behind_proxy().await?;
    let (watch, events) = mpsc::unbounded();
    let mut changes = pin!(bench.reporter.filter_echoes(events));
    let write = proxy.on_next("PATCH", "/status", Fault::Hold);
    let event_in_mid_write = async {
        write.hit().await?;
        watch.unbounded_send(Ok(Event::Apply(bench.get().await?)))?;
        assert!(changes.next().now_or_never().is_none());
        write.release();
        Test::Ok(())
    };
    tokio::try_join!(bench.pass(done), event_in_mid_write)?.0?;
    timeout(PATIENCE, bench.pass(done)).await???;
    Ok(())
}

#[tokio::test]
async fn an_object_that_leaves_the_selector_and_returns_keeps_its_running_operation() -> Test {
    let bench = Bench::new().await?;
    let asking =
        async |pass: &mut Pass<Widget>| Ok(pass.operation("Apply", async |_| std::future::pending().await));
    bench.pass(asking).await??;
    let left = futures::stream::iter([Ok(Event::Delete(bench.get().await?))]);
    assert!(bench.reporter.filter_echoes(left).count().await == 0);
    assert_eq!(bench.after(asking).await?.status()["operation"]["attempt"], 1);
    Ok(())
}

#[tokio::test]
async fn an_object_whose_write_hangs_keeps_no_neighbour_waiting() -> Test {
    let mut bench = Bench::new().await?;
    let proxy = bench.behind_proxy().await?;
    let (watch, events) = mpsc::unbounded();
    let changes = bench.reporter.filter_echoes(events);
    let write = proxy.on_next("PATCH", "/status", Fault::Hold);
    let neighbour = async {
        write.hit().await?;
        let edited = bench.resize(2).await?;
        for event in std::iter::repeat_n(edited, 300).chain([bench.create("two").await?]) {
            watch.unbounded_send(Ok(Event::Apply(event)))?;
        }
        let arrives =
            changes.any(async |change| change.is_ok_and(|it| it.metadata.name.as_deref() == Some("two")));
        timeout(Duration::from_secs(20), arrives).await?;
        write.release();
        Test::Ok(())
    };
    tokio::try_join!(bench.pass(done), neighbour)?.0?;
    Ok(())
}
