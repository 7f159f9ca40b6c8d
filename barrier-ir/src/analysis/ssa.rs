//! Restoring SSA form for one variable that a pass has given several definitions.
//!
//! Every block that the variable is live into gets a provisional parameter. Those that see only one value are then
//! struck out until none is left, which is minimal for reducible graphs. The time is that of the live range.

use cranelift_codegen::ir::{Block, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::flow::Flow;
use crate::Body;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    Value(Value),
    /// The provisional parameter with this number.
    Merge(usize),
}

struct Merge {
    block: Block,
    inputs: SmallVec<[Source; 2]>,
    /// Itself, until it is struck out or made real.
    means: Source,
}

/// The variable's value at the start of each block in `wanted`. `at_end` gives the last definition in a block, if
/// it has one; it is asked only about definitions that are used. Some definition lies on every path to `wanted`.
pub(crate) fn values_at_start(
    body: &mut Body,
    flow: &Flow,
    ty: Type,
    wanted: &[Block],
    mut at_end: impl FnMut(&mut Body, Block) -> Option<Value>,
) -> Vec<Value> {
    let mut merges = Vec::<Merge>::new();
    let mut numbers = FxHashMap::default();
    let mut merge_at = |merges: &mut Vec<Merge>, block: Block| {
        Source::Merge(*numbers.entry(block).or_insert_with(|| {
            merges.push(Merge { block, inputs: SmallVec::new(), means: Source::Merge(merges.len()) });
            merges.len() - 1
        }))
    };
    let answers: Vec<Source> = wanted.iter().map(|&block| merge_at(&mut merges, block)).collect();
    let mut next = 0;
    while let Some(&Merge { block, .. }) = merges.get(next) {
        for edge in flow.incoming(block) {
            let input = at_end(body, edge.from).map_or_else(|| merge_at(&mut merges, edge.from), Source::Value);
            merges[next].inputs.push(input);
        }
        next += 1;
    }

    let mut standing: Vec<usize> = (0..merges.len()).collect();
    standing.sort_unstable_by_key(|&merge| flow.rank(merges[merge].block));
    loop {
        let before = standing.len();
        standing.retain(|&merge| !strike_out(&mut merges, merge));
        if standing.len() == before {
            break;
        }
    }

    for &merge in &standing {
        merges[merge].means = Source::Value(body.func.dfg.append_block_param(merges[merge].block, ty));
    }
    let value = |merges: &mut Vec<Merge>, source| match meaning(merges, source) {
        Source::Value(value) => value,
        Source::Merge(_) => unreachable!("every merge was struck out or made real"),
    };
    for &merge in &standing {
        for (position, edge) in flow.incoming(merges[merge].block).iter().enumerate() {
            let input = merges[merge].inputs[position];
            edge.append_argument(body, value(&mut merges, input));
        }
    }
    answers.into_iter().map(|answer| value(&mut merges, answer)).collect()
}

fn strike_out(merges: &mut [Merge], merge: usize) -> bool {
    let mut only = None;
    for position in 0..merges[merge].inputs.len() {
        let input = meaning(merges, merges[merge].inputs[position]);
        if input != Source::Merge(merge) && *only.get_or_insert(input) != input {
            return false;
        }
    }
    merges[merge].means = only.expect("a definition lies on every path");
    true
}

fn meaning(merges: &mut [Merge], source: Source) -> Source {
    let mut last = source;
    while let Source::Merge(merge) = last
        && merges[merge].means != last
    {
        last = merges[merge].means;
    }
    let mut step = source;
    while let Source::Merge(merge) = step
        && step != last
    {
        step = std::mem::replace(&mut merges[merge].means, last);
    }
    last
}
