//! What the checker demands of code for a card table.

use tollgate_barrier_ir::checker::{BarrierRules, Code, Event, Run, Site, Sweep, Term};
use tollgate_barrier_ir::codegen::ir::Value;
use tollgate_barrier_ir::{Address, Location};

use super::{CARD_SHIFT, DIRTY};

/// A reference that is written into an object has its card dirtied between the same two safepoints.
pub(crate) struct CardRules {
    pub biased_base: Address,
}

/// Whether `event` shows that the compare-exchange of `site` wrote nothing.
pub(crate) fn exchange_failed(code: &Code<'_>, site: &Site, event: Event) -> bool {
    let Event::Equal(compared, false) = event else { return false };
    compared.map(|value| Some(code.term(value)))
        == [site.loaded, site.expected].map(|bits| bits.map(|bits| code.term(bits)))
}

impl CardRules {
    /// The number of the card that `event` dirties, or finds dirty.
    fn card_of(&self, code: &Code<'_>, event: Event) -> Option<Term> {
        let (address, value) = match event {
            Event::Store { address, value } => (address, value),
            Event::Equal([card, value], true) => (code.freshly_loaded_from(card)?, value),
            _ => return None,
        };
        (code.constant(value) == Some(DIRTY.into())).then(|| code.difference(address, code.address(&self.biased_base)))
    }

    /// `stored` is what the site writes, apart from any colour.
    pub fn check_write(&self, code: &Code<'_>, site: &Site, stored: Option<Value>) -> Result<(), &'static str> {
        if !site.writes
            || site.location == Location::Root
            || stored.is_some_and(|bits| code.is_no_object(site.kind, bits))
        {
            return Ok(());
        }
        let card = |address: Term| code.shifted_right(address, CARD_SHIFT);
        let sweeps = |event: Event, first: Term, end: Term| {
            let cards = Sweep { first: card(first), step: 1, end: code.plus(card(code.plus(end, -1)), 1) };
            self.card_of(code, event).and_then(|card| code.sweep(card)) == Some(cards)
        };
        if let Some(end) = site.end {
            let is_marked = code.always_after(site, &|event| sweeps(event, site.slot, end));
            return (is_marked || code.is_fresh(site.inst, site.holder))
                .then_some(())
                .ok_or("a range of references is written without its card marks");
        }
        let covered = if site.location == Location::Field { site.holder } else { site.slot };
        let marks = |event: Event, covered: Term| self.card_of(code, event) == Some(card(covered));
        // A mark that has left a loop is skipped for a null holder, which the store cannot have.
        let is_null =
            |event: Event, covered: Term| matches!(event, Event::Zero(value, true) if code.term(value) == covered);
        let is_marked_ahead = |run: Run| {
            code.always_before(site.inst, "run marked", code.sum(run.first, card(run.end)), &|event, _| {
                let is_empty =
                    matches!(event, Event::Less(bounds, false) if bounds.map(|bound| code.term(bound)) == run.bounds);
                is_empty || sweeps(event, run.first, run.end)
            })
        };
        let is_marked = code.always_after(site, &|event| marks(event, covered) || exchange_failed(code, site, event))
            || code.is_fresh(site.inst, site.holder)
            || code.always_before(site.inst, "card marked", covered, &|event, covered| {
                marks(event, covered) || is_null(event, covered)
            })
            || (site.location == Location::Element && code.runs_around(site).into_iter().any(is_marked_ahead));
        is_marked.then_some(()).ok_or("a reference is stored without its card mark")
    }
}

impl BarrierRules for CardRules {
    fn check(&self, code: &Code<'_>, site: &Site) -> Result<(), &'static str> {
        self.check_write(code, site, site.stored)
    }
}
