//! Checks the names that a connection asks for: the SNI of TLS, and the `Host` of every HTTP/1 request.
//!
//! Many names share one address, so the address alone would allow them all. An incomplete request is forwarded,
//! since another protocol may be waiting for an answer; the chunk that completes a refused request is not.

use abilitykit_sandbox::network::{Host, NameCheck, normalize_name};
use httparse::{Header, Status};
use rustls::server::Acceptor;

const MAX_HEAD_BYTES: usize = 64 << 10;
const MAX_HEADERS: usize = 256;
const TLS_HANDSHAKE: [u8; 2] = [22, 3];
const HTTP_2_PREFACE: &[u8] = b"PRI * HTTP/2.0\r";

pub struct Inspector {
    check: NameCheck,
    port: u16,
    state: State,
    /// The start of an element that is not complete yet.
    pending: Vec<u8>,
}

/// What the client sends next.
#[derive(Clone, Copy, PartialEq)]
enum State {
    /// `may_switch` is true at the start, and after a request that asks for another protocol.
    Request {
        may_switch: bool,
    },
    Body {
        remaining_bytes: u64,
    },
    ChunkSize,
    ChunkData {
        remaining_bytes: u64,
    },
    ChunkEnd,
    Trailers,
    /// Nothing more can be checked.
    Opaque,
}

enum Step {
    /// `is_recognized` is false if the bytes may still turn out to be neither TLS nor HTTP.
    Incomplete {
        is_recognized: bool,
    },
    Complete {
        length: usize,
        names: Vec<String>,
        next_state: State,
    },
    Malformed,
}

impl Step {
    fn advance_to(next_state: State, length: usize) -> Step {
        Step::Complete { length, names: Vec::new(), next_state }
    }
}

impl Inspector {
    pub fn new(check: NameCheck, port: u16) -> Inspector {
        Inspector { check, port, state: State::Request { may_switch: true }, pending: Vec::new() }
    }

    pub fn is_finished(&self) -> bool {
        self.state == State::Opaque
    }

    /// The error is the refused target.
    pub fn inspect_bytes(&mut self, bytes: &[u8]) -> Result<(), String> {
        let mut buffer = std::mem::take(&mut self.pending);
        let mut rest = if buffer.is_empty() {
            bytes
        } else {
            buffer.extend(bytes);
            &buffer[..]
        };
        while !rest.is_empty() && !self.is_finished() {
            let refused_name = match parse_element(self.state, &rest[..rest.len().min(MAX_HEAD_BYTES)]) {
                Step::Incomplete { .. } if rest.len() < MAX_HEAD_BYTES => {
                    self.pending = rest.into();
                    break;
                }
                Step::Incomplete { is_recognized: false } => {
                    self.state = State::Opaque;
                    None
                }
                Step::Complete { length, names, next_state } => {
                    (rest, self.state) = (&rest[length..], next_state);
                    names.into_iter().find(|name| !self.allows_name(name))
                }
                Step::Incomplete { .. } | Step::Malformed => Some("(malformed request)".into()),
            };
            if let Some(name) = refused_name {
                return Err(format!("{name}:{}", self.port));
            }
        }
        Ok(())
    }

    /// Some servers take the end of the stream for the end of a request's headers.
    pub fn inspect_end(&mut self) -> Result<(), String> {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        let _ = create_parser().parse_request(&mut request, &self.pending);
        request.version.map_or(Ok(()), |_| Err(format!("(incomplete request):{}", self.port)))
    }

    fn allows_name(&self, name: &str) -> bool {
        match (&self.check, normalize_name(name)) {
            (NameCheck::Only(expected), name) => name.as_ref() == Some(expected),
            (NameCheck::Except(denied), Some(name)) => {
                let host = Host::Name(name);
                !denied.iter().any(|pattern| pattern.denies(&host, Some(self.port)))
            }
            (NameCheck::Except(_), None) => name.trim_matches(['[', ']']).parse::<std::net::IpAddr>().is_ok(),
        }
    }
}

fn parse_element(state: State, bytes: &[u8]) -> Step {
    let incomplete = Step::Incomplete { is_recognized: true };
    let next_request = State::Request { may_switch: false };
    match state {
        State::Request { may_switch: true }
            if bytes.iter().zip(TLS_HANDSHAKE).all(|(byte, expected)| *byte == expected) =>
        {
            parse_client_hello(bytes)
        }
        State::Request { may_switch } => parse_request_head(bytes, may_switch),
        State::Body { remaining_bytes } | State::ChunkData { remaining_bytes } => {
            let length = remaining_bytes.min(bytes.len() as u64);
            let next_state = match (state, remaining_bytes - length) {
                (State::Body { .. }, 0) => next_request,
                (State::Body { .. }, remaining_bytes) => State::Body { remaining_bytes },
                (_, 0) => State::ChunkEnd,
                (_, remaining_bytes) => State::ChunkData { remaining_bytes },
            };
            Step::advance_to(next_state, length as usize)
        }
        State::ChunkSize => match httparse::parse_chunk_size(bytes) {
            Ok(Status::Partial) => incomplete,
            // Servers disagree about a bare line feed in an extension.
            Ok(Status::Complete((length, _))) if bytes[..length - 1].contains(&b'\n') => Step::Malformed,
            Ok(Status::Complete((length, 0))) => Step::advance_to(State::Trailers, length),
            Ok(Status::Complete((length, remaining_bytes))) => {
                Step::advance_to(State::ChunkData { remaining_bytes }, length)
            }
            Err(_) => Step::Malformed,
        },
        State::ChunkEnd => match bytes {
            [b'\r'] => incomplete,
            [b'\r', b'\n', ..] => Step::advance_to(State::ChunkSize, 2),
            _ => Step::Malformed,
        },
        State::Trailers => match httparse::parse_headers(bytes, &mut [httparse::EMPTY_HEADER; MAX_HEADERS]) {
            Ok(Status::Partial) => incomplete,
            Ok(Status::Complete((length, _))) => Step::advance_to(next_request, length),
            Err(_) => Step::Malformed,
        },
        State::Opaque => Step::advance_to(State::Opaque, bytes.len()),
    }
}

fn parse_client_hello(mut bytes: &[u8]) -> Step {
    let mut acceptor = Acceptor::default();
    while !bytes.is_empty() {
        match acceptor.read_tls(&mut bytes).map(|_| acceptor.accept()) {
            Ok(Ok(None)) => {}
            Ok(Ok(Some(accepted))) => {
                let names = accepted.client_hello().server_name().map(String::from).into_iter().collect();
                return Step::Complete { length: 0, names, next_state: State::Opaque };
            }
            _ => return Step::Malformed,
        }
    }
    Step::Incomplete { is_recognized: true }
}

fn create_parser() -> httparse::ParserConfig {
    let mut parser = httparse::ParserConfig::default();
    parser.allow_multiple_spaces_in_request_line_delimiters(true);
    parser
}

fn parse_request_head(bytes: &[u8], may_switch: bool) -> Step {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    match create_parser().parse_request(&mut request, bytes) {
        Ok(Status::Partial) => Step::Incomplete { is_recognized: request.method.is_some() || !may_switch },
        Ok(Status::Complete(length)) => match find_body_state(&request) {
            Some(next_state) => Step::Complete { length, names: list_requested_names(&request), next_state },
            None => Step::Malformed,
        },
        Err(_) if request.version.is_some() || !may_switch => Step::Malformed,
        Err(_) if request.method.is_some() => classify_first_line(bytes.trim_ascii_start()),
        Err(_) => Step::advance_to(State::Opaque, 0),
    }
}

/// Servers accept more request lines than the parser does, such as one with `HTTP/1.2`.
fn classify_first_line(bytes: &[u8]) -> Step {
    let Some(length) = bytes.iter().position(|byte| *byte == b'\n') else {
        return Step::Incomplete { is_recognized: true };
    };
    let line = &bytes[..length];
    let last_word = line.trim_ascii_end().rsplit(u8::is_ascii_whitespace).next().unwrap_or_default();
    if line != HTTP_2_PREFACE && last_word.to_ascii_uppercase().starts_with(b"HTTP/") {
        return Step::Malformed;
    }
    Step::advance_to(State::Opaque, 0)
}

fn list_values<'a>(headers: &[Header<'a>], name: &str) -> Vec<&'a [u8]> {
    headers
        .iter()
        .filter(|header| header.name.eq_ignore_ascii_case(name))
        .map(|header| header.value)
        .collect()
}

fn list_requested_names(request: &httparse::Request) -> Vec<String> {
    // The authority of an absolute URI, or of CONNECT, overrides `Host`.
    let authority = request.path.filter(|path| !path.starts_with('/') && *path != "*").and_then(|uri| {
        uri.split_once("://").map_or(uri, |(_, rest)| rest).split(['/', '?']).next().map(Into::into)
    });
    let hosts = list_values(request.headers, "host").into_iter().map(String::from_utf8_lossy);
    hosts.chain(authority).map(|host| strip_port(&host).into()).collect()
}

/// Returns `None` if the server could disagree about where the request ends.
fn find_body_state(request: &httparse::Request) -> Option<State> {
    let [encodings, lengths, upgrades] =
        ["transfer-encoding", "content-length", "upgrade"].map(|name| list_values(request.headers, name));
    let remaining_bytes = match (&encodings[..], &lengths[..]) {
        ([encoding], []) if encoding.eq_ignore_ascii_case(b"chunked") && request.version == Some(1) => {
            return Some(State::ChunkSize);
        }
        ([], []) => 0,
        ([], [length]) if length.iter().all(u8::is_ascii_digit) => {
            str::from_utf8(length).ok()?.parse().ok()?
        }
        _ => return None,
    };
    Some(match remaining_bytes {
        0 => State::Request { may_switch: !upgrades.is_empty() || request.method == Some("CONNECT") },
        remaining_bytes => State::Body { remaining_bytes },
    })
}

fn strip_port(authority: &str) -> &str {
    authority
        .rsplit_once(':')
        .filter(|(_, port)| port.parse::<u16>().is_ok())
        .map_or(authority, |(host, _)| host)
}

#[cfg(test)]
mod tests {
    use super::*;

    const GOOD: &str = "GET / HTTP/1.1\r\nHost: good.test\r\n\r\n";
    const BAD: &str = "GET / HTTP/1.1\r\nHost: bad.test\r\n\r\n";

    fn inspect_stream(text: &str, chunk_length: usize) -> Result<(), String> {
        let mut inspector = Inspector::new(NameCheck::Only("good.test".into()), 80);
        text.as_bytes().chunks(chunk_length).try_for_each(|chunk| inspector.inspect_bytes(chunk))?;
        inspector.inspect_end()
    }

    #[test]
    fn checks_every_request_however_the_stream_is_split() {
        let post = |headers: &str, body: &str| {
            format!("POST / HTTP/1.1\r\nHost: good.test:80\r\n{headers}\r\n\r\n{body}")
        };
        let sized = post(&format!("Content-Length: {}", BAD.len()), BAD);
        let chunked =
            post("Transfer-Encoding: chunked", &format!("{:x};a\r\n{BAD}\r\n0\r\nA: b\r\n\r\n", BAD.len()));
        let upgrade = post("Upgrade: websocket", "");
        let (refused, malformed) = (Some("bad.test:80"), Some("(malformed request):80"));
        for (text, expected) in [
            (format!("{GOOD}{sized}{chunked}\r\n{GOOD}"), None),
            (format!("{upgrade}\u{81}{BAD}"), None),
            (format!("EHLO client\r\n{BAD}"), None),
            ("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".into(), None),
            (format!("{GOOD}{BAD}"), refused),
            (format!("{sized}{BAD}"), refused),
            (format!("{chunked}{BAD}"), refused),
            (format!("{upgrade}{BAD}"), refused),
            (GOOD.replace("GET /", "GET http://bad.test/"), refused),
            (GOOD.replace("GET /", "CONNECT bad.test:443"), refused),
            (format!("{GOOD}\u{81}"), malformed),
            (BAD.replace("1.1", "1.2"), malformed),
            (post("Content-Length: 1\r\nTransfer-Encoding: chunked", ""), malformed),
            (post("Content-Length: +1", ""), malformed),
            (post("Transfer-Encoding: chunked", "1;\nx\r\n"), malformed),
            (BAD.trim_end().into(), Some("(incomplete request):80")),
        ] {
            for chunk_length in [1, 7, usize::MAX] {
                assert_eq!(inspect_stream(&text, chunk_length).err().as_deref(), expected, "{text:?}");
            }
        }
    }
}
