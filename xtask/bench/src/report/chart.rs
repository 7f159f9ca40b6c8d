//! Bar charts in SVG: panels side by side, which share their rows and their scale.

use super::{escaped, number};

const MARGIN: f64 = 16.0;
const LABEL_WIDTH: f64 = 124.0;
const PLOT_WIDTH: f64 = 740.0;
/// The room that a panel keeps for the number after its longest bar.
const NUMBER_WIDTH: f64 = 56.0;
const TOP: f64 = 66.0;
const ROW_HEIGHT: f64 = 20.0;
const BAR_HEIGHT: f64 = 13.0;
/// A chart of ratios ends here, so that one peer's collapse does not flatten every other bar.
const LARGEST_RATIO: f64 = 5.0;

const INK: &str = "#24292f";
const BLUE: &str = "#2b6cb0";
const GREY: &str = "#a0a8b3";

pub struct Chart {
    pub title: String,
    pub rows: Vec<String>,
    pub panels: Vec<Panel>,
    /// Whether the values are ratios. Those get a line at 1.
    pub of_ratios: bool,
}

pub struct Panel {
    pub title: String,
    /// One for each row.
    pub bars: Vec<Option<Bar>>,
}

pub struct Bar {
    pub value: f64,
    /// Blue rather than grey.
    pub stands_out: bool,
}

fn text(x: f64, y: f64, attributes: &str, words: &str) -> String {
    format!(r#"<text x="{x:.1}" y="{y:.1}" {attributes}>{}</text>"#, escaped(words))
}

fn rectangle(x: f64, y: f64, width: f64, height: f64, colour: &str) -> String {
    format!(r#"<rect x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}" fill="{colour}"/>"#)
}

impl Chart {
    pub fn svg(&self) -> String {
        let plot_height = ROW_HEIGHT * self.rows.len() as f64;
        let (width, height) = (2.0 * MARGIN + LABEL_WIDTH + PLOT_WIDTH, TOP + plot_height + MARGIN);
        let middle = |row: usize| TOP + ROW_HEIGHT * (row as f64 + 0.5);
        let mut parts = vec![
            format!(r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}""#),
            format!(r#"  viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12" fill="{INK}">"#),
            rectangle(0.0, 0.0, width, height, "white"),
            text(MARGIN, MARGIN + 10.0, r#"font-size="14" font-weight="bold""#, &self.title),
        ];
        for (row, label) in self.rows.iter().enumerate() {
            parts.push(text(MARGIN + LABEL_WIDTH - 8.0, middle(row) + 4.0, r#"text-anchor="end""#, label));
        }

        let values = self.panels.iter().flat_map(|panel| &panel.bars).flatten().map(|bar| bar.value);
        let largest = values.fold(f64::MIN_POSITIVE, f64::max);
        let end = if self.of_ratios { largest.clamp(1.0, LARGEST_RATIO) } else { largest };
        let panel_width = PLOT_WIDTH / self.panels.len() as f64;
        let length = |value: f64| value.clamp(0.0, end) / end * (panel_width - NUMBER_WIDTH);
        for (column, panel) in self.panels.iter().enumerate() {
            let left = MARGIN + LABEL_WIDTH + panel_width * column as f64;
            parts.push(text(left, TOP - 10.0, r#"font-weight="bold" font-size="11""#, &panel.title));
            parts.push(rectangle(left, TOP, 1.0, plot_height, GREY));
            for (row, bar) in panel.bars.iter().enumerate() {
                let Some(Bar { value, stands_out }) = *bar else { continue };
                let colour = if stands_out { BLUE } else { GREY };
                parts.push(rectangle(left, middle(row) - BAR_HEIGHT / 2.0, length(value), BAR_HEIGHT, colour));
                if value > end {
                    // A break in the bar shows that it is cut short.
                    parts.push(rectangle(
                        left + length(end) - 9.0,
                        middle(row) - ROW_HEIGHT / 2.0,
                        3.0,
                        ROW_HEIGHT,
                        "white",
                    ));
                }
                let (reach, unit) = if self.of_ratios { (value.max(1.0), "x") } else { (value, "") };
                parts.push(text(left + length(reach) + 5.0, middle(row) + 4.0, "", &(number(value) + unit)));
            }
            if self.of_ratios {
                parts.push(rectangle(left + length(1.0), TOP, 1.0, plot_height, INK));
            }
        }
        parts.join("\n") + "\n</svg>\n"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bars_are_to_scale_and_labels_stay_text() {
        let bars = [Some(4.0), Some(1.0), None, Some(-1.0)].map(|value| Some(Bar { value: value?, stands_out: true }));
        let panels = vec![Panel { title: "<b>".into(), bars: bars.into() }];
        let svg = Chart { title: "a & b".into(), rows: vec!["row".into(); 4], panels, of_ratios: false }.svg();
        let widths = svg.lines().filter(|line| line.contains(BLUE)).map(|line| line.split('"').nth(5).unwrap());
        assert_eq!(widths.collect::<Vec<_>>(), ["684.0", "171.0", "0.0"]);
        assert!(svg.contains(">a &amp; b<") && svg.contains(">&lt;b&gt;<"));
    }
}
