//! Reads what comes back: a question in the agent's reply, and the useful part of a command's output.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::base::clip;

pub const QUESTION_MARKER: &str = "OFFPEAK_QUESTION:";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub text: String,
    pub choices: Vec<String>,
}

impl Question {
    /// Finds the marker at the start of a line, also when the agent set it in bold or as a heading.
    pub fn find(reply: &str) -> Option<Self> {
        let mut lines = reply.lines();
        let first =
            lines.find_map(|line| line.trim_start_matches([' ', '*', '#', '`']).strip_prefix(QUESTION_MARKER))?;
        let mut text = vec![first.trim_matches([' ', '*'])];
        let mut choices = Vec::new();
        for line in lines {
            match list_item(line) {
                Some(choice) => choices.push(choice.to_owned()),
                None => text.push(line),
            }
        }
        Some(Self { text: text.join("\n").trim().to_owned(), choices })
    }
}

/// The text of a bulleted or numbered line.
pub fn list_item(line: &str) -> Option<&str> {
    let line = line.trim();
    let numbered = line.trim_start_matches(char::is_numeric);
    let spaced = if numbered.len() < line.len() {
        numbered
            .strip_prefix(['.', ')'])
            .filter(|rest| rest.starts_with(char::is_whitespace))
            .or(numbered.strip_prefix(['．', '）']))
    } else {
        line.strip_prefix(['-', '*', '+'])
            .filter(|rest| rest.starts_with(char::is_whitespace))
            .or(line.strip_prefix(['・', '•']))
    };
    spaced.map(str::trim).filter(|item| !item.is_empty())
}

/// Keeps, in bounded memory, the first failures that a command reports and the end of its output.
#[derive(Debug, Default)]
pub struct Excerpt {
    failures: Vec<(usize, String)>,
    tail: VecDeque<(usize, String)>,
    count: usize,
    keep_until: usize,
}

impl Excerpt {
    const FAILURE_LINES: usize = 80;
    const TAIL_LINES: usize = 50;
    const CONTEXT_LINES: usize = 8;
    const SIGNS: [&str; 8] = ["error", "FAIL", "Error", "panicked", "not ok", "Traceback", "✕", "✖"];

    pub fn push(&mut self, line: &str) {
        self.count += 1;
        let line = (self.count, clip(line.trim_end(), 300));
        let passing = line.1.ends_with(" ok") || line.1.trim_start().starts_with(['✓', '✔']);
        if !passing && Self::SIGNS.iter().any(|sign| line.1.contains(sign)) {
            self.keep_until = self.count + Self::CONTEXT_LINES;
        }
        if self.count <= self.keep_until && self.failures.len() < Self::FAILURE_LINES {
            self.failures.push(line.clone());
        }
        if self.tail.len() == Self::TAIL_LINES {
            self.tail.pop_front();
        }
        self.tail.push_back(line);
    }

    pub fn finish(self) -> String {
        let mut text = String::new();
        let mut last = 0;
        for (number, line) in self.failures.into_iter().chain(self.tail) {
            if number > last + 1 {
                text += &format!("[{} lines left out]\n", number - last - 1);
            }
            if number > last {
                text += &line;
                text.push('\n');
                last = number;
            }
        }
        text.trim_end().to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_question_has_its_list_as_choices() {
        let question =
            Question::find("I looked.\n**OFFPEAK_QUESTION:** Which one?\n- red\n2. blue\n・緑\n-1 is not a choice")
                .unwrap();
        assert_eq!(question.text, "Which one?\n-1 is not a choice");
        assert_eq!(question.choices, ["red", "blue", "緑"]);
    }

    #[test]
    fn a_mention_of_the_marker_is_no_question() {
        assert_eq!(Question::find("I did not need OFFPEAK_QUESTION: at all."), None);
    }

    #[test]
    fn an_early_failure_survives_a_long_output() {
        let mut excerpt = Excerpt::default();
        for n in 0..10_000 {
            excerpt.push(&if n == 70 { "FAILED test_tax".to_owned() } else { format!("test error_{n} ... ok") });
        }
        let text = excerpt.finish();
        assert!(text.starts_with("[70 lines left out]\nFAILED test_tax"), "{text}");
        assert!(text.ends_with("test error_9999 ... ok") && text.len() < 3000);
    }
}
