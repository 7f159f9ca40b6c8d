//! The rules for roots, which hold under any barrier set.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Inst, InstructionData, Opcode, Value, ValueDef, types};
use rustc_hash::{FxHashMap, FxHashSet};

use super::code::StackWord;
use super::{Broken, Code};
use crate::RefKind;

/// A mask below this leaves only bits that alignment fixes.
const SMALLEST_ADDRESS: u64 = 8;

/// Finds each value that may hold an object's address, or enough of one to matter when the object moves. Arithmetic on
/// a maybe-reference is taken to be on an integer, since the kit's unboxing is claimed afresh.
pub(super) fn find_addresses(code: &Code<'_>) -> SecondaryMap<Value, Option<RefKind>> {
    let dfg = &code.func.dfg;
    let mut mapped = FxHashMap::default();
    for entry in code.insts().flat_map(|inst| dfg.user_stack_map_entries(inst).unwrap_or_default()) {
        let kind = mapped.entry((entry.slot, i64::from(entry.offset))).or_insert(RefKind::Ref);
        *kind = if entry.ty == types::I64 { *kind } else { RefKind::MaybeRef };
    }
    let reloads = code.insts().filter(|&inst| code.opcode(inst) == Opcode::Load);
    let reloads = reloads.filter_map(|inst| Some((dfg.first_result(inst), *mapped.get(&code.stack_word(inst)?)?)));
    let mut receivers = FxHashMap::<Value, Vec<Value>>::default();
    for edge in code.insts().flat_map(|inst| code.edges(inst)) {
        for (argument, &param) in edge.args(&dfg.value_lists).zip(dfg.block_params(edge.block(&dfg.value_lists))) {
            argument
                .as_value()
                .inspect(|&argument| receivers.entry(dfg.resolve_aliases(argument)).or_default().push(param));
        }
    }
    let mut work: Vec<_> = code.references().chain(reloads).collect();
    let mut addresses = SecondaryMap::<Value, Option<RefKind>>::new();
    while let Some((value, kind)) = work.pop() {
        let value = dfg.resolve_aliases(value);
        if addresses[value].is_some() {
            continue;
        }
        addresses[value] = Some(kind);
        work.extend(receivers.get(&value).into_iter().flatten().map(|&param| (param, kind)));
        let users = code.users(value).iter().filter(|&&user| passes_on(code, user, value, kind));
        work.extend(users.map(|&user| (dfg.first_result(user), kind)));
    }
    addresses
}

fn passes_on(code: &Code<'_>, inst: Inst, value: Value, kind: RefKind) -> bool {
    let operands = code.operands(inst);
    let is_low_mask = |&mask: &Value| {
        let constant = code.definition(mask).map(|inst| code.func.dfg.insts[inst]);
        matches!(constant, Some(InstructionData::UnaryImm { imm, .. }) if (imm.bits() as u64) < SMALLEST_ADDRESS)
    };
    match code.opcode(inst) {
        Opcode::Select => operands[1..].contains(&value),
        _ if kind == RefKind::MaybeRef => false,
        Opcode::Band => !operands.iter().any(is_low_mask),
        Opcode::Iadd | Opcode::Bor | Opcode::Bxor | Opcode::Bitcast | Opcode::Uextend | Opcode::Ireduce => true,
        Opcode::Isub | Opcode::Ishl | Opcode::Ushr | Opcode::Sshr => operands[0] == value,
        _ => false,
    }
}

pub(super) fn check(code: &Code<'_>) -> Result<(), Broken> {
    for (value, _) in code.addresses.iter().filter(|(_, kind)| kind.is_some()) {
        if let Some(safepoint) = code.safepoint_crossed(value) {
            return Err((safepoint, "an object's address is live across a safepoint, and is not in its stack map"));
        }
    }
    let mut words = FxHashMap::<StackWord, WordUses>::default();
    for inst in code.insts() {
        for entry in code.func.dfg.user_stack_map_entries(inst).unwrap_or_default() {
            let word = words.entry((entry.slot, entry.offset.into())).or_default();
            word.holds_addresses = true;
            word.needs.push(inst);
            word.renewals.push(inst);
        }
        let stores_address = code.stored_value(inst).is_some_and(|value| code.addresses[value].is_some());
        if let Some(word) = code.stack_word(inst) {
            let word = words.entry(word).or_default();
            word.holds_addresses |= stores_address;
            if code.opcode(inst).can_store() { word.renewals.push(inst) } else { word.needs.push(inst) }
        } else if stores_address && is_hidden_store(code, inst) {
            return Err((inst, "an object's address is stored in an object, and not as a reference"));
        }
    }
    let broken = words.values().filter(|word| word.holds_addresses).filter_map(|word| word.check(code).err());
    broken.min_by_key(|&(inst, _)| code.numbers[inst]).map_or(Ok(()), Err)
}

fn is_hidden_store(code: &Code<'_>, inst: Inst) -> bool {
    let is_address = |value: Value| code.addresses[value] == Some(RefKind::Ref);
    code.address_operand(inst).is_some_and(|(address, _)| is_address(address))
        && code.stored_value(inst).is_some_and(is_address)
        && code.claims.accesses.get(&inst).is_none_or(|access| access.kind.as_ref_kind().is_none())
        && !code.claims.in_barriers.contains(&inst)
}

/// What happens to one word of the frame. Both lists are in the code's order.
#[derive(Default)]
struct WordUses {
    holds_addresses: bool,
    /// The loads and the maps, which need it to be up to date.
    needs: Vec<Inst>,
    /// The stores and the maps, after which it is.
    renewals: Vec<Inst>,
}

impl WordUses {
    fn check(&self, code: &Code<'_>) -> Result<(), Broken> {
        let mut seen = FxHashSet::<Block>::default();
        for &need in &self.needs {
            // Each is an instruction, and whether it has run already.
            let mut work = vec![(need, false)];
            while let Some((inst, has_run)) = work.pop() {
                let (block, end) = (code.block_of(inst), code.numbers[inst] + u32::from(has_run));
                let renewal =
                    self.renewals[..self.renewals.partition_point(|&renewal| code.numbers[renewal] < end)].last();
                let renewal = renewal.filter(|&&renewal| code.block_of(renewal) == block);
                match (renewal, code.last_safepoint(inst, has_run)) {
                    (renewal, Some(safepoint))
                        if renewal.is_none_or(|&renewal| code.numbers[renewal] < code.numbers[safepoint]) =>
                    {
                        return Err((safepoint, "a stack slot that holds a live reference is not in this stack map"));
                    }
                    (Some(_), _) => {}
                    _ if code.incoming[block].is_empty() => {
                        return Err((need, "a stack slot is mapped or read before it is written"));
                    }
                    _ if seen.insert(block) => {
                        work.extend(code.incoming[block].iter().map(|&(terminator, _)| (terminator, true)))
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }
}

impl Code<'_> {
    /// The last safepoint in the block of `inst` that comes before it, or that has run once it has.
    fn last_safepoint(&self, inst: Inst, has_run: bool) -> Option<Inst> {
        if has_run && self.is_safepoint(inst) { Some(inst) } else { self.previous_safepoint[inst] }
    }

    /// A safepoint between the definition of `value` and a use of it.
    pub(super) fn safepoint_crossed(&self, value: Value) -> Option<Inst> {
        *self.crossings.borrow_mut().entry(value).or_insert_with(|| self.find_crossing(value))
    }

    fn find_crossing(&self, value: Value) -> Option<Inst> {
        let (home, born) = match self.func.dfg.value_def(value) {
            ValueDef::Result(inst, _) => (self.func.layout.inst_block(inst)?, self.numbers[inst]),
            other => (other.unwrap_block(), 0),
        };
        // What a `try_call` passes on its edges must outlive the call.
        let mut work: Vec<_> =
            self.users(value).iter().map(|&user| (user, !self.operands(user).contains(&value))).collect();
        let mut seen = FxHashSet::default();
        while let Some((inst, has_run)) = work.pop() {
            let block = self.block_of(inst);
            match self.last_safepoint(inst, has_run) {
                Some(safepoint) if block != home || self.numbers[safepoint] > born => return Some(safepoint),
                _ if block != home && seen.insert(block) => {
                    work.extend(self.incoming[block].iter().map(|&(terminator, _)| (terminator, true)))
                }
                _ => {}
            }
        }
        None
    }
}
