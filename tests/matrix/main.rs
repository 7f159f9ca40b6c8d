//! The access matrix: every operation, kind, decorator, place, barrier set and reference width, run as machine code
//! in each phase of a collector, against a model and against the set's Rust twin.
//!
//! A barrier set joins by implementing [`subject::Subject`] in a file of `sets/`, and adding a line below.

mod case;
mod fences;
#[expect(dead_code, reason = "the kit's own tests use the rest")]
#[path = "../kit/front_end.rs"]
mod front_end;
mod generated;
mod heap;
mod model;
mod run;
mod subject;
mod twin;

mod sets {
    pub mod card;
    pub mod none;
    pub mod satb;
}

macro_rules! matrix {
    ($($name:ident: $subject:ty,)*) => {$(
        mod $name {
            use crate::subject::Width;
            use crate::{fences, run, sets};

            #[test]
            fn wide() {
                run::every_case::<$subject>(Width::Wide);
            }

            #[test]
            fn narrow() {
                run::every_case::<$subject>(Width::Narrow);
            }

            #[test]
            fn shifted() {
                run::every_case::<$subject>(Width::Shifted);
            }

            #[test]
            fn based() {
                run::every_case::<$subject>(Width::Based);
            }

            #[test]
            fn fences() {
                fences::check::<$subject>();
            }
        }
    )*};
}

matrix! {
    none: sets::none::NoSet,
    card: sets::card::Card<false>,
    conditional_card: sets::card::Card<true>,
    satb: sets::satb::Satb,
}
