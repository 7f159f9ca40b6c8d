mod copies;
mod matrix;
mod sabotage;

use std::sync::Barrier;

use super::*;

#[test]
fn the_ring_is_walked_while_it_moves() {
    let right = Outcome { surprises: 0, counted: 10_070, cycles: 100, is_closed: true };
    assert_eq!(run(10_070, |set| set).unwrap(), right);
}

#[test]
fn two_threads_race_with_each_other_and_with_the_collector() {
    const NODES: u64 = 50_000;
    let (heap, start) = (Heap::with_ring(NODES as usize), Barrier::new(3));
    let walk = Function::new(&heap, |set| set, [Kind::Ref, Kind::I64], walk).unwrap();
    let walker = || {
        start.wait();
        // SAFETY: the function takes a node and a number, and no poll takes its slow path.
        assert_eq!(unsafe { walk.call(&Thread::new(&heap), [heap.node(0), 2 * NODES]) }, 0);
    };
    std::thread::scope(|scope| {
        scope.spawn(walker);
        scope.spawn(walker);
        start.wait();
        (0..heap.length).for_each(|index| heap.update(index, PREVIOUS));
    });
    assert_eq!(heap.total(), 4 * NODES);
}

#[test]
fn the_tutorial_quotes_this_code() {
    let lines = |text: &str| text.lines().map(|line| format!("\n{}", line.trim())).collect::<String>() + "\n";
    let (set, twin) = (include_str!("../barriers.rs"), include_str!("../twin.rs"));
    let code =
        [set, twin, include_str!("../rules.rs"), include_str!("../jit.rs"), include_str!("matrix.rs")].map(lines);
    let snippets = include_str!("../../../docs/tutorial.md").split("```rust,ignore\n").skip(1);
    let snippets: Vec<_> = snippets.map(|rest| rest.split_once("```").unwrap().0).collect();
    assert!(!snippets.is_empty());
    for snippet in snippets {
        assert!(code.iter().any(|file| file.contains(&lines(snippet))), "this is not in the example:\n{snippet}");
    }
    assert!(set.lines().count() + twin.lines().count() < 150, "the tutorial promises under 150 lines");
}
