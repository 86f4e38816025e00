//! Assigns jobs to sandboxes, and turns their supervisors' messages into events.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use abilitykit::model::command::Outcome;
use abilitykit::model::command::denial::JobNotice;
use abilitykit::model::{Error, OrInternal, Result};
use abilitykit::wire::Frame;
use abilitykit_sandbox::{
    BootstrapConfig, ChangeMonitor, ConnectionListener, Launcher, Sandbox, SandboxSpec, SharedNamespace,
    SpawnRequest, SupervisorEvent, SupervisorRequest,
};
use rustc_hash::FxHashMap;
use rustix::event::epoll::EventFlags;

use super::groups::{Group, Lease, LeaseTable};
use super::idle_list::IdleList;
use super::spec_cache::SpecCache;
use crate::identity::Caller;
use crate::ids::{JobOwner, PeerId, SandboxId};
use crate::planner::{CachedSandboxSpec, SandboxKey};
use crate::process;
use crate::reactor::{Poller, Source};

/// Lets the job of a new sandbox start before the next sandbox is prewarmed.
const PREWARM_DELAY: Duration = Duration::from_millis(8);

pub struct SandboxPool {
    poller: Poller,
    launcher: Arc<Launcher>,
    sandboxes: FxHashMap<SandboxId, PooledSandbox>,
    idle: IdleList<CachedSandboxSpec>,
    leases: LeaseTable<SharedNamespace>,
    specs: SpecCache<SandboxKey, CachedSandboxSpec>,
    change_monitor: ChangeMonitor,
    /// Launched and waiting for its specification, which saves the next new sandbox 2 ms.
    prewarmed_sandbox: Option<Sandbox>,
    /// That of the last new sandbox, and so of `prewarmed_sandbox`.
    bootstrap_config: Option<BootstrapConfig>,
    prewarm_deadline: Option<Instant>,
    events: VecDeque<PoolEvent>,
}

struct PooledSandbox {
    stream: Sandbox,
    /// The sandbox of its network relay, which ends with it.
    _relay: Option<Sandbox>,
    connection_listener: Option<ConnectionListener>,
    /// Present if the sandbox can be reused.
    spec: Option<Rc<CachedSandboxSpec>>,
    group: Option<Rc<Group<SharedNamespace>>>,
    /// Held while a job runs.
    lease: Option<Rc<Lease<SharedNamespace>>>,
    /// The owner and identity of the running job.
    job: Option<(JobOwner, Caller)>,
    awaits_writable: bool,
}

pub struct Job {
    pub owner: JobOwner,
    /// The identity of its processes when they connect to the broker.
    pub identity: Caller,
    pub request: SpawnRequest,
    /// The standard streams, as [`SupervisorRequest::Spawn`] lists them.
    pub fds: Vec<OwnedFd>,
}

pub enum PoolEvent {
    /// `fds` holds the terminal's master, if the job has a terminal.
    JobStarted {
        owner: JobOwner,
        fds: Vec<OwnedFd>,
    },
    JobNotice {
        owner: JobOwner,
        notice: JobNotice,
    },
    JobExited {
        owner: JobOwner,
        outcome: Result<Outcome>,
    },
    /// A confined process has connected to the broker.
    ClientConnected {
        socket: OwnedFd,
        caller: Result<Caller>,
    },
}

impl SandboxPool {
    pub fn new(launcher: &Arc<Launcher>, poller: &Poller) -> SandboxPool {
        SandboxPool {
            poller: poller.clone(),
            launcher: launcher.clone(),
            sandboxes: FxHashMap::default(),
            idle: IdleList::new(process::get_descriptor_limit()),
            leases: LeaseTable::new(),
            specs: SpecCache::new(),
            change_monitor: ChangeMonitor::default(),
            prewarmed_sandbox: None,
            bootstrap_config: None,
            prewarm_deadline: None,
            events: VecDeque::new(),
        }
    }

    pub fn pop_event(&mut self) -> Option<PoolEvent> {
        self.events.pop_front()
    }

    pub fn has_running_jobs(&self) -> bool {
        self.sandboxes.len() > self.idle.len()
    }

    /// Returns the cached specification for `key`, unless a file that it depends on has changed.
    pub fn get_or_build_spec(
        &mut self,
        key: SandboxKey,
        build_spec: impl FnOnce(&SandboxKey) -> Result<CachedSandboxSpec>,
    ) -> Result<Rc<CachedSandboxSpec>> {
        if let Some(spec) = self.specs.get(&key) {
            let is_current = || self.change_monitor.is_current(&spec.snapshot);
            if process::run_as_user(key.user.as_ref(), is_current).unwrap_or(false) {
                return Ok(spec.clone());
            }
            self.specs.remove(&key);
        }
        // The sandbox starts on another processor while the specification is built.
        self.prewarm_sandbox();
        let spec = build_spec(&key).map(Rc::new).inspect(|spec| self.specs.insert(key, spec.clone()));
        self.evict_outdated_sandboxes();
        spec
    }

    /// Call it when something that specifications depend on has changed. It also evicts every idle sandbox.
    pub fn invalidate_specs(&mut self) {
        self.specs.clear();
        self.evict_outdated_sandboxes();
    }

    fn evict_outdated_sandboxes(&mut self) {
        for id in self.idle.take_where(|spec| !self.specs.contains_spec(spec)) {
            self.sandboxes.remove(&id);
        }
    }

    /// Runs `job` in an idle sandbox of `spec`, or else in a new one, which is then kept for reuse. It joins the
    /// group of `client`'s other running jobs with the same project and policy.
    pub fn start_job(&mut self, spec: &Rc<CachedSandboxSpec>, client: PeerId, job: Job) -> Result<SandboxId> {
        let lease_key = (client, spec.sharing_key);
        let lease = self.leases.find_lease(&lease_key);
        let get_group = |id| self.sandboxes.get(&id).and_then(|sandbox| sandbox.group.clone());
        let idle = self
            .idle
            .take_matching(spec, |id| get_group(id).is_some_and(|group| group.admits(lease.as_ref())));
        let group = match idle.and_then(get_group).or(lease.as_ref().map(|lease| lease.0.clone())) {
            Some(group) => group,
            None => Group::new(SharedNamespace::new().or_internal("create a group of sandboxes")?),
        };
        let id = match idle {
            Some(id) => id,
            None => self.launch_sandbox(
                &spec.spec,
                spec.spec.is_reusable().then(|| spec.clone()),
                Some(group.clone()),
            )?,
        };
        let lease = lease.unwrap_or_else(|| self.leases.create_lease(lease_key, group));
        self.sandboxes.entry(id).and_modify(|sandbox| sandbox.lease = Some(lease));
        self.assign_job(id, job)
    }

    /// Runs `job` in a new sandbox, which ends with it.
    pub fn start_unpooled_job(&mut self, spec: &SandboxSpec, job: Job) -> Result<SandboxId> {
        let id = self.launch_sandbox(spec, None, None)?;
        self.assign_job(id, job)
    }

    pub fn signal_job(&mut self, id: SandboxId, signal: i32) {
        self.send_frame(id, Frame::notification(&SupervisorRequest::Signal(signal)));
    }

    pub fn resolve_approval(&mut self, id: SandboxId, target: String, is_allowed: bool) {
        self.send_frame(id, Frame::notification(&SupervisorRequest::ResolveApproval { target, is_allowed }));
    }

    /// Sends SIGTERM to the job's processes, and then SIGKILL.
    pub fn stop_job(&mut self, id: SandboxId) {
        self.send_frame(id, Frame::notification(&SupervisorRequest::Stop));
    }

    fn prewarm_sandbox(&mut self) {
        if let (None, Some(bootstrap_config)) = (&self.prewarmed_sandbox, &self.bootstrap_config) {
            self.prewarmed_sandbox = self.launcher.launch(bootstrap_config).ok();
        }
    }

    fn take_prewarmed_or_launch(&mut self, bootstrap_config: BootstrapConfig) -> Result<Sandbox> {
        let is_compatible = self.bootstrap_config.as_ref() == Some(&bootstrap_config);
        let bootstrap_config = self.bootstrap_config.insert(bootstrap_config);
        // Before it has a specification, a sandbox writes only to report a failure.
        if let Some(mut sandbox) = self.prewarmed_sandbox.take()
            && is_compatible
            && matches!(sandbox.fill(), Ok(false))
        {
            return Ok(sandbox);
        }
        self.launcher.launch(bootstrap_config)
    }

    fn launch_sandbox(
        &mut self,
        spec: &SandboxSpec,
        cached_spec: Option<Rc<CachedSandboxSpec>>,
        group: Option<Rc<Group<SharedNamespace>>>,
    ) -> Result<SandboxId> {
        let (id, frame) = (SandboxId::generate(), Frame::notification(spec).into_result()?);
        let group_fds = group
            .as_ref()
            .map(|group| group.namespace.duplicate_fds())
            .transpose()
            .or_internal("start a sandbox")?;
        let mut stream = self.take_prewarmed_or_launch(spec.bootstrap_config())?;
        stream.queue(frame.with_fds(group_fds.unwrap_or_default()));
        let (relay, relay_socket) =
            spec.relay.as_ref().map(|plan| plan.launch_relay(&self.launcher)).transpose()?.unzip();
        if let Some(socket) = relay_socket {
            stream.queue(Frame::notification(&()).with_fds([socket]));
        }
        self.prewarm_deadline.get_or_insert_with(|| Instant::now() + PREWARM_DELAY);
        self.poller.register(stream.socket(), Source::Sandbox(id), EventFlags::IN)?;
        let sandbox = PooledSandbox {
            stream,
            _relay: relay,
            connection_listener: None,
            spec: cached_spec,
            group,
            lease: None,
            job: None,
            awaits_writable: false,
        };
        self.sandboxes.insert(id, sandbox);
        Ok(id)
    }

    fn assign_job(&mut self, id: SandboxId, Job { owner, identity, request, fds }: Job) -> Result<SandboxId> {
        let frame = Frame::notification(&SupervisorRequest::Spawn(Box::new(request))).into_result();
        let frame = frame.inspect_err(|_| _ = self.sandboxes.remove(&id))?;
        self.sandboxes.entry(id).and_modify(|sandbox| sandbox.job = Some((owner, identity)));
        self.send_frame(id, frame.with_fds(fds));
        Ok(id)
    }

    fn send_frame(&mut self, id: SandboxId, frame: Frame) {
        if let Some(sandbox) = self.sandboxes.get_mut(&id) {
            sandbox.stream.queue(frame);
            sandbox.flush(id, &self.poller);
        }
    }

    pub fn handle_readiness(&mut self, id: SandboxId) {
        let Some(sandbox) = self.sandboxes.get_mut(&id) else { return };
        sandbox.flush(id, &self.poller);
        if sandbox.stream.fill().is_err() {
            tracing::warn!(sandbox = id.0, "a sandbox's supervisor exited unexpectedly");
            return self.finish_job(id, Err(Error::internal("the sandbox's supervisor was killed")));
        }
        while let Some(sandbox) = self.sandboxes.get_mut(&id)
            && let Ok(Some(mut frame)) = sandbox.stream.next_frame()
        {
            match frame.decode().unwrap_or_else(SupervisorEvent::Failed) {
                SupervisorEvent::Ready => {
                    let register = |fd: &OwnedFd| {
                        self.poller.register(fd, Source::ConnectionListener(id), EventFlags::IN).is_ok()
                    };
                    sandbox.connection_listener = frame.fds.pop().filter(register).map(ConnectionListener);
                }
                SupervisorEvent::Started => {
                    let owner = sandbox.job.as_ref().map(|(owner, _)| owner.clone());
                    self.events.extend(owner.map(|owner| PoolEvent::JobStarted { owner, fds: frame.fds }));
                }
                SupervisorEvent::Notice(notice) => {
                    let owner = sandbox.job.as_ref().map(|(owner, _)| owner.clone());
                    self.events.extend(owner.map(|owner| PoolEvent::JobNotice { owner, notice }));
                }
                SupervisorEvent::Exited { outcome, has_residual_state } => {
                    sandbox.spec.take_if(|_| has_residual_state);
                    self.finish_job(id, Ok(outcome));
                }
                SupervisorEvent::Failed(error) => {
                    tracing::warn!(
                        sandbox = id.0,
                        code = error.code as i32,
                        "a sandbox or its job failed to start"
                    );
                    self.finish_job(id, Err(error));
                }
            }
        }
    }

    fn finish_job(&mut self, id: SandboxId, outcome: Result<Outcome>) {
        let Some(sandbox) = self.sandboxes.get_mut(&id) else { return };
        let owner = sandbox.job.take().map(|(owner, _)| owner);
        sandbox.lease = None;
        self.idle.remove(id);
        let evicted = match &sandbox.spec {
            Some(spec) if outcome.is_ok() && self.specs.contains_spec(spec) => {
                self.idle.push(id, spec.clone(), Instant::now())
            }
            _ => Some(id),
        };
        if let Some(evicted) = evicted {
            self.sandboxes.remove(&evicted);
        }
        self.events.extend(owner.map(|owner| PoolEvent::JobExited { owner, outcome }));
    }

    /// A sandbox holds one process tree at a time, so its job identifies the process that is connecting.
    pub fn handle_connection_request(&mut self, id: SandboxId, flags: EventFlags) {
        let Some(sandbox) = self.sandboxes.get_mut(&id) else { return };
        if flags.intersects(EventFlags::HUP | EventFlags::ERR) {
            sandbox.connection_listener = None;
        }
        let Some(Ok((socket, pid))) =
            sandbox.connection_listener.as_ref().map(ConnectionListener::accept_connection)
        else {
            return;
        };
        let caller = match &sandbox.job {
            Some((_, identity)) => Ok(Caller { pid, ..identity.clone() }),
            None => Err(Error::internal("the sandbox has no job")),
        };
        self.events.push_back(PoolEvent::ClientConnected { socket, caller });
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.prewarm_deadline.into_iter().chain(self.idle.next_deadline()).min()
    }

    pub fn handle_timeouts(&mut self, now: Instant) {
        if self.prewarm_deadline.take_if(|deadline| *deadline <= now).is_some() {
            self.prewarm_sandbox();
        }
        for id in self.idle.take_expired(now) {
            self.sandboxes.remove(&id);
        }
    }
}

impl PooledSandbox {
    fn flush(&mut self, id: SandboxId, poller: &Poller) {
        // After a write error the stream reads as ended, and the reader handles that.
        let awaits_writable = matches!(self.stream.flush(), Ok(false));
        if std::mem::replace(&mut self.awaits_writable, awaits_writable) != awaits_writable {
            let interest = if awaits_writable { EventFlags::IN | EventFlags::OUT } else { EventFlags::IN };
            poller.set_interest(self.stream.socket(), Source::Sandbox(id), interest);
        }
    }
}
