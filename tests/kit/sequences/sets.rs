//! Our barrier sets, on the heap that sequences run on.

use tollgate_backends::card::CardBarriers;
use tollgate_backends::host::Encoding;
use tollgate_backends::ir::{BarrierSet, ContextSource, Environment, Reason, RefFormat};
use tollgate_backends::load::LoadBarriers;
use tollgate_backends::none::NoBarriers;
use tollgate_backends::satb::SatbBarriers;
use tollgate_backends::{BumpRuntime, Linker, ThreadContext};

use super::heap::{CARD_DEMANDED, Heap, KEEP_ALIVE_DEMANDED, LOG_DEMANDED, SLOT_HEALED};
use crate::front_end::NAN_BOXING;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Set {
    None,
    Card,
    Satb,
    Load,
}

impl Set {
    pub const ALL: [Self; 4] = [Self::None, Self::Card, Self::Satb, Self::Load];

    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Card => "card",
            Self::Satb => "satb",
            Self::Load => "load",
        }
    }

    /// The shifts of its narrow references, and none for wide ones.
    pub fn widths(self) -> Vec<Option<u8>> {
        vec![None, Some(if self == Self::Load { 0 } else { 3 })]
    }

    /// What the heap can demand of it.
    pub fn duties(self) -> &'static [&'static str] {
        match self {
            Self::None => &[],
            Self::Card => &[CARD_DEMANDED],
            Self::Satb => &[CARD_DEMANDED, LOG_DEMANDED, KEEP_ALIVE_DEMANDED],
            Self::Load => &[CARD_DEMANDED, SLOT_HEALED],
        }
    }

    /// The rules by which it leaves barriers out.
    pub fn elisions(self) -> Vec<Reason> {
        let of_cards = [Reason::NullValue, Reason::FreshHolder, Reason::SameSlot, Reason::SameObject];
        match self {
            Self::None => Vec::new(),
            Self::Card => of_cards.into(),
            Self::Satb => [&of_cards[..], &[Reason::Uninitialised, Reason::IdleInLoop]].concat(),
            Self::Load => [&of_cards[..], &[Reason::IdleInLoop]].concat(),
        }
    }
}

extern "C" fn allocate(context: &ThreadContext) {
    context.set_stub_result(Heap::of(context).allocate().address());
}

extern "C" fn poll(context: &ThreadContext) {
    Heap::of(context).collect();
}

extern "C" fn flush_log(context: &ThreadContext) {
    Heap::of(context).flush_log();
}

pub extern "C" fn collect(context: &ThreadContext) -> u64 {
    poll(context);
    0
}

pub extern "C" fn collect_and_throw_if(context: &ThreadContext, throws: u64) {
    poll(context);
    // SAFETY: an exit has called us, the function was inserted, and we return at once.
    assert!(throws == 0 || unsafe { Heap::of(context).handlers.throw(context, None, [0; 2]) });
}

pub fn environment(set: Set, heap: &Heap, linker: &mut dyn Linker) -> Environment {
    let cards = CardBarriers::new(linker, heap.memory.card_table());
    let barriers: Box<dyn BarrierSet> = match set {
        Set::None => Box::new(NoBarriers),
        Set::Card => Box::new(cards),
        Set::Satb => Box::new(SatbBarriers::new(linker, cards, flush_log).unwrap()),
        Set::Load => Box::new(LoadBarriers::new(linker, &heap.twin).unwrap()),
    };
    let runtime = BumpRuntime::new(linker, allocate).and_then(|runtime| runtime.with_polls(linker, poll)).unwrap();
    let mut environment = Environment::new(barriers, Box::new(runtime), ContextSource::PinnedRegister);
    environment.tagging = Some(NAN_BOXING);
    if let Encoding::Narrow { base, shift } = heap.memory.encoding {
        environment.refs = RefFormat::Narrow { base: Some(linker.address("base", base)), shift };
    }
    environment
}
