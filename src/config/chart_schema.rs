//! Generates the `config` property of the Helm chart's schema from [`Settings`], so that `helm install` rejects an
//! unknown key or a value of the wrong type.

use std::fs;

use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;

use super::Settings;

const SCHEMA_PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/helm/tfchurn/values.schema.json");

/// Returns the schema of the config file as JSON, indented to its depth in the chart's schema.
fn generate_config_schema() -> String {
    // Validation needs none of these keywords, and formats such as `uint` are not standard.
    let remove_annotations = |schema: &mut Schema| {
        for keyword in ["title", "description", "default", "format"] {
            schema.remove(keyword);
        }
    };
    let mut settings = SchemaSettings::draft07().with_transform(RecursiveTransform(remove_annotations));
    (settings.inline_subschemas, settings.meta_schema) = (true, None);
    let mut schema = settings.into_generator().into_root_schema_for::<Settings>();
    schema
        .insert("$comment".into(), "Generated from src/config: TFCHURN_UPDATE=1 cargo test --lib chart_schema".into());
    serde_json::to_string_pretty(&schema).unwrap().replace('\n', "\n    ")
}

#[test]
fn the_chart_schema_matches_the_settings() {
    let current = fs::read_to_string(SCHEMA_PATH).unwrap();
    // The other properties are not generated, and keep their formatting.
    let (before, rest) = current.split_once("\n    \"config\": {").unwrap();
    let (_, after) = rest.split_once("\n    }").unwrap();
    let expected = format!("{before}\n    \"config\": {}{after}", generate_config_schema());
    if std::env::var_os("TFCHURN_UPDATE").is_some() {
        fs::write(SCHEMA_PATH, expected).unwrap();
    } else {
        assert!(current == expected, "{SCHEMA_PATH} is stale: run this test with TFCHURN_UPDATE=1");
    }
}
