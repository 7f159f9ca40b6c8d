//! A program as a WebAssembly GC module in text form: its types, globals, functions and statements.
//!
//! Every type is final, so nothing is ever cast.

mod expressions;
mod objects;

use std::collections::HashMap;

use tollgate_lang::tree::{Arm, Expr, ExprKind, Function, GlobalId, PlaceKind, Program, Stmt, StmtKind, Type};

use super::records::Tag;
use super::survey::{Survey, has_weak_fields, initial_values, written_functions};

/// The function to invoke. It takes how many times to call `main`, and then the arguments.
pub const ENTRY: &str = "run";

/// The module's text, or `None` if the program has threads or weak fields, which WebAssembly GC lacks.
pub fn translate(program: &Program) -> Option<String> {
    let survey = Survey::of(program);
    if survey.spawns || has_weak_fields(program) {
        return None;
    }
    let constants = constants(program, &survey);
    let mut wasm = Wasm { program, constants, module: String::new(), code: String::new(), locals: Vec::new() };
    wasm.types(&survey);
    wasm.globals();
    program.functions.values().take(written_functions(program)).for_each(|function| wasm.function(function));
    wasm.entry();
    Some(format!("(module\n{}\n{})\n", include_str!("support.wat"), wasm.module))
}

/// The globals that can stand for their initial values: plain arithmetic, which nothing changes or reads too early.
fn constants<'a>(program: &'a Program, whole: &Survey) -> HashMap<GlobalId, &'a Expr> {
    fn is_plain(expr: &Expr, constants: &HashMap<GlobalId, &Expr>) -> bool {
        match &expr.kind {
            ExprKind::Int(_) | ExprKind::Float(_) | ExprKind::Bool(_) => true,
            ExprKind::Negate(operand) | ExprKind::ToFloat(operand) => is_plain(operand, constants),
            ExprKind::Arithmetic(first, rest) => {
                is_plain(first, constants) && rest.iter().all(|step| is_plain(&step.operand, constants))
            }
            ExprKind::Load(place) => matches!(&place.kind, PlaceKind::Global(id) if constants.contains_key(id)),
            _ => false,
        }
    }
    let (mut constants, mut so_far) = (HashMap::new(), Survey::default());
    for (id, value) in initial_values(program) {
        let may_have_been_read = so_far.calls || so_far.read_globals.contains(&id);
        if !may_have_been_read && !whole.changed_globals.contains(&id) && is_plain(value, &constants) {
            constants.insert(id, value);
        }
        so_far.expr(value);
    }
    constants
}

/// A local of the function that is being written. The program's own come first.
type Local = usize;

struct Wasm<'a> {
    program: &'a Program,
    constants: HashMap<GlobalId, &'a Expr>,
    /// The finished items.
    module: String,
    /// The instructions and locals of the function that is being written.
    code: String,
    locals: Vec<Type>,
}

fn heap_type(ty: Type) -> String {
    match ty {
        Type::Struct(id) => format!("$struct{}", id.as_u32()),
        Type::Array(id) => format!("$array{}", id.as_u32()),
        _ => "$str".into(),
    }
}

fn value_type(ty: Type) -> String {
    match ty {
        _ if ty.is_reference() => format!("(ref null {})", heap_type(ty)),
        Type::I64 => "i64".into(),
        Type::F64 => "f64".into(),
        _ => "i32".into(),
    }
}

fn is_packed(ty: Type) -> bool {
    matches!(ty, Type::U8 | Type::Bool)
}

fn storage_type(ty: Type) -> String {
    if is_packed(ty) { "i8".into() } else { value_type(ty) }
}

fn zero(ty: Type) -> String {
    if ty.is_reference() { format!("ref.null {}", heap_type(ty)) } else { format!("{}.const 0", value_type(ty)) }
}

impl Wasm<'_> {
    fn item(&mut self, text: impl AsRef<str>) {
        self.module.extend([text.as_ref(), "\n"]);
    }

    fn emit(&mut self, instructions: impl AsRef<str>) {
        self.code.extend(["  ", instructions.as_ref(), "\n"]);
    }

    /// Takes the top of the stack into a new local.
    fn keep(&mut self, ty: Type) -> Local {
        self.locals.push(ty);
        self.emit(format!("local.set {}", self.locals.len() - 1));
        self.locals.len() - 1
    }

    fn evaluate(&mut self, expr: &Expr) -> Local {
        self.expr(expr);
        self.keep(expr.ty)
    }

    fn recall(&mut self, locals: &[Local]) {
        locals.iter().for_each(|local| self.emit(format!("local.get {local}")));
    }

    fn types(&mut self, survey: &Survey) {
        let program = self.program;
        self.item("(rec");
        for (id, item) in &program.structs {
            let fields = item.fields.iter().map(|&id| {
                let ty = storage_type(program.fields[id].ty);
                let ty = if survey.changed_fields.contains(&id) { format!("(mut {ty})") } else { ty };
                format!(" (field ${} {ty})", program.fields[id].name)
            });
            self.item(format!("  (type {} (struct{}))", heap_type(Type::Struct(id)), fields.collect::<String>()));
        }
        for (id, &element) in &program.arrays {
            self.item(format!("  (type {} (array (mut {})))", heap_type(Type::Array(id)), storage_type(element)));
        }
        self.item(")");
    }

    fn globals(&mut self) {
        for global in self.program.globals.values() {
            self.item(format!("(global $g.{} (mut {}) {})", global.name, value_type(global.ty), zero(global.ty)));
        }
        for (index, text) in self.program.literals.values().enumerate() {
            let escaped: String = text.bytes().map(|byte| format!("\\{byte:02x}")).collect();
            self.item(format!("(data $text{index} \"{escaped}\")"));
            self.item(format!("(global $literal{index} (mut (ref null $str)) ref.null $str)"));
        }
    }

    /// Makes a function of the code so far, whose first `arity` locals are its parameters.
    fn finish(&mut self, name: &str, arity: usize, result: Type) {
        let declare = |keyword: &str, types: &[Type]| -> String {
            types.iter().filter(|&&ty| ty != Type::Void).map(|&ty| format!(" ({keyword} {})", value_type(ty))).collect()
        };
        let (parameters, locals) = self.locals.split_at(arity);
        let head = [declare("param", parameters), declare("result", &[result]), declare("local", locals)].concat();
        let code = std::mem::take(&mut self.code);
        self.item(format!("(func {name}{head}\n{code})"));
    }

    fn function(&mut self, function: &Function) {
        self.locals = function.locals.values().copied().collect();
        self.block(&function.body);
        if function.result != Type::Void {
            self.emit("unreachable");
        }
        self.finish(&format!("$fn.{}", function.name), function.arity, function.result);
    }

    fn entry(&mut self) {
        let program = self.program;
        let arity = 1 + program.functions[program.main].arity;
        self.locals = vec![Type::I64; arity];
        for (index, text) in program.literals.values().enumerate() {
            self.emit(format!("i32.const 0 i32.const {} array.new_data $bytes $text{index}", text.len()));
            self.emit(format!("struct.new $str call $intern global.set $literal{index}"));
        }
        for (id, value) in initial_values(program) {
            self.expr(value);
            self.emit(format!("global.set $g.{}", program.globals[id].name));
        }
        self.emit("loop call $now");
        let began = self.keep(Type::I64);
        self.recall(&Vec::from_iter(1..arity));
        self.emit(format!("call $fn.main call $now local.get {began} i64.sub"));
        self.record(Tag::Call);
        self.emit("local.get 0 i64.const 1 i64.sub local.tee 0 i64.const 0 i64.gt_s br_if 0 end call $write_records");
        self.finish(&format!("(export \"{ENTRY}\")"), arity, Type::Void);
    }

    fn block(&mut self, block: &[Stmt]) {
        block.iter().for_each(|statement| self.statement(statement));
    }

    /// Cranelift does not rotate loops, so this one has its test at the bottom already.
    fn repeat(&mut self, test: impl Fn(&mut Self), body: &[Stmt], step: &str) {
        test(self);
        self.emit("if $break loop $again block $continue");
        self.block(body);
        self.emit(format!("end {step}"));
        test(self);
        self.emit("br_if $again end end");
    }

    fn statement(&mut self, statement: &Stmt) {
        match &statement.kind {
            StmtKind::Let(id, value) | StmtKind::Assign(id, value) => {
                self.expr(value);
                self.emit(format!("local.set {}", id.as_u32()));
            }
            StmtKind::Store(place, value) => self.assign(place, value),
            StmtKind::Update(place, operator, value) => {
                let operands = self.find(place);
                self.recall(&operands);
                self.recall(&operands);
                self.get(place);
                self.operate(*operator, value);
                self.set(place);
            }
            StmtKind::If(arms, otherwise) => {
                for Arm { condition, body } in arms {
                    self.expr(condition);
                    self.emit("if");
                    self.block(body);
                    self.emit("else");
                }
                self.block(otherwise);
                self.emit("end ".repeat(arms.len()));
            }
            StmtKind::While(arm) => self.repeat(|this| this.expr(&arm.condition), &arm.body, ""),
            StmtKind::For { variable, low, high, body } => {
                let i = variable.as_u32();
                self.expr(low);
                self.emit(format!("local.set {i}"));
                let test = format!("local.get {i} local.get {} i64.lt_s", self.evaluate(high));
                let step = format!("local.get {i} i64.const 1 i64.add local.set {i}");
                self.repeat(|this| this.emit(&test), body, &step);
            }
            StmtKind::Break => self.emit("br $break"),
            StmtKind::Continue => self.emit("br $continue"),
            StmtKind::Return(value) => self.apply(value, "return"),
            StmtKind::Expr(expr) => self.apply([expr], if expr.ty == Type::Void { "" } else { "drop" }),
        }
    }
}

#[cfg(test)]
mod tests {
    use tollgate_lang::{Source, check};

    use super::*;
    use crate::samples::Sample;

    #[test]
    fn samples_translate_to_valid_modules_unless_they_have_threads_or_weak_fields() {
        for sample in Sample::folders(&["bench", "micro", "language", "traps", "hazards", "archive"]).unwrap() {
            let program = sample.check().unwrap();
            let Some(text) = translate(&program) else {
                assert!(program.source.text().contains("spawn ") || has_weak_fields(&program), "{}", sample.name);
                continue;
            };
            let binary = wat::parse_str(text).unwrap_or_else(|error| panic!("{}: {error}", sample.name));
            wasmparser::validate(&binary).unwrap_or_else(|error| panic!("{}: {error}", sample.name));
        }
    }

    #[test]
    fn a_global_is_folded_only_if_it_always_has_its_initial_value() {
        let text = "global a: i64 = 1; global b: i64 = -a * 2 + c; global c: i64 = 3; global d: i64 = 4;
                    global e: i64 = a << 2; global f: i64 = peek(); global g: i64 = 7; archived global h: i64 = 8;
                    fn peek() -> i64 { return g; }
                    fn main() { while true { print(xchg(d, 0)); } }";
        let program = check(Source::new("test", text).unwrap()).unwrap();
        let folded = constants(&program, &Survey::of(&program));
        let names = program.globals.iter().filter(|(id, _)| folded.contains_key(id)).map(|(_, global)| &*global.name);
        assert_eq!(names.collect::<String>(), "aeh");
    }
}
