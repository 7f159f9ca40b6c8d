//! Listings side by side, with the code of each source line level across them.

use std::fmt;

use super::{Heading, Listing, Row};

/// The same functions compiled in several ways, such as with each barrier set. It displays as columns of text.
#[derive(Clone, Debug, Default)]
pub struct Comparison {
    columns: Vec<(String, Vec<Listing>)>,
}

/// One function in every column.
pub(super) struct Table<'a> {
    pub name: &'a str,
    /// The name of each column that has the function, and its listing there.
    pub columns: Vec<(&'a str, &'a Listing)>,
    pub bands: Vec<Band<'a>>,
}

/// What each column has under one heading.
pub(super) struct Band<'a> {
    pub heading: &'a Heading,
    pub cells: Vec<&'a [Row]>,
}

impl Comparison {
    /// Adds a column on the right. Each column lists the same functions, in the same order.
    pub fn add_column(&mut self, name: &str, functions: Vec<Listing>) {
        self.columns.push((name.to_owned(), functions));
    }

    pub(super) fn tables(&self) -> impl Iterator<Item = Table<'_>> {
        (0..).map_while(|index| {
            let columns =
                self.columns.iter().filter_map(|(name, functions)| Some((name.as_str(), functions.get(index)?)));
            let columns: Vec<_> = columns.collect();
            Some(Table { name: &columns.first()?.1.name, bands: align(&columns), columns })
        })
    }
}

/// A section joins the next band with its heading, or else makes a new one. So each column keeps its order.
fn align<'a>(columns: &[(&str, &'a Listing)]) -> Vec<Band<'a>> {
    let mut bands: Vec<Band<'a>> = Vec::new();
    for (column, (_, listing)) in columns.iter().enumerate() {
        let mut next = 0;
        for section in &listing.sections {
            match bands[next..].iter().position(|band| *band.heading == section.heading) {
                Some(skipped) => next += skipped,
                None => bands.insert(next, Band { heading: &section.heading, cells: vec![&[]; columns.len()] }),
            }
            bands[next].cells[column] = &section.rows;
            next += 1;
        }
    }
    bands
}

impl Row {
    /// Its code and its remark, either of which may be empty.
    pub(super) fn parts(&self) -> (String, &str) {
        match self {
            Self::Instruction { offset, text, remark, .. } => {
                let offset = offset.map(|offset| format!("{offset:>4x}")).unwrap_or_default();
                (format!("{offset}  {text}"), remark.as_deref().unwrap_or_default())
            }
            Self::Label(label) => (label.clone(), ""),
            Self::Absence(why) => (String::new(), why),
        }
    }

    fn compact(&self) -> String {
        let (code, remark) = self.parts();
        if remark.is_empty() { code } else { format!("{code}  ; {remark}") }
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, table) in self.tables().enumerate() {
            write!(f, "{}{table}", if index == 0 { "" } else { "\n" })?;
        }
        Ok(())
    }
}

impl fmt::Display for Table<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let titles = self.columns.iter().map(|(name, listing)| {
            [format!("{name}: {}", listing.size)].into_iter().chain(listing.barriers.clone()).collect()
        });
        let texts = |band: &Band<'_>| band.cells.iter().map(|rows| rows.iter().map(Row::compact).collect()).collect();
        let bands: Vec<(&Heading, Vec<Vec<String>>)> = [(&Heading::Start, titles.collect())]
            .into_iter()
            .chain(self.bands.iter().map(|band| (band.heading, texts(band))))
            .collect();
        let width =
            |column: usize| bands.iter().flat_map(|(_, cells)| &cells[column]).map(|text| text.chars().count()).max();
        let widths: Vec<usize> = (0..self.columns.len()).map(|column| width(column).unwrap_or(0)).collect();

        writeln!(f, "fn {}", self.name)?;
        for (heading, cells) in &bands {
            if **heading != Heading::Start {
                writeln!(f, "  {heading}")?;
            }
            for row in 0..cells.iter().map(Vec::len).max().unwrap_or(0) {
                let texts = cells.iter().map(|cell| cell.get(row).map_or("", String::as_str));
                let padded: Vec<String> = texts.zip(&widths).map(|(text, &width)| pad(text, width)).collect();
                writeln!(f, "       {}", padded.join(" │ ").trim_end())?;
            }
        }
        Ok(())
    }
}

/// A format's own width stops at 65,535, and a jump table can be wider.
fn pad(text: &str, width: usize) -> String {
    text.chars().chain(std::iter::repeat(' ')).take(width).collect()
}
