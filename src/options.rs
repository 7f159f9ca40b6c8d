//! The options that several commands share.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use tollgate_lang::machine::EngineKind;
use tollgate_lang::{ENGINES, jit};
use tollgate_runtime::{HeapConfig, RefWidth, collector_names};

/// The options that decide what code a program compiles to.
#[derive(clap::Args)]
pub struct HeapOptions {
    /// The collector and its barriers
    #[arg(long, default_value_t = HeapConfig::default().collector, value_parser = PossibleValuesParser::new(collector_names()))]
    gc: String,
    /// The most memory for objects and the collector's reserves, such as 64m or 2g
    #[arg(long, value_name = "SIZE", default_value = "1g", value_parser = size)]
    heap: usize,
    /// The bits in a reference [default: 32 where the heap allows]
    #[arg(long, value_name = "BITS", value_parser = PossibleValuesParser::new(["32", "64"]).map(width))]
    refs: Option<RefWidth>,
}

impl HeapOptions {
    pub fn config(&self) -> HeapConfig {
        HeapConfig {
            collector: self.gc.clone(),
            limit: self.heap,
            refs: self.refs.unwrap_or_default(),
            ..HeapConfig::default()
        }
    }
}

fn width(bits: String) -> RefWidth {
    if bits == "32" { RefWidth::Bits32 } else { RefWidth::Bits64 }
}

/// A number of bytes, or of the powers of 1024 that `k`, `m`, `g` and `t` stand for.
fn size(text: &str) -> Result<usize, &'static str> {
    let lower = text.to_ascii_lowercase();
    let scaled =
        ['k', 'm', 'g', 't'].into_iter().zip(1..).find_map(|(unit, power)| Some((lower.strip_suffix(unit)?, power)));
    let (digits, power) = scaled.unwrap_or((&lower, 0));
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err("expected a whole number and perhaps k, m, g or t, such as 64m");
    }
    digits.parse().ok().and_then(|count: usize| count.checked_mul(1024usize.pow(power))).ok_or("the size is too large")
}

#[derive(clap::Args)]
pub struct EngineOption {
    /// What runs the program
    #[arg(long, default_value = ENGINES[0].name, value_parser = engine_parser())]
    pub engine: EngineKind,
}

fn engine_parser() -> impl TypedValueParser<Value = EngineKind> {
    one_of(ENGINES.iter().copied().chain([jit::UNOPTIMISED]), |engine| engine.name)
}

/// Parses the name of one of `values`.
pub fn one_of<T: Copy + Send + Sync + 'static>(
    values: impl IntoIterator<Item = T>,
    name_of: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    let values = Vec::from_iter(values);
    PossibleValuesParser::new(values.iter().copied().map(name_of))
        .map(move |name| *values.iter().find(|&&value| name_of(value) == name).expect("the name came from this list"))
}
