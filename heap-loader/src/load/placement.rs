//! What the archive's types are in the heap.

use rustc_hash::FxHashSet;

use crate::format::{Entry, Span};
use crate::{Archive, Layout, Reference, Shape, Type};

/// Objects in the heap are aligned to this.
pub(super) const WORD: usize = 8;

/// A type in the heap.
#[derive(Clone, Copy)]
pub(super) struct Placement {
    pub layout: Layout,
    pub element_bytes: usize,
    pub may_refer_to_strings: bool,
}

impl Placement {
    #[inline(always)]
    pub fn size(&self, length: u32) -> usize {
        (self.layout.size + length as usize * self.element_bytes + (WORD - 1)) & !(WORD - 1)
    }
}

pub(super) struct Placements {
    /// In the order of the catalogue's types.
    pub by_type: Vec<Placement>,
    pub ref_bytes: usize,
    /// By root, the most that the objects of earlier roots take in the heap. One more follows the last.
    pub most_bytes_before: Vec<usize>,
}

impl Placements {
    pub fn new(archive: &Archive, layouts: &[Layout], ref_bytes: usize) -> Self {
        let strings: FxHashSet<_> =
            archive.catalogue.types.iter().filter(|ty| ty.is_string).map(|ty| &ty.name).collect();
        let may_be_string = |reference: &Reference| reference.target.as_ref().is_none_or(|name| strings.contains(name));
        let place = |(ty, &layout): (&Type, _)| Placement {
            layout,
            element_bytes: if let Shape::References(_) = ty.shape { ref_bytes } else { ty.shape.plain_bytes(0, 1) },
            may_refer_to_strings: ty.shape.declared_references().any(may_be_string),
        };
        let by_type: Vec<_> = archive.catalogue.types.iter().zip(layouts).map(place).collect();

        let most_bytes = |entry: &Entry| {
            let placement = &by_type[entry.type_index()];
            let each = if placement.element_bytes == 0 { placement.size(0) } else { placement.layout.size + WORD - 1 };
            entry.cluster.objects as usize * each + entry.cluster.elements as usize * placement.element_bytes
        };
        let mut most_bytes_before = vec![0];
        for root in 0..archive.catalogue.roots.len() {
            let own: usize = archive.directory.owned_entries(root).iter().map(most_bytes).sum();
            most_bytes_before.push(most_bytes_before[root] + own);
        }
        Self { by_type, ref_bytes, most_bytes_before }
    }

    #[inline]
    pub fn of(&self, span: &Span<'_>) -> &Placement {
        &self.by_type[span.entry.type_index()]
    }
}
