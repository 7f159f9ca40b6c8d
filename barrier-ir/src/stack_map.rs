//! Where a frame keeps its references during one call.

use crate::RefKind;

/// The references that are live across one call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StackMap {
    /// The call's return address, in bytes from the start of the function.
    pub return_offset: u32,
    /// Each 64-bit slot, as bytes below the frame pointer, and what it holds. A slot may hold null.
    pub slots: Box<[(u32, RefKind)]>,
}
