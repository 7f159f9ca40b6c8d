//! The checker: shows, from a function's final CLIF, that no barrier and no root is missing.
//!
//! It shares no logic with the emitter or the passes, and believes none of their conclusions. What it takes on trust
//! are the [`Claims`]: which instruction makes each access and what the front end said that it means, which values are
//! references or new objects, and which calls cannot collect. Holders, slots, values, barriers and every reason for a barrier's
//! absence are found again from the instructions. It shows that:
//!
//! - no address of or in an object is in a register across a safepoint;
//! - each stack slot that such an address is read back from was mapped at every safepoint since it was written, and
//!   each mapped slot has been written;
//! - no address goes into an object except by an access to a reference;
//! - each ordered access has its ordering, and a fence comes before whatever may publish a new object;
//! - an object that was replaced by its fields had no use that could tell;
//! - each access has what the [`BarrierRules`] of its set demand, with no safepoint between the two.
//!
//! A search stops at a safepoint, or where an earlier one has asked the same. So the time is linear in the
//! function and the live ranges of its references.

mod code;
mod counted;
mod order;
mod paths;
mod replaced;
mod roots;
mod sites;
mod terms;

pub use code::Code;
pub use counted::Run;
use cranelift_codegen::ir::{Function, Inst, SourceLoc, Value};
pub use paths::Event;
pub(crate) use replaced::check_replacement;
use rustc_hash::{FxHashMap, FxHashSet};
pub use sites::Site;
pub use terms::{Sweep, Term};

use crate::node::{AccessNode, Node};
use crate::{Body, Environment, Error, RefKind, Role, Treatment};

/// What a barrier set's code must look like. Write it from the barrier's definition, and not from its emitter.
pub trait BarrierRules {
    /// Says which rule, if any, the code around `site` breaks. It is asked about each access to a reference that is
    /// not raw.
    fn check(&self, code: &Code<'_>, site: &Site) -> Result<(), &'static str>;

    /// Whether to be asked about accesses to numbers as well.
    fn covers_numbers(&self) -> bool {
        false
    }
}

/// What a function is meant to do, by the instructions and values of its final CLIF.
#[derive(Clone, Debug, Default)]
pub struct Claims {
    references: Vec<(Value, RefKind)>,
    allocations: Vec<Value>,
    /// Where the front end asked to publish what it has written.
    publications: Vec<Inst>,
    leaf_calls: FxHashSet<Inst>,
    accesses: FxHashMap<Inst, AccessNode>,
    /// The instructions of barriers, which may put addresses where they like.
    in_barriers: FxHashSet<Inst>,
    positions: FxHashMap<Inst, SourceLoc>,
}

impl Claims {
    pub(crate) fn of(body: &Body) -> Self {
        let references = crate::analysis::references::sources(body).collect();
        let (allocations, publications) = (body.marks.allocations.clone(), body.marks.publications.clone());
        let mut claims = Self { references, allocations, publications, ..Self::default() };
        for inst in body.insts() {
            let origin = body.origins[body.origin(inst)];
            claims.positions.insert(inst, origin.position);
            claims.accesses.extend(body.marks.sites[inst].map(|access| (inst, access)));
            claims.leaf_calls.extend(matches!(body.node(inst), Some(Node::LeafCall)).then_some(inst));
            claims.in_barriers.extend(matches!(origin.role, Role::Barrier(_)).then_some(inst));
        }
        claims
    }
}

/// An instruction, and the rule that it breaks.
type Broken = (Inst, &'static str);

pub(crate) fn check(
    func: &Function,
    claims: &Claims,
    environment: &Environment,
    total_store_order: bool,
) -> Result<(), Error> {
    let code = Code::new(func, claims, environment);
    let all = || -> Result<(), Broken> {
        if environment.stack_maps {
            roots::check(&code)?;
        }
        order::check(&code, total_store_order)?;
        let Some(rules) = environment.barriers.rules() else { return Ok(()) };
        code.insts().try_for_each(|inst| {
            let is_covered = |claim: &&AccessNode| {
                claim.decorators.treatment != Treatment::Raw
                    && (rules.covers_numbers() || claim.kind.as_ref_kind().is_some())
            };
            let Some(claim) = claims.accesses.get(&inst).filter(is_covered) else { return Ok(()) };
            let site = code.site(inst, claim).ok_or((inst, "an access is not made in a way that the checker knows"))?;
            rules.check(&code, &site).map_err(|rule| (inst, rule))
        })
    };
    all().map_err(|broken| unsound(func, claims.positions.get(&broken.0).copied().unwrap_or_default(), broken))
}

fn unsound(func: &Function, position: SourceLoc, (inst, rule): Broken) -> Error {
    Error::Unsound { position, rule, instruction: func.dfg.display_inst(inst).to_string() }
}
