//! Statements that may trap. The trap must come at the same place, after the same output, however they are compiled.

use tollgate_lang::machine::TrapKind;

use crate::world::{self, ARRAYS};
use crate::writer::Writer;

pub const KINDS: [TrapKind; 8] = [
    TrapKind::NullReference,
    TrapKind::IndexOutOfBounds,
    TrapKind::DivisionByZero,
    TrapKind::NegativeArrayLength,
    TrapKind::AssertionFailed,
    TrapKind::BadThreadHandle,
    TrapKind::OutOfMemory,
    TrapKind::StackOverflow,
];

pub const DECLARATIONS: &str = "fn descend(x: Node) -> i64 { return descend(x) + x.a; }\n";

impl Writer<'_> {
    pub fn risk(&mut self, trap: TrapKind) {
        let (array_type, int) = (self.pick(&ARRAYS), self.int(1));
        let (array, element) = (self.local(array_type), world::element(array_type));
        let options = match trap {
            TrapKind::NullReference => {
                let (node, nodes) = (self.nullable_variable("Node"), self.nullable_variable("[Node]"));
                let other = self.value("Node", 1);
                vec![
                    format!("sum += {other}.left.a;"),
                    format!("{node}.right = {other};"),
                    format!("{node}.b;"),
                    format!("xchg({other}.right.left, {node});"),
                    format!("sum += len({nodes});"),
                    format!("clone({node});"),
                ]
            }
            TrapKind::IndexOutOfBounds => vec![
                format!("{array}[len({array}) + ({int} & 1)];"),
                format!("{array}[{int}];"),
                format!("{array}[{int} & 15] = {};", self.value(world::widened(element), 1)),
                format!("for i in 0..len({array}) + ({int} & 1) {{ {array}[0] = {array}[i]; }}"),
                format!("copy({array}, 1, {array}, 0, ({int} & 15) - 1);"),
                format!("sum += byte({}, {int});", self.value("str", 1)),
            ],
            TrapKind::DivisionByZero => vec![format!("sum = sum / ({int} & 1);"), format!("sum % ({int} & 2);")],
            TrapKind::NegativeArrayLength => vec![format!("sum += len(new [{element}; ({int} & 3) - 3]);")],
            TrapKind::AssertionFailed => vec![format!("assert({});", self.flag(2))],
            TrapKind::BadThreadHandle => vec![format!("join({int} | 0x4000_0000);")],
            TrapKind::OutOfMemory => vec![format!("sum += len(new [{element}; ({int} & 7 | 1) << 40]);")],
            TrapKind::StackOverflow => vec![format!("sum += descend({});", self.value("Node", 1))],
        };
        // With a depth, it is the second round, and some of the heap is old.
        let (statement, condition) = (self.pick(&options), self.pick(&["depth > 1", "depth > 0", "true"]));
        self.line(&format!("if {condition} {{ {statement} }}"));
    }
}
