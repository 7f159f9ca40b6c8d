//! Converting between the forms of a reference.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, Value, types};

use super::Emitter;
use crate::{RefFormat, RefKind, Tagging};

impl Emitter<'_> {
    /// The bits that stand for the reference `object` in the heap: an `i32` if they are compressed.
    pub fn compress(&mut self, object: Value, not_null: bool) -> Value {
        let RefFormat::Narrow { base, shift } = &self.environment.refs else { return object };
        if self.constant(object) == Some(0) {
            return self.ins().iconst(types::I32, 0);
        }
        let mut bits = object;
        if let Some(base) = base {
            let base = self.address(base);
            bits = self.ins().isub(object, base);
            bits = if not_null { bits } else { self.ins().select(object, bits, object) };
        }
        if *shift != 0 {
            bits = self.ins().ushr_imm_u(bits, i64::from(*shift));
        }
        self.ins().ireduce(types::I32, bits)
    }

    /// The reference that `bits` in the heap stand for.
    pub fn decompress(&mut self, bits: Value, not_null: bool) -> Value {
        let RefFormat::Narrow { base, shift } = &self.environment.refs else { return bits };
        let offset = self.ins().uextend(types::I64, bits);
        let offset = self.shifted_left(offset, *shift);
        let Some(base) = base else { return offset };
        let base = self.address(base);
        let object = self.ins().iadd(base, offset);
        if not_null { object } else { self.ins().select(offset, object, offset) }
    }

    /// Whether the maybe-reference `word` is a reference.
    pub fn is_ref(&mut self, word: Value) -> Value {
        let tagging = self.tagging();
        let tag = self.ins().band_imm_u(word, tagging.mask as i64);
        self.ins().icmp_imm_u(IntCC::Equal, tag, tagging.pattern as i64)
    }

    /// The address in `word`, a maybe-reference that is a reference.
    pub fn unbox(&mut self, word: Value) -> Value {
        let address_bits = self.tagging().address_bits;
        if address_bits == u64::MAX { word } else { self.ins().band_imm_u(word, address_bits as i64) }
    }

    /// `word` with its address, if it has one, replaced by what `change` gives. That is also run on zero, for null
    /// and for a word that is no reference, and must then give zero.
    pub fn map_address(&mut self, kind: RefKind, word: Value, change: impl FnOnce(&mut Self, Value) -> Value) -> Value {
        if kind == RefKind::Ref {
            return change(self, word);
        }
        let (is_ref, unboxed, null) = (self.is_ref(word), self.unbox(word), self.ins().iconst(types::I64, 0));
        let old = self.ins().select(is_ref, unboxed, null);
        let (tag, new) = (self.ins().bxor(word, old), change(self, old));
        self.ins().bor(tag, new)
    }

    fn tagging(&self) -> Tagging {
        self.environment.tagging.expect("the kit refuses maybe-references where there is no tagging")
    }
}
