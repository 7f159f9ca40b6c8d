//! The ordering instructions on each set's fast paths, read from the disassembly of both targets.

use tollgate_backends::Target;
use tollgate_backends::ir::{Decorators, Kind, Location};
use tollgate_backends::listing::ListingLinker;

use crate::case::{Case, Operation};
use crate::front_end::{PLAIN, compile, compiler, instructions};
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

/// Checks that the fast paths of `S` have just the [ordering instructions](Subject::ordering) that each access asks
/// for, on both targets.
///
/// # Panics
/// At the first that has others.
pub fn check_fences<S: Subject>(width: Width) {
    let heap = Heap::new(width);
    for target in Target::ALL {
        let compiler = compiler(target, environment::<S>(&heap, &mut ListingLinker::default()));
        for &(operation, how, on_x86, on_arm) in TABLE {
            let case = Case { operation, kind: Kind::Ref, location: Location::Element, how };
            let (context, compiled) =
                compile(&compiler, parameters(&case), |f, values| build(f, width, &case, values)).unwrap();
            let code = instructions(target, &context, &compiled);
            let fast_path = code.iter().take_while(|line| !line.starts_with("ret"));
            let found: Vec<&str> =
                fast_path.filter_map(|line| ORDERING.into_iter().find(|name| line.starts_with(name))).collect();
            let right = S::ordering(target, &case, if target == Target::X86_64 { on_x86 } else { on_arm });
            assert_eq!(found, right, "{target}, {width:?}, {case:?}\n{code:#?}");
        }
    }
}
