//! The database under a test, and a way round offpeak for what no door can do, such as making a task old.

use std::path::{Path, PathBuf};

use tokio_postgres::{NoTls, SimpleQueryMessage};

pub enum Database {
    Sqlite(PathBuf),
    Postgres { server: String, name: String },
}

impl Database {
    pub fn sqlite(data: &Path) -> Self {
        Self::Sqlite(data.join("private/offpeak.db"))
    }

    pub fn under_test(data: &Path) -> Self {
        Self::postgres().unwrap_or_else(|| Self::sqlite(data))
    }

    /// A new, empty database, if the suite has been given a server.
    pub fn postgres() -> Option<Self> {
        let server = std::env::var("OFFPEAK_TEST_POSTGRES").ok()?;
        let name = format!("offpeak_{}", uuid::Uuid::new_v4().simple());
        on_postgres(&server, &format!("CREATE DATABASE {name}")).unwrap();
        Some(Self::Postgres { server, name })
    }

    pub fn url(&self) -> Option<String> {
        let Self::Postgres { server, name } = self else { return None };
        let mut url = reqwest::Url::parse(server).unwrap();
        url.set_path(name);
        Some(url.into())
    }

    pub fn execute(&self, sql: &str) {
        match self {
            Self::Sqlite(file) => rusqlite::Connection::open(file).unwrap().execute_batch(sql).unwrap(),
            Self::Postgres { .. } => drop(on_postgres(&self.url().unwrap(), sql).unwrap()),
        }
    }

    pub fn number(&self, sql: &str) -> i64 {
        match self {
            Self::Sqlite(file) => {
                rusqlite::Connection::open(file).unwrap().query_row(sql, [], |row| row.get(0)).unwrap()
            }
            Self::Postgres { .. } => on_postgres(&self.url().unwrap(), sql).unwrap().unwrap().parse().unwrap(),
        }
    }

    pub fn shift_format(&self, by: i64) {
        self.execute(&match self {
            Self::Sqlite(_) => format!("PRAGMA user_version = {}", self.number("PRAGMA user_version") + by),
            Self::Postgres { .. } => format!("UPDATE format SET version = version + {by}"),
        });
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        if let Self::Postgres { server, name } = self {
            let _ = on_postgres(server, &format!("DROP DATABASE {name} WITH (FORCE)"));
        }
    }
}

/// The first value that `sql` gives.
fn on_postgres(url: &str, sql: &str) -> Result<Option<String>, tokio_postgres::Error> {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
        tokio::spawn(connection);
        Ok(client.simple_query(sql).await?.iter().find_map(|message| match message {
            SimpleQueryMessage::Row(row) => row.get(0).map(str::to_owned),
            _ => None,
        }))
    })
}
