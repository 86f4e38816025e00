//! `ohos-arkTSScript`: the command that a SKILL.md tells an assistant to run.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use abilitykit::client::{Client, ClientOptions};
use abilitykit::model::skill::{ExecuteResult, SCRIPT_TOOL, SkillCall, SkillName};
use abilitykit::model::{Error, OrInternal, Result};
use abilitykit_cli::{exit, validate};
use clap::Parser;

/// Calls a function of an app's Skill, and prints its result as one line of JSON.
#[derive(Parser)]
#[command(name = SCRIPT_TOOL, version, rename_all = "camelCase", after_help = "\
Example:
  ohos-arkTSScript --skillName weather --functionName getForecast --args '{\"arg1\":\"Oslo\",\"arg2\":\"3\"}'

The exit status is 0 only if the skill's code is 0. Otherwise it is that code's low byte, or 1.")]
struct Arguments {
    #[arg(long)]
    skill_name: String,
    #[arg(long)]
    function_name: String,
    /// Relative to the skill's directory; without it, each of srcEntries is tried
    #[arg(long)]
    script_path: Option<String>,
    /// JSON: {"arg1":…,"arg2":…} or an array. The script gets each value as a string, and any other text as one argument
    #[arg(long, allow_hyphen_values = true)]
    args: Option<String>,
    /// Needed only when two apps have a skill of this name
    #[arg(long)]
    bundle_name: Option<String>,
    #[arg(long)]
    module_name: Option<String>,
    /// In seconds [default: 180]
    #[arg(long)]
    timeout: Option<i64>,
    /// Print the whole ExecuteResult: code, result, uris and flags
    #[arg(long)]
    json: bool,
    /// Copy the files that the skill shares into this directory
    #[arg(long, value_name = "DIR")]
    save_files: Option<PathBuf>,
    /// Print the script's log on stderr
    #[arg(long)]
    verbose: bool,
    /// Fail unless the arguments and the result match the schemas in SKILL.md
    #[arg(long)]
    strict: bool,
}

const SINGLE_DASH_FLAGS: &[&str] =
    &["-skillName", "-functionName", "-scriptPath", "-args", "-bundleName", "-moduleName"];

fn main() -> ExitCode {
    // OpenHarmony also accepts these flags with a single dash.
    let normalize_flag = |word: std::ffi::OsString| match word.to_str() {
        Some(flag) if SINGLE_DASH_FLAGS.contains(&flag) => format!("-{flag}").into(),
        _ => word,
    };
    let arguments = Arguments::parse_from(std::env::args_os().map(normalize_flag));
    let as_json = arguments.json;
    execute_skill(arguments).unwrap_or_else(|error| exit::report_error(SCRIPT_TOOL, &error, as_json))
}

fn execute_skill(arguments: Arguments) -> Result<ExitCode> {
    let Arguments {
        skill_name,
        function_name,
        script_path,
        args,
        bundle_name,
        module_name,
        timeout,
        json,
        save_files,
        verbose,
        strict,
    } = arguments;
    let client = Client::open(ClientOptions { poll: true, ..ClientOptions::default() })?;
    let skill = SkillName { skill_name, bundle_name, module_name };
    let documented = strict.then(|| {
        let doc = client.wait(|reply| client.describe_skill(skill.clone(), reply))?;
        let function = doc.functions.into_iter().find(|function| function.name == function_name);
        function.ok_or_else(|| Error::invalid(format!("SKILL.md does not document {function_name}")))
    });
    let (args_schema, result_schema) = documented
        .transpose()?
        .map(|function| (function.args_schema, function.result_schema))
        .unwrap_or_default();
    if let Some(violation) =
        args_schema.and_then(|schema| validate::find_strict_args_violation(&schema, args.as_deref()))
    {
        return Err(Error::invalid(format!("--args does not match its schema: {violation}")));
    }

    save_files
        .as_ref()
        .map(std::fs::create_dir_all)
        .transpose()
        .or_internal("create the directory for --saveFiles")?;
    let call = SkillCall { skill, function_name, script_path, args, timeout, verbose };
    let mut outcome: ExecuteResult = client.wait(|reply| client.execute_skill(call, reply))?;
    eprint!("{}", outcome.log.take().unwrap_or_default());
    let result = outcome.result.as_ref().map(|result| result.get());
    let line = if json {
        Some(serde_json::to_string(&outcome).or_internal("write the result")?)
    } else {
        result.map(Into::into)
    };
    line.map(|line| writeln!(std::io::stdout(), "{line}")).transpose().or_internal("write the result")?;
    if result.is_none() && outcome.code != 0 {
        eprintln!("skill execute failed, code={}", outcome.code);
    }

    if let Some(directory) = save_files {
        let saved: Vec<_> =
            outcome.uris.iter().flatten().map(|uri| save_shared_file(&client, uri, &directory)).collect();
        saved.into_iter().collect::<Result<()>>()?;
    }

    let parse_result = || result.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    match result_schema.and_then(|schema| validate::find_schema_violation(&schema, &parse_result())) {
        Some(violation) => Err(Error::internal(format!("the result does not match its schema: {violation}"))),
        None => Ok(ExitCode::from((outcome.code as u8).max((outcome.code != 0).into()))),
    }
}

/// A shared URI expires when its caller exits, so a later command could not open it.
fn save_shared_file(client: &Client, uri: &str, directory: &Path) -> Result<()> {
    let mut shared = File::from(client.wait(|reply| client.open_uri(uri.into(), reply))?);
    let path = percent_encoding::percent_decode_str(uri).decode_utf8_lossy();
    let name = Path::new(&*path).file_name().unwrap_or_default().to_string_lossy();
    let mut copy = directory.join(&*name);
    if copy.symlink_metadata().is_ok() {
        let mut numbered = (2..).map(|number| directory.join(format!("{number}-{name}")));
        copy = numbered.find(|path| path.symlink_metadata().is_err()).unwrap_or(copy);
        eprintln!("{SCRIPT_TOOL}: {uri:?} is saved as {copy:?}");
    }
    let written = File::create_new(&copy).and_then(|mut file| std::io::copy(&mut shared, &mut file));
    written.map(drop).or_internal(format_args!("write {}", copy.display()))
}
