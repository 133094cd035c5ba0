//! The guarantees for children, checked against who really made each object.

use super::{
    author::{FROZEN, PASSWORD, ParentSpec, SHARED},
    requests::MANAGER,
};
use crate::model::{
    CommonStatus, ConditionList,
    names::{READY, RECONCILING, STALLED},
};
use serde::Deserialize;
use serde_json::Value;
use std::{
    collections::{HashMap, HashSet},
    fmt::{self, Write},
    time::Duration,
};
use tokio::time::Instant;

/// Keeps the evidence of one run. It is called from the reporter's tasks, which catch panics, so it only notes what is broken.
pub(super) struct Judge {
    began: Instant,
    log: String,
    broken: Vec<String>,
    /// The name of the parent that each child belongs to, by the child's uid. A stranger has no entry.
    parents: HashMap<Value, String>,
    /// The children that a deletion with `--cascade=orphan` must keep, each with that parent's uid.
    kept: HashMap<Value, Value>,
    orphaned_parents: HashSet<Value>,
    /// When each apply was sent, by parent and child, since the count was last started.
    applies: HashMap<(String, String), Vec<Instant>>,
}

impl Judge {
    pub(super) fn new(title: String) -> Self {
        let (broken, parents, kept, orphaned_parents, applies) = Default::default();
        Self { began: Instant::now(), log: title + "\n", broken, parents, kept, orphaned_parents, applies }
    }

    pub(super) fn log(&mut self, line: fmt::Arguments<'_>) {
        writeln!(self.log, "{:8.3} {line}", self.began.elapsed().as_secs_f64()).unwrap();
    }

    pub(super) fn check(&mut self, holds: bool, guarantee: &str) {
        if !holds {
            self.broken.push(guarantee.into());
            self.log(format_args!("BROKEN: {guarantee}"));
        }
    }

    pub(super) fn assert_nothing_is_broken(&self) {
        let title = self.log.lines().next().unwrap();
        assert!(self.broken.is_empty(), "{}{:?}, with {title}", self.log, self.broken);
    }

    pub(super) fn parent_of(&self, child: &Value) -> Option<&str> {
        self.parents.get(&child["metadata"]["uid"]).map(String::as_str)
    }

    /// A pass of `parent` has created, changed or deleted a child. `old` or `new` is null if there is none.
    pub(super) fn changed(&mut self, parent: &str, old: &Value, new: &Value) {
        self.log(format_args!("by a pass of {parent}"));
        if old.is_null() {
            self.parents.insert(new["metadata"]["uid"].clone(), parent.into());
            return;
        }
        self.check(self.parent_of(old) == Some(parent), "only the parent's own objects change");
        let overwrites = old["metadata"]["name"] == PASSWORD && !new.is_null() && old["data"] != new["data"];
        self.check(!overwrites, "what is made once is never updated");
        let uid = &old["metadata"]["uid"];
        // A new parent of that name has taken it back.
        let owner = &new["metadata"]["ownerReferences"][0]["uid"];
        if !owner.is_null() && self.kept.get(uid) != Some(owner) {
            self.kept.remove(uid);
        }
    }

    pub(super) fn restored(&mut self, old: &Value, new: &Value) {
        if let Some(parent) = self.parent_of(old).map(str::to_owned) {
            self.parents.insert(new["metadata"]["uid"].clone(), parent);
        }
    }

    pub(super) fn must_keep(&mut self, child: &Value, parent: &Value) {
        self.kept.insert(child["metadata"]["uid"].clone(), parent["metadata"]["uid"].clone());
    }

    /// The garbage collector strips a parent's children once only. Tells whether that is yet to come.
    pub(super) fn begin_orphaning(&mut self, parent_uid: &Value) -> bool {
        self.orphaned_parents.insert(parent_uid.clone())
    }

    pub(super) fn collected(&mut self, child: &Value) {
        self.check(!self.kept.contains_key(&child["metadata"]["uid"]), "--cascade=orphan keeps the children");
    }

    pub(super) fn apply_sent(&mut self, parent: &str, child: &str) {
        self.applies.entry((parent.into(), child.into())).or_default().push(Instant::now());
    }

    pub(super) fn restart_count_of_applies(&mut self) {
        self.applies.clear();
    }

    pub(super) fn check_applies_are_paced(&mut self, contested: &str) {
        let is_paced =
            |times: &Vec<Instant>| times.windows(13).all(|it| it[12] - it[0] > Duration::from_secs(15));
        let holds = self.applies.iter().all(|((_, child), times)| child != contested || is_paced(times));
        self.check(holds, "a contested child gets at most 12 applies in 15 s");
    }

    /// How a parent has ended, long after the last fault. `children` are all ConfigMaps.
    pub(super) fn end(
        &mut self,
        parent: &Value,
        children: &[Value],
        frozen_is_overruled: bool,
    ) -> &'static str {
        let (name, uid) = (parent["metadata"]["name"].as_str().unwrap(), &parent["metadata"]["uid"]);
        let spec = ParentSpec::deserialize(&parent["spec"]).unwrap();
        let conditions = <CommonStatus>::deserialize(&parent["status"]).unwrap().conditions;
        let (mut meets_a_stranger, mut is_overruled) = (false, false);
        for wanted in &spec.children {
            let Some(child) = children.iter().find(|child| child["metadata"]["name"] == **wanted) else {
                self.check(false, "each wanted child exists");
                continue;
            };
            let mut data = child["data"].clone();
            data.as_object_mut().unwrap().remove("default");
            if self.parent_of(child) != Some(name) {
                meets_a_stranger = true;
                continue;
            }
            let owner = &child["metadata"]["ownerReferences"][0]["uid"];
            self.check(owner == uid || wanted == SHARED, "each child has its parent as its owner");
            if wanted == FROZEN && data != spec.data() {
                // It isn't made again while another child is refused.
                is_overruled = true;
            } else {
                self.check(data == spec.data() || wanted == PASSWORD, "each child is as its manifest says");
            }
        }
        if let Some(stalled) = conditions.get(STALLED).or(conditions.get(RECONCILING)) {
            let has_cause = match stalled.reason() {
                "ChildNotOwned" => meets_a_stranger,
                "ChildRefused" => frozen_is_overruled,
                _ => false,
            };
            self.check(has_cause, "only a stranger or the webhook keeps a parent from being done");
            return "refused";
        }
        self.check(conditions.is_true(READY) && (frozen_is_overruled || !is_overruled), "a parent is done");
        for child in children.iter().filter(|child| child["metadata"]["ownerReferences"][0]["uid"] == *uid) {
            let child_name = child["metadata"]["name"].as_str().unwrap();
            // After a restore nothing says that this operator made it, until an apply succeeds.
            let is_unproven = !child["metadata"]["managedFields"]
                .as_array()
                .into_iter()
                .flatten()
                .any(|it| it["manager"] == MANAGER);
            self.check(spec.children.contains(child_name) || is_unproven, "unwanted children go");
        }
        "done"
    }
}
