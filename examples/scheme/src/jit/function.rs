//! Building blocks: Cranelift's builder and Tollgate's kit, put to our values and objects.
//!
//! Nothing here mentions a barrier, a stack map or a poll. Values that come from outside the function are declared, and
//! objects are touched only through the kit.

use std::collections::HashMap;

use tollgate_backends::ir::codegen::ir::condcodes::IntCC;
use tollgate_backends::ir::codegen::ir::types::I64;
use tollgate_backends::ir::codegen::ir::{self, Block, ExtFuncData, ExternalName, InstBuilder, TrapCode};
use tollgate_backends::ir::frontend::FunctionBuilder;
use tollgate_backends::ir::{Allocation, Decorators, Kind, Kit, Place, RefKind};

use super::{Jit, signature};
use crate::heap::Root;
use crate::heap::value::{LENGTH_SHIFT, REFERENCE, TAG_SHIFT, Tag, Value, offset_of_slot};
use crate::syntax::Variable;

pub struct Function<'a, 'j> {
    pub jit: &'j Jit,
    pub builder: FunctionBuilder<'a>,
    pub kit: Kit<'j>,
    /// The value of each variable in scope, or its cell.
    pub locals: HashMap<*const Variable, ir::Value>,
}

pub fn slot(object: ir::Value, index: usize) -> Place {
    Place::field(object, offset_of_slot(index) as i32)
}

impl<'a, 'j> Function<'a, 'j> {
    pub fn new(jit: &'j Jit, mut builder: FunctionBuilder<'a>) -> Self {
        Self { jit, kit: jit.compiler.kit(&mut builder), builder, locals: HashMap::new() }
    }

    pub fn finish(mut self) -> Kit<'j> {
        self.builder.seal_all_blocks();
        self.builder.finalize(self.jit.compiler.isa().frontend_config());
        self.kit
    }

    pub fn integer(&mut self, integer: usize) -> ir::Value {
        self.builder.ins().iconst(I64, integer as i64)
    }

    pub fn constant(&mut self, value: Value) -> ir::Value {
        self.integer(value.0 as usize)
    }

    pub fn is(&mut self, value: ir::Value, constant: Value) -> ir::Value {
        self.builder.ins().icmp_imm_u(IntCC::Equal, value, constant.0 as i64)
    }

    /// Tells the kit that a parameter or the result of a call may be a reference.
    pub fn declared(&mut self, value: ir::Value) -> ir::Value {
        self.kit.declare(&self.builder, value, RefKind::MaybeRef);
        value
    }

    /// A new block with one parameter.
    pub fn join(&mut self) -> (Block, ir::Value) {
        let block = self.builder.create_block();
        (block, self.builder.append_block_param(block, I64))
    }

    pub fn root(&mut self, root: Root) -> Place {
        Place::root(self.integer(root.address()), 0)
    }

    pub fn load(&mut self, place: Place) -> ir::Value {
        self.kit.load_at(&mut self.builder, place, Kind::MaybeRef, Decorators::PLAIN)
    }

    /// Gives what an assignment does.
    pub fn store(&mut self, place: Place, value: ir::Value) -> ir::Value {
        self.kit.store_at(&mut self.builder, place, Kind::MaybeRef, value, Decorators::PLAIN);
        self.constant(Value::UNSPECIFIED)
    }

    pub fn boxed(&mut self, object: ir::Value) -> ir::Value {
        self.kit.box_ref(&mut self.builder, object, REFERENCE)
    }

    pub fn unboxed(&mut self, value: ir::Value) -> ir::Value {
        self.kit.unbox_ref(&mut self.builder, value)
    }

    /// A new object, boxed. The compiler sees that it is fresh, so these stores get no barriers.
    pub fn make(&mut self, tag: Tag, values: &[ir::Value]) -> ir::Value {
        let (size, header) = (self.integer(tag.size(values.len())), self.integer(tag.header(values.len()) as usize));
        let object = self.kit.allocate(&mut self.builder, Allocation { size, header });
        for (index, &value) in values.iter().enumerate() {
            self.store(slot(object, index), value);
        }
        self.boxed(object)
    }

    fn header(&mut self, object: ir::Value) -> ir::Value {
        self.kit.load_at(&mut self.builder, Place::field(object, 0), Kind::I64, Decorators::PLAIN.immutable())
    }

    pub fn length(&mut self, object: ir::Value) -> ir::Value {
        let header = self.header(object);
        self.builder.ins().ushr_imm_u(header, i64::from(LENGTH_SHIFT))
    }

    /// Goes on, with the object, if `value` is one with `tag`. Otherwise jumps to `other`.
    pub fn object_or(&mut self, value: ir::Value, tag: Tag, other: Block) -> ir::Value {
        let is_ref = self.kit.is_ref(&mut self.builder, value);
        self.go_on_if(is_ref, other);
        let object = self.unboxed(value);
        let header = self.header(object);
        let found = self.builder.ins().band_imm_u(header, 0xff << TAG_SHIFT);
        let has_tag = self.builder.ins().icmp_imm_u(IntCC::Equal, found, tag.header(0) as i64);
        self.go_on_if(has_tag, other);
        object
    }

    pub fn go_on_if(&mut self, condition: ir::Value, other: Block) {
        let next = self.builder.create_block();
        self.builder.ins().brif(condition, next, &[], other, &[]);
        self.builder.switch_to_block(next);
    }

    /// Emits `test`, which leaves for the block that it is given if it fails. That raises an error about `culprit`.
    pub fn check<T>(&mut self, message: String, culprit: ir::Value, test: impl FnOnce(&mut Self, Block) -> T) -> T {
        let [failed, passed] = [(); 2].map(|()| self.builder.create_block());
        let result = test(self, failed);
        self.builder.ins().jump(passed, &[]);
        self.builder.switch_to_block(failed);
        self.builder.set_cold_block(failed);
        let message = self.integer(Box::into_raw(Box::new(message)).expose_provenance());
        self.call_host("fail", &[message, culprit]);
        self.builder.ins().trap(TrapCode::unwrap_user(1));
        self.builder.switch_to_block(passed);
        result
    }

    pub fn expect(&mut self, value: ir::Value, tag: Tag) -> ir::Value {
        self.check(tag.expected(), value, |f, failed| f.object_or(value, tag, failed))
    }

    pub fn call_host(&mut self, name: &str, arguments: &[ir::Value]) -> ir::Value {
        let name = ExternalName::user(self.builder.func.declare_imported_user_function(self.jit.exits[name].clone()));
        let signature = self.builder.import_signature(signature(arguments.len()));
        let exit = self.builder.import_function(ExtFuncData { name, signature, colocated: true, patchable: false });
        let call = self.builder.ins().call(exit, arguments);
        self.declared(self.builder.inst_results(call)[0])
    }
}
