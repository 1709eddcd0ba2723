//! Many workers on one long list, while the daemon is killed.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use reqwest::blocking::Client;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Daemon, World, text, together, until};

const TOTAL: usize = 10_000;
const WORKERS: usize = 32;

struct Drain {
    first_daemon: Daemon,
    client: Client,
    holders: Mutex<BTreeMap<u64, String>>,
    finished: Mutex<BTreeSet<u64>>,
    was_killed: AtomicBool,
}

impl Drain {
    /// Fails only where the daemon could not be heard.
    fn call(&self, route: &str) -> reqwest::Result<Value> {
        let response = self.client.get(format!("{}/tasks{route}", self.first_daemon.url)).send()?;
        let (status, body) = (response.status(), response.text()?);
        assert_eq!(status, 200, "{route}: {body}");
        Ok(serde_json::from_str(&body).unwrap())
    }

    /// Finishes the tasks that `agent` holds, then takes and finishes more until there are none.
    fn work(&self, agent: &str, mut held: Vec<Value>) -> reqwest::Result<()> {
        loop {
            let task = match held.pop() {
                Some(task) => task,
                None => self.call(&format!("/take?agent={agent}"))?,
            };
            if task.is_null() {
                return Ok(());
            }
            let id = task["id"].as_u64().unwrap();
            let earlier = self.holders.lock().unwrap().insert(id, agent.to_owned());
            let is_finished = self.finished.lock().unwrap().contains(&id);
            assert!(!is_finished && earlier.is_none_or(|holder| holder == agent), "{id} was given twice");
            self.call(&format!("/done?id={id}&agent={agent}"))?;
            let mut finished = self.finished.lock().unwrap();
            finished.insert(id);
            if finished.len() == TOTAL / 2 {
                self.was_killed.store(true, Ordering::SeqCst);
                self.first_daemon.process.signal(Signal::KILL);
            }
        }
    }
}

#[test]
#[ignore = "takes half a minute; scripts/test runs it"]
fn workers_drain_10_000_tasks_across_a_kill_9_with_none_taken_twice_or_left_behind() {
    let world = World::new();
    let mut drain = Drain {
        first_daemon: world.serve(),
        client: Client::builder().no_proxy().tls_certs_only([]).build().unwrap(),
        holders: Mutex::default(),
        finished: Mutex::default(),
        was_killed: AtomicBool::new(false),
    };
    together(WORKERS, |worker| {
        for _ in (worker..TOTAL).step_by(WORKERS) {
            drain.call("/add?title=Job").unwrap();
        }
    });

    together(WORKERS, |n| {
        let lost = drain.work(&format!("worker-{n}"), Vec::new()).unwrap_err();
        assert!(drain.was_killed.load(Ordering::SeqCst), "{lost}");
    });
    drain.first_daemon.process.wait_for_end();
    let _daemon = world.serve_by(&mut world.offpeak(&["serve", "--port", drain.first_daemon.port(), "--no-open"]));
    together(WORKERS, |n| {
        // A take whose answer was lost may have been stored.
        let held = until(|| drain.call(&format!("?agent=worker-{n}&status=in_progress")), Result::is_ok).unwrap();
        drain.work(&format!("worker-{n}"), held.as_array().unwrap().clone()).unwrap();
    });

    let status = json!({ "total": TOTAL, "pending": 0, "in_progress": 0, "done": TOTAL });
    assert_eq!(drain.call("/status").unwrap(), status);
    let tasks = drain.call("").unwrap();
    let holder = |task: &Value| (task["id"].as_u64().unwrap(), text(&task["agent"]).to_owned());
    let stored: BTreeMap<_, _> = tasks.as_array().unwrap().iter().map(holder).collect();
    assert!(stored == *drain.holders.lock().unwrap());
}
