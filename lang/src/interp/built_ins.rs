//! Running the rarer instructions.

use tollgate_runtime::{Local, Mutator};

use super::code::{BuiltIn, Object, Operand, Register};
use super::execute::{Result, Thread};
use crate::machine::{Argument, Line, TrapKind};
use crate::tree::Type;

impl Thread<'_> {
    #[inline(never)]
    pub fn built_in(&mut self, to: Register, built_in: &BuiltIn) -> Result {
        let result = self.local(to);
        match *built_in {
            BuiltIn::ToFloat(x) => self.set_float(to, self.int(x) as f64),
            BuiltIn::ToInt(x) => self.set_int(to, self.float(x) as i64),
            BuiltIn::Sqrt(x) => self.set_float(to, self.float(x).sqrt()),
            BuiltIn::NewArray(ty, length) => {
                let length = self.int(length).try_into().map_err(|_| TrapKind::NegativeArrayLength)?;
                self.mutator.new_array(ty, length)?.root_in(result);
            }
            BuiltIn::Copy { source, from, destination, to, count } => {
                // A negative number becomes one that no array has room for.
                let [from, to, count] = [from, to, count].map(|scalar| self.int(scalar) as usize);
                self.holding([source, destination], |mutator, [source, destination]| {
                    mutator.copy_array((source, from), (destination, to), count)
                })??;
            }
            BuiltIn::Clone(original) => {
                self.holding([original], |mutator, [original]| {
                    mutator.clone_object(original).map(|new| new.root_in(result))
                })??;
            }
            BuiltIn::CompareExchange { ref address, old, new, flag } => {
                let stored = self.compare_exchange((!flag).then_some(to), address, [old, new])?;
                if flag {
                    self.set_int(to, stored.into());
                }
            }
            BuiltIn::Exchange(ref address, new) => self.exchange(to, address, new)?,
            BuiltIn::FetchAdd(ref address, amount) => self.set_int(to, self.fetch_add(address, self.int(amount))?),
            BuiltIn::RefersTo(ref address, x) => self.set_int(to, self.slot(address)?.refers_to(self.object(x)).into()),
            BuiltIn::StrLen(string) => self.set_int(to, self.bytes(string)?.len() as i64),
            BuiltIn::Concat(first, second) => {
                self.holding([first, second], |mutator, [first, second]| {
                    mutator.concat(first, second).map(|new| new.root_in(result))
                })??;
            }
            BuiltIn::ToStr(n) => {
                let text = self.int(n).to_string();
                self.mutator.new_string(text.as_bytes())?.root_in(result);
            }
            BuiltIn::Byte(string, index) => {
                let byte = *self.bytes(string)?.get(self.int(index) as usize).ok_or(TrapKind::IndexOutOfBounds)?;
                self.set_int(to, byte.into());
            }
            BuiltIn::StrEq(first, second) => self.set_int(to, (self.bytes(first)? == self.bytes(second)?).into()),
            BuiltIn::Intern(string) => self.not_null(string)?.intern().root_in(result),
            BuiltIn::Print(stream, ref values) => {
                let line = self.line(values);
                self.machine.print(self.mutator, stream, line);
            }
            BuiltIn::Spawn(function, ref arguments) => {
                let arguments = arguments.iter().map(|&argument| match argument {
                    Operand::Scalar(scalar) => Argument::Scalar(self.int(scalar)),
                    Operand::Object(object) => self.object(object).into(),
                });
                self.set_int(to, self.machine.spawn(function, arguments.collect())?);
            }
            BuiltIn::Join(handle) => {
                let handle = self.int(handle);
                self.machine.join(self.mutator, handle)?;
            }
            BuiltIn::LoadGlobal(global) => self.machine.load_global(self.mutator, global)?,
            BuiltIn::Gc => self.mutator.collect(),
            BuiltIn::Now => self.set_int(to, self.machine.now()),
            BuiltIn::Assert(condition) if self.int(condition) == 0 => return Err(TrapKind::AssertionFailed),
            BuiltIn::Assert(_) => {}
        }
        Ok(())
    }

    fn bytes(&self, string: Object) -> Result<&[u8]> {
        Ok(self.not_null(string)?.string_bytes())
    }

    /// Runs an action that may collect, with its operands checked for null and kept in their registers until it ends.
    fn holding<T, const N: usize>(
        &mut self,
        objects: [Object; N],
        action: impl FnOnce(&mut Mutator, [Local; N]) -> T,
    ) -> Result<T> {
        let locals = objects.map(|object| self.local(object.register));
        if locals.iter().any(|&local| self.mutator.get(local).is_none()) {
            return Err(TrapKind::NullReference);
        }
        let result = action(self.mutator, locals);
        for object in objects.iter().filter(|object| object.last_use) {
            self.set_object(object.register, None);
        }
        Ok(result)
    }

    fn line(&self, values: &[(Type, Operand)]) -> Line {
        let mut line = Line::default();
        for &value in values {
            match value {
                (_, Operand::Object(string)) => line.string(self.object(string)),
                (Type::F64, Operand::Scalar(x)) => line.float(self.float(x)),
                (Type::Bool, Operand::Scalar(x)) => line.bool(self.int(x) != 0),
                (_, Operand::Scalar(x)) => line.int(self.int(x)),
            }
        }
        line
    }
}
