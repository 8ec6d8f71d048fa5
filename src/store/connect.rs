//! Opens a database and brings its schema up to date.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use sqlx::migrate::{MigrateError, Migrator};
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection, SqlitePool};
use tokio::time::timeout;

use super::db::{self, Db, MAINTENANCE_TIMEOUT, sql};
use super::upgrade::upgrade_records;
use crate::config::Secret;

static MIGRATIONS: Migrator = sqlx::migrate!();
/// The key of the advisory lock that serializes migrations: "tfchurn" in ASCII.
const MIGRATION_LOCK_KEY: i64 = 0x0074_6663_6875_726e;
/// The migrations from this one on make the whole current schema, so an in-memory database needs no earlier one.
const FIRST_FORMAT_2_MIGRATION: i64 = 4;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub enum DatabaseLocation {
    Postgres(Box<PgConnectOptions>),
    File(PathBuf),
    Memory,
}

impl DatabaseLocation {
    /// An error never quotes the URL, which may hold a password.
    pub fn parse(url: &Secret) -> anyhow::Result<Self> {
        match url.expose_secret().split_once(':') {
            Some(("postgres" | "postgresql", _)) => {
                let options: PgConnectOptions = url.expose_secret().parse().map_err(|_| {
                    anyhow!(
                        "the database URL is not valid: write postgres://USER:PASSWORD@HOST:PORT/NAME, with the \
                         password percent-encoded"
                    )
                })?;
                // PgBouncer rejects the `extra_float_digits` startup parameter, and tfchurn stores no floats.
                let options = options.extra_float_digits(None).application_name("tfchurn");
                Ok(Self::Postgres(Box::new(options.disable_statement_logging())))
            }
            Some(("sqlite", ":memory:" | "//:memory:")) => Ok(Self::Memory),
            Some(("sqlite", _)) => {
                let options: SqliteConnectOptions =
                    url.expose_secret().parse().context("the database URL is not valid")?;
                Ok(Self::File(options.get_filename().to_owned()))
            }
            _ => bail!("the database URL must start with postgres:// or sqlite://"),
        }
    }

    pub fn get_file(&self) -> Option<&Path> {
        if let Self::File(path) = self { Some(path) } else { None }
    }

    /// Connects, and brings the schema and the records up to date.
    pub(super) async fn open(&self) -> anyhow::Result<Db> {
        let db = match self {
            Self::Postgres(options) => open_postgres(options).await?,
            Self::File(path) => {
                let options = SqliteConnectOptions::new().filename(path).create_if_missing(true);
                let options = options.journal_mode(SqliteJournalMode::Wal).synchronous(SqliteSynchronous::Normal);
                let pool = open_sqlite(options.busy_timeout(2 * CONNECT_TIMEOUT)).await.with_context(|| {
                    format!("cannot open the database {}: check that its folder exists and is writable", path.display())
                });
                Db::Sqlite(pool?)
            }
            Self::Memory => {
                let pool = open_sqlite(SqliteConnectOptions::new().in_memory(true)).await?;
                for migration in MIGRATIONS.iter().filter(|migration| migration.version >= FIRST_FORMAT_2_MIGRATION) {
                    sqlx::raw_sql(migration.sql.clone()).execute(&pool).await?;
                }
                return Ok(Db::Sqlite(pool));
            }
        };
        timeout(MAINTENANCE_TIMEOUT, migrate_schema(&db))
            .await
            .context("the migration of the database timed out")??;
        upgrade_records(&db).await.context("cannot convert the records of the previous release")?;
        Ok(db)
    }
}

async fn open_postgres(options: &PgConnectOptions) -> anyhow::Result<Db> {
    let format_advice = || {
        format!(
            "cannot connect to Postgres at {}:{}: check that it runs, and the host, user, password and name in --database",
            options.get_host(),
            options.get_port()
        )
    };
    // A pool would retry until its timeout and hide the reason.
    let first = timeout(CONNECT_TIMEOUT, options.connect()).await.with_context(format_advice)?;
    first.map_err(|error| anyhow!("{error}")).with_context(format_advice)?.close().await?;
    let pool = PgPoolOptions::new().max_connections(8).acquire_timeout(CONNECT_TIMEOUT);
    Ok(Db::Postgres(pool.connect_lazy_with(options.clone())))
}

/// One connection that stays open: writers would only wait for each other, and an in-memory database ends with it.
async fn open_sqlite(options: SqliteConnectOptions) -> sqlx::Result<SqlitePool> {
    let pool =
        SqlitePoolOptions::new().max_connections(1).idle_timeout(None).max_lifetime(None).test_before_acquire(false);
    pool.acquire_timeout(6 * CONNECT_TIMEOUT)
        .connect_with(options.statement_cache_capacity(256).disable_statement_logging())
        .await
}

async fn migrate_schema(db: &Db) -> anyhow::Result<()> {
    // Checking first lets a read-only user through, and leaves a newer database untouched.
    let applied =
        db.fetch_all::<(i64,)>(sql!("SELECT version FROM _sqlx_migrations ORDER BY version")).await.unwrap_or_default();
    if let Some((version,)) = applied.iter().find(|(version,)| !MIGRATIONS.version_exists(*version)) {
        bail!(
            "the database has schema {version}, from a newer release of tfchurn. It was left untouched: upgrade \
             tfchurn"
        );
    }
    if applied.len() == MIGRATIONS.iter().len() {
        return Ok(());
    }
    match run_migrations(db).await {
        Err(MigrateError::Execute(error)) if db::is_pooler_error(&error) => Err(db::Error::from(error).into()),
        outcome => outcome.context(
            "cannot create or upgrade the tables: the database user needs CREATE on its schema, the disk needs room, \
             and no view of your own may depend on them",
        ),
    }
}

/// Runs all pending migrations in one transaction, whose lock serializes replicas. sqlx's own lock belongs to the
/// session, so behind a pooler in transaction mode its unlock could reach another server connection.
async fn run_migrations(db: &Db) -> Result<(), MigrateError> {
    let mut migrator = sqlx::migrate!();
    migrator.set_locking(false);
    match db {
        Db::Postgres(pool) => {
            let mut transaction =
                pool.begin_with("BEGIN; SET LOCAL idle_in_transaction_session_timeout = '30s'").await?;
            sqlx::query("SELECT pg_advisory_xact_lock($1)").bind(MIGRATION_LOCK_KEY).execute(&mut *transaction).await?;
            migrator.run(&mut *transaction).await?;
            Ok(transaction.commit().await?)
        }
        Db::Sqlite(pool) => {
            let mut transaction = pool.begin_with("BEGIN IMMEDIATE").await?;
            migrator.run(&mut *transaction).await?;
            Ok(transaction.commit().await?)
        }
    }
}
