//! The rules of expressions.

use rustc_hash::FxHashSet;

use super::Body;
use super::items::Item;
use crate::error::{Fault, Result, refuse, require};
use crate::source::Pos;
use crate::syntax::ast::{self, Link, Operator};
use crate::tree::{
    Arithmetic, Comparison, Expr, ExprKind, FieldId, FunctionId, Mode, Operation, Place, PlaceKind, Type,
};

/// An expression that lacks only its position.
pub(super) type Typed = (Type, ExprKind);

impl<'a> Body<'a, '_> {
    /// Checks an expression that must have the type `wanted`.
    pub(super) fn expect(&mut self, written: &'a ast::Expr<'a>, wanted: Type) -> Result<Expr> {
        let mut expr = self.value(written)?;
        let fits = fit(&mut expr, wanted);
        require!(fits, expr.pos, "expected {}, found {}", self.items.program.type_name(wanted), self.describe(&expr));
        Ok(expr)
    }

    /// Checks an expression that must have a value.
    pub(super) fn value(&mut self, written: &'a ast::Expr<'a>) -> Result<Expr> {
        let expr = self.expr(written)?;
        require!(expr.ty != Type::Void, expr.pos, "this call has no result");
        Ok(expr)
    }

    pub(super) fn expr(&mut self, written: &'a ast::Expr<'a>) -> Result<Expr> {
        let pos = written.pos;
        let (ty, kind) = match &written.kind {
            ast::ExprKind::Int(value) => (Type::I64, ExprKind::Int(*value)),
            ast::ExprKind::Float(value) => (Type::F64, ExprKind::Float(*value)),
            ast::ExprKind::Bool(value) => (Type::Bool, ExprKind::Bool(*value)),
            ast::ExprKind::String(text) => (Type::Str, ExprKind::Literal(self.items.literal(text))),
            ast::ExprKind::Null => (Type::Str, ExprKind::Null),
            ast::ExprKind::Name(name) => self.variable(pos, name)?,
            ast::ExprKind::Field(object, name) => {
                let object = self.value(object)?;
                let id = self.field(object.ty, name, pos)?;
                let field = &self.items.program.fields[id];
                load(Place { pos, ty: field.ty, mode: field.mode, kind: PlaceKind::Field(object, id) })
            }
            ast::ExprKind::Element(operands) => {
                let array = self.value(&operands[0])?;
                let Type::Array(id) = array.ty else { refuse!(pos, "{} cannot be indexed", self.describe(&array)) };
                let kind = PlaceKind::Element(array, self.expect(&operands[1], Type::I64)?);
                load(Place { pos, ty: self.items.program.arrays[id], mode: Mode::Plain, kind })
            }
            ast::ExprKind::Negate(operand) => {
                let operand = self.value(operand)?;
                require!(is_number(operand.ty), pos, "`-` does not apply to {}", self.describe(&operand));
                (operand.ty, ExprKind::Negate(Box::new(operand)))
            }
            ast::ExprKind::Not(operand) => {
                let operand = self.value(operand)?;
                require!(operand.ty == Type::Bool, pos, "`!` does not apply to {}", self.describe(&operand));
                (Type::Bool, ExprKind::Not(Box::new(operand)))
            }
            ast::ExprKind::Cast(operand, to) => return self.cast(pos, operand, to),
            ast::ExprKind::Chain(first, links) => self.chain(first, links)?,
            ast::ExprKind::Call(name, arguments) => match self.items.names.get(name) {
                Some(&Item::Function(id)) => {
                    self.reach.callees.push(id);
                    (
                        self.items.program.functions[id].result,
                        ExprKind::Call(id, self.passed(pos, name, id, arguments)?),
                    )
                }
                _ => self.built_in(pos, name, arguments)?,
            },
            ast::ExprKind::Spawn(name, arguments) => match self.items.names.get(name) {
                Some(&Item::Function(id)) if self.items.program.functions[id].result == Type::Void => {
                    self.reach.forbidden.get_or_insert(("spawn", pos));
                    (Type::I64, ExprKind::Spawn(id, self.passed(pos, name, id, arguments)?))
                }
                _ => refuse!(pos, "`spawn` needs one of the program's functions that has no result"),
            },
            ast::ExprKind::NewStruct(name, fields) => self.new_struct(pos, name, fields)?,
            ast::ExprKind::NewArray(element, length) => {
                let element = self.items.stored_type(element)?;
                let id = self.items.array_of(element);
                (Type::Array(id), ExprKind::NewArray(id, Box::new(self.expect(length, Type::I64)?)))
            }
        };
        Ok(Expr { pos, ty, kind })
    }

    /// The type of an expression, for a message.
    pub(super) fn describe(&self, expr: &Expr) -> String {
        if matches!(expr.kind, ExprKind::Null) { "null".to_owned() } else { self.items.program.type_name(expr.ty) }
    }

    fn variable(&mut self, pos: Pos, name: &'a str) -> Result<Typed> {
        if let Some(binding) = self.scope.get(name) {
            return Ok((self.locals[binding.local], ExprKind::Local(binding.local)));
        }
        let Some(&Item::Global(id)) = self.items.names.get(name) else { refuse!(pos, "there is no variable `{name}`") };
        let global = &self.items.program.globals[id];
        if !global.archived {
            self.reach.forbidden.get_or_insert((name, pos));
        }
        Ok(load(Place { pos, ty: global.ty, mode: global.mode, kind: PlaceKind::Global(id) }))
    }

    fn field(&self, holder: Type, name: &'a str, pos: Pos) -> Result<FieldId> {
        if let Type::Struct(owner) = holder
            && let Some(&id) = self.items.fields.get(&(owner, name))
        {
            return Ok(id);
        }
        refuse!(pos, "{} has no field `{name}`", self.items.program.type_name(holder))
    }

    fn cast(&mut self, pos: Pos, operand: &'a ast::Expr<'a>, to: &ast::Type<'a>) -> Result<Expr> {
        let (operand, ty) = (self.value(operand)?, self.items.stored_type(to)?);
        let kind = match (operand.ty, ty) {
            (Type::I64, Type::F64) => ExprKind::ToFloat(Box::new(operand)),
            (Type::F64, Type::I64) => ExprKind::ToInt(Box::new(operand)),
            (Type::I64, Type::I64) | (Type::F64, Type::F64) => return Ok(operand),
            _ => refuse!(pos, "cannot convert {} to {}", self.describe(&operand), self.items.program.type_name(ty)),
        };
        Ok(Expr { pos, ty, kind })
    }

    fn chain(&mut self, first: &'a ast::Expr<'a>, links: &'a [Link<'a>]) -> Result<Typed> {
        let mut first = self.value(first)?;
        let mut operations = Vec::with_capacity(links.len());
        let mut conditions = Vec::new();
        for link in links {
            let mut operand = self.value(&link.operand)?;
            let alike = fit(&mut operand, first.ty) || fit(&mut first, operand.ty);
            if !alike || !applies(link.operator, first.ty) {
                return Err(self.misapplied(link, &first, &operand));
            }
            match link.operator {
                Operator::Arithmetic(operator) => operations.push(Operation { pos: link.pos, operator, operand }),
                Operator::Compare(how) => return Ok((Type::Bool, ExprKind::Compare(how, Box::new([first, operand])))),
                Operator::And | Operator::Or => conditions.push(operand),
            }
        }
        let kind = match links[0].operator {
            Operator::And => ExprKind::And,
            Operator::Or => ExprKind::Or,
            _ => return Ok((first.ty, ExprKind::Arithmetic(Box::new(first), operations.into()))),
        };
        conditions.insert(0, first);
        Ok((Type::Bool, kind(conditions.into())))
    }

    fn misapplied(&self, link: &Link<'a>, left: &Expr, right: &Expr) -> Fault {
        let (operator, left, right) = (link.operator.description(), self.describe(left), self.describe(right));
        Fault::new(link.pos, format!("{operator} does not apply to {left} and {right}"))
    }

    /// The arguments of a call of `function`.
    fn passed(&mut self, pos: Pos, name: &str, id: FunctionId, written: &'a [ast::Expr<'a>]) -> Result<Box<[Expr]>> {
        let types = self.items.parameter_types(id);
        check_count(pos, name, types.len(), written.len())?;
        written.iter().zip(types).map(|(argument, ty)| self.expect(argument, ty)).collect()
    }

    fn new_struct(&mut self, pos: Pos, name: &str, written: &'a [(ast::Name<'a>, ast::Expr<'a>)]) -> Result<Typed> {
        let id = self.items.find_struct(name, pos)?;
        let (mut fields, mut seen) = (Vec::with_capacity(written.len()), FxHashSet::default());
        for (name, value) in written {
            let field = self.field(Type::Struct(id), name.text, name.pos)?;
            require!(seen.insert(field), name.pos, "the field `{}` is given twice", name.text);
            fields.push((field, self.expect(value, self.items.program.fields[field].ty.widened())?));
        }
        Ok((Type::Struct(id), ExprKind::NewStruct(id, fields.into())))
    }
}

pub(super) fn check_count(pos: Pos, name: &str, wanted: usize, given: usize) -> Result<()> {
    let plural = if wanted == 1 { "" } else { "s" };
    require!(given == wanted, pos, "`{name}` takes {wanted} argument{plural}, not {given}");
    Ok(())
}

fn load(place: Place) -> Typed {
    (place.ty.widened(), ExprKind::Load(Box::new(place)))
}

/// Whether `expr` can have the type `wanted`. A `null` takes that type.
fn fit(expr: &mut Expr, wanted: Type) -> bool {
    if matches!(expr.kind, ExprKind::Null) && wanted.is_reference() {
        expr.ty = wanted;
    }
    expr.ty == wanted
}

fn is_number(ty: Type) -> bool {
    matches!(ty, Type::I64 | Type::F64)
}

/// Whether `operator` takes two operands of type `ty`.
fn applies(operator: Operator, ty: Type) -> bool {
    use Arithmetic::{Add, Divide, Multiply, Subtract};
    match operator {
        Operator::Compare(Comparison::Equal | Comparison::NotEqual) => true,
        Operator::Compare(_) | Operator::Arithmetic(Add | Subtract | Multiply | Divide) => is_number(ty),
        Operator::Arithmetic(_) => ty == Type::I64,
        Operator::And | Operator::Or => ty == Type::Bool,
    }
}
