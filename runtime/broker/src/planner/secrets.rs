//! Removes tokens, passwords and credential helpers from the text of tools' settings.
//!
//! Comments go too, as people comment out a token rather than delete it.

use serde_json::Value;

/// In lowercase. A key that contains one of these holds a secret, or names a program that supplies one.
const SECRET_KEY_PARTS: &[&str] = &[
    "auth",
    "cookie",
    "credential",
    "extraheader",
    "key",
    "otp",
    "pass",
    "private",
    "secret",
    "session",
    "token",
];
/// These contain one of [`SECRET_KEY_PARTS`] by coincidence.
const HARMLESS_WORDS: &[&str] = &["author", "keyring", "keywords"];
/// The keys of these tables are names, such as a registry's, and say nothing about their values.
const NAMING_TABLES: &[&str] = &["npmRegistries", "npmScopes", "registries", "source", "tools"];

/// [`remove_url_credentials`] does not recognise those of a proxy that has no scheme.
pub fn is_secret_setting(key: &str, value: &str) -> bool {
    is_secret_key(key)
        || (key.to_ascii_lowercase().contains("proxy") && value.contains('@') && !value.contains("://"))
}

fn is_secret_key(key: &str) -> bool {
    let key = key.to_ascii_lowercase().replace("authoriz", "auth");
    let key = HARMLESS_WORDS.iter().fold(key, |key, word| key.replace(word, ""));
    let has_access_token =
        key.split(|character: char| !character.is_ascii_alphanumeric()).any(|word| word == "pat");
    has_access_token || SECRET_KEY_PARTS.iter().any(|part| key.contains(part))
}

/// Whether any of `text`, comments included, could be a secret.
pub fn may_contain_secret(text: &str) -> bool {
    text.lines().any(|line| is_secret_setting(line, line)) || remove_url_credentials(text) != text
}

/// Keeps the user name of an `ssh://` URL, which is no secret.
pub fn remove_url_credentials(text: &str) -> String {
    let mut parts = text.split("://");
    let mut result = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let authority = part
            .split(|character: char| character == '/' || character.is_whitespace())
            .next()
            .unwrap_or(part);
        let user = authority
            .rsplit_once('@')
            .map(|(user, _)| user)
            .filter(|user| !result.ends_with("ssh") || user.contains(':'));
        result.extend(["://", &part[user.map_or(0, |user| user.len() + 1)..]]);
    }
    result
}

/// For `.npmrc`, `.yarnrc` and `pip.conf`: one setting on each line, which indented lines may continue.
pub fn sanitize_lines(text: &str) -> String {
    let (mut result, mut is_in_secret) = (String::new(), false);
    for line in
        text.lines().filter(|line| !line.trim_start().starts_with(['#', ';']) && !line.trim().is_empty())
    {
        let key = line
            .split(|character: char| character == '=' || character.is_whitespace())
            .find(|word| !word.is_empty());
        // A scope or a registry can have any name: `@private:registry`, `//host/:_authToken`.
        let name = key.and_then(|key| key.trim_end_matches(':').rsplit(':').next()).unwrap_or_default();
        let is_continuation = line.starts_with(char::is_whitespace);
        is_in_secret =
            (is_continuation && is_in_secret) || (is_secret_setting(name, line) && !line.starts_with('['));
        if !is_in_secret {
            result.extend([remove_url_credentials(line).as_str(), "\n"]);
        }
    }
    result
}

pub fn sanitize_toml(text: &str) -> Option<String> {
    let mut value: Value = toml::from_str(text).ok()?;
    sanitize_value(&mut value, "");
    toml::to_string(&value).ok()
}

/// Returns JSON, which is valid YAML.
pub fn sanitize_yaml(text: &str) -> Option<String> {
    let mut value: Value = serde_saphyr::from_str(text).ok()?;
    sanitize_value(&mut value, "");
    value.is_object().then(|| format!("{value:#}\n"))
}

fn sanitize_value(value: &mut Value, own_key: &str) {
    match value {
        Value::String(text) => *text = remove_url_credentials(text),
        Value::Array(items) => items.iter_mut().for_each(|item| sanitize_value(item, "")),
        Value::Object(entries) => {
            entries.retain(|key, value| {
                NAMING_TABLES.contains(&own_key)
                    || !is_secret_setting(key, value.as_str().unwrap_or_default())
            });
            entries.iter_mut().for_each(|(key, value)| sanitize_value(value, key));
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn removes_credentials_from_urls() {
        for (text, expected) in [
            ("https://user:p@ss@example.com/a@b", "https://example.com/a@b"),
            (
                "a https://token@example.com http://b:c@example.org",
                "a https://example.com http://example.org",
            ),
            ("ssh://git@example.com/a", "ssh://git@example.com/a"),
            ("ssh://git:password@example.com", "ssh://example.com"),
        ] {
            assert_eq!(remove_url_credentials(text), expected);
        }
    }

    #[test]
    fn keeps_settings_and_removes_secrets() {
        let npmrc = "# _authToken=A\r\n@private:registry=https://example.com/\r\n//example.com/:_authToken = B\r\ninit-author-name=C\r\n";
        assert_eq!(sanitize_lines(npmrc), "@private:registry=https://example.com/\ninit-author-name=C\n");
        let pip = "[global]\npassword: A\n  B\nextra-index-url =\n  https://a:b@example.com\n";
        assert_eq!(sanitize_lines(pip), "[global]\nextra-index-url =\n  https://example.com\n");
        let cargo = "[registries.private]\nindex = \"sparse+https://example.com/\"\ntoken = \"A\"\ncredential-provider = [\"B\"]\n";
        assert_eq!(
            sanitize_toml(cargo).unwrap(),
            "[registries.private]\nindex = \"sparse+https://example.com/\"\n"
        );
        let mise = "[env]\nGH_PAT = \"A\"\nPATH = \"B\"\nAPI_TOKEN = { value = \"C\" }\nhttp_proxy = \"a:b@proxy:80\"\n";
        assert_eq!(sanitize_toml(mise).unwrap(), "[env]\nPATH = \"B\"\n");
        let yarn = sanitize_yaml("enableScripts: false\nnpmScopes:\n  a:\n    npmAuthToken: A\n").unwrap();
        assert_eq!(
            serde_json::from_str::<Value>(&yarn).unwrap(),
            serde_json::json!({ "enableScripts": false, "npmScopes": { "a": {} } })
        );
    }
}
