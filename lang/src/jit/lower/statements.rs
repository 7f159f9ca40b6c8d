//! Statements and control flow.

use tollgate_backends::ir::codegen::ir::condcodes::IntCC;
use tollgate_backends::ir::codegen::ir::{Block, InstBuilder, Value, types};

use super::{LoopExits, Lowering};
use crate::machine::TrapKind;
use crate::tree::{Arm, Expr, ExprKind, Function, LocalId, Stmt, StmtKind, Type};

impl Lowering<'_, '_> {
    pub(super) fn function(&mut self, function: &Function, arguments: &[Value]) {
        self.at(function.pos);
        self.locals.find_assigned(&function.body);
        function.parameters().zip(arguments).for_each(|((local, ty), &argument)| self.declare(local, ty, argument));
        if self.block(&function.body) {
            self.at(function.pos);
            self.release_from(0);
            if function.result == Type::Void {
                self.builder.ins().return_(&[]);
            } else {
                // The checker has shown that control never comes here.
                self.builder.ins().trap(super::code_of(TrapKind::AssertionFailed));
            }
        }
    }

    /// Gives whether control goes on after it.
    fn block(&mut self, statements: &[Stmt]) -> bool {
        let outer = self.held.len();
        let goes_on = statements.iter().all(|statement| self.statement(statement));
        if goes_on {
            self.release_from(outer);
        }
        self.held.truncate(outer);
        self.locals.leave(statements);
        goes_on
    }

    fn is_observable(&self, ty: Type) -> bool {
        ty.is_reference() && self.unit.program.observes_reachability
    }

    fn declare(&mut self, local: LocalId, ty: Type, value: Value) {
        self.locals.define(&mut self.builder, local, value);
        self.held.extend(self.is_observable(ty).then_some(local));
    }

    /// Reads a local, and keeps its object alive up to here.
    pub(super) fn use_local(&mut self, local: LocalId, ty: Type) -> Value {
        let value = self.locals.read(&mut self.builder, local);
        if self.is_observable(ty) {
            self.kit.keep_alive(&mut self.builder, value);
        }
        value
    }

    /// Keeps the objects of the held locals from `first` on alive up to here, where their scope ends.
    fn release_from(&mut self, first: usize) {
        for &local in &self.held[first..] {
            let value = self.locals.read(&mut self.builder, local);
            self.kit.keep_alive(&mut self.builder, value);
        }
    }

    fn block_then(&mut self, statements: &[Stmt], next: Block) {
        if self.block(statements) {
            self.builder.ins().jump(next, &[]);
        }
    }

    fn statement(&mut self, statement: &Stmt) -> bool {
        self.at(statement.pos);
        match &statement.kind {
            StmtKind::Let(local, expression) => {
                let value = self.value(expression);
                self.declare(*local, expression.ty, value);
            }
            StmtKind::Assign(local, expression) => {
                let value = self.value(expression);
                if self.is_observable(expression.ty) {
                    self.use_local(*local, expression.ty);
                }
                self.locals.define(&mut self.builder, *local, value);
            }
            StmtKind::Store(place, value) => {
                let (found, [value]) = self.checked_place(place, [value]);
                self.store(&found, value, found.decorators);
            }
            StmtKind::Update(place, operator, operand) => {
                let (found, []) = self.checked_place(place, []);
                let (old, operand) = (self.load(&found, found.decorators), self.value(operand));
                self.at(place.pos);
                let new = self.arithmetic(place.ty.widened(), *operator, old, operand);
                self.store(&found, new, found.decorators);
            }
            StmtKind::If(arms, otherwise) => self.conditional(arms, otherwise),
            StmtKind::While(arm) => self.while_loop(arm),
            StmtKind::For { variable, low, high, body } => self.for_loop(statement, *variable, [low, high], body),
            StmtKind::Expr(expression) => drop(self.expression(expression)),
            StmtKind::Break | StmtKind::Continue => {
                let exits = *self.loops.last().expect("the checker allows these only in loops");
                let target = if matches!(statement.kind, StmtKind::Break) { exits.done } else { exits.next_turn };
                self.release_from(exits.held_outside);
                self.builder.ins().jump(target, &[]);
                return false;
            }
            StmtKind::Return(value) => {
                let value = value.as_ref().map(|value| self.value(value));
                self.at(statement.pos);
                self.release_from(0);
                self.builder.ins().return_(value.as_slice());
                return false;
            }
        }
        true
    }

    fn conditional(&mut self, arms: &[Arm], otherwise: &[Stmt]) {
        let done = self.builder.create_block();
        for arm in arms {
            let (then, next) = (self.builder.create_block(), self.builder.create_block());
            self.branch(&arm.condition, then, next);
            self.enter(then);
            self.block_then(&arm.body, done);
            self.enter(next);
        }
        self.block_then(otherwise, done);
        self.enter(done);
    }

    fn while_loop(&mut self, arm: &Arm) {
        let [header, body, done] = [(); 3].map(|()| self.builder.create_block());
        self.builder.ins().jump(header, &[]);
        self.builder.switch_to_block(header);
        self.branch(&arm.condition, body, done);
        self.loop_body(body, &arm.body, [header, done]);
        self.builder.seal_block(header);
        self.enter(done);
    }

    fn for_loop(&mut self, statement: &Stmt, variable: LocalId, bounds: [&Expr; 2], statements: &[Stmt]) {
        let [low, high] = bounds.map(|bound| self.value(bound));
        let [header, body, next_turn, done] = [(); 4].map(|()| self.builder.create_block());
        self.at(statement.pos);
        let index = self.builder.append_block_param(header, types::I64);
        self.builder.ins().jump(header, &[low.into()]);
        self.builder.switch_to_block(header);
        self.locals.define(&mut self.builder, variable, index);
        let is_done = self.builder.ins().icmp(IntCC::SignedGreaterThanOrEqual, index, high);
        self.builder.ins().brif(is_done, done, &[], body, &[]);
        self.loop_body(body, statements, [next_turn, done]);

        self.enter(next_turn);
        self.at(statement.pos);
        let next = self.builder.ins().iadd_imm_s(index, 1);
        self.builder.ins().jump(header, &[next.into()]);
        self.builder.seal_block(header);
        self.enter(done);
    }

    fn loop_body(&mut self, body: Block, statements: &[Stmt], [next_turn, done]: [Block; 2]) {
        self.enter(body);
        self.loops.push(LoopExits { next_turn, done, held_outside: self.held.len() });
        self.block_then(statements, next_turn);
        self.loops.pop();
    }

    /// Ends the current block with a jump to `then` if `condition` holds, and else to `otherwise`.
    pub(super) fn branch(&mut self, condition: &Expr, then: Block, otherwise: Block) {
        match &condition.kind {
            ExprKind::Not(operand) => self.branch(operand, otherwise, then),
            ExprKind::And(operands) | ExprKind::Or(operands) => {
                let (last, others) = operands.split_last().expect("a chain has operands");
                for operand in others {
                    let next = self.builder.create_block();
                    match condition.kind {
                        ExprKind::And(_) => self.branch(operand, next, otherwise),
                        _ => self.branch(operand, then, next),
                    }
                    self.enter(next);
                }
                self.branch(last, then, otherwise);
            }
            _ => {
                let value = self.value(condition);
                self.builder.ins().brif(value, then, &[], otherwise, &[]);
            }
        }
    }
}
