//! What the two sections hold.
//!
//! ```text
//! record:  address: u64, length: u64, that many bytes, zeroes up to a multiple of 8
//! ```
//!
//! Records follow each other, so the system's linker can join the sections of several objects. For a link, the address
//! is the word that code reads and the bytes are its name. For a function, the address is its own and the bytes are
//! `u32`s: for each call, its return offset, the number of its slots, and each slot's distance below the frame pointer,
//! plus one if it is a maybe-reference. A record with no bytes means nothing.

use std::sync::atomic::AtomicUsize;

use tollgate_barrier_ir::{RefKind, StackMap};

/// Code has the layout of a `ThreadContext` built in, so only the version that wrote an object may run it.
pub(super) const VERSION: &str = env!("CARGO_PKG_VERSION");
pub(super) const VERSION_BYTES: usize = 32;
pub(super) const ALIGNMENT: usize = 8;

#[repr(C)]
struct Header {
    address: AtomicUsize,
    length: usize,
}

/// Where a section was loaded.
#[derive(Debug)]
#[repr(C)]
pub(super) struct Section {
    start: *const u8,
    end: *const u8,
}

impl Section {
    /// The address and the bytes of each record.
    pub fn records(&self) -> impl Iterator<Item = (&AtomicUsize, &[u8])> {
        let mut next = self.start;
        // SAFETY: only an object can make a `Section`, and it fills it with whole, aligned records.
        let read = move || unsafe {
            let header = (next < self.end).then(|| &*next.cast::<Header>())?;
            let bytes = next.add(size_of::<Header>());
            next = bytes.add(header.length.next_multiple_of(ALIGNMENT));
            Some((&header.address, std::slice::from_raw_parts(bytes, header.length)))
        };
        std::iter::from_fn(read).filter(|(_, bytes)| !bytes.is_empty())
    }
}

/// A record whose address is still zero.
#[cfg(feature = "object")]
pub(super) fn record(bytes: &[u8]) -> Vec<u8> {
    let mut record = [&0u64.to_le_bytes(), &(bytes.len() as u64).to_le_bytes(), bytes].concat();
    record.resize(record.len().next_multiple_of(ALIGNMENT), 0);
    record
}

#[cfg(any(test, feature = "object"))]
pub(super) fn encode(maps: &[StackMap]) -> Vec<u8> {
    let numbers = maps.iter().flat_map(|map| {
        let slots = map.slots.iter().map(|&(below, kind)| below + u32::from(kind == RefKind::MaybeRef));
        [map.return_offset, map.slots.len() as u32].into_iter().chain(slots)
    });
    numbers.flat_map(u32::to_le_bytes).collect()
}

pub(super) fn decode(bytes: &[u8]) -> impl Iterator<Item = StackMap> {
    let mut numbers = bytes.as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes));
    let slot = |number: u32| (number & !1, if number & 1 == 0 { RefKind::Ref } else { RefKind::MaybeRef });
    std::iter::from_fn(move || {
        let (return_offset, count) = (numbers.next()?, numbers.next()?);
        Some(StackMap { return_offset, slots: numbers.by_ref().take(count as usize).map(slot).collect() })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn maps_come_back_with_the_kind_of_each_slot() {
        let maps = [
            StackMap { return_offset: 5, slots: [(8, RefKind::MaybeRef), (1 << 20, RefKind::Ref)].into() },
            StackMap { return_offset: 70_001, slots: [(16, RefKind::Ref)].into() },
        ];
        assert_eq!(Vec::from_iter(decode(&encode(&maps))), maps);
    }
}
