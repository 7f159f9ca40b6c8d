use tollgate_backends::Linker;
use tollgate_backends::aot::{LINKS_SECTION, ObjectLinker, STACK_MAPS_SECTION};
use tollgate_backends::cranelift_object::object::{
    self, Architecture, Object, ObjectSection, ObjectSymbol, RelocationTarget,
};
use tollgate_backends::ir::ContextSource;
use tollgate_backends::none::NoBarriers;

use super::*;

const WHOLE_TREE: &str = "the tree has 65535 pairs, and the collector moved 65000\n";

fn printed(tampering: &Tampering, options: &[&str]) -> String {
    let object = compile::object(&*Target::native_isa(true).unwrap(), tampering).unwrap();
    String::from_utf8(link_and_run(&object, options).unwrap().stdout).unwrap()
}

#[test]
fn it_links_runs_and_collects() {
    for options in [["-pie", "-Wl,--fatal-warnings,-z,text"], ["-no-pie", "-Wl,--gc-sections,-z,start-stop-gc"]] {
        assert_eq!(printed(&Tampering::NONE, &options), WHOLE_TREE, "{options:?}");
    }
}

#[test]
fn the_tree_is_lost_without_the_barrier_or_without_the_maps() {
    let no_barrier = Tampering { barriers: |_| Box::new(NoBarriers), ..Tampering::NONE };
    let no_maps = Tampering { compiled: |compiled| compiled.stack_maps.clear(), ..Tampering::NONE };
    for tampering in [no_barrier, no_maps] {
        assert!(!printed(&tampering, &[]).contains("has 65535 pairs"));
    }
}

#[test]
fn the_links_of_a_second_object_are_bound_too() {
    let (isa, folder) = (Target::native_isa(true).unwrap(), tempfile::tempdir().unwrap());
    let (first, path) = (compile::object(&*isa, &Tampering::NONE).unwrap(), folder.path().join("second.o"));
    let run_with = |name| {
        let mut second = ObjectLinker::new(&*isa, "second", ContextSource::PinnedRegister).unwrap();
        second.address(name, 0);
        std::fs::write(&path, second.finish().unwrap()).unwrap();
        let output = link_and_run(&first, &[path.to_str().unwrap()]).unwrap();
        (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };
    assert_eq!(run_with("cards"), (Some(0), WHOLE_TREE.into()));
    assert_eq!(run_with("log"), (Some(1), "the program needs `log`, which its runtime does not give\n".into()));
}

#[test]
fn the_object_of_each_target_refers_to_symbols_and_has_its_maps() {
    for (target, architecture) in [(Target::X86_64, Architecture::X86_64), (Target::Aarch64, Architecture::Aarch64)] {
        let emit = || compile::object(&*target.portable_isa(true).unwrap(), &Tampering::NONE).unwrap();
        // A heap is kept in between, so that the second compilation has other addresses.
        let (bytes, other_heap) = (emit(), tollgate_aot::pairs::Pairs::new(0));
        assert!(bytes == emit(), "an address of this process is in the object");
        drop(other_heap);

        let file = object::File::parse(&*bytes).unwrap();
        assert_eq!(file.architecture(), architecture);
        let referred_to = |name: &str| {
            let sections = file.sections().filter(|section| section.name() == Ok(name));
            let targets =
                sections.flat_map(|section| section.relocations()).map(|(_, relocation)| match relocation.target() {
                    RelocationTarget::Symbol(index) => file.symbol_by_index(index).unwrap(),
                    other => panic!("{other:?} is no symbol"),
                });
            targets.collect::<Vec<_>>()
        };
        let mapped = referred_to(STACK_MAPS_SECTION).into_iter().map(|symbol| symbol.name().unwrap());
        assert_eq!(Vec::from_iter(mapped), ["build", "count", "program"]);
        for link in ["tollgate.cards", "tollgate.allocate"] {
            let symbol = referred_to(".text").into_iter().find(|symbol| symbol.name() == Ok(link)).expect(link);
            assert_eq!(file.section_by_index(symbol.section_index().unwrap()).unwrap().name(), Ok(LINKS_SECTION));
        }
    }
}
