//! Sets of byte ranges, which is how every search here reports its finds.

use std::ops::Range;

pub(super) type Ranges = Vec<Range<usize>>;

/// Adds `range`, as part of the last one if they touch. A text that matches everywhere then takes one entry.
pub(super) fn push(ranges: &mut Ranges, range: Range<usize>) {
    match ranges.last_mut() {
        Some(last) if touch(last, &range) => *last = union(last, &range),
        _ => ranges.push(range),
    }
}

/// Sorts `ranges`, and joins those that touch.
pub(super) fn merge(ranges: &mut Ranges) {
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let joins = touch(last, next);
        if joins {
            *last = union(last, next);
        }
        joins
    });
}

pub(super) fn union(a: &Range<usize>, b: &Range<usize>) -> Range<usize> {
    a.start.min(b.start)..a.end.max(b.end)
}

fn touch(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start <= b.end && b.start <= a.end
}
