//! Macros that implement `Encode` and `Decode` from a list of keys.
//!
//! They name every field and variant, so one that is added to a type and not to its list is a compile error.

use std::fmt::Display;

use super::DecodeError;

/// Stores a struct as a map: `record!(Span { 1 => start } optional { 2 => end })`.
///
/// An optional field is omitted when it equals its type's default. A missing required field is an error.
macro_rules! record {
    ($type:ident { $($key:literal => $field:ident),* $(,)? }) => {
        record!($type { $($key => $field),* } optional {});
    };
    ($type:ident { $($key:literal => $field:ident),* $(,)? }
        optional { $($optional_key:literal => $optional:ident),* $(,)? }) => {
        impl Encode for $type {
            fn encode(&self, output: &mut Vec<u8>) {
                let Self { $($field,)* $($optional,)* } = self;
                $(let $optional = (!macros::is_default($optional)).then_some($optional);)*
                let required_keys: &[u8] = &[$($key),*];
                codec::write_map_length(output, required_keys.len() $(+ usize::from($optional.is_some()))*);
                $(u8::encode(&$key, output); $field.encode(output);)*
                $(if let Some(value) = $optional {
                    u8::encode(&$optional_key, output);
                    value.encode(output);
                })*
            }
        }
        macros::decode_struct!(V2, $type { $($key => $field),* } optional { $($optional_key => $optional),* });
    };
}

/// Implements `Decode<$format>` for a struct. A final `=> EXPRESSION` builds it from variables named as the fields.
macro_rules! decode_struct {
    ($format:ident, $type:ident { $($key:literal => $field:ident),* $(,)? }
        $(optional { $($optional_key:literal => $optional:ident),* $(,)? })?) => {
        macros::decode_struct!($format, $type { $($key => $field),* }
            optional { $($($optional_key => $optional),*)? } => Self { $($field,)* $($($optional,)*)? });
    };
    ($format:ident, $type:ident { $($key:literal => $field:ident),* $(,)? }
        optional { $($optional_key:literal => $optional:ident),* $(,)? } => $build:expr) => {
        impl Decode<$format> for $type {
            #[deny(unreachable_patterns, reason = "a key is used twice")]
            fn decode(input: &mut &[u8]) -> Result<Self, DecodeError> {
                let name = stringify!($type);
                $(let mut $field = None;)*
                $(let mut $optional = None;)*
                for _ in 0..codec::read_map_length(input)? {
                    let key = $format::read_key(input)?;
                    let result = match key {
                        $($key => Decode::<$format>::decode(input).map(|value| $field = Some(value)),)*
                        $($optional_key => Decode::<$format>::decode(input).map(|value| $optional = Some(value)),)*
                        _ => return Err(macros::describe_error(&"unknown field", &key, name)),
                    };
                    result.map_err(|error| macros::describe_error(&format_args!("{error}, at field"), &key, name))?;
                }
                $(let $field = $field.ok_or_else(|| macros::describe_error(&"missing field", &$key, name))?;)*
                $(let $optional = $optional.unwrap_or_default();)*
                Ok($build)
            }
        }
    };
}

/// Stores an enum as a tag and the variant's fields: `record_enum!(Shape { 1 => Point, 2 => Line(from, to) })`.
macro_rules! record_enum {
    ($type:ident { $($tag:literal => $variant:ident $(($($field:ident),+))?),+ $(,)? }) => {
        impl Encode for $type {
            fn encode(&self, output: &mut Vec<u8>) {
                match self {
                    $(Self::$variant $(($($field),+))? => {
                        $(codec::write_array_length(output, 1 + [$(stringify!($field)),+].len());)?
                        u8::encode(&$tag, output);
                        $($($field.encode(output);)+)?
                    })+
                }
            }
        }
        macros::decode_enum!(V2, $type { $($tag => $variant $(($($field),+))?),+ });
    };
}

/// Implements `Decode<$format>` for an enum.
macro_rules! decode_enum {
    ($format:ident, $type:ident { $($tag:literal => $variant:ident $(($($field:ident),+))?),+ $(,)? }) => {
        impl Decode<$format> for $type {
            #[deny(unreachable_patterns, reason = "a tag is used twice")]
            fn decode(input: &mut &[u8]) -> Result<Self, DecodeError> {
                let (tag, field_count) = $format::read_variant(input)?;
                match tag {
                    $($tag => {
                        let fields: &[&str] = &[$($(stringify!($field)),+)?];
                        if field_count != fields.len() {
                            return Err(macros::describe_error(&"wrong field count of variant", &tag, stringify!($type)));
                        }
                        $($(let $field = Decode::<$format>::decode(input)?;)+)?
                        Ok(Self::$variant $(($($field),+))?)
                    })+
                    _ => Err(macros::describe_error(&"unknown variant", &tag, stringify!($type))),
                }
            }
        }
    };
}

/// Stores a type as another one: `record_as!(Id as u64, |id| id.0, Id)`.
macro_rules! record_as {
    ($type:ty as $stored:ty, $to_stored:expr, $from_stored:expr) => {
        impl Encode for $type {
            fn encode(&self, output: &mut Vec<u8>) {
                let to_stored: fn(&Self) -> $stored = $to_stored;
                to_stored(self).encode(output);
            }
        }
        impl Decode for $type {
            fn decode(input: &mut &[u8]) -> Result<Self, DecodeError> {
                <$stored as Decode>::decode(input).map($from_stored)
            }
        }
    };
}

pub(super) use {decode_enum, decode_struct, record, record_as, record_enum};

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[cold]
pub(super) fn describe_error(problem: &dyn Display, key: &dyn Display, type_name: &str) -> DecodeError {
    DecodeError::Schema(format!("{problem} {key} in {type_name}"))
}
