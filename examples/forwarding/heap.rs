//! A ring of nodes, and a collector that moves it from one space to the other, a node at a time, while it is in use.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use tollgate_backends::host::{ObjectRef, Word};
use tollgate_backends::ir::Counters;
use tollgate_backends::{CodeMap, ThreadContext};

use crate::barriers::{FORWARD, FROM_BYTES, FROM_START};

/// A node is a header, a forwarding pointer, and these.
pub const COUNT: i32 = 16;
pub const NEXT: i32 = 24;
pub const PREVIOUS: i32 = 32;

/// Room for the copies of this many threads, of which all but one lose the race.
const THREADS: usize = 4;
/// A prime, by which the collector steps through the nodes.
const STRIDE: usize = 7;

#[derive(Default)]
struct Node([AtomicU64; 5]);

impl Node {
    fn word(&self, offset: i32) -> &AtomicU64 {
        &self.0[offset as usize / 8]
    }

    fn address(&self) -> u64 {
        std::ptr::from_ref(self).expose_provenance() as u64
    }
}

pub struct Heap {
    pub code: CodeMap,
    /// Where the barriers of code that is compiled from now on count themselves.
    pub counters: Option<Arc<Counters>>,
    pub length: usize,
    spaces: [Box<[Node]>; 2],
    pub cycles: AtomicUsize,
    copies: AtomicUsize,
    steps: AtomicUsize,
}

impl Heap {
    pub fn with_ring(length: usize) -> Self {
        let spaces = [(); 2].map(|()| (0..length * THREADS).map(|_| Node::default()).collect::<Box<[_]>>());
        for (index, node) in spaces[0][..length].iter().enumerate() {
            let next = &spaces[0][(index + 1) % length];
            node.word(NEXT).store(next.address(), Relaxed);
            next.word(PREVIOUS).store(node.address(), Relaxed);
        }
        let (code, counters, cycles, copies, steps) = Default::default();
        Self { code, counters, length, spaces, cycles, copies, steps }
    }

    fn old_nodes(&self) -> &[Node] {
        &self.spaces[self.cycles.load(Relaxed) % 2][..self.length]
    }

    fn new_nodes(&self) -> &[Node] {
        &self.spaces[1 - self.cycles.load(Relaxed) % 2]
    }

    fn find(nodes: &[Node], address: u64) -> Option<&Node> {
        nodes.get(address.wrapping_sub(nodes[0].address()) as usize / size_of::<Node>())
    }

    /// The address of a node in from-space.
    pub fn node(&self, index: usize) -> u64 {
        self.old_nodes()[index].address()
    }

    /// The sum of all counts.
    pub fn total(&self) -> u64 {
        self.old_nodes().iter().map(|node| self.copy_of(node).word(COUNT).load(Relaxed)).sum()
    }

    /// The address that the node at `address` has, or now gets, in to-space.
    pub fn evacuate(&self, address: u64) -> u64 {
        Self::find(self.old_nodes(), address).map_or(address, |node| self.copy_of(node).address())
    }

    fn copy_of(&self, node: &Node) -> &Node {
        if node.word(FORWARD).load(SeqCst) == 0 {
            let copy = &self.new_nodes()[self.copies.fetch_add(1, Relaxed)];
            for field in [COUNT, NEXT, PREVIOUS] {
                copy.word(field).store(node.word(field).load(Relaxed), Relaxed);
            }
            // Of the threads that race to here, the first wins.
            let _ = node.word(FORWARD).compare_exchange(0, copy.address(), SeqCst, SeqCst);
        }
        Self::find(self.new_nodes(), node.word(FORWARD).load(SeqCst)).expect("a copy is in to-space")
    }

    /// Moves a node, and points one of its slots to a new copy. Other threads may be running.
    pub fn update(&self, index: usize, field: i32) {
        let slot = self.copy_of(&self.old_nodes()[index * STRIDE % self.length]).word(field);
        let old = slot.load(SeqCst);
        let _ = slot.compare_exchange(old, self.evacuate(old), SeqCst, SeqCst);
    }
}

#[repr(C)]
pub struct Thread<'a> {
    /// First, so that a slow path can find the rest.
    pub context: ThreadContext,
    pub heap: &'a Heap,
}

impl<'a> Thread<'a> {
    pub fn new(heap: &'a Heap) -> Box<Self> {
        let thread = Box::new(Self { context: ThreadContext::default(), heap });
        thread.context.expose_owner(&*thread);
        thread.learn_from_space();
        thread
    }

    fn learn_from_space(&self) {
        self.context.barrier_word(FROM_START).store(self.heap.node(0) as usize, Relaxed);
        self.context.barrier_word(FROM_BYTES).store(size_of_val(self.heap.old_nodes()), Relaxed);
    }

    /// Ends the cycle and starts the next.
    ///
    /// # Safety
    /// This is the heap's only thread, and it is waiting in a poll.
    unsafe fn flip(&self) {
        let heap = self.heap;
        (0..heap.length).for_each(|index| [NEXT, PREVIOUS].into_iter().for_each(|field| heap.update(index, field)));
        // SAFETY: the caller's promise.
        unsafe { heap.code.visit_roots(&self.context, |root| root.word.0 = heap.evacuate(root.word.0)) };
        heap.old_nodes().iter().flat_map(|node| &node.0).for_each(|word| word.store(0, Relaxed));
        heap.copies.store(0, Relaxed);
        heap.cycles.fetch_add(1, Relaxed);
        self.learn_from_space();
    }
}

/// The slow path of a write from Rust.
///
/// # Safety
/// `context` is that of a [`Thread`].
pub unsafe fn evacuate(context: &ThreadContext, object: ObjectRef) -> ObjectRef {
    // SAFETY: the caller's promise.
    let heap = unsafe { context.owner::<Thread<'_>>() }.heap;
    Word(heap.evacuate(object.address() as u64)).object().expect("a copy is not null")
}

/// The slow path of a write from generated code.
///
/// # Safety
/// A stub calls it with the context of a [`Thread`].
pub unsafe extern "C" fn evacuate_argument(context: &ThreadContext) {
    // SAFETY: the caller's promise.
    let heap = unsafe { context.owner::<Thread<'_>>() }.heap;
    context.set_stub_result(heap.evacuate(context.stub_argument(0) as u64) as usize);
}

/// The slow path of a poll: one step of the collector.
///
/// # Safety
/// A stub calls it with the context of a heap's only [`Thread`].
pub unsafe extern "C" fn step(context: &ThreadContext) {
    // SAFETY: the caller's promise.
    let thread = unsafe { context.owner::<Thread<'_>>() };
    let step = thread.heap.steps.fetch_add(1, Relaxed) + 1;
    if step % (2 * thread.heap.length) == 0 {
        // SAFETY: the caller's promise.
        unsafe { thread.flip() }
    } else {
        thread.heap.update(step / 2, [NEXT, PREVIOUS][step % 2]);
    }
}
