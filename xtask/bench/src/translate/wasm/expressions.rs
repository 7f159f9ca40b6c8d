//! Expressions in WebAssembly. Each leaves its value on the stack.

use tollgate_lang::tree::{Arithmetic, Comparison, Expr, ExprKind, PlaceKind, Type};

use super::{Wasm, heap_type, value_type, zero};
use crate::translate::records::Tag;

/// The instructions that compare two values of this type.
pub fn relation(comparison: Comparison, ty: Type) -> String {
    let sign = if ty == Type::I64 { "_s" } else { "" };
    let (name, sign) = match comparison {
        Comparison::Equal if ty.is_reference() => return "ref.eq".into(),
        Comparison::NotEqual if ty.is_reference() => return "ref.eq i32.eqz".into(),
        Comparison::Equal => ("eq", ""),
        Comparison::NotEqual => ("ne", ""),
        Comparison::Less => ("lt", sign),
        Comparison::LessOrEqual => ("le", sign),
        Comparison::Greater => ("gt", sign),
        Comparison::GreaterOrEqual => ("ge", sign),
    };
    format!("{}.{name}{sign}", value_type(ty))
}

impl<'a> Wasm<'a> {
    pub(super) fn apply<'e>(&mut self, operands: impl IntoIterator<Item = &'e Expr>, instructions: impl AsRef<str>) {
        operands.into_iter().for_each(|operand| self.expr(operand));
        self.emit(instructions);
    }

    /// The expression itself, or the value of the constant that it names.
    fn folded<'e>(&self, expr: &'e Expr) -> &'e Expr
    where
        'a: 'e,
    {
        match &expr.kind {
            ExprKind::Load(place) if let PlaceKind::Global(id) = &place.kind => {
                self.constants.get(id).map_or(expr, |value| self.folded(value))
            }
            _ => expr,
        }
    }

    /// Combines the top of the stack with `operand`.
    pub(super) fn operate(&mut self, operator: Arithmetic, operand: &Expr) {
        let name = match operator {
            Arithmetic::Add => "add",
            Arithmetic::Subtract => "sub",
            Arithmetic::Multiply => "mul",
            Arithmetic::Divide if operand.ty == Type::F64 => "div",
            Arithmetic::Divide if matches!(self.folded(operand).kind, ExprKind::Int(0..)) => "div_s",
            Arithmetic::Divide => return self.apply([operand], "call $divide"),
            Arithmetic::Remainder => "rem_s",
            Arithmetic::ShiftLeft => "shl",
            Arithmetic::ShiftRight => "shr_s",
            Arithmetic::ShiftRightUnsigned => "shr_u",
            Arithmetic::And => "and",
            Arithmetic::Xor => "xor",
            Arithmetic::Or => "or",
        };
        self.apply([operand], format!("{}.{name}", value_type(operand.ty)));
    }

    /// Evaluates operands until one is `decisive`.
    fn short_circuit(&mut self, operands: &[Expr], decisive: bool) {
        let (last, others) = operands.split_last().expect("a chain has operands");
        let negation = if decisive { "" } else { "i32.eqz " };
        for operand in others {
            self.apply([operand], format!("{negation}if (result i32) i32.const {} else", u8::from(decisive)));
        }
        self.apply([last], "end ".repeat(others.len()));
    }

    /// Writes the top of the stack as a record.
    pub(super) fn record(&mut self, tag: Tag) {
        let (conversion, function) = match tag {
            Tag::Str => ("", "$record_str"),
            Tag::Float => ("i64.reinterpret_f64 ", "$record"),
            Tag::Bool => ("i64.extend_i32_u ", "$record"),
            _ => ("", "$record"),
        };
        self.emit(format!("{conversion}i32.const {} call {function}", tag as u8));
    }

    fn print(&mut self, stream: Tag, values: &[Expr]) {
        for value in values {
            self.expr(value);
            self.record(Tag::of(value.ty));
        }
        self.emit(format!("i64.const {}", values.len()));
        self.record(stream);
    }

    pub(super) fn expr(&mut self, expr: &Expr) {
        let ty = expr.ty;
        match &self.folded(expr).kind {
            ExprKind::Int(value) => self.emit(format!("i64.const {value}")),
            ExprKind::Float(value) => self.emit(format!("f64.const {value:?}")),
            ExprKind::Bool(value) => self.emit(format!("i32.const {}", u8::from(*value))),
            ExprKind::Literal(id) => self.emit(format!("global.get $literal{}", id.as_u32())),
            ExprKind::Null => self.emit(zero(ty)),
            ExprKind::Local(id) => self.emit(format!("local.get {}", id.as_u32())),
            ExprKind::Load(place) | ExprKind::LoadAcquire(place) => self.load(place),
            ExprKind::Negate(operand) if ty == Type::F64 => self.apply([&**operand], "f64.neg"),
            ExprKind::Negate(operand) => {
                self.emit(zero(ty));
                self.operate(Arithmetic::Subtract, operand);
            }
            ExprKind::Not(operand) => self.apply([&**operand], "i32.eqz"),
            ExprKind::ToFloat(operand) => self.apply([&**operand], "f64.convert_i64_s"),
            ExprKind::ToInt(operand) => self.apply([&**operand], "i64.trunc_sat_f64_s"),
            ExprKind::Arithmetic(first, rest) => {
                self.expr(first);
                rest.iter().for_each(|step| self.operate(step.operator, &step.operand));
            }
            ExprKind::Compare(comparison, pair) if matches!(pair[1].kind, ExprKind::Null) => {
                let negation = if *comparison == Comparison::Equal { "" } else { " i32.eqz" };
                self.apply([&pair[0]], format!("ref.is_null{negation}"));
            }
            ExprKind::Compare(comparison, pair) => self.apply(&**pair, relation(*comparison, pair[0].ty)),
            ExprKind::And(operands) => self.short_circuit(operands, false),
            ExprKind::Or(operands) => self.short_circuit(operands, true),
            ExprKind::Call(id, arguments) => {
                self.apply(arguments, format!("call $fn.{}", self.program.functions[*id].name));
            }
            ExprKind::NewStruct(id, fields) => self.new_struct(*id, fields),
            ExprKind::NewArray(_, length) => {
                self.apply([&**length], format!("i32.wrap_i64 array.new_default {}", heap_type(ty)));
            }
            ExprKind::Print(values) => self.print(Tag::Out, values),
            ExprKind::Eprint(values) => self.print(Tag::Error, values),
            ExprKind::ArrayLen(array) => self.apply([&**array], "array.len i64.extend_i32_u"),
            ExprKind::StrLen(string) => self.apply([&**string], "struct.get $str 0 array.len i64.extend_i32_u"),
            ExprKind::Copy(operands) => self.copy(operands),
            ExprKind::Clone(original) => self.duplicate(original),
            ExprKind::Cas(place, pair) | ExprKind::WeakCas(place, pair) => {
                let (_, replaced) = self.compare_exchange(place, pair);
                self.recall(&[replaced]);
            }
            ExprKind::Cmpxchg(place, pair) => {
                let (old, _) = self.compare_exchange(place, pair);
                self.recall(&[old]);
            }
            ExprKind::Xchg(place, value) => self.exchange(place, value, false),
            ExprKind::FetchAdd(place, value) => self.exchange(place, value, true),
            ExprKind::StoreRelease(place, value) => self.assign(place, value),
            ExprKind::Concat(pair) => self.apply(&**pair, "call $concat"),
            ExprKind::ToStr(number) => self.apply([&**number], "call $to_str"),
            ExprKind::Byte(pair) => self.apply(&**pair, "call $byte"),
            ExprKind::StrEq(pair) => self.apply(&**pair, "call $str_eq"),
            ExprKind::Intern(string) => self.apply([&**string], "call $intern"),
            ExprKind::Sqrt(operand) => self.apply([&**operand], "f64.sqrt"),
            ExprKind::Now => self.emit("call $now"),
            ExprKind::Assert(condition) => self.apply([&**condition], "i32.eqz if unreachable end"),
            // Without weak fields, a program cannot tell.
            ExprKind::Gc => {}
            // Without threads, every handle is bad.
            ExprKind::Join(handle) => self.apply([&**handle], "unreachable"),
            ExprKind::Spawn(..) | ExprKind::RefersTo(..) => unreachable!("such a program is not translated"),
        }
    }
}
