//! SATB: the cards, and during marking a log of what strong slots lose and weak ones give.

use tollgate_backends::Linker;
use tollgate_backends::card::CardBarriers;
use tollgate_backends::host::HostBarrierSet;
use tollgate_backends::ir::{BarrierSet, Kind, Strength, Treatment};
use tollgate_backends::satb::{HostSatbBarriers, SatbBarriers};
use tollgate_matrix::{Case, Effects, Heap, LOG_ENTRIES, NAN_BOXING, Subject, Trace, flush_log};

use super::card::{dirty_cards, host_cards};

pub struct Satb;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Idle,
    Marking,
    /// The next entry fills the log.
    MarkingWithFullLog,
}

/// The addresses that a marker must hear of.
pub fn snapshot_log(case: &Case, trace: &Trace) -> Vec<u64> {
    let Case { how, kind, .. } = *case;
    let is_in_snapshot = how.strength == Strength::Strong || how.strength == Strength::Unknown;
    let keeps_alive = how.strength != Strength::Strong && how.treatment == Treatment::Normal;
    let given = trace.reads.iter().copied().filter(|_| keeps_alive);
    let lost = trace.writes.iter().filter_map(|write| write.old).filter(|_| is_in_snapshot);
    let address = |word: u64| if kind == Kind::Ref { Some(word) } else { NAN_BOXING.address(word) };
    given.chain(lost).filter_map(address).filter(|&address| address != 0).collect()
}

// SAFETY: the set touches only the mock heap and what this file owns.
unsafe impl Subject for Satb {
    type Phase = Phase;
    const PHASES: &'static [Phase] = &[Phase::Idle, Phase::Marking, Phase::MarkingWithFullLog];

    fn barriers(heap: &Heap, linker: &mut dyn Linker) -> impl BarrierSet + 'static {
        let cards = CardBarriers::new(linker, heap.card_table());
        SatbBarriers::new(linker, cards, flush_log).unwrap()
    }

    fn twin(heap: &Heap) -> impl HostBarrierSet {
        HostSatbBarriers { cards: host_cards(heap), tagging: Some(NAN_BOXING), flush: flush_log }
    }

    fn enter(heap: &Heap, phase: Phase) {
        match phase {
            Phase::Idle => {}
            Phase::Marking => heap.open_log(LOG_ENTRIES),
            Phase::MarkingWithFullLog => heap.open_log(1),
        }
    }

    fn effects(phase: Phase, case: &Case, trace: &Trace) -> Effects {
        let log = if phase == Phase::Idle { Vec::new() } else { snapshot_log(case, trace) };
        Effects { cards: dirty_cards(case, trace), log }
    }
}
