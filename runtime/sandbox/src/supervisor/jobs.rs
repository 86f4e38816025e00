//! Runs one process tree at a time, and ensures that none of it outlives its leader or the broker.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

use abilitykit::model::command::Outcome;
use abilitykit::model::policy::{Level, Limits};
use abilitykit::model::{Error, OrInternal, Result};
use abilitykit::wire::{Frame, Stream};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{self, Pid, WaitOptions, WaitStatus};

use super::interceptor::{Interceptor, JobJournal};
use super::ipc_objects::IpcObjectMonitor;
use super::spawn::{Spawn, SpawnStep};
use super::terminal::Terminal;
use super::termination::{DESCENDANT_TIMEOUT, TerminationPhase, TerminationStep};
use super::{denials, sys, tree};
use crate::{SandboxSpec, SpawnRequest, SupervisorEvent, SupervisorRequest};

const SAMPLE_INTERVAL: Duration = Duration::from_millis(10);
/// Sampling sleeps this many times as long as it runs, however many processes the machine has.
const SAMPLE_BACKOFF_FACTOR: u32 = 20;

/// What building the sandbox leaves for its jobs. All of it is absent for an unconfined one.
#[derive(Default)]
pub struct Confinement {
    /// The Landlock ruleset that each job applies to itself.
    pub job_ruleset: Option<OwnedFd>,
    pub ipc_objects: IpcObjectMonitor,
    pub interceptor: Option<Interceptor>,
    /// Opened before Landlock applied.
    pub terminal: Option<Terminal>,
}

pub struct Supervisor<'a> {
    spec: &'a SandboxSpec,
    confinement: Confinement,
    /// The next job's stdin. Each job gets its own, since flags such as `O_NONBLOCK` would carry over.
    null_device: Option<OwnedFd>,
    child_signals: OwnedFd,
    notice_event: BorrowedFd<'static>,
    has_unkillable_processes: bool,
    job: Option<Job>,
}

struct Job {
    leader: Pid,
    started: Instant,
    is_start_reported: bool,
    status: Option<WaitStatus>,
    termination: Option<TerminationPhase>,
    /// Its leader was still running when it was told to stop.
    was_terminated: bool,
    descendants_killed: bool,
    next_sample: Option<Instant>,
    limit_exceeded: Option<&'static str>,
    /// Stdout and stderr, or the terminal. Held to the end, so that the client is not woken for their closing.
    outputs: Vec<OwnedFd>,
}

impl Job {
    /// Stderr reaches the user through every interface. A full pipe must not block the supervisor.
    fn print_error(&self, message: &str) {
        let is_writable = |fd: &&OwnedFd| {
            abilitykit::wire::poll_readiness(fd, PollFlags::OUT).is_ok_and(|events| events == PollFlags::OUT)
        };
        if let Some(stderr) = self.outputs.last().filter(is_writable) {
            let _ = rustix::io::write(stderr, format!("abilitykit: {message}\n").as_bytes());
        }
    }
}

impl<'a> Supervisor<'a> {
    pub fn new(spec: &'a SandboxSpec, confinement: Confinement, child_signals: OwnedFd) -> Result<Self> {
        let null_device = Some(open_null_device()?);
        Ok(Supervisor {
            spec,
            confinement,
            null_device,
            child_signals,
            notice_event: denials::open_notice_event().or_internal("create an eventfd")?,
            has_unkillable_processes: false,
            job: None,
        })
    }

    /// Returns when the broker has exited, or dropped the sandbox.
    pub fn run(mut self, broker: &mut Stream) {
        while self.poll_once(broker).is_ok() {}
        self.kill_tree();
        self.confinement.interceptor.as_ref().map(Interceptor::finish_job);
    }

    fn poll_once(&mut self, broker: &mut Stream) -> io::Result<()> {
        broker.send_all()?;
        while let Some(frame) = broker.next_frame()? {
            self.handle_request(frame, broker)?;
        }
        let get_deadline = |job: &Job| {
            job.termination.iter().map(TerminationPhase::get_deadline).chain(job.next_sample).min()
        };
        let deadline = self.job.as_ref().and_then(get_deadline);
        let timeout = deadline
            .and_then(|deadline| Timespec::try_from(deadline.saturating_duration_since(Instant::now())).ok());
        let mut sources = [broker.socket().as_fd(), self.child_signals.as_fd(), self.notice_event]
            .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        rustix::io::retry_on_intr(|| poll(&mut sources, timeout.as_ref()))?;
        let [has_requests, has_child_signal, has_notices] =
            sources.map(|source| !source.revents().is_empty());

        if has_notices {
            for notice in denials::take_notices().into_iter().filter(|_| self.job.is_some()) {
                broker.queue(Frame::notification(&SupervisorEvent::Notice(notice)));
            }
        }
        if has_child_signal {
            let _ = rustix::io::read(&self.child_signals, &mut [0; size_of::<libc::signalfd_siginfo>()]);
        }
        if let Some(job) = self.take_finished_job() {
            self.report_exit(job, broker)?;
        }
        if has_requests { broker.fill().map(drop) } else { Ok(()) }
    }

    fn handle_request(&mut self, frame: Frame, broker: &mut Stream) -> io::Result<()> {
        // A request about a job that has just ended finds none, because it precedes the next `Spawn`.
        match (frame.decode().map_err(io::Error::other)?, &self.job) {
            (SupervisorRequest::Spawn(request), None) => {
                match self.start_job(&request, frame.fds) {
                    Ok(master) if request.reports_start => {
                        broker.queue(Frame::notification(&SupervisorEvent::Started).with_fds(master))
                    }
                    Ok(_) => {}
                    Err(error) => broker.queue(Frame::notification(&SupervisorEvent::Failed(error))),
                }
                broker.send_all()?;
            }
            (SupervisorRequest::Signal(signal @ (libc::SIGSTOP | libc::SIGCONT)), Some(_)) => {
                self.signal_tree(signal)
            }
            (SupervisorRequest::Signal(signal), Some(job)) => {
                let leader = job.leader.as_raw_pid();
                // A terminal's keys send these to its foreground job, and not to the shell.
                let is_keyboard_signal = [libc::SIGINT, libc::SIGQUIT, libc::SIGTSTP].contains(&signal);
                let group = is_keyboard_signal.then(|| tree::find_foreground_group(leader)).flatten();
                sys::send_signal(-group.unwrap_or(leader), signal)
            }
            (SupervisorRequest::ResolveApproval { target, is_allowed }, Some(_)) => {
                if let Some(interceptor) = &self.confinement.interceptor {
                    interceptor.resolve_approval(&target, is_allowed);
                }
            }
            (SupervisorRequest::Stop, Some(job)) => match job.termination {
                Some(TerminationPhase::GracePeriod { .. }) => {}
                Some(TerminationPhase::WaitingForIdle { idle_poll_count: 0, .. }) => {
                    job.print_error("the session was stopped while processes that the command had started were still working");
                    self.terminate_tree()
                }
                _ => self.terminate_tree(),
            },
            _ => {}
        }
        Ok(())
    }

    /// Returns the master of the job's terminal, if it has one.
    fn start_job(&mut self, request: &SpawnRequest, mut fds: Vec<OwnedFd>) -> Result<Option<OwnedFd>> {
        if let Some((options, interceptor)) =
            request.tracking.as_ref().zip(self.confinement.interceptor.as_ref())
        {
            let file = fds.pop().ok_or(io::ErrorKind::NotFound.into());
            let journal = file.and_then(|file| JobJournal::new(file.into(), options));
            interceptor.start_tracking(journal.or_internal("receive the journal")?);
        }
        let data_file = fds.pop_if(|_| request.has_data_file);
        // A query of the previous job may have been answered after its end.
        denials::take_denials();
        let mut master = None;
        if let Some(size) = request.terminal {
            let terminal = self.confinement.terminal.take().map_or_else(Terminal::open, Ok)?;
            rustix::termios::tcsetwinsize(&terminal.master, size.check()?)
                .or_internal("set the terminal's size")?;
            (master, fds) = (Some(terminal.master), vec![terminal.slave]);
        } else if !request.stdin && fds.len() == 2 {
            fds.push(self.null_device.take().map_or_else(open_null_device, Ok)?);
        }
        let stdio = match &fds[..] {
            [terminal] if master.is_some() => [terminal; 3],
            [stdout, stderr, stdin] => [stdin, stdout, stderr],
            _ => {
                return Err(Error::internal(
                    "the command's pipes were not received; the limit on open files is reached",
                ));
            }
        };
        let to_c_string = |bytes: &[u8]| {
            CString::new(bytes).map_err(|_| Error::invalid("an argument contains a NUL character"))
        };
        let spawn = Spawn {
            argv: &request
                .argv
                .iter()
                .map(|argument| to_c_string(argument.as_bytes()))
                .collect::<Result<Vec<_>>>()?,
            env: &request
                .env
                .iter()
                .map(|(name, value)| to_c_string(format!("{name}={value}").as_bytes()))
                .collect::<Result<Vec<_>>>()?,
            directory: &to_c_string(request.directory.as_os_str().as_bytes())?,
            umask: request.umask,
            stdio: stdio.map(AsFd::as_fd),
            data_file: data_file.as_ref().map(AsFd::as_fd),
            is_terminal: master.is_some(),
            keeps_privileges: self.spec.level == Level::Unconfined,
            ruleset: self.confinement.job_ruleset.as_ref().map(AsFd::as_fd),
        };
        let started = Instant::now();
        let leader = spawn.start().map_err(|(step, cause)| match step {
            SpawnStep::Prepare => Error::internal(format!("cannot start a process: {cause}")),
            SpawnStep::EnterDirectory => {
                Error::invalid(format!("cannot enter workDir {}: {cause}", request.directory.display()))
            }
            SpawnStep::Execute => Error::invalid(format!("cannot run {}: {cause}", request.argv[0])),
        })?;
        // The client must notice when the command closes its stdin.
        fds.truncate(2);
        self.job = Some(Job {
            leader,
            started,
            is_start_reported: request.reports_start,
            status: None,
            termination: None,
            was_terminated: false,
            descendants_killed: false,
            next_sample: (self.spec.limits != Limits::default()).then_some(started + SAMPLE_INTERVAL),
            limit_exceeded: None,
            outputs: fds,
        });
        Ok(master)
    }

    /// Advances the job's termination, and takes the job once none of its processes is left.
    fn take_finished_job(&mut self) -> Option<Job> {
        if self.job.is_none() || self.reap_children(WaitOptions::NOHANG) {
            return self.job.take();
        }
        let (job, now) = (self.job.as_mut()?, Instant::now());
        if job.next_sample.is_some_and(|due| due <= now) {
            if let Some(limit) = tree::find_exceeded_limit(&self.spec.limits) {
                job.limit_exceeded = Some(limit);
                job.termination = Some(TerminationPhase::GracePeriod { deadline: now });
            }
            job.next_sample =
                Some(Instant::now() + SAMPLE_INTERVAL.max(now.elapsed() * SAMPLE_BACKOFF_FACTOR));
        }
        job.termination = job.termination.or(job.status.map(TerminationPhase::start_idle_wait));
        let activity = self.confinement.interceptor.as_ref().map_or(0, Interceptor::get_activity);
        match job.termination.as_mut()?.advance(&job.outputs, activity) {
            TerminationStep::Wait => None,
            TerminationStep::Terminate { is_working } => {
                if is_working && job.status.is_some_and(WaitStatus::exited) {
                    job.limit_exceeded = Some("descendantTimeout");
                    job.print_error(&format!("terminated processes that were still working {DESCENDANT_TIMEOUT:?} after the shell exited; end the command with `wait`"));
                }
                self.terminate_tree();
                None
            }
            TerminationStep::Kill => {
                job.descendants_killed |= job.status.is_some();
                self.kill_tree();
                self.job.take()
            }
        }
    }

    fn report_exit(&mut self, mut job: Job, broker: &mut Stream) -> io::Result<()> {
        for message in self.confinement.interceptor.iter().flat_map(Interceptor::finish_job) {
            job.limit_exceeded.get_or_insert("protectedPath");
            job.print_error(&message);
        }
        if !job.is_start_reported {
            broker.queue(Frame::notification(&SupervisorEvent::Started));
        }
        let outcome = Outcome {
            exit_code: job.status.and_then(WaitStatus::exit_status),
            signal_number: job.status.and_then(WaitStatus::terminating_signal),
            // The broker knows whether the cause was the timeout.
            time_out: job.was_terminated,
            execution_time: job.started.elapsed().as_millis() as u64,
            descendants_killed: job.descendants_killed,
            limit_exceeded: job.limit_exceeded.map(Into::into),
            denials: denials::take_denials(),
            ..Outcome::default()
        };
        let has_residual_state = self.has_unkillable_processes
            || self.confinement.ipc_objects.has_objects()
            || self.confinement.interceptor.as_ref().is_some_and(Interceptor::has_lost_relay);
        broker.queue(Frame::notification(&SupervisorEvent::Exited { outcome, has_residual_state }));
        broker.send_all()?;
        // After the report, so that no client waits for it.
        self.null_device = self.null_device.take().or_else(|| open_null_device().ok());
        Ok(())
    }

    /// Waits for one child as `options` specify, then reaps all others that have exited. True if none is left.
    fn reap_children(&mut self, mut options: WaitOptions) -> bool {
        loop {
            match (process::wait(options | tree::ALL_CHILDREN), &mut self.job) {
                (Ok(Some((pid, status))), Some(job)) if pid == job.leader => {
                    job.status = job.status.or(Some(status))
                }
                (Ok(Some(_)) | Err(Errno::INTR), _) => {}
                (Ok(None), _) => return false,
                (Err(_), _) => return true,
            }
            options = WaitOptions::NOHANG;
        }
    }

    fn terminate_tree(&mut self) {
        if let Some(job) = &mut self.job {
            job.termination = Some(TerminationPhase::start_grace_period());
            (job.was_terminated, job.descendants_killed) = (job.status.is_none(), job.status.is_some());
        }
        self.signal_tree(libc::SIGTERM);
        // A stopped process would not handle the TERM.
        self.signal_tree(libc::SIGCONT);
    }

    fn kill_tree(&mut self) {
        if self.spec.level == Level::Full {
            while !self.reap_children(WaitOptions::NOHANG) {
                self.signal_tree(libc::SIGKILL);
                self.reap_children(WaitOptions::empty());
            }
            return;
        }
        if let Some(job) = &self.job {
            // The group may have outlived its leader.
            sys::send_signal(-job.leader.as_raw_pid(), libc::SIGKILL);
        }
        self.has_unkillable_processes = !tree::kill_descendants(|| self.reap_children(WaitOptions::NOHANG));
    }

    fn signal_tree(&self, signal: i32) {
        if self.spec.level == Level::Full {
            return sys::send_signal(-1, signal);
        }
        tree::list_descendants().iter().for_each(|process| sys::send_signal(process.pid, signal));
    }
}

fn open_null_device() -> Result<OwnedFd> {
    File::open("/dev/null").map(Into::into).or_internal("open /dev/null")
}
