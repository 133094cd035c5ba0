//! The words in which controllers describe their objects. This file is data, and names no group or kind.
//!
//! Words are separated by white space, and `-` joins two that only mean something together. Such a pair
//! also matches when it is written as one word.

/// The plainest words of failure, which count even where the status is not False.
pub(super) const ERROR: &str = "
    fail fails failed failing failure failures error errors errored erroring erroneous err exception panic
    problems
";

/// Something went wrong, in other words.
pub(super) const FAILURE: &str = "
    degraded degrading degradation impaired broken crash crashed crashing crashloop crashloopbackoff backoff
    back-off fault faults faulted faulty bad wrong malformed corrupt corrupted corruption misconfigured
    misconfiguration incorrect illegal incompatible inconsistent insufficient inaccessible inoperable denied
    deny forbidden rejected rejection refused declined revoked disallowed prohibited timeout timeouts
    timed-out expired exceeded exceeds exhausted overloaded throttled oom oomkilled killed evicted lost
    missing absent orphaned dangling conflict conflicts conflicted conflicting mismatch mismatched collision
    duplicate duplicated violation violations violated unable cannot could-not couldn offline down outage
    dead red critical severe problem trouble stuck hung disconnected abnormal rolled-back reverted
    unrecognized unexpected unschedulable unsatisfiable unresolvable unresponsive unstable unusable
    nonexistent invalid alarm alerting pressure interrupted disrupted already-exists fallback inadmissible
    overdue starved breached quarantined deadlock locked-out unknown-host too-many too-long too-large
    too-few not-enough damaged defunct ill sick blocked not-properly improper improperly terminated
    action-required ineffective of-memory of-capacity of-space no-capacity attention intervention
    limit-reached recoverable
";

/// It went wrong, and will stay so.
pub(super) const FATAL: &str = "
    stalled terminal fatal permanent permanently unrecoverable irrecoverable abort aborted canceled cancelled
    abandoned gave-up
";

/// Worth a look, and no failure by itself.
pub(super) const CAUTION: &str = "
    warning warnings warn deprecated deprecation drift drifted inconclusive insecure
";

/// Good, and the lack of it is a failure: `NotFound`, `Unhealthy`.
pub(super) const REQUIRED: &str = "
    valid found exist exists accepted admitted allowed permitted authorized authorised authenticated
    supported compliant compatible reachable resolved healthy successful successfully matching match matches
    verified licensed schedulable satisfied pass passed passing usable
";

/// Good, and the lack of it may be only a matter of time: `NotReady`, `Unavailable`.
pub(super) const GOOD: &str = "
    ready readiness available availability succeeded success succeed succeeds complete completed done
    finished ok okay good green normal nominal fine well active online alive live operational functional
    stable steady established bound current latest to-date uptodate in-sync synchronised serving working
    watching listening protected connected consistent converged enforced effective idle standby met
    fulfilled granted approved programmed signed sent built in-use is-up responsive sufficient enough
    quorum settled rolled-out backed-up replicating
";

/// Something good is denied, beside the forms with `un`, `not` and `non`.
pub(super) const UNMET: &str = "inactive incomplete";

/// Up, which for a job means not done.
pub(super) const RUNNING: &str = "running started";

/// Not finished, whatever else the phrase says: `WaitingForReady`.
pub(super) const WAITING: &str = "
    pending waiting wait waits awaiting await progressing ongoing underway queued enqueued requeued requeue
    requested submitted retrying retry yet outdated stale behind of-date of-sync outofsync outofdate needs
    needed transitioning busy in-flight deferred postponed in-progress approval-required requires-approval
    yellow amber partial partially being not-yet
";

/// A step on the way: no complaint, and not yet the end.
pub(super) const INTERIM: &str = "
    initialized initialised initiated scheduled assigned planned acknowledged received launched registered
";

/// Verbs of work. Their `-ing` form is work under way, and their `-ed` form is work done.
pub(super) const VERBS: &str = "
    activate add adopt allocate analyze apply archive associate attach bind boot bootstrap build calculate
    change check claim clean clone compile configure converge copy create deliver deploy discover distribute
    download drain elect enable enrol evaluate expand export expose fetch finalize generate handle import
    index ingest initialize initialise initiate inject install instantiate issue join launch load maintain
    merge migrate modify mount move patch plan populate prepare process promote propagate provision publish
    pull push rebalance reboot rebuild reconcile reconfigure recover recreate redeploy refresh register
    release reload remediate render renew repair replace replicate reserve resize resolve restart restore resume
    rotate save scale scan schedule seal stage start store submit switch sync synchronize terminate test
    transfer unpack unseal update upgrade upload validate verify warm approve assign authenticate cache
    connect convert decrypt detach encrypt execute inspect link notify observe open order package probe
    program rebase resync retrieve review send sign transition trigger write
";

/// Stopped on purpose.
pub(super) const PAUSED: &str = "
    paused pause pausing suspended suspend suspending hibernated hibernating hibernate hibernation stopped
    halted frozen sleeping asleep dormant on-hold shut-down powered-off
";

/// On its way out.
pub(super) const LEAVING: &str = "
    deleting terminating destroying removing uninstalling deprovisioning decommissioning stopping
    shutting-down tearing-down deleted
";

/// Nothing was due, so a False beside it is no complaint.
pub(super) const EXCUSED: &str = "
    disabled skipped ignored unmanaged unused optional as-expected not-required not-needed not-applicable
    not-enabled not-requested not-configured no-change no-changes unchanged noop nothing error-free
    awaiting-next
";

/// Pairs that mean less than one of their words would alone.
pub(super) const NEUTRAL: &str = "
    scale-down scaled-down scale-up set-up cool-down step-down new-replica dry-run replica-set
";

/// Work under way, beside the forms of [`VERBS`].
pub(super) const WORKING: &str = "
    scaling-down scaling-up setting-up starting-up backing-up spinning-up warming-up progress new initial
    init rolling rollout changed startup switchover failover maintenance failing-over rolling-back
    rolling-out running-reconciliation
";

/// Condition types that report the last attempt, so that False is a failure unless it says otherwise.
pub(super) const OUTCOME: &str = "synced synchronized synchronised reconciled applied succeeded success";

/// Words of a key whose value is a record of the past, and says nothing of the present.
pub(super) const PAST: &str =
    "last previous prev old history histories past recent events initial timestamps transitions";

/// Words of something that isn't there, or not enough of it, which work under way may be about to make.
pub(super) const ABSENCE: &str =
    "found exist exists missing absent nonexistent notfound insufficient enough not-enough too-few";

/// Words of a key whose value is a wish, and no observation.
pub(super) const WISH: &str = "desired target expected wanted next";

/// Nouns of work, beside [`VERBS`] themselves. They name a step, and say nothing of how it went.
pub(super) const ACTIVITY: &str = "
    creation deployment initialization installation migration preparation promotion reconciliation recovery
    registration rotation synchronization validation verification
";

/// Phases that are good on their own, though the word may mean anything in a longer phrase.
pub(super) const GOOD_ALONE: [&str; 6] = ["true", "up", "open", "present", "managed", "registered"];

/// Phases that are a failure on their own.
pub(super) const FAILURE_ALONE: [&str; 4] = ["false", "ko", "nok", "unavailable"];

/// Words that turn the next meaningful one round.
pub(super) const NEGATION: &str = "not no non never without none isn doesn didn hasn";

/// Condition types, and keys of flags, that speak for the whole object.
pub(super) const OVERALL: &str = "ready succeeded";

/// Condition types that sum up the kinds which have no `Ready`.
pub(super) const SUMMARY_TYPES: [&str; 2] = ["Available", "Programmed"];

/// Words that say nothing of which part a condition is about. A type made of these, and of words with a
/// meaning above, is about the whole object: `ReconcileError`, but not `BackupError`.
pub(super) const GENERAL: &str = "
    is has all last overall resource resources object status state condition reconcile reconciliation
    reconciler sync synchronization spec configuration config validation operation async in to apply install
    installation deploy deployment update upgrade create creation provision health cluster controller
    operator phase current replica replicas pods occurred detected fully use app application service result
    outcome stage message msg reason description details detail cause text info up scale scale-up scale-down
";

/// The last word of a key that holds a phase.
pub(super) const PHASE_KEYS: &str = "phase state status health result outcome stage";

/// The last word of a key whose value is a name or a setting, even if it is `stable` or `active`.
pub(super) const SETTING_KEYS: &str =
    "name type kind version revision tag channel image branch ref mode policy strategy role class tier id";

/// Keys of `spec` that pause an object when true.
pub(super) const PAUSE_KEYS: [&str; 7] =
    ["suspend", "suspended", "pause", "paused", "stopped", "hibernate", "pauseReconciliation"];

/// Keys beside a phase that explain it, the best first.
pub(super) const MESSAGE_KEYS: [&str; 7] =
    ["message", "statusMessage", "errorMessage", "failureMessage", "error", "description", "reason"];

/// Keys that only something that runs to completion has.
pub(super) const RUN_KEYS: [&str; 9] = [
    "startedAt",
    "startTime",
    "startTimestamp",
    "finishedAt",
    "finishTime",
    "completedAt",
    "completionTime",
    "completionTimestamp",
    "endTime",
];

/// Nouns for a piece of work that ends. A kind whose name ends in one isn't done while it runs.
pub(super) const TASK_NOUNS: [&str; 6] = ["Run", "Backup", "Restore", "Migration", "Promotion", "Build"];

/// Keys of `status` that count what is up.
pub(super) const READY_COUNT_KEYS: [&str; 10] = [
    "succeeded",
    "readyReplicas",
    "availableReplicas",
    "numberReady",
    "numberAvailable",
    "readyInstances",
    "readyNodes",
    "availableNodes",
    "currentHealthy",
    "ready",
];

/// Keys of `status` that count what runs the current spec.
pub(super) const UPDATED_COUNT_KEYS: [&str; 3] =
    ["updatedReplicas", "updatedReadyReplicas", "updatedNumberScheduled"];

/// Keys of `spec` or `status` that give the goal of those counts, the best first.
pub(super) const GOAL_KEYS: [&str; 6] = ["replicas", "completions", "instances", "size", "count", "total"];

/// Words that make a key the count of things that are well, as in `readyPods` and `membersHealthy`.
pub(super) const READY_WORDS: &str = "ready healthy updated";

/// Words that make a key the count of things that are there, which may rightly be fewer than all.
pub(super) const PRESENT_WORDS: &str = "available running current";

/// Words of a key that counts all things of its noun, as the bare noun does.
pub(super) const TOTAL_WORDS: &str = "total matched count number num of";

/// Things of which all that exist should be up.
pub(super) const REPLICA_NOUNS: [&str; 6] = ["replica", "pod", "node", "instance", "member", "worker"];

/// The last word of a key whose number counts nothing.
pub(super) const NOT_COUNTS: [&str; 6] = ["revision", "generation", "version", "port", "index", "step"];

/// Pieces of a key of `spec` that lets the number of replicas exceed `spec.replicas`.
pub(super) const SCALING_KEYS: [&str; 4] = ["shard", "scal", "max", "hpa"];

/// Other names for `status.observedGeneration`.
pub(super) const GENERATION_KEYS: [&str; 5] = [
    "lastObservedGeneration",
    "lastEvaluatedGeneration",
    "lastAttemptedGeneration",
    "lastSeenGeneration",
    "lastGeneration",
];
