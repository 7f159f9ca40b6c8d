//! What the checker demands of code for MMTk.

#[cfg(test)]
mod tests;

use tollgate_backends::ThreadContext;
use tollgate_backends::ir::checker::{BarrierRules, Code, Event, Site, Term};
use tollgate_backends::ir::codegen::ir::{Inst, Opcode, Value};
use tollgate_backends::ir::{Location, Strength, Stub, Treatment};

use crate::Flavour;
use crate::emit::Barriers;

/// The holder of a reference that is written is found to be logged, or is logged, between the same two safepoints.
/// Under SATB that comes first, and what a weak load gives goes to MMTk too.
pub(crate) struct Rules(pub Barriers);

/// What `call` passes, if it is a call of `stub`.
fn passed_to(code: &Code<'_>, call: Inst, stub: &Stub) -> Option<Value> {
    code.last_stored(call, code.in_context(ThreadContext::stub_word_offset(0))).filter(|_| code.calls(call, stub))
}

/// The `x` of a `value` that is `x & mask`.
fn masked(code: &Code<'_>, value: Value, mask: i64) -> Option<Value> {
    let operands = code.made_by(value, Opcode::Band)?;
    (code.constant(operands[1]) == Some(mask)).then_some(operands[0])
}

impl Rules {
    /// Whether `value` is the unlog bit of `holder`, as read since the last safepoint.
    fn is_unlog_bit(&self, code: &Code<'_>, value: Value, holder: Term) -> bool {
        let Some(shifted) = masked(code, value, 1).and_then(|bits| code.made_by(bits, Opcode::Ushr)) else {
            return false;
        };
        let byte = code.sum(code.address(&self.0.table), code.shifted_right(holder, self.0.granule_shift + 3));
        let granule = code.shifted_right(holder, self.0.granule_shift);
        code.freshly_loaded_from(shifted[0]) == Some(byte)
            && masked(code, shifted[1], 7).is_some_and(|position| code.term(position) == granule)
    }

    fn shows_logged(&self, code: &Code<'_>, event: Event, holder: Term) -> bool {
        match event {
            // A barrier that has left a loop is skipped for a null holder, which the store cannot have.
            Event::Zero(value, true) => code.term(value) == holder || self.is_unlog_bit(code, value, holder),
            Event::Call(call) => passed_to(code, call, &self.0.log).is_some_and(|object| code.term(object) == holder),
            _ => false,
        }
    }

    fn check_write(&self, code: &Code<'_>, site: &Site) -> Result<(), &'static str> {
        let logs = |event, holder| self.shows_logged(code, event, holder);
        let is_settled =
            || code.is_fresh(site.inst, site.holder) || code.always_before(site.inst, "logged", site.holder, &logs);
        match self.0.flavour {
            Flavour::Object => (site.stored.is_some_and(|bits| code.is_no_object(site.kind, bits))
                || code.always_after(site, &|event| logs(event, site.holder))
                || is_settled())
            .then_some(())
            .ok_or("a reference is stored, and its holder is not logged"),
            Flavour::Satb => (site.decorators.uninitialised || is_settled())
                .then_some(())
                .ok_or("a reference is overwritten before its holder is logged"),
        }
    }

    fn check_weak_load(&self, code: &Code<'_>, site: &Site) -> Result<(), &'static str> {
        let is_result = |value: Value| code.derives_from(value, &|value| Some(value) == site.loaded);
        let settles = |event| match event {
            Event::Zero(value, true) => is_result(value),
            Event::Call(call) => passed_to(code, call, &self.0.keep_alive).is_some_and(is_result),
            _ => false,
        };
        code.always_after(site, &settles).then_some(()).ok_or("a weak load does not keep its result alive")
    }
}

impl BarrierRules for Rules {
    fn check(&self, code: &Code<'_>, site: &Site) -> Result<(), &'static str> {
        let is_weak = site.decorators.strength != Strength::Strong && site.decorators.treatment == Treatment::Normal;
        match site.writes {
            true if site.location != Location::Root => self.check_write(code, site),
            false if is_weak && self.0.flavour == Flavour::Satb => self.check_weak_load(code, site),
            _ => Ok(()),
        }
    }
}
