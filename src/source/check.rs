//! One line of the output of `tfchurn doctor`.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CheckStatus {
    Passed,
    Advice,
    Failed,
}

#[derive(Debug)]
pub struct Check {
    pub status: CheckStatus,
    /// What was checked, in one word, such as `versioning`.
    pub subject: &'static str,
    pub message: String,
}

impl Check {
    pub fn passed(subject: &'static str, message: impl Into<String>) -> Self {
        Self { status: CheckStatus::Passed, subject, message: message.into() }
    }

    pub fn advice(subject: &'static str, message: impl Into<String>) -> Self {
        Self { status: CheckStatus::Advice, subject, message: message.into() }
    }

    pub fn failed(subject: &'static str, message: impl Into<String>) -> Self {
        Self { status: CheckStatus::Failed, subject, message: message.into() }
    }
}
