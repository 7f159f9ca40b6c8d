//! The set with one flaw at a time, before the checker and on the moving heap.

use tollgate_backends::ir::checker::BarrierRules;
use tollgate_backends::ir::{self, Access, Barrier, Emitter, Fact};

use super::*;
use crate::barriers::FOLLOW;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Flaw {
    ReadsStay,
    WritesOnlyFollow,
    NumbersAreForgotten,
    OncePerObject,
    ComparesAddresses,
    ClaimsOneCopy,
}

struct Sabotaged {
    set: Forwarding,
    flaw: Flaw,
    is_checked: bool,
}

impl BarrierSet for Sabotaged {
    fn has_to_space_invariant(&self) -> bool {
        self.flaw == Flaw::ClaimsOneCopy
    }

    fn resolve(&self, emit: &mut Emitter<'_>, access: &Access) -> Value {
        match self.flaw {
            Flaw::ReadsStay if !access.writes() => access.slot.base,
            Flaw::NumbersAreForgotten if !access.is_reference() => access.slot.base,
            Flaw::WritesOnlyFollow => emit.filter(Barrier::new(&FOLLOW, access), access.slot.base),
            _ => self.set.resolve(emit, access),
        }
    }

    fn expand_barrier(&self, emit: &mut Emitter<'_>, barrier: &Barrier) -> Option<Value> {
        self.set.expand_barrier(emit, barrier)
    }

    fn may_eliminate(&self, barrier: &Barrier, fact: Fact<'_>) -> bool {
        self.flaw == Flaw::OncePerObject && !barrier.access.writes() && matches!(fact, Fact::SameObject(_))
    }

    fn ref_eq(&self, emit: &mut Emitter<'_>, kind: RefKind, left: Value, right: Value) -> Value {
        match self.flaw {
            Flaw::ComparesAddresses => emit.ins().icmp(IntCC::Equal, left, right),
            _ => self.set.ref_eq(emit, kind, left, right),
        }
    }

    fn rules(&self) -> Option<Box<dyn BarrierRules>> {
        self.set.rules().filter(|_| self.is_checked)
    }
}

#[test]
fn the_checker_refuses_each_flaw_in_an_access() {
    let (read, write) = ("a read may go to an old copy", "a write may go to from-space");
    for (flaw, right) in [
        (Flaw::ReadsStay, read),
        (Flaw::WritesOnlyFollow, write),
        (Flaw::NumbersAreForgotten, write),
        (Flaw::OncePerObject, read),
    ] {
        match run(1, |set| Sabotaged { set, flaw, is_checked: true }) {
            Err(Error::Compile(ir::Error::Unsound { rule, .. })) => assert_eq!(rule, right, "{flaw:?}"),
            other => panic!("{flaw:?} gave {other:?}"),
        }
    }
}

/// A write that only follows is left out: it takes a second thread to go wrong.
#[test]
fn without_the_checker_the_walk_goes_wrong() {
    use Flaw::*;
    for flaw in [ReadsStay, NumbersAreForgotten, OncePerObject, ComparesAddresses, ClaimsOneCopy] {
        let outcome = run(1_000, |set| Sabotaged { set, flaw, is_checked: false }).unwrap();
        assert!(outcome.surprises != 0 || outcome.counted != 1_000, "{flaw:?} gave {outcome:?}");
    }
}
