//! The pipeline.

use cranelift_codegen::Context;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::{Function, Opcode, UserExternalName, types};
use cranelift_codegen::isa::{self, OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, Configurable, OptLevel};
use cranelift_frontend::FunctionBuilder;
use target_lexicon::Architecture;

use crate::checker::{self, Claims};
use crate::emit::{Compilation, Sharing};
use crate::{Address, Body, Compiled, ContextSource, Environment, Error, Kit, Stage, passes};

/// Finds the functions that may be inlined, by the names that calls use.
pub type Callees<'a> = &'a dyn Fn(&UserExternalName) -> Option<&'a Body>;

/// Compiles functions for one target and one heap. Threads may share it.
pub struct Compiler {
    environment: Environment,
    /// The embedder's settings.
    optimising: OwnedTargetIsa,
    /// The same with the optimiser off, so that barriers and safepoints come out as they were written.
    literal: OwnedTargetIsa,
    /// As `literal`, with a frame in every function. Cranelift's tail calls on x86_64 panic without that.
    framed: OwnedTargetIsa,
}

impl Compiler {
    /// A compiler with the target and the settings of `isa`. Its `opt_level` governs our optimiser too.
    pub fn new(isa: &dyn TargetIsa, environment: Environment) -> Result<Self, Error> {
        let architecture = isa.triple().architecture;
        if !matches!(architecture, Architecture::X86_64 | Architecture::Aarch64(_)) || isa.pointer_bits() != 64 {
            return Err(Error::Target(format!("{architecture} is not supported: the targets are x86_64 and aarch64")));
        }
        if environment.context == ContextSource::PinnedRegister && !isa.flags().enable_pinned_reg() {
            return Err(Error::Target("a context in the pinned register needs `enable_pinned_reg`".into()));
        }
        let is_signed = |flag: &settings::Value| flag.name == "sign_return_address" && flag.as_bool() == Some(true);
        if environment.stack_maps && isa.isa_flags().iter().any(is_signed) {
            return Err(Error::Target(
                "stack maps are found by return address, so `sign_return_address` must be off".into(),
            ));
        }
        if matches!(environment.context, ContextSource::Fixed(Address::Context(_))) {
            return Err(Error::Target("the address of the context cannot be in the context".into()));
        }
        environment.barriers.check_environment(&environment).map_err(Error::BarrierSet)?;
        let literal = isa_with(isa, &[("opt_level", "none")])?;
        let framed = isa_with(&*literal, &[("preserve_frame_pointers", "true")])?;
        Ok(Self { environment, optimising: isa_with(isa, &[])?, literal, framed })
    }

    /// The environment that it compiles for.
    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    /// The target that it compiles for.
    pub fn isa(&self) -> &dyn TargetIsa {
        &*self.optimising
    }

    /// A kit for the function that `builder` is about to build.
    pub fn kit(&self, builder: &mut FunctionBuilder<'_>) -> Kit<'_> {
        Kit::new(&self.environment, builder)
    }

    /// Compiles the finished function in `context`, which `kit` helped to build. The code is left in `context`.
    pub fn compile(&self, context: &mut Context, kit: Kit<'_>) -> Result<Compiled, Error> {
        let body = self.prepare(std::mem::replace(&mut context.func, Function::new()), kit)?;
        self.compile_body(context, body, &|_| None)
    }

    /// The first half of [`compile`](Self::compile), for a front end that wants inlining: checks a finished function.
    pub fn prepare(&self, func: Function, kit: Kit<'_>) -> Result<Body, Error> {
        let marks = kit.finish()?;
        if func.layout.entry_block().is_none() {
            return Err(Error::Misuse { position: Default::default(), why: "the function has no blocks" });
        }
        if let ContextSource::Parameter(index) = self.environment.context
            && func.signature.params.get(index).is_none_or(|param| param.value_type != types::I64)
        {
            return Err(Error::Misuse { position: Default::default(), why: "the function has no context parameter" });
        }
        if self.checks() {
            cranelift_codegen::verify_function(&func, self.isa()).map_err(cranelift_codegen::CodegenError::from)?;
        }
        let mut body = Body::new(func, marks);
        passes::simplify::remove_unreachable(&mut body);
        passes::bases::run(&mut body, &self.environment)?;
        if self.optimises() {
            passes::tidy(&mut body, &self.environment);
        }
        passes::inline::describe(&mut body);
        Ok(body)
    }

    /// The second half of [`compile`](Self::compile). Small `callees` are inlined.
    pub fn compile_body(&self, context: &mut Context, body: Body, callees: Callees<'_>) -> Result<Compiled, Error> {
        self.compile_watched(context, body, callees, &mut |_, _| {})
    }

    /// As [`compile_body`](Self::compile_body), and shows `watch` the function at each [`Stage`], for its
    /// [text](Body::text). It sees the last before the checker does.
    pub fn compile_watched(
        &self,
        context: &mut Context,
        mut body: Body,
        callees: Callees<'_>,
        watch: &mut dyn FnMut(Stage, &Body),
    ) -> Result<Compiled, Error> {
        let environment = &self.environment;
        let total_store_order = self.has_total_store_order();
        let sharing = if self.optimises() { Sharing::SteadyWordsAndBits } else { Sharing::Nothing };
        let compilation = &mut Compilation { environment, total_store_order, sharing, states: Default::default() };
        context.clear();
        watch(Stage::Nodes, &body);

        if self.optimises() {
            passes::optimise(&mut body, context, environment, callees, self.checks())?;
        }
        passes::polls::run(&mut body, environment, self.optimises());
        if self.optimises() {
            passes::anchors::insert(&mut body);
            passes::branch_order::run(&mut body);
            passes::in_context(&mut body, context, |context| {
                context.optimize(self.isa(), &mut ControlPlane::default())
            })?;
            passes::anchors::remove(&mut body);
            passes::dead_code::run(&mut body, environment);
        }
        passes::origins::fill_gaps(&mut body);
        watch(Stage::Optimised, &body);

        passes::bulk::run(&mut body, compilation);
        passes::lay_down::run(&mut body, compilation);
        passes::elision::run(&mut body, environment);
        if self.optimises() {
            passes::loop_barriers::run(&mut body, compilation);
            passes::reuse_bits::run(&mut body, compilation);
            passes::unroll::run(&mut body, environment);
        }
        passes::count::executions(&mut body, environment);
        passes::expand::run(&mut body, compilation);
        passes::count::slow_paths(&mut body, environment);
        passes::steady::run(&mut body, compilation);
        passes::widen::run(&mut body);
        passes::safepoints::run(&mut body, environment.stack_maps);
        passes::origins::mark_slow_paths(&mut body);
        watch(Stage::Expanded, &body);

        let claims = self.checks().then(|| Claims::of(&body));
        claims.iter().try_for_each(|claims| self.check(&body.func, claims))?;

        let is_tail_call = |inst| matches!(body.opcode(inst), Opcode::ReturnCall | Opcode::ReturnCallIndirect);
        let isa = if body.insts().into_iter().any(is_tail_call) { &self.framed } else { &self.literal };
        let Body { func, origins, records, .. } = body;
        context.func = func;
        context.flowgraph();
        context.compile(&**isa, &mut ControlPlane::default()).map_err(|error| error.inner)?;
        Ok(Compiled::new(context, origins, records, claims))
    }

    /// Runs the [checker](crate::checker) on the CLIF that a compilation left in its `Context`. Compilation does this
    /// itself if Cranelift's `enable_verifier` is set, and only then keeps [the claims](Compiled::claims).
    pub fn check(&self, func: &Function, claims: &Claims) -> Result<(), Error> {
        checker::check(func, claims, &self.environment, self.has_total_store_order())
    }

    fn has_total_store_order(&self) -> bool {
        self.isa().triple().architecture == Architecture::X86_64
    }

    fn checks(&self) -> bool {
        self.isa().flags().enable_verifier()
    }

    fn optimises(&self) -> bool {
        self.isa().flags().opt_level() != OptLevel::None
    }
}

/// `isa` again, with some of Cranelift's shared settings changed.
pub fn isa_with(isa: &dyn TargetIsa, changes: &[(&str, &str)]) -> Result<OwnedTargetIsa, Error> {
    let mut flags = settings::builder();
    let mut set = |name, value: &str| flags.set(name, value).map_err(|error| Error::Target(error.to_string()));
    isa.flags().iter().try_for_each(|setting| set(setting.name, &setting.value_string()))?;
    changes.iter().try_for_each(|(name, value)| set(name, value))?;
    Ok(isa::Builder::from_target_isa(isa).finish(settings::Flags::new(flags))?)
}
