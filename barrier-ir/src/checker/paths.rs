//! Questions about every path that leads to an instruction, or from it, with no safepoint on the way.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{ExternalName, Inst, InstructionData, Opcode, Value};
use rustc_hash::FxHashSet;

use super::{Code, Site, Term};
use crate::{Address, Stub};

/// How many instructions may lie between an access and a barrier that follows it.
pub(super) const LONGEST_BARRIER: usize = 256;

/// Something that happens on a path.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event {
    /// A store of `value` to `address`.
    Store {
        /// Where it goes.
        address: Term,
        /// What it writes.
        value: Value,
    },
    /// A call that cannot collect.
    Call(Inst),
    /// A branch has shown that the value is zero, if the flag is set, and otherwise that it is not.
    Zero(Value, bool),
    /// A branch has shown that two values are equal, if the flag is set, and otherwise that they are not.
    Equal([Value; 2], bool),
    /// A branch has shown that the first value is less than the second, as signed numbers, if the flag is set, and
    /// otherwise that it is not.
    Less([Value; 2], bool),
    /// An object is allocated.
    Born(Term),
}

/// A part of a backward search that lies in one block.
#[derive(Clone, Copy)]
struct Stretch {
    /// The instruction that the question is asked at, and the last one that counts.
    start: Inst,
    last: Option<Inst>,
    subject: Term,
    /// The stretch that the search came from.
    next: Option<usize>,
}

impl Code<'_> {
    /// Whether `passes` holds for some event on every path from the last safepoint to `inst`.
    ///
    /// It gets `subject` too, as that was at the time: the search follows it through block parameters. Answers are
    /// remembered by `question` and `subject`, so `passes` must depend on nothing else.
    pub fn always_before(
        &self,
        inst: Inst,
        question: &'static str,
        subject: Term,
        passes: &dyn Fn(Event, Term) -> bool,
    ) -> bool {
        let mut stretches = vec![Stretch { last: self.func.layout.prev_inst(inst), start: inst, subject, next: None }];
        let (mut seen, mut work) = (FxHashSet::default(), vec![0]);
        while let Some(index) = work.pop() {
            let Some(earlier) = self.search_back(stretches[index], question, passes) else {
                let path = std::iter::successors(Some(stretches[index]), |stretch| Some(stretches[stretch.next?]));
                self.answers
                    .borrow_mut()
                    .extend(path.map(|stretch| ((question, stretch.subject, stretch.start), false)));
                return false;
            };
            for (start, subject) in earlier.into_iter().filter(|&stretch| seen.insert(stretch)) {
                work.push(stretches.len());
                stretches.push(Stretch { last: Some(start), start, subject, next: Some(index) });
            }
        }
        self.answers
            .borrow_mut()
            .extend(stretches.iter().map(|stretch| ((question, stretch.subject, stretch.start), true)));
        true
    }

    /// Searches one block. Gives the terminators at which the search must go on, or nothing if it has failed.
    fn search_back(
        &self,
        Stretch { last, start, subject, .. }: Stretch,
        question: &'static str,
        passes: &dyn Fn(Event, Term) -> bool,
    ) -> Option<Vec<(Inst, Term)>> {
        let (layout, dfg, block) = (&self.func.layout, &self.func.dfg, self.block_of(start));
        let is_born = |values: &[Value]| {
            values
                .iter()
                .any(|value| self.allocations.contains(value) && passes(Event::Born(self.term(*value)), subject))
        };
        let mut onward = Vec::new();
        for inst in std::iter::successors(last, |&inst| layout.prev_inst(inst)) {
            if is_born(dfg.inst_results(inst)) {
                return Some(onward);
            }
            if self.is_safepoint(inst) {
                return None;
            }
            let known = self.answers.borrow().get(&(question, subject, inst)).copied();
            if let Some(answer) = self.event(inst).is_some_and(|event| passes(event, subject)).then_some(true).or(known)
            {
                return answer.then_some(onward);
            }
        }
        if is_born(dfg.block_params(block)) {
            return Some(onward);
        }
        for &edge in &self.incoming[block] {
            let earlier = self.before_edge(subject, edge);
            if self.learned(edge).any(|event| passes(event, earlier)) {
                continue;
            }
            // A sum could change on every way round, without end.
            if earlier != subject && !self.is_one_value(earlier) && self.goes_back(edge.0, block) {
                return None;
            }
            onward.push((edge.0, earlier));
        }
        (!self.incoming[block].is_empty()).then_some(onward)
    }

    /// Whether `passes` holds for some event soon after `site`, on every path, before a safepoint or a return.
    pub fn always_after(&self, site: &Site, passes: &dyn Fn(Event) -> bool) -> bool {
        let layout = &self.func.layout;
        let (mut seen, mut steps) = (FxHashSet::default(), 0..LONGEST_BARRIER);
        let mut work = Vec::from_iter(layout.next_inst(site.inst));
        while let Some(inst) = work.pop() {
            if self.is_safepoint(inst) || steps.next().is_none() {
                return false;
            }
            if self.event(inst).is_some_and(passes) {
                continue;
            }
            work.extend(layout.next_inst(inst));
            if self.opcode(inst).is_terminator() && self.edges(inst).is_empty() {
                return false;
            }
            for (index, edge) in self.edges(inst).iter().enumerate() {
                let target = edge.block(&self.func.dfg.value_lists);
                // A fill goes round its own loop. After any other, the same terms would mean other values.
                let is_own_loop =
                    site.end.is_some() && target == self.block_of(site.inst) && self.block_of(inst) == target;
                if is_own_loop || self.learned((inst, index)).any(passes) {
                    continue;
                }
                if self.goes_back(inst, target) {
                    return false;
                }
                work.extend(layout.first_inst(target).filter(|_| seen.insert(target)));
            }
        }
        true
    }

    /// Whether `holder` was allocated, and no safepoint has passed between then and `inst`.
    pub fn is_fresh(&self, inst: Inst, holder: Term) -> bool {
        let is_born = |event, holder| matches!(event, Event::Born(object) if object == holder);
        self.may_be_new(holder) && self.always_before(inst, "fresh", holder, &is_born)
    }

    /// Whether a branch has found the word at `offset` in the thread context to be zero, since the last safepoint.
    pub fn context_word_is_zero(&self, inst: Inst, offset: i32) -> bool {
        self.always_before(inst, "zero in the context", self.in_context(offset), &|event, word| {
            self.shows_zero_at(event, word)
        })
    }

    /// Whether `event` is a branch that has found the word at `address` to be zero.
    pub fn shows_zero_at(&self, event: Event, address: Term) -> bool {
        matches!(event, Event::Zero(value, true) if self.freshly_loaded_from(value) == Some(address))
    }

    /// Whether `call` calls `stub`.
    pub fn calls(&self, call: Inst, Stub(stub): &Stub) -> bool {
        match (self.func.dfg.insts[call], stub) {
            (InstructionData::Call { func_ref, .. }, Address::Symbol(symbol)) => {
                let name = &self.func.dfg.ext_funcs[func_ref].name;
                matches!(name, ExternalName::User(name) if self.func.params.user_named_funcs()[*name] == *symbol)
            }
            (InstructionData::CallIndirect { .. }, _) => self.term(self.operands(call)[0]) == self.address(stub),
            _ => false,
        }
    }

    /// What was last stored to `address` before `inst`, in its block.
    pub fn last_stored(&self, inst: Inst, address: Term) -> Option<Value> {
        let earlier = std::iter::successors(self.func.layout.prev_inst(inst), |&inst| self.func.layout.prev_inst(inst));
        earlier
            .take(LONGEST_BARRIER)
            .find_map(|inst| self.stored_value(inst).filter(|_| self.accessed_by(inst) == Some(address)))
    }

    fn event(&self, inst: Inst) -> Option<Event> {
        match self.opcode(inst) {
            Opcode::Store | Opcode::AtomicStore => {
                Some(Event::Store { address: self.accessed_by(inst)?, value: self.stored_value(inst)? })
            }
            opcode => opcode.is_call().then_some(Event::Call(inst)),
        }
    }

    /// What taking an edge shows.
    pub(super) fn learned(&self, (terminator, edge): (Inst, usize)) -> impl Iterator<Item = Event> {
        let condition = (self.opcode(terminator) == Opcode::Brif).then(|| self.operands(terminator)[0]);
        let comparison = condition.and_then(|condition| {
            let test = self.definition(condition)?;
            let (code, operands, holds) = (self.func.dfg.insts[test].cond_code()?, self.operands(test), edge == 0);
            let (given, swapped) = ([operands[0], operands[1]], [operands[1], operands[0]]);
            Some(match code {
                IntCC::Equal => Event::Equal(given, holds),
                IntCC::NotEqual => Event::Equal(given, !holds),
                IntCC::SignedLessThan => Event::Less(given, holds),
                IntCC::SignedGreaterThanOrEqual => Event::Less(given, !holds),
                IntCC::SignedGreaterThan => Event::Less(swapped, holds),
                IntCC::SignedLessThanOrEqual => Event::Less(swapped, !holds),
                _ => return None,
            })
        });
        condition.map(|condition| Event::Zero(condition, edge != 0)).into_iter().chain(comparison)
    }
}
