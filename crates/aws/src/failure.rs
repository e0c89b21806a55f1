//! What AWS's errors mean.

use std::error::Error;
use std::time::Duration;

use aws_credential_types::provider::error::CredentialsError;
use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_smithy_runtime_api::client::result::SdkError;
use aws_smithy_types::error::metadata::ProvideErrorMetadata;
use weir_api::{Fault, redact};
use weir_cloud::aws::CREDENTIALS_HINT;
use weir_net::fault::{self, Direction};

/// Parts of error codes. Most of these come with status 400.
const PASSING: &[&str] = &[
    "Throttl",
    "ThroughputExceeded",
    "LimitExceeded",
    "OverLimit",
    "Internal",
    "Unavailable",
    "ExpiredToken",
];
const OF_CREDENTIALS: &[&str] =
    &["Token", "Signature", "UnrecognizedClient", "InvalidSecurity", "AccessDenied"];
const OF_THE_PLACE: &[&str] = &[
    "NonExistentQueue",
    "QueueDoesNotExist",
    "InvalidAddress",
    "ResourceNotFound",
    "AccessDenied",
    "Validation",
];

pub enum Failure {
    /// The service has answered, about a request or about one entry of it.
    Refused {
        status: u16,
        code: String,
        message: String,
        after: Option<Duration>,
    },
    NoCredentials(String),
    Broken(Box<dyn Error + Send + Sync>),
}

impl<E: ProvideErrorMetadata + Error + Send + Sync + 'static> From<SdkError<E, HttpResponse>> for Failure {
    fn from(error: SdkError<E, HttpResponse>) -> Self {
        if let Some(answer) = error.raw_response().filter(|answer| !answer.status().is_success()) {
            let after = answer.headers().get("retry-after").and_then(|seconds| seconds.parse().ok());
            return Self::Refused {
                status: answer.status().as_u16(),
                code: error.code().unwrap_or_default().to_owned(),
                // The rest may quote the request's credentials.
                message: error
                    .message()
                    .and_then(|message| message.lines().next())
                    .unwrap_or_default()
                    .to_owned(),
                after: after.map(Duration::from_secs),
            };
        }
        let is_transport = fault::causes(&error).any(|cause| cause.is::<reqwest::Error>());
        let of_credentials = fault::causes(&error).find_map(|cause| cause.downcast_ref::<CredentialsError>());
        match of_credentials {
            Some(CredentialsError::CredentialsNotLoaded(_)) => Self::NoCredentials("none were found".into()),
            Some(_) if !is_transport => Self::NoCredentials(fault::describe(&error)),
            _ => Self::Broken(error.into()),
        }
    }
}

impl Failure {
    pub fn of_entry(is_senders: bool, code: &str, message: Option<&str>) -> Self {
        let (code, message) = (code.to_owned(), message.unwrap_or_default().to_owned());
        Self::Refused { status: if is_senders { 400 } else { 500 }, code, message, after: None }
    }

    pub fn has_code(&self, parts: &[&str]) -> bool {
        matches!(self, Self::Refused { code, .. } if parts.iter().any(|part| code.contains(part)))
    }

    /// Whether the same request may well succeed later.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Refused { status: 408 | 429 | 500.., .. }) || self.has_code(PASSING)
    }

    pub fn is_of_credentials(&self) -> bool {
        matches!(self, Self::NoCredentials(_)) || self.has_code(OF_CREDENTIALS)
    }

    /// Whether the queue or function is not there, or not for these credentials.
    pub fn is_of_the_place(&self) -> bool {
        self.has_code(OF_THE_PLACE)
    }

    /// Whether the service may have done as it was asked.
    pub fn leaves_doubt(&self) -> bool {
        let Self::Broken(error) = self else { return false };
        !fault::causes(&**error).filter_map(|cause| cause.downcast_ref()).any(reqwest::Error::is_connect)
    }

    pub fn describe(&self, peer: &str) -> String {
        redact(&match self {
            Self::Refused { status, code, .. } if code.is_empty() => format!("{peer} answered {status}"),
            Self::Refused { code, message, .. } => {
                format!("{peer} answered {}", fault::excerpt(&format!("{code}: {message}")))
            }
            Self::NoCredentials(cause) => format!("cannot get credentials for {peer}: {cause}"),
            Self::Broken(error) => format!("{peer}: {}", fault::describe(&**error)),
        })
    }

    /// For a failure that is not the data's. A sink holds its data until its set-up is put right.
    pub fn into_fault(self, peer: &str, way: Direction) -> Fault {
        let cause = self.describe(peer);
        let help = match self {
            Self::Broken(error) => return fault::of_transport(peer, &*error),
            Self::Refused { after, .. } if self.is_passing() => return Fault::Retry { cause, after },
            Self::NoCredentials(_) => CREDENTIALS_HINT,
            Self::Refused { status, .. } if matches!(status, 401 | 403) || self.is_of_credentials() => {
                fault::CHECK_CREDENTIALS
            }
            Self::Refused { .. } => "check the name and the region",
        };
        fault::of_setup(cause, help, way)
    }
}
