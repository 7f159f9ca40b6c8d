//! Globals whose values are known before the program runs.

use crate::tree::{Arithmetic, Expr, ExprKind, GlobalId, PlaceKind, Program, StmtKind};

/// The most operands that are computed in place of a load. The optimiser folds them.
const LARGEST: usize = 16;

/// An expression of literals alone that gives what `global` holds whenever it is read.
pub(super) fn value_of(program: &Program, global: GlobalId) -> Option<&Expr> {
    initial_value(program, global).filter(|value| is_constant(program, value, &mut (0..LARGEST)))
}

/// The byte that `byte(string, index)` gives, if both are literals.
pub(super) fn literal_byte(program: &Program, [string, index]: &[Expr; 2]) -> Option<u8> {
    let (&ExprKind::Literal(literal), &ExprKind::Int(index)) = (&string.kind, &index.kind) else { return None };
    program.literals[literal].as_bytes().get(usize::try_from(index).ok()?).copied()
}

fn initial_value(program: &Program, global: GlobalId) -> Option<&Expr> {
    let global = &program.globals[global];
    let initialiser = &program.functions[global.initialiser.filter(|_| global.settled)?];
    if let StmtKind::Store(_, value) = &initialiser.body[0].kind { Some(value) } else { None }
}

fn is_constant(program: &Program, value: &Expr, budget: &mut std::ops::Range<usize>) -> bool {
    budget.next().is_some()
        && match &value.kind {
            ExprKind::Int(_) | ExprKind::Float(_) | ExprKind::Bool(_) => true,
            ExprKind::Negate(operand) | ExprKind::ToFloat(operand) => is_constant(program, operand, budget),
            ExprKind::Byte(operands) => literal_byte(program, operands).is_some(),
            ExprKind::Arithmetic(first, steps) => {
                // A division would be made again at each use, unless it happened to be folded.
                let divides = |operator| matches!(operator, Arithmetic::Divide | Arithmetic::Remainder);
                is_constant(program, first, budget)
                    && steps.iter().all(|step| !divides(step.operator) && is_constant(program, &step.operand, budget))
            }
            ExprKind::Load(place) => match place.kind {
                PlaceKind::Global(id) => {
                    initial_value(program, id).is_some_and(|value| is_constant(program, value, budget))
                }
                _ => false,
            },
            _ => false,
        }
}
