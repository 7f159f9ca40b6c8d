//! The intern table grows during a dump.

use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex};
use std::thread;

use super::{PLAIN, WIDTHS, config, holding};
use crate::archive::{ArchiveTypes, Reference, RootType, Schema, Value};
use crate::steps::Step;
use crate::{FieldKind, Heap, Local, Mutator, collector_names};

const DUMPED: usize = 40;
const ADDED: usize = 2_000;

/// Short strings and long ones, which the table finds in different ways.
fn text(number: usize) -> String {
    format!("{number:0width$}", width = 5 + number % 3 * 6)
}

fn push_strings(mutator: &mut Mutator, count: usize) -> Vec<Local> {
    (0..count).map(|number| mutator.new_string(text(number).as_bytes()).unwrap().root()).collect()
}

/// Half of the dumped strings are interned. The other thread interns a twin of each, and many more.
#[test]
fn the_archive_is_the_same_if_the_intern_table_grows_halfway_through() {
    for (collector, refs) in collector_names().flat_map(|name| WIDTHS.map(|refs| (name, refs))) {
        let heap = Heap::new(&config(collector, refs)).unwrap();
        let (ready, (go, wait)) = (channel(), channel());
        let its_heap = heap.clone();
        let interner = thread::spawn(move || {
            let mut mutator = its_heap.attach();
            // A dump holds up collections, so the strings are made first.
            let strings = push_strings(&mut mutator, ADDED);
            ready.0.send(()).unwrap();
            mutator.blocking(|| wait.recv()).unwrap();
            strings.into_iter().for_each(|string| _ = mutator.get(string).unwrap().intern());
        });
        ready.1.recv().unwrap();

        let (list, mut mutator) = (heap.define_array(FieldKind::Ref).unwrap(), heap.attach());
        let array = mutator.new_array(list, DUMPED).unwrap().root();
        let strings = push_strings(&mut mutator, DUMPED);
        mutator.collect();
        let array = mutator.get(array).unwrap();
        for (index, string) in strings.into_iter().map(|string| mutator.get(string).unwrap()).enumerate() {
            array.element(index).unwrap().store_ref(Some(if index % 2 == 0 { string.intern() } else { string }), PLAIN);
        }
        let mut types = ArchiveTypes::new(&heap);
        types.add(list.id(), "List", [ArchiveTypes::STRING.into()]);
        let root = RootType { name: "strings".into(), reference: Some(Reference::to("List")) };
        let schema = Schema { fingerprint: [0; 32], roots: vec![root] };
        let dump = || types.dump(&mutator, &schema, &[Value::Reference(Some(array))]).unwrap();
        let undisturbed = dump();

        let (strings_seen, shared) = (Mutex::new(0..), Arc::clone(&heap.shared));
        let is_halfway =
            move |step| step == Step::DumpingString && strings_seen.lock().unwrap().next() == Some(DUMPED / 2);
        let grow = move || {
            let before = shared.interned.buckets();
            go.send(()).unwrap();
            interner.join().unwrap();
            shared.interned.buckets() / before
        };
        let (disturbed, growth) = holding(&heap, is_halfway, grow, |growth| (dump(), growth()));
        assert!(growth >= Some(16), "{collector}: the table has not grown");
        assert!(disturbed == undisturbed, "{collector}: the archive has changed");
    }
}
