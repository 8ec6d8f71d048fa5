//! Converts the values of one planned change into [`AttributeChange`]s.

use foldhash::HashSet;
use tfchurn_formats::plan::{Action, Change, PlanFormat, Reason};
use tfchurn_formats::{Path, Value};

use super::MAX_ATTRIBUTES;
use super::diff::{self, Leaf, strip_indexes};
use super::diff_kind::{self, as_document};
use super::origins::OriginResolver;
use crate::facts::priority::retain_significant;
use crate::facts::{
    AttributeChange, ChangeAnnotations, DiffKind, FingerprintKey, Normalization, Side, ValueClass, ValueDigest, roles,
};

/// The maximum number of removed, and of added, scalars that are fingerprinted in one document.
const MAX_DOCUMENT_VALUES: usize = 20;

/// How many of the [`MAX_ATTRIBUTES`] are reserved for each kind of leaf that a count depends on.
const RESERVED_PER_KIND: usize = 2;

/// What the Google provider plans for `detect_md5hash` in place of the new hash.
const HASH_PLACEHOLDER: &str = "different hash";

pub struct AttributeExtractor<'a> {
    pub key: &'a FingerprintKey,
    pub form: PlanFormat,
    pub resolver: &'a OriginResolver<'a>,
}

impl<'a> AttributeExtractor<'a> {
    /// Returns a sample of the attributes that a create sets or a delete removes, enough to recognize the object.
    pub fn extract_sample(&self, change: &Change) -> Vec<AttributeChange> {
        let mut leaves = diff::diff_attributes(&change.before, &change.after, &change.sensitive_paths);
        leaves.retain(|leaf| !matches!(leaf.after, Value::Unknown));
        leaves.sort_by_key(|leaf| (leaf.before.as_text().or(leaf.after.as_text()) == Some("false"), leaf.path.0.len()));
        let mut leaves: Vec<_> = leaves.iter().map(|leaf| (leaf.path.to_string(), leaf)).collect();
        leaves.retain(|(path, _)| !roles::is_output(path) && !roles::is_label_copy(path));
        let is_false = |leaf: &Leaf<'_>| leaf.before.as_text().or(leaf.after.as_text()) == Some("false");
        retain_significant(
            &mut leaves,
            MAX_ATTRIBUTES,
            |(path, _)| path,
            |(_, leaf)| (is_false(leaf), leaf.path.0.len() > 1),
        );
        leaves
            .iter()
            .map(|(path, leaf)| self.create_attribute_change(leaf, path, false, ChangeAnnotations::default()))
            .collect()
    }

    /// Returns the attributes that an update or a replacement changes, without computed ones that only become unknown.
    /// `drift` is what the refresh found for the same object.
    pub fn extract_changed(&self, change: &'a Change, drift: Option<&Change>) -> Vec<AttributeChange> {
        let forcing = PathSet::new(&change.replace_paths);
        let mut leaves = diff::diff_attributes(&change.before, &change.after, &change.sensitive_paths);
        add_marked_paths(&mut leaves, change);
        if leaves.is_empty() && change.action == Action::Update && change.sensitive_paths.is_empty() {
            // The only difference is between an empty value and a missing one.
            leaves = diff::diff_document(&change.before, &change.after);
            leaves.retain(|leaf| !leaf.path.0.is_empty());
        }
        for leaf in leaves.iter_mut().filter(|leaf| leaf.after.as_text() == Some(HASH_PLACEHOLDER)) {
            leaf.after = &Value::Sensitive;
        }
        let is_unexplained = change.action == Action::Update
            || change.replace_paths.is_empty() && matches!(change.reason, None | Some(Reason::CannotUpdate));
        let mut leaves: Vec<_> = (leaves.into_iter())
            .map(|leaf| (forcing.covers(&leaf.path), leaf.path.to_string(), leaf))
            .filter(|(forces, path, leaf)| *forces || self.is_relevant(change, leaf, path, is_unexplained))
            .collect();
        if leaves.iter().any(|(_, path, _)| !roles::is_label_copy(path)) {
            leaves.retain(|(forces, path, _)| *forces || !roles::is_label_copy(path));
        }
        let drift_values = drift.map(DriftValues::new).unwrap_or_default();
        // Counts and findings depend on whether any leaf undoes drift, and on whether any has two known values that a
        // state can confirm. The first few of each kind therefore take precedence even over forcing leaves.
        let (mut drift_count, mut known_count) = (0, 0);
        retain_significant(
            &mut leaves,
            MAX_ATTRIBUTES,
            |(_, path, _)| path,
            |(forces, path, leaf)| {
                let is_drift = drift_count < RESERVED_PER_KIND
                    && drift_values.is_undone_by(leaf)
                    && !matches!(diff_kind::classify_leaf(leaf), Some(DiffKind::Equivalent(_)));
                let is_known = known_count < RESERVED_PER_KIND
                    && !roles::is_label_or_description(path)
                    && [leaf.before, leaf.after]
                        .iter()
                        .all(|value| value.as_text().is_some_and(|text| !text.is_empty()));
                drift_count += usize::from(is_drift);
                known_count += usize::from(is_known);
                (!is_drift && !is_known, !forces)
            },
        );
        let attributes = leaves.iter().map(|(forces, path, leaf)| {
            let resolved = if *forces || is_unexplained {
                self.resolver.resolve_attribute(change, leaf, path)
            } else {
                ChangeAnnotations::default()
            };
            let is_reformatted = leaf.before == leaf.after && change.reformatted_paths.contains(&leaf.path);
            let relation = if is_reformatted {
                Some(DiffKind::Equivalent(Normalization::Whitespace))
            } else {
                diff_kind::classify_leaf(leaf)
            };
            let relation = relation
                .filter(|_| is_reformatted || leaf.before != leaf.after)
                .map(|relation| detect_build_number(relation, change, leaf));
            let undoes_drift = !matches!(relation, Some(DiffKind::Equivalent(_))) && drift_values.is_undone_by(leaf);
            self.create_attribute_change(
                leaf,
                path,
                *forces,
                ChangeAnnotations {
                    diff_kind: relation,
                    reverts_drift: undoes_drift,
                    is_list_member: leaf.is_list_member,
                    ..resolved
                },
            )
        });
        let mut attributes: Vec<_> = attributes.collect();
        attributes.sort_by(|a, b| a.path.cmp(&b.path));
        attributes
    }

    /// Whether to keep `leaf`, which is not marked as forcing replacement. `is_unexplained` means that no forcing
    /// attribute or reason explains the change.
    fn is_relevant(&self, change: &Change, leaf: &Leaf<'_>, path: &str, is_unexplained: bool) -> bool {
        match leaf.after {
            _ if roles::is_output(path) && !(leaf.before.as_text().is_some() && leaf.after.as_text().is_some()) => {
                false
            }
            Value::Unknown if is_unexplained => {
                self.resolver.is_configured(&change.address, &leaf.path).unwrap_or_else(|| {
                    if change.action == Action::Update {
                        !leaf.before.is_empty() || leaf.is_list_member || roles::is_known_argument(path)
                    } else {
                        roles::is_known_argument(path)
                    }
                })
            }
            Value::Unknown => false,
            Value::Sensitive => is_unexplained,
            // A replacement drops the zeros that the provider had filled in.
            Value::Null => change.action == Action::Update || !matches!(leaf.before.as_text(), Some("false" | "0")),
            _ => true,
        }
    }

    fn create_attribute_change(
        &self,
        leaf: &Leaf<'_>,
        path: &str,
        forces: bool,
        mut annotations: ChangeAnnotations,
    ) -> AttributeChange {
        let (before, after) = (self.digest_side(leaf.before), self.digest_side(leaf.after));
        if before.get_digest().is_some() && after.get_digest().is_some() {
            // A heredoc does not show whether its text ends with a newline.
            let is_exact = |value: &Value| {
                value.as_text().is_some_and(|text| self.form != PlanFormat::Text || !text.contains('\n'))
            };
            annotations.is_inexact = leaf.is_realigned || !is_exact(leaf.before) || !is_exact(leaf.after);
        }
        if let (Some(old), Some(new)) = (as_document(leaf.before), as_document(leaf.after)) {
            // Providers reformat JSON before they store it.
            annotations.is_inexact = true;
            let inner = diff::diff_document(&old, &new);
            let sample_fingerprints = |side: for<'b> fn(&'b Leaf<'b>) -> &'b Value| {
                let texts = inner.iter().filter_map(|leaf| side(leaf).as_text()).take(MAX_DOCUMENT_VALUES);
                texts.map(|text| ValueDigest::compute(text, self.key).normalized).collect()
            };
            (annotations.removed_values, annotations.added_values) =
                (sample_fingerprints(|leaf| leaf.before), sample_fingerprints(|leaf| leaf.after));
        }
        AttributeChange {
            path: path.into(),
            before,
            after,
            forces_replacement: forces,
            annotations: annotations.into_boxed(),
        }
    }

    fn digest_side(&self, value: &Value) -> Side {
        match (value, value.as_text()) {
            (Value::Unknown, _) => Side::Unknown,
            (Value::Sensitive, _) => Side::Hidden,
            _ if value.is_empty() => Side::Absent,
            (_, Some(text)) => Side::Known(ValueDigest::compute(text, self.key)),
            (_, None) => {
                let fingerprint = self.key.compute_fingerprint(&diff::format_canonical(value));
                let classes = diff::collect_scalars(value, MAX_ATTRIBUTES).into_iter().map(ValueClass::classify);
                let class = classes.filter(|class| class.is_generated()).max().unwrap_or_default();
                Side::Known(ValueDigest { exact: fingerprint, normalized: fingerprint, class })
            }
        }
    }
}

/// Reclassifies the number in a `name` and `value` pair as a build number, if the name suggests one.
fn detect_build_number(relation: DiffKind, change: &Change, leaf: &Leaf<'_>) -> DiffKind {
    let is_named = || {
        let pair = change.after.get_path(&Path(leaf.path.0[..leaf.path.0.len().saturating_sub(1)].to_vec()));
        leaf.path.0.len() > 1
            && pair.entries().len() < MAX_ATTRIBUTES
            && pair.get("name").as_text().is_some_and(roles::is_build_attribute)
    };
    if relation == DiffKind::Differs(ValueClass::Number) && is_named() {
        DiffKind::Differs(ValueClass::Build)
    } else {
        relation
    }
}

/// Adds the paths that the plan marks as forcing or reformatted, although their old and new values look equal.
fn add_marked_paths<'a>(leaves: &mut Vec<Leaf<'a>>, change: &'a Change) {
    if change.replace_paths.is_empty() && change.reformatted_paths.is_empty() {
        return;
    }
    let mut covered_paths = PathSet::new(leaves.iter().map(|leaf| &leaf.path));
    let sensitive_paths: HashSet<Path> = change.sensitive_paths.iter().map(strip_indexes).collect();
    for marked in change
        .reformatted_paths
        .iter()
        .take(4 * MAX_ATTRIBUTES)
        .chain(change.replace_paths.iter().take(4 * MAX_ATTRIBUTES))
    {
        let mut prefixes = (1..=marked.0.len()).map(|length| Path(marked.0[..length].to_vec()));
        let path =
            prefixes.find(|prefix| sensitive_paths.contains(&strip_indexes(prefix))).unwrap_or_else(|| marked.clone());
        if !path.0.is_empty() && !covered_paths.covers(&path) {
            covered_paths.insert(&path);
            leaves.push(Leaf {
                before: change.before.get_path(&path),
                after: change.after.get_path(&path),
                path,
                is_list_member: false,
                is_realigned: false,
            });
        }
    }
}

/// A set of paths, compared without their indexes.
#[derive(Default)]
struct PathSet {
    marked: HashSet<Path>,
    ancestors: HashSet<Path>,
}

impl PathSet {
    fn new<'a>(paths: impl IntoIterator<Item = &'a Path>) -> Self {
        let mut set = Self::default();
        paths.into_iter().for_each(|path| set.insert(path));
        set
    }

    fn insert(&mut self, path: &Path) {
        let mut keys = strip_indexes(path);
        self.marked.insert(keys.clone());
        while keys.0.pop().is_some() && self.ancestors.insert(keys.clone()) {}
    }

    /// Whether `path` is in the set, or is an ancestor or descendant of a path that is.
    fn covers(&self, path: &Path) -> bool {
        if self.marked.is_empty() {
            return false;
        }
        let mut keys = strip_indexes(path);
        let mut is_covered = self.ancestors.contains(&keys);
        while !is_covered && !keys.0.is_empty() {
            is_covered = self.marked.contains(&keys);
            keys.0.pop();
        }
        is_covered
    }
}

/// The paths and values that the refresh found changed: `before` is from the state, and `after` from the real object.
#[derive(Default)]
struct DriftValues {
    before: HashSet<(Path, String)>,
    after: HashSet<(Path, String)>,
}

impl DriftValues {
    fn new(drift: &Change) -> Self {
        let mut drift_values = Self::default();
        let is_blank = |value: &Value| value.is_empty() || matches!(value.as_text(), Some("false" | "0"));
        for leaf in diff::diff_attributes(&drift.before, &drift.after, &drift.sensitive_paths) {
            if !(is_blank(leaf.before) && is_blank(leaf.after) || roles::is_output(&leaf.path.to_string())) {
                drift_values.before.extend(Self::get_entry(&leaf, leaf.before));
                drift_values.after.extend(Self::get_entry(&leaf, leaf.after));
            }
        }
        drift_values
    }

    fn get_entry(leaf: &Leaf<'_>, value: &Value) -> Option<(Path, String)> {
        (!value.is_empty()).then(|| (strip_indexes(&leaf.path), diff::format_canonical(value)))
    }

    fn is_undone_by(&self, leaf: &Leaf<'_>) -> bool {
        let contains = |set: &HashSet<_>, value| {
            !set.is_empty() && Self::get_entry(leaf, value).is_some_and(|entry| set.contains(&entry))
        };
        !matches!(leaf.after, Value::Unknown)
            && (contains(&self.after, leaf.before) || contains(&self.before, leaf.after))
    }
}
