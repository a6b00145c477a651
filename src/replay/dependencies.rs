//! Checks that a result does not depend on a choice that was made in building the inputs.
//!
//! The input may not say whether strings are compact, whether a class is a value class, or whether an
//! argument is one of the code's constants. The case then runs again under each alternative.

use super::identities::{Aliasing, MAX_ALIASINGS};
use super::{Case, Interruption, Outcome, Plan, Replay, Replayer, alternatives::Alternative};
use crate::engine::Engine;
use crate::vm::{MissingInput, ObjectLayout, StopReason, StringEncoding};
use serde_json::Value;

/// Methods of the JDK that only the code of a VM with compact strings calls often.
const LATIN1_METHODS: [&str; 4] = [
    "java.lang.StringLatin1::charAt",
    "java.lang.StringLatin1::hashCode",
    "java.lang.StringLatin1::indexOf",
    "java.lang.StringLatin1::compareTo",
];

impl Replayer<'_> {
    /// The missing inputs on which `replay` depends, each with the value that was assumed.
    pub(super) fn find_dependencies(
        &self,
        engine: &mut dyn Engine,
        case: &Case,
        plan: &Plan,
        replay: &Replay,
        alternatives: Vec<Alternative>,
    ) -> Vec<(MissingInput, &'static str)> {
        let mut dependencies = Vec::new();
        for (index, alternative) in alternatives.into_iter().enumerate() {
            let mut differs = |layout, aliasing: Aliasing| {
                let other = self.run_alternative(engine, case, plan, layout, aliasing.clone());
                !other.is_some_and(|other| has_same_effects(replay, &other, &aliasing))
            };
            let dependency = match alternative {
                Alternative::Utf16Strings => self
                    .depends_on_encoding(engine, case, plan, replay)
                    .then_some((MissingInput::Layout("whether strings are compact"), "they are")),
                Alternative::ValueClasses(missing) => {
                    let layout = ObjectLayout { assumes_value_classes: true, ..plan.layout };
                    differs(layout, Aliasing::default()).then_some((missing, "it is not"))
                }
                Alternative::Aliased(missing, _) if index > MAX_ALIASINGS => {
                    dependencies.push((missing, "it is not, nor is any later input"));
                    break;
                }
                Alternative::Aliased(missing, aliasing) => differs(
                    ObjectLayout { merged_constant: aliasing.merged, ..plan.layout },
                    aliasing,
                )
                .then_some((missing, "it is not")),
            };
            dependencies.extend(dependency);
            if !self.context.options.assume && !dependencies.is_empty() {
                break;
            }
        }
        dependencies
    }

    /// `None` if the run does not complete with the methods that are loaded.
    fn run_alternative(
        &self,
        engine: &mut dyn Engine,
        case: &Case,
        plan: &Plan,
        layout: ObjectLayout,
        aliasing: Aliasing,
    ) -> Option<Replay> {
        let plan = Plan { layout, ..plan.clone() };
        self.run_once(engine, case, &plan, aliasing).ok().map(|attempt| attempt.replay)
    }

    /// Without compact strings, `coder()` is a constant, so code that reads the field shows that they
    /// are on. Only `String`'s constructors and `repeat` read it in either case.
    fn depends_on_encoding(
        &self,
        engine: &mut dyn Engine,
        case: &Case,
        plan: &Plan,
        replay: &Replay,
    ) -> bool {
        let process_index = self.get_method().header.run;
        let mut headers = self.context.dump.headers().iter();
        if headers.any(|it| it.run == process_index && LATIN1_METHODS.contains(&it.name.as_str())) {
            return false;
        }
        let layout = ObjectLayout { strings: StringEncoding::WatchedCoder, ..plan.layout };
        let watched = Plan { layout, ..plan.clone() };
        let end = self.prepare(engine, case, &watched).and_then(|mut call| call.run(None));
        let reads_coder = matches!(end, Err(Interruption::Stop(StopReason::Interrupted)));
        let copies_coder = plan.program.methods.iter().any(|decoded| {
            let inlined = decoded.method.pc_descs.iter().flat_map(|it| &it.scope.frames);
            let mut names =
                inlined.map(|frame| &*frame.method).chain([&*decoded.method.header.name]);
            names
                .any(|name| matches!(name, "java.lang.String::<init>" | "java.lang.String::repeat"))
        });
        if reads_coder && !copies_coder {
            return false;
        }
        let layout = ObjectLayout { strings: StringEncoding::Utf16, ..plan.layout };
        match self.run_alternative(engine, case, plan, layout, Aliasing::default()) {
            Some(other @ Replay { outcome: Outcome::Returned(_) | Outcome::Threw(_), .. }) => {
                !has_same_effects(replay, &other, &Aliasing::default())
            }
            // Code that rejects UTF-16 after reading `coder` was compiled for Latin-1.
            other => !reads_coder && other.is_none_or(|other| other.outcome != replay.outcome),
        }
    }
}

fn has_same_effects(first: &Replay, second: &Replay, aliasing: &Aliasing) -> bool {
    let is_same = |first, second| is_same_value(first, second, aliasing);
    let has_same_outcome = match (&first.outcome, &second.outcome) {
        (Outcome::Returned(first), Outcome::Returned(second)) => is_same(first, second),
        (Outcome::Deoptimized { .. }, Outcome::Deoptimized { .. }) => {
            return first.position == second.position;
        }
        _ if aliasing.is_active()
            && (leaves_equality_test(first) || leaves_equality_test(second)) =>
        {
            return true;
        }
        (first, second) => first == second,
    };
    // Writes to a constant, such as a string's hash, are listed under its address.
    let mut statics =
        first.statics.keys().chain(second.statics.keys()).filter(|it| !it.starts_with("0x"));
    has_same_outcome
        && first.args.iter().zip(&second.args).all(|(first, second)| is_same(first, second))
        && statics.all(|class| {
            first
                .statics
                .get(class)
                .zip(second.statics.get(class))
                .is_some_and(|(first, second)| is_same(first, second))
        })
}

/// Whether `replay` deoptimized in the class library, which tests identity only as a shortcut to `equals`.
fn leaves_equality_test(replay: &Replay) -> bool {
    let method =
        replay.position.as_ref().and_then(|position| position.scope.first()).map(|it| &it.method);
    matches!(replay.outcome, Outcome::Deoptimized { .. })
        && method.is_some_and(|it| it.starts_with("java.") && !it.contains("IdentityHashMap"))
}

/// Equality, except that an aliased constant may be known in more or less detail than the input.
fn is_same_value(first: &Value, second: &Value, aliasing: &Aliasing) -> bool {
    let is_aliased =
        |value: &Value| value["@constant"].as_str().is_some_and(|it| aliasing.has_target(it));
    match (first, second) {
        _ if is_aliased(first) || is_aliased(second) => !first.is_null() && !second.is_null(),
        (Value::Array(first), Value::Array(second)) => {
            first.len() == second.len()
                && first
                    .iter()
                    .zip(second)
                    .all(|(first, second)| is_same_value(first, second, aliasing))
        }
        (Value::Object(first), Value::Object(second)) if aliasing.is_active() => {
            first.iter().all(|(key, value)| {
                second.get(key).is_none_or(|other| is_same_value(value, other, aliasing))
            })
        }
        _ => first == second,
    }
}
