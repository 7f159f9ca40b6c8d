//! Where each cluster is in the file, and which cluster has a number. All of it follows from the catalogue.

use std::ops::Range;

use super::{Catalogue, Cluster, Header, Numbers, Root, SECTION_ALIGNMENT, SLOT};

/// Numbers are divided into about this many blocks for each cluster, so that few blocks hold more than one.
const BLOCKS_PER_CLUSTER: usize = 32;

/// A cluster, and its place.
pub(crate) struct Entry {
    pub cluster: Cluster,
    /// The number of its first object.
    pub first: u32,
    /// The position of the root that owns it.
    pub root: usize,
    /// Among all the slots, and among all the plain bytes.
    pub slots: Range<usize>,
    pub plain: Range<usize>,
}

impl Entry {
    #[inline]
    pub fn numbers(&self) -> Numbers {
        self.first..self.first + self.cluster.objects
    }

    /// The position of its type in the catalogue.
    #[inline]
    pub fn type_index(&self) -> usize {
        self.cluster.type_number as usize - 1
    }

    /// What it takes in the file.
    pub fn bytes(&self) -> usize {
        self.slots.len() * SLOT + self.plain.len()
    }
}

/// Where what a root owns begins.
struct Start {
    number: u32,
    entry: usize,
    step: usize,
}

pub(crate) struct Directory {
    pub entries: Vec<Entry>,
    /// The sections, as bytes of the file.
    pub slots: Range<usize>,
    pub order: Range<usize>,
    pub plain: Range<usize>,
    /// By root. One more ends the last.
    starts: Vec<Start>,
    /// By block of numbers, the first entry that does not end before it. One more ends the last.
    blocks: Vec<u32>,
    block_shift: u32,
}

impl Directory {
    pub fn new(catalogue: &Catalogue, header: &Header) -> Result<Self, String> {
        let (mut entries, mut starts) = (Vec::new(), vec![Start { number: 1, entry: 0, step: 0 }]);
        let (mut first, mut slots, mut plain) = (1u32, 0..0, 0..0);
        // No file is so large, and no sum of a few such sizes overflows.
        let after = |last: &Range<usize>, size: usize| last.end..last.end.saturating_add(size).min(usize::MAX >> 4);
        for (root, Root { declared, clusters, .. }) in catalogue.roots.iter().enumerate() {
            let fault = |what: &str| format!("the root {:?} {what}", declared.name);
            for &cluster in clusters {
                let (objects, elements) = (cluster.objects as usize, cluster.elements as usize);
                let ty = catalogue.types.get((cluster.type_number as usize).wrapping_sub(1));
                let ty = ty.ok_or_else(|| fault("has objects of a type that does not exist"))?;
                if objects == 0 || (elements > 0 && !ty.shape.is_array()) || (cluster.is_interned && !ty.is_string) {
                    return Err(fault("has a cluster that is empty, or does not fit its type"));
                }
                let references = ty.shape.references(elements);
                slots =
                    after(&slots, if ty.shape.is_array() { objects + 1 + references } else { objects * references });
                // Even an empty struct takes a byte, so that the size of a file bounds the work that it causes.
                plain = after(&plain, ty.shape.plain_bytes(objects, elements).max(objects.saturating_sub(slots.len())));
                entries.push(Entry { cluster, first, root, slots: slots.clone(), plain: plain.clone() });
                first = first.checked_add(cluster.objects).ok_or_else(|| fault("has too many objects"))?;
            }
            let steps = if clusters.len() > 1 { (first - starts[root].number) as usize } else { 0 };
            starts.push(Start { number: first, entry: entries.len(), step: starts[root].step + steps });
        }

        let slots = after(&(0..header.catalogue().end.next_multiple_of(SECTION_ALIGNMENT)), slots.end * SLOT);
        let order = after(&slots, starts[catalogue.roots.len()].step * size_of::<u16>());
        let plain = after(&order, plain.end);
        let block_shift = (first as usize / BLOCKS_PER_CLUSTER / (entries.len() + 1) + 1).ilog2();
        let mut blocks = Vec::new();
        for (entry, index) in entries.iter().zip(0..) {
            blocks.resize(((entry.numbers().end - 1) >> block_shift) as usize + 1, index);
        }
        blocks.push(entries.len().saturating_sub(1) as u32);
        Ok(Self { entries, slots, order, plain, starts, blocks, block_shift })
    }

    pub fn object_count(&self) -> u32 {
        self.starts[self.starts.len() - 1].number - 1
    }

    pub fn interned_count(&self) -> usize {
        self.entries.iter().filter(|entry| entry.cluster.is_interned).map(|entry| entry.numbers().len()).sum()
    }

    /// The objects that a root reaches and no earlier one does.
    pub fn owned(&self, root: usize) -> Numbers {
        self.starts[root].number..self.starts[root + 1].number
    }

    /// The clusters of those.
    pub fn owned_entries(&self, root: usize) -> &[Entry] {
        &self.entries[self.starts[root].entry..self.starts[root + 1].entry]
    }

    /// Its part of the order, which is empty unless it has several clusters.
    pub fn steps(&self, root: usize) -> Range<usize> {
        self.starts[root].step..self.starts[root + 1].step
    }

    /// The position of the entry that has an object. Null counts as one of the first.
    #[inline]
    pub fn find(&self, number: u32) -> usize {
        let block = (number >> self.block_shift) as usize;
        let (first, last) = (self.blocks[block] as usize, self.blocks[block + 1] as usize);
        first + self.entries[first..last].partition_point(|entry| entry.numbers().end <= number)
    }
}
