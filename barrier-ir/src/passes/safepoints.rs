//! Lowers safepoints: each reference that is live across one is saved in a mapped stack slot, and read back after.
//!
//! Cranelift's own spiller stores a value where it is made and reloads it at every use. This pass touches memory
//! only at the safepoints, so a slow path costs its fast path nothing. A value is stored only where its slot may
//! not hold it yet, and reloaded only where a use comes before the next safepoint. Each value takes time in
//! proportion to its live range.
//!
//! A value that crosses far more safepoints than it has uses is better off living in its slot, as with Cranelift's
//! spiller: it then holds no register, and the slow paths that it crosses do not grow.

use std::collections::BTreeMap;

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{
    Block, Inst, InstBuilder, StackSlot, StackSlotData, StackSlotKind, Type, UserStackMapEntry, Value, types,
};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::analysis::flow::Flow;
use crate::analysis::{references, ssa};
use crate::node::Node;
use crate::{Body, RefKind, Role};

/// A value lives in its slot if it crosses this many safepoints, and `PER_USE` more for each use.
const MANY_SAFEPOINTS: usize = 12;
const PER_USE: usize = 4;

/// A stack map has only a type for each slot, so a second 64-bit type marks maybe-references.
fn slot_type(kind: RefKind) -> Type {
    if kind == RefKind::Ref { types::I64 } else { types::F64 }
}

pub(crate) fn kind_of_slot(ty: Type) -> RefKind {
    if ty == slot_type(RefKind::Ref) { RefKind::Ref } else { RefKind::MaybeRef }
}

pub(crate) fn run(body: &mut Body, stack_maps: bool) {
    body.func.dfg.resolve_all_aliases();
    let keep_alives: Vec<Inst> =
        body.insts().into_iter().filter(|&inst| matches!(body.node(inst), Some(Node::KeepAlive))).collect();
    if stack_maps {
        spill_and_reload(body);
    }
    for inst in keep_alives {
        if !stack_maps {
            // A conservative collector must find it in a register or the frame, so something has to use it.
            let (value, slot) = (body.operand(inst, 0), new_slot(body));
            body.before(inst).stack_store(types::I64, value, slot, 0);
        }
        body.func.layout.remove_inst(inst);
    }
}

fn new_slot(body: &mut Body) -> StackSlot {
    body.func.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, 8, 3))
}

fn spill_and_reload(body: &mut Body) {
    let mut points = SecondaryMap::<Block, SmallVec<[Inst; 1]>>::new();
    let mut any = false;
    for inst in body.insts().into_iter().filter(|&inst| body.is_collecting_call(inst)).collect::<Vec<_>>() {
        points[body.block_of(inst)].push(inst);
        any = true;
        // Nothing can follow a `try_call` in its block. A `nop` on each way out stands for its return.
        for edge in 0..body.edges(inst).len() {
            let jump = body.split_edge(inst, edge);
            points[body.block_of(jump)].push(body.before(jump).nop());
        }
    }
    if !any {
        return;
    }
    let flow = super::simplify::remove_unreachable(body);
    let kinds = references::infer(body, &flow);
    let mut users = BTreeMap::<Value, Vec<Inst>>::new();
    for inst in body.insts() {
        for value in body.func.dfg.inst_values(inst).filter(|&value| kinds[value].is_some()) {
            users.entry(value).or_default().push(inst);
        }
    }
    let function = Safepoints { flow, points };
    let mut slots = Slots::default();
    for (value, mut users) in users {
        let range = function.live_range(body, value, &users);
        if let Some(kind) = kinds[value].filter(|_| !range.crossed.is_empty()) {
            users.retain(|&user| !matches!(body.node(user), Some(Node::KeepAlive)));
            users.dedup();
            let lives_in_slot = range.crossed.len() >= MANY_SAFEPOINTS + PER_USE * users.len();
            let slot = if lives_in_slot { new_slot(body) } else { slots.assign(body, &range.crossed) };
            for &call in range.crossed.iter().filter(|&&point| body.opcode(point).is_call()).collect::<Vec<_>>() {
                body.func
                    .dfg
                    .append_user_stack_map_entry(call, UserStackMapEntry { ty: slot_type(kind), slot, offset: 0 });
            }
            if lives_in_slot {
                keep_in_slot(body, value, slot, &users);
            } else {
                function.rewrite(body, value, slot, users, &range);
            }
        }
    }
}

/// Stores `value` where it is made, and reloads it for each use. The slot is its own.
fn keep_in_slot(body: &mut Body, value: Value, slot: StackSlot, users: &[Inst]) {
    let first = match body.definition(value) {
        Some(inst) => body.func.layout.next_inst(inst).expect("a terminator has no results"),
        None => body.first_inst(body.defining_block(value)),
    };
    spill_code(body, first, first).stack_store(types::I64, value, slot, 0);
    for &user in users {
        let current = spill_code(body, user, user).stack_load(types::I64, types::I64, slot, 0);
        body.func.dfg.map_inst_values(user, |operand| if operand == value { current } else { operand });
    }
}

/// The slots that are in use only around safepoints. Two values share one unless a safepoint holds both.
#[derive(Default)]
struct Slots {
    all: Vec<StackSlot>,
    /// For each safepoint, a bit for each slot that it holds.
    taken: FxHashMap<Inst, Vec<u64>>,
}

impl Slots {
    fn assign(&mut self, body: &mut Body, points: &[Inst]) -> StackSlot {
        let mut unavailable = vec![0u64; self.all.len() / 64 + 1];
        for taken in points.iter().filter_map(|point| self.taken.get(point)) {
            unavailable.iter_mut().zip(taken).for_each(|(all, word)| *all |= word);
        }
        let word = unavailable.iter().position(|&word| word != u64::MAX).expect("the last word has a spare bit");
        let bit = unavailable[word].trailing_ones();
        for &point in points {
            let taken = self.taken.entry(point).or_default();
            taken.resize(taken.len().max(word + 1), 0);
            taken[word] |= 1 << bit;
        }
        let index = word * 64 + bit as usize;
        if index == self.all.len() {
            self.all.push(new_slot(body));
        }
        self.all[index]
    }
}

struct Safepoints {
    flow: Flow,
    /// Each block's safepoints, in order.
    points: SecondaryMap<Block, SmallVec<[Inst; 1]>>,
}

struct LiveRange {
    home: Block,
    /// The safepoints of the home block that come before the definition.
    skipped: usize,
    live_in: FxHashSet<Block>,
    crossed: Vec<Inst>,
}

impl Safepoints {
    /// How many safepoints of its block come before `inst`.
    fn count_before(&self, body: &Body, inst: Inst) -> usize {
        self.points[body.block_of(inst)].partition_point(|&point| body.func.layout.pp_cmp(point, inst).is_lt())
    }

    fn live_range(&self, body: &Body, value: Value, users: &[Inst]) -> LiveRange {
        let home = body.defining_block(value);
        let skipped = body
            .definition(value)
            .map_or(0, |inst| self.count_before(body, inst) + usize::from(body.is_collecting_call(inst)));
        // For each block, how many of its safepoints come before the value's last use there.
        let mut reach = FxHashMap::<Block, usize>::default();
        let mut live_in = FxHashSet::default();
        let mut work: Vec<_> = users.iter().map(|&user| (body.block_of(user), self.count_before(body, user))).collect();
        while let Some((block, count)) = work.pop() {
            if count > 0 {
                reach.entry(block).and_modify(|most| *most = count.max(*most)).or_insert(count);
            }
            if block != home && live_in.insert(block) {
                work.extend(self.flow.incoming(block).iter().map(|edge| (edge.from, self.points[edge.from].len())));
            }
        }
        let crossed = reach.into_iter().flat_map(|(block, count)| {
            self.points[block][..count].iter().skip(if block == home { skipped } else { 0 }).copied()
        });
        LiveRange { home, skipped, crossed: crossed.collect(), live_in }
    }

    /// The safepoints that the definition reaches without passing another. At any other, the slot is up to date.
    fn first_crossed(&self, body: &Body, range: &LiveRange) -> Vec<Inst> {
        let crossed: FxHashSet<Inst> = range.crossed.iter().copied().collect();
        let (mut first, mut seen, mut work) = (Vec::new(), FxHashSet::default(), vec![(range.home, range.skipped)]);
        while let Some((block, skipped)) = work.pop() {
            match self.points[block].get(skipped) {
                Some(point) => first.extend(crossed.get(point)),
                None => {
                    let onward = body.func.block_successors(block).filter(|next| range.live_in.contains(next));
                    work.extend(onward.filter(|&next| seen.insert(next)).map(|next| (next, 0)));
                }
            }
        }
        first
    }

    fn rewrite(&self, body: &mut Body, value: Value, slot: StackSlot, mut users: Vec<Inst>, range: &LiveRange) {
        for point in self.first_crossed(body, range) {
            users.push(spill_code(body, point, point).stack_store(types::I64, value, slot, 0));
        }
        let mut reloads = FxHashMap::<Inst, Value>::default();
        // The value after the first `count` safepoints of `block`, unless it is the one that the block starts with.
        let mut after = |body: &mut Body, block: Block, count: usize| {
            if count <= if block == range.home { range.skipped } else { 0 } {
                return (block == range.home).then_some(value);
            }
            let point = self.points[block][count - 1];
            Some(*reloads.entry(point).or_insert_with(|| {
                let next = body.func.layout.next_inst(point).expect("a `nop` stands for a `try_call`'s return");
                spill_code(body, point, next).stack_load(types::I64, types::I64, slot, 0)
            }))
        };
        let local: Vec<_> =
            users.iter().map(|&user| after(body, body.block_of(user), self.count_before(body, user))).collect();
        let wanted: Vec<Block> =
            users.iter().zip(&local).filter(|pair| pair.1.is_none()).map(|pair| body.block_of(*pair.0)).collect();
        let at_end = |body: &mut Body, block: Block| after(body, block, self.points[block].len());
        let mut at_start = ssa::values_at_start(body, &self.flow, types::I64, &wanted, at_end).into_iter();
        for (user, local) in users.into_iter().zip(local) {
            let current = local.or_else(|| at_start.next()).expect("there is a value for each wanted block");
            body.func.dfg.map_inst_values(user, |operand| if operand == value { current } else { operand });
        }
    }
}

fn spill_code(body: &mut Body, point: Inst, anchor: Inst) -> crate::emit::Before<'_> {
    let origin = body.origins.with_role(body.origin(point), Role::Spill);
    crate::emit::Before { origin, ..body.before(anchor) }
}
