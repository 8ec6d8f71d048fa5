//! Evidence in the public JSON: the array `evidence` has the sentences, and `evidence_attributes` has the attribute
//! path of each sentence, or `null`.

use std::iter;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Evidence;

#[derive(Serialize, Deserialize)]
struct EvidenceFields<Path> {
    evidence: Vec<String>,
    /// Servers of release 0.1.0 do not send this field.
    #[serde(default = "Vec::new")]
    evidence_attributes: Vec<Option<Path>>,
}

pub fn serialize<S: Serializer>(evidence: &[Evidence], serializer: S) -> Result<S::Ok, S::Error> {
    let (evidence, evidence_attributes) = evidence.iter().map(|item| (item.to_string(), item.get_attribute())).unzip();
    EvidenceFields { evidence, evidence_attributes }.serialize(serializer)
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Evidence>, D::Error> {
    let fields = EvidenceFields::deserialize(deserializer)?;
    let attributes = fields.evidence_attributes.into_iter().chain(iter::repeat(None));
    let pairs = iter::zip(fields.evidence, attributes);
    Ok(pairs.map(|(sentence, attribute)| Evidence::Recorded { sentence, attribute }).collect())
}
