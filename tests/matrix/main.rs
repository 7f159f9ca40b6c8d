//! The access matrix of each barrier set in the library, and of one that is unlike them.

mod sets {
    pub mod card;
    pub mod fenced;
    pub mod load;
    pub mod none;
    pub mod satb;
}

use tollgate_matrix::{Width, every_pair, matrix};

matrix!(none: sets::none::NoSet);
matrix!(card: sets::card::Card<false>);
matrix!(conditional_card: sets::card::Card<true>);
matrix!(satb: sets::satb::Satb);
matrix!(load: sets::load::Load, wide: Wide, narrow: Narrow, based: BasedUnshifted);
matrix!(fenced: sets::fenced::Fenced, wide: Wide);

#[test]
fn pairs_hold_with_wide_references_too() {
    every_pair::<sets::satb::Satb>(Width::Wide);
    every_pair::<sets::load::Load>(Width::Wide);
}
