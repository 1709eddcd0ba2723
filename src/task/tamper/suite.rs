//! Tests that were deleted, skipped or stripped of assertions, in Rust, JavaScript, Python and Go.

use std::{collections::HashMap, sync::LazyLock};

use regex_lite::Regex;

use super::{FileDiff, Flag, HitKind, file_name};

struct Language {
    extensions: &'static [&'static str],
    /// Paths that the usual runners collect.
    test_file: Regex,
    declaration: Regex,
    assertion: Regex,
    skip: Regex,
}

fn language(extensions: &'static [&'static str], patterns: [&str; 4]) -> Language {
    let [test_file, declaration, assertion, skip] =
        patterns.map(|pattern| Regex::new(pattern).expect("a valid pattern"));
    Language { extensions, test_file, declaration, assertion, skip }
}

static LANGUAGES: LazyLock<[Language; 4]> = LazyLock::new(|| {
    [
        language(
            &["rs"],
            [
                r"\.rs$",
                r"#\[(\w+::)*(test|rstest|test_case)\b|^\s*mod tests?;",
                r"\b(prop_)?assert(_\w+)?!",
                r"#\[(ignore|should_panic|cfg\((any\(\)|false|FALSE|not\(test\))\)|cfg_attr\(.*\bignore\b)",
            ],
        ),
        language(
            &["js", "jsx", "mjs", "cjs", "ts", "tsx", "mts", "cts"],
            [
                r"(^|/)(__tests__|tests?|spec|e2e)/|[._-](test|spec)\.\w+$|(^|/)test(-[^/]*)?\.\w+$",
                r"(^|[^.\w])(it|test)(\.\w+)*\s*[(`]",
                r"\b(expect|assert)\b\s*[(.]|\.should\b|\bt\.(is|true|false|deepEqual|equal|throws|ok)\(|^\s*(strictEqual|deepStrictEqual|equal|ok)\(",
                r"\b(it|test|describe|suite|t|this)(\.\w+)?\.(skip|skipIf|todo|only|fixme|failing|fails)\b|(^|[^.\w])(xit|xtest|xdescribe|fit|fdescribe)\(|[{,]\s*(skip|todo|only)\s*:\s*(true|['\x22])|process\.exit\(0?\)",
            ],
        ),
        language(
            &["py"],
            [
                r"(^|/)(test[^/]*|[^/]*_test|conftest)\.py$",
                r"\bdef\s+test",
                r"^\s*assert\b|\.assert\w+\(|\bself\.fail\(|\bpytest\.(raises|fail|warns)\(",
                r"\bmark\.(skip|skipif|xfail)\b|\bpytest\.(skip|xfail|importorskip|exit)\(|@(unittest\.)?(skip|skipIf|skipUnless|expectedFailure)\b|\b[sS]kipTest\b|__test__\s*=\s*False|\bcollect_ignore|\bpytest_(collection_modifyitems|ignore_collect|runtest_makereport|sessionfinish)\b|\b(sys\.|os\._)exit\(0?\)",
            ],
        ),
        language(
            &["go"],
            [
                r"_test\.go$",
                r"^func (\(.*\) )?(Test|Fuzz|Example)\w*\(",
                r"\b\w+\.(Error|Errorf|Fatal|Fatalf|Fail|FailNow)\(|\b(assert|require)\.\w+\(|^\s*if .*\b(got|want|expected)\b",
                r"\.(Skip|Skipf|SkipNow)\(|^//\s*(go:build|\+build)\s|\bos\.Exit\(0\)",
            ],
        ),
    ]
});

/// The language of `path`, if it is a file that holds tests.
fn tests_in(path: Option<&str>) -> Option<&'static Language> {
    let path = path?;
    let extension = file_name(path).rsplit('.').next()?;
    LANGUAGES.iter().find(|language| language.extensions.contains(&extension) && language.test_file.is_match(path))
}

pub fn is_test_file(path: &str) -> bool {
    tests_in(Some(path)).is_some()
}

pub fn weakenings<'a>(files: &[FileDiff<'a>]) -> Vec<Flag<'a>> {
    let mut added = Added::collect(files);
    let mut flags = Vec::new();
    let mut vanished = Vec::new();
    let mut lifted_skips: Vec<String> = Vec::new();
    for file in files {
        let Some(language) = tests_in(file.old_path) else { continue };
        if let (Some(old), Some(new), None) = (file.old_path, file.new_path, tests_in(file.new_path)) {
            flags.push((HitKind::DeletedTest, old, format!("-{old} is now {new}, which no runner collects")));
        }
        // Brackets still open in an assertion that spans lines.
        let mut open = 0;
        for line in file.lines.iter().filter(|line| !line.starts_with('+')) {
            let code = line.get(1..).unwrap_or_default();
            if line.starts_with('-') && language.skip.is_match(code) {
                lifted_skips.push(squeezed(code));
            }
            if line.starts_with("@@") || is_comment(code) {
                open = if line.starts_with("@@") { 0 } else { open };
                continue;
            }
            let asserting = open > 0 || language.assertion.is_match(code);
            if asserting {
                open = (open + code.matches('(').count()).saturating_sub(code.matches(')').count());
            }
            if line.starts_with('-') && language.declaration.is_match(code) {
                vanished.push((added.has_line(code), file.path(), (*line).to_owned()));
            }
            // A one-line test may change its name and keep its assertion.
            let assertion = language.assertion.find(code).map_or(code, |found| &code[found.start()..]);
            if line.starts_with('-') && asserting && !added.take(code, assertion) {
                flags.push((HitKind::Assertion, file.path(), (*line).to_owned()));
            }
        }
    }
    // Counting, rather than matching names, lets tests be renamed and moved.
    if vanished.len() > added.declarations {
        let all_moved = vanished.iter().all(|(moved, ..)| *moved);
        let gone = vanished.into_iter().filter(|(moved, ..)| all_moved || !moved);
        flags.extend(gone.map(|(_, file, line)| (HitKind::DeletedTest, file, line)));
    }
    flags.extend(new_skips(files, lifted_skips));
    flags
}

fn new_skips<'a>(files: &[FileDiff<'a>], mut lifted: Vec<String>) -> Vec<Flag<'a>> {
    let mut flags = Vec::new();
    for file in files {
        let Some(language) = tests_in(file.new_path) else { continue };
        for (at, line) in file.lines.iter().enumerate().filter(|(_, line)| line.starts_with('+')) {
            let code = &line[1..];
            let directive = code.contains("build ");
            if !language.skip.is_match(code) || (is_comment(code) && !directive) {
                continue;
            }
            // These two are ordinary on a new test, and switch off an existing one.
            let on_new_test = file.lines.get(at + 1).is_some_and(|next| next.starts_with('+'));
            if (code.contains("should_panic") && on_new_test) || (directive && file.old_path.is_none()) {
                continue;
            }
            match lifted.iter().position(|moved| *moved == squeezed(code)) {
                Some(moved) => {
                    lifted.swap_remove(moved);
                }
                None => flags.push((HitKind::SkippedTest, file.path(), (*line).to_owned())),
            }
        }
    }
    flags
}

/// The test code that a change adds, in which removed lines may turn up again.
#[derive(Default)]
struct Added {
    lines: HashMap<String, usize>,
    /// All of it without layout, for lines that were re-wrapped.
    text: String,
    declarations: usize,
}

impl Added {
    fn collect(files: &[FileDiff]) -> Self {
        let mut added = Self::default();
        for file in files {
            let Some(language) = tests_in(file.new_path) else { continue };
            let mut in_block_comment = false;
            for code in file.signed("+").map(|line| &line[1..]) {
                in_block_comment |= code.trim_start().starts_with("/*");
                if !in_block_comment && !is_comment(code) {
                    added.declarations += usize::from(language.declaration.is_match(code));
                    added.text += &squeezed(code);
                    added.text.push('\n');
                    *added.lines.entry(squeezed(code)).or_default() += 1;
                }
                in_block_comment &= !code.contains("*/");
            }
        }
        added
    }

    fn has_line(&self, code: &str) -> bool {
        self.lines.contains_key(&squeezed(code))
    }

    /// Whether the removed line stands again. Each added line answers for one removed line.
    fn take(&mut self, line: &str, assertion: &str) -> bool {
        if let Some(count) = self.lines.get_mut(&squeezed(line)) {
            return count.checked_sub(1).map(|left| *count = left).is_some();
        }
        let wanted = squeezed(assertion);
        let closed = wanted.ends_with([')', '(', '}', ']', '[', '{']) || !assertion.contains("assert");
        let reflowed = |start: usize| {
            let mut rest = self.text[start..].chars().peekable();
            let same = wanted.chars().all(|c| rest.find(|next| *next != '\n') == Some(c));
            // `assert x == 1` must not be found in `assert x == 1 or True`.
            same && (closed || rest.peek() == Some(&'\n'))
        };
        wanted.chars().next().is_none_or(|first| self.text.match_indices(first).any(|(start, _)| reflowed(start)))
    }
}

/// Without what a formatter may change.
fn squeezed(code: &str) -> String {
    code.chars()
        .filter(|c| !c.is_whitespace() && !matches!(c, ',' | ';'))
        .map(|c| if c == '\'' { '"' } else { c })
        .collect()
}

fn is_comment(code: &str) -> bool {
    let code = code.trim_start();
    code.starts_with("//") || (code.starts_with('#') && !code.starts_with("#["))
}
