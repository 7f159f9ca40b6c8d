//! The runtime of a program that was compiled ahead of time: the tiny generational heap of the embedding example.

#![allow(missing_docs, reason = "the heap is public only to the compiler")]

// These are links, which `cargo package` follows.
pub mod nursery;
pub mod pairs;
pub mod thread;

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

use nursery::{Nursery, YOUNG};
use pairs::Pairs;
use thread::Thread;
use tollgate_backends::aot::Image;
use tollgate_backends::card::CardBarriers;
use tollgate_backends::{BumpRuntime, Entry, Error, Linker};

/// The depth of the tree that the program builds.
const DEPTH: u64 = 16;

/// Names all that generated code needs of the runtime. The compiler runs it too, with any heap.
pub fn set_up(linker: &mut dyn Linker, heap: &Pairs) -> Result<(CardBarriers, BumpRuntime), Error> {
    Ok((CardBarriers::new(linker, heap.card_table()), BumpRuntime::new(linker, thread::allocate)?))
}

/// What the program's `main` calls. Gives its exit status.
///
/// # Safety
/// `program` is a function of `image` that takes and gives one integer, and `entry` is a trampoline for it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn example_start(image: &Image, entry: Entry, program: *const u8) -> c_int {
    let thread = Thread::new(YOUNG + (1 << DEPTH), Nursery { trusts_cards: true, moved: 0 });
    if let Err(error) = image.bind(&thread.code, |linker| set_up(linker, &thread.pairs)) {
        eprintln!("{error}");
        return 1;
    }
    let mut words = [DEPTH];
    // SAFETY: the caller's promise, and the image is bound.
    unsafe { thread.context.enter(entry, program, &mut words) };
    let moved = thread.pairs.all[YOUNG..].iter().filter(|pair| pair[0].load(Relaxed) != 0).count();
    println!("the tree has {} pairs, and the collector moved {moved}", words[0]);
    0
}
