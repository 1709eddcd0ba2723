//! Who may do what, decided once for every route.

use std::sync::Arc;

use axum::{
    extract::{ConnectInfo, Request, State},
    http::{HeaderMap, HeaderValue, Method, StatusCode, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Response},
};

use super::peer::Peer;
use crate::{
    auth::{self, Deed},
    base::{Code, Error, Result, Text, is_loopback_host},
    context::Context,
    http::{Refusal, blocking, header_text, lang_of},
    say, web,
};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
const PROXY_HEADERS: [&str; 7] = [
    "forwarded",
    "via",
    "x-forwarded-for",
    "x-forwarded-host",
    "x-forwarded-proto",
    "x-real-ip",
    "tailscale-user-login",
];

#[derive(Clone, Copy, PartialEq)]
enum Door {
    Open,
    Pull,
    Mcp,
    Api,
    Page,
}

impl Door {
    fn of(path: &str) -> Self {
        match path.split('/').nth(1).unwrap_or_default() {
            "healthz" | "pair" | "assets" => Self::Open,
            "tasks" => Self::Pull,
            "mcp" => Self::Mcp,
            "api" => Self::Api,
            _ => Self::Page,
        }
    }
}

pub async fn guard(
    State(context): State<Arc<Context>>,
    ConnectInfo(peer): ConnectInfo<Peer>,
    request: Request,
    next: Next,
) -> Response {
    let door = Door::of(request.uri().path());
    let mut response = match admit(&context, &peer, door, request.method(), request.headers()).await {
        Ok(()) => next.run(request).await,
        Err((StatusCode::UNAUTHORIZED, _)) if door == Door::Page => {
            (StatusCode::UNAUTHORIZED, web::unpaired(lang_of(request.headers()))).into_response()
        }
        Err((status, why)) => {
            let mut response =
                Refusal(Error::forbidden(Code::Refused, why), lang_of(request.headers())).into_response();
            *response.status_mut() = status;
            if status == StatusCode::SERVICE_UNAVAILABLE {
                response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
            }
            response
        }
    };
    let headers = response.headers_mut();
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    if door != Door::Pull {
        let fixed = [
            ("content-security-policy", POLICY),
            ("x-content-type-options", "nosniff"),
            ("referrer-policy", "same-origin"),
            ("cross-origin-resource-policy", "same-origin"),
        ];
        for (name, value) in fixed {
            headers.insert(name, HeaderValue::from_static(value));
        }
    }
    response
}

async fn admit(
    context: &Arc<Context>,
    peer: &Peer,
    door: Door,
    method: &Method,
    headers: &HeaderMap,
) -> Result<(), (StatusCode, Text)> {
    let forbid = |why| Err((StatusCode::FORBIDDEN, why));
    if peer.is_over_limit() {
        return Err((
            StatusCode::SERVICE_UNAVAILABLE,
            say!("Too many connections are open; close some.", "接続が多すぎます。"),
        ));
    }
    let authority = header_text(headers, "host")
        .and_then(|host| host.parse::<Authority>().ok())
        .filter(|host| !host.as_str().contains('@'));
    let host = authority.as_ref().map_or("", Authority::host);
    let public = || reqwest::Url::parse(&context.settings().public_url).ok();
    // Another name that resolves to us is how a web page would get past the browser's same-origin rule.
    if !(is_loopback_host(host)
        || peer.reached_us_at(host)
        || public().is_some_and(|url| url.host_str().is_some_and(|own| own.eq_ignore_ascii_case(host))))
    {
        return forbid(say!(
            "This host name is not allowed. To use it, set public_url.",
            "このホスト名は許可されていません。使うには public_url を設定してください。"
        ));
    }
    let is_own_origin = |origin: &HeaderValue| {
        authority.as_ref().is_some_and(|authority| *origin == format!("http://{authority}"))
            || public().is_some_and(|url| *origin == url.origin().ascii_serialization())
    };
    let from_browser = ["origin", "referer", "sec-fetch-site"].iter().any(|name| headers.contains_key(*name));
    let from_other_site =
        header_text(headers, "sec-fetch-site").is_some_and(|site| !matches!(site, "same-origin" | "none"));
    let is_followed_link = header_text(headers, "sec-fetch-mode") == Some("navigate")
        && matches!(door, Door::Page | Door::Open)
        && method == Method::GET;
    if headers.get(header::ORIGIN).is_some_and(|origin| !is_own_origin(origin))
        || (from_other_site && !is_followed_link)
        || (door == Door::Pull && from_browser)
    {
        return forbid(say!("Requests from web pages are refused.", "ウェブページからのリクエストは受け付けません。"));
    }

    let token = header_text(headers, "authorization").map(|value| {
        value
            .split_once(' ')
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map_or("", |(_, token)| token.trim())
    });
    let admitted = match (door, token.map(|token| auth::bearer(context, token))) {
        (Door::Open, _) | (Door::Pull | Door::Mcp, Some(Some(_))) => true,
        (_, Some(Some(caller))) if caller.may(Deed::Administer) => true,
        (_, Some(Some(_))) => {
            return forbid(say!(
                "The agent token opens only the pull API and MCP.",
                "エージェント用トークンで使えるのは pull API と MCP だけです。"
            ));
        }
        // A browser too old to say where a request comes from still says that it is a browser.
        (Door::Pull, None) => {
            let is_direct = is_loopback_host(host) && !PROXY_HEADERS.iter().any(|name| headers.contains_key(*name));
            is_direct
                && !header_text(headers, "user-agent").is_some_and(|agent| agent.starts_with("Mozilla/"))
                && peer.is_same_user()
        }
        // A reverse proxy may add an Authorization header of its own.
        (Door::Api | Door::Page, _) => {
            match crate::http::cookie(headers, &web::cookie_name(context)).map(str::to_owned) {
                Some(cookie) => {
                    let key = (!method.is_safe())
                        .then(|| header_text(headers, web::KEY_HEADER).unwrap_or_default().to_owned());
                    blocking(context, move |context| auth::is_paired(context, &cookie, key.as_deref()))
                        .await
                        .map_err(|error| (StatusCode::SERVICE_UNAVAILABLE, error.text()))?
                }
                None => false,
            }
        }
        _ => false,
    };
    if admitted {
        return Ok(());
    }
    Err((
        StatusCode::UNAUTHORIZED,
        match door {
            Door::Pull | Door::Mcp => say!(
                "This needs the agent token: send Authorization: Bearer with what offpeak token --agent prints.",
                "エージェント用トークン（offpeak token --agent）が必要です。"
            ),
            _ => say!(
                "This needs a paired browser (offpeak open) or your token (offpeak token).",
                "ペアリング（offpeak open）かトークン（offpeak token）が必要です。"
            ),
        },
    ))
}
