//! Export and import. On PostgreSQL, these move a store there from SQLite and back.

use serde_json::json;

use crate::support::World;

fn carry(from: &World, to: &World) -> serde_json::Value {
    from.ok(&["export", &to.path("export.json")]);
    to.json(&["import", &to.path("export.json")])
}

#[test]
fn a_store_moves_there_and_back_whole() {
    let (first, there, back) = (World::on_sqlite(), World::new(), World::on_sqlite());
    first.fill();
    let contents = first.contents();
    for section in ["projects", "tasks", "events", "logs", "diffs", "samples", "records"] {
        assert_ne!(contents[section], json!([]), "the story has {section}");
    }
    for (from, to) in [(&first, &there), (&there, &back)] {
        assert_eq!(carry(from, to)["renumbered"], json!([]));
        assert_eq!(to.contents(), contents);
        let [ours, theirs] = [from, to].map(|world| world.json(&["status"]));
        assert_eq!([&ours["queue"], &ours["workers"]], [&theirs["queue"], &theirs["workers"]]);
    }
    assert_eq!(carry(&first, &there)["tasks"], 0);
    assert_eq!(there.contents(), contents);
    assert_eq!(there.add("New", &[]), "task-11");
}

#[test]
fn ids_that_are_taken_are_renumbered_with_their_links() {
    let (from, to) = (World::new(), World::new());
    from.add("Theirs", &[]);
    from.add("After theirs", &["--after", "1"]);
    to.add("Ours", &[]);
    assert_eq!(carry(&from, &to)["renumbered"], json!([["task-1", "task-3"]]));
    assert_eq!(to.show("2")["after"], json!(["task-3"]));
    assert_eq!(to.show("1")["title"], "Ours");
}

#[test]
fn an_import_that_fails_late_leaves_nothing() {
    let (from, to) = (World::new(), World::new());
    from.add("Theirs", &[]);
    let mut export = from.contents();
    export["records"] = json!([["origins", "", "not a map"]]);
    to.write("export.json", &export.to_string());
    to.refused(&["import", &to.path("export.json")]);
    assert_eq!(to.json(&["status"])["queue"]["queued"], 0);
    assert_eq!(to.add("Ours", &[]), "task-1");
}
