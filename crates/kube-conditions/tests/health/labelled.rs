//! Labelled objects, and the scoring of health against their labels. The example `health-score` shares it.

use std::fmt;

use kube_conditions::health::{Health, ObjectView};
use serde::Deserialize;
use serde_json::value::RawValue;

/// One line of a file of labelled objects. The object stays text, since the spelling of numbers matters.
#[derive(Deserialize)]
pub(crate) struct Row<'a> {
    pub(crate) id: String,
    pub(crate) kstatus: &'a str,
    pub(crate) argocd: Option<&'a str>,
    #[serde(borrow)]
    pub(crate) object: &'a RawValue,
}

pub(crate) fn rows(text: &str) -> Vec<Row<'_>> {
    text.lines().map(|line| serde_json::from_str(line).expect("a labelled object")).collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Well,
    Unfinished,
    Unwell,
}

impl Class {
    /// `Suspended` and `Unknown` are in no class, so they agree with no label.
    pub(crate) fn of(health: Health) -> Option<Self> {
        match health {
            Health::Healthy => Some(Self::Well),
            Health::Progressing | Health::Terminating => Some(Self::Unfinished),
            Health::Degraded | Health::Failed => Some(Self::Unwell),
            _ => None,
        }
    }
}

impl Row<'_> {
    pub(crate) fn view(&self) -> ObjectView<'_> {
        ObjectView::parse(self.object.get()).expect("a JSON object")
    }

    /// The class of the label, if the row is one that is scored.
    pub(crate) fn label(&self) -> Option<Class> {
        match self.argocd? {
            "Healthy" => Some(Class::Well),
            "Progressing" => Some(Class::Unfinished),
            "Degraded" => Some(Class::Unwell),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Share {
    count: u32,
    of: u32,
}

impl Share {
    fn add(&mut self, counts: bool) {
        self.count += u32::from(counts);
        self.of += 1;
    }

    pub(crate) fn percent(self) -> f64 {
        100.0 * f64::from(self.count) / f64::from(self.of)
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{:.1}% ({}/{})", self.percent(), self.count, self.of))
    }
}

#[derive(Default)]
pub(crate) struct Score {
    pub(crate) agreement: Share,
    /// Unwell or unfinished objects that are read as healthy.
    pub(crate) false_green: Share,
    /// Healthy objects that are read otherwise.
    pub(crate) false_alarm: Share,
}

impl Score {
    pub(crate) fn of<'a>(
        rows: impl Iterator<Item = &'a Row<'a>>,
        read: impl Fn(&Row<'_>) -> Option<Class>,
    ) -> Self {
        let mut score = Self::default();
        for (label, reading) in rows.filter_map(|row| Some((row.label()?, read(row)))) {
            score.agreement.add(reading == Some(label));
            match label {
                Class::Well => score.false_alarm.add(reading != Some(Class::Well)),
                _ => score.false_green.add(reading == Some(Class::Well)),
            }
        }
        score
    }
}

pub(crate) fn by_health(row: &Row<'_>) -> Option<Class> {
    Class::of(row.view().health().health())
}
