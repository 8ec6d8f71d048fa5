//! Resource instances as text, modelled on those that real providers wrote in the recordings.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::{Value, json};
use tfchurn_testkit::{PlanFormats, Recording};

pub struct Template {
    pub resource_type: String,
    pub provider: String,
    /// Whether a replacement changes an attribute in the state.
    pub has_replacement_marker: bool,
    /// Indented as Terraform writes them, and on one line as OpenTofu does.
    attributes: [String; 2],
}

/// Templates with a replacement marker come first.
pub static TEMPLATES: LazyLock<Vec<Template>> = LazyLock::new(|| {
    let mut by_type = BTreeMap::new();
    for version in
        Recording::load_all("corpus").iter().flat_map(|recording| recording.select_versions(PlanFormats::None))
    {
        let state: Value = serde_json::from_slice(&version.data).unwrap();
        for block in state["resources"].as_array().into_iter().flatten() {
            let (resource_type, attributes) = (block["type"].as_str().unwrap(), &block["instances"][0]["attributes"]);
            if block["mode"] == "managed"
                && attributes.is_object()
                && (resource_type.starts_with("google_") || resource_type == "null_resource")
            {
                by_type.insert(resource_type.to_owned(), attributes.clone());
            }
        }
    }
    let mut templates: Vec<_> =
        by_type.into_iter().map(|(resource_type, attributes)| Template::new(resource_type, attributes)).collect();
    templates.sort_by_key(|template| !template.has_replacement_marker);
    templates
});

/// The attribute values that are unique to one object.
#[derive(Clone)]
pub struct Identity {
    pub name: String,
    pub id: u64,
    pub created: String,
}

impl Template {
    fn new(resource_type: String, mut attributes: Value) -> Self {
        let has_replacement_marker = resource_type == "null_resource" || attributes["creation_timestamp"].is_string();
        let id = if resource_type == "null_resource" { "@ID@" } else { "projects/acme/global/things/@NAME@" };
        for (key, value) in attributes.as_object_mut().unwrap() {
            match key.as_str() {
                "id" => *value = json!(id),
                "name" => *value = json!("@NAME@"),
                "creation_timestamp" => *value = json!("@CREATED@"),
                "address_id" | "network_id" | "numeric_id" | "subnetwork_id" | "unique_id" => *value = json!("@ID@"),
                _ => {}
            }
        }
        attributes["description"] = json!("@NOTE@");
        let provider =
            format!("provider[\"registry.terraform.io/hashicorp/{}\"]", resource_type.split('_').next().unwrap());
        let attributes = [format!("{attributes:#}").replace('\n', "\n          "), attributes.to_string()];
        Self { resource_type, provider, has_replacement_marker, attributes }
    }

    /// `note` must already be escaped for a JSON string.
    pub fn render_attributes(&self, identity: &Identity, note: &str, is_minified: bool) -> String {
        (self.attributes[usize::from(is_minified)].replace("@NAME@", &identity.name))
            .replace("@ID@", &identity.id.to_string())
            .replace("@CREATED@", &identity.created)
            .replace("@NOTE@", note)
    }
}
