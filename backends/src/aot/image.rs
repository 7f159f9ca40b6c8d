//! The runtime's half: what a program does with its two sections before any generated code runs.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use tollgate_barrier_ir::codegen::ir::{Signature, UserExternalName};
use tollgate_barrier_ir::{Address, Stub};

use super::records::{self, Section, VERSION, VERSION_BYTES};
use crate::{CodeMap, Error, Helper, Linker};

/// The generated code of one executable or shared library, from all its objects. An `ObjectLinker` puts one in the data
/// of an object, and the program passes its address to the runtime.
#[derive(Debug)]
#[repr(C)]
pub struct Image {
    stack_maps: Section,
    links: Section,
    version: [u8; VERSION_BYTES],
}

impl Image {
    /// Makes the code ready to run: adds its stack maps to `code`, and gives it each address and slow path that
    /// `set_up` names. The stubs and addresses that `set_up` gets back are not for compiling with.
    ///
    /// It is an error if the code needs a name that is not given, if one name is given two addresses, or if another
    /// version of this crate wrote the image.
    pub fn bind<T>(
        &self,
        code: &CodeMap,
        set_up: impl FnOnce(&mut dyn Linker) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let version = String::from_utf8_lossy(&self.version);
        let version = version.trim_end_matches('\0');
        if version != VERSION {
            return Err(Error::Machine(format!(
                "the program is from Tollgate {version}, and its runtime from {VERSION}"
            )));
        }
        let mut binder = Binder::default();
        let result = set_up(&mut binder)?;
        if let Some(name) = binder.ambiguous {
            return Err(Error::Machine(format!("the runtime gives two addresses for `{name}`")));
        }
        for (word, name) in self.links.records() {
            let name = String::from_utf8_lossy(name);
            let missing = || Error::Machine(format!("the program needs `{name}`, which its runtime does not give"));
            word.store(*binder.addresses.get(&*name).ok_or_else(missing)?, Relaxed);
        }
        for (function, maps) in self.stack_maps.records() {
            code.insert(function.load(Relaxed), records::decode(maps));
        }
        Ok(result)
    }
}

/// Only notes what it is told.
#[derive(Default)]
struct Binder {
    addresses: BTreeMap<&'static str, usize>,
    ambiguous: Option<&'static str>,
}

impl Linker for Binder {
    fn stub(&mut self, name: &'static str, helper: Helper) -> Result<Stub, Error> {
        Ok(Stub(self.address(name, helper as usize)))
    }

    fn exit(&mut self, name: &'static str, _: &Signature, host: *const u8) -> Result<UserExternalName, Error> {
        self.address(name, host.expose_provenance());
        Ok(UserExternalName::default())
    }

    fn address(&mut self, name: &'static str, address: usize) -> Address {
        if *self.addresses.entry(name).or_insert(address) != address {
            self.ambiguous = Some(name);
        }
        Address::Constant(address as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Binds an image that has one link, `cards`, and gives what that then holds.
    fn bind(version: &str, given: &[(&'static str, usize)]) -> Result<u64, String> {
        let mut link = [0, 5, u64::from_le_bytes(*b"cards\0\0\0")];
        let range = link.as_mut_ptr_range();
        // SAFETY: these are the bounds of no records, and of one.
        let [stack_maps, links] = unsafe {
            std::mem::transmute::<[*mut u64; 4], [Section; 2]>([range.end, range.end, range.start, range.end])
        };
        let mut image = Image { stack_maps, links, version: [0; VERSION_BYTES] };
        image.version[..version.len()].copy_from_slice(version.as_bytes());
        let set_up =
            |linker: &mut dyn Linker| Ok(Vec::from_iter(given.iter().map(|&(name, at)| linker.address(name, at))));
        image.bind(&CodeMap::default(), set_up).map(|_| link[0]).map_err(|error| error.to_string())
    }

    #[test]
    fn each_name_needs_one_address_from_the_same_version() {
        assert_eq!(bind(VERSION, &[("other", 1), ("cards", 2), ("cards", 2)]), Ok(2));
        assert!(bind(VERSION, &[("card", 1)]).unwrap_err().contains("needs `cards`"));
        assert!(bind(VERSION, &[("cards", 1), ("cards", 2)]).unwrap_err().contains("two addresses for `cards`"));
        assert!(bind("0.0.1", &[("cards", 1)]).unwrap_err().contains("from Tollgate 0.0.1,"));
    }
}
