//! The Rust functions that generated code calls: slow paths, traps, and the built-ins that are not inline.

use std::cell::Cell;
use std::mem::ManuallyDrop;

use cranelift_entity::EntityRef;
use tollgate_backends::ThreadContext;
use tollgate_runtime::{Mutator, Ref, Word};

use super::Jit;
use crate::machine::{Argument, Line, Machine, Stream, TrapKind};
use crate::tree::{FunctionId, GlobalId, Type};

thread_local! {
    /// Whose code this thread is running. A stub has no argument to carry that.
    static RUNNING: Cell<Option<(*const Machine, *const Jit)>> = const { Cell::new(None) };
}

/// Runs `code`, which enters generated code, with the host functions bound to `machine` and `jit`.
pub(super) fn bound_to(machine: &Machine, jit: &Jit, code: impl FnOnce()) {
    let outer = RUNNING.replace(Some((machine, jit)));
    code();
    RUNNING.set(outer);
}

/// A call from generated code.
struct Call<'a> {
    context: &'a ThreadContext,
    mutator: ManuallyDrop<Mutator>,
}

impl<'a> Call<'a> {
    /// # Safety
    /// Generated code has called this thread's current function through a stub or an exit, with `context`.
    #[inline]
    unsafe fn new(context: &'a ThreadContext) -> Self {
        // SAFETY: the context is that of the mutator that entered generated code, which waits for it to return.
        Self { context, mutator: unsafe { Mutator::from_context(context) } }
    }

    fn running(&self) -> (&'a Machine, &'a Jit) {
        let (machine, jit) = RUNNING.get().expect("generated code runs inside `bound_to`");
        // SAFETY: `bound_to` borrows both for as long as generated code runs.
        unsafe { (&*machine, &*jit) }
    }

    fn machine(&self) -> &'a Machine {
        self.running().0
    }

    /// Ends the program with `kind`, or else with the kind that the calling instruction stands for.
    fn trap(&self, kind: Option<TrapKind>) -> ! {
        let (machine, jit) = self.running();
        // SAFETY: this thread is in host code that it reached through a stub or an exit, and stays there.
        let returns: Vec<usize> = unsafe { self.context.frames() }.map(|frame| frame.return_address).collect();
        let kind = kind.unwrap_or_else(|| jit.code.trap_at(returns[0]));
        machine.trap(kind, jit.code.backtrace(machine.program(), &returns))
    }

    fn or_trap<T>(&self, result: Result<T, impl Into<TrapKind>>) -> T {
        result.unwrap_or_else(|error| self.trap(Some(error.into())))
    }

    /// # Safety
    /// Generated code passed `word` as a reference, and no safepoint has passed since.
    #[inline]
    unsafe fn object(&self, word: Word) -> Ref<'_> {
        // SAFETY: the caller's promise.
        unsafe { self.mutator.from_word(word) }.expect("generated code has checked for null")
    }
}

/// Defines functions that only generated code calls. Each body has the [`Call`], and is an `unsafe` block.
macro_rules! called_by_generated_code {
    ($($vis:vis fn $name:ident($call:pat $(, $argument:ident: $ty:ty)*) $(-> $result:ty)? $body:block)*) => {$(
        $vis unsafe extern "C" fn $name(context: &ThreadContext $(, $argument: $ty)*) $(-> $result)? {
            // SAFETY: the lowering passes what each of these takes, and each reads its references before a safepoint.
            unsafe {
                let $call = Call::new(context);
                $body
            }
        }
    )*};
}

called_by_generated_code! {
    pub(super) fn allocate(mut call) {
        let context = call.context;
        let object = call.mutator.allocate_slow(context.stub_argument(0), context.stub_argument(1) as u64);
        context.set_stub_result(call.or_trap(object).0 as usize);
    }

    pub(super) fn poll(mut call) {
        if call.context.stub_argument(0) < call.context.stack_limit() {
            call.trap(Some(TrapKind::StackOverflow));
        }
        call.mutator.poll_slow();
    }

    pub(super) fn trap(call) {
        call.trap(None)
    }

    fn print(mut call, stream: usize, list: *const Passed, count: usize) {
        let mut line = Line::default();
        for passed in std::slice::from_raw_parts(list, count) {
            match *passed {
                Passed::Int(value) => line.int(value),
                Passed::Float(value) => line.float(value),
                Passed::Bool(value) => line.bool(value != 0),
                Passed::Reference(word) => line.string(call.mutator.from_word(word)),
            }
        }
        call.machine().print(&mut call.mutator, if stream == 0 { Stream::Out } else { Stream::Error }, line);
    }

    fn spawn(call, function: usize, list: *const Passed, count: usize) -> i64 {
        let arguments = std::slice::from_raw_parts(list, count).iter().map(|passed| match *passed {
            Passed::Int(value) | Passed::Bool(value) => Argument::Scalar(value),
            Passed::Float(value) => Argument::Scalar(value.to_bits() as i64),
            Passed::Reference(word) => call.mutator.from_word(word).into(),
        });
        call.or_trap(call.machine().spawn(FunctionId::new(function), arguments.collect()))
    }

    fn join(mut call, handle: i64) {
        let joined = call.machine().join(&mut call.mutator, handle);
        call.or_trap(joined);
    }

    fn load_global(mut call, global: usize) {
        let loaded = call.machine().load_global(&mut call.mutator, GlobalId::new(global));
        call.or_trap(loaded);
    }

    fn gc(mut call) {
        call.mutator.collect();
    }

    fn now(call) -> i64 {
        call.machine().now()
    }

    fn to_str(mut call, number: i64) -> Word {
        let string = call.mutator.new_string(itoa::Buffer::new().format(number).as_bytes()).map(Ref::word);
        call.or_trap(string)
    }

    fn str_eq(call, left: Word, right: Word) -> bool {
        call.object(left).string_bytes() == call.object(right).string_bytes()
    }

    fn intern(call, string: Word) -> Word {
        call.object(string).intern().word()
    }
}

/// One of a list of values that generated code has laid out: a word of tag, and a word of value.
#[derive(Clone, Copy)]
#[repr(u64)]
#[expect(dead_code, reason = "generated code makes them")]
pub(super) enum Passed {
    Int(i64) = 0,
    Float(f64) = 1,
    Bool(i64) = 2,
    Reference(Word) = 3,
}

impl Passed {
    pub fn tag(ty: Type) -> i64 {
        match ty {
            Type::F64 => 1,
            Type::Bool => 2,
            _ if ty.is_reference() => 3,
            _ => 0,
        }
    }
}

/// The built-ins that are calls.
#[derive(Clone, Copy)]
pub(super) enum Host {
    Print,
    Spawn,
    Join,
    Gc,
    Now,
    ToStr,
    StrEq,
    Intern,
    LoadGlobal,
}

impl Host {
    pub const ALL: [Self; 9] = [
        Self::Print,
        Self::Spawn,
        Self::Join,
        Self::Gc,
        Self::Now,
        Self::ToStr,
        Self::StrEq,
        Self::Intern,
        Self::LoadGlobal,
    ];

    fn describe(self) -> (&'static str, *const u8, &'static [Type], Type) {
        use Type::{Bool, I64, Str, Void};
        match self {
            Self::Print => ("print", print as _, &[I64; 3], Void),
            Self::Spawn => ("spawn", spawn as _, &[I64; 3], I64),
            Self::Join => ("join", join as _, &[I64], Void),
            Self::Gc => ("gc", gc as _, &[], Void),
            Self::Now => ("now", now as _, &[], I64),
            Self::ToStr => ("to_str", to_str as _, &[I64], Str),
            Self::StrEq => ("str_eq", str_eq as _, &[Str; 2], Bool),
            Self::Intern => ("intern", intern as _, &[Str], Str),
            Self::LoadGlobal => ("load_global", load_global as _, &[I64], Void),
        }
    }

    pub fn name_and_code(self) -> (&'static str, *const u8) {
        let (name, code, ..) = self.describe();
        (name, code)
    }

    pub fn types(self) -> (&'static [Type], Type) {
        let (.., parameters, result) = self.describe();
        (parameters, result)
    }
}
