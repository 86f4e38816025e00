//! The WHATWG parser under `url.URL`.

use std::collections::HashMap;

use url::{Url, quirks};

/// The components under the property names of `URL`, or `None` if `text` is not a valid URL.
pub fn parse_url(text: String, base: Option<String>) -> Option<HashMap<&'static str, String>> {
    let base = base.as_deref().map(Url::parse).transpose().ok()?;
    let url = Url::options().base_url(base.as_ref()).parse(&text).ok()?;
    let components = [
        ("href", quirks::href(&url)),
        ("origin", &quirks::origin(&url)),
        ("protocol", quirks::protocol(&url)),
        ("username", quirks::username(&url)),
        ("password", quirks::password(&url)),
        ("host", quirks::host(&url)),
        ("hostname", quirks::hostname(&url)),
        ("port", quirks::port(&url)),
        ("pathname", quirks::pathname(&url)),
        ("search", quirks::search(&url)),
        ("hash", quirks::hash(&url)),
    ];
    Some(components.map(|(name, component)| (name, component.to_owned())).into())
}

/// `href` with `component` set to `value`. The standard ignores an invalid value.
pub fn set_component(href: String, component: String, value: String) -> String {
    let Ok(mut url) = Url::parse(&href) else { return href };
    match component.as_str() {
        "protocol" => _ = quirks::set_protocol(&mut url, &value),
        "username" => _ = quirks::set_username(&mut url, &value),
        "password" => _ = quirks::set_password(&mut url, &value),
        "host" => _ = quirks::set_host(&mut url, &value),
        "hostname" => _ = quirks::set_hostname(&mut url, &value),
        "port" => _ = quirks::set_port(&mut url, &value),
        "pathname" => quirks::set_pathname(&mut url, &value),
        "search" => quirks::set_search(&mut url, &value),
        "hash" => quirks::set_hash(&mut url, &value),
        _ => {}
    }
    url.into()
}
