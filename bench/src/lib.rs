//! What the benchmarks share: figures beside their targets, and medians. `docs/performance.md` has the method.

use std::{fmt, process::ExitCode};

#[derive(Clone, Copy, Debug)]
pub enum Target {
    AtMost(f64),
    Below(f64),
    AtLeast(f64),
    /// The figure is there to explain another.
    None,
}

impl Target {
    fn is_met_by(self, value: f64) -> bool {
        match self {
            Self::AtMost(limit) => value <= limit,
            Self::Below(limit) => value < limit,
            Self::AtLeast(limit) => value >= limit,
            Self::None => true,
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match self {
            Self::AtMost(limit) => format!("<= {limit}"),
            Self::Below(limit) => format!("<  {limit}"),
            Self::AtLeast(limit) => format!(">= {limit}"),
            Self::None => String::new(),
        })
    }
}

/// Prints each figure as it comes, and remembers whether one missed its target.
#[derive(Default)]
pub struct Scoreboard {
    missed: bool,
}

impl Scoreboard {
    pub fn heading(&self, text: impl fmt::Display) {
        println!("\n{text}");
    }

    /// `detail` is what the figure was computed from.
    pub fn figure(&mut self, name: &str, value: f64, target: Target, detail: impl fmt::Display) {
        let met = target.is_met_by(value);
        self.missed |= !met;
        let verdict = match (target, met) {
            (Target::None, _) => "",
            (_, true) => "ok",
            (_, false) => "MISSED",
        };
        println!("{}", format!("  {name:<44}{value:>7.2}  {target:<8}{verdict:<7}{detail}").trim_end());
    }

    pub fn exit_code(&self) -> ExitCode {
        if self.missed { ExitCode::FAILURE } else { ExitCode::SUCCESS }
    }
}

/// The value that `share` of all lie below, by linear interpolation. NaN, which meets no target, if there are none.
pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut sorted = Vec::from_iter(values);
    sorted.sort_by(f64::total_cmp);
    let Some(last) = sorted.len().checked_sub(1) else { return f64::NAN };
    let place = last as f64 * share;
    let (below, above) = (sorted[place.floor() as usize], sorted[place.ceil() as usize]);
    below + (above - below) * place.fract()
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    quantile(values, 0.5)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_median_ignores_order_and_outliers() {
        assert_eq!([median([90.0, 1.0, 2.0]), median([4.0, 1.0, 90.0, 2.0])], [2.0, 3.0]);
    }

    #[test]
    fn no_measurements_meet_no_target() {
        let targets = [Target::AtMost(1.0), Target::Below(1.0), Target::AtLeast(1.0)];
        assert!(!targets.iter().any(|target| target.is_met_by(median([]))));
    }
}
