//! What MMTk asks of any language: its layout, its roots, and a way to stop it. Only the frame walk is Tollgate's.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Condvar, Mutex};

use tollgate_backends::host::ObjectRef;
use tollgate_backends::ir::RefKind;
use tollgate_mmtk::Binding;
use tollgate_mmtk::mmtk::util::alloc::AllocationError;
use tollgate_mmtk::mmtk::util::copy::{CopySemantics, GCWorkerCopyContext};
use tollgate_mmtk::mmtk::util::heap::GCTriggerPolicy;
use tollgate_mmtk::mmtk::util::{Address, ObjectReference, OpaquePointer, VMMutatorThread, VMThread, VMWorkerThread};
use tollgate_mmtk::mmtk::vm::*;
use tollgate_mmtk::mmtk::{GcStatus, Mutator};

use super::heap;
use super::trigger::Trigger;
use super::value::{Object, TAGGING, Tag, WORD, offset_of_slot};

#[derive(Default)]
pub struct Scheme;

impl VMBinding for Scheme {
    type VMObjectModel = Self;
    type VMScanning = Self;
    type VMCollection = Self;
    type VMActivePlan = Self;
    type VMReferenceGlue = Self;
    type VMSlot = Slot;
    type VMMemorySlice = slot::UnimplementedMemorySlice<Slot>;
    const MIN_ALIGNMENT: usize = WORD;
}

impl Binding for Scheme {
    fn slot(address: Address) -> Slot {
        Slot(address, RefKind::MaybeRef)
    }
}

/// A word that holds a value, or an unboxed reference. Generated frames have both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slot(Address, RefKind);

impl Slot {
    fn word(&self) -> &AtomicU64 {
        // SAFETY: MMTk uses a slot only while its object, frame or root is live.
        unsafe { self.0.as_ref() }
    }
}

impl slot::Slot for Slot {
    fn load(&self) -> Option<ObjectReference> {
        let word = self.word().load(Relaxed);
        let address = if self.1 == RefKind::Ref { word } else { TAGGING.address(word)? };
        ObjectReference::from_raw_address(Address::from_ptr::<u8>(std::ptr::with_exposed_provenance(address as usize)))
    }

    fn store(&self, object: ObjectReference) {
        let moved = TAGGING.with_address(self.word().load(Relaxed), object.to_raw_address().as_usize() as u64);
        self.word().store(moved, Relaxed);
    }
}

fn ours(object: ObjectReference) -> Object {
    Object(ObjectRef::from_address(object.to_raw_address().as_usize()).expect("a reference is not null"))
}

/// Defines functions that MMTk demands, and calls only for plans and features that are not in use.
macro_rules! unused {
    ($(fn $name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {$(
        fn $name($(_: $parameter),*) $(-> $result)? {
            unreachable!(concat!("neither plan calls ", stringify!($name)))
        }
    )*};
}

impl ObjectModel<Self> for Scheme {
    const GLOBAL_LOG_BIT_SPEC: VMGlobalLogBitSpec = VMGlobalLogBitSpec::side_first();
    const LOCAL_FORWARDING_POINTER_SPEC: VMLocalForwardingPointerSpec = VMLocalForwardingPointerSpec::in_header(0);
    const LOCAL_FORWARDING_BITS_SPEC: VMLocalForwardingBitsSpec = VMLocalForwardingBitsSpec::in_header(0);
    const LOCAL_MARK_BIT_SPEC: VMLocalMarkBitSpec = VMLocalMarkBitSpec::side_first();
    const LOCAL_LOS_MARK_NURSERY_SPEC: VMLocalLOSMarkNurserySpec =
        VMLocalLOSMarkNurserySpec::side_after(Self::LOCAL_MARK_BIT_SPEC.as_spec());
    const UNIFIED_OBJECT_REFERENCE_ADDRESS: bool = true;
    const OBJECT_REF_OFFSET_LOWER_BOUND: isize = 0;

    fn copy(from: ObjectReference, how: CopySemantics, context: &mut GCWorkerCopyContext<Self>) -> ObjectReference {
        let bytes = ours(from).size();
        let to = context.alloc_copy(from, bytes, WORD, 0, how);
        // SAFETY: both are this long.
        unsafe { to.to_mut_ptr::<u8>().copy_from_nonoverlapping(from.to_raw_address().to_ptr(), bytes) };
        let copy = ObjectReference::from_raw_address(to).expect("MMTk has reserved room for copies");
        context.post_copy(copy, bytes, how);
        copy
    }

    fn get_current_size(object: ObjectReference) -> usize {
        ours(object).size()
    }

    fn ref_to_object_start(object: ObjectReference) -> Address {
        object.to_raw_address()
    }

    fn ref_to_header(object: ObjectReference) -> Address {
        object.to_raw_address()
    }

    unused! {
        fn copy_to(ObjectReference, ObjectReference, Address) -> Address;
        fn get_reference_when_copied_to(ObjectReference, Address) -> ObjectReference;
        fn get_size_when_copied(ObjectReference) -> usize;
        fn get_align_when_copied(ObjectReference) -> usize;
        fn get_align_offset_when_copied(ObjectReference) -> usize;
        fn get_type_descriptor(ObjectReference) -> &'static [i8];
        fn dump_object(ObjectReference);
    }
}

impl Scanning<Self> for Scheme {
    fn scan_object<V: SlotVisitor<Slot>>(_: VMWorkerThread, object: ObjectReference, visitor: &mut V) {
        let (tag, start) = (ours(object).tag(), object.to_raw_address());
        let kind = if tag == Tag::Table { RefKind::Ref } else { RefKind::MaybeRef };
        let slots = if tag.is_text() { 0 } else { ours(object).length() };
        (0..slots).for_each(|index| visitor.visit_slot(Slot(start + offset_of_slot(index), kind)));
    }

    fn scan_roots_in_mutator_thread(_: VMWorkerThread, _: &mut Mutator<Self>, mut work: impl RootsWorkFactory<Slot>) {
        let (heap, mut slots) = (heap(), Vec::new());
        let add =
            |root: tollgate_backends::StackRoot<'_>| slots.push(Slot(Address::from_mut_ptr(root.word), root.kind));
        // SAFETY: the thread is stopped in an allocation, and the maps of every function were inserted.
        unsafe { heap.stack_maps.visit_roots(heap.thread.context(), add) };
        work.create_process_roots_work(slots);
    }

    fn scan_vm_specific_roots(_: VMWorkerThread, mut work: impl RootsWorkFactory<Slot>) {
        let roots = &mut *heap().roots();
        let cells = roots.all.iter().map(|root| Address::from_mut_ptr(root.0.as_ptr()));
        let stack = roots.stack.iter_mut().map(|value| Address::from_mut_ptr(value));
        work.create_process_roots_work(cells.chain(stack).map(Self::slot).collect());
    }

    fn notify_initial_thread_scan_complete(_: bool, _: VMWorkerThread) {}

    unused! {
        fn supports_return_barrier() -> bool;
        fn prepare_for_roots_re_scanning();
    }
}

/// Only an allocation starts a pause, so the one thread always stops by itself. With more, `stop_all_mutators` would
/// call `ThreadContext::interrupt` on each, and their polls would stop them.
#[derive(Default)]
pub struct Pauses {
    is_stopped: Mutex<bool>,
    changed: Condvar,
    pub count: AtomicU64,
    /// How many of them left the marker running.
    pub markings: AtomicU64,
}

impl Pauses {
    fn set(&self, is_stopped: bool) {
        *self.is_stopped.lock().expect("a panic ends the process") = is_stopped;
        self.changed.notify_all();
    }

    fn wait_for(&self, is_stopped: bool) {
        let state = self.is_stopped.lock().expect("a panic ends the process");
        drop(self.changed.wait_while(state, |state| *state != is_stopped));
    }
}

impl Collection<Self> for Scheme {
    fn block_for_gc(_: VMMutatorThread) {
        heap().pauses.set(true);
        heap().pauses.wait_for(false);
    }

    fn stop_all_mutators<F: FnMut(&'static mut Mutator<Self>)>(_: VMWorkerThread, visit: F) {
        heap().pauses.wait_for(true);
        // SAFETY: the thread is stopped.
        unsafe { heap().thread.return_buffer() };
        Self::mutators().for_each(visit);
    }

    fn resume_mutators(_: VMWorkerThread) {
        let is_marking = heap().collector.mmtk().get_gc_status() == GcStatus::InConcurrentGC;
        heap().pauses.markings.fetch_add(is_marking.into(), Relaxed);
        heap().pauses.count.fetch_add(1, Relaxed);
        heap().pauses.set(false);
    }

    fn spawn_gc_thread(_: VMThread, GCThreadContext::Worker(worker): GCThreadContext<Self>) {
        // Any address will do: the mutator's is null.
        let name = VMWorkerThread(VMThread(OpaquePointer::from_address(Address::from_ref(heap()))));
        std::thread::spawn(move || worker.run(name, heap().collector.mmtk()));
    }

    fn create_gc_trigger() -> Box<dyn GCTriggerPolicy<Self>> {
        Box::<Trigger>::default()
    }

    /// The allocation gives null, and that becomes a Scheme error.
    fn out_of_memory(_: VMThread, error: AllocationError) {
        assert!(matches!(error, AllocationError::HeapOutOfMemory), "the system has no memory left");
    }
}

impl ActivePlan<Self> for Scheme {
    fn is_mutator(thread: VMThread) -> bool {
        thread.0.is_null()
    }

    fn mutator(_: VMMutatorThread) -> &'static mut Mutator<Self> {
        // SAFETY: MMTk asks only while the thread is stopped, or on that thread.
        unsafe { &mut *heap().thread.mutator() }
    }

    fn mutators<'a>() -> Box<dyn Iterator<Item = &'a mut Mutator<Self>> + 'a> {
        Box::new(std::iter::once(Self::mutator(VMMutatorThread(VMThread::UNINITIALIZED))))
    }

    fn number_of_mutators() -> usize {
        1
    }
}

impl ReferenceGlue<Self> for Scheme {
    type FinalizableType = ObjectReference;

    unused! {
        fn clear_referent(ObjectReference);
        fn get_referent(ObjectReference) -> Option<ObjectReference>;
        fn set_referent(ObjectReference, ObjectReference);
        fn enqueue_references(&[ObjectReference], VMWorkerThread);
    }
}
