//! `skillManager`. The first call of a skill goes through the broker; later ones go straight to its host.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::event_loop::Timer;
use super::{Client, Connection, Reply, lock};
use crate::model::skill::{ExecuteResult, SkillCall, SkillDoc, SkillInfo, SkillMatch, SkillName, SkillQuery};
use crate::model::{Error, OrInternal, Result, skill_args};
use crate::wire::Frame;
use crate::wire::protocol::{ConnectionRequest, InstanceKind, Request, SkillRequest};

/// A route that is unused for this long is closed, so that the host can exit.
const ROUTE_IDLE_TIMEOUT: Duration = Duration::from_secs(30);

/// The host enforces a call's timeout and names the script. The client's later timer is for a blocked host.
const HOST_TIMEOUT_MARGIN: Duration = Duration::from_millis(500);
/// The reply of a draining host to a call that it has not run. A result is always a JSON object.
const DRAINING_REPLY: &str = r#""draining""#;

pub(super) type Routes = FxHashMap<SkillName, Route>;

pub(super) enum Route {
    /// Lasts until a draining host has exited, so each call has a timer for its deadline.
    Opening(Vec<(PendingCall, Timer)>),
    Open {
        connection: Arc<Connection>,
        was_used: bool,
        _idle_timer: Timer,
    },
}

pub(super) struct PendingCall {
    body: Arc<str>,
    timeout: Duration,
    deadline: Instant,
    reply: Option<Reply<String>>,
}

impl PendingCall {
    /// Moves the reply into a copy of this call.
    fn take(&mut self) -> PendingCall {
        PendingCall { body: self.body.clone(), reply: self.reply.take(), ..*self }
    }

    fn fail(self, error: Error) {
        if let Some(reply) = self.reply {
            reply.send(Err(error));
        }
    }
}

/// A call as the host receives it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Invocation<'a> {
    function_name: &'a str,
    script_path: Option<&'a str>,
    argv: Vec<String>,
    timeout_ms: u64,
    /// Unix time. A call may wait in a queue, and must not start after its caller was told that it timed out.
    expires_at_ms: u64,
    verbose: bool,
}

impl Client {
    pub fn get_skill_infos(&self, query: SkillQuery, reply: Reply<Vec<SkillInfo>>) -> Result<()> {
        self.call(Request::Skill(SkillRequest::Query(query)), reply)
    }

    pub fn describe_skill(&self, name: SkillName, reply: Reply<SkillDoc>) -> Result<()> {
        self.call(Request::Skill(SkillRequest::Describe(name)), reply)
    }

    pub fn match_skills(
        &self,
        text: String,
        limit: Option<i64>,
        reply: Reply<Vec<SkillMatch>>,
    ) -> Result<()> {
        self.call(Request::Skill(SkillRequest::Match { text, limit: limit.unwrap_or(5) }), reply)
    }

    pub fn open_uri(&self, uri: String, reply: Reply<OwnedFd>) -> Result<()> {
        let reply = reply.map(|mut frame: Frame| frame.take_fds().map(|[file]| file));
        self.request(&Request::Skill(SkillRequest::OpenUri(uri)), Vec::new(), reply)
    }

    pub fn execute_skill(&self, call: SkillCall, reply: Reply<ExecuteResult>) -> Result<()> {
        if call.skill.skill_name.is_empty() || call.function_name.is_empty() {
            return Err(Error::invalid("skillName and functionName are required"));
        }
        let timeout = call.get_timeout()?;
        let invocation = Invocation {
            function_name: &call.function_name,
            script_path: call.script_path.as_deref(),
            argv: skill_args::to_argv(call.args.as_deref().unwrap_or_default())?,
            timeout_ms: timeout.as_millis() as u64,
            expires_at_ms: (SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default() + timeout).as_millis()
                as u64,
            verbose: call.verbose,
        };
        let body = serde_json::to_string(&invocation).or_internal("write the call")?;
        let reply =
            reply.map(|body: String| serde_json::from_str(&body).or_internal("read the skill's result"));
        let deadline = Instant::now() + timeout;
        self.route_call(
            call.skill,
            &mut PendingCall { body: body.into(), timeout, deadline, reply: Some(reply) },
        )
    }

    /// Takes `call.reply` unless it fails.
    fn route_call(&self, name: SkillName, call: &mut PendingCall) -> Result<()> {
        let mut routes = lock(&self.skills);
        match routes.get_mut(&name) {
            Some(Route::Opening(queue)) => {
                queue.push((call.take(), self.start_queue_timer(&name, call.deadline)));
                return Ok(());
            }
            // A call just after an install must not go to the host that the install stopped.
            Some(Route::Open { connection, was_used, .. }) if !connection.channel.has_hung_up() => {
                *was_used = true;
                let result = self.send_call(&name, connection, call);
                if result.is_ok() || connection.is_open() {
                    return result;
                }
            }
            _ => {}
        }
        let (client, key) = (self.to_arc(), name.clone());
        let on_opened = Reply::new(move |result| client.handle_route_opened(key, result));
        let request = ConnectionRequest::Skill(name.clone());
        let describe = |connection: &Arc<Connection>, is_reusable, _| (connection.clone(), is_reusable);
        self.open_connection(InstanceKind::Skill, request, Box::new(|_, _| {}), on_opened, describe)?;
        let timer = self.start_queue_timer(&name, call.deadline);
        routes.insert(name, Route::Opening(vec![(call.take(), timer)]));
        Ok(())
    }

    fn start_queue_timer(&self, name: &SkillName, deadline: Instant) -> Timer {
        let (client, name) = (self.this.clone(), name.clone());
        self.io.start_timer(deadline.saturating_duration_since(Instant::now()), move || {
            if let Some(client) = client.upgrade() {
                client.fail_expired_calls(&name, deadline);
            }
        })
    }

    fn fail_expired_calls(&self, name: &SkillName, now: Instant) {
        let mut routes = lock(&self.skills);
        let Some(Route::Opening(queue)) = routes.get_mut(name) else { return };
        let expired: Vec<_> = queue.extract_if(.., |(call, _)| call.deadline <= now).collect();
        drop(routes);
        for (call, _) in expired {
            let seconds = call.timeout.as_secs();
            call.fail(Error::internal(format!(
                "timed out after {seconds} s, before it started: the app's previous process had not exited"
            )));
        }
    }

    fn send_call(
        &self,
        name: &SkillName,
        connection: &Arc<Connection>,
        call: &mut PendingCall,
    ) -> Result<()> {
        if call.reply.as_ref().is_some_and(Reply::has_expired) {
            return Ok(());
        }
        let (name, host) = (name.clone(), connection.clone());
        let mut retry = call.take();
        call.reply = retry.reply.take().map(|reply| {
            reply.after(move |result: Result<String>, reply| match result {
                Ok(body) if body == DRAINING_REPLY => {
                    host.client().reroute_call(name, &host, PendingCall { reply: Some(reply), ..retry })
                }
                result => reply.send(result),
            })
        });
        connection.request(&call.body, Some(call.timeout + HOST_TIMEOUT_MARGIN), &mut call.reply)
    }

    fn reroute_call(&self, name: SkillName, draining: &Arc<Connection>, mut call: PendingCall) {
        let is_draining = |route: &mut Route| matches!(route, Route::Open { connection, .. } if Arc::ptr_eq(connection, draining));
        let _routes: Vec<_> = lock(&self.skills).extract_if(|_, route| is_draining(route)).collect();
        draining.close_when_idle();
        if let Err(error) = self.route_call(name, &mut call) {
            call.fail(error);
        }
    }

    fn handle_route_opened(&self, name: SkillName, result: Result<(Arc<Connection>, bool)>) {
        let mut routes = lock(&self.skills);
        let Some(Route::Opening(queue)) = routes.remove(&name) else { return };
        if let Ok((connection, true)) = &result {
            routes.insert(name.clone(), self.create_open_route(name.clone(), connection.clone()));
        }
        drop(routes);

        for (mut call, _) in queue {
            let sent =
                result.clone().and_then(|(connection, _)| self.send_call(&name, &connection, &mut call));
            if let Err(error) = sent {
                call.fail(error);
            }
        }
        if let Ok((connection, false)) = result {
            connection.close_when_idle();
        }
    }

    fn create_open_route(&self, name: SkillName, connection: Arc<Connection>) -> Route {
        let client = self.this.clone();
        let timer = self.io.start_timer(ROUTE_IDLE_TIMEOUT, move || {
            if let Some(client) = client.upgrade() {
                client.close_route_if_idle(&name);
            }
        });
        Route::Open { connection, was_used: false, _idle_timer: timer }
    }

    fn close_route_if_idle(&self, name: &SkillName) {
        let mut routes = lock(&self.skills);
        let Some(Route::Open { connection, was_used, .. }) = routes.get(name) else { return };
        let connection = connection.clone();
        if *was_used || !connection.is_idle() {
            routes.insert(name.clone(), self.create_open_route(name.clone(), connection));
        } else {
            routes.remove(name);
            drop(routes);
            connection.close(None);
        }
    }

    pub(super) fn forget_routes(&self) {
        let _routes: Vec<_> =
            lock(&self.skills).extract_if(|_, route| matches!(route, Route::Open { .. })).collect();
    }
}
