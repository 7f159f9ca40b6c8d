//! Verifying a whole file, in safe code, before anything is loaded from it.
//!
//! Each stretch of the file is summed, and the slots in it are checked while it is in the cache.

mod rules;
mod slots;

use std::ops::Range;

use crc32fast::Hasher;
use rules::Rules;

use crate::Refusal;
use crate::format::{CHECKED_FROM, Catalogue, Directory, Header, Objects, SLOT};
use crate::share::{Dealer, default_threads};

/// A job takes this many bytes of the file.
const JOB_BYTES: usize = 64 << 10;
const JOBS_PER_THREAD: usize = 32;

/// `file` is aligned to a slot, and as long as its header says.
pub(crate) fn file(file: &[u8], header: &Header) -> Result<(Catalogue, Directory), Refusal> {
    let (catalogue, directory, checksum) = contents(file, header).map_err(|fault| header.explain(file, fault))?;
    if checksum == header.checksum { Ok((catalogue, directory)) } else { Err(Refusal::Checksum) }
}

/// Checks all but the checksum, which it gives.
fn contents(file: &[u8], header: &Header) -> Result<(Catalogue, Directory, u32), String> {
    let catalogue =
        file.get(header.catalogue()).and_then(Catalogue::decode).ok_or("the catalogue cannot be decoded")?;
    let directory = Directory::new(&catalogue, header)?;
    if directory.plain.end != file.len() {
        return Err("its clusters do not fill it".into());
    }
    let (objects, rules) = (Objects::new(file, &catalogue.types, &directory), Rules::new(&catalogue.types)?);
    rules.check_roots(&catalogue, &directory)?;

    let checked = &file[CHECKED_FROM..];
    let slot_at = |byte: usize| (CHECKED_FROM + byte).saturating_sub(directory.slots.start) / SLOT;
    let run = |jobs: Range<usize>| {
        let mut sum = Hasher::new();
        for start in jobs.clone().map(|job| job * JOB_BYTES) {
            let end = checked.len().min(start + JOB_BYTES);
            sum.update(&checked[start..end]);
            slots::check(&objects, &rules, slot_at(start)..slot_at(end).min(objects.slots.len()))?;
        }
        Ok((jobs.start, sum))
    };
    let dealer = Dealer::new(checked.len().div_ceil(JOB_BYTES), JOBS_PER_THREAD, default_threads());
    let work = || dealer.stretches().map(run).collect::<Result<Vec<_>, String>>();
    let results = dealer.with_helpers(work, |join| [work()].into_iter().chain(join()).collect::<Result<Vec<_>, _>>());

    let mut sums: Vec<_> = results?.into_iter().flatten().collect();
    slots::check_interned(&objects)?;
    sums.sort_by_key(|&(first_job, _)| first_job);
    let mut whole = Hasher::new();
    sums.iter().for_each(|(_, sum)| whole.combine(sum));
    Ok((catalogue, directory, whole.finalize()))
}
