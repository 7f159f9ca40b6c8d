//! The passes, and the order of those that optimise. `Compiler::compile_watched` has the order of the rest.

pub(crate) mod anchors;
pub(crate) mod bases;
pub(crate) mod branch_order;
pub(crate) mod bulk;
pub(crate) mod count;
pub(crate) mod dead_code;
pub(crate) mod elision;
mod escape;
pub(crate) mod expand;
mod hoist;
pub(crate) mod inline;
pub(crate) mod lay_down;
pub(crate) mod loop_barriers;
mod loop_copy;
pub(crate) mod origins;
mod peel;
pub(crate) mod polls;
mod redundancy;
pub(crate) mod reuse_bits;
pub(crate) mod safepoints;
mod selects;
pub(crate) mod simplify;
pub(crate) mod steady;
pub(crate) mod unroll;
mod uses;
pub(crate) mod widen;

use cranelift_codegen::Context;

use crate::checker::check_replacement;
use crate::{Body, Callees, Environment, Error};

/// An object that is held only by one that was just replaced is found in the next round.
const ESCAPE_ROUNDS: usize = 3;

/// Removes what is redundant or dead.
pub(crate) fn tidy(body: &mut Body, environment: &Environment) {
    simplify::run(body);
    if redundancy::run(body, environment) {
        simplify::run(body);
    }
    dead_code::run(body, environment);
}

/// All that is done while accesses are whole, before Cranelift's optimiser.
pub(crate) fn optimise(
    body: &mut Body,
    context: &mut Context,
    environment: &Environment,
    callees: Callees<'_>,
    is_checked: bool,
) -> Result<(), Error> {
    if inline::run(body, context, callees)? {
        tidy(body, environment);
    }
    for _ in 0..ESCAPE_ROUNDS {
        let replace = |body: &mut Body| escape::run(body, environment);
        let has_replaced = if is_checked { check_replacement(body, environment, replace)? } else { replace(body) };
        if !has_replaced {
            break;
        }
        tidy(body, environment);
    }
    if peel::run(body) {
        tidy(body, environment);
    }
    if selects::run(body, environment) {
        simplify::run(body);
    }
    Ok(())
}

/// Lends the function to `context` for one of Cranelift's own passes.
pub(crate) fn in_context<T>(body: &mut Body, context: &mut Context, pass: impl FnOnce(&mut Context) -> T) -> T {
    context.clear();
    std::mem::swap(&mut body.func, &mut context.func);
    let result = pass(context);
    std::mem::swap(&mut body.func, &mut context.func);
    result
}
