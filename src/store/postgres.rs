//! PostgreSQL: one queue for several machines. The server orders writers, wakes readers and keeps the time.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures_util::{StreamExt, TryStreamExt};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::runtime::Runtime;
use tokio_postgres::{
    AsyncMessage, Client, Config, Statement,
    config::SslMode,
    types::{IsNull, ToSql, Type, private::BytesMut, to_sql_checked},
};

use super::{
    migrate,
    schema::{self, Dialect},
    sql::{Connection, Row, Value},
};
use crate::{
    base::{Code, Error, Result, Time, time},
    say,
};

const DIALECT: Dialect = Dialect {
    key: "BIGINT PRIMARY KEY",
    serial: "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
    keyed: "",
    search: "",
    binary: "COLLATE \"C\"",
};

/// A server that says nothing for this long is taken for gone, well before any lease lapses.
const PATIENCE: Duration = Duration::from_secs(15);

/// A writer that vanishes in mid-transaction must not keep the rest out.
const BEGIN_WRITE: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '10s'";

pub struct Postgres {
    client: Client,
    runtime: Option<Runtime>,
    statements: HashMap<String, Statement>,
    notices: tokio::sync::mpsc::UnboundedReceiver<()>,
    timed_out: bool,
}

impl Postgres {
    pub fn open(url: &str) -> Result<Self> {
        let (config, tls) = configure(url)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let connecting = runtime.block_on(async { tokio::time::timeout(PATIENCE, config.connect(tls)).await });
        let (client, mut connection) = connecting.map_err(|_| timed_out())??;
        let (notify, notices) = tokio::sync::mpsc::unbounded_channel();
        runtime.spawn(async move {
            let mut messages = futures_util::stream::poll_fn(|context| connection.poll_message(context));
            while let Some(Ok(message)) = messages.next().await {
                if matches!(message, AsyncMessage::Notification(_)) && notify.send(()).is_err() {
                    break;
                }
            }
        });
        let mut store = Self { client, runtime: Some(runtime), statements: HashMap::new(), notices, timed_out: false };
        store.migrate()?;
        Ok(store)
    }

    fn migrate(&mut self) -> Result<()> {
        let [is_set_up, _] =
            self.pair("SET synchronous_commit = on; SET jit = off; SELECT count(to_regclass('format')), 0")?;
        // The usual start takes no lock, and needs no right to create tables.
        if is_set_up == 1 && !schema::is_outdated(self.pair("SELECT version, 0 FROM format")?[0])? {
            return Ok(());
        }
        // Until there is a row to take turns on, machines that start together take turns on a name.
        let [found, _] = self.pair(&format!(
            "{BEGIN_WRITE}; SELECT pg_advisory_xact_lock(hashtext('offpeak'));
             CREATE TABLE IF NOT EXISTS format AS SELECT CAST(0 AS BIGINT) AS version;
             SELECT version, 0 FROM format FOR UPDATE"
        ))?;
        if schema::is_outdated(found)? {
            if found > 0 {
                self.back_up()?;
            }
            migrate::upgrade(self, found, &DIALECT)?;
            self.batch(&format!("UPDATE format SET version = {}", schema::VERSION))?;
        }
        self.batch("COMMIT")
    }

    /// Copies the tables that a migration rewrites. `docs/machines.md` says how to put them back.
    fn back_up(&mut self) -> Result<()> {
        for table in migrate::DOCUMENT_TABLES {
            let copy = format!("{table}_before_format_{}", schema::VERSION);
            self.batch(&format!("DROP TABLE IF EXISTS {copy}; CREATE TABLE {copy} AS TABLE {table}"))?;
        }
        Ok(())
    }

    /// Runs `opening`, and reads the format and the server's clock in the same round trip.
    fn begin(&mut self, opening: &str) -> Result<Time> {
        let [found, now] = self.pair(&format!(
            "{opening}; SELECT version, floor(extract(epoch FROM clock_timestamp()))::bigint FROM format"
        ))?;
        schema::is_outdated(found)?;
        Ok(now + time::test_offset())
    }

    /// Calls `heard` for every commit with news, until the connection is lost.
    pub fn listen(mut self, heard: &dyn Fn()) -> Result<()> {
        self.batch("LISTEN offpeak")?;
        heard();
        loop {
            let runtime = self.runtime.as_ref().expect("kept until drop");
            match runtime.block_on(async { tokio::time::timeout(PATIENCE, self.notices.recv()).await }) {
                Ok(Some(())) => heard(),
                Ok(None) => return Err(unusable(Code::DatabaseLost, &"connection closed")),
                Err(_) => self.batch("SELECT 1")?,
            }
        }
    }

    fn wait<T>(&mut self, work: impl AsyncFnOnce(&Client) -> Result<T, tokio_postgres::Error>) -> Result<T> {
        let runtime = self.runtime.as_ref().expect("kept until drop");
        let answer = runtime.block_on(async { tokio::time::timeout(PATIENCE, work(&self.client)).await });
        self.timed_out |= answer.is_err();
        Ok(answer.map_err(|_| timed_out())??)
    }

    fn batch(&mut self, sql: &str) -> Result<()> {
        if self.timed_out {
            return Err(timed_out());
        }
        self.wait(async |client| client.batch_execute(sql).await)
    }

    /// Runs statements in one round trip, and reads two numbers from the last row.
    fn pair(&mut self, sql: &str) -> Result<[i64; 2]> {
        let messages = self.wait(async |client| client.simple_query(sql).await)?;
        let row = messages.iter().rev().find_map(|message| match message {
            tokio_postgres::SimpleQueryMessage::Row(row) => Some(row),
            _ => None,
        });
        Ok([0, 1].map(|column| row.and_then(|row| row.get(column)?.parse().ok()).unwrap_or_default()))
    }

    fn statement(&mut self, sql: &str) -> Result<Statement> {
        if let Some(statement) = self.statements.get(sql) {
            return Ok(statement.clone());
        }
        // SQLite's LIKE ignores case.
        let spelled = sql.replace('?', "$").replace(" LIKE ", " ILIKE ");
        let statement = self.wait(async |client| client.prepare(&spelled).await)?;
        self.statements.insert(sql.to_owned(), statement.clone());
        Ok(statement)
    }
}

impl Connection for Postgres {
    fn execute(&mut self, sql: &str, params: &[Value]) -> Result<()> {
        if params.is_empty() { self.batch(sql) } else { self.query(sql, params, &mut |_| Ok(())) }
    }

    fn execute_batch(&mut self, sql: &str) -> Result<()> {
        self.batch(sql)
    }

    fn query(&mut self, sql: &str, params: &[Value], each: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
        let statement = self.statement(sql)?;
        let rows: Vec<_> = self.wait(async |client| client.query_raw(&statement, params).await?.try_collect().await)?;
        for row in rows.iter() {
            let values = row.columns().iter().enumerate().map(|(at, column)| match *column.type_() {
                Type::INT8 => row.get::<_, Option<i64>>(at).into(),
                Type::FLOAT8 => row.get::<_, Option<f64>>(at).into(),
                _ => row.get::<_, Option<&str>>(at).into(),
            });
            each(Row(&values.collect::<Vec<_>>()))?;
        }
        Ok(())
    }

    fn begin_write(&mut self) -> Result<Time> {
        self.begin(&format!("{BEGIN_WRITE}; SELECT FROM format FOR UPDATE"))
    }

    fn begin_read(&mut self) -> Result<Time> {
        self.begin("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
    }

    fn commit(&mut self, news: bool) -> Result<()> {
        // COMMIT alone would quietly roll back a transaction that had failed.
        self.batch(if news { "NOTIFY offpeak; COMMIT" } else { "SELECT 1; COMMIT" })
    }

    fn has_search_index(&self) -> bool {
        false
    }

    fn is_broken(&self) -> bool {
        self.timed_out || self.client.is_closed()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // The last owner may be async code, where a runtime must not block to shut down.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

/// Reads the URL. TLS is used when it asks, and the server's certificate is then always verified.
fn configure(url: &str) -> Result<(Config, tokio_postgres_rustls::MakeRustlsConnect)> {
    let invalid = |cause: &dyn std::fmt::Display| {
        Error::invalid(
            Code::BadDatabaseUrl,
            say!("database_url is not usable: {cause}.", "database_url が正しくありません: {cause}。"),
        )
        .hint(say!(
            "Write it like postgres://user:password@host/offpeak",
            "postgres://user:password@host/offpeak の形で書いてください。"
        ))
    };
    let mut url = reqwest::Url::parse(url).map_err(|error| invalid(&error))?;
    let (ssl, rest): (Vec<_>, Vec<_>) =
        url.query_pairs().into_owned().partition(|(key, _)| key == "sslmode" || key == "sslrootcert");
    let option = |name: &str| ssl.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str());
    let rest: Vec<_> =
        rest.iter().map(|(key, value)| format!("{key}={}", value.replace('%', "%25").replace('&', "%26"))).collect();
    url.set_query(Some(rest.join("&")).filter(|query| !query.is_empty()).as_deref());
    let mut config: Config = url.as_str().parse().map_err(|error| invalid(&error))?;
    let secure = match option("sslmode") {
        Some("require" | "verify-ca" | "verify-full") => true,
        None | Some("disable") => option("sslrootcert").is_some(),
        // With `prefer`, psql would encrypt, so falling back to plain text would be a surprise.
        Some(other) => return Err(invalid(&format_args!("sslmode={other} is not supported; use require or disable"))),
    };
    config.application_name("offpeak").ssl_mode(if secure { SslMode::Require } else { SslMode::Disable });

    let builder = rustls::ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    let builder = builder.with_safe_default_protocol_versions().map_err(|error| invalid(&error))?;
    let mut roots = rustls::RootCertStore::empty();
    let builder = match option("sslrootcert").filter(|file| *file != "system") {
        Some(file) => {
            use rustls::pki_types::{CertificateDer, pem::PemObject};
            let certificates =
                CertificateDer::pem_file_iter(file).map_err(|error| invalid(&format_args!("{file}: {error}")))?;
            roots.add_parsable_certificates(certificates.flatten());
            builder.with_root_certificates(roots)
        }
        None if secure => builder.with_platform_verifier().map_err(|error| invalid(&error))?,
        None => builder.with_root_certificates(roots),
    };
    Ok((config, tokio_postgres_rustls::MakeRustlsConnect::new(builder.with_no_client_auth())))
}

impl ToSql for Value<'_> {
    fn to_sql(&self, wanted: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn std::error::Error + Sync + Send>> {
        match self {
            Self::Null => Ok(IsNull::Yes),
            Self::Int(number) => number.to_sql_checked(wanted, out),
            Self::Real(number) => number.to_sql_checked(wanted, out),
            Self::Text(text) => text.replace('\0', "").to_sql_checked(wanted, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        let source = std::error::Error::source(&error);
        // Classes 08 and 57P: the connection failed, or the server is stopping or starting.
        let is_lost = error.is_closed()
            || source.is_some_and(|cause| cause.is::<std::io::Error>())
            || error.code().is_some_and(|state| ["08", "57P"].iter().any(|class| state.code().starts_with(class)));
        let cause = source.map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}"));
        unusable(if is_lost { Code::DatabaseLost } else { Code::Database }, &cause).with_source(error)
    }
}

fn timed_out() -> Error {
    unusable(Code::Database, &"timed out")
}

fn unusable(code: Code, cause: &dyn std::fmt::Display) -> Error {
    Error::trouble(code, say!("The database cannot be used: {cause}.", "データベースを使えません: {cause}。")).hint(
        say!(
            "Check database_url and the server; offpeak reconnects by itself.",
            "database_url とサーバーを確認してください。接続は自動でやり直します。"
        ),
    )
}
