//! Parses the `# parm` lists that follow the labels of entry points.

use super::{nmethod_header, values};
use crate::model::{Address, JavaType, Location};

/// The arguments of one entry point.
#[derive(Default)]
pub struct Signature {
    /// The entry point. Zero until a line of code follows the list.
    pub address: Address,
    /// The type of each argument. `None` is a malformed line.
    pub parameters: Vec<Option<JavaType>>,
    /// The number that the next `# parm` line must have.
    next_number: usize,
}

/// Whether `text`, a line of the `# {method}` block, is complete and has nothing else in it.
pub fn is_well_formed(text: &str) -> bool {
    let text = text[1..].trim_ascii_start();
    if text.starts_with("{method}") {
        // The index finds this line only with its space.
        return text.starts_with("{method} ") && values::parse_method(text).is_some();
    }
    let Some((location, description)) = text.split_once(':').and_then(|it| it.1.split_once("= "))
    else {
        return nmethod_header::parse_frame_size(text).is_some();
    };
    let has_key = text.starts_with("this:") || text.starts_with("parm");
    let location = location.trim_ascii().to_ascii_lowercase();
    let is_register = |name: &str| name.parse::<Location>().is_ok();
    let is_location = location.starts_with("[sp+0x") || location.split(':').all(is_register);
    has_key
        && is_location
        && parse_type(text).is_some()
        && description.matches('\'').count() % 2 == 0
}

/// Whether `text` ends with a pair of AArch64's registers, which leaves no room for the type.
pub fn is_wrapped(text: &str) -> bool {
    text.rsplit_once(' ').is_some_and(|(_, last)| last.starts_with("c_rarg") && last.contains(':'))
}

impl Signature {
    /// Adds a line such as `# parm1:    rdx       = boolean (null marker)`.
    pub fn add_line(&mut self, text: &str) {
        let Some((key, description)) = text.split_once(':') else { return };
        let is_in_sequence = match key.strip_prefix("# parm") {
            Some(number) => {
                self.next_number += 1;
                number.parse() == Ok(self.next_number - 1)
            }
            None => self.parameters.is_empty(),
        };
        self.parameters.push(parse_type(description).filter(|_| is_in_sequence));
    }
}

/// A reference is printed with a quoted name, which for a field of a value object is not its class.
fn parse_type(description: &str) -> Option<JavaType> {
    let name = description.split_once("= ")?.1.split(' ').next()?;
    if name == "object" || name == "array" || name.starts_with('\'') {
        return Some(JavaType::object("java.lang.Object"));
    }
    JavaType::from_source(name).filter(|parameter| !parameter.is_reference())
}
