//! Disassembly for inspecting barriers: machine code under the source lines that it came from.

mod linker;

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;

use capstone::Capstone;
use capstone::arch::{BuildsCapstone, arm64, x86};
use cranelift_module::ModuleRelocTarget;
pub use linker::ListingLinker;
use tollgate_barrier_ir::codegen::ir::{SourceLoc, TrapCode, UserExternalName};
use tollgate_barrier_ir::{BarrierRecord, Compiled, Fate, OriginId, Role};

use crate::{Error, MachineCode, Target};

/// What only the front end knows.
pub trait Legend {
    /// The number and the text of the line that `position` is on.
    fn line(&self, position: SourceLoc) -> Option<(u32, String)>;
    /// The name of a function or a stub.
    fn symbol(&self, name: &UserExternalName) -> String;
    /// What a trap code means.
    fn trap(&self, code: TrapCode) -> String;
}

/// The listing of one function.
pub fn list(
    target: Target,
    name: &str,
    code: &MachineCode,
    compiled: &Compiled,
    legend: &dyn Legend,
) -> Result<String, Error> {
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

    let mut page = Page::new(compiled, legend);
    page.line(format_args!("fn {name}: {end} bytes of {target}"));
    page.line(format_args!("  barriers: {}", summary(&compiled.barriers)));
    for instruction in instructions.iter() {
        let offset = instruction.address() as u32;
        let origin = compiled.origin_at(offset);
        origin.inspect(|&origin| page.move_to(origin));
        let symbol = symbols.range(offset..offset + instruction.len() as u32).next().map(|(_, symbol)| symbol.as_str());
        let mnemonic = instruction.mnemonic().unwrap_or_default();
        let text = format!("{mnemonic} {}", symbol.or(instruction.op_str()).unwrap_or_default());
        match origin.and_then(|origin| remark(compiled.role(origin), legend)) {
            Some(remark) => page.line(format_args!("    {offset:>5x}  {text:<48} ; {remark}")),
            None => page.line(format_args!("    {offset:>5x}  {}", text.trim_end())),
        }
    }
    page.show_the_rest();
    Ok(page.text)
}

fn remark(role: Role, legend: &dyn Legend) -> Option<String> {
    match role {
        Role::Barrier(name) => Some(format!("BARRIER {name}")),
        Role::Allocation => Some("allocation".into()),
        Role::Poll => Some("poll".into()),
        Role::Spill => Some("stack map".into()),
        Role::Trap(code) => Some(format!("trap: {}", legend.trap(code))),
        _ => None,
    }
}

fn summary(records: &[BarrierRecord]) -> String {
    let mut emitted = BTreeMap::<&str, usize>::new();
    for record in records.iter().filter(|record| record.fate == Fate::Emitted) {
        *emitted.entry(record.name).or_default() += 1;
    }
    let kinds: Vec<String> = emitted.iter().map(|(name, count)| format!("{count} {name}")).collect();
    let kinds = if kinds.is_empty() { String::new() } else { format!(" ({})", kinds.join(", ")) };
    let elided = records.iter().filter(|record| matches!(record.fate, Fate::Elided(_))).count();
    format!("{} emitted{kinds}, {elided} elided", emitted.values().sum::<usize>())
}

/// A source line, then the lines of the calls that it was inlined at.
type Lines = Vec<u32>;

struct Page<'a> {
    compiled: &'a Compiled,
    legend: &'a dyn Legend,
    text: String,
    current: Lines,
    in_slow_paths: bool,
    lines: HashMap<OriginId, Lines>,
    /// The barriers that are not where their access is, until that line has been shown.
    absent: BTreeMap<Lines, Vec<BarrierRecord>>,
}

impl<'a> Page<'a> {
    fn new(compiled: &'a Compiled, legend: &'a dyn Legend) -> Self {
        let (text, current, lines, absent) = Default::default();
        let mut page = Self { compiled, legend, text, current, in_slow_paths: false, lines, absent };
        for &record in compiled.barriers.iter().filter(|record| record.fate != Fate::Emitted) {
            let lines = page.lines_of(record.origin);
            page.absent.entry(lines).or_default().push(record);
        }
        page
    }

    fn line(&mut self, text: std::fmt::Arguments<'_>) {
        writeln!(self.text, "{text}").expect("a string takes any text");
    }

    fn lines_of(&mut self, origin: OriginId) -> Lines {
        let numbers =
            || self.compiled.positions(origin).filter_map(|position| Some(self.legend.line(position)?.0)).collect();
        self.lines.entry(origin).or_insert_with(numbers).clone()
    }

    fn move_to(&mut self, origin: OriginId) {
        if self.compiled.is_slow_path(origin) && !self.in_slow_paths {
            self.show_the_rest();
            self.line(format_args!("  slow paths:"));
            (self.in_slow_paths, self.current) = (true, Lines::new());
        }
        self.show_line(origin);
    }

    fn show_line(&mut self, origin: OriginId) {
        let lines = self.lines_of(origin);
        if lines != self.current
            && let Some((number, source)) =
                self.compiled.positions(origin).find_map(|position| self.legend.line(position))
        {
            let calls: Vec<String> = lines[1..].iter().map(u32::to_string).collect();
            let inlined =
                if calls.is_empty() { String::new() } else { format!("   [inlined at {}]", calls.join(", ")) };
            self.line(format_args!("  {number:>4} | {source}{inlined}"));
            self.current.clone_from(&lines);
        }
        for BarrierRecord { name, fate, .. } in self.absent.remove(&lines).unwrap_or_default() {
            match fate {
                Fate::Elided(reason) => self.line(format_args!("           ; elided {name}: {reason}")),
                _ => self.line(format_args!("           ; hoisted {name}: it runs once, before the loop")),
            }
        }
    }

    /// Shows the lines that have lost all their code, and have barriers to account for.
    fn show_the_rest(&mut self) {
        while let Some((_, records)) = self.absent.first_key_value() {
            self.show_line(records[0].origin);
        }
    }
}
