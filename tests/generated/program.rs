//! A whole program: its functions, and the three times at which they are called.

use crate::recipe::Recipe;
use crate::world::{self, MEMBERS};
use crate::writer::{Licence, MAX_DEPTH, Signature, Writer};
use crate::{threads, traps};

/// Lines that call each function on the globals, and keep its result in one.
fn calls(functions: &[Signature], depth: &str) -> String {
    let call = |function: &Signature| {
        let arguments: String = function.parameters.iter().map(|ty| format!(", {}", world::global(ty))).collect();
        let target = function.result.map_or(String::new(), |ty| format!("{} = ", world::global(ty)));
        format!("        {target}{}({depth}{arguments});\n", function.name)
    };
    functions.iter().map(call).collect()
}

pub fn source(recipe: &Recipe) -> String {
    let mut text = world::declarations() + &threads::declarations(&recipe.race) + traps::DECLARATIONS;
    let archived = recipe.archived.min(recipe.functions.len() - 1);
    let licence = recipe.trap.map_or(Licence::Ordinary, |trap| Licence::Trap(traps::KINDS[trap]));
    let mut signatures = Vec::new();
    for (index, function) in recipe.functions.iter().enumerate() {
        let licence = if index < archived { Licence::Archived } else { licence };
        let (code, signature) = Writer::function(&signatures, function, licence);
        text += &code;
        signatures.push(signature);
    }
    let before_dump = calls(&signatures[..archived], "1");
    let while_loading = calls(&signatures[archived..][..1], "0");
    let in_main = calls(&signatures, &format!("round * {MAX_DEPTH}"));
    let globals = MEMBERS.iter().filter(|member| member.owner.is_empty() && world::is_reference(member.ty));
    let every_root: String = globals.map(|global| format!(", {} == null", global.name)).collect();
    // The collection makes what the first round built old, for the second to store young objects into. The last line
    // loads each root that is still in a lazy archive.
    text + &format!(
        "archived global built: bool = build();\nfn build() -> bool {{\n{before_dump}    return true;\n}}\n\
         global started: bool = start();\nfn start() -> bool {{\n{while_loading}    return built;\n}}\n\
         fn main() {{\n    for round in 0..2 {{\n{in_main}        print(total);\n        gc();\n    }}\n    \
         print(started, kept == null{every_root});\n}}\n"
    )
}
