//! Structs, globals and functions: first their names, then their types, then their code.

use cranelift_entity::{EntityRef, PrimaryMap};
use rustc_hash::{FxHashMap, FxHashSet};

use super::archived::{self, Reach};
use super::{Body, built_ins};
use crate::error::{Result, refuse, require};
use crate::source::{Pos, Source};
use crate::syntax::ast::{self, ItemKind};
use crate::tree::{
    ArrayId, Field, FieldId, Function, FunctionId, Global, GlobalId, LiteralId, Mode, Place, PlaceKind, Program, Stmt,
    StmtKind, Struct, StructId, Type,
};

/// What a top-level name stands for.
#[derive(Clone, Copy)]
pub enum Item {
    Struct(StructId),
    Global(GlobalId),
    Function(FunctionId),
}

/// The program so far, and the tables that find things in it.
pub struct Items<'a> {
    pub program: Program,
    pub names: FxHashMap<&'a str, Item>,
    pub fields: FxHashMap<(StructId, &'a str), FieldId>,
    arrays: FxHashMap<Type, ArrayId>,
    literals: FxHashMap<&'a str, LiteralId>,
}

pub fn check<'a>(written: &'a [ast::Item<'a>], source: &Source) -> Result<Program> {
    let (structs, fields, arrays, globals, functions, literals) = Default::default();
    let main = FunctionId::new(0);
    let program = Program {
        source: source.clone(),
        structs,
        fields,
        arrays,
        globals,
        functions,
        literals,
        main,
        observes_reachability: false,
    };
    let (names, fields, arrays, literals) = Default::default();
    let mut items = Items { program, names, fields, arrays, literals };
    written.iter().try_for_each(|item| items.name(item))?;
    written.iter().try_for_each(|item| items.declare(item))?;
    let mut reaches: PrimaryMap<_, _> = items.program.functions.keys().map(|_| Reach::default()).collect();
    written.iter().try_for_each(|item| items.define(item, &mut reaches))?;
    archived::check(&items.program, &reaches)?;

    let Some(&Item::Function(id)) = items.names.get("main") else { refuse!(Pos(0), "there is no function `main`") };
    let main = &items.program.functions[id];
    require!(main.result == Type::Void, main.pos, "`main` must not have a result");
    require!(main.parameters().all(|(_, ty)| ty == Type::I64), main.pos, "the parameters of `main` must be i64");
    items.program.observes_reachability |=
        items.program.fields.values().any(|field| field.mode == crate::tree::Mode::Weak);
    super::settled::mark(&mut items.program);
    Ok(Program { main: id, ..items.program })
}

impl<'a> Items<'a> {
    /// Gives an item its id. Its types may name later items, so they wait for [`Self::declare`].
    fn name(&mut self, item: &ast::Item<'a>) -> Result<()> {
        let (text, pos) = (item.name.text, item.pos);
        require!(!built_ins::NAMES.contains(&text), pos, "`{text}` is the name of a built-in");
        let (program, name) = (&mut self.program, text.to_owned());
        let id = match item.kind {
            ItemKind::Struct(_) => Item::Struct(program.structs.push(Struct { name, fields: Vec::new() })),
            ItemKind::Global { mode, archived, .. } => {
                let global = Global { name, pos, ty: Type::Void, mode, archived, settled: false, initialiser: None };
                Item::Global(program.globals.push(global))
            }
            ItemKind::Function { .. } => Item::Function(program.functions.push(empty_function(item))),
        };
        require!(self.names.insert(text, id).is_none(), pos, "`{text}` is already defined");
        Ok(())
    }

    fn declare(&mut self, item: &ast::Item<'a>) -> Result<()> {
        match (&item.kind, self.names[item.name.text]) {
            (ItemKind::Struct(fields), Item::Struct(owner)) => {
                for ast::Typed { name, ty, mode } in fields {
                    let ty = self.stored_type(ty)?;
                    require!(*mode != Mode::Weak || ty.is_reference(), name.pos, "a weak field must hold a reference");
                    let id = self.program.fields.push(Field { name: name.text.to_owned(), owner, ty, mode: *mode });
                    let fresh = self.fields.insert((owner, name.text), id).is_none();
                    require!(fresh, name.pos, "there is already a field `{}`", name.text);
                    self.program.structs[owner].fields.push(id);
                }
            }
            (ItemKind::Global { ty, .. }, Item::Global(id)) => self.program.globals[id].ty = self.value_type(ty)?,
            (ItemKind::Function { parameters, result, .. }, Item::Function(id)) => {
                let mut seen = FxHashSet::default();
                for ast::Typed { name, ty, .. } in parameters {
                    require!(seen.insert(name.text), name.pos, "there is already a parameter `{}`", name.text);
                    let ty = self.value_type(ty)?;
                    self.program.functions[id].locals.push(ty);
                }
                self.program.functions[id].arity = parameters.len();
                if let Some(result) = result {
                    self.program.functions[id].result = self.value_type(result)?;
                }
            }
            _ => unreachable!("each name belongs to one item"),
        }
        Ok(())
    }

    fn define(&mut self, item: &'a ast::Item<'a>, reaches: &mut PrimaryMap<FunctionId, Reach<'a>>) -> Result<()> {
        let (name, pos) = (item.name.text, item.pos);
        match (&item.kind, self.names[name]) {
            (ItemKind::Global { value: Some(value), .. }, Item::Global(id)) => {
                let Global { ty, mode, .. } = self.program.globals[id];
                let mut checker = Body::new(self, Type::Void);
                let value = checker.expect(value, ty)?;
                reaches.push(checker.reach);
                let kind = StmtKind::Store(Box::new(Place { pos, ty, mode, kind: PlaceKind::Global(id) }), value);
                let initialiser = Function { body: Box::new([Stmt { pos, kind }]), ..empty_function(item) };
                self.program.globals[id].initialiser = Some(self.program.functions.push(initialiser));
            }
            (ItemKind::Function { parameters, body, .. }, Item::Function(id)) => {
                let (types, result) = (self.parameter_types(id), self.program.functions[id].result);
                let mut checker = Body::new(self, result);
                for (parameter, ty) in parameters.iter().zip(types) {
                    checker.declare(parameter.name.text, ty, true);
                }
                let (body, returns) = checker.block(body)?;
                require!(returns || result == Type::Void, pos, "`{name}` can reach its end without a result");
                let Body { locals, reach, .. } = checker;
                reaches[id] = reach;
                self.program.functions[id].locals = locals;
                self.program.functions[id].body = body;
            }
            _ => {}
        }
        Ok(())
    }

    pub fn parameter_types(&self, function: FunctionId) -> Vec<Type> {
        self.program.functions[function].parameters().map(|(_, ty)| ty).collect()
    }

    pub fn find_struct(&self, name: &str, pos: Pos) -> Result<StructId> {
        let Some(&Item::Struct(id)) = self.names.get(name) else { refuse!(pos, "there is no struct `{name}`") };
        Ok(id)
    }

    /// The type of a field or an element.
    pub fn stored_type(&mut self, ty: &ast::Type<'a>) -> Result<Type> {
        let base = match ty.primitive {
            Some(primitive) => primitive,
            None => Type::Struct(self.find_struct(ty.base.text, ty.base.pos)?),
        };
        Ok((0..ty.rank).fold(base, |element, _| Type::Array(self.array_of(element))))
    }

    /// The type of a variable or a result.
    pub fn value_type(&mut self, written: &ast::Type<'a>) -> Result<Type> {
        let (ty, base) = (self.stored_type(written)?, written.base);
        require!(ty == ty.widened(), base.pos, "{} is for fields and array elements only", base.text);
        Ok(ty)
    }

    pub fn array_of(&mut self, element: Type) -> ArrayId {
        *self.arrays.entry(element).or_insert_with(|| self.program.arrays.push(element))
    }

    pub fn literal(&mut self, text: &'a str) -> LiteralId {
        *self.literals.entry(text).or_insert_with(|| self.program.literals.push(text.to_owned()))
    }
}

fn empty_function(item: &ast::Item<'_>) -> Function {
    let (name, locals) = (item.name.text.to_owned(), PrimaryMap::new());
    Function { name, pos: item.pos, arity: 0, locals, result: Type::Void, body: Box::default() }
}
