//! What the embedder tells the compiler about its heap and its runtime.

use std::sync::Arc;

use cranelift_codegen::ir::{InstBuilder, TrapCode, UserExternalName, Value, types};

use crate::{BarrierSet, Counters, Emitter, Kind, Location, Slot, Tagging};

/// How generated code finds something in the runtime.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    /// At a fixed address.
    Constant(u64),
    /// At the address that is stored this many bytes into the thread context. That changes only at safepoints.
    Context(i32),
    /// At a symbol of the embedder's module, within reach of a direct call.
    Symbol(UserExternalName),
    /// At the address that is stored at such a symbol. That does not change while code runs.
    StoredAt(UserExternalName),
}

/// A slow path: a function in the `preserve_all` convention. It takes the thread context as its one argument if
/// that comes from a parameter, and otherwise nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stub(pub Address);

/// Where generated code gets its thread context.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ContextSource {
    /// The pinned register. The target needs `enable_pinned_reg`.
    PinnedRegister,
    /// This parameter of every function.
    Parameter(usize),
    /// One context for the whole program.
    Fixed(Address),
}

/// How a reference is stored in the heap. Roots and maybe-references are never compressed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RefFormat {
    /// As its 64-bit address.
    Wide,
    /// In 32 bits, as `(address - base) >> shift`, with zero for null.
    Narrow {
        /// `None` for zero.
        base: Option<Address>,
        /// The logarithm of an alignment that all objects have.
        shift: u8,
    },
}

/// Why a poll is there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Poll {
    /// Before a function's first call. It bounds recursion, so it can check the stack's depth too.
    Entry,
    /// In a loop, or where the front end asked for one.
    Loop,
}

/// The code that a runtime wants for what is not an access.
pub trait Runtime: Send + Sync {
    /// Emits the allocation of `size` zeroed bytes whose first eight are `header`, and gives the object. It may
    /// collect. Stores into the object must need no barrier that the barrier set removes for a fresh holder.
    fn allocate(&self, emit: &mut Emitter<'_>, size: Value, header: Value) -> Value;

    /// Whether a thread that allocates reaches a safepoint as promptly as one that polls.
    fn allocation_polls(&self) -> bool {
        false
    }

    /// Whether the compiler should place polls.
    fn wants_polls(&self) -> bool;

    /// Emits a poll.
    fn poll(&self, emit: &mut Emitter<'_>, poll: Poll);

    /// Emits a copy of `bytes` bytes between two addresses. They may overlap, and no element may be torn. For the
    /// checker to see it, it ends in a call whose last three arguments these are.
    fn copy(&self, emit: &mut Emitter<'_>, to: Value, from: Value, bytes: Value);

    /// The stub, which must not return, to call in place of the trap instructions with `code`. With one, a
    /// runtime needs no signal handler.
    fn trap_stub(&self, _code: TrapCode) -> Option<&Stub> {
        None
    }

    /// The stub, which must not reach a safepoint, to call after a compare-exchange has failed although its thread had
    /// just read the expected value there. It may wait a moment, to let the winner of the race get on.
    fn back_off_stub(&self) -> Option<&Stub> {
        None
    }

    /// Emits a test of whether `slot`, of unknown strength, is weak. Saying yes is always safe.
    fn is_weak(&self, emit: &mut Emitter<'_>, _slot: &Slot) -> Value {
        emit.ins().iconst(types::I8, 1)
    }
}

/// All that the compiler must know about one heap.
#[non_exhaustive]
pub struct Environment {
    /// The barriers.
    pub barriers: Box<dyn BarrierSet>,
    /// Allocation, polls and copies.
    pub runtime: Box<dyn Runtime>,
    /// Where the thread context is.
    pub context: ContextSource,
    /// How references are stored. The default is [`RefFormat::Wide`].
    pub refs: RefFormat,
    /// How maybe-references are encoded, if the language has them.
    pub tagging: Option<Tagging>,
    /// Whether to spill, map and reload references at safepoints. Turn it off only for a conservative collector.
    pub stack_maps: bool,
    /// Where barriers count themselves. With `None`, the default, the code has no trace of counting.
    pub counters: Option<Arc<Counters>>,
}

impl Environment {
    /// An environment with 64-bit references and stack maps.
    pub fn new(barriers: Box<dyn BarrierSet>, runtime: Box<dyn Runtime>, context: ContextSource) -> Self {
        Self { barriers, runtime, context, refs: RefFormat::Wide, tagging: None, stack_maps: true, counters: None }
    }

    /// The size of a slot of `kind`.
    pub fn slot_bytes(&self, kind: Kind, location: Location) -> u32 {
        let is_narrow = kind == Kind::Ref && location != Location::Root && self.refs != RefFormat::Wide;
        if is_narrow { 4 } else { kind.value_type().bytes() }
    }
}
