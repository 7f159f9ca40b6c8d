//! Throwing from host code to the handler of a `try_call`.
//!
//! No Rust frame is skipped. A throw rewrites the frame record of the trampoline that called the host, and the host
//! returns as usual. The trampoline then returns to [`land`] and not to its caller, with the frame pointer at a
//! [`Landing`]. So destructors run, the pinned register is restored, and a call that does not throw pays nothing.

use std::collections::BTreeMap;
use std::mem::offset_of;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::RwLock;
use tollgate_barrier_ir::codegen::ir::ExceptionTag;
use tollgate_barrier_ir::{Compiled, Handler};

use crate::frames::FrameRecord;
use crate::{Error, ThreadContext};

/// The registers that a handler starts with.
#[derive(Debug, Default)]
#[repr(C)]
pub(crate) struct Landing {
    code: AtomicUsize,
    frame_pointer: AtomicUsize,
    stack_pointer: AtomicUsize,
    payload: [AtomicUsize; 2],
}

/// The exception handlers of all the code that runs on one heap, by the return address of their `try_call`.
#[derive(Debug, Default)]
pub struct HandlerMap {
    calls: RwLock<BTreeMap<usize, Vec<Handler>>>,
}

impl HandlerMap {
    /// Adds the handlers of the function that starts at the address `code`. Do this before the function runs.
    ///
    /// The callee of each `try_call` must be in the `tail` convention, under which a handler expects nothing of the
    /// registers.
    pub fn insert(&self, code: usize, compiled: &Compiled) -> Result<(), Error> {
        if compiled.handlers_expect_registers {
            return Err(Error::Machine("only a `try_call` of the `tail` convention can be unwound to".into()));
        }
        let mut calls = self.calls.write();
        for handlers in compiled.handlers.chunk_by(|one, other| one.return_offset == other.return_offset) {
            calls.insert(code + handlers[0].return_offset as usize, handlers.to_vec());
        }
        Ok(())
    }

    /// Forgets the functions in a range of addresses, before their memory is freed.
    pub fn remove(&self, code: Range<usize>) {
        self.calls.write().extract_if(code.start + 1..=code.end, |_, _| true).for_each(drop);
    }

    /// Makes the running stub or exit return to the innermost handler that has `tag` or catches anything. The
    /// handler gets `payload` as its `exn0` and `exn1`.
    ///
    /// Says whether there is one. If not, nothing has changed. The search ends at the last
    /// [`enter`](ThreadContext::enter), since only the host code there knows how to pass an error on.
    ///
    /// # Safety
    /// `thread` is the caller's own, and called it through a stub or an exit. Each function on the stack was inserted
    /// at its true address, and `payload` is valid for the handler. After a throw, the caller returns without
    /// walking the frames, reaching a safepoint, entering generated code or throwing again.
    #[must_use]
    pub unsafe fn throw(&self, thread: &ThreadContext, tag: Option<ExceptionTag>, payload: [u64; 2]) -> bool {
        let calls = self.calls.read();
        // SAFETY: the caller's promise.
        let found = unsafe { thread.frames() }.innermost_activation().find_map(|frame| {
            let handlers = calls.get(&frame.return_address)?;
            Some((frame, handlers.iter().find(|handler| handler.tag.is_none() || handler.tag == tag)?))
        });
        let Some((frame, handler)) = found else { return false };

        let (landing, function) = (&thread.landing, frame.return_address - handler.return_offset as usize);
        landing.code.store(function + handler.landing_offset as usize, Relaxed);
        landing.frame_pointer.store(frame.frame_pointer, Relaxed);
        landing.stack_pointer.store(frame.frame_pointer - handler.frame_bytes as usize, Relaxed);
        landing.payload.iter().zip(payload).for_each(|(word, value)| word.store(value as usize, Relaxed));
        let record = FrameRecord {
            caller: std::ptr::from_ref(landing).expose_provenance(),
            return_address: land as *const () as usize,
        };
        // SAFETY: the trampoline that called the host recorded its frame pointer, and has not returned.
        unsafe {
            std::ptr::with_exposed_provenance_mut::<FrameRecord>(thread.activation.exit.load(Relaxed)).write(record)
        };
        true
    }
}

macro_rules! land_with {
    ($($instruction:literal),*) => {
        std::arch::naked_asm!(
            $($instruction,)*
            code = const offset_of!(Landing, code),
            frame = const offset_of!(Landing, frame_pointer),
            stack = const offset_of!(Landing, stack_pointer),
            payload = const offset_of!(Landing, payload),
        )
    };
}

/// Jumps to the handler that the [`Landing`] at the frame pointer describes. It is returned to, and never called.
#[unsafe(naked)]
unsafe extern "C" fn land() {
    #[cfg(target_arch = "x86_64")]
    land_with!(
        "mov rax, [rbp + {payload}]",
        "mov rdx, [rbp + {payload} + 8]",
        "mov rcx, [rbp + {code}]",
        "mov rsp, [rbp + {stack}]",
        "mov rbp, [rbp + {frame}]",
        "jmp rcx"
    );
    #[cfg(target_arch = "aarch64")]
    land_with!(
        "ldp x0, x1, [x29, #{payload}]",
        "ldr x2, [x29, #{code}]",
        "ldr x3, [x29, #{stack}]",
        "ldr x29, [x29, #{frame}]",
        "mov sp, x3",
        "br x2"
    );
}
