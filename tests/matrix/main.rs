//! The access matrix of each barrier set in the library.

mod sets {
    pub mod card;
    pub mod load;
    pub mod none;
    pub mod satb;
}

use tollgate_matrix::matrix;

matrix!(none: sets::none::NoSet);
matrix!(card: sets::card::Card<false>);
matrix!(conditional_card: sets::card::Card<true>);
matrix!(satb: sets::satb::Satb);
matrix!(load: sets::load::Load, wide: Wide, narrow: Narrow, based: BasedUnshifted);
