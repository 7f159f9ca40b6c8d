//! Which operations of the language the generated programs have really run.

use std::collections::{BTreeSet, HashSet};
use std::fmt::Debug;

use tollgate_lang::tree::{Expr, ExprKind, Place, PlaceKind, Program, Stmt, StmtKind, Type};

/// What the traced copy of a program prints before a line number.
const MARK: &str = "reached";

/// A copy of `source` that prints the number of each line of a generated function as it comes to it.
pub fn traced(source: &str) -> String {
    let trace = |(index, line): (usize, &str)| match line.starts_with(' ') && !line.trim_start().starts_with('}') {
        true => format!("print(\"{MARK}\", {}); {line}\n", index + 1),
        false => format!("{line}\n"),
    };
    // An archived initialiser may not print. The globals are written in the order in which they start either way.
    source.replace("archived ", "").lines().enumerate().map(trace).collect()
}

/// The names of operations that have run.
#[derive(Default)]
pub struct Operations(BTreeSet<String>);

impl Operations {
    /// Adds what `program` is certain to have run, given the output of its [`traced`] copy.
    pub fn add(&mut self, program: &Program, trace: &str) {
        let lines = trace.lines().filter_map(|line| line.strip_prefix(MARK)?.trim().parse().ok()).collect();
        let mut walk = Walk { program, lines, seen: &mut self.0 };
        program.functions.values().for_each(|function| walk.block(&function.body, 0));
    }

    /// The operations of the language that have not run.
    pub fn missing(&self) -> Vec<String> {
        let mut all = BTreeSet::new();
        let mut cross = |operations: &str, operands: &str| {
            for operation in operations.split_whitespace() {
                all.extend(operands.split(", ").map(|operand| format!("{operation} {operand}").trim_end().to_owned()));
            }
        };
        cross("Let Assign If While For Break Continue Return Int Float Bool Literal Null Local Not ToFloat ToInt", "");
        cross("And Or Call Spawn NewStruct Print Eprint ArrayLen StrLen Concat ToStr Byte StrEq Intern Join Gc", "");
        cross("Sqrt Now Assert", "");
        cross("Negate Add Subtract Multiply Divide Less LessOrEqual Greater GreaterOrEqual", "i64, f64");
        cross("Remainder ShiftLeft ShiftRight ShiftRightUnsigned And Xor Or", "i64");
        cross("Equal NotEqual", "i64, f64, bool, ref");
        cross("NewArray Copy Clone", "[i64], [i32], [u8], [f64], [bool], [ref]");
        cross("Clone", "ref");
        for place in ["Plain Field", "Volatile Field", "Plain Element"] {
            for ty in ["i64", "i32", "u8", "f64", "bool", "ref"] {
                cross("Load Store", &format!("{place} {ty}"));
            }
        }
        cross("Load Store", "Plain Global i64, Plain Global f64, Plain Global bool, Plain Global ref");
        cross("Load Store", "Volatile Global i64, Volatile Global ref");
        cross("Load Store RefersTo", "Weak Field ref");
        cross("Update FetchAdd", "Plain Global i64, Plain Field i64, Plain Element i64");
        cross("Update", "Plain Field f64, Plain Field u8, Plain Element i32, Volatile Field i64");
        let atomics = "Cas WeakCas Cmpxchg Xchg LoadAcquire StoreRelease";
        cross(atomics, "Plain Global i64, Plain Field i64, Plain Element i64");
        cross(atomics, "Plain Global ref, Plain Field ref, Plain Element ref");
        all.difference(&self.0).cloned().collect()
    }
}

struct Walk<'a> {
    program: &'a Program,
    lines: HashSet<u32>,
    seen: &'a mut BTreeSet<String>,
}

/// The name of an enum's variant.
fn variant(value: &impl Debug) -> String {
    format!("{value:?}").chars().take_while(char::is_ascii_alphabetic).collect()
}

impl Walk<'_> {
    /// Statements on the line `guarded` share it with the condition that guards them, so may not have run.
    fn block(&mut self, block: &[Stmt], guarded: u32) {
        for statement in block {
            let line = self.program.source.line_number(statement.pos);
            if line != guarded && self.lines.contains(&line) {
                self.statement(&statement.kind, line);
            }
        }
    }

    fn statement(&mut self, kind: &StmtKind, line: u32) {
        self.seen.insert(variant(kind));
        match kind {
            StmtKind::Let(_, value) | StmtKind::Assign(_, value) | StmtKind::Expr(value) => self.expr(value),
            StmtKind::Return(value) => self.each(value),
            StmtKind::Store(place, value) | StmtKind::Update(place, _, value) => self.access(kind, place, [value]),
            StmtKind::If(arms, otherwise) => {
                self.expr(&arms[0].condition);
                arms.iter().map(|arm| &arm.body).chain([otherwise]).for_each(|body| self.block(body, line));
            }
            StmtKind::While(arm) => {
                self.expr(&arm.condition);
                self.block(&arm.body, line);
            }
            StmtKind::For { low, high, body, .. } => {
                self.each([&**low, high]);
                self.block(body, line);
            }
            StmtKind::Break | StmtKind::Continue => {}
        }
    }

    fn each<'e>(&mut self, operands: impl IntoIterator<Item = &'e Expr>) {
        operands.into_iter().for_each(|operand| self.expr(operand));
    }

    fn expr(&mut self, Expr { kind, ty, .. }: &Expr) {
        use ExprKind::*;
        self.seen.insert(variant(kind));
        match kind {
            Int(_) | Float(_) | Bool(_) | Literal(_) | Null | Local(_) | Gc | Now => {}
            Not(x) | ToFloat(x) | ToInt(x) | ArrayLen(x) | StrLen(x) | ToStr(x) | Intern(x) | Join(x) | Sqrt(x)
            | Assert(x) => self.expr(x),
            Negate(x) | Clone(x) | NewArray(_, x) => self.typed(kind, *ty, [&**x]),
            Arithmetic(first, operations) => {
                self.expr(first);
                operations.iter().for_each(|operation| self.typed(&operation.operator, *ty, [&operation.operand]));
            }
            Compare(comparison, operands) => self.typed(comparison, operands[0].ty, &**operands),
            And(operands) | Or(operands) => self.expr(&operands[0]),
            Call(_, operands) | Spawn(_, operands) | Print(operands) | Eprint(operands) => self.each(operands),
            NewStruct(_, fields) => self.each(fields.iter().map(|(_, value)| value)),
            Copy(operands) => self.typed(kind, operands[0].ty, &**operands),
            Concat(operands) | Byte(operands) | StrEq(operands) => self.each(&**operands),
            Load(place) | LoadAcquire(place) => self.access(kind, place, []),
            Cas(place, values) | WeakCas(place, values) | Cmpxchg(place, values) => self.access(kind, place, &**values),
            Xchg(place, x) | FetchAdd(place, x) | StoreRelease(place, x) | RefersTo(place, x) => {
                self.access(kind, place, [&**x])
            }
        }
    }

    fn class(&self, ty: Type) -> String {
        if ty.is_reference() { "ref".into() } else { self.program.type_name(ty) }
    }

    fn typed<'e>(&mut self, operation: &impl Debug, ty: Type, operands: impl IntoIterator<Item = &'e Expr>) {
        let class = match ty {
            Type::Array(id) => format!("[{}]", self.class(self.program.arrays[id])),
            _ => self.class(ty),
        };
        self.seen.insert(format!("{} {class}", variant(operation)));
        self.each(operands);
    }

    fn access<'e>(&mut self, operation: &impl Debug, place: &Place, operands: impl IntoIterator<Item = &'e Expr>) {
        let (operation, kind) = (variant(operation), variant(&place.kind));
        self.seen.insert(format!("{operation} {:?} {kind} {}", place.mode, self.class(place.ty)));
        match &place.kind {
            PlaceKind::Global(_) | PlaceKind::Loading(_) => {}
            PlaceKind::Field(object, _) => self.expr(object),
            PlaceKind::Element(array, index) => self.each([array, index]),
        }
        self.each(operands);
    }
}
