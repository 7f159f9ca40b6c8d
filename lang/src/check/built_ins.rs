//! The types of the built-in functions.

use super::Body;
use super::expressions::{Typed, check_count};
use crate::error::{Result, refuse, require};
use crate::source::Pos;
use crate::syntax::ast;
use crate::tree::Type::{Array, Bool, F64, I64, Str, Struct, Void};
use crate::tree::{Expr, ExprKind, Mode, Place, Type};

/// The names that no item may take.
#[rustfmt::skip]
pub const NAMES: [&str; 23] = [
    "print", "eprint", "len", "copy", "clone", "cas", "weak_cas", "cmpxchg", "xchg", "fetch_add", "load_acquire",
    "store_release", "refers_to", "concat", "to_str", "byte", "str_eq", "intern", "join", "gc", "sqrt", "now", "assert",
];

/// A call as written.
#[derive(Clone, Copy)]
struct Call<'a> {
    pos: Pos,
    name: &'a str,
    arguments: &'a [ast::Expr<'a>],
}

impl<'a> Call<'a> {
    fn exactly<const N: usize>(self) -> Result<&'a [ast::Expr<'a>; N]> {
        check_count(self.pos, self.name, N, self.arguments.len())?;
        Ok(self.arguments.try_into().expect("the count was checked"))
    }
}

impl<'a> Body<'a, '_> {
    pub(super) fn built_in(&mut self, pos: Pos, name: &'a str, arguments: &'a [ast::Expr<'a>]) -> Result<Typed> {
        let call = Call { pos, name, arguments };
        if matches!(name, "print" | "eprint" | "now") {
            self.reach.forbidden.get_or_insert((name, pos));
        }
        Ok(match name {
            "print" => (Void, ExprKind::Print(self.printed(call)?)),
            "eprint" => (Void, ExprKind::Eprint(self.printed(call)?)),
            "concat" => (Str, ExprKind::Concat(self.two(call, Str, Str)?)),
            "to_str" => (Str, ExprKind::ToStr(self.one(call, I64)?)),
            "byte" => (I64, ExprKind::Byte(self.two(call, Str, I64)?)),
            "str_eq" => (Bool, ExprKind::StrEq(self.two(call, Str, Str)?)),
            "intern" => {
                self.items.program.observes_reachability = true;
                (Str, ExprKind::Intern(self.one(call, Str)?))
            }
            "join" => (Void, ExprKind::Join(self.one(call, I64)?)),
            "sqrt" => (F64, ExprKind::Sqrt(self.one(call, F64)?)),
            "assert" => (Void, ExprKind::Assert(self.one(call, Bool)?)),
            "gc" => call.exactly().map(|[]| (Void, ExprKind::Gc))?,
            "now" => call.exactly().map(|[]| (I64, ExprKind::Now))?,
            "len" => {
                let [object] = call.exactly()?;
                let object = self.object(call, object, |ty| matches!(ty, Array(_) | Str))?;
                let kind = if object.ty == Str { ExprKind::StrLen } else { ExprKind::ArrayLen };
                (I64, kind(Box::new(object)))
            }
            "clone" => {
                let [object] = call.exactly()?;
                let object = self.object(call, object, |ty| matches!(ty, Array(_) | Struct(_)))?;
                (object.ty, ExprKind::Clone(Box::new(object)))
            }
            "copy" => {
                let [source, from, destination, to, count] = call.exactly()?;
                let source = self.object(call, source, |ty| matches!(ty, Array(_)))?;
                let (from, destination) = (self.expect(from, I64)?, self.expect(destination, source.ty)?);
                let (to, count) = (self.expect(to, I64)?, self.expect(count, I64)?);
                (Void, ExprKind::Copy(Box::new([source, from, destination, to, count])))
            }
            _ => self.on_place(call)?,
        })
    }

    /// The built-ins whose first argument is a place.
    fn on_place(&mut self, call: Call<'a>) -> Result<Typed> {
        Ok(match call.name {
            "cas" | "weak_cas" | "cmpxchg" => {
                let [place, old, new] = call.exactly()?;
                let place = self.place(call, place)?;
                let values = Box::new([self.expect(old, place.ty)?, self.expect(new, place.ty)?]);
                match call.name {
                    "cas" => (Bool, ExprKind::Cas(place, values)),
                    "weak_cas" => (Bool, ExprKind::WeakCas(place, values)),
                    _ => (place.ty, ExprKind::Cmpxchg(place, values)),
                }
            }
            "xchg" | "fetch_add" | "store_release" | "refers_to" => {
                let [place, value] = call.exactly()?;
                let place = self.place(call, place)?;
                let value = Box::new(self.expect(value, place.ty)?);
                match call.name {
                    "xchg" => (place.ty, ExprKind::Xchg(place, value)),
                    "fetch_add" => (I64, ExprKind::FetchAdd(place, value)),
                    "store_release" => (Void, ExprKind::StoreRelease(place, value)),
                    _ => (Bool, ExprKind::RefersTo(place, value)),
                }
            }
            "load_acquire" => {
                let [place] = call.exactly()?;
                let place = self.place(call, place)?;
                (place.ty, ExprKind::LoadAcquire(place))
            }
            name => refuse!(call.pos, "there is no function `{name}`"),
        })
    }

    fn place(&mut self, Call { name, .. }: Call<'a>, written: &'a ast::Expr<'a>) -> Result<Box<Place>> {
        let (pos, weak) = (written.pos, name == "refers_to");
        // A cast that changes nothing leaves no trace in the checked tree, so it is looked for here.
        let is_value = written.parenthesised || matches!(written.kind, ast::ExprKind::Cast(..));
        let place = match self.value(written)?.kind {
            ExprKind::Load(place) if !is_value && (place.mode == Mode::Weak) == weak => place,
            _ if weak => refuse!(pos, "`{name}` needs a weak field"),
            _ => refuse!(pos, "`{name}` needs a global, an element, or a field that is not weak"),
        };
        let applies = place.ty == I64 || place.ty.is_reference() && name != "fetch_add";
        require!(applies, pos, "`{name}` does not apply to {}", self.items.program.type_name(place.ty));
        Ok(place)
    }

    /// An argument whose type decides those of the others, so that it cannot be `null`.
    fn object(&mut self, call: Call<'a>, written: &'a ast::Expr<'a>, allowed: fn(Type) -> bool) -> Result<Expr> {
        let object = self.value(written)?;
        let applies = allowed(object.ty) && !matches!(object.kind, ExprKind::Null);
        require!(applies, object.pos, "`{}` does not apply to {}", call.name, self.describe(&object));
        Ok(object)
    }

    fn one(&mut self, call: Call<'a>, ty: Type) -> Result<Box<Expr>> {
        let [argument] = call.exactly()?;
        self.expect(argument, ty).map(Box::new)
    }

    fn two(&mut self, call: Call<'a>, first_type: Type, second_type: Type) -> Result<Box<[Expr; 2]>> {
        let [first, second] = call.exactly()?;
        Ok(Box::new([self.expect(first, first_type)?, self.expect(second, second_type)?]))
    }

    fn printed(&mut self, call: Call<'a>) -> Result<Box<[Expr]>> {
        let printable = |written| {
            let value = self.value(written)?;
            require!(matches!(value.ty, I64 | F64 | Bool | Str), value.pos, "cannot print {}", self.describe(&value));
            Ok(value)
        };
        call.arguments.iter().map(printable).collect()
    }
}
