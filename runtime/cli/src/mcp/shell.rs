//! The working directory and the exported variables that carry over from one command to the next.
//!
//! Each command has a shell of its own. A wrapper script restores the state, runs the command, and reports the new
//! state through a data file. The state takes effect only inside the sandbox, so it cannot widen that.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};

use abilitykit::client::lock;
use abilitykit::model::command::{ExecOptions, quote_shell_argument};
use abilitykit::model::{Error, Result};
use regex_lite::Regex;

use super::data_file::DataFile;

/// Other users can read a command line, so the exported values go into the environment.
const STATE_VARIABLE: &str = "ABILITYKIT_EXPORTS";
/// Below the kernel's limit on one variable.
const MAX_STATE_BYTES: usize = 120 << 10;
const MAX_REPORT_BYTES: usize = 4 << 20;
/// One line, so that the line numbers in the shell's errors are the command's own. It reports three fields, each
/// ending with a NUL: the exports before the command, the directory, and the exports after it.
const WRAPPER: &str = concat!(
    r#"eval "$ABILITYKIT_EXPORTS"; unset ABILITYKIT_EXPORTS; export -p >&3; "#,
    r#"abilitykit_command=$1; shift; eval "$abilitykit_command" 3>&-; "#,
    r#"{ set -- "$?"; set +ex; command printf '\0'; command pwd -P; command printf '\0'; "#,
    r#"export -p; command printf '\0'; exit "$1"; } 2>/dev/null >&3"#,
);
/// The shell or the wrapper sets these for each command.
const UNSAVED_VARIABLES: &[&str] = &["_", "BASHOPTS", "PWD", "SHELLOPTS", "SHLVL", "abilitykit_command"];
/// `GIT_PAGER` overrides git's configuration, which `PAGER` does not.
const PAGER_VARIABLES: &[&str] = &["PAGER", "GIT_PAGER"];

/// A statement in the output of `export -p`, which may have newlines inside quotes.
static EXPORT_STATEMENT: LazyLock<Regex> = LazyLock::new(|| {
    let word_part = r#"\$'(?:\\.|[^'\\])*'|'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\n'"\\]"#;
    Regex::new(&format!(r"(?ms)^(?:declare|export|typeset)(?: -\w+)* (\w+)(?:{word_part})*"))
        .expect("the pattern is valid")
});

pub struct Shell {
    pub program: String,
    allowed_directories: Vec<PathBuf>,
    state: Mutex<ShellState>,
}

struct ShellState {
    directory: PathBuf,
    /// The statement that exports or unsets each variable that a command has changed.
    statements: BTreeMap<String, String>,
    command_count: u64,
}

/// Where a command starts.
pub struct Location {
    /// The sandbox's `workDir`. It does not follow `cd`, as another one could have another home and loopback.
    pub work_dir: PathBuf,
    /// Relative to `work_dir`.
    pub subdirectory: PathBuf,
}

pub struct Invocation {
    start_directory: PathBuf,
    sequence_number: u64,
}

/// What one command changed.
pub struct StateChange {
    directory: Option<PathBuf>,
    statements: BTreeMap<String, String>,
}

impl Shell {
    pub fn new(program: Option<String>, allowed_directories: Vec<PathBuf>) -> Shell {
        let search_path = std::env::var_os("PATH").unwrap_or("/usr/bin:/bin".into());
        let has_bash = std::env::split_paths(&search_path).any(|directory| directory.join("bash").is_file());
        let directory = allowed_directories[0].clone();
        Shell {
            program: program.unwrap_or(if has_bash { "bash" } else { "/bin/sh" }.into()),
            allowed_directories,
            state: Mutex::new(ShellState { directory, statements: BTreeMap::new(), command_count: 0 }),
        }
    }

    pub fn get_location(&self) -> Location {
        self.split_directory(&lock(&self.state).directory).expect("only an allowed directory is stored")
    }

    /// Fails once if the current directory is gone, because the command must not run in another by surprise.
    pub fn locate_command(&self, work_dir: Option<PathBuf>) -> Result<Location> {
        let (current, first) = (lock(&self.state).directory.clone(), &self.allowed_directories[0]);
        match work_dir {
            Some(path) => Ok(Location {
                work_dir: if path.starts_with("~") { path } else { current.join(path) },
                subdirectory: PathBuf::new(),
            }),
            None if current.is_dir() || current == *first => Ok(self.get_location()),
            None => {
                lock(&self.state).directory.clone_from(first);
                Err(Error::invalid(format!(
                    "the command did not run, as the working directory {} no longer exists; it is now {}",
                    current.display(),
                    first.display()
                )))
            }
        }
    }

    pub fn prepare_invocation(&self, location: Location, options: &mut ExecOptions) -> Invocation {
        let mut state = lock(&self.state);
        let start_directory = Path::new(&options.work_dir).join(&location.subdirectory);
        let mut wrapper = WRAPPER.to_owned();
        if location.subdirectory != Path::new("") {
            let quoted = quote_shell_argument(&start_directory.to_string_lossy());
            wrapper = format!("cd {quoted} || exit; {wrapper}");
        }
        (options.shell, options.wrapper) = (Some(self.program.clone()), Some(wrapper));
        options.env.insert(STATE_VARIABLE.into(), join_statements(&state.statements));
        for name in PAGER_VARIABLES {
            options.env.entry(name.to_string()).or_insert("cat".into());
        }
        state.command_count += 1;
        Invocation { start_directory, sequence_number: state.command_count }
    }

    pub fn is_latest(&self, invocation: &Invocation) -> bool {
        lock(&self.state).command_count == invocation.sequence_number
    }

    /// Returns notes for the model.
    pub fn apply_change(&self, change: StateChange) -> Vec<String> {
        let (mut state, mut notes) = (lock(&self.state), Vec::new());
        match change.directory {
            Some(directory) if self.split_directory(&directory).is_some() => {
                notes.push(format!("The working directory is now {}", directory.display()));
                state.directory = directory;
            }
            Some(_) => notes.push(format!(
                "The working directory is still {}, as cd carries over only inside the allowed directories",
                state.directory.display()
            )),
            None => {}
        }
        let mut statements = state.statements.clone();
        statements.extend(change.statements);
        if join_statements(&statements).len() <= MAX_STATE_BYTES {
            state.statements = statements;
        } else {
            notes.push(format!("Its exports do not carry over, as all would exceed {MAX_STATE_BYTES} bytes"));
        }
        notes
    }

    fn split_directory(&self, directory: &Path) -> Option<Location> {
        self.allowed_directories.iter().find_map(|allowed| {
            let subdirectory = directory.strip_prefix(allowed).ok()?.into();
            Some(Location { work_dir: allowed.clone(), subdirectory })
        })
    }
}

impl Invocation {
    /// Returns `None` if the shell did not reach the end of the command, as after `exit` or a signal.
    pub fn read_change(&self, report_file: &DataFile) -> Option<StateChange> {
        let report = report_file.read_content(MAX_REPORT_BYTES).ok()??;
        let report = String::from_utf8_lossy(&report);
        let [before, directory, after, _] = report.splitn(4, '\0').collect::<Vec<_>>()[..] else {
            return None;
        };
        let directory = directory.strip_suffix('\n').map(PathBuf::from);
        Some(StateChange {
            directory: directory.filter(|directory| *directory != self.start_directory),
            statements: if before == after { BTreeMap::new() } else { compare_exports(before, after) },
        })
    }
}

fn join_statements(statements: &BTreeMap<String, String>) -> String {
    statements.values().flat_map(|statement| [statement.as_str(), "\n"]).collect()
}

/// The statements that turn the first output of `export -p` into the second, by variable name.
fn compare_exports(before: &str, after: &str) -> BTreeMap<String, String> {
    let [before, after] = [before, after].map(|exports| {
        let statements = EXPORT_STATEMENT.captures_iter(exports);
        statements
            .map(|captures| (captures[1].to_owned(), captures[0].to_owned()))
            .collect::<BTreeMap<_, _>>()
    });
    let removed = before.keys().filter(|name| !after.contains_key(*name));
    let changed = after.iter().filter(|(name, statement)| before.get(*name) != Some(*statement));
    removed
        .map(|name| (name.clone(), format!("unset {name}")))
        .chain(changed.map(|(name, statement)| (name.clone(), statement.clone())))
        .filter(|(name, _)| !UNSAVED_VARIABLES.contains(&name.as_str()))
        .collect()
}
