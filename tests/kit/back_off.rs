//! A compare-exchange backs off only if its failure shows that another thread has just written the slot.

use tollgate_backends::ir::codegen::ir::{InstBuilder, TrapCode, types};
use tollgate_backends::ir::{Kind, Place};
use tollgate_backends::listing::ListingLinker;
use tollgate_backends::{BumpRuntime, Target};

use crate::front_end::{ID, NEXT, PLAIN, cards, environment, never_called, show_with};

fn calls(has_stub: bool, case: &str) -> usize {
    let (mut environment, linker) = (environment(cards()), &mut ListingLinker::default());
    let runtime = BumpRuntime::new(linker, never_called).unwrap();
    environment.runtime = Box::new(if has_stub { runtime.with_back_off(linker).unwrap() } else { runtime });
    let shown = show_with(Target::X86_64, environment, [Kind::Ref, Kind::I64], |f, [object, number]| {
        let slot = Place::field(object, ID);
        let read = if case == "another slot was read" { Place::field(object, NEXT) } else { slot };
        let seen = f.load(read, Kind::I64, if case == "the read is plain" { PLAIN } else { PLAIN.acquire() });
        let mut expected = seen;
        match case {
            "another value is expected" => expected = number,
            "the thread has written" => f.store(slot, Kind::I64, number, PLAIN),
            "the thread has called" => _ = f.call(),
            "zero is expected" => expected = f.int(0),
            "zero was seen and is expected" => {
                f.builder.ins().trapnz(seen, TrapCode::unwrap_user(1));
                expected = f.int(0);
            }
            _ => {}
        }
        let stored = f.kit.atomic_cmpxchg_bool_at(&mut f.builder, slot, Kind::I64, expected, number, PLAIN);
        f.builder.ins().uextend(types::I64, stored)
    });
    shown.count("call")
}

#[test]
fn only_a_provable_race_is_followed_by_the_stub() {
    for (case, backs_off) in [
        ("what was seen is expected", true),
        ("zero was seen and is expected", true),
        ("zero is expected", false),
        ("another value is expected", false),
        ("another slot was read", false),
        ("the read is plain", false),
        ("the thread has written", false),
        ("the thread has called", false),
    ] {
        assert_eq!(calls(true, case), calls(false, case) + usize::from(backs_off), "{case}");
    }
}
