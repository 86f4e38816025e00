//! The caller's descriptors as a command's stdio.
//!
//! The command never holds one of them. With it, it could reopen the file in another mode through `/proc/self/fd`,
//! change its mode, seek or truncate it, inject input into a terminal, or pass descriptors over a socket. It gets a
//! pipe, and a thread copies the bytes. The I/O loop cannot, as the descriptor may be a file or in blocking mode.

use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::{Arc, Mutex};

use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};
use rustix::fs::{FileType, MemfdFlags, OFlags, SealFlags};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags};
use rustix::pipe::{PipeFlags, SpliceFlags};

use crate::client::lock;
use crate::client::spawn::spawn_with_signals_blocked;
use crate::model::{Code, Error, OrInternal, Result};
use crate::wire::CloseOnForkFd;

const BUFFER_BYTES: usize = 128 << 10;
const MAX_INPUT_BYTES: usize = 64 << 20;
const STREAM_NAMES: [&str; 3] = ["stdin", "stdout", "stderr"];

/// Duplicates of the caller's descriptors for stdin, stdout and stderr.
#[derive(Default)]
pub struct Descriptors {
    streams: [Option<Descriptor>; 3],
    /// Stdout and stderr are one descriptor. They share a pipe, which keeps their order.
    is_output_merged: bool,
}

struct Descriptor {
    fd: CloseOnForkFd,
    file_type: FileType,
}

impl Descriptors {
    /// `numbers` are for stdin, stdout and stderr; -1 leaves a stream as it is.
    pub fn duplicate(numbers: [RawFd; 3]) -> Result<Descriptors> {
        let is_output_merged = numbers[1] != -1 && numbers[1] == numbers[2];
        let mut streams = [None, None, None];
        for (index, number) in numbers.into_iter().enumerate().take(if is_output_merged { 2 } else { 3 }) {
            let describe = |cause| {
                Error::invalid(format!("descriptor {number} cannot be {}: {cause}", STREAM_NAMES[index]))
            };
            streams[index] = (number != -1)
                .then(|| Descriptor::duplicate(number, index == 0))
                .transpose()
                .map_err(describe)?;
        }
        Ok(Descriptors { streams, is_output_merged })
    }

    pub fn is_empty(&self) -> bool {
        self.streams.iter().all(Option::is_none)
    }

    pub fn has_stdin(&self) -> bool {
        self.streams[0].is_some()
    }
}

impl Descriptor {
    fn duplicate(number: RawFd, is_input: bool) -> io::Result<Descriptor> {
        if number < 0 {
            return Err(Errno::BADF.into());
        }
        // SAFETY: the number is only duplicated, which fails if it is not open.
        let fd = rustix::io::fcntl_dupfd_cloexec(unsafe { BorrowedFd::borrow_raw(number) }, 3)?;
        let (flags, file_type) =
            (rustix::fs::fcntl_getfl(&fd)?, FileType::from_raw_mode(rustix::fs::fstat(&fd)?.st_mode));
        let (wrong_mode, problem) = if is_input {
            (OFlags::WRONLY, "it is not open for reading")
        } else {
            (OFlags::RDONLY, "it is not open for writing")
        };
        if file_type.is_dir() {
            Err(Errno::ISDIR.into())
        } else if flags.contains(OFlags::PATH) || flags & OFlags::RWMODE == wrong_mode {
            Err(io::Error::other(problem))
        } else {
            Ok(Descriptor { fd: CloseOnForkFd::new(fd)?, file_type })
        }
    }

    /// The descriptor's `O_NONBLOCK` flag is shared with the caller, so it cannot be set.
    fn read(&self, buffer: &mut [u8]) -> rustix::io::Result<usize> {
        match self.file_type {
            FileType::Socket => {
                rustix::net::recv(&self.fd, buffer, RecvFlags::DONTWAIT).map(|(count, _)| count)
            }
            _ => rustix::io::read(&self.fd, buffer),
        }
    }

    fn write(&self, bytes: &[u8]) -> rustix::io::Result<usize> {
        match self.file_type {
            FileType::Socket => rustix::net::send(&self.fd, bytes, SendFlags::DONTWAIT | SendFlags::NOSIGNAL),
            _ => rustix::io::write(&self.fd, bytes),
        }
    }
}

/// A sealed file in memory that holds a command's whole stdin.
pub fn create_input_file(input: &[u8]) -> Result<OwnedFd> {
    if input.len() > MAX_INPUT_BYTES {
        return Err(Error::invalid(format!(
            "input is {} bytes; the limit is {MAX_INPUT_BYTES}",
            input.len()
        )));
    }
    let create = || -> io::Result<OwnedFd> {
        let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
        let mut file = std::fs::File::from(rustix::fs::memfd_create("input", flags)?);
        file.write_all(input)?;
        rustix::fs::seek(&file, rustix::fs::SeekFrom::Start(0))?;
        rustix::fs::fcntl_add_seals(&file, SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK)?;
        Ok(file.into())
    };
    create().or_internal("store the command's input")
}

/// Receives the first error of any copy, once all have ended.
type FinishCallback = Box<dyn FnOnce(Result<()>) + Send>;

/// The threads that copy one session's streams. Dropping it stops them.
pub(super) struct Copiers {
    shared: Arc<Shared>,
    /// The caller's stdin and its pipe. It is not read before the command has started, so a refusal consumes nothing.
    pending_input: Option<[Descriptor; 2]>,
}

/// The eventfds are never read, so each stays readable once it is signalled.
struct Shared {
    /// Signalled when the command has exited, so that its pipes hold all remaining output.
    exited: CloseOnForkFd,
    /// Signalled when no copy may wait for a reader any longer.
    abandoned: CloseOnForkFd,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    running_count: usize,
    error: Option<Error>,
    on_finish: Option<FinishCallback>,
}

impl Copiers {
    /// Starts copying output, and stores the command's ends in `pipes`: stdout, stderr and stdin.
    pub fn start(descriptors: Descriptors, pipes: &mut [Option<OwnedFd>; 3]) -> io::Result<Copiers> {
        let create_event = || CloseOnForkFd::new(eventfd(0, EventfdFlags::CLOEXEC)?);
        let shared =
            Shared { exited: create_event()?, abandoned: create_event()?, progress: Mutex::default() };
        let mut copiers = Copiers { shared: Arc::new(shared), pending_input: None };
        for (index, descriptor) in descriptors.streams.into_iter().enumerate() {
            let Some(descriptor) = descriptor else { continue };
            let (read, write) = rustix::pipe::pipe_with(PipeFlags::CLOEXEC)?;
            let (own_end, child_end) = if index == 0 { (write, read) } else { (read, write) };
            let pipe = Descriptor { fd: CloseOnForkFd::nonblocking(own_end)?, file_type: FileType::Fifo };
            if index == 1 && descriptors.is_output_merged {
                pipes[1] = Some(child_end.try_clone()?);
            }
            pipes[(index + 2) % 3] = Some(child_end);
            if index == 0 {
                copiers.pending_input = Some([descriptor, pipe]);
            } else {
                copiers.spawn_copy(index, [descriptor, pipe])?;
            }
        }
        Ok(copiers)
    }

    pub fn start_input(&mut self) -> io::Result<()> {
        self.pending_input.take().map_or(Ok(()), |ends| self.spawn_copy(0, ends))
    }

    fn spawn_copy(&self, index: usize, [descriptor, pipe]: [Descriptor; 2]) -> io::Result<()> {
        let (shared, mut progress) = (self.shared.clone(), lock(&self.shared.progress));
        spawn_with_signals_blocked("abilitykit-copy", move || shared.run_copy(index, descriptor, pipe))?;
        progress.running_count += 1;
        Ok(())
    }

    /// Call it when the command has exited. Returns the result if every copy has ended; otherwise `on_finish` gets it.
    pub fn finish(&self, on_finish: FinishCallback) -> Option<Result<()>> {
        signal_event(&self.shared.exited);
        let mut progress = lock(&self.shared.progress);
        if progress.running_count == 0 {
            return Some(progress.error.take().map_or(Ok(()), Err));
        }
        progress.on_finish = Some(on_finish);
        None
    }

    /// Output that the caller's descriptor does not accept immediately is dropped from now on.
    pub fn abandon(&self) {
        signal_event(&self.shared.abandoned);
    }
}

impl Drop for Copiers {
    fn drop(&mut self) {
        signal_event(&self.shared.exited);
        self.abandon();
    }
}

impl Shared {
    fn run_copy(&self, index: usize, descriptor: Descriptor, pipe: Descriptor) {
        let result = if index == 0 {
            copy_bytes(&descriptor, &pipe, |fd, flags| {
                Ok(!wait_for_either(fd, flags, &self.exited)?.is_signalled)
            })
        } else {
            copy_bytes(&pipe, &descriptor, |fd, flags| {
                if flags == PollFlags::IN {
                    return Ok(wait_for_either(fd, flags, &self.exited)?.is_ready);
                }
                wait_for_either(fd, flags, &self.abandoned)?.is_ready.then_some(true).ok_or(Errno::CANCELED)
            })
        };
        // Before the result, so that the caller's reader sees EOF by then.
        drop((descriptor, pipe));
        let mut progress = lock(&self.progress);
        // A reader that has gone is no error. The command gets SIGPIPE, as in a pipeline.
        if let Some(cause) = result.err().filter(|cause| *cause != Errno::PIPE) {
            let detail =
                format!("cannot copy the command's {} through its descriptor: {cause}", STREAM_NAMES[index]);
            let code = if cause == Errno::CANCELED { Code::Aborted } else { Code::WriteFailed };
            progress.error.get_or_insert(code.with_detail(detail));
        }
        progress.running_count -= 1;
        if progress.running_count == 0
            && let Some(on_finish) = progress.on_finish.take()
        {
            let error = progress.error.take();
            drop(progress);
            on_finish(error.map_or(Ok(()), Err));
        }
    }
}

/// Copies until EOF, or until `wait_until_ready` returns false.
fn copy_bytes(
    source: &Descriptor,
    destination: &Descriptor,
    wait_until_ready: impl Fn(BorrowedFd, PollFlags) -> rustix::io::Result<bool>,
) -> rustix::io::Result<()> {
    let is_spliced = source.file_type.is_fifo() && destination.file_type.is_fifo();
    let (mut buffer, mut unwritten) = (vec![0; if is_spliced { 0 } else { BUFFER_BYTES }], 0..0);
    loop {
        if (unwritten.is_empty() && !wait_until_ready(source.fd.as_fd(), PollFlags::IN)?)
            || ((is_spliced || !unwritten.is_empty())
                && !wait_until_ready(destination.fd.as_fd(), PollFlags::OUT)?)
        {
            return Ok(());
        }
        let count = if is_spliced {
            rustix::pipe::splice(&source.fd, None, &destination.fd, None, BUFFER_BYTES, SpliceFlags::NONBLOCK)
        } else if unwritten.is_empty() {
            source.read(&mut buffer).inspect(|count| unwritten = 0..*count)
        } else {
            destination.write(&buffer[unwritten.clone()]).inspect(|count| unwritten.start += count)
        };
        match count {
            Ok(0) => return Ok(()),
            Ok(_) | Err(Errno::AGAIN | Errno::INTR) => {}
            Err(cause) => return Err(cause),
        }
    }
}

struct Readiness {
    is_ready: bool,
    is_signalled: bool,
}

fn wait_for_either(fd: BorrowedFd, flags: PollFlags, event: &CloseOnForkFd) -> rustix::io::Result<Readiness> {
    // The event is polled first, so that `fd` includes all that was written before the signal.
    let mut sources = [PollFd::new(event, PollFlags::IN), PollFd::from_borrowed_fd(fd, flags)];
    rustix::io::retry_on_intr(|| poll(&mut sources, None))?;
    let [is_signalled, is_ready] = sources.map(|source| !source.revents().is_empty());
    Ok(Readiness { is_ready, is_signalled })
}

fn signal_event(event: &CloseOnForkFd) {
    let _ = rustix::io::write(event, &1u64.to_ne_bytes());
}
