//! Turns WebHDFS's failures into errors that say what to do.

use reqwest::{StatusCode, Url};
use serde::Deserialize;

/// Why a request failed, and what to do about it.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message describes it")]
pub enum Error {
    #[error("HDFS refused: {message}{}", hint(exception, message).map(|hint| format!(": {hint}")).unwrap_or_default())]
    Refused { status: StatusCode, exception: String, message: String },
    #[error("no answer from the name node at {address} ({cause}): check its host and HTTP port, and the scheme")]
    NoNameNode { address: String, cause: String },
    #[error("no answer from the data node at {address} ({cause}): this machine must reach the data nodes too")]
    NoDataNode { address: String, cause: String },
    #[error("HDFS asks who the user is: set HADOOP_USER_NAME; Kerberos is not supported")]
    Anonymous,
    #[error("the server does not speak WebHDFS ({0}): give the name node's HTTP port, 9870 or, in Hadoop 2, 50070")]
    NotWebHdfs(String),
    #[error("the server answered {0}, and gave no reason: look in its log")]
    Unexplained(StatusCode),
    #[error("the data node at {0} has no TLS: turn it on there, or write webhdfs://")]
    NoTls(String),
    #[error("the server did not replace the file: use the name node, not a gateway")]
    NotReplaced,
    #[error("the file changed while it was read: try again once nothing writes to it")]
    Changed,
    #[error("the data node took the file before it was all sent: try again")]
    Incomplete,
    #[error("the source could not be read to its end ({0}): try again")]
    Unreadable(std::io::Error),
    #[error("cannot set up an HTTP client: {0}")]
    Setup(String),
}

#[derive(Deserialize)]
struct Body {
    #[serde(rename = "RemoteException")]
    thrown: Thrown,
}

#[derive(Deserialize)]
struct Thrown {
    exception: String,
    message: Option<String>,
}

impl Error {
    pub(super) fn no_data_node(url: &Url, cause: String) -> Self {
        Self::NoDataNode { address: url.authority().to_owned(), cause }
    }

    pub(super) fn of_reply(status: StatusCode, body: &[u8]) -> Self {
        match serde_json::from_slice(body) {
            _ if status == StatusCode::UNAUTHORIZED => Self::Anonymous,
            Ok(Body { thrown: Thrown { exception, message } }) => {
                // A Java stack trace may follow.
                let first_line = message.as_deref().and_then(|message| message.lines().next()).unwrap_or(&exception);
                Self::Refused { status, message: first_line.trim_end_matches(['.', ' ']).to_owned(), exception }
            }
            Err(_) if status.is_server_error() => Self::Unexplained(status),
            Err(_) => Self::NotWebHdfs(format!("it answered {status}")),
        }
    }

    /// Any web server can say 404. Only HDFS's own word counts as absence.
    pub(super) fn is_absence(&self) -> bool {
        matches!(self, Self::Refused { exception, .. } if exception == "FileNotFoundException")
    }

    pub(super) fn is_transient(&self) -> bool {
        match self {
            Self::Refused { status, .. } => status.is_server_error(),
            _ => matches!(self, Self::NoNameNode { .. } | Self::NoDataNode { .. } | Self::Unexplained(_)),
        }
    }
}

/// A data node passes the name node's exceptions on under another class, so the text counts too.
fn hint(exception: &str, message: &str) -> Option<&'static str> {
    let says = |text| message.contains(text);
    if exception == "StandbyException" || says("in state standby") {
        Some("this name node is on standby, so name the active one")
    } else if exception == "SafeModeException" || says("in safe mode") {
        Some("HDFS takes no writes until it leaves safe mode, so try again then")
    } else if exception == "AccessControlException" || says("Permission denied") {
        Some("set HADOOP_USER_NAME to a user who has the right")
    } else {
        None
    }
}

/// The innermost cause, since reqwest's own text is only the URL.
pub(super) fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
    causes.last().unwrap_or(&error).to_string()
}
