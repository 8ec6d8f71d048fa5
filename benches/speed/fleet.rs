//! Generates the history of a bucket, and records the expected replacement counts.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use serde_json::{Value, json};
use tfchurn_testkit::{Gcs, HOUR, Version, build_lock_json, format_rfc3339, now_micros};

use crate::saved_plan;
use crate::template::{Identity, TEMPLATES, Template};

pub const BUCKET: &str = "fleet";
pub const SOURCE: &str = "gs://fleet";

#[derive(Debug, Clone, Copy, Default)]
pub struct FleetSpec {
    pub workspace_count: usize,
    pub apply_count: usize,
    pub block_count: usize,
    /// The number of instances in each block.
    pub instance_count: usize,
    /// The number of instances that every apply replaces. Others are replaced at random.
    pub recurring_count: usize,
    /// The number of `plan` commands before each apply.
    pub plan_lock_count: usize,
    /// The size of an attribute of each of the first five instances.
    pub payload_bytes: usize,
    /// Only `null_resource`, so that a thousand workspaces fit in memory.
    pub is_null_resource_only: bool,
    pub has_upgrades: bool,
    pub has_saved_plans: bool,
    pub latency: Duration,
}

#[derive(Clone)]
pub struct Instance {
    pub template: &'static Template,
    pub block: String,
    pub key: Option<usize>,
    pub attributes: std::sync::Arc<str>,
    identity: Identity,
    payload_bytes: usize,
    replacements: u64,
}

impl Instance {
    pub fn format_address(&self) -> String {
        let key = self.key.map_or(String::new(), |key| format!("[{key}]"));
        format!("{}.{}{key}", self.template.resource_type, self.block)
    }
}

pub struct Workspace {
    /// The backend's `prefix`.
    pub prefix: String,
    pub instances: Vec<Instance>,
    spec: FleetSpec,
    rng: Rng,
    is_minified: bool,
    serial: u64,
    schema: u64,
}

impl Workspace {
    fn new(ordinal: usize, spec: FleetSpec, rng: Rng) -> Self {
        let prefix = format!("teams/t{}/stack-{ordinal}", ordinal % 7);
        Self { prefix, instances: Vec::new(), spec, rng, is_minified: ordinal % 4 == 3, serial: 0, schema: 0 }
    }

    pub fn format_url(&self) -> String {
        format!("{SOURCE}/{}/default.tfstate", self.prefix)
    }

    /// Returns the object versions of one run between `start` and `end`. The first run creates all instances.
    pub fn apply(&mut self, start: i64, end: i64) -> Vec<Version> {
        let before =
            (self.spec.has_saved_plans && self.serial > 0).then(|| (self.instances.clone(), self.render_state()));
        if self.serial == 0 {
            self.create_instances(start)
        } else {
            self.change_instances(start)
        }
        self.serial += 1;

        let step = (end - start) / (self.spec.plan_lock_count as i64 + 1);
        let name = |suffix: &str| format!("{}/default.{suffix}", self.prefix);
        let build_lock = |operation, at| Version {
            deleted: Some(at + step / 2),
            ..Version::new(&name("tflock"), at, build_lock_json(operation, "ci@runner", at))
        };
        let plans = (0..self.spec.plan_lock_count as i64)
            .map(|ordinal| build_lock("OperationTypePlan", start + ordinal * step));
        let mut versions: Vec<_> = plans.chain([build_lock("OperationTypeApply", end - step)]).collect();
        versions.push(Version::new(&name("tfstate"), end - step + step / 4, self.render_state()));
        if let Some((instances, state)) = before {
            let plan = saved_plan::encode_plan(&instances, &state, self, start + step / 4);
            versions.push(Version::new(&format!("builds/{:016x}", self.rng.u64(..)), end - step / 4, plan));
        }
        versions
    }

    /// Returns a saved plan of the next run. The workspace advances by that run, and the bucket does not.
    pub fn generate_next_plan(&mut self) -> Bytes {
        self.spec.has_saved_plans = true;
        self.apply(now_micros() - HOUR / 6, now_micros()).pop().unwrap().data
    }

    fn select_template(&self, ordinal: usize) -> &'static Template {
        let mut allowed = TEMPLATES
            .iter()
            .filter(|template| !self.spec.is_null_resource_only || template.resource_type == "null_resource")
            .cycle();
        allowed.nth(ordinal % TEMPLATES.len()).unwrap()
    }

    fn create_instances(&mut self, time: i64) {
        for block in 0..self.spec.block_count {
            for key in 0..self.spec.instance_count {
                let template = self.select_template(block);
                let key = (self.spec.instance_count > 1).then_some(key);
                self.insert_instance(self.instances.len(), template, format!("r{block:06}"), key, time);
            }
        }
    }

    /// Replaces some instances, and adds a block somewhere among the others.
    fn change_instances(&mut self, time: i64) {
        if self.spec.has_upgrades && self.serial.is_multiple_of(2) {
            self.schema += 1;
            (0..self.instances.len()).for_each(|index| self.render_attributes(index));
        }
        let is_original = |index: &usize| {
            self.instances[*index].template.has_replacement_marker && !self.instances[*index].block.contains('_')
        };
        let candidates: Vec<_> = (0..self.instances.len()).filter(is_original).collect();
        // Evenly spaced, so that the state reader cannot skip one long unchanged range.
        let (recurring_count, random_count) =
            (self.spec.recurring_count, self.rng.usize(..2 + self.instances.len() / 1000));
        let mut replaced: Vec<_> =
            (0..recurring_count).map(|ordinal| candidates[ordinal * candidates.len() / recurring_count]).collect();
        replaced.extend((0..random_count).map(|_| candidates[self.rng.usize(..candidates.len())]));
        replaced.sort_unstable();
        replaced.dedup();
        for index in replaced {
            let instance = &mut self.instances[index];
            (instance.identity.id, instance.identity.created) = (self.rng.u64(..1 << 62), format_rfc3339(time));
            instance.replacements += 1;
            self.render_attributes(index);
        }
        // The soak case applies more than `apply_count` times, and its states must not grow.
        if self.serial < self.spec.apply_count as u64 {
            let index = if self.spec.instance_count > 1 { 0 } else { self.rng.usize(..self.instances.len()) };
            let template_index = self.rng.usize(..TEMPLATES.len());
            self.insert_instance(
                index,
                self.select_template(template_index),
                format!("added_{}", self.serial),
                None,
                time,
            );
        }
    }

    fn insert_instance(
        &mut self,
        index: usize,
        template: &'static Template,
        block: String,
        key: Option<usize>,
        time: i64,
    ) {
        let name = format!("{block}-{}", key.unwrap_or_default());
        let identity = Identity { name, id: self.rng.u64(..1 << 62), created: format_rfc3339(time) };
        let payload_bytes = if self.instances.len() < 5 { self.spec.payload_bytes } else { 0 };
        let instance =
            Instance { template, block, key, attributes: "".into(), identity, payload_bytes, replacements: 0 };
        self.instances.insert(index, instance);
        self.render_attributes(index);
    }

    fn render_attributes(&mut self, index: usize) {
        let instance = &mut self.instances[index];
        // An embedded document, whose text looks like the structure around it.
        let line = format!(r#"    {{\"mode\": \"managed\", \"id\": \"{}\"}},\n"#, instance.identity.id);
        let note = format!("schema {}{}", self.schema, line.repeat(instance.payload_bytes / line.len()));
        instance.attributes = instance.template.render_attributes(&instance.identity, &note, self.is_minified).into();
    }

    fn render_state(&self) -> Bytes {
        let layout = |text: &str| if self.is_minified { text.split_whitespace().collect() } else { text.to_owned() };
        let between = ["{\n  ", ",\n  ", ",\n    ", ",\n      ", ",\n        ", ",\n          "].map(layout);
        let [open, in_file, between_blocks, in_block, between_instances, in_instance] = between.each_ref();
        let ends =
            ["\n    {\n      ", "{\n          ", "\n        }", "\n      ]\n    }", "\n  ]", "\n}\n"].map(layout);
        let [open_block, open_instance, close_instance, close_block, close_list, close] = ends.each_ref();
        let (colon, Self { serial, schema, prefix, .. }) = (layout(": "), self);

        let mut text =
            String::with_capacity(self.instances.iter().map(|instance| instance.attributes.len() + 450).sum());
        let lineage = format!("{:08x}-0000-4000-8000-000000000000", crc32c::crc32c(prefix.as_bytes()));
        _ = write!(text, r#"{open}"version"{colon}4{in_file}"terraform_version"{colon}"1.11.4"{in_file}"#);
        _ = write!(text, r#""serial"{colon}{serial}{in_file}"lineage"{colon}"{lineage}"{in_file}"#);
        _ = write!(text, r#""outputs"{colon}{{}}{in_file}"resources"{colon}["#);
        for (ordinal, block) in self.instances.chunk_by(|a, b| a.block == b.block).enumerate() {
            let (resource_type, name, provider) =
                (&block[0].template.resource_type, &block[0].block, &block[0].template.provider);
            text.push_str(if ordinal > 0 { &between_blocks[..1] } else { "" });
            _ = write!(text, r#"{open_block}"mode"{colon}"managed"{in_block}"type"{colon}"{resource_type}"{in_block}"#);
            _ = write!(
                text,
                r#""name"{colon}"{name}"{in_block}"provider"{colon}{provider:?}{in_block}"instances"{colon}["#
            );
            for (ordinal, Instance { key, attributes, .. }) in block.iter().enumerate() {
                _ = write!(text, "{}{open_instance}", &between_instances[usize::from(ordinal == 0)..]);
                key.iter().for_each(|key| _ = write!(text, r#""index_key"{colon}{key}{in_instance}"#));
                _ = write!(text, r#""schema_version"{colon}{schema}{in_instance}"attributes"{colon}{attributes}"#);
                _ = write!(text, r#"{in_instance}"sensitive_attributes"{colon}[]{close_instance}"#);
            }
            text.push_str(close_block);
        }
        _ = write!(text, r#"{close_list}{in_file}"check_results"{colon}null{close}"#);
        text.into()
    }
}

pub struct Fleet {
    pub gcs: Gcs,
    pub workspaces: Vec<Workspace>,
}

impl Fleet {
    /// Generates one apply per hour for each workspace, ending an hour ago.
    pub fn generate(spec: FleetSpec, seed: u64) -> Self {
        let (gcs, mut rng) = (Gcs::start(), Rng::with_seed(seed));
        gcs.set_latency(spec.latency);
        let mut workspaces: Vec<_> =
            (0..spec.workspace_count).map(|ordinal| Workspace::new(ordinal, spec, rng.fork())).collect();
        let (mut count, mut bytes) = (0, 0);
        for workspace in &mut workspaces {
            let first = now_micros() - (spec.apply_count as i64 + 1) * HOUR;
            for start in (0..spec.apply_count as i64).map(|ordinal| first + ordinal * HOUR) {
                let versions = workspace.apply(start, start + HOUR / 6);
                count += versions.len();
                bytes += versions.iter().map(|version| version.data.len()).sum::<usize>();
                gcs.load(BUCKET, versions);
            }
        }
        let fleet = Self { gcs, workspaces };
        let (workspaces, megabytes, replacements) =
            (spec.workspace_count, bytes as f64 / 1e6, fleet.count_replacements());
        println!("  {workspaces} workspaces, {count} versions, {megabytes:.0} MB, {replacements} replacements");
        fleet
    }

    /// One more run of a workspace, which has just ended. Runs of one workspace must be 100 ms apart.
    pub fn apply_now(&mut self, workspace: usize) {
        let end = now_micros();
        self.gcs.load(BUCKET, self.workspaces[workspace].apply(end - 100_000, end));
    }

    pub fn count_replacements(&self) -> u64 {
        self.workspaces.iter().flat_map(|workspace| &workspace.instances).map(|instance| instance.replacements).sum()
    }

    /// Asserts that `summary` has exactly the generated runs and replacements.
    pub fn assert_summary_matches(&self, summary: &Value) {
        assert_eq!((&summary["problems"], &summary["notices"]), (&json!([]), &json!([])));
        let listed = summary["workspaces"].as_array().unwrap();
        assert_eq!(listed.len(), self.workspaces.len());
        for workspace in &self.workspaces {
            let (url, replaced) =
                (workspace.format_url(), workspace.instances.iter().filter(|instance| instance.replacements > 0));
            let expected: BTreeMap<_, _> =
                replaced.map(|instance| (instance.format_address(), instance.replacements)).collect();
            let actual = listed.iter().find(|listed| listed["state"] == url.as_str()).unwrap();
            let counts = (actual["resources"].as_array().unwrap().iter()).map(|resource| {
                (resource["address"].as_str().unwrap().to_owned(), resource["replacements"].as_u64().unwrap())
            });
            assert_eq!(counts.filter(|count| count.1 > 0).collect::<BTreeMap<_, _>>(), expected, "{url}");
            assert_eq!(actual["runs"], workspace.serial, "the runs of {url}");
            let planned = if workspace.spec.has_saved_plans { workspace.serial - 1 } else { 0 };
            assert_eq!(actual["runs_with_plans"], planned, "the runs with plans of {url}");
        }
    }
}
