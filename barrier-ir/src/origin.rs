//! Where each instruction came from. Inside the pipeline, an instruction's source location is an [`OriginId`].

use cranelift_codegen::entity::{PrimaryMap, entity_impl};
use cranelift_codegen::ir::{SourceLoc, TrapCode};
use rustc_hash::FxHashMap;

/// A source location, the inlined calls that lead to it, and a [`Role`]. [`crate::Compiled`] looks them up.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct OriginId(u32);
entity_impl!(OriginId, "origin");

/// What an instruction is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Role {
    /// The program's own work.
    Program,
    /// Part of the barrier with this name.
    Barrier(&'static str),
    /// Part of an allocation.
    Allocation,
    /// Part of a poll.
    Poll,
    /// Saving or reloading a reference at a safepoint.
    Spill,
    /// The call of a trap stub.
    Trap(TrapCode),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Origin {
    pub position: SourceLoc,
    /// The call that this code was inlined at.
    pub caller: Option<OriginId>,
    pub role: Role,
    /// Whether it is out of line. This is set last.
    pub cold: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Origins {
    all: PrimaryMap<OriginId, Origin>,
    ids: FxHashMap<Origin, OriginId>,
}

impl Origins {
    pub fn intern(&mut self, origin: Origin) -> OriginId {
        *self.ids.entry(origin).or_insert_with(|| self.all.push(origin))
    }

    pub fn at(&mut self, position: SourceLoc) -> OriginId {
        self.intern(Origin { position, caller: None, role: Role::Program, cold: false })
    }

    pub fn with_role(&mut self, id: OriginId, role: Role) -> OriginId {
        self.intern(Origin { role, ..self[id] })
    }

    /// `id`, then the call that it was inlined at, and so on outwards.
    pub fn chain(&self, id: OriginId) -> impl Iterator<Item = OriginId> + '_ {
        std::iter::successors(Some(id), |&id| self[id].caller)
    }
}

impl std::ops::Index<OriginId> for Origins {
    type Output = Origin;

    fn index(&self, id: OriginId) -> &Origin {
        &self.all[id]
    }
}
