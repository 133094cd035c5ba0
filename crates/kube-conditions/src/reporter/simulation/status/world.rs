//! What users, faults and other writers do in a run.

use super::{
    author::Style,
    judge::Judge,
    process::Process,
    server::{Outside, new_object},
};
use crate::{
    model::names::{PAUSED_ANNOTATION, RETRY_ANNOTATION},
    reporter::simulation::chance::Chance,
};
use fastrand::Rng;
use serde_json::Value;
use std::{collections::BTreeMap, time::Duration};
use tokio::time::{Instant, sleep};

const NAMES: [&str; 2] = ["a", "b"];
/// Many times the longest backoff.
const SETTLING: Duration = Duration::from_secs(400);

/// The one great misfortune of a run. No process can keep its promises if it dies while status is lost too.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Hazard {
    Restarts,
    /// An older status is written back, or the record is dropped.
    LostStatus,
    RestoreOfEtcd,
    /// The object is deleted and made again under a new uid: from a backup with or without status, or afresh.
    NewUid,
    SecondProcess,
}

impl Hazard {
    pub(super) fn is_restore(self) -> bool {
        matches!(self, Self::RestoreOfEtcd | Self::NewUid)
    }
}

/// One run: two objects, the operator, and the dice that decide what happens to them.
pub(super) struct World {
    rng: Rng,
    hazard: Hazard,
    style: Style,
    outside: Outside,
    process: Process,
    rival: Option<Process>,
    /// The objects as they were before each action.
    backups: Vec<BTreeMap<String, Value>>,
}

impl World {
    pub(super) fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let hazards = [
            Hazard::Restarts,
            Hazard::LostStatus,
            Hazard::RestoreOfEtcd,
            Hazard::NewUid,
            Hazard::SecondProcess,
        ];
        let (hazard, style) = (hazards[seed as usize % hazards.len()], Style::random(&mut rng));
        let outside = Outside::new(Chance::new(rng.fork()), Judge::new(seed, hazard, style));
        NAMES.into_iter().for_each(|name| outside.lock().put(name, new_object(name, 0)));
        let process = Process::start(&outside, style, Process::MAIN);
        let rival =
            (hazard == Hazard::SecondProcess).then(|| Process::start(&outside, style, Process::RIVAL));
        Self { rng, hazard, style, outside, process, rival, backups: Vec::new() }
    }

    pub(super) async fn do_anything(&mut self) {
        sleep(Duration::from_millis(1 << self.rng.u32(..13))).await;
        self.backups.push(self.outside.lock().objects.clone());
        let (name, dice) = (NAMES[self.rng.usize(..NAMES.len())], self.rng.u32(..));
        let bump = |object: &mut Value| {
            let meta = &mut object["metadata"];
            if meta["deletionTimestamp"].is_null() {
                meta["generation"] = (meta["generation"].as_i64().unwrap() + 1).into();
            }
        };
        let edit = |change: &dyn Fn(&mut Value)| self.outside.lock().edit(name, change);
        let annotate =
            |key, value: Value| edit(&|object| object["metadata"]["annotations"][key] = value.clone());
        match self.rng.u8(..100) {
            0..10 => edit(&bump),
            10..20 => edit(&|object| {
                if object["metadata"]["deletionTimestamp"].is_null() {
                    object["spec"]["key"] = dice.into();
                }
                bump(object);
            }),
            20..28 => annotate(PAUSED_ANNOTATION, dice.is_multiple_of(3).to_string().into()),
            28..33 => annotate(RETRY_ANNOTATION, dice.to_string().into()),
            33..38 => annotate("touched", dice.to_string().into()),
            38..40 => edit(&|object| {
                bump(object);
                object["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
            }),
            40..46 => {
                self.outside.lock().forbidden_until =
                    Instant::now() + Duration::from_millis(u64::from(dice % 3000))
            }
            46..56 => self.strike(name),
            _ => {}
        }
    }

    fn strike(&mut self, name: &str) {
        let age = self.rng.usize(1..=self.backups.len().min(12));
        let backup = self.backups[self.backups.len() - age].clone();
        self.outside.lock().judge.log(format_args!("{:?}", self.hazard));
        match (self.hazard, backup.get(name).filter(|_| self.rng.bool())) {
            (Hazard::Restarts, _) => self.process = Process::start(&self.outside, self.style, Process::MAIN),
            (Hazard::LostStatus, Some(older)) => {
                self.outside.lock().edit(name, |it| it["status"] = older["status"].clone())
            }
            (Hazard::LostStatus, None) => self.outside.lock().edit(name, |object| {
                let known = ["conditions", "observedGeneration"];
                object["status"].as_object_mut().unwrap().retain(|key, _| known.contains(&key.as_str()));
            }),
            (Hazard::RestoreOfEtcd, Some(_)) if backup.len() == self.outside.lock().objects.len() => {
                self.backups.truncate(self.backups.len() - age);
                self.outside.lock().restore(backup);
            }
            (Hazard::NewUid, _) => self.make_again(name, backup.get(name)),
            (Hazard::RestoreOfEtcd | Hazard::SecondProcess, _) => {}
        }
    }

    fn make_again(&mut self, name: &str, backup: Option<&Value>) {
        let mut server = self.outside.lock();
        let mut successor = new_object(name, self.rng.u32(..).into());
        let Some(live) =
            server.objects.get(name).cloned().filter(|it| it["metadata"]["deletionTimestamp"].is_null())
        else {
            return;
        };
        if self.rng.u8(..4) == 0 {
            server.judge.made_anew(name);
            return server.replace(name, successor);
        }
        // A backup knows nothing of work that began after it, and one of work that has ended says all there is.
        let knows_all = |it: &&Value| {
            it["status"]["operation"]["id"] == live["status"]["operation"]["id"]
                && it["spec"] == live["spec"]
                && it["metadata"]["annotations"] == live["metadata"]["annotations"]
        };
        let backup = backup.filter(knows_all).unwrap_or(&live);
        successor["spec"] = backup["spec"].clone();
        if !backup["metadata"]["annotations"].is_null() {
            successor["metadata"]["annotations"] = backup["metadata"]["annotations"].clone();
        }
        server.replace(name, successor);
        let (outside, name, status) = (self.outside.clone(), name.to_owned(), backup["status"].clone());
        match self.rng.u8(..3) {
            0 => server.edit(&name, |object| object["status"] = status),
            1 => drop(tokio::spawn(async move {
                outside.chance.delay(13).await;
                outside.lock().edit(&name, |object| object["status"] = status);
            })),
            _ => {}
        }
    }

    /// Faults stop, and passes run only when something sets them off. Says how each object ends.
    pub(super) async fn settle(mut self) -> Vec<&'static str> {
        self.outside.chance.stop_faults();
        for name in NAMES {
            let is_paused = |object: &Value| object["metadata"]["annotations"][PAUSED_ANNOTATION] == "true";
            let mut server = self.outside.lock();
            if server.objects.get(name).is_some_and(is_paused) {
                server.edit(name, |object| {
                    object["metadata"]["annotations"][PAUSED_ANNOTATION] = "false".into()
                });
            }
        }
        if self.rival.is_some() {
            sleep(SETTLING / 2).await;
            self.outside.lock().judge.writes.clear();
            sleep(Duration::from_secs(25)).await;
            self.outside.lock().judge.assert_paced();
            self.rival = None;
        }
        sleep(SETTLING).await;
        let mut server = self.outside.lock();
        let ends = NAMES.map(|name| (name, server.objects.get(name).cloned()));
        let ends = ends.into_iter().map(|(name, object)| server.judge.end(name, object.as_ref())).collect();
        server.judge.assert_content();
        ends
    }
}
