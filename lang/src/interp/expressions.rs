//! From expressions to instructions.

use super::code::{Address, BuiltIn, Object, Op, Operand, Order, Register, Scalar};
use super::compile::{Compiler, store};
use crate::machine::Stream;
use crate::source::Pos;
use crate::tree::{Arithmetic, Expr, ExprKind, FieldId, FunctionId, Operation, Place, StructId, Type};

impl Compiler<'_> {
    /// Evaluates `expr`. A local is used where it is, since no expression can change one.
    pub fn operand(&mut self, expr: &Expr) -> Operand {
        let (register, last_use) = match expr.kind {
            ExprKind::Int(value) => return Operand::Scalar(Scalar::constant(value)),
            ExprKind::Float(value) => return Operand::Scalar(Scalar::constant(value.to_bits() as i64)),
            ExprKind::Bool(value) => return Operand::Scalar(Scalar::constant(value.into())),
            ExprKind::Null => (0, false),
            ExprKind::Local(local) => (self.locals[local], false),
            _ => (self.temporary(expr), true),
        };
        match expr.ty.is_reference() {
            true => Operand::Object(Object { register, last_use }),
            false => Operand::Scalar(Scalar::register(register)),
        }
    }

    fn temporary(&mut self, expr: &Expr) -> Register {
        let register = self.register(expr.ty);
        self.compute(register, expr);
        register
    }

    pub fn scalar(&mut self, expr: &Expr) -> Scalar {
        let Operand::Scalar(scalar) = self.operand(expr) else { unreachable!("the checker saw a scalar") };
        scalar
    }

    pub fn object(&mut self, expr: &Expr) -> Object {
        let Operand::Object(object) = self.operand(expr) else { unreachable!("the checker saw a reference") };
        object
    }

    /// Evaluates `expr` into `to`, which is written last, since the expression may read it.
    pub fn compute(&mut self, to: Register, expr: &Expr) {
        self.scoped(|this| this.compute_unscoped(to, expr));
    }

    fn compute_unscoped(&mut self, to: Register, expr: &Expr) {
        use ExprKind as E;
        let op = match &expr.kind {
            E::Int(_) | E::Float(_) | E::Bool(_) | E::Null | E::Local(_) => match self.operand(expr) {
                Operand::Scalar(value) => Op::Move(to, value),
                Operand::Object(value) => Op::MoveObject(to, value),
            },
            E::Literal(literal) => Op::LoadObject(to, Address::Cell(self.layout.literal(*literal)), Order::Plain),
            E::Load(place) => return self.load(to, place, Order::Plain),
            E::LoadAcquire(place) => return self.load(to, place, Order::OneWay),
            E::StoreRelease(place, value) => return self.store(place, value, Order::OneWay),
            E::Negate(x) if x.ty == Type::F64 => {
                Op::Int(to, Arithmetic::Xor, self.scalar(x), Scalar::constant(i64::MIN))
            }
            E::Negate(x) => Op::Int(to, Arithmetic::Subtract, Scalar::constant(0), self.scalar(x)),
            E::Arithmetic(first, operations) => return self.chain(to, first, operations),
            E::Not(_) | E::Compare(..) | E::And(_) | E::Or(_) => return self.truth(to, expr),
            E::Call(function, arguments) => self.call(to, *function, arguments),
            E::NewStruct(id, fields) => self.new_struct(expr, to, *id, fields),
            E::ArrayLen(array) => Op::ArrayLen(to, self.object(array)),
            _ => Op::BuiltIn(to, Box::new(self.built_in(&expr.kind))),
        };
        // As for any other access, a trap is reported at the place.
        let pos = match &expr.kind {
            E::Cas(place, _) | E::WeakCas(place, _) | E::Cmpxchg(place, _) => place.pos,
            E::Xchg(place, _) | E::FetchAdd(place, _) | E::RefersTo(place, _) => place.pos,
            _ => expr.pos,
        };
        self.emit(pos, op);
    }

    fn built_in(&mut self, kind: &ExprKind) -> BuiltIn {
        use ExprKind as E;
        match kind {
            E::ToFloat(x) => BuiltIn::ToFloat(self.scalar(x)),
            E::ToInt(x) => BuiltIn::ToInt(self.scalar(x)),
            E::Sqrt(x) => BuiltIn::Sqrt(self.scalar(x)),
            E::NewArray(id, length) => BuiltIn::NewArray(self.layout.arrays[*id], self.scalar(length)),
            E::Copy(operands) => {
                let [source, from, destination, to, count] = &**operands;
                let (source, from, destination) = (self.object(source), self.scalar(from), self.object(destination));
                BuiltIn::Copy { source, from, destination, to: self.scalar(to), count: self.scalar(count) }
            }
            E::Clone(object) => BuiltIn::Clone(self.object(object)),
            E::Cas(place, values) | E::WeakCas(place, values) => self.compare_exchange(place, values, true),
            E::Cmpxchg(place, values) => self.compare_exchange(place, values, false),
            E::Xchg(place, value) => BuiltIn::Exchange(self.address(place), self.operand(value)),
            E::FetchAdd(place, amount) => BuiltIn::FetchAdd(self.address(place), self.scalar(amount)),
            E::RefersTo(place, object) => BuiltIn::RefersTo(self.address(place), self.object(object)),
            E::StrLen(string) => BuiltIn::StrLen(self.object(string)),
            E::Concat(strings) => BuiltIn::Concat(self.object(&strings[0]), self.object(&strings[1])),
            E::ToStr(n) => BuiltIn::ToStr(self.scalar(n)),
            E::Byte(operands) => BuiltIn::Byte(self.object(&operands[0]), self.scalar(&operands[1])),
            E::StrEq(strings) => BuiltIn::StrEq(self.object(&strings[0]), self.object(&strings[1])),
            E::Intern(string) => BuiltIn::Intern(self.object(string)),
            E::Print(values) => self.print(Stream::Out, values),
            E::Eprint(values) => self.print(Stream::Error, values),
            E::Spawn(function, arguments) => {
                BuiltIn::Spawn(*function, arguments.iter().map(|argument| self.operand(argument)).collect())
            }
            E::Join(handle) => BuiltIn::Join(self.scalar(handle)),
            E::Gc => BuiltIn::Gc,
            E::Now => BuiltIn::Now,
            E::Assert(condition) => BuiltIn::Assert(self.scalar(condition)),
            _ => unreachable!("the other expressions have instructions of their own"),
        }
    }

    fn compare_exchange(&mut self, place: &Place, [old, new]: &[Expr; 2], flag: bool) -> BuiltIn {
        BuiltIn::CompareExchange { address: self.address(place), old: self.operand(old), new: self.operand(new), flag }
    }

    fn print(&mut self, stream: Stream, values: &[Expr]) -> BuiltIn {
        BuiltIn::Print(stream, values.iter().map(|value| (value.ty, self.operand(value))).collect())
    }

    pub fn arithmetic(
        &mut self,
        pos: Pos,
        ty: Type,
        (to, operator, left, right): (Register, Arithmetic, Scalar, Scalar),
    ) {
        let op = match (ty, operator) {
            (Type::F64, _) => Op::Float(to, operator, left, right),
            (_, Arithmetic::Add) => Op::Add(to, left, right),
            _ => Op::Int(to, operator, left, right),
        };
        self.emit(pos, op);
    }

    fn chain(&mut self, to: Register, first: &Expr, operations: &[Operation]) {
        let (so_far, mut left) = (self.register(first.ty), self.scalar(first));
        for (index, Operation { pos, operator, operand }) in operations.iter().enumerate() {
            let right = self.scoped(|this| this.scalar(operand));
            let result = if index + 1 == operations.len() { to } else { so_far };
            self.arithmetic(*pos, first.ty, (result, *operator, left, right));
            left = Scalar::register(result);
        }
    }

    /// The value of a condition.
    pub fn truth(&mut self, to: Register, condition: &Expr) {
        let mut fails = Vec::new();
        self.jump_if(condition, false, &mut fails);
        self.emit(condition.pos, Op::Move(to, Scalar::constant(1)));
        let end = self.emit(condition.pos, Op::Jump(0));
        self.land(fails);
        self.emit(condition.pos, Op::Move(to, Scalar::constant(0)));
        self.land([end]);
    }

    fn call(&mut self, to: Register, function: FunctionId, arguments: &[Expr]) -> Op {
        let frame = self.next;
        // These become the callee's zero and null.
        self.register(Type::I64);
        self.register(Type::Str);
        for argument in arguments {
            self.temporary(argument);
        }
        Op::Call(to, function, frame)
    }

    fn new_struct(&mut self, expr: &Expr, to: Register, id: StructId, fields: &[(FieldId, Expr)]) -> Op {
        let values: Vec<_> = fields.iter().map(|(field, value)| (*field, self.operand(value))).collect();
        let register = self.register(expr.ty);
        self.emit(expr.pos, Op::NewStruct(register, id));
        for (field, value) in values {
            // Nobody else has seen the object, so even a volatile field needs no ordering.
            let address = Address::Field(Object { register, last_use: false }, self.layout.fields[field]);
            self.emit(expr.pos, store(address, value, Order::Plain));
        }
        Op::MoveObject(to, Object { register, last_use: true })
    }
}
