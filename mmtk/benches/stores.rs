//! Times a store with the barrier inline, against one that calls MMTk. Set `CARGO_PROFILE_BENCH_LTO=true`, to be fair.
//!
//! The loop stores into each of some objects in turn, so that no barrier can leave it. They are all logged already,
//! as nearly every holder is, so this is the fast path.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/agreement/binding.rs"]
mod binding;
#[path = "../tests/agreement/jit.rs"]
mod jit;

use std::process::Command;

use binding::{FIELD, Vm};
use jit::{Function, new_object};
use rustix::time::{ClockId, clock_gettime};
use tollgate_mmtk::backends::ir::codegen::ir::{InstBuilder, Value, types::I64};
use tollgate_mmtk::backends::ir::frontend::FunctionBuilder;
use tollgate_mmtk::backends::ir::{self, Access, Decorators, Emitter, Kind, Kit, Place};
use tollgate_mmtk::backends::none::NoBarriers;
use tollgate_mmtk::mmtk::util::{Address, ObjectReference};
use tollgate_mmtk::mmtk::{BarrierSelector, Mutator, memory_manager};

const HOLDERS: usize = 512;
const STORES: usize = 20_000_000;
const ROUNDS: usize = 15;

/// What a front end does without a barrier set: it calls MMTk's barrier beside each store.
struct Calls {
    mutator: usize,
    barrier: BarrierSelector,
}

type Barrier = extern "C" fn(&mut Mutator<Vm>, ObjectReference, Address, Address);

extern "C" fn before(mutator: &mut Mutator<Vm>, holder: ObjectReference, slot: Address, new: Address) {
    memory_manager::object_reference_write_pre(mutator, holder, slot, ObjectReference::from_raw_address(new));
}

extern "C" fn after(mutator: &mut Mutator<Vm>, holder: ObjectReference, slot: Address, new: Address) {
    memory_manager::object_reference_write_post(mutator, holder, slot, ObjectReference::from_raw_address(new));
}

impl Calls {
    fn call(&self, emit: &mut Emitter<'_>, barrier: Barrier, access: &Access, new: Value) {
        let (mutator, slot) = (emit.ins().iconst(I64, self.mutator as i64), emit.slot_address(&access.slot));
        emit.call_routine(&ir::Address::Constant(barrier as usize as u64), &[mutator, access.slot.base, slot, new], 0);
    }
}

impl ir::BarrierSet for Calls {
    fn store_at_resolved(&self, emit: &mut Emitter<'_>, access: &Access, new: Value) {
        if self.barrier == BarrierSelector::SATBBarrier {
            self.call(emit, before, access, new);
        }
        access.raw_store(emit, new);
        if self.barrier == BarrierSelector::ObjectBarrier {
            self.call(emit, after, access, new);
        }
    }
}

/// `for turn in (1..=turns).rev() { holders[turn % HOLDERS].field = target }`
fn store_loop(builder: &mut FunctionBuilder<'_>, kit: &mut Kit<'_>, [holders, target, turns]: [Value; 3]) -> Value {
    let [each, done] = [(); 2].map(|()| builder.create_block());
    let turn = builder.append_block_param(each, I64);
    builder.ins().jump(each, &[turns.into()]);
    builder.switch_to_block(each);
    let index = builder.ins().band_imm_u(turn, HOLDERS as i64 - 1);
    let holder = kit.load_at(builder, Place::element(holders, FIELD as i32, index), Kind::Ref, Decorators::PLAIN);
    kit.store_at(builder, Place::field(holder, FIELD as i32), Kind::Ref, target, Decorators::PLAIN);
    let next = builder.ins().iadd_imm_s(turn, -1);
    builder.ins().brif(next, each, &[next.into()], done, &[]);
    builder.switch_to_block(done);
    turns
}

fn cpu_nanoseconds() -> f64 {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    time.tv_sec as f64 * 1e9 + time.tv_nsec as f64
}

fn measure(plan: &str) {
    let (collector, thread) = binding::start(plan);
    let holders = new_object(&thread, FIELD + 8 * HOLDERS);
    for index in 0..HOLDERS {
        // SAFETY: the array has this element, and is new.
        unsafe { holders.pointer::<usize>(FIELD + 8 * index).write(new_object(&thread, 24).address()) };
    }
    let barrier = collector.mmtk().get_plan().constraints().barrier;
    let functions = [
        Function::new(|_| Box::new(NoBarriers), store_loop),
        Function::new(|linker| collector.barrier_set(linker).unwrap(), store_loop),
        Function::new(|_| Box::new(Calls { mutator: thread.mutator().expose_provenance(), barrier }), store_loop),
    ];
    let mut best = [f64::INFINITY; 3];
    for _ in 0..ROUNDS {
        for (function, best) in functions.iter().zip(&mut best) {
            let start = cpu_nanoseconds();
            function.call(&thread, [holders; 2], STORES);
            *best = best.min((cpu_nanoseconds() - start) / STORES as f64);
        }
    }
    let [none, inline, call] = best;
    println!("{plan:16} no barrier {none:.2} ns   inline {inline:.2} ns   call {call:.2} ns   {:.1}x", call / inline);
}

fn main() -> std::io::Result<()> {
    if let Some(plan) = std::env::args().skip(1).find(|argument| !argument.starts_with('-')) {
        measure(&plan);
        return Ok(());
    }
    // A process has room for one MMTk.
    for plan in ["GenImmix", "ConcurrentImmix"] {
        assert!(Command::new(std::env::current_exe()?).arg(plan).status()?.success());
    }
    Ok(())
}
