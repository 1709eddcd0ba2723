//! Who may do what, on every route.

use std::net::TcpStream;

use serde_json::{Value, json};

use crate::support::{Daemon, World, assert_matches, text, until};

type Route = (String, String);

const PAGES: &str = "/ /history /task/1 /task/1/diff /task/1/diff.txt /task/1/log.txt /projects /projects/1 /patrols \
                     /settings /settings/doctor /nowhere";
const PULL: &str = "/tasks /tasks/next /tasks/status /tasks/add?title=x /tasks/claim?id=1&agent=a /tasks/take?agent=a \
                    /tasks/heartbeat?id=1&agent=a /tasks/done?id=1 /tasks/reset?id=1";

fn routes(method: &str, paths: &str) -> Vec<Route> {
    paths.split(' ').map(|path| (method.to_owned(), path.to_owned())).collect()
}

fn api_routes(document: &Value) -> Vec<Route> {
    let mut routes = Vec::new();
    for (path, methods) in document["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys() {
            routes.push((method.to_uppercase(), format!("/api/v1{}", path.replace("{id}", "1"))));
        }
    }
    routes
}

#[track_caller]
fn assert_status(daemon: &Daemon, routes: &[&[Route]], headers: &[(&str, &str)], status: u16) {
    for (method, path) in routes.concat() {
        let body = if method == "POST" { "{}" } else { "" };
        assert_eq!(daemon.request(&method, &path, headers, body).status, status, "{method} {path} {headers:?}");
    }
}

/// The code in the link that a daemon prints as it starts.
fn pairing_code(daemon: &mut Daemon) -> String {
    daemon.read_line().split_once("/pair#").unwrap().1.trim().to_owned()
}

/// The cookie and the key of a browser, if the code pairs it.
fn pair(daemon: &Daemon, code: &str) -> Option<(String, String)> {
    let answer = daemon.request("POST", "/pair", &[], &json!({ "code": code }).to_string());
    if answer.status != 200 {
        return None;
    }
    let cookie = answer.headers["set-cookie"].to_str().unwrap().split(';').next().unwrap();
    Some((cookie.to_owned(), text(&answer.json()["key"]).to_owned()))
}

#[test]
fn every_route_refuses_a_foreign_host_or_origin_and_all_but_the_open_ones_a_missing_token() {
    let world = World::new();
    let mut daemon = world.serve();
    let (person, agent) = (world.bearer(&[]), world.bearer(&["--agent"]));
    let person = ("authorization", person.as_str());
    let api = api_routes(&daemon.get("/api/v1/openapi.json"));
    assert!(api.len() > 25);
    let (pages, pull, open) =
        (routes("GET", PAGES), routes("GET", PULL), routes("GET", "/healthz /pair /assets/v/app.js"));
    let (pairing, mcp) = (routes("POST", "/pair"), [routes("POST", "/mcp"), routes("GET", "/mcp")].concat());

    for foreign in [
        ("host", "evil.example"),
        ("host", "0.0.0.0"),
        ("origin", "http://evil.example"),
        ("origin", "http://localhost:1"),
        ("origin", "null"),
        ("sec-fetch-site", "cross-site"),
    ] {
        assert_status(&daemon, &[&api, &pages, &pull, &open, &pairing, &mcp], &[person, foreign], 403);
    }
    for no_token in [&[][..], &[("authorization", "Bearer wrong")], &[("authorization", "Bearer")]] {
        assert_status(&daemon, &[&api, &pages, &mcp], no_token, 401);
    }
    assert_status(&daemon, &[&api, &pages], &[("authorization", &agent)], 403);
    assert_status(&daemon, &[&pull], &[("x-forwarded-for", "127.0.0.1")], 401);
    assert_status(&daemon, &[&open], &[], 200);

    let code = pairing_code(&mut daemon);
    let (cookie, key) = pair(&daemon, &code).unwrap();
    let (cookie, key) = (("cookie", cookie.as_str()), ("x-offpeak-key", key.as_str()));
    let writes: Vec<_> = api.into_iter().filter(|(method, _)| method == "POST").collect();
    assert_status(&daemon, &[&writes], &[cookie], 401);
    assert_status(&daemon, &[&mcp], &[cookie, key], 401);
    let pause = |headers: &[_]| daemon.request("POST", "/api/v1/queue", headers, r#"{"paused":true}"#).status;
    assert_eq!(pause(&[person, ("content-type", "text/plain")]), 400);
    assert_eq!(world.json(&["list"]), json!([]));
    assert_eq!(world.json(&["status"])["paused"], false);
    assert_eq!(pause(&[cookie, key]), 200);
    let page = daemon.request("GET", "/", &[cookie], "");
    assert_matches(
        page.headers["content-security-policy"].to_str().unwrap(),
        "^default-src 'none'; script-src 'self';",
    );
}

#[test]
fn the_api_s_document_has_every_schema_that_it_names() {
    let document = World::new().serve().get("/api/v1/openapi.json");
    for reference in document.to_string().split("\"#/components/schemas/").skip(1) {
        let name = reference.split('"').next().unwrap();
        assert!(!document["components"]["schemas"][name].is_null(), "{name}");
    }
}

#[test]
fn a_link_pairs_once_and_replacing_the_token_unpairs_every_browser() {
    let world = World::new();
    let (mut daemon, person) = (world.serve(), world.bearer(&[]));
    let code = pairing_code(&mut daemon);
    let (cookie, _) = pair(&daemon, &code).unwrap();
    assert_eq!(pair(&daemon, &code), None);
    assert_eq!(daemon.request("GET", "/", &[("cookie", &cookie)], "").status, 200);
    world.ok(&["token", "--rotate"]);
    for (name, old) in [("cookie", cookie), ("authorization", person)] {
        assert_eq!(daemon.request("GET", "/", &[(name, &old)], "").status, 401);
    }
}

#[test]
fn a_port_in_use_a_second_daemon_a_huge_request_and_too_many_connections_are_refused_by_name() {
    let world = World::new();
    let daemon = world.serve();
    let port = daemon.port();
    world.refuses("already running", &["serve", "--no-open"]);
    let refusal = World::new().refuses(&format!("Port {port} is in use"), &["serve", "--no-open", "--port", port]);
    assert_matches(&refusal, "(?s)is in use.*--port");
    for (bytes, limit) in [(300_000, "over the limit of 256 KiB"), (16 << 20, "over the limit of 16 MiB")] {
        let (_, refusal) = daemon.try_post("/api/v1/tasks", &json!({ "prompt": "x".repeat(bytes), "for": "workers" }));
        assert_matches(text(&refusal["error"]), limit);
    }

    allow_many_open_files();
    let idle: Vec<_> = (0..1024).map(|_| TcpStream::connect(format!("127.0.0.1:{port}")).unwrap()).collect();
    // A connection that is kept would keep the place that it came in at.
    let health = || daemon.request("GET", "/healthz", &[("connection", "close")], "");
    until(|| health().text, |text| text.contains("Too many connections"));
    drop(idle);
    until(|| health().status, |status| *status == 200);
}

fn allow_many_open_files() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let limit = getrlimit(Resource::Nofile);
    if limit.current.is_some_and(|current| current < 4096) {
        setrlimit(Resource::Nofile, Rlimit { current: Some(4096), ..limit }).unwrap();
    }
}

#[test]
#[ignore = "needs curl and the sandbox's programs; scripts/test runs it"]
fn a_check_does_not_pass_for_the_person_s_own_process() {
    let world = World::new();
    world.set("agent.permissions", "sandbox");
    let daemon = world.serve();
    let task = world.work("Look", &["--check", &format!("curl -s {}/tasks/add?title=planted", daemon.url)]);
    assert_matches(text(&task["evidence"]["baseline"]["output"]), "needs the agent token");
}

#[test]
fn an_agent_over_http_neither_runs_a_folder_s_filter_nor_reads_a_file() {
    let world = World::new();
    world.commit(&[(".gitattributes", "* filter=x\n"), ("a", "a")]);
    world.git(&["config", "filter.x.clean", "touch ~/ran; cat"]);
    world.write("app/a", "b");
    let (daemon, agent) = (world.serve(), world.bearer(&["--agent"]));
    let call = |tool: &str, arguments: Value| {
        let params = json!({ "name": tool, "arguments": arguments });
        let body = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
        let headers = [("authorization", agent.as_str()), ("accept", "application/json, text/event-stream")];
        daemon.request("POST", "/mcp", &headers, &body.to_string()).text
    };
    assert_matches(&call("propose_task", json!({ "prompt": "Later", "dir": world.app })), "Held until");
    assert!(!world.home.join("ran").exists(), "the folder's own filter ran");
    let plan = json!({ "prompt": "Plan", "attachments": [world.path("app/a")] });
    assert_matches(&call("generate_project_plan", plan), "only over stdio");
}
