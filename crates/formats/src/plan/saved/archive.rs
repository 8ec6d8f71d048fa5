//! Takes the zip archive of a saved plan, and returns its members: the plan's bytes, the state and the configuration.

use std::io::{Cursor, Read};

use foldhash::HashMap;
use jiff::Timestamp;
use serde::Deserialize;
use zip::{ExtraField, ZipArchive};

use crate::config::ModuleFiles;
use crate::expansion::check_address_expansion;
use crate::plan::json::IdAttribute;
use crate::{Address, ReadError, Value, decompress, json_scan};

/// A state's lineage and serial come before its outputs and resources.
const STATE_HEADER_BYTES: u64 = 512;

pub struct Archive<'a>(ZipArchive<Cursor<&'a [u8]>>);

impl<'a> Archive<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Self, ReadError> {
        // The central directory is at the end, so a truncated archive fails here.
        let mut zip = ZipArchive::new(Cursor::new(bytes)).map_err(|_| ReadError::Truncated)?;
        let sizes = (0..zip.len()).filter_map(|index| Some(zip.by_index_raw(index).ok()?.size()));
        decompress::check_size(bytes.len(), sizes.fold(0, u64::saturating_add))?;
        Ok(Self(zip))
    }

    pub fn read_member(&mut self, name: &str) -> Result<Vec<u8>, ReadError> {
        self.read_member_prefix(name, u64::MAX)
    }

    /// Reads up to `length` bytes of the member `name`.
    fn read_member_prefix(&mut self, name: &str, length: u64) -> Result<Vec<u8>, ReadError> {
        // The names of configuration files are input, so they are not quoted.
        let label = if name.starts_with("tfconfig/m-") { "tfconfig/m-*" } else { name };
        let create_error = |reason| ReadError::malformed(format_args!("member {label} of the saved plan is {reason}"));
        let member = self.0.by_name(name).map_err(|_| create_error("missing or corrupt"))?;
        // `open` checked the declared size. One more byte verifies the checksum, or shows that the size is wrong.
        let (size, mut bytes) = (member.size(), Vec::new());
        let mut limited = member.take(length.min(size.saturating_add(1)));
        limited.read_to_end(&mut bytes).map_err(decompress::convert_io_error)?;
        if bytes.len() as u64 > size { Err(create_error("larger than its declared size")) } else { Ok(bytes) }
    }

    pub fn read_modification_time(&mut self) -> Option<Timestamp> {
        let seconds = self.0.by_index_raw(0).ok()?.extra_data_fields().find_map(|field| match field {
            ExtraField::ExtendedTimestamp(times) => times.mod_time(),
            _ => None,
        })?;
        Timestamp::from_second(seconds.into()).ok()
    }

    /// Returns `None` if the plan was created without a state.
    pub fn read_lineage_and_serial(&mut self) -> Result<Option<(String, u64)>, ReadError> {
        let header = self.read_member_prefix("tfstate", STATE_HEADER_BYTES)?;
        let field = |field_name: &[u8]| {
            let (_, value) = json_scan::TopLevelFields::new(&header).find(|(name, _)| *name == field_name)?;
            Some(serde_json::Deserializer::from_slice(value))
        };
        let lineage = field(b"lineage").and_then(|mut value| String::deserialize(&mut value).ok());
        let serial = field(b"serial").and_then(|mut value| u64::deserialize(&mut value).ok());
        Ok(lineage.filter(|lineage| !lineage.is_empty()).zip(serial))
    }

    /// Returns the managed instances in the refreshed state, with their ids.
    pub fn read_instances(&mut self) -> Result<Vec<(Address, Value)>, ReadError> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct State {
            resources: Vec<Resource>,
        }
        #[derive(Deserialize)]
        struct Resource {
            #[serde(default)]
            module: String,
            mode: String,
            r#type: String,
            name: String,
            instances: Vec<Instance>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Instance {
            index_key: Value,
            deposed: Option<String>,
            attributes: IdAttribute,
        }

        let json = self.read_member("tfstate")?;
        let state: State = serde_json::from_slice(&json)?;
        let address_bytes = state.resources.iter().map(|resource| {
            (resource.module.len() + resource.r#type.len() + resource.name.len())
                .saturating_mul(resource.instances.len())
        });
        check_address_expansion(address_bytes.fold(0, usize::saturating_add), json.len())?;
        let mut instances = Vec::new();
        for resource in state.resources.into_iter().filter(|resource| resource.mode == "managed") {
            for instance in resource.instances.into_iter().filter(|instance| instance.deposed.is_none()) {
                let key = instance.index_key.to_instance_key();
                let address =
                    Address::from_parts(&resource.module, false, &resource.r#type, &resource.name, key.as_ref());
                instances.extend(address.map(|address| (address, instance.attributes.id)));
            }
        }
        Ok(instances)
    }

    /// Returns the source files of each module call.
    pub fn read_modules(&mut self) -> Result<Vec<ModuleFiles>, ReadError> {
        const MANIFEST: &str = "tfconfig/modules.json";
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "PascalCase")]
        struct ManifestEntry {
            key: String,
            source: String,
            version: Option<String>,
            dir: String,
        }

        if self.0.index_for_name(MANIFEST).is_none() {
            return Ok(Vec::new());
        }
        let names: Vec<String> = self.0.file_names().flatten().map(String::from).collect();
        let mut files = HashMap::<_, Vec<_>>::default();
        for name in &names {
            let key_and_file = name.strip_prefix("tfconfig/m-").and_then(|rest| rest.split_once('/'));
            if let Some((key, file)) = key_and_file.filter(|(_, file)| !file.is_empty()) {
                let text = String::from_utf8_lossy(&self.read_member(name)?).into_owned();
                files.entry(key).or_default().push((file.to_owned(), text));
            }
        }
        let calls: Vec<ManifestEntry> = serde_json::from_slice(&self.read_member(MANIFEST)?)?;
        let module = |ManifestEntry { key, source, version, dir }| {
            let mut files = files.remove(key.as_str()).unwrap_or_default();
            files.sort();
            ModuleFiles { key, source, version, directory: dir, files }
        };
        Ok(calls.into_iter().map(module).collect())
    }
}
