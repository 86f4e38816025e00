//! The store's format, and the migrations that lead to it.

use std::path::Path;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};

/// "akit"
const APPLICATION_ID: i32 = 0x616b_6974;

/// Entry `N` converts format `N` to format `N + 1`, where format 0 is an empty database. Append only: a store
/// that a release has written must still pass through each later entry.
pub const MIGRATIONS: &[&str] = &[
    "
    CREATE TABLE apps (name TEXT PRIMARY KEY, record TEXT NOT NULL, package_cards TEXT NOT NULL) STRICT;
    CREATE TABLE accounts (id INTEGER PRIMARY KEY) STRICT;
    CREATE TABLE cards (
        account INTEGER NOT NULL, bundle TEXT NOT NULL, agent_id TEXT NOT NULL,
        from_api INTEGER NOT NULL, card TEXT NOT NULL,
        UNIQUE (account, bundle, agent_id)
    ) STRICT;
    CREATE TABLE users (name TEXT PRIMARY KEY, rights TEXT NOT NULL) STRICT;
    -- Directories, relative to the state directory, that a committed change has yet to remove.
    CREATE TABLE removals (path TEXT PRIMARY KEY) STRICT;
    INSERT INTO accounts VALUES (0);
",
    "
    CREATE TABLE approvals (account INTEGER NOT NULL, record TEXT NOT NULL, UNIQUE (account, record)) STRICT;
",
];

/// Applies the outstanding `migrations` in one transaction, so a failure or a crash leaves the old format.
pub fn migrate_schema(connection: &Connection, migrations: &[&str]) -> rusqlite::Result<()> {
    let format = read_pragma(connection, "user_version")? as usize;
    let Some(outstanding @ [_, ..]) = migrations.get(format..) else { return Ok(()) };
    let transaction = connection.unchecked_transaction()?;
    outstanding.iter().try_for_each(|sql| transaction.execute_batch(sql))?;
    transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    transaction.pragma_update(None, "user_version", migrations.len() as i32)?;
    transaction.commit()
}

/// Returns why a readable database cannot be used, if so. It does not modify the file.
pub fn find_incompatibility(path: &Path) -> rusqlite::Result<Option<String>> {
    // A read-only connection could not recover from a crash.
    let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    // This avoids the `-shm` file, which cannot be created on a full disk.
    connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;
    let latest = MIGRATIONS.len() as i32;
    Ok(match (read_pragma(&connection, "application_id")?, read_pragma(&connection, "user_version")?) {
        // A broker was killed before it had written the schema.
        (0, 0) if read_pragma(&connection, "schema_version")? == 0 => None,
        (APPLICATION_ID, format) if (1..=latest).contains(&format) => {
            let result: String = connection.pragma_query_value(None, "quick_check", |row| row.get(0))?;
            (result != "ok").then(|| format!("is damaged ({})", result.replace('\n', " ")))
        }
        (APPLICATION_ID, format) => {
            Some(format!("has format {format}, from a newer release; this one reads format {latest}"))
        }
        _ => Some("is another program's database".into()),
    })
}

fn read_pragma(connection: &Connection, name: &str) -> rusqlite::Result<i32> {
    connection.pragma_query_value(None, name, |row| row.get(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    const ADD_COLUMN: &str = "ALTER TABLE accounts ADD COLUMN name TEXT DEFAULT 'migrated'";

    fn create_current_store() -> Connection {
        let connection = Connection::open_in_memory().unwrap();
        migrate_schema(&connection, MIGRATIONS).unwrap();
        connection
    }

    fn read_account_name(connection: &Connection) -> rusqlite::Result<String> {
        connection.query_row("SELECT name FROM accounts WHERE id = 0", [], |row| row.get(0))
    }

    #[test]
    fn applies_only_the_outstanding_migrations_and_keeps_the_rows() {
        let (connection, migrations) = (create_current_store(), [MIGRATIONS, &[ADD_COLUMN]].concat());
        for _ in 0..2 {
            migrate_schema(&connection, &migrations).unwrap();
            assert_eq!(read_pragma(&connection, "user_version").unwrap() as usize, migrations.len());
            assert_eq!(read_account_name(&connection).unwrap(), "migrated");
        }
    }

    #[test]
    fn rolls_back_every_migration_if_one_fails() {
        let connection = create_current_store();
        migrate_schema(&connection, &[MIGRATIONS, &[ADD_COLUMN, "DROP TABLE missing"]].concat()).unwrap_err();
        assert_eq!(read_pragma(&connection, "user_version").unwrap() as usize, MIGRATIONS.len());
        assert!(read_account_name(&connection).unwrap_err().to_string().contains("no such column"));
    }
}
