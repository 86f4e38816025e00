//! The cookies of one request and its redirects, stored and listed as libcurl does on a device.

use cookie_store::{Cookie, CookieDomain, CookieExpiration, CookieStore};
use ureq::http::HeaderMap;
use url::Url;

#[derive(Default)]
pub struct Cookies(CookieStore);

impl Cookies {
    pub fn store_cookies(&mut self, url: &Url, headers: &HeaderMap) {
        for line in headers.get_all("set-cookie") {
            // A malformed cookie, or one for another domain, is ignored.
            let _ = self.0.parse(&String::from_utf8_lossy(line.as_bytes()), url);
        }
    }

    /// The `Cookie` header for `url`, followed by `script_cookies`.
    pub fn format_header(&self, url: &Url, script_cookies: Option<&String>) -> Option<String> {
        let stored = self.0.get_request_values(url).map(|(name, value)| format!("{name}={value}"));
        stored.chain(script_cookies.cloned()).reduce(|all, next| format!("{all}; {next}"))
    }

    pub fn format_netscape_list(&self) -> String {
        Vec::from_iter(self.0.iter_unexpired().map(format_netscape_line)).join("\r\n")
    }
}

fn format_netscape_line(cookie: &Cookie) -> String {
    let format_flag = |is_set| if is_set { "TRUE" } else { "FALSE" };
    let has_subdomains = matches!(cookie.domain, CookieDomain::Suffix(_));
    let expiry = match cookie.expires {
        CookieExpiration::AtUtc(time) => time.unix_timestamp(),
        CookieExpiration::SessionEnd => 0,
    };
    format!(
        "{}{}{}\t{}\t{}\t{}\t{expiry}\t{}\t{}",
        if cookie.http_only() == Some(true) { "#HttpOnly_" } else { "" },
        if has_subdomains { "." } else { "" },
        cookie.domain.as_cow().unwrap_or_default(),
        format_flag(has_subdomains),
        &*cookie.path,
        format_flag(cookie.secure() == Some(true)),
        cookie.name(),
        cookie.value(),
    )
}
