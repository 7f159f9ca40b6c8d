//! Builds small functions through the kit: what the access matrix has for that, and more.

mod shared;
mod shown;

pub use shared::*;
pub use shown::{Shown, show, show_with};
use tollgate_backends::card::CardBarriers;
use tollgate_backends::ir::codegen::ir::condcodes::IntCC;
use tollgate_backends::ir::codegen::ir::{Block, Inst, InstBuilder, TrapCode, UserExternalName, Value, types};
use tollgate_backends::ir::{Address, BarrierSet, Decorators, Environment, Kind, Place};
use tollgate_backends::listing::ListingLinker;

/// The fields after [`ID`]: a reference, and a maybe-reference.
pub const NEXT: i32 = 16;
pub const WORD: i32 = 24;
/// The copies that are made of a tiny counted loop.
pub const UNROLLED: usize = 4;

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

    /// `for index in start..limit { body(index, done) }`, where `done` is the block after the loop.
    pub fn count(&mut self, [start, limit]: [Value; 2], body: impl FnOnce(&mut Self, Value, Block)) {
        let [header, done] = [(); 2].map(|()| self.builder.create_block());
        let index = self.builder.append_block_param(header, types::I64);
        self.builder.ins().jump(header, &[start.into()]);
        self.builder.switch_to_block(header);
        let is_done = self.builder.ins().icmp(IntCC::SignedGreaterThanOrEqual, index, limit);
        self.leave_if(is_done, done);
        body(self, index, done);
        let next = self.builder.ins().iadd_imm_s(index, 1);
        self.builder.ins().jump(header, &[next.into()]);
        self.builder.switch_to_block(done);
    }

    pub fn leave_if(&mut self, condition: Value, target: Block) {
        let onward = self.builder.create_block();
        self.builder.ins().brif(condition, target, &[], onward, &[]);
        self.builder.switch_to_block(onward);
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
