//! What the checker demands of code for coloured pointers.

use std::collections::HashSet;

use tollgate_barrier_ir::checker::{BarrierRules, Code, Event, Site, Term};
use tollgate_barrier_ir::codegen::ir::{Inst, Opcode, Value};
use tollgate_barrier_ir::{Decorators, Kind, Location, Strength, Stub, Treatment};

use super::STALE_WORD;
use super::heal::Request;
use crate::ThreadContext;
use crate::card::CardRules;

const STALE: i32 = ThreadContext::barrier_word_offset(STALE_WORD);

/// Bits are used, updated or copied only once they are known to be good, and what is stored is coloured and remembered.
pub(super) struct LoadRules {
    pub cards: CardRules,
    pub heal: Stub,
}

/// The bits whose colour `test` tests.
fn tested_by(code: &Code<'_>, test: Value) -> Option<Value> {
    let operands = code.made_by(test, Opcode::Band)?;
    code.derives_from(operands[1], &|mask| code.freshly_loaded_from(mask) == Some(code.in_context(STALE)))
        .then_some(operands[0])
}

fn found_good(code: &Code<'_>, event: Event) -> Option<Value> {
    if let Event::Zero(test, true) = event { tested_by(code, test) } else { None }
}

/// Whether `colour` was read, since the last safepoint, at an address that comes from what `bits` come from.
fn is_colour_of(code: &Code<'_>, colour: Value, bits: Value) -> bool {
    let is_the_object = |value: Value| {
        value == bits
            || (code.constant(value).is_none() && code.derives_from(bits, &|part| code.term(part) == code.term(value)))
    };
    let entry = code.made_by(colour, Opcode::Uload8).filter(|_| code.freshly_loaded_from(colour).is_some());
    entry.is_some_and(|entry| code.derives_from(entry[0], &is_the_object))
}

/// Whether `bits` got their colour since the last safepoint: from the table, or from a load that is checked in its turn.
fn are_coloured(code: &Code<'_>, bits: Value) -> bool {
    let (mut work, mut seen) = (vec![bits], HashSet::new());
    while let Some(bits) = work.pop() {
        if code.constant(bits) == Some(0) || !seen.insert(bits) {
            continue;
        }
        let is_loaded = |site: Site| {
            let Decorators { treatment, strength, .. } = site.decorators;
            let is_healed =
                treatment == Treatment::Normal || (treatment != Treatment::Raw && strength == Strength::Strong);
            !site.writes && site.kind == Kind::Ref && site.location != Location::Root && is_healed
        };
        let merged = code.merged_into(bits);
        let has_colour = merged.is_some()
            || code.made_by(bits, Opcode::Bor).is_some_and(|parts| is_colour_of(code, parts[0], parts[1]))
            || code.site_that_gives(bits).is_some_and(is_loaded);
        if !has_colour || code.outlives_safepoint(bits) {
            return false;
        }
        work.extend(merged.into_iter().flatten());
    }
    true
}

fn nothing_is_stale(code: &Code<'_>, inst: Inst, holder: Term) -> bool {
    code.is_fresh(inst, holder) || code.context_word_is_zero(inst, STALE)
}

impl LoadRules {
    /// What `event` asks of the slow path, if it calls that for the slots from `first` on.
    fn request(&self, code: &Code<'_>, event: Event, first: Term) -> Option<Value> {
        let Event::Call(call) = event else { return None };
        let argument = |index| code.last_stored(call, code.in_context(ThreadContext::stub_word_offset(index)));
        argument(1).filter(|_| code.calls(call, &self.heal) && argument(0).is_some_and(|at| code.term(at) == first))
    }

    /// Whether `event` leaves `slot` good, with its target alive. A peek does neither.
    fn heals(&self, code: &Code<'_>, event: Event, slot: Term) -> bool {
        let Request(peek) = Request::new(Location::Field, false, true, 0);
        let request = self.request(code, event, slot).and_then(|request| code.constant(request));
        request.is_some_and(|request| request as usize & peek == 0)
    }

    /// Whether the slot of `site` is good when it runs.
    fn is_good(&self, code: &Code<'_>, site: &Site) -> bool {
        let makes_good = |event: Event, slot: Term| {
            self.heals(code, event, slot)
                || code.shows_zero_at(event, code.in_context(STALE))
                || found_good(code, event).is_some_and(|bits| code.freshly_loaded_from(bits) == Some(slot))
        };
        nothing_is_stale(code, site.inst, site.holder)
            || code.always_before(site.inst, "healed", site.slot, &makes_good)
    }

    /// Whether all that the copy `site` reads, from `first` on, is good. A test of one slot says nothing of that.
    fn is_source_good(&self, code: &Code<'_>, site: &Site, (holder, first): (Term, Term)) -> bool {
        let bytes = site.bytes.expect("a copy has a length");
        let slot_bytes = code.environment.slot_bytes(site.kind, site.location);
        let shifted_count = (1..(1 << Request::COUNT_SHIFT) / slot_bytes).fold(bytes, |sum, _| code.sum(sum, bytes));
        let makes_good = |event: Event, _| {
            let parts = self.request(code, event, first).and_then(|request| code.made_by(request, Opcode::Bor));
            parts.is_some_and(|parts| code.term(parts[1]) == shifted_count)
                || code.shows_zero_at(event, code.in_context(STALE))
        };
        nothing_is_stale(code, site.inst, holder)
            || code.always_before(site.inst, "range healed", code.sum(first, bytes), &makes_good)
    }

    fn is_load_checked(&self, code: &Code<'_>, site: &Site, bits: Value) -> bool {
        let result = |inst: Inst| code.func.dfg.inst_results(inst).first().copied();
        let is_colour_test = |inst: Inst| result(inst).is_some_and(|test| tested_by(code, test) == Some(bits));
        if !code.users(bits).iter().any(|&user| is_colour_test(user)) {
            return self.is_good(code, site);
        }
        let tag_mask = code.environment.tagging.map(|tagging| tagging.mask as i64);
        let is_tag_test = |inst: Inst| {
            code.opcode(inst) == Opcode::Band
                && tag_mask.is_some_and(|mask| code.constant(code.operands(inst)[1]) == Some(mask))
        };
        let is_good = |event: Event, bits: Term| found_good(code, event).is_some_and(|good| code.term(good) == bits);
        let may_peek = site.decorators.treatment == Treatment::NoKeepAlive;
        let is_settled = |event| is_good(event, code.term(bits)) || self.heals(code, event, site.slot);
        (may_peek || code.always_after(site, &is_settled))
            && code.users(bits).iter().all(|&user| {
                is_colour_test(user) || is_tag_test(user) || code.always_before(user, "good", code.term(bits), &is_good)
            })
    }
}

impl BarrierRules for LoadRules {
    fn check(&self, code: &Code<'_>, site: &Site) -> Result<(), &'static str> {
        let require = |holds: bool, rule| holds.then_some(()).ok_or(rule);
        if site.location == Location::Root && site.decorators.strength == Strength::Strong {
            return Ok(());
        }
        if let Some(bits) = site.loaded.filter(|_| !site.writes) {
            return require(self.is_load_checked(code, site, bits), "a reference is used without a test of its colour");
        }
        if site.is_atomic && !site.decorators.weak_exchange {
            require(self.is_good(code, site), "an atomic update may meet a stale colour")?;
        }
        if let Some(source) = site.source {
            require(self.is_source_good(code, site, source), "stale references may be copied")?;
        }
        require(site.stored.is_none_or(|bits| are_coloured(code, bits)), "a reference is stored without its colour")?;
        let plain = site.stored.and_then(|bits| code.made_by(bits, Opcode::Bor)).map(|parts| parts[1]);
        self.cards.check_write(code, site, plain.or(site.stored))
    }
}
