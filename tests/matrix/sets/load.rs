//! The load barrier: a read heals a stale slot, and a write colours its value and dirties a card.
//!
//! Of the two objects, the first is young and was moved by the running cycle. The second is old, and stays in place.

use std::cell::OnceCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tollgate_backends::host::{HostBarrierSet, ObjectRef};
use tollgate_backends::ir::{
    BarrierSet, Compiler, Environment, Kind, Location, RefFormat, Strength, Tagging, Treatment,
};
use tollgate_backends::listing::ListingLinker;
use tollgate_backends::load::{ColourTable, Colours, Healer, HostLoadBarriers, LoadBarriers, StaleSlots};
use tollgate_backends::{Linker, Target};
use tollgate_matrix::{Case, Effects, Heap, History, NAN_BOXING, Operation, Subject, Trace, Width, environment};

use super::card::dirty_cards;

/// The first object was this far below its address, and a dead one is twice as far.
const MOVED_BY: u64 = 0x10_0000;

pub struct Load;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Resting,
    YoungCycle,
    WholeCycle,
    /// The trace of a whole cycle is over, and each weak slot that must read as null still leads to a dead object.
    Clearing,
}

impl Phase {
    /// The colours to an old object and to a young one. They were 1 and 3 before the flip.
    fn good(self) -> [u64; 2] {
        if matches!(self, Self::Resting | Self::YoungCycle) { [1, 5] } else { [2, 6] }
    }

    /// Whether a slot that must read as `value` is stale before the access.
    fn is_stale(self, case: &Case, value: u64) -> bool {
        let is_weak = case.how.strength != Strength::Strong;
        let is_condemned = |address| match self {
            Self::Resting => false,
            Self::YoungCycle => is_young(address),
            Self::WholeCycle => address != 0,
            Self::Clearing => is_weak,
        };
        // A raw access heals nothing, so it is given good slots.
        case.how.treatment != Treatment::Raw && coloured_address(case, value).is_some_and(is_condemned)
    }
}

fn coloured_address(case: &Case, value: u64) -> Option<u64> {
    let is_plain_root = case.location == Location::Root && case.how.strength == Strength::Strong;
    match case.kind {
        Kind::Ref if !is_plain_root => Some(value),
        Kind::MaybeRef if !is_plain_root => NAN_BOXING.address(value),
        _ => None,
    }
}

fn is_young(address: u64) -> bool {
    address >> 16 & 0xf == 0xf
}

fn heals(case: &Case) -> bool {
    case.how.treatment != Treatment::NoKeepAlive || case.how.strength == Strength::Strong
}

struct Mover;

impl Healer for Mover {
    fn heal(&self, slots: &StaleSlots<'_>) {
        slots.resolve(|object| match object.address() as u64 / MOVED_BY % 16 {
            15 => Some(object),
            14 => ObjectRef::from_address(object.address() + MOVED_BY as usize),
            _ => None,
        });
    }
}

/// The twin for a width, which stays where it is for as long as the test's thread runs.
fn twin<R>(width: Width, action: impl FnOnce(&HostLoadBarriers) -> R) -> R {
    thread_local!(static TWINS: [OnceCell<(HostLoadBarriers, Vec<u8>)>; 5] = Default::default());
    let make = || {
        // Only two pages of it are ever touched.
        let mut table = vec![0; (width.objects()[0] >> 16) as usize + 1];
        let (encoding, colours) = (width.encoding(), ColourTable::new(table.as_mut_ptr().cast()));
        (HostLoadBarriers { encoding, tagging: Some(NAN_BOXING), colours, healer: Arc::new(Mover) }, table)
    };
    TWINS.with(|twins| action(&twins[width as usize].get_or_init(make).0))
}

// SAFETY: the set touches only the mock heap and what this file owns.
unsafe impl Subject for Load {
    type Phase = Phase;
    const PHASES: &'static [Phase] = &[Phase::Resting, Phase::YoungCycle, Phase::WholeCycle, Phase::Clearing];

    fn barriers(heap: &Heap, linker: &mut dyn Linker) -> impl BarrierSet + 'static {
        twin(heap.width, |twin| LoadBarriers::new(linker, twin).unwrap())
    }

    fn twin(heap: &Heap) -> impl HostBarrierSet {
        twin(heap.width, HostLoadBarriers::clone)
    }

    fn enter(heap: &Heap, phase: Phase) {
        let is_whole = matches!(phase, Phase::WholeCycle | Phase::Clearing);
        let colours = if is_whole { Colours::FIRST.flip_all() } else { Colours::FIRST.flip_young() };
        // SAFETY: the thread is not running, and the twin and its table outlive the heap.
        twin(heap.width, |twin| unsafe {
            for (object, colour) in heap.width.objects().into_iter().zip([colours.young(), colours.old()]) {
                twin.colours.at(object as usize).store(colour, Relaxed);
            }
            twin.arm(&heap.context, colours, heap.card_table());
            if phase == Phase::Resting {
                HostLoadBarriers::rest(&heap.context);
            }
        });
    }

    fn bits(heap: &Heap, phase: Phase, case: &Case, value: u64, history: History) -> u64 {
        let was_repaired = history == History::Written || (history == History::Read && heals(case));
        let word = match (coloured_address(case, value), phase.is_stale(case, value) && !was_repaired) {
            (None, _) | (Some(0), false) => value,
            (Some(address), false) => value | phase.good()[usize::from(is_young(address))],
            (Some(0), true) => value | (heap.width.objects()[0] - 2 * MOVED_BY) | 3,
            (Some(address), true) if is_young(address) => (value - MOVED_BY) | 3,
            (Some(_), true) => value | 1,
        };
        heap.width.plain_bits(case, word)
    }

    fn fails_spuriously(phase: Phase, case: &Case, value: u64) -> bool {
        case.how.weak_exchange && case.operation == Operation::CmpxchgBool && phase.is_stale(case, value)
    }

    fn effects(phase: Phase, case: &Case, trace: &Trace) -> Effects {
        let mut cards = dirty_cards(case, trace);
        for (&value, address) in trace.reads.iter().zip(&trace.read_addresses) {
            if phase.is_stale(case, value) && heals(case) && is_young(value) && case.location != Location::Root {
                cards.insert(address / 512);
            }
        }
        Effects { cards, log: Vec::new() }
    }
}

#[test]
fn an_encoding_with_no_room_for_colours_is_refused() {
    let refusal = |change: &dyn Fn(&mut Environment)| {
        let mut environment = environment::<Load>(&Heap::new(Width::Narrow), &mut ListingLinker::default());
        change(&mut environment);
        Compiler::new(&*Target::native_isa(true).unwrap(), environment).err().map(|error| error.to_string())
    };
    let tagged = |tagging| refusal(&|environment| environment.tagging = Some(tagging)).unwrap();
    assert_eq!(refusal(&|_| {}), None);
    assert!(tagged(Tagging { mask: 1, pattern: 0, address_bits: !0 }).contains("the tagging uses them"));
    assert!(
        tagged(Tagging { address_bits: NAN_BOXING.address_bits - 4, ..NAN_BOXING }).contains("the tagging uses them")
    );
    assert!(tagged(Tagging { pattern: 0, ..NAN_BOXING }).contains("another tagging"));
    let shifted = refusal(&|environment| environment.refs = RefFormat::Narrow { base: None, shift: 3 });
    assert!(shifted.unwrap().contains("cannot be shifted"));
}
