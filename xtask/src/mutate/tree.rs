//! A copy of the checkout with every mutant in it, each behind a switch. The product's own source has none.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::{fs, io};

use super::mutants::{self, Edit};
use crate::workspace;

const CRATES: [&str; 4] = ["barrier-ir", "backends", "heap-loader", "runtime"];

/// The text of each file that differs from the checkout's.
fn mutated_files() -> io::Result<BTreeMap<String, String>> {
    let read = |file: &str| fs::read_to_string(workspace::root().join(file));
    let mut by_file = BTreeMap::<&str, Vec<Edit>>::new();
    mutants::edits().for_each(|edit| by_file.entry(edit.file).or_default().push(edit));
    let mut files = BTreeMap::new();
    for (file, edits) in by_file {
        files.insert(file.to_owned(), apply(&read(file)?, &edits).map_err(io::Error::other)?);
    }
    for name in CRATES {
        let root = format!("{name}/src/lib.rs");
        files.insert(format!("{name}/src/mutant.rs"), include_str!("switch.rs").to_owned());
        files.insert(root.clone(), read(&root)? + "#[allow(dead_code)]\nmod mutant;\n");
    }
    Ok(files)
}

/// Edits that quote the same text are nested, and others must not overlap.
fn apply(text: &str, edits: &[Edit]) -> Result<String, String> {
    let mut replacements = BTreeMap::new();
    for Edit { file, quote, becomes } in edits {
        let found: Vec<_> = text.match_indices(quote).collect();
        let [(start, _)] = found[..] else {
            return Err(format!("a mutant quotes `{quote}`, which {file} has {} times", found.len()));
        };
        let inner = replacements.entry((start, start + quote.len())).or_insert_with(|| quote.to_string());
        *inner = becomes.replace('$', inner);
    }
    let (mut mutated, mut done) = (String::new(), 0);
    for ((start, end), replacement) in replacements {
        let kept = text.get(done..start).ok_or_else(|| format!("two quotes overlap at `{}`", &text[start..end]))?;
        mutated.extend([kept, &replacement]);
        done = end;
    }
    Ok(mutated + &text[done..])
}

/// Brings the copy in `folder` up to date. A file that is right already is left alone, so that cargo sees no change.
pub fn write(folder: &Path) -> io::Result<()> {
    let mut git = Command::new("git");
    let listed = git.current_dir(workspace::root()).args(["ls-files", "-co", "--exclude-standard", "-z"]).output()?;
    let mut files: BTreeMap<_, _> =
        mutated_files()?.into_iter().map(|(name, text)| (name, text.into_bytes())).collect();
    for name in String::from_utf8_lossy(&listed.stdout).split_terminator('\0') {
        let original = workspace::root().join(name);
        if original.is_file() && !files.contains_key(name) {
            files.insert(name.to_owned(), fs::read(original)?);
        }
    }
    let list = folder.join("files.txt");
    for gone in fs::read_to_string(&list).unwrap_or_default().lines().filter(|&name| !files.contains_key(name)) {
        _ = fs::remove_file(folder.join(gone));
    }
    files.insert("files.txt".into(), files.keys().flat_map(|name| [name, "\n"]).collect::<String>().into_bytes());
    for (name, bytes) in files {
        let path = folder.join(name);
        if fs::read(&path).ok().as_ref() != Some(&bytes) {
            fs::create_dir_all(path.parent().expect("the file is in the folder"))?;
            fs::write(path, bytes)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_quote_is_still_in_the_source() {
        mutated_files().unwrap();
    }

    #[test]
    fn edits_nest_and_a_quote_must_be_unique() {
        let edit = |quote, becomes: &str| Edit { file: "f.rs", quote, becomes: becomes.to_owned() };
        assert_eq!(apply("a b c", &[edit("b", "($)"), edit("a", "x"), edit("b", "[$]")]).unwrap(), "x [(b)] c");
        assert!(apply("a a", &[edit("a", "")]).unwrap_err().contains("2 times"));
        assert!(apply("a b c", &[edit("a b", ""), edit("b c", "")]).unwrap_err().contains("overlap"));
    }
}
