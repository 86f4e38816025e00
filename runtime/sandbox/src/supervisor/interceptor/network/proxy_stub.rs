//! An HTTP proxy for level `basic`, where a job has no UDP.
//!
//! Go and musl have resolvers of their own, which cannot be told to use TCP. Through a proxy they need none.

use std::io::{Read, Write};
use std::net::TcpStream;

use rustix::io::{Errno, Result, retry_on_intr};
use rustix::net::RecvFlags;

use super::relay_client::to_errno;
use super::{JobNetwork, NetworkFilter};
use crate::network::{ProxyRequest, Target};

const MAX_REQUEST_BYTES: usize = 16 << 10;

impl NetworkFilter {
    pub(super) fn serve_proxy_connection(&self, mut stream: TcpStream, job: &JobNetwork) -> Option<()> {
        let (mut bytes, mut length) = (vec![0; MAX_REQUEST_BYTES], 0);
        let result = loop {
            // The request stays in the socket, as it may be for the server. This waits until there is more of it.
            let flags = RecvFlags::PEEK | RecvFlags::WAITALL;
            let (peeked_length, _) = rustix::net::recv(&stream, bytes.get_mut(..=length)?, flags).ok()?;
            (peeked_length > length).then_some(())?;
            length = stream.peek(&mut bytes).ok()?;
            match ProxyRequest::parse(&bytes[..length]) {
                ProxyRequest::Incomplete => {}
                ProxyRequest::Tunnel(target, request_length) => {
                    stream.read_exact(&mut bytes[..request_length]).ok()?;
                    break self.connect_proxy_client(&stream, job, target, b"HTTP/1.1 200 OK\r\n\r\n");
                }
                // The client would take an error response for the server's, so a failure only closes.
                ProxyRequest::Forward(target) => {
                    return self.connect_proxy_client(&stream, job, target, b"").ok();
                }
                ProxyRequest::Malformed => break Err(Errno::INVAL),
            }
        };
        let status = match result.err()? {
            Errno::ACCESS => "403 Forbidden",
            Errno::INVAL => "400 Bad Request",
            _ => "502 Bad Gateway",
        };
        let response = format!("HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
        stream.write_all(response.as_bytes()).ok()?;
        // Closing with unread bytes would reset the connection before the client has read the response.
        std::io::copy(&mut stream, &mut std::io::sink()).ok().map(drop)
    }

    fn connect_proxy_client(
        &self,
        mut stream: &TcpStream,
        job: &JobNetwork,
        target: Target,
        response: &[u8],
    ) -> Result<()> {
        let target = job.identify_target(target);
        let verdict = self.spec.network_rules.check_target(&target);
        let relay = self.require_relay(&target, verdict)?;
        let request = retry_on_intr(|| self.authorize_target(&relay, job, &target, verdict))?;
        relay.connect(request, true, || {
            stream.write_all(response).and_then(|()| stream.try_clone()).map_err(to_errno)
        })
    }
}
