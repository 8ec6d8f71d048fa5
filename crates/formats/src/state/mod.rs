//! State files. Takes the bytes of a version and of the one before it, and returns a [`State`] and the instances that
//! differ. Successive versions share most of their bytes, so only the instances whose bytes differ are parsed.

mod cursor;
mod instance;
mod legacy;
mod resources;

use std::ops::Range;
use std::sync::Arc;

use super::{ReadError, Value};
use cursor::Cursor;
pub use instance::Instance;
use resources::{Resource, ResourceReader};

/// One version of a state. Each managed instance is converted to a `T`.
pub struct State<T> {
    pub lineage: String,
    pub serial: u64,
    resources: Vec<Resource<T>>,
    /// Instances without a byte range to compare: those of formats 1 to 3, and those from [`Self::from_instances`].
    untracked: Vec<Arc<T>>,
    /// The byte ranges of the other top-level objects and arrays, such as `outputs`.
    skipped_ranges: Vec<Range<usize>>,
}

/// The instances that two versions do not share byte for byte.
pub struct StateDiff<T> {
    pub old: Vec<Arc<T>>,
    pub new: Vec<Arc<T>>,
}

impl<T> Default for State<T> {
    fn default() -> Self {
        Self {
            lineage: String::new(),
            serial: 0,
            resources: Vec::new(),
            untracked: Vec::new(),
            skipped_ranges: Vec::new(),
        }
    }
}

impl<T> State<T> {
    /// Creates a version whose bytes are not available, so that the next version is parsed in full.
    pub fn from_instances(instances: Vec<Arc<T>>) -> Self {
        Self { untracked: instances, ..Self::default() }
    }

    /// Managed instances, deposed ones included.
    pub fn instances(&self) -> impl Iterator<Item = &Arc<T>> {
        self.resources.iter().flat_map(Resource::instances).chain(&self.untracked)
    }

    /// Decodes `bytes`, the version after `self`, which was decoded from `previous_bytes`. `convert` is called for each
    /// instance that is parsed. For a first version, call this on `State::default()`.
    pub fn read_next(
        &self,
        previous_bytes: &[u8],
        bytes: &[u8],
        convert: &mut dyn FnMut(Instance) -> T,
    ) -> Result<(Self, StateDiff<T>), ReadError> {
        let mut cursor = Cursor::new(bytes, 0);
        match cursor.peek() {
            Some(b'{') => {}
            Some(_) => return Err(ReadError::malformed("the file is not a state: it is not a JSON object")),
            None => return Err(ReadError::malformed("the file is empty")),
        }
        let mut next = Self::default();
        let mut resources = ResourceReader::new(&self.resources, previous_bytes, bytes);
        let (mut version, mut is_encrypted, mut has_body) = (None::<u64>, false, false);
        cursor.for_each_field(|cursor, name| {
            match name {
                "version" => version = Some(cursor.read_value()?),
                "serial" => next.serial = cursor.read_value()?,
                "lineage" => next.lineage = cursor.read_value::<Option<String>>()?.unwrap_or_default(),
                "resources" if version.is_none_or(|version| version == 4) => {
                    cursor.for_each_item(|cursor| resources.read_resource(cursor, convert))?
                }
                "modules" if version.is_none_or(|version| version < 4) => {
                    let instances = legacy::convert_modules(cursor.read_value()?, bytes.len())?;
                    next.untracked = instances.into_iter().map(|instance| Arc::new(convert(instance))).collect();
                }
                _ => next.skipped_ranges.extend(self.skip_value(previous_bytes, cursor)?),
            }
            is_encrypted |= name == "encryption_version";
            has_body |= matches!(name, "resources" | "modules" | "lineage" | "serial");
            Ok(())
        })?;
        match version {
            _ if is_encrypted => return Err(ReadError::Encrypted),
            _ if cursor.peek().is_some() => return Err(cursor.create_syntax_error()),
            Some(1..=4) if has_body => {}
            Some(version @ 5..) => {
                return Err(ReadError::Malformed(format!(
                    "the file has state format {version}, which is newer than the supported 4; upgrade tfchurn"
                )));
            }
            _ => return Err(ReadError::malformed("the file is not a state: it has no format version or no content")),
        }
        let mut difference;
        (next.resources, difference) = resources.finish();
        difference.old.extend(self.untracked.iter().cloned());
        difference.new.extend(next.untracked.iter().cloned());
        Ok((next, difference))
    }

    /// Validates and skips an unused value. Returns its byte range if it is an object or an array.
    fn skip_value(&self, previous_bytes: &[u8], cursor: &mut Cursor<'_>) -> Result<Option<Range<usize>>, ReadError> {
        const MAX_COMPARED_RANGES: usize = 4;
        let mut previous = self.skipped_ranges.iter().take(MAX_COMPARED_RANGES);
        if let Some(span) = previous.find_map(|span| cursor.skip_if_equal(&previous_bytes[span.clone()])) {
            return Ok(Some(span));
        }
        let start = cursor.offset;
        Ok(matches!(cursor.read_value()?, Value::Map(_) | Value::List(_)).then_some(start..cursor.offset))
    }
}
