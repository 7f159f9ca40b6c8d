//! Symbolic values. A barrier computes its slot's address anew, and must be seen to compute the same.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{
    ExternalName, GlobalValueData, Inst, InstructionData, Opcode, UserExternalName, Value, types,
};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use super::Code;
use super::code::StackWord;
use crate::{Address, ContextSource};

/// A sum of more parts than this is left as a tree.
const PARTS: usize = 4;

/// What a value is, up to the laws of addition. Values with equal terms are equal; references are the same object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Term(u32);

/// A block parameter that steps through a range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sweep {
    /// Its first value.
    pub first: Term,
    /// What is added each time round.
    pub step: i64,
    /// One step past its last value.
    pub end: Term,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Shape {
    Value(Value),
    Context,
    ContextWord(i64),
    Symbol(UserExternalName),
    /// The word at an address, which never changes.
    StoredAt(Term),
    /// A constant, plus terms that are not sums times their factors, in order.
    Sum(i64, SmallVec<[(Term, i64); PARTS]>),
    LongSum(Term, Term),
    ShiftedRight(Term, i64),
}

#[derive(Default)]
pub(super) struct Terms {
    shapes: Vec<Shape>,
    numbers: FxHashMap<Shape, Term>,
    of_values: SecondaryMap<Value, Option<Term>>,
    /// What each reload from the frame stands for, where that is known.
    pub originals: SecondaryMap<Value, Option<Value>>,
}

impl Terms {
    pub fn of(code: &Code<'_>) -> Self {
        let (mut terms, dfg) = (Self::default(), &code.func.dfg);
        if let (ContextSource::Parameter(index), Some(&entry)) = (&code.environment.context, code.blocks.first()) {
            terms.of_values[dfg.block_params(entry)[*index]] = Some(terms.intern(Shape::Context));
        }
        // A word of the frame that is written in one place only always holds the object that was written there.
        let mut only_store = FxHashMap::<StackWord, Option<Value>>::default();
        for inst in code.insts() {
            if let Some((word, value)) = code.stack_word(inst).zip(code.stored_value(inst)) {
                only_store.entry(word).and_modify(|only| *only = None).or_insert(Some(value));
            }
        }
        let references: FxHashSet<Value> = code.references().map(|(value, _)| value).collect();
        for inst in code.insts() {
            let &[result] = dfg.inst_results(inst) else { continue };
            let stored = code
                .stack_word(inst)
                .and_then(|word| *only_store.get(&word)?)
                .filter(|_| code.addresses[result].is_some());
            terms.originals[result] = stored;
            terms.of_values[result] = match stored {
                Some(stored) => Some(terms.value(stored)),
                None if references.contains(&result) => None,
                None => terms.computed(code, inst),
            };
        }
        terms
    }

    fn computed(&mut self, code: &Code<'_>, inst: Inst) -> Option<Term> {
        let dfg = &code.func.dfg;
        let operands: SmallVec<[Term; 4]> =
            code.operands(inst).into_iter().map(|operand| self.value(operand)).collect();
        let amount = operands.get(1).and_then(|&amount| self.constant_in(amount)).map(|amount| amount & 63);
        Some(match dfg.insts[inst] {
            InstructionData::UnaryImm { imm, .. } => self.constant(imm.bits()),
            InstructionData::UnaryGlobalValue { global_value, .. } => match code.func.global_values[global_value] {
                GlobalValueData::Symbol { name: ExternalName::User(name), offset, .. } if offset.bits() == 0 => {
                    self.intern(Shape::Symbol(code.func.params.user_named_funcs()[name].clone()))
                }
                _ => return None,
            },
            _ if dfg.value_type(dfg.first_result(inst)) != types::I64 => return None,
            InstructionData::Load { opcode: Opcode::Load, offset, .. } if operands[0] == self.context(code) => {
                // A pause may change the word.
                if code.safepoint_crossed(dfg.first_result(inst)).is_some() {
                    return None;
                }
                self.intern(Shape::ContextWord(offset.into()))
            }
            InstructionData::Load { opcode: Opcode::Load, offset, flags, .. }
                if dfg.mem_flags[flags].readonly()
                    && i64::from(offset) == 0
                    && matches!(self.shapes[operands[0].0 as usize], Shape::Symbol(_)) =>
            {
                self.intern(Shape::StoredAt(operands[0]))
            }
            data => match data.opcode() {
                Opcode::GetPinnedReg if code.environment.context == ContextSource::PinnedRegister => {
                    self.intern(Shape::Context)
                }
                Opcode::Iadd => self.add(operands[0], operands[1], 1),
                Opcode::Isub => self.add(operands[0], operands[1], -1),
                Opcode::Ishl => self.scaled(operands[0], 1 << amount?),
                Opcode::Ushr => self.intern(Shape::ShiftedRight(operands[0], amount?)),
                _ => return None,
            },
        })
    }

    fn intern(&mut self, shape: Shape) -> Term {
        *self.numbers.entry(shape).or_insert_with_key(|shape| {
            self.shapes.push(shape.clone());
            Term(self.shapes.len() as u32 - 1)
        })
    }

    fn value(&mut self, value: Value) -> Term {
        self.of_values[value].unwrap_or_else(|| self.intern(Shape::Value(value)))
    }

    fn context(&mut self, code: &Code<'_>) -> Term {
        match &code.environment.context {
            ContextSource::Fixed(address) => self.address(address),
            _ => self.intern(Shape::Context),
        }
    }

    fn address(&mut self, address: &Address) -> Term {
        match address {
            Address::Constant(address) => self.constant(*address as i64),
            Address::Context(offset) => self.intern(Shape::ContextWord(i64::from(*offset))),
            Address::Symbol(name) => self.intern(Shape::Symbol(name.clone())),
            Address::StoredAt(name) => {
                let word = self.intern(Shape::Symbol(name.clone()));
                self.intern(Shape::StoredAt(word))
            }
        }
    }

    fn constant(&mut self, constant: i64) -> Term {
        self.intern(Shape::Sum(constant, SmallVec::new()))
    }

    fn constant_in(&self, term: Term) -> Option<i64> {
        Some(self.parts(term)).filter(|(_, parts)| parts.is_empty()).map(|(constant, _)| constant)
    }

    fn parts(&self, term: Term) -> (i64, SmallVec<[(Term, i64); PARTS]>) {
        match &self.shapes[term.0 as usize] {
            Shape::Sum(constant, parts) => (*constant, parts.clone()),
            _ => (0, smallvec![(term, 1)]),
        }
    }

    fn sum(&mut self, constant: i64, mut parts: SmallVec<[(Term, i64); PARTS]>) -> Term {
        parts.retain(|part| part.1 != 0);
        parts.sort_unstable();
        if let (0, &[(only, 1)]) = (constant, &parts[..]) { only } else { self.intern(Shape::Sum(constant, parts)) }
    }

    fn scaled(&mut self, term: Term, factor: i64) -> Term {
        let (constant, parts) = self.parts(term);
        self.sum(
            constant.wrapping_mul(factor),
            parts.into_iter().map(|(part, old)| (part, old.wrapping_mul(factor))).collect(),
        )
    }

    /// `left + right * factor`.
    fn add(&mut self, left: Term, right: Term, factor: i64) -> Term {
        let right = self.scaled(right, factor);
        let ((first, left), (second, right)) = (self.parts(left), self.parts(right));
        let mut parts = left.clone();
        for &(term, factor) in &right {
            match parts.iter_mut().find(|part| part.0 == term) {
                Some(part) => part.1 = part.1.wrapping_add(factor),
                None => parts.push((term, factor)),
            }
        }
        if parts.len() > PARTS {
            let whole = Shape::LongSum(self.sum(0, left), self.sum(0, right));
            parts = smallvec![(self.intern(whole), 1)];
        }
        self.sum(first.wrapping_add(second), parts)
    }
}

impl Code<'_> {
    /// What `value` is.
    pub fn term(&self, value: Value) -> Term {
        self.terms.borrow_mut().value(self.func.dfg.resolve_aliases(value))
    }

    /// The value of `value`, if it is a constant. A narrow one is zero-extended.
    pub fn constant(&self, value: Value) -> Option<i64> {
        let term = self.term(value);
        self.terms.borrow().constant_in(term)
    }

    /// The value of `address`.
    pub fn address(&self, address: &Address) -> Term {
        self.terms.borrow_mut().address(address)
    }

    /// The address `offset` bytes into the thread context.
    pub fn in_context(&self, offset: i32) -> Term {
        let context = self.terms.borrow_mut().context(self);
        self.plus(context, offset.into())
    }

    /// `left + right`.
    pub fn sum(&self, left: Term, right: Term) -> Term {
        self.terms.borrow_mut().add(left, right, 1)
    }

    /// `left - right`.
    pub fn difference(&self, left: Term, right: Term) -> Term {
        self.terms.borrow_mut().add(left, right, -1)
    }

    /// `term + constant`.
    pub fn plus(&self, term: Term, constant: i64) -> Term {
        let constant = self.terms.borrow_mut().constant(constant);
        self.sum(term, constant)
    }

    /// `term >> bits`, without sign.
    pub fn shifted_right(&self, term: Term, bits: u32) -> Term {
        self.terms.borrow_mut().intern(Shape::ShiftedRight(term, bits.into()))
    }

    /// The address that a load, a store or an atomic update goes to.
    pub fn accessed_by(&self, inst: Inst) -> Option<Term> {
        self.address_operand(inst).map(|(address, offset)| self.plus(self.term(address), offset))
    }

    /// Where `value` was loaded from, if it is used only before the next safepoint.
    pub fn freshly_loaded_from(&self, value: Value) -> Option<Term> {
        let value = self.made_by(value, Opcode::Ireduce).map_or(value, |wide| wide[0]);
        let load =
            self.definition(value).filter(|&inst| self.opcode(inst).can_load() && !self.opcode(inst).can_store())?;
        self.accessed_by(load).filter(|_| self.safepoint_crossed(self.func.dfg.first_result(load)).is_none())
    }

    /// The range that `term` goes through, if it is the counter of a loop that runs at least once.
    pub fn sweep(&self, term: Term) -> Option<Sweep> {
        let Shape::Value(counter) = self.terms.borrow().shapes[term.0 as usize] else { return None };
        let header = self.definition(counter).is_none().then(|| self.func.dfg.value_def(counter).unwrap_block())?;
        let &[entry, back] = &self.incoming[header][..] else { return None };
        let (first, next) = (self.term(self.argument(entry, counter)?), self.term(self.argument(back, counter)?));
        let step = self.difference(next, term);
        let step = self.terms.borrow().constant_in(step)?;
        let test = self.definition(*self.operands(back.0).first().filter(|_| back.1 == 0)?)?;
        let &[left, bound] = &self.operands(test)[..] else { return None };
        let end = match self.func.dfg.insts[test].cond_code().filter(|_| self.term(left) == next)? {
            IntCC::NotEqual => self.term(bound),
            IntCC::UnsignedLessThanOrEqual if step == 1 => self.plus(self.term(bound), 1),
            _ => return None,
        };
        Some(Sweep { first, step, end })
    }

    pub(super) fn is_one_value(&self, term: Term) -> bool {
        matches!(self.terms.borrow().shapes[term.0 as usize], Shape::Value(_))
    }

    /// The values that `term` is a sum of, each with its factor.
    pub(super) fn addends(&self, term: Term) -> SmallVec<[(Value, i64); PARTS]> {
        let terms = self.terms.borrow();
        let value =
            |part: Term| if let Shape::Value(value) = terms.shapes[part.0 as usize] { Some(value) } else { None };
        terms.parts(term).1.into_iter().filter_map(|(part, factor)| Some((value(part)?, factor))).collect()
    }

    /// `left + right * factor`.
    pub(super) fn sum_scaled(&self, left: Term, right: Term, factor: i64) -> Term {
        self.terms.borrow_mut().add(left, right, factor)
    }

    pub(super) fn constant_in(&self, term: Term) -> Option<i64> {
        self.terms.borrow().constant_in(term)
    }

    /// Whether `term` is an allocation, or a merge of which one is.
    pub(super) fn may_be_new(&self, term: Term) -> bool {
        let Shape::Value(value) = self.terms.borrow().shapes[term.0 as usize] else { return false };
        let merged =
            self.definition(value).is_none().then(|| &self.incoming[self.func.dfg.value_def(value).unwrap_block()]);
        let mut candidates = merged.into_iter().flatten().filter_map(|&edge| self.argument(edge, value)).chain([value]);
        candidates.any(|candidate| self.allocations.contains(&candidate))
    }

    /// `term` as it was before `edge` gave its block's parameters their values.
    pub(super) fn before_edge(&self, term: Term, edge: (Inst, usize)) -> Term {
        let target = self.edges(edge.0)[edge.1].block(&self.func.dfg.value_lists);
        let (_, parts) = self.terms.borrow().parts(term);
        parts.into_iter().fold(term, |term, (part, factor)| {
            let Shape::Value(value) = self.terms.borrow().shapes[part.0 as usize] else { return term };
            let is_param = self.func.dfg.block_params(target).contains(&value);
            let Some(argument) = self.argument(edge, value).filter(|_| is_param) else { return term };
            let (argument, mut terms) = (self.term(argument), self.terms.borrow_mut());
            let rest = terms.add(term, part, factor.wrapping_neg());
            terms.add(rest, argument, factor)
        })
    }
}
