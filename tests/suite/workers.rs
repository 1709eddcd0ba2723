//! Tasks that workers pull.

use serde_json::{Value, json};

use crate::support::{World, column, until};

#[test]
fn workers_take_tasks_by_priority_and_prerequisite() {
    let world = World::new();
    world.add("For the queue", &["--hold"]);
    let daemon = world.serve();
    for query in ["title=plain", "title=blocked&priority=high&after=2", "title=urgent&priority=high"] {
        daemon.get(&format!("/tasks/add?{query}"));
    }
    assert_eq!(daemon.get("/tasks/next")["title"], "urgent");
    let taken = [(); 3].map(|()| daemon.get("/tasks/take?agent=a")["title"].take());
    assert_eq!(taken, [json!("urgent"), json!("plain"), Value::Null]);
    assert_eq!(daemon.try_get("/tasks/claim?id=2&agent=b").0, 409);
    daemon.get("/tasks/done?id=2&agent=a");

    assert_eq!(daemon.get("/tasks/status"), json!({ "total": 3, "pending": 1, "in_progress": 1, "done": 1 }));
    assert_eq!(column(&daemon.get("/tasks"), "status"), ["done", "pending", "in_progress"]);
    assert_eq!(column(&daemon.get("/tasks?offset=1&limit=1"), "title"), ["blocked"]);
    assert_eq!(daemon.get("/tasks/take?agent=b")["title"], "blocked");
}

#[test]
fn a_waiting_worker_gets_the_task_that_a_command_adds_in_its_repository() {
    let world = World::new();
    let daemon = world.serve();
    daemon.get("/tasks/add?title=elsewhere");
    std::thread::scope(|threads| {
        let waiting = threads.spawn(|| daemon.get(&format!("/tasks/take?agent=a&wait=25&dir={}", world.path("app"))));
        world.add("here", &["--for", "workers", "--dir", "."]);
        assert_eq!(waiting.join().unwrap()["title"], "here");
    });
}

#[test]
fn a_silent_claim_lapses_and_its_late_result_is_refused() {
    let world = World::new();
    let daemon = world.serve();
    daemon.get("/tasks/add?title=One");
    daemon.get("/tasks/take?agent=slow");
    daemon.get("/tasks/heartbeat?id=1&agent=slow");
    world.ok(&["config", "set", "workers.lease_seconds", "1"]);
    until(|| world.show("1"), |task| task["state"] == "queued");
    world.ok(&["config", "unset", "workers.lease_seconds"]);
    assert_eq!(daemon.get("/tasks/take?agent=quick")["id"], 1);
    assert_eq!(daemon.try_get("/tasks/done?id=1&agent=slow").0, 409);
    assert_eq!(daemon.get("/tasks/done?id=1&agent=quick")["status"], "done");
}
