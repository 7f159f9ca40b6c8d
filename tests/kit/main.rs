//! The library as a front end uses it, with none of our runtime or language.

mod back_off;
mod checker;
mod counting;
mod decorators;
mod elision;
mod escape;
mod front_end;
mod hierarchy;
mod jit;
mod load_checks;
mod misuse;
mod moving_heap;
mod optimiser;
#[path = "../common/property.rs"]
mod property;
mod ranges;
mod reusable_bits;
mod safepoints;
mod selects;
mod sequences;
mod tail_calls;
mod unwinding;
mod whole_holder;
