//! Checking the slots, a column at a time.

use std::ops::Range;

use super::rules::{Expected, Rules};
use crate::cpu::tuned;
use crate::format::{Directory, Objects, Span};

/// Checks some of the archive's slots, whichever clusters they belong to.
pub(super) fn check(objects: &Objects<'_>, rules: &Rules<'_>, slots: Range<usize>) -> Result<(), String> {
    let entries = &objects.directory.entries;
    let from_first = &entries[entries.partition_point(|entry| entry.slots.end <= slots.start)..];
    for entry in from_first.iter().take_while(|entry| entry.slots.start < slots.end) {
        let (cluster, own) = (objects.cluster(entry), &objects.slots[entry.slots.clone()]);
        let (mut next, end) =
            (slots.start.saturating_sub(entry.slots.start), own.len().min(slots.end - entry.slots.start));
        let (expected, count) = (&rules.by_type[entry.type_index()], cluster.count);
        let fault = |index: usize, what: &str| format!("object {} {what}", entry.first as usize + index);
        let highest = objects.directory.owned(entry.root).end - 1;
        let check = |expected, targets| check_targets(expected, targets, highest, objects.directory);
        if !cluster.ty.shape.is_array() {
            while next < end {
                let (column, first) = (next / count, next % count);
                let targets = &own[next..end.min(next - first + count)];
                check(expected[column], targets).map_err(|(index, what)| fault(first + index, what))?;
                next += targets.len();
            }
            continue;
        }
        check_starts(&cluster, next..end).map_err(|index| fault(index, "has a length that is out of range"))?;
        let first = next.max(count + 1);
        if first < end {
            let element = |index: usize| first - (count + 1) + index;
            let holder = |index| cluster.starts()[1..].partition_point(|&end| end as usize <= element(index));
            check(expected[0], &own[first..end]).map_err(|(index, what)| fault(holder(index), what))?;
        }
    }
    Ok(())
}

/// Checks that no two interned strings share their bytes. Each is hashed, so the file's size would not bound that work.
pub(super) fn check_interned(objects: &Objects<'_>) -> Result<(), String> {
    let interned = objects.directory.entries.iter().filter(|entry| entry.cluster.is_interned);
    let columns: Vec<&[u32]> = interned.flat_map(|entry| objects.cluster(entry).columns()).collect();
    // They rise unless some string shares its bytes, or a root has several types of strings.
    let rises = |texts: &&[u32]| tuned(|_| texts.iter().zip(&texts[1..]).fold(true, |all, (a, b)| all & (a < b)));
    if columns.iter().all(rises) && columns.is_sorted_by(|earlier, later| earlier.last() < later.first()) {
        return Ok(());
    }
    let mut texts = columns.concat();
    texts.sort_unstable();
    match texts.array_windows().find(|[text, next]| text == next) {
        Some([text, _]) => Err(format!("object {text} holds the bytes of two interned strings")),
        None => Ok(()),
    }
}

/// Checks those of the arrays of a cluster whose starts are at `positions`. Gives the position of one that is wrong.
fn check_starts(cluster: &Span<'_>, positions: Range<usize>) -> Result<(), usize> {
    if positions.start >= cluster.count {
        return Ok(());
    }
    let (first, starts) = (positions.start, cluster.part(positions).starts());
    let pairs = || starts.iter().zip(&starts[1..]);
    if tuned(|_| pairs().fold(false, |falls, (start, end)| falls | (start > end))) {
        return Err(first + pairs().take_while(|(start, end)| start <= end).count());
    }
    match cluster.elements() {
        Range { start: 1.., .. } => Err(0),
        Range { end, .. } if end != cluster.entry.cluster.elements as usize => Err(cluster.count - 1),
        _ => Ok(()),
    }
}

/// Gives the position of a reference that is wrong, and why.
fn check_targets(
    expected: Expected,
    targets: &[u32],
    highest: u32,
    directory: &Directory,
) -> Result<(), (usize, &'static str)> {
    let widen = |(least, below_least_object, greatest): (u32, u32, u32), &target: &u32| {
        (least.min(target), below_least_object.min(target.wrapping_sub(1)), greatest.max(target))
    };
    let (least, below_least_object, greatest) = tuned(|_| targets.iter().fold((u32::MAX, u32::MAX, 0), widen));
    // Most columns lead into one cluster, and then their two extremes answer for all.
    let all_between_have = |wanted: u32| {
        let between = &directory.entries[directory.find(below_least_object + 1)..=directory.find(greatest)];
        between.len() <= targets.len() && between.iter().all(|entry| entry.cluster.type_number == wanted)
    };
    let is_in_range = greatest <= highest && (least > 0 || expected.nullable);
    if is_in_range && (greatest == 0 || expected.type_number.is_none_or(all_between_have)) {
        return Ok(());
    }
    let check = |(index, &target)| expected.check(target, highest, directory).map_err(|what| (index, what));
    targets.iter().enumerate().try_for_each(check)
}
