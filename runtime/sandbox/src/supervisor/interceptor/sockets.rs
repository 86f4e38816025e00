//! Performs a job's `bind` and `connect`, so that it reaches its own Unix sockets and no others.
//!
//! The call is made here, on a copy of the socket and of the address: another thread of the job could replace
//! either after a check. That includes IP sockets, as the filter cannot see a descriptor's family.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::Arc;

use abilitykit::model::command::denial::DenialKind;
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::net::AddressFamily;

use super::blocking::Response;
use super::caller::Caller;
use super::decode::SocketArguments;
use super::guard::{Guard, Intent};
use super::listener::Reply;
use super::lookup::Lookup;
use super::network::NetworkFilter;
use super::socket_table::{SocketTable, compute_hash};
use crate::SandboxSpec;
use crate::supervisor::{denials, sys};

const UNIX_FAMILY: [u8; 2] = (libc::AF_UNIX as u16).to_ne_bytes();
const MAX_NAME_BYTES: usize = size_of::<libc::sockaddr_un>() - UNIX_FAMILY.len();

pub struct SocketCall<'a> {
    pub caller: Caller<'a>,
    pub spec: &'a SandboxSpec,
    pub guard: Option<&'a Guard>,
    pub sockets: &'a mut SocketTable,
    pub network: Option<&'a Arc<NetworkFilter>>,
}

enum Address<'a> {
    Path(&'a [u8]),
    /// With its leading NUL. It is empty in a request for an automatic name.
    Abstract(&'a [u8]),
    Other,
}

impl SocketCall<'_> {
    pub fn bind_socket(&mut self, arguments: SocketArguments) -> Result<Response> {
        let (socket, address) = self.copy_arguments(arguments)?;
        match parse_address(&socket, &address)? {
            Address::Path(path) => self.bind_path(&socket, path, &address)?,
            Address::Abstract([]) => {
                let name = format!("{}{:016x}", self.sockets.abstract_prefix, sys::generate_random_number());
                sys::bind_socket(socket.as_fd(), &format_address(name.as_bytes()))?
            }
            Address::Abstract(name) => sys::bind_socket(socket.as_fd(), &self.translate_abstract_name(name))?,
            Address::Other => {
                match self.network.map_or(Ok(None), |network| network.filter_bind(&socket, &address))? {
                    Some(replacement) => rustix::net::bind(&socket, &replacement)?,
                    None => sys::bind_socket(socket.as_fd(), &address)?,
                }
            }
        }
        Ok(Reply::Success.into())
    }

    fn bind_path(&mut self, socket: &OwnedFd, path: &[u8], address: &[u8]) -> Result<()> {
        let entry = Lookup::new(self.caller).find_entry(libc::AT_FDCWD, path)?;
        if entry.stat().is_ok() {
            return Err(Errno::ADDRINUSE);
        }
        if let Some(guard) = self.guard {
            guard.check(&entry.path, Intent::Replace)?;
            // Git accepts any executable file as `objects` or `refs`.
            if super::git::find_completed_directory(&entry.path).is_some() {
                return Err(Errno::ROFS);
            }
        }
        self.sockets.reserve_entry()?;
        // `getsockname` must return the caller's own spelling, so that is what is bound.
        rustix::process::fchdir(self.caller.locate_fd(libc::AT_FDCWD)?)?;
        rustix::process::umask(self.caller.get_umask()?);
        let bound = sys::bind_socket(socket.as_fd(), address);
        rustix::process::chdir("/")?;
        bound?;
        self.sockets.insert(entry.open(OFlags::PATH, Mode::empty())?)
    }

    pub fn connect_socket(&self, arguments: SocketArguments) -> Result<Response> {
        let (socket, address) = self.copy_arguments(arguments)?;
        let (address, file) = match parse_address(&socket, &address)? {
            Address::Path(path) => {
                let file = self.open_socket_file(path)?;
                (format_address(format!("/proc/self/fd/{}", file.as_raw_fd()).as_bytes()), Some(file))
            }
            Address::Abstract(name) => (self.translate_abstract_name(name), None),
            Address::Other => {
                match self.network.map_or(Ok(None), |network| network.filter_connect(&socket, &address))? {
                    Some(response) => return Ok(response),
                    None => (address, None),
                }
            }
        };
        Ok(Response::Blocking(Box::new(move || {
            let _keeps_address_valid = &file;
            sys::connect_socket(socket.as_fd(), &address).map(|()| Reply::Success)
        })))
    }

    pub fn listen_socket(&self, fd: i32, backlog: i32) -> Result<Response> {
        let socket = self.caller.copy_fd(fd)?;
        self.network.map(|network| network.check_listen(&socket)).transpose()?;
        rustix::net::listen(&socket, backlog).map(|()| Reply::Success.into())
    }

    fn open_socket_file(&self, path: &[u8]) -> Result<OwnedFd> {
        let target = Lookup::new(self.caller).find_target(libc::AT_FDCWD, path, AtFlags::empty())?;
        let file = target.locate()?;
        if !FileType::from_raw_mode(fs::fstat(&file)?.st_mode).is_socket() {
            return Err(Errno::CONNREFUSED);
        }
        if self.spec.sockets.contains(target.path()) || self.sockets.contains(&file)? {
            return Ok(file);
        }
        // Servers take this error to mean that a socket file from an earlier run is stale.
        if is_unbound(&file) {
            return Err(Errno::CONNREFUSED);
        }
        denials::record_path_denial(DenialKind::Socket, target.path());
        Err(Errno::ACCESS)
    }

    fn copy_arguments(&self, arguments: SocketArguments) -> Result<(OwnedFd, Vec<u8>)> {
        let (socket, length) = (self.caller.copy_fd(arguments.fd)?, arguments.address_length as usize);
        if length > size_of::<libc::sockaddr_storage>() {
            return Err(Errno::INVAL);
        }
        Ok((socket, self.caller.read_bytes(arguments.address, length)?))
    }

    /// A name from `getsockname` has the prefix already.
    fn translate_abstract_name(&self, name: &[u8]) -> Vec<u8> {
        let prefix = &self.sockets.abstract_prefix;
        if name.starts_with(prefix.as_bytes()) {
            return format_address(name);
        }
        format_address(format!("{prefix}{:016x}", compute_hash(name)).as_bytes())
    }
}

/// A datagram socket cannot connect to a stream socket, so a server that is there sees nothing of this probe.
fn is_unbound(file: &OwnedFd) -> bool {
    let address = format_address(format!("/proc/self/fd/{}", file.as_raw_fd()).as_bytes());
    let probe = rustix::net::socket_with(
        AddressFamily::UNIX,
        rustix::net::SocketType::DGRAM,
        rustix::net::SocketFlags::CLOEXEC,
        None,
    );
    probe.and_then(|probe| sys::connect_socket(probe.as_fd(), &address)) == Err(Errno::CONNREFUSED)
}

fn parse_address<'a>(socket: &OwnedFd, address: &'a [u8]) -> Result<Address<'a>> {
    if rustix::net::sockopt::socket_domain(socket)? != AddressFamily::UNIX {
        return Ok(Address::Other);
    }
    let name =
        address.strip_prefix(&UNIX_FAMILY).filter(|name| name.len() <= MAX_NAME_BYTES).ok_or(Errno::INVAL)?;
    Ok(match name.split(|byte| *byte == 0).next() {
        Some(path @ [_, ..]) => Address::Path(path),
        _ => Address::Abstract(name),
    })
}

fn format_address(name: &[u8]) -> Vec<u8> {
    [&UNIX_FAMILY, name].concat()
}
