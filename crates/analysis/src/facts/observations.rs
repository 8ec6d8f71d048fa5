//! The facts that `diagnose::checks` needs, extracted while the values of a state or plan are in memory.
//!
//! An *observation* is about one instance in a state. A *plan hint* comes from the configuration in a saved plan, and
//! locates the source line at fault. Neither holds an attribute value.

use itertools::Itertools;
use tfchurn_formats::config::{Config, Location, Origin, ValueSources};
use tfchurn_formats::plan::Plan;
use tfchurn_formats::{Address, Path, Step, Value};

use super::{Fingerprint, FingerprintKey};

/// The maximum length of [`AccountHint::empty_values`].
const MAX_EMPTY_VALUES: usize = 3;

/// A fact about one instance in a state. Each check has one variant.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Observation {
    DefaultServiceAccount(AccountObservation),
}

/// A fact about one resource block in a saved plan's configuration. Each check has one variant.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PlanHint {
    DefaultServiceAccount(AccountHint),
}

/// Whether one workload of an instance runs as the default Compute Engine service account.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AccountObservation {
    pub workload: Workload,
    /// `false` only for [`Workload::Pool`], whose observation overrides the cluster's stale copy of the pool.
    pub is_default: bool,
    /// Identifies a node pool. It is equal for the pool's own resource and for its entry in the cluster.
    pub pool: Option<Fingerprint>,
    /// The cluster sets `remove_default_node_pool`, so the pools that it lists are probably separate resources.
    pub probably_managed_elsewhere: bool,
}

/// How the configuration sets the service account of one workload of a resource block.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AccountHint {
    pub block: String,
    pub workload: Workload,
    /// The location of the account argument, or of the block if `is_set` is false.
    pub location: Location,
    pub is_set: bool,
    /// Where a custom account is passed to an enclosing module, or to the argument by a root variable.
    pub passed_at: Option<Location>,
    /// A custom account is among the inputs of the argument's expression.
    pub uses_custom_account: bool,
    /// The literals that can become the argument's value and that select the default account.
    pub empty_values: Vec<Location>,
}

/// The part of a resource that runs as a service account.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Workload {
    /// A `google_container_node_pool` resource.
    Pool,
    /// The pool that a cluster creates from its own `node_config`.
    DefaultPool,
    /// The entry at this index of a cluster's `node_pool`.
    InlinePool(usize),
    Autopilot,
    AutoProvisioning,
    Instance,
    Template,
}

impl Workload {
    /// Returns the workloads that a resource of `resource_type` can configure, the main one first.
    fn list_for_type(resource_type: &str) -> &'static [Self] {
        match resource_type {
            "google_container_node_pool" => &[Self::Pool],
            "google_container_cluster" => &[Self::DefaultPool, Self::InlinePool(0), Self::AutoProvisioning],
            "google_compute_instance"
            | "google_compute_instance_from_template"
            | "google_compute_instance_from_machine_image" => &[Self::Instance],
            "google_compute_instance_template" | "google_compute_region_instance_template" => &[Self::Template],
            _ => &[],
        }
    }

    /// Returns the nested blocks around the argument that sets the account, and the name of that argument.
    pub fn get_argument(self) -> (&'static [&'static str], &'static str) {
        match self {
            Self::Pool | Self::DefaultPool => (&["node_config"], "service_account"),
            Self::InlinePool(_) => (&["node_pool", "node_config"], "service_account"),
            Self::Autopilot | Self::AutoProvisioning => {
                (&["cluster_autoscaling", "auto_provisioning_defaults"], "service_account")
            }
            Self::Instance | Self::Template => (&["service_account"], "email"),
        }
    }

    fn build_argument_path(self) -> Path {
        let (blocks, name) = self.get_argument();
        let mut steps: Vec<_> = blocks.iter().flat_map(|block| [Step::Key((*block).into()), Step::Index(0)]).collect();
        if let Self::InlinePool(index) = self {
            steps[1] = Step::Index(index);
        }
        steps.push(Step::Key(name.into()));
        Path(steps)
    }
}

/// Extracts the observations of one instance. Runs for each new or changed instance, so it returns at once for a
/// `resource_type` that no check covers.
pub fn extract_observations(resource_type: &str, attributes: &Value, key: &FingerprintKey) -> Vec<Observation> {
    observe_accounts(resource_type, attributes, key).into_iter().map(Observation::DefaultServiceAccount).collect()
}

/// Extracts the hints for the resource blocks of `plan`. Only a saved plan contains the configuration that they need.
pub fn extract_plan_hints(plan: &Plan, config: &Config<'_>) -> Vec<PlanHint> {
    if plan.modules.is_empty() {
        return Vec::new();
    }
    let addresses =
        plan.prior_instances.iter().map(|held| &held.0).chain(plan.changes.iter().map(|change| &change.address));
    let checked = addresses.filter(|address| {
        // The substring search avoids parsing most addresses.
        address.as_str().contains("google_co") && !Workload::list_for_type(address.resource_type()).is_empty()
    });
    let hints = checked.unique_by(|address| address.block()).flat_map(|address| {
        let workloads = Workload::list_for_type(address.resource_type()).iter();
        workloads.filter_map(move |workload| trace_account(plan, config, address, *workload))
    });
    hints.map(PlanHint::DefaultServiceAccount).collect()
}

fn observe_accounts(resource_type: &str, attributes: &Value, key: &FingerprintKey) -> Vec<AccountObservation> {
    let Some(&main_workload) = Workload::list_for_type(resource_type).first().filter(|_| !attributes.is_empty()) else {
        return Vec::new();
    };
    let observe = |workload: Workload| AccountObservation {
        workload,
        is_default: is_default_account(attributes.get_path(&workload.build_argument_path())),
        pool: None,
        probably_managed_elsewhere: false,
    };
    let mut observations = match main_workload {
        Workload::Pool => {
            let pool = Some(compute_pool_fingerprint(attributes, attributes.get("cluster"), attributes, key));
            return vec![AccountObservation { pool, ..observe(main_workload) }];
        }
        Workload::Instance | Workload::Template => {
            // A machine whose `service_account` block is missing or empty has no account at all.
            let block = get_first_block(attributes, "service_account");
            let has_account = !block.get("email").is_empty() || !block.get("scopes").is_empty();
            Vec::from_iter(has_account.then(|| observe(main_workload)))
        }
        _ if is_true(attributes.get("enable_autopilot")) => {
            // Older providers record the account only under `node_config`.
            let is_recorded = !attributes.get_path(&Workload::Autopilot.build_argument_path()).is_empty();
            let recorded_as = if is_recorded { Workload::Autopilot } else { main_workload };
            vec![AccountObservation { workload: Workload::Autopilot, ..observe(recorded_as) }]
        }
        _ => {
            let removes_default_pool = is_true(attributes.get("remove_default_node_pool"));
            let pools = attributes.get("node_pool").items();
            let listed_pools = pools.iter().enumerate().filter_map(|(index, pool)| {
                let is_default_pool = pool.get("name").as_text() == Some("default-pool");
                (!(removes_default_pool && is_default_pool)).then(|| AccountObservation {
                    workload: if is_default_pool { Workload::DefaultPool } else { Workload::InlinePool(index) },
                    pool: Some(compute_pool_fingerprint(attributes, attributes.get("name"), pool, key)),
                    probably_managed_elsewhere: removes_default_pool,
                    ..observe(Workload::InlinePool(index))
                })
            });
            // If the cluster lists pools, its own `node_config` only repeats the first of them.
            let has_unlisted_pool =
                pools.is_empty() && !removes_default_pool && !attributes.get("node_config").is_empty();
            let is_auto_provisioned = is_true(get_first_block(attributes, "cluster_autoscaling").get("enabled"));
            listed_pools
                .chain(has_unlisted_pool.then(|| observe(Workload::DefaultPool)))
                .chain(is_auto_provisioned.then(|| observe(Workload::AutoProvisioning)))
                .collect()
        }
    };
    observations.retain(|observation| observation.is_default);
    observations
}

/// `resource` holds the attributes of the cluster or of the pool. Both have the cluster's project and location.
fn compute_pool_fingerprint(resource: &Value, cluster_name: &Value, pool: &Value, key: &FingerprintKey) -> Fingerprint {
    let locations = ["location", "zone", "region"].map(|name| resource.get(name));
    let location = locations.into_iter().find(|location| !location.is_empty()).unwrap_or(&Value::Null);
    let names = [resource.get("project"), location, cluster_name, pool.get("name")];
    key.compute_joint_fingerprint(names.map(|name| get_last_segment(name.as_text().unwrap_or_default())))
}

/// Traces the account argument of `workload` through the configuration of the block of `address`.
fn trace_account(plan: &Plan, config: &Config<'_>, address: &Address, workload: Workload) -> Option<AccountHint> {
    let block_location = config.locate_block(address)?;
    if matches!(workload, Workload::InlinePool(_)) {
        config.trace(address, &Path(vec![Step::Key("node_pool".into())])).argument?;
    }
    let expression = config.trace_with_constants(address, &workload.build_argument_path());
    let find_account_variable = |expression: &ValueSources| {
        let is_account =
            |origin: &Origin| matches!(origin, Origin::Variable(name) if is_custom_account(plan.variables.get(name)));
        expression.trace.origins.iter().find(|(origin, _)| is_account(origin)).map(|(_, location)| location.clone())
    };
    let uses_custom_account = |expression: &ValueSources| {
        expression.constants.iter().any(|constant| is_custom_account(&constant.value))
            || expression.trace.origins.iter().any(|(origin, _)| is_account_resource(origin))
            || find_account_variable(expression).is_some()
    };
    let module_input = config.trace_module_inputs(address, is_account_input).into_iter().find(uses_custom_account);
    let empty_values =
        expression.constants.iter().filter(|constant| constant.is_verbatim && is_default_account(&constant.value));
    Some(AccountHint {
        block: address.block(),
        workload,
        is_set: expression.trace.argument.is_some(),
        passed_at: module_input.and_then(|input| input.trace.argument).or_else(|| find_account_variable(&expression)),
        uses_custom_account: uses_custom_account(&expression),
        empty_values: empty_values.map(|constant| constant.location.clone()).dedup().take(MAX_EMPTY_VALUES).collect(),
        location: expression.trace.argument.unwrap_or(block_location),
    })
}

/// Whether `account` is empty, `default` or `PROJECT_NUMBER-compute@developer.gserviceaccount.com`.
fn is_default_account(account: &Value) -> bool {
    let is_default_email = |name: &str| {
        let number = name.strip_suffix("-compute@developer.gserviceaccount.com");
        number.is_some_and(|number| !number.is_empty() && number.bytes().all(|digit| digit.is_ascii_digit()))
    };
    account.is_empty()
        || account.as_text().map(get_last_segment).is_some_and(|name| name == "default" || is_default_email(name))
}

/// Whether `value` is the email address of a user-managed account, or the end of one in a template.
fn is_custom_account(value: &Value) -> bool {
    value.as_text().is_some_and(|text| text.ends_with(".iam.gserviceaccount.com"))
}

fn is_account_input(input_name: &str) -> bool {
    input_name.contains("service_account") || input_name.split('_').any(|word| word == "sa")
}

fn is_account_resource(origin: &Origin) -> bool {
    let (Origin::Resource(block) | Origin::Data(block)) = origin else { return false };
    block.rsplit('.').nth(1) == Some("google_service_account")
}

fn is_true(flag: &Value) -> bool {
    flag.as_text() == Some("true")
}

fn get_last_segment(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn get_first_block<'v>(attributes: &'v Value, block_name: &str) -> &'v Value {
    attributes.get(block_name).items().first().unwrap_or(&Value::Null)
}
