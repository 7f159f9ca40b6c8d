//! A program as the Java class `Main`: its types, globals, functions and statements.
//!
//! Java evaluates operands in the language's order. A `str` is a `String` with one character for each byte.

mod expressions;
mod helpers;

use std::collections::{BTreeMap, HashSet};

use tollgate_lang::tree::{Function, GlobalId, LocalId, Mode, Program, Stmt, StmtKind, Struct, Type};

use self::expressions::{operator, quoted};
use super::survey::{Survey, has_weak_fields, initial_values, written_functions};

/// The source of the class that `Main` extends.
pub const SUPPORT: &str = include_str!("Support.java");

/// What a `for` counts in.
#[derive(Clone, Copy, PartialEq)]
pub enum Counters {
    /// HotSpot optimises these loops best. A bound that does not fit ends the program.
    Int,
    Long,
}

/// The text of `Main.java`. Its command line is how many times to call `main`, and then the arguments.
pub fn translate(program: &Program, counters: Counters) -> String {
    let changed = Survey::of(program).changed_globals;
    let constants = initial_values(program).into_iter().map(|(id, _)| id).filter(|id| !changed.contains(id)).collect();
    let mut java = Java {
        program,
        counters,
        constants,
        pins_locals: has_weak_fields(program),
        int_locals: HashSet::new(),
        helpers: BTreeMap::new(),
        text: String::new(),
        depth: 0,
    };
    java.line("import java.lang.invoke.*;\nimport java.lang.ref.*;\n");
    java.braces("final class Main extends Support", Java::members);
    java.text
}

struct Java<'a> {
    program: &'a Program,
    counters: Counters,
    /// The globals that can be `final`, for HotSpot to fold.
    constants: HashSet<GlobalId>,
    /// Whether locals must outlast their last use, which a weak field could otherwise see optimised away.
    pins_locals: bool,
    /// The counters of the current function that are `int`s.
    int_locals: HashSet<LocalId>,
    /// The members that expressions have asked for, by name.
    helpers: BTreeMap<String, String>,
    text: String,
    depth: usize,
}

fn local(id: LocalId) -> String {
    format!("v{}", id.as_u32())
}

fn modifier(mode: Mode) -> &'static str {
    if mode == Mode::Volatile { "volatile " } else { "" }
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

impl Java<'_> {
    fn line(&mut self, text: impl AsRef<str>) {
        self.text.extend([&"    ".repeat(self.depth), text.as_ref(), "\n"]);
    }

    fn braces(&mut self, head: impl AsRef<str>, inside: impl FnOnce(&mut Self)) {
        self.line(format!("{} {{", head.as_ref()));
        self.depth += 1;
        inside(self);
        self.depth -= 1;
        self.line("}");
    }

    fn type_name(&self, ty: Type) -> String {
        match ty {
            Type::Void => "void".into(),
            Type::I64 => "long".into(),
            Type::F64 => "double".into(),
            Type::Bool => "boolean".into(),
            Type::I32 => "int".into(),
            Type::U8 => "byte".into(),
            Type::Str => "String".into(),
            Type::Struct(id) => format!("S_{}", self.program.structs[id].name),
            Type::Array(id) => self.type_name(self.program.arrays[id]) + "[]",
        }
    }

    fn members(&mut self) {
        let program = self.program;
        // HotSpot interns a literal when it is first used, and the language does so at the start.
        self.line(format!("static final String[] LITERALS = {{{}}};", list(program.literals.values().map(quoted))));
        program.structs.values().for_each(|item| self.class(item));
        self.globals();
        program.functions.values().take(written_functions(program)).for_each(|function| self.function(function));
        let arguments = list((0..program.functions[program.main].arity).map(|index| format!("arguments[{index}]")));
        self.line(format!("void callMain(long[] arguments) {{ fn_main({arguments}); }}"));
        self.line("void initialise() { new Start(); }");
        self.line("public static void main(String[] words) { new Main().start(words); }");
        std::mem::take(&mut self.helpers).into_values().for_each(|helper| self.line(helper));
    }

    fn class(&mut self, item: &Struct) {
        self.braces(format!("static final class S_{} implements Cloneable", item.name), |this| {
            for field in item.fields.iter().map(|&id| &this.program.fields[id]) {
                let ty = this.type_name(field.ty);
                let ty = if field.mode == Mode::Weak { format!("WeakReference<{ty}>") } else { ty };
                this.line(format!("{}{ty} f_{};", modifier(field.mode), field.name));
            }
            this.braces(format!("S_{} twin()", item.name), |this| {
                this.line(format!("try {{ return (S_{}) clone(); }}", item.name));
                this.line("catch (CloneNotSupportedException error) { throw new AssertionError(error); }");
            });
        });
    }

    /// A `final` field reads as zero until its class's initialiser has set it, just as a global does.
    fn globals(&mut self) {
        let (constants, variables): (Vec<_>, Vec<_>) =
            self.program.globals.iter().partition(|(id, _)| self.constants.contains(id));
        for (_, global) in variables {
            self.line(format!("static {}{} g_{};", modifier(global.mode), self.type_name(global.ty), global.name));
        }
        self.braces("static final class Start", |this| {
            for (_, global) in constants {
                this.line(format!("static final {} g_{};", this.type_name(global.ty), global.name));
            }
            this.braces("static", |this| {
                for (id, value) in initial_values(this.program) {
                    let value = this.expr(value);
                    this.line(format!("g_{} = {value};", this.program.globals[id].name));
                }
            });
        });
    }

    fn parameters(&self, function: &Function) -> String {
        list(function.parameters().map(|(id, ty)| format!("{} {}", self.type_name(ty), local(id))))
    }

    fn function(&mut self, function: &Function) {
        self.int_locals.clear();
        let (result, parameters) = (self.type_name(function.result), self.parameters(function));
        self.braces(format!("static {result} fn_{}({parameters})", function.name), |this| {
            if this.pins_locals {
                this.pinned_body(function);
            } else {
                this.block(&function.body);
            }
            if function.result != Type::Void {
                this.line("throw new AssertionError();");
            }
        });
    }

    fn pinned_body(&mut self, function: &Function) {
        let references = || function.locals.iter().filter(|(_, ty)| ty.is_reference());
        for (id, &ty) in references().filter(|(id, _)| id.as_u32() as usize >= function.arity) {
            self.line(format!("{} {} = null;", self.type_name(ty), local(id)));
        }
        self.braces("try", |this| this.block(&function.body));
        self.braces("finally", |this| {
            references().for_each(|(id, _)| this.line(format!("Reference.reachabilityFence({});", local(id))));
        });
    }

    fn block(&mut self, block: &[Stmt]) {
        block.iter().for_each(|statement| self.statement(statement));
    }

    /// javac refuses unreachable code, but not after an `if`, whose constant condition it then folds. So every jump is
    /// in one.
    fn statement(&mut self, statement: &Stmt) {
        let line = match &statement.kind {
            StmtKind::Let(id, value) if !(self.pins_locals && value.ty.is_reference()) => {
                format!("{} {} = {};", self.type_name(value.ty), local(*id), self.expr(value))
            }
            StmtKind::Let(id, value) | StmtKind::Assign(id, value) => format!("{} = {};", local(*id), self.expr(value)),
            StmtKind::Store(place, value) => {
                let value = self.expr(value);
                format!("{} = {};", self.place(place), self.stored(&value, place.ty, place.mode))
            }
            StmtKind::Update(place, how, value) => {
                format!("{} {}= {};", self.place(place), operator(*how), self.expr(value))
            }
            StmtKind::If(arms, otherwise) => {
                for (index, arm) in arms.iter().enumerate() {
                    let head = format!("{}if ({})", if index == 0 { "" } else { "else " }, self.expr(&arm.condition));
                    self.braces(head, |this| this.block(&arm.body));
                }
                if !otherwise.is_empty() {
                    self.braces("else", |this| this.block(otherwise));
                }
                return;
            }
            StmtKind::While(arm) => {
                let test = format!("if (!{}) break;", self.expr(&arm.condition));
                return self.braces("for (;;)", |this| {
                    this.line(test);
                    this.block(&arm.body);
                });
            }
            StmtKind::For { variable, low, high, body } => {
                let (i, low, high) = (local(*variable), self.expr(low), self.expr(high));
                let bounds = if self.counters == Counters::Int {
                    self.int_locals.insert(*variable);
                    format!("int {i} = Math.toIntExact({low}), {i}end = Math.toIntExact({high})")
                } else {
                    format!("long {i} = {low}, {i}end = {high}")
                };
                return self.braces(format!("for ({bounds}; {i} < {i}end; {i}++)"), |this| this.block(body));
            }
            StmtKind::Break => "if (true) break;".into(),
            StmtKind::Continue => "if (true) continue;".into(),
            StmtKind::Return(None) => "if (true) return;".into(),
            StmtKind::Return(Some(value)) => format!("if (true) return {};", self.expr(value)),
            StmtKind::Expr(expr) if expr.ty == Type::Void => format!("{};", self.expr(expr)),
            StmtKind::Expr(expr) => format!("{{ var unused = {}; }}", self.expr(expr)),
        };
        self.line(line);
    }
}
