//! Checks special forms, rewrites the derived ones, and finds what each name means and what each lambda captures.

use std::rc::Rc;

use super::Datum::{self, List, Symbol};
use super::{DEEPEST, Expr, Lambda, Variable};
use crate::jit::Primitive;

const KEYWORDS: [&str; 14] =
    ["quote", "if", "define", "set!", "lambda", "begin", "let", "let*", "letrec", "and", "or", "cond", "when", "guard"];

type Expanded<T = Expr> = Result<T, String>;

pub fn expand(form: &Datum) -> Expanded {
    Expander::default().expr(form)
}

#[derive(Default)]
struct Expander {
    /// The variables in scope, innermost last.
    scope: Vec<Rc<Variable>>,
    /// For each lambda that is open, how many of those are outside it, and which of them it uses.
    lambdas: Vec<(usize, Vec<Rc<Variable>>)>,
    depth: usize,
}

/// `(keyword first... rest...)`
fn form<const N: usize>(keyword: &str, first: [Datum; N], rest: &[Datum]) -> Datum {
    List([Symbol(keyword.into())].into_iter().chain(first).chain(rest.iter().cloned()).collect())
}

fn variables<'a>(names: impl IntoIterator<Item = &'a Datum>) -> Expanded<Vec<Rc<Variable>>> {
    let variable = |name: &Datum| match name {
        Symbol(name) if KEYWORDS.contains(&&**name) => Err(format!("`{name}` is a keyword")),
        Symbol(name) => Ok(Variable::new(name)),
        _ => Err("a variable must be a symbol".into()),
    };
    names.into_iter().map(variable).collect()
}

/// The names and the values of `((name value) ...)`.
fn unzip(bindings: &[Datum]) -> Expanded<(Vec<Datum>, Vec<Datum>)> {
    let pair = |binding: &Datum| match binding {
        List(pair) if pair.len() == 2 => Ok((pair[0].clone(), pair[1].clone())),
        _ => Err("a binding must be a name and a value".into()),
    };
    bindings.iter().map(pair).collect()
}

/// The name and the value, if `datum` is a well-formed definition.
fn definition(datum: &Datum) -> Option<(Datum, Datum)> {
    let List(items) = datum else { return None };
    match &items[..] {
        [Symbol(keyword), ..] if &**keyword != "define" => None,
        [Symbol(_), name @ Symbol(_), value] => Some((name.clone(), value.clone())),
        [Symbol(_), List(head), body @ ..] if let [name @ Symbol(_), parameters @ ..] = &head[..] => {
            Some((name.clone(), form("lambda", [List(parameters.into())], body)))
        }
        _ => None,
    }
}

impl Expander {
    fn expr(&mut self, datum: &Datum) -> Expanded {
        if self.depth > DEEPEST {
            return Err("an expression is nested too deeply".into());
        }
        self.depth += 1;
        let expr = match datum {
            Symbol(name) => self.name(name),
            List(items) => match &items[..] {
                [] => Err("`()` must be quoted".into()),
                [Symbol(keyword), rest @ ..] if KEYWORDS.contains(&&**keyword) => self.special(datum, keyword, rest),
                _ => self.call(items),
            },
            Datum::Dotted(_) => Err("a dotted list must be quoted".into()),
            _ => Ok(Expr::Quote(datum.clone())),
        };
        self.depth -= 1;
        expr
    }

    fn all(&mut self, data: &[Datum]) -> Expanded<Vec<Expr>> {
        data.iter().map(|datum| self.expr(datum)).collect()
    }

    /// Finds a local variable, and has each lambda between here and there capture it.
    fn local(&mut self, name: &str) -> Option<Rc<Variable>> {
        let position = self.scope.iter().rposition(|variable| &*variable.name == name)?;
        let variable = &self.scope[position];
        for (_, captures) in self.lambdas.iter_mut().filter(|(outside, _)| position < *outside) {
            if !captures.iter().any(|captured| Rc::ptr_eq(captured, variable)) {
                captures.push(variable.clone());
            }
        }
        Some(variable.clone())
    }

    fn name(&mut self, name: &Rc<str>) -> Expanded {
        Ok(match (self.local(name), Primitive::named(name)) {
            (Some(variable), _) => Expr::Local(variable),
            (None, None) => Expr::Global(name.clone()),
            (None, Some(primitive)) => {
                let arity = 2.clamp(*primitive.arity.start(), *primitive.arity.end());
                let parameters: Vec<_> = (0..arity).map(|_| Variable::new("")).collect();
                let body = Expr::Primitive(primitive, parameters.iter().cloned().map(Expr::Local).collect());
                Expr::Lambda(Lambda { parameters, captures: Vec::new(), body: body.into() })
            }
        })
    }

    fn call(&mut self, items: &[Datum]) -> Expanded {
        if let [Symbol(name), arguments @ ..] = items
            && let (None, Some(primitive)) = (self.local(name), Primitive::named(name))
        {
            if !primitive.arity.contains(&arguments.len()) {
                return Err(format!("wrong number of arguments to `{name}`"));
            }
            return Ok(Expr::Primitive(primitive, self.all(arguments)?));
        }
        Ok(Expr::Call(self.all(items)?))
    }

    fn special(&mut self, whole: &Datum, keyword: &str, rest: &[Datum]) -> Expanded {
        let malformed = || format!("this `{keyword}` is malformed");
        let rewritten = match (keyword, rest) {
            ("quote", [datum]) => return Ok(Expr::Quote(datum.clone())),
            ("if", [test, then, otherwise]) => {
                return Ok(Expr::If([self.expr(test)?, self.expr(then)?, self.expr(otherwise)?].into()));
            }
            ("begin", _) => return Ok(Expr::Sequence(self.all(rest)?)),
            ("set!", [Symbol(name), value]) => return self.assign(name, value),
            ("lambda", [List(parameters), body @ ..]) => return self.lambda(parameters, body).map(Expr::Lambda),
            ("let", [List(bindings), body @ ..]) => {
                let (names, values) = unzip(bindings)?;
                let (variables, values) = (variables(&names)?, self.all(&values)?);
                let body = self.within(&variables, |this| this.body(body))?;
                return Ok(Expr::Let(variables, values, body.into()));
            }
            ("letrec", [List(bindings), body @ ..]) => return self.letrec(unzip(bindings)?, body),
            ("guard", [List(head), body @ ..]) if !head.is_empty() => {
                let (body, caught) = (self.lambda(&[], body)?, variables(&head[..1])?);
                let raise_again = form("else", [form(Primitive::RAISE, [head[0].clone()], &[])], &[]);
                let handler = form("cond", [], &[&head[1..], &[raise_again]].concat());
                return Ok(Expr::Try(
                    body,
                    caught[0].clone(),
                    self.within(&caught, |this| this.expr(&handler))?.into(),
                ));
            }
            ("define", _) if !self.scope.is_empty() || !self.lambdas.is_empty() => {
                return Err("a definition must be at the top level, or at the start of a body".into());
            }
            ("define", _) => definition(whole).map(|(name, value)| form("set!", [name, value], &[])),
            _ => derived(keyword, rest)?,
        };
        self.expr(&rewritten.ok_or_else(malformed)?)
    }

    fn assign(&mut self, name: &Rc<str>, value: &Datum) -> Expanded {
        let value = self.expr(value)?.into();
        match self.local(name) {
            Some(variable) => {
                variable.is_assigned.set(true);
                Ok(Expr::SetLocal(variable, value))
            }
            None if Primitive::named(name).is_some() || KEYWORDS.contains(&&**name) => {
                Err(format!("`{name}` is built in"))
            }
            None => Ok(Expr::SetGlobal(name.clone(), value)),
        }
    }

    fn within(&mut self, variables: &[Rc<Variable>], expand: impl FnOnce(&mut Self) -> Expanded) -> Expanded {
        self.scope.extend_from_slice(variables);
        let expr = expand(self);
        self.scope.truncate(self.scope.len() - variables.len());
        expr
    }

    fn lambda(&mut self, parameters: &[Datum], body: &[Datum]) -> Expanded<Lambda> {
        let parameters = variables(parameters)?;
        self.lambdas.push((self.scope.len(), Vec::new()));
        let body = self.within(&parameters, |this| this.body(body))?.into();
        Ok(Lambda { parameters, captures: self.lambdas.pop().expect("it was just pushed").1, body })
    }

    /// Definitions, and then expressions.
    fn body(&mut self, body: &[Datum]) -> Expanded {
        let (names, values): (Vec<_>, Vec<_>) = body.iter().map_while(definition).unzip();
        match &body[names.len()..] {
            [] => Err("a body needs an expression".into()),
            rest if names.is_empty() => Ok(Expr::Sequence(self.all(rest)?)),
            rest => self.letrec((names, values), rest),
        }
    }

    fn letrec(&mut self, (names, values): (Vec<Datum>, Vec<Datum>), body: &[Datum]) -> Expanded {
        let variables = variables(&names)?;
        let assignments: Vec<_> = names.into_iter().zip(values).map(|pair| form("set!", pair.into(), &[])).collect();
        let body = self.within(&variables, |this| {
            let mut steps = this.all(&assignments)?;
            steps.push(this.body(body)?);
            Ok(Expr::Sequence(steps))
        })?;
        let unset = variables.iter().map(|_| Expr::Unspecified).collect();
        Ok(Expr::Let(variables, unset, body.into()))
    }
}

/// What a derived form stands for, unless it is malformed.
fn derived(keyword: &str, rest: &[Datum]) -> Expanded<Option<Datum>> {
    let one_binding = |name: &Datum, value: Datum| List([List([name.clone(), value].into())].into());
    Ok(Some(match (keyword, rest) {
        ("if", [test, then]) => form("if", [test.clone(), then.clone(), form("begin", [], &[])], &[]),
        ("when", [test, body @ ..]) => form("if", [test.clone(), form("begin", [], body)], &[]),
        ("let", [name @ Symbol(_), List(bindings), body @ ..]) => {
            let (parameters, arguments) = unzip(bindings)?;
            let binding = one_binding(name, form("lambda", [List(parameters.into())], body));
            List([form("letrec", [binding, name.clone()], &[])].into_iter().chain(arguments).collect())
        }
        ("let*", [List(bindings), body @ ..]) if bindings.len() > 1 => {
            form("let", [List(bindings[..1].into()), form("let*", [List(bindings[1..].into())], body)], &[])
        }
        ("let*", [List(_), ..]) => form("let", [], rest),
        ("and" | "or", []) => Datum::Boolean(keyword == "and"),
        ("and" | "or", [only]) => only.clone(),
        ("and", [first, rest @ ..]) => form("if", [first.clone(), form("and", [], rest), Datum::Boolean(false)], &[]),
        ("or", [first, rest @ ..]) => {
            // No program can spell this name.
            let name = Symbol("first operand".into());
            let choice = form("if", [name.clone(), name.clone(), form("or", [], rest)], &[]);
            form("let", [one_binding(&name, first.clone()), choice], &[])
        }
        ("cond", []) => form("begin", [], &[]),
        ("cond", [List(clause), rest @ ..]) => match &clause[..] {
            [] => return Ok(None),
            [Symbol(test), body @ ..] if &**test == "else" => form("begin", [], body),
            [test] => form("or", [test.clone(), form("cond", [], rest)], &[]),
            [test, body @ ..] => form("if", [test.clone(), form("begin", [], body), form("cond", [], rest)], &[]),
        },
        _ => return Ok(None),
    }))
}
