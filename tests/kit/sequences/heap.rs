//! A heap that moves every object at every safepoint, and holds each barrier set to its word.
//!
//! Between two safepoints the barriers are active or idle, by chance. At the second, the heap demands:
//!
//! - of every set with cards, that each slot of a survivor that has a new target is remembered;
//! - of active snapshot barriers, that the log has each target that a strong slot lost, and that it leads to each
//!   object that was held only weakly and is now held strongly;
//! - of load barriers, that each slot has a colour, which is good if its target is new. While they are active, slots
//!   are left stale: they lead to poison.
//!
//! It never clears a weak slot, so that the model need not know when it collects.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::ptr::NonNull;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use tollgate_backends::host::ObjectRef;
use tollgate_backends::load::{COLOUR_BITS, ColourTable, Colours, Healer, HostLoadBarriers, StaleSlots};
use tollgate_backends::satb::Log;
use tollgate_backends::{CodeMap, HandlerMap, ThreadContext};

use super::memory::{Holder, Link, Memory, PLACES, pointer_in, with_pointer};
use super::sets::Set;
use crate::front_end::NAN_BOXING;

pub const CARD_DEMANDED: &str = "a store that needs its card";
pub const LOG_DEMANDED: &str = "a store that needs its log entry";
pub const KEEP_ALIVE_DEMANDED: &str = "a weak load that needs its log entry";
pub const SLOT_HEALED: &str = "a stale slot being healed";

/// Short, so that it is often flushed.
const LOG_ENTRIES: usize = 3;

/// The targets of each holder's links.
type Graph = HashMap<Holder, Vec<Option<ObjectRef>>>;

/// Where the last collection put each object.
#[derive(Default)]
struct Moves {
    to: Mutex<HashMap<ObjectRef, ObjectRef>>,
    has_healed: AtomicBool,
}

impl Healer for Moves {
    fn heal(&self, slots: &StaleSlots<'_>) {
        self.has_healed.store(true, Relaxed);
        slots.resolve(|object| self.to.lock().unwrap().get(&object).copied());
    }
}

/// What has happened since the last safepoint, and how that left things.
#[derive(Default)]
struct Epoch {
    is_active: bool,
    survivors: Graph,
    weakly_held: HashSet<ObjectRef>,
    born: Option<ObjectRef>,
    logged: HashSet<ObjectRef>,
}

#[repr(C)]
pub struct Heap {
    pub context: ThreadContext,
    pub code: CodeMap,
    pub handlers: HandlerMap,
    pub set: Set,
    pub memory: Memory,
    pub twin: HostLoadBarriers,
    _colour_table: Vec<u8>,
    colours: Cell<Colours>,
    moves: Arc<Moves>,
    log_buffer: Cell<[usize; LOG_ENTRIES]>,
    epoch: RefCell<Epoch>,
    places_used: Cell<usize>,
    /// Turns by a bit at each safepoint. The barriers are then idle if its lowest two are clear.
    phases: Cell<u64>,
    demands: RefCell<BTreeSet<&'static str>>,
    /// The broken promises. A panic could not unwind through generated code.
    pub faults: RefCell<BTreeSet<&'static str>>,
}

impl Heap {
    pub fn new(set: Set, memory: Memory) -> Box<Self> {
        // Only two pages of it are ever touched.
        let granules = if set == Set::Load { (memory.range().end >> ColourTable::GRANULE_SHIFT) + 1 } else { 0 };
        let (mut table, moves) = (vec![0u8; granules], Arc::<Moves>::default());
        let (encoding, colours) = (memory.encoding, ColourTable::new(table.as_mut_ptr().cast()));
        let heap = Box::new(Self {
            context: ThreadContext::default(),
            code: CodeMap::default(),
            handlers: HandlerMap::default(),
            set,
            memory,
            twin: HostLoadBarriers { encoding, tagging: Some(NAN_BOXING), colours, healer: moves.clone() },
            _colour_table: table,
            colours: Cell::new(Colours::FIRST),
            moves,
            log_buffer: Cell::default(),
            epoch: RefCell::default(),
            places_used: Cell::default(),
            phases: Cell::default(),
            demands: RefCell::default(),
            faults: RefCell::default(),
        });
        heap.context.expose_owner(&*heap);
        // It is never cleared, so every poll and every allocation takes its slow path.
        heap.context.interrupt();
        heap
    }

    pub fn of(context: &ThreadContext) -> &Self {
        // SAFETY: the context of every sequence is the first field of a heap, whose address was exposed.
        unsafe { context.owner() }
    }

    /// Empties the heap for a run.
    pub fn start(&self, phases: u64) {
        self.memory.clear_roots();
        self.epoch.take();
        self.phases.set(phases);
        self.collect();
    }

    /// The barriers that were really needed.
    pub fn demands(&self) -> impl Iterator<Item = &'static str> {
        self.demands.take().into_iter().chain(self.moves.has_healed.load(Relaxed).then_some(SLOT_HEALED))
    }

    pub fn allocate(&self) -> ObjectRef {
        self.collect();
        *self.epoch.borrow_mut().born.insert(self.make(None))
    }

    pub fn flush_log(&self) {
        // SAFETY: the thread is this one, and no barrier runs meanwhile.
        unsafe { Log::of(&self.context).drain(|entries| self.epoch.borrow_mut().logged.extend(entries)) }
    }

    fn make(&self, original: Option<ObjectRef>) -> ObjectRef {
        self.memory.make(self.places_used.replace(self.places_used.get() + 1), original)
    }

    fn require(&self, holds: bool, otherwise: &'static str) -> bool {
        self.faults.borrow_mut().extend((!holds).then_some(otherwise));
        holds
    }

    fn demand(&self, what: &'static str, is_met: bool, otherwise: &'static str) {
        self.demands.borrow_mut().insert(what);
        self.require(is_met, otherwise);
    }

    fn is_coloured(&self, link: Link) -> bool {
        self.set == Set::Load && (link.slot.holder().is_some() || link.is_weak)
    }

    fn target(&self, link: Link, epoch: &Epoch) -> Option<ObjectRef> {
        let pointer = self.memory.pointer(link.slot)?;
        let (colour, colours) = (pointer.address() as u8 & COLOUR_BITS, self.colours.get());
        let object = ObjectRef::from_address(pointer.address() - usize::from(colour))?;
        if self.is_coloured(link) && epoch.is_active && colour == colours.stale_bit() {
            let moved = self.moves.to.lock().unwrap().get(&object).copied();
            self.require(moved.is_some(), "a stale slot leads to no object");
            return moved;
        }
        let good = if self.is_coloured(link) { colours.old() } else { 0 };
        let is_live = epoch.born == Some(object) || epoch.survivors.contains_key(&Some(object));
        (self.require(colour == good, "a slot has the wrong colour")
            && self.require(is_live, "a slot leads to no object"))
        .then_some(object)
    }

    /// `starts`, and what they reach by the links that are `followed`, in a fixed order.
    fn reach(&self, graph: &Graph, starts: Vec<Holder>, followed: impl Fn(Link) -> bool) -> Vec<Holder> {
        let (mut found, mut seen, mut pending) = (Vec::new(), HashSet::new(), starts);
        while let Some(holder) = pending.pop() {
            let Some(targets) = graph.get(&holder).filter(|_| seen.insert(holder)) else { continue };
            let links = self.memory.links(holder).into_iter().zip(targets);
            pending
                .extend(links.filter(|&(link, target)| followed(link) && target.is_some()).map(|(_, &target)| target));
            found.push(holder);
        }
        found
    }

    fn check_barriers(&self, epoch: &Epoch, now: &Graph, strongly_held: &[Holder]) {
        let is_marking = self.set == Set::Satb && epoch.is_active;
        for (&holder, then) in &epoch.survivors {
            let links = self.memory.links(holder).into_iter().zip(then.iter().zip(&now[&holder]));
            for (link, (old, new)) in links.filter(|(_, (old, new))| old != new) {
                if let Some(holder) = holder.filter(|_| new.is_some() && self.set != Set::None) {
                    self.demand(
                        CARD_DEMANDED,
                        self.memory.is_remembered(holder, link.slot),
                        "a store has lost its card",
                    );
                }
                let colour = self.memory.pointer(link.slot).map(|pointer| pointer.address() as u8 & COLOUR_BITS);
                let is_stale = self.is_coloured(link) && colour == Some(self.colours.get().stale_bit());
                self.require(!is_stale, "a stale pointer was stored");
                if let Some(old) = old.filter(|_| is_marking && !link.is_weak) {
                    self.demand(LOG_DEMANDED, epoch.logged.contains(&old), "a store has lost its log entry");
                }
            }
        }
        let marked =
            self.reach(&epoch.survivors, epoch.logged.iter().copied().map(Some).collect(), |link| !link.is_weak);
        for &object in strongly_held.iter().flatten().filter(|object| is_marking && epoch.weakly_held.contains(object))
        {
            self.demand(KEEP_ALIVE_DEMANDED, marked.contains(&Some(object)), "a weak load has lost its log entry");
        }
    }

    /// No generated code is running, or it is waiting in a stub or an exit.
    pub fn collect(&self) {
        if self.set == Set::Satb {
            self.flush_log();
        }
        let epoch = self.epoch.take();
        let holders = epoch.survivors.keys().copied().chain([None, epoch.born]);
        let targets = |holder| self.memory.links(holder).into_iter().map(|link| self.target(link, &epoch)).collect();
        let now: Graph = holders.map(|holder| (holder, targets(holder))).collect();
        let mut roots = vec![None];
        // SAFETY: the thread is in host code, and every function was inserted.
        unsafe { self.code.visit_roots(&self.context, |root| roots.push(pointer_in(*root.word, root.kind))) };
        self.require(roots.iter().all(|root| now.contains_key(root)), "a frame refers to no object");
        let strongly_held = self.reach(&now, roots.clone(), |link| !link.is_weak);
        self.check_barriers(&epoch, &now, &strongly_held);

        let live = self.reach(&now, roots, |_| true);
        assert!(2 * live.len() < PLACES, "the heap is too small");
        let moves: HashMap<_, _> = live.iter().flatten().map(|&object| (object, self.make(Some(object)))).collect();
        now.keys().flatten().for_each(|&object| self.memory.poison(object));
        // SAFETY: as above.
        unsafe {
            self.code.visit_roots(&self.context, |root| {
                if let Some(copy) = pointer_in(*root.word, root.kind).and_then(|object| moves.get(&object)) {
                    *root.word = with_pointer(*root.word, root.kind, copy.address());
                }
            });
        }
        let mut next = Epoch { is_active: self.enter_next_phase(), ..Epoch::default() };
        let moved = |holder: Holder| holder.map(|object| moves[&object]);
        for &holder in &live {
            for (link, &target) in self.memory.links(moved(holder)).into_iter().zip(&now[&holder]) {
                target.inspect(|&target| self.relink(link, target, moves[&target], next.is_active));
            }
            next.survivors.insert(moved(holder), now[&holder].iter().copied().map(moved).collect());
            next.weakly_held.extend(moved(holder).filter(|_| !strongly_held.contains(&holder)));
        }
        self.epoch.replace(next);
        *self.moves.to.lock().unwrap() = moves;
    }

    fn relink(&self, link: Link, from: ObjectRef, to: ObjectRef, is_active: bool) {
        let (object, colour) = match (self.is_coloured(link), is_active) {
            (false, _) => (to, 0),
            (true, false) => (to, self.colours.get().old()),
            (true, true) => (from, self.colours.get().stale_bit()),
        };
        self.memory.repoint(link.slot, object.address() | usize::from(colour));
    }

    /// Says whether the barriers are now active.
    fn enter_next_phase(&self) -> bool {
        let is_active = self.phases.replace(self.phases.get().rotate_right(1)) & 3 != 0;
        match self.set {
            // SAFETY: the thread is at a safepoint, and the buffer is used for nothing else.
            Set::Satb if is_active => unsafe {
                Log::of(&self.context)
                    .open(NonNull::slice_from_raw_parts(NonNull::from(&self.log_buffer).cast(), LOG_ENTRIES));
            },
            Set::Satb => _ = Log::of(&self.context).close(),
            // SAFETY: the thread is at a safepoint, and the twin and its tables cover the heap and live as long.
            Set::Load => unsafe {
                self.colours.update(Colours::flip_all);
                let (range, colours) = (self.memory.range(), self.colours.get());
                for address in range.clone().step_by(1 << ColourTable::GRANULE_SHIFT).chain([range.end - 1]) {
                    self.twin.colours.at(address).store(colours.old(), Relaxed);
                }
                self.twin.arm(&self.context, colours, self.memory.card_table());
                if !is_active {
                    HostLoadBarriers::rest(&self.context);
                }
            },
            Set::None | Set::Card => {}
        }
        is_active
    }
}
