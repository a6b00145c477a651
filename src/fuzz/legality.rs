//! The rules by which a difference between compiled code and its bytecode is legal.

use super::executor::Executor;
use super::target::Target;
use super::test_input::TestInput;
use super::types::{METHOD_HANDLE_PACKAGE, Shape, TypeId, is_library_class};
use crate::analysis::DecodedMethod;
use crate::interpreter::EnteredMethod;
use crate::model::access_flags::{PRIVATE, PROTECTED, PUBLIC, STATIC};
use crate::model::{Class, ConstantDetail, JavaType, Method, MethodDependency, MethodRef};
use crate::vm::hierarchy::{self, CLASS, ClassLookup, OBJECT, THROWABLE};
use rustc_hash::FxHashSet;

pub const NAN_PAYLOAD: &str = "the result depends on the bits of a NaN, which are unspecified";
/// From this release, the JVM's interpreter converts `float16` as compiled code does.
const FIRST_RELEASE_WITH_FLOAT16_STUBS: u32 = 21;
/// The interpreter checks each access that their methods make.
const UNSAFE_CLASSES: [&str; 3] =
    ["jdk.internal.misc.Unsafe", "sun.misc.Unsafe", "jdk.internal.misc.ScopedMemoryAccess"];

/// The loaded classes whose existence the compiled code assumes away.
pub fn collect_excluded_types(target: &Target) -> FxHashSet<TypeId> {
    let (method, types) = (&target.get_decoded().method, &target.tables.types);
    let classes = &target.tables.snapshot.process.classes;
    let by_subtype = method.subtype_dependencies.iter().map(|it| &it.context);
    let by_method = method.method_dependencies.iter().flatten().map(|it| &it.context);
    let contexts: FxHashSet<_> =
        by_subtype.chain(by_method).filter_map(|it| types.find_type(it)).collect();
    let candidates = contexts.into_iter().flat_map(|context| types.get_subtypes(context)).copied();
    let mut excluded: FxHashSet<_> = candidates.collect();
    excluded.retain(|&id| breaks_dependency(classes, method, &types[id].java_type));
    excluded
}

/// Whether an instance of `class` contradicts a class-hierarchy dependency of `method`.
fn breaks_dependency(classes: &dyn ClassLookup, method: &Method, class: &JavaType) -> bool {
    let is_subtype =
        |supertype: &JavaType| hierarchy::is_subtype(classes, class, supertype) == Some(true);
    let name = class.to_string();
    let is_concrete =
        classes.find_class(&name).is_some_and(|(_, it)| !it.is_abstract && !it.is_interface);
    let breaks_subtype = method.subtype_dependencies.iter().any(|it| {
        let is_leaf = it.context == it.subtype;
        is_subtype(&it.context)
            && if is_leaf { *class != it.subtype } else { !is_subtype(&it.subtype) }
    });
    let breaks_method = |MethodDependency { context, method }: &MethodDependency| {
        is_subtype(context) && has_other_implementation(classes, &name, method)
    };
    is_concrete
        && (breaks_subtype || method.method_dependencies.iter().flatten().any(breaks_method))
}

/// Whether a virtual call on an instance of the class `name` may select another method than `method`.
fn has_other_implementation(classes: &dyn ClassLookup, name: &str, method: &MethodRef) -> bool {
    let declares = |class: &Class| {
        class.methods.iter().any(|it| {
            it.name == method.name
                && it.descriptor == method.descriptor
                && it.flags & (PRIVATE | STATIC) == 0
        })
    };
    if let Some((holder, _)) = hierarchy::iter_ancestors(classes, name).find(|it| declares(it.1)) {
        return holder != method.holder;
    }
    let [class, holder] = [name, &method.holder].map(JavaType::object);
    let mut interfaces: Vec<_> =
        hierarchy::iter_ancestors(classes, name).flat_map(|it| &it.1.interfaces).collect();
    for index in 0..hierarchy::MAX_DEPTH {
        let Some((name, interface)) = interfaces.get(index).and_then(|it| classes.find_class(it))
        else {
            break;
        };
        if declares(interface)
            && hierarchy::is_subtype(classes, &holder, &JavaType::object(name)) != Some(true)
        {
            return true;
        }
        interfaces.extend(&interface.interfaces);
    }
    hierarchy::is_subtype(classes, &class, &holder) != Some(true)
}

/// Whether programs can call the method `named` of the JDK, which then checks its arguments.
fn is_library_api(holder: &str, is_public: bool) -> bool {
    is_public && ["java.", "javax.", "jdk.incubator."].iter().any(|it| holder.starts_with(it))
}

/// Whether the method under test is one of the JDK's that may rely on its callers' checks.
pub fn is_library_internal(target: &Target) -> bool {
    let header = &target.get_decoded().method.header;
    let code = target.find_class_code().ok().flatten();
    let is_public = code.is_some_and(|code| {
        let method = target.find_method_code(&code);
        code.flags & PUBLIC != 0 && method.is_some_and(|it| it.has_any_flag(PUBLIC | PROTECTED))
    });
    is_library_class(header.holder())
        && (header.osr_bci.is_some() || !is_library_api(header.holder(), is_public))
}

/// Whether `input` has generated the fields of one of the JDK's classes, which may break an invariant.
pub fn has_library_instance(target: &Target, input: &TestInput) -> bool {
    let mut infos = input.objects.iter().map(|object| &target.tables.types[object.type_id]);
    infos.any(|info| info.shape == Shape::Instance && !info.is_box && info.has_library_fields)
}

fn collect_inlined_methods(decoded: &DecodedMethod) -> FxHashSet<&str> {
    let frames = decoded.method.pc_descs.iter().flat_map(|it| &it.scope.frames);
    frames.map(|frame| &*frame.method).chain([decoded.method.header.name.as_str()]).collect()
}

/// What a new executor has used in one run of the bytecode.
pub struct BytecodeUses {
    entered_methods: Vec<EnteredMethod>,
    /// A reason that the run shows by itself.
    legal_reason: Option<&'static str>,
}

impl BytecodeUses {
    pub fn collect(executor: &mut Executor) -> BytecodeUses {
        let Executor { machine, interpreter, target, .. } = executor;
        let entered_methods = interpreter.list_entered_methods(machine);
        let (decoded, process) = (target.get_decoded(), machine.process);
        let inlined = collect_inlined_methods(decoded);
        let has_entered = |is_match: &dyn Fn(&str, &str) -> bool| {
            entered_methods.iter().any(|it| is_match(&it.method.holder, &it.method.name))
        };
        let constants = || decoded.iter_constants(machine.layout.oops);
        let is_exception = |class: &JavaType| {
            hierarchy::is_subtype(&process.classes, class, &JavaType::object(THROWABLE))
                == Some(true)
        };
        let has_lost_constant = constants().any(|it| {
            !matches!(it.detail, Some(ConstantDetail::Text(_) | ConstantDetail::Mirror(_)))
                && process.find_segment(it.address).is_none()
                && !is_exception(&it.class)
        });
        let reads_preallocated_exception = constants().any(|it| is_exception(&it.class))
            && has_entered(&|holder, name| {
                [THROWABLE, "java.lang.NullPointerException"].contains(&holder)
                    && !["<init>", "<clinit>", "fillInStackTrace"].contains(&name)
            });
        let has_other_layout = interpreter.list_instantiated_classes().iter().any(|class| {
            let name = class.to_string();
            process.java_runtime.classes.contains_key(&name)
                && !process.classes.contains_key(&name)
                && inlined
                    .iter()
                    .any(|method| method.rsplit_once("::").is_some_and(|it| it.0 == name))
        });
        let breaks_dependency = (interpreter.list_inspected_classes().iter())
            .any(|class| breaks_dependency(&machine.model.classes, &decoded.method, class));
        // Arithmetic quiets a signaling NaN, so only a library routine can have chosen its bits.
        let nan_reads = interpreter.get_nan_reads();
        let has_float16_stubs = process.facts.release >= Some(FIRST_RELEASE_WITH_FLOAT16_STUBS);
        let has_unspecified_nan = nan_reads.has_quiet
            || nan_reads.has_signaling
                && has_entered(&|holder, name| {
                    holder.ends_with("Math")
                        || holder.starts_with("jdk.incubator.vector.")
                        || has_float16_stubs && ["float16ToFloat", "floatToFloat16"].contains(&name)
                });
        let reasons = [
            (has_unspecified_nan, NAN_PAYLOAD),
            (
                has_lost_constant,
                "the JVM had discarded the method, and the snapshot lacks one of its constants",
            ),
            (
                reads_preallocated_exception,
                "the code may read a preallocated exception, which has no message",
            ),
            (has_other_layout, "the snapshot lacks the layout of a class that the code uses"),
            (breaks_dependency, "an object has a class that the compiler assumed not to exist"),
            (
                has_entered(&|holder, name| {
                    holder.starts_with(METHOD_HANDLE_PACKAGE)
                        && (name == "profileBoolean"
                            || holder.ends_with("CallSite")
                                && name.starts_with("getTarget")
                                && !holder.contains("Constant"))
                }),
                "the compiler folds a call site's target and its profile, which can change",
            ),
            (
                has_entered(&|holder, name| {
                    ["jdk.incubator.vector.FloatVector", "jdk.incubator.vector.DoubleVector"]
                        .contains(&holder)
                        && name.starts_with("reduceLanes")
                }),
                "the order in which floating-point lanes are reduced is unspecified",
            ),
        ];
        let mut legal_reason = reasons.into_iter().find(|it| it.0).map(|it| it.1);
        if decoded.method.method_dependencies.is_none()
            && (interpreter.list_selected_methods(machine).iter())
                .any(|method| !inlined.contains(method.get_qualified_name().as_str()))
        {
            legal_reason
                .get_or_insert("the snapshot lacks the method's dependencies; capture it again");
        }
        BytecodeUses { entered_methods, legal_reason }
    }

    /// Why a difference from the compiled run that the new `executor` has made may be legal.
    /// `is_unchecked` says whether the input may break a precondition within the JDK.
    pub fn find_legal_reason(
        &self,
        executor: &mut Executor,
        is_unchecked: bool,
    ) -> Option<&'static str> {
        let decoded = executor.target.get_decoded();
        let safepoint = executor.deoptimization.and_then(|pc| decoded.method.find_safepoint(pc));
        let mut rebuilt =
            safepoint.and_then(|it| it.values.as_ref()).into_iter().flat_map(|it| &it.objects);
        let has_rebuilt_box =
            rebuilt.any(|it| it.class.as_ref().and_then(hierarchy::get_boxed_type).is_some());
        let inlined = collect_inlined_methods(decoded);
        let (header, classes) =
            (&decoded.method.header, &executor.target.tables.snapshot.process.classes);
        // A scope has no descriptor, so it may stand for an overload.
        let is_inlined = |method: &MethodRef| {
            let name = method.get_qualified_name();
            let declared = classes.get(&method.holder).into_iter().flat_map(|it| &it.methods);
            name == header.name && header.descriptor.as_ref() == Some(&method.descriptor)
                || inlined.contains(name.as_str())
                    && declared.filter(|it| it.name == method.name).count() == 1
        };
        // An intrinsic has no scope. One with a precondition takes an array or an untyped pointer.
        let may_be_intrinsic = |EnteredMethod { method, is_public }: &EnteredMethod| {
            let is_unbounded = |it: &JavaType| {
                it.element().is_some() || [OBJECT, CLASS].map(JavaType::object).contains(it)
            };
            is_library_class(&method.holder)
                && !is_library_api(&method.holder, *is_public)
                && !UNSAFE_CLASSES.contains(&method.holder.as_str())
                && (method.descriptor.parameters.iter().any(is_unbounded)
                    || method.name.starts_with("impl"))
                && !is_inlined(method)
        };
        let called = executor.interpreter.list_entered_methods(&mut executor.machine);
        let is_called =
            |entered: &EnteredMethod| called.iter().any(|it| it.method == entered.method);
        let breaks_precondition = is_unchecked
            && self.entered_methods.iter().any(|it| may_be_intrinsic(it) && !is_called(it));
        // Method handles check no types.
        let uses_method_handle =
            |it: &EnteredMethod| it.method.holder.starts_with(METHOD_HANDLE_PACKAGE);
        let may_confuse_types = is_unchecked && self.entered_methods.iter().any(uses_method_handle);
        (self.legal_reason)
            .or(may_confuse_types.then_some("the input may not fit the type of a method handle"))
            .or(has_rebuilt_box
                .then_some("the identity of a box that escape analysis removed is unspecified"))
            .or(breaks_precondition
                .then_some("the input may break the precondition of an intrinsic"))
    }
}
