//! Replaces an object that never escapes by its fields.
//!
//! This runs before the barrier set has seen any access, so there are no barriers to step over, and Cranelift's
//! optimiser gets the fields as plain values. An object escapes if it is anything but the holder of a strong access
//! at a constant offset: if it is stored, passed, compared or merged with another.

use std::collections::BTreeMap;

use cranelift_codegen::ir::{Block, Inst, Value};
use rustc_hash::FxHashMap;

use crate::analysis::flow::Flow;
use crate::analysis::ssa;
use crate::node::{Node, Operation};
use crate::{Body, Environment, Fate, Kind, Motion, Ordering, Reason, Strength};

/// The most fields that one object may turn into.
const FIELDS: usize = 32;

#[derive(Default)]
struct Object {
    /// In an order that has each block's uses together, as they come.
    uses: Vec<Inst>,
    fields: BTreeMap<i32, Kind>,
    escapes: bool,
}

/// Gives whether it replaced any.
pub(super) fn run(body: &mut Body, environment: &Environment) -> bool {
    let objects = find(body, environment);
    if objects.is_empty() {
        return false;
    }
    let flow = Flow::new(body);
    for (&allocation, object) in &objects {
        for (&offset, &kind) in &object.fields {
            replace_field(body, &flow, allocation, object, offset, kind);
        }
        for &inst in object.uses.iter().chain([&allocation]) {
            if body.func.layout.inst_block(inst).is_some() {
                body.func.layout.remove_inst(inst);
            }
        }
        body.record(allocation, "allocation and its barriers", Fate::Elided(Reason::NeverEscapes));
    }
    body.func.dfg.resolve_all_aliases();
    true
}

fn find(body: &Body, environment: &Environment) -> BTreeMap<Inst, Object> {
    let mut objects = BTreeMap::<Inst, Object>::new();
    for inst in body.insts() {
        for (position, value) in
            body.func.dfg.inst_values(inst).enumerate().filter(|&(_, value)| body.is_allocation(value))
        {
            let object = objects.entry(body.definition(value).expect("an allocation is an instruction")).or_default();
            object.uses.push(inst);
            object.escapes |= match (body.node(inst), field(body, inst).filter(|_| position == 0)) {
                (Some(Node::KeepAlive), _) => false,
                (_, Some((offset, kind))) => *object.fields.entry(offset).or_insert(kind) != kind,
                (_, None) => true,
            };
        }
        if matches!(body.node(inst), Some(Node::Allocate)) {
            objects.entry(inst).or_default();
        }
    }
    objects.retain(|&allocation, object| !object.escapes && has_separate_fields(body, environment, allocation, object));
    objects
}

/// The field that `inst` reads or writes, if a variable can stand for it.
fn field(body: &Body, inst: Inst) -> Option<(i32, Kind)> {
    let access = body.access(inst)?;
    let how = access.decorators;
    // An ordered access also orders others, which a variable would not.
    let is_plain =
        how.strength == Strength::Strong && how.motion != Motion::Pinned && how.ordering == Ordering::Unordered;
    (is_plain && matches!(access.operation, Operation::Load | Operation::Store))
        .then_some((access.slot.constant_offset()?, access.kind))
}

/// Whether the fields lie in the object, apart from each other, and start as zero.
fn has_separate_fields(body: &Body, environment: &Environment, allocation: Inst, object: &Object) -> bool {
    let Some(size) = body.constant(body.operand(allocation, 0)) else { return false };
    let header = body.constant(body.operand(allocation, 1));
    let mut end = header.map_or(8, |header| i64::from(8 - header.leading_zeros() / 8));
    let are_separate = object.fields.iter().all(|(&offset, &kind)| {
        let next = i64::from(offset) + i64::from(environment.slot_bytes(kind, crate::Location::Field));
        std::mem::replace(&mut end, next) <= i64::from(offset)
    });
    are_separate && end <= size && object.fields.len() <= FIELDS
}

fn replace_field(body: &mut Body, flow: &Flow, allocation: Inst, object: &Object, offset: i32, kind: Kind) {
    let mut last = FxHashMap::<Block, Value>::default();
    last.insert(body.block_of(allocation), body.zero(allocation, kind));
    // Each read, with the value that its own block has set before it.
    let mut reads = Vec::new();
    for &inst in &object.uses {
        let Some(block) = body.func.layout.inst_block(inst) else { continue };
        match body.access(inst) {
            None if kind.as_ref_kind().is_none() => {}
            Some(access) if access.slot.constant_offset() != Some(offset) => {}
            Some(access) if access.writes() => drop(last.insert(block, body.operand(inst, 2))),
            _ => reads.push((inst, block, last.get(&block).copied())),
        }
    }
    let wanted: Vec<Block> = reads.iter().filter(|read| read.2.is_none()).map(|read| read.1).collect();
    let mut at_start =
        ssa::values_at_start(body, flow, kind.value_type(), &wanted, |_, block| last.get(&block).copied()).into_iter();
    for (inst, _, value) in reads {
        let value = value.or_else(|| at_start.next()).expect("there is a value for each wanted block");
        if body.access(inst).is_some() {
            body.replace(inst, Some(value));
        } else {
            // What the object kept alive stays so.
            body.insert_node(inst, Node::KeepAlive, &[value], None);
        }
    }
}
