//! What a barrier set tells the matrix.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::ops::Range;

use tollgate_backends::host::{Encoding, HostBarrierSet};
use tollgate_backends::ir::{BarrierSet, Kind, Location};
use tollgate_backends::{Linker, Target};

use crate::case::Case;
use crate::heap::Heap;
use crate::model::Trace;

/// How references are stored in the heap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    /// In 64 bits.
    Wide,
    /// In 32 bits, as they are.
    Narrow,
    /// In 32 bits, shifted by three.
    Shifted,
    /// In 32 bits, from a base and shifted by three.
    Based,
    /// In 32 bits, from a base.
    BasedUnshifted,
}

impl Width {
    /// The same, for a twin.
    pub fn encoding(self) -> Encoding {
        match self {
            Self::Wide => Encoding::Wide,
            Self::Narrow => Encoding::Narrow { base: 0, shift: 0 },
            Self::Shifted => Encoding::Narrow { base: 0, shift: 3 },
            Self::Based => Encoding::Narrow { base: 0x7100_0000_0000, shift: 3 },
            Self::BasedUnshifted => Encoding::Narrow { base: 0x7100_0000_0000, shift: 0 },
        }
    }

    /// The size of a slot of `case`.
    pub fn slot_bytes(self, case: &Case) -> usize {
        let is_narrow = self != Self::Wide && case.kind == Kind::Ref && case.location != Location::Root;
        if is_narrow { 4 } else { case.kind.value_type().bytes() as usize }
    }

    /// What a slot holds for `value`, in a set that adds nothing to it.
    pub fn plain_bits(self, case: &Case, value: u64) -> u64 {
        match self.encoding() {
            Encoding::Narrow { base, shift } if case.kind == Kind::Ref && self.slot_bytes(case) == 4 && value != 0 => {
                (value - base as u64) >> shift
            }
            _ => value,
        }
    }

    /// Two addresses near the top of what a reference reaches. Nothing is there, and no barrier may look.
    pub fn objects(self) -> [u64; 2] {
        [0x1238, 0x1_7770].map(|below| match self.encoding() {
            Encoding::Wide => 0x7200_0000_0000 - below,
            Encoding::Narrow { base, shift } => base as u64 + (1 << (32 + shift)) - below,
        })
    }
}

/// The last thing that the access did to a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum History {
    /// Nothing.
    Untouched,
    /// It read it.
    Read,
    /// It wrote it.
    Written,
}

/// What barriers leave behind, beside the slots.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Effects {
    /// The dirty cards, each as its addresses shifted right.
    pub cards: BTreeSet<usize>,
    /// The logged addresses, in any order.
    pub log: Vec<u64>,
}

impl Effects {
    pub(crate) fn sorted(mut self) -> Self {
        self.log.sort_unstable();
        self
    }

    pub(crate) fn includes(&self, other: &Self) -> bool {
        let times = |log: &[u64], address: u64| log.iter().filter(|&&entry| entry == address).count();
        let addresses = BTreeSet::from_iter(&other.log);
        self.cards.is_superset(&other.cards)
            && addresses.into_iter().all(|&address| times(&self.log, address) >= times(&other.log, address))
    }
}

/// A barrier set under test. Its expectations are written from the set's description, and call none of its code.
///
/// # Safety
/// The set's code and its twin are run, so they touch only the mock heap and what the subject owns.
/// [`reference_to`](Self::reference_to) gives the object or such memory.
pub unsafe trait Subject {
    /// A state of the collector in which the barriers act differently.
    type Phase: Copy + Debug + 'static;
    /// Each of them. Every case runs in all, and a safepoint leads from one to the next.
    const PHASES: &'static [Self::Phase];

    /// The set.
    fn barriers(heap: &Heap, linker: &mut dyn Linker) -> impl BarrierSet + 'static;

    /// Its Rust twin.
    fn twin(heap: &Heap) -> impl HostBarrierSet;

    /// Puts the thread in `phase`. Its barrier words are zero, its cards clean and its log empty.
    fn enter(_heap: &Heap, _phase: Self::Phase) {}

    /// The address by which the code knows `object`, whose slots have just been filled. A set with no to-space
    /// invariant can give that of an old copy, and the access must then still have its effect on `object`. Such an
    /// address stays in use in the phases that follow.
    fn reference_to(_heap: &Heap, _phase: Self::Phase, object: Range<usize>) -> usize {
        object.start
    }

    /// What a slot with `value` holds. Before the access every slot is [`History::Untouched`].
    fn bits(heap: &Heap, _phase: Self::Phase, case: &Case, value: u64, _history: History) -> u64 {
        heap.width.plain_bits(case, value)
    }

    /// Whether a compiled compare-exchange fails on a slot that holds `value`, even if that is expected.
    fn fails_spuriously(_phase: Self::Phase, _case: &Case, _value: u64) -> bool {
        false
    }

    /// The mnemonics that order memory on the fast path of `case`, in order. `usual` are those of the access itself, to
    /// which a barrier with a fence adds `mfence` or `dmb`.
    fn ordering(_target: Target, _case: &Case, usual: &[&'static str]) -> Vec<&'static str> {
        usual.to_vec()
    }

    /// What the barriers of an access to references, which is not raw, must do.
    fn effects(phase: Self::Phase, case: &Case, trace: &Trace) -> Effects;
}
