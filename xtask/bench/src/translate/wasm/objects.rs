//! Places and objects in WebAssembly. There is one thread, so atomic operations are made of plain ones.

use tollgate_lang::tree::{Comparison, Expr, FieldId, Place, PlaceKind, StructId, Type};

use super::expressions::relation;
use super::{Local, Wasm, heap_type, is_packed, zero};

fn getter(ty: Type) -> &'static str {
    if is_packed(ty) { "get_u" } else { "get" }
}

/// What makes a value fit a place of this type.
fn narrowing(ty: Type) -> &'static str {
    if ty == ty.widened() { "" } else { "i32.wrap_i64 " }
}

impl Wasm<'_> {
    /// Pushes what an access to the place takes, and gives its types.
    fn operands(&mut self, place: &Place) -> Vec<Type> {
        match &place.kind {
            PlaceKind::Global(_) | PlaceKind::Loading(_) => vec![],
            PlaceKind::Field(object, _) => {
                self.expr(object);
                vec![object.ty]
            }
            PlaceKind::Element(array, index) => {
                self.apply([array, index], "i32.wrap_i64");
                vec![array.ty, Type::I32]
            }
        }
    }

    /// Evaluates the operands of a place once, for several accesses.
    pub(super) fn find(&mut self, place: &Place) -> Vec<Local> {
        let mut locals: Vec<_> = self.operands(place).into_iter().rev().map(|ty| self.keep(ty)).collect();
        locals.reverse();
        locals
    }

    fn field(&self, verb: &str, id: FieldId) -> String {
        let field = &self.program.fields[id];
        format!("struct.{verb} {} ${}", heap_type(Type::Struct(field.owner)), field.name)
    }

    fn access(&self, verb: &str, place: &Place) -> String {
        match &place.kind {
            PlaceKind::Global(id) | PlaceKind::Loading(id) => {
                format!("global.{} $g.{}", verb.trim_end_matches("_u"), self.program.globals[*id].name)
            }
            PlaceKind::Field(_, id) => self.field(verb, *id),
            PlaceKind::Element(array, _) => format!("array.{verb} {}", heap_type(array.ty)),
        }
    }

    /// Reads the place whose operands are on the stack.
    pub(super) fn get(&mut self, place: &Place) {
        let widening = match place.ty {
            Type::I32 => " i64.extend_i32_s",
            Type::U8 => " i64.extend_i32_u",
            _ => "",
        };
        self.emit(self.access(getter(place.ty), place) + widening);
    }

    /// Writes the place whose operands and new value are on the stack.
    pub(super) fn set(&mut self, place: &Place) {
        self.emit(format!("{}{}", narrowing(place.ty), self.access("set", place)));
    }

    pub(super) fn load(&mut self, place: &Place) {
        self.operands(place);
        self.get(place);
    }

    pub(super) fn assign(&mut self, place: &Place, value: &Expr) {
        self.operands(place);
        self.expr(value);
        self.set(place);
    }

    fn read(&mut self, place: &Place, operands: &[Local]) -> Local {
        self.recall(operands);
        self.get(place);
        self.keep(place.ty)
    }

    /// Gives the old value, and whether it was replaced.
    pub(super) fn compare_exchange(&mut self, place: &Place, pair: &[Expr; 2]) -> (Local, Local) {
        let operands = self.find(place);
        let [expected, new] = pair.each_ref().map(|value| self.evaluate(value));
        let old = self.read(place, &operands);
        self.recall(&[old, expected]);
        self.emit(relation(Comparison::Equal, place.ty));
        let replaced = self.keep(Type::Bool);
        self.emit(format!("local.get {replaced} if"));
        self.recall(&[&operands[..], &[new]].concat());
        self.set(place);
        self.emit("end");
        (old, replaced)
    }

    pub(super) fn exchange(&mut self, place: &Place, value: &Expr, adds: bool) {
        let (operands, value) = (self.find(place), self.evaluate(value));
        let old = self.read(place, &operands);
        self.recall(&[&[old], &operands[..], &[value]].concat());
        if adds {
            self.emit(format!("local.get {old} i64.add"));
        }
        self.set(place);
    }

    pub(super) fn new_struct(&mut self, id: StructId, named: &[(FieldId, Expr)]) {
        let values: Vec<_> = named.iter().map(|(field, value)| (*field, self.evaluate(value))).collect();
        for &field in &self.program.structs[id].fields {
            let ty = self.program.fields[field].ty;
            match values.iter().find(|&&(named, _)| named == field) {
                Some((_, value)) => self.emit(format!("local.get {value} {}", narrowing(ty))),
                None => self.emit(zero(ty)),
            }
        }
        self.emit(format!("struct.new {}", heap_type(Type::Struct(id))));
    }

    pub(super) fn copy(&mut self, operands: &[Expr; 5]) {
        let [source, from, target, to, count] = operands.each_ref().map(|operand| self.evaluate(operand));
        self.emit(format!("local.get {target} local.get {to} i32.wrap_i64"));
        self.emit(format!("local.get {source} local.get {from} i32.wrap_i64"));
        self.emit(format!("local.get {count} i32.wrap_i64 array.copy {0} {0}", heap_type(operands[0].ty)));
    }

    pub(super) fn duplicate(&mut self, original: &Expr) {
        let (ty, name, original) = (original.ty, heap_type(original.ty), self.evaluate(original));
        if let Type::Struct(id) = ty {
            for &field in &self.program.structs[id].fields {
                self.emit(format!("local.get {original} {}", self.field(getter(self.program.fields[field].ty), field)));
            }
            return self.emit(format!("struct.new {name}"));
        }
        self.emit(format!("local.get {original} array.len array.new_default {name}"));
        let copy = self.keep(ty);
        self.emit(format!("local.get {copy} i32.const 0 local.get {original} i32.const 0"));
        self.emit(format!("local.get {original} array.len array.copy {name} {name} local.get {copy}"));
    }
}
