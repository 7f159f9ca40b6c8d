//! Code that is compiled ahead of time.
//!
//! Such code cannot hold the address of a card table or a slow path, so it reads each from a word with a symbol of its
//! own. One function of yours asks a [`Linker`](crate::Linker) for them all, and runs twice. In the compiler, an
//! `ObjectLinker` (with the feature `object`) makes the words. When the program starts, [`Image::bind`] fills them in.

mod image;
#[cfg(feature = "object")]
mod object;
mod records;

pub use image::Image;
#[cfg(feature = "object")]
pub use object::ObjectLinker;

/// The section that has the stack maps of each function.
pub const STACK_MAPS_SECTION: &str = "tollgate_stack_maps";
/// The section that has the words that are filled in at start-up.
pub const LINKS_SECTION: &str = "tollgate_links";
