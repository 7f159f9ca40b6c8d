//! A function with its nodes, and the small edits that every pass needs.

use cranelift_codegen::ir::instructions::CallInfo;
use cranelift_codegen::ir::{
    Block, ExternalName, FuncRef, Function, Inst, InstBuilder, InstructionData, Opcode, RelSourceLoc, SourceLoc, Type,
    UserExternalName, Value, types,
};
use smallvec::SmallVec;

use crate::emit::Before;
use crate::node::{AccessNode, Marks, Node};
use crate::origin::Origins;
use crate::place::Shape;
use crate::{Access, Barrier, BarrierRecord, Error, Fate, Kind, OriginId, RefKind, Slot};

/// A function that [`crate::Compiler::prepare`] has checked: ready to be compiled, and to be inlined in others.
#[derive(Clone)]
pub struct Body {
    pub(crate) func: Function,
    pub(crate) marks: Marks,
    pub(crate) origins: Origins,
    pub(crate) records: Vec<BarrierRecord>,
    /// The number of instructions that count against an inlining budget.
    pub(crate) weight: usize,
    pub(crate) has_loop: bool,
    /// What each of its returns gives for each result.
    pub(crate) returns: Vec<Vec<crate::passes::inline::Passed>>,
}

/// The origin of an instruction that Cranelift made.
const UNKNOWN: u32 = 0;

impl Body {
    /// Takes over a function, and turns its source locations into origins.
    pub(crate) fn new(mut func: Function, marks: Marks) -> Self {
        func.dfg.resolve_all_aliases();
        let mut body = Self {
            func,
            marks,
            origins: Origins::default(),
            records: Vec::new(),
            weight: 0,
            has_loop: false,
            returns: Vec::new(),
        };
        body.origins.at(SourceLoc::default());
        for inst in body.insts() {
            let origin = body.origins.at(body.func.srcloc(inst));
            body.set_origin(inst, origin);
            body.unshare_tables(inst);
        }
        body.func.params.ensure_base_srcloc(SourceLoc::new(0));
        body
    }

    /// The functions that it calls by name, some perhaps twice. From [`Stage::Optimised`](crate::Stage::Optimised) on,
    /// those that were inlined are not among them.
    pub fn callees(&self) -> impl Iterator<Item = &UserExternalName> {
        let dfg = &self.func.dfg;
        self.insts().into_iter().filter_map(|inst| {
            match dfg.insts[inst].analyze_call(&dfg.value_lists, &dfg.exception_tables) {
                CallInfo::Direct(callee, _) => self.name_of(callee),
                _ => None,
            }
        })
    }

    /// The front end's name for a function that this one imports.
    pub(crate) fn name_of(&self, callee: FuncRef) -> Option<&UserExternalName> {
        let ExternalName::User(name) = self.func.dfg.ext_funcs[callee].name else { return None };
        Some(&self.func.params.user_named_funcs()[name])
    }

    /// Instructions may share a table of edges, and the passes edit edges in place.
    fn unshare_tables(&mut self, inst: Inst) {
        let dfg = &mut self.func.dfg;
        match &mut dfg.insts[inst] {
            InstructionData::BranchTable { table, .. } => {
                let mut copy = dfg.jump_tables[*table].clone();
                copy.all_branches_mut().iter_mut().for_each(|edge| *edge = edge.deep_clone(&mut dfg.value_lists));
                *table = dfg.jump_tables.push(copy);
            }
            InstructionData::TryCall { exception, .. } | InstructionData::TryCallIndirect { exception, .. } => {
                *exception =
                    dfg.exception_tables.push(dfg.exception_tables[*exception].deep_clone(&mut dfg.value_lists));
            }
            _ => {}
        }
    }

    pub(crate) fn known_origin(&self, inst: Inst) -> Option<OriginId> {
        let location = self.func.srclocs[inst].expand(SourceLoc::new(0));
        (!location.is_default() && location.bits() != UNKNOWN).then(|| OriginId::from_u32(location.bits()))
    }

    pub(crate) fn origin(&self, inst: Inst) -> OriginId {
        self.known_origin(inst).unwrap_or(OriginId::from_u32(UNKNOWN))
    }

    pub(crate) fn set_origin(&mut self, inst: Inst, origin: OriginId) {
        self.func.srclocs[inst] = RelSourceLoc::new(origin.as_u32());
    }

    pub(crate) fn misuse(&self, inst: Inst, why: &'static str) -> Error {
        Error::Misuse { position: self.origins[self.origin(inst)].position, why }
    }

    pub(crate) fn record(&mut self, inst: Inst, name: &'static str, fate: Fate) {
        self.records.push(BarrierRecord { name, origin: self.origin(inst), fate });
    }

    pub(crate) fn entry(&self) -> Block {
        self.func.layout.entry_block().expect("a prepared function has an entry block")
    }

    /// Every instruction in layout order, in a list that survives edits.
    pub(crate) fn insts(&self) -> Vec<Inst> {
        let layout = &self.func.layout;
        layout.blocks().flat_map(|block| layout.block_insts(block)).collect()
    }

    pub(crate) fn block_insts(&self, block: Block) -> SmallVec<[Inst; 16]> {
        self.func.layout.block_insts(block).collect()
    }

    pub(crate) fn block_of(&self, inst: Inst) -> Block {
        self.func.layout.inst_block(inst).expect("the instruction is in the layout")
    }

    pub(crate) fn first_inst(&self, block: Block) -> Inst {
        self.func.layout.first_inst(block).expect("every block has a terminator")
    }

    pub(crate) fn terminator(&self, block: Block) -> Inst {
        self.func.layout.last_inst(block).expect("every block has a terminator")
    }

    pub(crate) fn opcode(&self, inst: Inst) -> Opcode {
        self.func.dfg.insts[inst].opcode()
    }

    pub(crate) fn resolve(&self, value: Value) -> Value {
        self.func.dfg.resolve_aliases(value)
    }

    pub(crate) fn resolve_operands(&mut self, inst: Inst) {
        let values: SmallVec<[Value; 8]> = self.func.dfg.inst_values(inst).map(|value| self.resolve(value)).collect();
        self.func.dfg.overwrite_inst_values(inst, values.into_iter());
    }

    pub(crate) fn operand(&self, inst: Inst, index: usize) -> Value {
        self.resolve(self.func.dfg.inst_args(inst)[index])
    }

    pub(crate) fn definition(&self, value: Value) -> Option<Inst> {
        self.func.dfg.value_def(value).inst()
    }

    pub(crate) fn defining_block(&self, value: Value) -> Block {
        match self.definition(value) {
            Some(inst) => self.block_of(inst),
            None => self.func.dfg.value_def(value).unwrap_block(),
        }
    }

    /// The bits of an integer constant. Those of a narrow type are zero-extended.
    pub(crate) fn constant(&self, value: Value) -> Option<i64> {
        match self.func.dfg.insts[self.definition(value)?] {
            InstructionData::UnaryImm { opcode: Opcode::Iconst, imm } => Some(imm.bits()),
            _ => None,
        }
    }

    /// The operands of `value`, if an instruction with `opcode` and two operands defines it.
    pub(crate) fn binary(&self, value: Value, opcode: Opcode) -> Option<[Value; 2]> {
        let inst = self.definition(value).filter(|&inst| self.opcode(inst) == opcode)?;
        Some([self.operand(inst, 0), self.operand(inst, 1)])
    }

    pub(crate) fn node(&self, inst: Inst) -> Option<Node> {
        self.marks.nodes[inst]
    }

    pub(crate) fn is_allocation(&self, value: Value) -> bool {
        self.definition(value).is_some_and(|inst| matches!(self.marks.nodes[inst], Some(Node::Allocate)))
    }

    /// Whether `inst` is a real call that may collect and then return here.
    pub(crate) fn is_collecting_call(&self, inst: Inst) -> bool {
        self.opcode(inst).is_safepoint() && self.marks.nodes[inst].is_none()
    }

    /// Whether a collection may happen at `inst`, or in what it will expand to.
    pub(crate) fn is_safepoint(&self, inst: Inst) -> bool {
        matches!(self.marks.nodes[inst], Some(Node::Allocate | Node::Poll(_))) || self.is_collecting_call(inst)
    }

    /// Whether `inst` only computes its one result from its operands.
    pub(crate) fn is_pure(&self, inst: Inst) -> bool {
        let opcode = self.opcode(inst);
        let touches_memory = opcode.can_load() || opcode.can_store() || opcode.is_call();
        let has_effect = opcode.is_terminator() || opcode.can_trap() || opcode.other_side_effects();
        !touches_memory && !has_effect && self.func.dfg.inst_results(inst).len() == 1
    }

    /// Whether `inst` usually costs no machine instruction of its own.
    pub(crate) fn is_free(&self, inst: Inst) -> bool {
        matches!(self.opcode(inst), Opcode::Iconst | Opcode::Jump | Opcode::Uextend | Opcode::Ireduce | Opcode::Icmp)
            || matches!(self.node(inst), Some(Node::KeepAlive))
    }

    /// The slot whose base is operand `first` of a node, and whose index is the next.
    pub(crate) fn slot(&self, inst: Inst, first: usize, shape: Shape) -> Slot {
        let index = self.operand(inst, first + 1);
        Slot::new(self.operand(inst, first), index, self.constant(index), shape)
    }

    pub(crate) fn access_of(&self, inst: Inst, node: AccessNode) -> Access {
        let AccessNode { operation, kind, decorators, shape } = node;
        Access { slot: self.slot(inst, 0, shape), kind, decorators, operation }
    }

    pub(crate) fn access(&self, inst: Inst) -> Option<Access> {
        let Some(Node::Access(node)) = self.node(inst) else { return None };
        Some(self.access_of(inst, node))
    }

    pub(crate) fn barrier(&self, inst: Inst) -> Option<Barrier> {
        let Some(Node::Barrier(node)) = self.node(inst) else { return None };
        let value = node.has_value.then(|| self.operand(inst, 2));
        let count = node.has_count.then(|| self.operand(inst, 2 + usize::from(node.has_value)));
        Some(Barrier { kind: node.kind, access: self.access_of(inst, node.access), value, count, tag: node.tag })
    }

    /// Builds instructions before `anchor`, with its origin.
    pub(crate) fn before(&mut self, anchor: Inst) -> Before<'_> {
        Before { origin: self.origin(anchor), func: &mut self.func, anchor }
    }

    pub(crate) fn insert_node(&mut self, anchor: Inst, node: Node, operands: &[Value], result: Option<Type>) -> Inst {
        let callee = self.marks.callee(&mut self.func, operands, result);
        let inst = self.before(anchor).call(callee, operands);
        self.marks.nodes[inst] = Some(node);
        inst
    }

    /// Chooses between two references. The operands are those of a `select`.
    pub(crate) fn select_reference(&mut self, anchor: Inst, operands: [Value; 3], kind: RefKind) -> Value {
        let node = self.insert_node(anchor, Node::Select, &operands, Some(types::I64));
        let result = self.func.dfg.first_result(node);
        self.marks.sources[result] = Some(kind);
        result
    }

    /// The value that a slot of `kind` holds in a new object.
    pub(crate) fn zero(&mut self, anchor: Inst, kind: Kind) -> Value {
        match kind {
            Kind::F32 => self.before(anchor).f32const(0.0),
            Kind::F64 => self.before(anchor).f64const(0.0),
            _ => self.before(anchor).iconst(kind.value_type(), 0),
        }
    }

    /// Removes `inst`, and has its result, if any, mean `value` from now on.
    pub(crate) fn replace(&mut self, inst: Inst, value: Option<Value>) {
        if let (Some(&result), Some(value)) = (self.func.dfg.inst_results(inst).first(), value) {
            self.func.dfg.clear_results(inst);
            self.func.dfg.change_to_alias(result, value);
        }
        self.func.layout.remove_inst(inst);
    }

    /// As `replace`, for a `value` that was made to stand for the result: it inherits being a reference.
    pub(crate) fn replace_with_expansion(&mut self, inst: Inst, value: Option<Value>) {
        if let (Some(&result), Some(value)) = (self.func.dfg.inst_results(inst).first(), value) {
            let value = self.resolve(value);
            self.marks.sources[value] = self.marks.sources[result].or(self.marks.sources[value]);
        }
        self.replace(inst, value);
    }

    /// Takes a barrier node out. What it filtered passes unchanged.
    pub(crate) fn elide(&mut self, inst: Inst, barrier: &Barrier, reason: crate::Reason) {
        self.record(inst, barrier.kind.name, Fate::Elided(reason));
        self.replace_with_expansion(inst, barrier.value);
    }

    pub(crate) fn move_before(&mut self, inst: Inst, anchor: Inst) {
        self.func.layout.remove_inst(inst);
        self.func.layout.insert_inst(inst, anchor);
    }
}
