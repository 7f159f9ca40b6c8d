//! Finding, and perhaps changing, the functions and globals that some code names.

use crate::tree::{Arm, Expr, ExprKind, FunctionId, GlobalId, Place, PlaceKind, Stmt, StmtKind};

pub(crate) enum Mention<'a> {
    /// In a call or a spawn.
    Function(&'a mut FunctionId),
    Global(GlobalId, &'a mut PlaceKind),
    /// Comes before the mention of a global that may be written there, or is read as if another thread had written it.
    Write(GlobalId),
}

type Visit<'v> = dyn FnMut(Mention<'_>) + 'v;

pub(crate) fn mentions(block: &mut [Stmt], visit: &mut Visit<'_>) {
    for statement in block {
        match &mut statement.kind {
            StmtKind::Let(_, value) | StmtKind::Assign(_, value) | StmtKind::Expr(value) => in_expr(value, visit),
            StmtKind::Store(place, value) | StmtKind::Update(place, _, value) => in_write(place, [value], visit),
            StmtKind::If(arms, otherwise) => {
                arms.iter_mut().for_each(|arm| in_arm(arm, visit));
                mentions(otherwise, visit);
            }
            StmtKind::While(arm) => in_arm(arm, visit),
            StmtKind::For { low, high, body, .. } => {
                in_all([&mut **low, high], visit);
                mentions(body, visit);
            }
            StmtKind::Return(value) => in_all(value, visit),
            StmtKind::Break | StmtKind::Continue => {}
        }
    }
}

fn in_arm(arm: &mut Arm, visit: &mut Visit<'_>) {
    in_expr(&mut arm.condition, visit);
    mentions(&mut arm.body, visit);
}

fn in_all<'a>(exprs: impl IntoIterator<Item = &'a mut Expr>, visit: &mut Visit<'_>) {
    exprs.into_iter().for_each(|expr| in_expr(expr, visit));
}

fn in_write<'a>(place: &mut Place, operands: impl IntoIterator<Item = &'a mut Expr>, visit: &mut Visit<'_>) {
    if let PlaceKind::Global(id) | PlaceKind::Loading(id) = place.kind {
        visit(Mention::Write(id));
    }
    in_access(place, operands, visit);
}

fn in_access<'a>(place: &mut Place, operands: impl IntoIterator<Item = &'a mut Expr>, visit: &mut Visit<'_>) {
    match &mut place.kind {
        &mut (PlaceKind::Global(id) | PlaceKind::Loading(id)) => visit(Mention::Global(id, &mut place.kind)),
        PlaceKind::Field(object, _) => in_expr(object, visit),
        PlaceKind::Element(array, index) => in_all([array, index], visit),
    }
    in_all(operands, visit);
}

fn in_expr(expr: &mut Expr, visit: &mut Visit<'_>) {
    use ExprKind as E;
    match &mut expr.kind {
        E::Int(_) | E::Float(_) | E::Bool(_) | E::Literal(_) | E::Null | E::Local(_) | E::Gc | E::Now => {}
        E::Negate(operand)
        | E::Not(operand)
        | E::ToFloat(operand)
        | E::ToInt(operand)
        | E::NewArray(_, operand)
        | E::ArrayLen(operand)
        | E::StrLen(operand)
        | E::Clone(operand)
        | E::ToStr(operand)
        | E::Intern(operand)
        | E::Join(operand)
        | E::Sqrt(operand)
        | E::Assert(operand) => in_expr(operand, visit),
        E::Compare(_, pair) | E::Concat(pair) | E::Byte(pair) | E::StrEq(pair) => in_all(&mut **pair, visit),
        E::And(list) | E::Or(list) | E::Print(list) | E::Eprint(list) => in_all(list, visit),
        E::Copy(operands) => in_all(&mut **operands, visit),
        E::Arithmetic(first, steps) => {
            in_all([&mut **first].into_iter().chain(steps.iter_mut().map(|step| &mut step.operand)), visit);
        }
        E::NewStruct(_, fields) => in_all(fields.iter_mut().map(|(_, value)| value), visit),
        E::Call(function, arguments) | E::Spawn(function, arguments) => {
            visit(Mention::Function(function));
            in_all(arguments, visit);
        }
        E::Load(place) => in_access(place, [], visit),
        E::LoadAcquire(place) => in_write(place, [], visit),
        E::Cas(place, pair) | E::WeakCas(place, pair) | E::Cmpxchg(place, pair) => in_write(place, &mut **pair, visit),
        E::Xchg(place, value) | E::FetchAdd(place, value) | E::StoreRelease(place, value) => {
            in_write(place, [&mut **value], visit);
        }
        E::RefersTo(place, value) => in_access(place, [&mut **value], visit),
    }
}
