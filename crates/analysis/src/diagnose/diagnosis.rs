//! The result of diagnosing a change or a state. It never holds an attribute value.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tfchurn_formats::config::{Location, redact_module, redact_source_line};
use tfchurn_formats::{Address, Level};

use super::Evidence;
use super::candidate::CandidateAttribute;
use crate::model::Cause;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Confidence {
    Likely,
    Certain,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fix {
    /// Sentences with names in backticks. If the cause is unknown, they say how to determine it.
    pub summary: String,
    pub hcl: Option<String>,
    /// A shell command that prints the HCL, where that depends on the live state.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
}

/// Why a resource has a finding or was replaced, and how to fix it. Its serde form is public JSON.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Diagnosis {
    pub cause: Option<Cause>,
    pub confidence: Option<Confidence>,
    /// The reasons for the diagnosis, the strongest first.
    #[serde(flatten, with = "super::evidence::json")]
    pub evidence: Vec<Evidence>,
    /// The resource was edited after the diagnosed run, but its finding still holds. Set by [`Self::mark_edited`].
    #[serde(skip)]
    pub is_edited: bool,
    /// The paths of the attributes that the plan marks as forcing the replacement.
    pub forced_by: Vec<String>,
    /// The first resource of a cascade.
    pub root: Option<Address>,
    /// The resource or module call whose indexes shift.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shifted: Option<String>,
    /// The `file:line` at fault, relative to the root module's directory.
    pub source: Option<String>,
    /// The source address and version of the remote module that contains `source`.
    pub module: Option<String>,
    /// The change is deliberate.
    pub intended: bool,
    /// The replacement forgets the old object and does not destroy it, as with `destroy = false`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keeps_object: bool,
    pub fix: Option<Fix>,
}

impl Diagnosis {
    /// For the cause `index-shift`, returns the level of `address` whose indexes shift. Defaults to the innermost.
    pub fn find_shifted_level<'a>(&self, address: &'a Address) -> Option<Level<'a>> {
        self.cause.filter(|cause| *cause == Cause::IndexShift)?;
        let levels = address.indexed_levels().map(|(level, _)| level);
        levels.filter(|level| self.shifted.as_deref().is_none_or(|shifted| shifted == level.prefix)).last()
    }

    /// Whether any of the evidence is about the attribute at `path`.
    pub fn has_evidence_about(&self, path: &str) -> bool {
        self.evidence.iter().any(|evidence| evidence.get_attribute() == Some(path))
    }

    /// Sets `is_edited` and adds the matching evidence, unless that was done before.
    pub fn mark_edited(&mut self) {
        if !self.is_edited {
            self.is_edited = true;
            self.evidence.push(Evidence::EditedSince);
        }
    }

    /// Removes the URL path, which can hold a token, from a module source that release 0.1.0 stored or served.
    pub fn redact_module_source(&mut self) {
        let Some(module) = self.module.take() else { return };
        let safe_module = redact_module(&module);
        let safe_line = self.source.as_deref().map(|line| redact_source_line(line, &module));
        let sentences = self.evidence.iter_mut().filter_map(|evidence| match evidence {
            Evidence::Recorded { sentence, .. } => Some(sentence),
            _ => None,
        });
        for sentence in sentences.chain(self.fix.as_mut().map(|fix| &mut fix.summary)) {
            for (stored, safe) in [(&module, &safe_module)].into_iter().chain(self.source.iter().zip(&safe_line)) {
                *sentence = sentence.replace(stored, safe);
            }
        }
        (self.module, self.source) = (Some(safe_module), safe_line);
    }
}

/// The builder that rules use.
impl Diagnosis {
    pub(super) fn new(is_certain: bool, evidence: Evidence) -> Self {
        let confidence = Some(if is_certain { Confidence::Certain } else { Confidence::Likely });
        Self { confidence, evidence: vec![evidence], ..Self::default() }
    }

    /// Appends `evidence`, unless it is `None`.
    pub(super) fn with_evidence(mut self, evidence: impl Into<Option<Evidence>>) -> Self {
        self.evidence.extend(evidence.into());
        self
    }

    /// Sets `source` and `module`, unless `location` is `None`.
    pub(super) fn with_location(self, location: Option<&Location>) -> Self {
        let Some(Location { line, module }) = location.cloned() else { return self };
        Self { source: Some(line), module, ..self }
    }

    /// Sets `source` and `module` to the line that the value of `candidate` comes from, if that is known.
    pub(super) fn with_location_of(self, candidate: &CandidateAttribute<'_>) -> Self {
        self.with_location(candidate.get_annotations().source.as_ref())
    }

    pub(super) fn with_fix(self, summary: impl Into<String>, hcl: Option<String>) -> Self {
        Self { fix: Some(Fix { summary: summary.into(), hcl, command: None }), ..self }
    }

    pub(super) fn into_intended(self) -> Self {
        Self { intended: true, ..self }
    }
}

impl Serialize for Diagnosis {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

/// Redacts the module source, because `explain --server` can read the JSON of an older server.
impl<'de> Deserialize<'de> for Diagnosis {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut diagnosis = Self::deserialize(deserializer)?;
        diagnosis.redact_module_source();
        Ok(diagnosis)
    }
}
