//! Builds a ledger from state text, as ingestion does.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tfchurn_analysis::facts::state::StateDiffer;
use tfchurn_analysis::facts::{FingerprintKey, Millis};
use tfchurn_analysis::history::{LedgerHeader, LockEntry, MemoryStore, StateEntry};
use tfchurn_analysis::summary::Workspace;
use tfchurn_formats::lock::Lock;
use tfchurn_formats::{Address, InstanceKey};

use super::{UNBOUNDED, analyze_store};

pub const APPLY: &str = "OperationTypeApply";
pub const PLAN: &str = "OperationTypePlan";
/// The time between two events.
const TICK: Millis = 10_000;

/// The address, the attributes, and further fields of the instance.
pub type Instance = (String, Value, Value);

pub fn make_instance(address: &str, attributes: Value) -> Instance {
    (address.to_owned(), attributes, json!({}))
}

pub fn make_key() -> FingerprintKey {
    FingerprintKey::from_secret(b"k")
}

pub struct HistoryBuilder {
    pub store: MemoryStore,
    pub header: LedgerHeader,
    differ: StateDiffer,
    pub now: Millis,
    pub serial: u64,
    pub lineage: String,
}

impl HistoryBuilder {
    pub fn new() -> Self {
        let (store, header) = Default::default();
        Self { store, header, differ: StateDiffer::new(make_key(), None), now: 0, serial: 0, lineage: "first".into() }
    }

    /// Reads the state against the previous bytes and against a stored snapshot, and asserts that the facts are equal.
    pub fn write_state(&mut self, instances: &[Instance]) -> &mut Self {
        let mut resources: BTreeMap<String, Value> = BTreeMap::new();
        for (address, attributes, fields) in instances {
            let (address, mut instance) = (Address::parse(address).unwrap(), fields.clone());
            instance["attributes"] = attributes.clone();
            instance["index_key"] = match address.key() {
                Some(InstanceKey::Index(index)) => json!(index),
                Some(InstanceKey::Name(name)) => json!(name),
                None => Value::Null,
            };
            let block =
                json!({"mode": "managed", "type": address.resource_type(), "name": address.name(), "instances": []});
            resources.entry(address.block()).or_insert(block)["instances"].as_array_mut().unwrap().push(instance);
        }
        (self.now, self.serial) = (self.now + TICK, self.serial + 1);
        let resources: Vec<_> = resources.into_values().collect();
        let state = json!({"version": 4, "serial": self.serial, "lineage": self.lineage, "resources": resources});
        let mut restarted = StateDiffer::new(make_key(), self.differ.create_snapshot());
        let facts = self.differ.read_next_version(self.now, self.now, &mut state.to_string().into_bytes()).unwrap();
        assert_eq!(
            restarted.read_next_version(self.now, self.now, &mut state.to_string().into_bytes()).unwrap(),
            facts
        );
        self.store.states.push(StateEntry { sequence: 0, created: self.now, is_baseline: false, facts: Ok(facts) });
        self
    }

    /// Adds a lock for `operation` that covers one state version for each of `writes`.
    pub fn run_command(&mut self, operation: &str, writes: &[&[Instance]]) -> &mut Self {
        self.now += TICK;
        let created = self.now;
        writes.iter().for_each(|instances| _ = self.write_state(instances));
        self.now += TICK;
        let lock = Ok(Lock { operation: operation.into(), who: "ci@runner".into(), requested_at: None });
        self.store.locks.push(LockEntry { sequence: 0, created, ended: Some(self.now), lock });
        self
    }

    pub fn apply(&mut self, instances: &[Instance]) -> &mut Self {
        self.run_command(APPLY, &[instances])
    }

    pub fn summarize(&self) -> Workspace {
        analyze_store(&mut self.store.clone(), &self.header, None, UNBOUNDED).workspace
    }
}
