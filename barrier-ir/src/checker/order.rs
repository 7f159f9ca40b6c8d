//! The rules for the order in which other threads see accesses. No emulator shows their breach.

use cranelift_codegen::ir::{Inst, Opcode, ValueDef};

use super::{Broken, Code};
use crate::Ordering;

pub(super) fn check(code: &Code<'_>, total_store_order: bool) -> Result<(), Broken> {
    if let Some(inst) = code.insts().find(|&inst| !has_its_ordering(code, inst, total_store_order)) {
        return Err((inst, "an ordered access is made by an instruction that does not order"));
    }
    if total_store_order {
        return Ok(());
    }
    let layout = &code.func.layout;
    let after = |inst: Inst| layout.inst_block(inst).and_then(|_| layout.next_inst(inst));
    let births = code.claims.allocations.iter().filter(|object| code.allocations.contains(object));
    let mut births = births.map(|&object| match code.func.dfg.value_def(object) {
        ValueDef::Result(inst, _) => after(inst),
        other => layout.first_inst(other.unwrap_block()),
    });
    if let Some(inst) = births.find_map(|first| publishes_before_fence(code, first)) {
        return Err((inst, "a new object may be published before a fence has ordered its header"));
    }
    match code.claims.publications.iter().find_map(|&request| publishes_before_fence(code, after(request))) {
        Some(inst) => Err((inst, "an object may be published before a fence has ordered its contents")),
        None => Ok(()),
    }
}

/// Copies and fills are left out: their fences stand apart from them.
fn has_its_ordering(code: &Code<'_>, inst: Inst, total_store_order: bool) -> bool {
    let Some(access) = code.claims.accesses.get(&inst).filter(|access| !access.operation.is_range()) else {
        return true;
    };
    let is_needed = match access.decorators.ordering {
        Ordering::Unordered | Ordering::Relaxed => false,
        Ordering::SeqCst if access.operation.writes() => true,
        _ => !total_store_order,
    };
    !is_needed
        || matches!(code.opcode(inst), Opcode::AtomicLoad | Opcode::AtomicStore | Opcode::AtomicRmw | Opcode::AtomicCas)
}

/// The instruction from `first` on that may give a reference to more than the thread's own frame, if no fence is earlier.
fn publishes_before_fence(code: &Code<'_>, first: Option<Inst>) -> Option<Inst> {
    let may_publish = |inst: Inst| {
        let opcode = code.opcode(inst);
        (opcode.can_store() && code.stack_word(inst).is_none()) || opcode.is_call() || opcode.is_terminator()
    };
    let mut following = std::iter::successors(first, |&inst| code.func.layout.next_inst(inst));
    let next = following.find(|&inst| code.opcode(inst) == Opcode::Fence || may_publish(inst));
    next.filter(|&inst| code.opcode(inst) != Opcode::Fence)
}
