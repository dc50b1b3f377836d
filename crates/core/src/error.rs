//! One error type. Its kind decides the exit code; its text names the cause and the next step.

/// Who has to act on an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum ErrorKind {
    /// The request was refused before anything was measured.
    Input,
    /// The work began and could not finish.
    Failed,
    /// A signal ended the work.
    Interrupted,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, serde::Serialize, serde::Deserialize)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    message: String,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn input(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Input, message: message.into() }
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Failed, message: message.into() }
    }

    /// A failure to do `what`, such as "start the launcher".
    pub fn cannot(what: impl std::fmt::Display, why: impl std::fmt::Display) -> Self {
        Self::failed(format!("cannot {what}: {why}"))
    }

    pub fn interrupted() -> Self {
        Self { kind: ErrorKind::Interrupted, message: "interrupted by a signal".into() }
    }

    /// Adds advice on a line of its own.
    pub fn and_then_say(self, advice: impl std::fmt::Display) -> Self {
        Self { kind: self.kind, message: format!("{}\n{advice}", self.message) }
    }

    /// Says where the error arose, such as the file or key that was being read.
    pub fn within(self, place: impl std::fmt::Display) -> Self {
        Self { kind: self.kind, message: format!("{place}: {}", self.message) }
    }
}
