//! The binary format of the database's blob columns.
//!
//! A record is a 2-byte header (the format version, then 1 if the body is compressed with zstd) and a MessagePack body.
//! A struct is a map from integer keys to its fields, and an enum is an integer tag. `schema` assigns every key and
//! tag, so the bytes do not depend on a Rust name or on the public JSON.
//!
//! Never change or reuse a key or a tag. A new optional field or variant takes a new number. Any other change needs
//! a new [`FORMAT_VERSION`] and a migration.

mod checkpoint;
mod codec;
mod macros;
mod schema;
pub mod v1;

use std::borrow::Cow;
use std::cell::RefCell;
use std::io::{Cursor, Read};

use zstd::bulk::Compressor;
use zstd::zstd_safe::{self, DCtx, ResetDirective};

pub use codec::{Decode, DecodeError, Encode};

pub const FORMAT_VERSION: u8 = 2;
const HEADER_LENGTH: usize = 2;
/// Compression saves almost nothing on a shorter body.
const MIN_COMPRESSED_LENGTH: usize = 256;
/// A record of format 1 has no header, and starts with the magic number of a zstd frame.
const FORMAT_1_PREFIX: [u8; 2] = [0x28, 0xb5];

// Creating a zstd context costs more than compressing most records.
thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::new({
        let mut compressor = Compressor::new(1).expect("1 is a valid level");
        compressor.include_checksum(true).expect("zstd supports checksums");
        compressor
    });
    static DECOMPRESSOR: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

pub fn encode<T: Encode + ?Sized>(value: &T) -> Vec<u8> {
    let mut record = Vec::with_capacity(MIN_COMPRESSED_LENGTH);
    record.extend([FORMAT_VERSION, 0]);
    value.encode(&mut record);
    let body = &record[HEADER_LENGTH..];
    if body.len() < MIN_COMPRESSED_LENGTH {
        return record;
    }
    let mut compressed = Vec::with_capacity(HEADER_LENGTH + zstd_safe::compress_bound(body.len()));
    compressed.extend([FORMAT_VERSION, 1]);
    let mut cursor = Cursor::new(&mut compressed);
    cursor.set_position(HEADER_LENGTH as u64);
    COMPRESSOR
        .with_borrow_mut(|compressor| compressor.compress_to_buffer(body, &mut cursor))
        .expect("the buffer has zstd's maximum output length");
    compressed.shrink_to_fit();
    compressed
}

/// Fails on an unknown key or tag, a missing required field, a wrong checksum and trailing bytes.
pub fn decode<T: Decode>(record: &[u8]) -> Result<T, DecodeError> {
    codec::decode_body(&read_body(record)?)
}

/// Checks the header of `record`, and returns its uncompressed MessagePack.
pub fn read_body(record: &[u8]) -> Result<Cow<'_, [u8]>, DecodeError> {
    match record {
        [FORMAT_VERSION, 0, body @ ..] => Ok(Cow::Borrowed(body)),
        [FORMAT_VERSION, 1, frame @ ..] => decompress(frame).map(Cow::Owned),
        _ if record.starts_with(&FORMAT_1_PREFIX) => Err(DecodeError::NotMigrated),
        [version, ..] if *version > FORMAT_VERSION => Err(DecodeError::NewerVersion(*version)),
        _ => Err(DecodeError::Expected("a record header")),
    }
}

fn decompress(frame: &[u8]) -> Result<Vec<u8>, DecodeError> {
    DECOMPRESSOR.with_borrow_mut(|context| {
        // An earlier error leaves the context in the middle of a frame.
        context.reset(ResetDirective::SessionOnly).expect("a session can always be reset");
        let mut body = Vec::with_capacity(4 * frame.len());
        let result = zstd::Decoder::with_context(frame, context).read_to_end(&mut body);
        result.map(|_| body).map_err(|error| DecodeError::Decompression(error.to_string()))
    })
}
