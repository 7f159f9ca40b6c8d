//! What slots are known to hold at one point.

use cranelift_codegen::ir::Value;

use super::writes::{Writes, classes_may_alias};
use crate::{Access, Body, Location, Motion};

/// The most that is remembered, which keeps the walk linear.
const KNOWN_SLOTS: usize = 32;
const FRESH_OBJECTS: usize = 8;
const SEEN_SLOTS: usize = 8;

#[derive(Clone, Copy)]
struct Known {
    access: Access,
    bytes: u32,
    value: Value,
}

/// An object that nothing but its own value can reach yet.
#[derive(Clone, Copy)]
struct Fresh {
    object: Value,
    /// A bit for each of its first bytes that is still zero.
    zero_bytes: u128,
}

#[derive(Clone, Default)]
pub(super) struct Memory {
    known: Vec<Known>,
    fresh: Vec<Fresh>,
    /// What ordered loads found in slots that this thread has not written since. Other threads may have.
    seen: Vec<Known>,
}

fn byte_mask(access: &Access, bytes: u32) -> Option<u128> {
    let offset = u32::try_from(access.slot.constant_offset()?).ok()?;
    (offset + bytes <= u128::BITS && !access.operation.is_range()).then(|| ((1 << bytes) - 1) << offset)
}

impl Memory {
    pub fn meet(mut self, other: &Self) -> Self {
        self.known.retain(|known| other.value(&known.access) == Some(known.value));
        self.seen.retain(|seen| other.last_seen(&seen.access) == Some(seen.value));
        self.fresh.retain_mut(|fresh| {
            let twin = other.fresh.iter().find(|twin| twin.object == fresh.object);
            twin.inspect(|twin| fresh.zero_bytes &= twin.zero_bytes).is_some()
        });
        self
    }

    /// What still holds on every way round a loop.
    pub fn surviving(&self, writes: &Writes) -> Self {
        Self {
            known: self.known.iter().copied().filter(|known| !writes.may_change(&known.access)).collect(),
            ..Self::default()
        }
    }

    pub fn forget_mutable(&mut self) {
        self.known.retain(|known| known.access.decorators.motion == Motion::Immutable);
    }

    pub fn forget_seen(&mut self) {
        self.seen.clear();
    }

    pub fn saw(&mut self, access: &Access, bytes: u32, value: Value) {
        // The earlier of two loads is the one that a retry loop goes on to expect.
        if self.seen.len() < SEEN_SLOTS && self.last_seen(access).is_none() {
            self.seen.push(Known { access: *access, bytes, value });
        }
    }

    pub fn last_seen(&self, access: &Access) -> Option<Value> {
        value_in(&self.seen, access)
    }

    pub fn allocated(&mut self, object: Value, header: Option<i64>) {
        let is_set = |byte: &usize| header.is_none_or(|header| header.to_le_bytes()[*byte] != 0);
        let set_bytes = (0..8).filter(is_set).fold(0, |mask, byte| mask | 1 << byte);
        if self.fresh.len() == FRESH_OBJECTS {
            self.fresh.remove(0);
        }
        self.fresh.push(Fresh { object, zero_bytes: !set_bytes });
    }

    /// `value` is used in a way that may give it another name.
    pub fn escapes(&mut self, value: Value) {
        self.fresh.retain(|fresh| fresh.object != value);
    }

    pub fn is_zero(&self, access: &Access, bytes: u32) -> bool {
        let fresh = self.fresh.iter().find(|fresh| fresh.object == access.slot.base);
        fresh.zip(byte_mask(access, bytes)).is_some_and(|(fresh, mask)| fresh.zero_bytes & mask == mask)
    }

    pub fn value(&self, access: &Access) -> Option<Value> {
        value_in(&self.known, access)
    }

    pub fn remember(&mut self, access: &Access, bytes: u32, value: Value) {
        if self.known.len() == KNOWN_SLOTS {
            self.known.remove(0);
        }
        self.known.push(Known { access: *access, bytes, value });
    }

    /// Forgets what `access` may overwrite, and remembers `stored` if it is given.
    pub fn write(&mut self, body: &Body, access: &Access, bytes: u32, stored: Option<Value>) {
        let base = access.slot.base;
        let is_fresh = |object: Value| self.fresh.iter().any(|fresh| fresh.object == object);
        let are_distinct = |other: Value| {
            other != base
                && (is_fresh(base) || is_fresh(other) || (body.is_allocation(base) && body.is_allocation(other)))
        };
        self.known.retain(|known| are_distinct(known.access.slot.base) || !may_overlap(known, access, bytes));
        self.seen.retain(|seen| !may_overlap(seen, access, bytes));
        if let Some(fresh) = self.fresh.iter_mut().find(|fresh| fresh.object == base) {
            fresh.zero_bytes &= !byte_mask(access, bytes).unwrap_or(u128::MAX);
        }
        if let Some(value) = stored {
            self.remember(access, bytes, value);
        }
    }
}

fn value_in(slots: &[Known], access: &Access) -> Option<Value> {
    let matches = |known: &&Known| known.access.slot.same_as(&access.slot) && known.access.kind == access.kind;
    slots.iter().find(matches).map(|known| known.value)
}

fn may_overlap(known: &Known, write: &Access, bytes: u32) -> bool {
    let (held, written) = (known.access.slot, write.slot);
    let is_immutable = |access: &Access| access.decorators.motion == Motion::Immutable;
    if is_immutable(&known.access) && !is_immutable(write) && held.base != written.base {
        return false;
    }
    if write.decorators.mismatched {
        return true;
    }
    let is_root = [held, written].map(|slot| slot.location() == Location::Root);
    if is_root[0] != is_root[1] || !classes_may_alias(known.access.decorators.class, write.decorators.class) {
        return false;
    }
    // Two holders are one object or do not overlap, so offsets tell. Two roots' addresses can be any distance apart.
    let is_comparable = (!is_root[0] || held.base == written.base) && !write.operation.is_range();
    match held.constant_offset().zip(written.constant_offset()) {
        Some((held, written)) if is_comparable => {
            let distance = i64::from(written) - i64::from(held);
            -i64::from(bytes) < distance && distance < i64::from(known.bytes)
        }
        _ => true,
    }
}
