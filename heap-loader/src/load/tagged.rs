//! Loading into a heap whose fields are [maybe-references](Heap::tagging). The plain copy leaves each slot with its
//! immediate value or its tag, and linking adds the address.

use tollgate_backends::host::Encoding;
use tollgate_backends::ir::codegen::ir::{InstBuilder, Value};
use tollgate_backends::ir::frontend::FunctionBuilder;
use tollgate_backends::ir::{Decorators, Kind, Kit, Place, RefKind};

use super::placement::WORD;
use crate::{Archive, Heap, Layout, Refusal};

/// Refuses an archive whose plain bytes would put an address in a slot, where the collector would follow it.
pub(super) fn check(heap: &impl Heap, archive: &Archive, layouts: &[Layout]) -> Result<(), Refusal> {
    let Some(tagging) = heap.tagging() else { return Ok(()) };
    if heap.host_barriers().encoding() != Encoding::Wide {
        return Err(Refusal::Mismatched("a heap with tagged fields needs 64-bit references".into()));
    }
    let objects = archive.objects();
    for entry in &archive.directory.entries {
        let (cluster, layout) = (objects.cluster(entry), &layouts[entry.type_index()]);
        let slots = cluster
            .columns()
            .enumerate()
            .flat_map(|(index, column)| (0..column.len()).map(move |at| (index, at, column[at])));
        for (index, at, target) in slots {
            let (body, number) = (cluster.part(at..at + 1).plain(), entry.first as usize + at);
            let byte = |offset: usize| body.get((layout.tail + index * WORD + offset).checked_sub(layout.body)?);
            let word = u64::from_le_bytes(std::array::from_fn(|offset| byte(offset).copied().unwrap_or(0)));
            let is_sound = match tagging.address(word) {
                Some(address) => address == 0,
                None => target == 0,
            };
            if !is_sound {
                return Err(Refusal::Malformed(format!("slot {index} of object {number} is wrongly tagged")));
            }
        }
    }
    Ok(())
}

/// Emits the store of `target` under the tag that `place` holds.
pub(super) fn store(
    builder: &mut FunctionBuilder<'_>,
    kit: &mut Kit<'_>,
    place: Place,
    target: Value,
    how: Decorators,
) {
    let (tag, address) = (kit.load_at(builder, place, Kind::I64, Decorators::PLAIN), kit.address_of(builder, target));
    let bits = builder.ins().bor(tag, address);
    let word = kit.adopt(builder, bits, RefKind::MaybeRef);
    let mut how = how.uninitialised();
    how.not_null = false;
    kit.store_at(builder, place, Kind::MaybeRef, word, how);
}
