//! Takes compressed bytes and returns the decompressed ones, within limits that stop a decompression bomb.

use std::io::{self, Read};

use flate2::bufread::MultiGzDecoder;

use crate::ReadError;
use crate::limits::MAX_OBJECT_BYTES;

/// The compression ratio is not checked for output up to this size.
const UNCHECKED_BYTES: u64 = 16 << 20;

/// States and plans compress by 10 to 100 times, and a repeated byte by 1,000 times.
const MAX_RATIO: u64 = 500;

pub fn is_gzip(bytes: &[u8]) -> bool {
    bytes.starts_with(&[0x1f, 0x8b])
}

/// Fails if decompressing `compressed_size` bytes to `size` bytes exceeds a limit. Call it before allocating.
pub fn check_size(compressed_size: usize, size: u64) -> Result<(), ReadError> {
    if size > MAX_OBJECT_BYTES {
        Err(ReadError::TooLarge)
    } else if size > UNCHECKED_BYTES && size / MAX_RATIO > compressed_size as u64 {
        Err(ReadError::malformed(format_args!(
            "the file decompresses from {compressed_size} to {size} bytes, more than the limit of {MAX_RATIO} times its size"
        )))
    } else {
        Ok(())
    }
}

pub fn gunzip(compressed: &[u8]) -> Result<Vec<u8>, ReadError> {
    let (mut decoder, mut bytes) = (MultiGzDecoder::new(compressed), Vec::new());
    let mut size = decoder.by_ref().take(UNCHECKED_BYTES).read_to_end(&mut bytes).map_err(convert_io_error)? as u64;
    if size < UNCHECKED_BYTES {
        return Ok(bytes);
    }
    // The size in a gzip trailer is unreliable, so the rest is measured before memory is allocated for it.
    while let more @ 1.. = io::copy(&mut decoder.by_ref().take(1 << 20), &mut io::sink()).map_err(convert_io_error)? {
        size += more;
        check_size(compressed.len() - decoder.get_ref().len(), size)?;
    }
    bytes.clear();
    bytes.reserve_exact(size as usize);
    MultiGzDecoder::new(compressed).read_to_end(&mut bytes).map_err(convert_io_error)?;
    Ok(bytes)
}

/// Decompresses up to `length` bytes from `start`, the first bytes of a gzip file.
pub fn gunzip_prefix(start: &[u8], length: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    // Truncated input is expected here. `bytes` keeps the output from before the error.
    let _ = MultiGzDecoder::new(start).take(length as u64).read_to_end(&mut bytes);
    bytes
}

pub fn convert_io_error(error: io::Error) -> ReadError {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => ReadError::Truncated,
        _ => ReadError::malformed("the compressed data is corrupt"),
    }
}
