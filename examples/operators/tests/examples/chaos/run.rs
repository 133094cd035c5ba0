//! Playing one seed's script against real processes.

use super::{
    checks::{self, PASSWORD, Violation},
    evidence::{Evidence, Life, Phase},
    migrations::Migrations,
    script::{Action, LOGIN, Size, Step, script},
    users::{Users, stamped},
};
use crate::scene::{Mode, PATIENCE, Scene, Test};
use anyhow::{Context, bail, ensure};
use futures::future::try_join_all;
use kube_conditions_testkit::{ControlPlane, Fault, FaultProxy, FaultRates, Process, eventually};
use serde_json::json;
use std::time::Duration;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep};

const STEP: Duration = Duration::from_millis(20);
/// Longer than any backoff that a run builds up, and shorter than the resync, which would hide a lost wake-up.
const SETTLING: Duration = Duration::from_secs(180);
const PRINTED_VIOLATIONS: usize = 3;

/// Plays the seed, and says in a line what happened.
pub async fn play(plane: &ControlPlane, seed: u64, mode: Mode, size: Size) -> Test<String> {
    let began = Instant::now();
    let played = async {
        let scene = Scene::on(plane, "Database", mode).await?;
        scene.secret(LOGIN, json!({"password": PASSWORD})).await?;
        let migration_scene = Scene::on(plane, "Migration", mode).await?;
        let mut run = Run {
            operator: Operator::start(&scene, seed).await?,
            migration_operator: Operator::start(&migration_scene, seed).await?,
            scene: &scene,
            users: Users::new(&scene),
            migrations: Migrations::new(&migration_scene),
            ended: Vec::new(),
            upsets: Vec::new(),
        };
        run.upset(&script(seed, size)).await?;
        let calm = Instant::now();
        let evidence = run.calm_down().await?;
        let times = format!("settled in {:.0?}, {:.0?} in all", calm.elapsed(), began.elapsed());
        Test::Ok(format!("seed {seed} ({mode:?}): {}; {times}", run.tally(&evidence)?))
    };
    played.await.with_context(|| format!("seed {seed} ({mode:?}) failed"))
}

/// An operator's process, behind a proxy of its own.
struct Operator<'a> {
    scene: &'a Scene<'a>,
    proxy: FaultProxy,
    process: Process,
}

impl<'a> Operator<'a> {
    async fn start(scene: &'a Scene<'a>, seed: u64) -> Test<Self> {
        let proxy = scene.proxy().await?;
        proxy.seed(seed);
        Ok(Self { process: Self::spawn(scene, &proxy)?, scene, proxy })
    }

    fn spawn(scene: &Scene<'_>, proxy: &FaultProxy) -> Test<Process> {
        Ok(Process::spawn(scene.command().env("KUBECONFIG", proxy.kubeconfig()).env("RUST_BACKTRACE", "0"))?)
    }

    fn restart(&mut self) -> Test {
        self.process = Self::spawn(self.scene, &self.proxy)?;
        Ok(())
    }
}

struct Run<'a> {
    scene: &'a Scene<'a>,
    operator: Operator<'a>,
    users: Users<'a>,
    migration_operator: Operator<'a>,
    migrations: Migrations<'a>,
    /// The processes of the Database operator that have ended.
    ended: Vec<Life>,
    upsets: Vec<String>,
}

impl Run<'_> {
    fn operators(&self) -> [&Operator<'_>; 2] {
        [&self.operator, &self.migration_operator]
    }

    fn set_rates(&self, rates: FaultRates) {
        self.operators().iter().for_each(|operator| operator.proxy.set_rates(rates));
    }

    async fn upset(&mut self, steps: &[Step]) -> Test {
        let rates = FaultRates::default().delay(0.1, Duration::from_millis(400));
        self.set_rates(rates.drop_reply(0.04).too_many_requests(0.03).server_error(0.04));
        let mut pace = interval(STEP);
        pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
        for (index, step) in steps.iter().enumerate() {
            pace.tick().await;
            self.take(step).await.with_context(|| format!("step {index}: {step:?}"))?;
            if index % 4 == 0 {
                self.users.create_a_successor().await?;
            }
        }
        self.set_rates(FaultRates::default());
        Ok(())
    }

    async fn take(&mut self, step: &Step) -> Test {
        if !matches!(step, Step::Act(..) | Step::Migrate(..)) {
            self.upsets.push(stamped(&format!("{step:?}")));
            self.ensure_alive()?;
        }
        let [first, second] = self.operators().map(|operator| &operator.process);
        let (plane, users) = (self.scene.plane, [&self.scene.user, &self.migrations.scene.user]);
        match step {
            Step::Act(name, action) => return self.users.act(name, action).await,
            Step::Migrate(name, action) => return self.migrations.act(name, action).await,
            Step::RevokeRights => {
                return Ok(try_join_all(users.map(|user| plane.revoke(user))).await.map(drop)?);
            }
            Step::GrantRights => {
                return Ok(try_join_all(users.map(|user| plane.grant(user))).await.map(drop)?);
            }
            Step::RestartApiServer => {
                plane.stop_api_server().await?;
                plane.start_api_server().await?;
                for scene in [self.scene, self.migrations.scene] {
                    eventually("the kind to be served", PATIENCE, || scene.api.get_opt("any")).await?;
                }
                return Ok(());
            }
            Step::KillOperator => drop(tokio::try_join!(first.kill(), second.kill())?),
            Step::TerminateOperator => drop(tokio::try_join!(first.terminate(), second.terminate())?),
        }
        self.ended.push(self.present_life()?);
        self.operator.restart()?;
        self.migration_operator.restart()
    }

    /// First with the pauses in place, then without.
    async fn calm_down(&mut self) -> Test<Evidence> {
        let paused = checks::live(&self.settle().await?.history).into_iter().filter(checks::is_paused);
        for object in paused {
            self.users.act(object.name(), &Action::Resume).await?;
        }
        loop {
            for _ in 0..self.users.successors.len() {
                self.users.create_a_successor().await?;
            }
            let evidence = self.settle().await?;
            if self.users.successors.is_empty() {
                return Ok(evidence);
            }
        }
    }

    async fn settle(&self) -> Test<Evidence> {
        let deadline = Instant::now() + SETTLING;
        loop {
            sleep(Duration::from_secs(2)).await;
            self.ensure_alive()?;
            let lives = self.ended.iter().cloned().chain([self.present_life()?]).collect();
            let evidence = Evidence::gather(self.scene, lives, self.users.audits.clone()).await?;
            let (mut violations, past_migrations) = self.migrations.violations().await?;
            violations.extend(checks::of_the_end(&evidence));
            if violations.is_empty() || Instant::now() > deadline {
                violations.extend(checks::of_the_past(&evidence).into_iter().chain(past_migrations));
                ensure!(violations.is_empty(), self.explain(&violations, &evidence));
                return Ok(evidence);
            }
        }
    }

    fn present_life(&self) -> Test<Life> {
        Life::after(&self.ended, self.scene, self.operator.process.output())
    }

    fn ensure_alive(&self) -> Test {
        for Operator { process, .. } in self.operators() {
            if let Some(status) = process.exit_status() {
                bail!("an operator ended by itself, with {status}:\n{}", process.output());
            }
        }
        Ok(())
    }

    fn explain(&self, violations: &[Violation], evidence: &Evidence) -> String {
        let mut lines: Vec<_> =
            violations.iter().map(|it| format!("{:?} {}: {}", it.check, it.name, it.what)).collect();
        lines.extend(self.upsets.iter().cloned());
        let migrations = self.migrations.scene.recorder.history_so_far();
        for Violation { name, .. } in
            violations.iter().filter(|it| !it.name.is_empty()).take(PRINTED_VIOLATIONS)
        {
            let history = if name.starts_with("migration") { &migrations } else { &evidence.history };
            lines.push(format!("\n{}what was done to {name}:", history.named(name)));
            lines.extend(self.users.diary.get(name).into_iter().flatten().cloned());
            for (index, life) in evidence.lives.iter().enumerate() {
                lines.push(format!("process {index}:"));
                let calls = life.calls.iter().filter(|call| call.name == *name);
                lines.extend(calls.map(|call| format!("   {} {:?} {}", call.call, call.phase, call.id)));
                lines.extend(
                    life.output.lines().filter(|line| line.contains(name)).map(|line| format!("   {line}")),
                );
            }
        }
        lines.join("\n")
    }

    /// Fails if something never happened, since the run then proves less than it seems to.
    fn tally(&self, evidence: &Evidence) -> Test<String> {
        let (faults, objects) = (self.operator.proxy.injected(), evidence.history.objects());
        let faults = |is: fn(&Fault) -> bool| faults.iter().filter(|fault| is(fault)).count();
        let calls = || evidence.lives.iter().flat_map(|life| &life.calls);
        let counts = [
            ("objects", objects.len()),
            ("deleted", objects.len() - checks::live(&evidence.history).len()),
            ("versions", evidence.history.versions().len()),
            ("operations", calls().filter(|call| call.phase == Phase::Start).count()),
            ("unsafe steps", self.migrations.scene.call_log()?.len()),
            ("foreign writes", evidence.audits.values().map(Vec::len).sum()),
            ("delays", faults(|fault| matches!(fault, Fault::Delay(_)))),
            ("lost replies", faults(|fault| *fault == Fault::DropReply)),
            ("429s", faults(|fault| *fault == Fault::Refuse(429))),
            ("500s", faults(|fault| *fault == Fault::Refuse(500))),
        ];
        let tally = counts.map(|(what, count)| format!("{count} {what}")).join(", ");
        ensure!(counts.iter().all(|(_, count)| *count > 0), "the run was too tame: {tally}");
        Ok(tally)
    }
}
