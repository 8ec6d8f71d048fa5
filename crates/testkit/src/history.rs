//! Builders for synthetic states, locks and object version histories.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use jiff::Timestamp;
use regex::Regex;
use serde_json::{Value, json};

use super::{Version, now_micros};

/// Object times are Unix times in microseconds.
pub const SECOND: i64 = 1_000_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;

/// Returns the JSON of a lock file. `operation` is, for example, `OperationTypeApply` or `state-mv`.
pub fn build_lock_json(operation: &str, who: &str, created: i64) -> Vec<u8> {
    let (id, created) = (format!("00000000-0000-4000-8000-{:012x}", created % (1 << 48)), format_rfc3339(created));
    let (operation, who) = (json!(operation), json!(who));
    format!(
        r#"{{"ID":"{id}","Operation":{operation},"Info":"","Who":{who},"Version":"1.11.4","Created":"{created}","Path":""}}"#
    )
    .into_bytes()
}

/// Formats a Unix time in microseconds, with millisecond precision.
pub fn format_rfc3339(micros: i64) -> String {
    format!("{:.3}", Timestamp::from_microsecond(micros).unwrap())
}

/// A state in format 4.
#[derive(Debug, Clone)]
pub struct State {
    pub lineage: String,
    pub serial: u64,
    /// Attributes by address.
    pub instances: BTreeMap<String, Value>,
}

impl State {
    pub fn new(lineage: &str) -> Self {
        Self { lineage: lineage.to_owned(), serial: 1, instances: BTreeMap::new() }
    }

    /// Adds an instance at `address`, for example `module.a.null_resource.b["key"]`.
    pub fn with_instance(mut self, address: &str, attributes: Value) -> Self {
        self.instances.insert(address.to_owned(), attributes);
        self
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"(?s)^((?:module\.[\w-]+(?:\[(?:\d+|"(?:[^"\\]|\\.)*")\])?\.)*)(\w+)\.([\w-]+)(?:\[(.*)\])?$"#)
                .unwrap()
        });
        let mut blocks: BTreeMap<_, Vec<Value>> = BTreeMap::new();
        for (address, attributes) in &self.instances {
            let parts = ADDRESS.captures(address).unwrap_or_else(|| panic!("{address} is not an address"));
            let mut instance = json!({"schema_version": 0, "attributes": attributes, "sensitive_attributes": []});
            if let Some(key) = parts.get(4) {
                instance["index_key"] = serde_json::from_str(key.as_str()).unwrap();
            }
            blocks.entry([1, 2, 3].map(|part| parts.get(part).unwrap().as_str())).or_default().push(instance);
        }
        let resources = blocks.into_iter().map(|([module, resource_type, name], instances)| {
            let provider = format!("provider[\"registry.terraform.io/hashicorp/{}\"]", resource_type.split('_').next().unwrap());
            let mut block =
                json!({"mode": "managed", "type": resource_type, "name": name, "provider": provider, "instances": instances});
            if let Some(module) = module.strip_suffix('.') {
                block["module"] = json!(module);
            }
            block
        });
        // `json!` would sort `version` after `resources`, unlike Terraform.
        format!(
            "{{\n\"version\": 4,\n\"terraform_version\": \"1.11.4\",\n\"serial\": {},\n\"lineage\": {},\n\"outputs\": {{}},\n\"resources\": {:#},\n\"check_results\": null\n}}\n",
            self.serial,
            json!(self.lineage),
            resources.collect::<Value>(),
        )
        .into_bytes()
    }
}

/// The object versions that the `gcs` backend would write for one workspace. Each command takes one minute.
///
/// ```ignore
/// let mut history = History::new("prod/default");
/// history.apply_replacements("null_resource.hook", 4).apply();   // created, replaced 3 times, then a clean apply
/// gcs.load("states", history.list_versions());
/// ```
#[derive(Debug, Clone)]
pub struct History {
    /// The object's name without `.tfstate`.
    pub name: String,
    pub state: State,
    /// The `Who` field of subsequent locks.
    pub lock_holder: String,
    /// The start time of the next command.
    pub clock: i64,
    written_instances: BTreeMap<String, Value>,
    versions: Vec<Version>,
}

impl History {
    /// Starts 12 hours ago.
    pub fn new(name: &str) -> Self {
        Self::starting_at(name, now_micros() - 12 * HOUR)
    }

    /// Starts at `clock`, with the empty state that `init` writes.
    pub fn starting_at(name: &str, clock: i64) -> Self {
        let state = State { serial: 0, ..State::new(&format!("lineage-of-{name}")) };
        let (name, who) = (name.to_owned(), "ci@runner".to_owned());
        let mut history =
            Self { name, state, lock_holder: who, clock, written_instances: BTreeMap::new(), versions: Vec::new() };
        history.run_command("init");
        history
    }

    /// Changes the state that the next command writes.
    pub fn set_instance(&mut self, address: &str, attributes: Value) -> &mut Self {
        self.state.instances.insert(address.to_owned(), attributes);
        self
    }

    pub fn remove_instance(&mut self, address: &str) -> &mut Self {
        self.state.instances.remove(address);
        self
    }

    /// Gives the `null_resource` at `address` a new id, and a canary secret in its triggers.
    pub fn replace_instance(&mut self, address: &str) -> &mut Self {
        let id = fastrand::Rng::with_seed(self.clock as u64 ^ u64::from(crc32c::crc32c(address.as_bytes()))).u64(..);
        self.set_instance(address, json!({"id": id.to_string(), "triggers": {"token": format!("CANARY-{id:x}")}}))
    }

    /// Runs `run_count` applies, each of which creates or replaces the instance at `address`.
    pub fn apply_replacements(&mut self, address: &str, run_count: usize) -> &mut Self {
        for _ in 0..run_count {
            self.replace_instance(address).apply();
        }
        self
    }

    pub fn apply(&mut self) -> &mut Self {
        self.run_command("OperationTypeApply")
    }

    /// Locks, writes the state if it has changed, and unlocks.
    pub fn run_command(&mut self, operation: &str) -> &mut Self {
        let mut lock = self.build_lock(operation);
        lock.deleted = Some(self.clock + 20 * SECOND);
        self.versions.push(lock);
        self.apply_without_lock()
    }

    /// Writes the state if it has changed, without a lock, as `apply -lock=false` does.
    pub fn apply_without_lock(&mut self) -> &mut Self {
        if self.state.serial == 0 || self.written_instances != self.state.instances {
            self.state.serial += 1;
            self.written_instances = self.state.instances.clone();
            self.write_state(self.state.to_bytes());
        }
        self.advance_clock(MINUTE)
    }

    /// Acquires a lock that is never released.
    pub fn hold_lock(&mut self, operation: &str) -> &mut Self {
        self.versions.push(self.build_lock(operation));
        self.advance_clock(MINUTE)
    }

    /// Advances `clock` by `micros` microseconds.
    pub fn advance_clock(&mut self, micros: i64) -> &mut Self {
        self.clock += micros;
        self
    }

    /// The state object's name.
    pub fn get_object_name(&self) -> String {
        format!("{}.tfstate", self.name)
    }

    /// Returns all object versions, oldest first. Loading them again after more commands adds only the new ones.
    pub fn list_versions(&self) -> Vec<Version> {
        self.versions.clone()
    }

    fn build_lock(&self, operation: &str) -> Version {
        Version::new(
            &format!("{}.tflock", self.name),
            self.clock,
            build_lock_json(operation, &self.lock_holder, self.clock),
        )
    }

    fn write_state(&mut self, content: Vec<u8>) {
        let version = Version::new(&self.get_object_name(), self.clock + 10 * SECOND, content);
        if let Some(live) = self.versions.iter_mut().rfind(|old| old.name == version.name) {
            live.deleted = Some(version.created);
        }
        self.versions.push(version);
    }
}
