//! Setting values that must never be printed.

use std::convert::Infallible;
use std::str::FromStr;

use secrecy::{ExposeSecret, SecretString};

/// A password, token or webhook URL, without surrounding whitespace. `Debug` redacts it.
///
/// Parsing is infallible, because clap quotes a value that fails to parse in its error message.
#[derive(Debug, Clone)]
pub struct Secret(SecretString);

impl Secret {
    pub fn expose_secret(&self) -> &str {
        self.0.expose_secret()
    }
}

impl FromStr for Secret {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        // A Kubernetes Secret created from a file ends in a newline.
        Ok(Self(text.trim().into()))
    }
}
