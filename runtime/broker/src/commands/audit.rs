//! `audit.jsonl`: who ran what under which policy, and the outcome. It holds no variable's value and no stdin.

use std::borrow::Cow;
use std::path::PathBuf;
use std::rc::Rc;

use abilitykit::model::command::{Outcome, Program};
use abilitykit::model::policy::Level;
use abilitykit::model::{ApiFamily, Error, Result};
use abilitykit::wire::protocol::Exec;
use serde::Serialize;
use serde_json::value::RawValue;

use crate::identity::{Caller, Role};
use crate::log_file::LogFile;
use crate::planner::CachedSandboxSpec;

/// Longer text is truncated, so that one call cannot rotate the others out of the log.
const MAX_TEXT_BYTES: usize = 8 << 10;

pub struct AuditLog {
    file: LogFile,
    buffer: Vec<u8>,
    /// Why the last lines were lost, for `doctor`.
    pub write_error: Option<String>,
}

impl AuditLog {
    pub fn new(path: PathBuf) -> AuditLog {
        AuditLog { file: LogFile::new(path), buffer: Vec::new(), write_error: None }
    }

    pub fn record_start(&mut self, caller: &Caller, exec: &Exec, result: &Result<Rc<CachedSandboxSpec>>) {
        let (Exec { id, program, options, .. }, names) = (exec, exec.options.env.keys().map(String::as_str));
        let start = StartDetails {
            uid: caller.uid,
            pid: caller.pid,
            bundle: caller.principal().bundle(),
            confined_caller: matches!(caller.role, Role::Command(_)),
            work_dir: truncate_text(&options.work_dir),
            policy: truncate_text(&options.policy),
            env: truncate_text(names.collect::<Vec<_>>().join(" ")),
            program: match program {
                Program::Shell(cmd) => AuditedProgram::Shell {
                    cmd: truncate_text(cmd),
                    shell: options.shell.as_ref().map(truncate_text),
                    wrapper: options.wrapper.as_ref().map(truncate_text),
                },
                Program::Argv(argv) => {
                    AuditedProgram::Argv { argv: truncate_text(serde_json::json!(argv).to_string()) }
                }
                Program::Tool(call) => AuditedProgram::Tool {
                    tool: truncate_text(
                        format!("{} {}", call.tool_name, call.sub_command).trim_end().to_owned(),
                    ),
                    args: truncate_text(serde_json::json!(call.args).to_string()),
                    challenge: truncate_text(&call.challenge),
                },
            },
            sandbox: result.as_ref().ok().map(|cached| cached.spec.level),
            confinement: result.as_ref().ok().map(|cached| &*cached.summary),
        };
        self.append_record(
            if result.is_ok() { "start" } else { "refusal" },
            id,
            start,
            result.as_ref().err(),
        );
    }

    pub fn record_approval(&mut self, session: &str, target: &str, is_allowed: bool) {
        let details = serde_json::json!({ "target": truncate_text(target), "allowed": is_allowed });
        self.append_record("approval", session, details, None);
    }

    pub fn record_end(&mut self, session: &str, outcome: &Result<Outcome>) {
        self.append_record("end", session, outcome.as_ref().ok(), outcome.as_ref().err());
    }

    fn append_record(&mut self, event: &str, session: &str, details: impl Serialize, error: Option<&Error>) {
        let record = Record {
            time: format!("{:.3}", jiff::Timestamp::now()),
            event,
            session: truncate_text(session),
            details,
            error: error.map(|error| ErrorDetails {
                code: error.clone().map_to_api(ApiFamily::Cli).code as i32,
                detail: truncate_text(&error.detail),
            }),
        };
        let _ = serde_json::to_writer(&mut self.buffer, &record);
        self.buffer.push(b'\n');
    }

    pub fn flush(&mut self) {
        if !self.buffer.is_empty() {
            self.write_error = self
                .file
                .append(&self.buffer)
                .err()
                .map(|cause| format!("cannot write the audit log: {cause}"));
            self.buffer.clear();
        }
    }
}

#[derive(Serialize)]
struct Record<'a, T> {
    time: String,
    event: &'a str,
    session: Text<'a>,
    #[serde(flatten)]
    details: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<ErrorDetails<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct StartDetails<'a> {
    uid: u32,
    pid: u32,
    bundle: Option<&'a str>,
    confined_caller: bool,
    work_dir: Text<'a>,
    policy: Text<'a>,
    env: Text<'a>,
    #[serde(flatten)]
    program: AuditedProgram<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sandbox: Option<Level>,
    #[serde(skip_serializing_if = "Option::is_none")]
    confinement: Option<&'a RawValue>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum AuditedProgram<'a> {
    Shell {
        cmd: Text<'a>,
        shell: Option<Text<'a>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        wrapper: Option<Text<'a>>,
    },
    Argv {
        argv: Text<'a>,
    },
    Tool {
        tool: Text<'a>,
        args: Text<'a>,
        challenge: Text<'a>,
    },
}

#[derive(Serialize)]
struct ErrorDetails<'a> {
    code: i32,
    detail: Text<'a>,
}

type Text<'a> = Cow<'a, str>;

fn truncate_text<'a>(text: impl Into<Text<'a>>) -> Text<'a> {
    let text = text.into();
    match text.split_at(text.floor_char_boundary(MAX_TEXT_BYTES)) {
        (_, "") => text,
        (start, rest) => format!("{start}[... {} more bytes]", rest.len()).into(),
    }
}
