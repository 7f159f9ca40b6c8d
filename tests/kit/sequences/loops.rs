//! Fixed programs for each way in which barriers, bits and context words move, and for each way in which they must not.

use super::coverage::{Coverage, HOISTED};
use super::program::{BIASES, Block, Guard, Link, Number, Route, Step, Turns};
use super::sets::Set;
use super::{chosen_sets, compare};
use crate::front_end::PLAIN;

const DIRECT: Route = Route::Direct { has_size: true };
/// Each has runs of idle and of active phases.
const SEEDS: [u64; 2] = [0x9e37_79b9_7f4a_7c15, 0x0f03_c1e0_783c_0f1f];

pub fn store(link: Link, value: usize) -> Step {
    Step::Link(link, Some(value), PLAIN)
}

/// Stores to a field that no loop follows.
pub fn mark(holder: usize, value: usize) -> Step {
    Step::Link(Link::Weak(holder, DIRECT), Some(value), PLAIN.weak())
}

pub fn advance(to: usize, from: usize) -> Step {
    Step::Follow(to, Link::Next(from, DIRECT), PLAIN, Guard::Needless)
}

/// Runs `step` when the variables lead to each other and all cards are clean, and then has the heap checked.
pub fn on_a_ring(step: Step) -> Step {
    let ring = [(0, 1), (1, 2), (2, 0)].map(|(holder, next)| store(Link::Next(holder, DIRECT), next));
    Step::Group(ring.into_iter().chain([Step::Call, step, Step::Call]).collect())
}

/// Runs `step` on new objects, many times. `hoists` says whether a card mark is to leave its loop.
#[track_caller]
fn check(hoists: bool, step: Step) {
    let objects = [0, 1, 2].map(|to| Step::Construct { to, with: to, polls: false, how: PLAIN.uninitialised() });
    let reads = [0, 1, 2].map(|holder| Step::Peek(Link::Next(holder, DIRECT), 0, PLAIN.no_keep_alive()));
    let steps = objects.into_iter().chain([Step::Mix(1, 0), on_a_ring(step.clone())]).chain(reads).collect();
    let program = [Block { steps, test: 0, targets: [0; 2] }];
    for set in chosen_sets() {
        for shift in set.widths() {
            let mut coverage = Coverage::default();
            let outcome = compare(set, shift, &program, SEEDS, &mut coverage);
            assert!(outcome.is_ok(), "{outcome:?}: {step:?}");
            assert_eq!(coverage.has(HOISTED), hoists && set != Set::None, "under {set:?}: {step:?}");
        }
    }
}

/// Both in a loop of three turns and in one that is cut into strips.
#[track_caller]
fn check_loop(hoists: bool, steps: &[Step]) {
    check(hoists, Step::Repeat(None, steps.into()));
    check(hoists, Step::Repeat(Some(0), steps.into()));
}

fn turns(start: u8, limit: u8) -> Turns {
    Turns { start: Number(start, Some(0)), limit: Number(limit, Some(1)), bias: 0, leaves: None }
}

#[test]
fn a_holder_needs_no_mark_only_if_every_earlier_turn_has_marked_it() {
    let trailing = |leading| [advance(2, 0), mark(1, 0), leading, Step::Move(1, 2), Step::Move(0, 2)];
    check_loop(true, &trailing(mark(2, 0)));
    check_loop(false, &trailing(Step::When(1, vec![mark(2, 0)])));
    check_loop(false, &[mark(0, 1), advance(0, 0)]);
}

#[test]
fn holders_that_take_turns_are_all_marked_first() {
    check_loop(true, &[mark(0, 1), Step::Move(2, 0), Step::Move(0, 1), Step::Move(1, 2)]);
}

#[test]
fn a_holder_may_come_from_either_copy_of_an_earlier_loop() {
    let walk = Step::Repeat(None, vec![mark(0, 1), advance(0, 0)]);
    let stores = [Step::Repeat(None, vec![mark(0, 2)]), Step::Count(turns(0, 3), vec![store(Link::Current(0), 1)])];
    for stores in stores {
        check(true, Step::Group(vec![walk.clone(), Step::Move(2, 0), stores]));
    }
}

#[test]
fn a_list_is_reversed_with_and_without_a_safepoint() {
    let turn = [advance(2, 0), store(Link::Next(0, DIRECT), 1), Step::Move(1, 0), Step::Move(0, 2)];
    check_loop(false, &turn);
    check_loop(false, &[&turn[..], &[Step::Poll]].concat());
    check_loop(false, &[mark(0, 1), Step::Poll]);
}

#[test]
fn loaded_bits_are_stored_only_while_they_are_good() {
    for between in [Step::Mix(0, 1), Step::Poll, Step::Call, Step::When(1, vec![Step::Poll])] {
        check(false, Step::Group(vec![advance(2, 0), between, mark(0, 2), advance(1, 2)]));
    }
    let otherwise = Step::When(1, vec![Step::When(0, vec![Step::Poll]), mark(1, 0)]);
    check(false, Step::Group(vec![advance(2, 0), otherwise, mark(0, 2), advance(1, 2)]));
    let from_root = Step::Follow(2, Link::Root, PLAIN, Guard::Needless);
    check(false, Step::Group(vec![store(Link::Root, 1), Step::Call, from_root, mark(0, 2)]));
}

#[test]
fn one_range_mark_serves_a_run_wherever_its_indexes_lie() {
    for bias in BIASES {
        for turns in [turns(0, 3), turns(1, 1)] {
            check(true, Step::Count(Turns { bias, ..turns }, vec![store(Link::Current(0), 1)]));
        }
    }
}

#[test]
fn no_range_mark_serves_other_elements_or_outlasts_a_safepoint() {
    check(false, Step::Count(turns(0, 1), vec![store(Link::Element(0, Number(2, Some(0)), DIRECT), 1)]));
    check(false, Step::Count(turns(0, 3), vec![store(Link::Current(0), 1), Step::Poll]));
}

#[test]
fn a_reference_that_a_branch_chooses_survives_a_collection() {
    check(false, Step::Group(vec![Step::When(1, vec![Step::Move(0, 1)]), Step::Call, mark(2, 0)]));
}

#[test]
fn an_unrolled_loop_gives_the_values_of_its_last_turn() {
    check_loop(false, &[advance(0, 0)]);
}
