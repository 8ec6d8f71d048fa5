//! Builds saved plans field by field, for cases that no available Terraform release writes.

use std::io::{Cursor, Write};

use zip::ZipWriter;
use zip::write::SimpleFileOptions;

/// Encodes the length-delimited protobuf field `number`.
pub fn encode_field(number: u32, bytes: &[u8]) -> Vec<u8> {
    let mut encoded = Vec::new();
    prost::encoding::bytes::encode(number, &bytes.to_vec(), &mut encoded);
    encoded
}

/// Encodes one resource change of a plan. `action` is a number from `planfile.proto`, and `value` is MessagePack.
pub fn encode_change(address: &str, action: u8, value: &[u8], extra_fields: &[u8]) -> Vec<u8> {
    let change = [&[0x08, action][..], &encode_field(2, &encode_field(1, value))].concat();
    encode_field(3, &[&encode_field(13, address.as_bytes()), &encode_field(9, &change), extra_fields].concat())
}

/// Builds a saved plan with the encoded `fields`, on an empty state with lineage `line` and serial 7.
pub fn build_saved_plan(fields: &[Vec<u8>]) -> Vec<u8> {
    let state = br#"{"version": 4, "serial": 7, "lineage": "line", "resources": []}"#;
    build_zip(&[("tfplan", &[&[0x08, 3][..], &fields.concat()].concat()), ("tfstate", state)])
}

/// Builds a zip archive from the name and the contents of each member.
pub fn build_zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        writer.start_file(*name, SimpleFileOptions::default()).unwrap();
        writer.write_all(bytes).unwrap();
    }
    writer.finish().unwrap().into_inner()
}
