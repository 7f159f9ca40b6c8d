//! Any bytes as an archive: the verifier, and then the listing, the loader and a collector on what it accepts.
//!
//! The checksum and the fingerprint are made right first. The bytes that stood for the checksum choose how to load.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use tempfile::NamedTempFile;
use tollgate_lang::machine::{Machine, Output};
use tollgate_lang::{Checked, ENGINES, Load, Source, check};
use tollgate_runtime::archive::Archive;
use tollgate_runtime::{HeapConfig, RefWidth, collector_names};

const CHECKSUM: Range<usize> = 12..16;
const FINGERPRINT: Range<usize> = 16..48;
const HEAP_BYTES: usize = 16 << 20;

/// The archive of the program that loads each input.
pub static GENUINE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let machine = Machine::new(Arc::new(program()), &HeapConfig::default(), Output::new(io::sink(), io::sink()));
    machine.unwrap().dump(&ENGINES[0]).unwrap()
});

fn program() -> Checked {
    check(Source::new("walk.toll", include_str!("walk.toll")).unwrap()).unwrap()
}

/// Says whether `input` was loaded.
///
/// # Panics
/// If the program fails on what was loaded, or a terminal would obey what is said of the file.
pub fn run(input: &[u8]) -> bool {
    let mut file = input.to_vec();
    if file.len() >= FINGERPRINT.end {
        file[FINGERPRINT].copy_from_slice(&GENUINE[FINGERPRINT]);
        let checksum = crc32fast::hash(&file[CHECKSUM.end..]);
        file[CHECKSUM].copy_from_slice(&checksum.to_le_bytes());
    }
    match Archive::from_bytes(&file) {
        Ok(archive) => {
            let text = format!("{}{}", archive.summary(), archive.listing());
            assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
            load(&file, input[CHECKSUM].try_into().unwrap())
        }
        Err(refusal) => {
            assert!(!refusal.to_string().contains(char::is_control), "{refusal:?}");
            false
        }
    }
}

fn load(file: &[u8], choices: [u8; 4]) -> bool {
    let [collector, load, heap, engine] = choices.map(usize::from);
    let config = HeapConfig {
        collector: collector_names().nth(collector % collector_names().count()).unwrap().into(),
        limit: HEAP_BYTES,
        refs: if heap & 1 == 0 { RefWidth::Bits32 } else { RefWidth::Bits64 },
        stress: heap & 2 != 0,
        verify: true,
        ..HeapConfig::default()
    };
    let mut copy = NamedTempFile::new().unwrap();
    copy.write_all(file).unwrap();
    let (output, load) = (Output::new(io::sink(), io::sink()), Load::ALL[load % Load::ALL.len()]);
    // SAFETY: nothing else knows of the file, and it is not written again.
    let machine = unsafe { Machine::with_archive(program(), &config, output, copy.path().into(), load) }.unwrap();
    // Compiling takes far longer than all the rest, so only one choice has the JIT.
    let run = machine.run(&ENGINES[usize::from(engine != 0)], &[], 1);
    run.result.unwrap();
    run.machine.archive_report().is_some_and(|report| report.used)
}
