//! The SQLite store. A transaction is on disk when it returns.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use abilitykit::model::card::Card;
use abilitykit::model::command::denial::Approval;
use abilitykit::model::{Error, OrInternal, Result};
use rusqlite::{Connection, ErrorCode, Params, Row, params};
use serde::de::DeserializeOwned;
use serde_json::json;

use super::app::{App, Rights};
use super::catalog::Catalog;
use super::disk_reserve::DiskReserve;
use super::schema::{MIGRATIONS, find_incompatibility, migrate_schema};
use crate::state_directory::open_private_file;

/// Only one broker opens the store, so it keeps the lock, which saves each query its system calls.
const PRAGMAS: &str = "
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA secure_delete = ON;
    PRAGMA cache_size = -8000;
";

pub struct Store {
    connection: Connection,
    path: PathBuf,
    size_bytes: u64,
    reserve: DiskReserve,
    /// Whether the last failed write found the disk full.
    is_disk_full: Cell<bool>,
}

pub struct StoredCard {
    pub card: Card,
    /// False for a card that came from the app's package.
    pub from_api: bool,
}

impl Store {
    pub fn open(path: &Path) -> Result<Store> {
        let create_error = |problem: String| {
            Error::internal(format!("the store {} {problem}; it is left untouched", path.display()))
        };
        let map_error = |cause: rusqlite::Error| create_error(format!("cannot be read ({cause})"));
        // It holds the apps' variables, so it is created with mode 0600 before SQLite opens it.
        let metadata = open_private_file(path).and_then(|file| file.metadata());
        if metadata.or_internal(format_args!("open {}", path.display()))?.len() > 0
            && let Some(problem) = find_incompatibility(path).map_err(map_error)?
        {
            return Err(create_error(problem));
        }
        let connection = Connection::open(path).map_err(map_error)?;
        connection.execute_batch(PRAGMAS).map_err(map_error)?;
        migrate_schema(&connection, MIGRATIONS)
            .map_err(|cause| create_error(format!("cannot be converted to the current format ({cause})")))?;
        let reserve = DiskReserve::new(path);
        let mut store =
            Store { connection, path: path.into(), size_bytes: 0, reserve, is_disk_full: Cell::new(false) };
        store.update_size();
        Ok(store)
    }

    pub fn size_bytes(&self) -> u64 {
        self.size_bytes
    }

    fn update_size(&mut self) {
        let read_number =
            |sql| self.query_rows(sql, [], |row| row.get::<_, u32>(0)).ok()?.pop().map(u64::from);
        let page_count = read_number("PRAGMA page_count").unwrap_or(0);
        self.size_bytes = page_count * read_number("PRAGMA page_size").unwrap_or(0);
        self.reserve.replenish(self.size_bytes);
    }

    pub(super) fn run_transaction<T>(&mut self, write: impl Fn(&Store) -> Result<T>) -> Result<T> {
        self.is_disk_full.set(false);
        let transaction =
            self.connection.unchecked_transaction().map_err(|cause| self.map_write_error(cause))?;
        let value = write(self)?;
        transaction.commit().map_err(|cause| self.map_write_error(cause))?;
        self.update_size();
        Ok(value)
    }

    /// Like [`Store::run_transaction`], but on a full disk it releases the reserved space and tries again.
    pub(super) fn run_transaction_with_reserve(
        &mut self,
        write: impl Fn(&Store) -> Result<()>,
    ) -> Result<()> {
        let result = self.run_transaction(&write);
        if result.is_ok() || !self.is_disk_full.get() {
            return result;
        }
        tracing::warn!("the disk is full; releasing the store's reserved space");
        self.reserve.release();
        self.run_transaction(write)
    }

    fn map_write_error(&self, cause: rusqlite::Error) -> Error {
        // SQLite reports an exceeded disk quota only as a failed write.
        let is_write_failure = cause.sqlite_extended_error_code() == Some(rusqlite::ffi::SQLITE_IOERR_WRITE);
        let is_full = cause.sqlite_error_code() == Some(ErrorCode::DiskFull);
        self.is_disk_full.set(is_full || is_write_failure);
        let cause = if is_full { "the disk is full".into() } else { cause.to_string() };
        Error::internal(format!("cannot write to the store {}: {cause}", self.path.display()))
    }

    /// Earlier versions of a record, which may hold a secret, stay in the write-ahead log until this.
    pub(super) fn truncate_wal(&mut self) {
        let _ = self.connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
        self.reserve.replenish(self.size_bytes);
    }

    fn execute_sql(&self, sql: &str, values: impl Params) -> Result<()> {
        let result = self.connection.prepare_cached(sql).and_then(|mut statement| statement.execute(values));
        result.map(drop).map_err(|cause| self.map_write_error(cause))
    }

    fn query_rows<T>(
        &self,
        sql: &str,
        values: impl Params,
        read_row: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let statement = self.connection.prepare_cached(sql);
        statement
            .and_then(|mut statement| statement.query_map(values, read_row)?.collect())
            .or_internal("read the store")
    }

    fn query_strings(&self, sql: &str, values: impl Params) -> Result<Vec<String>> {
        self.query_rows(sql, values, |row| row.get(0))
    }

    pub(super) fn read_catalog(&self) -> Result<Catalog> {
        let mut catalog = Catalog::default();
        for record in self.query_strings("SELECT record FROM apps", [])? {
            catalog.insert_app(Arc::new(parse_record(&record)?));
        }
        let read_user = |row: &Row| Ok((row.get(0)?, row.get::<_, String>(1)?));
        for (name, rights) in self.query_rows("SELECT name, rights FROM users", [], read_user)? {
            catalog.user_rights.insert(name, parse_record(&rights)?);
        }
        catalog.accounts.extend(self.query_rows("SELECT id FROM accounts", [], |row| row.get::<_, u32>(0))?);
        Ok(catalog)
    }

    pub(super) fn put_app(&self, app: &App, package_cards: &[Card]) -> Result<()> {
        let values = params![app.name(), serialize_app(app)?, json!(package_cards).to_string()];
        self.execute_sql("INSERT OR REPLACE INTO apps VALUES (?, ?, ?)", values)
    }

    pub(super) fn update_app(&self, app: &App) -> Result<()> {
        self.execute_sql(
            "UPDATE apps SET record = ? WHERE name = ?",
            params![serialize_app(app)?, app.name()],
        )
    }

    pub(super) fn remove_app(&self, bundle: &str) -> Result<()> {
        self.execute_sql("DELETE FROM apps WHERE name = ?", [bundle])?;
        self.execute_sql("DELETE FROM cards WHERE bundle = ?", [bundle])
    }

    pub(super) fn get_package_cards(&self, bundle: &str) -> Result<Vec<Card>> {
        let json = self.query_strings("SELECT package_cards FROM apps WHERE name = ?", [bundle])?.pop();
        json.map_or(Ok(Vec::new()), |json| parse_record(&json))
    }

    pub(super) fn add_account(&self, account: u32) -> Result<()> {
        self.execute_sql("INSERT INTO accounts VALUES (?)", [account])
    }

    pub(super) fn put_user_rights(&self, name: &str, rights: &Rights) -> Result<()> {
        self.execute_sql(
            "INSERT OR REPLACE INTO users VALUES (?, ?)",
            params![name, json!(rights).to_string()],
        )
    }

    /// The cards of `bundle`, or of every bundle, as a JSON array in the order of registration.
    pub fn list_cards_json(&self, account: u32, bundle: Option<&str>) -> Result<String> {
        let cards = match bundle {
            None => self.query_strings("SELECT card FROM cards WHERE +account = ? ORDER BY rowid", [account]),
            Some(bundle) => self.query_strings(
                "SELECT card FROM cards WHERE account = ? AND bundle = ? ORDER BY rowid",
                params![account, bundle],
            ),
        };
        Ok(format!("[{}]", cards?.join(",")))
    }

    pub fn find_card_json(&self, account: u32, bundle: &str, agent_id: &str) -> Result<Option<String>> {
        let sql = "SELECT card FROM cards WHERE account = ? AND bundle = ? AND agent_id = ?";
        Ok(self.query_strings(sql, params![account, bundle, agent_id])?.pop())
    }

    pub fn find_card(&self, account: u32, bundle: &str, agent_id: &str) -> Result<Option<Card>> {
        self.find_card_json(account, bundle, agent_id)?.map(|json| parse_record(&json)).transpose()
    }

    /// By agent id.
    pub fn get_bundle_cards(&self, account: u32, bundle: &str) -> Result<BTreeMap<String, StoredCard>> {
        let sql = "SELECT agent_id, card, from_api FROM cards WHERE account = ? AND bundle = ?";
        let read_row = |row: &Row| Ok((row.get(0)?, row.get::<_, String>(1)?, row.get(2)?));
        self.query_rows(sql, params![account, bundle], read_row)?
            .into_iter()
            .map(|(agent_id, json, from_api)| {
                Ok((agent_id, StoredCard { card: parse_record(&json)?, from_api }))
            })
            .collect()
    }

    pub fn count_cards(&self, account: u32, bundle: &str) -> Result<usize> {
        let sql = "SELECT count(*) FROM cards WHERE account = ? AND bundle = ?";
        let count = self.query_rows(sql, params![account, bundle], |row| row.get::<_, u32>(0))?.pop();
        Ok(count.unwrap_or(0) as usize)
    }

    pub(super) fn put_card(&self, account: u32, card: &Card, from_api: bool) -> Result<()> {
        self.execute_sql(
            "INSERT INTO cards VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE SET from_api = ?4, card = ?5",
            params![account, card.bundle_name(), card.agent_id(), from_api, card.as_value().to_string()],
        )
    }

    pub(super) fn remove_card(&self, account: u32, bundle: &str, agent_id: &str) -> Result<()> {
        let sql = "DELETE FROM cards WHERE account = ? AND bundle = ? AND agent_id = ?";
        self.execute_sql(sql, params![account, bundle, agent_id])
    }

    pub fn list_approvals(&self, account: u32) -> Result<Vec<Approval>> {
        let records = self.query_strings("SELECT record FROM approvals WHERE account = ?", [account])?;
        records.iter().map(|record| parse_record(record)).collect()
    }

    pub(super) fn set_approval(&self, account: u32, approval: &Approval, is_held: bool) -> Result<()> {
        let sql = match is_held {
            true => "INSERT OR IGNORE INTO approvals VALUES (?, ?)",
            false => "DELETE FROM approvals WHERE account = ? AND record = ?",
        };
        self.execute_sql(sql, params![account, json!(approval).to_string()])
    }

    pub(super) fn list_pending_removals(&self) -> Result<Vec<String>> {
        self.query_strings("SELECT path FROM removals", [])
    }

    pub(super) fn add_pending_removal(&self, relative_path: &Path) -> Result<()> {
        self.execute_sql("INSERT OR IGNORE INTO removals VALUES (?)", [relative_path.to_string_lossy()])
    }

    pub(super) fn clear_pending_removals(&self) -> Result<()> {
        self.execute_sql("DELETE FROM removals", [])
    }
}

fn serialize_app(app: &App) -> Result<String> {
    serde_json::to_string(app).map_err(|cause| Error::invalid(cause.to_string()))
}

fn parse_record<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).or_internal("read a record of the store")
}
