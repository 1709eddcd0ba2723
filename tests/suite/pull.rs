//! The GET-only pull API: its shapes, its lists, its leases, and who may call it.

use std::{
    io::{Read, Write},
    net::TcpStream,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::support::{Answer, Daemon, World, assert_matches, column, text, together, until, within};

/// Calls `/tasks` followed by `route` as a worker does, with no token.
fn get(daemon: &Daemon, route: &str) -> Answer {
    daemon.request("GET", &format!("/tasks{route}"), &[], "")
}

#[track_caller]
fn ok(daemon: &Daemon, route: &str) -> Value {
    let answer = get(daemon, route);
    assert_eq!(answer.status, 200, "{route}: {}", answer.text);
    answer.json()
}

fn ids(tasks: &Value) -> Vec<u64> {
    tasks.as_array().unwrap().iter().map(|task| task["id"].as_u64().unwrap()).collect()
}

fn served_with(titles: &[&str]) -> (World, Daemon) {
    let world = World::new();
    let daemon = world.serve();
    for title in titles {
        ok(&daemon, &format!("/add?title={title}"));
    }
    (world, daemon)
}

/// Sends a request and leaves its answer unread, so that the test knows it to be under way.
fn begin(daemon: &Daemon, route: &str) -> TcpStream {
    let mut stream = TcpStream::connect(format!("127.0.0.1:{}", daemon.port())).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let request = format!("GET /tasks{route} HTTP/1.0\r\nhost: localhost:{}\r\n\r\n", daemon.port());
    stream.write_all(request.as_bytes()).unwrap();
    stream
}

#[track_caller]
fn finish(mut stream: TcpStream) -> Value {
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    assert_matches(&answer, r"^HTTP/1\.\d 200 ");
    serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap()
}

#[test]
fn every_route_has_its_shape_and_its_status_codes() {
    let (_world, daemon) = served_with(&[]);
    let ok = |route| ok(&daemon, route);
    assert_eq!(["", "/next", "/take?agent=a"].map(ok), [json!([]), Value::Null, Value::Null]);
    let mut added = ok("/add?title=One&description=First");
    for field in ["created_at", "updated_at"] {
        let time = added.as_object_mut().unwrap().remove(field).unwrap();
        assert_matches(text(&time), r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d$");
    }
    assert_eq!(added, json!({ "id": 1, "title": "One", "description": "First", "status": "pending", "agent": null }));
    assert_eq!(ok("/add?title=Two")["description"], "");
    assert_eq!([&ok("/next")["id"], &ok("/next")["id"]], [1, 1]);

    let claimed = ok("/claim?id=1&agent=a");
    assert_eq!([&claimed["status"], &claimed["agent"]], ["in_progress", "a"]);
    assert_eq!(ok("/claim?id=task-1&agent=a"), claimed);
    assert_eq!(ok("/status"), json!({ "total": 2, "pending": 1, "in_progress": 1, "done": 0 }));
    for (route, status, error) in [
        ("/claim?id=1&agent=b", 409, "already claimed"),
        ("/claim?id=1", 400, "id and agent are required"),
        ("/claim?id=99&agent=a", 404, "not found"),
        ("/add?description=x", 400, "title is required"),
        ("/done", 400, "id is required"),
        ("/done?id=x", 404, "not found"),
        ("/reset?id=99", 404, "not found"),
        ("/take", 400, "agent is required"),
        ("/take?agent=a&wait=-1", 400, "wait must be a number"),
        ("/heartbeat?id=1&agent=b", 409, "task-1 is held by a. Take another task."),
        ("/nothing", 404, "not found"),
    ] {
        let answer = get(&daemon, route);
        assert_eq!((answer.status, answer.text), (status, json!({ "error": error }).to_string()), "{route}");
    }

    let done = ok("/done?id=1&agent=a&details=Did+it");
    assert_eq!([&done["status"], &done["agent"], &done["details"]], ["done", "a", "Did it"]);
    assert_eq!(ok("/done?id=1"), done);
    let reset = ok("/reset?id=1");
    assert_eq!((text(&reset["status"]), reset.get("agent")), ("pending", Some(&Value::Null)));
    assert_eq!(ok("/done?id=2")["status"], "done", "done needs no claim");
}

#[test]
fn the_list_is_filtered_paged_and_whole_when_it_is_long() {
    let (world, daemon) = served_with(&[]);
    world.write("list", &(0..1200).map(|n| format!("Job {n}\n")).collect::<String>());
    let list = std::fs::File::open(world.path("list")).unwrap();
    assert!(world.offpeak(&["import", "-", "--for", "workers"]).stdin(list).output().unwrap().status.success());
    for (id, agent) in [(3, "a"), (700, "a"), (1100, "a"), (4, "b")] {
        ok(&daemon, &format!("/claim?id={id}&agent={agent}"));
    }
    assert_eq!(ids(&ok(&daemon, "")), (1..=1200).collect::<Vec<_>>());
    assert_eq!(ids(&ok(&daemon, "?status=in_progress")), [3, 4, 700, 1100]);
    assert_eq!(ids(&ok(&daemon, "?status=pending&offset=1&limit=2")), [2, 5]);
    assert_eq!(ids(&ok(&daemon, "?agent=a&offset=1&limit=1")), [700]);
}

#[test]
fn dir_and_project_each_select_their_own_list_and_queue_tasks_are_in_none() {
    let (world, daemon) = served_with(&["Loose"]);
    let ok = |route: &str| ok(&daemon, route);
    world.commit(&[("src/a", "")]);
    let (app, site) = (world.path("app"), world.repository("サイト 2"));
    world.git(&["worktree", "add", "-q", "../copy"]);
    ok(&format!("/add?title=App&dir={app}"));
    ok(&format!("/add?title=Site&dir={site}"));
    world.ok(&["project", "new", "Goal", "--manual", "--task", "First", "--task", "Second"]);
    let queued = world.add("For the queue", &["--hold"]);
    for dir in ["app", "app/src/", "copy"] {
        assert_eq!(ids(&ok(&format!("?dir={}", world.path(dir)))), [2], "{dir}");
    }
    assert_eq!(ids(&ok("")), [1]);
    assert_eq!(ids(&ok(&format!("?dir={site}"))), [3]);
    assert_eq!(ids(&ok("?project=1")), [4, 5]);
    for query in ["id=2", &format!("id=2&dir={site}"), "id=4", &format!("id={queued}&dir={app}"), "id=1&project=9"] {
        assert_eq!(get(&daemon, &format!("/done?{query}")).status, 404, "{query}");
    }
    assert_eq!(get(&daemon, "/next?dir=app").status, 400);

    let worker = format!("project=proj-1&agent=a&dir={app}");
    let take = || ok(&format!("/take?{worker}"));
    ok(&format!("/done?{worker}&id={}", take()["id"]));
    assert_eq!(take(), Value::Null, "nothing is offered at a checkpoint");
    world.ok(&["approve", "4"]);
    assert_eq!(get(&daemon, &format!("/reset?{worker}&id=4")).status, 409);
    assert_eq!(take()["id"], 5);
}

#[test]
fn priorities_and_prerequisites_hold() {
    let (_world, daemon) = served_with(&["Low&priority=low", "Normal", "High, but later&priority=high&after=2"]);
    assert_eq!(get(&daemon, "/claim?id=3&agent=a").status, 409);
    assert_eq!(ok(&daemon, "/take?agent=a")["id"], 2);
    assert_eq!(ok(&daemon, "/next")["id"], 1);
    ok(&daemon, "/done?id=2");
    assert_eq!(ok(&daemon, "/next")["id"], 3);
}

#[test]
fn take_waits_for_a_task_gives_up_on_time_and_gives_none_to_a_caller_that_left() {
    let (world, daemon) = served_with(&[]);
    let started = Instant::now();
    assert_eq!(ok(&daemon, "/take?agent=a&wait=0.3"), Value::Null);
    assert!(started.elapsed() >= Duration::from_millis(300));

    let mut gone = begin(&daemon, "/take?agent=gone&wait=60");
    gone.set_read_timeout(Some(Duration::from_millis(500))).unwrap();
    assert!(gone.read(&mut [0]).is_err(), "it was kept waiting");
    // The daemon closes its end once it has seen the caller leave.
    gone.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    gone.shutdown(std::net::Shutdown::Write).unwrap();
    assert_eq!(gone.read(&mut [0]).unwrap(), 0);
    ok(&daemon, "/add?title=One");
    assert_eq!(ok(&daemon, "/take?agent=a")["id"], 1);

    let patient = begin(&daemon, "/take?agent=patient&wait=60");
    world.add("From another process", &["--for", "workers"]);
    assert_eq!(finish(patient)["title"], "From another process");
}

#[test]
fn a_silent_lease_lapses_a_plain_claim_only_goes_stale_and_a_late_done_is_refused() {
    let (world, daemon) = served_with(&["Taken", "Claimed", "Heartbeat"]);
    let ok = |route| ok(&daemon, route);
    for route in ["/take?agent=old", "/claim?id=2&agent=old", "/claim?id=3&agent=old", "/heartbeat?id=3&agent=old"] {
        ok(route);
    }
    world.set("workers.lease_seconds", "1");
    until(|| ok("/status"), |status| status["pending"] == 2);
    let tasks = ok("");
    assert_matches(text(&tasks[0]["note"]), "old fell silent");
    assert_eq!(json!([tasks[1]["status"], tasks[1]["agent"], tasks[1]["stale"]]), json!(["in_progress", "old", true]));
    assert_matches(&world.ok(&["list", "--for", "workers"]), "task-2.*old");

    ok("/claim?id=1&agent=new");
    assert_eq!(get(&daemon, "/done?id=1&agent=old").status, 409);
    assert_eq!(get(&daemon, "/heartbeat?id=1&agent=old").status, 409);
    assert_eq!(ok("/done?id=1&agent=new")["agent"], "new");
    assert_eq!(ok("/done?id=3&agent=old")["status"], "done", "nobody else holds this one");
    world.ok(&["reset", "2"]);
    assert_eq!(ok("/next")["id"], 2);
}

#[test]
fn heartbeats_keep_a_claim_that_would_have_lapsed() {
    let world = World::new();
    world.set("workers.lease_seconds", "4");
    let daemon = world.serve();
    for route in ["/add?title=Kept", "/add?title=Dropped", "/take?agent=alive", "/take?agent=silent"] {
        ok(&daemon, route);
    }
    let beat_and_look = || {
        ok(&daemon, "/heartbeat?id=1&agent=alive");
        ok(&daemon, "/next")
    };
    until(beat_and_look, |next| !next.is_null());
    let tasks = ok(&daemon, "");
    assert_eq!(ids(&tasks), [1, 2]);
    assert_eq!(json!([tasks[0]["agent"], tasks[1]["agent"]]), json!(["alive", null]));
}

#[test]
fn browsers_head_and_proxies_change_nothing_and_the_token_works() {
    let (world, daemon) = served_with(&[]);
    let (agent, page) = (world.bearer(&["--agent"]), format!("{}/", daemon.url));
    let token = ("authorization", agent.as_str());
    let add = |method, headers: &[_]| daemon.request(method, "/tasks/add?title=x", headers, "").status;
    for header in [
        ("origin", "https://example.invalid"),
        ("origin", &daemon.url),
        ("referer", &page),
        ("sec-fetch-site", "none"),
        ("host", "example.invalid"),
    ] {
        assert_eq!(add("GET", &[header, token]), 403, "{header:?}");
    }
    let proxied = ("x-forwarded-for", "192.0.2.9");
    for header in [proxied, ("via", "1.1 proxy"), ("forwarded", "for=x"), ("authorization", "Bearer wrong")] {
        assert_eq!(add("GET", &[header]), 401, "{header:?}");
    }
    assert_eq!([add("HEAD", &[]), add("POST", &[])], [405, 405]);
    assert_eq!(ok(&daemon, "/status")["total"], 0);

    assert_eq!(add("GET", &[proxied, token]), 200);
    assert_eq!(daemon.request("HEAD", "/tasks/take?agent=a", &[], "").status, 405);
    // Node's fetch sends this header, and is no browser.
    let next = daemon.request("GET", "/tasks/next", &[("sec-fetch-mode", "cors")], "");
    assert_eq!(next.headers["cache-control"], "no-store");
    assert_eq!(next.json()["status"], "pending");
    assert_eq!(daemon.request("GET", "/api/v1/tasks", &[token], "").status, 403, "the agent token opens nothing else");
}

#[test]
fn a_worker_s_task_runs_only_once_a_person_hands_it_over() {
    let (world, daemon) = served_with(&[]);
    let app = world.path("app");
    world.ok(&["pause"]);
    ok(&daemon, &format!("/add?title=Tidy&dir={app}"));
    assert_eq!(world.json(&["list", "--for", "queue"]), json!([]));
    // From another folder, so that only the task can name its own.
    let mut hand_over = world.offpeak(&["hand-over", "1", "--check", "true"]);
    assert!(hand_over.current_dir(&world.home).output().unwrap().status.success());
    assert_eq!(column(&world.json(&["list", "--for", "queue"]), "id"), ["task-1"]);
    assert_eq!(ok(&daemon, &format!("?dir={app}")), json!([]));
}

#[test]
fn after_a_lost_claim_workers_that_only_look_still_all_get_the_first_task() {
    let (_world, daemon) = served_with(&["One", "Two", "Three"]);
    ok(&daemon, "/claim?id=1&agent=a");
    assert_eq!(get(&daemon, "/claim?id=1&agent=b").status, 409);
    assert_eq!(ids(&together(3, |_| ok(&daemon, "/next")).into()), [2, 2, 2]);
}

#[test]
fn while_another_process_is_writing_a_worker_waits_and_everyone_else_is_served() {
    let world = World::on_sqlite();
    let daemon = world.serve();
    ok(&daemon, "/add?title=One");
    let writer = rusqlite::Connection::open(world.path("data/private/offpeak.db")).unwrap();
    writer.execute_batch("BEGIN IMMEDIATE").unwrap();
    let adding = begin(&daemon, "/add?title=Two");
    assert_eq!(within(20, || ok(&daemon, "/status"))["total"], 1);
    drop(writer);
    finish(adding);
    assert_eq!(ok(&daemon, "/status")["total"], 2);
}
