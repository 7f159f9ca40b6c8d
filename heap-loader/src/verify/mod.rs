//! Verifying a whole file, in safe code, before anything is loaded from it.
//!
//! Each stretch of objects is checked, which hides the wait for memory, and then summed while it is in the cache.

mod objects;
mod quick;
mod rules;

use std::ops::Range;

use crc32fast::Hasher;
use objects::Checker;
use rules::Rules;

use crate::Refusal;
use crate::format::{CHECKED_FROM, Catalogue, Form, Header, Objects};
use crate::share::{Dealer, default_threads};

/// A job sums this many bytes of the tables, or checks this many objects.
const JOB_BYTES: usize = 512 << 10;
const JOB_OBJECTS: usize = 4096;
const JOBS_PER_THREAD: usize = 8;

/// `file` is aligned to a word, and as long as its header says.
pub(crate) fn file(file: &[u8], header: &Header) -> Result<Catalogue, Refusal> {
    match contents(file, header) {
        Ok((catalogue, checksum)) if checksum == header.checksum => Ok(catalogue),
        Err(fault) if crc32fast::hash(&file[CHECKED_FROM..]) == header.checksum => Err(Refusal::Malformed(fault)),
        _ => Err(Refusal::Checksum),
    }
}

/// What some jobs in a row found.
struct Tally {
    first_job: usize,
    sum: Hasher,
    interned: usize,
}

/// Checks all but the checksum, which it gives.
fn contents(file: &[u8], header: &Header) -> Result<(Catalogue, u32), String> {
    let sections = header.sections();
    let catalogue = Catalogue::decode(&file[sections.catalogue.clone()]).ok_or("the catalogue cannot be decoded")?;
    let forms = Form::table(&catalogue.types);
    let objects = Objects::new(file, &sections, &forms);
    let count = header.objects as usize;
    let ends_agree = objects.offsets[..2] == [0, 0] && objects.offsets[count + 1] == header.words;
    if !ends_agree || objects.tags[0] != 0 || header.objects == u32::MAX {
        return Err("the tables do not begin and end with the objects".into());
    }
    let rules = Rules::new(&catalogue)?;
    rules.check_roots(&catalogue, objects.tags)?;

    let tables: Vec<_> = file[CHECKED_FROM..sections.objects.start].chunks(JOB_BYTES).collect();
    let dealer = Dealer::new(tables.len() + count.div_ceil(JOB_OBJECTS), JOBS_PER_THREAD, default_threads());
    let work = || {
        let mut checker = Checker::new(objects, &rules, &catalogue.roots);
        let run = |jobs: Range<usize>| {
            let mut tally = Tally { first_job: jobs.start, sum: Hasher::new(), interned: 0 };
            for job in jobs {
                let Some(part) = job.checked_sub(tables.len()) else {
                    tally.sum.update(tables[job]);
                    continue;
                };
                let numbers = (1 + part * JOB_OBJECTS) as u32..(1 + count.min((part + 1) * JOB_OBJECTS)) as u32;
                let slots = objects.slots.get(objects.extent(&numbers)).ok_or("an offset is out of range")?;
                tally.interned += checker.check(numbers)?;
                tally.sum.update(bytemuck::cast_slice(slots));
            }
            Ok(tally)
        };
        dealer.stretches().map(run).collect::<Result<Vec<Tally>, String>>()
    };
    let results = dealer.with_helpers(work, |join| [work()].into_iter().chain(join()).collect::<Result<Vec<_>, _>>());

    let mut tallies: Vec<Tally> = results?.into_iter().flatten().collect();
    if tallies.iter().map(|tally| tally.interned).sum::<usize>() != header.interned as usize {
        return Err("the count of interned strings is wrong".into());
    }
    tallies.sort_by_key(|tally| tally.first_job);
    let mut sum = Hasher::new();
    tallies.iter().for_each(|tally| sum.combine(&tally.sum));
    Ok((catalogue, sum.finalize()))
}
