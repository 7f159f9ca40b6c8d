//! Puts instructions under their source lines, and accounts for the barriers that are absent.

use std::collections::{BTreeMap, HashMap};

use tollgate_barrier_ir::{BarrierRecord, Compiled, Fate, OriginId, Role};

use super::{Heading, Legend, Lines, Listing, Row, Section};

pub(super) struct Builder<'a> {
    compiled: &'a Compiled,
    legend: &'a dyn Legend,
    has_barriers: bool,
    sections: Vec<Section>,
    current: Lines,
    in_slow_paths: bool,
    lines: HashMap<OriginId, Lines>,
    /// The barriers that are not where their access is, until that line has been shown.
    absent: BTreeMap<Lines, Vec<BarrierRecord>>,
}

impl<'a> Builder<'a> {
    pub fn new(compiled: &'a Compiled, legend: &'a dyn Legend, has_barriers: bool) -> Self {
        let (sections, current, lines, absent) = Default::default();
        let mut builder =
            Self { compiled, legend, has_barriers, sections, current, in_slow_paths: false, lines, absent };
        builder.open(Heading::Start);
        for &record in compiled.barriers.iter().filter(|record| has_barriers && record.fate != Fate::Emitted) {
            let lines = builder.lines_of(record.origin);
            builder.absent.entry(lines).or_default().push(record);
        }
        builder
    }

    pub fn label(&mut self, label: String) {
        self.add(Row::Label(label));
    }

    pub fn instruction(&mut self, origin: Option<OriginId>, offset: Option<u32>, text: String) {
        origin.inspect(|&origin| self.move_to(origin));
        let role = origin.map_or(Role::Program, |origin| self.compiled.role(origin));
        self.add(Row::Instruction { offset, text, role, remark: remark(role, self.legend) });
    }

    pub fn move_to(&mut self, origin: OriginId) {
        if self.compiled.is_slow_path(origin) && !self.in_slow_paths {
            self.show_the_rest();
            self.open(Heading::SlowPaths);
            (self.in_slow_paths, self.current) = (true, Lines::new());
        }
        self.show_line(origin);
    }

    pub fn finish(mut self, name: &str, size: String) -> Listing {
        self.show_the_rest();
        let barriers = self.has_barriers.then(|| format!("barriers: {}", summary(&self.compiled.barriers)));
        Listing { name: name.to_owned(), size, barriers, sections: self.sections }
    }

    fn open(&mut self, heading: Heading) {
        self.sections.push(Section { heading, rows: Vec::new() });
    }

    fn add(&mut self, row: Row) {
        self.sections.last_mut().expect("the first section is always there").rows.push(row);
    }

    fn lines_of(&mut self, origin: OriginId) -> Lines {
        let numbers =
            || self.compiled.positions(origin).filter_map(|position| Some(self.legend.line(position)?.0)).collect();
        self.lines.entry(origin).or_insert_with(numbers).clone()
    }

    fn show_line(&mut self, origin: OriginId) {
        let lines = self.lines_of(origin);
        if lines != self.current
            && let Some((_, text)) = self.compiled.positions(origin).find_map(|position| self.legend.line(position))
        {
            self.open(Heading::Source { lines: lines.clone(), text, is_slow: self.in_slow_paths });
            self.current.clone_from(&lines);
        }
        for BarrierRecord { name, fate, .. } in self.absent.remove(&lines).unwrap_or_default() {
            self.add(Row::Absence(match fate {
                Fate::Elided(reason) => format!("elided {name}: {reason}"),
                _ => format!("hoisted {name}: it runs once, before the loop"),
            }));
        }
    }

    /// Shows the lines that have lost all their code, and have barriers to account for.
    fn show_the_rest(&mut self) {
        while let Some((_, records)) = self.absent.first_key_value() {
            self.show_line(records[0].origin);
        }
    }
}

fn remark(role: Role, legend: &dyn Legend) -> Option<String> {
    match role {
        Role::Barrier(name) => Some(format!("BARRIER {name}")),
        Role::Allocation => Some("allocation".into()),
        Role::Poll => Some("poll".into()),
        Role::Spill => Some("stack map".into()),
        Role::Trap(code) => Some(format!("trap: {}", legend.trap(code))),
        _ => None,
    }
}

fn summary(records: &[BarrierRecord]) -> String {
    let mut emitted = BTreeMap::<&str, usize>::new();
    for record in records.iter().filter(|record| record.fate == Fate::Emitted) {
        *emitted.entry(record.name).or_default() += 1;
    }
    let kinds: Vec<String> = emitted.iter().map(|(name, count)| format!("{count} {name}")).collect();
    let kinds = if kinds.is_empty() { String::new() } else { format!(" ({})", kinds.join(", ")) };
    let elided = records.iter().filter(|record| matches!(record.fate, Fate::Elided(_))).count();
    format!("{} emitted{kinds}, {elided} elided", emitted.values().sum::<usize>())
}
