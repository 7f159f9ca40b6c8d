//! Builds small functions through the kit, and compiles them. The kit's own tests, in `tests/kit`, have this file too.

use tollgate_backends::cranelift_module::FuncId;
use tollgate_backends::ir::codegen::Context;
use tollgate_backends::ir::codegen::ir::condcodes::IntCC;
use tollgate_backends::ir::codegen::ir::{
    AbiParam, ExtFuncData, ExternalName, FuncRef, Function, InstBuilder, Signature, SourceLoc, UserExternalName, Value,
    types::I64,
};
use tollgate_backends::ir::frontend::{FunctionBuilder, FunctionBuilderContext};
use tollgate_backends::ir::{
    Allocation, BarrierSet, Body, Compiled, Compiler, ContextSource, Decorators, Environment, Error, Kind, Kit, Place,
    Tagging,
};
use tollgate_backends::listing::{Listing, ListingLinker};
use tollgate_backends::{BumpRuntime, Linker, MachineCode, Target, ThreadContext};

pub const PLAIN: Decorators = Decorators::PLAIN;
/// How maybe-references are encoded.
pub const NAN_BOXING: Tagging = Tagging { mask: 0xffff << 48, pattern: 0xfffc << 48, address_bits: (1 << 48) - 1 };

/// Every object starts with its size, and then this field.
pub const ID: i32 = 8;
pub const OBJECT_BYTES: i32 = 32;

pub struct FrontEnd<'a, 'k> {
    pub builder: FunctionBuilder<'a>,
    pub kit: Kit<'k>,
}

impl FrontEnd<'_, '_> {
    pub fn int(&mut self, value: i64) -> Value {
        self.builder.ins().iconst(I64, value)
    }

    pub fn load(&mut self, place: Place, kind: Kind, how: Decorators) -> Value {
        self.kit.load_at(&mut self.builder, place, kind, how)
    }

    pub fn id(&mut self, object: Value) -> Value {
        // Pinned, so that the object is really read.
        self.load(Place::field(object, ID), Kind::I64, PLAIN.pinned())
    }

    pub fn allocate(&mut self, bytes: i64) -> Value {
        let size = self.int(bytes);
        self.kit.allocate(&mut self.builder, Allocation { size, header: size })
    }

    pub fn poll(&mut self) {
        self.kit.poll(&mut self.builder);
    }

    pub fn import(&mut self, name: UserExternalName, parameters: usize) -> FuncRef {
        let signature = self.builder.import_signature(signature(self.builder.func, parameters));
        let name = ExternalName::user(self.builder.func.declare_imported_user_function(name));
        self.builder.import_function(ExtFuncData { name, signature, colocated: true, patchable: false })
    }

    pub fn when(&mut self, condition: Value, then: impl FnOnce(&mut Self)) {
        let (taken, done) = (self.builder.create_block(), self.builder.create_block());
        self.builder.ins().brif(condition, taken, &[], done, &[]);
        self.builder.switch_to_block(taken);
        then(self);
        self.builder.ins().jump(done, &[]);
        self.builder.switch_to_block(done);
    }

    /// `for i in 0..turns { state = body(i, state) }`, which gives the last state.
    pub fn repeat<const N: usize>(
        &mut self,
        turns: Value,
        state: [Value; N],
        body: impl FnOnce(&mut Self, Value, [Value; N]) -> [Value; N],
    ) -> [Value; N] {
        let [header, turn, done] = [(); 3].map(|()| self.builder.create_block());
        let index = self.builder.append_block_param(header, I64);
        let current = state.map(|_| self.builder.append_block_param(header, I64));
        let arguments =
            |index: Value, state: [Value; N]| [index].into_iter().chain(state).map(Into::into).collect::<Vec<_>>();
        let zero = self.int(0);
        self.builder.ins().jump(header, &arguments(zero, state));
        self.builder.switch_to_block(header);
        let goes_on = self.builder.ins().icmp(IntCC::SignedLessThan, index, turns);
        self.builder.ins().brif(goes_on, turn, &[], done, &[]);
        self.builder.switch_to_block(turn);
        let next = body(self, index, current);
        let index = self.builder.ins().iadd_imm_s(index, 1);
        self.builder.ins().jump(header, &arguments(index, next));
        self.builder.switch_to_block(done);
        current
    }
}

/// Words in, and one word out.
pub fn signature(like: &Function, parameters: usize) -> Signature {
    Signature {
        params: vec![AbiParam::new(I64); parameters],
        returns: vec![AbiParam::new(I64)],
        call_conv: like.signature.call_conv,
    }
}

pub fn compile<const N: usize>(
    compiler: &Compiler,
    parameters: [Kind; N],
    build: impl FnOnce(&mut FrontEnd<'_, '_>, [Value; N]) -> Value,
) -> Result<(Context, Compiled), Error> {
    let mut context = Context::new();
    let compiled = compiler.compile_body(&mut context, prepare(compiler, parameters, build)?, &|_| None)?;
    Ok((context, compiled))
}

/// Builds the function whose `parameters` and result `build` takes and gives.
pub fn prepare<const N: usize>(
    compiler: &Compiler,
    parameters: [Kind; N],
    build: impl FnOnce(&mut FrontEnd<'_, '_>, [Value; N]) -> Value,
) -> Result<Body, Error> {
    let (mut func, mut scratch) = (Function::new(), FunctionBuilderContext::new());
    func.signature.call_conv = compiler.isa().default_call_conv();
    func.signature = signature(&func, N);
    let mut builder = FunctionBuilder::new(&mut func, &mut scratch);
    let mut kit = compiler.kit(&mut builder);
    let entry = builder.create_block();
    builder.switch_to_block(entry);
    builder.set_srcloc(SourceLoc::new(1));
    let values = parameters.map(|kind| {
        let value = builder.append_block_param(entry, I64);
        kind.as_ref_kind().inspect(|&kind| kit.declare(&builder, value, kind));
        value
    });
    let mut front_end = FrontEnd { builder, kit };
    let result = build(&mut front_end, values);
    let FrontEnd { mut builder, kit } = front_end;
    builder.ins().return_(&[result]);
    builder.seal_all_blocks();
    builder.finalize(compiler.isa().frontend_config());
    compiler.prepare(func, kit)
}

pub extern "C" fn never_called(_: &ThreadContext) {
    unreachable!("no code takes this slow path");
}

/// An environment whose allocations and polls must stay on their fast paths.
pub fn fast_environment(barriers: impl BarrierSet + 'static, linker: &mut dyn Linker) -> Environment {
    let runtime = BumpRuntime::new(linker, never_called).and_then(|runtime| runtime.with_polls(linker, never_called));
    let mut environment =
        Environment::new(Box::new(barriers), Box::new(runtime.unwrap()), ContextSource::PinnedRegister);
    environment.tagging = Some(NAN_BOXING);
    environment
}

pub fn compiler(target: Target, environment: Environment) -> Compiler {
    Compiler::new(&*target.portable_isa(true).unwrap(), environment).unwrap()
}

/// The machine instructions of a compiled function, without their offsets.
pub fn instructions(target: Target, context: &Context, compiled: &Compiled) -> Vec<String> {
    let code = MachineCode::new(context, FuncId::from_u32(0));
    let listing = Listing::of_machine_code(target, "f", &code, compiled, &ListingLinker::default()).unwrap();
    let instruction = |line: &str| Some(line.strip_prefix("    ")?.trim_start().split_once("  ")?.1.to_owned());
    listing.to_string().lines().filter_map(instruction).collect()
}
