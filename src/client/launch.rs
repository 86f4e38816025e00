//! Finds or starts a broker, and performs the handshake.

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr};
use std::io::{self, BufRead, BufReader};
use std::num::NonZeroU32;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::net::{AddressFamily, Protocol, SocketFlags, SocketType, socket_with};

use super::{ClientOptions, spawn};
use crate::model::{Code, Error, OrInternal, Result};
use crate::wire::discovery::{self, BROKER_EXECUTABLE, CONFINED_PROTOCOL, HOME_VARIABLE};
use crate::wire::protocol::{Hello, MAX_REPLY_BYTES};
use crate::wire::{Frame, FrameKind, Stream};

const HANDSHAKE_TIMEOUT_SECONDS: i64 = 20;
/// An idle or outdated broker can exit between the connect and the handshake.
const MAX_CONNECT_ATTEMPTS: usize = 5;

const IDLE_INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 10_000_000 };

/// Runs every `IDLE_INTERVAL` while the broker has not answered. An error ends the wait.
type IdleCallback<'a> = &'a dyn Fn() -> Result<()>;

/// The broker that a client connects to, and the bundle that it acts as.
pub struct BrokerAddress {
    home: Result<PathBuf>,
    /// No state directory was specified, so a system broker is tried first.
    prefers_system: bool,
    act_as: Option<String>,
    user_home: Option<PathBuf>,
    time_zone: Option<PathBuf>,
}

impl BrokerAddress {
    pub fn new(options: &ClientOptions) -> BrokerAddress {
        BrokerAddress::with_environment(options, &BTreeMap::new())
    }

    /// A variable that `environment` lacks keeps the process's value, so a Worker with a small environment still
    /// reaches the same broker, as the same bundle.
    pub(super) fn with_environment(
        options: &ClientOptions,
        environment: &BTreeMap<String, String>,
    ) -> BrokerAddress {
        let get_variable = |name: &str| {
            let process_value = discovery::get_path_variable(name);
            // JavaScript decodes values lossily, so an unchanged one keeps the process's bytes.
            let is_changed =
                |value: &&String| process_value.as_ref().is_none_or(|path| path.to_string_lossy() != **value);
            match environment.get(name).filter(is_changed) {
                Some(value) => (!value.is_empty()).then(|| value.into()),
                None => process_value,
            }
        };
        let get_bundle_name =
            || get_variable(discovery::ACT_AS_VARIABLE).map(|name| name.display().to_string());
        BrokerAddress {
            home: match &options.home {
                Some(home) => std::path::absolute(home).or_internal("find the state directory"),
                None => discovery::resolve_user_state_directory(get_variable),
            },
            prefers_system: options.home.is_none() && get_variable(HOME_VARIABLE).is_none(),
            act_as: options.act_as.clone().or_else(get_bundle_name),
            user_home: get_variable("HOME").or_else(std::env::home_dir),
            time_zone: get_variable("TZ"),
        }
    }

    pub(super) fn connect(&self, on_idle: IdleCallback) -> Result<Stream> {
        let mut last_error = io::Error::other("it exited during startup");
        for _ in 0..MAX_CONNECT_ATTEMPTS {
            on_idle()?;
            let socket = match self.find()? {
                Some(socket) => Some(socket),
                None => self.start_broker(on_idle).and_then(|()| self.find())?,
            };
            match socket.map(|socket| self.perform_handshake(socket, on_idle)) {
                Some(Ok((stream, response))) => return response.into_result().map(|_| stream),
                Some(Err(cause)) if cause.kind() == io::ErrorKind::TimedOut => {
                    return Err(cause).or_internal("get an answer from the broker");
                }
                Some(Err(cause)) => last_error = cause,
                None => {}
            }
        }
        Err(last_error).or_internal("reach the broker")
    }

    /// Connects to the running broker, if there is one.
    pub fn find(&self) -> Result<Option<OwnedFd>> {
        let protocol = NonZeroU32::new(CONFINED_PROTOCOL).map(Protocol::from_raw);
        match socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, protocol) {
            Ok(socket) => return Ok(Some(socket)),
            Err(Errno::PROTONOSUPPORT) => {}
            Err(cause) => return Err(cause).or_internal("open a socket to the broker"),
        }
        if self.prefers_system
            && let Ok(Some(socket)) = connect_in_directory(Path::new(discovery::SYSTEM_HOME))
        {
            return Ok(Some(socket));
        }
        connect_in_directory(&self.home.clone()?)
    }

    fn perform_handshake(&self, socket: OwnedFd, on_idle: IdleCallback) -> io::Result<(Stream, Frame)> {
        let mut stream = Stream::new(socket, MAX_REPLY_BYTES)?;
        let hello = Hello { version: crate::VERSION.into(), act_as: self.act_as.clone() };
        stream.queue(Frame::new(FrameKind::Request, 1, &hello));
        // A broker that rejects the client may close before this write; its error can still be read.
        let _ = stream.send_all();
        wait_until_readable(stream.socket(), on_idle)?;
        let response = stream.receive(Some(HANDSHAKE_TIMEOUT_SECONDS))?;
        Ok((stream, response))
    }

    fn start_broker(&self, on_idle: IdleCallback) -> Result<()> {
        let program = find_runtime_directory()?.join(BROKER_EXECUTABLE);
        let format_variable = |name: &str, value: &Path| {
            to_c_string([name.as_bytes(), b"=", value.as_os_str().as_bytes()].concat())
        };
        let mut env = vec![format_variable(HOME_VARIABLE, &self.home.clone()?)?];
        env.extend(self.user_home.as_deref().map(|home| format_variable("HOME", home)).transpose()?);
        env.extend(self.time_zone.as_deref().map(|zone| format_variable("TZ", zone)).transpose()?);
        let argv = [to_c_string(OsStr::new(&program).as_bytes().to_vec())?, c"--on-demand".into()];

        let start = || -> io::Result<String> {
            let (parent_end, child_end) = UnixStream::pair()?;
            parent_end.set_read_timeout(Some(Duration::from_secs(HANDSHAKE_TIMEOUT_SECONDS as u64)))?;
            spawn::spawn_detached(&argv, &env, child_end.as_fd())?;
            drop(child_end);
            wait_until_readable(&parent_end, on_idle)?;
            let mut line = String::new();
            BufReader::new(parent_end).read_line(&mut line)?;
            Ok(line)
        };
        match start().or_internal(format_args!("start {}", program.display()))?.as_str() {
            // EOF means that the broker was killed. The next attempt starts another.
            discovery::READY | "" => Ok(()),
            message => Err(Error::internal(format!("the broker did not start: {}", message.trim_end()))),
        }
    }
}

fn wait_until_readable(fd: impl AsFd, on_idle: IdleCallback) -> io::Result<()> {
    let deadline = Instant::now() + Duration::from_secs(HANDSHAKE_TIMEOUT_SECONDS as u64);
    while rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&fd, PollFlags::IN)], Some(&IDLE_INTERVAL)))?
        == 0
    {
        on_idle().map_err(|error| io::Error::other(error.detail))?;
        if Instant::now() > deadline {
            return Err(io::ErrorKind::TimedOut.into());
        }
    }
    Ok(())
}

fn connect_in_directory(home: &Path) -> Result<Option<OwnedFd>> {
    let connect = || -> io::Result<UnixStream> {
        let directory =
            rustix::fs::open(home, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        UnixStream::connect(discovery::get_socket_path(&directory))
    };
    let socket =
        match connect() {
            Ok(socket) => socket,
            Err(cause) => {
                return match cause.kind() {
                    io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused => Ok(None),
                    io::ErrorKind::PermissionDenied => Err(Code::PermissionDenied
                        .with_detail(format!("{} belongs to another user", home.display()))),
                    _ => Err(cause).or_internal(format_args!("connect to the broker in {}", home.display())),
                };
            }
        };
    // Commands and their secrets must not be sent to another user's socket.
    let owner = crate::wire::get_peer_credentials(&socket).or_internal("identify the broker")?.uid;
    if owner != 0 && owner != rustix::process::geteuid().as_raw() {
        return Err(
            Code::PermissionDenied.with_detail(format!("the broker in {} is another user's", home.display()))
        );
    }
    Ok(Some(socket.into()))
}

fn to_c_string(bytes: Vec<u8>) -> Result<CString> {
    CString::new(bytes).map_err(|_| Error::invalid("a directory's path contains a NUL character"))
}

/// The directory of the executables: that of this binary in a build, or its subdirectory `abilitykit` once
/// installed.
pub fn find_runtime_directory() -> Result<PathBuf> {
    let file = spawn::find_own_file().or_internal("find the library's own file")?;
    let library_directory = file.with_file_name("");
    [library_directory.join("abilitykit"), library_directory.components().collect()]
        .into_iter()
        .find(|directory| directory.join(BROKER_EXECUTABLE).is_file())
        .ok_or_else(|| {
            Error::internal(format!("{BROKER_EXECUTABLE} is not installed beside {}", file.display()))
        })
}
