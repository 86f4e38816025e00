//! The command line's grammar and help.

use std::path::PathBuf;

use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum};

use crate::changes::ChangeSetSelector;

/// Agents, confined commands and Skills for AI assistants on Linux.
#[derive(Parser)]
#[command(name = "abilitykit", version, after_help = abilitykit_cli::exit::STATUS_HELP)]
pub struct Cli {
    /// Print JSON, also for errors
    #[arg(long, global = true)]
    pub json: bool,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Create a skill, agent or service project
    #[command(after_help = "Example:\n  abilitykit new skill greeter")]
    New(New),
    /// Install or update an app from its source project, or a directory of instruction-only skills
    #[command(after_help = "Example:\n  abilitykit install ./weather --link")]
    Install(Install),
    /// Remove an app with its cards and data
    #[command(after_help = "Example:\n  abilitykit uninstall com.example.weather")]
    Uninstall {
        /// The app's bundle name
        bundle: String,
        /// Remove only this clone
        #[arg(long, value_name = "N")]
        clone: Option<u32>,
    },
    /// Validate a project's manifests, cards and skills; exit 1 on an error
    #[command(after_help = "Example:\n  abilitykit check ./weather")]
    Check { dir: PathBuf },
    /// Run a project's hypium tests, confined; exit 1 on a failure, or if no test ran
    #[command(
        after_help = "Examples:\n  abilitykit test\n  abilitykit test ./weather --filter Forecast --junit results.xml"
    )]
    Test(crate::testing::TestArguments),
    /// List the installed apps with their permissions and path grants
    #[command(after_help = "Example:\n  abilitykit apps --json")]
    Apps,
    /// List agent cards
    #[command(after_help = "Example:\n  abilitykit cards com.example.echo --json")]
    Cards {
        /// List only this app's cards
        bundle: Option<String>,
        /// List another device's cards instead
        #[arg(long, value_name = "ID")]
        device: Option<String>,
    },
    /// Connect to an agent: send each line of stdin as a message, and print each message as a line
    #[command(after_help = "Example:\n  echo hello | abilitykit connect com.example.echo echo\n\n\
        The exit status is 1 if a line is not answered within --wait.")]
    Connect(Connect),
    /// List skills, or describe one
    #[command(after_help = "Example:\n  abilitykit skills weather")]
    Skills {
        /// The skill to describe
        name: Option<String>,
        /// Look only in this app
        #[arg(long)]
        bundle: Option<String>,
    },
    /// Rank the skills that may match a sentence
    #[command(after_help = "Example:\n  abilitykit match 'will it rain in Oslo tomorrow'")]
    Match {
        /// The sentence
        #[arg(required = true)]
        text: Vec<String>,
        /// The maximum number of results
        #[arg(long, default_value_t = 5)]
        limit: i64,
    },
    /// Install, show or remove the embedding model with which skills are matched by meaning
    #[command(disable_help_flag = true, after_help = "Example:\n  abilitykit model install")]
    Model {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<std::ffi::OsString>,
    },
    /// Run a command in the sandbox
    #[command(
        after_help = "Examples:\n  abilitykit exec 'make && make test'\n  abilitykit exec --preset dev -- npm install\n\n\
        The exit status is the command's; 124 after a timeout, also that of a background process;\n\
        and 125 if it could not be started."
    )]
    Exec(Exec),
    /// Remove a project's private home and temporary directories, with the caches in them
    #[command(after_help = "Examples:\n  abilitykit clean ~/project\n  abilitykit clean --all")]
    Clean {
        /// A directory of the project [default: the current directory]
        dir: Option<PathBuf>,
        /// Remove those of every project
        #[arg(long, conflicts_with = "dir")]
        all: bool,
    },
    /// List the project's change sets, or show what one of them changed
    #[command(after_help = "Examples:\n  abilitykit changes\n  abilitykit changes --diff")]
    Changes {
        #[command(flatten)]
        selector: ChangeSetSelector,
        /// Print a unified diff; without ID, of the project's latest change set
        #[arg(long)]
        diff: bool,
    },
    /// Undo a change set; without ID, the project's latest, which may itself be an undo
    #[command(after_help = "Example:\n  abilitykit exec --track-changes 'rm -r src' && abilitykit undo\n\n\
        The exit status is 1 if a path was not saved, and so is not restored.")]
    Undo(ChangeSetSelector),
    /// List or remove the hosts and paths that you have allowed "always" in an MCP client
    #[command(
        after_help = "Examples:\n  abilitykit approvals\n  abilitykit approvals -C ~/project --remove example.com:443"
    )]
    Approvals(crate::approvals::ApprovalArguments),
    /// Run an ArkTS or TypeScript file in the embedded engine, unconfined
    #[command(after_help = "Example:\n  abilitykit run hello.ets")]
    Run { file: PathBuf },
    /// List running commands and app processes
    #[command(after_help = "Example:\n  abilitykit ps")]
    Ps,
    /// Print the log of an app, or of the broker
    #[command(after_help = "Examples:\n  abilitykit logs com.example.echo --follow\n  abilitykit logs -n 50")]
    Logs {
        /// The app's bundle name, _remote for the gateway, or _broker
        #[arg(default_value = "_broker")]
        bundle: String,
        /// Keep printing new lines
        #[arg(short, long)]
        follow: bool,
        /// Print only the last N lines
        #[arg(short = 'n', long, value_name = "N")]
        lines: Option<usize>,
    },
    /// Grant permissions, paths or hosts to an app, or to a user of the system broker
    #[command(after_help = "Examples:\n  abilitykit grant com.example.notes --path ~/notes:rw\n  \
        abilitykit grant --uid 1001 --system CONNECT_AGENT")]
    Grant(GrantArguments),
    /// Revoke permissions, paths or hosts, from running processes too
    #[command(after_help = "Example:\n  abilitykit revoke com.example.notes INTERNET")]
    Revoke(GrantArguments),
    /// Store an environment variable for one app's processes, or list the stored names
    #[command(after_help = "Example:\n  abilitykit env com.example.chat API_KEY\n\n\
        Without =VALUE, the value comes from the current environment, or else from stdin.")]
    Env {
        /// The app's bundle name
        bundle: String,
        /// Without it, the names are listed
        #[arg(value_name = "NAME[=VALUE]")]
        variable: Option<String>,
        /// Remove the variable
        #[arg(long, requires = "variable")]
        unset: bool,
    },
    /// Block an app, or mark it as being in the background
    #[command(after_help = "Example:\n  abilitykit control com.example.echo --block")]
    Control(Control),
    /// List the other devices that respond
    #[command(after_help = "Example:\n  abilitykit devices")]
    Devices,
    /// Report the sandbox level and any problems; exit 1 if there is a problem
    #[command(after_help = "Example:\n  abilitykit doctor")]
    Doctor,
    /// Serve commands, skills and agents to an MCP client, over stdio
    #[command(after_help = "Example:\n  abilitykit mcp --dir ~/project --preset dev")]
    Mcp(Mcp),
    /// Serve agents over A2A (`serve`), or register an outside A2A agent (`add`)
    #[command(disable_help_flag = true, after_help = "Example:\n  abilitykit a2a serve helper")]
    A2a {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<std::ffi::OsString>,
    },
    /// Run the broker in the foreground
    #[command(after_help = "Example:\n  sudo abilitykit broker --system")]
    Broker {
        /// Serve every user of the machine, with the permissions that root grants them
        #[arg(long)]
        system: bool,
    },
    /// Stop the broker and its processes, and wait until it has exited
    #[command(after_help = "Example:\n  abilitykit stop")]
    Stop,
    /// Print a shell's completions
    #[command(after_help = "Example:\n  source <(abilitykit completions bash)")]
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a directory
    #[command(hide = true)]
    WriteManPages { dir: PathBuf },
    /// Print the Node on PATH as JSON, for the broker
    #[command(hide = true)]
    FindNode,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Template {
    /// A skill in ArkTS
    Skill,
    /// An A2A agent in ArkTS
    Agent,
    /// An agent in C
    CAgent,
    /// A service in C, with a client
    CService,
}

#[derive(Args)]
pub struct New {
    /// The kind of project
    pub template: Template,
    /// The directory to create. The project is named after it
    pub dir: PathBuf,
}

#[derive(Args)]
pub struct Install {
    /// The project, or the directory of skills
    pub dir: PathBuf,
    /// Make it a system app, with every permission that it requests
    #[arg(long)]
    pub system: bool,
    /// Use the project in place, so that each edit applies from the next call
    #[arg(long)]
    pub link: bool,
    /// When the app expires: a date, a time with its offset, a duration from now (30m), or Unix time
    #[arg(long, value_name = "WHEN", allow_hyphen_values = true)]
    pub expires: Option<String>,
    /// Also create clone N, with its own data and process
    #[arg(long, value_name = "N")]
    pub clone: Option<u32>,
    /// A mock of a kit or package that scripts import
    #[arg(long, value_name = "MODULE=FILE")]
    pub mock: Vec<String>,
}

#[derive(Args)]
pub struct Connect {
    /// The app's bundle name; optional if only one app has the agent
    pub bundle: String,
    /// The agentId of the agent's card
    pub agent_id: Option<String>,
    /// Send this through `authorize` first
    #[arg(long, value_name = "TEXT")]
    pub auth: Option<String>,
    /// Connect to the agent on this device
    #[arg(long, value_name = "ID")]
    pub device: Option<String>,
    /// Connect to this clone of the app
    #[arg(long, value_name = "N")]
    pub clone: Option<u32>,
    /// The timeout for the first message in answer to each line; 0 expects no answers
    #[arg(long, value_name = "SECONDS", default_value_t = 10.0)]
    pub wait: f32,
    /// Exit after this much silence following the last answer; after several lines, at least twice the slowest
    #[arg(long, value_name = "SECONDS", default_value_t = 2.0)]
    pub quiet: f32,
    /// What the agent speaks; by default its response to the first line decides
    #[arg(long)]
    pub protocol: Option<abilitykit_cli::protocol_detector::Protocol>,
}

/// The flags that build a policy.
#[derive(Args)]
pub struct PolicyFlags {
    /// A complete policy, as JSON; the flags below add to it
    #[arg(long, value_name = "JSON")]
    pub policy: Option<String>,
    /// Make this hidden path readable; ~ exposes the home directory, except for credentials
    #[arg(long, value_name = "PATH")]
    pub read: Vec<PathBuf>,
    /// Make this path writable too
    #[arg(long, value_name = "PATH")]
    pub write: Vec<PathBuf>,
    /// Make this path read-only
    #[arg(long, value_name = "PATH")]
    pub read_only: Vec<PathBuf>,
    /// Hide this path, or what matches a quoted pattern such as '**/.env*'
    #[arg(long, value_name = "PATH|PATTERN")]
    pub deny: Vec<PathBuf>,
    /// Allow connections to this Unix socket outside the sandbox
    #[arg(long, value_name = "PATH")]
    pub socket: Vec<PathBuf>,
    /// Network access [default: none]
    #[arg(long, value_parser = ["none", "loopback", "all"])]
    pub network: Option<String>,
    /// Allow connections to this name, *.name, address or CIDR range; the default ports are 80 and 443
    #[arg(long, value_name = "HOST[:PORT]", conflicts_with = "network")]
    pub allow_host: Vec<String>,
    /// Allow connections to this port of the host's loopback
    #[arg(long, value_name = "PORT", conflicts_with = "network")]
    pub host_port: Vec<u16>,
    /// Make the command's listener on this port reachable on the host's loopback
    #[arg(long, value_name = "PORT", conflicts_with = "network")]
    pub publish: Vec<u16>,
    /// dev: the network, and caches for package managers
    #[arg(long, value_parser = ["dev"])]
    pub preset: Option<String>,
}

#[derive(Args)]
pub struct Exec {
    /// The working directory, which is writable [default: the current directory]
    #[arg(short = 'C', long, value_name = "DIR")]
    pub work_dir: Option<PathBuf>,
    /// Set an environment variable; without =VALUE, to its current value
    #[arg(short, long, value_name = "NAME[=VALUE]")]
    pub env: Vec<String>,
    /// In seconds; 0 disables it [default: 1800]
    #[arg(long)]
    pub timeout: Option<i64>,
    /// Do not read stdin, as inside a `while read` loop
    #[arg(short = 'n', long)]
    pub no_stdin: bool,
    /// Run it in a pseudoterminal
    #[arg(short = 't', long)]
    pub pty: bool,
    /// Report the files that it changes, and keep what `abilitykit undo` needs
    #[arg(long)]
    pub track_changes: bool,
    /// Ask on the terminal before the command reaches a host that is not allowed; it then cannot read the terminal
    #[arg(long, conflicts_with = "pty")]
    pub ask: bool,
    /// Afterwards, print the policy that would have allowed what was denied, to stderr
    #[arg(long)]
    pub suggest_policy: bool,
    /// The shell that runs the line [default: /bin/sh]
    #[arg(long)]
    pub shell: Option<String>,
    #[command(flatten)]
    pub policy: PolicyFlags,
    /// After all options. One word is a line for the shell; several are a program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    pub command: Vec<String>,
}

#[derive(Args)]
pub struct GrantArguments {
    /// The app, unless --uid or --gid is given; then permissions, with or without "ohos.permission."
    #[arg(value_name = "BUNDLE|PERMISSION")]
    pub words: Vec<String>,
    /// A directory or file, read-only unless :rw follows
    #[arg(long, value_name = "DIR[:rw]")]
    pub path: Vec<String>,
    /// Narrow the app's network to this name, *.name, address or CIDR range; the default ports are 80 and 443
    #[arg(long, value_name = "HOST[:PORT]")]
    pub host: Vec<String>,
    /// This user of the system broker, instead of an app
    #[arg(long, conflicts_with = "gid")]
    pub uid: Option<u32>,
    /// This group of the system broker, instead of an app
    #[arg(long)]
    pub gid: Option<u32>,
    /// Let the user's or group's daemons serve this app's agents and services
    #[arg(long, value_name = "BUNDLE")]
    pub serve: Vec<String>,
    /// Count the user or group as a system app
    #[arg(long)]
    pub system: bool,
}

#[derive(Args)]
#[command(group(ArgGroup::new("change").required(true).multiple(true).args(["block", "edm", "unblock", "background", "foreground"])))]
pub struct Control {
    /// The app's bundle name
    pub bundle: String,
    /// Close its connections and refuse new ones (16000012)
    #[arg(long, conflicts_with = "unblock")]
    pub block: bool,
    /// Block it as enterprise device management would (16000013)
    #[arg(long, conflicts_with = "unblock")]
    pub edm: bool,
    /// Undo --block and --edm
    #[arg(long)]
    pub unblock: bool,
    /// Prevent it from connecting to agents (16000053)
    #[arg(long, conflicts_with = "foreground")]
    pub background: bool,
    /// Undo --background
    #[arg(long)]
    pub foreground: bool,
}

#[derive(Args)]
pub struct Mcp {
    /// A directory that commands may run and write in; the first is their default workDir [default: the current directory]
    #[arg(long, value_name = "DIR")]
    pub dir: Vec<PathBuf>,
    /// Set an environment variable for every command; without =VALUE, to its current value
    #[arg(short, long, value_name = "NAME[=VALUE]")]
    pub env: Vec<String>,
    /// Do not record what commands change, so that they cannot be undone
    #[arg(long)]
    pub no_track_changes: bool,
    /// The POSIX shell that runs commands [default: bash if it is on PATH, or else /bin/sh]
    #[arg(long, value_name = "PROGRAM")]
    pub shell: Option<String>,
    /// How long one call waits for a command before it returns a session. Keep it below the client's timeout
    #[arg(long, value_name = "SECONDS", default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..=86_400))]
    pub max_wait: u32,
    /// The maximum size of the text in one result, in bytes
    #[arg(long, default_value_t = 24_000, value_parser = clap::value_parser!(u32).range(256..=16 << 20))]
    pub max_output: u32,
    #[command(flatten)]
    pub policy: PolicyFlags,
}
