//! Builds small functions through the kit, and compiles them to be looked at.

use tollgate_backends::card::CardBarriers;
use tollgate_backends::cranelift_module::FuncId;
use tollgate_backends::ir::codegen::Context;
use tollgate_backends::ir::codegen::ir::condcodes::IntCC;
use tollgate_backends::ir::codegen::ir::{
    AbiParam, ExtFuncData, ExternalName, FuncRef, Function, InstBuilder, Opcode, Signature, SourceLoc, TrapCode,
    UserExternalName, Value, types::I64,
};
use tollgate_backends::ir::frontend::{FunctionBuilder, FunctionBuilderContext};
use tollgate_backends::ir::{
    Address, Allocation, BarrierSet, Body, Compiled, Compiler, ContextSource, Decorators, Environment, Error, Fate,
    Kind, Kit, Place, Reason, Tagging,
};
use tollgate_backends::listing::{Legend, ListingLinker, list};
use tollgate_backends::{BumpRuntime, MachineCode, Target, ThreadContext};

pub const PLAIN: Decorators = Decorators::PLAIN;
/// How maybe-references are encoded.
pub const NAN_BOXING: Tagging = Tagging { mask: 0xffff << 48, pattern: 0xfffc << 48, address_bits: (1 << 48) - 1 };

/// Every object starts with its size, and then has these fields.
pub const ID: i32 = 8;
pub const NEXT: i32 = 16;
pub const WORD: i32 = 24;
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

    pub fn store(&mut self, place: Place, kind: Kind, value: Value, how: Decorators) {
        self.kit.store_at(&mut self.builder, place, kind, value, how);
    }

    pub fn link(&mut self, holder: Value, next: Value) {
        self.store(Place::field(holder, NEXT), Kind::Ref, next, PLAIN);
    }

    pub fn id(&mut self, object: Value) -> Value {
        // Pinned, so that the object is really read.
        self.load(Place::field(object, ID), Kind::I64, PLAIN.pinned())
    }

    pub fn allocate(&mut self, bytes: i64) -> Value {
        let size = self.int(bytes);
        self.kit.allocate(&mut self.builder, Allocation { size, header: size })
    }

    pub fn object(&mut self, id: i64) -> Value {
        let (object, id) = (self.allocate(OBJECT_BYTES.into()), self.int(id));
        self.store(Place::field(object, ID), Kind::I64, id, PLAIN);
        object
    }

    pub fn poll(&mut self) {
        self.kit.poll(&mut self.builder);
    }

    pub fn check(&mut self, condition: Value) {
        self.builder.ins().trapz(condition, TrapCode::unwrap_user(1));
    }

    pub fn import(&mut self, name: UserExternalName, parameters: usize) -> FuncRef {
        let signature = self.builder.import_signature(signature(self.builder.func, parameters));
        let name = ExternalName::user(self.builder.func.declare_imported_user_function(name));
        self.builder.import_function(ExtFuncData { name, signature, colocated: true, patchable: false })
    }

    /// Calls a function that nothing is known about.
    pub fn call(&mut self) -> tollgate_backends::ir::codegen::ir::Inst {
        let callee = self.import(UserExternalName::new(0, 99), 0);
        self.builder.ins().call(callee, &[])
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

pub fn cards() -> CardBarriers {
    CardBarriers { biased_base: Address::Constant(0x1000), conditional: false }
}

pub extern "C" fn never_called(_: &ThreadContext) {
    unreachable!("a listing linker makes no stubs");
}

/// An environment whose code is never run.
pub fn environment(barriers: impl BarrierSet + 'static) -> Environment {
    let linker = &mut ListingLinker::default();
    let runtime = BumpRuntime::new(linker, never_called).and_then(|runtime| runtime.with_polls(linker, never_called));
    let mut environment =
        Environment::new(Box::new(barriers), Box::new(runtime.unwrap()), ContextSource::PinnedRegister);
    environment.tagging = Some(NAN_BOXING);
    environment
}

pub fn compiler(target: Target, environment: Environment) -> Compiler {
    Compiler::new(&*target.portable_isa(true).unwrap(), environment).unwrap()
}

/// A compiled function, to be looked at.
pub struct Shown {
    pub clif: Function,
    pub compiled: Compiled,
    /// The machine instructions, without their offsets.
    pub code: Vec<String>,
}

pub fn show_with<const N: usize>(
    target: Target,
    environment: Environment,
    parameters: [Kind; N],
    build: impl FnOnce(&mut FrontEnd<'_, '_>, [Value; N]) -> Value,
) -> Shown {
    let (context, compiled) = compile(&compiler(target, environment), parameters, build).unwrap();
    let listing = list(target, "f", &MachineCode::new(&context, FuncId::from_u32(0)), &compiled, &NoLegend).unwrap();
    let instruction = |line: &str| Some(line.strip_prefix("    ")?.trim_start().split_once("  ")?.1.to_owned());
    Shown {
        code: listing.lines().filter(|line| !line.contains('|')).filter_map(instruction).collect(),
        clif: context.func,
        compiled,
    }
}

/// For x86_64, with card marks.
pub fn show<const N: usize>(
    parameters: [Kind; N],
    build: impl FnOnce(&mut FrontEnd<'_, '_>, [Value; N]) -> Value,
) -> Shown {
    show_with(Target::X86_64, environment(cards()), parameters, build)
}

impl Shown {
    pub fn fates(&self) -> Vec<Fate> {
        self.compiled.barriers.iter().map(|record| record.fate).collect()
    }

    pub fn emitted(&self) -> usize {
        self.fates().into_iter().filter(|&fate| fate == Fate::Emitted).count()
    }

    pub fn reasons(&self) -> Vec<Reason> {
        self.fates()
            .into_iter()
            .filter_map(|fate| if let Fate::Elided(reason) = fate { Some(reason) } else { None })
            .collect()
    }

    pub fn count(&self, mnemonic: &str) -> usize {
        self.code.iter().filter(|line| line.split(' ').next() == Some(mnemonic)).count()
    }

    /// For each instruction with `opcode` and the offset `offset`, how many loops it is in.
    pub fn loop_depths(&self, opcode: Opcode, offset: Option<i32>) -> Vec<usize> {
        let mut context = Context::for_function(self.clif.clone());
        context.flowgraph();
        context.compute_loop_analysis();
        let (layout, insts) = (&self.clif.layout, &self.clif.dfg.insts);
        let all = layout.blocks().flat_map(|block| layout.block_insts(block).map(move |inst| (block, insts[inst])));
        let is_context = |data: &tollgate_backends::ir::codegen::ir::InstructionData| {
            let address = data.arguments(&self.clif.dfg.value_lists).last().copied();
            address
                .and_then(|address| self.clif.dfg.value_def(address).inst())
                .is_some_and(|inst| insts[inst].opcode() == Opcode::GetPinnedReg)
        };
        let chosen =
            all.filter(|(_, data)| data.opcode() == opcode && data.load_store_offset() == offset && !is_context(data));
        chosen.map(|(block, _)| context.loop_analysis.loop_level(block).level()).collect()
    }

    pub fn loads(&self, offset: i32) -> usize {
        self.loop_depths(Opcode::Load, Some(offset)).len()
    }
}

struct NoLegend;

impl Legend for NoLegend {
    fn line(&self, position: SourceLoc) -> Option<(u32, String)> {
        Some((position.bits(), String::new()))
    }

    fn symbol(&self, name: &UserExternalName) -> String {
        name.to_string()
    }

    fn trap(&self, code: TrapCode) -> String {
        code.to_string()
    }
}
