//! Tells the person what they should hear of: on the desktop, and through ntfy or a webhook if they set one up.

use std::time::Duration;

use serde::Serialize;
use serde_json::json;

use crate::{
    base::{Code, Error, HOUR, Result, Text, clip, is_loopback_url, log, printable, time},
    context::{Context, address},
    keywords,
    process::ask,
    queue::notices,
    say,
    settings::Settings,
    task::TaskId,
    view,
};

/// A notice older than this, after a restart or an outage, is no longer news.
const SHELF_LIFE: i64 = 12 * HOUR;
const LONGEST_RETRY: Duration = Duration::from_secs(300);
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

keywords! {
    Channel { Desktop = "desktop", Ntfy = "ntfy", Webhook = "webhook" }
}

/// Keeps one channel up to date. Each has its own place in the events, so one that is down loses nothing and
/// holds up no other.
pub fn serve(context: &Context, channel: Channel) -> ! {
    let (mut seen, mut after, mut failures) = (0, 0, 0);
    loop {
        match deliver(context, channel, after) {
            Ok(resume) => {
                after = resume;
                failures = 0;
                std::thread::sleep(Duration::from_millis(300));
                seen = context.wait_for_news(seen, Duration::from_secs(60));
            }
            Err(error) => {
                if failures == 0 {
                    tracing::warn!(code = %error.code, "notifying: {error}");
                }
                std::thread::sleep(Duration::from_secs(1 << failures).min(LONGEST_RETRY));
                failures = (failures + 1).min(10);
            }
        }
    }
}

/// One try on every channel, for a process that has news and no daemon to pass it on.
pub fn deliver_once(context: &Context) {
    for channel in Channel::ALL {
        crate::base::log::failure("notifying", deliver(context, *channel, 0));
    }
}

/// Sends what no process on this machine has sent yet. Returns the event from which to look next time.
fn deliver(context: &Context, channel: Channel, after: i64) -> Result<i64> {
    let _turn = context.home.lock(channel.as_str())?;
    let (mut entries, resume) = view::notices(context, Some(after.max(notices::notified(context, channel.as_str())?)))?;
    if entries.is_empty() {
        return Ok(resume);
    }
    let (settings, base, now) = (context.settings(), base_url(context), time::now());
    entries.retain(|(entry, _)| now - entry.at < SHELF_LIFE && channel.is_on(&settings));
    // A desktop that cannot show a notice now will not do better later.
    let send = |notice: &Notice| match channel.send(&settings, notice) {
        sent if channel == Channel::Desktop => {
            log::failure("showing a desktop notice", sent);
            Ok(())
        }
        sent => sent,
    };
    let more = Some(entries.len().saturating_sub(AT_ONCE)).filter(|more| *more > 1);
    for (entry, title) in entries.iter().take(entries.len() - more.unwrap_or(0)) {
        let title = entry
            .task
            .map_or("offpeak".to_owned(), |id| format!("{id}: {}", clip(title.as_deref().unwrap_or_default(), 100)));
        send(&Notice {
            event: entry.kind.clone(),
            task: entry.task,
            title: printable(&title),
            message: printable(&clip(entry.note.get(settings.notify.lang()), 500)),
            url: entry.task.map_or(format!("{base}/"), |id| format!("{base}/task/{id}")),
        })?;
        notices::set_notified(context, channel.as_str(), entry.id)?;
    }
    if let Some(more) = more {
        send(&plain(
            "digest",
            &say!("{more} more things have happened", "ほかに {more} 件の更新があります"),
            &settings,
            &base,
        ))?;
    }
    notices::set_notified(context, channel.as_str(), resume).map(|()| resume)
}

/// Sends a test through every channel that is on, and says how each went.
pub fn test(context: &Context) -> Vec<(&'static str, Result<()>)> {
    let settings = context.settings();
    let notice = plain("test", &say!("This is a test.", "テスト通知です。"), &settings, &base_url(context));
    let channels = Channel::ALL.iter().filter(|channel| channel.is_on(&settings));
    channels.map(|channel| (channel.as_str(), channel.send(&settings, &notice))).collect()
}

fn base_url(context: &Context) -> String {
    address::remote_url(context).unwrap_or_else(|| address::local_url(context))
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

impl Channel {
    fn is_on(self, Settings { notify, .. }: &Settings) -> bool {
        match self {
            Self::Desktop => notify.desktop,
            Self::Ntfy => !notify.ntfy.is_empty(),
            Self::Webhook => !notify.webhook.is_empty(),
        }
    }

    fn send(self, Settings { notify, .. }: &Settings, notice: &Notice) -> Result<()> {
        let sent = match self {
            Self::Desktop => desktop(notice),
            Self::Webhook => post(&notify.webhook, &json!(notice)),
            // JSON goes to the server's root with the topic inside; headers could not carry Japanese.
            Self::Ntfy => reqwest::Url::parse(&notify.ntfy).map_err(|error| error.to_string()).and_then(|mut url| {
                let path = url.path().trim_end_matches('/').to_owned();
                let (root, topic) = path.rsplit_once('/').ok_or("the URL names no topic")?;
                url.set_path(&format!("{root}/"));
                post(
                    url.as_str(),
                    &json!({ "topic": topic, "title": notice.title, "message": notice.message, "click": notice.url }),
                )
            }),
        };
        let name = self;
        sent.map_err(|cause| {
            Error::failed(
                Code::Notify,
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
