//! The reason "the object never escapes", derived again.
//!
//! Nothing of such an object is left in the final CLIF, so this looks on both sides of the pass that removes it.

use std::collections::BTreeMap;

use cranelift_codegen::ir::Inst;

use super::unsound;
use crate::node::{Node, Operation};
use crate::{Body, Environment, Error, Kind, Location, Motion, Ordering, Strength};

/// Runs `pass`, and refuses its work if it removes an object for which variables cannot stand.
pub(crate) fn check_replacement<T>(
    body: &mut Body,
    environment: &Environment,
    pass: impl FnOnce(&mut Body) -> T,
) -> Result<T, Error> {
    // For each allocation that must stay, a use and the reason.
    let mut needed = BTreeMap::new();
    let mut fields = BTreeMap::<(Inst, i64), (Kind, Inst)>::new();
    let bytes = |kind| i64::from(environment.slot_bytes(kind, Location::Field));
    for user in body.insts() {
        for (position, value) in body.func.dfg.inst_values(user).enumerate() {
            let source = body.definition(value).filter(|&inst| matches!(body.node(inst), Some(Node::Allocate)));
            let Some(object) = source else { continue };
            match field_used(body, user, position) {
                Err(rule) => drop(needed.insert(object, (user, rule))),
                Ok(Some((offset, kind))) if fields.entry((object, offset)).or_insert((kind, user)).0 != kind => {
                    needed.insert(object, (user, OVERLAP));
                }
                Ok(Some((offset, kind))) if !starts_as_zero(body, object, offset..offset + bytes(kind)) => {
                    needed
                        .insert(object, (user, "an object is replaced by its fields, and one does not start as zero"));
                }
                Ok(_) => {}
            }
        }
    }
    for ((&(object, offset), &(kind, user)), &next) in fields.iter().zip(fields.keys().skip(1)) {
        if next < (object, offset + bytes(kind)) {
            needed.insert(object, (user, OVERLAP));
        }
    }

    let result = pass(body);
    match needed.into_iter().find(|&(object, _)| body.func.layout.inst_block(object).is_none()) {
        Some((object, (user, rule))) => {
            Err(unsound(&body.func, body.origins[body.origin(user)].position, (object, rule)))
        }
        None => Ok(result),
    }
}

/// Whether these bytes are in the object, and its header sets none of them.
fn starts_as_zero(body: &Body, allocation: Inst, mut bytes: std::ops::Range<i64>) -> bool {
    let [size, header] = [0, 1].map(|position| body.constant(body.operand(allocation, position)));
    bytes.start >= 0
        && size.is_some_and(|size| bytes.end <= size)
        && bytes.all(|byte| byte >= 8 || header.is_some_and(|header| header.to_le_bytes()[byte as usize] == 0))
}

const OVERLAP: &str = "an object is replaced by its fields, and two of them overlap";

/// The offset and the kind of the field that `user` takes its operand at `position` for, if any.
fn field_used(body: &Body, user: Inst, position: usize) -> Result<Option<(i64, Kind)>, &'static str> {
    let access = match body.node(user) {
        Some(Node::KeepAlive) => return Ok(None),
        Some(Node::Access(access)) if position == 0 => access,
        _ => return Err("an object is replaced by its fields, and it escapes"),
    };
    let how = access.decorators;
    if how.strength != Strength::Strong {
        return Err("an object is replaced by its fields, and the collector may clear one");
    }
    let is_single = matches!(access.operation, Operation::Load | Operation::Store);
    if !is_single || how.ordering != Ordering::Unordered || how.motion == Motion::Pinned {
        return Err("an object is replaced by its fields, and an access to it must really happen");
    }
    let index = body.constant(body.operand(user, 1)).ok_or("an object is replaced by its fields, and is indexed")?;
    Ok(Some(((index << access.shape.shift).wrapping_add(access.shape.offset.into()), access.kind)))
}
