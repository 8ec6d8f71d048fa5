//! The encoding and decoding traits, and their implementations for scalars and collections.

use std::collections::BTreeMap;
use std::sync::Arc;

use compact_str::CompactString;
use jiff::Timestamp;
use rmp::{Marker, decode, encode};
use serde::Deserialize;
use serde::de::value::{self, StrDeserializer};
use tfchurn_formats::Address;

use super::FORMAT_VERSION;

/// Why a record cannot be decoded. No variant holds a stored value.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("format version {0} is newer than the supported {FORMAT_VERSION}; upgrade tfchurn")]
    NewerVersion(u8),
    #[error("format version 1 was not migrated to {FORMAT_VERSION}")]
    NotMigrated,
    #[error("cannot decompress the record: {0}")]
    Decompression(String),
    #[error("expected {0}")]
    Expected(&'static str),
    /// An unknown, missing or invalid field or variant, with the name of its type.
    #[error("{0}")]
    Schema(String),
}

/// A type that can be written in the current format. `record!` and `record_enum!` implement it.
pub trait Encode {
    fn encode(&self, output: &mut Vec<u8>);
}

/// A type that can be read from the format `F`.
pub trait Decode<F = V2>: Sized {
    /// Reads one value from the start of `input`, and advances `input` past it.
    fn decode(input: &mut &[u8]) -> Result<Self, DecodeError>;
}

/// The current format, in which fields and variants have integer keys.
pub struct V2;

impl V2 {
    pub(super) fn read_key(input: &mut &[u8]) -> Result<u8, DecodeError> {
        decode::read_int(input).or(Err(DecodeError::Expected("an integer key")))
    }

    /// Returns a variant's tag and its field count. A variant with fields is an array that starts with the tag.
    pub(super) fn read_variant(input: &mut &[u8]) -> Result<(u8, usize), DecodeError> {
        let has_fields = matches!(peek_marker(input), Some(Marker::FixArray(1..)));
        let field_count = if has_fields { read_array_length(input)? - 1 } else { 0 };
        Ok((Self::read_key(input)?, field_count))
    }
}

pub(super) fn decode_body<F, T: Decode<F>>(mut body: &[u8]) -> Result<T, DecodeError> {
    let value = T::decode(&mut body)?;
    body.is_empty().then_some(value).ok_or(DecodeError::Expected("the end of the record"))
}

pub(super) fn peek_marker(input: &[u8]) -> Option<Marker> {
    input.first().copied().map(Marker::from_u8)
}

pub(super) fn read_str<'a>(input: &mut &'a [u8]) -> Result<&'a str, DecodeError> {
    let length = decode::read_str_len(input).ok();
    let bytes = length.and_then(|length| input.split_off(..length as usize));
    bytes.and_then(|bytes| str::from_utf8(bytes).ok()).ok_or(DecodeError::Expected("a string"))
}

pub(super) fn read_map_length(input: &mut &[u8]) -> Result<u32, DecodeError> {
    decode::read_map_len(input).or(Err(DecodeError::Expected("a map")))
}

fn read_array_length(input: &mut &[u8]) -> Result<usize, DecodeError> {
    // Each item takes at least one byte, so a corrupt length cannot exceed the input.
    let length = decode::read_array_len(input).ok().map(|length| length as usize);
    length.filter(|length| *length <= input.len()).ok_or(DecodeError::Expected("an array"))
}

const INFALLIBLE: &str = "writing to a Vec cannot fail";

pub(super) fn write_map_length(output: &mut Vec<u8>, length: usize) {
    encode::write_map_len(output, length as u32).expect(INFALLIBLE);
}

pub(super) fn write_array_length(output: &mut Vec<u8>, length: usize) {
    encode::write_array_len(output, length as u32).expect(INFALLIBLE);
}

/// Implements both traits from two expressions, for a type that every format stores in the same way.
macro_rules! scalar {
    ($type:ty, |$value:ident, $output:ident| $write:expr, |$input:ident| $read:expr) => {
        impl Encode for $type {
            fn encode(&self, $output: &mut Vec<u8>) {
                let $value = self;
                $write.expect(INFALLIBLE);
            }
        }
        impl<F> Decode<F> for $type {
            fn decode($input: &mut &[u8]) -> Result<Self, DecodeError> {
                $read.or(Err(DecodeError::Expected(stringify!($type))))
            }
        }
    };
    (unsigned: $($type:ty),+) => {
        $(scalar!($type, |value, output| encode::write_uint(output, *value as u64), |input| decode::read_int(input));)+
    };
    (text: $($type:ty),+) => {
        $(scalar!($type, |text, output| encode::write_str(output, text), |input| read_str(input).map(Self::from));)+
    };
}

scalar!(unsigned: u8, u32, u64, usize);
scalar!(text: String, Arc<str>, CompactString);
scalar!(i64, |value, output| encode::write_sint(output, *value), |input| decode::read_int(input));
scalar!(bool, |value, output| encode::write_bool(output, *value), |input| decode::read_bool(input));
scalar!(Address, |address, output| encode::write_str(output, address.as_str()), |input| {
    Address::deserialize(StrDeserializer::<value::Error>::new(read_str(input)?))
});

impl Encode for Timestamp {
    fn encode(&self, output: &mut Vec<u8>) {
        (self.as_second(), i64::from(self.subsec_nanosecond())).encode(output);
    }
}

impl Decode for Timestamp {
    fn decode(input: &mut &[u8]) -> Result<Self, DecodeError> {
        let (seconds, nanoseconds): (i64, i64) = Decode::<V2>::decode(input)?;
        let timestamp = nanoseconds.try_into().ok().and_then(|nanoseconds| Self::new(seconds, nanoseconds).ok());
        timestamp.ok_or(DecodeError::Expected("a timestamp"))
    }
}

/// `None` is nil, so an `Option` directly inside another does not round-trip.
impl<T: Encode> Encode for Option<T> {
    fn encode(&self, output: &mut Vec<u8>) {
        match self {
            Some(value) => value.encode(output),
            None => output.push(Marker::Null.to_u8()),
        }
    }
}

impl<F, T: Decode<F>> Decode<F> for Option<T> {
    fn decode(input: &mut &[u8]) -> Result<Self, DecodeError> {
        if peek_marker(input) != Some(Marker::Null) {
            return T::decode(input).map(Some);
        }
        input.split_off_first();
        Ok(None)
    }
}

impl<T: Encode> Encode for [T] {
    fn encode(&self, output: &mut Vec<u8>) {
        write_array_length(output, self.len());
        self.iter().for_each(|item| item.encode(output));
    }
}

impl<F, T: Decode<F>> Decode<F> for Vec<T> {
    fn decode(input: &mut &[u8]) -> Result<Self, DecodeError> {
        let length = read_array_length(input)?;
        let mut items = Self::with_capacity(length);
        for _ in 0..length {
            items.push(T::decode(input)?);
        }
        Ok(items)
    }
}

impl<K: Encode, V: Encode> Encode for BTreeMap<K, V> {
    fn encode(&self, output: &mut Vec<u8>) {
        write_map_length(output, self.len());
        for (key, value) in self {
            key.encode(output);
            value.encode(output);
        }
    }
}

impl<F, K: Decode<F> + Ord, V: Decode<F>> Decode<F> for BTreeMap<K, V> {
    fn decode(input: &mut &[u8]) -> Result<Self, DecodeError> {
        (0..read_map_length(input)?).map(|_| Ok((K::decode(input)?, V::decode(input)?))).collect()
    }
}

/// Stores each type as the value that it dereferences to.
macro_rules! transparent {
    (encode: $($encoded:ty),+; decode: $($decoded:ty),+) => {
        $(impl<T: Encode> Encode for $encoded {
            fn encode(&self, output: &mut Vec<u8>) {
                (**self).encode(output);
            }
        })+
        $(impl<F, T: Decode<F>> Decode<F> for $decoded {
            fn decode(input: &mut &[u8]) -> Result<Self, DecodeError> {
                T::decode(input).map(Self::new)
            }
        })+
    };
}

transparent!(encode: &T, &[T], Vec<T>, Box<T>, Arc<T>; decode: Box<T>, Arc<T>);

macro_rules! tuple {
    ($length:literal: $($index:tt $type:ident),+) => {
        impl<$($type: Encode),+> Encode for ($($type),+) {
            fn encode(&self, output: &mut Vec<u8>) {
                write_array_length(output, $length);
                $(self.$index.encode(output);)+
            }
        }
        impl<F, $($type: Decode<F>),+> Decode<F> for ($($type),+) {
            fn decode(input: &mut &[u8]) -> Result<Self, DecodeError> {
                match read_array_length(input)? {
                    $length => Ok(($($type::decode(input)?),+)),
                    _ => Err(DecodeError::Expected(concat!("an array of length ", $length))),
                }
            }
        }
    };
}

tuple!(2: 0 A, 1 B);
tuple!(3: 0 A, 1 B, 2 C);
