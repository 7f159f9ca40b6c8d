//! A heap with two halves. A collection checks every slot that it meets, moves every object and poisons the old half.
//! Its barrier set counts the stores that generated code makes.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Barrier, Weak};

use parking_lot::lock_api::RawRwLock as _;
use parking_lot::{Mutex, RawRwLock};
use tollgate_heap_loader::backends::host::{Encoding, HostBarrierSet, ObjectRef, Slot};
use tollgate_heap_loader::backends::ir::codegen::ir::{AtomicRmwOp, InstBuilder, MemFlagsData, Value, types};
use tollgate_heap_loader::backends::ir::{Access, BarrierSet, Emitter, ModRefBarrierSet, Ordering, Strength};
use tollgate_heap_loader::backends::none::HostNoBarriers;
use tollgate_heap_loader::backends::{Error, Linker, ThreadContext};
use tollgate_heap_loader::{Heap, Layout, Model, Shape, Type};

use crate::graph::Kind;

const POISON: u8 = 0xfd;
/// The header of a table. That of a kind is its position.
const TABLE: u32 = Kind::ALL.len() as u32;

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub is_wide: bool,
    /// 4, as in the file, or 8.
    pub header_bytes: usize,
    pub budget: usize,
    /// How many reservations are granted, whatever the budget said.
    pub reservations: usize,
    pub half_bytes: usize,
    pub run_bytes: usize,
}

impl Setup {
    pub const ROOMY: Self = Self {
        is_wide: false,
        header_bytes: 4,
        budget: usize::MAX,
        reservations: usize::MAX,
        half_bytes: 4 << 20,
        run_bytes: 256,
    };
    pub const CAREFUL: Self = Self { budget: 0, ..Self::ROOMY };
}

pub struct TestHeap {
    setup: Setup,
    memory: Vec<u64>,
    barriers: HostNoBarriers,
    layouts: Vec<(Type, Layout)>,
    /// Running threads share it, and a collection has it alone.
    world: Arc<RawRwLock>,
    state: Mutex<State>,
    /// Strong, then weak.
    pub stores: [AtomicUsize; 2],
    pub collects_at_polls: AtomicBool,
}

#[derive(Default)]
struct State {
    free: std::ops::Range<usize>,
    tables: Vec<Weak<Mutex<ObjectRef>>>,
    interned: HashMap<Vec<u8>, ObjectRef>,
    enable: Option<Arc<dyn Fn() + Send + Sync>>,
    reservations: usize,
    /// Each that the loader has been given, and its bytes.
    rooms: Vec<(ObjectRef, usize)>,
    stop: Option<Arc<Barrier>>,
}

pub struct Thread(ThreadContext, Arc<RawRwLock>);

impl Drop for Thread {
    fn drop(&mut self) {
        // SAFETY: a thread holds the lock outside `blocking`.
        unsafe { self.1.unlock_shared() }
    }
}

impl TestHeap {
    pub fn new(setup: Setup) -> Arc<Self> {
        let mut memory = Vec::<u64>::with_capacity(setup.half_bytes / 4);
        let start = memory.as_mut_ptr().expose_provenance();
        let encoding = if setup.is_wide { Encoding::Wide } else { Encoding::Narrow { base: start - 8, shift: 3 } };
        let (body, ref_bytes) = (setup.header_bytes, encoding.ref_bytes());
        let lay_out = |(ty, header): (Type, u64)| {
            let (tail, fields) = match &ty.shape {
                Shape::Struct { plain_bytes, strong, weak } => {
                    ((body + *plain_bytes as usize).next_multiple_of(ref_bytes), strong.len() + weak.len())
                }
                _ => (2 * body, 0),
            };
            (ty, Layout { header, body, tail, size: (tail + fields * ref_bytes).next_multiple_of(8) })
        };
        let layouts = Kind::ALL.into_iter().chain([Kind::List]).map(Kind::describe).zip(0..).map(lay_out).collect();
        let state = Mutex::new(State { free: start..start + setup.half_bytes, ..State::default() });
        let (world, (stores, collects_at_polls)) = (Arc::new(RawRwLock::INIT), Default::default());
        let barriers = HostNoBarriers(encoding);
        Arc::new(Self { setup, memory, barriers, layouts, world, state, stores, collects_at_polls })
    }

    /// Makes the next thread that asks for a room, or gives back a table, meet the caller at the barrier twice.
    pub fn stop_at_next_room(&self) -> Arc<Barrier> {
        Arc::clone(self.state.lock().stop.insert(Arc::new(Barrier::new(2))))
    }

    fn stop_if_asked(&self) {
        let stop = self.state.lock().stop.take();
        stop.inspect(|barrier| _ = [barrier.wait(), barrier.wait()]);
    }

    pub fn is_held(&self) -> bool {
        self.state.lock().enable.is_some()
    }

    pub fn live_tables(&self) -> usize {
        self.state.lock().tables.iter().filter(|table| table.strong_count() > 0).count()
    }

    fn bump(&self, bytes: usize, fill: u8) -> Option<ObjectRef> {
        let free = &mut self.state.lock().free;
        let room = ObjectRef::from_address(free.start).filter(|_| bytes <= free.len())?;
        free.start += bytes;
        // SAFETY: the room is new.
        unsafe { room.pointer::<u8>(0).write_bytes(fill, bytes) };
        Some(room)
    }

    /// An object's header, plain part, slots and size.
    fn parts(&self, object: ObjectRef) -> (u32, &[u8], Vec<Slot>, usize) {
        let offset = object.address().wrapping_sub(self.memory.as_ptr().addr());
        assert!(offset < 2 * self.setup.half_bytes, "a slot holds {:#x}, which is no object", object.address());
        // SAFETY: the address is in the heap, and a bad header fails before more is read.
        unsafe {
            let header = object.pointer::<u32>(0).read();
            let ((ty, layout), ref_bytes) = (&self.layouts[header as usize], self.barriers.0.ref_bytes());
            let length = || object.pointer::<u32>(layout.body).read() as usize;
            let (at, plain, slots, elements) = match &ty.shape {
                Shape::Struct { plain_bytes, strong, weak } => {
                    (layout.body, *plain_bytes as usize, strong.len() + weak.len(), 0)
                }
                &Shape::Plain(each) => (layout.tail, length() * usize::from(each), 0, length() * usize::from(each)),
                Shape::References(_) => (0, 0, length(), length() * ref_bytes),
            };
            let slots = (0..slots).map(|index| Slot::field(object, layout.tail + index * ref_bytes)).collect();
            let plain = std::slice::from_raw_parts(object.pointer(at), plain);
            (header, plain, slots, (layout.size + elements).next_multiple_of(8))
        }
    }

    fn load(&self, slot: Slot) -> Option<ObjectRef> {
        // SAFETY: slots come from `parts`.
        unsafe { self.barriers.0.load(slot, Ordering::Unordered) }.object()
    }

    pub fn read(&self, object: ObjectRef) -> (Kind, Vec<u8>, Vec<Option<ObjectRef>>) {
        let (header, plain, slots, _) = self.parts(object);
        let kind = Kind::ALL[header as usize];
        // SAFETY: it is an array.
        let length = || unsafe { object.pointer::<u32>(self.setup.header_bytes).read() };
        let plain = if kind == Kind::Units { vec![0; length() as usize] } else { plain.into() };
        (kind, plain, slots.into_iter().map(|slot| self.load(slot)).collect())
    }

    /// The objects in all rooms, if nothing has been collected. Panics unless they fill each room exactly, and those
    /// that share one are within the heap's limit.
    pub fn walk_rooms(&self) -> Vec<ObjectRef> {
        let mut objects = Vec::new();
        for &(room, bytes) in &self.state.lock().rooms {
            let mut used = 0;
            while used < bytes {
                let object = ObjectRef::from_address(room.address() + used).unwrap();
                assert!(used == 0 || bytes <= self.setup.run_bytes, "objects share a room of {bytes} bytes");
                used += self.parts(object).3;
                objects.push(object);
            }
            assert!(bytes > 0 && used == bytes, "a room of {bytes} bytes holds {used}");
        }
        objects
    }

    fn text(&self, string: ObjectRef) -> Vec<u8> {
        self.read(self.read(string).2[0].expect("a string has its bytes")).1
    }

    pub fn is_canonical(&self, object: ObjectRef) -> bool {
        self.read(object).0 == Kind::String && self.state.lock().interned.get(&self.text(object)) == Some(&object)
    }

    /// The caller is not attached, or is blocking.
    pub fn collect(&self) {
        let enable = self.state.lock().enable.clone();
        enable.inspect(|enable| enable());
        self.world.lock_exclusive();
        let mut state = self.state.lock();
        assert!(state.enable.is_none(), "the raw phase has not ended");
        let (start, half) = (self.memory.as_ptr().addr(), self.setup.half_bytes);
        let old = state.free.end - half..state.free.start;
        let mut top = if old.start == start { start + half } else { start };
        let (end, mut moved, mut pending) = (top + half, HashMap::new(), Vec::new());
        let mut forward = |object: ObjectRef, pending: &mut Vec<ObjectRef>| {
            *moved.entry(object).or_insert_with(|| {
                assert!(old.contains(&object.address()), "a slot is stale, or holds a number");
                let (size, copy) = (self.parts(object).3, ObjectRef::from_address(top).unwrap());
                // SAFETY: the other half has room for all that is in this one.
                unsafe { copy.pointer::<u8>(0).copy_from(object.pointer(0), size) };
                top += size;
                pending.push(copy);
                copy
            })
        };
        for table in state.tables.iter().filter_map(Weak::upgrade) {
            let table = &mut *table.lock();
            *table = forward(*table, &mut pending);
        }
        state.interned.values_mut().for_each(|string| *string = forward(*string, &mut pending));
        while let Some(holder) = pending.pop() {
            let (header, _, slots, _) = self.parts(holder);
            for (index, slot) in slots.into_iter().enumerate() {
                let Some(target) = self.load(slot).map(|target| forward(target, &mut pending)) else { continue };
                let wanted = Kind::ALL.get(header as usize).and_then(|kind| kind.target(index));
                assert!(wanted.is_none_or(|kind| kind as u32 == self.parts(target).0), "a slot has the wrong type");
                // SAFETY: the slot is the copy's.
                unsafe { self.barriers.0.store(slot, target.into(), Ordering::Unordered) };
            }
        }
        state.free = top..end;
        // SAFETY: nothing refers to the old half now, and this thread took the lock above.
        unsafe {
            std::ptr::with_exposed_provenance_mut::<u8>(old.start).write_bytes(POISON, old.len());
            self.world.unlock_exclusive();
        }
    }
}

/// Adds one to the counter at the first address for each strong store, and at the second for each weak one.
struct Counting([usize; 2]);

impl ModRefBarrierSet for Counting {
    fn post_barrier(&self, emit: &mut Emitter<'_>, access: &Access, _count: Option<Value>, _new: Option<Value>) {
        assert!(access.decorators.uninitialised);
        let counter = self.0[usize::from(access.decorators.strength == Strength::Weak)];
        let [counter, one] = [counter as i64, 1].map(|constant| emit.ins().iconst(types::I64, constant));
        emit.ins().atomic_rmw(types::I64, MemFlagsData::trusted(), AtomicRmwOp::Add, counter, one);
    }
}

// SAFETY: rooms are distinct parts of the memory, and objects move only while no thread shares `world`.
unsafe impl Heap for TestHeap {
    type Thread = Thread;
    type Table = Arc<Mutex<ObjectRef>>;

    fn model(&self) -> Model {
        Model { run_bytes: self.setup.run_bytes, elements_offset: 2 * self.setup.header_bytes }
    }

    fn host_barriers(&self) -> &dyn HostBarrierSet {
        &self.barriers
    }

    fn barrier_set(&self, _linker: &mut dyn Linker) -> Result<Box<dyn BarrierSet>, Error> {
        Ok(Box::new(Counting(self.stores.each_ref().map(|counter| counter.as_ptr().expose_provenance()))))
    }

    fn checks_code(&self) -> bool {
        true
    }

    fn attach(&self) -> Thread {
        self.world.lock_shared();
        Thread(ThreadContext::default(), Arc::clone(&self.world))
    }

    fn context<'t>(&self, thread: &'t Thread) -> &'t ThreadContext {
        &thread.0
    }

    fn poll(&self, thread: &mut Thread) {
        self.blocking(thread, || self.collects_at_polls.load(Relaxed).then(|| self.collect()));
    }

    fn blocking<R>(&self, _thread: &mut Thread, wait: impl FnOnce() -> R) -> R {
        // SAFETY: the thread holds the lock, and takes it again below.
        unsafe { self.world.unlock_shared() };
        let result = wait();
        self.world.lock_shared();
        result
    }

    fn resolve(&self, name: &str) -> Option<(Type, Layout)> {
        self.layouts.iter().find(|(ty, _)| ty.name == name).cloned()
    }

    fn new_table(&self, _thread: &mut Thread, length: usize) -> Option<Self::Table> {
        let body = self.setup.header_bytes;
        let table = self.bump((2 * body + length * self.barriers.0.ref_bytes()).next_multiple_of(8), 0)?;
        // SAFETY: the room is new.
        unsafe {
            [(0, TABLE), (body, length as u32)]
                .into_iter()
                .for_each(|(at, field)| table.pointer::<u32>(at).write(field))
        };
        let table = Arc::new(Mutex::new(table));
        self.state.lock().tables.push(Arc::downgrade(&table));
        Some(table)
    }

    fn locate(&self, _thread: &Thread, table: &Self::Table) -> ObjectRef {
        *table.lock()
    }

    fn free_table(&self, thread: &mut Thread, _table: Self::Table) {
        self.blocking(thread, || self.stop_if_asked());
    }

    fn allocate(&self, thread: &mut Thread, bytes: usize) -> Option<ObjectRef> {
        assert!(!self.is_held(), "the careful copy has begun in the raw phase");
        self.blocking(thread, || self.stop_if_asked());
        let room = self.bump(bytes, if bytes > self.model().run_bytes { 0 } else { POISON })?;
        self.state.lock().rooms.push((room, bytes));
        Some(room)
    }

    unsafe fn intern(&self, _thread: &Thread, strings: &mut [ObjectRef]) {
        let interned = &mut self.state.lock().interned;
        strings.iter_mut().for_each(|string| *string = *interned.entry(self.text(*string)).or_insert(*string));
    }

    fn hold_collections(&self, _thread: &Thread, enable: Box<dyn Fn() + Send + Sync>) -> usize {
        self.state.lock().enable = Some(enable.into());
        self.setup.budget
    }

    fn allow_collections(&self) {
        assert!(self.state.lock().enable.take().is_some(), "collections were allowed twice");
    }

    fn reserve(&self, _thread: &mut Thread, sizes: &[usize]) -> Option<Vec<ObjectRef>> {
        assert!(self.is_held(), "the raw copy has outlasted the raw phase");
        self.stop_if_asked();
        let granted = self.state.lock().reservations;
        self.state.lock().reservations += 1;
        let rooms = sizes.iter().map(|&bytes| self.bump(bytes, POISON).filter(|_| granted < self.setup.reservations));
        let rooms: Vec<_> = rooms.collect::<Option<_>>()?;
        self.state.lock().rooms.extend(rooms.iter().copied().zip(sizes.iter().copied()));
        Some(rooms)
    }
}
