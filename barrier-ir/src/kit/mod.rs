//! The access API: what a front end calls.

mod objects;
mod rules;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Inst, InstBuilder, SourceLoc, Value, ValueDef, types};
use cranelift_frontend::FunctionBuilder;
pub use objects::{Allocation, Contents, Field};
use smallvec::SmallVec;

use crate::node::{AccessNode, Marks, Node, Operation};
use crate::place::{Index, Shape};
use crate::{Decorators, Environment, Error, Kind, Place, Poll, RefKind};

/// Emits the heap accesses of one function, beside the front end's own `FunctionBuilder`.
///
/// A reference is an `i64` that came from the kit or was [declared](Self::declare) to it, or the constant zero. It
/// may go through variables, block parameters, `select`, calls and returns, and be compared with zero. The
/// compiler finds it wherever it goes. A mistake is reported when the function is compiled.
pub struct Kit<'a> {
    environment: &'a Environment,
    marks: Marks,
    error: Option<Error>,
}

impl<'a> Kit<'a> {
    pub(crate) fn new(environment: &'a Environment, builder: &mut FunctionBuilder<'_>) -> Self {
        // Cranelift keeps locations relative to a base, and loses the one just below it.
        builder.func.params.ensure_base_srcloc(SourceLoc::new(0));
        Self { environment, marks: Marks::default(), error: None }
    }

    pub(crate) fn finish(self) -> Result<Marks, Error> {
        self.error.map_or(Ok(self.marks), Err)
    }

    /// Declares that `value` is a reference. It is a parameter of the function or a result of a call; for a
    /// `try_call`, the block parameter that receives the result.
    pub fn declare(&mut self, builder: &FunctionBuilder<'_>, value: Value, kind: RefKind) {
        let dfg = &builder.func.dfg;
        let is_opaque = match dfg.value_def(value) {
            ValueDef::Result(inst, _) => dfg.insts[inst].opcode().is_call(),
            _ => true,
        };
        self.require(builder, is_opaque, "only parameters and results of calls can be declared; `adopt` other values");
        self.require_kind(builder, value, kind.into());
        self.marks.sources[dfg.resolve_aliases(value)] = Some(kind);
    }

    /// Declares that `call` never collects, so that it is not a safepoint.
    pub fn declare_leaf_call(&mut self, builder: &FunctionBuilder<'_>, call: Inst) {
        self.require(builder, builder.func.dfg.insts[call].opcode().is_call(), "a leaf call must be a call");
        self.marks.nodes[call] = Some(Node::LeafCall);
    }

    /// Makes a reference of an integer that holds one now, such as the address of an object that never moves.
    pub fn adopt(&mut self, builder: &mut FunctionBuilder<'_>, bits: Value, kind: RefKind) -> Value {
        self.require_kind(builder, bits, kind.into());
        self.value_node(builder, Node::Adopt, &[bits], kind.into())
    }

    /// The address of `object`, as an integer that is good until the next safepoint: a call, an allocation, a
    /// poll, a copy or a fill, or the end of a turn of a loop.
    pub fn address_of(&mut self, builder: &mut FunctionBuilder<'_>, object: Value) -> Value {
        let zero = builder.ins().iconst(types::I64, 0);
        self.value_node(builder, Node::AddressOf, &[object, zero], Kind::I64)
    }

    /// Reads a place.
    pub fn load_at(&mut self, builder: &mut FunctionBuilder<'_>, place: Place, kind: Kind, how: Decorators) -> Value {
        self.valued_access(builder, Operation::Load, (place, kind, how), &[], kind)
    }

    /// Writes a place.
    pub fn store_at(
        &mut self,
        builder: &mut FunctionBuilder<'_>,
        place: Place,
        kind: Kind,
        value: Value,
        how: Decorators,
    ) {
        self.access(builder, Operation::Store, (place, kind, how), &[value], None);
    }

    /// Writes `new` if the place holds `expected`, and gives what it held.
    pub fn atomic_cmpxchg_val_at(
        &mut self,
        builder: &mut FunctionBuilder<'_>,
        place: Place,
        kind: Kind,
        expected: Value,
        new: Value,
        how: Decorators,
    ) -> Value {
        self.valued_access(builder, Operation::CmpxchgVal, (place, kind, how), &[expected, new], kind)
    }

    /// Writes `new` if the place holds `expected`, and gives, as an `i8`, whether it did.
    pub fn atomic_cmpxchg_bool_at(
        &mut self,
        builder: &mut FunctionBuilder<'_>,
        place: Place,
        kind: Kind,
        expected: Value,
        new: Value,
        how: Decorators,
    ) -> Value {
        self.valued_access(builder, Operation::CmpxchgBool, (place, kind, how), &[expected, new], Kind::I8)
    }

    /// Writes `new`, and gives what the place held.
    pub fn atomic_xchg_at(
        &mut self,
        builder: &mut FunctionBuilder<'_>,
        place: Place,
        kind: Kind,
        new: Value,
        how: Decorators,
    ) -> Value {
        self.valued_access(builder, Operation::Xchg, (place, kind, how), &[new], kind)
    }

    /// Adds to an integer, and gives what the place held.
    pub fn atomic_add_at(
        &mut self,
        builder: &mut FunctionBuilder<'_>,
        place: Place,
        kind: Kind,
        addend: Value,
        how: Decorators,
    ) -> Value {
        self.valued_access(builder, Operation::Add, (place, kind, how), &[addend], kind)
    }

    /// Lets a collection happen here. The compiler places the polls that loops and recursion need by itself.
    pub fn poll(&mut self, builder: &mut FunctionBuilder<'_>) {
        self.node(builder, Node::Poll(Poll::Loop), &[], None);
    }

    /// Whether two references are the same object, as an `i8`. Maybe-references also match if they are equal words.
    pub fn ref_eq(&mut self, builder: &mut FunctionBuilder<'_>, kind: RefKind, left: Value, right: Value) -> Value {
        self.require_kind(builder, left, kind.into());
        self.require_kind(builder, right, kind.into());
        self.value_node(builder, Node::RefEq(kind), &[left, right], Kind::I8)
    }

    /// Keeps a reference alive up to this point, however its other uses are optimised. It emits no code.
    pub fn keep_alive(&mut self, builder: &mut FunctionBuilder<'_>, reference: Value) {
        self.node(builder, Node::KeepAlive, &[reference], None);
    }

    /// Whether a maybe-reference is a reference, as an `i8`.
    pub fn is_ref(&mut self, builder: &mut FunctionBuilder<'_>, word: Value) -> Value {
        self.require_kind(builder, word, Kind::MaybeRef);
        let (mask, pattern) = self.environment.tagging.map_or((0, 0), |tagging| (tagging.mask, tagging.pattern));
        let tag = builder.ins().band_imm_u(word, mask as i64);
        builder.ins().icmp_imm_u(IntCC::Equal, tag, pattern as i64)
    }

    /// Makes a maybe-reference of `object`, by setting the bits of `tag`.
    pub fn box_ref(&mut self, builder: &mut FunctionBuilder<'_>, object: Value, tag: u64) -> Value {
        self.require_kind(builder, object, Kind::MaybeRef);
        let is_tag = self.environment.tagging.is_none_or(|tagging| tagging.address(tag) == Some(0));
        self.require(builder, is_tag, "a tag must mark a reference, and leave the address bits clear");
        let tag = builder.ins().iconst(types::I64, tag as i64);
        self.value_node(builder, Node::Box, &[object, tag], Kind::MaybeRef)
    }

    /// The object in a maybe-reference that is known to hold one.
    pub fn unbox_ref(&mut self, builder: &mut FunctionBuilder<'_>, word: Value) -> Value {
        self.require_kind(builder, word, Kind::MaybeRef);
        self.value_node(builder, Node::Unbox, &[word], Kind::Ref)
    }

    fn require(&mut self, builder: &FunctionBuilder<'_>, holds: bool, why: &'static str) {
        if !holds && self.error.is_none() {
            self.error = Some(Error::Misuse { position: builder.srcloc(), why });
        }
    }

    fn require_kind(&mut self, builder: &FunctionBuilder<'_>, value: Value, kind: Kind) {
        let fits = builder.func.dfg.value_type(value) == kind.value_type();
        self.require(builder, fits, "a value's Cranelift type is not that of its kind");
        self.require_tagging(builder, kind);
    }

    fn require_tagging(&mut self, builder: &FunctionBuilder<'_>, kind: Kind) {
        let is_known = kind != Kind::MaybeRef || self.environment.tagging.is_some();
        self.require(builder, is_known, "a maybe-reference needs a `Tagging` in the environment");
    }

    /// The base and the index of `place`, and the rest of it.
    fn operands(&mut self, builder: &mut FunctionBuilder<'_>, place: Place, kind: Kind) -> ([Value; 2], Shape) {
        let Place { base, offset, location, holder_size, .. } = place;
        let (index, shift) = match place.index {
            Index::None => (builder.ins().iconst(types::I64, 0), 0),
            Index::Bytes(index) => (index, 0),
            Index::Elements(index) => (index, self.environment.slot_bytes(kind, location).ilog2() as u8),
        };
        let is_wide = [base, index].iter().all(|&value| builder.func.dfg.value_type(value) == types::I64);
        self.require(builder, is_wide, "a holder, an address and an index must be `i64`s");
        ([base, index], Shape { shift, offset, location, holder_size })
    }

    fn access(
        &mut self,
        builder: &mut FunctionBuilder<'_>,
        operation: Operation,
        (place, kind, decorators): (Place, Kind, Decorators),
        rest: &[Value],
        result: Option<Kind>,
    ) -> Inst {
        let (slot, shape) = self.operands(builder, place, kind);
        let node = AccessNode { operation, kind, decorators, shape };
        if let Some(why) = rules::broken_by(&node) {
            self.require(builder, false, why);
        }
        self.require_tagging(builder, kind);
        let operands: SmallVec<[Value; 5]> = slot.iter().chain(rest).copied().collect();
        for &value in &operands[operation.value_operands()] {
            self.require_kind(builder, value, kind);
        }
        self.node(builder, Node::Access(node), &operands, result)
    }

    fn valued_access(
        &mut self,
        builder: &mut FunctionBuilder<'_>,
        operation: Operation,
        what: (Place, Kind, Decorators),
        rest: &[Value],
        result: Kind,
    ) -> Value {
        let inst = self.access(builder, operation, what, rest, Some(result));
        builder.inst_results(inst)[0]
    }

    fn node(
        &mut self,
        builder: &mut FunctionBuilder<'_>,
        node: Node,
        operands: &[Value],
        result: Option<Kind>,
    ) -> Inst {
        let callee = self.marks.callee(builder.func, operands, result.map(Kind::value_type));
        let inst = builder.ins().call(callee, operands);
        self.marks.nodes[inst] = Some(node);
        if let Some(kind) = result {
            self.marks.sources[builder.inst_results(inst)[0]] = kind.as_ref_kind();
        }
        inst
    }

    fn value_node(&mut self, builder: &mut FunctionBuilder<'_>, node: Node, operands: &[Value], result: Kind) -> Value {
        let inst = self.node(builder, node, operands, Some(result));
        builder.inst_results(inst)[0]
    }
}
