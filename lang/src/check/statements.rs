//! The rules of statements.

use super::Body;
use crate::error::{Result, refuse, require};
use crate::limits::{MAX_ASSIGNED_LOCALS, MAX_LOOP_NESTING};
use crate::source::Pos;
use crate::syntax::ast;
use crate::tree::{Arithmetic, Arm, Block, Expr, ExprKind, Operation, Stmt, StmtKind, Type};

impl<'a> Body<'a, '_> {
    /// Checks a block, and says whether it ends as a function with a result must.
    pub(super) fn block(&mut self, written: &'a [ast::Stmt<'a>]) -> Result<(Block, bool)> {
        self.scoped(|this| {
            let (mut statements, mut returns) = (Vec::with_capacity(written.len()), false);
            for statement in written {
                let kind;
                (kind, returns) = this.statement(statement)?;
                statements.push(Stmt { pos: statement.pos, kind });
            }
            Ok((statements.into(), returns))
        })
    }

    fn statement(&mut self, statement: &'a ast::Stmt<'a>) -> Result<(StmtKind, bool)> {
        let pos = statement.pos;
        let kind = match &statement.kind {
            ast::StmtKind::Let(name, ty, value) => self.declaration(pos, name, ty.as_deref(), value)?,
            ast::StmtKind::Assign(operator, operands) => self.assignment(pos, *operator, operands)?,
            ast::StmtKind::If(arms, otherwise) => return self.branches(arms, otherwise),
            ast::StmtKind::While(condition, body) => {
                let condition = self.expect(condition, Type::Bool)?;
                let (body, breaks) = self.loop_body(pos, body)?;
                let endless = matches!(condition.kind, ExprKind::Bool(true)) && !breaks;
                return Ok((StmtKind::While(Box::new(Arm { condition, body })), endless));
            }
            ast::StmtKind::For(name, bounds, body) => {
                let low = Box::new(self.expect(&bounds[0], Type::I64)?);
                let high = Box::new(self.expect(&bounds[1], Type::I64)?);
                self.scoped(|this| {
                    let variable = this.declare(name, Type::I64, false);
                    Ok(StmtKind::For { variable, low, high, body: this.loop_body(pos, body)?.0 })
                })?
            }
            ast::StmtKind::Break => {
                let Some(breaks) = self.loops.last_mut() else { refuse!(pos, "`break` outside a loop") };
                *breaks = true;
                StmtKind::Break
            }
            ast::StmtKind::Continue => {
                require!(!self.loops.is_empty(), pos, "`continue` outside a loop");
                StmtKind::Continue
            }
            ast::StmtKind::Return(value) => return Ok((StmtKind::Return(self.returned(pos, value.as_ref())?), true)),
            ast::StmtKind::Expr(expr) => StmtKind::Expr(self.expr(expr)?),
        };
        Ok((kind, false))
    }

    fn declaration(
        &mut self,
        pos: Pos,
        name: &'a str,
        ty: Option<&ast::Type<'a>>,
        value: &'a ast::Expr<'a>,
    ) -> Result<StmtKind> {
        let value = if let Some(ty) = ty {
            let ty = self.items.value_type(ty)?;
            self.expect(value, ty)?
        } else {
            require!(!matches!(value.kind, ast::ExprKind::Null), pos, "`{name}` starts as null, so it needs a type");
            self.value(value)?
        };
        Ok(StmtKind::Let(self.declare(name, value.ty, true), value))
    }

    fn assignment(
        &mut self,
        pos: Pos,
        operator: Option<Arithmetic>,
        [written, value]: &'a [ast::Expr<'a>; 2],
    ) -> Result<StmtKind> {
        if let ast::ExprKind::Name(name) = written.kind {
            let assignable = self.scope.get(name).is_none_or(|binding| binding.assignable);
            require!(assignable, pos, "`{name}` is the variable of a `for`, so it cannot be assigned");
        }
        let target = self.value(written)?;
        if let ExprKind::Local(local) = target.kind {
            self.assigned.insert(local);
            let fits = self.assigned.len() <= MAX_ASSIGNED_LOCALS;
            require!(fits, pos, "more than {MAX_ASSIGNED_LOCALS} locals in scope are assigned");
        }
        let ty = target.ty;
        let applies = operator.is_none() || matches!(ty, Type::I64 | Type::F64);
        require!(applies, pos, "`+=`, `-=` and `*=` do not apply to {}", self.describe(&target));
        let value = self.expect(value, ty)?;
        Ok(match (target.kind, operator) {
            (ExprKind::Load(place), None) => StmtKind::Store(place, value),
            (ExprKind::Load(place), Some(operator)) => StmtKind::Update(place, operator, value),
            (ExprKind::Local(local), None) => StmtKind::Assign(local, value),
            (kind @ ExprKind::Local(local), Some(operator)) => {
                let operation = Operation { pos, operator, operand: value };
                let kind = ExprKind::Arithmetic(Box::new(Expr { pos, ty, kind }), Box::new([operation]));
                StmtKind::Assign(local, Expr { pos, ty, kind })
            }
            _ => unreachable!("the parser lets only variables, fields and elements be assigned"),
        })
    }

    fn branches(
        &mut self,
        written: &'a [(ast::Expr<'a>, ast::Block<'a>)],
        otherwise: &'a [ast::Stmt<'a>],
    ) -> Result<(StmtKind, bool)> {
        let (mut arms, mut all_return) = (Vec::with_capacity(written.len()), true);
        for (condition, body) in written {
            let condition = self.expect(condition, Type::Bool)?;
            let (body, returns) = self.block(body)?;
            all_return &= returns;
            arms.push(Arm { condition, body });
        }
        let (otherwise, returns) = self.block(otherwise)?;
        Ok((StmtKind::If(arms.into(), otherwise), all_return && returns))
    }

    /// Checks the body of a loop, and says whether a `break` leaves it.
    fn loop_body(&mut self, pos: Pos, body: &'a [ast::Stmt<'a>]) -> Result<(Block, bool)> {
        require!(self.loops.len() < MAX_LOOP_NESTING, pos, "loops are nested deeper than {MAX_LOOP_NESTING}");
        self.loops.push(false);
        let (body, _) = self.block(body)?;
        Ok((body, self.loops.pop() == Some(true)))
    }

    fn returned(&mut self, pos: Pos, value: Option<&'a ast::Expr<'a>>) -> Result<Option<Expr>> {
        match (value, self.result) {
            (None, Type::Void) => Ok(None),
            (Some(value), Type::Void) => refuse!(value.pos, "this function has no result"),
            (None, result) => refuse!(pos, "`return` needs a value of type {}", self.items.program.type_name(result)),
            (Some(value), result) => self.expect(value, result).map(Some),
        }
    }
}
