//! Parses YAML in time and memory that are in proportion to its text.

use std::cell::Cell;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

/// The most `[` and `{` in one text. The parser's time for each word grows with their nesting.
const MAX_BRACKETS: usize = 200;
/// How many times larger than its text a value may be, once its aliases are expanded.
const MAX_GROWTH: usize = 16;

/// Returns `None` if the text is not YAML, or is past a limit.
pub(super) fn parse(text: &str) -> Option<Value> {
    if text.matches(['[', '{']).count() > MAX_BRACKETS {
        return None;
    }
    // Each alias becomes a copy, so a few lines can stand for gigabytes.
    if text.contains('&') && text.contains('*') {
        let bytes_left = Cell::new(text.len() * MAX_GROWTH);
        let yaml = yaml_serde::Deserializer::from_str(text);
        Measure(&bytes_left).deserialize(yaml).ok()?;
    }
    yaml_serde::from_str(text).ok()
}

/// Goes through a value without keeping it, and fails once it has seen more bytes than are left.
#[derive(Clone, Copy)]
struct Measure<'a>(&'a Cell<usize>);

impl Measure<'_> {
    fn count<E: Error>(self, bytes: usize) -> Result<(), E> {
        let left = self.0.get().checked_sub(bytes);
        self.0.set(left.ok_or_else(|| E::custom("too large"))?);
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Measure<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        self.count::<D::Error>(1)?;
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Measure<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a plain value")
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_none<E: Error>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E: Error>(self, _: bool) -> Result<(), E> {
        Ok(())
    }

    fn visit_i64<E: Error>(self, _: i64) -> Result<(), E> {
        Ok(())
    }

    fn visit_u64<E: Error>(self, _: u64) -> Result<(), E> {
        Ok(())
    }

    fn visit_f64<E: Error>(self, _: f64) -> Result<(), E> {
        Ok(())
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        self.count(text.len())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        while entries.next_entry_seed(self, self)?.is_some() {}
        Ok(())
    }
}
