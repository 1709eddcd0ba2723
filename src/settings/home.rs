//! Where offpeak keeps its files on this machine.

use std::{
    fs::{self, File, TryLockError},
    io::Write,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use etcetera::BaseStrategy;

use crate::{
    base::{Code, Error, Result},
    say,
};

#[derive(Debug, Clone)]
pub struct Home {
    /// The person's own home folder.
    pub user: PathBuf,
    pub settings_file: PathBuf,
    /// The store, tokens and locks: hidden from every run.
    pub private: PathBuf,
    /// Working copies, which runs must be able to read.
    pub work: PathBuf,
    /// Set when `OFFPEAK_HOME` chose the place, which a service or another program then has to be told.
    pub custom: Option<PathBuf>,
    /// A `tasks.json` that has a store of its own beside it, seeded from it.
    pub seed: Option<PathBuf>,
    /// The throwaway home of `offpeak demo`.
    pub demo: bool,
}

impl Home {
    /// The file that marks a home as the demo's.
    pub const DEMO_MARK: &str = "demo-agent.json";

    pub fn find() -> Result<Self> {
        match std::env::var("OFFPEAK_HOME").ok().filter(|dir| !dir.is_empty()) {
            Some(dir) => Self::at(&crate::base::typed::path(&dir, Self::folders()?.home_dir())),
            None => {
                let folders = Self::folders()?;
                Self::new(&folders.config_dir().join("offpeak"), &folders.data_dir().join("offpeak"), false)
            }
        }
    }

    pub fn at(dir: &Path) -> Result<Self> {
        Self::new(dir, dir, true)
    }

    /// The same settings, with a separate store beside `file`.
    pub fn beside(self, file: &Path) -> Result<Self> {
        let file = std::path::absolute(crate::base::typed::path(&file.to_string_lossy(), &self.user))?;
        let private = private_dir(&file.with_added_extension("offpeak"))?;
        // It often lies in a repository.
        if !private.join(".gitignore").exists() {
            fs::write(private.join(".gitignore"), "*\n")?;
        }
        let key = crate::base::digest([private.as_os_str().as_encoded_bytes()]);
        Ok(Self {
            work: private_dir(&self.work.join(format!("for-{}", &key[..8])))?,
            private,
            seed: Some(file),
            ..self
        })
    }

    fn folders() -> Result<impl BaseStrategy> {
        etcetera::choose_base_strategy().map_err(|_| {
            Error::trouble(Code::NoHome, say!("The home folder is unknown.", "ホームフォルダが分かりません。"))
                .hint(say!("Set HOME.", "HOME を設定してください。"))
        })
    }

    fn new(config: &Path, data: &Path, custom: bool) -> Result<Self> {
        let (config, data) = (private_dir(config)?, private_dir(data)?);
        let user = Self::folders()?.home_dir().to_owned();
        Ok(Self {
            user: user.canonicalize().unwrap_or(user),
            settings_file: config.join("config.toml"),
            private: private_dir(&data.join("private"))?,
            work: private_dir(&data.join("work"))?,
            seed: None,
            demo: data.join(Self::DEMO_MARK).exists(),
            custom: custom.then_some(data),
        })
    }

    /// The content of a private file that holds a random value, which is made at first use.
    pub fn secret(&self, name: &str) -> Result<String> {
        let path = self.private.join(name);
        if !path.exists() {
            // Of two processes that start together, the first to link its file wins.
            let _ = staged(&path, random_token().as_bytes())?.persist_noclobber(&path);
        }
        Ok(fs::read_to_string(&path).map_err(Error::at(&path))?.trim().to_owned())
    }

    /// An OS lock, released when the file is dropped or the process dies. `None` if another holds it.
    pub fn try_lock(&self, name: &str) -> Result<Option<File>> {
        let file = self.lock_file(name)?;
        match file.try_lock() {
            Ok(()) => {
                // Only for `lock_holder`, so a full disk must not keep the lock from being taken.
                let _ = file.set_len(0).and_then(|()| write!(&file, "{}", std::process::id()));
                Ok(Some(file))
            }
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }

    pub fn lock(&self, name: &str) -> Result<File> {
        let file = self.lock_file(name)?;
        file.lock()?;
        Ok(file)
    }

    /// Asks with a shared lock, so that two who ask do not take each other for the holder.
    pub fn is_locked(&self, name: &str) -> bool {
        self.lock_file(name).is_ok_and(|file| file.try_lock_shared().is_err())
    }

    /// The process that holds a lock which it took with `try_lock`.
    pub fn lock_holder(&self, name: &str) -> Option<u32> {
        let file = self.lock_file(name).ok().filter(|file| file.try_lock_shared().is_err())?;
        std::io::read_to_string(file).ok()?.parse().ok()
    }

    pub fn log_file(&self) -> PathBuf {
        self.private.join("offpeak.log")
    }

    fn lock_file(&self, name: &str) -> Result<File> {
        let path = self.private.join(format!("{name}.lock"));
        File::options().read(true).append(true).create(true).open(&path).map_err(Error::at(&path))
    }

    /// Asked of the disk itself, since a store on a full one cannot note that it is.
    pub fn is_disk_full(&self) -> bool {
        const LEAST_BYTES: u64 = 1 << 20;
        rustix::fs::statvfs(&self.work)
            .is_ok_and(|disk| disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < LEAST_BYTES)
    }

    /// A path as a person would write it.
    pub fn abbreviate(&self, path: &Path) -> String {
        path.strip_prefix(&self.user)
            .map_or_else(|_| path.to_owned(), |rest| Path::new("~").join(rest))
            .display()
            .to_string()
    }
}

pub fn random_token() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

fn private_dir(dir: &Path) -> Result<PathBuf> {
    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(dir)
        .and_then(|()| dir.canonicalize())
        .map_err(Error::at(dir))
}

fn staged(path: &Path, content: &[u8]) -> Result<tempfile::NamedTempFile> {
    let folder = path.parent().unwrap_or(Path::new("."));
    let mut file =
        fs::create_dir_all(folder).and_then(|()| tempfile::NamedTempFile::new_in(folder)).map_err(Error::at(folder))?;
    file.write_all(content)?;
    file.as_file().sync_all()?;
    Ok(file)
}

/// Replaces a file whole or not at all. A new file is private; a link stays a link.
pub fn replace_file(path: &Path, content: &[u8]) -> Result<()> {
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let file = staged(&path, content)?;
    if let Ok(old) = path.metadata() {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.persist(&path).map(drop).map_err(|error| Error::at(&path)(error.error))
}
