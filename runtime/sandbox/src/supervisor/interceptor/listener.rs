//! The seccomp notification descriptor.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use rustix::io::{Errno, Result};

/// Linux 6.6: the two sides hand over on one processor, as in a synchronous call.
const SYNC_WAKE_UP: usize = 1;

pub struct Listener(OwnedFd);

/// An intercepted system call, whose thread waits for a [`Reply`].
#[derive(Clone, Copy)]
pub struct Call {
    pub id: u64,
    pub thread_id: u32,
    pub number: libc::c_long,
    pub arguments: [u64; 6],
}

pub enum Reply {
    Success,
    /// The kernel runs the call. It reads the arguments in memory again, so this never follows a check of those.
    Continue,
    Descriptor {
        fd: OwnedFd,
        is_close_on_exec: bool,
        must_close_first: bool,
    },
}

impl Listener {
    pub fn new(fd: OwnedFd) -> Listener {
        // SAFETY: the argument is an integer. An older kernel refuses the request, which only costs time.
        unsafe { libc::ioctl(fd.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
        Listener(fd)
    }

    pub fn receive_call(&self) -> Result<Call> {
        // SAFETY: the struct is plain integers, and the kernel requires it zeroed.
        let mut request: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        self.ioctl(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut request)?;
        Ok(Call {
            id: request.id,
            thread_id: request.pid,
            number: request.data.nr.into(),
            arguments: request.data.args,
        })
    }

    /// False once the thread has been killed or interrupted.
    pub fn is_waiting(&self, call: &Call) -> bool {
        self.ioctl(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut { call.id }).is_ok()
    }

    pub fn send_reply(&self, call: &Call, reply: Result<Reply>) {
        let send = |value: i32, error: i32, flags: libc::c_ulong| {
            let mut response =
                libc::seccomp_notif_resp { id: call.id, val: value.into(), error, flags: flags as u32 };
            let _ = self.ioctl(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response);
        };
        match reply {
            Ok(Reply::Success) => send(0, 0, 0),
            Ok(Reply::Continue) => send(0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE),
            Ok(Reply::Descriptor { fd, is_close_on_exec, must_close_first }) => {
                let mut request = libc::seccomp_notif_addfd {
                    id: call.id,
                    flags: if must_close_first { 0 } else { libc::SECCOMP_ADDFD_FLAG_SEND as u32 },
                    srcfd: fd.as_raw_fd() as u32,
                    newfd: 0,
                    newfd_flags: if is_close_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
                };
                let added = self.ioctl(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut request);
                drop(fd);
                match added {
                    Ok(number) if must_close_first => send(number, 0, 0),
                    Ok(_) => {}
                    Err(error) => send(0, -error.raw_os_error(), 0),
                }
            }
            Err(error) => send(0, -error.raw_os_error(), 0),
        }
    }

    fn ioctl<T>(&self, request: libc::Ioctl, argument: &mut T) -> Result<i32> {
        // SAFETY: each request above is paired with the struct that the kernel defines for it.
        match unsafe { libc::ioctl(self.0.as_raw_fd(), request, std::ptr::from_mut(argument)) } {
            -1 => Err(Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO)),
            value => Ok(value),
        }
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
