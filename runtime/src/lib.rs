//! A heap, its threads and its collectors. It knows nothing of any language.
//!
//! A thread attaches to a [`Heap`] and gets a [`Mutator`]. A [`Ref`] borrows the mutator, and whatever may collect
//! takes it mutably, so no reference outlives a safepoint. Across one, keep the object in a [`Local`].
//!
//! ```
//! use tollgate_runtime::{Decorators, FieldKind, Heap, HeapConfig};
//!
//! let heap = Heap::new(&HeapConfig::default())?;
//! let node = heap.define_struct(&[FieldKind::I64, FieldKind::Ref])?;
//! let (key, next) = (node.field(0), node.field(1));
//!
//! let mut mutator = heap.attach();
//! let tail = mutator.new_struct(&node)?.root();
//! mutator.get(tail).unwrap().field(key).store_int(7, Decorators::PLAIN);
//! let head = mutator.new_struct(&node)?.root();
//! mutator.get(head).unwrap().field(next).store_ref(mutator.get(tail), Decorators::PLAIN);
//!
//! mutator.collect();
//! let second = mutator.get(head).unwrap().field(next).load_ref(Decorators::PLAIN).unwrap();
//! assert_eq!(second.field(key).load_int(Decorators::PLAIN), 7);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! What a program can get wrong (an index, the heap's size) is an error value. What only its implementation can get
//! wrong (a field of another type, an object of another heap) panics.

pub mod archive;
mod card;
mod collector;
mod config;
mod error;
mod events;
#[cfg(all(test, not(feature = "model-check")))]
mod faults;
mod generational;
mod heap;
mod intern;
mod load;
mod memory;
#[cfg(all(test, feature = "model-check"))]
mod models;
mod mutator;
mod none;
mod object;
mod roots;
mod satb;
mod stats;
mod steps;
mod threads;
mod trace;

pub use collector::collector_names;
pub use config::{HeapConfig, RefWidth};
pub use error::{HeapError, OutOfBounds, OutOfMemory, TypeError};
pub use events::{Collection, Event, EventKind};
pub use heap::Heap;
pub use mutator::{Local, Mutator, Place, Ref};
pub use object::{ArrayType, Field, FieldKind, StringLayout, StructType, TypeId};
pub use roots::{Globals, Handle};
pub use stats::HeapStats;
pub use tollgate_backends::host::{Encoding, Word};
pub use tollgate_backends::ir::Decorators;
