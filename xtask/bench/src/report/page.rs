//! `performance.md`, where each section owns what is between `<!-- bench: NAME -->` and the next `<!-- end -->`.

use std::ops::Range;
use std::path::PathBuf;
use std::{fs, io};

use super::Report;

const FILE: &str = "performance.md";
const CHARTS: &str = "charts";

pub struct Page {
    folder: PathBuf,
}

fn place_of(section: &str, text: &str) -> Option<Range<usize>> {
    let opening = format!("<!-- bench: {section} -->\n");
    let start = text.find(&opening)? + opening.len();
    let length = text[start..].find("<!-- end -->")?;
    // Without its own end, a section would swallow the prose up to the next one's.
    (!text[start..start + length].contains("<!-- bench:")).then_some(start..start + length)
}

impl Page {
    pub fn in_folder(folder: PathBuf) -> Self {
        Self { folder }
    }

    pub fn replace(&self, section: &str, report: &Report) -> io::Result<()> {
        let path = self.folder.join(FILE);
        let mut text = fs::read_to_string(&path)?;
        let place = place_of(section, &text)
            .ok_or_else(|| io::Error::other(format!("{} lacks the two markers of {section}", path.display())))?;
        let mut picture = String::new();
        if let Some(chart) = &report.chart {
            let file = format!("{CHARTS}/{section}.svg");
            fs::create_dir_all(self.folder.join(CHARTS))?;
            fs::write(self.folder.join(&file), chart.svg())?;
            picture = format!("![{}]({file})\n\n", chart.title);
        }
        text.replace_range(place, &format!("\n{picture}{}\n", report.text()));
        fs::write(path, text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sections::SECTIONS;

    #[test]
    fn only_what_is_between_the_markers_changes() {
        let folder = tempfile::tempdir().unwrap();
        let (page, path) = (Page::in_folder(folder.path().into()), folder.path().join(FILE));
        let text = |b| format!("<!-- bench: a -->\nprose\n<!-- bench: b -->\n{b}<!-- end -->\nprose\n<!-- end -->\n");
        fs::write(&path, text("old\n")).unwrap();
        let mut report = Report::default();
        report.paragraph("new");
        page.replace("b", &report).unwrap();
        for without_markers in ["a", "c"] {
            assert!(page.replace(without_markers, &report).unwrap_err().to_string().contains("lacks the two markers"));
        }
        assert_eq!(fs::read_to_string(path).unwrap(), text("\nnew\n\n"));
    }

    #[test]
    fn the_manual_has_a_place_for_each_section() {
        let text = fs::read_to_string(crate::root().join("docs").join(FILE)).unwrap();
        for section in SECTIONS {
            assert_eq!(place_of(section.name, &text).is_some(), section.is_published, "{}", section.name);
        }
    }
}
