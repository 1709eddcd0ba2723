//! MCP, over stdio and streamable HTTP: taskqueue-mcp's tools, and a few of our own.

mod arguments;
mod calls;
mod failure;
mod tools;

use std::{sync::Arc, time::Duration};

use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ErrorCode, Implementation,
        ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig,
    },
    service::RequestContext,
    transport::streamable_http_server::{
        StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
    },
};
use tokio::sync::Mutex;

use self::{arguments::Arguments, failure::Failure};
use crate::{
    base::{Code, Error, Result, Text, limits},
    context::Context,
};

const PROGRESS_EVERY: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Server {
    context: Arc<Context>,
    /// One client's calls take effect in the order sent, so tasks that it adds together keep their order.
    turn: Arc<Mutex<()>>,
    /// Its client started it, and so can read this user's files anyway. A token over HTTP opens none.
    is_local: bool,
}

impl Server {
    fn new(context: Arc<Context>, is_local: bool) -> Self {
        Self { context, turn: Arc::default(), is_local }
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("offpeak", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(tools::all()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        request_context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        // A plan takes minutes, and nothing should wait behind it.
        let _turn = if request.name == "generate_project_plan" { None } else { Some(self.turn.lock().await) };
        let (context, is_local) = (self.context.clone(), self.is_local);
        let mut call = tokio::task::spawn_blocking(move || {
            let args = Arguments(request.arguments.unwrap_or_default());
            if !is_local && !args.texts("attachments")?.is_empty() {
                return Err(Failure::Refused(
                    "Attachments are read only over stdio. Put their text in the prompt.".to_owned(),
                ));
            }
            calls::call(&context, &request.name, &args)
        });
        let mut waited = 0.0;
        let answer = loop {
            if let Ok(answer) = tokio::time::timeout(PROGRESS_EVERY, &mut call).await {
                break answer.map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
            }
            waited += PROGRESS_EVERY.as_secs_f64();
            if let Some(token) = request_context.meta.get_progress_token() {
                // A client that has gone will not get the answer either.
                let _ = request_context.peer.notify_progress(ProgressNotificationParam::new(token, waited)).await;
            }
        };
        let protocol_error =
            |code: ErrorCode, message| ErrorData::new(code, format!("MCP error {}: {message}", code.0), None);
        match answer {
            Ok(value) => {
                let mut result = CallToolResult::success(vec![ContentBlock::text(format!("{value:#}"))]);
                // taskqueue-mcp leaves the key out, and callers test for its presence.
                result.is_error = None;
                Ok(result.into())
            }
            Err(Failure::Refused(message)) => {
                Ok(CallToolResult::error(vec![ContentBlock::text(format!("Tool execution failed: {message}"))]).into())
            }
            Err(Failure::Argument(message)) => Err(protocol_error(ErrorCode::INVALID_PARAMS, message)),
            Err(Failure::UnknownTool(name)) => {
                Err(protocol_error(ErrorCode::METHOD_NOT_FOUND, format!("Unknown tool: {name}")))
            }
        }
    }
}

/// Serves one client until its input ends.
pub fn stdio(context: Arc<Context>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let failed = |error: &dyn std::fmt::Display| Error::failed(Code::Mcp, Text::verbatim(error));
    let served = runtime.block_on(async {
        match Server::new(context, true).serve(rmcp::transport::stdio()).await {
            Ok(session) => session.waiting().await.map(drop).map_err(|error| failed(&error)),
            Err(rmcp::service::ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(failed(&error)),
        }
    });
    runtime.shutdown_timeout(Duration::from_secs(2));
    served
}

/// Stateless, so a restart loses no client. `Host`, `Origin` and the token are the server's guard's to check.
pub fn http(context: Arc<Context>) -> StreamableHttpService<Server, NeverSessionManager> {
    let config = StreamableHttpServerConfig::default().with_legacy_session_mode(false).with_json_response(true);
    let config = config.disable_allowed_hosts().with_max_request_body_bytes(limits::REQUEST_BYTES);
    StreamableHttpService::new(move || Ok(Server::new(context.clone(), false)), Arc::default(), config)
}
