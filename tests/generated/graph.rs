//! The heap that a program's globals reach, in a form that is equal for isomorphic heaps.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::atomic::Ordering::Relaxed;

use tollgate_lang::machine::{Cell, Run};
use tollgate_lang::tree::Type;
use tollgate_runtime::{Decorators, Place, Ref, Word};

/// A line for each global and then for each object. Objects are numbered in the order in which they are found.
pub fn describe(run: &Run) -> String {
    let (program, layout, mutator) =
        (run.machine.program(), run.layout().expect("the program has finished"), run.machine.heap().attach());
    let mut walk = Walk::default();
    for (id, global) in program.globals.iter() {
        write!(walk.text, "\n{}:", global.name).unwrap();
        match layout.globals[id] {
            Cell::Scalar(index) => walk.scalar(global.ty, layout.scalars[index].load(Relaxed)),
            Cell::Root(index) => walk.place(global.ty, layout.roots.place(&mutator, index)),
        }
    }
    let mut next = 0;
    while let Some(&(ty, object)) = walk.objects.get(next) {
        write!(walk.text, "\n#{next} {}:", program.type_name(ty)).unwrap();
        match ty {
            Type::Struct(id) => {
                for &field in &program.structs[id].fields {
                    write!(walk.text, " {}", program.fields[field].name).unwrap();
                    walk.place(program.fields[field].ty, object.field(layout.fields[field]));
                }
            }
            Type::Array(id) => object.places().for_each(|element| walk.place(program.arrays[id], element)),
            _ => write!(walk.text, " {}", object.string_bytes().escape_ascii()).unwrap(),
        }
        next += 1;
    }
    walk.text
}

#[derive(Default)]
struct Walk<'m> {
    text: String,
    objects: Vec<(Type, Ref<'m>)>,
    /// The walk passes no safepoint, so an address identifies an object.
    numbers: HashMap<Word, usize>,
}

impl<'m> Walk<'m> {
    fn scalar(&mut self, ty: Type, bits: i64) {
        // Every NaN prints the same, as it should: no program can tell them apart.
        let text = if ty == Type::F64 { format!(" {:?}", f64::from_bits(bits as u64)) } else { format!(" {bits}") };
        self.text += &text;
    }

    fn place(&mut self, ty: Type, place: Place<'m>) {
        if !ty.is_reference() {
            return self.scalar(ty, place.load_int(Decorators::PLAIN));
        }
        let Some(object) = place.load_ref(Decorators::PLAIN) else { return self.text += " null" };
        let number = *self.numbers.entry(object.word()).or_insert_with(|| {
            self.objects.push((ty, object));
            self.objects.len() - 1
        });
        write!(self.text, " #{number}").unwrap();
    }
}
