//! Loads an archive into a heap of the embedder's own, whose classes have initialisers.
//!
//! Run it with `cargo run -p tollgate-heap-loader --example plugins`.

mod arena;

use std::error::Error;
use std::sync::Arc;

use arena::Arena;
use tollgate_heap_loader::{Archive, Heap, Loader, Options, Reference, Refusal, RootType, Schema, Source, Type, Value};

/// What start-up would build: for each object its class, its number and the object that it refers to.
struct Registry(&'static [(usize, u64, Option<usize>)]);

/// Two plugins that share a codec, which refers back to the first. No object is a `Theme`.
const REGISTRY: Registry = Registry(&[(0, 10, Some(2)), (0, 11, Some(2)), (1, 44_100, Some(0))]);

impl Source for Registry {
    type Object = usize;
    type TypeId = usize;

    fn type_of(&self, object: usize) -> usize {
        self.0[object].0
    }

    fn describe(&self, class: usize) -> Type {
        arena::describe(class)
    }

    fn length(&self, _array: usize) -> u32 {
        unreachable!("no class is an array")
    }

    fn read_plain(&self, object: usize, bytes: &mut [u8]) {
        bytes.copy_from_slice(&self.0[object].1.to_le_bytes());
    }

    fn reference(&self, object: usize, _index: usize) -> Option<usize> {
        self.0[object].2
    }

    fn is_interned(&self, _string: usize) -> bool {
        false
    }
}

fn schema() -> Schema {
    let root = |name: &str| RootType { name: name.into(), reference: Some(Reference::to("Plugin")) };
    // A real program would hash its source here.
    Schema { fingerprint: [1; 32], roots: vec![root("player"), root("recorder")] }
}

fn archive() -> Result<Archive, Box<dyn Error>> {
    let roots = [0, 1].map(|plugin| Value::Reference(Some(plugin)));
    Ok(Archive::from_bytes(&tollgate_heap_loader::dump(&REGISTRY, &schema(), &roots)?)?)
}

fn open(heap: &Arc<Arena>, archive: Archive) -> Result<Loader<Arena>, Refusal> {
    Loader::new(Arc::clone(heap), &mut heap.attach(), archive, &schema(), Options::default())
}

/// Loads a plugin, if the loader has not come to it yet, and describes it.
fn plugin(heap: &Arena, loader: &Loader<Arena>, root: usize) -> Result<String, Box<dyn Error>> {
    let Some(Value::Reference(Some(plugin))) = loader.root(&mut heap.attach(), root)? else {
        return Err("the root holds no plugin".into());
    };
    let (class, number, codec) = heap.read(plugin);
    let (codec_class, rate, _) = heap.read(codec.ok_or("the plugin has no codec")?);
    Ok(format!("{class} {number} uses {codec_class} {rate}"))
}

fn main() -> Result<(), Box<dyn Error>> {
    let heap = Arc::new(Arena::new(None));
    let loader = open(&heap, archive()?)?;
    println!("initialised {:?}", heap.initialised.lock().unwrap());
    std::thread::scope(|scope| {
        let streaming = scope.spawn(|| loader.finish(&mut heap.attach()));
        println!("{}", plugin(&heap, &loader, 1)?);
        streaming.join().expect("the loader does not panic")?;
        println!("{} bytes of heap are in use", heap.used_bytes());
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use tollgate_heap_loader::RootState;

    use super::*;

    #[test]
    fn each_class_that_is_reached_is_initialised_once_before_any_root_is_visible() {
        let heap = Arc::new(Arena::new(None));
        let loader = open(&heap, archive().unwrap()).unwrap();
        assert_eq!([0, 1].map(|root| loader.root_state(root)), [RootState::Unloaded; 2]);
        assert_eq!(*heap.initialised.lock().unwrap(), ["Plugin", "Codec"]);

        assert_eq!(plugin(&heap, &loader, 0).unwrap(), "Plugin 10 uses Codec 44100");
        loader.finish(&mut heap.attach()).unwrap();
        assert_eq!(plugin(&heap, &loader, 1).unwrap(), "Plugin 11 uses Codec 44100");
        assert_eq!(*heap.initialised.lock().unwrap(), ["Plugin", "Codec"]);
    }

    #[test]
    fn a_failed_initialiser_sets_no_root() {
        let heap = Arc::new(Arena::new(Some("Codec")));
        let refusal = open(&heap, archive().unwrap()).err().expect("there is no loader to ask for a root");
        assert_eq!(refusal.to_string(), "the type \"Codec\" failed to initialise: its library is missing");
        assert_eq!(heap.used_bytes(), 0, "nothing was built");
    }
}
