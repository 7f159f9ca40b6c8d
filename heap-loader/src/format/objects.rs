//! Reading the objects of an archive.
//!
//! ```text
//! a cluster of    its slots                                        its plain bytes
//! structs         | first references | second references | ...     | each plain part |
//! plain arrays    | starts, and the end |                          | each element |
//! other arrays    | starts, and the end | each element |
//! ```

use std::ops::Range;

use super::{Directory, Entry, Numbers, SLOT};
use crate::{Shape, Type};

/// A view of the sections. Its methods panic, at worst, on an archive that has not been verified.
#[derive(Clone, Copy)]
pub(crate) struct Objects<'a> {
    pub directory: &'a Directory,
    pub slots: &'a [u32],
    order: &'a [u16],
    plain: &'a [u8],
    types: &'a [Type],
}

impl<'a> Objects<'a> {
    /// `file` is aligned to a slot.
    pub fn new(file: &'a [u8], types: &'a [Type], directory: &'a Directory) -> Self {
        let (slots, plain) = (bytemuck::cast_slice(&file[directory.slots.clone()]), &file[directory.plain.clone()]);
        Self { directory, slots, order: bytemuck::cast_slice(&file[directory.order.clone()]), plain, types }
    }

    /// For each of a root's objects in depth-first order, which of the root's clusters has it. This is only advice, so it
    /// has not been verified.
    pub fn order(&self, root: usize) -> &'a [u16] {
        &self.order[self.directory.steps(root)]
    }

    #[inline]
    pub fn cluster(&self, entry: &'a Entry) -> Span<'a> {
        let (slots, plain) = (&self.slots[entry.slots.clone()], &self.plain[entry.plain.clone()]);
        Span { entry, ty: &self.types[entry.type_index()], skipped: 0, count: entry.numbers().len(), slots, plain }
    }

    /// As many of the first of some objects as share a cluster.
    #[inline]
    pub fn first_of(&self, numbers: Numbers) -> Span<'a> {
        let entry = &self.directory.entries[self.directory.find(numbers.start)];
        self.cluster(entry).part((numbers.start - entry.first) as usize..(numbers.end - entry.first) as usize)
    }

    #[inline]
    pub fn get(&self, number: u32) -> Span<'a> {
        self.first_of(number..number + 1)
    }

    /// Some objects, cluster by cluster.
    pub fn spans(self, mut numbers: Numbers) -> impl Iterator<Item = Span<'a>> {
        std::iter::from_fn(move || {
            let span = (!numbers.is_empty()).then(|| self.first_of(numbers.clone()))?;
            numbers.start = span.numbers().end;
            Some(span)
        })
    }
}

/// One object, or several in a row of one cluster.
#[derive(Clone, Copy)]
pub(crate) struct Span<'a> {
    pub entry: &'a Entry,
    pub ty: &'a Type,
    /// How many objects of the cluster come before it.
    skipped: usize,
    pub count: usize,
    /// Those of the whole cluster.
    slots: &'a [u32],
    plain: &'a [u8],
}

impl<'a> Span<'a> {
    #[inline]
    pub fn numbers(&self) -> Numbers {
        let first = self.entry.first + self.skipped as u32;
        first..first + self.count as u32
    }

    /// The objects at these positions, as far as it has them.
    #[inline]
    pub fn part(self, positions: Range<usize>) -> Self {
        Self { skipped: self.skipped + positions.start, count: positions.end.min(self.count) - positions.start, ..self }
    }

    /// Where each array starts among the elements of the cluster, and where the last ends.
    #[inline]
    pub fn starts(&self) -> &'a [u32] {
        if self.ty.shape.is_array() { &self.slots[self.skipped..][..=self.count] } else { &[] }
    }

    /// The length of each array.
    #[inline]
    pub fn lengths(&self) -> impl Iterator<Item = u32> + use<'a> {
        self.starts().array_windows().map(|[start, end]| end - start)
    }

    /// Its arrays' elements, among those of the cluster.
    #[inline]
    pub fn elements(&self) -> Range<usize> {
        if let [start, .., end] = *self.starts() { start as usize..end as usize } else { 0..0 }
    }

    /// The plain parts of structs, or the elements of plain arrays, end to end.
    #[inline]
    pub fn plain(&self) -> &'a [u8] {
        let (shape, elements) = (&self.ty.shape, self.elements());
        &self.plain[shape.plain_bytes(self.skipped, elements.start)..][..shape.plain_bytes(self.count, elements.len())]
    }

    /// For each reference of a struct, the strong and then the weak, the number that each object has there.
    #[inline]
    pub fn columns(&self) -> impl Iterator<Item = &'a [u32]> + use<'a> {
        let (Self { slots, skipped, count, .. }, height) = (*self, self.entry.cluster.objects as usize);
        (0..self.ty.shape.references(0)).map(move |field| &slots[field * height + skipped..][..count])
    }

    /// The elements of arrays of references, end to end.
    #[inline]
    pub fn element_targets(&self) -> &'a [u32] {
        let Shape::References(_) = self.ty.shape else { return &[] };
        &self.slots[self.entry.cluster.objects as usize + 1..][self.elements()]
    }

    /// The number in each of its references. Those of one object come in order.
    #[inline]
    pub fn targets(&self) -> impl Iterator<Item = u32> + use<'a> {
        self.columns().chain([self.element_targets()]).flatten().copied()
    }

    /// What it takes in the file, without padding.
    pub fn bytes(&self) -> usize {
        self.plain().len() + (self.lengths().count() + self.targets().count()) * SLOT
    }
}
