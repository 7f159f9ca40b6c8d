//! A binding that stops one thread, with a few roots and objects that MMTk takes to refer to nothing. It notes what
//! is scanned.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::sync::{Barrier, Mutex, OnceLock};

use tollgate_mmtk::mmtk::util::copy::{CopySemantics, GCWorkerCopyContext};
use tollgate_mmtk::mmtk::util::{Address, ObjectReference, OpaquePointer, VMMutatorThread, VMThread, VMWorkerThread};
use tollgate_mmtk::mmtk::vm::*;
use tollgate_mmtk::mmtk::{MMTK, MMTKBuilder, Mutator};
use tollgate_mmtk::{Binding, Collector, Thread};

/// An object is its size, and then references. This is the first.
pub const FIELD: usize = 8;

/// The first field of each object that MMTk has scanned.
pub static SCANNED: Mutex<Vec<usize>> = Mutex::new(Vec::new());
pub static ROOTS: [AtomicUsize; 128] = [const { AtomicUsize::new(0) }; _];
pub static PAUSES: AtomicUsize = AtomicUsize::new(0);
/// The thread and a worker meet as a pause begins, and as it ends.
static MEETING: Barrier = Barrier::new(2);
static INSTANCE: OnceLock<MMTK<Vm>> = OnceLock::new();
static MUTATOR: AtomicPtr<Mutator<Vm>> = AtomicPtr::new(std::ptr::null_mut());

#[derive(Default)]
pub struct Vm;

/// Starts MMTk, which a process can do only once.
pub fn start(plan: &str) -> (Collector<Vm>, Thread<Vm>) {
    let mut builder = MMTKBuilder::new_no_env_vars();
    assert!(builder.set_option("plan", plan) && builder.set_option("gc_trigger", "FixedHeapSize:64M"));
    let collector = Collector::new(INSTANCE.get_or_init(|| builder.build())).unwrap();
    let thread = collector.bind(VMMutatorThread(VMThread::UNINITIALIZED));
    MUTATOR.store(thread.mutator(), Relaxed);
    collector.mmtk().initialize_collection(VMThread::UNINITIALIZED);
    (collector, thread)
}

impl Binding for Vm {
    fn slot(address: Address) -> Address {
        address
    }
}

impl VMBinding for Vm {
    type VMObjectModel = Self;
    type VMScanning = Self;
    type VMCollection = Self;
    type VMActivePlan = Self;
    type VMReferenceGlue = Self;
    type VMSlot = Address;
    type VMMemorySlice = Range<Address>;
    const MIN_ALIGNMENT: usize = 8;
}

macro_rules! unused {
    ($(fn $name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {$(
        fn $name($(_: $parameter),*) $(-> $result)? {
            unreachable!("no test comes to this")
        }
    )*};
}

impl ObjectModel<Self> for Vm {
    const GLOBAL_LOG_BIT_SPEC: VMGlobalLogBitSpec = VMGlobalLogBitSpec::side_first();
    const LOCAL_FORWARDING_POINTER_SPEC: VMLocalForwardingPointerSpec = VMLocalForwardingPointerSpec::in_header(0);
    const LOCAL_FORWARDING_BITS_SPEC: VMLocalForwardingBitsSpec = VMLocalForwardingBitsSpec::in_header(0);
    const LOCAL_MARK_BIT_SPEC: VMLocalMarkBitSpec = VMLocalMarkBitSpec::side_first();
    const LOCAL_LOS_MARK_NURSERY_SPEC: VMLocalLOSMarkNurserySpec =
        VMLocalLOSMarkNurserySpec::side_after(Self::LOCAL_MARK_BIT_SPEC.as_spec());
    const UNIFIED_OBJECT_REFERENCE_ADDRESS: bool = true;
    const OBJECT_REF_OFFSET_LOWER_BOUND: isize = 0;

    fn get_current_size(object: ObjectReference) -> usize {
        // SAFETY: the object is live.
        unsafe { object.to_raw_address().load() }
    }

    fn ref_to_object_start(object: ObjectReference) -> Address {
        object.to_raw_address()
    }

    fn ref_to_header(object: ObjectReference) -> Address {
        object.to_raw_address()
    }

    unused! {
        fn copy(ObjectReference, CopySemantics, &mut GCWorkerCopyContext<Self>) -> ObjectReference;
        fn copy_to(ObjectReference, ObjectReference, Address) -> Address;
        fn get_reference_when_copied_to(ObjectReference, Address) -> ObjectReference;
        fn get_size_when_copied(ObjectReference) -> usize;
        fn get_align_when_copied(ObjectReference) -> usize;
        fn get_align_offset_when_copied(ObjectReference) -> usize;
        fn get_type_descriptor(ObjectReference) -> &'static [i8];
        fn dump_object(ObjectReference);
    }
}

impl Scanning<Self> for Vm {
    fn scan_object<V: SlotVisitor<Address>>(_: VMWorkerThread, object: ObjectReference, _: &mut V) {
        // SAFETY: every object has a field.
        SCANNED.lock().unwrap().push(unsafe { (object.to_raw_address() + FIELD).load() });
    }

    fn notify_initial_thread_scan_complete(_: bool, _: VMWorkerThread) {}

    fn scan_roots_in_mutator_thread(_: VMWorkerThread, _: &mut Mutator<Self>, _: impl RootsWorkFactory<Address>) {}

    fn scan_vm_specific_roots(_: VMWorkerThread, mut work: impl RootsWorkFactory<Address>) {
        work.create_process_roots_work(ROOTS.iter().map(|root| Address::from_mut_ptr(root.as_ptr())).collect());
    }

    unused! {
        fn supports_return_barrier() -> bool;
        fn prepare_for_roots_re_scanning();
    }
}

impl Collection<Self> for Vm {
    fn block_for_gc(_: VMMutatorThread) {
        MEETING.wait();
        MEETING.wait();
        PAUSES.fetch_add(1, Relaxed);
    }

    /// The thread has returned its buffer before it stops.
    fn stop_all_mutators<F: FnMut(&'static mut Mutator<Self>)>(_: VMWorkerThread, visit: F) {
        MEETING.wait();
        Self::mutators().for_each(visit);
    }

    fn resume_mutators(_: VMWorkerThread) {
        MEETING.wait();
    }

    fn spawn_gc_thread(_: VMThread, GCThreadContext::Worker(worker): GCThreadContext<Self>) {
        let name = VMWorkerThread(VMThread(OpaquePointer::from_address(Address::from_ref(&MEETING))));
        std::thread::spawn(move || worker.run(name, INSTANCE.get().unwrap()));
    }
}

impl ActivePlan<Self> for Vm {
    fn is_mutator(thread: VMThread) -> bool {
        thread.0.is_null()
    }

    fn mutators<'a>() -> Box<dyn Iterator<Item = &'a mut Mutator<Self>> + 'a> {
        // SAFETY: MMTk asks only while the thread is stopped.
        Box::new(std::iter::once(unsafe { &mut *MUTATOR.load(Relaxed) }))
    }

    fn number_of_mutators() -> usize {
        1
    }

    unused! {
        fn mutator(VMMutatorThread) -> &'static mut Mutator<Self>;
    }
}

impl ReferenceGlue<Self> for Vm {
    type FinalizableType = ObjectReference;

    unused! {
        fn clear_referent(ObjectReference);
        fn get_referent(ObjectReference) -> Option<ObjectReference>;
        fn set_referent(ObjectReference, ObjectReference);
        fn enqueue_references(&[ObjectReference], VMWorkerThread);
    }
}
