//! The built-in functions.

use cranelift_entity::EntityRef;
use tollgate_backends::ir::codegen::ir::{InstBuilder, StackSlotData, StackSlotKind, Value, types};
use tollgate_backends::ir::{Decorators, Kind, Ordering, RefKind};

use super::places::{immutable, kind_of};
use super::{Callee, Lowering, constants};
use crate::jit::host::{Host, Passed};
use crate::machine::TrapKind;
use crate::tree::{Expr, ExprKind};

/// A volatile place keeps its own ordering, which is the stronger.
fn at_least(how: Decorators, order: fn(Decorators) -> Decorators) -> Decorators {
    if how.ordering == Ordering::SeqCst { how } else { order(how) }
}

impl Lowering<'_, '_> {
    pub(super) fn built_in(&mut self, expression: &Expr) -> Option<Value> {
        match &expression.kind {
            ExprKind::ArrayLen(array) => {
                let [array] = self.objects(expression, [array]);
                Some(self.length(array))
            }
            ExprKind::StrLen(string) => {
                let [string] = self.operands(expression, [string]);
                let bytes = self.bytes_of(string);
                Some(self.length(bytes))
            }
            ExprKind::Byte(operands) => {
                if let Some(byte) = constants::literal_byte(self.unit.program, operands) {
                    return Some(self.int(byte.into()));
                }
                let [string, index] = self.operands(expression, operands.each_ref());
                let bytes = self.bytes_of(string);
                let place = self.checked_element(bytes, index);
                let byte = self.kit.load_at(&mut self.builder, place, Kind::I8, immutable());
                Some(self.builder.ins().uextend(types::I64, byte))
            }
            ExprKind::Concat(strings) => {
                let strings = self.operands(expression, strings.each_ref());
                self.call(Callee::Concat, &strings)
            }
            ExprKind::Clone(source) => {
                let [source] = self.operands(expression, [source]);
                Some(self.clone(expression.ty, source))
            }
            ExprKind::Copy(operands) => {
                self.copy(expression, operands);
                None
            }
            ExprKind::Assert(condition) => {
                let [condition] = self.operands(expression, [condition]);
                self.check(condition, TrapKind::AssertionFailed);
                None
            }
            ExprKind::StrEq(strings) => {
                let strings = self.objects(expression, strings.each_ref());
                self.call_host(Host::StrEq, &strings)
            }
            ExprKind::Intern(string) => {
                let string = self.objects(expression, [string]);
                self.call_host(Host::Intern, &string)
            }
            ExprKind::ToStr(number) | ExprKind::Join(number) => {
                let number = self.operands(expression, [number]);
                self.call_host(
                    if matches!(expression.kind, ExprKind::Join(_)) { Host::Join } else { Host::ToStr },
                    &number,
                )
            }
            ExprKind::Gc => self.call_host(Host::Gc, &[]),
            ExprKind::Now => self.call_host(Host::Now, &[]),
            ExprKind::Print(arguments) => self.call_with_list(Host::Print, 0, expression, arguments),
            ExprKind::Eprint(arguments) => self.call_with_list(Host::Print, 1, expression, arguments),
            ExprKind::Spawn(function, arguments) => {
                self.unit.spawned.lock().push(*function);
                self.call_with_list(Host::Spawn, function.index(), expression, arguments)
            }
            _ => self.on_place(expression),
        }
    }

    /// Evaluates operands that must not be null, and then checks them.
    fn objects<const N: usize>(&mut self, expression: &Expr, operands: [&Expr; N]) -> [Value; N] {
        let objects = self.operands(expression, operands);
        objects.iter().for_each(|&object| self.check(object, TrapKind::NullReference));
        objects
    }

    /// The built-ins whose first argument is a place.
    fn on_place(&mut self, expression: &Expr) -> Option<Value> {
        Some(match &expression.kind {
            ExprKind::Cas(place, values) | ExprKind::WeakCas(place, values) | ExprKind::Cmpxchg(place, values) => {
                let (found, [old, new]) = self.checked_place(place, values.each_ref());
                let (kit, builder, kind, how) =
                    (&mut self.kit, &mut self.builder, kind_of(found.ty), found.decorators.seq_cst());
                match expression.kind {
                    ExprKind::Cas(..) => kit.atomic_cmpxchg_bool_at(builder, found.place, kind, old, new, how),
                    ExprKind::WeakCas(..) => {
                        kit.atomic_cmpxchg_bool_at(builder, found.place, kind, old, new, how.weak_exchange())
                    }
                    _ => kit.atomic_cmpxchg_val_at(builder, found.place, kind, old, new, how),
                }
            }
            ExprKind::Xchg(place, new) => {
                let (found, [new]) = self.checked_place(place, [new]);
                self.kit.atomic_xchg_at(
                    &mut self.builder,
                    found.place,
                    kind_of(found.ty),
                    new,
                    found.decorators.seq_cst(),
                )
            }
            ExprKind::FetchAdd(place, addend) => {
                let (found, [addend]) = self.checked_place(place, [addend]);
                self.kit.atomic_add_at(&mut self.builder, found.place, Kind::I64, addend, found.decorators.seq_cst())
            }
            ExprKind::LoadAcquire(place) => {
                let (found, []) = self.checked_place(place, []);
                self.load(&found, at_least(found.decorators, Decorators::acquire))
            }
            ExprKind::StoreRelease(place, value) => {
                let (found, [value]) = self.checked_place(place, [value]);
                self.store(&found, value, at_least(found.decorators, Decorators::release));
                return None;
            }
            ExprKind::RefersTo(place, object) => {
                let (found, [object]) = self.checked_place(place, [object]);
                let target = self.load(&found, found.decorators.no_keep_alive());
                self.kit.ref_eq(&mut self.builder, RefKind::Ref, target, object)
            }
            other => unreachable!("{other:?} is lowered elsewhere"),
        })
    }

    pub(super) fn call_host(&mut self, host: Host, arguments: &[Value]) -> Option<Value> {
        let (parameters, result) = host.types();
        self.call_symbol(self.unit.hosts[host as usize].clone(), parameters, result, arguments)
    }

    /// Calls `host` with `selector`, and the address and the length of a list of [`Passed`] values. The host reads the
    /// references in it before its first safepoint.
    fn call_with_list(&mut self, host: Host, selector: usize, expression: &Expr, arguments: &[Expr]) -> Option<Value> {
        let values = self.arguments(expression, arguments);
        let bytes = size_of::<Passed>() * values.len();
        let list =
            self.builder.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, bytes as u32, 3));
        for ((value, argument), at) in values.into_iter().zip(arguments).zip((0..).step_by(size_of::<Passed>())) {
            let tag = self.int(Passed::tag(argument.ty));
            let bits = match kind_of(argument.ty) {
                Kind::Ref => self.kit.address_of(&mut self.builder, value),
                Kind::I8 => self.builder.ins().uextend(types::I64, value),
                _ => value,
            };
            self.builder.ins().stack_store(types::I64, tag, list, at);
            self.builder.ins().stack_store(types::I64, bits, list, at + 8);
        }
        let address = self.builder.ins().stack_addr(types::I64, list, 0);
        let arguments = [self.int(selector as i64), address, self.int(arguments.len() as i64)];
        self.call_host(host, &arguments)
    }
}
