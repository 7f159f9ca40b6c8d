//! The types that each root reaches.
//!
//! A walk from each root would visit shared objects once a root. One walk finds the strongly connected components
//! instead (Tarjan's algorithm), and gives each the union of its own types and its successors' sets.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::encode::Numbered;
use super::graph::Graph;
use crate::Source;

/// One of the distinct sets of a [`Sets`].
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Set(u32);

/// Sets of type numbers, each kept once, as bits. Few are distinct, so unions are remembered.
struct Sets {
    members: Vec<Rc<[u64]>>,
    names: FxHashMap<Rc<[u64]>, Set>,
    unions: FxHashMap<(Set, Set), Set>,
}

impl Sets {
    fn name(&mut self, bits: Rc<[u64]>) -> Set {
        *self.names.entry(bits).or_insert_with_key(|bits| {
            self.members.push(Rc::clone(bits));
            Set(self.members.len() as u32 - 1)
        })
    }

    fn single(&mut self, number: usize) -> Set {
        self.name((0..=number / 64).map(|word| if word == number / 64 { 1 << (number % 64) } else { 0 }).collect())
    }

    fn union(&mut self, left: Set, right: Set) -> Set {
        if let Some(&known) = self.unions.get(&(left, right)) {
            return known;
        }
        let (a, b) = (&self.members[left.0 as usize], &self.members[right.0 as usize]);
        let bits = (0..a.len().max(b.len())).map(|word| a.get(word).unwrap_or(&0) | b.get(word).unwrap_or(&0));
        let union = self.name(bits.collect());
        self.unions.insert((left, right), union);
        union
    }

    fn list(&self, set: Set) -> Vec<u32> {
        let words = self.members[set.0 as usize].iter().zip((0..).step_by(64)).filter(|&(&word, _)| word != 0);
        words
            .flat_map(|(word, first)| (0..64).filter(move |bit| word >> bit & 1 != 0).map(move |bit| first + bit))
            .collect()
    }
}

/// What `lowest` holds for null, and for an object whose component is complete.
const COMPLETE: u32 = u32::MAX;

pub(super) fn types_by_root<S: Source>(graph: &Graph<'_, S>) -> Vec<Vec<u32>> {
    let mut sets = Sets { members: Vec::new(), names: FxHashMap::default(), unions: FxHashMap::default() };
    let empty = sets.name(Rc::new([]));
    let singles: Vec<Set> = (0..=graph.types.len()).map(|number| sets.single(number)).collect();
    let own = graph.nodes.iter().map(|node| singles[usize::from(node.type_number)]);
    let mut reached: Vec<Set> = [empty].into_iter().chain(own).collect();

    // The numbers are already in the order of this walk. Zero is not yet visited.
    let mut lowest = vec![0; reached.len()];
    lowest[0] = COMPLETE;
    let (mut path, mut open) = (Vec::<(u32, usize)>::new(), Vec::new());
    for root in graph.roots.iter().map(|root| root.number) {
        path.extend((lowest[root as usize] == 0).then_some((root, 0)));
        while let Some(&mut (number, ref mut next)) = path.last_mut() {
            let holder = number as usize;
            if lowest[holder] == 0 {
                lowest[holder] = number;
                open.push(number);
            }
            match graph.targets(number).get(*next) {
                Some(&target) if lowest[target as usize] == 0 => path.push((target, 0)),
                Some(&target) => {
                    *next += 1;
                    lowest[holder] = lowest[holder].min(lowest[target as usize]);
                    reached[holder] = sets.union(reached[holder], reached[target as usize]);
                }
                None => {
                    path.pop();
                    let is_first_of_component = lowest[holder] == number;
                    while let Some(member) = open.pop_if(|member| is_first_of_component && *member >= number) {
                        (lowest[member as usize], reached[member as usize]) = (COMPLETE, reached[holder]);
                    }
                }
            }
        }
    }
    graph.roots.iter().map(|root| sets.list(reached[root.number as usize])).collect()
}
