//! What the checker demands of code with forwarding pointers.

use tollgate_backends::ThreadContext;
use tollgate_backends::ir::checker::{BarrierRules, Code, Event, Site, Term};
use tollgate_backends::ir::codegen::ir::condcodes::IntCC;
use tollgate_backends::ir::codegen::ir::{Opcode, Value};
use tollgate_backends::ir::{Address, Location, Stub};

use crate::barriers::{FORWARD, FROM_BYTES, FROM_START};

pub struct ForwardingRules {
    pub evacuate: Stub,
}

impl ForwardingRules {
    /// Whether `event` shows that `object` is not in from-space.
    fn is_final(&self, code: &Code<'_>, event: Event, object: Term) -> bool {
        let word = |offset| code.address(&Address::Context(offset));
        match event {
            Event::Born(new) => new == object,
            Event::Call(call) => code.calls(call, &self.evacuate) && object == word(ThreadContext::stub_word_offset(0)),
            Event::Zero(test, true) => code.definition(test).is_some_and(|test| {
                let [start, bytes] = [FROM_START, FROM_BYTES].map(ThreadContext::barrier_word_offset).map(word);
                let compared = code.operands(test).into_iter().map(|operand| code.term(operand));
                code.func.dfg.insts[test].cond_code() == Some(IntCC::UnsignedLessThan)
                    && compared.eq([code.difference(object, start), bytes])
            }),
            _ => false,
        }
    }
}

/// Whether `event` shows that `object` has no forwarding pointer, or is what one points to.
fn is_followed(code: &Code<'_>, event: Event, object: Term) -> bool {
    let is_forwarding_pointer = |value: Value| {
        let sum = code.made_by(value, Opcode::AtomicLoad).and_then(|address| code.made_by(address[0], Opcode::Iadd));
        sum.is_some_and(|sum| code.constant(sum[1]) == Some(FORWARD.into()))
    };
    code.shows_zero_at(event, code.plus(object, FORWARD.into()))
        || matches!(event, Event::Zero(copy, false) if code.term(copy) == object && is_forwarding_pointer(copy))
}

impl BarrierRules for ForwardingRules {
    fn covers_numbers(&self) -> bool {
        true
    }

    fn check(&self, code: &Code<'_>, site: &Site) -> Result<(), &'static str> {
        if site.location == Location::Root {
            return Ok(());
        }
        let is_final = |event, object| self.is_final(code, event, object);
        if site.writes && !code.always_before(site.inst, "final", site.holder, &is_final) {
            return Err("a write may go to from-space");
        }
        let read = site.source.map_or(site.holder, |(holder, _)| holder);
        let is_current = |event, object| is_final(event, object) || is_followed(code, event, object);
        code.always_before(site.inst, "current", read, &is_current).then_some(()).ok_or("a read may go to an old copy")
    }
}
