//! What a front end says about an access. Choices that exclude each other are one enum.

/// How an access is ordered against other threads, as in C++ and Rust.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ordering {
    /// May be merged, hoisted or dropped. An aligned value is still never torn.
    Unordered,
    /// Happens exactly where it is written, and orders nothing else.
    Relaxed,
    /// Later accesses stay after this read.
    Acquire,
    /// Earlier accesses stay before this write.
    Release,
    /// Part of one order that all threads agree on.
    SeqCst,
}

/// How firmly a slot holds its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Strength {
    /// Keeps the target alive.
    Strong,
    /// Cleared before the target is finalised.
    Weak,
    /// Cleared after the target is finalised.
    Phantom,
    /// Weak or strong: the embedder's test on holder and offset decides at run time.
    Unknown,
}

/// Which barriers an access gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Treatment {
    /// All of them.
    Normal,
    /// None. References are still compressed and decompressed.
    Raw,
    /// The pointer is made good, but its target is not marked: compare it and drop it.
    NoKeepAlive,
}

/// Where a slot is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    /// In an object that the collector scans as a whole.
    Field,
    /// In an array, of which the collector may scan a part.
    Element,
    /// Outside the heap. A reference there is always 64 bits wide.
    Root,
}

/// How far the optimiser may move a load.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Motion {
    /// Merges with an earlier access. It rises above a test only if the holder is not null and of a known size.
    Ordinary,
    /// Merges with an earlier access, and never rises above a test.
    ControlDependent,
    /// Never moves or merges.
    Pinned,
    /// As `Ordinary`, and nothing changes the slot once it is initialised: not even a call.
    Immutable,
    /// The offset is not trusted: `Ordinary` if it is constant and within the holder's size, else `Pinned`.
    Unsafe,
}

/// A group of slots. Accesses of two different classes never touch the same bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AliasClass(pub u32);

/// The meaning of an access, beside its place and kind. Start from [`Decorators::PLAIN`].
///
/// ```
/// # use tollgate_barrier_ir::{Decorators, Strength};
/// let peek = Decorators::PLAIN.weak().no_keep_alive();
/// assert_eq!(peek.strength, Strength::Weak);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Decorators {
    /// The ordering against other threads.
    pub ordering: Ordering,
    /// How firmly the slot holds its target.
    pub strength: Strength,
    /// Which barriers apply.
    pub treatment: Treatment,
    /// How far a load may move.
    pub motion: Motion,
    /// The slot's class. With none, it may alias any class.
    pub class: Option<AliasClass>,
    /// The reference that is read or written is never null.
    pub not_null: bool,
    /// The old bits are junk: they are never read, logged or trusted.
    pub uninitialised: bool,
    /// The access may overlap any other, whatever its class or offset.
    pub mismatched: bool,
    /// The address is not assumed to be aligned, and the access is not atomic.
    pub unaligned: bool,
    /// A compare-exchange may fail although the slot held the expected value.
    pub weak_exchange: bool,
}

macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident: $field:ident = $value:expr;)*) => {$(
        $(#[$doc])*
        #[must_use]
        pub const fn $name(mut self) -> Self {
            self.$field = $value;
            self
        }
    )*};
}

impl Decorators {
    /// An unordered access to a strong slot, with all its barriers.
    pub const PLAIN: Self = Self {
        ordering: Ordering::Unordered,
        strength: Strength::Strong,
        treatment: Treatment::Normal,
        motion: Motion::Ordinary,
        class: None,
        not_null: false,
        uninitialised: false,
        mismatched: false,
        unaligned: false,
        weak_exchange: false,
    };

    setters! {
        /// With [`Ordering::Relaxed`].
        relaxed: ordering = Ordering::Relaxed;
        /// With [`Ordering::Acquire`].
        acquire: ordering = Ordering::Acquire;
        /// With [`Ordering::Release`].
        release: ordering = Ordering::Release;
        /// With [`Ordering::SeqCst`].
        seq_cst: ordering = Ordering::SeqCst;
        /// With [`Strength::Weak`].
        weak: strength = Strength::Weak;
        /// With [`Strength::Phantom`].
        phantom: strength = Strength::Phantom;
        /// With [`Strength::Unknown`].
        unknown_strength: strength = Strength::Unknown;
        /// With [`Treatment::Raw`].
        raw: treatment = Treatment::Raw;
        /// With [`Treatment::NoKeepAlive`].
        no_keep_alive: treatment = Treatment::NoKeepAlive;
        /// With [`Motion::ControlDependent`].
        control_dependent: motion = Motion::ControlDependent;
        /// With [`Motion::Pinned`].
        pinned: motion = Motion::Pinned;
        /// With [`Motion::Immutable`].
        immutable: motion = Motion::Immutable;
        /// With [`Motion::Unsafe`].
        unsafe_access: motion = Motion::Unsafe;
        /// Sets the field of this name.
        not_null: not_null = true;
        /// Sets the field of this name.
        uninitialised: uninitialised = true;
        /// Sets the field of this name.
        mismatched: mismatched = true;
        /// Sets the field of this name.
        unaligned: unaligned = true;
        /// Sets the field of this name.
        weak_exchange: weak_exchange = true;
    }

    /// In the alias class `class`.
    #[must_use]
    pub const fn in_class(mut self, class: AliasClass) -> Self {
        self.class = Some(class);
        self
    }

    /// Whether a load must tell a concurrent marker about its result, which the slot may not keep alive.
    pub fn keeps_weak_target_alive(self) -> bool {
        self.strength != Strength::Strong && self.treatment == Treatment::Normal
    }
}
