//! The checker refuses code from which any one part of a barrier, a stack map or a fence has been taken.

use std::sync::Arc;

use tollgate_backends::card::CardBarriers;
use tollgate_backends::host::Encoding;
use tollgate_backends::ir::checker::BarrierRules;
use tollgate_backends::ir::codegen::ir::{
    Function, Inst, InstBuilder, InstructionData, MemFlagsData, Opcode, Value, types,
};
use tollgate_backends::ir::{
    Access, Barrier, BarrierSet, Compiler, Emitter, Error, Fact, Kind, LoopMotion, ModRefBarrierSet, Place, RefFormat,
};
use tollgate_backends::listing::ListingLinker;
use tollgate_backends::load::{ColourTable, Healer, HostLoadBarriers, LoadBarriers, StaleSlots};
use tollgate_backends::satb::SatbBarriers;
use tollgate_backends::{Target, ThreadContext};

use crate::front_end::{
    FrontEnd, ID, NAN_BOXING, NEXT, PLAIN, UNROLLED, WORD, cards, compile, compiler, environment, never_called,
};

struct NeverHeals;

impl Healer for NeverHeals {
    fn heal(&self, _: &StaleSlots<'_>) {}
}

/// A compiler for each set, at both widths, for both targets.
fn compilers(stack_maps: bool) -> impl Iterator<Item = (&'static str, Compiler)> {
    let cases = ["card", "conditional card", "satb", "load"]
        .into_iter()
        .flat_map(|set| Target::ALL.map(|target| (set, target)));
    cases.flat_map(|case| [(case, RefFormat::Wide), (case, RefFormat::Narrow { base: None, shift: 0 })]).map(
        move |((set, target), refs)| {
            let linker = &mut ListingLinker::default();
            let mut environment = match set {
                "satb" => environment(SatbBarriers::new(linker, cards(), never_called).unwrap()),
                "load" => {
                    let colours = ColourTable::new(std::ptr::null());
                    let twin = HostLoadBarriers {
                        encoding: Encoding::Wide,
                        tagging: Some(NAN_BOXING),
                        colours,
                        healer: Arc::new(NeverHeals),
                    };
                    environment(LoadBarriers::new(linker, &twin).unwrap())
                }
                _ => environment(CardBarriers { conditional: set != "card", ..cards() }),
            };
            (environment.refs, environment.stack_maps) = (refs, stack_maps);
            (set, compiler(target, environment))
        },
    )
}

/// Takes two references, an index and a maybe-reference.
type Sample = fn(&mut FrontEnd<'_, '_>, [Value; 4]) -> Value;

const PARAMETERS: [Kind; 4] = [Kind::Ref, Kind::Ref, Kind::I64, Kind::MaybeRef];

fn element(array: Value, index: Value) -> Place {
    Place::element(array, 8, index)
}

/// Each needs every barrier that it gets.
const SAMPLES: [Sample; 12] = [
    // An address with more parts than the checker's terms keep apart.
    |f, [from, to, count, _]| {
        let [first, second] = [from, to].map(|array| f.id(array));
        let start = f.builder.ins().iadd(first, second);
        let start = f.builder.ins().iadd(start, count);
        let length = f.id(from);
        (f.kit.array_copy(&mut f.builder, element(from, count), element(to, start), length, Kind::Ref, PLAIN), to).1
    },
    |f, [holder, ..]| (f.kit.publish(&mut f.builder), holder).1,
    |f, [holder, value, ..]| (f.link(holder, value), value).1,
    |f, [array, value, index, _]| (f.store(element(array, index), Kind::Ref, value, PLAIN.seq_cst()), value).1,
    |f, [holder, _, index, word]| (f.store(Place::field(holder, WORD), Kind::MaybeRef, word, PLAIN), index).1,
    |f, [holder, ..]| f.load(Place::field(holder, NEXT), Kind::Ref, PLAIN.acquire()),
    |f, [holder, ..]| f.load(Place::field(holder, NEXT), Kind::Ref, PLAIN.weak()),
    |f, [holder, value, ..]| f.kit.atomic_xchg_at(&mut f.builder, Place::field(holder, NEXT), Kind::Ref, value, PLAIN),
    |f, [array, value, index, _]| {
        f.kit.atomic_cmpxchg_val_at(&mut f.builder, element(array, index), Kind::Ref, value, array, PLAIN)
    },
    |f, [from, to, count, _]| {
        (f.kit.array_copy(&mut f.builder, element(from, count), element(to, count), count, Kind::Ref, PLAIN), to).1
    },
    |f, [array, value, count, _]| {
        (f.kit.array_fill(&mut f.builder, element(array, count), count, Kind::Ref, value, PLAIN), array).1
    },
    |f, [holder, ..]| {
        let object = f.object(1);
        f.call();
        f.link(holder, object);
        holder
    },
];

fn insts(func: &Function) -> Vec<Inst> {
    func.layout.blocks().flat_map(|block| func.layout.block_insts(block)).collect()
}

fn defined_by(func: &Function, value: Value) -> Option<InstructionData> {
    func.dfg.value_def(value).inst().map(|inst| func.dfg.insts[inst])
}

/// Takes `inst` out of the function, if it is a part that matters, and says which.
fn sabotage(func: &mut Function, inst: Inst) -> Option<&'static str> {
    let loads_context_word = |value: Value, word: usize| {
        matches!(defined_by(func, value), Some(InstructionData::Load { offset, arg, .. })
            if i32::from(offset) == ThreadContext::barrier_word_offset(word)
                && defined_by(func, arg).is_some_and(|context| context.opcode() == Opcode::GetPinnedReg))
    };
    let part = match func.dfg.insts[inst] {
        InstructionData::Store { args: [value, _], .. } if func.dfg.value_type(value) == types::I8 => "card mark",
        InstructionData::Store { args: [_, address], .. } if loads_context_word(address, 0) => "log entry",
        InstructionData::Store { args: [_, address], .. }
            if defined_by(func, address)?.opcode() == Opcode::StackAddr =>
        {
            "spill"
        }
        InstructionData::NullAry { opcode: Opcode::Fence } => "fence",
        InstructionData::Brif { arg, blocks: [_, skip], .. } => {
            let test = defined_by(func, arg)?;
            let is_colour_test = matches!(test, InstructionData::Binary { opcode: Opcode::Band, args } if loads_context_word(args[1], 0));
            if !is_colour_test && !loads_context_word(arg, 0) {
                return None;
            }
            func.dfg.insts[inst] = InstructionData::Jump { opcode: Opcode::Jump, destination: skip };
            return Some("test");
        }
        InstructionData::Call { .. } if func.dfg.user_stack_map_entries(inst).is_some() => {
            // The entries belong to the instruction, so a copy has none.
            let copy = func.dfg.clone_inst(inst);
            func.layout.insert_inst(copy, inst);
            "stack map"
        }
        _ => return None,
    };
    func.layout.remove_inst(inst);
    Some(part)
}

#[test]
fn no_part_of_a_barrier_or_a_root_can_go_unnoticed() {
    let mut caught = std::collections::BTreeSet::new();
    for (set, compiler) in compilers(true) {
        for (number, sample) in SAMPLES.into_iter().enumerate() {
            let (context, compiled) = compile(&compiler, PARAMETERS, sample).unwrap();
            let claims = compiled.claims.unwrap();
            compiler.check(&context.func, &claims).unwrap();
            for inst in insts(&context.func) {
                let mut mutant = context.func.clone();
                if let Some(part) = sabotage(&mut mutant, inst) {
                    let verdict = compiler.check(&mutant, &claims);
                    let what = context.func.dfg.display_inst(inst);
                    assert!(verdict.is_err(), "{set}, sample {number}: the {part} `{what}` can go:\n{}", context.func);
                    caught.insert(part);
                }
            }
        }
    }
    assert_eq!(caught, ["card mark", "fence", "log entry", "spill", "stack map", "test"].into());
}

#[test]
fn a_safepoint_must_not_split_a_barrier_from_its_access_or_follow_what_excuses_it() {
    // With no roots to check, only the barriers' rules can object.
    for (set, compiler) in compilers(false) {
        let samples: [Sample; 2] = [
            |f, [holder, value, ..]| (f.link(holder, value), f.call(), value).2,
            |f, [_, value, ..]| {
                let object = f.object(1);
                f.link(object, value);
                f.call();
                object
            },
        ];
        for (number, sample) in samples.into_iter().enumerate() {
            let (context, compiled) = compile(&compiler, PARAMETERS, sample).unwrap();
            let (mut func, all) = (context.func.clone(), insts(&context.func));
            let is_link = |&&inst: &&Inst| {
                func.dfg.insts[inst].opcode() == Opcode::Store && func.dfg.insts[inst].load_store_offset() == Some(NEXT)
            };
            let (link, call) = (
                *all.iter().find(is_link).unwrap(),
                *all.iter()
                    .rfind(|&&inst| func.dfg.has_results(inst) && func.dfg.insts[inst].opcode().is_call())
                    .unwrap(),
            );
            // A colour must not outlive a safepoint either.
            let colour = all.iter().copied().find(|&inst| func.dfg.insts[inst].opcode() == Opcode::Uload8);
            let before = if number == 0 { func.layout.next_inst(link).unwrap() } else { colour.unwrap_or(link) };
            let safepoint = func.dfg.clone_inst(call);
            func.layout.insert_inst(safepoint, before);
            let error = compiler.check(&func, &compiled.claims.unwrap()).expect_err(set);
            assert!(error.to_string().contains("without its card mark"), "{error}");
        }
    }
}

/// The card table, but for believing that any fact will do.
struct Credulous(CardBarriers);

impl ModRefBarrierSet for Credulous {
    fn post_barrier(&self, emit: &mut Emitter<'_>, access: &Access, count: Option<Value>, new: Option<Value>) {
        self.0.post_barrier(emit, access, count, new);
    }

    fn expand_barrier(&self, emit: &mut Emitter<'_>, barrier: &Barrier) {
        ModRefBarrierSet::expand_barrier(&self.0, emit, barrier);
    }

    fn rules(&self) -> Option<Box<dyn BarrierRules>> {
        BarrierSet::rules(&self.0)
    }

    fn may_eliminate(&self, _: &Barrier, _: Fact<'_>) -> bool {
        true
    }

    fn loop_motion(&self, _: &Barrier) -> LoopMotion {
        LoopMotion::OncePerHolder
    }
}

#[track_caller]
fn assert_unsound(barriers: impl BarrierSet + 'static, expected: &str, sample: Sample) {
    match compile(&compiler(Target::HOST, environment(barriers)), PARAMETERS, sample) {
        Err(Error::Unsound { position, rule, .. }) => {
            assert!(rule.contains(expected) && position.bits() == 1, "{position}: {rule}")
        }
        other => panic!("expected '{expected}', got {:?}", other.err()),
    }
}

#[test]
fn a_set_that_elides_or_hoists_too_much_is_found_out() {
    assert_unsound(Credulous(cards()), "without its card mark", |f, [holder, value, ..]| {
        f.store(Place::field(holder, NEXT), Kind::Ref, value, PLAIN.uninitialised());
        value
    });
    assert_unsound(Credulous(cards()), "without its card mark", |f, [array, value, turns, _]| {
        f.repeat(turns, [], |f, index, []| (f.store(element(array, index), Kind::Ref, value, PLAIN), []).1);
        value
    });
}

#[test]
fn a_front_end_that_hides_a_reference_in_an_integer_is_found_out() {
    assert_unsound(cards(), "live across a safepoint", |f, [object, ..]| {
        let address = f.kit.address_of(&mut f.builder, object);
        f.call();
        f.builder.ins().iadd_imm_s(address, 8)
    });
    assert_unsound(cards(), "not as a reference", |f, [holder, object, ..]| {
        let address = f.kit.address_of(&mut f.builder, object);
        f.builder.ins().store(MemFlagsData::trusted(), address, holder, ID);
        object
    });
}

#[test]
fn a_range_mark_needs_its_sweep_and_the_test_of_each_turn() {
    let compiler = compiler(Target::HOST, environment(cards()));
    let (context, compiled) = compile(&compiler, PARAMETERS, |f, [array, value, turns, _]| {
        f.repeat(turns, [], |f, index, []| (f.store(element(array, index), Kind::Ref, value, PLAIN), []).1);
        value
    })
    .unwrap();
    let claims = compiled.claims.unwrap();
    let is_needed = |&inst: &Inst| {
        let InstructionData::Brif { blocks: [_, destination], .. } = context.func.dfg.insts[inst] else { return false };
        let mut mutant = context.func.clone();
        mutant.dfg.insts[inst] = InstructionData::Jump { opcode: Opcode::Jump, destination };
        compiler.check(&mutant, &claims).is_err_and(|error| error.to_string().contains("without its card mark"))
    };
    // The other two skip the sweep, and end it at its first card.
    assert_eq!(insts(&context.func).into_iter().filter(is_needed).count(), UNROLLED + 2);
}
