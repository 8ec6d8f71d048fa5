//! Takes a value in the MessagePack encoding of cty, Terraform's type system, and returns a [`Value`]. The provider's
//! schema is not needed.

use serde::de::DeserializeOwned;

use super::proto::DynamicValue;
use crate::limits::MAX_DEPTH;
use crate::plan::json::IdAttribute;
use crate::{ReadError, Value};

impl DynamicValue {
    /// Decodes only the `id` attribute of an object.
    pub fn decode_id(&self) -> Result<Value, ReadError> {
        Ok(self.decode::<Option<IdAttribute>>()?.unwrap_or_default().id)
    }

    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, ReadError> {
        let mut decoder = rmp_serde::Deserializer::from_read_ref(&self.msgpack[..]);
        decoder.set_max_depth(MAX_DEPTH);
        T::deserialize(&mut decoder).map_err(|error| match error {
            rmp_serde::decode::Error::DepthLimitExceeded => ReadError::TooDeep,
            _ => ReadError::malformed("a value in the saved plan is not valid MessagePack"),
        })
    }
}
