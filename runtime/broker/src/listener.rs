//! The listening socket, and the lock that admits one broker to a state directory.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use abilitykit::model::{Code, Error, OrInternal, Result};
use abilitykit::wire::discovery::{SOCKET_NAME, get_socket_path};

use crate::identity::{Caller, Role};
use crate::mode::Mode;
use crate::process;
use crate::state_directory::open_private_file;

const LOCK_NAME: &str = "broker.lock";
/// How long another broker may take to start listening, or to exit.
const LOCK_TIMEOUT: Duration = Duration::from_secs(15);

pub struct Listener {
    pub socket: UnixListener,
    mode: Mode,
    directory: PathBuf,
    /// Whether systemd owns the socket file.
    is_activated: bool,
    lock: File,
    /// Closed at the descriptor limit, so that one client can be accepted and sent the error.
    reserved_fd: Option<File>,
}

impl Listener {
    /// `None` if another broker serves `directory`.
    pub fn bind(directory: &Path, mode: Mode, activated_socket: Option<OwnedFd>) -> Result<Option<Listener>> {
        let action = format!("use the state directory {}", directory.display());
        let directory_fd = File::open(directory).or_internal(&action)?;
        let socket_path = get_socket_path(&directory_fd);
        let lock = open_private_file(&directory.join(LOCK_NAME)).or_internal(&action)?;
        let (start_time, is_activated) = (Instant::now(), activated_socket.is_some());
        while lock.try_lock().is_err() {
            if !is_activated && UnixStream::connect(&socket_path).is_ok() {
                return Ok(None);
            }
            if start_time.elapsed() > LOCK_TIMEOUT {
                let detail = format!("another broker holds {} and does not answer", directory.display());
                return Err(Error::internal(detail));
            }
            std::thread::sleep(Duration::from_millis(1));
        }

        let bind_socket = || {
            let _ = fs::remove_file(&socket_path);
            let socket = UnixListener::bind(&socket_path)?;
            let permissions = Permissions::from_mode(if mode == Mode::System { 0o666 } else { 0o600 });
            fs::set_permissions(&socket_path, permissions).map(|()| socket)
        };
        let socket = activated_socket.map_or_else(bind_socket, |fd| Ok(fd.into())).or_internal(&action)?;
        // Clients see the pid of the last process that called `listen`, which would otherwise be systemd's.
        rustix::net::listen(&socket, -1).or_internal(&action)?;
        socket.set_nonblocking(true).or_internal(&action)?;
        let reserved_fd = File::open("/dev/null").ok();
        Ok(Some(Listener { socket, mode, directory: directory.into(), is_activated, lock, reserved_fd }))
    }

    /// Accepts one client, with its identity or the reason to reject it.
    pub fn accept(&mut self) -> Option<(OwnedFd, Result<Caller>)> {
        match self.socket.accept() {
            Ok((socket, _)) => {
                let caller = self.identify_caller(&socket);
                Some((socket.into(), caller))
            }
            Err(cause) if is_descriptor_limit(&cause) => {
                self.reserved_fd = None;
                let (socket, _) = self.socket.accept().ok()?;
                Some((socket.into(), Err(Error::internal("the broker has reached its limit on open files"))))
            }
            Err(_) => None,
        }
    }

    /// Call it after each accepted socket has been stored or closed.
    pub fn reserve_descriptor(&mut self) {
        if self.reserved_fd.is_none() {
            self.reserved_fd = File::open("/dev/null").ok();
        }
    }

    /// Only an unconfined process can reach the socket, so the peer credentials are its whole identity.
    fn identify_caller(&self, socket: &UnixStream) -> Result<Caller> {
        let (pid, user) = process::get_peer_identity(socket).or_internal("read the peer credentials")?;
        match user.uid {
            uid if uid == rustix::process::geteuid().as_raw() => Ok(Caller::new(Role::Owner, pid)),
            uid if self.mode == Mode::System => {
                Ok(Caller { role: Role::OtherUser, pid, uid, account: uid, user: Some(user) })
            }
            _ => Err(Code::PermissionDenied.with_detail("this broker serves only its own user")),
        }
    }

    /// After this, a new client starts a new broker, which waits for the lock.
    pub fn remove_socket_file(&self) {
        // If the directory was removed and created again, its socket belongs to another broker.
        let get_inode = |metadata: io::Result<fs::Metadata>| metadata.ok().map(|metadata| metadata.ino());
        let holds_lock =
            get_inode(self.directory.join(LOCK_NAME).metadata()) == get_inode(self.lock.metadata());
        if holds_lock && !self.is_activated {
            let _ = fs::remove_file(self.directory.join(SOCKET_NAME));
        }
    }
}

fn is_descriptor_limit(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
}
