//! SQLite, for `@ohos.data.relationalStore`.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use rquickjs::convert::{Coerced, List};
use rquickjs::function::Func;
use rquickjs::{Array, Ctx, IntoJs, Object, Result, TypedArray, Value};
use rusqlite::backup::{Backup, StepResult};
use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::types::{Value as SqlValue, ValueRef};
use rusqlite::{Batch, Column, Connection, ErrorCode, OpenFlags, Statement, ffi};

use crate::deadline::poll_deadline;
use crate::values::{Bytes, as_slice, to_well_formed};

/// How long a write waits for another connection's transaction.
const BUSY_TIMEOUT: Duration = Duration::from_secs(2);
const STEPS_PER_DEADLINE_POLL: i32 = 10_000;
/// SQLite does not use the engine's allocator, so it has its own limit, which SQL can lower but not raise.
/// Foreign keys are off on a device, and the bundled SQLite enables them by default.
const SETTINGS: &str =
    "PRAGMA hard_heap_limit = 268435456; PRAGMA synchronous = FULL; PRAGMA foreign_keys = OFF;";
const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;
const ALREADY_CLOSED: u32 = 14_800_014;

/// Returns the `Database` of `kits/system.ts`, or a failure. `path` may be a `file:` URI.
pub fn open_database<'js>(ctx: Ctx<'js>, path: String, is_read_only: bool) -> Result<Value<'js>> {
    let slot = match open_connection(&path, is_read_only) {
        Ok(connection) => Rc::new(RefCell::new(Some(connection))),
        Err(error) => return to_failure(&ctx, &error),
    };
    let run_sql = {
        let slot = slot.clone();
        move |ctx: Ctx<'js>, sql: rquickjs::String<'js>, arguments: Vec<Value<'js>>, may_block: bool| {
            let arguments = arguments.iter().map(to_sql).collect::<Result<Vec<_>>>()?;
            let Some(connection) = &*slot.borrow() else {
                return List((ALREADY_CLOSED, "the store is closed")).into_js(&ctx);
            };
            let _ = connection.busy_timeout(if may_block { BUSY_TIMEOUT } else { Duration::ZERO });
            run_statement(&ctx, connection, &to_well_formed(&sql)?, &arguments)?
                .or_else(|error| to_failure(&ctx, &error))
        }
    };
    let is_query = {
        let slot = slot.clone();
        move |sql: rquickjs::String<'js>| -> Result<bool> {
            let sql = to_well_formed(&sql)?;
            Ok(slot.borrow().as_ref().is_some_and(|connection| is_query(connection, &sql)))
        }
    };
    let is_in_transaction = {
        let slot = slot.clone();
        move || slot.borrow().as_ref().is_some_and(|connection| !connection.is_autocommit())
    };
    let restore = {
        let slot = slot.clone();
        move |ctx: Ctx<'js>, path: String| match &mut *slot.borrow_mut() {
            Some(connection) => restore_database(connection, &path)
                .map_or_else(|error| to_failure(&ctx, &error), |()| Ok(Value::new_null(ctx.clone()))),
            None => List((ALREADY_CLOSED, "the store is closed")).into_js(&ctx),
        }
    };
    let database = Object::new(ctx.clone())?;
    database.set("runSql", Func::from(run_sql))?;
    database.set("isQuery", Func::from(is_query))?;
    database.set("isInTransaction", Func::from(is_in_transaction))?;
    database.set("restore", Func::from(restore))?;
    database.set("close", Func::from(move || drop(slot.take())))?;
    Ok(database.into_value())
}

/// `BEGIN` and the other transaction statements count as read-only, but have no columns.
fn is_query(connection: &Connection, sql: &str) -> bool {
    connection.prepare_cached(sql).is_ok_and(|statement| statement.readonly() && statement.column_count() > 0)
}

/// Replaces the content in one transaction, so other connections see the old database or the new one.
fn restore_database(connection: &mut Connection, backup_path: &str) -> rusqlite::Result<()> {
    let source = Connection::open_with_flags(backup_path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    let create_error = |code, detail| rusqlite::Error::SqliteFailure(ffi::Error::new(code), detail);
    // The copy does not parse the pages, so it would replace a sound database with a corrupt one.
    let report: String = source.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    if report != "ok" {
        return Err(create_error(ffi::SQLITE_CORRUPT, Some(report)));
    }
    match Backup::new(&source, connection)?.step(-1)? {
        StepResult::Done => Ok(()),
        _ => Err(create_error(ffi::SQLITE_BUSY, None)),
    }
}

fn open_connection(path: &str, is_read_only: bool) -> rusqlite::Result<Connection> {
    let access = if is_read_only {
        OpenFlags::SQLITE_OPEN_READ_ONLY
    } else {
        OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE
    };
    let mut connection = Connection::open_with_flags(path, access | OpenFlags::SQLITE_OPEN_URI)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    // A call's timeout must interrupt an infinite query as it interrupts an infinite loop.
    connection.progress_handler(STEPS_PER_DEADLINE_POLL, Some(poll_deadline))?;
    connection.execute_batch(SETTINGS)?;
    if !is_read_only {
        connection.execute_batch("PRAGMA journal_mode = WAL")?;
    }
    Ok(connection)
}

/// The outer error is the engine's, and the inner one SQLite's.
fn run_statement<'js>(
    ctx: &Ctx<'js>,
    connection: &Connection,
    sql: &str,
    arguments: &[SqlValue],
) -> Result<rusqlite::Result<Value<'js>>> {
    let (result, js_rows) = (Object::new(ctx.clone())?, Array::new(ctx.clone())?);
    let mut conversion = Ok(());
    let mut read_rows = |statement: &mut Statement| {
        let mut rows = statement.query(rusqlite::params_from_iter(arguments))?;
        while let Some(row) = rows.next()?.filter(|_| conversion.is_ok()) {
            let cells =
                (0..row.as_ref().column_count()).map(|column| from_sql(ctx, row.get_ref_unwrap(column)));
            conversion =
                cells.collect::<Result<Vec<_>>>().and_then(|cells| js_rows.set(js_rows.len(), cells));
        }
        drop(rows);
        // A cached statement notices a schema change only when it runs.
        let describe_column =
            |column: Column| (column.name().to_owned(), column.decl_type().map(str::to_uppercase));
        Ok(statement.columns().map(describe_column).collect::<(Vec<_>, Vec<_>)>())
    };
    let cached = connection.prepare_cached(sql);
    result.set("hasTrailingStatements", cached.is_err())?;
    let columns = match cached {
        Ok(mut statement) => read_rows(&mut statement),
        // The error may be in a trailing statement, which a device ignores.
        Err(error) => {
            Batch::new(connection, sql).next().and_then(|first| read_rows(&mut first.ok_or(error)?))
        }
    };
    let (columns, types) = match columns {
        Ok(columns) => columns,
        Err(error) => return Ok(Err(error)),
    };
    conversion?;
    result.set("columns", columns)?;
    result.set("types", types)?;
    result.set("rows", js_rows)?;
    result.set("changes", connection.changes() as f64)?;
    result.set("lastRowId", connection.last_insert_rowid() as f64)?;
    Ok(Ok(result.into_value()))
}

fn to_sql(value: &Value) -> Result<SqlValue> {
    Ok(match (value.as_number(), value.as_bool(), value.as_string()) {
        (Some(number), ..) if number.fract() == 0.0 && number.abs() <= MAX_SAFE_INTEGER as f64 => {
            SqlValue::Integer(number as i64)
        }
        (Some(number), ..) => SqlValue::Real(number),
        (_, Some(flag), _) => SqlValue::Integer(flag.into()),
        (.., Some(text)) => SqlValue::Text(to_well_formed(text)?),
        _ if value.is_null() || value.is_undefined() => SqlValue::Null,
        _ if value.is_big_int() => {
            let digits = value.get::<Coerced<String>>()?.0;
            // As text, a numeric column would round it.
            digits.parse().map_or(SqlValue::Blob(digits.into()), SqlValue::Integer)
        }
        _ => SqlValue::Blob(as_slice(&Bytes::from_value(value.clone())?).to_vec()),
    })
}

fn from_sql<'js>(ctx: &Ctx<'js>, cell: ValueRef) -> Result<Value<'js>> {
    match cell {
        ValueRef::Null => Ok(Value::new_null(ctx.clone())),
        ValueRef::Integer(number) if number.unsigned_abs() > MAX_SAFE_INTEGER => {
            Value::new_big_int(ctx.clone(), number)
        }
        ValueRef::Integer(number) => Ok(Value::new_number(ctx.clone(), number as f64)),
        ValueRef::Real(number) => Ok(Value::new_number(ctx.clone(), number)),
        ValueRef::Text(text) => String::from_utf8_lossy(text).into_js(ctx),
        ValueRef::Blob(bytes) => TypedArray::new_copy(ctx.clone(), bytes)?.into_js(ctx),
    }
}

fn to_failure<'js>(ctx: &Ctx<'js>, error: &rusqlite::Error) -> Result<Value<'js>> {
    let code: u32 = match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => 14_800_011,
        Some(ErrorCode::OperationAborted | ErrorCode::OperationInterrupted) => 14_800_022,
        Some(ErrorCode::PermissionDenied) => 14_800_023,
        Some(ErrorCode::DatabaseBusy) => 14_800_024,
        Some(ErrorCode::DatabaseLocked) => 14_800_025,
        Some(ErrorCode::OutOfMemory) => 14_800_026,
        Some(ErrorCode::ReadOnly) => 14_800_027,
        Some(ErrorCode::SystemIoFailure) => 14_800_028,
        Some(ErrorCode::DiskFull) => 14_800_029,
        Some(ErrorCode::CannotOpen) => 14_800_030,
        Some(ErrorCode::TooBig) => 14_800_031,
        Some(ErrorCode::ConstraintViolation) => 14_800_032,
        Some(ErrorCode::TypeMismatch) => 14_800_033,
        Some(ErrorCode::ApiMisuse) => 14_800_034,
        _ => 14_800_021,
    };
    List((code, format!("SQLite: {error}"))).into_js(ctx)
}
