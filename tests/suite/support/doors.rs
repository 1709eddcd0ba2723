//! Clients for the doors that outlive a command: the daemon's HTTP server, and MCP over stdio.

use std::{
    io::{BufRead, BufReader, Write},
    process::{ChildStdout, Stdio},
};

use reqwest::blocking::{Client, RequestBuilder};
use serde_json::{Value, json};

use super::{Process, World};

pub struct Daemon {
    pub process: Process,
    url: String,
    token: String,
    client: Client,
    /// Kept open, since a daemon whose output is closed ends.
    _output: BufReader<ChildStdout>,
}

impl World {
    pub fn serve(&self) -> Daemon {
        let token = self.ok(&["token"]).trim().to_owned();
        let mut process = Process::spawn(self.offpeak(&["serve", "--port", "0", "--no-open"]).stdout(Stdio::piped()));
        let (mut output, mut greeting) = (BufReader::new(process.0.stdout.take().unwrap()), String::new());
        output.read_line(&mut greeting).unwrap();
        let url = greeting[greeting.find("http://").expect("the daemon starts")..].trim().to_owned();
        let client = Client::builder().no_proxy().no_gzip().tls_certs_only([]).build().unwrap();
        Daemon { process, url, token, client, _output: output }
    }

    pub fn mcp(&self) -> Mcp {
        let mut process = Process::spawn(self.offpeak(&["mcp"]).stdin(Stdio::piped()).stdout(Stdio::piped()));
        let mut mcp = Mcp { output: BufReader::new(process.0.stdout.take().unwrap()), process };
        let client = json!({ "name": "suite", "version": "1" });
        mcp.request("initialize", json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client }));
        mcp.send(&json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        mcp
    }
}

impl Daemon {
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
