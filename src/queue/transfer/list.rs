//! A list of tasks as people jot it down: Markdown bullets, numbers or tick boxes, or one task to a line.

use crate::task::reply::list_item;

/// The prompts, and how many items were ticked off already.
///
/// Where there are bullets, headings and prose are commentary, and what is indented under a bullet belongs to it.
pub fn read(text: &str) -> (Vec<String>, usize) {
    let indent = |line: &str| {
        line.chars().take_while(|c| c.is_whitespace()).map(|c| if c == ' ' { 1 } else { 4 }).sum::<usize>()
    };
    let is_rule = |line: &str| line.chars().all(|c| "-*_= \t".contains(c));
    let lines: Vec<&str> = text.split(['\n', '\r']).filter(|line| !line.trim().is_empty() && !is_rule(line)).collect();
    let is_heading =
        |line: &str| line.starts_with('#') && line.trim_start_matches('#').starts_with(char::is_whitespace);
    let bulleted = lines.iter().any(|line| indent(line) < 2 && list_item(line).is_some())
        || lines.iter().find(|line| !is_heading(line)).is_some_and(|line| list_item(line).is_some());
    let margin = lines
        .iter()
        .filter(|line| !is_heading(line) && (!bulleted || list_item(line).is_some()))
        .map(|line| indent(line))
        .min()
        .unwrap_or(0);

    let mut items: Vec<(bool, String)> = Vec::new();
    let mut open = false;
    for line in lines {
        match (list_item(line), items.last_mut()) {
            (_, Some((_, prompt))) if open && indent(line) > margin + 1 => *prompt += &format!("\n{}", line.trim()),
            (None, _) if bulleted || is_heading(line) => open = false,
            (item, _) => {
                let item = item.unwrap_or(line.trim());
                let unticked = ["[ ]", "[]", "[\u{3000}]", "☐", "□"].iter().find_map(|mark| item.strip_prefix(mark));
                let ticked = ["[x]", "[X]", "☑", "✅"].iter().any(|mark| item.starts_with(mark));
                items.push((ticked, unticked.unwrap_or(item).trim().to_owned()));
                open = true;
            }
        }
    }
    let ticked = items.iter().filter(|(ticked, _)| *ticked).count();
    (
        items.into_iter().filter(|(ticked, prompt)| !ticked && !prompt.is_empty()).map(|(_, prompt)| prompt).collect(),
        ticked,
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::read;

    #[test]
    fn markdown_keeps_details_and_drops_commentary() {
        let (prompts, ticked) = read(
            "# Tonight\r\nSome words.\r\n\r\n- [ ] Fix login\r\n  - on Safari\r\n- [x] Done\r\n  old\r\n---\r\n２．テストを書く\r\n・索引",
        );
        assert_eq!(
            (prompts, ticked),
            (vec!["Fix login\n- on Safari".to_owned(), "テストを書く".to_owned(), "索引".to_owned()], 1)
        );
    }

    #[test]
    fn plain_lines_are_one_task_each() {
        assert_eq!(
            read("Fix login\n\n#12 is flaky\n1.5x faster search\n").0,
            ["Fix login", "#12 is flaky", "1.5x faster search"]
        );
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(300))]

        #[test]
        fn every_bullet_comes_back(prompts in prop::collection::vec("[a-zあ-ん][a-zあ-ん ]{0,20}[a-z]", 1..8), bullet in "- |\\* |1\\. |・|- \\[ \\] ", end in "\n|\r\n|\n\n") {
            prop_assert_eq!(read(&prompts.iter().map(|prompt| format!("{bullet}{prompt}{end}")).collect::<String>()).0, prompts);
        }

        #[test]
        fn any_text_gives_no_empty_task(text in "(\\PC{0,6}|\n|- |  |#|\\[ \\]){0,30}") {
            prop_assert!(read(&text).0.iter().all(|prompt| !prompt.is_empty()));
        }
    }
}
