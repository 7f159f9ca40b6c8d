//! Code for each form: variables, closures, tail calls and handlers.

use std::rc::Rc;

use tollgate_backends::ir::codegen::ir::condcodes::IntCC;
use tollgate_backends::ir::codegen::ir::{self, BlockArg, ExceptionTableData, ExceptionTableItem, InstBuilder};
use tollgate_backends::ir::{Decorators, Kind, Place};

use super::function::{Function, slot};
use super::{Outcome, signature};
use crate::heap::value::{Tag, Value};
use crate::heap::{OutOfMemory, heap};
use crate::syntax::{Datum, Expr, Lambda, Variable};

/// The slots of a procedure.
const CODE: usize = 0;
const ARITY: usize = 1;
const CAPTURES: usize = 2;

fn quote(datum: &Datum) -> Result<Value, OutOfMemory> {
    let push_all = |items: &[Datum]| items.iter().try_for_each(|item| quote(item).map(|value| heap().push(value)));
    let list = |items: &[Datum], tail: &Datum| {
        push_all(items)?;
        items.iter().try_fold(quote(tail)?, |tail, _| {
            heap().push(tail);
            heap().build(Tag::Pair, 2)
        })
    };
    match datum {
        Datum::Number(number) => Ok((*number).into()),
        Datum::Boolean(truth) => Ok((*truth).into()),
        Datum::String(text) => heap().text(Tag::String, text),
        Datum::Symbol(name) => heap().text(Tag::Symbol, name),
        Datum::List(items) if items.is_empty() => Ok(Value::NIL),
        Datum::List(items) => list(items, &Datum::List([].into())),
        Datum::Dotted(items) => list(&items[..items.len() - 1], &items[items.len() - 1]),
        Datum::Vector(items) => push_all(items).and_then(|()| heap().build(Tag::Vector, items.len())),
    }
}

impl Function<'_, '_> {
    pub fn lambda(&mut self, lambda: &Lambda) -> Outcome<()> {
        let entry = self.builder.create_block();
        self.builder.append_block_params_for_function_params(entry);
        self.builder.switch_to_block(entry);
        let words = self.builder.block_params(entry).to_vec();
        words.iter().for_each(|&word| _ = self.declared(word));
        for (index, variable) in lambda.captures.iter().enumerate() {
            let closure = self.unboxed(words[0]);
            let captured = self.load(slot(closure, CAPTURES + index));
            self.locals.insert(Rc::as_ptr(variable), captured);
        }
        lambda.parameters.iter().zip(&words[1..]).for_each(|(variable, &value)| self.bind(variable, value));
        let result = self.expr(&lambda.body, true)?;
        self.builder.ins().return_(&[result]);
        Ok(())
    }

    fn bind(&mut self, variable: &Rc<Variable>, value: ir::Value) {
        let held = if variable.is_assigned.get() { self.make(Tag::Cell, &[value]) } else { value };
        self.locals.insert(Rc::as_ptr(variable), held);
    }

    fn cell(&mut self, variable: &Rc<Variable>) -> Place {
        slot(self.unboxed(self.locals[&Rc::as_ptr(variable)]), 0)
    }

    fn all(&mut self, exprs: &[Expr]) -> Outcome<Vec<ir::Value>> {
        exprs.iter().map(|expr| self.expr(expr, false)).collect()
    }

    fn expr(&mut self, expr: &Expr, is_tail: bool) -> Outcome<ir::Value> {
        Ok(match expr {
            Expr::Unspecified => self.constant(Value::UNSPECIFIED),
            Expr::Quote(datum) => match quote(datum).map_err(String::from)? {
                // An object may move, so code cannot hold its address.
                value if value.object().is_some() => {
                    let place = self.root(heap().root(value));
                    self.load(place)
                }
                value => self.constant(value),
            },
            Expr::Local(variable) if variable.is_assigned.get() => {
                let place = self.cell(variable);
                self.load(place)
            }
            Expr::Local(variable) => self.locals[&Rc::as_ptr(variable)],
            Expr::Global(name) => self.global(name),
            Expr::SetLocal(variable, value) => {
                let (value, place) = (self.expr(value, false)?, self.cell(variable));
                self.store(place, value)
            }
            Expr::SetGlobal(name, value) => {
                let (value, place) = (self.expr(value, false)?, self.root(heap().global(name)));
                self.store(place, value)
            }
            Expr::If(parts) => self.choice(parts, is_tail)?,
            Expr::Sequence(steps) => {
                let (last, others) = steps.split_last().unwrap_or((&Expr::Unspecified, &[]));
                self.all(others)?;
                self.expr(last, is_tail)?
            }
            Expr::Let(variables, values, body) => {
                variables.iter().zip(self.all(values)?).for_each(|(variable, value)| self.bind(variable, value));
                self.expr(body, is_tail)?
            }
            Expr::Lambda(lambda) => {
                let code = self.code(lambda)?;
                self.closure(lambda, code)
            }
            Expr::Call(words) => {
                let words = self.all(words)?;
                self.call(&words, is_tail)
            }
            Expr::Primitive(primitive, arguments) => {
                let arguments = self.all(arguments)?;
                primitive.emit(self, &arguments)
            }
            Expr::Try(body, raised, handler) => self.guard(body, raised, handler, is_tail)?,
        })
    }

    fn global(&mut self, name: &str) -> ir::Value {
        let (place, no_culprit) = (self.root(heap().global(name)), self.constant(Value::UNBOUND));
        let value = self.load(place);
        self.check(format!("`{name}` is not defined"), no_culprit, |f, failed| {
            let is_bound = f.builder.ins().icmp(IntCC::NotEqual, value, no_culprit);
            f.go_on_if(is_bound, failed);
        });
        value
    }

    fn choice(&mut self, [test, then, otherwise]: &[Expr; 3], is_tail: bool) -> Outcome<ir::Value> {
        let test = self.expr(test, false)?;
        let (is_false, (done, result)) = (self.is(test, Value::FALSE), self.join());
        let [then_block, else_block] = [(); 2].map(|()| self.builder.create_block());
        self.builder.ins().brif(is_false, else_block, &[], then_block, &[]);
        for (block, arm) in [(then_block, then), (else_block, otherwise)] {
            self.builder.switch_to_block(block);
            let value = self.expr(arm, is_tail)?;
            self.builder.ins().jump(done, &[value.into()]);
        }
        self.builder.switch_to_block(done);
        Ok(result)
    }

    fn code(&mut self, lambda: &Lambda) -> Outcome<ir::Value> {
        Ok(self.integer(self.jit.compile(lambda)?.expose_provenance()))
    }

    fn closure(&mut self, lambda: &Lambda, code: ir::Value) -> ir::Value {
        let mut slots = vec![code, self.integer(lambda.parameters.len())];
        slots.extend(lambda.captures.iter().map(|variable| self.locals[&Rc::as_ptr(variable)]));
        self.make(Tag::Procedure, &slots)
    }

    /// `words` are the procedure and its arguments. The caller checks their number, since the callee pops them.
    fn call(&mut self, words: &[ir::Value], is_tail: bool) -> ir::Value {
        let (procedure, how) = (self.expect(words[0], Tag::Procedure), Decorators::PLAIN.immutable());
        let [code, arity] =
            [CODE, ARITY].map(|at| self.kit.load_at(&mut self.builder, slot(procedure, at), Kind::I64, how));
        let count = words.len() - 1;
        self.check(format!("wrong number of arguments ({count}) to"), words[0], |f, failed| {
            let fits = f.builder.ins().icmp_imm_u(IntCC::Equal, arity, count as i64);
            f.go_on_if(fits, failed);
        });
        let signature = self.builder.import_signature(signature(words.len()));
        if is_tail {
            self.builder.ins().return_call_indirect(signature, code, words);
            let unreachable = self.builder.create_block();
            self.builder.switch_to_block(unreachable);
            return self.constant(Value::UNSPECIFIED);
        }
        let call = self.builder.ins().call_indirect(signature, code, words);
        self.declared(self.builder.inst_results(call)[0])
    }

    fn guard(&mut self, body: &Lambda, raised: &Rc<Variable>, handler: &Expr, is_tail: bool) -> Outcome<ir::Value> {
        let code = self.code(body)?;
        // So the guard around each form needs no memory, and the REPL works even when the heap is full.
        let closure = if body.captures.is_empty() { self.constant(Value::NIL) } else { self.closure(body, code) };
        let [(returned, value), (caught, payload), (done, result)] = [(); 3].map(|()| self.join());
        let (signature, dfg) = (self.builder.import_signature(signature(1)), &mut self.builder.func.dfg);
        let on_return = dfg.block_call(returned, &[BlockArg::TryCallRet(0)]);
        let on_throw = ExceptionTableItem::Default(dfg.block_call(caught, &[BlockArg::TryCallExn(0)]));
        let table = dfg.exception_tables.push(ExceptionTableData::new(signature, on_return, [on_throw]));
        self.builder.ins().try_call_indirect(code, &[closure], table);

        self.builder.switch_to_block(returned);
        let value = self.declared(value);
        self.builder.ins().jump(done, &[value.into()]);

        self.builder.switch_to_block(caught);
        let payload = self.declared(payload);
        self.bind(raised, payload);
        let value = self.expr(handler, is_tail)?;
        self.builder.ins().jump(done, &[value.into()]);
        self.builder.switch_to_block(done);
        Ok(result)
    }
}
