//! The manual's code is code that runs, and its links lead somewhere.

use std::fs;
use std::path::{Path, PathBuf};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn files(folder: &Path, extension: &str) -> Vec<(PathBuf, String)> {
    let mut found = Vec::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            found.extend(files(&path, extension));
        } else if path.extension().is_some_and(|its| its == extension) {
            found.push((path.clone(), fs::read_to_string(path).unwrap()));
        }
    }
    found
}

fn pages() -> Vec<(PathBuf, String)> {
    let readme = root().join("README.md");
    [files(&root().join("docs"), "md"), vec![(readme.clone(), fs::read_to_string(readme).unwrap())]].concat()
}

#[test]
fn the_guides_quote_the_examples() {
    let lines = |text: &str| text.lines().map(|line| format!("\n{}", line.trim())).collect::<String>() + "\n";
    let examples: Vec<String> = files(&root().join("examples"), "rs").iter().map(|(_, code)| lines(code)).collect();
    for page in ["README.md", "docs/porting.md", "docs/tutorial.md", "docs/ahead-of-time.md"] {
        let text = fs::read_to_string(root().join(page)).unwrap();
        let snippets: Vec<_> = text.split("```rust").skip(1).map(|rest| rest.split_once('\n').unwrap().1).collect();
        assert!(!snippets.is_empty(), "{page} has no code");
        for snippet in snippets.into_iter().map(|rest| rest.split_once("```").unwrap().0) {
            assert!(
                examples.iter().any(|code| code.contains(&lines(snippet))),
                "no example has, from {page}:\n{snippet}"
            );
        }
    }
}

#[test]
fn links_lead_to_files() {
    for (page, text) in pages() {
        let targets = text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        for target in targets.filter(|target| !target.contains("://")) {
            assert!(page.with_file_name("").join(target).exists(), "{} links to {target}", page.display());
        }
    }
}
