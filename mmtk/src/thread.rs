//! A thread's mutator, and the slow paths that reach it.
//!
//! Generated code bumps a pointer through the buffer in its [`ThreadContext`]. That buffer is borrowed from the
//! mutator's own, and is never longer than the largest object that the plan's default space takes. So a large object
//! comes to the slow path, and the fast path needs no test for it.

use std::marker::PhantomData;

use mmtk::util::alloc::{AllocatorInfo, AllocatorSelector, BumpPointer};
use mmtk::util::{Address, ObjectReference, VMMutatorThread};
use mmtk::{AllocationSemantics, MMTK, Mutator, memory_manager};
use tollgate_backends::ThreadContext;
use tollgate_backends::host::ObjectRef;

use crate::Binding;

/// A [`ThreadContext`] with an MMTk mutator behind it. Dropping it destroys the mutator.
#[repr(C)]
pub struct Thread<VM: Binding> {
    context: ThreadContext,
    /// The address of the mutator.
    mutator: usize,
    /// That of its bump pointer, or zero if every allocation must go through MMTk.
    bump_pointer: usize,
    /// The size of the largest object that stays out of the large-object space.
    largest_small: usize,
    binding: PhantomData<fn() -> VM>,
}

/// Where a mutator has its bump pointer, if bumping it is all that an allocation takes.
fn bump_pointer_offset<VM: Binding>(mmtk: &MMTK<VM>) -> Option<usize> {
    let selector = memory_manager::get_allocator_mapping(mmtk, AllocationSemantics::Default);
    // Mark-compact puts a word before each object, and the feature sets a bit for each.
    let has_more_to_do = matches!(selector, AllocatorSelector::MarkCompact(_))
        || mmtk::build_info::MMTK_FEATURES.to_lowercase().contains("vo_bit");
    match AllocatorInfo::new::<VM>(selector) {
        AllocatorInfo::BumpPointer { bump_pointer_offset } if !has_more_to_do => Some(bump_pointer_offset),
        _ => None,
    }
}

impl<VM: Binding> Thread<VM> {
    pub(crate) fn bind(mmtk: &'static MMTK<VM>, tls: VMMutatorThread) -> Self {
        let mutator = Box::into_raw(memory_manager::bind_mutator(mmtk, tls)).expose_provenance();
        Self {
            context: ThreadContext::default(),
            mutator,
            bump_pointer: bump_pointer_offset(mmtk).map_or(0, |at| mutator + at),
            largest_small: mmtk.get_plan().constraints().max_non_los_default_alloc_bytes,
            binding: PhantomData,
        }
    }

    /// The thread that a helper was called on.
    ///
    /// # Safety
    /// `context` came from [`context`](Self::context).
    pub unsafe fn of(context: &ThreadContext) -> &Self {
        // SAFETY: it is the first field of a thread, whose address was exposed when the context was given out.
        unsafe { context.owner() }
    }

    /// What generated code and the host barriers know this thread by.
    pub fn context(&self) -> &ThreadContext {
        self.context.expose_owner(self);
        &self.context
    }

    /// The mutator, for the binding to give to MMTk. It stays where it is for as long as the thread lives.
    pub fn mutator(&self) -> *mut Mutator<VM> {
        std::ptr::with_exposed_provenance_mut(self.mutator)
    }

    /// Allocates `bytes` zeroed bytes whose first eight are `header`, or gives nothing if the heap is full and the
    /// binding's `out_of_memory` has returned. This is the twin of inline allocation, and its slow path too: call it
    /// from the helper that [`BumpRuntime::new`](tollgate_backends::BumpRuntime::new) takes. A loop that
    /// allocates has no other poll, so that helper must first stop the thread if it is interrupted.
    ///
    /// # Safety
    /// This is the caller's own thread, and it is ready for a collection. `bytes` is a multiple of the binding's
    /// `MIN_ALIGNMENT`, and the header tells the binding that size.
    #[inline]
    pub unsafe fn allocate(&self, bytes: usize, header: u64) -> Option<ObjectRef> {
        // SAFETY: the caller's promise, and the object is new.
        unsafe {
            let Some(object) = self.context.bump(bytes) else { return self.allocate_in_mmtk(bytes, header) };
            object.pointer::<u64>(0).write(header);
            Some(object)
        }
    }

    /// Gives the rest of the allocation buffer back to the mutator. A pause reclaims it, so the binding's
    /// `stop_all_mutators` must call this for each thread.
    ///
    /// # Safety
    /// This is the caller's own thread, or it is stopped.
    pub unsafe fn return_buffer(&self) {
        let rest = self.context.buffer();
        self.context.set_buffer(0..0);
        // SAFETY: nobody else is using the mutator.
        let bump = unsafe { self.bump_pointer().as_mut() };
        if let Some(bump) = bump.filter(|bump| bump.cursor.as_usize() == rest.end) {
            bump.cursor -= rest.len();
        }
    }

    #[cold]
    unsafe fn allocate_in_mmtk(&self, bytes: usize, header: u64) -> Option<ObjectRef> {
        let is_large = bytes > self.largest_small;
        let semantics = if is_large { AllocationSemantics::Los } else { AllocationSemantics::Default };
        // SAFETY: the contract of `allocate`. What MMTk gives is new and zeroed.
        unsafe {
            self.return_buffer();
            let address = memory_manager::alloc(&mut *self.mutator(), bytes, VM::MIN_ALIGNMENT, 0, semantics);
            let object = ObjectReference::from_raw_address(address)?;
            address.store(header);
            memory_manager::post_alloc(&mut *self.mutator(), object, bytes, semantics);
            if let Some(bump) = self.bump_pointer().as_mut() {
                // Under MMTk's stress option the limit is below the cursor, to send every allocation here.
                let start = bump.cursor.as_usize();
                bump.cursor += bump.limit.as_usize().saturating_sub(start).min(self.largest_small);
                self.context.set_buffer(start..bump.cursor.as_usize());
            }
            ObjectRef::from_address(address.as_usize())
        }
    }

    fn bump_pointer(&self) -> *mut BumpPointer {
        std::ptr::with_exposed_provenance_mut(self.bump_pointer)
    }
}

impl<VM: Binding> Drop for Thread<VM> {
    fn drop(&mut self) {
        // SAFETY: the mutator came from a box, and its thread is gone.
        let mut mutator = unsafe { Box::from_raw(self.mutator()) };
        memory_manager::destroy_mutator(&mut mutator);
    }
}

/// # Safety
/// `address` is that of an object.
pub(crate) unsafe fn object_at(address: usize) -> ObjectReference {
    // SAFETY: the caller's promise.
    unsafe { ObjectReference::from_raw_address_unchecked(Address::from_usize(address)) }
}

/// The slow path of both barriers. Its stub argument is the holder.
pub(crate) unsafe extern "C" fn log_object<VM: Binding>(context: &ThreadContext) {
    // SAFETY: the barrier's code runs on a thread of ours, and passes an object.
    let (mutator, holder) = unsafe { (&mut *Thread::<VM>::of(context).mutator(), object_at(context.stub_argument(0))) };
    mutator.barrier.object_reference_write_slow(holder, VM::slot(holder.to_raw_address()), None);
}

/// The SATB barrier of a weak load. Its stub argument is the object that was read.
pub(crate) unsafe extern "C" fn keep_alive<VM: Binding>(context: &ThreadContext) {
    // SAFETY: as in `log_object`.
    let (mutator, target) = unsafe { (&mut *Thread::<VM>::of(context).mutator(), object_at(context.stub_argument(0))) };
    mutator.barrier.load_weak_reference(target);
}
