//! Saved plans. A changed zip fails its checksum, so other input is zipped as a plan's members.

#![no_main]

use std::io::{Cursor, Write};

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

/// `seed.sh` joins the members with this.
const SEPARATOR: &[u8] = b"<member>";
const MEMBERS: [&str; 4] = ["tfplan", "tfstate", "tfconfig/modules.json", "tfconfig/m-/main.tf"];

fn build_zip(mut rest: &[u8]) -> zip::result::ZipResult<Vec<u8>> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for name in MEMBERS {
        let end = memchr::memmem::find(rest, SEPARATOR).unwrap_or(rest.len());
        zip.start_file(name, SimpleFileOptions::default().compression_method(CompressionMethod::Stored))?;
        zip.write_all(&rest[..end])?;
        rest = rest.get(end + SEPARATOR.len()..).unwrap_or_default();
    }
    Ok(zip.finish()?.into_inner())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| match bytes {
    [b'P', b'K', ..] | [0x1f, 0x8b, ..] => tfchurn_fuzz::read_plans(bytes),
    members => tfchurn_fuzz::read_plans(&build_zip(members).expect("a zip in memory can be written")),
});
