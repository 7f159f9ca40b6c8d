//! Turns a branch whose arms only choose between cheap values into `select`s, which cannot be mispredicted.

use cranelift_codegen::ir::{Block, BlockArg, BlockCall, Inst, InstBuilder, InstructionData, Opcode, Value};
use smallvec::SmallVec;

use crate::analysis::flow::Flow;
use crate::analysis::references;
use crate::node::Node;
use crate::{Body, Environment, Location, Motion};

/// The most that both arms together may do, and the most values that they may disagree on.
const WORK: usize = 2;
const CHOICES: usize = 2;

/// One way out of a branch, up to where it may meet the other.
struct Arm {
    /// The block that only this way runs.
    own: Option<Block>,
    work: SmallVec<[Inst; 16]>,
    onward: BlockCall,
}

/// Gives whether it changed any.
pub(super) fn run(body: &mut Body, environment: &Environment) -> bool {
    let flow = Flow::new(body);
    let mut kinds = None;
    for &block in flow.order.iter().rev() {
        let branch = body.terminator(block);
        let InstructionData::Brif { arg: condition, blocks, .. } = body.func.dfg.insts[branch] else { continue };
        let Some(arms) = meeting_arms(body, &flow, blocks).filter(|arms| is_cheap(body, environment, block, arms))
        else {
            continue;
        };
        let kinds = kinds.get_or_insert_with(|| references::infer(body, &flow));
        let (join, [then, otherwise]) =
            (body.target(arms[0].onward), arms.each_ref().map(|arm| body.arguments(arm.onward)));
        for arm in &arms {
            arm.work.iter().for_each(|&inst| body.move_before(inst, branch));
            arm.own.inspect(|&own| body.func.layout.remove_block_and_insts(own));
        }
        let mut chosen = then.clone();
        for (position, (then, otherwise)) in differences(&then, &otherwise).collect::<Vec<_>>() {
            let param = body.func.dfg.block_params(join)[position];
            chosen[position] = match kinds[param] {
                Some(kind) => body.select_reference(branch, [condition, then, otherwise], kind),
                None => body.before(branch).select(condition, then, otherwise),
            }
            .into();
        }
        body.func.replace(branch).jump(join, &chosen);
    }
    kinds.is_some()
}

fn meeting_arms(body: &Body, flow: &Flow, edges: [BlockCall; 2]) -> Option<[Arm; 2]> {
    let direct = |edge| Some(Arm { own: None, work: SmallVec::new(), onward: edge });
    let through = |edge: BlockCall| {
        let own = body.target(edge);
        let InstructionData::Jump { destination, .. } = body.func.dfg.insts[body.terminator(own)] else { return None };
        let work = body.func.layout.block_insts(own).take(4 * WORK).take_while(|&inst| inst != body.terminator(own));
        let work: SmallVec<_> = work.collect();
        let is_own = flow.incoming(own).len() == 1 && body.func.dfg.block_params(own).is_empty();
        (is_own && work.len() < 4 * WORK && !body.func.layout.is_cold(own)).then_some(Arm {
            own: Some(own),
            work,
            onward: destination,
        })
    };
    let ways = [(true, true), (true, false), (false, true), (false, false)];
    ways.into_iter().find_map(|(first, second)| {
        let arm = |is_through, edge| if is_through { through(edge) } else { direct(edge) };
        let arms = [arm(first, edges[0])?, arm(second, edges[1])?];
        (body.target(arms[0].onward) == body.target(arms[1].onward)).then_some(arms)
    })
}

fn differences<'a>(then: &'a [BlockArg], otherwise: &'a [BlockArg]) -> impl Iterator<Item = (usize, (Value, Value))> {
    let pairs = then.iter().zip(otherwise).enumerate().filter(|(_, pair)| pair.0 != pair.1);
    pairs.filter_map(|(position, pair)| Some((position, pair.0.as_value().zip(pair.1.as_value())?)))
}

fn is_cheap(body: &Body, environment: &Environment, block: Block, arms: &[Arm; 2]) -> bool {
    let [then, otherwise] = arms.each_ref().map(|arm| body.arguments(arm.onward));
    // Cranelift selects between floats with a branch.
    let is_word = |value| body.func.dfg.value_type(value).is_int() && body.func.dfg.value_type(value).bits() <= 64;
    let may_run_early = |(arm, other): (&Arm, &Arm)| {
        arm.work.iter().all(|&inst| is_quick(body, inst) || may_load_early(body, environment, inst, block, other))
    };
    differences(&then, &otherwise).count() <= CHOICES
        && differences(&then, &otherwise).all(|(_, (value, _))| is_word(value))
        && arms.iter().flat_map(|arm| &arm.work).filter(|&&inst| !body.is_free(inst)).count() <= WORK
        && [(&arms[0], &arms[1]), (&arms[1], &arms[0])].into_iter().all(may_run_early)
}

fn is_quick(body: &Body, inst: Inst) -> bool {
    use Opcode::*;
    matches!(body.opcode(inst), Iconst | Iadd | Isub | Ineg | Band | Bor | Bxor | Ishl | Ushr | Sshr | Uextend | Icmp)
        || matches!(body.node(inst), Some(Node::Select))
}

/// Whether `inst` reads a field that is there whichever way the branch at the end of `block` goes.
fn may_load_early(body: &Body, environment: &Environment, inst: Inst, block: Block, other: &Arm) -> bool {
    let Some(access) = body.access(inst).filter(|access| !access.writes()) else { return false };
    let (slot, bytes) = (access.slot, environment.slot_bytes(access.kind, access.slot.location()));
    // An access to the same holder, before the branch or in its other arm, shows that it is not null.
    let earlier = body.func.layout.block_insts(block).rev().take(8 * WORK);
    let mut certain = earlier.chain(other.work.iter().copied()).filter_map(|inst| body.access(inst));
    access.is_mergeable(environment)
        && access.decorators.motion != Motion::ControlDependent
        && !access.decorators.not_null
        && slot.location() == Location::Field
        && slot.is_within_holder(bytes)
        && certain.any(|certain| certain.slot.base == slot.base && !certain.operation.is_range())
}
