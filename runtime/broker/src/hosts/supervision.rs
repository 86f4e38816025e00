//! Starts hosts, sends them requests, and stops those that are idle, draining or blocked.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use abilitykit::model::command::Outcome;
use abilitykit::model::command::denial::{Denial, DenialKind};
use abilitykit::model::{Error, OrInternal, Result};
use abilitykit::wire::Frame;
use abilitykit::wire::channel::End;
use abilitykit::wire::discovery::HOST_VARIABLE;
use abilitykit::wire::protocol::{HostRequest, Notification, RunningHost};
use abilitykit_bundle::Runtime;
use abilitykit_sandbox::SpawnRequest;
use rustc_hash::FxHashMap;

use super::daemons::DaemonTable;
use super::host::{ControlChannel, Host, HostKind, HostState};
use super::launch::{GATEWAY_EXECUTABLE, HostLaunch};
use super::output::HostOutput;
use crate::config::Config;
use crate::identity::{Caller, Role};
use crate::ids::{HostId, JobOwner, PeerId, ReplyAddress};
use crate::log_file::LogFile;
use crate::pool::{Job, SandboxPool};
use crate::process;
use crate::reactor::{Poller, TimerQueue};
use crate::state_directory::StateDirectory;
use crate::transport::{Response, Transport};

/// From [`HostRequest::Exit`] to SIGTERM.
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);
/// From [`HostRequest::Ping`] to SIGKILL.
const PING_TIMEOUT: Duration = Duration::from_millis(500);
/// From the last heartbeat to SIGKILL. A host that is computing sends heartbeats, and cannot answer a ping.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(2);
/// From the deadline of a draining host's last call to SIGKILL.
const DRAIN_TIMEOUT_MARGIN: Duration = Duration::from_secs(2);
/// Above the longest timeout of a skill call. It bounds what a host can ask for.
const MAX_DRAIN_TIMEOUT: Duration = Duration::from_hours(1);

pub struct Hosts {
    state_directory: Arc<StateDirectory>,
    poller: Poller,
    hosts: FxHashMap<HostId, Host>,
    by_peer: FxHashMap<PeerId, HostId>,
    /// They have no state to supervise, so most methods ignore their ids.
    pub daemons: DaemonTable,
    timers: TimerQueue<Timeout>,
    events: VecDeque<HostEvent>,
}

pub enum HostEvent {
    /// A draining host has no open call left, so its connections can close.
    Drained(HostId),
    /// A host has answered a ping, and accepts instances again.
    Responsive,
    /// `error` is for its remaining callers.
    Exited { id: HostId, error: Error },
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Timeout {
    Idle(HostId),
    /// A probing or draining host has made no progress.
    Blocked(HostId),
    Exit(HostId),
}

impl Hosts {
    pub fn new(state_directory: &Arc<StateDirectory>, poller: &Poller) -> Hosts {
        Hosts {
            state_directory: state_directory.clone(),
            poller: poller.clone(),
            hosts: FxHashMap::default(),
            by_peer: FxHashMap::default(),
            daemons: DaemonTable::default(),
            timers: TimerQueue::default(),
            events: VecDeque::new(),
        }
    }

    pub fn pop_event(&mut self) -> Option<HostEvent> {
        self.events.pop_front()
    }

    pub fn find_host_by_peer(&self, peer: PeerId) -> Option<HostId> {
        self.by_peer.get(&peer).copied().or_else(|| self.daemons.find_by_peer(peer))
    }

    /// The host of this kind that accepts new instances.
    pub fn find_available_host(&self, kind: &HostKind) -> Option<HostId> {
        self.hosts.iter().find(|(_, host)| host.kind == *kind && host.accepts_instances()).map(|(id, _)| *id)
    }

    pub fn list_host_ids(&self, predicate: impl Fn(&HostKind) -> bool) -> Vec<HostId> {
        self.hosts.iter().filter(|(_, host)| predicate(&host.kind)).map(|(id, _)| *id).collect()
    }

    /// An app's data has one writer, so a connect waits while this is true.
    pub fn has_blocking_host(&self, kind: &HostKind) -> bool {
        self.hosts.values().any(|host| host.kind == *kind && host.blocks_connects())
    }

    pub fn launch_host(&mut self, launch: HostLaunch, pool: &mut SandboxPool) -> Result<HostId> {
        let HostLaunch { kind, spec, argv, mut env, directory, stdin } = launch;
        let (id, token) = (HostId::generate(), process::generate_token().or_internal("generate a token")?);
        env.insert(HOST_VARIABLE.into(), token.clone());
        let _ = self.state_directory.create_private_directory(&self.state_directory.logs_path(), None);
        let log = LogFile::new(self.state_directory.log_path(kind.log_name()));
        let (output, output_fds) = HostOutput::new(id, log, &self.poller)?;
        let role = match &kind {
            HostKind::App(key) => Role::App { bundle: key.bundle.clone(), clone: key.clone },
            HostKind::Gateway => Role::Gateway,
        };
        let mut identity =
            Caller { account: kind.account(), user: spec.user.clone(), ..Caller::new(role, 0) };
        identity.uid = spec.user.as_ref().map_or(identity.uid, |user| user.uid);
        let request = SpawnRequest {
            argv,
            env,
            directory,
            umask: 0o077,
            terminal: None,
            has_data_file: false,
            stdin: stdin.is_some(),
            reports_start: false,
            tracking: None,
        };
        let job = Job {
            owner: JobOwner::Host(id),
            identity,
            request,
            fds: output_fds.into_iter().chain(stdin).collect(),
        };
        let (state, sandbox) = if self.has_stopping_predecessor(&kind) {
            (HostState::Queued(Box::new((spec, job))), None)
        } else {
            (HostState::Running, Some(pool.start_unpooled_job(&spec, job)?))
        };
        tracing::info!(host = id.0, bundle = kind.log_name(), "starting a host");
        let host = Host {
            kind,
            state,
            sandbox,
            pid: None,
            control: ControlChannel::Pending { token, unsent_frames: Vec::new() },
            output,
            last_heartbeat_time: None,
            instance_count: 0,
            pending_operation_count: 0,
            is_flushing: false,
            is_persistent: false,
        };
        self.hosts.insert(id, host);
        Ok(id)
    }

    fn has_stopping_predecessor(&self, kind: &HostKind) -> bool {
        self.hosts.values().any(|host| host.is_stopping() && host.kind.shares_data_with(kind))
    }

    fn start_queued_hosts(&mut self, pool: &mut SandboxPool) {
        let is_startable = |host: &Host| {
            matches!(host.state, HostState::Queued(_)) && !self.has_stopping_predecessor(&host.kind)
        };
        let ids: Vec<_> =
            self.hosts.iter().filter(|(_, host)| is_startable(host)).map(|(id, _)| *id).collect();
        for id in ids {
            let Some(host) = self.hosts.get_mut(&id) else { continue };
            let HostState::Queued(queued) = std::mem::replace(&mut host.state, HostState::Running) else {
                continue;
            };
            let (spec, job) = *queued;
            match pool.start_unpooled_job(&spec, job) {
                Ok(sandbox) => host.sandbox = Some(sandbox),
                Err(error) => self.remove_host(id, Err(error)),
            }
        }
    }

    /// Handles the request with which a started process claims to be a host.
    pub fn handle_serve_request(
        &mut self,
        reply_address: ReplyAddress,
        caller: &Caller,
        token: &str,
        transport: &mut Transport,
    ) -> Result<Response> {
        let is_expected = |host: &Host| {
            matches!(&host.control, ControlChannel::Pending { token: expected, .. } if expected == token)
                && host.kind.app_key().is_some_and(|key| caller.bundle() == Some(&key.bundle))
        };
        let Some((&id, host)) = self.hosts.iter_mut().find(|(_, host)| is_expected(host)) else {
            return Err(Error::invalid("this process is not a host that the broker is waiting for"));
        };
        host.pid = Some(caller.pid);
        // The reply precedes the queued requests, so that the host knows it is serving before any callback.
        transport.send_reply(reply_address, Response::from_value(()));
        self.attach_peer(id, reply_address.peer, transport);
        Ok(Response::Deferred)
    }

    pub fn attach_peer(&mut self, id: HostId, peer: PeerId, transport: &mut Transport) {
        let Some(host) = self.hosts.get_mut(&id) else { return };
        self.by_peer.insert(peer, id);
        if let ControlChannel::Pending { unsent_frames, .. } =
            std::mem::replace(&mut host.control, ControlChannel::Connected(peer))
        {
            unsent_frames.into_iter().for_each(|frame| transport.send_frame(peer, frame));
        }
    }

    pub fn send_request(
        &mut self,
        id: HostId,
        request: HostRequest,
        channel_end: Option<End>,
        transport: &mut Transport,
    ) {
        let frame =
            Frame::notification(&Notification::Host(request)).with_fds(channel_end.into_iter().flatten());
        match self.hosts.get_mut(&id).map(|host| &mut host.control) {
            Some(ControlChannel::Connected(peer)) => transport.send_frame(*peer, frame),
            Some(ControlChannel::Pending { unsent_frames, .. }) => unsent_frames.push(frame),
            None => {
                if let Some(daemon) = self.daemons.get(id) {
                    transport.send_frame(daemon.peer, frame);
                }
            }
        }
    }

    /// The host is not idle until the matching [`Hosts::finish_operation`].
    pub fn begin_operation(&mut self, id: HostId) {
        self.hosts.entry(id).and_modify(|host| host.pending_operation_count += 1);
        self.timers.cancel(&Timeout::Idle(id));
    }

    pub fn finish_operation(&mut self, id: HostId, config: &Config) {
        self.update_host(id, config, |host| {
            host.pending_operation_count = host.pending_operation_count.saturating_sub(1)
        });
    }

    /// Begins an operation, which finishes when the host confirms the instance's destruction.
    pub fn add_instance(&mut self, id: HostId) {
        self.hosts.entry(id).and_modify(|host| host.instance_count += 1);
        self.begin_operation(id);
    }

    pub fn remove_instance(&mut self, id: HostId, config: &Config) {
        self.update_host(id, config, |host| host.instance_count -= 1);
    }

    pub fn set_flushing(&mut self, id: HostId, is_flushing: bool, config: &Config) {
        self.update_host(id, config, |host| host.is_flushing = is_flushing);
    }

    pub fn set_persistent(&mut self, id: HostId, config: &Config) {
        self.update_host(id, config, |host| host.is_persistent = true);
    }

    /// Applies `change`, and restarts or cancels the idle timer accordingly.
    fn update_host(&mut self, id: HostId, config: &Config, change: impl FnOnce(&mut Host)) {
        let Some(host) = self.hosts.get_mut(&id) else { return };
        change(host);
        if host.instance_count > 0 || host.is_flushing || host.is_persistent || host.is_stopping() {
            return self.timers.cancel(&Timeout::Idle(id));
        }
        let agents = &config.agents;
        let delay = match host.state {
            // A host that is blocked in a callback never finishes its operations.
            _ if host.pending_operation_count > 0 => {
                agents.idle_ms.to_duration() + agents.load_timeout_ms.to_duration()
            }
            HostState::Draining => Duration::ZERO,
            _ if host.kind.runs_skills() => config.skills.idle_ms.to_duration(),
            _ => agents.idle_ms.to_duration(),
        };
        self.timers.start(Timeout::Idle(id), delay);
    }

    /// Pings a running host, and kills it unless it answers.
    pub fn probe_host(&mut self, id: HostId, config: &Config, transport: &mut Transport) {
        let Some(host) = self.hosts.get_mut(&id).filter(|host| matches!(host.state, HostState::Running))
        else {
            return;
        };
        host.state = HostState::Probing;
        let timeout = match (host.peer(), host.last_heartbeat_time) {
            (None, _) => config.agents.load_timeout_ms.to_duration(),
            (Some(_), Some(time)) => HEARTBEAT_TIMEOUT.saturating_sub(time.elapsed()),
            (Some(_), None) => Duration::ZERO,
        };
        self.timers.start(Timeout::Blocked(id), timeout.max(PING_TIMEOUT));
        self.send_request(id, HostRequest::Ping, None, transport);
    }

    pub fn handle_alive(&mut self, id: HostId) {
        let Some(host) = self.hosts.get_mut(&id) else { return };
        host.last_heartbeat_time = Some(Instant::now());
        if let HostState::Probing = host.state {
            host.state = HostState::Running;
            self.timers.cancel(&Timeout::Blocked(id));
            self.events.push_back(HostEvent::Responsive);
        }
    }

    /// `timeout` is the time until the deadline of its last open call, or zero if no call is open.
    pub fn handle_draining(&mut self, id: HostId, timeout: Duration, config: &Config) {
        if self.hosts.get(&id).is_none_or(|host| host.is_stopping() || !host.kind.runs_skills()) {
            return;
        }
        self.update_host(id, config, |host| host.state = HostState::Draining);
        self.timers.start(Timeout::Blocked(id), timeout.min(MAX_DRAIN_TIMEOUT) + DRAIN_TIMEOUT_MARGIN);
        if timeout.is_zero() {
            self.events.push_back(HostEvent::Drained(id));
        }
    }

    /// Asks the host to exit, and terminates it after [`EXIT_TIMEOUT`]. [`HostEvent::Exited`] follows.
    pub fn shut_down_host(&mut self, id: HostId, transport: &mut Transport) {
        let Some(host) = self.hosts.get_mut(&id).filter(|host| !host.is_stopping()) else { return };
        if host.sandbox.is_none() {
            return self.remove_host(id, Err(Error::internal("it was stopped before it started")));
        }
        host.state = HostState::Stopping;
        let timeout = if host.peer().is_some() { EXIT_TIMEOUT } else { Duration::ZERO };
        self.timers.cancel(&Timeout::Idle(id));
        self.timers.cancel(&Timeout::Blocked(id));
        self.timers.start(Timeout::Exit(id), timeout);
        self.send_request(id, HostRequest::Exit, None, transport);
    }

    pub fn shut_down_if_unused(&mut self, id: HostId, transport: &mut Transport) {
        if self.hosts.get(&id).is_some_and(|host| host.instance_count == 0) {
            self.shut_down_host(id, transport);
        }
    }

    /// The host's callers are notified when its process has exited, because only then is the cause known.
    pub fn handle_peer_closed(&mut self, peer: PeerId, transport: &mut Transport) {
        if let Some(id) = self.by_peer.remove(&peer) {
            self.shut_down_host(id, transport);
        } else if let Some(id) = self.daemons.find_by_peer(peer) {
            self.daemons.remove(id);
            let error = Error::internal("the daemon has exited, or has closed its client");
            self.events.push_back(HostEvent::Exited { id, error });
        }
    }

    pub fn handle_output(&mut self, id: HostId) {
        self.hosts.entry(id).and_modify(|host| _ = host.output.read_chunk());
    }

    /// See [`HostOutput::format_tail`].
    pub fn format_output_tail(&self, id: HostId) -> String {
        self.hosts.get(&id).map(|host| host.output.format_tail()).unwrap_or_default()
    }

    pub fn log_denial(&mut self, id: HostId, Denial { kind, target, .. }: &Denial) {
        if let Some(host) = self.hosts.get_mut(&id).filter(|_| *kind == DenialKind::Network) {
            host.output
                .append_to_log(format!("abilitykit: denied network access to {target:?}\n").as_bytes());
        }
    }

    pub fn handle_job_exited(&mut self, id: HostId, outcome: Result<Outcome>, pool: &mut SandboxPool) {
        self.remove_host(id, outcome);
        self.start_queued_hosts(pool);
    }

    fn remove_host(&mut self, id: HostId, outcome: Result<Outcome>) {
        let Some(mut host) = self.hosts.remove(&id) else { return };
        host.peer().and_then(|peer| self.by_peer.remove(&peer));
        for timer in [Timeout::Idle(id), Timeout::Blocked(id), Timeout::Exit(id)] {
            self.timers.cancel(&timer);
        }
        let (exit_code, signal) =
            outcome.as_ref().map_or((None, None), |outcome| (outcome.exit_code, outcome.signal_number));
        tracing::info!(host = id.0, bundle = host.kind.log_name(), exit_code, signal, "a host exited");
        let description = match (outcome, exit_code) {
            (Err(error), _) => format!("failed: {}", error.detail),
            (Ok(_), Some(code)) => format!("exited with status {code}"),
            (Ok(_), None) => format!("was killed by signal {}", signal.unwrap_or(0)),
        };
        host.output.drain_pipe();
        if host.instance_count > 0 {
            host.output.append_to_log(format!("abilitykit: the process {description}\n").as_bytes());
        }
        let error = Error::internal(format!("the app's process {description}{}", host.output.format_tail()));
        self.events.push_back(HostEvent::Exited { id, error });
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.timers.next_deadline()
    }

    pub fn handle_timeouts(&mut self, now: Instant, transport: &mut Transport, pool: &mut SandboxPool) {
        while let Some(timeout) = self.timers.pop_expired(now) {
            match timeout {
                Timeout::Idle(id) => self.shut_down_host(id, transport),
                Timeout::Blocked(id) => self.kill_blocked_host(id, pool),
                Timeout::Exit(id) => {
                    if let Some(sandbox) = self.hosts.get(&id).and_then(|host| host.sandbox) {
                        pool.stop_job(sandbox);
                    }
                }
            }
        }
    }

    fn kill_blocked_host(&mut self, id: HostId, pool: &mut SandboxPool) {
        let Some(host @ &mut Host { sandbox: Some(sandbox), .. }) = self.hosts.get_mut(&id) else { return };
        tracing::warn!(host = id.0, bundle = host.kind.log_name(), "killing a blocked host");
        host.output.append_to_log(b"abilitykit: killing the process, which is blocked after a timeout\n");
        host.state = HostState::Stopping;
        // A stopped process does not act on SIGTERM.
        pool.signal_job(sandbox, libc::SIGKILL);
        pool.stop_job(sandbox);
    }

    /// Those of `account`, or of every account.
    pub fn list_running_hosts(
        &self,
        account: Option<u32>,
        count_connections: impl Fn(HostId) -> usize,
    ) -> Vec<RunningHost> {
        let describe_host = |(id, host): (&HostId, &Host)| RunningHost {
            bundle_name: host.kind.log_name().into(),
            clone_index: host.kind.app_key().map_or(0, |key| key.clone),
            runtime: match host.kind.app_key().map(|key| &key.runtime) {
                None => GATEWAY_EXECUTABLE.into(),
                Some(Runtime::Engine) => "arkts".into(),
                Some(Runtime::Node) => "node".into(),
                Some(Runtime::Executable(file)) => {
                    file.file_name().unwrap_or_default().to_string_lossy().into()
                }
            },
            pid: host.pid,
            connections: count_connections(*id),
        };
        let is_listed = |host: &Host| account.is_none_or(|account| host.kind.account() == account);
        let daemons = self
            .daemons
            .iter()
            .filter(|(_, daemon)| account.is_none_or(|account| daemon.caller.account == account));
        let daemons = daemons.map(|(id, daemon)| daemon.to_running_host(count_connections(id)));
        self.hosts.iter().filter(|(_, host)| is_listed(host)).map(describe_host).chain(daemons).collect()
    }
}
