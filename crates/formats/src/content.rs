//! Content detection. Takes the bytes of an object, compressed or not, and returns whether it is a state, a lock or a
//! plan. Object names are not used.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};
use memchr::{memchr, memmem};

pub use crate::decompress::is_gzip;
use crate::json_scan::{self, JsonKind};
use crate::{ReadError, decompress, plan};

/// The number of leading bytes that [`may_be_relevant`] needs.
pub const SNIFF_BYTES: usize = 64 << 10;

/// A `.gz` file that was uploaded with `Content-Encoding: gzip` is compressed twice.
const MAX_GZIP_LAYERS: usize = 2;

/// The type of an object.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ContentType {
    State,
    Lock,
    /// A plan or an apply log in any format, even one that cannot be decoded.
    Plan,
    Unrelated,
}

/// Returns false if `start`, the first bytes of an object, gzipped or not, shows that it is not a state, lock, plan or
/// log.
pub fn may_be_relevant(start: &[u8]) -> bool {
    let mut start = Cow::Borrowed(start);
    for _ in 0..MAX_GZIP_LAYERS {
        if decompress::is_gzip(&start) {
            start = decompress::gunzip_prefix(&start, 4 * SNIFF_BYTES).into();
        }
    }
    let start = convert_to_utf8(start);
    match json_scan::classify_json(&start) {
        JsonKind::Undecided => true,
        JsonKind::Other => false,
        // A CI log can have much other output before its plan.
        _ => {
            detect_content_type(&start) != ContentType::Unrelated || (!is_binary(&start) && mentions_terraform(&start))
        }
    }
}

/// Decompresses gzip, removes a byte order mark and converts UTF-16 to UTF-8. Other input is returned without a copy.
pub fn unpack(bytes: &[u8]) -> Result<Cow<'_, [u8]>, ReadError> {
    let mut bytes = Cow::Borrowed(bytes);
    for _ in 0..MAX_GZIP_LAYERS {
        if decompress::is_gzip(&bytes) {
            bytes = decompress::gunzip(&bytes)?.into();
        }
    }
    Ok(convert_to_utf8(bytes))
}

/// Returns the type of `unpacked`, the output of [`unpack`].
pub fn detect_content_type(unpacked: &[u8]) -> ContentType {
    match json_scan::classify_json(unpacked) {
        JsonKind::State => ContentType::State,
        JsonKind::Lock => ContentType::Lock,
        JsonKind::Plan | JsonKind::EncryptedPlan => ContentType::Plan,
        JsonKind::NotOneObject if plan::is_saved_plan(unpacked) => ContentType::Plan,
        JsonKind::NotOneObject if !is_binary(unpacked) && plan::is_log(unpacked) => ContentType::Plan,
        JsonKind::NotOneObject | JsonKind::Undecided | JsonKind::Other => ContentType::Unrelated,
    }
}

fn convert_to_utf8(bytes: Cow<'_, [u8]>) -> Cow<'_, [u8]> {
    match Encoding::for_bom(&bytes) {
        None => bytes,
        Some((encoding, mark)) if encoding == UTF_8 => bytes[mark..].to_vec().into(),
        Some((encoding, _)) => encoding.decode_with_bom_removal(&bytes).0.into_owned().into_bytes().into(),
    }
}

/// Archives, images and programs have a zero byte near their start.
fn is_binary(bytes: &[u8]) -> bool {
    memchr(0, &bytes[..bytes.len().min(1024)]).is_some()
}

fn mentions_terraform(text: &[u8]) -> bool {
    let text = text.to_ascii_lowercase();
    ["terraform", "terragrunt", "tofu", "atlantis"].iter().any(|name| memmem::find(&text, name.as_bytes()).is_some())
}
