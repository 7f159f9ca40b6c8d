//! The size of each barrier, counted in the listings of functions that make one access.

use std::io;
use std::sync::Arc;

use tollgate_backends::Target;
use tollgate_lang::machine::{Machine, Output};
use tollgate_lang::{Source, check, jit};
use tollgate_runtime::HeapConfig;

use crate::lab::Lab;
use crate::report::{Report, Table, code};

const PROBES: &str = "
struct Node { next: Node, weak peer: Node }
fn field_load(node: Node) -> Node { return node.next; }
fn field_store(node: Node, next: Node) { node.next = next; }
fn element_store(nodes: [Node], index: i64, node: Node) { nodes[index] = node; }
fn compare_and_swap(node: Node, old: Node, next: Node) -> bool { return cas(node.next, old, next); }
fn weak_load(node: Node) -> Node { return node.peer; }
fn main() {}";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Size {
    instructions: usize,
    bytes: usize,
}

/// The code that a listing marks with one barrier's name.
#[derive(Clone, Debug, Default, PartialEq)]
struct Barrier {
    name: String,
    fast: Size,
    slow: Size,
}

fn barriers_in(listing: &str) -> Vec<Barrier> {
    let mut barriers = Vec::<Barrier>::new();
    let mut lines = listing.lines();
    // An instruction ends where the next begins, and the last at the size that the heading gives.
    let heading = lines.next().and_then(|line| line.split_whitespace().nth(2)?.parse().ok());
    let (mut end, mut is_slow) = (heading.unwrap_or(0), listing.contains("slow paths:"));
    for line in lines.rev() {
        is_slow &= line.trim() != "slow paths:";
        let Some((offset, rest)) = line.trim_start().split_once("  ") else { continue };
        let Ok(start) = usize::from_str_radix(offset, 16) else { continue };
        if let Some((_, name)) = rest.split_once("; BARRIER ") {
            let known = barriers.iter().position(|barrier| barrier.name == name);
            let mut barrier =
                known.map_or(Barrier { name: name.into(), ..Default::default() }, |at| barriers.remove(at));
            let size = if is_slow { &mut barrier.slow } else { &mut barrier.fast };
            *size = Size { instructions: size.instructions + 1, bytes: size.bytes + end - start };
            barriers.insert(0, barrier);
        }
        end = start;
    }
    barriers
}

/// The name of each probe, and its barriers on each target.
fn probe(gc: &str) -> io::Result<Vec<(String, Vec<Vec<Barrier>>)>> {
    let program = Arc::new(Source::new("probes", PROBES).and_then(check).map_err(io::Error::other)?);
    let config = HeapConfig { collector: gc.into(), limit: 64 << 20, ..HeapConfig::default() };
    let machine = Machine::new(program.clone(), &config, Output::standard()).map_err(io::Error::other)?;
    let mut probes: Vec<_> = program.functions.values().map(|function| (function.name.clone(), Vec::new())).collect();
    for target in Target::ALL {
        let listings = jit::list(&machine, target, &Vec::from_iter(program.functions.keys()));
        for ((_, targets), listed) in probes.iter_mut().zip(listings.map_err(io::Error::other)?) {
            targets.push(barriers_in(&listed.text));
        }
    }
    Ok(probes)
}

pub fn measure(lab: &mut Lab) -> io::Result<Report> {
    let paths = Target::ALL.into_iter().flat_map(|target| [format!("{target} fast"), format!("{target} slow")]);
    let mut table = Table::new("instructions (bytes)", ["access".into(), "barrier".into()].into_iter().chain(paths));
    for gc in lab.collectors() {
        for (access, targets) in probe(gc.name)? {
            for Barrier { name, .. } in &targets[0] {
                let same = targets.iter().map(|barriers| barriers.iter().find(|barrier| barrier.name == *name));
                let sizes = same.flat_map(|barrier| barrier.map_or_else(Default::default, |it| [it.fast, it.slow]));
                let cells = sizes.map(|Size { instructions, bytes }| match instructions {
                    0 => "-".into(),
                    _ => format!("{instructions} ({bytes})"),
                });
                table.row(code(gc), [access.replace('_', " "), name.clone()].into_iter().chain(cells));
            }
        }
    }
    let mut report = Report::default();
    report.table(table);
    Ok(report)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::systems::FAMILIES;

    #[test]
    fn marked_instructions_are_counted_by_path() {
        let listing = "fn link: 32 bytes of x86_64
  barriers: 2 emitted (1 log, 1 mark), 0 elided
     4 | node.next  = next;
        0  test rax, rax                                    ; BARRIER log
        3  jne 0x11                                         ; BARRIER log
        9  mov byte ptr [rax], 1                            ; BARRIER mark
       10  ret
  slow paths:
       11  call trap                                        ; trap: null reference
       1b  jmp 9                                            ; BARRIER log
";
        let size = |instructions, bytes| Size { instructions, bytes };
        let log = Barrier { name: "log".into(), fast: size(2, 9), slow: size(1, 5) };
        assert_eq!(barriers_in(listing), [log, Barrier { name: "mark".into(), fast: size(1, 7), slow: size(0, 0) }]);
    }

    #[test]
    fn real_listings_are_understood() {
        for family in FAMILIES {
            let (_, targets) = probe(family.gc).unwrap().into_iter().find(|(name, _)| name == "field_store").unwrap();
            assert!(targets.iter().all(|barriers| barriers.iter().any(|barrier| barrier.fast.bytes > 0)));
            let aarch64 = &targets[Target::ALL.iter().position(|&target| target == Target::Aarch64).unwrap()];
            assert!(aarch64.iter().flat_map(|it| [it.fast, it.slow]).all(|size| size.bytes == 4 * size.instructions));
        }
        assert!(probe("none").unwrap().iter().all(|(_, targets)| targets.concat().is_empty()));
    }
}
