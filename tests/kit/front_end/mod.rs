//! Builds small functions through the kit: what the access matrix has for that, and more.

mod shared;
mod shown;

pub use shared::*;
pub use shown::{Shown, show, show_with};
use tollgate_backends::card::CardBarriers;
use tollgate_backends::ir::codegen::ir::{Inst, InstBuilder, TrapCode, UserExternalName, Value};
use tollgate_backends::ir::{Address, BarrierSet, Decorators, Environment, Kind, Place};
use tollgate_backends::listing::ListingLinker;

/// The fields after [`ID`]: a reference, and a maybe-reference.
pub const NEXT: i32 = 16;
pub const WORD: i32 = 24;

impl FrontEnd<'_, '_> {
    pub fn store(&mut self, place: Place, kind: Kind, value: Value, how: Decorators) {
        self.kit.store_at(&mut self.builder, place, kind, value, how);
    }

    pub fn link(&mut self, holder: Value, next: Value) {
        self.store(Place::field(holder, NEXT), Kind::Ref, next, PLAIN);
    }

    pub fn object(&mut self, id: i64) -> Value {
        let (object, id) = (self.allocate(OBJECT_BYTES.into()), self.int(id));
        self.store(Place::field(object, ID), Kind::I64, id, PLAIN);
        object
    }

    pub fn check(&mut self, condition: Value) {
        self.builder.ins().trapz(condition, TrapCode::unwrap_user(1));
    }

    /// Calls a function that nothing is known about.
    pub fn call(&mut self) -> Inst {
        let callee = self.import(UserExternalName::new(0, 99), 0);
        self.builder.ins().call(callee, &[])
    }
}

pub fn cards() -> CardBarriers {
    CardBarriers { biased_base: Address::Constant(0x1000), conditional: false }
}

/// An environment whose code is never run.
pub fn environment(barriers: impl BarrierSet + 'static) -> Environment {
    fast_environment(barriers, &mut ListingLinker::default())
}
