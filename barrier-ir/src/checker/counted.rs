//! The elements that an access in a counted loop can come to.

use cranelift_codegen::ir::{Value, ValueDef};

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
        let &[entry, back] = &self.incoming[header][..] else { return None };
        let [start, next] = [entry, back].map(|edge| Some(self.term(self.argument(edge, counter)?)));
        let step = self.constant_in(self.difference(next?, self.term(counter))).filter(|&step| step > 0)?;
        let limit = self.learned((self.func.layout.last_inst(header)?, 0)).find_map(|event| match event {
            Event::Less([index, limit], _) if index == counter => Some(self.term(limit)),
            _ => None,
        })?;
        let is_invariant = |(value, _): (Value, i64)| {
            let born = self
                .definition(value)
                .or_else(|| self.func.layout.first_inst(self.func.dfg.value_def(value).unwrap_block()));
            born.is_some_and(|born| self.numbers[born] <= self.numbers[entry.0])
        };
        // One term for both sides of a comparison, since a search follows only one.
        let pair = |index, limit| self.sum(index, self.shifted_right(limit, 63));
        let is_below = |event, wanted| matches!(event, Event::Less([index, limit], true) if pair(self.term(index), self.term(limit)) == wanted);
        let run = |turn| {
            let index = self.plus(self.term(counter), turn);
            let origin = self.sum_scaled(site.slot, index, -bytes);
            let is_bounded = [origin, limit].into_iter().flat_map(|term| self.addends(term)).all(is_invariant)
                && self.always_before(site.inst, "below the limit", pair(index, limit), &is_below);
            let [first, end] = [start?, limit].map(|index| self.sum_scaled(origin, index, bytes));
            is_bounded.then_some(Run { first, end, bounds: [start?, limit] })
        };
        Some((0..step.min(LONGEST_STEP)).filter_map(run).collect())
    }
}
