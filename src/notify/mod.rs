//! Tells the person what they should hear of: on the desktop, and through ntfy or a webhook if they set one up.

use std::time::Duration;

use serde::Serialize;
use serde_json::json;

use crate::{
    base::{Error, HOUR, Result, Text, clip, is_loopback_url, printable},
    process::ask,
    queue::Queue,
    say,
    settings::Settings,
    task::TaskId,
};

/// A notice older than this, met after a restart, is no longer news.
const SHELF_LIFE: i64 = 12 * HOUR;
const RETRY_AFTER: [u64; 3] = [1, 4, 15];
/// More than this at once, as after an import, become one.
const AT_ONCE: usize = 5;

/// Also the body of a webhook's POST.
#[derive(Debug, Clone, Serialize)]
pub struct Notice {
    pub event: String,
    pub task: Option<TaskId>,
    pub title: String,
    pub message: String,
    pub url: String,
}

#[derive(Clone, Copy)]
enum Channel<'a> {
    Desktop,
    Ntfy(&'a str),
    Webhook(&'a str),
}

pub fn serve(queue: &Queue) -> ! {
    let (mut seen, mut after) = (0, 0);
    loop {
        after = deliver(queue, after).unwrap_or(after);
        std::thread::sleep(Duration::from_millis(300));
        seen = queue.wait_for_news(seen, Duration::from_secs(60));
    }
}

/// Sends what no process on this machine has sent yet. Returns the event from which to look next time.
pub fn deliver(queue: &Queue, after: i64) -> Result<i64> {
    let _turn = queue.home.lock("notify")?;
    let (entries, resume) = queue.notices(Some(after.max(queue.notified()?)))?;
    if entries.is_empty() {
        return Ok(resume);
    }
    let (settings, base) = (queue.settings(), base_url(queue));
    let (lang, now) = (settings.notify.lang(), jiff::Timestamp::now().as_second());
    let fresh = entries.into_iter().filter(|(entry, _)| now - entry.at < SHELF_LIFE);
    let notice = |(entry, title): (crate::queue::Entry, Option<String>)| Notice {
        event: entry.kind,
        task: entry.task,
        title: printable(
            &entry.task.map_or("offpeak".to_owned(), |id| format!("{id}: {}", clip(&title.unwrap_or_default(), 100))),
        ),
        message: printable(&clip(entry.note.get(lang), 500)),
        url: entry.task.map_or(format!("{base}/"), |id| format!("{base}/task/{id}")),
    };
    let mut notices: Vec<_> = fresh.map(notice).collect();
    if let more @ 2.. = notices.len().saturating_sub(AT_ONCE) {
        notices.truncate(AT_ONCE);
        notices.push(plain(
            "digest",
            &say!("{more} more things have happened", "ほかに {more} 件の更新があります"),
            &settings,
            &base,
        ));
    }
    std::thread::scope(|threads| {
        for channel in channels(&settings) {
            let notices = &notices;
            threads.spawn(move || match notices.iter().try_for_each(|notice| channel.send_patiently(notice)) {
                Err(error) if !matches!(channel, Channel::Desktop) => eprintln!("offpeak: {error}"),
                _ => {}
            });
        }
    });
    queue.set_notified(resume).map(|()| resume)
}

/// Sends a test through every channel that is on, and says how each went.
pub fn test(queue: &Queue) -> Vec<(&'static str, Result<()>)> {
    let settings = queue.settings();
    let notice = plain("test", &say!("This is a test.", "テスト通知です。"), &settings, &base_url(queue));
    channels(&settings).map(|channel| (channel.name(), channel.send(&notice))).collect()
}

fn base_url(queue: &Queue) -> String {
    queue.remote_url().unwrap_or_else(|| queue.local_url())
}

fn plain(event: &str, message: &Text, settings: &Settings, base: &str) -> Notice {
    Notice {
        event: event.to_owned(),
        task: None,
        title: "offpeak".to_owned(),
        message: message.get(settings.notify.lang()).to_owned(),
        url: format!("{base}/"),
    }
}

fn channels(settings: &Settings) -> impl Iterator<Item = Channel<'_>> {
    let notify = &settings.notify;
    let all = [
        (notify.desktop, Channel::Desktop),
        (!notify.ntfy.is_empty(), Channel::Ntfy(&notify.ntfy)),
        (!notify.webhook.is_empty(), Channel::Webhook(&notify.webhook)),
    ];
    all.into_iter().filter_map(|(on, channel)| on.then_some(channel))
}

impl Channel<'_> {
    fn name(self) -> &'static str {
        match self {
            Self::Desktop => "desktop",
            Self::Ntfy(_) => "ntfy",
            Self::Webhook(_) => "webhook",
        }
    }

    fn send_patiently(self, notice: &Notice) -> Result<()> {
        let retries = if matches!(self, Self::Desktop) { &[][..] } else { &RETRY_AFTER };
        retries.iter().fold(self.send(notice), |sent, seconds| {
            sent.or_else(|_| {
                std::thread::sleep(Duration::from_secs(*seconds));
                self.send(notice)
            })
        })
    }

    fn send(self, notice: &Notice) -> Result<()> {
        let sent = match self {
            Self::Desktop => desktop(notice),
            Self::Webhook(url) => post(url, &json!(notice)),
            // JSON goes to the server's root with the topic inside; headers could not carry Japanese.
            Self::Ntfy(url) => reqwest::Url::parse(url).map_err(|error| error.to_string()).and_then(|mut url| {
                let path = url.path().trim_end_matches('/').to_owned();
                let (root, topic) = path.rsplit_once('/').ok_or("the URL names no topic")?;
                url.set_path(&format!("{root}/"));
                post(
                    url.as_str(),
                    &json!({ "topic": topic, "title": notice.title, "message": notice.message, "click": notice.url }),
                )
            }),
        };
        let name = self.name();
        sent.map_err(|cause| {
            Error::failed(
                "notify",
                say!("The {name} notice was not delivered: {cause}.", "{name} に通知できません: {cause}。"),
            )
        })
    }
}

fn post(url: &str, body: &serde_json::Value) -> Result<(), String> {
    let client = reqwest::blocking::Client::builder().timeout(Duration::from_secs(10));
    let client = if is_loopback_url(url) { client.no_proxy() } else { client };
    let sent = client.build().and_then(|client| client.post(url).json(body).send()?.error_for_status());
    // The URL is often the secret.
    sent.map(drop).map_err(|error| error.without_url().to_string())
}

fn desktop(notice: &Notice) -> Result<(), String> {
    let (program, shown) = if cfg!(target_os = "macos") {
        // The words are arguments of the script, never part of it.
        let script = [
            "-e",
            "on run argv",
            "-e",
            "display notification (item 2 of argv) with title (item 1 of argv)",
            "-e",
            "end run",
        ];
        ("osascript", ask("osascript", &[&script[..], &[&notice.title, &notice.message]].concat()))
    } else {
        let body = format!("{}\n{}", notice.message, notice.url)
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('\\', "\\\\");
        ("notify-send", ask("notify-send", &["--app-name=offpeak", "--", &notice.title, &body]))
    };
    match shown {
        Ok(ran) if ran.code == Some(0) => Ok(()),
        Ok(ran) => Err(crate::base::first_line(&ran.err).to_owned()),
        Err(error) => Err(format!("{program}: {error}")),
    }
}
