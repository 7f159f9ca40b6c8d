//! What an ordering asks of the target.

use cranelift_codegen::ir::InstBuilder;

use super::Emitter;
use crate::{Access, Ordering};

/// The fences on each side of one access and its barriers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FenceScope {
    /// Earlier accesses must be held before it.
    pub before: bool,
    /// Later accesses must be held after it.
    pub after: bool,
    /// The access is one instruction that holds them itself: `ldar`, `stlr`, `xchg` or an atomic update. That is
    /// several times cheaper than a fence.
    pub folded: bool,
}

impl Access {
    /// The fences that this access needs on the target.
    pub fn fences(&self, emit: &Emitter<'_>) -> FenceScope {
        let ordering = self.decorators.ordering;
        let is_seq_cst = ordering == Ordering::SeqCst;
        let (before, after) = if emit.has_total_store_order() {
            (false, is_seq_cst && self.writes())
        } else {
            (
                self.writes() && (is_seq_cst || ordering == Ordering::Release),
                is_seq_cst || ordering == Ordering::Acquire,
            )
        };
        FenceScope { before, after, folded: !self.operation.is_range() }
    }
}

impl FenceScope {
    /// Whether the access must use its ordered instruction.
    pub fn needs_ordered_instruction(self) -> bool {
        self.folded && (self.before || self.after)
    }

    /// Runs `access` between the fences that are not folded into it.
    pub fn around<T>(self, emit: &mut Emitter<'_>, access: impl FnOnce(&mut Emitter<'_>) -> T) -> T {
        if self.before && !self.folded {
            emit.ins().fence();
        }
        let result = access(emit);
        if self.after && !self.folded {
            emit.ins().fence();
        }
        result
    }
}

impl Emitter<'_> {
    /// Keeps earlier stores before later ones. Cranelift has no weaker fence than a full one.
    pub fn order_stores(&mut self) {
        if !self.has_total_store_order() {
            self.ins().fence();
        }
    }
}
