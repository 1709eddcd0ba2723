//! Measures the pacer on synthetic weeks, and prints the tables of `docs/pacing.md`.
//!
//!     cargo run --release --example pacing [FIRST_SEED [SETS]]
//!
//! It replays the traces in `tests/data/pacing`, then SETS generated traces of each kind.

use std::{error::Error, time::Instant};

use jiff::tz::TimeZone;
use offpeak::quota::{
    Limits,
    simulate::{Figures, Replay, Sight, Trace, replay, replay_with},
};

#[path = "../src/quota/tests/weeks.rs"]
mod weeks;

use weeks::{Backlog, Person};

/// The pacer's constants were chosen on seeds below this one.
const FIRST_UNSEEN_SEED: u64 = 1000;

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1).map(|argument| argument.parse::<u64>());
    let first = arguments.next().transpose()?.unwrap_or(FIRST_UNSEEN_SEED);
    let seeds = first..first + arguments.next().transpose()?.unwrap_or(10).max(1);

    let (deep, trickle) = (stored("deep")?, stored("trickle")?);
    println!("## Stored traces\n");
    each_trace(deep.iter().chain(&trickle));
    summary(&deep, &trickle);

    let generated = |people: &[Person], backlog| -> Vec<Trace> {
        let sets = seeds.clone().map(|seed| people.iter().map(move |&person| weeks::generate(person, backlog, seed)));
        sets.flatten().collect()
    };
    println!("## Generated traces, seeds {seeds:?}\n");
    let trickle = generated(&[Person::Light, Person::Office, Person::Evening], Backlog::Trickle);
    summary(&generated(&Person::ALL, Backlog::Deep), &trickle);

    let slowest = deep.iter().map(|trace| {
        let began = Instant::now();
        std::hint::black_box(replay(trace, &uncapped(), &TimeZone::UTC));
        began.elapsed()
    });
    println!("Slowest replay of a stored trace: {:.0?}", slowest.max().unwrap_or_default());
    Ok(())
}

fn stored(backlog: &str) -> Result<Vec<Trace>, Box<dyn Error>> {
    let mut traces: Vec<Trace> = Vec::new();
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/pacing"))? {
        let path = entry?.path();
        if path.to_string_lossy().ends_with(&format!("-{backlog}.json")) {
            traces.push(serde_json::from_slice(&std::fs::read(path)?)?);
        }
    }
    traces.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(traces)
}

fn fixed_caps() -> Limits {
    Limits { pacing: false, pause_at: 100.0, ..Limits::default() }
}

fn uncapped() -> Limits {
    Limits { five_hour_cap: 100.0, weekly_cap: 100.0, ..Limits::default() }
}

fn without_queue(trace: &Trace) -> Figures {
    replay(&Trace { tasks: Vec::new(), ..trace.clone() }, &fixed_caps(), &TimeZone::UTC)
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

fn each_trace<'a>(traces: impl Iterator<Item = &'a Trace>) {
    println!("| Blocked / expired / queue, % | No queue | Fixed caps | Default | Caps at 100 |\n|---|---|---|---|---|");
    for trace in traces {
        let under = |limits| replay(trace, &limits, &TimeZone::UTC);
        let cells = [without_queue(trace), under(fixed_caps()), under(Limits::default()), under(uncapped())]
            .map(|got| format!("{:.1} / {:.1} / {:.1}", got.blocked_pct, got.expired_pct, got.queue_pct));
        println!("| {} | {} |", trace.name, cells.join(" | "));
    }
    println!();
}

/// `deep` holds whole sets: one trace for each kind of person.
fn summary(deep: &[Trace], trickle: &[Trace]) {
    let anyway: Vec<_> = deep.iter().map(|trace| without_queue(trace).blocked_pct).collect();
    println!("Blocked with no queue: {:.2}%\n", mean(anyway.iter().copied()));
    println!("| Settings | Sight | Added blocking % | Expired % | Queue % | Wait h | Probes/day | Pauses/task |");
    println!("|---|---|---|---|---|---|---|---|");
    let mut rows = vec![("Fixed caps", fixed_caps(), Sight::EveryMinute)];
    for sight in [Sight::EveryMinute, Sight::Probes, Sight::ProbesAndSleep] {
        rows.extend([("Default", Limits::default(), sight), ("Caps at 100", uncapped(), sight)]);
    }
    for (name, limits, sight) in rows {
        let run = |trace: &Trace| Replay { history: Vec::new(), ..replay_with(trace, &limits, &TimeZone::UTC, sight) };
        let runs: Vec<_> = deep.iter().map(run).collect();
        let each = |value: fn(&Replay) -> f64| runs.iter().map(value).collect::<Vec<_>>();
        let added: Vec<_> = runs.iter().zip(&anyway).map(|(run, anyway)| run.figures.blocked_pct - anyway).collect();
        let waits: Vec<_> = trickle.iter().map(|trace| run(trace).figures.median_wait_hours).collect();
        let probes = mean(runs.iter().zip(deep).map(|(run, trace)| run.probes as f64 / (7 * trace.weeks) as f64));
        println!(
            "| {name} | {sight:?} | {} | {} | {} | {} | {} | {:.2} |",
            spread(&added, Person::ALL.len()),
            spread(&each(|run| run.figures.expired_pct), Person::ALL.len()),
            spread(&each(|run| run.figures.queue_pct), Person::ALL.len()),
            spread(&waits, 1),
            if sight == Sight::EveryMinute { "-".to_owned() } else { format!("{probes:.0}") },
            mean(runs.iter().map(|run| run.pauses as f64 / run.tasks_finished as f64)),
        );
    }
    println!();
}

/// The mean and, if there are several sets, the lowest and highest mean of a set.
fn spread(values: &[f64], set_size: usize) -> String {
    let mut sets: Vec<_> = values.chunks(set_size).map(|set| mean(set.iter().copied())).collect();
    sets.sort_by(f64::total_cmp);
    let overall = mean(values.iter().copied());
    match sets[..] {
        [lowest, .., highest] => format!("{overall:.1} ({lowest:.1} to {highest:.1})"),
        _ => format!("{overall:.1}"),
    }
}
