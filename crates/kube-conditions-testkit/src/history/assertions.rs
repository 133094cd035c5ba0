use super::{History, ObjectVersion};

/// What is wrong with one object's history, and the version that shows it.
type Complaint = (String, Option<usize>);

impl History {
    /// Asserts that a condition's [transitions](Self::transitions) were exactly these.
    #[track_caller]
    pub fn assert_went(&self, type_: &str, expected: &[&str]) {
        self.assert_each(|object| {
            let actual = object.transitions(type_);
            let (went, should) = (actual.join(", "), expected.join(", "));
            (actual != expected).then(|| (format!("{type_} went [{went}], not [{should}]"), None))
        });
    }

    /// Asserts that no object's `status` [changed](Self::status_writes) more than `limit` times.
    #[track_caller]
    pub fn assert_status_written_at_most(&self, limit: usize) {
        self.assert_each(|object| {
            let writes = object.status_writes();
            (writes > limit)
                .then(|| (format!("status was written {writes} times, not at most {limit}"), None))
        });
    }

    /// Asserts that `holds` is true of every version. `what` completes "expected always: …".
    #[track_caller]
    pub fn assert_always(&self, what: &str, mut holds: impl FnMut(&ObjectVersion) -> bool) {
        self.assert_none(&format!("expected always: {what}"), |version| !holds(version));
    }

    /// Asserts that `holds` is true of no version. `what` completes "expected never: …".
    #[track_caller]
    pub fn assert_never(&self, what: &str, holds: impl FnMut(&ObjectVersion) -> bool) {
        self.assert_none(&format!("expected never: {what}"), holds);
    }

    #[track_caller]
    fn assert_none(&self, complaint: &str, mut offends: impl FnMut(&ObjectVersion) -> bool) {
        self.assert_each(|object| {
            Some((complaint.into(), Some(object.versions.iter().position(&mut offends)?)))
        });
    }

    #[track_caller]
    pub(crate) fn assert_each(&self, mut judge: impl FnMut(&Self) -> Option<Complaint>) {
        assert!(!self.versions.is_empty(), "the history is empty: check the object's name and namespace");
        for object in self.objects() {
            if let Some((mut text, marked)) = judge(&object) {
                text.push('\n');
                let _ = object.print_object(&mut text, marked);
                panic!("{text}{}", self.gaps.join("\n"));
            }
        }
        assert!(
            self.gaps.is_empty(),
            "the history is incomplete, and proves nothing: {}",
            self.gaps.join("; ")
        );
    }
}
