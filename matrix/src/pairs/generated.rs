//! Each pair as machine code.

use tollgate_backends::ir::codegen::ir::{InstBuilder, UserExternalName, Value};
use tollgate_backends::ir::{Kind, Location};

use super::table::{Between, COUNT, FAR, Goes, NEAR, Pair, values};
use crate::case::Case;
use crate::front_end::{FrontEnd, OBJECT_BYTES};
use crate::generated::build;
use crate::heap::CLONE_BYTES;
use crate::subject::Width;

impl Pair {
    pub fn build(
        &self,
        f: &mut FrontEnd<'_, '_>,
        width: Width,
        host: &UserExternalName,
        parameters: [Value; 5],
    ) -> Value {
        let [given, other, new, yes, no] = parameters;
        let (holder, other) = if self.is_fresh { (f.allocate(CLONE_BYTES as i64), given) } else { (given, other) };
        f.id(holder);
        // A maybe-reference is a constant, which elision must tell from a number.
        let new = if self.second.kind == Kind::Ref { new } else { f.int(values(width, Kind::MaybeRef)[1] as i64) };
        let [near, far, count, two, zero] = [NEAR, FAR, COUNT, 2, 0].map(|number| f.int(number as i64));
        let access = |f: &mut FrontEnd<'_, '_>, case: &Case, [mut holder, index]: [Value; 2]| {
            if case.location == Location::Field {
                let beyond = f.builder.ins().iadd_imm_s(index, -(NEAR as i64));
                let bytes = f.builder.ins().imul_imm_s(beyond, width.slot_bytes(case) as i64);
                holder = f.builder.ins().iadd(holder, bytes);
            }
            build(f, width, case, [holder, index, count, index, new, new])
        };
        let first = |f: &mut FrontEnd<'_, '_>| self.first.iter().for_each(|case| _ = access(f, case, [holder, near]));
        if self.between == Between::SkippedFirst {
            f.when(no, first)
        } else {
            first(f)
        }

        let place = match self.goes {
            Goes::SameSlot => [holder, near],
            Goes::OtherSlot => [holder, far],
            Goes::OtherHolder => [other, near],
        };
        match self.between {
            Between::Nothing | Between::SkippedFirst => {}
            Between::Poll => f.poll(),
            Between::PollOnOnePath => f.when(yes, FrontEnd::poll),
            Between::Call => {
                let callee = f.import(host.clone(), 0);
                f.builder.ins().call(callee, &[]);
            }
            Between::Allocation => {
                let object = f.allocate(OBJECT_BYTES.into());
                f.id(object);
            }
            Between::Loop => {
                let turn = |f: &mut FrontEnd<'_, '_>, _, [holder, index, _]: [Value; 3]| {
                    [place[0], place[1], access(f, &self.second, [holder, index])]
                };
                return f.repeat(two, [holder, near, zero], turn)[2];
            }
            Between::PollingLoop | Between::NestedPoll => {
                return f.repeat(two, [zero], |f, _, _| {
                    let result = access(f, &self.second, place);
                    let [inner, done] = [(); 2].map(|()| f.builder.create_block());
                    f.builder.ins().jump(inner, &[]);
                    f.builder.switch_to_block(inner);
                    f.poll();
                    let again = if self.between == Between::NestedPoll { inner } else { done };
                    f.builder.ins().brif(no, again, &[], done, &[]);
                    f.builder.switch_to_block(done);
                    [result]
                })[0];
            }
        }
        access(f, &self.second, place)
    }
}
