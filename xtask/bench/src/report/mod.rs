//! What a section found, as Markdown and charts.

mod chart;
mod page;

pub use self::chart::{Bar, Chart, Panel};
pub use self::page::Page;
use crate::lab::Figure;

#[derive(Default)]
pub struct Report {
    blocks: Vec<String>,
    pub chart: Option<Chart>,
}

impl Report {
    pub fn paragraph(&mut self, text: impl Into<String>) {
        self.blocks.push(text.into() + "\n");
    }

    pub fn table(&mut self, table: Table) {
        let line = |cells: &Vec<String>| format!("| {} |\n", cells.join(" | "));
        let rule = "|---".repeat(table.head.len()) + "|\n";
        self.blocks.push([line(&table.head), rule].into_iter().chain(table.rows.iter().map(line)).collect());
    }

    pub fn text(&self) -> String {
        self.blocks.join("\n")
    }
}

pub struct Table {
    head: Vec<String>,
    rows: Vec<Vec<String>>,
}

fn cells(first: impl Into<String>, rest: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    [first.into()].into_iter().chain(rest.into_iter().map(Into::into)).collect()
}

impl Table {
    pub fn new(corner: &str, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { head: cells(corner, columns), rows: Vec::new() }
    }

    pub fn row(&mut self, label: impl Into<String>, figures: impl IntoIterator<Item = String>) {
        self.rows.push(cells(label, figures));
    }
}

pub fn code(name: impl std::fmt::Display) -> String {
    format!("`{name}`")
}

/// Two or three digits, or more if the number is whole by then.
pub fn number(value: f64) -> String {
    let decimals = [100.0, 10.0].into_iter().filter(|&bound| value.abs() < bound).count();
    let mut text = format!("{value:.decimals$}");
    let digits = text.bytes().filter(u8::is_ascii_digit).count();
    for group in (3..digits).step_by(3).rev().filter(|_| decimals == 0) {
        text.insert(text.len() - group, ',');
    }
    text
}

pub fn figure(figure: &Figure) -> String {
    figure.as_ref().map_or_else(ToString::to_string, |&value| number(value))
}

pub fn geometric_mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| (values.iter().map(|value| value.ln()).sum::<f64>() / values.len() as f64).exp())
}

/// `text`, as text in XML or Markdown.
pub fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_about_three_digits() {
        let shown = [0.014, 5.25001, 71.0, 346.4, 999.7, -2105.0, 1234567.0].map(number);
        assert_eq!(shown, ["0.01", "5.25", "71.0", "346", "1,000", "-2,105", "1,234,567"]);
    }
}
