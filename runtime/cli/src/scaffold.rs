//! `abilitykit new`: writes a project from a template.

use std::path::Path;

use abilitykit::model::command::quote_shell_argument;
use abilitykit::model::{Error, OrInternal, Result};

use crate::arguments::{New, Template};
use crate::output::Output;

const MAX_NAME_BYTES: usize = 64;

/// `%name%` and `%bundle%` are substituted in both paths and contents.
const APP: (&str, &str) = ("AppScope/app.json5", include_str!("../templates/app.json5"));
const PACKAGE: (&str, &str) = ("oh-package.json5", include_str!("../templates/oh-package.json5"));
const CARDS: (&str, &str) = (
    "entry/src/main/resources/base/profile/agent_config.json",
    include_str!("../templates/agent/agent_config.json"),
);
const MAKEFILE: (&str, &str) = ("Makefile", include_str!("../templates/c/Makefile"));
const SKILL: &[(&str, &str)] = &[
    APP,
    ("entry/src/main/module.json5", include_str!("../templates/skill/module.json5")),
    ("entry/skills/%name%/SKILL.md", include_str!("../templates/skill/SKILL.md")),
    ("entry/skills/%name%/scripts/Skill.ets", include_str!("../templates/skill/Skill.ets")),
    PACKAGE,
    ("entry/src/test/List.test.ets", include_str!("../templates/skill/List.test.ets")),
];
const AGENT: &[(&str, &str)] = &[
    APP,
    ("entry/src/main/module.json5", include_str!("../templates/agent/module.json5")),
    CARDS,
    ("entry/src/main/ets/Agent.ets", include_str!("../templates/agent/Agent.ets")),
    PACKAGE,
    ("entry/src/test/List.test.ets", include_str!("../templates/agent/List.test.ets")),
];
const C_AGENT: &[(&str, &str)] = &[
    APP,
    CARDS,
    MAKEFILE,
    ("entry/src/main/module.json5", include_str!("../templates/c/agent.json5")),
    ("entry/src/main/c/agent.c", include_str!("../templates/c/agent.c")),
];
const C_SERVICE: &[(&str, &str)] = &[
    APP,
    MAKEFILE,
    ("entry/src/main/module.json5", include_str!("../templates/c/service.json5")),
    ("entry/src/main/c/service.c", include_str!("../templates/c/service.c")),
    ("tools/client.c", include_str!("../templates/c/client.c")),
];

pub fn create_project(new: &New, output: Output) -> Result<()> {
    let name = derive_name(&new.dir)?;
    if new.dir.read_dir().map_or(new.dir.exists(), |mut entries| entries.next().is_some()) {
        return Err(Error::invalid(format!("{} exists and is not an empty directory", new.dir.display())));
    }
    let bundle = format!("com.example.{}", name.replace('-', "_"));
    let (files, first_call) = match new.template {
        Template::Skill => (
            SKILL,
            format!("ohos-arkTSScript --skillName {name} --functionName greet --args '{{\"arg1\":\"Ada\"}}'"),
        ),
        Template::Agent => (AGENT, format!("echo hello | abilitykit connect {name}")),
        Template::CAgent => (C_AGENT, format!("echo hello | abilitykit connect {name}")),
        Template::CService => (
            C_SERVICE,
            format!("{} 2 3", quote_shell_argument(&new.dir.join("tools/client").to_string_lossy())),
        ),
    };
    let fill_template = |template: &str| template.replace("%name%", &name).replace("%bundle%", &bundle);
    for (path, text) in files {
        let path = new.dir.join(fill_template(path));
        let written = path
            .parent()
            .map_or(Ok(()), std::fs::create_dir_all)
            .and_then(|()| std::fs::write(&path, fill_template(text)));
        written.or_internal(format_args!("write {}", path.display()))?;
    }
    let directory = new.dir.display().to_string();
    let quoted_directory = quote_shell_argument(&directory);
    let build = files.contains(&MAKEFILE).then(|| format!("make -C {quoted_directory}"));
    let install = format!("abilitykit install {quoted_directory} --link");
    let next = Vec::from_iter(build.into_iter().chain([install, first_call]));
    let summary =
        serde_json::json!({ "directory": directory, "bundleName": bundle, "name": name, "next": next });
    output.print_result(&summary, |_| format!("Wrote {directory}. Next:\n  {}", next.join("\n  ")))
}

fn derive_name(directory: &Path) -> Result<String> {
    let absolute = std::path::absolute(directory).map_err(|cause| Error::invalid(cause.to_string()))?;
    let directory_name = absolute.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let name = directory_name
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join("-");
    if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
        return Err(Error::invalid(format!(
            "the directory's name must have 1 to {MAX_NAME_BYTES} ASCII letters or digits"
        )));
    }
    Ok(name)
}
