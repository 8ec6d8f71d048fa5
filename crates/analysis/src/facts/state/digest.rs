//! Converts one instance of a state into fingerprints, and compares two such digests.

use std::cell::LazyCell;
use std::sync::Arc;

use compact_str::CompactString;
use foldhash::HashSet;
use itertools::{EitherOrBoth, Itertools};
use tfchurn_formats::expansion::{MAX_COPIED_NAME_BYTES, can_expand_paths};
use tfchurn_formats::state::Instance;
use tfchurn_formats::{Address, Path, Value};

use super::identity_rules::{IdMeaning, get_identity_rule, normalize_identity_value};
use crate::facts::observations::{Observation, extract_observations};
use crate::facts::priority::retain_significant;
use crate::facts::{AttributeChange, Fingerprint, FingerprintKey, Side, ValueClass, ValueDigest, roles};

/// The facts that distinguish one object from another at the same address.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Identity {
    /// See [`FingerprintKey::compute_instance_fingerprint`].
    pub instance_fingerprint: Option<Fingerprint>,
    /// The fingerprint of the resource type and the lower-case id. It does not depend on the address.
    pub id: Option<Fingerprint>,
    /// The id is a resource path or an ARN, which identifies the same object in any workspace.
    pub is_id_global: bool,
    /// The path and fingerprint of each attribute that is assigned at creation and never updated.
    pub identity_attributes: Vec<(CompactString, Fingerprint)>,
    pub tainted: bool,
    pub observations: Vec<Observation>,
}

impl Identity {
    /// Whether any identity attribute that both have differs. Returns `None` if they have none in common.
    pub fn identity_attributes_differ(&self, other: &Self) -> Option<bool> {
        let pairs = self.identity_attributes.iter().filter_map(|(name, own)| {
            Some(other.identity_attributes.iter().find(|attribute| attribute.0 == name)?.1 != *own)
        });
        pairs.reduce(|any_differs, differs| any_differs || differs)
    }
}

/// One instance of a state, with digests in place of its values.
#[derive(Debug, Clone, PartialEq)]
pub struct InstanceDigest {
    pub address: Address,
    pub deposed: bool,
    pub identity: Identity,
    pub dependencies: Vec<Arc<str>>,
    /// Each non-empty scalar, sorted by path.
    pub leaves: Vec<(Arc<str>, ValueDigest)>,
    /// The paths of the attributes that the id is built from. Empty if the instance has identity attributes.
    pub id_component_paths: Vec<Arc<str>>,
}

impl InstanceDigest {
    /// Whether the id and an attribute that it is built from both differ in `new`. A provider upgrade can change the
    /// id's format alone.
    pub fn has_id_component_changed(&self, new: &Self) -> bool {
        if self.identity.id == new.identity.id {
            return false;
        }
        let old_components: HashSet<_> = self.id_component_paths.iter().collect();
        let differs = |path: &Arc<str>| {
            self.find_leaf(path).zip(new.find_leaf(path)).is_some_and(|(old, new)| old.normalized != new.normalized)
        };
        new.id_component_paths.iter().any(|path| old_components.contains(path) && differs(path))
    }

    pub fn find_leaf(&self, path: &str) -> Option<ValueDigest> {
        self.leaves.binary_search_by(|leaf| (*leaf.0).cmp(path)).ok().map(|index| self.leaves[index].1)
    }
}

struct FlattenContext<'a> {
    path: String,
    sensitive: HashSet<String>,
    /// The id, if it is built from the instance's arguments.
    id: Option<&'a str>,
    leaves: Vec<(Arc<str>, ValueDigest)>,
    id_component_paths: Vec<Arc<str>>,
}

/// Creates and compares [`InstanceDigest`]s.
pub struct Digester {
    key: FingerprintKey,
    /// Shares the strings of paths and dependencies, which repeat across instances.
    interned: HashSet<Arc<str>>,
}

impl Digester {
    /// The maximum number of attributes that are stored for one change.
    pub const MAX_CHANGED_ATTRIBUTES: usize = 64;

    pub fn new(key: FingerprintKey) -> Self {
        Self { key, interned: HashSet::default() }
    }

    pub(super) fn digest_instance(&mut self, instance: Instance) -> InstanceDigest {
        let identity = self.extract_identity(&instance);
        let is_id_a_name = identity.identity_attributes.is_empty()
            && get_identity_rule(instance.address.resource_type()).id == IdMeaning::Name;
        let mut context = FlattenContext {
            path: String::with_capacity(64),
            sensitive: instance.sensitive_paths.iter().map(Path::to_string).collect(),
            id: instance
                .attributes
                .get("id")
                .as_text()
                .filter(|id| is_id_a_name && id.len() <= 4 * MAX_COPIED_NAME_BYTES),
            leaves: Vec::with_capacity(instance.attributes.entries().len() / 2),
            id_component_paths: Vec::new(),
        };
        let is_wholly_sensitive = instance.sensitive_paths.iter().any(|path| path.0.is_empty());
        if is_wholly_sensitive {
            self.flatten(&instance.attributes, &mut context);
        }
        for (name, value) in
            instance.attributes.entries().iter().filter(|(_, value)| !is_wholly_sensitive && !value.is_empty())
        {
            context.path.clear();
            Path::push_key(&mut context.path, name);
            if value.as_text().is_some() || can_expand_paths(name, value) {
                self.flatten(value, &mut context);
            } else {
                self.push_opaque_leaf(value, &mut context);
            }
        }
        context.leaves.sort_by(|a, b| a.0.cmp(&b.0));
        let dependencies = instance.dependencies.iter().map(|block| self.intern(block)).collect();
        InstanceDigest {
            address: instance.address,
            deposed: instance.is_deposed,
            identity,
            dependencies,
            leaves: context.leaves,
            id_component_paths: context.id_component_paths,
        }
    }

    fn extract_identity(&self, instance: &Instance) -> Identity {
        let resource_type = instance.address.resource_type();
        let id = instance.attributes.get("id").as_text();
        let instance_fingerprint = id.and_then(|id| self.key.compute_instance_fingerprint(&instance.address, id));
        let id = id.filter(|_| instance_fingerprint.is_some());
        let fingerprint_attribute = |name: &&str| {
            let value = name
                .split('.')
                .fold(&instance.attributes, |value, step| value.items().first().unwrap_or(value).get(step));
            let fingerprint = match value.as_text() {
                None if !value.is_empty() => self.fingerprint_collection(value),
                None | Some("" | "0") => return None,
                Some(text) => self.key.compute_joint_fingerprint([resource_type, &normalize_identity_value(text)]),
            };
            Some((CompactString::from(*name), fingerprint))
        };
        Identity {
            instance_fingerprint,
            id: id.map(|id| self.key.compute_joint_fingerprint([resource_type, &id.to_lowercase()])),
            is_id_global: id.is_some_and(|id| {
                id.starts_with("arn:")
                    || id.starts_with("projects/")
                    || id.starts_with("/subscriptions/")
                    || (resource_type.starts_with("google_") && id.contains('/'))
            }),
            identity_attributes: get_identity_rule(resource_type)
                .attributes
                .iter()
                .filter_map(fingerprint_attribute)
                .collect(),
            tainted: instance.is_tainted,
            observations: extract_observations(resource_type, &instance.attributes, &self.key),
        }
    }

    fn flatten(&mut self, value: &Value, context: &mut FlattenContext<'_>) {
        let length = context.path.len();
        match value.as_text() {
            _ if value.is_empty() => {}
            Some(text) => {
                let path = self.intern(&context.path);
                let is_component_of = |id: &str| {
                    id.contains(text.rsplit('/').next().unwrap_or(text)) && !matches!(&*path, "id" | "self_link")
                };
                if matches!(value, Value::String(_)) && context.id.is_some_and(is_component_of) {
                    context.id_component_paths.push(Arc::clone(&path));
                }
                context.leaves.push((path, ValueDigest::compute(text, &self.key)));
            }
            // The keys of a sensitive map are secret too.
            None if context.sensitive.contains(&context.path) => self.push_opaque_leaf(value, context),
            None => {
                for (name, entry) in value.entries().iter().filter(|entry| !entry.1.is_empty()) {
                    Path::push_key(&mut context.path, name);
                    self.flatten(entry, context);
                    context.path.truncate(length);
                }
                for (index, item) in value.items().iter().enumerate() {
                    Path::push_index(&mut context.path, index);
                    self.flatten(item, context);
                    context.path.truncate(length);
                }
            }
        }
    }

    /// Adds the collection `value` as one leaf, without the paths inside it.
    fn push_opaque_leaf(&mut self, value: &Value, context: &mut FlattenContext<'_>) {
        let fingerprint = self.fingerprint_collection(value);
        context.leaves.push((
            self.intern(&context.path),
            ValueDigest { exact: fingerprint, normalized: fingerprint, class: ValueClass::Plain },
        ));
    }

    fn fingerprint_collection(&self, value: &Value) -> Fingerprint {
        fn collect<'a>(value: &'a Value, texts: &mut Vec<&'a str>) {
            texts.extend(value.as_text());
            for (name, entry) in value.entries().iter().sorted_by_key(|entry| &entry.0) {
                texts.push(name);
                collect(entry, texts);
            }
            value.items().iter().for_each(|item| collect(item, texts));
        }
        let mut texts = Vec::new();
        collect(value, &mut texts);
        self.key.compute_joint_fingerprint(texts)
    }

    fn intern(&mut self, text: &str) -> Arc<str> {
        self.interned.get(text).cloned().unwrap_or_else(|| {
            let interned: Arc<str> = text.into();
            self.interned.insert(Arc::clone(&interned));
            interned
        })
    }

    /// Returns the attributes that differ, sorted by path, without those that any refresh changes. Above
    /// [`Self::MAX_CHANGED_ATTRIBUTES`], the components of the id take precedence.
    pub(super) fn diff_attributes(&self, old: &InstanceDigest, new: &InstanceDigest) -> Vec<AttributeChange> {
        let pairs = old.leaves.iter().merge_join_by(&new.leaves, |old, new| old.0.cmp(&new.0));
        let changes = pairs.filter_map(|pair| {
            let (path, before, after) = match pair {
                EitherOrBoth::Both(old, new) if old.1.exact == new.1.exact => return None,
                EitherOrBoth::Left(only) | EitherOrBoth::Right(only) if only.1.class == ValueClass::Zero => {
                    return None;
                }
                EitherOrBoth::Both(old, new) => (&old.0, Side::Known(old.1), Side::Known(new.1)),
                EitherOrBoth::Left(old) => (&old.0, Side::Known(old.1), Side::Absent),
                EitherOrBoth::Right(new) => (&new.0, Side::Absent, Side::Known(new.1)),
            };
            let is_noise = &**path == "etag" || (path.ends_with("fingerprint") && !path.contains('.'));
            (!is_noise).then(|| AttributeChange { path: Arc::clone(path), before, after, ..AttributeChange::default() })
        });
        let mut changes: Vec<_> = changes.collect();
        let id_components = LazyCell::new(|| new.id_component_paths.iter().collect::<HashSet<_>>());
        retain_significant(
            &mut changes,
            Self::MAX_CHANGED_ATTRIBUTES,
            |change| &change.path,
            |change| {
                !id_components.contains(&change.path)
                    || roles::is_label_or_description(&change.path)
                    || roles::is_label_copy(&change.path)
            },
        );
        changes
    }
}
