//! Expressions and places. Each may be used as an operand as it stands. `room` bounds their depth.

use crate::world::{self, ARRAYS, MEMBERS, MIN_LENGTH, Member, TYPES, Ty};
use crate::writer::{MAX_DEPTH, Signature, Writer};

#[rustfmt::skip]
const INTEGERS: [&str; 16] = [
    "0", "1", "2", "7", "(-1)", "63", "64", "255", "256", "(-129)", "1000003", "0x7fff_ffff", "0x8000_0000",
    "0x1_0000_0001", "0x7fff_ffff_ffff_ffff", "0x8000_0000_0000_0000",
];
const REALS: [&str; 6] = ["0.0", "1.0", "0.1", "(-2.5)", "3.25", "10000000000000000000.0"];
const TEXTS: [&str; 4] = [r#""""#, r#""a""#, r#""42""#, r#""é\t""#];
const COMPARISONS: [&str; 6] = ["<", "==", "!=", "<=", ">", ">="];

/// A global, a field or an element.
#[derive(Clone)]
pub struct Place {
    pub text: String,
    /// What it holds, which may be narrow.
    pub ty: Ty,
    pub sure: bool,
}

/// A place before its holder is chosen. Two places can alias only if they have the same shape.
#[derive(Clone, Copy)]
pub enum Shape {
    Member(Member),
    Element(Ty),
}

impl Shape {
    pub fn ty(self) -> Ty {
        match self {
            Self::Member(member) => member.ty,
            Self::Element(array) => world::element(array),
        }
    }
}

impl Writer<'_> {
    /// A shape whose stored type is as wanted.
    fn shape_where(&mut self, wanted: impl Fn(Ty) -> bool) -> Shape {
        let shapes = MEMBERS.iter().copied().map(Shape::Member).chain(ARRAYS.map(Shape::Element));
        // Elements count twice, and more so within a loop over their array.
        let more = ARRAYS.into_iter().chain(self.walked.iter().flat_map(|walked| [walked.1; 6])).map(Shape::Element);
        let shapes: Vec<_> = shapes.chain(more).filter(|shape| wanted(shape.ty())).collect();
        self.pick(&shapes)
    }

    /// A shape that reads as `ty`.
    pub fn shape(&mut self, ty: Ty) -> Shape {
        self.shape_where(|stored| world::widened(stored) == ty)
    }

    /// A place that the atomic built-ins take.
    pub fn atomic_place(&mut self, ty: Ty, room: u32) -> Place {
        // Globals are few among the shapes, and their atomics are compiled differently.
        let global = self.choose(5) == 4;
        let shape =
            if global { Shape::Member(world::global_member(ty)) } else { self.shape_where(|stored| stored == ty) };
        self.place(shape, room)
    }

    /// With no room, the place has no side effect and stays the same until a variable is assigned.
    pub fn place(&mut self, shape: Shape, room: u32) -> Place {
        let (text, sure) = match shape {
            Shape::Member(global) if global.owner.is_empty() => (global.name.to_owned(), global.sure),
            Shape::Member(field) => (format!("{}.{}", self.holder(field.owner, room), field.name), field.sure),
            Shape::Element(array) => (self.element(array, room), false),
        };
        Place { text, ty: shape.ty(), sure }
    }

    fn holder(&mut self, ty: Ty, room: u32) -> String {
        if room == 0 || self.choose(3) < 2 { self.local(ty) } else { self.value(ty, room - 1) }
    }

    fn element(&mut self, array: Ty, room: u32) -> String {
        let walked = self.walked.iter().rfind(|walked| walked.1 == array).map(|walked| walked.0.clone());
        match (self.choose(4), walked) {
            (0..=2, Some(walked)) => walked,
            (1, _) if room > 0 => format!("{}[{} & {}]", self.holder(array, room), self.int(room - 1), MIN_LENGTH - 1),
            (2, _) if room > 0 => {
                let array = self.local(array);
                format!("{array}[({} >>> 1) % len({array})]", self.int(room - 1))
            }
            _ => format!("{}[{}]", self.holder(array, room), self.choose(MIN_LENGTH)),
        }
    }

    /// A sure local.
    pub fn local(&mut self, ty: Ty) -> String {
        let constants: Vec<_> = self.constants.iter().filter(|constant| constant.1 == ty).cloned().collect();
        match self.pick_any(constants) {
            Some((name, _)) if self.choose(3) < 2 => name,
            _ => self.variable(ty),
        }
    }

    /// A value that is not null.
    pub fn value(&mut self, ty: Ty, room: u32) -> String {
        match ty {
            "i64" => self.int(room),
            "f64" => self.real(room),
            "bool" => self.flag(room),
            _ if room == 0 => self.local(ty),
            "str" => self.text(room - 1),
            _ => self.object(ty, room - 1),
        }
    }

    /// A value that is sometimes null, if it is a reference.
    pub fn nullable(&mut self, ty: Ty, room: u32) -> String {
        if !world::is_reference(ty) {
            return self.value(ty, room);
        }
        match self.choose(10) {
            0..=4 => self.value(ty, room),
            5 => "null".into(),
            6 => self.nullable_variable(ty),
            7 if room > 0 => self.atomic(ty, room - 1),
            _ => self.load(ty, room),
        }
    }

    /// A value that may be stored in `place`.
    pub fn value_for(&mut self, place: &Place, room: u32) -> String {
        if place.sure { self.value(place.ty, room) } else { self.nullable(world::widened(place.ty), room) }
    }

    fn load(&mut self, ty: Ty, room: u32) -> String {
        let shape = self.shape(ty);
        self.place(shape, room).text
    }

    /// An atomic operation that gives the old value.
    pub fn atomic(&mut self, ty: Ty, room: u32) -> String {
        let (operation, place) = (self.choose(4), self.atomic_place(ty, room));
        match operation {
            0 => format!("load_acquire({})", place.text),
            1 => self.compare_exchange("cmpxchg", &place, room),
            2 if ty == "i64" => format!("fetch_add({}, {})", place.text, self.int(room)),
            _ => format!("xchg({}, {})", place.text, self.value_for(&place, room)),
        }
    }

    pub fn compare_exchange(&mut self, name: &str, place: &Place, room: u32) -> String {
        let old = if self.choose(3) < 2 { place.text.clone() } else { self.nullable(place.ty, 0) };
        format!("{name}({}, {old}, {})", place.text, self.value_for(place, room))
    }

    /// The type of an atomic operation.
    pub fn atomic_type(&mut self) -> Ty {
        self.pick(&["i64", "Node", "i64", "Node", "Node", "Pair", "str", "[Node]"])
    }

    /// A call of an earlier function with this result, if the budget allows one.
    pub fn call(&mut self, result: Option<Ty>, room: u32) -> Option<String> {
        let callee = self.pick_any(self.earlier.iter().filter(|callee| callee.result == result))?;
        let depth = self.choose(MAX_DEPTH + 1).to_string();
        self.spend(callee.cost).then(|| self.call_of(callee, &depth, room))
    }

    pub fn call_of(&mut self, callee: &Signature, depth: &str, room: u32) -> String {
        let arguments: String = callee.parameters.iter().map(|ty| format!(", {}", self.value(ty, room))).collect();
        format!("{}({depth}{arguments})", callee.name)
    }

    fn call_or_local(&mut self, ty: Ty, room: u32) -> String {
        self.call(Some(ty), room).unwrap_or_else(|| self.local(ty))
    }

    pub fn int(&mut self, room: u32) -> String {
        let inner = room.saturating_sub(1);
        match self.choose(if room == 0 { 3 } else { 18 }) {
            0 => self.pick(&INTEGERS).into(),
            1 | 2 => self.local("i64"),
            3..=6 => self.load("i64", room),
            7..=10 => {
                let operator = self.pick(&["+", "-", "*", "&", "|", "^", "<<", ">>", ">>>"]);
                format!("({} {operator} {})", self.int(inner), self.int(inner))
            }
            11 => {
                let (operator, dividend) = (self.pick(&["/", "%"]), self.int(inner));
                let divisor = match self.choose(2) {
                    0 => self.pick(&INTEGERS[1..]).into(),
                    _ => format!("({} | 1)", self.int(inner)),
                };
                format!("({dividend} {operator} {divisor})")
            }
            12 => format!("(-{})", self.int(inner)),
            13 => format!("({} as i64)", self.real(inner)),
            14 => {
                let ty = if self.choose(3) == 0 { "str" } else { self.pick(&ARRAYS) };
                format!("len({})", self.value(ty, inner))
            }
            15 => format!(r#"byte(concat({}, "é"), {} & 1)"#, self.value("str", inner), self.int(inner)),
            16 => self.atomic("i64", inner),
            _ => self.call_or_local("i64", inner),
        }
    }

    fn real(&mut self, room: u32) -> String {
        let inner = room.saturating_sub(1);
        match self.choose(if room == 0 { 2 } else { 10 }) {
            0 => self.pick(&REALS).into(),
            1 => self.local("f64"),
            2 | 3 => self.load("f64", room),
            4..=6 => {
                let operator = self.pick(&["+", "-", "*", "/"]);
                format!("({} {operator} {})", self.real(inner), self.real(inner))
            }
            7 => format!("({} as f64)", self.int(inner)),
            8 => format!("{}({})", self.pick(&["-", "sqrt"]), self.real(inner)),
            _ => self.call_or_local("f64", inner),
        }
    }

    pub fn comparison(&mut self, ty: Ty, room: u32) -> String {
        let operator = self.pick(&COMPARISONS);
        format!("({} {operator} {})", self.value(ty, room), self.value(ty, room))
    }

    pub fn flag(&mut self, room: u32) -> String {
        let inner = room.saturating_sub(1);
        match self.choose(if room == 0 { 3 } else { 16 }) {
            0 => self.pick(&["true", "false"]).into(),
            1 => self.local("bool"),
            2 => format!("({} & 1 == 0)", self.local("i64")),
            3 => self.load("bool", room),
            4..=6 => {
                let ty = self.pick(&["i64", "i64", "f64"]);
                self.comparison(ty, inner)
            }
            7 | 8 => {
                let ty = if self.choose(4) == 3 { "bool" } else { self.pick(&TYPES) };
                let operator = self.pick(&["==", "!="]);
                format!("({} {operator} {})", self.nullable(ty, inner), self.nullable(ty, inner))
            }
            9 | 10 => {
                let (operator, count) = (self.pick(&[" && ", " || "]), 2 + self.choose(2));
                format!("({})", (0..count).map(|_| self.flag(inner)).collect::<Vec<_>>().join(operator))
            }
            11 => {
                let (node, test) = (self.nullable_variable("Node"), self.pick(&["!= null &&", "== null ||"]));
                format!("({node} {test} {node}.a < {})", self.int(inner))
            }
            12 => format!("(!{})", self.flag(inner)),
            13 => format!("str_eq({}, {})", self.value("str", inner), self.value("str", inner)),
            14 => {
                let ty = self.atomic_type();
                let place = self.atomic_place(ty, inner);
                self.compare_exchange("cas", &place, inner)
            }
            _ => self.call_or_local("bool", inner),
        }
    }

    fn text(&mut self, room: u32) -> String {
        match self.choose(6) {
            0 => self.pick(&TEXTS).into(),
            1 => self.local("str"),
            2 => world::global("str").into(),
            3 => format!("to_str({})", self.int(room)),
            // One operand is short, so that no loop can double a string.
            4 => format!("concat({}, {})", self.value("str", room), self.pick(&TEXTS)),
            // Whether the argument becomes canonical depends on the collector, so nothing else may refer to it.
            _ => format!(r#"intern(concat({}, ""))"#, self.value("str", room)),
        }
    }

    fn object(&mut self, ty: Ty, room: u32) -> String {
        match self.choose(10) {
            0..=2 => self.local(ty),
            3 => world::global(ty).into(),
            4 => format!("clone({})", self.value(ty, room)),
            5 => self.call_or_local(ty, room),
            6 if ty == "Node" => format!("{}.first", self.value("Pair", room)),
            7 if ty == "Node" => format!("or_node({}, {})", self.load(ty, room), self.value(ty, room)),
            _ => self.allocation(ty, room),
        }
    }

    pub fn allocation(&mut self, ty: Ty, room: u32) -> String {
        if ty.starts_with('[') {
            let length = match self.choose(2) {
                0 => (MIN_LENGTH + self.choose(8)).to_string(),
                _ => format!("{MIN_LENGTH} + ({} & 7)", self.int(room)),
            };
            return format!("new [{}; {length}]", world::element(ty));
        }
        let mut fields: Vec<_> = MEMBERS.iter().filter(|field| field.owner == ty && field.sure).collect();
        for _ in 0..self.choose(4) {
            let unnamed = |field: &&Member| field.owner == ty && fields.iter().all(|named| named.name != field.name);
            let field = self.pick_any(MEMBERS.iter().filter(unnamed));
            fields.splice(0..0, field);
        }
        let given = |field: &&Member| {
            let place = Place { text: String::new(), ty: field.ty, sure: field.sure };
            format!("{}: {}", field.name, self.value_for(&place, room))
        };
        format!("new {ty} {{ {} }}", fields.iter().map(given).collect::<Vec<_>>().join(", "))
    }
}
