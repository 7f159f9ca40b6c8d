//! A runtime of one's own on Tollgate, under four collectors in turn.

mod arena;
mod front_end;
mod machine;
mod marker;
mod nursery;
mod pairs;
mod thread;

use arena::{Arena, no_barriers};
use machine::run;
use marker::{Marker, snapshot_barriers};
use nursery::{Nursery, card_marks};

const N: u64 = 10_000;
const SUM: u64 = N * (N + 1) / 2;
/// The program allocates 60,001 pairs, and keeps 10,002.
const ALL: usize = 60_001;
const SOME: usize = 25_000;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let sums = [
        ("no collector", run(N, ALL, Arena::default(), no_barriers)?),
        ("moving", run(N, SOME, Nursery::default(), no_barriers)?),
        ("generational", run(N, SOME, Nursery { trusts_cards: true, moved: 0 }, card_marks)?),
        ("concurrent", run(N, SOME, Marker::new(false), snapshot_barriers)?),
    ];
    for (collector, sum) in sums {
        println!("{collector}: {sum}");
        assert_eq!(sum, SUM);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_list_survives_each_collector() {
        main().unwrap();
    }

    #[test]
    fn the_generational_collector_needs_card_marks() {
        let sum = |barriers| run(N, ALL, Nursery { trusts_cards: true, moved: 0 }, barriers).unwrap();
        assert_eq!(sum(card_marks), SUM);
        assert_ne!(sum(no_barriers), SUM);
    }

    #[test]
    fn the_concurrent_collector_needs_the_log() {
        let sum = |is_late, barriers| run(N, SOME, Marker::new(is_late), barriers).unwrap();
        assert_eq!([sum(false, snapshot_barriers), sum(true, snapshot_barriers)], [SUM; 2]);
        assert_ne!(sum(true, no_barriers), SUM);
    }
}
