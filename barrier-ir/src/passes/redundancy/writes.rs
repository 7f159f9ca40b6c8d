//! What a loop may write.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Inst, Opcode};
use cranelift_codegen::loop_analysis::Loop;
use rustc_hash::FxHashSet;

use crate::analysis::loops::Loops;
use crate::node::Node;
use crate::{Access, AliasClass, Body, Motion, Ordering};

pub(super) fn classes_may_alias(left: Option<AliasClass>, right: Option<AliasClass>) -> bool {
    left.zip(right).is_none_or(|(left, right)| left == right)
}

/// Whether other threads' writes may show after `access`.
pub(super) fn synchronises(access: &Access) -> bool {
    matches!(access.decorators.ordering, Ordering::Acquire | Ordering::SeqCst) || access.operation.is_atomic()
}

/// Whether `inst` is a real instruction that may write anything, or synchronise.
pub(super) fn is_opaque_write(body: &Body, inst: Inst) -> bool {
    let opcode = body.opcode(inst);
    let is_real = matches!(body.node(inst), None | Some(Node::LeafCall));
    is_real && (opcode.is_call() || opcode.can_store() || matches!(opcode, Opcode::AtomicLoad | Opcode::Fence))
}

/// The writes of a loop to what existed before it.
#[derive(Clone, Default)]
pub(super) struct Writes {
    pub has_call: bool,
    any_mutable: bool,
    any_immutable: bool,
    classes: FxHashSet<AliasClass>,
}

impl Writes {
    pub fn may_change(&self, access: &Access) -> bool {
        match (access.decorators.motion, access.decorators.class) {
            (Motion::Immutable, _) => self.any_immutable,
            (_, Some(class)) => self.any_mutable || self.classes.contains(&class),
            (_, None) => self.any_mutable || !self.classes.is_empty(),
        }
    }

    fn add(&mut self, access: &Access) {
        self.any_immutable |= access.decorators.motion == Motion::Immutable;
        match access.decorators.class {
            Some(class) => drop(self.classes.insert(class)),
            None => self.any_mutable = true,
        }
    }
}

pub(super) fn of_loops(body: &Body, loops: &Loops) -> SecondaryMap<Loop, Writes> {
    let mut writes = SecondaryMap::<Loop, Writes>::new();
    for innermost in loops.nest.loops() {
        let around = || std::iter::successors(Some(innermost), |&lp| loops.nest.loop_parent(lp));
        for inst in loops.own_blocks(innermost).iter().flat_map(|&block| body.func.layout.block_insts(block)) {
            let access = body.access(inst);
            if is_opaque_write(body, inst) || access.as_ref().is_some_and(synchronises) {
                for lp in around() {
                    writes[lp].any_mutable = true;
                    writes[lp].has_call |= access.is_none() && body.opcode(inst).is_call();
                }
            }
            if let Some(access) = access.filter(Access::writes) {
                let holder = access.slot.base;
                let is_born_in = |lp| body.is_allocation(holder) && !loops.is_invariant(body, lp, holder);
                around().filter(|&lp| !is_born_in(lp)).for_each(|lp| writes[lp].add(&access));
            }
        }
    }
    writes
}
