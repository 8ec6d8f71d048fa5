//! The subset of Terraform's `planfile.proto` that is decoded. A field number whose meaning differs between releases or
//! products is omitted, so that it is skipped whatever its type.

use prost::Message;
use prost::bytes::Bytes;

#[derive(Message)]
pub struct Plan {
    #[prost(uint64, tag = "1")]
    pub version: u64,
    #[prost(message, repeated, tag = "2")]
    pub variables: Vec<Variable>,
    /// Encoded [`InstanceChange`]s, which are decoded one at a time.
    #[prost(bytes = "bytes", repeated, tag = "3")]
    pub changes: Vec<Bytes>,
    #[prost(bytes = "bytes", optional, tag = "5")]
    pub target: Option<Bytes>,
    #[prost(bytes = "bytes", optional, tag = "6")]
    pub exclusion: Option<Bytes>,
    #[prost(message, optional, tag = "13")]
    pub backend: Option<Backend>,
    #[prost(int32, tag = "17")]
    pub mode: i32,
    #[prost(bytes = "bytes", repeated, tag = "18")]
    pub drift: Vec<Bytes>,
    #[prost(bool, tag = "20")]
    pub errored: bool,
    #[prost(string, tag = "21")]
    pub timestamp: String,
    #[prost(bytes = "bytes", optional, tag = "27")]
    pub deferral: Option<Bytes>,
    /// The action that `-invoke` names.
    #[prost(bytes = "bytes", optional, tag = "32")]
    pub invoked_action: Option<Bytes>,
}

pub const VERSION: u64 = 3;
pub const REFRESH_ONLY_MODE: i32 = 2;

#[derive(Message)]
pub struct Variable {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, required, tag = "2")]
    pub value: DynamicValue,
}

#[derive(Message)]
pub struct Backend {
    #[prost(string, tag = "1")]
    pub kind: String,
    #[prost(message, required, tag = "2")]
    pub config: DynamicValue,
    #[prost(string, tag = "3")]
    pub workspace: String,
}

/// Fields 1 to 6 are the address up to 1.0, and field 13 after that.
#[derive(Message)]
pub struct InstanceChange {
    #[prost(string, tag = "1")]
    pub module: String,
    #[prost(bool, tag = "2")]
    pub is_data: bool,
    #[prost(string, tag = "3")]
    pub resource_type: String,
    #[prost(string, tag = "4")]
    pub name: String,
    #[prost(string, optional, tag = "5")]
    pub key: Option<String>,
    #[prost(uint64, optional, tag = "6")]
    pub index: Option<u64>,
    #[prost(string, tag = "7")]
    pub deposed: String,
    #[prost(message, required, tag = "9")]
    pub change: Change,
    #[prost(message, repeated, tag = "11")]
    pub forcing: Vec<Path>,
    #[prost(int32, tag = "12")]
    pub reason: i32,
    #[prost(string, tag = "13")]
    pub address: String,
    #[prost(string, tag = "14")]
    pub previous_address: String,
}

#[derive(Message)]
pub struct Change {
    #[prost(int32, tag = "1")]
    pub action: i32,
    #[prost(message, repeated, tag = "2")]
    pub values: Vec<DynamicValue>,
    #[prost(message, repeated, tag = "3")]
    pub sensitive_before: Vec<Path>,
    #[prost(message, repeated, tag = "4")]
    pub sensitive_after: Vec<Path>,
    #[prost(bytes = "bytes", optional, tag = "5")]
    pub importing: Option<Bytes>,
}

#[derive(Message)]
pub struct Path {
    #[prost(message, repeated, tag = "1")]
    pub steps: Vec<Step>,
}

#[derive(Message)]
pub struct Step {
    #[prost(string, tag = "1")]
    pub attribute: String,
    #[prost(message, optional, tag = "2")]
    pub key: Option<DynamicValue>,
}

#[derive(Clone, Message)]
pub struct DynamicValue {
    #[prost(bytes = "bytes", tag = "1")]
    pub msgpack: Bytes,
}
