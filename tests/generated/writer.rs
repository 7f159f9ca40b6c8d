//! Turns the recipe of a function into source, with one statement a line.
//!
//! A function calls only earlier ones, or itself with a smaller `depth`, and the cost of each loop and call is known
//! as it is written: that is why every program ends, and soon.

use std::collections::BTreeMap;

use tollgate_lang::machine::TrapKind;

use crate::recipe::Function;
use crate::world::{self, TYPES, Ty};

/// Roughly the most statements that one call of a function runs, before its recursion.
const BUDGET: usize = 400;
/// Functions are called with a `depth` of at most this, and call themselves from at most two places.
pub const MAX_DEPTH: usize = 2;

/// What a caller knows of a function.
#[derive(Clone)]
pub struct Signature {
    pub name: String,
    /// Those after `depth`. References are sure.
    pub parameters: Vec<Ty>,
    /// A reference is sure.
    pub result: Option<Ty>,
    pub cost: usize,
}

/// What a function may do, beside the ordinary.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Licence {
    /// It runs before a dump, so it neither prints, reads the clock nor starts a thread.
    Archived,
    Ordinary,
    Trap(TrapKind),
}

/// The state of writing one function.
pub struct Writer<'a> {
    pub earlier: &'a [Signature],
    pub own: Signature,
    pub licence: Licence,
    pub self_calls: usize,
    choices: std::vec::IntoIter<u8>,
    text: String,
    indent: usize,
    /// The variables used so far, with the type of each and whether it is sure. They are declared at the top of the
    /// function, so that dropping a statement never changes what another one names.
    variables: BTreeMap<String, (Ty, bool)>,
    /// The locals of open blocks, which are sure and never assigned.
    pub constants: Vec<(String, Ty)>,
    /// Elements that the open loops walk over, each with the type of its array.
    pub walked: Vec<(String, Ty)>,
    /// How often the statement being written may run in one call.
    pub weight: usize,
    pub in_loop: bool,
    names: usize,
}

impl<'a> Writer<'a> {
    pub fn function(earlier: &'a [Signature], function: &Function, licence: Licence) -> (String, Signature) {
        let own = Signature { name: format!("f{}", earlier.len()), parameters: Vec::new(), result: None, cost: 1 };
        let (choices, text, variables, constants, walked) = Default::default();
        let (self_calls, indent, weight, in_loop, names) = (0, 1, 1, false, 0);
        let mut writer = Writer {
            earlier,
            own,
            licence,
            self_calls,
            choices,
            text,
            indent,
            variables,
            constants,
            walked,
            weight,
            in_loop,
            names,
        };
        let parameters = writer.with_choices(&function.choices, |writer| {
            let parameters = writer.signature();
            writer.statements(&function.body);
            if let Licence::Trap(trap) = licence {
                writer.risk(trap);
            }
            writer.observe_variables();
            writer.leave();
            parameters
        });
        writer.finish(&parameters)
    }

    /// Chooses the result and the parameters, and gives the names of those.
    fn signature(&mut self) -> Vec<String> {
        self.own.result =
            self.pick(&[None, Some("i64"), Some("Node"), Some("i64"), Some("Pair"), Some("f64"), Some("bool")]);
        let mut names = Vec::new();
        // Sometimes more than the registers hold.
        for _ in 0..self.pick(&[0, 1, 2, 3, 4, 14]) {
            let ty = self.pick(&TYPES);
            let name = self.variable(ty);
            if !names.contains(&name) {
                names.push(name);
                self.own.parameters.push(ty);
            }
        }
        names
    }

    /// Reads every variable, so that all of them are live throughout. A short function stays short.
    fn observe_variables(&mut self) {
        let thorough = self.variables.len() > 5;
        for (name, (ty, sure)) in self.variables.clone() {
            if !sure {
                self.mix_flag(&format!("{name} == null"));
            } else if thorough && (ty == "Node" || ty.starts_with('[')) {
                self.mix(&format!("digest_{}({name})", world::stem(ty)));
            } else {
                self.observe(&name, ty);
            }
        }
    }

    fn finish(mut self, parameters: &[String]) -> (String, Signature) {
        let list: String = parameters.iter().map(|name| format!(", {name}: {}", self.variables[name].0)).collect();
        let result = self.own.result.map_or(String::new(), |ty| format!(" -> {ty}"));
        let mut head = format!("fn {}(depth: i64{list}){result} {{\n    let sum = 0;\n", self.own.name);
        for (name, &(ty, sure)) in self.variables.iter().filter(|(name, _)| !parameters.contains(name)) {
            // The even ones start as aliases of each other.
            let aliased = name.ends_with(['0', '2']);
            let value = if !sure {
                "null".into()
            } else if aliased {
                world::global(ty).into()
            } else {
                world::fresh(ty)
            };
            head += &format!("    let {name}: {ty} = {value};\n");
        }
        let calls: usize = (0..=MAX_DEPTH as u32).map(|level| self.self_calls.pow(level)).sum();
        self.own.cost = (self.own.cost + self.variables.len()) * calls;
        (head + &self.text + "}\n", self.own)
    }

    pub fn with_choices<T>(&mut self, choices: &[u8], write: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.choices, Vec::from(choices).into_iter());
        let written = write(self);
        self.choices = outer;
        written
    }

    /// A number below `count`.
    pub fn choose(&mut self, count: usize) -> usize {
        usize::from(self.choices.next().unwrap_or(0)) % count
    }

    pub fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.choose(options.len())].clone()
    }

    /// One of the options, if there are any.
    pub fn pick_any<T: Clone>(&mut self, options: impl IntoIterator<Item = T>) -> Option<T> {
        let options = Vec::from_iter(options);
        (!options.is_empty()).then(|| self.pick(&options))
    }

    /// Whether something that costs `cost` each time fits in the budget here.
    pub fn affords(&self, cost: usize) -> bool {
        self.own.cost + self.weight * cost <= BUDGET
    }

    /// Charges `cost`, if it fits.
    pub fn spend(&mut self, cost: usize) -> bool {
        let affordable = self.affords(cost);
        self.own.cost += if affordable { self.weight * cost } else { 0 };
        affordable
    }

    pub fn line(&mut self, line: &str) {
        self.indent -= usize::from(line.starts_with('}'));
        self.text += &format!("{}{line}\n", "    ".repeat(self.indent));
        self.indent += usize::from(line.ends_with('{'));
        self.own.cost += self.weight;
    }

    /// A sure variable that may be assigned.
    pub fn variable(&mut self, ty: Ty) -> String {
        let count = if ty == "Node" || ty == "i64" { 4 } else { 2 };
        let name = format!("{}{}", world::stem(ty), self.choose(count));
        self.variables.insert(name.clone(), (ty, true));
        name
    }

    /// A variable that may be null.
    pub fn nullable_variable(&mut self, ty: Ty) -> String {
        let name = format!("maybe_{}", world::stem(ty));
        self.variables.insert(name.clone(), (ty, false));
        name
    }

    pub fn new_name(&mut self) -> String {
        self.names += 1;
        format!("t{}", self.names)
    }

    /// Declares a local with the given value.
    pub fn bind(&mut self, ty: Ty, value: &str) -> String {
        let name = self.new_name();
        self.line(&format!("let {name}: {ty} = {value};"));
        name
    }

    /// Makes the output depend on an `i64`. It goes to a local, so that optimisation sees no store.
    pub fn mix(&mut self, value: &str) {
        self.line(&format!("sum = sum * 31 + {value};"));
    }

    pub fn mix_flag(&mut self, condition: &str) {
        self.line(&format!("if {condition} {{ sum = sum * 3 + 1; }}"));
    }

    /// Makes the output depend on a value that is not null.
    pub fn observe(&mut self, value: &str, ty: Ty) {
        match world::widened(ty) {
            "i64" => self.mix(value),
            "f64" => self.mix(&format!("({value} * 64.0) as i64")),
            "bool" => self.mix_flag(value),
            "Node" | "Pair" => self.mix(&format!("{value}.a")),
            _ => self.mix(&format!("len({value})")),
        }
    }

    /// Likewise, for a value that may be null.
    pub fn observe_nullable(&mut self, value: &str, ty: Ty) {
        if !world::is_reference(ty) {
            return self.observe(value, ty);
        }
        let name = self.bind(ty, value);
        self.line(&format!("if {name} != null {{"));
        self.observe(&name, ty);
        self.line("}");
    }

    /// Returns from the function.
    pub fn leave(&mut self) {
        self.line("total = total * 31 + sum;");
        let value = self.own.result.map_or(String::new(), |ty| format!(" {}", self.value(ty, 2)));
        self.line(&format!("return{value};"));
    }
}
