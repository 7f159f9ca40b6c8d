//! Members of `Main` that are written only if an expression needs them. Each method gives the member's name.

use tollgate_lang::tree::{FieldId, Function, GlobalId, Mode, StructId, Type};

use super::{Java, list, local};

impl Java<'_> {
    fn helper(&mut self, name: String, text: impl FnOnce(&str) -> String) -> String {
        self.helpers.entry(name.clone()).or_insert_with(|| text(&name));
        name
    }

    fn handle(&mut self, name: String, value: String) -> String {
        self.helper(name, |name| format!("static final VarHandle {name} = {value};"))
    }

    pub(super) fn global_handle(&mut self, id: GlobalId) -> String {
        let global = &self.program.globals[id];
        let value = format!("handle(Main.class, \"g_{}\", {}.class, true)", global.name, self.type_name(global.ty));
        self.handle(format!("global{}", id.as_u32()), value)
    }

    pub(super) fn field_handle(&mut self, id: FieldId) -> String {
        let field = &self.program.fields[id];
        let (owner, ty) = (self.type_name(Type::Struct(field.owner)), self.type_name(field.ty));
        let value = format!("handle({owner}.class, \"f_{}\", {ty}.class, false)", field.name);
        self.handle(format!("field{}", id.as_u32()), value)
    }

    pub(super) fn element_handle(&mut self, array: Type) -> String {
        let array = self.type_name(array);
        self.handle(array.replace("[]", "$"), format!("MethodHandles.arrayElementVarHandle({array}.class)"))
    }

    /// It allocates once the values are known, so that HotSpot sees initialising stores, which need no barrier or fence.
    pub(super) fn factory(&mut self, id: StructId, fields: &[FieldId]) -> String {
        let class = self.type_name(Type::Struct(id));
        let (mut name, mut parameters, mut stores) = (format!("new{class}"), Vec::new(), String::new());
        for &id in fields {
            let field = &self.program.fields[id];
            let member = format!("f_{}", field.name);
            let value = self.stored(&member, field.ty, field.mode);
            name += &format!("${}", field.name);
            parameters.push(format!("{} {member}", self.type_name(field.ty.widened())));
            stores += &match field.mode {
                Mode::Volatile => format!("{}.set(made, {value}); ", self.field_handle(id)),
                Mode::Plain | Mode::Weak => format!("made.{member} = {value}; "),
            };
        }
        let parameters = list(parameters);
        let body = format!("var made = new {class}(); {stores}return made;");
        self.helper(name, |name| format!("static {class} {name}({parameters}) {{ {body} }}"))
    }

    pub(super) fn spawner(&mut self, function: &Function) -> String {
        let (parameters, arguments) = (self.parameters(function), list(function.parameters().map(|(id, _)| local(id))));
        let work = format!("new Runnable() {{ public void run() {{ fn_{}({arguments}); }} }}", function.name);
        let text = |name: &str| format!("static long {name}({parameters}) {{ return spawn({work}); }}");
        self.helper(format!("spawn_{}", function.name), text)
    }

    pub(super) fn referent_test(&mut self, id: FieldId) -> String {
        let field = &self.program.fields[id];
        let (owner, ty) = (self.type_name(Type::Struct(field.owner)), self.type_name(field.ty));
        let body = format!("var weak = holder.f_{}; return weak == null ? x == null : weak.refersTo(x);", field.name);
        let text = |name: &str| format!("static boolean {name}({owner} holder, {ty} x) {{ {body} }}");
        self.helper(format!("refers{}", id.as_u32()), text)
    }
}
