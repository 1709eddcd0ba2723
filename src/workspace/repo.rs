//! The person's own repository. It is read freely, and changed only by moving one branch forward by one commit.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use super::git::{self, Git};
use crate::{
    base::{Cause, Code, Error, Result, Text, named},
    process::capture,
    say,
    task::Place,
};

/// Long enough for a key that is unlocked, too short to wait on a prompt.
const SIGNING_PATIENCE: Duration = Duration::from_secs(10);

/// The repository that holds `dir`, or the folder alone. Reads no more than a few directory entries.
pub fn locate(dir: &Path) -> Place {
    let is_root = |dir: &&Path| dir.join(".git/HEAD").exists() || dir.join(".git").is_file();
    let root = dir.ancestors().find(is_root).unwrap_or(dir);
    Place { root: root.to_owned(), sub: dir.strip_prefix(root).unwrap_or(Path::new("")).to_owned(), name: None }
}

/// The main checkout of a linked worktree, so that workers in all of a repository's worktrees share one list.
pub fn main_checkout(root: &Path) -> Option<PathBuf> {
    let git_dir = root.join(fs::read_to_string(root.join(".git")).ok()?.strip_prefix("gitdir:")?.trim());
    let common = git_dir.join(fs::read_to_string(git_dir.join("commondir")).ok()?.trim()).canonicalize().ok()?;
    Some(if common.ends_with(".git") { common.parent()?.to_owned() } else { common })
}

pub struct Repo {
    pub git: Git,
}

/// What is checked out.
#[derive(Debug, Default)]
pub struct Head {
    /// Absent in a repository with no commit.
    pub commit: Option<String>,
    /// Absent when detached.
    pub branch: Option<String>,
}

impl Repo {
    pub fn at(root: &Path) -> Option<Self> {
        root.join(".git").exists().then(|| Self { git: Git::at(root) })
    }

    pub fn expect(root: &Path) -> Result<Self> {
        Self::at(root).ok_or_else(|| super::folder_away(root))
    }

    pub fn head(&self) -> Result<Head> {
        let answer = self.git.run(&["rev-parse", "--revs-only", "HEAD", "--symbolic-full-name", "HEAD"])?;
        let mut lines = answer.lines();
        let commit = lines.next().map(str::to_owned);
        Ok(Head { commit, branch: lines.next().and_then(|name| name.strip_prefix("refs/heads/")).map(str::to_owned) })
    }

    /// This can run the repository's own filters, so it is only for a folder that a person chose.
    pub fn uncommitted(&self) -> Result<usize> {
        Ok(self.git.paths(&["status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=dirty"])?.len())
    }

    pub fn ignores(&self, path: &Path) -> bool {
        let mut command = self.git.command(&["check-ignore", "-q"]);
        git::text(command.env_remove("GIT_LITERAL_PATHSPECS").arg(path), &[]).is_ok()
    }

    pub fn tracks_nothing_in(&self, dir: &Path) -> bool {
        self.git.paths(&["ls-files", "-z", &dir.to_string_lossy()]).is_ok_and(|files| files.is_empty())
    }

    pub fn tip(&self, branch: &str) -> Result<Option<String>> {
        self.git.ask(&["show-ref", "--verify", "--hash", &format!("refs/heads/{branch}")])
    }

    pub fn expect_tip(&self, branch: &str) -> Result<String> {
        self.tip(branch)?.ok_or_else(|| {
            let root = self.git.tree.display();
            Error::invalid(
                Code::NoBranch,
                say!("There is no branch {branch} in {root}.", "{root} にブランチ {branch} がありません。"),
            )
            .hint(say!(
                "Create it (git branch {branch}), or choose another.",
                "作成する（git branch {branch}）か、別のブランチを選んでください。"
            ))
            .caused_by(Cause::Repository)
        })
    }

    pub fn contains(&self, branch: &str, commit: &str) -> Result<bool> {
        Ok(self.git.ask(&["merge-base", "--is-ancestor", commit, &format!("refs/heads/{branch}")])?.is_some())
    }

    /// Makes a commit with the person's identity, signed if they sign. No branch has it yet.
    pub fn commit(&self, content: &str, parent: &str, message: &str) -> Result<String> {
        let signs = self.git.ask(&["config", "--type=bool", "commit.gpgsign"])?.is_some_and(|value| value == "true");
        let mut command = self.git.command(&["commit-tree", &format!("{content}^{{tree}}"), "-p", parent]);
        let ran =
            capture(command.args(signs.then_some("-S")), format!("{message}\n").as_bytes(), SIGNING_PATIENCE, 4096)?;
        let error = match ran.code {
            Some(0) => return Ok(String::from_utf8_lossy(&ran.out).trim().to_owned()),
            _ if ran.err.contains("Please tell me who you are") => Error::failed(
                Code::NoIdentity,
                say!("git does not know your name and e-mail.", "git に名前とメールアドレスが設定されていません。"),
            )
            .hint(say!(
                "Set user.name and user.email with git config, then approve.",
                "git config で user.name と user.email を設定してから承認してください。"
            )),
            _ if signs => {
                let Text { en: cause, .. } = git::failure(&ran).text();
                Error::failed(
                    Code::Signing,
                    say!(
                        "The commit could not be signed unattended ({cause}).",
                        "コミットに無人で署名できませんでした（{cause}）。"
                    ),
                )
                .hint(say!("Unlock your signing key, then approve.", "署名鍵のロックを解除してから承認してください。"))
            }
            _ => git::failure(&ran),
        };
        Err(error)
    }

    /// Whether the history of `revisions` has a commit with this line in its message, as it still does after a rebase.
    pub fn has_trailer(&self, revisions: &str, line: &str) -> Result<bool> {
        Ok(!self.git.run(&["log", "-1", "--format=%H", &format!("--grep=^{line}$"), revisions, "--"])?.is_empty())
    }

    /// Whether the checkout has the change of `commit`, by whatever commit.
    pub fn has_change_of(&self, commit: &str) -> Result<bool> {
        if self.git.resolve(&format!("{commit}^"))?.is_none() {
            return Ok(false);
        }
        let replayed = self.git.replay(&format!("{commit}^"), commit, "HEAD")?;
        Ok(replayed.conflicts.is_empty() && self.git.changed("HEAD", &replayed.tree)?.is_empty())
    }

    /// Whether the checkout has all of `branch`.
    pub fn is_up_to_date_with(&self, branch: &str) -> Result<bool> {
        Ok(self.git.ask(&["merge-base", "--is-ancestor", &format!("refs/heads/{branch}"), "HEAD"])?.is_some())
    }

    /// The content of `tip` with the change of `landed` taken out.
    pub fn without(&self, landed: &str, tip: &str) -> Result<String> {
        let replayed = self.git.replay(landed, &format!("{landed}^"), tip)?;
        if !replayed.conflicts.is_empty() {
            let files = named(&replayed.conflicts);
            return Err(Error::failed(
                Code::UndoConflict,
                say!(
                    "Later commits changed the same lines in {files}.",
                    "後のコミットが {files} の同じ箇所を変更しています。"
                ),
            )
            .hint(say!(
                "Undo those first, or run git revert {landed} and resolve it.",
                "先にそちらを戻すか、git revert {landed} で解決してください。"
            )));
        }
        Ok(replayed.tree)
    }
}
