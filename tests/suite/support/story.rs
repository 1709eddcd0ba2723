//! A store with some of everything in it.

use serde_json::{Value, json};

use super::World;

impl World {
    pub fn fill(&self) {
        self.script(json!([
            { "when": "Greet", "run": ["echo hello > hello.txt"], "say": "Greeted." },
            { "when": "Wave", "run": ["echo wave > wave.txt"], "say": "Waved." },
            { "when": "Paint", "say": "OFFPEAK_QUESTION: Which colour?\n- red\n- blue" },
        ]));
        self.ok(&["run", &self.add("Greet", &["--check", "test -f hello.txt"])]);
        self.ok(&["run", &self.add("Wave", &[])]);
        self.ok(&["run", &self.add("Paint", &[])]);
        self.add("看板を直す", &["--after", "3", "--priority", "high", "--model", "opus"]);
        self.add("Parked", &["--hold"]);
        self.ok(&["cancel", &self.add("Never mind", &[])]);
        self.ok(&["project", "new", "Ship it", "--task", "Build", "--task", "Tag", "--manual"]);
        self.mcp()
            .call("mark_task_done", json!({ "projectId": "proj-1", "taskId": "task-7", "completedDetails": "Built" }));
        self.ok(&["project", "new", "Shelved", "--task", "Someday"]);
        self.ok(&["project", "rm", "proj-2"]);
        self.ok(&["patrol", "set", "typos", "--instructions", "Find typos", "--pace", "by hand"]);
        self.ok(&["patrol", "target", "typos", "."]);
        self.ok(&["rm", &self.add("The last id", &[])]);
        self.ok(&["pause"]);
    }

    /// Everything stored, less what an import is meant to change: it notes its origin, and raises no old notice again.
    pub fn contents(&self) -> Value {
        let mut export: Value = serde_json::from_str(&self.ok(&["export"])).unwrap();
        export["records"].as_array_mut().unwrap().retain(|record| record[0] != "origins" && record[0] != "caps");
        export["events"].as_array_mut().unwrap().iter_mut().for_each(|event| event["notable"] = false.into());
        export
    }
}
