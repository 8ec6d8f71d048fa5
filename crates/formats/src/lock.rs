//! Lock files. Takes the JSON that a backend stores while a command runs, and returns a [`Lock`].

use jiff::Timestamp;
use serde::Deserialize;

use super::ReadError;

/// The command that holds a state lock, and its user.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Lock {
    pub operation: String,
    pub who: String,
    /// The lock's `Created` field, by the client's clock. It distinguishes a copy of a lock from a new lock.
    pub requested_at: Option<Timestamp>,
}

/// The fields of a lock object that are used.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct LockFile {
    operation: String,
    #[serde(default)]
    who: String,
    #[serde(default)]
    created: serde_json::Value,
}

/// The kind of command that took a lock.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LockOperation {
    Plan,
    Apply,
    /// `init` copies the state from this backend to another one.
    MigrationSource,
    /// `init`, `import`, `refresh`, `taint` and the `state` commands.
    Other,
}

impl Lock {
    const MAX_FIELD_CHARS: usize = 200;

    /// Parses a lock file. Text fields lose their control characters, and are truncated.
    pub fn parse(bytes: &[u8]) -> Result<Self, ReadError> {
        let lock: LockFile = serde_json::from_slice(bytes)?;
        let sanitize =
            |text: &str| text.chars().filter(|character| !character.is_control()).take(Self::MAX_FIELD_CHARS).collect();
        // Go writes the year 1 for a time that is not set.
        let requested_at = lock.created.as_str().and_then(|text| text.parse().ok());
        let requested_at = requested_at.filter(|time| *time > Timestamp::UNIX_EPOCH);
        Ok(Self { operation: sanitize(&lock.operation), who: sanitize(&lock.who), requested_at })
    }

    /// Whether the command writes a state with another state's serial, instead of the next serial.
    pub fn sets_serial(&self) -> bool {
        matches!(self.operation.as_str(), "state-push" | "migration destination state")
    }

    pub fn classify_operation(&self) -> LockOperation {
        match self.operation.as_str() {
            "OperationTypePlan" => LockOperation::Plan,
            "OperationTypeApply" => LockOperation::Apply,
            "migration source state" => LockOperation::MigrationSource,
            _ => LockOperation::Other,
        }
    }

    /// Returns the command's name for display, such as `apply`.
    pub fn format_command(&self) -> String {
        match self.operation.strip_prefix("OperationType") {
            Some("Invalid") => "import or console".to_owned(),
            Some(name) => name.to_lowercase(),
            None => self.operation.clone(),
        }
    }
}
