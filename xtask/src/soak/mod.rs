//! `cargo xtask soak`: property tests, hazards and fuzzers on fresh seeds, until the time is up or something fails.

mod hazards;
mod work;

use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroUsize;
use std::path::Path;
use std::process::ExitCode;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use tempfile::TempDir;

use self::work::{Counts, Stop, Work};
use crate::workspace::root;

const PROGRESS_EVERY: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
pub struct Options {
    /// How long to go on, once all is built
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    minutes: u32,
    /// How many things run at once [default: the number of cores]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
}

/// How much one kind of work has had.
#[derive(Clone, Default)]
struct Account {
    time: Duration,
    running: u32,
}

#[derive(Default)]
struct Progress {
    accounts: Vec<Account>,
    counts: Counts,
    reports: u32,
    stop: Option<Stop>,
}

struct Soak<'a> {
    folder: &'a Path,
    work: Vec<(Work, u32)>,
    start: Instant,
    length: Duration,
    progress: Mutex<Progress>,
}

impl Soak<'_> {
    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().expect("no job panics")
    }

    /// The work that is furthest behind its share, of that which the fewest jobs are doing. However short the soak, each
    /// kind has one round.
    fn next(&self) -> Option<usize> {
        let mut progress = self.progress();
        let rank = |&(index, account): &(usize, &Account)| (account.running, account.time / self.work[index].1);
        let (index, account) = progress.accounts.iter().enumerate().min_by_key(rank)?;
        let is_untried = account.running == 0 && account.time.is_zero();
        let goes_on = progress.stop.is_none() && (is_untried || self.start.elapsed() < self.length);
        goes_on.then_some(index).inspect(|&index| progress.accounts[index].running += 1)
    }

    fn job(&self) {
        while let Some(index) = self.next() {
            let (start, seed) = (Instant::now(), (RandomState::new().hash_one(index) as u32).max(1));
            let outcome = self.work[index].0.round(self.folder, seed);
            let progress = &mut *self.progress();
            progress.accounts[index].time += start.elapsed();
            progress.accounts[index].running -= 1;
            match outcome {
                Ok(counts) => {
                    counts.into_iter().for_each(|(what, count)| *progress.counts.entry(what).or_default() += count)
                }
                Err(stop) => _ = progress.stop.get_or_insert(stop),
            }
            if self.start.elapsed() > PROGRESS_EVERY * (progress.reports + 1) {
                progress.reports += 1;
                self.print_counts(&progress.counts);
            }
        }
    }

    fn print_counts(&self, counts: &Counts) {
        println!("after {:.1} minutes:", self.start.elapsed().as_secs_f64() / 60.0);
        counts.iter().for_each(|(what, count)| println!("{count:>12} {what}"));
    }
}

pub fn run(options: &Options) -> io::Result<ExitCode> {
    let jobs = options.jobs.map_or_else(thread::available_parallelism, Ok)?;
    fs::create_dir_all(root().join("target"))?;
    let folder = TempDir::with_prefix_in("soak-", root().join("target"))?;
    let work = work::prepare(folder.path())?;
    println!("built: soaking for {} minutes in {jobs} jobs, and the checkout may now change", options.minutes);
    let progress = Mutex::new(Progress { accounts: vec![Account::default(); work.len()], ..Progress::default() });
    let length = Duration::from_mins(options.minutes.into());
    let soak = Soak { folder: folder.path(), work, start: Instant::now(), length, progress };
    thread::scope(|scope| (0..jobs.get()).for_each(|_| _ = scope.spawn(|| soak.job())));

    let Progress { counts, stop, .. } = std::mem::take(&mut *soak.progress());
    soak.print_counts(&counts);
    match stop {
        None => println!("no failure"),
        Some(Stop::Error(error)) => return Err(error),
        Some(Stop::Failure { what, output, reproduce }) => {
            println!("\n{output}\nfailure: {what}\nthe executables are in {}", folder.keep().display());
            println!("to reproduce it:\n    {reproduce}");
            return Ok(ExitCode::FAILURE);
        }
    }
    Ok(ExitCode::SUCCESS)
}
