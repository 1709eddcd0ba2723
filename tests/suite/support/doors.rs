//! Clients for the doors that outlive a command: the daemon's HTTP server, and MCP over stdio.

use std::{
    io::{BufRead, BufReader, Write},
    process::{ChildStdout, Command, Stdio},
};

use reqwest::{
    blocking::{Client, RequestBuilder},
    header::HeaderMap,
};
use serde_json::{Value, json};

use super::{Process, World, text};

pub struct Daemon {
    pub process: Process,
    pub url: String,
    token: String,
    client: Client,
    /// Kept open, since a daemon whose output is closed ends.
    output: BufReader<ChildStdout>,
}

pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Answer {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_else(|_| panic!("{}: {}", self.status, self.text))
    }
}

impl World {
    pub fn serve(&self) -> Daemon {
        self.serve_by(&mut self.offpeak(&["serve", "--port", "0", "--no-open"]))
    }

    pub fn serve_by(&self, command: &mut Command) -> Daemon {
        let token = self.ok(&["token"]).trim().to_owned();
        let mut process = Process::spawn(command.stdout(Stdio::piped()));
        let (mut output, mut greeting) = (BufReader::new(process.0.stdout.take().unwrap()), String::new());
        output.read_line(&mut greeting).unwrap();
        let url = greeting[greeting.find("http://").expect("the daemon starts")..].trim().to_owned();
        let client = Client::builder().no_proxy().no_gzip().tls_certs_only([]).build().unwrap();
        Daemon { process, url, token, client, output }
    }

    /// The `authorization` header for the person's token, or with `--agent` for the agents'.
    pub fn bearer(&self, options: &[&str]) -> String {
        format!("Bearer {}", text(&self.json(&[&["token"], options].concat())["token"]))
    }

    pub fn mcp(&self) -> Mcp {
        self.mcp_by(&mut self.offpeak(&["mcp"]))
    }

    pub fn mcp_by(&self, command: &mut Command) -> Mcp {
        let mut process = Process::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
        let mut mcp = Mcp { output: BufReader::new(process.0.stdout.take().unwrap()), process };
        let client = json!({ "name": "suite", "version": "1" });
        mcp.request("initialize", json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client }));
        mcp.send(&json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        mcp
    }
}

impl Daemon {
    /// The next line that it prints. The first after its address says how to pair a browser.
    pub fn read_line(&mut self) -> String {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        line
    }

    pub fn port(&self) -> &str {
        self.url.rsplit(':').next().unwrap()
    }

    /// A request with no token but one in `headers`. A body is called JSON unless they say otherwise.
    pub fn request(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Answer {
        let mut request = self.client.request(method.parse().unwrap(), format!("{}{path}", self.url));
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        if !body.is_empty() {
            request = request.body(body.to_owned());
            if !headers.iter().any(|(name, _)| *name == "content-type") {
                request = request.header("content-type", "application/json");
            }
        }
        let response = request.send().unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Answer { status, headers, text: response.text().unwrap() }
    }

    /// The status and the body.
    pub fn try_get(&self, path: &str) -> (u16, Value) {
        self.send(self.client.get(format!("{}{path}", self.url)))
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        accepted(self.try_get(path))
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: &Value) -> Value {
        accepted(self.try_post(path, body))
    }

    pub fn try_post(&self, path: &str, body: &Value) -> (u16, Value) {
        self.send(self.client.post(format!("{}{path}", self.url)).json(body))
    }

    /// The body as it was sent to a client that accepts gzip.
    pub fn get_compressed(&self, path: &str) -> Vec<u8> {
        let request = self.client.get(format!("{}{path}", self.url)).header("accept-encoding", "gzip");
        request.bearer_auth(&self.token).send().unwrap().bytes().unwrap().to_vec()
    }

    /// The messages of the notices of one kind.
    pub fn notices(&self, kind: &str) -> Vec<String> {
        let notices = self.get("/api/v1/notices?after=0")["notices"].take();
        let of_kind = notices.as_array().unwrap().iter().filter(|notice| notice["kind"] == kind);
        of_kind.map(|notice| notice["message"].as_str().unwrap().to_owned()).collect()
    }

    fn send(&self, request: RequestBuilder) -> (u16, Value) {
        let response = request.bearer_auth(&self.token).send().unwrap();
        (response.status().as_u16(), response.json().unwrap())
    }
}

#[track_caller]
fn accepted((status, body): (u16, Value)) -> Value {
    assert_eq!(status, 200, "{body}");
    body
}

pub struct Mcp {
    process: Process,
    output: BufReader<ChildStdout>,
}

impl Mcp {
    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.try_call(tool, arguments).unwrap()
    }

    /// The message of a call that must be refused.
    #[track_caller]
    pub fn refusal(&mut self, tool: &str, arguments: Value) -> String {
        let result = &self.request("tools/call", json!({ "name": tool, "arguments": arguments }))["result"];
        assert_eq!(result["isError"], true, "{result}");
        text(&result["content"][0]["text"]).strip_prefix("Tool execution failed: ").unwrap().to_owned()
    }

    pub fn try_call(&mut self, tool: &str, arguments: Value) -> Result<Value, String> {
        let answer = self.request("tools/call", json!({ "name": tool, "arguments": arguments }));
        match answer["result"]["content"][0]["text"].as_str() {
            Some(text) if answer["result"]["isError"] != true => Ok(serde_json::from_str(text).unwrap()),
            _ => Err(answer.to_string()),
        }
    }

    fn request(&mut self, method: &str, params: Value) -> Value {
        self.send(
            &json!({ "jsonrpc": "2.0", "id": uuid::Uuid::new_v4().to_string(), "method": method, "params": params }),
        );
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap()
    }

    fn send(&mut self, message: &Value) {
        writeln!(self.process.0.stdin.as_ref().unwrap(), "{message}").unwrap();
    }
}
