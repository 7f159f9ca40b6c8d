//! The built-in procedures. Most are compiled in place, and the rest call [`host`](super::host).

use std::ops::RangeInclusive;

use tollgate_backends::ir::codegen::ir::condcodes::{FloatCC, IntCC};
use tollgate_backends::ir::codegen::ir::types::{F64, I64};
use tollgate_backends::ir::codegen::ir::{self, InstBuilder, MemFlagsData, Opcode};
use tollgate_backends::ir::{Allocation, Decorators, Kind, Place, RefKind};

use super::function::{Function, slot};
use crate::heap::value::{LENGTH_SHIFT, REFERENCE, Tag, Value, WORD};

type Emit = fn(&mut Function<'_, '_>, &[ir::Value]) -> ir::Value;

pub struct Primitive {
    name: &'static str,
    pub arity: RangeInclusive<usize>,
    /// With none, it is the host function of the same name.
    inline: Option<Emit>,
}

const fn inline(name: &'static str, arity: RangeInclusive<usize>, emit: Emit) -> Primitive {
    Primitive { name, arity, inline: Some(emit) }
}

const fn host(name: &'static str, arity: usize) -> Primitive {
    Primitive { name, arity: arity..=arity, inline: None }
}

const MANY: usize = usize::MAX;

static ALL: &[Primitive] = &[
    inline("cons", 2..=2, |f, a| f.make(Tag::Pair, a)),
    inline("list", 0..=MANY, |f, a| f.list(a)),
    inline("car", 1..=1, |f, a| f.get(a[0], Tag::Pair, 0)),
    inline("cdr", 1..=1, |f, a| f.get(a[0], Tag::Pair, 1)),
    inline("set-car!", 2..=2, |f, a| f.set(a[0], 0, a[1])),
    inline("set-cdr!", 2..=2, |f, a| f.set(a[0], 1, a[1])),
    inline("make-vector", 2..=2, |f, a| f.make_vector(a[0], a[1])),
    inline("vector-length", 1..=1, |f, a| {
        let vector = f.expect(a[0], Tag::Vector);
        let length = f.length(vector);
        let length = f.builder.ins().fcvt_from_sint(F64, length);
        f.number(length)
    }),
    inline("vector-ref", 2..=2, |f, a| {
        let place = f.element(a[0], a[1]);
        f.load(place)
    }),
    inline("vector-set!", 3..=3, |f, a| {
        let place = f.element(a[0], a[1]);
        f.store(place, a[2])
    }),
    inline("+", 0..=MANY, |f, a| f.arithmetic(Opcode::Fadd, 0.0, a)),
    inline("-", 1..=MANY, |f, a| f.arithmetic(Opcode::Fsub, 0.0, a)),
    inline("*", 0..=MANY, |f, a| f.arithmetic(Opcode::Fmul, 1.0, a)),
    inline("/", 1..=MANY, |f, a| f.arithmetic(Opcode::Fdiv, 1.0, a)),
    inline("floor", 1..=1, |f, a| {
        let float = f.float(a[0]);
        let floor = f.builder.ins().floor(float);
        f.number(floor)
    }),
    inline("=", 2..=2, |f, a| f.compare(FloatCC::Equal, a)),
    inline("<", 2..=2, |f, a| f.compare(FloatCC::LessThan, a)),
    inline(">", 2..=2, |f, a| f.compare(FloatCC::GreaterThan, a)),
    inline("<=", 2..=2, |f, a| f.compare(FloatCC::LessThanOrEqual, a)),
    inline(">=", 2..=2, |f, a| f.compare(FloatCC::GreaterThanOrEqual, a)),
    inline("eq?", 2..=2, |f, a| f.boolean(|f| f.kit.ref_eq(&mut f.builder, RefKind::MaybeRef, a[0], a[1]))),
    inline("not", 1..=1, |f, a| f.boolean(|f| f.is(a[0], Value::FALSE))),
    inline("null?", 1..=1, |f, a| f.boolean(|f| f.is(a[0], Value::NIL))),
    inline("number?", 1..=1, |f, a| f.boolean(|f| f.is_number(a[0]))),
    inline("pair?", 1..=1, |f, a| f.has_tag(a[0], Tag::Pair)),
    inline("vector?", 1..=1, |f, a| f.has_tag(a[0], Tag::Vector)),
    inline("procedure?", 1..=1, |f, a| f.has_tag(a[0], Tag::Procedure)),
    inline("string?", 1..=1, |f, a| f.has_tag(a[0], Tag::String)),
    inline("symbol?", 1..=1, |f, a| f.has_tag(a[0], Tag::Symbol)),
    inline("error-object?", 1..=1, |f, a| f.has_tag(a[0], Tag::Error)),
    inline("error-object-irritants", 1..=1, |f, a| f.get(a[0], Tag::Error, 0)),
    inline("error-object-message", 1..=1, |f, a| f.get(a[0], Tag::Error, 1)),
    inline("error", 1..=MANY, |f, a| {
        let irritants = f.list(&a[1..]);
        let error = f.make(Tag::Error, &[irritants, a[0]]);
        f.call_host("raise", &[error])
    }),
    inline(Primitive::RAISE, 1..=1, |f, a| f.call_host("raise", a)),
    host("raise", 1),
    host("display", 1),
    host("string-append", 2),
    host("string->symbol", 1),
    host("number->string", 1),
    host("gc-pauses", 0),
    host("gc-markings", 0),
];

impl Primitive {
    /// `raise`, under a name that no program can spell and so none can shadow.
    pub const RAISE: &str = "raise again";

    pub fn named(name: &str) -> Option<&'static Self> {
        ALL.iter().find(|primitive| primitive.name == name)
    }

    pub(super) fn emit(&self, function: &mut Function<'_, '_>, arguments: &[ir::Value]) -> ir::Value {
        match self.inline {
            Some(emit) => emit(function, arguments),
            None => function.call_host(self.name, arguments),
        }
    }
}

impl Function<'_, '_> {
    fn list(&mut self, items: &[ir::Value]) -> ir::Value {
        items.iter().rfold(self.constant(Value::NIL), |tail, &item| self.make(Tag::Pair, &[item, tail]))
    }

    fn get(&mut self, value: ir::Value, tag: Tag, index: usize) -> ir::Value {
        let object = self.expect(value, tag);
        self.load(slot(object, index))
    }

    fn set(&mut self, pair: ir::Value, index: usize, value: ir::Value) -> ir::Value {
        let pair = self.expect(pair, Tag::Pair);
        self.store(slot(pair, index), value)
    }

    fn make_vector(&mut self, length: ir::Value, fill: ir::Value) -> ir::Value {
        let (zero, too_long) = (self.integer(0), self.integer(1 << (u64::BITS - LENGTH_SHIFT)));
        let length = self.whole_number_below(too_long, length, "no vector can have the length");
        let bytes = self.builder.ins().imul_imm_u(length, WORD as i64);
        let size = self.builder.ins().iadd_imm_u(bytes, WORD as i64);
        let shifted = self.builder.ins().ishl_imm_u(length, i64::from(LENGTH_SHIFT));
        let header = self.builder.ins().bor_imm_u(shifted, Tag::Vector.header(0) as i64);
        let vector = self.kit.allocate(&mut self.builder, Allocation { size, header });
        let first = Place::element(vector, WORD as i32, zero);
        self.kit.array_fill(&mut self.builder, first, length, Kind::MaybeRef, fill, Decorators::PLAIN.uninitialised());
        self.boxed(vector)
    }

    fn element(&mut self, vector: ir::Value, index: ir::Value) -> Place {
        let vector = self.expect(vector, Tag::Vector);
        let length = self.length(vector);
        Place::element(vector, WORD as i32, self.whole_number_below(length, index, "the vector has no index"))
    }

    fn whole_number_below(&mut self, limit: ir::Value, value: ir::Value, message: &str) -> ir::Value {
        let float = self.float(value);
        self.check(message.into(), value, |f, failed| {
            let integer = f.builder.ins().fcvt_to_sint_sat(I64, float);
            let rounded = f.builder.ins().fcvt_from_sint(F64, integer);
            let is_whole = f.builder.ins().fcmp(FloatCC::Equal, rounded, float);
            f.go_on_if(is_whole, failed);
            let is_below = f.builder.ins().icmp(IntCC::UnsignedLessThan, integer, limit);
            f.go_on_if(is_below, failed);
            integer
        })
    }

    fn is_number(&mut self, value: ir::Value) -> ir::Value {
        self.builder.ins().icmp_imm_u(IntCC::UnsignedLessThan, value, REFERENCE as i64)
    }

    fn float(&mut self, value: ir::Value) -> ir::Value {
        self.check("expected a number, not".into(), value, |f, failed| {
            let is_number = f.is_number(value);
            f.go_on_if(is_number, failed);
        });
        self.builder.ins().bitcast(F64, MemFlagsData::new(), value)
    }

    fn number(&mut self, float: ir::Value) -> ir::Value {
        self.builder.ins().bitcast(I64, MemFlagsData::new(), float)
    }

    fn arithmetic(&mut self, opcode: Opcode, identity: f64, arguments: &[ir::Value]) -> ir::Value {
        let mut floats: Vec<_> = arguments.iter().map(|&argument| self.float(argument)).collect();
        let first = if floats.len() < 2 { self.builder.ins().f64const(identity) } else { floats.remove(0) };
        let result = floats.into_iter().fold(first, |left, right| {
            let (inst, dfg) = self.builder.ins().Binary(opcode, F64, left, right);
            dfg.first_result(inst)
        });
        self.number(result)
    }

    fn compare(&mut self, condition: FloatCC, arguments: &[ir::Value]) -> ir::Value {
        let (left, right) = (self.float(arguments[0]), self.float(arguments[1]));
        self.boolean(|f| f.builder.ins().fcmp(condition, left, right))
    }

    fn boolean(&mut self, test: impl FnOnce(&mut Self) -> ir::Value) -> ir::Value {
        let (holds, yes, no) = (test(self), self.constant(Value::TRUE), self.constant(Value::FALSE));
        self.builder.ins().select(holds, yes, no)
    }

    fn has_tag(&mut self, value: ir::Value, tag: Tag) -> ir::Value {
        let (other, (done, result)) = (self.builder.create_block(), self.join());
        let (yes, no) = (self.constant(Value::TRUE), self.constant(Value::FALSE));
        self.object_or(value, tag, other);
        self.builder.ins().jump(done, &[yes.into()]);
        self.builder.switch_to_block(other);
        self.builder.ins().jump(done, &[no.into()]);
        self.builder.switch_to_block(done);
        result
    }
}
