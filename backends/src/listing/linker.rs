//! A linker for code that is only shown.

use tollgate_barrier_ir::codegen::ir::{Signature, SourceLoc, TrapCode, UserExternalName};
use tollgate_barrier_ir::{Address, Stub};

use super::Legend;
use crate::{Error, Helper, Linker};

/// Defines nothing, so it serves any target. Addresses are replaced by round ones that give the same instructions,
/// so that a listing is the same from run to run.
#[derive(Debug, Default)]
pub struct ListingLinker {
    names: Vec<&'static str>,
}

/// Stubs are named in a namespace of their own, apart from a module's functions and data.
const NAMESPACE: u32 = 2;

impl ListingLinker {
    /// The name of a stub or an exit that this linker gave.
    pub fn name(&self, symbol: &UserExternalName) -> Option<&'static str> {
        self.names.get(symbol.index as usize).copied().filter(|_| symbol.namespace == NAMESPACE)
    }

    fn new_symbol(&mut self, name: &'static str) -> UserExternalName {
        self.names.push(name);
        UserExternalName::new(NAMESPACE, self.names.len() as u32 - 1)
    }
}

impl Linker for ListingLinker {
    fn stub(&mut self, name: &'static str, _helper: Helper) -> Result<Stub, Error> {
        Ok(Stub(Address::Symbol(self.new_symbol(name))))
    }

    fn exit(
        &mut self,
        name: &'static str,
        _signature: &Signature,
        _host: *const u8,
    ) -> Result<UserExternalName, Error> {
        Ok(self.new_symbol(name))
    }

    fn address(&mut self, name: &'static str, address: usize) -> Address {
        let serial = u64::from(self.new_symbol(name).index) + 1;
        Address::Constant(if i32::try_from(address).is_ok() { serial << 24 } else { 0x7000_0000_0000 + (serial << 24) })
    }
}

/// For code that has no source. It names the linker's own stubs.
impl Legend for ListingLinker {
    fn line(&self, _position: SourceLoc) -> Option<(u32, String)> {
        None
    }

    fn symbol(&self, name: &UserExternalName) -> String {
        self.name(name).map_or_else(|| name.to_string(), str::to_owned)
    }

    fn trap(&self, code: TrapCode) -> String {
        code.to_string()
    }
}
