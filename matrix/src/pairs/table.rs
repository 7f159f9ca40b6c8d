//! Which pairs are tried, and what each does.

use tollgate_backends::ir::{Decorators, Kind, Location};

use crate::case::{Case, Operation};
use crate::front_end::{NAN_BOXING, PLAIN};
use crate::subject::Width;

/// Two slots on different cards, and the length of a range, which has several.
pub const NEAR: usize = 1;
pub const FAR: usize = 160;
pub const COUNT: usize = 140;
pub const SLOTS: usize = FAR + COUNT;
/// So that no access is merged with another, and both keep their barriers.
const PINNED: Decorators = PLAIN.pinned();

const FIRST: [(Operation, Decorators); 6] = [
    (Operation::Store, PINNED),
    (Operation::StoreNull, PINNED),
    // It fails.
    (Operation::CmpxchgBool, PINNED),
    (Operation::Load, PINNED),
    (Operation::Load, PINNED.weak().no_keep_alive()),
    (Operation::Fill, PINNED),
];
const SECOND: [(Operation, Decorators); 5] = [
    (Operation::Store, PINNED),
    (Operation::Xchg, PINNED),
    (Operation::Load, PINNED),
    (Operation::Load, PINNED.weak()),
    (Operation::Copy, PINNED),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Between {
    Nothing,
    Poll,
    Call,
    Allocation,
    /// The first access is on a path that is not taken.
    SkippedFirst,
    PollOnOnePath,
    /// The second is in a loop of two turns, and goes where the first went in the first turn.
    Loop,
    /// The second is in a loop that polls after it.
    PollingLoop,
    /// The same, with the poll in an inner loop.
    NestedPoll,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goes {
    SameSlot,
    OtherSlot,
    OtherHolder,
}

#[derive(Clone, Copy, Debug)]
pub struct Pair {
    pub is_fresh: bool,
    pub first: Option<Case>,
    pub between: Between,
    pub second: Case,
    pub goes: Goes,
}

/// What a run does.
pub enum Step {
    Access(Case, Goes),
    Safepoint,
}

impl Pair {
    pub fn all() -> Vec<Self> {
        use Between::*;
        let cases = |table: &[(Operation, Decorators)], kind: Kind| {
            let at = |location| table.iter().map(move |&(operation, how)| Case { operation, kind, location, how });
            at(Location::Field).filter(|case| !case.is_range()).chain(at(Location::Element)).collect::<Vec<_>>()
        };
        let mut all = Vec::new();
        for kind in [Kind::Ref, Kind::MaybeRef] {
            for first in cases(&FIRST, kind).into_iter().map(Some).chain([None]) {
                for second in cases(&SECOND, kind) {
                    for between in
                        [Nothing, Poll, Call, Allocation, SkippedFirst, PollOnOnePath, Loop, PollingLoop, NestedPoll]
                    {
                        for goes in [Goes::SameSlot, Goes::OtherSlot, Goes::OtherHolder] {
                            all.extend([false, true].map(|is_fresh| Self { is_fresh, first, between, second, goes }));
                        }
                    }
                }
            }
        }
        all.retain(Self::is_telling);
        all
    }

    /// Most pairs differ from another in two ways, each of which is tried alone.
    fn is_telling(&self) -> bool {
        let oddities = [
            self.second.kind == Kind::MaybeRef,
            self.first.is_some_and(|first| first.location != self.second.location),
            self.goes != Goes::SameSlot,
            self.is_fresh && self.first.is_some(),
            !matches!(self.between, Between::Nothing) && (self.first.is_some() || self.is_fresh),
        ];
        // A loop with a copy gets a poll.
        oddities.into_iter().filter(|&is_odd| is_odd).count() <= 1
            && !(self.between == Between::Loop && self.second.is_range())
    }

    pub fn steps(&self) -> Vec<Step> {
        let second = |goes| Step::Access(self.second, goes);
        let first = self.first.filter(|_| self.between != Between::SkippedFirst);
        let rest = match self.between {
            Between::Nothing | Between::SkippedFirst => vec![second(self.goes)],
            Between::Poll | Between::Call | Between::Allocation | Between::PollOnOnePath => {
                vec![Step::Safepoint, second(self.goes)]
            }
            Between::Loop => vec![second(Goes::SameSlot), second(self.goes)],
            Between::PollingLoop | Between::NestedPoll => {
                vec![second(self.goes), Step::Safepoint, second(self.goes), Step::Safepoint]
            }
        };
        first.map(|first| Step::Access(first, Goes::SameSlot)).into_iter().chain(rest).collect()
    }
}

/// What every slot holds after a safepoint, and what is stored.
pub fn values(width: Width, kind: Kind) -> [u64; 2] {
    width.objects().map(|object| if kind == Kind::Ref { object } else { NAN_BOXING.pattern | object })
}
