//! A function on its way through the pipeline, as text.

use std::fmt::Write;

use cranelift_codegen::ir::{Block, ExternalName, Inst, InstructionData, UserExternalName, Value};
use rustc_hash::FxHashSet;

use crate::node::{Node, Operation};
use crate::{Access, Body, Decorators, Kind, Location, Motion, Ordering, OriginId, Poll, Slot, Strength, Treatment};

/// A point at which [`Compiler::compile_watched`](crate::Compiler::compile_watched) shows its function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// As it was prepared, with each access as one node. At `opt_level=none` it is what the front end built.
    Nodes,
    /// After inlining, polls and both optimisers. Accesses are still whole, and the barrier set has seen none.
    Optimised,
    /// The plain CLIF that Cranelift compiles, with its barriers, slow paths and stack maps.
    Expanded,
}

/// One block of a function, for people to read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BlockText {
    /// Its name and its parameters.
    pub label: String,
    /// Its instructions. The function's [`Compiled`](crate::Compiled) looks up their origins.
    pub instructions: Vec<(OriginId, String)>,
}

impl Body {
    /// The function as CLIF, but with each node shown for what it means, and with callees named by `symbol`. Cold blocks
    /// come last, as in machine code.
    pub fn text(&self, symbol: &dyn Fn(&UserExternalName) -> String) -> Vec<BlockText> {
        let mut body = self.clone();
        body.func.dfg.resolve_all_aliases();
        let mut blocks: Vec<Block> = body.func.layout.blocks().collect();
        blocks.sort_by_key(|&block| body.func.is_effectively_cold(block));
        let folded = folded_indices(&body);
        let text = |block| {
            let insts = body.func.layout.block_insts(block).filter(|inst| !folded.contains(inst));
            let instructions = insts.map(|inst| (body.origin(inst), instruction(&body, inst, symbol))).collect();
            BlockText { label: label(&body, block), instructions }
        };
        blocks.into_iter().map(text).collect()
    }
}

/// The constants that serve only as the index of an access, whose place shows them as part of its offset.
fn folded_indices(body: &Body) -> FxHashSet<Inst> {
    let (mut folded, mut needed) = (FxHashSet::default(), FxHashSet::default());
    for inst in body.insts() {
        let is_folded = body.access(inst).is_some_and(|access| access.slot.index.is_none());
        for (position, value) in body.func.dfg.inst_values(inst).enumerate() {
            if is_folded && position == 1 { &mut folded } else { &mut needed }.extend(body.definition(value));
        }
    }
    &folded - &needed
}

fn label(body: &Body, block: Block) -> String {
    let dfg = &body.func.dfg;
    let params = dfg.block_params(block).iter().map(|&param| format!("{param}: {}", dfg.value_type(param)));
    let params = params.collect::<Vec<_>>().join(", ");
    let cold = if body.func.layout.is_cold(block) { " cold" } else { "" };
    if params.is_empty() { format!("{block}{cold}:") } else { format!("{block}({params}){cold}:") }
}

fn instruction(body: &Body, inst: Inst, symbol: &dyn Fn(&UserExternalName) -> String) -> String {
    let dfg = &body.func.dfg;
    let name = match body.node(inst) {
        None | Some(Node::LeafCall) => return plain(body, inst, symbol),
        Some(Node::Access(node)) => return assigned(body, inst, access(body, inst, &body.access_of(inst, node))),
        Some(Node::Barrier(node)) => node.kind.name,
        Some(Node::Allocate) => "allocate",
        Some(Node::Poll(Poll::Entry)) => "entry_poll",
        Some(Node::Poll(Poll::Loop)) => "poll",
        Some(Node::KeepAlive) => "keep_alive",
        Some(Node::Publish) => "publish",
        Some(Node::RefEq(_)) => "ref_eq",
        Some(Node::Box) => "box_ref",
        Some(Node::Unbox) => "unbox_ref",
        Some(Node::Adopt) => "adopt",
        Some(Node::Select) => "select_ref",
        Some(Node::AddressOf) => "address_of",
        Some(Node::Anchor) => "anchor",
        Some(Node::Encode(_)) => "encode",
        Some(Node::Decode(_)) => "decode",
        Some(Node::Steady(_)) => "steady",
        Some(Node::BackOff) => "back_off_unless",
    };
    let operands: Vec<String> = dfg.inst_args(inst).iter().map(Value::to_string).collect();
    assigned(body, inst, format!("{name} {}", operands.join(", ")).trim_end().to_owned())
}

fn assigned(body: &Body, node: Inst, text: String) -> String {
    match body.func.dfg.inst_results(node) {
        [result] => format!("{result} = {text}"),
        _ => text,
    }
}

fn plain(body: &Body, inst: Inst, symbol: &dyn Fn(&UserExternalName) -> String) -> String {
    let (func, text) = (&body.func, body.func.dfg.display_inst(inst).to_string());
    // Cranelift's comment repeats the constants.
    let text = text.split(" ;").next().unwrap_or_default().trim_end();
    if let InstructionData::Call { func_ref, .. }
    | InstructionData::TryCall { func_ref, .. }
    | InstructionData::FuncAddr { func_ref, .. } = func.dfg.insts[inst]
        && let ExternalName::User(name) = func.dfg.ext_funcs[func_ref].name
    {
        return text.replacen(&func_ref.to_string(), &symbol(&func.params.user_named_funcs()[name]), 1);
    }
    text.to_owned()
}

fn access(body: &Body, inst: Inst, access: &Access) -> String {
    let operand = |index| body.operand(inst, index);
    let (name, operands) = match access.operation {
        Operation::Load => ("load_at", String::new()),
        Operation::Store => ("store_at", format!(", {}", operand(2))),
        Operation::CmpxchgVal => ("atomic_cmpxchg_val_at", format!(", expected {}, {}", operand(2), operand(3))),
        Operation::CmpxchgBool => ("atomic_cmpxchg_bool_at", format!(", expected {}, {}", operand(2), operand(3))),
        Operation::Xchg => ("atomic_xchg_at", format!(", {}", operand(2))),
        Operation::Add => ("atomic_add_at", format!(", {}", operand(2))),
        Operation::Copy { from } => {
            ("array_copy", format!(", count {}, from {}", operand(2), place(&body.slot(inst, 3, from))))
        }
        Operation::Fill => ("array_fill", format!(", count {}, {}", operand(2), operand(3))),
    };
    let kind = match access.kind {
        Kind::Ref => "ref".into(),
        Kind::MaybeRef => "maybe_ref".into(),
        scalar => scalar.value_type().to_string(),
    };
    format!("{name} {kind} {}{operands}{}", place(&access.slot), decorators(access.decorators))
}

fn place(slot: &Slot) -> String {
    let location = match slot.location() {
        Location::Field => "field",
        Location::Element => "element",
        Location::Root => "root",
    };
    let mut text = format!("{location}({}", slot.base);
    if let Some(index) = slot.index {
        write!(text, " + {index}*{}", 1 << slot.shape.shift).expect("a string takes any text");
    }
    match slot.shape.offset {
        0 => format!("{text})"),
        offset => format!("{text} {} {})", if offset < 0 { '-' } else { '+' }, offset.unsigned_abs()),
    }
}

/// How `how` differs from `Decorators::PLAIN`, by the names of its setters.
fn decorators(how: Decorators) -> String {
    let Decorators { ordering, strength, treatment, motion, class, .. } = how;
    let class = class.map(|class| format!("class {}", class.0));
    let words = [
        (ordering == Ordering::Relaxed, "relaxed"),
        (ordering == Ordering::Acquire, "acquire"),
        (ordering == Ordering::Release, "release"),
        (ordering == Ordering::SeqCst, "seq_cst"),
        (strength == Strength::Weak, "weak"),
        (strength == Strength::Phantom, "phantom"),
        (strength == Strength::Unknown, "unknown_strength"),
        (treatment == Treatment::Raw, "raw"),
        (treatment == Treatment::NoKeepAlive, "no_keep_alive"),
        (motion == Motion::ControlDependent, "control_dependent"),
        (motion == Motion::Pinned, "pinned"),
        (motion == Motion::Immutable, "immutable"),
        (motion == Motion::Unsafe, "unsafe_access"),
        (how.not_null, "not_null"),
        (how.uninitialised, "uninitialised"),
        (how.mismatched, "mismatched"),
        (how.unaligned, "unaligned"),
        (how.weak_exchange, "weak_exchange"),
    ];
    let words: Vec<&str> = words.iter().filter(|word| word.0).map(|word| word.1).chain(class.as_deref()).collect();
    if words.is_empty() { String::new() } else { format!(" [{}]", words.join(", ")) }
}
