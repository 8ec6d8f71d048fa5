//! Runs one SQL text on Postgres or SQLite, with a deadline on every statement.
//!
//! In a statement, `{now}` is the database's clock in Unix milliseconds, and `{skip_locked}` ends a `SELECT` that
//! claims rows. Write a limit as `LIMIT +$1`: without the sign, SQLite compiles the statement again for each value.

use std::time::Duration;

use sqlx::pool::PoolConnection;
use sqlx::postgres::PgRow;
use sqlx::sqlite::SqliteRow;
use sqlx::{AssertSqlSafe, FromRow, PgConnection, PgPool, Postgres, Sqlite, SqlitePool, Transaction};
use tokio::time::timeout;

use super::statement::batch_rows;
pub(crate) use super::statement::{Param, Statement, row, sql};

const STATEMENT_TIMEOUT: Duration = Duration::from_secs(30);
/// For migrations, `forget` and other statements that touch every workspace.
pub const MAINTENANCE_TIMEOUT: Duration = Duration::from_hours(1);

#[derive(Clone)]
pub enum Db {
    Postgres(PgPool),
    Sqlite(SqlitePool),
}

/// An open transaction. Dropping it rolls it back.
pub struct Tx {
    connection: Connection,
    timeout: Duration,
}

enum Connection {
    Postgres(PostgresConnection),
    Sqlite(PoolConnection<Sqlite>),
    SqliteTransaction(Transaction<'static, Sqlite>),
}

/// A pooled connection that is discarded unless its last statement was answered and no transaction is open.
/// The pool would otherwise wait for that answer without a deadline, and lose the connection's slot.
struct PostgresConnection {
    pooled: Option<PoolConnection<Postgres>>,
    is_idle: bool,
}

impl PostgresConnection {
    fn get_mut(&mut self) -> &mut PgConnection {
        self.pooled.as_mut().expect("only `drop` takes the connection")
    }
}

impl Drop for PostgresConnection {
    fn drop(&mut self) {
        match self.pooled.take() {
            // The pool pings a connection that it gets back, and that needs a deadline too.
            Some(mut pooled) if self.is_idle => drop(tokio::spawn(timeout(STATEMENT_TIMEOUT, pooled.return_to_pool()))),
            pooled => drop(pooled.map(PoolConnection::detach)),
        }
    }
}

/// A database's failure, in one line that says what it means.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        Self(match error {
            // The pool hides why each of its attempts to connect failed.
            sqlx::Error::PoolTimedOut => {
                "the database does not answer: check that it runs, with `tfchurn doctor`".into()
            }
            error if is_pooler_error(&error) => format!(
                "{error}. The connection pooler does not keep prepared statements: set PgBouncer's pool_mode to \
                 session, or use PgBouncer 1.21 or later with max_prepared_statements above 0"
            ),
            error => error.to_string(),
        })
    }
}

/// Whether the SQLSTATE is `duplicate_prepared_statement` or `invalid_sql_statement_name`, which arise when a pooler
/// moves a client between server connections.
pub fn is_pooler_error(error: &sqlx::Error) -> bool {
    error.as_database_error().and_then(|error| error.code()).is_some_and(|code| code == "42P05" || code == "26000")
}

type Result<T> = std::result::Result<T, Error>;

/// A struct or tuple of `i64`, `String`, `Vec<u8>` and their options.
pub trait Row: for<'r> FromRow<'r, PgRow> + for<'r> FromRow<'r, SqliteRow> + Send + Unpin {}
impl<T: for<'r> FromRow<'r, PgRow> + for<'r> FromRow<'r, SqliteRow> + Send + Unpin> Row for T {}

async fn with_deadline<T>(limit: Duration, work: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
    let message = |_| Error(format!("the database did not answer a statement within {} seconds", limit.as_secs()));
    Ok(timeout(limit, work).await.map_err(message)??)
}

/// Binds `$statement` to the query that `$build` makes, and evaluates `$body` for the database of `$tx`.
macro_rules! run_statement {
    ($tx:expr, $build:path, $statement:expr, |$query:ident, $executor:ident| $body:expr) => {{
        let text = AssertSqlSafe($tx.expand_placeholders(&$statement.text));
        match &mut $tx.connection {
            Connection::Postgres(connection) => {
                let ($query, $executor) = (bind_params!($build(text), $statement.params), connection.get_mut());
                $body
            }
            sqlite => {
                let $query = bind_params!($build(text), $statement.params);
                let $executor = match sqlite {
                    Connection::SqliteTransaction(transaction) => &mut **transaction,
                    Connection::Sqlite(connection) => &mut **connection,
                    Connection::Postgres(_) => unreachable!("the first arm matches it"),
                };
                $body
            }
        }
    }};
}

macro_rules! bind_params {
    ($query:expr, $params:expr) => {
        $params.into_iter().fold($query, |query, param| match param {
            Param::Integer(value) => query.bind(value),
            // Postgres rejects NUL in text, and a name from a log can contain one.
            Param::Text(Some(text)) if text.contains('\0') => query.bind(text.replace('\0', "\u{fffd}")),
            Param::Text(value) => query.bind(value),
            Param::Bytes(value) => query.bind(value),
        })
    };
}

impl Db {
    /// A connection on which each statement commits by itself.
    async fn acquire(&self) -> Result<Tx> {
        let connection = match self {
            Self::Postgres(pool) => {
                Connection::Postgres(PostgresConnection { pooled: Some(pool.acquire().await?), is_idle: false })
            }
            Self::Sqlite(pool) => Connection::Sqlite(pool.acquire().await?),
        };
        Ok(Tx { connection, timeout: STATEMENT_TIMEOUT })
    }

    /// Returns the number of rows affected.
    pub async fn execute(&self, statement: Statement) -> Result<u64> {
        let mut connection = self.acquire().await?;
        connection.execute(statement).await.inspect(|_| connection.release())
    }

    pub async fn fetch_all<T: Row>(&self, statement: Statement) -> Result<Vec<T>> {
        let mut connection = self.acquire().await?;
        connection.fetch_all(statement).await.inspect(|_| connection.release())
    }

    pub async fn fetch_optional<T: Row>(&self, statement: Statement) -> Result<Option<T>> {
        Ok(self.fetch_all(statement).await?.pop())
    }

    /// Runs the query `text` for batches of `keys`, with `{rows}` standing for `($1), ($2)` and so on.
    pub async fn fetch_by_keys<T: Row>(&self, text: &str, keys: impl IntoIterator<Item = i64>) -> Result<Vec<T>> {
        let (keys, mut connection) = (keys.into_iter().collect(), self.acquire().await?);
        connection.fetch_by_keys(text, keys).await.inspect(|_| connection.release())
    }

    pub async fn begin(&self) -> Result<Tx> {
        self.begin_with_timeout(STATEMENT_TIMEOUT).await
    }

    /// Begins a transaction in which each statement may take as long as `timeout`.
    pub async fn begin_with_timeout(&self, timeout: Duration) -> Result<Tx> {
        if let Self::Sqlite(pool) = self {
            // Taking the write lock first makes a second writer wait, where a late upgrade would fail.
            let transaction = pool.begin_with("BEGIN IMMEDIATE").await?;
            return Ok(Tx { connection: Connection::SqliteTransaction(transaction), timeout });
        }
        // These timeouts free the locks of a replica that vanishes. They are `LOCAL` because a pooler in transaction
        // mode shares each session among its clients.
        let seconds = timeout.as_secs();
        let mut tx = self.acquire().await?;
        tx.run_postgres_script(format!(
            "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '{seconds}s'; \
             SET LOCAL statement_timeout = '{seconds}s'"
        ))
        .await?;
        tx.timeout = timeout;
        Ok(tx)
    }
}

impl Tx {
    fn expand_placeholders(&self, text: &str) -> String {
        let (now, skip_locked) = match self.connection {
            Connection::Postgres(_) => {
                ("CAST(EXTRACT(EPOCH FROM statement_timestamp()) * 1000 AS BIGINT)", "FOR UPDATE SKIP LOCKED")
            }
            // SQLite has one writer at a time.
            _ => ("CAST(unixepoch('subsec') * 1000 AS BIGINT)", ""),
        };
        text.replace("{now}", now).replace("{skip_locked}", skip_locked)
    }

    async fn run_postgres_script(&mut self, script: String) -> Result<()> {
        if let Connection::Postgres(connection) = &mut self.connection {
            with_deadline(self.timeout, sqlx::raw_sql(AssertSqlSafe(script)).execute(connection.get_mut())).await?;
        }
        Ok(())
    }

    /// Lets the pool reuse the connection.
    fn release(mut self) {
        if let Connection::Postgres(connection) = &mut self.connection {
            connection.is_idle = true;
        }
    }

    /// Returns the number of rows affected.
    pub async fn execute(&mut self, statement: Statement) -> Result<u64> {
        Ok(run_statement!(self, sqlx::query, statement, |query, executor| {
            with_deadline(self.timeout, query.execute(executor)).await?.rows_affected()
        }))
    }

    pub async fn fetch_all<T: Row>(&mut self, statement: Statement) -> Result<Vec<T>> {
        run_statement!(self, sqlx::query_as, statement, |query, executor| {
            with_deadline(self.timeout, query.fetch_all(executor)).await
        })
    }

    fn is_postgres(&self) -> bool {
        matches!(self.connection, Connection::Postgres(_))
    }

    /// See [`Db::fetch_by_keys`].
    pub async fn fetch_by_keys<T: Row>(&mut self, text: &str, keys: Vec<i64>) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        for statement in batch_rows(text, keys.into_iter().map(|key| row![key]).collect(), self.is_postgres()) {
            rows.extend(self.fetch_all(statement).await?);
        }
        Ok(rows)
    }

    /// Runs `text` for batches of `rows`, with `{rows}` standing for `($1, $2), ($3, $4)` and so on.
    pub async fn execute_rows(&mut self, text: &str, rows: Vec<Vec<Param>>) -> Result<()> {
        for statement in batch_rows(text, rows, self.is_postgres()) {
            self.execute(statement).await?;
        }
        Ok(())
    }

    pub async fn commit(mut self) -> Result<()> {
        if let Connection::SqliteTransaction(transaction) = self.connection {
            return with_deadline(self.timeout, transaction.commit()).await;
        }
        self.run_postgres_script("COMMIT".into()).await.inspect(|()| self.release())
    }
}
