//! A long program that runs each of its functions once, so that nearly all of its time is compilation.

use std::{fs, io};

use super::compile;
use crate::lab::{Lab, PROCESS_MS};
use crate::report::{Report, Table, code, figure};
use crate::samples::Sample;
use crate::systems::{NONE, SERIAL, WASMTIME};

const LINES: usize = 20_000;
const ROUNDS: usize = 2;

/// A struct and the functions on it. `#` stands for the module's number, `@` for the one before, and `?` for a constant.
const MODULE: &str = "
struct Item# { key: i64, weight: i32, label: str, next: Item#, parts: [Item#], origin: Item@ }

fn build#(count: i64, origin: Item@) -> Item# {
    let head = new Item# { key: ?, parts: new [Item#; count], origin: origin };
    for i in 0..count {
        let item = new Item# { key: (i * ? + origin.key) % 101, weight: i - ?, next: head.next };
        if item.key % 3 == 0 { item.label = concat(\"item #/\", to_str(item.key)); }
        head.parts[i] = item;
        head.next = item;
    }
    return head;
}

fn sort#(parts: [Item#]) {
    for i in 1..len(parts) {
        let moved = parts[i];
        let j = i;
        while j > 0 && parts[j - 1].key > moved.key {
            parts[j] = parts[j - 1];
            j -= 1;
        }
        parts[j] = moved;
    }
}

fn weigh#(item: Item#) -> i64 {
    if item == null { return ?; }
    if item.label != null { return len(item.label) + weigh#(item.next); }
    return item.weight * item.key ^ weigh#(item.next);
}

fn stage#(origin: Item@) -> Item# {
    let head = build#(4 + origin.key % 7, origin);
    sort#(head.parts);
    head.key = head.parts[0].key + (weigh#(head) & 0xffff);
    checksum = checksum * 1_000_003 + head.key;
    return head;
}
";

fn source(lines: usize) -> String {
    let mut text = "global checksum: i64;\nstruct Item0 { key: i64 }\n".to_owned();
    let mut main = "fn main() {\n    let item0 = new Item0 {};\n".to_owned();
    for module in 1..=lines.div_ceil(MODULE.lines().count() + 1) {
        let (this, before) = (module.to_string(), (module - 1).to_string());
        text += &MODULE.replace('#', &this).replace('@', &before).replace('?', &(module * 7919 % 1009).to_string());
        main += &format!("    let item{this} = stage{this}(item{before});\n");
    }
    text + &main + "    print(checksum);\n}\n"
}

pub fn measure(lab: &mut Lab) -> io::Result<Report> {
    let path = lab.scratch().join("generated.toll");
    fs::write(&path, source(LINES))?;
    let (sample, collectors) = (Sample::read(path)?, lab.collectors());
    let systems = [&[SERIAL, WASMTIME, NONE], &collectors[..]].concat();
    let race = lab.race(&sample.job("", 1)?, &systems, ROUNDS)?;

    let mut processes = Table::new("whole process, ms", systems.iter().map(|system| system.title()));
    processes.row(code(&sample.name), systems.iter().map(|&system| figure(&race.least(&[system], PROCESS_MS))));
    let mut report = Report::default();
    report.table(compile::table(&collectors, &[(&sample.name, race)]));
    report.table(processes);
    Ok(report)
}

#[cfg(test)]
mod tests {
    use tollgate_lang::{Source, check};

    use super::*;

    #[test]
    fn the_program_is_as_long_as_stated_and_keeps_the_rules() {
        let text = source(LINES);
        assert!((LINES..LINES + 100).contains(&text.lines().count()));
        check(Source::new("generated", text).unwrap()).unwrap();
    }
}
