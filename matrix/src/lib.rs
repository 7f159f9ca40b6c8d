//! The access matrix, a test kit for barrier sets: every operation, kind, decorator, place and reference width, run as
//! machine code in each phase of a mock collector, against a model and against the set's Rust twin.
//!
//! Describe your set as a [`Subject`], and [`matrix!`] makes its tests.
//!
//! ```
//! use tollgate_backends::Linker;
//! use tollgate_backends::host::HostBarrierSet;
//! use tollgate_backends::ir::BarrierSet;
//! use tollgate_backends::none::{HostNoBarriers, NoBarriers};
//! use tollgate_matrix::{Case, Effects, Heap, Subject, Trace, matrix};
//!
//! struct Mine;
//!
//! // SAFETY: the set touches only the mock heap.
//! unsafe impl Subject for Mine {
//!     type Phase = ();
//!     const PHASES: &'static [()] = &[()];
//!
//!     fn barriers(_heap: &Heap, _linker: &mut dyn Linker) -> impl BarrierSet + 'static {
//!         NoBarriers
//!     }
//!
//!     fn twin(heap: &Heap) -> impl HostBarrierSet {
//!         HostNoBarriers(heap.width.encoding())
//!     }
//!
//!     fn effects((): (), _case: &Case, _trace: &Trace) -> Effects {
//!         Effects::default()
//!     }
//! }
//!
//! matrix!(mine: Mine);
//! # fn main() {}
//! ```

mod case;
mod fences;
mod front_end;
mod generated;
mod heap;
mod model;
mod pairs;
mod run;
mod subject;
mod twin;

pub use case::{Case, Operation};
pub use fences::check_fences;
pub use front_end::NAN_BOXING;
pub use generated::environment;
pub use heap::{Heap, LOG_ENTRIES, flush_log};
pub use model::{Trace, Write};
pub use pairs::every_pair;
pub use run::every_case;
pub use subject::{Effects, History, Subject, Width};

/// Makes a module of tests for a [`Subject`]: [`every_case`] at four widths, [`every_pair`] and [`check_fences`].
///
/// A set that supports other widths names their tests, as in `matrix!(mine: Mine, wide: Wide, narrow: Narrow)`.
/// Fences are checked at each. Pairs run at [`Width::Narrow`] if that is named, and otherwise at the first.
#[macro_export]
macro_rules! matrix {
    ($name:ident: $subject:ty) => {
        $crate::matrix!($name: $subject, wide: Wide, narrow: Narrow, shifted: Shifted, based: Based);
    };
    ($name:ident: $subject:ty, $($test:ident: $width:ident),+) => {
        #[cfg(test)]
        mod $name {
            use super::*;

            const WIDTHS: &[$crate::Width] = &[$($crate::Width::$width),+];

            $(
                #[test]
                fn $test() {
                    $crate::every_case::<$subject>($crate::Width::$width);
                }
            )+

            #[test]
            fn pairs() {
                let narrow = WIDTHS.iter().find(|&&width| width == $crate::Width::Narrow);
                $crate::every_pair::<$subject>(*narrow.unwrap_or(&WIDTHS[0]));
            }

            #[test]
            fn fences() {
                WIDTHS.iter().copied().for_each($crate::check_fences::<$subject>);
            }
        }
    };
}
