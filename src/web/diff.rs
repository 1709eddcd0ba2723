//! A coloured diff, fetched when its fold opens.

use maud::{Markup, html};

use super::Cx;
use crate::{base::Result, say, task::tamper, view};

/// More lines than this would make the page sluggish; the plain text has them all.
const MAX_LINES: usize = 5000;

pub fn fragment(cx: &Cx) -> Result<Markup> {
    let diff = view::diff(cx.context, cx.param("id").parse()?)?;
    let files = tamper::split(&diff);
    let mut room = MAX_LINES;
    let shown: Vec<_> = files
        .iter()
        .map_while(|file| {
            let lines = &file.lines[..file.lines.len().min(room)];
            (room > 0).then(|| room = room.saturating_sub(lines.len().max(1))).map(|()| (file, lines))
        })
        .collect();
    let left_out = files.iter().map(|file| file.lines.len().max(1)).sum::<usize>().saturating_sub(MAX_LINES);
    Ok(html! {
        @for (file, lines) in shown {
            p.file {
                @if let Some(old) = file.old_path.filter(|old| *old != file.path()) { (old) " → " }
                (file.path())
                @if lines.is_empty() { span.muted { " " (cx.t("(no text changes: binary, empty, moved or its mode)", "（テキストの変更なし: バイナリ・空・移動・権限）")) } }
            }
            div.lines { @for text in lines { (line(text)) } }
        }
        @if left_out > 0 { p.file { (cx.s(&say!("{left_out} more lines are in the plain text.", "残りの {left_out} 行はテキストで確認できます。"))) } }
    })
}

pub fn line(text: &str) -> Markup {
    // Characters that reorder text would let code read as something else.
    let text = crate::base::printable(text);
    match text.chars().next() {
        Some('+') => html! { ins { (text) } },
        Some('-') => html! { del { (text) } },
        Some('@') => html! { span.hunk { (text) } },
        _ => html! { span { (text) } },
    }
}
