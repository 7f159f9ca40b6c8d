//! How large objects are in the heap, and how they are divided among rooms.

use std::ops::Range;

use super::link::LINKS_AT_ONCE;
use crate::Layout;
use crate::format::{Form, Objects, SLOT, WORD};

/// How many offsets are skipped at a time in looking for the end of a piece.
const STRIDE: usize = 32;

/// Objects in a row.
pub(super) type Numbers = Range<u32>;

/// A type in the heap.
#[derive(Clone, Copy)]
pub(super) struct Placement {
    pub layout: Layout,
    element_bytes: usize,
    /// The first slot of its references in the file and their count, if they are all strong fields and not many.
    pub simple_fields: Option<(u32, u32)>,
}

impl Placement {
    #[inline(always)]
    pub fn size(&self, length: u32) -> usize {
        (self.layout.size + length as usize * self.element_bytes).next_multiple_of(WORD)
    }
}

pub(super) struct Placements {
    /// By type number.
    pub by_type: Vec<Placement>,
    pub ref_bytes: usize,
    /// Objects lie in the heap just as in the file, so many are one copy.
    pub is_congruent: bool,
    /// No object is more than this many times larger in the heap than in the file.
    pub growth: usize,
}

impl Placements {
    /// `forms` is by type number, and `layouts` starts at number 1.
    pub fn new(forms: &[Form], layouts: &[Layout], ref_bytes: usize) -> Self {
        let unused = Placement {
            layout: Layout { header: 0, body: 0, tail: 0, size: 0 },
            element_bytes: 0,
            simple_fields: None,
        };
        let mut all = Self { by_type: vec![unused], ref_bytes, is_congruent: ref_bytes == SLOT, growth: 1 };
        for (form, &layout) in forms[1..].iter().zip(layouts) {
            let element_bytes = if form.references_per_element == 0 { form.element_bytes } else { ref_bytes };
            let is_simple = form.references(1) == form.strong_fields && form.fields <= LINKS_AT_ONCE;
            let simple_fields = is_simple.then_some((form.tail as u32, form.fields as u32));
            let placement = Placement { layout, element_bytes, simple_fields };
            let (in_file, has_tail) = (form.words(0) * WORD, form.fields + form.element_bytes > 0);
            let tails_agree = !has_tail || layout.tail == form.tail * SLOT;
            all.is_congruent &=
                layout.body == SLOT && layout.header >> 32 == 0 && tails_agree && layout.size == in_file;
            all.growth = all.growth.max(placement.size(0).div_ceil(in_file)).max(ref_bytes / SLOT);
            all.by_type.push(placement);
        }
        all
    }

    /// Cuts ranges into pieces that each go into one room, and gives the size of each.
    pub fn cut(&self, objects: &Objects<'_>, ranges: &[Numbers], run_bytes: usize) -> (Vec<Numbers>, Vec<usize>) {
        let run_words = run_bytes / self.growth / WORD;
        let mut pieces = Vec::new();
        for &Range { mut start, end } in ranges {
            while start < end {
                let limit = objects.offsets[start as usize] as usize + run_words;
                // Each step of a binary search would wait for memory. These loads do not depend on each other.
                let (ends, fits) =
                    (&objects.offsets[start as usize + 1..=end as usize], |&end: &u32| end as usize <= limit);
                let whole = ends.chunks_exact(STRIDE).take_while(|group| fits(&group[STRIDE - 1])).count() * STRIDE;
                let count = whole + ends[whole..].iter().take_while(|end| fits(end)).count();
                let next = start + count.max(1) as u32;
                pieces.push(std::mem::replace(&mut start, next)..next);
            }
        }
        let size = |piece: &Numbers| {
            let each = piece.clone().map(|number| objects.get(number));
            let sizes = each.map(|object| self.by_type[object.type_number].size(object.length));
            if self.is_congruent { objects.bytes(piece) } else { sizes.sum() }
        };
        let sizes = pieces.iter().map(size).collect();
        (pieces, sizes)
    }
}
