//! A comparison as one web page, with no script.
//!
//! A source line and its code share the class `lN`. Code that was inlined at that line has `iN`. One rule for each line
//! lights up both while an `lN` is hovered over or focused, or the page's address names the line's anchor, `tN`.

use std::collections::BTreeSet;
use std::fmt::{self, Write};

use tollgate_barrier_ir::Role;

use super::comparison::{Band, Table};
use super::{Comparison, Heading, Row};

const STYLE: &str = "
:root { color-scheme: light dark; --paper: light-dark(#fff, #16181d); --rule: light-dark(#d5d9e0, #3a3f4b);
  --faint: light-dark(#636b78, #9aa3b2); --lit: light-dark(#fff0b3, #4a4020) }
body { margin: 0; height: 100vh; display: flex; background: var(--paper); font: 13px/1.45 ui-monospace, monospace }
nav, main { overflow: auto; padding: 0 12px 12px }
nav { flex: none; max-width: 22vw; border-right: 1px solid var(--rule) }
main { flex: 1; scroll-padding-top: 7em }
h1, h2 { font-size: 15px; margin: 12px 0 6px; overflow-wrap: anywhere }
nav a { display: block; white-space: pre-wrap; tab-size: 4; padding-left: 7ch; text-indent: -7ch; color: var(--faint) }
nav a[href] { color: inherit; text-decoration: none }
table { border-collapse: collapse }
th, td { padding: 1px 10px; text-align: left; vertical-align: top }
tbody th, code { white-space: pre; font-family: inherit }
i { display: inline-block; margin-left: 4ch; font: italic 11px sans-serif }
thead th { position: sticky; top: 0; background: var(--paper) }
tbody th { border-top: 1px solid var(--rule); padding-top: 4px }
td + td, th + th { border-left: 1px solid var(--rule) }
small { display: block; font-weight: normal; color: var(--faint) }
.barrier { color: light-dark(#b3261e, #ff9a8f); font-weight: bold }
.absence { color: light-dark(#1b6e3c, #7fd6a0) }
.runtime { color: var(--faint) }
";

impl Comparison {
    /// A page that needs no other file, on which each line of `source` lights up its instructions. The first is line 1.
    /// Whatever the title, the source and the listings say is shown as text.
    pub fn to_html(&self, title: &str, source: &[impl AsRef<str>]) -> String {
        let mut page = Page::default();
        page.write(self, title, source).expect("a string takes any text");
        page.html
    }
}

#[derive(Default)]
struct Page {
    html: String,
    /// The lines whose first code has been written, with the anchor that they link to.
    anchored: BTreeSet<u32>,
}

impl Page {
    fn write(&mut self, comparison: &Comparison, title: &str, source: &[impl AsRef<str>]) -> fmt::Result {
        let tables: Vec<Table<'_>> = comparison.tables().collect();
        let bands = tables.iter().flat_map(|table| &table.bands);
        let with_code: BTreeSet<u32> = bands.flat_map(|band| lines_of(band)).copied().collect();
        let (html, title) = (&mut self.html, Text(title));
        writeln!(html, "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">")?;
        let policy = "default-src 'none'; style-src 'unsafe-inline'";
        writeln!(html, r#"<meta http-equiv="Content-Security-Policy" content="{policy}">"#)?;
        write!(html, "<title>{title}</title>\n<style>{STYLE}")?;
        for line in &with_code {
            let chosen = format!(".l{line}:is(:hover, :focus-visible), .t{line}:target");
            writeln!(html, "body:has({chosen}) :is(.l{line}, .i{line}) {{ background: var(--lit) }}")?;
        }
        writeln!(html, "</style>\n<nav>\n<h1>{title}</h1>")?;
        for (line, text) in (1..).zip(source) {
            let link =
                if with_code.contains(&line) { format!(r##" class="l{line}" href="#L{line}""##) } else { "".into() };
            writeln!(html, "<a{link}>{line:>5}  {}</a>", Text(text.as_ref()))?;
        }
        writeln!(html, "</nav>\n<main>")?;
        tables.iter().try_for_each(|table| self.table(table))?;
        writeln!(self.html, "</main>\n</html>")
    }

    fn table(&mut self, table: &Table<'_>) -> fmt::Result {
        write!(self.html, "<h2>fn {}</h2>\n<table>\n<thead><tr>", Text(table.name))?;
        for (name, listing) in &table.columns {
            write!(self.html, "<th>{}", Text(name))?;
            for fact in [&listing.size].into_iter().chain(&listing.barriers) {
                write!(self.html, "<small>{}</small>", Text(fact))?;
            }
            write!(self.html, "</th>")?;
        }
        writeln!(self.html, "</tr></thead>")?;
        table.bands.iter().try_for_each(|band| self.band(band))?;
        writeln!(self.html, "</table>")
    }

    fn band(&mut self, band: &Band<'_>) -> fmt::Result {
        let (html, lines) = (&mut self.html, lines_of(band));
        let classes =
            lines.iter().enumerate().map(|(depth, line)| format!("{}{line}", if depth == 0 { 'l' } else { 'i' }));
        write!(html, r#"<tbody class="{}">"#, classes.collect::<Vec<_>>().join(" "))?;
        if *band.heading != Heading::Start {
            write!(html, r#"<tr><th colspan="{}">"#, band.cells.len())?;
            for line in lines.iter().filter(|&&line| self.anchored.insert(line)) {
                write!(html, r#"<span id="L{line}" class="t{line}"></span>"#)?;
            }
            write!(html, "{}</th></tr>", Text(&band.heading.to_string()))?;
        }
        write!(html, "<tr>")?;
        for rows in &band.cells {
            write!(html, "<td>")?;
            let mut last_remark = "";
            for row in *rows {
                let class = match row {
                    Row::Instruction { role: Role::Program, .. } => "",
                    Row::Instruction { role: Role::Barrier(_), .. } => r#" class="barrier""#,
                    Row::Instruction { .. } | Row::Label(_) => r#" class="runtime""#,
                    Row::Absence(_) => r#" class="absence""#,
                };
                let (code, remark) = row.parts();
                // The colour shows how far a remark holds.
                let is_repeated = std::mem::replace(&mut last_remark, remark) == remark && !code.is_empty();
                let remark =
                    if remark.is_empty() || is_repeated { String::new() } else { format!(" <i>{}</i>", Text(remark)) };
                write!(html, "<div{class}><code>{}</code>{remark}</div>", Text(&code))?;
            }
            write!(html, "</td>")?;
        }
        writeln!(html, "</tr></tbody>")
    }
}

fn lines_of<'a>(band: &Band<'a>) -> &'a [u32] {
    if let Heading::Source { lines, .. } = band.heading { lines } else { &[] }
}

/// The content of an element. None goes into an attribute.
struct Text<'a>(&'a str);

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '&' => f.write_str("&amp;"),
            '<' => f.write_str("&lt;"),
            '>' => f.write_str("&gt;"),
            _ => f.write_char(c),
        })
    }
}
