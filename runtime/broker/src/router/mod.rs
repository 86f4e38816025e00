//! The only module that names every service. It constructs them, runs the event loop, passes each request down
//! to its service, and passes each service's events to the others.

mod admin;
mod dispatch;
mod event_loop;
mod events;
mod prerequisites;
mod request_queue;
mod services;

pub use self::event_loop::Broker;
