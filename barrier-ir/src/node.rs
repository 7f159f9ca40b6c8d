//! Nodes: what the kit and the barrier sets leave in a function.
//!
//! A node is a CLIF `call` with an entry in a side table. Cranelift's optimiser never merges, moves, drops or sees
//! into a call, so it cannot break what a collector relies on, and it still optimises the operands. Our own passes
//! read the table.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{AbiParam, ExtFuncData, ExternalName, FuncRef, Function, Inst, Signature, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::place::Shape;
use crate::{BarrierKind, Decorators, Kind, Poll, RefKind};

/// What an access does. Its operands are the base and the index of its slot, then those named here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operation {
    Load,
    /// The value.
    Store,
    /// The expected and the new value.
    CmpxchgVal,
    /// The expected and the new value.
    CmpxchgBool,
    /// The new value.
    Xchg,
    /// The addend.
    Add,
    /// The count, then the source's base and index.
    Copy {
        from: Shape,
    },
    /// The count and the value.
    Fill,
}

impl Operation {
    pub fn is_atomic(self) -> bool {
        matches!(self, Self::CmpxchgVal | Self::CmpxchgBool | Self::Xchg | Self::Add)
    }

    pub fn is_range(self) -> bool {
        matches!(self, Self::Copy { .. } | Self::Fill)
    }

    pub fn reads(self) -> bool {
        !matches!(self, Self::Store | Self::Fill)
    }

    pub fn writes(self) -> bool {
        self != Self::Load
    }

    /// Which operands are values of the access's kind.
    pub fn value_operands(self) -> std::ops::Range<usize> {
        match self {
            Self::Load | Self::Copy { .. } => 2..2,
            Self::Store | Self::Xchg | Self::Add => 2..3,
            Self::CmpxchgVal | Self::CmpxchgBool => 2..4,
            Self::Fill => 3..4,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct AccessNode {
    pub operation: Operation,
    pub kind: Kind,
    pub decorators: Decorators,
    pub shape: Shape,
}

/// Its operands are the base and the index of its slot, then the value and the count if it has them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BarrierNode {
    pub kind: &'static BarrierKind,
    pub access: AccessNode,
    pub has_value: bool,
    pub has_count: bool,
    pub tag: u32,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Node {
    Access(AccessNode),
    Barrier(BarrierNode),
    /// Operands: the size and the header.
    Allocate,
    Poll(Poll),
    KeepAlive,
    Publish,
    RefEq(RefKind),
    /// Operands: a reference and its tag bits.
    Box,
    Unbox,
    /// Makes a reference of an integer.
    Adopt,
    /// A `select` of references, which Cranelift might turn into arithmetic.
    Select,
    /// Operands: a reference and an offset. The result is an integer, good until the next safepoint.
    AddressOf,
    /// Gives its operand, which Cranelift must therefore compute here.
    Anchor,
    /// Makes bits of a reference, and the reverse, where those that were loaded may be stored again.
    Encode(AccessNode),
    Decode(AccessNode),
    /// Reads the word at this offset in the thread context, which changes only at safepoints.
    Steady(i32),
    /// Its operand is zero if a compare-exchange has just lost a race with another thread.
    BackOff,
    /// Not a node but a real call, which cannot collect.
    LeafCall,
}

impl Node {
    pub fn is_one_instruction(self) -> bool {
        matches!(self, Self::Box | Self::Unbox | Self::Adopt | Self::Select | Self::Steady(_) | Self::KeepAlive)
    }
}

/// The side tables of one function.
#[derive(Clone, Debug, Default)]
pub(crate) struct Marks {
    pub nodes: SecondaryMap<Inst, Option<Node>>,
    /// The values that are references by their definition. Block parameters are inferred from these.
    pub sources: SecondaryMap<Value, Option<RefKind>>,
    /// For the checker: the access that each real instruction performs, the results of allocations, and a `nop` where
    /// each `publish` was.
    pub sites: SecondaryMap<Inst, Option<AccessNode>>,
    pub allocations: Vec<Value>,
    pub publications: Vec<Inst>,
    callees: FxHashMap<(SmallVec<[Type; 6]>, Option<Type>), FuncRef>,
}

impl Marks {
    /// The function that a node with these operands and this result pretends to call.
    pub fn callee(&mut self, func: &mut Function, operands: &[Value], result: Option<Type>) -> FuncRef {
        let params = operands.iter().map(|&operand| func.dfg.value_type(operand)).collect();
        *self.callees.entry((params, result)).or_insert_with_key(|(params, result)| {
            let mut signature = Signature::new(func.signature.call_conv);
            signature.params.extend(params.iter().copied().map(AbiParam::new));
            signature.returns.extend(result.map(AbiParam::new));
            let signature = func.import_signature(signature);
            let name = ExternalName::testcase("node");
            func.import_function(ExtFuncData { name, signature, colocated: true, patchable: false })
        })
    }
}
