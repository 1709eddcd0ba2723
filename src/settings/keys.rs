//! Every setting, once: its name, kind, default and meaning. The file, the page and the manual are made from this.

use serde_json::{Value, json};

use crate::{
    base::{Result, Text, clip, typed},
    quota::Hours,
    say,
};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Shape {
    Percent,
    Switch,
    Count(i64, i64),
    OneOf(&'static [&'static str]),
    Hours,
    Text,
    List,
    /// A URL with one of these schemes. It may hold a secret, so listings mask it.
    Url(&'static [&'static str]),
    Address,
}

#[derive(Debug)]
pub struct Key {
    /// Dotted, with `*` for a folder's path or a patrol's name.
    pub name: &'static str,
    pub shape: Shape,
    /// As a person would type it.
    pub default: &'static str,
    pub en: &'static str,
    pub ja: &'static str,
}

const fn key(name: &'static str, shape: Shape, default: &'static str, en: &'static str, ja: &'static str) -> Key {
    Key { name, shape, default, en, ja }
}

const WEB: Shape = Shape::Url(&["http", "https"]);

#[rustfmt::skip]
pub const KEYS: &[Key] = &[
    key("hours", Shape::Hours, "all day", "When tasks may start by themselves, in local time, such as 22:00-07:00, 12:00-13:00", "タスクを自動で始めてよい時間帯（例: 22:00-07:00, 12:00-13:00）"),
    key("review", Shape::Switch, "true", "Have a separate agent review each change; when off, a passed check is enough to land", "別のエージェントが変更をレビューする（オフならチェック成功だけで反映）"),
    key("approve", Shape::OneOf(&["verified", "ask"]), "verified", "verified lands proved changes by themselves; ask makes every change wait for you", "verified は検証済みの変更を自動で反映、ask はすべて承認を待つ"),
    key("max_waiting", Shape::Count(1, 10_000), "10", "Changes in one repository that may wait for you before the queue makes no more there", "1 つのリポジトリで承認待ちにできる変更の数"),
    key("keep_awake", Shape::Switch, "true", "On mains power, keep the machine awake while a task runs or is due within hours", "電源接続時、タスクの実行中と実行予定の前はスリープを防ぐ"),
    key("keep_days", Shape::Count(1, 3650), "90", "Days for which ended tasks keep their logs, and idle working copies stay on disk", "終了したタスクのログと、使っていない作業コピーを残す日数"),
    key("port", Shape::Count(0, 65535), "2999", "The port of the page and the APIs (needs a restart)", "ページと API のポート（再起動が必要）"),
    key("bind", Shape::Address, "localhost", "The address to listen on; 0.0.0.0 lets a phone on your network in (needs a restart)", "待ち受けるアドレス。0.0.0.0 で同じネットワークのスマートフォンから使える（再起動が必要）"),
    key("public_url", WEB, "", "The page's address behind Tailscale or a reverse proxy; also used in links", "Tailscale やリバースプロキシ経由のページのアドレス（リンクにも使う）"),
    key("database_url", Shape::Url(&["postgres", "postgresql"]), "", "A PostgreSQL server, to share one queue between machines (needs a restart)", "複数のマシンでキューを共有する PostgreSQL サーバー（再起動が必要）"),
    key("quota.five_hour_cap", Shape::Percent, "50", "Tasks start only while 5-hour usage is below this", "5 時間の使用量がこの値未満のときだけ開始する"),
    key("quota.weekly_cap", Shape::Percent, "80", "Tasks start only while weekly usage is below this", "週間の使用量がこの値未満のときだけ開始する"),
    key("quota.pause_at", Shape::Percent, "90", "A running task pauses at this usage, or at the cap if that is higher", "実行中のタスクを一時停止する使用量（上限のほうが高ければ上限）"),
    key("quota.pacing", Shape::Switch, "true", "Below the caps, also hold back what you are likely to need before each reset", "上限の範囲内でも、リセットまでに自分で使いそうな分を残す"),
    key("quota.allow_paid", Shape::Switch, "false", "Let runs use an API key or paid extra usage", "API キーや有料の追加使用を許可する"),
    key("agent.command", Shape::Text, "claude", "The Claude Code program", "Claude Code のコマンド"),
    key("agent.model", Shape::Text, "", "The model for tasks that name none; empty means Claude Code's default", "モデル指定のないタスクで使うモデル（空なら Claude Code の既定）"),
    key("agent.permissions", Shape::OneOf(&["sandbox", "auto", "full"]), "sandbox", "sandbox confines the agent and checks; auto lets Claude Code's classifier judge; full allows everything", "sandbox はエージェントとチェックを隔離、auto は Claude Code の判定に任せる、full はすべて許可"),
    key("agent.allow_paths", Shape::List, "", "Further paths that every task may write", "すべてのタスクに書き込みを許可するパス"),
    key("agent.allow_hosts", Shape::List, "", "Network hosts that every task's agent may reach", "すべてのタスクに接続を許可するホスト"),
    key("agent.silence_minutes", Shape::Count(1, 10_000), "20", "Flag an agent that has printed nothing for this long", "エージェントの出力がこの時間（分）ないときに知らせる"),
    key("check.silence_seconds", Shape::Count(1, 1_000_000), "1800", "End a check that has printed nothing for this long", "出力がこの時間（秒）ないチェックを終了する"),
    key("check.overrun_seconds", Shape::Count(1, 1_000_000), "1200", "End a check after this long or five times its usual time, whichever is more; with no usual time, after four times this", "この時間（秒）と通常の 5 倍の長いほうを超えたチェックを終了する（通常の時間が不明ならこの 4 倍）"),
    key("workers.lease_seconds", Shape::Count(1, 10_000_000), "14400", "Silence after which a worker's claim lapses, or is flagged as stale", "ワーカーの担当を解除する（または古いと示す）までの無応答時間（秒）"),
    key("notify.desktop", Shape::Switch, "true", "Show desktop notifications", "デスクトップ通知を表示する"),
    key("notify.ntfy", WEB, "", "An ntfy topic's URL; task titles and questions are sent there", "ntfy のトピックの URL（タイトルと質問が送られる）"),
    key("notify.webhook", WEB, "", "A URL that gets each notice as a JSON POST", "通知を JSON で POST する URL"),
    key("notify.language", Shape::OneOf(&["en", "ja"]), "en", "The language of those notices", "これらの通知の言語"),
    key("plan.openai_url", WEB, "", "Another base URL for OpenAI", "OpenAI のベース URL"),
    key("plan.google_url", WEB, "", "Another base URL for Gemini", "Gemini のベース URL"),
    key("plan.deepseek_url", WEB, "", "Another base URL for DeepSeek", "DeepSeek のベース URL"),
    key("plan.timeout_seconds", Shape::Count(1, 3600), "300", "How long to wait for a plan", "計画の生成を待つ時間（秒）"),
    key("machine.name", Shape::Text, "", "This machine's name in a shared queue; empty means its host name", "共有キューでのこのマシンの名前（空ならホスト名）"),
    key("machine.account", Shape::Text, "default", "A label for this machine's Claude account; machines with the same label share usage and caps", "このマシンの Claude アカウントの呼び名（同じ呼び名のマシンは使用量と上限を共有）"),
    key("machine.parallel", Shape::Switch, "false", "Run here even while another machine on the same account runs", "同じアカウントの別のマシンが実行中でも実行する"),
    key("machine.lease_seconds", Shape::Count(6, 3600), "60", "Silence after which the other machines take this one for away", "他のマシンがこのマシンを不在とみなすまでの時間（秒）"),
    key("folders.*.check", Shape::Text, "", "The check of tasks that name none; empty means the detected one", "チェック指定のないタスクで使うチェック（空なら自動検出）"),
    key("folders.*.setup", Shape::Text, "", "Run in a working copy before the first check; empty means the detected one", "最初のチェックの前に作業コピーで実行するコマンド（空なら自動検出）"),
    key("folders.*.suite", Shape::Text, "", "The repository's whole test suite, run before a patrol changes code", "パトロールの前に実行する、リポジトリ全体のテスト"),
    key("folders.*.publish", Shape::Text, "", "Publishes the site; run only by your button or command", "サイトを公開するコマンド（ボタンかコマンドでのみ実行）"),
    key("folders.*.name", Shape::Text, "", "The name by which all machines know this repository", "すべてのマシンで共通のリポジトリ名"),
    key("folders.*.mcp", Shape::Switch, "false", "Let the agent use your MCP servers here", "このフォルダで MCP サーバーの使用を許可する"),
    key("folders.*.confine", Shape::Switch, "true", "Confine the check and the set-up command to the files that the agent may write", "チェックとセットアップの書き込み先をエージェントと同じ範囲に限る"),
    key("folders.*.allow_paths", Shape::List, "", "Further paths that tasks here may write", "このフォルダのタスクに書き込みを許可するパス"),
    key("folders.*.allow_hosts", Shape::List, "", "Network hosts that the agent may reach here", "このフォルダのタスクに接続を許可するホスト"),
    key("patrols.*.instructions", Shape::Text, "", "What a patrol of your own looks for", "独自のパトロールが探すもの"),
    key("patrols.*.kind", Shape::OneOf(&["survey", "direct"]), "survey", "survey lists candidates for you to pick; direct fixes what it finds", "survey は候補を挙げて選んでもらう、direct は見つけたものを直す"),
];

impl Key {
    /// The key at a path such as `["quota", "pacing"]` or `["folders", "/a/b", "check"]`.
    pub fn at(path: &[&str]) -> Option<&'static Self> {
        KEYS.iter().find(|key| {
            key.name.split('.').count() == path.len()
                && key.name.split('.').zip(path).all(|(part, typed)| part == "*" || part == spelled(typed))
        })
    }

    pub fn leaf(&self) -> &'static str {
        self.name.rsplit('.').next().unwrap_or(self.name)
    }

    pub fn default_value(&self) -> Value {
        self.read(self.default).unwrap_or_default()
    }

    /// Reads a value as a person may type it, or says what is expected.
    pub fn read(&self, typed: &str) -> Result<Value, Text> {
        let word = typed::keyword(typed);
        match self.shape {
            Shape::Percent => match word.trim_end_matches('%').trim().parse::<f64>() {
                // 0.5 is far more likely to mean half than half a percent.
                Ok(percent) if percent == 0.0 || (1.0..=100.0).contains(&percent) => {
                    Ok(if percent.fract() == 0.0 { json!(percent as i64) } else { json!(percent) })
                }
                _ => Err(say!("a percentage from 0 to 100, such as 50", "0 から 100 のパーセント（例: 50）")),
            },
            Shape::Switch => match word.as_str() {
                "true" | "on" | "yes" | "1" => Ok(json!(true)),
                "false" | "off" | "no" | "0" => Ok(json!(false)),
                _ => Err(say!("true or false", "true か false")),
            },
            Shape::Count(least, most) => {
                let count = word.parse::<i64>().ok().filter(|count| (least..=most).contains(count));
                count
                    .map(Value::from)
                    .ok_or_else(|| say!("a whole number from {least} to {most}", "{least} から {most} の整数"))
            }
            Shape::OneOf(choices) if choices.contains(&word.as_str()) => Ok(json!(word)),
            Shape::OneOf(choices) => Err(Text::verbatim(choices.join(" | "))),
            Shape::Hours => word.parse::<Hours>().map(|hours| json!(hours.to_string())).map_err(|cause| {
                let cause = clip(&cause, 120);
                say!("all day, or ranges such as 22:00-07:00 ({cause})", "「終日」か 22:00-07:00 のような範囲")
            }),
            Shape::Text => Ok(json!(typed::prose(typed))),
            Shape::List => Ok(typed.split([',', '\n', '、']).map(str::trim).filter(|item| !item.is_empty()).collect()),
            Shape::Url(_) if word.is_empty() => Ok(json!("")),
            Shape::Url(schemes) => match reqwest::Url::parse(typed.trim()) {
                // An unescaped / ? or # makes a password read as a port and a path, which nothing would mask.
                parsed
                    if self.shape != WEB
                        && typed.contains('@')
                        && parsed.as_ref().ok().is_none_or(|url| url.username().is_empty() && url.port().is_some()) =>
                {
                    Err(say!(
                        "a URL in whose password / ? # and @ are written %2F %3F %23 and %40",
                        "パスワード中の / ? # @ を %2F %3F %23 %40 と書いた URL"
                    ))
                }
                Ok(url) if schemes.contains(&url.scheme()) => Ok(json!(typed.trim())),
                _ => {
                    let scheme = schemes[schemes.len() - 1];
                    Err(say!("a URL that begins with {scheme}://", "{scheme}:// で始まる URL"))
                }
            },
            Shape::Address if word == "localhost" || word.parse::<std::net::IpAddr>().is_ok() => Ok(json!(word)),
            Shape::Address => Err(say!("localhost or an IP address", "localhost か IP アドレス")),
        }
    }

    /// A value as a person would type it, with any password masked.
    pub fn show(&self, value: &Value) -> String {
        match value {
            // Whoever knows a topic or a webhook's path can use it.
            Value::String(text)
                if self.name.starts_with("notify.")
                    && let Ok(url) = reqwest::Url::parse(text) =>
            {
                format!("{}/{MASK}", url.origin().ascii_serialization())
            }
            Value::String(text) if matches!(self.shape, Shape::Url(_)) => masked(text),
            Value::String(text) => text.clone(),
            Value::Array(items) => items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(", "),
            other => other.to_string(),
        }
    }
}

/// A key's name, whatever its letter case and dashes.
pub fn spelled(typed: &str) -> String {
    typed::keyword(typed).replace('-', "_")
}

pub const MASK: &str = "****";

fn masked(text: &str) -> String {
    let Ok(mut url) = reqwest::Url::parse(text) else { return text.to_owned() };
    let secret_query = url.query_pairs().any(|(name, _)| matches!(&*name, "password" | "auth" | "token"));
    if url.password().is_none() && !secret_query {
        return text.to_owned();
    }
    if url.password().is_some() {
        let _ = url.set_password(Some(MASK));
    }
    if secret_query {
        url.set_query(Some(MASK));
    }
    url.into()
}
