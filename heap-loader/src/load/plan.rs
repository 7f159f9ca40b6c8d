//! Which objects go into which room, and where in it.
//!
//! A *band* is what is built at one go, cluster by cluster. It is one room, or several where one would have only a few
//! objects of each cluster. A *place* is a `u16`: the room within its band, and the word within that room.

use std::io;
use std::ops::{Deref, DerefMut, Range};

use memmap2::MmapMut;
use tollgate_backends::host::ObjectRef;

use super::placement::{Placement, Placements, WORD};
use crate::format::{Numbers, Objects, Span};

/// A room of several objects has at most this many words, which fit the first-level cache.
pub(super) const ROOM_WORDS: usize = 2048;
pub(super) const MOST_ROOMS: usize = (1 << u16::BITS) / ROOM_WORDS;
/// Linux aligns a mapping to this if its size is a multiple.
const HUGE_PAGE: usize = 2 << 20;

/// Where a band's parts and rooms end.
#[derive(Clone, Copy, Default)]
pub(super) struct BandEnd {
    pub part: usize,
    pub room: usize,
}

/// Objects of one cluster that share a band.
pub(super) struct Part {
    pub numbers: Numbers,
    /// Where their places start among all places. Bands that are alike share theirs.
    pub first_place: u32,
}

pub(super) struct Plan<'a> {
    pub objects: Objects<'a>,
    pub placements: &'a Placements,
    pub bands: Vec<BandEnd>,
    pub parts: Vec<Part>,
    /// The bytes of each room.
    pub sizes: Vec<usize>,
    pub places: Places,
}

/// Objects of one cluster, and their places in a band.
#[derive(Clone, Copy)]
pub(super) struct Piece<'a> {
    pub span: Span<'a>,
    pub placement: &'a Placement,
    pub places: &'a [u16],
}

impl Plan<'_> {
    pub fn object_count(&self) -> usize {
        self.parts.iter().map(|part| part.numbers.len()).sum()
    }

    pub fn has_interned(&self) -> bool {
        self.parts.iter().any(|part| self.objects.get(part.numbers.start).entry.cluster.is_interned)
    }

    /// Where a band starts, or the next one will.
    pub fn start_of(&self, band: usize) -> BandEnd {
        self.bands[..band].last().copied().unwrap_or_default()
    }

    /// The positions of its rooms among all rooms.
    pub fn rooms(&self, band: usize) -> Range<usize> {
        self.start_of(band).room..self.bands[band].room
    }

    #[inline]
    pub fn pieces(&self, band: usize) -> impl Iterator<Item = Piece<'_>> {
        let places: &[u16] = &self.places;
        self.parts[self.start_of(band).part..self.bands[band].part].iter().map(|part| {
            let span = self.objects.first_of(part.numbers.clone());
            let places = &places[part.first_place as usize..][..span.count];
            Piece { span, placement: self.placements.of(&span), places }
        })
    }
}

/// The rooms of one band, as the heap has given them.
pub(super) struct Band<'a> {
    pub rooms: &'a [ObjectRef],
    pub sizes: &'a [usize],
    /// By room, where place zero would be.
    origins: [*mut u8; MOST_ROOMS],
}

impl<'a> Band<'a> {
    pub fn new(rooms: &'a [ObjectRef], sizes: &'a [usize]) -> Self {
        let mut origins = [std::ptr::null_mut(); MOST_ROOMS];
        for (index, room) in rooms.iter().enumerate() {
            origins[index] = room.pointer::<u8>(0).wrapping_sub(index * ROOM_WORDS * WORD);
        }
        Self { rooms, sizes, origins }
    }

    /// Where the object with this place starts.
    #[inline(always)]
    pub fn object(&self, place: u16) -> *mut u8 {
        self.origins[usize::from(place) / ROOM_WORDS].wrapping_add(usize::from(place) * WORD)
    }
}

/// Room for places, all zero at first.
pub(super) enum Places {
    Few(Vec<u16>),
    /// Pages that are not touched cost nothing.
    Many(MmapMut),
}

impl Places {
    /// `expected` of them are likely to be used.
    pub fn new(count: usize, expected: usize) -> io::Result<Self> {
        let is_many = |count: usize| count * size_of::<u16>() > HUGE_PAGE / 8;
        if !is_many(count) {
            return Ok(Self::Few(vec![0; count]));
        }
        let mapping = MmapMut::map_anon((count * size_of::<u16>()).next_multiple_of(HUGE_PAGE))?;
        if is_many(expected) {
            // A failure only costs time.
            #[cfg(target_os = "linux")]
            let _ = mapping.advise(memmap2::Advice::HugePage);
        }
        Ok(Self::Many(mapping))
    }
}

impl Deref for Places {
    type Target = [u16];

    #[inline]
    fn deref(&self) -> &[u16] {
        match self {
            Self::Few(places) => places,
            Self::Many(mapping) => bytemuck::cast_slice(mapping),
        }
    }
}

impl DerefMut for Places {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u16] {
        match self {
            Self::Few(places) => places,
            Self::Many(mapping) => bytemuck::cast_slice_mut(mapping),
        }
    }
}
