//! Git's configuration files: their entries, and which of them make git run a program.

use std::fmt::Write;

use gix_config::parse::{EventRef, Events};

/// In these sections nearly every key names a program, another file or another remote.
const UNSAFE_SECTIONS: &[&str] = &[
    "browser",
    "credential",
    "difftool",
    "filter",
    "gpg",
    "guitool",
    "hook",
    "imap",
    "include",
    "includeif",
    "instaweb",
    "man",
    "mergetool",
    "pager",
    "protocol",
    "safe",
    "sendemail",
];
/// Git's keys that name a program or a path contain one of these.
const UNSAFE_KEY_PARTS: &[&str] = &[
    "askpass",
    "browser",
    "clean",
    "cmd",
    "command",
    "difffilter",
    "driver",
    "editor",
    "exec",
    "external",
    "fsmonitor",
    "helper",
    "hook",
    "pager",
    "path",
    "program",
    "proxy",
    "receivepack",
    "smudge",
    "template",
    "textconv",
    "tool",
    "transferagent",
    "uploadpack",
    "vcs",
    "viewer",
    "worktree",
];
/// Switches whose names contain one of [`UNSAFE_KEY_PARTS`].
const SAFE_KEYS: &[&str] =
    &["quotepath", "longpaths", "worktreeconfig", "relativeworktrees", "userelativepaths"];

/// `section` and `key` are in lowercase.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ConfigEntry {
    pub section: String,
    pub subsection: Option<String>,
    pub key: String,
    /// Absent for a key without `=`, which means true.
    pub value: Option<String>,
}

impl ConfigEntry {
    pub fn is_named(&self, section: &str, key: &str) -> bool {
        self.section == section && self.key == key
    }

    /// Whether it names a program, or redirects git to other files.
    pub fn is_unsafe(&self) -> bool {
        let value = self.value.as_deref().unwrap_or_default();
        let is_plain_alias = || {
            !value.starts_with('-')
                && !["--exec", " -x", " -c", " run", "foreach", "tool"]
                    .iter()
                    .any(|part| value.contains(part))
        };
        UNSAFE_SECTIONS.contains(&self.section.as_str())
            || (UNSAFE_KEY_PARTS.iter().any(|part| self.key.contains(part))
                && !SAFE_KEYS.contains(&self.key.as_str()))
            || value.trim_start().starts_with('!')
            || self.subsection.iter().chain(&self.value).any(|text| text.starts_with("ext::"))
            || (self.section == "alias" && !is_plain_alias())
    }
}

/// `None` if `bytes` has a syntax error.
pub fn parse_entries(bytes: &[u8]) -> Option<Vec<ConfigEntry>> {
    // Git accepts keys before the first section, and this parser does not.
    let text = [b"[-]\n", bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)].concat();
    let events = Events::from_bytes(&text, None).ok()?;
    let (mut entries, mut current, mut raw_value) = (Vec::new(), ConfigEntry::default(), None::<Vec<u8>>);
    for event in events.iter().skip(1) {
        match event {
            EventRef::SectionHeader { name, subsection_name, .. } => {
                // `[a.b "c"]` is the section `a`, with the subsection `b.c`.
                let name = name.to_string().to_ascii_lowercase();
                let mut parts =
                    name.split('.').map(String::from).chain(subsection_name.map(ToString::to_string));
                current.section = parts.next().unwrap_or_default();
                current.subsection = parts.reduce(|joined, part| format!("{joined}.{part}"));
            }
            EventRef::SectionValueName(key) => current.key = key.to_string().to_ascii_lowercase(),
            EventRef::KeyValueSeparator => raw_value = Some(Vec::new()),
            EventRef::ValueNotDone(part) => raw_value.get_or_insert_default().extend(part.iter()),
            EventRef::Value(part) | EventRef::ValueDone(part) => {
                let raw_value = raw_value.take().map(|start| [&start[..], part].concat());
                let value = raw_value.map(|raw| gix_config::value::normalize(&raw[..]).to_string());
                entries.push(ConfigEntry { value, ..current.clone() });
            }
            EventRef::Comment { .. } | EventRef::Newline(_) | EventRef::Whitespace(_) => {}
        }
    }
    Some(entries)
}

pub fn format_entries(entries: &[ConfigEntry]) -> String {
    let quote =
        |text: &str| format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"));
    let (mut text, mut current_section) = (String::new(), ("", None));
    for entry in entries {
        let section = (entry.section.as_str(), entry.subsection.as_deref());
        if std::mem::replace(&mut current_section, section) != section {
            let subsection = section.1.map(|name| format!(" {}", quote(name))).unwrap_or_default();
            let _ = writeln!(text, "[{}{subsection}]", entry.section);
        }
        let value = entry.value.as_deref().map(|value| format!(" = {}", quote(value))).unwrap_or_default();
        let _ = writeln!(text, "{}{value}", entry.key);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formatting_preserves_entries() {
        let text = "\u{feff}early\r\n[User]\r\n\tName = \"A \\\"B\\\"\" # comment\n[url \"a\\\\b\"]\nx = 1\\\n2\nflag\nempty =\n";
        let entries = parse_entries(text.as_bytes()).unwrap();
        let values: Vec<_> =
            entries.iter().map(|entry| (entry.key.as_str(), entry.value.as_deref())).collect();
        let expected = [
            ("early", None),
            ("name", Some("A \"B\"")),
            ("x", Some("12")),
            ("flag", None),
            ("empty", Some("")),
        ];
        assert_eq!(values, expected);
        assert_eq!(parse_entries(format_entries(&entries).as_bytes()).unwrap(), entries);
    }

    #[test]
    fn classifies_entries() {
        for (text, is_unsafe) in [
            ("[user]\nname = A", false),
            ("[core]\nfilemode = true\nquotePath = off\nrepositoryformatversion = 0", false),
            ("[remote \"origin\"]\nurl = ../a\nfetch = +refs/heads/*:refs/remotes/origin/*", false),
            ("[alias]\nst = status --short", false),
            ("[CORE]\nFSMonitor = ./run", true),
            ("[core] hooksPath = hooks", true),
            ("[diff.a]\ntextconv = run", true),
            ("[filter.a \"b\"]\nprocess = run", true),
            ("[includeIf \"gitdir:/\"]\npath = other", true),
            ("[alias]\nst = \"!\"run", true),
            ("[alias]\nst = -c core.pager=run log", true),
            ("[submodule \"a\"]\nupdate = !run", true),
            ("[url \"ext::run\"]\ninsteadOf = a", true),
        ] {
            assert_eq!(
                parse_entries(text.as_bytes()).unwrap().iter().any(ConfigEntry::is_unsafe),
                is_unsafe,
                "{text}"
            );
        }
    }
}
