//! Disassembly.

use std::collections::BTreeMap;

use capstone::Capstone;
use capstone::arch::{BuildsCapstone, arm64, x86};
use cranelift_module::ModuleRelocTarget;
use tollgate_barrier_ir::Compiled;
use tollgate_barrier_ir::codegen::ir::UserExternalName;

use super::{Builder, Legend, Listing};
use crate::{Error, MachineCode, Target};

impl Listing {
    /// A function's machine code.
    pub fn of_machine_code(
        target: Target,
        name: &str,
        code: &MachineCode,
        compiled: &Compiled,
        legend: &dyn Legend,
    ) -> Result<Self, Error> {
        let failed = |error: capstone::Error| Error::Machine(format!("cannot disassemble: {error}"));
        let mut capstone = match target {
            Target::X86_64 => Capstone::new().x86().mode(x86::ArchMode::Mode64).build(),
            Target::Aarch64 => Capstone::new().arm64().mode(arm64::ArchMode::Arm).build(),
        }
        .map_err(failed)?;
        capstone.set_skipdata(true).map_err(failed)?;
        // Constants follow the code.
        let end = compiled.spans.last().map_or(code.bytes.len(), |span| span.code.end as usize);
        let instructions = capstone.disasm_all(&code.bytes[..end], 0).map_err(failed)?;
        let symbols: BTreeMap<u32, String> = (code.relocations.iter())
            .filter_map(|reloc| match reloc.name {
                ModuleRelocTarget::User { namespace, index } => {
                    Some((reloc.offset, legend.symbol(&UserExternalName::new(namespace, index))))
                }
                _ => None,
            })
            .collect();

        let mut builder = Builder::new(compiled, legend, true);
        for instruction in instructions.iter() {
            let offset = instruction.address() as u32;
            let symbol =
                symbols.range(offset..offset + instruction.len() as u32).next().map(|(_, symbol)| symbol.as_str());
            let mnemonic = instruction.mnemonic().unwrap_or_default();
            let text = format!("{mnemonic} {}", symbol.or(instruction.op_str()).unwrap_or_default());
            builder.instruction(compiled.origin_at(offset), Some(offset), text.trim_end().to_owned());
        }
        Ok(builder.finish(name, format!("{end} bytes of {target}")))
    }
}
