//! Listing, paging and searching.

use crate::support::{World, column};

#[test]
fn pages_cover_every_task_once_across_states() {
    let world = World::new();
    for (word, options) in [("held", &["--hold"][..]), ("pulled", &["--for", "workers"]), ("queued", &[])] {
        world.write("list.md", &(1..=40).map(|n| format!("- {word} item {n}\n")).collect::<String>());
        world.ok(&[&["import", &world.path("list.md")], options].concat());
    }
    world.ok(&["cancel", "1"]);
    world.ok(&["cancel", "2"]);

    let items = |word: &'static str, from| (from..=40).map(move |n| format!("{word} item {n}"));
    let ended = ["held item 2", "held item 1"].map(str::to_owned);
    let all: Vec<_> = items("queued", 1).chain(items("pulled", 1)).chain(items("held", 3)).chain(ended).collect();
    assert_eq!(world.titles(&["--all"]), all);
    for (page, expected) in ["1", "2", "3"].into_iter().zip(all.chunks(50)) {
        assert_eq!(world.titles(&["--page", page]), expected);
        assert_eq!(world.titles(&["--page", page, "--search", "item"]), expected);
    }
    assert_eq!(world.titles(&["--for", "workers"]), all[40..80]);
    assert_eq!(world.titles(&["--state", "cancelled"]), all[118..]);

    world.ok(&["pause"]);
    let page = world.serve().get("/api/v1/tasks?offset=79&limit=2");
    assert_eq!(column(&page["tasks"], "title"), all[79..81]);
    assert_eq!((&page["total"], &page["more"]), (&120.into(), &true.into()));
}

#[test]
fn search_takes_words_literally_in_any_case() {
    let world = World::new();
    world.add("Reach 100% coverage!", &[]);
    world.add("Rename snake_case in C:\\src", &["--title", "Names"]);
    world.add("ログイン画面を直す", &[]);
    world.ok(&["cancel", &world.add("Don't reach out?", &[])]);
    for (words, found) in [
        ("REACH", &["Reach 100% coverage!", "Don't reach out?"][..]),
        ("coverage reach", &["Reach 100% coverage!"]),
        ("%", &["Reach 100% coverage!"]),
        ("!", &["Reach 100% coverage!"]),
        ("_", &["Names"]),
        ("\\", &["Names"]),
        ("names snake", &["Names"]),
        ("'t ?", &["Don't reach out?"]),
        ("画面", &["ログイン画面を直す"]),
        ("task-2", &["Names"]),
        ("reach snake", &[]),
    ] {
        assert_eq!(world.titles(&["--search", words]), found, "{words}");
    }
}

#[test]
fn a_long_list_is_whole_and_in_order() {
    let world = World::new();
    let titles: Vec<_> = (1..=2500).map(|n| format!("Item {n}")).collect();
    world.write("list.txt", &titles.join("\n"));
    world.ok(&["import", &world.path("list.txt")]);
    assert_eq!(world.titles(&["--all"]), titles);
    assert_eq!(world.titles(&["--all", "--search", "item"]), titles);
}

#[test]
fn search_finds_the_same_through_its_index_as_without_after_edits_too() {
    let world = World::new();
    let line = |n| format!("Task {n} {}\n", if n % 700 == 7 { "needle 返品" } else { "hay" });
    world.write("list.txt", &(0..1500).map(line).collect::<String>());
    world.ok(&["import", &world.path("list.txt"), "--for", "workers"]);
    world.ok(&["edit", "1", "--prompt", "A NEEDLEwork 返品する"]);
    world.ok(&["edit", "8", "--title", "Hay", "--prompt", "hay"]);
    for words in ["needle", "edl", "返品", "品", "e 返"] {
        assert_eq!(
            column(&world.json(&["list", "--search", words]), "id"),
            ["task-1", "task-708", "task-1408"],
            "{words}"
        );
    }
}
