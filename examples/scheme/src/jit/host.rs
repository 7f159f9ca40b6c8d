//! The Rust that generated code calls. Any of it may collect, and any of it may raise.

use std::io::Write;
use std::sync::atomic::Ordering::Relaxed;

use tollgate_backends::ThreadContext;

use crate::heap::value::{Tag, Value};
use crate::heap::{OutOfMemory, heap};
use crate::print::Printed;

/// The global with the error that there would be no room to make. No program can spell its name.
const OUT_OF_MEMORY: &str = "out of memory";

struct Raised(Value);

impl From<OutOfMemory> for Raised {
    fn from(_: OutOfMemory) -> Self {
        Self(heap().global(OUT_OF_MEMORY).get())
    }
}

pub fn prepare() -> Result<(), OutOfMemory> {
    heap().global(OUT_OF_MEMORY).set(new_error(&String::from(OutOfMemory), Value::UNBOUND)?);
    Ok(())
}

/// `culprit` is the irritant, unless it is [`Value::UNBOUND`].
fn new_error(message: &str, culprit: Value) -> Result<Value, OutOfMemory> {
    let mut irritants = Value::NIL;
    if culprit != Value::UNBOUND {
        [culprit, Value::NIL].into_iter().for_each(|value| heap().push(value));
        irritants = heap().build(Tag::Pair, 2)?;
    }
    heap().push(irritants);
    heap().push(heap().text(Tag::String, message)?);
    heap().build(Tag::Error, 2)
}

fn error(message: &str, culprit: Value) -> Raised {
    new_error(message, culprit).map_or_else(Raised::from, Raised)
}

/// Runs the body of a host function. If that raises, the function returns to the innermost `guard`, not to its caller.
fn run(context: &ThreadContext, body: impl FnOnce() -> Result<Value, Raised>) -> Value {
    body().unwrap_or_else(|Raised(value)| {
        // SAFETY: generated code called us, every handler was inserted and takes a value, and we return at once.
        let is_caught = unsafe { heap().handlers.throw(context, None, [value.0, 0]) };
        assert!(is_caught, "each form runs inside a guard");
        Value::UNSPECIFIED
    })
}

/// The slow path of allocation.
pub unsafe extern "C" fn allocate(context: &ThreadContext) {
    run(context, || {
        // SAFETY: generated code passes a size and its header.
        let object = unsafe { heap().allocate_raw(context.stub_argument(0), context.stub_argument(1) as u64) }?;
        context.set_stub_result(object.address());
        Ok(Value::UNSPECIFIED)
    });
}

/// The slow path of a poll. Nothing ever interrupts the thread, so the stack has passed its limit.
pub unsafe extern "C" fn overflow(context: &ThreadContext) {
    run(context, || Err(error("recursion is too deep", Value::UNBOUND)));
}

fn string(value: Value) -> Result<String, Raised> {
    let string = value.object_with(Tag::String).ok_or_else(|| error(&Tag::String.expected(), value))?;
    Ok(string.text().into())
}

macro_rules! functions {
    ($($name:literal($($parameter:ident: $ty:ty),*) $body:block)*) => {
        /// The name, the number of arguments and the address of each function.
        pub fn functions() -> Vec<(&'static str, usize, *const u8)> {
            vec![$({
                extern "C" fn function(context: &ThreadContext, $($parameter: $ty),*) -> Value {
                    run(context, || $body)
                }
                ($name, <[&str]>::len(&[$(stringify!($parameter)),*]), function as *const u8)
            }),*]
        }
    };
}

functions! {
    "raise"(value: Value) {
        Err(Raised(value))
    }
    "fail"(message: &String, culprit: Value) {
        Err(error(message, culprit))
    }
    "display"(value: Value) {
        let written = write!(std::io::stdout(), "{}", Printed::display(value));
        written.map(|()| Value::UNSPECIFIED).map_err(|why| error(&format!("cannot write: {why}"), Value::UNBOUND))
    }
    "string-append"(left: Value, right: Value) {
        Ok(heap().text(Tag::String, &(string(left)? + &string(right)?))?)
    }
    "string->symbol"(name: Value) {
        Ok(heap().text(Tag::Symbol, &string(name)?)?)
    }
    "number->string"(value: Value) {
        value.number().ok_or_else(|| error("expected a number, not", value))?;
        Ok(heap().text(Tag::String, &Printed::display(value).to_string())?)
    }
    "gc-pauses"() {
        Ok((heap().pauses.count.load(Relaxed) as f64).into())
    }
    "gc-markings"() {
        Ok((heap().pauses.markings.load(Relaxed) as f64).into())
    }
}
