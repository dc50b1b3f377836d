//! Why a request failed, and what the user can do about it.

use feedbench_core::Error;
use rustix::io::Errno;
use std::io;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Open,
    Create,
    Read,
    Write,
    Sync,
    Close,
    Delete,
    /// Making an upload's parts one object.
    Commit,
    List,
    Stat,
    Rename,
    MakeDir,
    RemoveDir,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    System(Operation, Errno),
    /// A server refused, or could not be reached.
    Remote(Operation, &'static str),
    /// The store cannot do this at all, for the reason given.
    Unsupported(Operation, &'static str),
    /// A read found the end of the object before the size it had when opened.
    EndedEarly {
        at: u64,
    },
}

impl Failure {
    pub fn is_missing(self) -> bool {
        matches!(self, Self::System(_, Errno::NOENT))
    }

    pub fn is_out_of_space(self) -> bool {
        matches!(self, Self::System(_, Errno::NOSPC | Errno::DQUOT))
    }

    pub fn explain(self, object: &str) -> Error {
        match self {
            Self::EndedEarly { at } => Error::failed(format!(
                "{object} ended at byte {at}, before its stated size; \
                 check whether something is changing it"
            )),
            Self::Remote(operation, why) | Self::Unsupported(operation, why) => {
                Error::failed(format!("cannot {} {object}: {why}", operation.verb()))
            }
            Self::System(operation, errno) => operation.error(object, &errno.into()),
        }
    }
}

impl Operation {
    pub fn verb(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Create => "create",
            Self::Read => "read",
            Self::Write => "write",
            Self::Sync => "fsync",
            Self::Close => "close",
            Self::Delete => "delete",
            Self::Commit => "complete",
            Self::List => "list",
            Self::Stat => "stat",
            Self::Rename => "rename",
            Self::MakeDir => "make the folder",
            Self::RemoveDir => "remove the folder",
        }
    }

    /// "cannot write X: No space left on device; free some space …"
    pub fn error(self, object: impl std::fmt::Display, error: &io::Error) -> Error {
        let verb = self.verb();
        let advice = match Errno::from_io_error(error) {
            Some(Errno::NOSPC | Errno::DQUOT) => "; free some space, or ask for less data",
            Some(Errno::ACCESS | Errno::PERM) => "; use a folder that this user has permission for",
            Some(Errno::FBIG) => {
                "; raise the limit of file sizes (ulimit -f), or ask for less data"
            }
            // We cancel nothing, but io_uring does when it cannot start a worker.
            Some(Errno::CANCELED) => &format!("; {}", feedbench_host::limits::MORE_THREADS),
            Some(Errno::ROFS) => "; use a mount that can be written to",
            Some(Errno::INVAL) => "; if the filesystem has no direct I/O, try --io-mode buffered",
            Some(Errno::MFILE | Errno::NFILE) => "; raise the limit of open files (ulimit -n)",
            Some(Errno::IO | Errno::STALE | Errno::NOTCONN) => {
                "; check the storage and the kernel's log"
            }
            Some(Errno::NOENT | Errno::NOTDIR) => "; check the path",
            _ => "",
        };
        Error::failed(format!("cannot {verb} {object}: {error}{advice}"))
    }
}
