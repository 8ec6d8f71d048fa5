//! A cursor over the outer objects and arrays of JSON text. It tracks byte offsets, and passes each value to serde.

use std::ops::Range;

use compact_str::CompactString;
use serde::Deserialize;

use crate::ReadError;

pub struct Cursor<'a> {
    bytes: &'a [u8],
    pub offset: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8], offset: usize) -> Self {
        Self { bytes, offset }
    }

    /// Skips whitespace, and returns the next byte without consuming it.
    pub fn peek(&mut self) -> Option<u8> {
        while let Some(b' ' | b'\n' | b'\r' | b'\t') = self.bytes.get(self.offset) {
            self.offset += 1;
        }
        self.bytes.get(self.offset).copied()
    }

    fn consume(&mut self, expected: u8) -> bool {
        let found = self.peek() == Some(expected);
        self.offset += usize::from(found);
        found
    }

    fn expect(&mut self, expected: u8) -> Result<(), ReadError> {
        if self.consume(expected) { Ok(()) } else { Err(self.create_syntax_error()) }
    }

    pub fn create_syntax_error(&self) -> ReadError {
        if self.offset >= self.bytes.len() {
            return ReadError::Truncated;
        }
        ReadError::Malformed(format!("the state is not well-formed at byte {}", self.offset))
    }

    pub fn read_value<T: Deserialize<'a>>(&mut self) -> Result<T, ReadError> {
        let mut values = serde_json::Deserializer::from_slice(&self.bytes[self.offset..]).into_iter();
        match values.next().ok_or(ReadError::Truncated)?.map_err(ReadError::from) {
            Ok(value) => {
                self.offset += values.byte_offset();
                Ok(value)
            }
            // Serde's line numbers are relative to the cursor, so the byte offset is reported instead.
            Err(ReadError::Malformed(_)) => Err(self.create_syntax_error()),
            Err(error) => Err(error),
        }
    }

    /// If `previous` comes next, skips it and returns its range. It must be a whole object or array, so that it cannot
    /// be a prefix of a longer value.
    pub fn skip_if_equal(&mut self, previous: &[u8]) -> Option<Range<usize>> {
        self.peek()?;
        let span = self.offset..self.offset + previous.len();
        (self.bytes.get(span.clone())? == previous).then(|| {
            self.offset = span.end;
            span
        })
    }

    /// Calls `visit` with the cursor on each item of an array. `null` counts as an empty array.
    pub fn for_each_item(&mut self, visit: impl FnMut(&mut Self) -> Result<(), ReadError>) -> Result<(), ReadError> {
        if self.peek() == Some(b'n') { self.read_value() } else { self.for_each_element(b'[', b']', visit) }
    }

    /// Calls `visit` with the name of each field of an object, and the cursor on its value.
    pub fn for_each_field(
        &mut self,
        mut visit: impl FnMut(&mut Self, &str) -> Result<(), ReadError>,
    ) -> Result<(), ReadError> {
        self.for_each_element(b'{', b'}', |cursor| {
            let name: CompactString = cursor.read_value()?;
            cursor.expect(b':')?;
            cursor.peek();
            visit(cursor, &name)
        })
    }

    fn for_each_element(
        &mut self,
        open: u8,
        close: u8,
        mut visit: impl FnMut(&mut Self) -> Result<(), ReadError>,
    ) -> Result<(), ReadError> {
        self.expect(open)?;
        if self.consume(close) {
            return Ok(());
        }
        loop {
            self.peek();
            visit(self)?;
            if !self.consume(b',') {
                return self.expect(close);
            }
        }
    }
}
