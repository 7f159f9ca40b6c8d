//! The ordering instructions on each set's fast paths, read from the disassembly of both targets.

use tollgate_backends::Target;
use tollgate_backends::ir::{Decorators, Kind, Location};
use tollgate_backends::listing::ListingLinker;

use crate::case::{Case, Operation};
use crate::front_end::{PLAIN, show_with};
use crate::generated::{build, environment, parameters};
use crate::heap::Heap;
use crate::subject::{Subject, Width};

/// Every instruction that orders memory. On aarch64 an exchange is a loop of `ldaxr` and `stlxr`.
const ORDERING: [&str; 10] = ["mfence", "xchg", "lock", "dmb", "ldar", "stlr", "casal", "ldaxr", "stlxr", "swpal"];

/// An access to a reference, and the instructions that order it on x86_64 and on aarch64.
const TABLE: &[(Operation, Decorators, &[&str], &[&str])] = &[
    (Operation::Load, PLAIN, &[], &[]),
    (Operation::Load, PLAIN.weak(), &[], &[]),
    (Operation::Load, PLAIN.relaxed(), &[], &[]),
    (Operation::Load, PLAIN.acquire(), &[], &["ldar"]),
    (Operation::Load, PLAIN.seq_cst(), &[], &["ldar"]),
    (Operation::Store, PLAIN, &[], &[]),
    (Operation::Store, PLAIN.relaxed(), &[], &[]),
    (Operation::Store, PLAIN.release(), &[], &["stlr"]),
    (Operation::Store, PLAIN.seq_cst(), &["xchg"], &["stlr"]),
    (Operation::CmpxchgVal, PLAIN, &["lock"], &["casal"]),
    (Operation::CmpxchgBool, PLAIN, &["lock"], &["casal"]),
    (Operation::Xchg, PLAIN, &["xchg"], &["ldaxr", "stlxr"]),
    (Operation::Fill, PLAIN, &[], &[]),
    (Operation::Fill, PLAIN.release(), &[], &["dmb"]),
    (Operation::Fill, PLAIN.seq_cst(), &["mfence"], &["dmb", "dmb"]),
    (Operation::Copy, PLAIN.seq_cst(), &["mfence"], &["dmb", "dmb"]),
    (Operation::Clone, PLAIN, &[], &["dmb"]),
];

/// Checks that the fast paths of `S` have just the ordering instructions that each access asks for, on both targets.
pub fn check_fences<S: Subject>() {
    for heap in [Width::Wide, Width::BasedUnshifted].map(Heap::new) {
        for &(operation, how, on_x86, on_arm) in TABLE {
            let case = Case { operation, kind: Kind::Ref, location: Location::Element, how };
            for (target, right) in [(Target::X86_64, on_x86), (Target::Aarch64, on_arm)] {
                let environment = environment::<S>(&heap, &mut ListingLinker::default());
                let shown =
                    show_with(target, environment, parameters(&case), |f, values| build(f, heap.width, &case, values));
                let fast_path = shown.code.iter().take_while(|line| !line.starts_with("ret"));
                let found: Vec<&str> =
                    fast_path.filter_map(|line| ORDERING.into_iter().find(|name| line.starts_with(name))).collect();
                assert_eq!(found, right, "{target}, {case:?}\n{:#?}", shown.code);
            }
        }
    }
}
