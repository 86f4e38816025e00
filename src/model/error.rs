//! Error codes, and errors that add a cause to them. Those below 200 are `errno` values; the others are OpenHarmony's.

use std::fmt;

use serde::{Deserialize, Serialize};
use strum::{EnumIter, EnumMessage, FromRepr, IntoStaticStr};

pub type Result<T, E = Error> = std::result::Result<T, E>;

// Each doc comment below is also the code's fixed message, so the header and the library cannot disagree.

/// The error codes. Each comment is the text that ak_error_message() returns.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, EnumIter, EnumMessage, FromRepr, IntoStaticStr, Serialize, Deserialize,
)]
#[strum(prefix = "AK_ERR_", serialize_all = "SCREAMING_SNAKE_CASE")]
#[repr(i32)]
pub enum Code {
    /// The call timed out.
    TimedOut = 110,
    /// The call was aborted.
    Aborted = 125,
    /// Permission denied.
    PermissionDenied = 201,
    /// Not system application.
    NotSystemApp = 202,
    /// Parameter error.
    InvalidParameter = 401,
    /// Capability not supported. Failed to call the API due to limited device capabilities.
    NotSupported = 801,
    /// The proxy or remote object is invalid.
    RemoteObjectInvalid = 1900008,
    /// Failed to write data to the message sequence.
    SequenceWrite = 1900009,
    /// Failed to read data from the message sequence.
    SequenceRead = 1900010,
    /// The specified ability does not exist.
    AbilityNotFound = 16000001,
    /// Incorrect ability type.
    WrongAbilityType = 16000002,
    /// The specified ID does not exist.
    RequestNotFound = 16000003,
    /// Cannot start an invisible component.
    InvisibleAbility = 16000004,
    /// The specified process does not have the permission.
    AbilityPermission = 16000005,
    /// Cross-user operations are not allowed.
    CrossUser = 16000006,
    /// The crowdtesting application expires.
    Expired = 16000008,
    /// The context does not exist.
    ContextNotFound = 16000011,
    /// The application is controlled.
    Controlled = 16000012,
    /// The application is controlled by enterprise device management (EDM).
    ControlledByEdm = 16000013,
    /// The context is not ability context.
    NotAbilityContext = 16000020,
    /// Internal error. Possible causes: 1.Connect to system service failed. 2.System service failed to communicate with dependency module.
    Internal = 16000050,
    /// The ability is not on the top of the UI.
    NotForeground = 16000053,
    /// Installation-free timed out.
    InstallTimeout = 16000055,
    /// The app clone index is invalid.
    InvalidClone = 16000073,
    /// The specified bundle is not found.
    SkillBundleNotFound = 17700001,
    /// The specified module is not found.
    SkillModuleNotFound = 17700002,
    /// The specified user ID is not found.
    UserNotFound = 17700004,
    /// The specified skill is not found.
    SkillNotFound = 17700093,
    /// Bundle manager service exception.
    SkillService = 17700101,
    /// The bundle does not exist or no patch has been applied.
    BundleNotFound = 18500001,
    /// The specified agentId does not exist.
    AgentNotFound = 35600001,
    /// Failed to send the IPC message.
    SendFailed = 35600002,
    /// Maximum connections from the same caller have been reached. Please disconnect at least one agent extension beforehand.
    TooManyConnections = 35600003,
    /// The specified agent card version is older than the current version.
    CardVersionOlder = 35600004,
    /// The specified agent card version is invalid.
    CardVersionInvalid = 35600005,
    /// The specified agent card has already been registered. Use updateAgentCard instead.
    CardExists = 35600006,
    /// The specified LOW_CODE agent is already active and is not yet completed.
    LowCodeActive = 35600007,
    /// The number of AgentCards in the bundle reaches the limit.
    TooManyCards = 35600008,
    /// The ability closed the connection.
    ClosedByAbility = 35600009,
    /// No tool with the specified name exists.
    ToolNotFound = 35600030,
    /// Maximum number of processes has been reached.
    TooManySessions = 35600031,
    /// The specified session does not exist.
    SessionNotFound = 35600032,
    /// Failed to write message to the tool process.
    WriteFailed = 35600033,
    /// System Error. 1. Failed to connect to the system service; 2. The system service failed to communicate with the dependent module.
    CliInternal = 35600050,
}

impl Code {
    pub fn message(self) -> &'static str {
        self.get_documentation().unwrap_or_default()
    }

    pub fn with_detail(self, detail: impl Into<String>) -> Error {
        Error { code: self, detail: detail.into() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    pub code: Code,
    /// The cause and, if there is one, the remedy.
    pub detail: String,
}

impl Error {
    pub fn invalid(detail: impl Into<String>) -> Self {
        Code::InvalidParameter.with_detail(detail)
    }

    /// The error of a send on a closed connection.
    pub fn closed_connection() -> Self {
        Code::SendFailed.with_detail("the connection is closed")
    }

    pub fn internal(detail: impl Into<String>) -> Self {
        Code::Internal.with_detail(detail)
    }

    /// Replaces [`Code::Internal`], which shared code returns, with the internal error code of `api`.
    pub fn map_to_api(mut self, api: ApiFamily) -> Self {
        if self.code == Code::Internal {
            self.code = match api {
                ApiFamily::Ability => Code::Internal,
                ApiFamily::Cli => Code::CliInternal,
                ApiFamily::SkillQuery => Code::SkillService,
            };
        }
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {}", self.code.message(), self.detail)
    }
}

impl std::error::Error for Error {}

/// The API that a call belongs to.
#[derive(Clone, Copy, Debug)]
pub enum ApiFamily {
    Ability,
    Cli,
    SkillQuery,
}

/// Converts a system error into [`Code::Internal`], naming the `action` that failed.
pub trait OrInternal<T> {
    fn or_internal(self, action: impl fmt::Display) -> Result<T>;
}

impl<T, E: fmt::Display> OrInternal<T> for Result<T, E> {
    fn or_internal(self, action: impl fmt::Display) -> Result<T> {
        self.map_err(|cause| Error::internal(format!("cannot {action}: {cause}")))
    }
}
