//! The compiler's half: an object file with stubs, links and stack maps.

use std::collections::BTreeMap;

use cranelift_module::{DataDescription, DataId, FuncId, Linkage, Module, default_libcall_names};
use cranelift_object::object::{FileFlags, elf};
use cranelift_object::{ObjectBuilder, ObjectModule};
use tollgate_barrier_ir::codegen::ir::{Signature, UserExternalName};
use tollgate_barrier_ir::codegen::isa::TargetIsa;
use tollgate_barrier_ir::target_lexicon::BinaryFormat;
use tollgate_barrier_ir::{Address, Compiled, ContextSource, Stub, isa_with};

use super::records::{self, ALIGNMENT, VERSION, VERSION_BYTES};
use super::{LINKS_SECTION, STACK_MAPS_SECTION};
use crate::linker::name_of;
use crate::trampolines::{self, Host};
use crate::{Error, Helper, Linker, MachineCode};

/// Writes a position-independent ELF object. It takes only the names of addresses and helpers: their values come from
/// [`Image::bind`](super::Image::bind), so those that it is given may be dummies.
pub struct ObjectLinker {
    module: ObjectModule,
    context: ContextSource,
    links: BTreeMap<&'static str, DataId>,
}

impl ObjectLinker {
    /// An empty object called `name`, for code that gets its [`crate::ThreadContext`] from `context`.
    pub fn new(isa: &dyn TargetIsa, name: &str, context: ContextSource) -> Result<Self, Error> {
        if isa.triple().binary_format != BinaryFormat::Elf {
            return Err(Error::Machine(format!("only ELF objects can be written, and {} has none", isa.triple())));
        }
        if matches!(context, ContextSource::Fixed(_)) {
            return Err(Error::Machine("an object's context must be in the pinned register or a parameter".into()));
        }
        let builder = ObjectBuilder::new(isa_with(isa, &[("is_pic", "true")])?, name, default_libcall_names())?;
        Ok(Self { module: ObjectModule::new(builder), context, links: BTreeMap::new() })
    }

    /// The module, for your own declarations and data. Make the `Compiler` from its `isa`.
    pub fn module(&mut self) -> &mut ObjectModule {
        &mut self.module
    }

    /// See [`ModuleLinker::entry`](crate::ModuleLinker::entry).
    pub fn entry(&mut self, signature: &Signature) -> Result<FuncId, Error> {
        trampolines::entry(&mut self.module, &self.context, signature)
    }

    /// Defines a function, and its stack maps.
    pub fn define(&mut self, code: &MachineCode, compiled: &Compiled) -> Result<(), Error> {
        code.define(&mut self.module)?;
        let mut data = record(STACK_MAPS_SECTION, &records::encode(&compiled.stack_maps));
        let function = self.module.declare_func_in_data(code.id, &mut data);
        data.write_function_addr(0, function);
        self.define_anonymous(&data)
    }

    /// Defines the program's [`Image`](super::Image) under `name`. One object of the program does this.
    pub fn define_image(&mut self, name: &str, linkage: Linkage) -> Result<DataId, Error> {
        let mut data = DataDescription::new();
        let mut bytes = Vec::new();
        for section in [STACK_MAPS_SECTION, LINKS_SECTION] {
            // The system's linker gives the bounds of a section, if there is one.
            self.define_anonymous(&record(section, &[]))?;
            for bound in ["start", "stop"] {
                let symbol = self.module.declare_data(&format!("__{bound}_{section}"), Linkage::Import, true, false)?;
                let symbol = self.module.declare_data_in_data(symbol, &mut data);
                data.write_data_addr(bytes.len() as u32, symbol, 0);
                bytes.extend([0; 8]);
            }
        }
        bytes.extend(VERSION.bytes().chain(std::iter::repeat(0)).take(VERSION_BYTES));
        data.define(bytes.into());
        data.set_align(ALIGNMENT as u64);
        let image = self.module.declare_data(name, linkage, false, false)?;
        self.module.define_data(image, &data)?;
        Ok(image)
    }

    /// The bytes of the object file.
    pub fn finish(self) -> Result<Vec<u8>, Error> {
        let mut product = self.module.finish();
        // GNU ld retains a section on request only in an object that says it is for GNU.
        product.object.flags = FileFlags::Elf { os_abi: elf::ELFOSABI_GNU, abi_version: 0, e_flags: 0 };
        product.emit().map_err(|error| Error::Machine(format!("cannot write the object: {error}")))
    }

    /// Every record is writable, so that all the parts of a section are of one type.
    fn define_anonymous(&mut self, data: &DataDescription) -> Result<(), Error> {
        let id = self.module.declare_anonymous_data(true, false)?;
        Ok(self.module.define_data(id, data)?)
    }

    fn link(&mut self, name: &'static str) -> DataId {
        *self.links.entry(name).or_insert_with(|| {
            let symbol = format!("tollgate.{name}");
            // The embedder may have taken that symbol.
            let id = match self.module.get_name(&symbol) {
                None => self.module.declare_data(&symbol, Linkage::Local, true, false),
                Some(_) => self.module.declare_anonymous_data(true, false),
            };
            let id = id.expect("the symbol is new");
            self.module.define_data(id, &record(LINKS_SECTION, name.as_bytes())).expect("the data is new");
            id
        })
    }
}

fn record(section: &str, bytes: &[u8]) -> DataDescription {
    let mut data = DataDescription::new();
    data.define(records::record(bytes).into());
    data.set_custom_section(section);
    data.set_align(ALIGNMENT as u64);
    // Nothing refers to stack maps, and `--gc-sections` would drop them.
    data.set_used(true);
    data
}

impl Linker for ObjectLinker {
    fn stub(&mut self, name: &'static str, _helper: Helper) -> Result<Stub, Error> {
        let host = Host::StoredAt(self.link(name));
        trampolines::stub(&mut self.module, &self.context, host).map(|id| Stub(Address::Symbol(name_of(id))))
    }

    fn exit(&mut self, name: &'static str, signature: &Signature, _host: *const u8) -> Result<UserExternalName, Error> {
        let host = Host::StoredAt(self.link(name));
        trampolines::exit(&mut self.module, &self.context, signature, host).map(name_of)
    }

    fn address(&mut self, name: &'static str, _address: usize) -> Address {
        // A module keeps its data in this namespace.
        Address::StoredAt(UserExternalName::new(1, self.link(name).as_u32()))
    }
}
