//! Writes what `terraform plan -out` would: a change for each instance, two states and the configuration.

use std::collections::HashMap;
use std::io::{Cursor, Write};

use prost::encoding::{bytes, uint64};
use serde_json::{Value, json};
use tfchurn_testkit::format_rfc3339;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::fleet::{BUCKET, Instance, Workspace};

const CREATE: u64 = 1;
const DELETE_THEN_CREATE: u64 = 6;
const CANNOT_UPDATE: u64 = 3;

/// A protobuf message.
#[derive(Default)]
struct Message(Vec<u8>);

impl Message {
    fn with_integer(mut self, field: u32, value: u64) -> Self {
        uint64::encode(field, &value, &mut self.0);
        self
    }

    fn with_bytes(mut self, field: u32, value: impl Into<Vec<u8>>) -> Self {
        bytes::encode(field, &value.into(), &mut self.0);
        self
    }

    fn with_dynamic_value(self, field: u32, value: &Value) -> Self {
        self.with_bytes(field, Self::default().with_bytes(1, rmp_serde::to_vec(value).unwrap()).0)
    }
}

/// Returns the saved plan from `before`, whose state file is `state`, to the current instances of `workspace`.
pub fn encode_plan(before: &[Instance], state: &[u8], workspace: &Workspace, time: i64) -> Vec<u8> {
    let before: HashMap<_, _> = before.iter().map(|instance| (instance.format_address(), instance)).collect();
    let backend = json!({"bucket": BUCKET, "prefix": workspace.prefix});
    let backend = Message::default().with_bytes(1, "gcs").with_dynamic_value(2, &backend).with_bytes(3, "default");
    let mut plan = Message::default()
        .with_integer(1, 3)
        .with_bytes(13, backend.0)
        .with_bytes(14, "1.11.4")
        .with_bytes(21, format_rfc3339(time));
    let mut configuration = String::new();
    for instance in &workspace.instances {
        plan = plan.with_bytes(3, encode_change(before.get(&instance.format_address()).copied(), instance).0);
        let (resource_type, name) = (&instance.template.resource_type, &instance.block);
        configuration += &format!("resource \"{resource_type}\" \"{name}\" {{\n  name        = \"{name}\"\n");
        configuration += "  description = var.release\n}\n\n";
    }
    let plan = plan.with_integer(25, 1).with_integer(26, 1);

    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in [
        ("tfplan", &plan.0[..]),
        ("tfstate", state),
        ("tfstate-prev", state),
        ("tfconfig/m-/main.tf", configuration.as_bytes()),
        ("tfconfig/modules.json", br#"[{"Key": "", "Dir": "."}]"#),
    ] {
        zip.start_file(name, SimpleFileOptions::default()).unwrap();
        zip.write_all(content).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn encode_change(before: Option<&Instance>, after: &Instance) -> Message {
    let parse_attributes = |instance: &Instance| serde_json::from_str::<Value>(&instance.attributes).unwrap();
    let (resource, change) = (Message::default().with_bytes(13, after.format_address()), Message::default());
    let resource = resource.with_bytes(8, after.template.provider.as_str());
    match before {
        None => {
            resource.with_bytes(9, change.with_integer(1, CREATE).with_dynamic_value(2, &parse_attributes(after)).0)
        }
        Some(before) if before.attributes == after.attributes => {
            resource.with_bytes(9, change.with_dynamic_value(2, &parse_attributes(before)).0)
        }
        Some(before) => {
            let mut planned = parse_attributes(after);
            planned["description"] = json!(format!("release {}", planned["id"]));
            let path = Message::default().with_bytes(1, Message::default().with_bytes(1, "description").0);
            let change = change
                .with_integer(1, DELETE_THEN_CREATE)
                .with_dynamic_value(2, &parse_attributes(before))
                .with_dynamic_value(2, &planned);
            resource.with_bytes(9, change.0).with_bytes(11, path.0).with_integer(12, CANNOT_UPDATE)
        }
    }
}
