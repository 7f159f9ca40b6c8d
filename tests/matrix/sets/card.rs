//! The card table: a write dirties the card of its element, or of the start of its holder.

use std::collections::BTreeSet;

use tollgate_backends::Linker;
use tollgate_backends::card::{CardBarriers, HostCardBarriers};
use tollgate_backends::host::HostBarrierSet;
use tollgate_backends::ir::{BarrierSet, Location};
use tollgate_matrix::{Case, Effects, Heap, Subject, Trace};

pub struct Card<const CONDITIONAL: bool>;

pub fn host_cards(heap: &Heap) -> HostCardBarriers {
    HostCardBarriers { encoding: heap.width.encoding(), cards: heap.card_table() }
}

pub fn dirty_cards(case: &Case, trace: &Trace) -> BTreeSet<usize> {
    let addresses = trace.writes.iter().filter_map(|write| match case.location {
        _ if trace.proved_null || trace.proved_fresh => None,
        Location::Root => None,
        Location::Field => Some(write.holder),
        Location::Element => Some(write.address),
    });
    addresses.map(|address| address / 512).collect()
}

// SAFETY: the set touches only the mock heap and what this file owns.
unsafe impl<const CONDITIONAL: bool> Subject for Card<CONDITIONAL> {
    type Phase = ();
    const PHASES: &'static [()] = &[()];

    fn barriers(heap: &Heap, linker: &mut dyn Linker) -> impl BarrierSet + 'static {
        CardBarriers { conditional: CONDITIONAL, ..CardBarriers::new(linker, heap.card_table()) }
    }

    fn twin(heap: &Heap) -> impl HostBarrierSet {
        host_cards(heap)
    }

    fn effects((): (), case: &Case, trace: &Trace) -> Effects {
        Effects { cards: dirty_cards(case, trace), log: Vec::new() }
    }
}
