//! Statements: single operations, control flow, and patterns that tempt an optimiser.

use crate::recipe::Statement;
use crate::world::{self, ARRAYS, MAX_LENGTH, MIN_LENGTH, TYPES, Ty};
use crate::writer::{Licence, Writer};

/// The depth of a statement's expressions.
const ROOM: u32 = 2;

impl Writer<'_> {
    pub fn statements(&mut self, statements: &[Statement]) {
        let outer = self.constants.len();
        for statement in statements {
            self.with_choices(&statement.choices, |writer| match statement.body.is_empty() {
                true => writer.simple(),
                false => writer.compound(statement),
            });
        }
        self.constants.truncate(outer);
    }

    /// Writes `body` with a sure local in scope.
    fn statements_with(&mut self, name: &str, ty: Ty, body: &[Statement]) {
        self.constants.push((name.to_owned(), ty));
        self.statements(body);
        self.constants.pop();
    }

    fn simple(&mut self) {
        let (kind, ty) = (self.choose(37), self.pick(&TYPES));
        let is_archived = self.licence == Licence::Archived;
        let line = match kind {
            2 | 3 | 11 | 31 if let Licence::Trap(trap) = self.licence => return self.risk(trap),
            0..=2 => {
                let value = self.nullable(ty, ROOM);
                return self.observe_nullable(&value, ty);
            }
            3..=10 => {
                let shape = self.shape(ty);
                let place = self.place(shape, ROOM);
                format!("{} = {};", place.text, self.value_for(&place, ROOM))
            }
            11..=13 => format!("{} = {};", self.variable(ty), self.value(ty, ROOM)),
            14 => format!("{} = {};", self.nullable_variable("Node"), self.nullable("Node", ROOM)),
            15..=17 => {
                let (ty, operator) = (self.pick(&["i64", "i64", "f64"]), self.pick(&["+=", "-=", "*="]));
                let shape = self.shape(ty);
                let target = if kind == 15 { self.variable(ty) } else { self.place(shape, ROOM).text };
                format!("{target} {operator} {};", self.value(ty, ROOM))
            }
            18..=21 | 32 | 33 => return self.atomic_statement(),
            22 | 23 => return self.copy(),
            24 => return self.weak(),
            25 => return self.jump(),
            26 | 27 => return self.call_statement(),
            28 if !is_archived => {
                let ty = self.pick(&["i64", "f64", "bool", "str"]);
                format!("{}({}, sum);", self.pick(&["print", "eprint"]), self.nullable(ty, ROOM))
            }
            34 => {
                // One card mark may serve for both fields.
                let [holder, left, right] = [(); 3].map(|()| self.local("Node"));
                format!("{holder}.left = {left}; {holder}.right = {right};")
            }
            35 => {
                let comparison = self.comparison("f64", 1);
                return self.mix_flag(&comparison);
            }
            29 => return self.bulk(),
            36 if self.spend(MAX_LENGTH) => return self.tight_loop(),
            30 if self.spend(20) => "gc();".into(),
            _ if !world::is_reference(ty) && !is_archived => "assert(now() <= now());".into(),
            _ => format!("{};", self.nullable(ty, ROOM)),
        };
        self.line(&line);
    }

    fn atomic_statement(&mut self) {
        let (kind, ty) = (self.choose(7), self.atomic_type());
        if kind < 4 {
            let old = self.atomic(ty, 1);
            return self.observe_nullable(&old, ty);
        }
        let place = self.atomic_place(ty, 0);
        if kind == 6 {
            let stored = self.compare_exchange("cas", &place, 1);
            return self.mix_flag(&stored);
        }
        let value = self.value_for(&place, ROOM);
        if kind == 4 {
            return self.line(&format!("store_release({}, {value});", place.text));
        }
        let value = self.bind(ty, &value);
        self.line(&format!("while !weak_cas({0}, {0}, {value}) {{}}", place.text));
    }

    /// Copies between arrays that are often the same one.
    fn copy(&mut self) {
        let ty = self.pick(&ARRAYS);
        let source = self.local(ty);
        let destination = if self.choose(2) == 0 { source.clone() } else { self.value(ty, 1) };
        let (from, to) = (self.choose(MIN_LENGTH - 1), self.choose(MIN_LENGTH - 1));
        let count = match self.choose(3) {
            0 if source == destination => format!("len({source}) - {}", from.max(to)),
            1 => format!("({} >>> 1) % {}", self.int(1), MIN_LENGTH + 1 - from.max(to)),
            _ => (MIN_LENGTH - from.max(to)).to_string(),
        };
        // A start that the compiler cannot know, and that is no later.
        let [from, to] = [from, to].map(|most| match self.choose(3) {
            0 => format!("({} & 1) * {} + ({} & 1) * {}", self.int(1), most / 2, self.int(1), most - most / 2),
            1 => format!("{most} - ({} & 1) * {}", self.int(1), most.min(1)),
            _ => most.to_string(),
        });
        self.line(&format!("copy({source}, {from}, {destination}, {to}, {count});"));
    }

    /// Fills, shifts and clones an array that spans several cards.
    fn bulk(&mut self) {
        let (ty, length) = (self.pick(&ARRAYS), self.pick(&[70, 300, 5000]));
        if !self.spend(60) {
            return;
        }
        let (element, stride) = (world::element(ty), length / 10);
        let (array, index) = (self.bind(ty, &format!("new [{element}; {length}]")), self.new_name());
        let (filler, value) = (self.value(world::widened(element), 0), self.value(world::widened(element), 1));
        self.line(&format!("for {index} in 0..{} {{ {array}[{index}] = {filler}; }}", length / 2));
        self.weight *= 10;
        self.line(&format!("for {index} in 0..10 {{ {array}[{index} * {stride}] = {value}; }}"));
        self.weight /= 10;
        let (from, to) = self.pick(&[(0, stride), (stride, 0), (1, 2)]);
        self.line(&format!("copy({array}, {from}, {array}, {to}, {});", length - stride));
        let (kept, probe) = (self.local(ty), self.choose(9) * stride);
        self.line(&format!("copy(clone({array}), {probe}, {kept}, 0, {MIN_LENGTH});"));
    }

    /// Between statements a weak field is null or its target is kept, so what it reads is determined.
    fn weak(&mut self) {
        let (kind, holder) = (self.choose(6), self.local("Node"));
        match kind {
            0 => self.observe_nullable(&format!("{holder}.peer"), "Node"),
            1 => {
                let other = self.nullable("Node", 1);
                self.mix_flag(&format!("refers_to({holder}.peer, {other})"));
            }
            2 if self.spend(20) => {
                self.line(&format!("doom({holder}); gc(); assert({holder}.peer == null || {holder}.peer.a == 77);"));
                self.line(&format!("{holder}.peer = null;"));
            }
            3 if self.spend(20) => {
                // Only the later use keeps the target alive, even if that use is optimised away.
                let target = self.bind("Node", "new Node { a: 5 }");
                self.line(&format!("{holder}.peer = {target}; gc();"));
                self.mix(&format!("{holder}.peer.a + {target}.a"));
                self.line(&format!("{holder}.peer = null;"));
            }
            4 => {
                let (variable, target) = (self.variable("Node"), self.value("Node", 1));
                self.line(&format!("{variable} = clone(new Node {{ peer: keep({target}) }});"));
            }
            _ => {
                let target = self.value("Node", 1);
                self.line(&format!("{holder}.peer = keep({target});"));
            }
        }
    }

    fn jump(&mut self) {
        let (kind, condition) = (self.choose(5), self.flag(ROOM));
        self.line(&format!("if {condition} {{"));
        match kind {
            0 | 1 if self.in_loop => self.line("break;"),
            2 | 3 if self.in_loop => self.line("continue;"),
            _ => self.leave(),
        }
        self.line("}");
    }

    fn call_statement(&mut self) {
        let kind = self.choose(4);
        let recursive = kind == 3 && self.weight == 1 && self.self_calls < 2;
        let (result, call) = if recursive {
            self.self_calls += 1;
            self.line("if depth > 0 {");
            (self.own.result, Some(self.call_of(&self.own.clone(), "depth - 1", 1)))
        } else {
            let result = self.pick_any(self.earlier).and_then(|callee| callee.result);
            (result, self.call(result, 1))
        };
        match (result, call) {
            (Some(ty), Some(call)) => self.observe(&call, ty),
            (None, Some(call)) if kind > 0 && self.licence != Licence::Archived && self.spend(20) => {
                self.line(&format!("join(spawn {call});"))
            }
            (None, Some(call)) => self.line(&format!("{call};")),
            (_, None) => {}
        }
        if recursive {
            self.line("}");
        }
    }

    fn compound(&mut self, Statement { body, otherwise, .. }: &Statement) {
        match self.choose(15) {
            0 | 1 => {
                let (first, second) = (self.flag(ROOM), self.flag(ROOM));
                self.line(&format!("if {first} {{"));
                self.statements(body);
                let (middle, last) = otherwise.split_at(otherwise.len() / 2);
                if !middle.is_empty() {
                    self.line(&format!("}} else if {second} {{"));
                    self.statements(middle);
                }
                self.line("} else {");
                self.statements(last);
                self.line("}");
            }
            2 => {
                let ty = self.pick(&["Node", "Node", "Pair", "[Node]", "[i64]", "str"]);
                let value = self.nullable(ty, 1);
                let name = self.bind(ty, &value);
                self.line(&format!("if {name} != null {{"));
                self.statements_with(&name, ty, body);
                self.line("} else {");
                self.statements(otherwise);
                self.line("}");
            }
            3 | 4 => self.reread(body),
            5 => self.store_twice(body),
            6 => self.private_object(body),
            7 => {
                // The object is fresh until the first safepoint in the body, and no longer.
                let ty = self.pick(&["Node", "Pair", "[Node]"]);
                let value = self.allocation(ty, 1);
                let name = self.bind(ty, &value);
                self.statements_with(&name, ty, body);
                self.line(&format!("{} = {name};", world::global(ty)));
            }
            8 | 9 if self.affords(MAX_LENGTH * body.len()) => self.array_loop(body),
            10 if self.affords(4 * body.len()) => self.list_loop(body),
            14 if self.licence != Licence::Archived && self.spend(60) => self.race(body),
            _ if self.affords(3 * body.len()) => self.counted_loop(body),
            _ => self.statements(body),
        }
    }

    /// Reads a place before and after a write that may alias it.
    fn reread(&mut self, body: &[Statement]) {
        let ty = self.pick(&TYPES);
        let shape = self.shape(ty);
        let (read, written) = (self.place(shape, 0), self.place(shape, 1));
        let (value, (before, after)) = (self.value_for(&written, 1), body.split_at(self.choose(body.len() + 1)));
        self.observe_nullable(&read.text, ty);
        self.statements(before);
        self.line(&format!("{} = {value};", written.text));
        self.observe_nullable(&read.text, ty);
        self.statements(after);
        self.observe_nullable(&read.text, ty);
    }

    /// Stores young objects in one place, with what may be a safepoint between.
    fn store_twice(&mut self, body: &[Statement]) {
        let shape = self.shape("Node");
        let place = self.place(shape, 0);
        // A local is stored with no safepoint, so the first store's barrier may serve for it.
        let second = if self.choose(2) == 0 { self.local("Node") } else { self.allocation("Node", 0) };
        let first = self.value_for(&place, 1);
        let (between, after) = body.split_at(self.choose(body.len() + 1));
        self.line(&format!("{} = {first};", place.text));
        self.statements(between);
        self.line(&format!("{} = {second};", place.text));
        self.statements(after);
    }

    /// An object that holds references across the body, and escapes on one path at most.
    fn private_object(&mut self, body: &[Statement]) {
        let value = self.allocation("Pair", 1);
        let (name, condition, other) = (self.bind("Pair", &value), self.flag(1), self.value("Node", 1));
        self.line(&format!("if {condition} {{ {name}.first = {other}; {name}.a += sum; }}"));
        self.statements(body);
        self.mix(&format!("{name}.a + {name}.first.a"));
        if self.choose(3) == 2 {
            let condition = self.flag(1);
            self.line(&format!("if {condition} {{ the_pair = {name}; }}"));
        }
    }

    /// Writes the rest of a loop that runs at most `turns` times.
    fn rest_of_loop(&mut self, turns: usize, name: &str, ty: Ty, body: &[Statement]) {
        let outer = (self.weight, self.in_loop);
        (self.weight, self.in_loop) = (self.weight * turns, true);
        self.statements_with(name, ty, body);
        (self.weight, self.in_loop) = outer;
        self.line("}");
    }

    fn counted_loop(&mut self, body: &[Statement]) {
        let name = self.new_name();
        match self.choose(4) {
            0 => self.line(&format!("for {name} in 0..3 {{")),
            1 => {
                // It may not run at all, so nothing that could trap or store may be hoisted out of it.
                let high = self.int(1);
                self.line(&format!("for {name} in -1..({high} & 3) - 1 {{"));
            }
            2 => {
                let condition = self.flag(0);
                self.line(&format!("let {name} = 0; while {name} < 3 && ({name} == 0 || {condition}) {{"));
                self.line(&format!("{name} += 1;"));
            }
            _ => {
                self.line(&format!("let {name} = 4; while true {{"));
                self.line(&format!("{name} -= 1; if {name} == 0 {{ break; }}"));
            }
        }
        self.rest_of_loop(3, &name, "i64", body);
    }

    fn array_loop(&mut self, body: &[Statement]) {
        let ty = if self.choose(2) == 0 { "[Node]" } else { self.pick(&ARRAYS) };
        let value = self.value(ty, 1);
        let (array, index) = (self.bind(ty, &value), self.new_name());
        let (low, backwards) = (self.choose(2), format!("len({array}) - 1 - {index}"));
        let offset = self.pick(&[index.clone(), format!("{index} - {low}"), backwards]);
        self.line(&format!("for {index} in {low}..len({array}) {{"));
        self.walked.push((format!("{array}[{offset}]"), ty));
        self.rest_of_loop(MAX_LENGTH, &index, "i64", body);
        self.walked.pop();
    }

    /// Follows a chain of nodes, which may be a cycle.
    fn list_loop(&mut self, body: &[Statement]) {
        let (start, link) = (self.value("Node", 1), self.pick(&["left", "right", "shared"]));
        let (next, steps, node) = (self.bind("Node", &start), self.bind("i64", "0"), self.new_name());
        self.line(&format!("while {next} != null && {steps} < 4 {{"));
        self.line(&format!("let {node} = {next}; {next} = {next}.{link}; {steps} += 1;"));
        self.rest_of_loop(4, &node, "Node", body);
    }
}
