//! Decodes the `resources` array of state format 4, and reuses each resource or instance whose bytes equal those in the
//! previous version.

use std::cell::OnceCell;
use std::ops::Range;
use std::sync::Arc;

use compact_str::CompactString;
use foldhash::HashMap;
use serde::de::IgnoredAny;

use super::cursor::Cursor;
use super::instance::RawInstance;
use super::{Instance, StateDiff};
use crate::expansion::check_address_expansion;
use crate::{Address, InstanceKey, ReadError};

/// The fields that identify a resource.
#[derive(Default, Clone, PartialEq, Eq, Hash)]
struct ResourceHeader {
    module: CompactString,
    mode: CompactString,
    resource_type: CompactString,
    name: CompactString,
}

impl ResourceHeader {
    fn build_address(&self) -> Result<Address, ReadError> {
        Address::from_parts(&self.module, self.mode == "data", &self.resource_type, &self.name, None)
            .ok_or_else(|| ReadError::malformed("a resource in the state has an invalid address"))
    }
}

struct InstanceEntry<T> {
    /// Relative to the start of its resource, so that it stays valid when the resource moves in the file.
    span: Range<usize>,
    key: Option<InstanceKey>,
    /// `None` for a data source.
    converted: Option<Arc<T>>,
}

struct ResourceBody<T> {
    header: ResourceHeader,
    entries: Vec<InstanceEntry<T>>,
}

pub struct Resource<T> {
    span: Range<usize>,
    body: Arc<ResourceBody<T>>,
}

impl<T> Resource<T> {
    pub fn instances(&self) -> impl Iterator<Item = &Arc<T>> {
        self.body.entries.iter().filter_map(|entry| entry.converted.as_ref())
    }
}

/// Reads the resources of one version, one at a time.
pub struct ResourceReader<'a, T> {
    previous: &'a [Resource<T>],
    previous_bytes: &'a [u8],
    bytes: &'a [u8],
    by_header: OnceCell<HashMap<&'a ResourceHeader, usize>>,
    /// The index in `previous` of the resource that is likely to come next.
    next_index: usize,
    /// Whether each resource of `previous` has been matched with one of this version.
    is_matched: Vec<bool>,
    resources: Vec<Resource<T>>,
    difference: StateDiff<T>,
}

/// The decoded `instances` of one resource.
struct ParsedInstances<T> {
    body: ResourceBody<T>,
    /// The index of the same resource in the previous version.
    previous_index: Option<usize>,
    difference: StateDiff<T>,
}

impl<'a, T> ResourceReader<'a, T> {
    pub fn new(previous: &'a [Resource<T>], previous_bytes: &'a [u8], bytes: &'a [u8]) -> Self {
        Self {
            previous,
            previous_bytes,
            bytes,
            by_header: OnceCell::new(),
            next_index: 0,
            is_matched: vec![false; previous.len()],
            resources: Vec::with_capacity(previous.len() + 8),
            difference: StateDiff { old: Vec::new(), new: Vec::new() },
        }
    }

    pub fn read_resource(
        &mut self,
        cursor: &mut Cursor<'_>,
        convert: &mut dyn FnMut(Instance) -> T,
    ) -> Result<(), ReadError> {
        if let Some(previous) = self.previous.get(self.next_index).filter(|_| !self.is_matched[self.next_index])
            && let Some(span) = cursor.skip_if_equal(&self.previous_bytes[previous.span.clone()])
        {
            self.mark_matched(self.next_index);
            self.resources.push(Resource { span, body: Arc::clone(&previous.body) });
            return Ok(());
        }
        let (start, mut header, mut instances_offset, mut parsed) =
            (cursor.offset, ResourceHeader::default(), None, None);
        cursor.for_each_field(|cursor, name| {
            instances_offset = if name == "instances" { Some(cursor.offset) } else { instances_offset };
            match name {
                "module" => header.module = cursor.read_value::<Option<_>>()?.unwrap_or_default(),
                "mode" => header.mode = cursor.read_value()?,
                "type" => header.resource_type = cursor.read_value()?,
                "name" => header.name = cursor.read_value()?,
                "instances" if !header.name.is_empty() && !header.resource_type.is_empty() => {
                    parsed = Some(self.read_instances(&header, start, cursor, convert)?);
                }
                _ => _ = cursor.read_value::<IgnoredAny>()?,
            }
            Ok(())
        })?;
        // Terraform writes `instances` last. If the fields were reordered, it is read again with the complete header.
        let parsed = match (parsed, instances_offset) {
            (Some(parsed), _) if parsed.body.header == header => parsed,
            (_, Some(offset)) => self.read_instances(&header, start, &mut Cursor::new(self.bytes, offset), convert)?,
            (_, None) => self.read_instances(&header, start, &mut Cursor::new(b"[]", 0), convert)?,
        };
        if let Some(index) = parsed.previous_index {
            self.mark_matched(index);
        }
        self.difference.old.extend(parsed.difference.old);
        self.difference.new.extend(parsed.difference.new);
        self.resources.push(Resource { span: start..cursor.offset, body: Arc::new(parsed.body) });
        Ok(())
    }

    fn mark_matched(&mut self, index: usize) {
        self.is_matched[index] = true;
        self.next_index = index + 1;
    }

    fn find_previous(&self, header: &ResourceHeader) -> Option<usize> {
        let build_index = || self.previous.iter().map(|previous| &previous.body.header).zip(0..).collect();
        let is_next = self.previous.get(self.next_index).is_some_and(|previous| previous.body.header == *header);
        let index = if is_next { self.next_index } else { *self.by_header.get_or_init(build_index).get(header)? };
        (!self.is_matched[index]).then_some(index)
    }

    fn read_instances(
        &self,
        header: &ResourceHeader,
        start: usize,
        cursor: &mut Cursor<'_>,
        convert: &mut dyn FnMut(Instance) -> T,
    ) -> Result<ParsedInstances<T>, ReadError> {
        let (resource, previous_index) = (header.build_address()?, self.find_previous(header));
        let (previous, previous_bytes) =
            previous_index.map(|index| &self.previous[index]).map_or((&[][..], &[][..]), |previous| {
                (&previous.body.entries[..], &self.previous_bytes[previous.span.clone()])
            });
        let by_key = OnceCell::<HashMap<&Option<InstanceKey>, usize>>::new();
        let (mut entries, mut new, mut is_reused, mut next_index) =
            (Vec::with_capacity(previous.len().max(1)), Vec::new(), vec![false; previous.len()], 0);
        let instances_start = cursor.offset;
        cursor.for_each_item(|cursor| {
            let from = cursor.offset - start;
            if let Some(entry) = previous.get(next_index).filter(|_| !is_reused[next_index])
                && cursor.skip_if_equal(&previous_bytes[entry.span.clone()]).is_some()
            {
                let (key, converted) = (entry.key.clone(), entry.converted.clone());
                entries.push(InstanceEntry { span: from..cursor.offset - start, key, converted });
                is_reused[next_index] = true;
                next_index += 1;
                return Ok(());
            }
            let mut raw = RawInstance::read(cursor)?;
            let address_bytes = resource.as_str().len().saturating_mul(new.len());
            check_address_expansion(address_bytes, cursor.offset - instances_start)?;
            let key = raw.key.take();
            if previous.get(next_index).is_some_and(|entry| entry.key == key) {
                next_index += 1;
            } else if let Some(index) =
                by_key.get_or_init(|| previous.iter().map(|entry| &entry.key).zip(0..).collect()).get(&key)
            {
                next_index = index + 1;
            }
            let converted =
                (header.mode != "data").then(|| Arc::new(convert(raw.into_instance(resource.with_key(key.as_ref())))));
            new.extend(converted.clone());
            entries.push(InstanceEntry { span: from..cursor.offset - start, key, converted });
            Ok(())
        })?;
        let replaced = previous.iter().zip(is_reused).filter(|(_, is_reused)| !is_reused);
        let old = replaced.filter_map(|(entry, _)| entry.converted.clone()).collect();
        let body = ResourceBody { header: header.clone(), entries };
        Ok(ParsedInstances { body, previous_index, difference: StateDiff { old, new } })
    }

    pub fn finish(mut self) -> (Vec<Resource<T>>, StateDiff<T>) {
        let removed = self.previous.iter().zip(&self.is_matched).filter(|(_, is_matched)| !**is_matched);
        self.difference.old.extend(removed.flat_map(|(resource, _)| resource.instances()).cloned());
        (self.resources, self.difference)
    }
}
