//! What the checker demands of code for a snapshot.

use tollgate_barrier_ir::checker::{BarrierRules, Code, Event, Site, Term};
use tollgate_barrier_ir::codegen::ir::condcodes::IntCC;
use tollgate_barrier_ir::codegen::ir::{Opcode, Value};
use tollgate_barrier_ir::{Address, Strength, Treatment};

use super::log::CURSOR;
use crate::ThreadContext;
use crate::card::{CardRules, exchange_failed};

const LOG: i32 = ThreadContext::barrier_word_offset(CURSOR);

/// While the log is open, each object that is taken out of a strong slot, or read from a weak one, goes into it.
pub(super) struct SatbRules(pub CardRules);

/// Whether `test` is zero just for what is no object. The program's own comparisons of an old value are not.
fn tells_of_objects(code: &Code<'_>, test: Value) -> bool {
    let Some(compared) = code.made_by(test, Opcode::Icmp) else { return true };
    let is_equality =
        code.definition(test).and_then(|inst| code.func.dfg.insts[inst].cond_code()) == Some(IntCC::Equal);
    let tag = code.made_by(compared[0], Opcode::Band).and_then(|masked| code.constant(masked[1]));
    let tagging = code.environment.tagging.map(|tagging| (tagging.mask as i64, tagging.pattern as i64));
    is_equality && tagging.is_some() && tag.zip(code.constant(compared[1])) == tagging
}

/// Whether `event` shows that the log is closed, or that the value that `is_it` knows is no object or is in the log.
fn settles(code: &Code<'_>, event: Event, is_it: &dyn Fn(Value) -> bool) -> bool {
    code.shows_zero_at(event, code.in_context(LOG))
        || match event {
            Event::Zero(value, true) => tells_of_objects(code, value) && code.derives_from(value, is_it),
            // An entry is in the log once the cursor has passed it.
            Event::Store { address, value: next } if address == code.in_context(LOG) => {
                let cursor = code.address(&Address::Context(LOG));
                let entry = code.definition(next).and_then(|step| code.last_stored(step, cursor));
                code.term(next) == code.plus(cursor, size_of::<usize>() as i64)
                    && entry.is_some_and(|entry| code.derives_from(entry, is_it))
            }
            _ => false,
        }
}

fn is_logged_before(code: &Code<'_>, site: &Site) -> bool {
    let Some(end) = site.end else {
        let logs = |event, slot: Term| settles(code, event, &|value| code.freshly_loaded_from(value) == Some(slot));
        return code.always_before(site.inst, "old value logged", site.slot, &logs);
    };
    let step = i64::from(code.environment.slot_bytes(site.kind, site.location));
    let is_each_old_value = |value: Value| {
        let sweep = code.freshly_loaded_from(value).and_then(|address| code.sweep(address));
        sweep.is_some_and(|sweep| (sweep.first, sweep.step, sweep.end) == (site.slot, step, end))
    };
    code.always_before(site.inst, "old values logged", code.sum(site.slot, end), &|event, _| {
        settles(code, event, &is_each_old_value)
    })
}

fn is_logged_after(code: &Code<'_>, site: &Site) -> bool {
    // A compare-exchange that succeeds has replaced what it expected, which was made from the value that is logged.
    let is_old = |value: Value| {
        let is_same = |other: Value| code.term(other) == code.term(value) && code.constant(other).is_none();
        let is_expected = |expected| code.term(expected) == code.term(value) || code.derives_from(expected, &is_same);
        site.loaded.is_some_and(is_same) || site.expected.is_some_and(is_expected)
    };
    // Only the embedder knows the test for a weak slot.
    let may_be_strong = |event| site.decorators.strength == Strength::Unknown && matches!(event, Event::Zero(_, true));
    site.expected.is_some_and(|bits| code.is_no_object(site.kind, bits))
        || code.always_after(site, &|event| {
            settles(code, event, &is_old) || exchange_failed(code, site, event) || may_be_strong(event)
        })
}

impl BarrierRules for SatbRules {
    fn check(&self, code: &Code<'_>, site: &Site) -> Result<(), &'static str> {
        self.0.check(code, site)?;
        let how = site.decorators;
        let is_idle = || code.context_word_is_zero(site.inst, LOG);
        if !site.writes {
            let needs_log = how.strength != Strength::Strong && how.treatment == Treatment::Normal;
            return (!needs_log || is_logged_after(code, site) || is_idle())
                .then_some(())
                .ok_or("a weak load does not keep its result alive");
        }
        if how.uninitialised && code.is_read_by_barrier(site) {
            return Err("the old bits of an uninitialised slot are read");
        }
        let is_logged = how.uninitialised
            || matches!(how.strength, Strength::Weak | Strength::Phantom)
            || code.is_fresh(site.inst, site.holder)
            || is_idle()
            || if site.is_atomic { is_logged_after(code, site) } else { is_logged_before(code, site) };
        is_logged.then_some(()).ok_or("a reference is overwritten without being logged")
    }
}
