//! Creates, reads and interns strings.

use super::{Machine, MissingInput, StopReason, StringEncoding, hierarchy::STRING};
use crate::engine::PAGE;
use crate::model::{Address, ConstantDetail, HeapPolicy, JavaType};

impl Machine<'_> {
    pub fn new_string(&mut self, text: &str) -> Result<Address, StopReason> {
        self.new_string_from_units(&text.encode_utf16().collect::<Vec<_>>())
    }

    fn new_string_from_units(&mut self, units: &[u16]) -> Result<Address, StopReason> {
        let (class, size) = (JavaType::object(STRING), self.model.get_string_layout()?.size);
        let string = match self.layout.strings {
            StringEncoding::WatchedCoder => self.new_guarded_instance(&class)?,
            _ => self.allocate(size)?,
        };
        self.write_header(string, &class)?;
        self.store_string_contents(string, units)?;
        Ok(string)
    }

    /// Whether the run could have seen a string that is Latin-1 only by presumption.
    pub fn depends_on_compact_strings(&self) -> bool {
        let size = self.model.get_string_layout().map_or(0, |layout| layout.size);
        self.heap.presumed_compact_strings.iter().any(|&string| {
            self.heap.open.contains(&string) || self.memory.has_read(string..string + size)
        })
    }

    /// Gives `string`, which has its header, the contents `text`.
    pub fn fill_string(&mut self, string: Address, text: &str) -> Result<(), StopReason> {
        self.store_string_contents(string, &text.encode_utf16().collect::<Vec<_>>())
    }

    fn store_string_contents(&mut self, string: Address, units: &[u16]) -> Result<(), StopReason> {
        let layout = self.model.get_string_layout()?;
        let is_compact = self.process.facts.constants.get("CompactStrings").map(|&flag| flag != 0);
        let may_be_compact = layout.coder.is_some()
            && is_compact.unwrap_or(self.layout.strings != StringEncoding::Utf16);
        let latin1: Option<Vec<u8>> =
            units.iter().map(|&unit| u8::try_from(unit).ok().filter(|_| may_be_compact)).collect();
        let is_utf16 = latin1.is_none();
        let bytes =
            latin1.unwrap_or_else(|| units.iter().flat_map(|unit| unit.to_le_bytes()).collect());
        let element = if layout.coder.is_some() { JavaType::Byte } else { JavaType::Char };
        let length = bytes.len() as u64 / self.layout.get_field_size(&element);
        let value = self.new_array(&element, u32::try_from(length).unwrap_or(u32::MAX))?;
        self.define_bytes(self.get_element_address(value, &element, 0), &bytes)?;
        if is_compact.is_none() && !is_utf16 {
            self.heap.presumed_compact_strings.push(string);
        }
        let unknown_coder =
            layout.coder.filter(|_| self.layout.strings == StringEncoding::WatchedCoder);
        let (start, end) = (self.layout.get_header_size(), layout.size.min(PAGE));
        let gap = unknown_coder.map_or(end..end, |coder| coder..coder + 1);
        for zeroed in [start..gap.start, gap.end..end] {
            self.define_bytes(
                string + zeroed.start,
                &vec![0; zeroed.end.saturating_sub(zeroed.start) as usize],
            )?;
        }
        self.store_field(string + layout.value, &element.array(), value)?;
        let coder = layout.coder.filter(|_| unknown_coder.is_none());
        coder.map_or(Ok(()), |coder| self.store(string + coder, 1, is_utf16.into()))
    }

    /// A string's UTF-16 code units.
    pub fn read_string(&mut self, string: Address) -> Result<Vec<u16>, StopReason> {
        let layout = self.model.get_string_layout()?;
        let element = if layout.coder.is_some() { JavaType::Byte } else { JavaType::Char };
        let value = self.load_field(string + layout.value, &element.clone().array())?;
        let bytes = self.read_elements(value, &element)?;
        let is_latin1 =
            layout.coder.map(|coder| self.load(string + coder, 1)).transpose()? == Some(0);
        Ok(match is_latin1 {
            true => bytes.into_iter().map(u16::from).collect(),
            false => bytes.as_chunks().0.iter().copied().map(u16::from_le_bytes).collect(),
        })
    }

    /// The interned string with these UTF-16 code units, which is created if there is none.
    pub fn intern_string(&mut self, units: &[u16]) -> Result<Address, StopReason> {
        let string = match self.find_interned_string(units) {
            Some(string) => string,
            None => self.new_string_from_units(units)?,
        };
        self.heap.interned_strings.insert(units.to_vec(), string);
        Ok(string)
    }

    /// Does what `String.intern` does.
    pub fn intern_object(&mut self, string: Address) -> Result<Address, StopReason> {
        let units = self.read_string(string)?;
        let interned = self.find_interned_string(&units).unwrap_or(string);
        self.heap.interned_strings.insert(units, interned);
        Ok(interned)
    }

    /// Makes `string`, which has the contents `text`, the interned one.
    pub fn set_interned_string(&mut self, text: &str, string: Address) {
        self.heap.interned_strings.insert(text.encode_utf16().collect(), string);
    }

    /// Whether the run has interned a string that the input does not list as interned.
    pub fn has_interned_unlisted_string(&self) -> bool {
        let listed = &self.process.java_runtime.interned_strings;
        self.heap
            .interned_strings
            .keys()
            .any(|it| !listed.contains_key(&String::from_utf16_lossy(it)))
    }

    /// Whether the run has asked for the interned string `text`.
    pub fn has_interned(&self, text: &str) -> bool {
        self.heap.interned_strings.contains_key(&text.encode_utf16().collect::<Vec<_>>())
    }

    pub fn find_interned_string(&self, units: &[u16]) -> Option<Address> {
        if let Some(&string) = self.heap.interned_strings.get(units) {
            return Some(string);
        }
        let (text, runtime) = (String::from_utf16(units).ok()?, &self.process.java_runtime);
        // The string table covers every string in memory. The literal of a discarded method may not be.
        let is_unlisted =
            |address| runtime.classes.is_empty() || self.process.find_segment(address).is_none();
        let literal = || {
            (self.constants.iter())
                .filter(|it| matches!(&it.detail, Some(ConstantDetail::Text(own)) if *own == text))
                .map(|it| it.address)
                .find(|&address| is_unlisted(address))
        };
        runtime.interned_strings.get(&text).copied().or_else(literal)
    }

    /// Stops if the JVM may have one object for these two: a string of the input that may be
    /// interned, and a string that this run has interned.
    pub fn check_distinct(&mut self, objects: [Address; 2]) -> Result<(), StopReason> {
        let runtime = &self.process.java_runtime;
        // A recorded call's state does not have the string table.
        let is_recorded = self.process.heap_policy == HeapPolicy::RecordedCall;
        let is_candidate = |object: &Address| {
            runtime.possibly_interned_strings.contains(object)
                || is_recorded && self.process.find_segment(*object).is_some()
        };
        let Some(index) = objects.iter().position(is_candidate) else { return Ok(()) };
        let (candidate, other) = (objects[index], objects[1 - index]);
        let mut interned = self.heap.interned_strings.iter();
        let Some(units) = interned.find(|row| *row.1 == other).map(|row| row.0.clone()) else {
            return Ok(());
        };
        let text = String::from_utf16_lossy(&units);
        if runtime.interned_strings.contains_key(&text)
            || self.read_class(candidate).is_ok_and(|class| class != JavaType::object(STRING))
            || self.with_strict_mode(|it| it.read_string(candidate)).is_ok_and(|it| it != units)
        {
            return Ok(());
        }
        let subject =
            format!("to know whether the string at {candidate:#x} is the literal {text:?}");
        let help = "capture again with --heap and no other limit".to_owned();
        self.assume(MissingInput::Described { subject, help }, "false")
    }
}
