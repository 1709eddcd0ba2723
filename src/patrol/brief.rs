//! What a patrol's rounds are asked to do.

use std::fmt::Write;

use super::{Kind, Patrol, Target};
use crate::task::Candidate;

const ONLY_EXPLAIN: &str =
    "Only add explanation. Never invent, remove or alter the author's experiences, opinions, figures or claims.";

pub fn built_in(name: &str) -> &'static str {
    match name {
        "bugs" => {
            "Look for latent faults in this app: wrong results, lost data, crashes, unhandled errors and edge cases. \
             Fix only faults that you can show to be real, with the smallest change and a test for each."
        }
        "usability" => {
            "Look at this app's screens as a first-time user would. Find what is confusing or laborious: unclear words, \
             needless steps, missing feedback, errors that name no way out."
        }
        "articles" => {
            "Find passages in this site's articles that a newcomer would not understand, and say what explanation each needs."
        }
        _ => "",
    }
}

impl Patrol {
    pub fn round_prompt(&self, target: &Target, articles: &[String]) -> String {
        let mut prompt = self.instructions.clone();
        if !articles.is_empty() {
            let _ =
                write!(prompt, " {ONLY_EXPLAIN}\n\nRead these articles, and no others:\n- {}", articles.join("\n- "));
        }
        prompt += match self.kind {
            Kind::Direct => "\n\nStay in this folder. If you find nothing worth changing, change nothing and say so.",
            Kind::Survey => {
                "\n\nThis is a survey: list at most 8 candidates from this folder, the most valuable first, each with a short \
                 title and a detail that names the place and the change. An empty list is a fine answer."
            }
        };
        if !target.declined.is_empty() {
            let _ = write!(
                prompt,
                "\n\nThe person declined these. Do not propose them again, in any wording:\n- {}",
                target.declined.join("\n- ")
            );
        }
        prompt
    }

    /// Holds the chosen items only: the agent never hears of the rest.
    pub fn fix_prompt(&self, chosen: &[Candidate], instruction: Option<&str>) -> String {
        let mut prompt = "Do the following, and nothing else.\n".to_owned();
        for Candidate { title, detail } in chosen {
            let _ = write!(prompt, "\n- {title}: {detail}");
        }
        if let Some(instruction) = instruction {
            let _ = write!(prompt, "\n\nThe person's own instruction: {instruction}");
        }
        if self.reads_articles() {
            let _ = write!(prompt, "\n\n{ONLY_EXPLAIN}");
        }
        prompt
    }

    pub fn fix_review_focus(&self) -> String {
        let focus = "Any change beyond the items and the instruction in the request is a serious finding.";
        if !self.reads_articles() {
            return focus.to_owned();
        }
        format!(
            "{focus} So is any sentence that invents, removes or alters the author's experiences, opinions, figures or claims: compare each changed passage with the original for exactly that."
        )
    }
}
