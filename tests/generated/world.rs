//! The types, globals and helpers that every generated program has.
//!
//! A reference is *sure* if it is never null. Only sure references are followed without a test, and every array has
//! at least [`MIN_LENGTH`] elements: that is why a program traps only where it is meant to.
//!
//! Every global here is archived, so that generated functions can build what an archive holds.

use std::fmt::Write;

/// A type, as it is written.
pub type Ty = &'static str;

pub const MIN_LENGTH: usize = 4;
/// No array that an expression can give is longer.
pub const MAX_LENGTH: usize = MIN_LENGTH + 7;

pub const ARRAYS: [Ty; 9] = ["[i64]", "[Node]", "[i32]", "[u8]", "[f64]", "[bool]", "[str]", "[Pair]", "[[Node]]"];
/// The types of variables and stores. Repeats make a type more likely.
#[rustfmt::skip]
pub const TYPES: [Ty; 24] = [
    "i64", "Node", "i64", "Node", "i64", "Node", "i64", "Node", "i64", "Pair", "Pair", "f64", "bool", "str", "[Node]",
    "[i64]", "[Node]", "[i32]", "[u8]", "[f64]", "[bool]", "[str]", "[Pair]", "[[Node]]",
];

/// A field, or a global if it has no owner.
#[derive(Clone, Copy)]
pub struct Member {
    pub owner: Ty,
    pub name: &'static str,
    pub ty: Ty,
    pub volatile: bool,
    pub sure: bool,
}

const fn plain(owner: Ty, name: &'static str, ty: Ty) -> Member {
    Member { owner, name, ty, volatile: false, sure: false }
}

const fn volatile(owner: Ty, name: &'static str, ty: Ty) -> Member {
    Member { volatile: true, ..plain(owner, name, ty) }
}

const fn sure(owner: Ty, name: &'static str, ty: Ty) -> Member {
    Member { sure: true, ..plain(owner, name, ty) }
}

pub const MEMBERS: &[Member] = &[
    plain("Node", "a", "i64"),
    plain("Node", "left", "Node"),
    plain("Node", "tiny", "u8"),
    plain("Node", "b", "i64"),
    plain("Node", "right", "Node"),
    plain("Node", "small", "i32"),
    plain("Node", "real", "f64"),
    plain("Node", "flag", "bool"),
    plain("Node", "text", "str"),
    plain("Node", "pair", "Pair"),
    plain("Node", "nodes", "[Node]"),
    plain("Node", "numbers", "[i64]"),
    volatile("Node", "shared_a", "i64"),
    volatile("Node", "shared_small", "i32"),
    volatile("Node", "shared_tiny", "u8"),
    volatile("Node", "shared_real", "f64"),
    volatile("Node", "shared_flag", "bool"),
    volatile("Node", "shared", "Node"),
    plain("Pair", "a", "i64"),
    sure("Pair", "first", "Node"),
    plain("Pair", "rest", "Pair"),
    plain("", "the_int", "i64"),
    plain("", "the_real", "f64"),
    plain("", "the_flag", "bool"),
    sure("", "the_text", "str"),
    sure("", "the_node", "Node"),
    sure("", "the_pair", "Pair"),
    sure("", "the_ints", "[i64]"),
    sure("", "the_nodes", "[Node]"),
    sure("", "the_smalls", "[i32]"),
    sure("", "the_bytes", "[u8]"),
    sure("", "the_reals", "[f64]"),
    sure("", "the_flags", "[bool]"),
    sure("", "the_texts", "[str]"),
    sure("", "the_pairs", "[Pair]"),
    sure("", "the_rows", "[[Node]]"),
    plain("", "some_node", "Node"),
    volatile("", "shared_int", "i64"),
    volatile("", "shared_node", "Node"),
];

/// Only generated code is indented with spaces, which is how tracing finds it.
const HELPERS: &str = "\
archived global total: i64;
archived global kept: Pair;
fn or_node(x: Node, other: Node) -> Node { if x == null { return other; } return x; }
fn keep(x: Node) -> Node { kept = new Pair { first: x, rest: kept }; return x; }
fn doom(holder: Node) { holder.peer = new Node { a: 77 }; }
fn digest_node(x: Node) -> i64 {
\tif x == null { return -1; }
\treturn x.a + x.b * 3 + x.small + x.tiny + x.real as i64 + or_node(x.left, x).a * 5 + or_node(x.right, x).a * 7;
}
";

pub fn is_reference(ty: Ty) -> bool {
    !["i64", "f64", "bool", "i32", "u8"].contains(&ty)
}

pub fn widened(ty: Ty) -> Ty {
    if ty == "i32" || ty == "u8" { "i64" } else { ty }
}

pub fn element(array: Ty) -> Ty {
    &array[1..array.len() - 1]
}

/// The global of a type that is never null.
pub fn global_member(ty: Ty) -> Member {
    *MEMBERS.iter().find(|member| member.owner.is_empty() && member.ty == ty).expect("each type has a global")
}

/// The name of that global.
pub fn global(ty: Ty) -> &'static str {
    global_member(ty).name
}

/// What variables of a type are called.
pub fn stem(ty: Ty) -> &'static str {
    global(ty).trim_start_matches("the_")
}

/// A sure value that needs no variable.
pub fn fresh(ty: Ty) -> String {
    match ty {
        "i64" => "3".into(),
        "f64" => "1.5".into(),
        "bool" => "true".into(),
        "str" => "to_str(42)".into(),
        "Node" => "new Node { a: 1, b: 2 }".into(),
        "Pair" => "new Pair { first: the_node }".into(),
        array => format!("filled_{}()", stem(array)),
    }
}

pub fn declarations() -> String {
    let qualifier = |member: &Member| if member.volatile { "volatile " } else { "" };
    let fields = |owner| {
        let fields = MEMBERS.iter().filter(|member| member.owner == owner);
        fields.map(|field| format!("{}{}: {}", qualifier(field), field.name, field.ty)).collect::<Vec<_>>().join(", ")
    };
    let mut text =
        format!("struct Node {{ {}, weak peer: Node }}\nstruct Pair {{ {} }}\n", fields("Node"), fields("Pair"));
    for global in MEMBERS.iter().filter(|member| member.owner.is_empty()) {
        let value = if global.sure { format!(" = {}", fresh(global.ty)) } else { String::new() };
        writeln!(text, "archived {}global {}: {}{value};", qualifier(global), global.name, global.ty).unwrap();
    }
    text + HELPERS + &ARRAYS.map(array_helpers).concat()
}

/// Functions that make an array whose elements differ, and that sum one up.
fn array_helpers(array: Ty) -> String {
    let (value, digest) = match element(array) {
        "f64" => ("i as f64", "sum += (a[i] * 8.0) as i64;"),
        "bool" => ("i % 3 == 0", "if a[i] { sum += 1; }"),
        "str" => ("to_str(i)", "if a[i] != null && len(a[i]) > 0 { sum += len(a[i]) + byte(a[i], 0); }"),
        "Node" => ("new Node { a: i }", "sum += digest_node(a[i]);"),
        "Pair" => ("new Pair { a: i, first: the_node }", "if a[i] != null { sum += a[i].a + a[i].first.a; }"),
        "[Node]" => ("the_nodes", "if a[i] != null { sum += len(a[i]); }"),
        _ => ("i * 100 - 150", "sum += a[i];"),
    };
    let (stem, element) = (stem(array), element(array));
    let fill = format!("let a = new [{element}; {MIN_LENGTH} + 1]; for i in 1..{MIN_LENGTH} {{ a[i] = {value}; }}");
    format!(
        "fn filled_{stem}() -> {array} {{ {fill} return a; }}\n\
         fn digest_{stem}(a: {array}) -> i64 {{ let sum = 0; for i in 0..len(a) {{ sum *= 7; {digest} }} return sum; }}\n"
    )
}
