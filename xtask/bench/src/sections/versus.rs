//! Tables and charts that set one of our systems against the best of some others, job by job.

use std::io;

use crate::lab::{Lab, MAX_PAUSE_MS, Metric, Race};
use crate::report::{Bar, Chart, Panel, Table, code, figure, geometric_mean};
use crate::samples::Job;
use crate::systems::{Family, Miss, System};

/// A column.
pub struct Duel {
    pub ours: System,
    pub others: Vec<System>,
}

impl Duel {
    pub fn of(family: Family) -> Self {
        Self { ours: family.ours(), others: family.peers.into() }
    }

    fn title(&self, name: fn(System) -> String) -> String {
        format!("{} / {}", name(self.ours), self.others.iter().copied().map(name).collect::<Vec<_>>().join(" or "))
    }

    /// Their figure over ours.
    fn ratio(&self, race: &Race, metric: Metric) -> Option<f64> {
        Some(race.least(&self.others, metric).ok()? / race.least(&[self.ours], metric).ok()?)
    }
}

pub struct Versus {
    duels: Vec<Duel>,
    /// The rows.
    races: Vec<(String, Race)>,
}

impl Versus {
    pub fn new(duels: impl IntoIterator<Item = Duel>) -> Self {
        Self { duels: duels.into_iter().collect(), races: Vec::new() }
    }

    /// Adds a row.
    pub fn race(&mut self, lab: &mut Lab, job: &Job, rounds: usize) -> io::Result<()> {
        let mut systems = Vec::new();
        for &system in self.duels.iter().flat_map(|duel| [&duel.ours].into_iter().chain(&duel.others)) {
            if !systems.contains(&system) {
                systems.push(system);
            }
        }
        self.races.push((job.sample.name.clone(), lab.race(job, &systems, rounds)?));
        Ok(())
    }

    fn ratios(&self, duel: &Duel, metric: Metric) -> Vec<f64> {
        self.races.iter().filter_map(|(_, race)| duel.ratio(race, metric)).collect()
    }

    /// Each cell has both figures, and then theirs over ours, so that more than 1 is in our favour.
    pub fn table(&self, corner: &str, metric: Metric) -> Table {
        let mut table = Table::new(corner, self.duels.iter().map(|duel| duel.title(System::title)));
        for (name, race) in &self.races {
            let cell = |duel: &Duel| {
                let both = [&[duel.ours][..], &duel.others].map(|systems| figure(&race.least(systems, metric)));
                both.join(" / ") + &duel.ratio(race, metric).map(|ratio| format!(" ({ratio:.2}x)")).unwrap_or_default()
            };
            table.row(code(name), self.duels.iter().map(cell));
        }
        let mean = |duel: &Duel| {
            let ratios = self.ratios(duel, metric);
            match geometric_mean(&ratios) {
                None => Miss::Absent.to_string(),
                Some(mean) if ratios.len() == self.races.len() => format!("**{mean:.2}x**"),
                Some(mean) => format!("**{mean:.2}x** (of {})", ratios.len()),
            }
        };
        if self.races.len() > 1 {
            table.row("**geometric mean**", self.duels.iter().map(mean));
        }
        table
    }

    pub fn pause_table(&self, collectors: &[System]) -> Table {
        let mut table = Table::new("longest pause, ms", collectors.iter().map(code));
        for (name, race) in &self.races {
            table.row(code(name), collectors.iter().map(|&gc| figure(&race.least(&[gc], MAX_PAUSE_MS))));
        }
        table
    }

    pub fn chart(&self, title: &str, metric: Metric) -> Chart {
        let panel = |duel: &Duel| {
            let ratios = self.races.iter().map(|(_, race)| duel.ratio(race, metric));
            let ratios = ratios.chain([geometric_mean(&self.ratios(duel, metric))]);
            let bars = ratios.map(|ratio| ratio.map(|value| Bar { value, stands_out: value >= 1.0 })).collect();
            Panel { title: duel.title(|system| system.to_string()), bars }
        };
        let rows = self.races.iter().map(|(name, _)| name.clone()).chain(["geometric mean".into()]).collect();
        Chart { title: title.into(), rows, panels: self.duels.iter().map(panel).collect(), of_ratios: true }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lab::WARM_MS;
    use crate::lab::tests::race;
    use crate::report::Report;
    use crate::systems::FAMILIES;

    #[test]
    fn the_best_peer_counts_and_a_mean_says_what_it_leaves_out() {
        let (family, full) = (FAMILIES[0], || Err(Miss::OutOfMemory));
        let rows = [[Ok(100.0), Ok(900.0), Ok(800.0)], [Ok(200.0), full(), Ok(100.0)], [Ok(300.0), full(), full()]];
        let systems = [family.ours(), family.peers[0], family.peers[1]];
        let races = rows.map(|times| ("p".into(), race(systems.into_iter().zip(times)))).into();
        let mut report = Report::default();
        report.table(Versus { duels: vec![Duel::of(family)], races }.table("ms", WARM_MS));
        let expected = [
            "| ms | `card` / Serial or Parallel |",
            "|---|---|",
            "| `p` | 100 / 800 (8.00x) |",
            "| `p` | 200 / 100 (0.50x) |",
            "| `p` | 300 / out of memory |",
            "| **geometric mean** | **2.00x** (of 2) |",
        ];
        assert_eq!(report.text().lines().collect::<Vec<_>>(), expected);
    }
}
