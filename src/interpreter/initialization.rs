//! Runs the static initializers that the JVM had not run.

use super::error::{Outcome, build_missing_error};
use super::ids::ClassId;
use super::runtime::Runtime;
use crate::model::access_flags::{ABSTRACT, STATIC};
use crate::model::{Initialization, JavaType};
use crate::vm::MissingInput;

const INITIALIZER: [&str; 2] = ["<clinit>", "()V"];

impl Runtime<'_, '_, '_> {
    /// The state of the static initializer of `class` in the JVM, if the input tells it.
    pub fn find_initialization(&mut self, class: ClassId) -> Option<Initialization> {
        let (java_type, library) = (&self.state.classes[class].java_type, self.state.library);
        let JavaType::Object(name) = java_type else { return Some(Initialization::Complete) };
        match library.find_state(name).map(|state| state.initialization) {
            Some(Initialization::Complete) => Some(Initialization::Complete),
            None if !library.get_runtime().classes.is_empty() => Some(Initialization::Pending),
            Some(Initialization::Pending) => Some(Initialization::Pending),
            _ if self.heap.is_known_initialized(java_type) => Some(Initialization::Complete),
            state => state,
        }
    }

    /// Initializes `class` and its supertypes, unless that has started.
    pub fn initialize_class(&mut self, class: ClassId) -> Outcome<()> {
        if self.state.classes[class].is_initialized {
            return Ok(());
        }
        let result = self.link_permanently((class, None), |it| it.run_initializers(class));
        self.state.classes[class].is_initialized = result.is_ok();
        result
    }

    fn run_initializers(&mut self, class: ClassId) -> Outcome<()> {
        let definition = self.load_class(class)?;
        let initialization = self.find_initialization(class);
        self.state.classes[class].is_initialized = true;
        if initialization == Some(Initialization::Complete) || definition.superclass.is_none() {
            return Ok(());
        }
        let [name, descriptor] = INITIALIZER;
        let initializer = self.find_declared_method(class, name, descriptor)?;
        match initialization {
            Some(Initialization::Pending) => self.prepare_static_fields(class)?,
            None if initializer.is_none() => {}
            None => {
                let java_type = self.state.classes[class].java_type.clone();
                return Err(MissingInput::Initialization(java_type).into());
            }
            _ => {
                let name = self.state.get_class_name(class);
                let subject =
                    format!("the static fields of {name}, whose initializer did not return");
                return Err(build_missing_error(subject, "capture the JVM at a later time").into());
            }
        }
        if !definition.is_interface {
            definition.superclass.map_or(Ok(()), |superclass| self.initialize_class(superclass))?;
            self.initialize_interfaces(&definition.interfaces)?;
        }
        let result = initializer.map_or(Ok(0), |initializer| self.call_method(initializer, &[]));
        let name = self.state.get_class_name(class);
        self.stop_at_exception(result, format_args!("the static initializer of {name}")).map(drop)
    }

    /// Initializes those of `interfaces` and of their supertypes that have default methods.
    fn initialize_interfaces(&mut self, interfaces: &[ClassId]) -> Outcome<()> {
        for &interface in interfaces {
            let definition = self.load_class(interface)?;
            self.initialize_interfaces(&definition.interfaces)?;
            if self.find_initialization(interface) != Some(Initialization::Complete)
                && self
                    .get_code(interface)?
                    .methods
                    .iter()
                    .any(|it| !it.has_any_flag(ABSTRACT | STATIC))
            {
                self.initialize_class(interface)?;
            }
        }
        Ok(())
    }

    /// Gives each static field its `ConstantValue`, or zero.
    fn prepare_static_fields(&mut self, class: ClassId) -> Outcome<()> {
        self.state.classes[class].is_new = true;
        for (field, constant) in self.get_code(class)?.fields.iter().filter(|it| it.0.is_static) {
            let bits = if *constant == 0 { 0 } else { self.resolve_constant(class, *constant)?.1 };
            let field = self.resolve_field(class, &field.name, &field.field_type)?;
            let address = self.get_static_address(&field)?;
            self.heap.store(address, field.kind, bits)?;
        }
        Ok(())
    }
}
