//! The event loop.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::task::Poll;
use std::time::{Duration, Instant};

use abilitykit::model::{Error, OrInternal, Result};
use abilitykit::wire::Frame;
use abilitykit::wire::protocol::Request;
use rustix::event::epoll::EventFlags;
use serde::de::IgnoredAny;

use super::dispatch::dispatch_request;
use super::events::{begin_shutdown, drain_events, handle_config_changed};
use super::prerequisites::Prerequisites;
use super::request_queue::{PendingRequest, RequestBody, RequestQueue};
use super::services::Services;
use crate::config::ConfigUpdate;
use crate::ids::{PeerId, ReplyAddress};
use crate::listener::Listener;
use crate::mode::Mode;
use crate::reactor::{Poller, Source};
use crate::state_directory::StateDirectory;
use crate::transport::ReadSlot;
use crate::{gateway, process};

/// The least time that an on-demand broker waits for the client that started it.
const FIRST_CLIENT_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Broker {
    poller: Poller,
    services: Services,
    queue: RequestQueue,
    /// When an on-demand broker last became idle.
    idle_since: Option<Instant>,
    has_served_client: bool,
    _mount_table: File,
    _stop_signals: OwnedFd,
}

impl Broker {
    pub fn new(state_directory: StateDirectory, listener: Listener, mode: Mode) -> Result<Broker> {
        let poller = Poller::new()?;
        poller.register(&listener.socket, Source::Listener, EventFlags::IN)?;
        let mount_table = File::open("/proc/self/mountinfo").or_internal("open the mount table")?;
        poller.register(&mount_table, Source::MountTable, EventFlags::PRI)?;
        // This blocks the signals, so it must precede the first worker thread.
        let stop_signals = abilitykit_sandbox::open_signal_fd(&[libc::SIGTERM, libc::SIGINT, libc::SIGHUP])
            .or_internal("create a signalfd")?;
        poller.register(&stop_signals, Source::StopSignal, EventFlags::IN | EventFlags::ET)?;
        let mut broker = Broker {
            services: Services::new(state_directory, listener, mode, &poller)?,
            poller,
            queue: RequestQueue::default(),
            idle_since: None,
            has_served_client: false,
            _mount_table: mount_table,
            _stop_signals: stop_signals,
        };
        broker.refresh_config(Instant::now());
        Ok(broker)
    }

    pub fn run(mut self) -> Result<()> {
        let mut ready_sources = Vec::new();
        while !self.services.is_stopping || self.services.is_busy() {
            let timeout = self.compute_timeout();
            self.poller.wait(timeout, &mut ready_sources)?;
            // A command must see a mount that preceded it.
            ready_sources.sort_by_key(|(source, _)| !matches!(source, Source::MountTable));
            for (source, flags) in ready_sources.drain(..) {
                self.handle_readiness(source, flags);
                self.process_events();
            }
            for slot in self.services.transport.start_round() {
                self.read_requests(slot);
            }
            self.handle_timeouts(Instant::now());
            // A flush can close a peer or unblock a request, and either can queue more output.
            self.process_events();
            while self.services.transport.flush(self.services.config_file.config()) {
                self.process_events();
            }
            // After the replies, so that no caller waits for the disk.
            self.services.commands.flush_audit_log();
        }
        drop(self);
        process::wait_for_children();
        Ok(())
    }

    fn compute_timeout(&mut self) -> Option<Duration> {
        let services = &self.services;
        let is_idle = services.mode == Mode::OnDemand
            && services.transport.peer_count() == 0
            && !services.is_busy()
            && !gateway::is_serving(services.config_file.config());
        self.has_served_client |= services.transport.peer_count() > 0;
        self.idle_since = is_idle.then(|| self.idle_since.unwrap_or_else(Instant::now));
        if services.transport.has_backlog() {
            return Some(Duration::ZERO);
        }
        let deadline = services.next_deadline().into_iter().chain(self.get_idle_deadline()).min()?;
        Some(deadline.saturating_duration_since(Instant::now()))
    }

    fn get_idle_deadline(&self) -> Option<Instant> {
        let min_timeout = if self.has_served_client { Duration::ZERO } else { FIRST_CLIENT_TIMEOUT };
        Some(
            self.idle_since?
                + self.services.config_file.config().broker.idle_ms.to_duration().max(min_timeout),
        )
    }

    fn handle_readiness(&mut self, source: Source, flags: EventFlags) {
        let services = &mut self.services;
        match source {
            Source::Listener => {
                if let Some((socket, caller)) = services.listener.accept() {
                    services.transport.add_client(socket, caller, services.config_file.config());
                }
                services.listener.reserve_descriptor();
                self.idle_since = None;
            }
            Source::Peer(id) => {
                if let Some(slot) = services.transport.handle_readiness(id, flags) {
                    self.read_requests(slot);
                }
            }
            Source::Sandbox(id) => services.pool.handle_readiness(id),
            Source::ConnectionListener(id) => services.pool.handle_connection_request(id, flags),
            Source::HostOutput(id) => services.hosts.handle_output(id),
            Source::MountTable => services.pool.invalidate_specs(),
            Source::StopSignal => {
                begin_shutdown(services, "a signal was received");
                self.queue.schedule_retry();
            }
            Source::Workers => {
                services.level_probe.handle_worker_results();
                services.cleaner.handle_worker_results(&mut services.transport);
                services
                    .changes
                    .handle_worker_results(&mut services.transport, services.config_file.config());
                services.skills.handle_worker_results(&mut services.transport);
                services.installer.handle_worker_results(&mut services.registry, &mut services.transport);
                services.registry.handle_worker_results();
                self.queue.schedule_retry();
            }
        }
    }

    /// Routes the services' events, and retries the waiting requests if any of them may have become ready.
    fn process_events(&mut self) {
        drain_events(&mut self.services, &mut self.queue);
        while let Some(requests) = self.queue.take_for_retry() {
            for request in requests {
                self.submit_request(request);
                drain_events(&mut self.services, &mut self.queue);
            }
        }
    }

    fn read_requests(&mut self, mut slot: ReadSlot) {
        while let Some(frame) = self.services.transport.read_request(&mut slot) {
            self.handle_frame(slot.peer, frame);
            self.process_events();
        }
    }

    fn handle_frame(&mut self, peer: PeerId, Frame { id, body, fds, .. }: Frame) {
        let (transport, reply_address) =
            (&mut self.services.transport, ReplyAddress { peer, request_id: id });
        let parsed = match transport.is_handshake_complete(peer) {
            true => serde_json::from_slice(&body).map(RequestBody::Request),
            false => serde_json::from_slice(&body).map(RequestBody::Handshake),
        };
        match parsed {
            Ok(request) => {
                // No other request uses descriptors, and none may hold them while it waits.
                let uses_fds =
                    matches!(request, RequestBody::Request(Request::Command(_) | Request::Host(_)));
                let fds = if uses_fds { fds } else { Vec::new() };
                self.submit_request(PendingRequest {
                    fds,
                    byte_count: body.len(),
                    ..PendingRequest::new(reply_address, request)
                });
            }
            // The library sends well-formed JSON, but its user's values can exceed the parser's depth limit.
            Err(cause) if cause.is_syntax() && serde_json::from_slice::<IgnoredAny>(&body).is_ok() => {
                let detail =
                    format!("the arguments are nested too deeply, or otherwise cannot be parsed: {cause}");
                transport.send_reply(reply_address, Err(Error::invalid(detail)));
            }
            Err(_) => {
                tracing::warn!(peer = peer.0, "closing a client that sent a malformed request");
                transport.close_peer(peer);
            }
        }
    }

    /// Handles `request` if its prerequisites are met, and otherwise queues it.
    fn submit_request(&mut self, request: PendingRequest) {
        let reply_address = request.reply_address;
        let Some(caller) = self.services.transport.get_caller(reply_address.peer).cloned() else { return };
        let prerequisites = Prerequisites::new(&request.body, &caller);
        let readiness = if request.is_immediate() || self.services.is_stopping {
            Poll::Ready(Ok(()))
        } else if self.queue.has_predecessor(&request)
            || self.services.transport.is_write_queue_full(reply_address.peer)
            || (prerequisites.config && !self.refresh_config(Instant::now()))
        {
            Poll::Pending
        } else {
            prerequisites.poll_ready(&mut self.services, &request, &caller)
        };
        match readiness {
            Poll::Pending => self.queue.push(request),
            Poll::Ready(store_status) => {
                let response = dispatch_request(&mut self.services, request, &caller, store_status);
                self.services.transport.send_reply(reply_address, response);
            }
        }
        self.services
            .transport
            .set_suspended(reply_address.peer, self.queue.should_suspend(reply_address.peer));
    }

    /// False while a save of the file may be in progress.
    fn refresh_config(&mut self, now: Instant) -> bool {
        let was_pending = self.services.config_file.next_deadline().is_some();
        match self.services.config_file.refresh(now) {
            ConfigUpdate::Pending => return false,
            ConfigUpdate::Unchanged => {}
            ConfigUpdate::Changed { previous } => handle_config_changed(&mut self.services, &previous),
        }
        if was_pending {
            self.queue.schedule_retry();
        }
        true
    }

    fn handle_timeouts(&mut self, now: Instant) {
        let is_due = |deadline: Option<Instant>| deadline.is_some_and(|deadline| deadline <= now);
        if is_due(self.services.config_file.next_deadline()) {
            self.refresh_config(now);
        }
        if is_due(self.get_idle_deadline()) {
            begin_shutdown(&mut self.services, "broker.idle_ms has elapsed");
        }
        if is_due(self.services.gateway.start_time()) {
            self.start_gateway();
        }
        let (connections, mut context) = self.services.split_connections();
        connections.handle_timeouts(now, &mut context);
        let Services { pool, transport, commands, hosts, on_demand, .. } = &mut self.services;
        hosts.handle_timeouts(now, transport, pool);
        commands.handle_timeouts(now, pool);
        on_demand.handle_timeouts(now, pool);
        pool.handle_timeouts(now);
    }

    fn start_gateway(&mut self) {
        let Services { config_file, level_probe, gateway, is_stopping, .. } = &mut self.services;
        let config = config_file.config();
        if *is_stopping || !gateway::is_serving(config) {
            gateway.cancel_start();
        } else if gateway.start_time().is_some_and(|start_time| level_probe.poll_ready(config, start_time)) {
            let (gateway, mut context) = self.services.split_gateway();
            gateway.start_serving(&mut context);
        }
    }
}
