//! What an instance of MMTk asks of generated code.

use mmtk::util::constants::BYTES_IN_WORD;
use mmtk::util::metadata::MetadataSpec;
use mmtk::util::metadata::side_metadata::SideMetadataSpec;
use mmtk::util::{Address, VMMutatorThread};
use mmtk::vm::{ObjectModel, VMBinding};
use mmtk::{BarrierSelector, MMTK};
use tollgate_backends::Linker;
use tollgate_backends::host::{Encoding, HostBarrierSet};
use tollgate_backends::ir::{BarrierSet, Tagging};
use tollgate_backends::none::{HostNoBarriers, NoBarriers};

use crate::emit::Barriers;
use crate::host::HostBarriers;
use crate::{Flavour, Thread, thread};

/// What the barriers need of a binding, beside what MMTk does.
pub trait Binding: VMBinding {
    /// The slot at `address`. MMTk's barriers take one, and never look at it, since they log whole objects. Generated
    /// code saves a register by passing the holder's own address.
    fn slot(address: Address) -> Self::VMSlot;
}

/// Why generated code cannot work with a binding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Inline allocation gives the start of an object as its reference.
    #[error("a reference must be its object's start: set `UNIFIED_OBJECT_REFERENCE_ADDRESS`")]
    OffsetReferences,
    /// Inline allocation never pads.
    #[error("objects must be aligned to a word: set `MIN_ALIGNMENT` to 8 or more")]
    Alignment,
    /// The barriers read a side table.
    #[error("the log bit must be on the side: see `GLOBAL_LOG_BIT_SPEC`")]
    LogBitInHeader,
}

/// An instance of MMTk, as generated code sees it.
pub struct Collector<VM: Binding> {
    mmtk: &'static MMTK<VM>,
    barrier: Option<(Flavour, SideMetadataSpec)>,
}

impl<VM: Binding> Collector<VM> {
    /// Checks that the binding suits generated code.
    pub fn new(mmtk: &'static MMTK<VM>) -> Result<Self, Error> {
        check_layout(VM::VMObjectModel::UNIFIED_OBJECT_REFERENCE_ADDRESS, VM::MIN_ALIGNMENT)?;
        let barrier = barrier(mmtk.get_plan().constraints().barrier, *VM::VMObjectModel::GLOBAL_LOG_BIT_SPEC)?;
        Ok(Self { mmtk, barrier })
    }

    /// The instance.
    pub fn mmtk(&self) -> &'static MMTK<VM> {
        self.mmtk
    }

    /// Makes a mutator that MMTk knows by `tls`.
    pub fn bind(&self, tls: VMMutatorThread) -> Thread<VM> {
        Thread::bind(self.mmtk, tls)
    }

    /// The plan's barriers: the object barrier, the SATB barrier or none. Their code runs on a [`Thread`]'s context.
    pub fn barrier_set(&self, linker: &mut dyn Linker) -> Result<Box<dyn BarrierSet>, tollgate_backends::Error> {
        let Some((flavour, bits)) = self.barrier else { return Ok(Box::new(NoBarriers)) };
        Ok(Box::new(Barriers {
            flavour,
            table: linker.address("unlog bits", bits.get_starting_address().as_usize()),
            granule_shift: bits.log_bytes_in_region as u32,
            log: linker.stub("log object", thread::log_object::<VM>)?,
            keep_alive: linker.stub("keep alive", thread::keep_alive::<VM>)?,
        }))
    }

    /// The twin of [`barrier_set`](Self::barrier_set), which calls MMTk's own barriers. Give it a [`Thread`]'s context.
    pub fn host_barriers(&self, encoding: Encoding, tagging: Option<Tagging>) -> Box<dyn HostBarrierSet> {
        match self.barrier {
            Some((flavour, _)) => Box::new(HostBarriers::<VM>::new(flavour, encoding, tagging)),
            None => Box::new(HostNoBarriers(encoding)),
        }
    }
}

fn check_layout(references_are_starts: bool, alignment: usize) -> Result<(), Error> {
    if !references_are_starts {
        return Err(Error::OffsetReferences);
    }
    if alignment < BYTES_IN_WORD { Err(Error::Alignment) } else { Ok(()) }
}

fn barrier(selector: BarrierSelector, log_bit: MetadataSpec) -> Result<Option<(Flavour, SideMetadataSpec)>, Error> {
    match (selector, log_bit) {
        (BarrierSelector::NoBarrier, _) => Ok(None),
        (_, MetadataSpec::InHeader(_)) => Err(Error::LogBitInHeader),
        (BarrierSelector::ObjectBarrier, MetadataSpec::OnSide(bits)) => Ok(Some((Flavour::Object, bits))),
        (BarrierSelector::SATBBarrier, MetadataSpec::OnSide(bits)) => Ok(Some((Flavour::Satb, bits))),
    }
}

#[cfg(test)]
mod tests {
    use mmtk::vm::VMGlobalLogBitSpec;

    use super::*;

    #[test]
    fn a_binding_that_does_not_suit_is_refused() {
        assert_eq!(check_layout(false, 8), Err(Error::OffsetReferences));
        assert_eq!(check_layout(true, 4), Err(Error::Alignment));
        let in_header = *VMGlobalLogBitSpec::in_header(2);
        assert_eq!(barrier(BarrierSelector::ObjectBarrier, in_header), Err(Error::LogBitInHeader));
        assert_eq!(barrier(BarrierSelector::NoBarrier, in_header), Ok(None));
    }
}
