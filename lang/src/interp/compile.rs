//! From functions, statements and conditions to instructions.

use cranelift_entity::PrimaryMap;

use super::code::{Address, BuiltIn, Code, Entry, Object, Op, Operand, Order, Outcomes, Register, Registers, Scalar};
use crate::machine::Layout;
use crate::source::Pos;
use crate::tree::{
    Arm, Comparison, Expr, ExprKind, Function, LocalId, Mode, Place, PlaceKind, Program, Stmt, StmtKind, Type,
};

pub fn program(program: &Program, layout: &Layout) -> Code {
    let mut code = Code::default();
    for function in program.functions.values() {
        let (locals, loops) = Default::default();
        let next = Registers { scalars: 1, references: 1 };
        Compiler { code: &mut code, layout, locals, loops, next, frame: next }.function(function);
    }
    code
}

/// Jumps whose target is yet to come.
type Jumps = Vec<usize>;

#[derive(Default)]
struct Loop {
    breaks: Jumps,
    continues: Jumps,
}

pub struct Compiler<'a> {
    code: &'a mut Code,
    pub layout: &'a Layout,
    pub locals: PrimaryMap<LocalId, Register>,
    loops: Vec<Loop>,
    /// The first registers that are free.
    pub next: Registers,
    frame: Registers,
}

impl Compiler<'_> {
    fn function(mut self, function: &Function) {
        let start = self.code.ops.len();
        self.locals = function.locals.values().map(|&ty| self.register(ty)).collect();
        self.block(&function.body);
        self.emit(function.pos, Op::Return(None));
        self.code.functions.push(Entry { start, frame: self.frame });
    }

    /// A free register for a value of type `ty`. It is taken until the enclosing [`Self::scoped`] ends.
    pub fn register(&mut self, ty: Type) -> Register {
        let (next, most) = match ty.is_reference() {
            true => (&mut self.next.references, &mut self.frame.references),
            false => (&mut self.next.scalars, &mut self.frame.scalars),
        };
        *next += 1;
        *most = (*most).max(*next);
        *next - 1
    }

    pub fn scoped<T>(&mut self, compile: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.next;
        let compiled = compile(self);
        self.next = outer;
        compiled
    }

    /// Gives the instruction's index.
    pub fn emit(&mut self, pos: Pos, op: Op) -> usize {
        self.code.ops.push(op);
        self.code.positions.push(pos);
        self.code.ops.len() - 1
    }

    /// Makes the next instruction the target of `jumps`.
    pub fn land(&mut self, jumps: impl IntoIterator<Item = usize>) {
        let here = self.code.ops.len();
        for jump in jumps {
            match &mut self.code.ops[jump] {
                Op::Jump(to) | Op::JumpInt(to, ..) | Op::JumpFloat(to, ..) | Op::JumpObject(to, ..) => *to = here,
                _ => unreachable!("only jumps have targets"),
            }
        }
    }

    fn block(&mut self, block: &[Stmt]) {
        for statement in block {
            self.scoped(|this| this.statement(statement));
        }
    }

    fn statement(&mut self, &Stmt { pos, ref kind }: &Stmt) {
        match kind {
            StmtKind::Let(local, value) | StmtKind::Assign(local, value) => self.compute(self.locals[*local], value),
            StmtKind::Store(place, value) => self.store(place, value, Order::Plain),
            StmtKind::Update(place, operator, value) => {
                let (address, order) = (self.address(place), order(place, Order::Plain));
                let old = self.register(value.ty);
                self.emit(place.pos, Op::Load(old, kept(address), order));
                let operand = self.scalar(value);
                self.arithmetic(pos, value.ty, (old, *operator, Scalar::register(old), operand));
                self.emit(place.pos, Op::Store(address, Scalar::register(old), order));
            }
            StmtKind::If(arms, otherwise) => self.branches(arms, otherwise),
            StmtKind::While(arm) => {
                let (top, mut exits) = (self.code.ops.len(), Jumps::new());
                self.jump_if(&arm.condition, false, &mut exits);
                self.rest_of_loop(pos, top, &arm.body, None, exits);
            }
            StmtKind::For { variable, low, high, body } => {
                let (variable, bound) = (self.locals[*variable], self.register(Type::I64));
                self.compute(variable, low);
                self.compute(bound, high);
                let (index, done) = (Scalar::register(variable), Outcomes::of(Comparison::Less, false));
                let top = self.emit(pos, Op::JumpInt(0, done, index, Scalar::register(bound)));
                self.rest_of_loop(pos, top, body, Some(Op::Add(variable, index, Scalar::constant(1))), vec![top]);
            }
            StmtKind::Break | StmtKind::Continue => {
                let jump = self.emit(pos, Op::Jump(0));
                let Loop { breaks, continues } = self.loops.last_mut().expect("the checker saw a loop");
                if matches!(kind, StmtKind::Break) { breaks } else { continues }.push(jump);
            }
            StmtKind::Return(value) => {
                let value = value.as_ref().map(|value| self.operand(value));
                self.emit(pos, Op::Return(value));
            }
            StmtKind::Expr(expr) => {
                if let Operand::Object(Object { register, last_use: true }) = self.operand(expr) {
                    self.emit(pos, Op::MoveObject(register, Object { register: 0, last_use: false }));
                }
            }
        }
    }

    fn branches(&mut self, arms: &[Arm], otherwise: &[Stmt]) {
        let mut ends = Jumps::new();
        for (index, Arm { condition, body }) in arms.iter().enumerate() {
            let mut skips = Jumps::new();
            self.jump_if(condition, false, &mut skips);
            self.block(body);
            if index + 1 < arms.len() || !otherwise.is_empty() {
                ends.push(self.emit(condition.pos, Op::Jump(0)));
            }
            self.land(skips);
        }
        self.block(otherwise);
        self.land(ends);
    }

    fn rest_of_loop(&mut self, pos: Pos, top: usize, body: &[Stmt], step: Option<Op>, exits: Jumps) {
        self.loops.push(Loop { breaks: exits, continues: Jumps::new() });
        self.block(body);
        let Loop { breaks, continues } = self.loops.pop().expect("it was pushed above");
        self.land(continues);
        for op in step.into_iter().chain([Op::Repeat(top)]) {
            self.emit(pos, op);
        }
        self.land(breaks);
    }

    /// Adds to `jumps` those that are taken when `condition` is `wanted`. Otherwise control goes on.
    pub fn jump_if(&mut self, condition: &Expr, wanted: bool, jumps: &mut Jumps) {
        let outer = self.next;
        let op = match &condition.kind {
            ExprKind::Not(operand) => return self.jump_if(operand, !wanted, jumps),
            ExprKind::And(operands) => return self.short_circuit(operands, false, wanted, jumps),
            ExprKind::Or(operands) => return self.short_circuit(operands, true, wanted, jumps),
            ExprKind::Compare(comparison, operands) => {
                let ([left, right], outcomes) = (&**operands, Outcomes::of(*comparison, wanted));
                match left.ty {
                    Type::I64 => Op::JumpInt(0, outcomes, self.scalar(left), self.scalar(right)),
                    Type::Bool => Op::JumpInt(0, outcomes, self.zero_or_one(left), self.zero_or_one(right)),
                    Type::F64 => Op::JumpFloat(0, outcomes, self.scalar(left), self.scalar(right)),
                    _ => Op::JumpObject(0, outcomes, self.object(left), self.object(right)),
                }
            }
            _ => {
                Op::JumpInt(0, Outcomes::of(Comparison::NotEqual, wanted), self.scalar(condition), Scalar::constant(0))
            }
        };
        jumps.push(self.emit(condition.pos, op));
        self.next = outer;
    }

    /// An archive may hold any byte for a `bool`, and all but zero are true.
    fn zero_or_one(&mut self, condition: &Expr) -> Scalar {
        let register = self.register(Type::Bool);
        self.truth(register, condition);
        Scalar::register(register)
    }

    /// The first operand that is `decisive` makes the whole so.
    fn short_circuit(&mut self, operands: &[Expr], decisive: bool, wanted: bool, jumps: &mut Jumps) {
        let (last, others) = operands.split_last().expect("a chain has operands");
        let mut past = Jumps::new();
        for operand in others {
            self.jump_if(operand, decisive, if decisive == wanted { jumps } else { &mut past });
        }
        self.jump_if(last, wanted, jumps);
        self.land(past);
    }

    /// Evaluates the operands of a place, and checks nothing yet.
    pub fn address(&mut self, place: &Place) -> Address {
        match &place.kind {
            PlaceKind::Global(global) => Address::Cell(self.layout.globals[*global]),
            PlaceKind::Loading(global) => {
                self.emit(place.pos, Op::BuiltIn(0, Box::new(BuiltIn::LoadGlobal(*global))));
                Address::Cell(self.layout.globals[*global])
            }
            PlaceKind::Field(object, field) => Address::Field(self.object(object), self.layout.fields[*field]),
            PlaceKind::Element(array, index) => Address::Element(self.object(array), self.scalar(index)),
        }
    }

    pub fn load(&mut self, to: Register, place: &Place, least: Order) {
        let load = if place.ty.is_reference() { Op::LoadObject } else { Op::Load };
        let address = self.address(place);
        self.emit(place.pos, load(to, address, order(place, least)));
    }

    pub fn store(&mut self, place: &Place, value: &Expr, least: Order) {
        let (address, value) = (self.address(place), self.operand(value));
        self.emit(place.pos, store(address, value, order(place, least)));
    }
}

pub fn store(address: Address, value: Operand, order: Order) -> Op {
    match value {
        Operand::Scalar(value) => Op::Store(address, value, order),
        Operand::Object(value) => Op::StoreObject(address, value, order),
    }
}

fn order(place: &Place, least: Order) -> Order {
    if place.mode == Mode::Volatile { Order::SeqCst } else { least }
}

/// The same address, for a use that is not its last.
fn kept(mut address: Address) -> Address {
    if let Address::Field(holder, _) | Address::Element(holder, _) = &mut address {
        holder.last_use = false;
    }
    address
}
