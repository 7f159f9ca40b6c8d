//! The values of locals.
//!
//! Each of the builder's variables takes memory for every block of the function. So a local that is never assigned
//! is just its value, and the others hand their variables on when they go out of scope.

use cranelift_entity::{EntitySet, SecondaryMap};
use tollgate_backends::ir::codegen::ir::{self, Value};
use tollgate_backends::ir::frontend::{FunctionBuilder, Variable};

use crate::tree::{LocalId, Stmt, StmtKind};

#[derive(Clone, Copy)]
enum Local {
    Fixed(Value),
    Assigned(Variable, ir::Type),
}

#[derive(Default)]
pub(super) struct Locals {
    assigned: EntitySet<LocalId>,
    in_scope: SecondaryMap<LocalId, Option<Local>>,
    spare: Vec<(Variable, ir::Type)>,
}

impl Locals {
    pub fn find_assigned(&mut self, statements: &[Stmt]) {
        for statement in statements {
            match &statement.kind {
                StmtKind::Assign(local, _) => drop(self.assigned.insert(*local)),
                StmtKind::If(arms, otherwise) => {
                    arms.iter().map(|arm| &arm.body).chain([otherwise]).for_each(|block| self.find_assigned(block));
                }
                StmtKind::While(arm) => self.find_assigned(&arm.body),
                StmtKind::For { body, .. } => self.find_assigned(body),
                _ => {}
            }
        }
    }

    pub fn define(&mut self, builder: &mut FunctionBuilder<'_>, local: LocalId, value: Value) {
        let ty = builder.func.dfg.value_type(value);
        let new = || {
            if !self.assigned.contains(local) {
                return Local::Fixed(value);
            }
            let spare = self.spare.iter().rposition(|&(_, spare)| spare == ty);
            Local::Assigned(spare.map_or_else(|| builder.declare_var(ty), |index| self.spare.swap_remove(index).0), ty)
        };
        if let Local::Assigned(variable, _) = *self.in_scope[local].get_or_insert_with(new) {
            builder.def_var(variable, value);
        }
    }

    pub fn read(&self, builder: &mut FunctionBuilder<'_>, local: LocalId) -> Value {
        match self.in_scope[local].expect("the checker lets a local be read only in its scope") {
            Local::Fixed(value) => value,
            Local::Assigned(variable, _) => builder.use_var(variable),
        }
    }

    /// Ends the scope of what `statements` declare.
    pub fn leave(&mut self, statements: &[Stmt]) {
        for statement in statements {
            if let StmtKind::Let(local, _) = statement.kind
                && let Some(Local::Assigned(variable, ty)) = self.in_scope[local].take()
            {
                self.spare.push((variable, ty));
            }
        }
    }
}
