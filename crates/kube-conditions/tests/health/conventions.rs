//! Custom kinds, read by the habits of the ecosystem.

use kube_conditions::health::Health::{Degraded, Failed, Healthy, Progressing, Suspended, Unknown};
use kube_conditions::health::{self, ObjectView, Verdict};
use serde_json::{Value, json};

use crate::objects::{TIME, assert_reads, conditions, kind_info, widget, widget_crd, widget_with, with};

#[test]
fn conditions_are_read_by_polarity_and_reason() {
    let cases = [
        (&["Ready=True", "Degraded=False", "Progressing=False"][..], Healthy, "good"),
        (&["example.com/WidgetReady=true"], Healthy, "good"),
        (&["Available=True", "Progressing=True/NewReplicaSetAvailable"], Healthy, "good"),
        (&["Ready=True", "Upgradeable=False/Pinned", "BackupReady=False/NotFound"], Healthy, "good"),
        (&["Ready=True", "Paused=True/Holiday"], Suspended, "paused"),
        (&["Ready=False/ReconcilePaused"], Suspended, "paused"),
        (&["Reconciling=True", "Stalled=True"], Failed, "terminal"),
        (&["Ready=True", "Synced=False/ReconcileError"], Degraded, "failure"),
        (&["Ready=True", "Degraded=True"], Degraded, "failure"),
        (&["Ready=False/WrongKeyLength"], Degraded, "failure"),
        (&["Ready=False/Migrating Error: checksum"], Degraded, "failure"),
        (&["Complete=True/TaskFailed"], Degraded, "failure"),
        (&["Ready=False/DoesNotExist"], Degraded, "failure"),
        (&["Ready=False/DoesNotExist", "Issuing=True"], Progressing, "working"),
        (&["Ready=False/WaitingForPods"], Progressing, "working"),
        (&["NotReady=True/Creating"], Progressing, "working"),
        (&["Ready=True", "BackupFailed=True"], Degraded, "failed-part"),
        (&["Ready=False/PodsNotReady"], Progressing, "not-ready"),
        (&["Ready=Unknown"], Progressing, "not-ready"),
        (&["Ready=Unknown/SinkNotConfigured", "SourceReady=True"], Progressing, "not-ready"),
        (&["SinkReady=Unknown/NotConfigured", "SourceReady=True"], Healthy, "good"),
        (&["Ready=True", "ControlPlaneUpgrading=True"], Progressing, "unfinished-part"),
        (&["Scheduled=True"], Progressing, "no-summary"),
        (&["Degraded=False"], Healthy, "no-complaint"),
        (&[], Progressing, "no-status"),
    ];
    for (list, health, rule) in cases {
        assert_reads(&widget(list), health, rule);
    }
}

#[test]
fn phases_are_matched_by_words() {
    let cases = [
        (
            Healthy,
            "Ready|RUNNING|HEALTH_OK|UpToDate|uptodate|ProvisioningSucceeded|NoErrors|in healthy state|TLSReady",
        ),
        (
            Progressing,
            "Pending|in-progress|OutOfSync|ScalingDown|WaitingForReady|Frobnicating|is being created|Xyzzy",
        ),
        (Degraded, "upgrade_failure|Unhealthy|NotFound|notfound|TimedOut|CrashLoopBackOff|red|NonCompliant"),
        (Failed, "Aborted|PermanentError"),
        (Suspended, "Hibernated|Stopped"),
    ];
    for (health, phases) in cases {
        for (phase, key) in phases.split('|').flat_map(|phase| [(phase, "phase"), (phase, "currentState")]) {
            assert_eq!(health::of(&widget_with(json!({key: phase}))).health(), health, "{key}: {phase}");
        }
    }
}

#[test]
fn other_fields_are_read_too() {
    let cases = [
        (json!("Ready"), Healthy, "good"),
        (json!({"readyToUse": true}), Healthy, "good"),
        (json!({"ready": "1/3"}), Progressing, "not-ready"),
        (json!({"readyToUse": false, "error": {"message": "no space"}}), Degraded, "failure"),
        (
            json!({"phase": "Ready", "lastError": "no space", "history": [{"phase": "Failed"}]}),
            Healthy,
            "good",
        ),
        (json!({"phase": "Ready", "desiredState": "Stopped"}), Healthy, "good"),
        (json!({"phase": "Running", "startedAt": TIME}), Progressing, "no-summary"),
        (json!({"phase": "Failed", "startedAt": TIME}), Failed, "terminal"),
        (json!({"phase": "Running", "replicas": 3, "readyReplicas": 2}), Progressing, "replicas"),
        (json!({"replicas": 3, "readyReplicas": 3}), Healthy, "no-complaint"),
        (json!({"conditions": {"Ready": {"status": "False", "reason": "Failed"}}}), Degraded, "failure"),
        (json!({"message": "could not reach the host"}), Degraded, "message"),
        (json!({"revision": 0, "url": ""}), Progressing, "no-status"),
        (json!({"colour": "blue"}), Unknown, "unreadable"),
        (json!(7), Unknown, "unreadable"),
    ];
    for (status, health, rule) in cases {
        assert_reads(&widget_with(status), health, rule);
    }
    assert_reads(&with(widget(&["Ready=True"]), "/spec/suspend", true), Suspended, "paused-spec");
}

#[test]
fn a_phase_comes_with_its_message() {
    let verdict = health::of(&widget_with(json!({"phase": "Error", "message": "no space"})));
    assert_eq!(verdict.to_string(), "Degraded (Error): no space");
}

#[test]
fn every_parent_and_listener_of_the_gateway_api_counts() {
    let accepted =
        json!({"conditions": conditions(&["Accepted=True", "ResolvedRefs=True", "Conflicted=False"])});
    let broken = json!({"conditions": conditions(&["Accepted=True", "ResolvedRefs=False/BackendNotFound"])});
    assert_reads(&widget_with(json!({"parents": [accepted, accepted]})), Healthy, "good");
    assert_reads(&widget_with(json!({"parents": [accepted, broken]})), Degraded, "failed-part");
    assert_reads(&widget_with(json!({"parents": []})), Progressing, "no-status");
    let gateway = widget(&["Accepted=True", "Programmed=True"]);
    assert_reads(&with(gateway, "/status/listeners", json!([broken])), Degraded, "failed-part");
}

#[test]
fn an_old_generation_proves_neither_success_nor_failure() {
    for list in [&["Ready=True@1"][..], &["Ready=False/Failed@1"], &["Ready=True@1", "Available=True"]] {
        assert_reads(&widget(list), Progressing, "stale-summary");
        assert!(health::of(&widget(list)).is_stale());
    }
    assert_reads(&widget(&["Ready=True", "Degraded=True@1"]), Healthy, "good");
    assert_reads(&widget(&["Ready=True@1", "Synced=False/Error"]), Degraded, "failure");

    let unseen = with(widget(&["Stalled=True@1"]), "/status/observedGeneration", "1");
    assert_reads(&unseen, Progressing, "unobserved");
    assert!(health::of(&unseen).message().ends_with("status is for generation 1, the object is at 2"));
}

#[test]
fn in_a_log_of_conditions_the_newest_holds() {
    let line = |type_, status, second| json!({"type": type_, "status": status, "lastTransitionTime": format!("2030-01-01T00:00:0{second}Z")});
    let log = |lines: Value| widget_with(json!({"conditions": lines}));
    assert_reads(&log(json!([line("Ready", "True", 2), line("Ready", "False", 1)])), Healthy, "good");
    assert_reads(&log(json!([line("Failed", "True", 1), line("Ready", "True", 2)])), Healthy, "good");
    assert_reads(&log(json!([line("Failed", "True", 3), line("Ready", "True", 2)])), Degraded, "failure");
}

#[test]
fn no_status_is_waited_for_unless_the_crd_has_none() {
    let new = widget_with(Value::Null);
    let read = |crd| ObjectView::of(&new).health_with(Some(&kind_info(&crd)));
    assert_eq!(health::of(&new).reason(), Verdict::NO_STATUS);
    assert_eq!(read(widget_crd()).reason(), Verdict::NO_STATUS);
    assert_eq!(read(with(widget_crd(), "/spec/versions/0/subresources", Value::Null)).health(), Healthy);
}

#[test]
fn a_condition_at_the_current_generation_proves_that_the_controller_has_seen_it() {
    let read = |list| {
        let verdict = health::of(&with(widget(list), "/status/observedGeneration", -1));
        (verdict.health(), verdict.is_stale())
    };
    assert_eq!(read(&["Ready=False/BuildFailed", "Reconciling=True/Progressing"]), (Degraded, false));
    assert_eq!(read(&["Stalled=True"]), (Failed, false));
    let waiting = json!({"observedGeneration": 1, "phase": "Ready", "conditions": conditions(&["Ready=False/BaseNotReady"])});
    assert_eq!(health::of(&widget_with(waiting)).reason(), "BaseNotReady");
    assert_eq!(read(&["Ready=True@1", "Reconciling=True"]), (Progressing, false));
    // Neither a part's success nor a summary with no generation shows that this one is done.
    assert_eq!(read(&["ArtifactInStorage=True/Succeeded"]), (Progressing, true));
    assert_eq!(read(&["Paused=False", "Ready=True@0"]), (Progressing, true));
}

#[test]
fn scope_and_polarity_decide_what_a_condition_proves() {
    let cases = [
        (&["SourcesUnhealthy=False"][..], Progressing, "side-condition"),
        (&["abc.example.com/Terminal=True"], Failed, "terminal"),
        (&["ABC.Synced=True", "ABC.Terminal=False"], Healthy, "good"),
        (&["ABC.Synced=False/"], Progressing, "not-ready"),
        (&["Available=True", "Skipped=False", "NoWarnings=False/LimitsDiffer"], Healthy, "good"),
        (&["Available=True", "NoErrors=False/QuotaExceeded"], Degraded, "failure"),
        (&["Available=False/NoMinimum too few replicas", "RollingOut=True"], Progressing, "working"),
        (&["Available=False/NoMinimum CrashLoopBackOff", "RollingOut=True"], Degraded, "failure"),
        (&["Ready=False/IncorrectIssuer", "Issuing=True/IncorrectIssuer"], Progressing, "working"),
        (&["Ready=False/InvalidSpec", "Progressing=True"], Degraded, "failure"),
        (
            &["Available=True", "Progressing=False", "Degraded=False", "DnsManaged=False/Publishing"],
            Healthy,
            "good",
        ),
        (&["Accepted=True", "Programmed=False/NoResources"], Degraded, "failure"),
        (&["Accepted=True", "Programmed=True@1"], Progressing, "stale-summary"),
        (&["Programmed=True", "LooseMode=True/ConfigurationChanged"], Healthy, "good"),
    ];
    for (list, health, rule) in cases {
        assert_reads(&widget(list), health, rule);
    }
}

#[test]
fn pieces_of_built_in_statuses_are_known_under_any_name() {
    let cases = [
        (json!({"main": {"running": {"startedAt": TIME}}}), Healthy, "good"),
        (json!({"main": {"waiting": {"reason": "PodInitializing"}}}), Progressing, "working"),
        (json!({"state": {"terminated": {"exitCode": 137}}}), Degraded, "failure"),
        (json!({"phase": "Ready", "lastState": {"terminated": {"exitCode": 1}}}), Healthy, "good"),
        (json!({"workerCount": 3, "readyWorkers": 2}), Progressing, "replicas"),
        (json!({"desiredShards": 2, "shardsAvailable": 2}), Healthy, "no-complaint"),
        (json!({"sets": [{"replicas": 2, "readyReplicas": 1}]}), Progressing, "replicas"),
        (
            json!({"observedGeneration": 2, "totalAddresses": 9, "availableAddresses": 4}),
            Healthy,
            "no-complaint",
        ),
        (json!({"active": 1, "failed": 1}), Progressing, "copied-status"),
        (json!({"migrationJob": {"succeeded": 1}}), Healthy, "copied-status"),
        (json!({"lastScheduleTime": TIME}), Healthy, "copied-status"),
        (json!({"run": "FAILED"}), Degraded, "failed-part"),
        (json!({"channel": "stable"}), Unknown, "unreadable"),
        (
            json!({"jobStatus": "RUNNING", "startTime": TIME, "cluster": {"state": "ready"}}),
            Progressing,
            "no-summary",
        ),
    ];
    for (status, health, rule) in cases {
        assert_reads(&widget_with(status), health, rule);
    }
}

#[test]
fn replicas_beyond_the_goal_are_unfinished_unless_something_scales_them() {
    let with_spec = |spec, replicas| {
        with(widget_with(json!({"replicas": replicas, "readyReplicas": replicas})), "/spec", spec)
    };
    assert_reads(&with_spec(json!({"replicas": 2}), 4), Progressing, "replicas");
    assert_reads(&with_spec(json!({"replicas": 2, "shards": 2}), 4), Healthy, "no-complaint");
    assert_reads(&with_spec(json!({"replicas": 0}), 0), Healthy, "no-complaint");
}

#[test]
fn a_route_waits_for_each_parent_that_its_spec_still_names() {
    let parent = |name, list| json!({"parentRef": {"name": name}, "conditions": conditions(list)});
    let route = |names: &[&str], second| {
        let references: Vec<_> = names.iter().map(|name| json!({"name": name})).collect();
        let status = json!({"parents": [parent("a", &["Accepted=True"][..]), parent(second, &["Accepted=False/Invalid@1"])]});
        with(widget_with(status), "/spec/parentRefs", references)
    };
    assert_reads(&route(&["a", "b"], "b"), Progressing, "stale-part");
    assert_reads(&route(&["a"], "b"), Healthy, "good");
    assert_reads(&route(&["a"], "a"), Healthy, "good");
}

#[test]
fn an_error_at_the_first_generation_is_never_stale() {
    let read = |generation: i64, seen: i64, reason| {
        let ready = json!({"type": "Ready", "status": "False", "reason": reason});
        let object = widget_with(json!({"observedGeneration": seen, "conditions": [ready]}));
        let verdict = health::of(&with(object, "/metadata/generation", generation));
        (verdict.health(), verdict.is_stale())
    };
    assert_eq!(read(1, -1, "BuildFailed"), (Degraded, false));
    assert_eq!(read(1, 0, "BuildFailed"), (Degraded, false));
    assert_eq!(read(2, -1, "BuildFailed"), (Progressing, true));
    // This may be the CRD's default.
    assert_eq!(read(1, -1, "NoController"), (Progressing, true));
}

#[test]
fn a_kind_that_is_named_for_a_task_is_not_done_while_it_runs() {
    let of_kind = |kind, phase| with(widget_with(json!({"phase": phase})), "/kind", kind);
    assert_reads(&of_kind("DiskBackup", "Running"), Progressing, "no-summary");
    assert_reads(&of_kind("DiskBackup", "Completed"), Healthy, "good");
    assert_reads(&of_kind("DiskBackup", "Error"), Degraded, "failure");
    assert_reads(&of_kind("BackupServer", "Running"), Healthy, "good");
    assert_reads(&of_kind("ScheduledBackup", "Running"), Healthy, "good");
    assert_reads(&with(of_kind("DiskBackup", "Running"), "/spec/schedule", "@daily"), Healthy, "good");
}

#[test]
fn work_under_way_is_told_from_a_fault_and_from_a_lasting_state() {
    let cases = [
        (&["Ready=False/Created"][..], Progressing, "not-ready"),
        (&["Ready=False/AddressInUse"], Degraded, "failure"),
        (&["Ready=False/NotYetReady"], Progressing, "working"),
        (&["Ready=True", "UpToDate=False/SpecChanged"], Progressing, "working"),
        (&["Ready=True", "Executing=True"], Progressing, "working"),
        (&["Ready=True", "Replicating=True"], Healthy, "good"),
        (&["Available=False/NoMinimum", "ScaleUpInProgress=True"], Progressing, "working"),
        (&["Available=False/NoMinimum", "Remediating=True"], Progressing, "working"),
        (&["MirrorHalted=True/SourceMissing"], Degraded, "failed-part"),
        (&["Paused=True/IdleTimeout"], Suspended, "paused"),
    ];
    for (list, health, rule) in cases {
        assert_reads(&widget(list), health, rule);
    }
}

#[test]
fn denying_faults_of_several_parts_is_a_report_only_beside_a_generation() {
    let object = widget(&["SourcesUnhealthy=False", "UnpackFailed=False"]);
    assert_reads(&object, Healthy, "no-complaint");
    assert_reads(&with(object, "/status/observedGeneration", Value::Null), Progressing, "side-condition");
}

#[test]
fn the_phase_of_a_part_counts_beside_ready_unless_it_is_a_record() {
    let beside_ready = |key, entry| with(widget(&["Ready=True"]), key, json!([entry]));
    assert_reads(&beside_ready("/status/zones", json!({"phase": "Pending"})), Progressing, "unfinished-part");
    assert_reads(&beside_ready("/status/peers", json!({"state": "Pending"})), Healthy, "good");
    assert_reads(&beside_ready("/status/phaseTimestamps", json!({"phase": "Pending"})), Healthy, "good");
}

#[test]
fn a_failure_is_found_under_any_key_but_not_in_a_setting() {
    let beside_phase = |key: &str, value| widget_with(json!({"state": "attached", key: value}));
    assert_reads(&beside_phase("redundancy", json!("degraded")), Degraded, "failed-part");
    assert_reads(&beside_phase("problems", json!(["no such output"])), Degraded, "failure");
    for (key, value) in [("fallthrough", "Deny"), ("accessMode", "Blocked"), ("lastProbe", "Failed")] {
        assert_reads(&beside_phase(key, json!(value)), Healthy, "good");
    }
}

#[test]
fn counts_are_held_to_the_goal_that_applies_to_them() {
    let partitioned = json!({"replicas": 3, "updateStrategy": {"partition": 2}});
    let one_updated = widget_with(json!({"replicas": 3, "readyReplicas": 3, "updatedReadyReplicas": 1}));
    assert_reads(&one_updated, Progressing, "replicas");
    assert_reads(&with(one_updated, "/spec", partitioned), Healthy, "no-complaint");
    assert_reads(&widget_with(json!({"size": 3, "readyMembers": 1})), Progressing, "replicas");
    assert_reads(&widget_with(json!({"size": 3, "readyTopics": 1})), Unknown, "unreadable");
}

#[test]
fn a_false_flag_of_a_part_does_not_outweigh_replicas_that_are_all_up() {
    let status = json!({"replicas": 2, "readyReplicas": 2, "backupReady": false});
    assert_reads(&widget_with(status), Healthy, "no-complaint");
    assert_reads(&widget_with(json!({"backupReady": false})), Progressing, "unfinished-part");
}

#[test]
fn the_observed_generation_may_have_another_name() {
    assert_reads(&widget_with(json!({"lastGeneration": 2})), Healthy, "no-complaint");
    assert_reads(&widget_with(json!({"lastGeneration": 1})), Progressing, "unobserved");
}
