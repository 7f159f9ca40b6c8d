//! Archived globals: how a program describes itself to an archive, and the tests that guard them while it loads.

mod guards;

pub(crate) use guards::add_guards;
use sha2::{Digest, Sha256};
use tollgate_runtime::Heap;
use tollgate_runtime::archive::{ArchiveTypes, Reference, RootType, Schema};

use crate::machine::Layout;
use crate::tree::{GlobalId, Program, Type};

/// When an archive's objects are built.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Load {
    /// On a thread of the loader's own, beside compilation and the other initialisers, and all before `main`.
    Streamed,
    /// Before anything else.
    Eager,
    /// Root by root, each at its first use.
    Lazy,
}

impl Load {
    /// All of them. The first is the default.
    pub const ALL: [Self; 3] = [Self::Streamed, Self::Eager, Self::Lazy];

    /// What `--load` calls it.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Streamed => "streamed",
            Self::Eager => "eager",
            Self::Lazy => "lazy",
        }
    }
}

/// The archived globals, which are the archive's roots in this order.
pub(crate) fn roots(program: &Program) -> impl Iterator<Item = GlobalId> {
    program.globals.iter().filter(|(_, global)| global.archived).map(|(id, _)| id)
}

/// Of the source text alone: not of its path, the options or this tool. White space at the end of a line or of the file
/// is left out, since it means nothing and editors and checkouts change it unasked.
fn fingerprint(text: &str) -> [u8; 32] {
    let lines = text.trim_ascii_end().lines().map(str::trim_ascii_end);
    lines.fold(Sha256::new(), |hash, line| hash.chain_update(line).chain_update("\n")).finalize().into()
}

pub(crate) fn schema(program: &Program) -> Schema {
    let root = |id: GlobalId| {
        let global = &program.globals[id];
        RootType { name: global.name.clone(), reference: target(program, global.ty).map(Reference::to) }
    };
    Schema { fingerprint: fingerprint(program.source.text()), roots: roots(program).map(root).collect() }
}

/// Types go by the names that the source gives them.
pub(crate) fn types(program: &Program, layout: &Layout, heap: &Heap) -> ArchiveTypes {
    let mut types = ArchiveTypes::new(heap);
    for (id, declared) in &program.structs {
        let targets = declared.fields.iter().filter_map(|&field| target(program, program.fields[field].ty));
        types.add(layout.structs[id].id(), &declared.name, targets);
    }
    for (id, &element) in &program.arrays {
        types.add(layout.arrays[id].id(), &program.type_name(Type::Array(id)), target(program, element));
    }
    types
}

fn target(program: &Program, ty: Type) -> Option<String> {
    ty.is_reference().then(|| program.type_name(ty))
}
