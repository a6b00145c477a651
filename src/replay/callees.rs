//! Finds the compiled method that a call runs.
//!
//! A match is certain only if the input names the callee exactly, and the classes that decide the
//! dispatch are known. Anything else is a guess.

use super::Stub;
use crate::analysis::DecodedMethod;
use crate::interpreter::CallKind;
use crate::model::{
    Address, Class, Classes, Compiler, Descriptor, Dispatch, Function, Header, JavaType, Method,
    MethodRef, Safepoint,
};
use crate::read::Dump;
use crate::vm::{
    NativeMethod,
    hierarchy::{self, ClassLookup},
};
use wildmatch::WildMatch;

const PRIVATE: u16 = 0x2;
const PUBLIC_OR_PROTECTED: u16 = 0x1 | 0x4;
const ABSTRACT: u16 = 0x400;

/// What is known of one execution of a call.
pub struct CallFacts<'a> {
    pub caller: &'a DecodedMethod,
    pub pc: u64,
    pub dispatch: Dispatch,
    /// The receiver's class.
    pub receiver: Option<JavaType>,
}

pub enum CalleeMatch {
    Certain(usize),
    Guess(usize),
    /// Certainly this native method.
    Native(NativeMethod),
    None,
}

impl CallFacts<'_> {
    fn get_safepoint(&self) -> Option<&Safepoint> {
        self.caller.method.find_safepoint(self.caller.find_call_site(self.pc)?.next_pc)
    }

    pub fn get_callee(&self) -> Option<&MethodRef> {
        self.get_safepoint()?.callee.as_ref()
    }

    pub fn get_function(&self) -> Option<&Function> {
        self.caller.method.find_function(self.pc)
    }

    pub fn get_descriptor(&self) -> Option<&Descriptor> {
        self.get_callee()
            .map(|callee| &callee.descriptor)
            .or_else(|| self.get_function()?.descriptor.as_ref())
    }

    /// How the interpreter selects the method. A method handle's call names its exact target.
    pub fn get_kind(&self) -> CallKind {
        match (self.dispatch, self.get_bytecode()) {
            (Dispatch::Static, _) => CallKind::Static,
            (Dispatch::Virtual, _) | (_, Some(("invokevirtual" | "invokeinterface", _))) => {
                CallKind::Virtual
            }
            _ => CallKind::Special,
        }
    }

    /// The types of the arguments, receiver first.
    pub fn get_parameters(&self) -> Option<Vec<JavaType>> {
        if let Some(signature) = &self.get_safepoint()?.call_signature {
            return Some(signature.parameters.clone());
        }
        let callee = self.get_callee()?;
        let receiver =
            (self.dispatch != Dispatch::Static).then(|| JavaType::object(&callee.holder));
        Some(receiver.into_iter().chain(callee.descriptor.parameters.iter().cloned()).collect())
    }

    /// The invoking bytecode and the name after it.
    fn get_bytecode(&self) -> Option<(&str, &str)> {
        let scope = self.caller.method.find_scope(self.caller.find_call_site(self.pc)?.next_pc)?;
        let bytecode = scope.bytecode.as_deref()?;
        Some(bytecode.split_once(' ').unwrap_or((bytecode, "")))
    }

    fn get_simple_name(&self) -> &str {
        let named =
            self.get_function().map(|it| &*it.name).or(self.get_callee().map(|it| &*it.name));
        named.or(self.get_bytecode().map(|(_, name)| name)).unwrap_or("")
    }

    /// For messages.
    pub fn get_display_name(&self) -> String {
        if let Some(function) = self.get_function() {
            return if function.name.is_empty() { "a function pointer" } else { &function.name }
                .to_owned();
        }
        match (self.get_callee(), self.get_bytecode()) {
            (Some(callee), _) => callee.get_qualified_name(),
            (None, Some((bytecode, ""))) => bytecode.to_owned(),
            (None, Some((_, name))) => name.to_owned(),
            (None, None) => "a method with no name".to_owned(),
        }
    }

    /// `Class::method@bci`.
    pub fn get_source_position(&self) -> Option<String> {
        let frame = self.caller.find_scope(self.pc)?.frames.first()?;
        Some(format!("{}@{}", frame.method, frame.bci))
    }

    /// Whether the receiver's class picks the method.
    fn is_dispatched(&self) -> bool {
        self.dispatch != Dispatch::Static
            && self.get_bytecode().is_none_or(|(code, _)| code != "invokespecial")
    }

    /// The classes whose name the callee may carry, nearest first.
    fn list_holders(&self, classes: &dyn ClassLookup) -> Vec<String> {
        let receiver =
            self.receiver.iter().filter(|_| self.is_dispatched()).map(JavaType::to_string);
        let starts = receiver.chain(self.get_callee().map(|callee| callee.holder.clone()));
        let with_supers = |start: String| {
            let supers = hierarchy::iter_ancestors(classes, &start)
                .filter_map(|(_, class)| class.superclass.clone());
            std::iter::once(start.clone()).chain(supers).collect::<Vec<_>>()
        };
        starts.flat_map(with_supers).collect()
    }

    /// Whether the instruction is C2's slow path of `==` on value objects.
    fn is_substitutability_test(&self) -> bool {
        self.dispatch == Dispatch::Static
            && self.get_bytecode().is_some_and(|(code, _)| code.starts_with("if_acmp"))
    }

    /// Whether the call was linked to the caller's own stub, which leads to the interpreter.
    pub fn leads_to_interpreter(&self) -> bool {
        let method = &self.caller.method;
        let target = self.caller.find_call_site(self.pc).and_then(|call| call.target);
        target.is_some_and(|target| {
            method.code.get_range().contains(&target) && !is_entry(method, target)
        })
    }

    /// If the input gives no class for the call, the stub's class pattern is ignored.
    pub fn matches(&self, stub: &Stub, classes: &dyn ClassLookup) -> bool {
        let is_class_known = self.get_callee().is_some() || self.dispatch == Dispatch::Virtual;
        self.matches_pattern(stub, is_class_known.then(|| self.list_holders(classes)))
    }

    /// Whether `stub` matches the call for some receiver.
    pub fn may_match(&self, stub: &Stub, classes: &dyn ClassLookup) -> bool {
        if self.is_dispatched() {
            self.matches_pattern(stub, None)
        } else {
            self.matches(stub, classes)
        }
    }

    /// `holders` are the classes whose name the callee may carry, if they are known.
    fn matches_pattern(&self, stub: &Stub, holders: Option<Vec<String>>) -> bool {
        let class = stub.call.rsplit_once("::").map(|parts| parts.0);
        let name_matches = [self.get_simple_name(), &self.get_display_name()]
            .iter()
            .any(|name| matches_stub_name(stub, name));
        name_matches
            && class.zip(holders).is_none_or(|(class, holders)| {
                holders.iter().any(|holder| WildMatch::new(class).matches(holder))
            })
            && stub.at.as_ref().is_none_or(|at| {
                self.get_source_position()
                    .is_some_and(|position| WildMatch::new(at).matches(&position))
            })
    }
}

/// Whether the pattern of `stub`, without its class, matches the method `name`.
pub fn matches_stub_name(stub: &Stub, name: &str) -> bool {
    WildMatch::new(stub.call.rsplit_once("::").map_or(&stub.call, |parts| parts.1)).matches(name)
}

fn is_entry(method: &Method, address: Address) -> bool {
    method.entries.iter_verified().chain(method.entries.unverified).any(|entry| entry == address)
}

/// The methods of one run that a call can enter.
pub struct CalleeResolver<'a> {
    pub dump: &'a Dump,
    pub classes: &'a Classes,
    /// The method that is replayed. Code from its compiler is preferred, unless it ended as C1 code.
    pub root: &'a Header,
    pub root_index: usize,
}

impl CalleeResolver<'_> {
    fn iter_callable(&self) -> impl Iterator<Item = (usize, &Header)> {
        let can_be_called = |header: &Header| {
            header.run == self.root.run
                && header.osr_bci.is_none()
                && !matches!(header.compiler, Compiler::Native | Compiler::Jvmci)
        };
        self.dump.headers().iter().enumerate().filter(move |(_, header)| can_be_called(header))
    }

    /// The best version of the one method that `accepts` picks out.
    fn find_unique(&self, accepts: impl Fn(&Header) -> bool) -> Option<usize> {
        let versions: Vec<_> = self.iter_callable().filter(|(_, header)| accepts(header)).collect();
        // In the JVM, a method that C2 has not compiled yet calls the newest code of each callee.
        let is_root_version = |header: &Header| {
            header.name == self.root.name && header.descriptor == self.root.descriptor
        };
        let prefers_newest = self.root.compiler == Compiler::C1
            && !self.iter_callable().any(|it| it.0 > self.root_index && is_root_version(it.1));
        let rank = |(index, header): &&(usize, &Header)| {
            let is_preferred = prefers_newest || header.compiler == self.root.compiler;
            (*index == self.root_index, is_preferred, *index)
        };
        let &(index, best) = versions.iter().max_by_key(rank)?;
        versions
            .iter()
            .all(|(_, other)| other.name == best.name && other.descriptor == best.descriptor)
            .then_some(index)
    }

    /// `Class::name`, then a descriptor if it is overloaded.
    pub fn find_by_name(&self, name: &str) -> Option<usize> {
        let (name, descriptor) = name.split_at(name.find('(').unwrap_or(name.len()));
        let has_descriptor = |header: &Header| {
            header.descriptor.as_ref().is_some_and(|d| d.to_string() == descriptor)
        };
        self.find_unique(|header| {
            header.name == name && (descriptor.is_empty() || has_descriptor(header))
        })
    }

    fn find_declared(
        &self,
        holder: &str,
        name: &str,
        descriptor: Option<&Descriptor>,
    ) -> Option<usize> {
        self.find_unique(|header| {
            header.bare_name() == name
                && JavaType::object(header.holder()) == JavaType::object(holder)
                && descriptor.is_none_or(|d| header.descriptor.as_ref() == Some(d))
        })
    }

    pub fn resolve_call(&self, call: &CallFacts) -> CalleeMatch {
        if let Some(function) = call.get_function() {
            let index = self.find_unique(|header| Some(header.code.start) == function.address);
            return index.map_or(CalleeMatch::None, CalleeMatch::Certain);
        }
        if call.is_substitutability_test() {
            return CalleeMatch::Native(NativeMethod::IsSubstitutable);
        }
        if let Some(index) = self.find_by_address(call) {
            return CalleeMatch::Certain(index);
        }
        let Some(callee) = call.get_callee() else { return self.guess_callee(call, None) };
        match self.find_implementer(call, callee) {
            Some(holder) => {
                let compiled = || {
                    self.find_declared(&holder, &callee.name, Some(&callee.descriptor))
                        .map(CalleeMatch::Certain)
                };
                NativeMethod::find(&holder, callee)
                    .map(CalleeMatch::Native)
                    .or_else(compiled)
                    .unwrap_or(CalleeMatch::None)
            }
            None => self.guess_callee(call, Some(&callee.descriptor)),
        }
    }

    /// A direct call that was resolved before it was printed points to an entry of its callee.
    fn find_by_address(&self, call: &CallFacts) -> Option<usize> {
        let target = call
            .caller
            .find_call_site(call.pc)?
            .target
            .filter(|_| call.dispatch != Dispatch::Virtual)?;
        let index = self.find_unique(|header| {
            header.code.contains(&target) && header.bare_name() == call.get_simple_name()
        })?;
        self.dump.method(index).is_ok_and(|callee| is_entry(&callee, target)).then_some(index)
    }

    fn guess_callee(&self, call: &CallFacts, descriptor: Option<&Descriptor>) -> CalleeMatch {
        let name = call.get_simple_name();
        let mut holders = call.list_holders(self.classes);
        let scope = call.caller.find_scope(call.pc).and_then(|scope| scope.frames.first());
        let is_unbound = holders.is_empty();
        holders.extend(
            scope
                .and_then(|frame| frame.method.rsplit_once("::"))
                .filter(|_| is_unbound)
                .map(|parts| parts.0.to_owned()),
        );
        let near = holders.iter().find_map(|holder| self.find_declared(holder, name, descriptor));
        let anywhere = || {
            self.find_unique(|header| header.bare_name() == name).filter(|_| {
                is_unbound || call.dispatch == Dispatch::OptimizedVirtual && descriptor.is_none()
            })
        };
        // A call that leads to the interpreter is not to the caller, which was compiled by then.
        let is_possible = |&index: &usize| {
            let is_caller = self.dump.headers()[index].name == call.caller.method.header.name
                && self.dump.headers()[index].descriptor == call.caller.method.header.descriptor;
            let is_static = self.dump.method(index).ok().and_then(|method| method.is_static);
            !(is_caller && call.leads_to_interpreter())
                && is_static
                    .is_none_or(|is_static| is_static == (call.dispatch == Dispatch::Static))
        };
        near.filter(is_possible)
            .or_else(|| anywhere().filter(is_possible))
            .map_or(CalleeMatch::None, CalleeMatch::Guess)
    }

    /// The class whose method the JVM selects, if the known classes decide it.
    fn find_implementer(&self, call: &CallFacts, callee: &MethodRef) -> Option<String> {
        let flags = |class: &Class| {
            class
                .methods
                .iter()
                .find(|m| m.name == callee.name && m.descriptor == callee.descriptor)
                .map(|m| m.flags)
        };
        let holder = JavaType::object(&callee.holder).to_string();
        let package = |name: &str| name.rsplit_once('.').map(|parts| parts.0.to_owned());
        let resolved = hierarchy::iter_ancestors(self.classes, &holder)
            .find_map(|(name, class)| Some((name, flags(class)?)));
        let is_private = resolved.is_some_and(|(_, flags)| flags & PRIVATE != 0);
        let start = if call.is_dispatched() && !is_private {
            call.receiver.as_ref()?.to_string()
        } else {
            holder.clone()
        };
        if start.ends_with("[]") || start.starts_with('[') {
            return Some(hierarchy::OBJECT.to_owned());
        }
        if !call.is_dispatched() && NativeMethod::find(&start, callee).is_some() {
            return Some(start);
        }
        let can_override = |name: &str| {
            resolved.is_none_or(|(holder, flags)| {
                flags & PUBLIC_OR_PROTECTED != 0 || package(holder) == package(name)
            })
        };
        let mut interfaces = Vec::new();
        let mut next = Some(start.as_str());
        for _ in 0..hierarchy::MAX_DEPTH {
            let Some(name) = next else { break };
            let class = self
                .classes
                .get(name)
                .filter(|class| !class.methods.is_empty() || class.loaded.is_some());
            let declares = match class {
                Some(class) => flags(class).is_some_and(|flags| {
                    flags & PRIVATE == 0 || !call.is_dispatched() || is_private
                }),
                // That a class has compiled code for the method shows that it declares it.
                None => self
                    .find_declared(name, &callee.name, Some(&callee.descriptor))
                    .map(|_| true)?,
            };
            if declares && can_override(name) {
                return Some(name.to_owned());
            }
            interfaces.extend(&class?.interfaces);
            next = class?.superclass.as_deref();
        }
        self.find_default_method(interfaces, |class| {
            flags(class).is_some_and(|flags| flags & (ABSTRACT | PRIVATE) == 0)
        })
    }

    /// The most specific of the interfaces that have a body for the method.
    fn find_default_method<'c>(
        &'c self,
        mut interfaces: Vec<&'c String>,
        has_body: impl Fn(&Class) -> bool,
    ) -> Option<String> {
        let mut next = 0;
        while let Some(name) = interfaces.get(next) {
            let inherited: Vec<_> = self
                .classes
                .get(*name)?
                .interfaces
                .iter()
                .filter(|i| !interfaces.contains(i))
                .collect();
            interfaces.extend(inherited);
            next += 1;
        }
        interfaces.retain(|name| has_body(&self.classes[*name]));
        let extends = |subtype: &str, supertype: &str| {
            hierarchy::is_subtype(
                self.classes,
                &JavaType::object(subtype),
                &JavaType::object(supertype),
            ) == Some(true)
        };
        interfaces
            .iter()
            .find(|name| interfaces.iter().all(|other| extends(name, other)))
            .map(|name| (*name).clone())
    }
}
