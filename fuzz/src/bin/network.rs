//! The first line is a host pattern, the second a name, and the rest what a client or a proxy sends.

#![no_main]

#[path = "../../../runtime/relay/src/inspect.rs"]
mod inspect;
#[path = "../../../runtime/relay/src/proxy.rs"]
#[allow(dead_code)]
mod proxy;

use abilitykit_sandbox::network::{Host, HostPattern, NameCheck, ProxyRequest, Target, normalize_name};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut parts = bytes.splitn(3, |byte| *byte == b'\n');
    let [pattern, name, request] = std::array::from_fn(|_| parts.next().unwrap_or_default());
    let Some(name) = normalize_name(&String::from_utf8_lossy(name)) else { return };
    assert!(name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' | b'.')));
    assert_eq!(normalize_name(&format!("{}.", name.to_uppercase())).as_ref(), Some(&name));

    if let Ok(pattern) = HostPattern::parse(&String::from_utf8_lossy(pattern)) {
        let host = Host::Name(name.clone());
        assert!(pattern.contains_hosts(&pattern));
        assert_eq!(pattern.matches_host(&host), pattern.contains_hosts(&HostPattern::from_host(&host, 80)));
    }

    let target = Target { host: Host::Name(name.clone()), port: 443 };
    let get_variable = |variable: &str| {
        Some(String::from_utf8_lossy(if variable == "no_proxy" { pattern } else { request }).into_owned())
    };
    let _ = proxy::Proxy::select(&target, &[], get_variable);
    let _ = proxy::read_status_code(request);

    // The relay writes this target into a request of its own.
    if let ProxyRequest::Tunnel(target, _) | ProxyRequest::Forward(target) = ProxyRequest::parse(request) {
        let text = target.to_string();
        assert!(text.bytes().all(|byte| byte.is_ascii_graphic()));
        assert_eq!(Target::parse(&text, 0).map(|target| target.host), Some(target.host));
    }

    // Splitting a stream must not get it past the check.
    let inspect_chunks = |chunk_length: usize| {
        let mut inspector = inspect::Inspector::new(NameCheck::Only(name.clone()), 80);
        let result = request.chunks(chunk_length).try_for_each(|chunk| inspector.inspect_bytes(chunk));
        result.and_then(|()| inspector.inspect_end())
    };
    // What follows a ClientHello (record type 22) is parsed only if it arrives with it.
    if inspect_chunks(usize::MAX).is_err_and(|target| !target.starts_with('(') || !request.contains(&22)) {
        assert!(inspect_chunks(7).is_err());
    }
});
