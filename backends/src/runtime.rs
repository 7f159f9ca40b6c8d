//! Inline allocation and polls, on a [`ThreadContext`].

use smallvec::smallvec;
use tollgate_barrier_ir::codegen::ir::condcodes::IntCC;
use tollgate_barrier_ir::codegen::ir::{InstBuilder, MemFlagsData, TrapCode, Value, types};
use tollgate_barrier_ir::{Address, Emitter, Likelihood, Poll, Runtime, Stub};

use crate::back_off::back_off;
use crate::host::copy_elements;
use crate::{Error, Helper, Linker, ThreadContext};

/// A [`Runtime`] whose threads allocate by bumping a pointer through a zeroed buffer.
#[derive(Clone, Debug)]
pub struct BumpRuntime {
    allocate: Stub,
    poll: Option<Stub>,
    trap: Option<Stub>,
    back_off: Option<Stub>,
    copy: Address,
}

impl BumpRuntime {
    /// A runtime with no polls, which is enough for one thread.
    ///
    /// `allocate` is called when the [buffer](ThreadContext::set_buffer) is too short or the thread is interrupted.
    /// Its stub arguments are the size and the header, and its stub result is the object. It may collect.
    pub fn new(linker: &mut dyn Linker, allocate: Helper) -> Result<Self, Error> {
        let copy = linker.address("copy", copy_elements as *const () as usize);
        Ok(Self { allocate: linker.stub("allocate", allocate)?, poll: None, trap: None, back_off: None, copy })
    }

    /// Adds polls. `poll` is called after an [interrupt](ThreadContext::interrupt), and when a function that makes
    /// calls finds the stack beyond its [limit](ThreadContext::set_stack_limit). Its stub argument is the stack
    /// pointer that such a function saw, and otherwise the highest address. It may collect.
    pub fn with_polls(self, linker: &mut dyn Linker, poll: Helper) -> Result<Self, Error> {
        Ok(Self { poll: Some(linker.stub("poll", poll)?), ..self })
    }

    /// Has `trap`, which must [throw](crate::HandlerMap::throw) or never return, called in place of each trap
    /// instruction. The origin of the call, in the innermost [frame](ThreadContext::frames), has the trap's code.
    pub fn with_traps(self, linker: &mut dyn Linker, trap: Helper) -> Result<Self, Error> {
        Ok(Self { trap: Some(linker.stub("trap", trap)?), ..self })
    }

    /// Has a thread that keeps losing [races](Runtime::back_off_stub) wait for up to 32 microseconds after each.
    pub fn with_back_off(self, linker: &mut dyn Linker) -> Result<Self, Error> {
        Ok(Self { back_off: Some(linker.stub("back off", back_off)?), ..self })
    }
}

impl Runtime for BumpRuntime {
    fn allocate(&self, emit: &mut Emitter<'_>, size: Value, header: Value) -> Value {
        // A constant is made where it is used, or it would hold a register for the slow path's sake.
        let near = |emit: &mut Emitter<'_>, value| {
            emit.constant(value).map_or(value, |bits| emit.ins().iconst(types::I64, bits))
        };
        let context = emit.context();
        let flags = MemFlagsData::trusted();
        let top = emit.ins().load(types::I64, flags, context, ThreadContext::BUFFER_TOP);
        let end = emit.ins().iadd(top, size);
        let limit = emit.ins().load(types::I64, flags, context, ThreadContext::BUFFER_LIMIT);
        let is_full = emit.ins().icmp(IntCC::UnsignedGreaterThan, end, limit);
        let slow = |emit: &mut Emitter<'_>| {
            for (index, argument) in [size, header].into_iter().enumerate() {
                let argument = near(emit, argument);
                emit.store_context(ThreadContext::stub_word_offset(index), argument);
            }
            emit.call_safepoint_stub(&self.allocate);
            smallvec![emit.load_context(ThreadContext::stub_word_offset(0))]
        };
        emit.choose(is_full, Likelihood::Rare, slow, |emit| {
            emit.ins().store(flags, end, context, ThreadContext::BUFFER_TOP);
            let header = near(emit, header);
            emit.ins().store(flags, header, top, 0);
            smallvec![top]
        })[0]
    }

    fn allocation_polls(&self) -> bool {
        true
    }

    fn wants_polls(&self) -> bool {
        self.poll.is_some()
    }

    fn poll(&self, emit: &mut Emitter<'_>, poll: Poll) {
        let Some(stub) = &self.poll else { return };
        let stack = |emit: &mut Emitter<'_>| match poll {
            Poll::Entry => emit.ins().get_stack_pointer(types::I64),
            Poll::Loop => emit.ins().iconst(types::I64, -1),
        };
        let is_due = if poll == Poll::Entry {
            let (position, limit) = (stack(emit), emit.load_context(ThreadContext::POLL_LIMIT));
            emit.ins().icmp(IntCC::UnsignedLessThan, position, limit)
        } else {
            let limit = emit.load_context(ThreadContext::POLL_LIMIT);
            emit.ins().icmp_imm_s(IntCC::Equal, limit, -1)
        };
        emit.when(is_due, Likelihood::Rare, |emit| {
            let position = stack(emit);
            emit.store_context(ThreadContext::stub_word_offset(0), position);
            emit.call_safepoint_stub(stub);
        });
    }

    fn copy(&self, emit: &mut Emitter<'_>, to: Value, from: Value, bytes: Value) {
        emit.call_routine(&self.copy, &[to, from, bytes], 0);
    }

    fn trap_stub(&self, _code: TrapCode) -> Option<&Stub> {
        self.trap.as_ref()
    }

    fn back_off_stub(&self) -> Option<&Stub> {
        self.back_off.as_ref()
    }
}
