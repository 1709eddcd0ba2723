//! A list of tasks as people jot it down: Markdown bullets, numbers or tick boxes, or one task to a line.

use crate::{base::limits::IMPORT_ITEMS, task::reply::list_item};

#[derive(Debug, Default, PartialEq)]
pub struct List {
    pub prompts: Vec<String>,
    /// Items that were ticked off already.
    pub ticked: usize,
    /// Lines of prose or code that belong to no item.
    pub stray: usize,
}

enum Line<'a> {
    Heading,
    /// In a fenced block, or one of its fences: never a task, whatever it looks like.
    Code(&'a str),
    Text(&'a str),
}

/// Where there are bullets, headings and prose are commentary, and what is indented under a bullet belongs to it.
/// `None` if there are too many items.
pub fn read(text: &str) -> Option<List> {
    let texts = || classify(text).filter_map(|line| if let Line::Text(text) = line { Some(text) } else { None });
    let bulleted = texts().enumerate().any(|(at, line)| (at == 0 || indent(line) < 2) && list_item(line).is_some());
    let margin = texts().filter(|line| !bulleted || list_item(line).is_some()).map(indent).min().unwrap_or(0);

    let (mut items, mut open, mut stray) = (Vec::<(bool, String)>::new(), false, 0);
    for line in classify(text) {
        if items.len() > IMPORT_ITEMS {
            return None;
        }
        match (line, if open { items.last_mut() } else { None }) {
            (Line::Heading, _) => open = false,
            (Line::Code(code), Some((_, prompt))) => *prompt += &format!("\n{code}"),
            (Line::Text(text), Some((_, prompt))) if indent(text) > margin + 1 => {
                *prompt += &format!("\n{}", text.trim());
            }
            (Line::Text(text), _) if !bulleted || list_item(text).is_some() => {
                let item = list_item(text).unwrap_or(text.trim());
                let unticked =
                    ["[ ]", "[]", "[\u{a0}]", "[\u{3000}]", "☐", "□"].iter().find_map(|mark| item.strip_prefix(mark));
                let ticked = ["[x]", "[X]", "☑", "✅"].iter().any(|mark| item.starts_with(mark));
                items.push((ticked, unticked.unwrap_or(item).trim().to_owned()));
                open = true;
            }
            _ => (open, stray) = (false, stray + 1),
        }
    }
    let ticked = items.iter().filter(|(ticked, _)| *ticked).count();
    let wanted = items.into_iter().filter(|(ticked, prompt)| !ticked && !prompt.is_empty());
    let prompts: Vec<_> = wanted.map(|(_, prompt)| prompt).collect();
    (prompts.len() <= IMPORT_ITEMS).then_some(List { prompts, ticked, stray })
}

/// Drops blank lines, rules and empty bullets.
fn classify(text: &str) -> impl Iterator<Item = Line<'_>> {
    let mut in_fence = false;
    text.split(['\n', '\r']).filter(|line| !line.trim().is_empty()).filter_map(move |line| {
        let fence = line.trim_start().strip_prefix("```").map(|rest| rest.trim_start_matches('`'));
        let is_fence = fence.is_some_and(|rest| !rest.contains('`'));
        in_fence ^= is_fence;
        if in_fence || is_fence {
            Some(Line::Code(line))
        } else if line.starts_with('#') && line.trim_start_matches('#').starts_with(char::is_whitespace) {
            Some(Line::Heading)
        } else {
            (!line.chars().all(|c| "-*_= \t".contains(c))).then_some(Line::Text(line))
        }
    })
}

fn indent(line: &str) -> usize {
    line.chars().take_while(|c| c.is_whitespace()).map(|c| if c == ' ' { 1 } else { 4 }).sum()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::List;

    fn read(text: &str) -> List {
        super::read(text).unwrap()
    }

    #[test]
    fn markdown_keeps_details_and_drops_commentary() {
        let List { prompts, ticked, stray } = read(
            "# Tonight\r\nSome words.\r\n\r\n- [ ] Fix login\r\n  - on Safari\r\n- [x] Done\r\n  old\r\n---\r\n２．テストを書く\r\n・索引",
        );
        assert_eq!(
            (prompts, ticked, stray),
            (vec!["Fix login\n- on Safari".to_owned(), "テストを書く".to_owned(), "索引".to_owned()], 1, 1)
        );
    }

    #[test]
    fn plain_lines_are_one_task_each() {
        assert_eq!(
            read("Fix login\n\n#12 is flaky\n1.5x faster search\n").prompts,
            ["Fix login", "#12 is flaky", "1.5x faster search"]
        );
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(300))]

        #[test]
        fn every_bullet_comes_back(prompts in prop::collection::vec("[a-zあ-ん][a-zあ-ん ]{0,20}[a-z]", 1..8), bullet in "- |\\* |1\\. |・|- \\[[ \u{a0}\u{3000}]\\] ", end in "\n|\r\n|\n\n") {
            prop_assert_eq!(read(&prompts.iter().map(|prompt| format!("{bullet}{prompt}{end}")).collect::<String>()).prompts, prompts);
        }

        #[test]
        fn any_text_gives_no_empty_task(text in "(\\PC{0,6}|\n|- |  |#|\\[ \\]){0,30}") {
            prop_assert!(read(&text).prompts.iter().all(|prompt| !prompt.is_empty()));
        }
    }
}
