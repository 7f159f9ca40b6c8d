//! What the checker demands of code for coloured pointers.

use tollgate_barrier_ir::checker::{BarrierRules, Code, Event, Site, Term};
use tollgate_barrier_ir::codegen::ir::{Inst, Opcode, Value};
use tollgate_barrier_ir::{Location, Strength, Stub};

use super::STALE_WORD;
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

impl LoadRules {
    /// Whether the slots from `first` on hold nothing stale when `inst` runs.
    fn are_good(&self, code: &Code<'_>, inst: Inst, holder: Term, first: Term) -> bool {
        let is_healed = |event: Event, slot: Term| match event {
            Event::Call(call) => {
                let asked = code.last_stored(call, code.in_context(ThreadContext::stub_word_offset(0)));
                code.calls(call, &self.heal) && asked.is_some_and(|address| code.term(address) == slot)
            }
            _ => {
                code.shows_zero_at(event, code.in_context(STALE))
                    || found_good(code, event).is_some_and(|bits| code.freshly_loaded_from(bits) == Some(slot))
            }
        };
        code.is_fresh(inst, holder)
            || code.context_word_is_zero(inst, STALE)
            || code.always_before(inst, "healed", first, &is_healed)
    }

    fn is_load_checked(&self, code: &Code<'_>, site: &Site, bits: Value) -> bool {
        let result = |inst: Inst| code.func.dfg.inst_results(inst).first().copied();
        let is_colour_test = |inst: Inst| result(inst).is_some_and(|test| tested_by(code, test) == Some(bits));
        if !code.users(bits).iter().any(|&user| is_colour_test(user)) {
            return self.are_good(code, site.inst, site.holder, site.slot);
        }
        let tag_mask = code.environment.tagging.map(|tagging| tagging.mask as i64);
        let is_tag_test = |inst: Inst| {
            code.opcode(inst) == Opcode::Band
                && tag_mask.is_some_and(|mask| code.constant(code.operands(inst)[1]) == Some(mask))
        };
        let is_good = |event: Event, bits: Term| found_good(code, event).is_some_and(|good| code.term(good) == bits);
        code.users(bits).iter().all(|&user| {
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
            require(
                self.are_good(code, site.inst, site.holder, site.slot),
                "an atomic update may meet a stale colour",
            )?;
        }
        if let Some((holder, first)) = site.source {
            require(self.are_good(code, site.inst, holder, first), "stale references may be copied")?;
        }
        let coloured = site.stored.and_then(|bits| code.made_by(bits, Opcode::Bor));
        let plain = coloured.filter(|parts| code.made_by(parts[0], Opcode::Uload8).is_some()).map(|parts| parts[1]);
        let is_null = site.stored.is_none_or(|bits| code.constant(bits) == Some(0));
        require(plain.is_some() || is_null, "a reference is stored without its colour")?;
        self.cards.check_write(code, site, plain.or(site.stored))
    }
}
