//! The config file. Secrets are not in it: they come from `TFCHURN_…` variables.

#[cfg(test)]
mod chart_schema;
mod report;
mod secret;

use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::Context;
use bytesize::ByteSize;
use serde::Deserialize;

pub use report::ReportSettings;
pub use secret::Secret;
pub use tfchurn_analysis::policy::{
    Age, AnalysisSettings, Glob, Mute, Pattern, PlanMapping, Policy, Retention, Thresholds,
};

#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The external URL of the web page, for links in alerts and reports. A loopback listener accepts its host.
    pub public_url: Option<String>,
    /// Globs on object names, added to `--include`.
    pub include: Vec<Glob>,
    /// Globs on object names, added to `--exclude`.
    pub exclude: Vec<Glob>,
    /// Patterns on the state URL. Each named group becomes a label.
    pub labels: Vec<Pattern>,
    /// Maps plan URLs to workspaces, for plans whose content does not identify their workspace.
    pub plans: Vec<PlanMapping>,
    pub mutes: Vec<Mute>,
    pub thresholds: Thresholds,
    pub metrics: MetricsSettings,
    pub report: ReportSettings,
    pub reading: ReadingSettings,
    pub retention: Retention,
    /// Whether `load` read these settings from a config file, even an empty one.
    #[serde(skip)]
    pub is_from_file: bool,
}

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct MetricsSettings {
    /// The maximum number of resources, and of faults, that get their own series.
    pub max_resources: usize,
}

impl Default for MetricsSettings {
    fn default() -> Self {
        Self { max_resources: 2000 }
    }
}

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct ReadingSettings {
    /// The maximum number of concurrent requests.
    pub concurrency: NonZeroUsize,
    /// The limit on downloaded bytes in memory. A larger object is read while no other is.
    #[cfg_attr(test, schemars(with = "serde_json::Value", extend("type" = ["string", "integer"])))]
    pub memory: ByteSize,
    /// A request fails when it receives no byte for this long.
    pub timeout: Age,
    /// How long a request is retried. After that, its object is deferred to the next pass.
    pub retry_for: Age,
    /// A large bucket is listed in full once in this many passes.
    pub sweep_every: NonZeroUsize,
    /// Download Coldline and Archive versions, which have a retrieval fee.
    pub cold_storage: bool,
    /// The project that pays for a Requester Pays bucket.
    pub billing_project: Option<String>,
}

impl Default for ReadingSettings {
    fn default() -> Self {
        Self {
            concurrency: const { NonZeroUsize::new(128).unwrap() },
            memory: ByteSize::mib(128),
            timeout: Age(jiff::SignedDuration::from_secs(20)),
            retry_for: Age(jiff::SignedDuration::from_secs(15)),
            sweep_every: const { NonZeroUsize::new(12).unwrap() },
            cold_storage: false,
            billing_project: None,
        }
    }
}

impl Settings {
    /// Reads and parses the config file at `path`, which may be UTF-8, or UTF-16 with a byte order mark.
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let text = std::fs::read(path).with_context(|| format!("cannot read the config file {}", path.display()))?;
        let settings = Self::parse(&encoding_rs::UTF_8.decode(&text).0)
            .with_context(|| format!("the config file {} is not valid", path.display()))?;
        Ok(Self { is_from_file: true, ..settings })
    }

    pub fn parse(yaml: &str) -> anyhow::Result<Self> {
        // The snippet quotes the lines around the error, which may contain a secret that was put there by mistake.
        let settings: Option<Self> =
            serde_saphyr::from_str(yaml).map_err(|error| anyhow::anyhow!("{}", error.without_snippet()))?;
        let settings = settings.unwrap_or_default();
        if let Some(index) = settings.mutes.iter().position(|mute| !mute.has_matcher()) {
            anyhow::bail!(
                "mutes[{index}] has no matcher: set state, address, kind or cause. To mute every finding, set \
                 state: \"*\""
            );
        }
        Ok(settings)
    }

    pub fn get_analysis_settings(&self) -> AnalysisSettings {
        AnalysisSettings {
            thresholds: self.thresholds.clone(),
            retention: self.retention.clone(),
            plans: self.plans.clone(),
        }
    }

    pub fn get_policy(&self) -> Policy<'_> {
        Policy { thresholds: &self.thresholds, mutes: &self.mutes }
    }
}
