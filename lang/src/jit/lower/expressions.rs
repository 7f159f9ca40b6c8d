//! Expressions, and the operators on numbers.

use tollgate_backends::ir::RefKind;
use tollgate_backends::ir::codegen::ir::condcodes::{FloatCC, IntCC};
use tollgate_backends::ir::codegen::ir::{InstBuilder, Value, types};

use super::{Callee, Lowering, constants};
use crate::machine::TrapKind;
use crate::tree::{Arithmetic, Comparison, Expr, ExprKind, PlaceKind, Type};

impl Lowering<'_, '_> {
    pub(super) fn value(&mut self, expression: &Expr) -> Value {
        self.expression(expression).expect("the checker lets no call without a result be used as a value")
    }

    /// The operands of `expression`, in order. What is emitted next belongs to `expression` itself.
    pub(super) fn operands<const N: usize>(&mut self, expression: &Expr, operands: [&Expr; N]) -> [Value; N] {
        let values = operands.map(|operand| self.value(operand));
        self.at(expression.pos);
        values
    }

    pub(super) fn arguments(&mut self, expression: &Expr, arguments: &[Expr]) -> Vec<Value> {
        let values = arguments.iter().map(|argument| self.value(argument)).collect();
        self.at(expression.pos);
        values
    }

    pub(super) fn expression(&mut self, expression: &Expr) -> Option<Value> {
        self.at(expression.pos);
        Some(match &expression.kind {
            ExprKind::Int(value) => self.int(*value),
            ExprKind::Float(value) => self.builder.ins().f64const(*value),
            ExprKind::Bool(value) => self.builder.ins().iconst(types::I8, i64::from(*value)),
            ExprKind::Null => self.int(0),
            ExprKind::Literal(literal) => self.literal(*literal),
            ExprKind::Local(local) => self.use_local(*local, expression.ty),
            ExprKind::Load(place) => {
                if let PlaceKind::Global(id) = place.kind
                    && let Some(value) = constants::value_of(self.unit.program, id)
                {
                    return self.expression(value);
                }
                let (found, []) = self.checked_place(place, []);
                self.load(&found, found.decorators)
            }
            ExprKind::Negate(operand)
            | ExprKind::Not(operand)
            | ExprKind::ToFloat(operand)
            | ExprKind::ToInt(operand)
            | ExprKind::Sqrt(operand) => {
                let [value] = self.operands(expression, [operand]);
                self.unary(expression, value)
            }
            ExprKind::Arithmetic(first, operations) => operations.iter().fold(self.value(first), |left, operation| {
                let right = self.value(&operation.operand);
                self.at(operation.pos);
                self.arithmetic(expression.ty, operation.operator, left, right)
            }),
            ExprKind::Compare(comparison, operands) => {
                let [left, right] = self.operands(expression, operands.each_ref());
                self.compare(operands[0].ty, *comparison, left, right)
            }
            ExprKind::And(_) | ExprKind::Or(_) => self.truth(expression),
            ExprKind::Call(function, arguments) => {
                let arguments = self.arguments(expression, arguments);
                return self.call(Callee::Function(*function), &arguments);
            }
            ExprKind::NewStruct(id, fields) => self.new_struct(expression, *id, fields),
            ExprKind::NewArray(id, length) => {
                let [length] = self.operands(expression, [length]);
                self.new_array(*id, length)
            }
            _ => return self.built_in(expression),
        })
    }

    fn truth(&mut self, condition: &Expr) -> Value {
        let [then, otherwise, done] = [(); 3].map(|()| self.builder.create_block());
        let result = self.builder.append_block_param(done, types::I8);
        self.branch(condition, then, otherwise);
        for (block, truth) in [(then, 1), (otherwise, 0)] {
            self.enter(block);
            let truth = self.builder.ins().iconst(types::I8, truth);
            self.builder.ins().jump(done, &[truth.into()]);
        }
        self.enter(done);
        result
    }

    fn unary(&mut self, expression: &Expr, value: Value) -> Value {
        let build = self.builder.ins();
        match (&expression.kind, expression.ty) {
            (ExprKind::Negate(_), Type::F64) => build.fneg(value),
            (ExprKind::Negate(_), _) => build.ineg(value),
            (ExprKind::Not(_), _) => build.icmp_imm_u(IntCC::Equal, value, 0),
            (ExprKind::ToFloat(_), _) => build.fcvt_from_sint(types::F64, value),
            (ExprKind::ToInt(_), _) => build.fcvt_to_sint_sat(types::I64, value),
            _ => build.sqrt(value),
        }
    }

    pub(super) fn arithmetic(&mut self, ty: Type, operator: Arithmetic, left: Value, right: Value) -> Value {
        let is_float = ty == Type::F64;
        if !is_float && matches!(operator, Arithmetic::Divide | Arithmetic::Remainder) {
            self.check(right, TrapKind::DivisionByZero);
        }
        let build = self.builder.ins();
        match operator {
            Arithmetic::Add if is_float => build.fadd(left, right),
            Arithmetic::Subtract if is_float => build.fsub(left, right),
            Arithmetic::Multiply if is_float => build.fmul(left, right),
            Arithmetic::Divide if is_float => build.fdiv(left, right),
            Arithmetic::Add => build.iadd(left, right),
            Arithmetic::Subtract => build.isub(left, right),
            Arithmetic::Multiply => build.imul(left, right),
            Arithmetic::Divide => self.wrapping_quotient(left, right),
            Arithmetic::Remainder => build.srem(left, right),
            Arithmetic::ShiftLeft => build.ishl(left, right),
            Arithmetic::ShiftRight => build.sshr(left, right),
            Arithmetic::ShiftRightUnsigned => build.ushr(left, right),
            Arithmetic::And => build.band(left, right),
            Arithmetic::Xor => build.bxor(left, right),
            Arithmetic::Or => build.bor(left, right),
        }
    }

    /// Cranelift's `sdiv` traps on MIN / -1, so -1 never reaches it. All but the division folds for a constant.
    fn wrapping_quotient(&mut self, dividend: Value, divisor: Value) -> Value {
        let (is_minus_one, one) = (self.builder.ins().icmp_imm_s(IntCC::Equal, divisor, -1), self.int(1));
        let divisor = self.builder.ins().select(is_minus_one, one, divisor);
        let (quotient, negated) = (self.builder.ins().sdiv(dividend, divisor), self.builder.ins().ineg(dividend));
        self.builder.ins().select(is_minus_one, negated, quotient)
    }

    fn compare(&mut self, ty: Type, comparison: Comparison, left: Value, right: Value) -> Value {
        let (int, float) = match comparison {
            Comparison::Equal => (IntCC::Equal, FloatCC::Equal),
            Comparison::NotEqual => (IntCC::NotEqual, FloatCC::NotEqual),
            Comparison::Less => (IntCC::SignedLessThan, FloatCC::LessThan),
            Comparison::LessOrEqual => (IntCC::SignedLessThanOrEqual, FloatCC::LessThanOrEqual),
            Comparison::Greater => (IntCC::SignedGreaterThan, FloatCC::GreaterThan),
            Comparison::GreaterOrEqual => (IntCC::SignedGreaterThanOrEqual, FloatCC::GreaterThanOrEqual),
        };
        if ty == Type::F64 {
            return self.builder.ins().fcmp(float, left, right);
        }
        if ty == Type::Bool {
            // An archive may hold any byte for a `bool`, and all but zero are true.
            let [left, right] = [left, right].map(|bits| self.builder.ins().icmp_imm_u(IntCC::NotEqual, bits, 0));
            return self.builder.ins().icmp(int, left, right);
        }
        if !ty.is_reference() {
            return self.builder.ins().icmp(int, left, right);
        }
        let is_same = self.kit.ref_eq(&mut self.builder, RefKind::Ref, left, right);
        if int == IntCC::Equal { is_same } else { self.builder.ins().icmp_imm_u(IntCC::Equal, is_same, 0) }
    }
}
