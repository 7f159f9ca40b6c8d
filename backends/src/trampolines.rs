//! The small generated functions at the borders between Rust and generated code.
//!
//! Rust can neither define a function that preserves every register, nor set the pinned register, nor tell its
//! frame pointer. These do, and record their frames in the thread context for the walk.

use cranelift_module::{FuncId, Module};
use tollgate_barrier_ir::codegen::ir::{AbiParam, InstBuilder, MemFlagsData, Signature, Value, types};
use tollgate_barrier_ir::codegen::isa::CallConv;
use tollgate_barrier_ir::frontend::{FunctionBuilder, FunctionBuilderContext};
use tollgate_barrier_ir::{Address, ContextSource, isa_with};

use crate::{Error, MachineCode, ThreadContext};

const WORD: AbiParam = AbiParam {
    value_type: types::I64,
    purpose: tollgate_barrier_ir::codegen::ir::ArgumentPurpose::Normal,
    extension: tollgate_barrier_ir::codegen::ir::ArgumentExtension::None,
};

/// The C function that a trampoline calls.
pub(crate) enum Host {
    At(*const u8),
    #[cfg(feature = "object")]
    StoredAt(cranelift_module::DataId),
}

pub(crate) fn stub(module: &mut impl Module, source: &ContextSource, helper: Host) -> Result<FuncId, Error> {
    let mut signature = Signature::new(CallConv::PreserveAll);
    let mut source = source.clone();
    if let ContextSource::Parameter(index) = &mut source {
        signature.params.push(WORD);
        *index = 0;
    }
    exit(module, &source, &signature, helper)
}

pub(crate) fn exit(
    module: &mut impl Module,
    source: &ContextSource,
    signature: &Signature,
    host: Host,
) -> Result<FuncId, Error> {
    let mut host_signature = Signature { call_conv: module.isa().default_call_conv(), ..signature.clone() };
    let position = context_parameter(source, signature)?;
    position.map(|index| host_signature.params.remove(index));
    host_signature.params.insert(0, WORD);
    let fixed = match source {
        ContextSource::Fixed(Address::Constant(address)) => Some(*address as i64),
        ContextSource::Fixed(_) => return Err(Error::Machine("a fixed context must be at a constant address".into())),
        _ => None,
    };
    define(module, signature, |_module, builder, mut arguments| {
        let context = match (position, fixed) {
            (Some(index), _) => arguments.remove(index),
            (_, Some(address)) => builder.ins().iconst(types::I64, address),
            _ => builder.ins().get_pinned_reg(types::I64),
        };
        record_frame(builder, context, ThreadContext::EXIT_FRAME);
        arguments.insert(0, context);
        let host = match host {
            Host::At(address) => builder.ins().iconst(types::I64, address.expose_provenance() as i64),
            #[cfg(feature = "object")]
            Host::StoredAt(word) => {
                let word = _module.declare_data_in_func(word, builder.func);
                let word = builder.ins().symbol_value(types::I64, word);
                builder.ins().load(types::I64, MemFlagsData::trusted(), word, 0)
            }
        };
        call(builder, host_signature, host, &arguments)
    })
}

pub(crate) fn entry(module: &mut impl Module, source: &ContextSource, callee: &Signature) -> Result<FuncId, Error> {
    let position = context_parameter(source, callee)?;
    if callee.params.iter().chain(&callee.returns).any(|param| param.value_type.bytes() > 8) {
        return Err(Error::Machine("an entry trampoline passes values of at most 64 bits".into()));
    }
    let signature = Signature { params: vec![WORD; 3], ..module.make_signature() };
    define(module, &signature, |_, builder, parameters| {
        let (context, code, words) = (parameters[0], parameters[1], parameters[2]);
        let flags = MemFlagsData::trusted();
        // The host's convention has the callee save that register, and Cranelift leaves it to us.
        let hosts_register = (*source == ContextSource::PinnedRegister).then(|| {
            let saved = builder.ins().get_pinned_reg(types::I64);
            builder.ins().set_pinned_reg(context);
            saved
        });
        record_frame(builder, context, ThreadContext::ENTRY_FRAME);
        let passed = callee.params.iter().enumerate().filter(|&(index, _)| Some(index) != position);
        let mut arguments: Vec<Value> = passed
            .zip((0..).step_by(8))
            .map(|((_, param), at)| builder.ins().load(param.value_type, flags, words, at))
            .collect();
        position.inspect(|&index| arguments.insert(index, context));
        for (result, at) in call(builder, callee.clone(), code, &arguments).into_iter().zip((0..).step_by(8)) {
            let zero = builder.ins().iconst(types::I64, 0);
            builder.ins().store(flags, zero, words, at);
            builder.ins().store(flags, result, words, at);
        }
        hosts_register.map(|saved| builder.ins().set_pinned_reg(saved));
        Vec::new()
    })
}

fn context_parameter(source: &ContextSource, signature: &Signature) -> Result<Option<usize>, Error> {
    match *source {
        ContextSource::Parameter(index)
            if signature.params.get(index).is_some_and(|param| param.value_type == types::I64) =>
        {
            Ok(Some(index))
        }
        ContextSource::Parameter(_) => Err(Error::Machine("the signature has no context parameter".into())),
        _ => Ok(None),
    }
}

fn record_frame(builder: &mut FunctionBuilder<'_>, context: Value, offset: i32) {
    let frame = builder.ins().get_frame_pointer(types::I64);
    builder.ins().store(MemFlagsData::trusted(), frame, context, offset);
}

fn call(builder: &mut FunctionBuilder<'_>, signature: Signature, code: Value, arguments: &[Value]) -> Vec<Value> {
    let signature = builder.import_signature(signature);
    let call = builder.ins().call_indirect(signature, code, arguments);
    builder.inst_results(call).to_vec()
}

/// Defines a function of one block. `body` takes its parameters and gives its results.
fn define<M: Module>(
    module: &mut M,
    signature: &Signature,
    body: impl FnOnce(&M, &mut FunctionBuilder<'_>, Vec<Value>) -> Vec<Value>,
) -> Result<FuncId, Error> {
    let id = module.declare_anonymous_function(signature)?;
    let (mut context, mut scratch) = (module.make_context(), FunctionBuilderContext::new());
    context.func.signature = signature.clone();
    let mut builder = FunctionBuilder::new(&mut context.func, &mut scratch);
    let block = builder.create_block();
    builder.append_block_params_for_function_params(block);
    builder.switch_to_block(block);
    builder.seal_block(block);
    let parameters = builder.block_params(block).to_vec();
    let results = body(module, &mut builder, parameters);
    builder.ins().return_(&results);
    builder.finalize(module.target_config());
    let isa = isa_with(module.isa(), &[("preserve_frame_pointers", "true"), ("opt_level", "none")])?;
    context.compile(&*isa, &mut Default::default()).map_err(|error| tollgate_barrier_ir::Error::from(error.inner))?;
    MachineCode::new(&context, id).define(module)?;
    Ok(id)
}
