//! What a handler gets for one request of the editor, and the errors that it may answer with.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use lsp_server::ErrorCode;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::positions::Position;
use super::workspace::{Buffer, Workspace, WorkspaceError};

#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error("`initialize` comes first")]
    NotInitialized,
    #[error("`initialize` comes only once")]
    AlreadyInitialized,
    #[error("only `exit` may follow `shutdown`")]
    ShutDown,
    #[error("polc has no such method")]
    UnknownMethod,
    #[error(transparent)]
    InvalidParams(serde_json::Error),
    #[error("that document is not open")]
    NotOpen,
    #[error("it lacks the document's whole text")]
    NoText,
    #[error("a change to this document may have been lost; edit it or open it again")]
    Unsynchronized,
    #[error("this document has a carriage return with no line feed; remove it")]
    LoneReturn,
    #[error(transparent)]
    Workspace(#[from] WorkspaceError),
    #[error("it was cancelled")]
    Cancelled,
    #[error("a document has changed since")]
    Outdated,
    #[error("this is a fault in polc")]
    Panicked,
}

impl RequestError {
    pub fn code(&self) -> ErrorCode {
        match self {
            Self::NotInitialized => ErrorCode::ServerNotInitialized,
            Self::AlreadyInitialized | Self::ShutDown => ErrorCode::InvalidRequest,
            Self::UnknownMethod => ErrorCode::MethodNotFound,
            Self::InvalidParams(_) | Self::NotOpen | Self::NoText => ErrorCode::InvalidParams,
            Self::Unsynchronized | Self::LoneReturn | Self::Workspace(_) => ErrorCode::RequestFailed,
            Self::Cancelled => ErrorCode::RequestCanceled,
            Self::Outdated => ErrorCode::ContentModified,
            Self::Panicked => ErrorCode::InternalError,
        }
    }
}

pub type HandlerResult = Result<Value, RequestError>;

/// A request's params, with the buffers as they were when the request came.
pub struct RequestContext {
    pub params: Value,
    pub workspace: Workspace,
    pub is_cancelled: Arc<AtomicBool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
#[serde(expecting = "struct About")]
struct DocumentParams {
    text_document: TextDocument,
}

#[derive(Deserialize)]
#[serde(expecting = "struct Identifier")]
pub struct TextDocument {
    pub uri: String,
    pub version: Option<i64>,
    pub text: Option<String>,
}

pub fn parse<T: DeserializeOwned>(params: &Value) -> Result<T, RequestError> {
    T::deserialize(params).map_err(RequestError::InvalidParams)
}

pub fn text_document(params: &Value) -> Result<TextDocument, RequestError> {
    Ok(parse::<DocumentParams>(params)?.text_document)
}

impl RequestContext {
    pub fn buffer(&self) -> Result<&Buffer, RequestError> {
        self.workspace.buffer(&text_document(&self.params)?.uri).ok_or(RequestError::NotOpen)
    }

    /// Fails if the buffer may differ from the editor's text, since an edit would then damage the document.
    pub fn buffer_to_edit(&self) -> Result<&Buffer, RequestError> {
        match self.buffer()? {
            Buffer { is_synchronized: false, .. } => Err(RequestError::Unsynchronized),
            Buffer { has_lone_return: true, .. } => Err(RequestError::LoneReturn),
            buffer => Ok(buffer),
        }
    }

    pub fn position(&self) -> Result<Position, RequestError> {
        parse(&self.params["position"])
    }

    /// Fails if the request has been cancelled, or a document has changed since it came.
    pub fn check_cancelled(&self) -> Result<(), RequestError> {
        match (self.is_cancelled.load(Ordering::Relaxed), self.workspace.is_outdated()) {
            (true, _) => Err(RequestError::Cancelled),
            (_, true) => Err(RequestError::Outdated),
            (false, false) => Ok(()),
        }
    }
}
