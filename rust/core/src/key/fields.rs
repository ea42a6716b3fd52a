//! Reads a key's flat table field by field. Messages name fields and never show values, since a
//! value may be a misplaced secret.

use std::ops::RangeInclusive;

use toml::{Table, Value};

use crate::{Error, Result};

/// A type that a field can hold.
pub(super) trait FieldType: Sized + Clone + Into<Value> {
    const KIND: &str;
    fn read(value: Value) -> Option<Self>;
}

macro_rules! field_types {
    ($($type:ty: $kind:literal),*) => {$(
        impl FieldType for $type {
            const KIND: &str = $kind;
            fn read(value: Value) -> Option<Self> {
                value.try_into().ok()
            }
        }
    )*};
}
field_types!(
    String: "text in quotes",
    bool: "true or false",
    f64: "a number",
    u32: "a whole number, not negative",
    Vec<u32>: "a list of token ids",
    Vec<String>: "a list of whole numbers"
);

pub(super) fn invalid(name: &str, requirement: impl std::fmt::Display) -> Error {
    Error::Key(format!("`{name}` must be {requirement}"))
}

pub(super) struct Fields {
    unread: Table,
    /// What was read, with the defaults filled in: a saved key then outlives any change of them.
    resolved: Table,
    known: Vec<&'static str>,
}

impl Fields {
    pub(super) fn new(unread: Table) -> Self {
        Self {
            unread,
            resolved: Table::new(),
            known: Vec::new(),
        }
    }

    pub(super) fn optional<T: FieldType>(&mut self, name: &'static str) -> Result<Option<T>> {
        if !self.known.contains(&name) {
            self.known.push(name);
        }
        let Some(value) = self
            .unread
            .remove(name)
            .or_else(|| self.resolved.get(name).cloned())
        else {
            return Ok(None);
        };
        let value = T::read(value).ok_or_else(|| invalid(name, T::KIND))?;
        self.resolved.insert(name.into(), value.clone().into());
        Ok(Some(value))
    }

    pub(super) fn or<T: FieldType>(&mut self, name: &'static str, default: T) -> Result<T> {
        let value = self.optional(name)?.unwrap_or(default);
        self.resolved.insert(name.into(), value.clone().into());
        Ok(value)
    }

    /// Reads a field that can only have `value`.
    pub(super) fn fixed<T: FieldType + PartialEq>(
        &mut self,
        name: &'static str,
        value: T,
        requirement: &str,
    ) -> Result<()> {
        match self.or(name, value.clone())? == value {
            true => Ok(()),
            false => Err(invalid(name, requirement)),
        }
    }

    pub(super) fn required<T: FieldType>(&mut self, name: &'static str, cure: &str) -> Result<T> {
        self.optional(name)?
            .ok_or_else(|| Error::Key(format!("`{name}` is missing: {cure}")))
    }

    /// Records the usual spelling of a field that was read.
    pub(super) fn restate(&mut self, name: &str, value: String) {
        self.resolved.insert(name.into(), value.into());
    }

    /// The resolved table, unless a field was left unread.
    pub(super) fn finish(self) -> Result<Table> {
        let Some(name) = self.unread.keys().next() else {
            return Ok(self.resolved);
        };
        let is_word = name.len() < 32 && !name.contains(|c: char| c.is_ascii_digit());
        Err(Error::Key(format!(
            "unknown field{}; the fields of such a key are {}",
            if is_word {
                format!(" `{name}`")
            } else {
                String::new()
            },
            self.known.join(", ")
        )))
    }
}

pub(super) fn within(name: &str, value: u32, range: RangeInclusive<u32>) -> Result<u32> {
    match range.contains(&value) {
        true => Ok(value),
        false => Err(invalid(
            name,
            format_args!("from {} to {}", range.start(), range.end()),
        )),
    }
}
