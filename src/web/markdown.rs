//! Agents' words as sanitised Markdown. The only place where text becomes markup.

use std::sync::LazyLock;

use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

/// Longer text is shown as it is, which costs no parsing.
const MAX_BYTES: usize = 32 * 1024;

static SANITISER: LazyLock<ammonia::Builder> = LazyLock::new(|| {
    let mut sanitiser = ammonia::Builder::default();
    sanitiser.rm_tags(["img"]).url_schemes(["http", "https"].into()).url_relative(ammonia::UrlRelative::Deny);
    sanitiser.set_tag_attribute_value("pre", "tabindex", "0").set_tag_attribute_value("a", "target", "_blank");
    sanitiser
});

pub fn render(text: &str) -> Markup {
    if text.len() > MAX_BYTES {
        return html! { div.prose.verbatim { (text) } };
    }
    let events =
        Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH).flat_map(|event| match event {
            Event::Html(markup) | Event::InlineHtml(markup) => vec![Event::Text(markup)],
            Event::SoftBreak => vec![Event::HardBreak],
            // Loading an image would tell its server whatever the agent put in the URL. A link waits to be clicked.
            Event::Start(Tag::Image { link_type, dest_url, title, id }) => {
                vec![Event::Start(Tag::Link { link_type, dest_url, title, id }), Event::Text("🖼 ".into())]
            }
            Event::End(TagEnd::Image) => vec![Event::End(TagEnd::Link)],
            // The page's own outline is not the agent's to change.
            Event::Start(Tag::Heading { .. }) => vec![Event::Start(Tag::Paragraph), Event::Start(Tag::Strong)],
            Event::End(TagEnd::Heading(_)) => vec![Event::End(TagEnd::Strong), Event::End(TagEnd::Paragraph)],
            other => vec![other],
        });
    let mut unsafe_html = String::new();
    pulldown_cmark::html::push_html(&mut unsafe_html, events);
    html! { div.prose { (PreEscaped(SANITISER.clean(&unsafe_html).to_string())) } }
}

#[cfg(test)]
mod tests {
    #[test]
    fn nesting_of_any_depth_is_rendered() {
        for mark in [">", "- ", "*a "] {
            assert!(super::render(&(mark.repeat(10_000) + "end")).0.contains("end"));
        }
    }

    #[test]
    fn markup_stays_text_and_nothing_is_loaded() {
        let html = super::render(
            "**b** <script>x</script> ![a](https://example.com/i.png) [j](javascript:alert(1)) [r](/tasks/add)",
        )
        .0;
        assert!(html.contains("<strong>b</strong> &lt;script&gt;x&lt;/script&gt;"), "{html}");
        assert!(!html.contains("<img") && !html.contains("javascript:") && !html.contains("/tasks/add"), "{html}");
    }
}
