//! What compilation gives, beside the machine code in the `Context`.

use std::ops::Range;

use cranelift_codegen::ir::{ExceptionTag, SourceLoc};
use cranelift_codegen::isa::CallConv;
use cranelift_codegen::{CompiledCode, Context, FinalizedMachExceptionHandler};

use crate::checker::Claims;
use crate::origin::Origins;
use crate::passes::safepoints::kind_of_slot;
use crate::{BarrierRecord, OriginId, RefKind, Role};

/// The references that are live across one call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StackMap {
    /// The call's return address, in bytes from the start of the function.
    pub return_offset: u32,
    /// Each 64-bit slot, as bytes below the frame pointer, and what it holds. A slot may hold null.
    pub slots: Box<[(u32, RefKind)]>,
}

/// Where a `try_call` goes on if its callee throws.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Handler {
    /// The call's return address, in bytes from the start of the function.
    pub return_offset: u32,
    /// What it catches, or `None` for anything.
    pub tag: Option<ExceptionTag>,
    /// Its code, in bytes from the start of the function.
    pub landing_offset: u32,
    /// How far the stack pointer is below the frame pointer there.
    pub frame_bytes: u32,
}

/// A run of machine code with one origin.
#[derive(Clone, Debug)]
pub struct Span {
    /// The bytes, from the start of the function.
    pub code: Range<u32>,
    /// Where they came from.
    pub origin: OriginId,
}

/// What is known about one compiled function.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Compiled {
    /// One map for each call that has live references.
    pub stack_maps: Vec<StackMap>,
    /// The handlers of each `try_call`, in the order in which they are tried.
    pub handlers: Vec<Handler>,
    /// Whether some `try_call` has a callee whose convention keeps registers across a throw, as `tail` does not.
    pub handlers_expect_registers: bool,
    /// The origins of the code, in order. The prologue and some moves have none.
    pub spans: Vec<Span>,
    /// What became of each barrier.
    pub barriers: Vec<BarrierRecord>,
    /// The size of the frame below the frame pointer, in bytes.
    pub frame_bytes: u32,
    /// What [`crate::Compiler::check`] needs, if the function was checked.
    pub claims: Option<Claims>,
    origins: Origins,
}

impl Compiled {
    pub(crate) fn new(
        context: &Context,
        origins: Origins,
        barriers: Vec<BarrierRecord>,
        claims: Option<Claims>,
    ) -> Self {
        let code = context.compiled_code().expect("the context has been compiled");
        let (base, dfg) = (context.func.params.base_srcloc(), &context.func.dfg);
        let handlers_expect_registers = dfg.exception_tables.values().any(|table| {
            !matches!(dfg.signatures[table.signature()].call_conv, CallConv::Tail | CallConv::PreserveAll)
        });
        let stack_maps = code.buffer.user_stack_maps().iter().map(|(return_offset, span, map)| StackMap {
            return_offset: *return_offset,
            slots: map.entries().map(|(ty, above_sp)| (span - above_sp, kind_of_slot(ty))).collect(),
        });
        let located = code.buffer.get_srclocs_sorted().iter().filter(|run| !run.loc.is_default());
        let spans = located.map(|run| Span {
            code: run.start..run.end,
            origin: OriginId::from_u32(run.loc.bits().wrapping_sub(base.bits())),
        });
        let frame_bytes = code.buffer.frame_layout().map_or(0, |layout| layout.frame_to_fp_offset);
        let (stack_maps, spans, handlers) = (stack_maps.collect(), spans.collect(), handlers(code));
        Self { stack_maps, handlers, handlers_expect_registers, spans, barriers, frame_bytes, claims, origins }
    }

    /// The origin of the byte at `offset`. For a call, ask for the byte before its return address.
    pub fn origin_at(&self, offset: u32) -> Option<OriginId> {
        let span = self.spans.get(self.spans.partition_point(|span| span.code.end <= offset))?;
        span.code.contains(&offset).then_some(span.origin)
    }

    /// The front end's source location of `origin`, then those of the calls that it was inlined at, outwards.
    pub fn positions(&self, origin: OriginId) -> impl Iterator<Item = SourceLoc> + '_ {
        self.origins.chain(origin).map(|origin| self.origins[origin].position)
    }

    /// What the code of `origin` is for.
    pub fn role(&self, origin: OriginId) -> Role {
        self.origins[origin].role
    }

    /// Whether the code of `origin` is a slow path, at the end of the function.
    pub fn is_slow_path(&self, origin: OriginId) -> bool {
        self.origins[origin].cold
    }
}

fn handlers(code: &CompiledCode) -> Vec<Handler> {
    let each = code.buffer.call_sites().flat_map(|site| {
        site.exception_handlers.iter().filter_map(move |handler| {
            let (tag, landing_offset) = match *handler {
                FinalizedMachExceptionHandler::Tag(tag, offset) => (Some(tag), offset),
                FinalizedMachExceptionHandler::Default(offset) => (None, offset),
                FinalizedMachExceptionHandler::Context(_) => return None,
            };
            Some(Handler { return_offset: site.ret_addr, tag, landing_offset, frame_bytes: site.frame_offset? })
        })
    });
    each.collect()
}
