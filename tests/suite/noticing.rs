//! Notices, against servers on loopback.

use crate::support::{Listener, World, assert_matches, column, text};

#[test]
fn a_stuck_queue_is_told_once_with_its_fix_and_fails_no_task() {
    let (world, webhook) = (World::new(), Listener::start(0));
    let scripted = world.json(&["config", "get", "agent.command"]);
    world.set("notify.webhook", &webhook.url);
    world.set("agent.command", "no-such-claude");
    for prompt in ["One", "Two", "Three"] {
        world.add(prompt, &[]);
    }
    let _daemon = world.serve();
    webhook.wait_for(1);
    assert_eq!(column(&world.json(&["list"]), "reason_code"), ["no_agent"; 3]);
    world.set("agent.command", text(&scripted));
    let posts = webhook.wait_for(4);
    assert_eq!(column(&posts, "event"), ["stuck", "approval", "approval", "approval"]);
    assert_matches(text(&posts[0]["message"]), "stuck.*no-such-claude.*npm install");
}
