//! Limits on input, set above the sizes that real states and plans reach.

/// The largest object that is read, as stored and after decompression.
pub const MAX_OBJECT_BYTES: u64 = 1 << 30;

/// The deepest nesting of a value in any format.
pub const MAX_DEPTH: usize = 128;
