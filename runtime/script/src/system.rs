//! The native functions that the kits call. `kits/system.ts` declares their types.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use abilitykit::client::{self, bridge};
use abilitykit::model::Error;
use abilitykit::wire::channel::MessageKind;
use abilitykit::wire::protocol::HostStatus;
use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use rquickjs::convert::List;
use rquickjs::function::Func;
use rquickjs::{Ctx, IntoJs, Object, Result, TypedArray, Value};

use crate::engine::Engine;
use crate::sources::ImportTarget;
use crate::values::{Bytes, as_slice, to_well_formed};
use crate::{
    collation, crypto, database, deadline, file_watch, files, http, loader, packages, process, reference,
    text, urls,
};

pub fn create_system<'js>(ctx: &Ctx<'js>, engine: &'static Engine) -> Result<Object<'js>> {
    let sink: bridge::Sink = Arc::new(|token, event, number, text| {
        let Some(engine) = Engine::get_current() else { return };
        engine.run_turn(|ctx| engine.call_hook(ctx, "onEvent", (token, event as u32, number as f64, text)));
    });
    let call = move |ctx: Ctx<'js>, operation: rquickjs::String<'js>, token: u32| -> Result<Value<'js>> {
        match bridge::call(&engine.client, &sink, token, &to_well_formed(&operation)?) {
            Ok(json) => json.into_js(&ctx),
            Err(error) => to_failure(error).into_js(&ctx),
        }
    };
    let send = |proxy: f64, is_auth: bool, text: rquickjs::String<'js>| -> Result<_> {
        let kind = if is_auth { MessageKind::Auth } else { MessageKind::Data };
        Ok(client::send(proxy as u64, kind, &to_well_formed(&text)?).err().map(to_failure))
    };
    let format_source_location = |file: String, line: u32, column: u32| {
        let (line, column) = engine.sources.map_to_source(Path::new(&file), line, column);
        format!("{}:{line}:{column}", engine.sources.to_relative(Path::new(&file)).display())
    };
    let resolve_import = |importer: String, specifier: String| match engine
        .sources
        .resolve_import(importer.as_ref(), &specifier)
    {
        ImportTarget::File(file) => Some(file.to_string_lossy().into_owned()),
        _ => None,
    };
    let set_timer =
        |id, delay_ms: Option<f64>| engine.timers.borrow_mut().set_timer(id, delay_ms.map(to_instant));
    let report_draining =
        |timeout_ms: f64| engine.client.report_status(HostStatus::Draining { timeout_ms: timeout_ms as _ });
    let start_http_request = |id, request: String, body: Option<Bytes>| {
        http::start_request(engine, id, request, body.map(|bytes| as_slice(&bytes).to_vec()))
    };

    let system = Object::new(ctx.clone())?;
    system.set("call", Func::from(call))?;
    system.set("send", Func::from(send))?;
    system.set("createUuid", Func::from(client::a2a::create_uuid))?;
    system.set("formatSourceLocation", Func::from(format_source_location))?;
    system.set("resolveImport", Func::from(resolve_import))?;
    system.set("setTimer", Func::from(set_timer))?;
    system.set("setDeadline", Func::from(|delay_ms| deadline::set_deadline(Some(to_instant(delay_ms)))))?;
    system.set("enableHeartbeat", Func::from(|| deadline::enable_heartbeat(engine.client.clone())))?;
    system.set("reportDraining", Func::from(report_draining))?;
    system.set("exit", Func::from(|status: i32| -> () { std::process::exit(status) }))?;
    system.set("isAppCalling", Func::from(is_app_calling))?;
    system.set("printLine", Func::from(print_line))?;
    system.set("encodeUtf8", Func::from(text::encode_utf8))?;
    system.set("decodeText", Func::from(text::decode_text))?;
    system.set("encodeText", Func::from(text::encode_text))?;
    system.set("isProxy", Func::from(|value: Value| value.is_proxy()))?;
    system.set("describeErrno", Func::from(|errno| std::io::Error::from_raw_os_error(errno).to_string()))?;
    system.set("toBase64", Func::from(|bytes: Bytes| STANDARD.encode(as_slice(&bytes))))?;
    system.set("fromBase64", Func::from(from_base64))?;
    system.set("generateRandomBytes", Func::from(generate_random_bytes))?;
    system.set("loadLazyModule", Func::from(loader::load_lazy_module))?;
    system.set("listDependencyDirectories", Func::from(packages::list_dependency_directories))?;
    system.set(
        "findConstants",
        Func::from(|module: String, name: String| reference::find_constants(&module, &name)),
    )?;
    system.set(
        "isConstant",
        Func::from(|module: String, name: String| reference::is_constant(&module, &name)),
    )?;
    system.set("getProcessInfo", Func::from(process::get_process_info))?;
    system.set("getVariable", Func::from(process::get_variable))?;
    system.set("createCrypto", Func::from(crypto::create_crypto))?;
    system.set("createCollator", Func::from(collation::create_comparator))?;
    system.set("parseUrl", Func::from(urls::parse_url))?;
    system.set("setUrlComponent", Func::from(urls::set_component))?;
    system.set("waitForFileEvents", Func::from(|id, fd| file_watch::wait_for_events(engine, id, fd)))?;
    system.set("openDatabase", Func::from(database::open_database))?;
    system.set("runFileOperation", Func::from(files::run_operation))?;
    system.set("startHttpRequest", Func::from(start_http_request))?;
    Ok(system)
}

fn to_failure(error: Error) -> List<(i32, String)> {
    List((error.code as i32, error.detail))
}

fn is_app_calling(ctx: Ctx) -> bool {
    // A native frame has no file name, and fewer than eight of them are ever adjacent.
    let file = (0..8).filter_map(|level| ctx.script_or_module_name(level)).nth(1);
    file.is_some_and(|name| name.to_string().is_ok_and(|name| name.starts_with('/')))
}

fn to_instant(delay_ms: f64) -> Instant {
    Instant::now() + Duration::try_from_secs_f64(delay_ms.min(i32::MAX.into()) / 1000.0).unwrap_or_default()
}

fn print_line(is_error: bool, line: rquickjs::String) -> Result<()> {
    let line = to_well_formed(&line)? + "\n";
    // A closed output stream must not fail the script.
    let _ = if is_error {
        std::io::stderr().write_all(line.as_bytes())
    } else {
        std::io::stdout().write_all(line.as_bytes())
    };
    Ok(())
}

fn from_base64<'js>(ctx: Ctx<'js>, text: String) -> Result<Option<Bytes<'js>>> {
    let bytes = STANDARD_NO_PAD.decode(text.trim_end_matches('='));
    bytes.ok().map(|bytes| TypedArray::new_copy(ctx, bytes)).transpose()
}

fn generate_random_bytes<'js>(ctx: Ctx<'js>) -> Result<Bytes<'js>> {
    let mut bytes = [0; 16];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())
        .map_err(std::io::Error::from)?;
    TypedArray::new_copy(ctx, bytes)
}
