//! The table of canonical strings. Its references are phantom: it keeps no string alive.

use std::hash::BuildHasher;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use hashbrown::{HashTable, hash_table};
use rustc_hash::FxBuildHasher;
use tollgate_backends::host::{ObjectRef, Slot};
use tollgate_backends::load::COLOUR_BITS;
use tollgate_backends::sync::{Mutex, MutexGuard};

use crate::memory::HugePages;
use crate::threads::World;
use crate::trace::prefetch_for_write;
use crate::{Decorators, Ref, Word};

/// A concurrent sweep lets other threads in after this many entries.
const SWEEP_STEP: usize = 256;

/// What an entry takes when the table has just doubled, with its place on the list of young ones.
const ENTRY_BYTES: usize = 56;
/// The table may take this, and a twentieth of the heap's limit, before it asks for a collection.
const FREE_BYTES: usize = 8 << 20;
/// How many strings ahead of an insertion their entries are fetched.
const LOOK_AHEAD: usize = 16;

/// A short string's length and bytes, so that looking it up reads no other string. Or a long one's hash.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Key(u64);

impl Key {
    const LONG: u64 = 1 << 63;

    #[inline]
    fn of(bytes: &[u8]) -> Self {
        if bytes.len() < size_of::<u64>() {
            Self(bytes.iter().fold(bytes.len() as u64, |key, &byte| key << 8 | u64::from(byte)))
        } else {
            Self(FxBuildHasher.hash_one(bytes) | Self::LONG)
        }
    }

    /// Whether only one string has this key.
    fn is_exact(self) -> bool {
        self.0 & Self::LONG == 0
    }

    /// Both ends of it depend on every bit of the key.
    #[inline]
    fn hash(self) -> u64 {
        let (low, high) = self.0.carrying_mul(0x9e37_79b9_7f4a_7c15, 0);
        low ^ high
    }
}

struct Entry {
    key: Key,
    string: AtomicU64,
}

/// What the table will hold for a string, if it becomes the canonical one before the next safepoint.
#[derive(Clone, Copy)]
struct Newcomer {
    key: Key,
    bits: u64,
    young: Option<ObjectRef>,
}

impl Newcomer {
    #[inline]
    fn new(string: Ref<'_>, key: Key) -> Self {
        let (thread, object, cell) = (string.thread(), string.object(), AtomicU64::new(0));
        let how = Decorators::PLAIN.phantom().uninitialised();
        // SAFETY: the thread is running, and the cell is a root.
        unsafe { thread.barriers().store_at(&thread.context, Slot::root(&cell), object.into(), how) };
        Self { key, bits: cell.into_inner(), young: thread.heap.collector.is_young(object).then_some(object) }
    }

    fn entry(self) -> Entry {
        Entry { key: self.key, string: self.bits.into() }
    }
}

#[derive(Default)]
struct Entries {
    all: HashTable<Entry, HugePages>,
    /// The key and address of each young string, so that a young collection need not look at the others.
    young: Vec<(Key, ObjectRef)>,
    /// How many times the entries may have changed buckets.
    rehashes: u64,
    /// How many entries there were when the table last asked for a collection, or after that one.
    settled: usize,
}

/// No safepoint comes while the lock is held.
pub(crate) struct InternTable {
    entries: Mutex<Entries>,
    /// The table is outside the heap, and dead strings would stay in it until the heap was full.
    is_crowded: AtomicBool,
    least_crowd: usize,
}

impl InternTable {
    pub fn new(heap_limit: usize) -> Self {
        let least_crowd = (FREE_BYTES + heap_limit / 20) / ENTRY_BYTES;
        Self { entries: Mutex::default(), is_crowded: false.into(), least_crowd }
    }

    /// Runs `collect` if the table has grown by half since the last time, and then gives back what room it can.
    #[inline]
    pub fn relieve(&self, collect: impl FnOnce()) {
        if self.is_crowded.load(Relaxed) && self.is_crowded.swap(false, Relaxed) {
            collect();
            let entries = &mut *self.entries.lock();
            entries.settled = entries.all.len();
            entries.rehashes += 1;
            entries.all.shrink_to(self.least_crowd.max(2 * entries.settled), |entry| entry.key.hash());
            entries.young.shrink_to(self.least_crowd);
        }
    }

    /// The canonical string with the bytes of `string`, which becomes that if there is none.
    pub fn intern<'m>(&self, string: Ref<'m>) -> Ref<'m> {
        let key = Key::of(string.string_bytes());
        let mut entries = self.entries.lock();
        let canonical = entries.intern(string, key);
        if entries.all.len() > self.least_crowd.max(entries.settled / 2 * 3) {
            entries.settled = entries.all.len();
            self.is_crowded.store(true, Relaxed);
        }
        canonical
    }

    /// Replaces each string by the canonical one. The lock is taken once, when their entries are ready: the less
    /// that each insertion does, the more of their cache misses overlap.
    pub fn intern_all(&self, strings: &mut [Ref<'_>]) {
        let ready: Vec<_> =
            strings.iter().map(|&string| Newcomer::new(string, Key::of(string.string_bytes()))).collect();
        let mut entries = self.entries.lock();
        // Buckets run downwards from the first, and their control bytes upwards. A wrong guess costs only time.
        let address = |bucket| entries.all.get_bucket(bucket).map_or(0, |entry| std::ptr::from_ref(entry).addr());
        let first = entries.all.iter_buckets().next().map_or(0, |bucket| address(bucket) + bucket * size_of::<Entry>());
        let mask = entries.all.num_buckets() - 1;
        for (index, string) in strings.iter_mut().enumerate() {
            if let Some(ahead) = ready.get(index + LOOK_AHEAD) {
                let bucket = ahead.key.hash() as usize & mask;
                prefetch_for_write(first.wrapping_sub(bucket * size_of::<Entry>()));
                // A probe reads sixteen of those, which may lie on two lines.
                [0, 15].into_iter().for_each(|byte| prefetch_for_write(first + size_of::<Entry>() + bucket + byte));
            }
            if !entries.add_if_key_is_new(ready[index]) {
                *string = entries.intern(*string, ready[index].key);
            }
        }
        entries.settled += strings.len();
    }

    /// Makes room for `count` more strings.
    pub fn reserve(&self, count: usize) {
        let mut entries = self.entries.lock();
        entries.rehashes += 1;
        entries.all.reserve(count, |entry| entry.key.hash());
    }

    #[cfg(all(test, not(feature = "model-check")))]
    pub fn buckets(&self) -> usize {
        self.entries.lock().all.num_buckets()
    }

    /// Whether `string` is the canonical one with its bytes.
    pub fn is_canonical(&self, string: Ref<'_>) -> bool {
        self.entries.lock().find(string, Key::of(string.string_bytes())) == Some(string)
    }

    /// Shows `keeps` each entry's cell, some perhaps twice, and forgets those that it does not keep. Other threads go on
    /// interning, and it may miss what they add.
    pub fn sweep_concurrently(&self, mut keeps: impl FnMut(&AtomicU64) -> bool) {
        let mut entries = self.entries.lock();
        let (mut next, mut rehashes) = (0, entries.rehashes);
        while next < entries.all.num_buckets() {
            for bucket in next..next + SWEEP_STEP {
                if let Ok(entry) = entries.all.get_bucket_entry(bucket)
                    && !keeps(&entry.get().string)
                {
                    entry.remove();
                }
            }
            MutexGuard::bump(&mut entries);
            next = if std::mem::replace(&mut rehashes, entries.rehashes) == rehashes { next + SWEEP_STEP } else { 0 };
        }
    }

    /// The same for the strings that were young. `fate` says whether one that it keeps still is.
    pub fn sweep_young_concurrently(&self, mut fate: impl FnMut(&AtomicU64) -> Option<bool>) {
        let mut entries = self.entries.lock();
        for step in std::mem::take(&mut entries.young).chunks(SWEEP_STEP) {
            for &(key, _) in step {
                let mut young = None;
                let mut is_dead = |entry: &Entry| {
                    let fate = fate(&entry.string);
                    young = young.or_else(|| (fate == Some(true)).then(|| entry.string()));
                    fate.is_none()
                };
                while let Ok(entry) = entries.all.find_entry(key.hash(), |entry| entry.key == key && is_dead(entry)) {
                    entry.remove();
                }
                entries.young.extend(young.map(|string| (key, string)));
            }
            MutexGuard::bump(&mut entries);
        }
    }
}

impl Entries {
    #[inline(always)]
    fn find<'m>(&self, string: Ref<'m>, key: Key) -> Option<Ref<'m>> {
        let thread = string.thread();
        let phantom = Decorators::PLAIN.phantom();
        // The string is kept alive even to compare it, because that loads its bytes.
        let load = |entry: &Entry| {
            // SAFETY: the thread is running, and the cell is a root that holds a string.
            let word = unsafe { thread.barriers().load_at(&thread.context, Slot::root(&entry.string), phantom) };
            word.object().map(|object| Ref::new(thread, object))
        };
        // Until a concurrent sweep removes it, a dead string's entry reads as null, and its successor may lie behind it.
        let mut candidates = self.all.iter_hash(key.hash()).filter(|entry| entry.key == key).filter_map(load);
        candidates.find(|old| key.is_exact() || old.string_bytes() == string.string_bytes())
    }

    #[inline(always)]
    fn intern<'m>(&mut self, string: Ref<'m>, key: Key) -> Ref<'m> {
        if let Some(canonical) = self.find(string, key) {
            return canonical;
        }
        let new = Newcomer::new(string, key);
        self.rehashes += u64::from(self.all.len() == self.all.capacity());
        self.all.insert_unique(key.hash(), new.entry(), |entry| entry.key.hash());
        self.young.extend(new.young.map(|string| (key, string)));
        string
    }

    #[inline(always)]
    fn add_if_key_is_new(&mut self, new: Newcomer) -> bool {
        self.rehashes += u64::from(self.all.len() == self.all.capacity());
        let place = self.all.entry(new.key.hash(), |entry| entry.key == new.key, |entry| entry.key.hash());
        let hash_table::Entry::Vacant(place) = place else { return false };
        place.insert(new.entry());
        self.young.extend(new.young.map(|string| (new.key, string)));
        true
    }
}

impl Entry {
    /// Without its colour, if it has one.
    fn string(&self) -> ObjectRef {
        Word(self.string.load(Relaxed) & !u64::from(COLOUR_BITS)).object().expect("an entry is never null")
    }

    fn set_string(&self, string: ObjectRef) {
        self.string.store(Word::from(string).0, Relaxed);
    }
}

impl World<'_> {
    /// Asks where each young interned string is now, and whether it is still young. One that is nowhere is forgotten.
    /// No new address is another young string's old one.
    pub fn sweep_young_interned(&self, mut fate: impl FnMut(ObjectRef) -> Option<(ObjectRef, bool)>) {
        let Entries { all, young, .. } = &mut *self.shared.interned.entries.lock();
        young.retain_mut(|(key, string)| {
            let Ok(entry) = all.find_entry(key.hash(), |entry| entry.string() == *string) else {
                unreachable!("a young string is in the table")
            };
            let Some((new, still_young)) = fate(*string) else {
                entry.remove();
                return false;
            };
            entry.get().set_string(new);
            *string = new;
            still_young
        });
    }

    /// Asks where each interned string is now, after a collection that left none young. One that is nowhere is forgotten.
    pub fn sweep_interned(&self, mut fate: impl FnMut(ObjectRef) -> Option<ObjectRef>) {
        let Entries { all, young, .. } = &mut *self.shared.interned.entries.lock();
        young.clear();
        all.retain(|entry| fate(entry.string()).map(|new| entry.set_string(new)).is_some());
    }

    /// Forgets the old interned strings that are not `live`.
    pub fn retain_interned(&self, mut live: impl FnMut(ObjectRef) -> bool) {
        self.shared.interned.entries.lock().all.retain(|entry| live(entry.string()));
    }

    /// Asks again which interned strings are young.
    pub fn relist_young_interned(&self, is_young: impl Fn(ObjectRef) -> bool) {
        let Entries { all, young, .. } = &mut *self.shared.interned.entries.lock();
        young.clear();
        young.extend(all.iter().map(|entry| (entry.key, entry.string())).filter(|&(_, string)| is_young(string)));
    }

    pub fn for_each_interned(&self, visit: impl FnMut(ObjectRef)) {
        self.shared.interned.entries.lock().all.iter().map(Entry::string).for_each(visit);
    }
}
