//! The elements that an access in a counted loop can come to.

use cranelift_codegen::ir::{Inst, Value, ValueDef};

use super::{Code, Event, Site, Term};

/// The most turns that an unrolled loop makes each time round.
const LONGEST_STEP: i64 = 16;

/// Slots that lie side by side, one for each turn of a loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Run {
    /// The address of the first.
    pub first: Term,
    /// The address past the last.
    pub end: Term,
    /// The loop's first index and its limit. It does nothing unless the one is [less](Event::Less) than the other.
    pub bounds: [Term; 2],
}

impl Code<'_> {
    /// Runs that are each sure to include the slot of `site`, and are known before its loop starts.
    pub fn runs_around(&self, site: &Site) -> Vec<Run> {
        let bytes = i64::from(self.environment.slot_bytes(site.kind, site.location));
        let counters = self.addends(site.slot).into_iter().filter(|&(_, factor)| factor == bytes);
        counters.filter_map(|(counter, _)| self.runs_by(site, counter, bytes)).flatten().collect()
    }

    fn runs_by(&self, site: &Site, counter: Value, bytes: i64) -> Option<Vec<Run>> {
        let ValueDef::Param(header, _) = self.func.dfg.value_def(counter) else { return None };
        let (&entry, backs) = self.incoming[header].split_first()?;
        let given = |edge| Some(self.term(self.argument(edge, counter)?));
        let (start, next) = (given(entry)?, given(*backs.first()?)?);
        let step = self.constant_in(self.difference(next, self.term(counter)));
        let step = step.filter(|step| (1..=LONGEST_STEP).contains(step))?;
        let limit = self.learned((self.func.layout.last_inst(header)?, 0)).find_map(|event| match event {
            Event::Less([index, limit], _) if index == counter => Some(self.term(limit)),
            _ => None,
        })?;
        // Each index on the way is below the limit, so the next cannot wrap to below the start.
        let indexes_at = |inst| {
            let indexes = (0..step).map(|turn| self.plus(self.term(counter), turn));
            indexes.take_while(move |&index| self.is_below(inst, index, limit))
        };
        if !backs.iter().all(|&back| given(back) == Some(next) && indexes_at(back.0).count() as i64 == step) {
            return None;
        }
        let run = |index| {
            let origin = self.sum_scaled(site.slot, index, -bytes);
            let [first, end] = [start, limit].map(|index| self.sum_scaled(origin, index, bytes));
            let mut parts = [origin, limit].into_iter().flat_map(|term| self.addends(term));
            parts.all(|(part, _)| self.is_born_by(part, entry.0)).then_some(Run { first, end, bounds: [start, limit] })
        };
        Some(indexes_at(site.inst).filter_map(run).collect())
    }

    /// Whether a branch on every path to `inst` has shown that `index` is less than `limit`.
    fn is_below(&self, inst: Inst, index: Term, limit: Term) -> bool {
        // One term for both sides of a comparison, since a search follows only one.
        let pair = |index, limit| self.sum(index, self.shifted_right(limit, 63));
        self.always_before(inst, "below the limit", pair(index, limit), &|event, wanted| match event {
            Event::Less([index, limit], true) => pair(self.term(index), self.term(limit)) == wanted,
            _ => false,
        })
    }

    fn is_born_by(&self, value: Value, inst: Inst) -> bool {
        let first_of_block = || self.func.layout.first_inst(self.func.dfg.value_def(value).unwrap_block());
        self.definition(value).or_else(first_of_block).is_some_and(|born| self.numbers[born] <= self.numbers[inst])
    }
}
