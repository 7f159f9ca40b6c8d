//! What is generated: blocks of steps over a few variables of each sort.
//!
//! ```text
//! an object:  | header | OWNER | NEXT | WORD | data: 64 bytes | WEAK | ELEMENTS: 4 references |
//! ```
//!
//! The roots are laid out in the same way, outside the heap. They use the data, `NEXT` and `WEAK`.

use tollgate_backends::ir::{Decorators, Kind};

use crate::front_end::{ID, OBJECT_BYTES};

/// How many integer variables there are, and how many reference variables, which are never null.
pub const VARIABLES: usize = 3;
/// How many blocks run before the function returns.
pub const FUEL: i64 = 24;
/// An immutable reference.
pub const OWNER: i32 = ID;
pub const DATA: i32 = OBJECT_BYTES;
/// The two halves of the data are in different alias classes.
pub const DATA_BYTES: i32 = 64;
/// The word of the data that tells objects apart.
pub const STAMP: i32 = DATA_BYTES - 8;
pub const WEAK: i32 = DATA + DATA_BYTES;
pub const ELEMENTS: i32 = WEAK + 8;
pub const LENGTH: usize = 4;
pub const SIZE: i32 = ELEMENTS + 8 * LENGTH as i32;
/// Each, times the size of a reference, wraps to a small offset.
pub const BIASES: [i64; 4] = [0, -2, i64::MAX - LENGTH as i64, i64::MIN];
pub const MIX: i64 = 0x2545_f491_4f6c_dd1d;

/// How the address of a slot is put together. Every route leads to the same slot.
#[derive(Clone, Copy, Debug)]
pub enum Route {
    Direct {
        has_size: bool,
    },
    /// This offset, from a pointer that makes up for it.
    Far(i32),
    /// An index that is too great by this much, from a pointer that makes up for it.
    Biased(i64),
    /// The offset and the index are added to the base.
    Folded,
    /// Likewise, and the sum arrives as a block parameter.
    Parameter,
}

/// A small number: a constant, plus the lowest bit of an integer variable if there is one.
#[derive(Clone, Copy, Debug)]
pub struct Number(pub u8, pub Option<usize>);

/// A slot of plain data: number `slot` of its size, or else the one that an integer variable chooses.
#[derive(Clone, Copy, Debug)]
pub enum Data {
    Field {
        object: usize,
        slot: u8,
        route: Route,
    },
    Element {
        object: usize,
        index: usize,
        route: Route,
    },
    /// At the pointer variable for data.
    Pointer,
    Root {
        slot: u8,
    },
}

/// A slot that holds a reference.
#[derive(Clone, Copy, Debug)]
pub enum Link {
    Next(usize, Route),
    Weak(usize, Route),
    Owner(usize, Route),
    Element(usize, Number, Route),
    /// The element that the innermost [`Step::Count`] has come to, or else the first.
    Current(usize),
    /// At the pointer variable for references, which points at some `NEXT`.
    Pointer,
    Root,
    WeakRoot,
}

/// How a reference that may be null gets into a variable.
#[derive(Clone, Copy, Debug)]
pub enum Guard {
    Select,
    Branch,
    /// After the branch and a poll it is read again, as not null.
    Reread,
    /// The program has seen to it that it is not null.
    Needless,
}

/// The turns of a loop over elements.
#[derive(Clone, Copy, Debug)]
pub struct Turns {
    pub start: Number,
    pub limit: Number,
    /// One of [`BIASES`], which is added to both.
    pub bias: i64,
    /// It ends after a turn that leaves this integer variable odd.
    pub leaves: Option<usize>,
}

/// What a compare-exchange of references gives.
#[derive(Clone, Copy, Debug)]
pub enum Answer {
    Flag,
    OldValue,
}

/// Where decorators have a class, the slot's own takes its place.
#[derive(Clone, Debug)]
pub enum Step {
    Mix(usize, usize),
    Set(usize, i64),
    Load(usize, Data, Kind, Decorators),
    Store(Data, Kind, usize, Decorators),
    StoreZero(Data, Kind),
    AtomicAdd(usize, Data, Kind),
    Cmpxchg(usize, Data, Kind, usize),
    /// Copies or fills words: the objects or the value, the first indexes, and the count.
    Copy([usize; 2], [u8; 2], u8),
    Fill(usize, usize, u8, u8),
    New(usize),
    /// Allocates, stamps, and initialises `OWNER` and `NEXT` with an object, perhaps after a poll.
    Construct {
        to: usize,
        with: usize,
        polls: bool,
        how: Decorators,
    },
    Clone(usize, usize),
    /// A clone that has only the elements.
    CloneElements(usize, usize),
    /// Stores a reference, or null.
    Link(Link, Option<usize>, Decorators),
    /// Follows a link unless it is null.
    Follow(usize, Link, Decorators, Guard),
    /// Compares a link with an object, and does not keep it.
    Peek(Link, usize, Decorators),
    Swap(Link, usize),
    /// Expects the first object, or null, and stores the second.
    LinkIfSame(Link, Option<usize>, usize, Decorators, Answer),
    CopyLinks([usize; 2], [u8; 2], Number, Route),
    FillLinks(usize, Option<usize>, u8, Number, Route),
    /// The target, the condition and the two arms.
    Select(usize, usize, [usize; 2]),
    Same(usize, [usize; 2]),
    /// Points at the word that an integer variable chooses.
    Point(usize, usize),
    PointIfOdd(usize, usize),
    PointAtLink(usize),
    /// The word variable becomes a reference if the integer is odd, and else that integer.
    Box(usize, usize),
    Unbox(usize),
    StoreWord(usize, Route, Decorators),
    LoadWord(usize, Route, Decorators),
    SwapWord(usize, Route),
    KeepAlive(usize),
    Publish,
    Poll,
    Call,
    /// A counted loop of up to three turns, or as many as an integer variable's low bits say.
    Repeat(Option<usize>, Vec<Step>),
    Count(Turns, Vec<Step>),
    /// Runs the steps if an integer variable is odd.
    When(usize, Vec<Step>),
    Group(Vec<Step>),
    /// Gives the first reference variable the value of the second.
    Move(usize, usize),
}

#[derive(Clone, Debug)]
pub struct Block {
    pub steps: Vec<Step>,
    pub test: usize,
    /// Where an odd and an even test go, modulo the number of blocks.
    pub targets: [usize; 2],
}

pub fn bytes(kind: Kind) -> i32 {
    kind.value_type().bytes() as i32
}

/// Where slot number `slot` of `kind` is within the data.
pub fn offset(slot: u64, kind: Kind) -> i32 {
    (slot % (DATA_BYTES / bytes(kind)) as u64) as i32 * bytes(kind)
}

/// Likewise for a field, which an unaligned access misses by a byte if there is room.
pub fn field_offset(slot: u8, kind: Kind, how: Decorators) -> i32 {
    (offset(slot.into(), kind) + i32::from(how.unaligned)).min(DATA_BYTES - bytes(kind))
}
