//! The ways of running a program, and which of them one program gets.

use std::fmt;

use tollgate_lang::machine::EngineKind;
use tollgate_lang::{ENGINES, Load, jit};
use tollgate_runtime::{HeapConfig, RefWidth};

const HEAP_BYTES: usize = 64 << 20;
/// Both widths, with stress and without, and with no archive or each way of loading one.
const VARIANTS: usize = 16;
const WIDE: usize = 1;
const UNSTRESSED: usize = 2;
const NEXT_START: usize = 4;

#[derive(Clone, Copy)]
pub struct Mode {
    pub engine: EngineKind,
    pub collector: &'static str,
    variant: usize,
}

fn engines() -> impl Iterator<Item = EngineKind> {
    ENGINES.iter().copied().chain([jit::UNOPTIMISED])
}

impl Mode {
    /// The interpreter, on a heap that never collects.
    pub fn oracle() -> Self {
        let engine = engines().find(|engine| engine.name == "interp").expect("there is an interpreter");
        Self { engine, collector: "none", variant: UNSTRESSED }
    }

    pub fn all(collector: &'static str) -> impl Iterator<Item = Self> {
        engines().flat_map(move |engine| (0..VARIANTS).map(move |variant| Self { engine, collector, variant }))
    }

    /// Each engine has one variant, which moves on with the `turn`. Where there are barriers to leave out, the
    /// optimising JIT has both widths under stress, and one without, when objects stay young and buffers last.
    pub fn share(collector: &'static str, turn: u8) -> impl Iterator<Item = Self> {
        engines().zip(0..).flat_map(move |(engine, index)| {
            let own = usize::from(turn) + index * (NEXT_START + WIDE);
            let stressed = own & !UNSTRESSED;
            let variants = match index {
                0 if collector != "none" => {
                    vec![stressed, (stressed ^ WIDE) + NEXT_START, (own | UNSTRESSED) + 2 * NEXT_START]
                }
                _ => vec![own],
            };
            variants.into_iter().map(move |variant| Self { engine, collector, variant: variant % VARIANTS })
        })
    }

    pub fn load(self) -> Option<Load> {
        (self.variant / NEXT_START).checked_sub(1).map(|index| Load::ALL[index])
    }

    pub fn config(self) -> HeapConfig {
        HeapConfig {
            collector: self.collector.into(),
            limit: HEAP_BYTES,
            refs: if self.variant & WIDE == 0 { RefWidth::Bits32 } else { RefWidth::Bits64 },
            stress: self.variant & UNSTRESSED == 0,
            verify: true,
            ..HeapConfig::default()
        }
    }
}

/// As options of `tollgate run`.
impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let HeapConfig { collector, limit, refs, stress, .. } = self.config();
        let (refs, stress) = (if refs == RefWidth::Bits32 { 32 } else { 64 }, if stress { " --stress" } else { "" });
        write!(f, "--engine {} --gc {collector} --heap {limit} --refs {refs} --verify{stress}", self.engine.name)?;
        self.load().map_or(Ok(()), |load| write!(f, " --load {}", load.name()))
    }
}
