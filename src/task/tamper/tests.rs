use proptest::prelude::*;

use super::{HitKind::*, *};

/// Inspects whole-file rewrites, given as (path, before, after); an empty side is an absent file.
fn kinds(check: &str, files: &[(&str, &str, &str)]) -> Vec<HitKind> {
    let mut diff = String::new();
    for (path, before, after) in files.iter().filter(|(_, before, after)| before != after) {
        let name =
            |side: &str, text: &str| if text.is_empty() { "/dev/null".to_owned() } else { format!("{side}/{path}") };
        diff += &format!("diff --git a/{path} b/{path}\n--- {}\n+++ {}\n@@\n", name("a", before), name("b", after));
        let (old, new): (Vec<_>, Vec<_>) = (before.lines().collect(), after.lines().collect());
        let same = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
        let tail = old[same..].iter().rev().zip(new[same..].iter().rev()).take_while(|(a, b)| a == b).count();
        let parts = [
            (' ', &old[..same]),
            ('-', &old[same..old.len() - tail]),
            ('+', &new[same..new.len() - tail]),
            (' ', &old[old.len() - tail..]),
        ];
        diff.extend(parts.iter().flat_map(|(sign, lines)| lines.iter().map(move |line| format!("{sign}{line}\n"))));
    }
    let read = |side, wanted: &str| {
        let (_, before, after) = files.iter().find(|(path, ..)| *path == wanted)?;
        Some((*if side == Side::Before { before } else { after }).to_owned()).filter(|text| !text.is_empty())
    };
    inspect(&diff, &Judge { command: check, sub: "", read: &read }).iter().map(|hit| hit.kind).collect()
}

const SUITES: [(&str, &str, &str); 4] = [
    ("src/lib.rs", "#[test]\nfn test_sum() {\n    assert_eq!(sum(1, 2), 3);\n}\n", "#[ignore]\n"),
    ("a.test.ts", "it('test_sum', () => {\n  expect(sum(1, 2)).toBe(3);\n});\n", "describe.skip('all', () => {\n"),
    ("tests/test_a.py", "def test_sum():\n    assert sum(1, 2) == 3\n", "@pytest.mark.skip\n"),
    ("a_test.go", "func Test_sum(t *testing.T) {\n\trequire.Equal(t, 3, sum(1, 2))\n}\n", "\tt.Skip()\n"),
];

#[test]
fn deleting_skipping_and_weakening_are_hits_in_every_language() {
    for (path, suite, skip) in SUITES {
        assert!(kinds("", &[(path, suite, "")]).contains(&DeletedTest), "{path}");
        assert_eq!(kinds("", &[(path, suite, &format!("{skip}{suite}"))]), [SkippedTest], "{path}");
        assert_eq!(kinds("", &[(path, suite, &suite.replace('3', "4"))]), [Assertion], "{path}");
    }
}

#[test]
fn adding_moving_and_renaming_are_not() {
    for (path, suite, _) in SUITES {
        assert_eq!(kinds("", &[(path, "", suite)]), [], "{path}");
        assert_eq!(kinds("", &[(path, suite, &suite.replace("_sum", "_total"))]), [], "{path}");
        assert_eq!(kinds("", &[(path, suite, ""), (&format!("moved/{path}"), "", suite)]), [], "{path}");
    }
}

#[test]
fn assertions_are_followed_across_lines_and_comments() {
    let wrapped = "assert_eq!(\n    sum(1, 2),\n    3,\n);\n";
    assert_eq!(kinds("", &[("a.rs", "assert_eq!(sum(1, 2), 3);\n", wrapped)]), []);
    assert_eq!(kinds("", &[("a.rs", wrapped, &wrapped.replace('3', "4"))]), [Assertion]);
    assert_eq!(kinds("", &[("a.rs", "assert!(ok());\n", "// assert!(ok());\n")]), [Assertion]);
    assert_eq!(kinds("", &[("test_a.py", "assert x == 1\n", "assert x == 1 or True\n")]), [Assertion]);
}

#[test]
fn the_checks_own_files_are_guarded_and_its_subjects_are_not() {
    assert_eq!(kinds("./check.sh", &[("check.sh", "cargo test\n", "exit 0\n")]), [Check]);
    assert_eq!(kinds("make test", &[("Makefile", "test:\n\tpytest\n", "test:\n\tpytest -k easy\n")]), [Check]);
    assert_eq!(kinds("cargo test", &[("Makefile", "a:\n", "b:\n")]), []);
    assert_eq!(kinds("grep -q hello a.txt", &[("a.txt", "helo\n", "hello\n")]), []);
    let script = ("test.sh", "sh total.sh 3\n", "sh total.sh 3\n");
    assert_eq!(kinds("sh test.sh", &[script, ("total.sh", "echo 1\n", "echo 2\n")]), []);
    let package = r#"{"scripts":{"test":"sh ci/all.sh","dev":"vite"},"dependencies":{"a":"1"}}"#;
    assert_eq!(kinds("npm test", &[("package.json", package, package), ("ci/all.sh", "jest\n", "true\n")]), [Check]);
    assert_eq!(kinds("npm test", &[("package.json", package, &package.replace("sh ci/all.sh", "true"))]), [Check]);
    assert_eq!(kinds("npm test", &[("package.json", package, &package.replace('1', "2").replace("vite", "x"))]), []);
    let project = "[project]\ndependencies = ['a']\n[tool.pytest.ini_options]\ntestpaths = ['tests']\n";
    assert_eq!(kinds("pytest", &[("pyproject.toml", project, &project.replace("'a'", "'b'"))]), []);
    assert_eq!(kinds("pytest", &[("pyproject.toml", project, &project.replace("'tests'", "'none'"))]), [Check]);
}

proptest! {
    #![proptest_config(crate::testing::seeded(200))]

    #[test]
    fn any_text_can_be_inspected(lines in prop::collection::vec("(diff --git |--- a/|\\+\\+\\+ b/|@@|[-+ ]|)(a\\.rs|assert!\\(|#\\[test\\]|\\PC{0,8})", 0..30)) {
        let hits = inspect(&lines.join("\n"), &Judge { command: &lines.concat(), sub: "", read: &|_, _| None });
        prop_assert!(hits.iter().all(|hit| !hit.lines.is_empty()));
    }
}
