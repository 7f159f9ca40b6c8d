//! What an access costs in Rust, where the runtime's API runs each barrier's twin.

use std::error::Error;
use std::io;
use std::time::Instant;

use tollgate_runtime::{Decorators, Field, FieldKind, Heap, HeapConfig, Local, Mutator, Ref, StructType};

use crate::lab::Lab;
use crate::report::{Report, Table, code, number};
use crate::systems::NONE;

type Fallible<T> = Result<T, Box<dyn Error + Send + Sync>>;

const NODES: usize = 1024;
/// How many times each operation is applied to each node in one timing.
const SWEEPS: usize = 2_000;
const ROUNDS: usize = 5;
const PLAIN: Decorators = Decorators::PLAIN;

/// Old nodes in an array. Every operation leaves them in one ring, in the order of the array.
struct Ring {
    mutator: Mutator,
    node: StructType,
    next: Field,
    nodes: Local,
    spare: Local,
}

/// Each makes one access for each node.
type Sweep = fn(&mut Ring) -> Fallible<()>;

const OPERATIONS: [(&str, Sweep); 5] = [
    ("field load", |ring| ring.walk(|_, _| true)),
    ("field load and store", |ring| {
        ring.walk(|node, next| {
            node.field(ring.next).store_ref(Some(next), PLAIN);
            true
        })
    }),
    ("field load and compare-and-swap", |ring| {
        ring.walk(|node, next| node.field(ring.next).compare_exchange_ref(Some(next), Some(next)).is_ok())
    }),
    ("array copy, for each element", |ring| Ok(ring.mutator.copy_array((ring.nodes, 0), (ring.spare, 0), NODES)?)),
    ("allocation", |ring| (0..NODES).try_for_each(|_| Ok(ring.mutator.new_struct(&ring.node).map(drop)?))),
];

impl Ring {
    fn new(heap: &Heap) -> Fallible<Self> {
        let (node, array) = (heap.define_struct(&[FieldKind::Ref])?, heap.define_array(FieldKind::Ref)?);
        let mut mutator = heap.attach();
        let (nodes, spare) = (mutator.new_array(array, NODES)?.root(), mutator.new_array(array, NODES)?.root());
        let mut ring = Self { mutator, next: node.field(0), node, nodes, spare };
        for index in 0..NODES {
            let made = ring.mutator.new_struct(&ring.node)?.root();
            ring.array().element(index)?.store_ref(ring.mutator.get(made), PLAIN);
        }
        for index in 0..NODES {
            ring.at(index)?.field(ring.next).store_ref(Some(ring.at((index + 1) % NODES)?), PLAIN);
        }
        ring.mutator.collect();
        Ok(ring)
    }

    fn array(&self) -> Ref<'_> {
        self.mutator.get(self.nodes).expect("the array is rooted")
    }

    fn at(&self, index: usize) -> Fallible<Ref<'_>> {
        Ok(self.array().element(index)?.load_ref(PLAIN).ok_or("a node is missing")?)
    }

    /// Goes once round, and gives `visit` each node and the next. That says whether it succeeded.
    fn walk(&self, visit: impl Fn(Ref, Ref) -> bool) -> Fallible<()> {
        let mut node = self.at(0)?;
        for _ in 0..NODES {
            let next = node.field(self.next).load_ref(PLAIN).filter(|&next| visit(node, next));
            node = next.ok_or("the ring is broken")?;
        }
        if node == self.at(0)? { Ok(()) } else { Err("the ring does not close".into()) }
    }
}

/// The nanoseconds that one access of each kind takes.
fn time(gc: &str, sweeps: usize) -> Fallible<Vec<f64>> {
    let heap = Heap::new(&HeapConfig { collector: gc.into(), limit: 64 << 20, ..HeapConfig::default() })?;
    let mut ring = Ring::new(&heap)?;
    let time_one = |(_, sweep): (_, Sweep)| {
        let began = Instant::now();
        (0..sweeps).try_for_each(|_| sweep(&mut ring))?;
        Ok(began.elapsed().as_nanos() as f64 / (sweeps * NODES) as f64)
    };
    OPERATIONS.into_iter().map(time_one).collect()
}

pub fn measure(lab: &mut Lab) -> io::Result<Report> {
    let systems = [&[NONE], &lab.collectors()[..]].concat();
    let mut least = vec![[f64::INFINITY; OPERATIONS.len()]; systems.len()];
    for _ in 0..lab.rounds(ROUNDS) {
        for (system, least) in systems.iter().zip(&mut least) {
            let times = time(system.name, SWEEPS).map_err(io::Error::other)?;
            least.iter_mut().zip(times).for_each(|(least, ns)| *least = least.min(ns));
        }
    }
    let mut table = Table::new("ns", systems.iter().map(code));
    for (index, (name, _)) in OPERATIONS.into_iter().enumerate() {
        table.row(name, least.iter().map(|times| number(times[index])));
    }
    let mut report = Report::default();
    report.table(table);
    Ok(report)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_operation_runs_under_every_collector() {
        for gc in tollgate_runtime::collector_names() {
            assert_eq!(time(gc, 2).unwrap().len(), OPERATIONS.len());
        }
    }
}
