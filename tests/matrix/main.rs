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
mod pairs;
mod run;
mod subject;
mod twin;

mod sets {
    pub mod card;
    pub mod load;
    pub mod none;
    pub mod satb;
}

macro_rules! matrix {
    ($name:ident: $subject:ty) => {
        matrix!($name: $subject, wide: Wide, narrow: Narrow, shifted: Shifted, based: Based);
    };
    ($name:ident: $subject:ty, $($test:ident: $width:ident),*) => {
        mod $name {
            use crate::subject::Width;
            use crate::{fences, pairs, run, sets};

            $(
                #[test]
                fn $test() {
                    run::every_case::<$subject>(Width::$width);
                }
            )*

            #[test]
            fn pairs() {
                pairs::every_pair::<$subject>();
            }

            #[test]
            fn fences() {
                fences::check::<$subject>();
            }
        }
    };
}

matrix!(none: sets::none::NoSet);
matrix!(card: sets::card::Card<false>);
matrix!(conditional_card: sets::card::Card<true>);
matrix!(satb: sets::satb::Satb);
matrix!(load: sets::load::Load, wide: Wide, narrow: Narrow, based: BasedUnshifted);
