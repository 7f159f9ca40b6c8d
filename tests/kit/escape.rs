//! An object is replaced by its fields only where variables can stand for them.

use tollgate_backends::ir::codegen::ir::{InstBuilder, types};
use tollgate_backends::ir::{Kind, Place};

use crate::front_end::{ID, OBJECT_BYTES, PLAIN};
use crate::moving_heap::Machine;

#[test]
fn half_of_a_field_is_read_from_the_whole() {
    for mut machine in Machine::both() {
        let high_half = machine.run([0x1234_5678_9abc_def0], |f, [word]| {
            let object = f.allocate(OBJECT_BYTES.into());
            f.store(Place::field(object, ID), Kind::I64, word, PLAIN);
            let half = f.load(Place::field(object, ID + 4), Kind::I32, PLAIN);
            f.builder.ins().uextend(types::I64, half)
        });
        assert_eq!(high_half, 0x1234_5678);
    }
}

#[test]
fn an_element_is_chosen_by_its_index() {
    for mut machine in Machine::both() {
        let read = machine.run([0, 1], |f, [first, second]| {
            let array = f.allocate(64);
            for (index, value) in [(first, 5), (second, 7)] {
                let value = f.int(value);
                f.store(Place::element(array, OBJECT_BYTES, index), Kind::I64, value, PLAIN);
            }
            f.load(Place::element(array, OBJECT_BYTES, first), Kind::I64, PLAIN)
        });
        assert_eq!(read, 5);
    }
}

#[test]
fn the_header_is_read_from_the_object() {
    for mut machine in Machine::both() {
        let header = machine.run([], |f, []| {
            // It is the object's size.
            let object = f.allocate(OBJECT_BYTES.into());
            let low_byte = f.load(Place::field(object, 0), Kind::I8, PLAIN.mismatched());
            f.builder.ins().uextend(types::I64, low_byte)
        });
        assert_eq!(header, OBJECT_BYTES as u64);
    }
}
