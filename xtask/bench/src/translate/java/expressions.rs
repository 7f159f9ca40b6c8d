//! Expressions in Java. Each has exactly the language's type, and binds as tightly as a name.

use tollgate_lang::tree::{Arithmetic, Comparison, Expr, ExprKind, Mode, Place, PlaceKind, Type};

use super::{Java, list, local};
use crate::translate::records::Tag;

pub fn operator(operator: Arithmetic) -> &'static str {
    match operator {
        Arithmetic::Add => "+",
        Arithmetic::Subtract => "-",
        Arithmetic::Multiply => "*",
        Arithmetic::Divide => "/",
        Arithmetic::Remainder => "%",
        Arithmetic::ShiftLeft => "<<",
        Arithmetic::ShiftRight => ">>",
        Arithmetic::ShiftRightUnsigned => ">>>",
        Arithmetic::And => "&",
        Arithmetic::Xor => "^",
        Arithmetic::Or => "|",
    }
}

fn relation(comparison: Comparison) -> &'static str {
    match comparison {
        Comparison::Equal => " == ",
        Comparison::NotEqual => " != ",
        Comparison::Less => " < ",
        Comparison::LessOrEqual => " <= ",
        Comparison::Greater => " > ",
        Comparison::GreaterOrEqual => " >= ",
    }
}

pub fn quoted(text: impl AsRef<[u8]>) -> String {
    let escape = |&byte: &u8| match byte {
        b' '..=b'~' if byte != b'"' && byte != b'\\' => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", text.as_ref().iter().map(escape).collect::<String>())
}

impl Java<'_> {
    pub(super) fn place(&mut self, place: &Place) -> String {
        match &place.kind {
            PlaceKind::Global(id) | PlaceKind::Loading(id) => {
                let class = if self.constants.contains(id) { "Start." } else { "" };
                format!("{class}g_{}", self.program.globals[*id].name)
            }
            PlaceKind::Field(object, id) => format!("{}.f_{}", self.expr(object), self.program.fields[*id].name),
            PlaceKind::Element(array, index) => format!("{}[{}]", self.expr(array), self.index(index)),
        }
    }

    /// `value`, as a place of this type and mode holds it.
    pub(super) fn stored(&self, value: &str, ty: Type, mode: Mode) -> String {
        match (ty, mode) {
            (_, Mode::Weak) => format!("weaken({value})"),
            (Type::I32 | Type::U8, _) => self.cast(ty, value),
            _ => value.to_owned(),
        }
    }

    fn load(&mut self, place: &Place) -> String {
        let held = self.place(place);
        match (place.ty, place.mode) {
            (_, Mode::Weak) => format!("strengthen({held})"),
            (Type::I32, _) => self.cast(Type::I64, &held),
            (Type::U8, _) => format!("({held} & 255L)"),
            _ => held,
        }
    }

    fn cast(&self, ty: Type, value: &str) -> String {
        format!("(({}) {value})", self.type_name(ty))
    }

    fn index(&mut self, index: &Expr) -> String {
        format!("(int) {}", self.expr(index))
    }

    /// The operands in parentheses.
    fn joined<'e>(&mut self, operands: impl IntoIterator<Item = &'e Expr>, between: &str) -> String {
        format!("({})", operands.into_iter().map(|operand| self.expr(operand)).collect::<Vec<_>>().join(between))
    }

    fn call<'e>(&mut self, method: &str, arguments: impl IntoIterator<Item = &'e Expr>) -> String {
        format!("{method}{}", self.joined(arguments, ", "))
    }

    fn print(&mut self, stream: Tag, values: &[Expr]) -> String {
        let mut line = "new Line()".to_owned();
        for value in values {
            let (tag, text) = (Tag::of(value.ty), self.expr(value));
            line += &match tag {
                Tag::Str => format!(".add({text})"),
                Tag::Float => format!(".add({}, Double.doubleToRawLongBits({text}))", tag as u8),
                Tag::Bool => format!(".add({}, {text} ? 1 : 0)", tag as u8),
                _ => format!(".add({}, {text})", tag as u8),
            };
        }
        format!("{line}.end({}, {})", stream as u8, values.len())
    }

    fn atomic<'e>(
        &mut self,
        method: &str,
        result: Type,
        place: &Place,
        values: impl IntoIterator<Item = &'e Expr>,
    ) -> String {
        let (handle, mut arguments) = match &place.kind {
            PlaceKind::Global(id) | PlaceKind::Loading(id) => (self.global_handle(*id), vec![]),
            PlaceKind::Field(object, id) => (self.field_handle(*id), vec![self.expr(object)]),
            PlaceKind::Element(array, index) => {
                (self.element_handle(array.ty), vec![self.expr(array), self.index(index)])
            }
        };
        arguments.extend(values.into_iter().map(|value| self.expr(value)));
        let call = format!("{handle}.{method}({})", list(arguments));
        if result == Type::Void { call } else { self.cast(result, &call) }
    }

    pub(super) fn expr(&mut self, expr: &Expr) -> String {
        let (program, ty) = (self.program, expr.ty);
        let is_volatile = |place: &Place| place.mode == Mode::Volatile;
        match &expr.kind {
            ExprKind::Int(value @ 0..) => format!("{value}L"),
            ExprKind::Int(value) => format!("({value}L)"),
            ExprKind::Float(value) if value.is_infinite() => "Double.POSITIVE_INFINITY".into(),
            ExprKind::Float(value) => format!("{value:?}"),
            ExprKind::Bool(value) => value.to_string(),
            ExprKind::Literal(id) => quoted(&program.literals[*id]),
            ExprKind::Null => self.cast(ty, "null"),
            ExprKind::Local(id) if self.int_locals.contains(id) => self.cast(ty, &local(*id)),
            ExprKind::Local(id) => local(*id),
            ExprKind::Load(place) => self.load(place),
            ExprKind::Negate(operand) => format!("(-{})", self.expr(operand)),
            ExprKind::Not(operand) => format!("(!{})", self.expr(operand)),
            ExprKind::ToFloat(operand) | ExprKind::ToInt(operand) => {
                format!("(({}) {})", self.type_name(ty), self.expr(operand))
            }
            ExprKind::Arithmetic(first, rest) => {
                let mut text = "(".repeat(rest.len()) + &self.expr(first);
                for step in rest {
                    text += &format!(" {} {})", operator(step.operator), self.expr(&step.operand));
                }
                text
            }
            ExprKind::Compare(comparison, pair) => self.joined(&**pair, relation(*comparison)),
            ExprKind::And(operands) => self.joined(operands, " && "),
            ExprKind::Or(operands) => self.joined(operands, " || "),
            ExprKind::Call(id, arguments) => self.call(&format!("fn_{}", program.functions[*id].name), arguments),
            ExprKind::Spawn(id, arguments) => {
                let spawner = self.spawner(&program.functions[*id]);
                self.call(&spawner, arguments)
            }
            ExprKind::NewStruct(id, fields) => {
                let factory = self.factory(*id, &fields.iter().map(|&(field, _)| field).collect::<Vec<_>>());
                self.call(&factory, fields.iter().map(|(_, value)| value))
            }
            ExprKind::NewArray(_, length) => {
                format!("(new {})", self.type_name(ty).replacen("[]", &format!("[{}]", self.index(length)), 1))
            }
            ExprKind::Print(values) => self.print(Tag::Out, values),
            ExprKind::Eprint(values) => self.print(Tag::Error, values),
            ExprKind::ArrayLen(array) => format!("((long) {}.length)", self.expr(array)),
            ExprKind::StrLen(string) => format!("((long) {}.length())", self.expr(string)),
            ExprKind::Copy(operands) => {
                let [source, from, target, to, count] = &**operands;
                let operands = [self.expr(source), self.index(from), self.expr(target), self.index(to)];
                format!("System.arraycopy({}, {})", list(operands), self.index(count))
            }
            ExprKind::Clone(array) if matches!(ty, Type::Array(_)) => format!("{}.clone()", self.expr(array)),
            ExprKind::Clone(object) => format!("{}.twin()", self.expr(object)),
            ExprKind::Cas(place, pair) => self.atomic("compareAndSet", ty, place, &**pair),
            ExprKind::WeakCas(place, pair) => self.atomic("weakCompareAndSet", ty, place, &**pair),
            ExprKind::Cmpxchg(place, pair) => self.atomic("compareAndExchange", ty, place, &**pair),
            ExprKind::Xchg(place, value) => self.atomic("getAndSet", ty, place, [&**value]),
            ExprKind::FetchAdd(place, value) => self.atomic("getAndAdd", ty, place, [&**value]),
            ExprKind::LoadAcquire(place) => {
                self.atomic(if is_volatile(place) { "getVolatile" } else { "getAcquire" }, ty, place, [])
            }
            ExprKind::StoreRelease(place, value) => {
                self.atomic(if is_volatile(place) { "setVolatile" } else { "setRelease" }, ty, place, [&**value])
            }
            ExprKind::RefersTo(place, value) => {
                let PlaceKind::Field(object, id) = &place.kind else { unreachable!("only fields are weak") };
                let test = self.referent_test(*id);
                self.call(&test, [object, value])
            }
            ExprKind::Concat(pair) => self.call("concat", &**pair),
            ExprKind::ToStr(number) => self.call("Long.toString", [&**number]),
            ExprKind::Byte(pair) => format!("((long) {}.charAt({}))", self.expr(&pair[0]), self.index(&pair[1])),
            ExprKind::StrEq(pair) => format!("{}.equals({})", self.expr(&pair[0]), self.expr(&pair[1])),
            ExprKind::Intern(string) => format!("{}.intern()", self.expr(string)),
            ExprKind::Join(handle) => self.call("join", [&**handle]),
            ExprKind::Gc => "System.gc()".into(),
            ExprKind::Sqrt(operand) => self.call("Math.sqrt", [&**operand]),
            ExprKind::Now => "System.nanoTime()".into(),
            ExprKind::Assert(condition) => self.call("require", [&**condition]),
        }
    }
}
