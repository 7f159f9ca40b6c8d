//! The runtime of a program that was compiled ahead of time: the tiny generational heap of the embedding example.

#[allow(missing_docs, reason = "it is public only to the compiler")]
#[path = "../../embedding/heap.rs"]
pub mod heap;

use std::ffi::c_int;

use heap::Heap;
use tollgate_backends::aot::Image;
use tollgate_backends::card::CardBarriers;
use tollgate_backends::{BumpRuntime, Entry, Error, Linker};

/// The depth of the tree that the program builds.
const DEPTH: u64 = 16;

/// Names all that generated code needs of the runtime. The compiler runs it too, with any heap.
pub fn set_up(linker: &mut dyn Linker, heap: &Heap) -> Result<(CardBarriers, BumpRuntime), Error> {
    Ok((CardBarriers::new(linker, heap.card_table()), BumpRuntime::new(linker, heap::allocate)?))
}

/// What the program's `main` calls. Gives its exit status.
///
/// # Safety
/// `program` is a function of `image` that takes and gives one integer, and `entry` is a trampoline for it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn example_start(image: &Image, entry: Entry, program: *const u8) -> c_int {
    let heap = Heap::new(1 << DEPTH);
    std::ptr::from_ref(&heap).expose_provenance();
    if let Err(error) = image.bind(&heap.code, |linker| set_up(linker, &heap)) {
        eprintln!("{error}");
        return 1;
    }
    let mut words = [DEPTH];
    // SAFETY: the caller's promise, and the image is bound.
    unsafe { heap.context.enter(entry, program, &mut words) };
    println!("the tree has {} pairs, and the collector moved {}", words[0], heap.pairs_moved());
    0
}
