//! The person's own repository. It is read freely, and changed only by moving one branch forward by one commit.

use std::{
    collections::HashSet,
    fs::{self, File},
    path::{Path, PathBuf},
    time::Duration,
};

use super::git::{self, Git, named};
use crate::{
    base::{Error, Result, Text},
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
        Self::at(root).ok_or_else(|| super::missing_folder(root))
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
                "no_branch",
                say!("There is no branch {branch} in {root}.", "{root} にブランチ {branch} がありません。"),
            )
            .hint(say!(
                "Create it (git branch {branch}), or choose another.",
                "作成する（git branch {branch}）か、別のブランチを選んでください。"
            ))
        })
    }

    pub fn contains(&self, branch: &str, commit: &str) -> Result<bool> {
        Ok(self.git.ask(&["merge-base", "--is-ancestor", commit, &format!("refs/heads/{branch}")])?.is_some())
    }

    /// Refuses unless `branch` can move from `tip` to the content of `target` without touching anyone's work.
    /// Returns the checkout that has the branch, if any.
    pub fn clear_way(&self, branch: &str, tip: &str, target: &str) -> Result<Option<Git>> {
        let changed = self.git.changed(tip, target)?;
        self.expect_unfiltered(&changed)?;
        let Some(checkout) = self.checkout_of(branch)? else { return Ok(None) };
        let mut args = vec!["status", "--porcelain", "-z", "-uno", "--no-renames", "--ignore-submodules=dirty", "--"];
        // Naming the files spares git a look at all the others.
        let names: Option<Vec<_>> = changed.iter().map(|path| path.to_str()).collect();
        args.extend(names.filter(|names| names.len() <= 100).unwrap_or_default());
        let status = checkout.paths(&args)?;
        let dirty: HashSet<PathBuf> =
            status.iter().filter_map(|entry| entry.to_string_lossy().get(3..).map(PathBuf::from)).collect();
        let added = self.git.paths(&[
            "diff-tree",
            "-r",
            "-z",
            "--name-only",
            "--no-renames",
            "--diff-filter=A",
            tip,
            target,
        ])?;
        let occupied = added
            .into_iter()
            .filter(|path| checkout.tree.join(path).symlink_metadata().is_ok_and(|file| !file.is_dir()));
        let overlap: Vec<_> = changed.into_iter().filter(|path| dirty.contains(path)).chain(occupied).collect();
        if !overlap.is_empty() {
            let files = named(&overlap);
            return Err(Error::conflict(
                "uncommitted_work",
                say!("You have uncommitted changes in {files}.", "{files} に未コミットの変更があります。"),
            )
            .hint(say!(
                "Commit them, or set them aside with git stash -u.",
                "コミットするか、git stash -u で退避してください。"
            )));
        }
        Ok(Some(checkout))
    }

    /// A filter of the repository's own, such as git-crypt's, never saw these files; they would land unencrypted.
    fn expect_unfiltered(&self, paths: &[PathBuf]) -> Result<()> {
        let answer = self.git.feed(&["check-attr", "-z", "--stdin", "filter"], paths)?;
        let fields: Vec<_> = git::split(&answer).map(String::from_utf8_lossy).collect();
        for [path, _, filter] in fields.as_chunks::<3>().0 {
            let foreign = !matches!(&**filter, "unspecified" | "unset" | "lfs");
            if foreign && self.git.ask(&["config", "--local", &format!("filter.{filter}.clean")])?.is_some() {
                return Err(Error::failed(
                    "git_filter",
                    say!(
                        "{path} goes through the git filter {filter}, which offpeak does not run.",
                        "{path} は git フィルタ {filter} の対象ですが、offpeak は実行しません。"
                    ),
                )
                .hint(say!(
                    "Apply the diff yourself, or add the task with --in-place.",
                    "差分を手で適用するか、--in-place で追加してください。"
                )));
            }
        }
        Ok(())
    }

    fn checkout_of(&self, branch: &str) -> Result<Option<Git>> {
        let name = format!("refs/heads/{branch}");
        let listing = self.git.run(&["worktree", "list", "--porcelain", "-z"])?;
        let mut found = None;
        for entry in listing.split("\0\0") {
            let field = |key: &str| entry.split('\0').find_map(|field| field.strip_prefix(key));
            let Some(checkout) =
                field("worktree ").map(|path| Git::at(Path::new(path))).filter(|git| git.tree.join(".git").exists())
            else {
                continue;
            };
            let has_branch = field("branch ") == Some(&name);
            if !has_branch && field("detached").is_none() {
                continue;
            }
            let state = PathBuf::from(checkout.run(&["rev-parse", "--absolute-git-dir"])?);
            let names_branch = |file: &str| {
                fs::read_to_string(state.join(file)).is_ok_and(|held| [&*name, branch].contains(&held.trim()))
            };
            let stopped = |file: &str| has_branch && state.join(file).exists();
            if ["rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START"].into_iter().any(names_branch)
                || ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-apply"].into_iter().any(stopped)
            {
                let message = say!(
                    "{branch} is in the middle of a rebase, merge or bisect.",
                    "{branch} はリベース・マージ・bisect の途中です。"
                );
                return Err(Error::conflict("branch_busy", message)
                    .hint(say!("Finish or abort it.", "完了するか中止してください。")));
            }
            if stopped("index.lock") {
                let lock = state.join("index.lock");
                let lock = lock.display();
                return Err(Error::conflict(
                    "git_locked",
                    say!("Another git command holds {lock}.", "別の git コマンドが {lock} を使用中です。"),
                )
                .hint(say!(
                    "If none is running, remove that file.",
                    "実行中のものがなければ、そのファイルを削除してください。"
                )));
            }
            found = found.or(has_branch.then_some(checkout));
        }
        Ok(found)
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
                "no_identity",
                say!("git does not know your name and e-mail.", "git に名前とメールアドレスが設定されていません。"),
            )
            .hint(say!(
                "Set user.name and user.email with git config, then approve.",
                "git config で user.name と user.email を設定してから承認してください。"
            )),
            _ if signs => {
                let Text { en: cause, .. } = git::failure(&ran).text();
                Error::failed(
                    "signing",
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

    /// Moves `branch` from `tip` (or from nothing) to `commit`, along with the checkout that has it.
    ///
    /// One git command does it all and outlives us if we are killed. It holds `lock` as its input, so whoever
    /// takes that lock next finds the repository at rest.
    pub fn advance(
        &self,
        branch: &str,
        tip: Option<&str>,
        commit: &str,
        checkout: Option<&Git>,
        lock: &File,
    ) -> Result<()> {
        let (name, options) = (format!("refs/heads/{branch}"), format!("branch.{branch}.mergeOptions="));
        let mut command = match checkout {
            Some(checkout) => checkout.command(&[
                "-c",
                &options,
                "merge",
                "-q",
                "--ff-only",
                "--no-autostash",
                "--no-overwrite-ignore",
                "--no-verify-signatures",
                commit,
            ]),
            None => self.git.command(&["update-ref", "-m", "offpeak", &name, commit, tip.unwrap_or_default()]),
        };
        git::text(command.env("GIT_REFLOG_ACTION", "offpeak").stdin(lock.try_clone()?), &[]).map(drop).map_err(
            |error| match error.code {
                "git" => Error::conflict("git_refused", error.message.clone()),
                _ => error,
            },
        )
    }

    /// The content of `tip` with the change of `landed` taken out.
    pub fn without(&self, landed: &str, tip: &str) -> Result<String> {
        let replayed = self.git.replay(landed, &format!("{landed}^"), tip)?;
        if !replayed.conflicts.is_empty() {
            let files = named(&replayed.conflicts);
            return Err(Error::failed(
                "undo_conflict",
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
