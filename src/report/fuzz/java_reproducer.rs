//! Writes a stand-alone Java program that shows a finding on a real JVM.

use super::java_input::{format_input, format_string};
use crate::fuzz::{Finding, Input};
use crate::model::{Compiler, Header};
use crate::output_file::FileFormat;
use crate::report::listing::AnnotatedListing;

/// The members that every reproducer has.
const SUPPORT_SOURCE: &str = include_str!("support.java.txt");

/// The source of the class `class_name`, or why reflection cannot call the method with the input.
pub fn format_java_reproducer(
    class_name: &str,
    finding: &Finding,
    listing: &AnnotatedListing,
) -> Result<String, String> {
    let header = &listing.method.header;
    if header.holder().contains('/') || header.bare_name().starts_with('<') {
        return Err("the method is an initializer, or its class is hidden".to_owned());
    }
    if header.osr_bci.is_some() {
        return Err("Java source cannot set the locals at an OSR entry".to_owned());
    }
    let (Some(descriptor), Some(parameters)) =
        (&header.descriptor, listing.method.get_parameters())
    else {
        return Err("the method's descriptor is unknown".to_owned());
    };
    let format_body = |input: &Input| {
        let statements =
            format_input(&listing.process.classes, &parameters, &input.args, &input.statics)?;
        Ok::<String, String>(statements.iter().map(|line| format!("        {line}\n")).collect())
    };
    let format_method = |name: &str, body: &str| {
        format!("    static Object[] {name}() throws Exception {{\n{body}    }}\n\n")
    };
    let failing_method = format_method("buildFailingInput", &format_body(&finding.input)?);
    let warmup_bodies = finding.warmup_inputs.iter().filter_map(|input| format_body(input).ok());
    let (mut warmup_methods, mut warmup_calls) = (String::new(), String::new());
    for (index, body) in warmup_bodies.enumerate() {
        warmup_methods += &format_method(&format!("buildWarmupInput{index}"), &body);
        warmup_calls += &format!("        call(buildWarmupInput{index}());\n");
    }
    if warmup_calls.is_empty() {
        warmup_calls += "        call(buildFailingInput());\n";
    }
    let [holder, name, descriptor] =
        [header.holder(), header.bare_name(), &descriptor.to_string()].map(format_string);
    let (signature, kind, flags) =
        (FileFormat::REPRODUCER_SIGNATURE, finding.kind, format_flags(header));
    Ok(format!(
        "// {signature}
//
// It calls the method interpreted and then compiled, and exits 1 if the outcomes differ. The finding is
// `{kind}`. Run it on the same JDK, with the options and the class path of the captured JVM:
//
//     java {flags} -cp CLASS_PATH {class_name}.java [MAIN_CLASS [ARGUMENT...]]
//
// MAIN_CLASS replaces the warm-up below, and gives the compiler the original profile. A method or an
// object of the JDK needs --add-opens for its package.

import java.lang.invoke.MethodType;
import java.lang.reflect.*;
import java.net.*;
import java.util.*;

public class {class_name} {{
    static final String HOLDER = {holder}, NAME = {name}, DESCRIPTOR = {descriptor};

{failing_method}{warmup_methods}    static void callWithWarmupInputs() throws Exception {{
{warmup_calls}    }}

{SUPPORT_SOURCE}}}
"
    ))
}

/// The JVM options under which the same compiler compiles the method by itself.
fn format_flags(header: &Header) -> String {
    // Other characters could end the comment or the shell word. A pattern matches them.
    let is_plain =
        |character: char| character.is_ascii_alphanumeric() || "_.:$".contains(character);
    let pattern = if header.name.chars().all(is_plain) { &header.name } else { "*::*" };
    let tier = header.tier.filter(|_| header.compiler == Compiler::C1);
    let tier_flag = tier.map_or_default(|tier| format!(" -XX:TieredStopAtLevel={tier}"));
    format!("-Xbatch '-XX:CompileCommand=dontinline,{pattern}'{tier_flag}")
}
