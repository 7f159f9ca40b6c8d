//! The rules accept each set's own code, with only the barriers that it needs, and nothing else.

use tollgate_backends::ir::codegen::Context;
use tollgate_backends::ir::codegen::ir::{AbiParam, InstBuilder, Value, types::I64};
use tollgate_backends::ir::frontend::{FunctionBuilder, FunctionBuilderContext};
use tollgate_backends::ir::{
    Address, Allocation, BarrierSet, Compiler, ContextSource, Decorators, Environment, Error, Fate, Kind, Kit, Place,
    RefKind, Stub, Tagging,
};
use tollgate_backends::none::NoBarriers;
use tollgate_backends::{BumpRuntime, ModuleLinker, Target, ThreadContext, jit_module};

use crate::Flavour::{self, Object, Satb};
use crate::emit::Barriers;

const PLAIN: Decorators = Decorators::PLAIN;

/// The body of a function of two objects and an integer.
type Body = fn(&mut FunctionBuilder<'_>, &mut Kit<'_>, [Value; 3]);

const WRITES: [Body; 6] = [
    |b, kit, [x, y, _]| kit.store_at(b, Place::field(x, 8), Kind::Ref, y, PLAIN),
    |b, kit, [x, y, n]| kit.store_at(b, Place::element(x, 8, n), Kind::Ref, y, PLAIN),
    |b, kit, [x, y, _]| _ = kit.atomic_xchg_at(b, Place::field(x, 8), Kind::Ref, y, PLAIN),
    |b, kit, [x, y, _]| _ = kit.atomic_cmpxchg_bool_at(b, Place::field(x, 8), Kind::Ref, x, y, PLAIN),
    |b, kit, [x, y, n]| kit.array_fill(b, Place::element(x, 8, n), n, Kind::Ref, y, PLAIN),
    |b, kit, [x, y, n]| kit.array_copy(b, Place::element(y, 8, n), Place::element(x, 8, n), n, Kind::Ref, PLAIN),
];

const WEAK_LOADS: [Body; 2] = [
    |b, kit, [x, ..]| _ = kit.load_at(b, Place::field(x, 8), Kind::Ref, PLAIN.weak().pinned()),
    |b, kit, [x, ..]| _ = kit.load_at(b, Place::field(x, 8), Kind::MaybeRef, PLAIN.weak().pinned()),
];

fn barriers(flavour: Flavour) -> Barriers {
    let [log, keep_alive] = [0x1000, 0x2000].map(|address| Stub(Address::Constant(address)));
    Barriers { flavour, table: Address::Constant(1 << 44), granule_shift: 3, log, keep_alive }
}

fn compiler(target: Target, barriers: impl BarrierSet + 'static) -> Compiler {
    extern "C" fn never_called(_: &ThreadContext) {}
    let mut module = jit_module(Target::native_isa(false).unwrap()).unwrap();
    let runtime = BumpRuntime::new(&mut ModuleLinker::new(&mut module, ContextSource::PinnedRegister), never_called);
    // SAFETY: none of its code ever runs.
    unsafe { module.free_memory() };
    let mut environment =
        Environment::new(Box::new(barriers), Box::new(runtime.unwrap()), ContextSource::PinnedRegister);
    environment.tagging = Some(Tagging { mask: 1, pattern: 0, address_bits: !0 });
    Compiler::new(&*target.portable_isa(true).unwrap(), environment).unwrap()
}

/// Compiles `body` with one set and checks it by the rules of another. Gives how many barriers it has.
fn check(compiler: &Compiler, judge: &Compiler, body: Body) -> Result<usize, &'static str> {
    let (mut context, mut scratch) = (Context::new(), FunctionBuilderContext::new());
    context.func.signature.params = vec![AbiParam::new(I64); 3];
    let mut builder = FunctionBuilder::new(&mut context.func, &mut scratch);
    let (mut kit, entry) = (compiler.kit(&mut builder), builder.create_block());
    let parameters = [(); 3].map(|()| builder.append_block_param(entry, I64));
    builder.switch_to_block(entry);
    parameters[..2].iter().for_each(|&object| kit.declare(&builder, object, RefKind::Ref));
    body(&mut builder, &mut kit, parameters);
    builder.ins().return_(&[]);
    builder.seal_all_blocks();
    builder.finalize(compiler.isa().frontend_config());
    let compiled = compiler.compile(&mut context, kit).unwrap();
    match judge.check(&context.func, compiled.claims.as_ref().unwrap()) {
        Ok(()) => Ok(compiled.barriers.iter().filter(|record| record.fate == Fate::Emitted).count()),
        Err(Error::Unsound { rule, .. }) => Err(rule),
        Err(other) => panic!("{other}"),
    }
}

/// How many barriers `body` has under the object barrier, and under SATB.
fn counts(body: Body) -> [usize; 2] {
    let [x86_64, aarch64] = Target::ALL.map(|target| {
        [Object, Satb].map(|flavour| compiler(target, barriers(flavour))).map(|own| check(&own, &own, body).unwrap())
    });
    assert_eq!(x86_64, aarch64);
    x86_64
}

fn refusals(set: impl BarrierSet + 'static, rules: Flavour, bodies: &[Body]) -> Vec<&'static str> {
    let (compiler, judge) = (compiler(Target::HOST, set), compiler(Target::HOST, barriers(rules)));
    bodies.iter().map(|&body| check(&compiler, &judge, body).unwrap_err()).collect()
}

#[test]
fn each_write_has_a_barrier_and_so_has_a_weak_load_under_satb() {
    WRITES.into_iter().for_each(|body| assert!(counts(body).iter().all(|&count| count > 0)));
    assert_eq!(WEAK_LOADS.map(counts), [[0, 1]; 2]);
}

#[test]
fn needless_barriers_are_left_out() {
    let null: Body = |b, kit, [x, ..]| {
        let null = b.ins().iconst(I64, 0);
        kit.store_at(b, Place::field(x, 8), Kind::Ref, null, PLAIN);
    };
    let fresh: Body = |b, kit, [x, _, n]| {
        let object = kit.allocate(b, Allocation { size: n, header: n });
        kit.store_at(b, Place::field(object, 8), Kind::Ref, x, PLAIN);
        kit.store_at(b, Place::root(n, 0), Kind::Ref, object, PLAIN);
    };
    let twice: Body = |b, kit, parameters| WRITES[..2].iter().for_each(|write| write(b, kit, parameters));
    let around_a_safepoint: Body = |b, kit, [x, y, n]| {
        WRITES[0](b, kit, [x, y, n]);
        let object = kit.allocate(b, Allocation { size: n, header: n });
        WRITES[0](b, kit, [x, object, n]);
    };
    assert_eq!(counts(null), [0, 1]);
    assert_eq!(
        counts(|b, kit, [x, y, _]| kit.store_at(b, Place::field(x, 8), Kind::Ref, y, PLAIN.uninitialised())),
        [1, 0]
    );
    assert_eq!(counts(fresh), [0, 0]);
    assert_eq!(counts(twice), [1, 1]);
    assert_eq!(counts(around_a_safepoint), [2, 2]);
}

#[test]
fn a_missing_barrier_is_refused() {
    assert_eq!(refusals(NoBarriers, Object, &WRITES), ["a reference is stored, and its holder is not logged"; 6]);
    assert_eq!(refusals(NoBarriers, Satb, &WRITES), ["a reference is overwritten before its holder is logged"; 6]);
    assert_eq!(refusals(NoBarriers, Satb, &WEAK_LOADS), ["a weak load does not keep its result alive"; 2]);
}

#[test]
fn satb_refuses_a_barrier_that_follows_its_store() {
    assert_eq!(
        refusals(barriers(Object), Satb, &WRITES[..4]),
        ["a reference is overwritten before its holder is logged"; 4]
    );
}

#[test]
fn the_wrong_bit_or_the_wrong_stub_is_refused() {
    for flavour in [Object, Satb] {
        let right = || barriers(flavour);
        let table = Barriers { table: Address::Constant(1 << 45), ..right() };
        for wrong in [table, Barriers { granule_shift: 4, ..right() }, Barriers { log: right().keep_alive, ..right() }]
        {
            assert_eq!(refusals(wrong, flavour, &WRITES).len(), WRITES.len());
        }
    }
    let wrong = Barriers { keep_alive: barriers(Satb).log, ..barriers(Satb) };
    assert_eq!(refusals(wrong, Satb, &WEAK_LOADS).len(), WEAK_LOADS.len());
}
