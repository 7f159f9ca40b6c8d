//! Threads that race with each other and with generated code, and whose result is determined all the same.
//!
//! They share a board that nothing else touches. What they do to it commutes, or leaves no trace in its digest.

use crate::recipe::Statement;
use crate::writer::Writer;

/// What a program prints once a race is over.
pub const RACED: &str = "raced";
const THREADS: usize = 3;
const TURNS: usize = 5;

/// Each with its name. `id` is the thread's number, and `i` is its turn.
pub const OPERATIONS: [(&str, &str); 10] = [
    ("adding", "fetch_add(board.sum, i * 7 + id);"),
    (
        "pushing on a stack",
        "let node = new Node { a: i + id }; \
         while true { node.left = load_acquire(board.top); if weak_cas(board.top, node.left, node) { break; } }",
    ),
    (
        "exchanging elements",
        "let old = xchg(board.slots[i & 1], new Node { a: i * id + 1 }); if old != null { fetch_add(board.sum, old.a); }",
    ),
    (
        "taking a lock",
        "let node = new Node {}; while !cas(board.lock, 0, 1) {} \
         node.a = board.guarded.a + i; board.guarded = node; store_release(board.lock, 0);",
    ),
    ("writing neighbouring elements", "board.own[id] = new Node { a: i + id, left: board.own[id] };"),
    (
        "interning",
        "let name = intern(concat(\"name \", to_str(i))); let first = cmpxchg(board.names[i], null, name); \
         assert(first == null || first == name);",
    ),
    (
        "publishing",
        "board.latest = new Node { a: i, b: 9 - i }; let seen = board.latest; assert(seen.a + seen.b == 9);",
    ),
    (
        "reading a weak field",
        "board.watched = new Node { a: 8 }; let seen = board.watched; to_str(i); assert(seen == null || seen.a & 7 == 0);",
    ),
    (
        "cloning what others write",
        "let seen = clone(board.slots); to_str(i); assert(seen[0] == null || seen[0].b == 0);",
    ),
    ("collecting", "if i == id { gc(); }"),
];

pub fn declarations(operations: &[usize]) -> String {
    let body: String = operations.iter().map(|&index| format!("\t\t{}\n", OPERATIONS[index].1)).collect();
    format!(
        "struct Board {{
\tsum: i64, top: Node, slots: [Node], lock: i64, guarded: Node, own: [Node], names: [str],
\tvolatile latest: Node, weak watched: Node,
}}
fn new_board() -> Board {{
\treturn new Board {{ slots: new [Node; 2], guarded: new Node {{}}, own: new [Node; {THREADS}], names: new [str; {TURNS}] }};
}}
fn race(board: Board, id: i64) {{
\tfor i in 0..{TURNS} {{
{body}\t}}
}}
fn sum_of(list: Node) -> i64 {{ let sum = 0; while list != null {{ sum += list.a; list = list.left; }} return sum; }}
fn digest_board(board: Board) -> i64 {{
\tlet sum = board.sum + sum_of(board.slots[0]) + sum_of(board.slots[1]) + sum_of(board.top) * 3 + board.guarded.a * 5;
\tfor id in 0..{THREADS} {{ sum = sum * 7 + sum_of(board.own[id]); }}
\treturn sum;
}}
"
    )
}

impl Writer<'_> {
    /// Runs `body` while other threads race, and then joins in. If the body leaves early, they finish by themselves.
    pub fn race(&mut self, body: &[Statement]) {
        let board = self.bind("Board", "new_board()");
        let handles: Vec<_> = (1..THREADS).map(|id| self.bind("i64", &format!("spawn race({board}, {id})"))).collect();
        self.statements(body);
        self.line(&format!("race({board}, 0);"));
        handles.iter().for_each(|handle| self.line(&format!("join({handle});")));
        self.line(&format!("print(\"{RACED}\", digest_board({board}));"));
    }
}
