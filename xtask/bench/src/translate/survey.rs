//! What a whole program does, as far as a translation can profit from knowing it.

use std::collections::HashSet;

use tollgate_lang::tree::{Expr, ExprKind, FieldId, GlobalId, Mode, Place, PlaceKind, Program, Stmt, StmtKind};

#[derive(Default)]
pub struct Survey {
    pub spawns: bool,
    pub calls: bool,
    pub read_globals: HashSet<GlobalId>,
    /// Those that an assignment or an atomic built-in names. Initial values do not count.
    pub changed_globals: HashSet<GlobalId>,
    pub changed_fields: HashSet<FieldId>,
}

/// The globals that have initial values, in the order in which they get them.
pub fn initial_values(program: &Program) -> Vec<(GlobalId, &Expr)> {
    let mut values: Vec<_> = (program.globals.iter())
        .filter_map(|(id, global)| match &*program.functions[global.initialiser?].body {
            [Stmt { kind: StmtKind::Store(_, value), .. }] => Some((id, value)),
            _ => unreachable!("an initialiser is one store"),
        })
        .collect();
    values.sort_by_key(|&(id, _)| !program.globals[id].archived);
    values
}

pub fn has_weak_fields(program: &Program) -> bool {
    program.fields.values().any(|field| field.mode == Mode::Weak)
}

/// How many functions were written as such. Initialisers follow them.
pub fn written_functions(program: &Program) -> usize {
    program.functions.len() - initial_values(program).len()
}

impl Survey {
    pub fn of(program: &Program) -> Self {
        let mut survey = Self::default();
        program.functions.values().take(written_functions(program)).for_each(|function| survey.block(&function.body));
        survey.all(initial_values(program).into_iter().map(|(_, value)| value));
        survey
    }

    fn block(&mut self, block: &[Stmt]) {
        for statement in block {
            match &statement.kind {
                StmtKind::Let(_, value) | StmtKind::Assign(_, value) | StmtKind::Expr(value) => self.expr(value),
                StmtKind::Store(place, value) | StmtKind::Update(place, _, value) => self.change(place, [value]),
                StmtKind::If(arms, otherwise) => {
                    for arm in arms {
                        self.expr(&arm.condition);
                        self.block(&arm.body);
                    }
                    self.block(otherwise);
                }
                StmtKind::While(arm) => {
                    self.expr(&arm.condition);
                    self.block(&arm.body);
                }
                StmtKind::For { low, high, body, .. } => {
                    self.all([&**low, &**high]);
                    self.block(body);
                }
                StmtKind::Return(value) => self.all(value),
                StmtKind::Break | StmtKind::Continue => {}
            }
        }
    }

    fn place(&mut self, place: &Place) {
        match &place.kind {
            PlaceKind::Global(id) | PlaceKind::Loading(id) => _ = self.read_globals.insert(*id),
            PlaceKind::Field(object, _) => self.expr(object),
            PlaceKind::Element(array, index) => self.all([array, index]),
        }
    }

    fn change<'a>(&mut self, place: &Place, values: impl IntoIterator<Item = &'a Expr>) {
        match place.kind {
            PlaceKind::Global(id) | PlaceKind::Loading(id) => _ = self.changed_globals.insert(id),
            PlaceKind::Field(_, id) => _ = self.changed_fields.insert(id),
            PlaceKind::Element(..) => {}
        }
        self.place(place);
        self.all(values);
    }

    fn all<'a>(&mut self, exprs: impl IntoIterator<Item = &'a Expr>) {
        exprs.into_iter().for_each(|expr| self.expr(expr));
    }

    pub fn expr(&mut self, expr: &Expr) {
        use ExprKind::*;
        self.spawns |= matches!(expr.kind, Spawn(..));
        self.calls |= matches!(expr.kind, Call(..) | Spawn(..));
        match &expr.kind {
            Int(_) | Float(_) | Bool(_) | Literal(_) | Null | Local(_) | Gc | Now => {}
            Load(place) => self.place(place),
            Negate(x) | Not(x) | ToFloat(x) | ToInt(x) | NewArray(_, x) | ArrayLen(x) | StrLen(x) => self.expr(x),
            Clone(x) | ToStr(x) | Intern(x) | Join(x) | Sqrt(x) | Assert(x) => self.expr(x),
            Arithmetic(first, rest) => {
                self.expr(first);
                self.all(rest.iter().map(|operation| &operation.operand));
            }
            Compare(_, pair) | Concat(pair) | Byte(pair) | StrEq(pair) => self.all(&**pair),
            And(all) | Or(all) | Call(_, all) | Spawn(_, all) | Print(all) | Eprint(all) => self.all(all),
            NewStruct(_, fields) => self.all(fields.iter().map(|(_, value)| value)),
            Copy(operands) => self.all(&**operands),
            Cas(place, pair) | WeakCas(place, pair) | Cmpxchg(place, pair) => self.change(place, &**pair),
            Xchg(place, x) | FetchAdd(place, x) | StoreRelease(place, x) => self.change(place, [&**x]),
            LoadAcquire(place) => self.change(place, []),
            RefersTo(place, x) => {
                self.place(place);
                self.expr(x);
            }
        }
    }
}
