//! The Skills extension: each skill's files as resources under `skill://BUNDLE/[MODULE/]NAME/`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use abilitykit::model::skill::SkillInfo;
use abilitykit_bundle::skill_md::{FILE_NAME, parse_strict_front_matter};
use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use rmcp::ErrorData;
use rmcp::model::{
    DIRECTORY_MIME_TYPE, GetSkillResult, ListResourcesResult, ListSkillsResult, PaginatedRequestParams,
    ReadResourceDirectoryResult, ReadResourceResult, Resource, ResourceContents, Skill, SkillFrontmatter,
    SkillResource, SkillResources,
};
use sha2::{Digest, Sha256};

use super::SkillTools;
use super::directory::{MAX_BYTES, MAX_FILES, SkillDirectory};

const PAGE_SIZE: usize = 100;
const ENCODED_IN_PATH: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'/');

type Result<T, E = ErrorData> = std::result::Result<T, E>;

impl SkillTools {
    pub async fn list_skill_entries(
        &self,
        request: Option<PaginatedRequestParams>,
    ) -> Result<ListSkillsResult> {
        let (skills, next_cursor) = self.list_page(request, |skill| skill.create_entry().ok()).await?;
        Ok(ListSkillsResult { next_cursor, ..ListSkillsResult::with_all_items(skills) })
    }

    /// A client without the extension shows these to the model, so they omit what is not for a model to invoke.
    pub async fn list_resources(
        &self,
        request: Option<PaginatedRequestParams>,
    ) -> Result<ListResourcesResult> {
        let describe = |skill: &ServedSkill| {
            (!skill.info.disable_model_invocation).then(|| skill.describe_file(FILE_NAME))
        };
        let (resources, next_cursor) = self.list_page(request, describe).await?;
        Ok(ListResourcesResult { next_cursor, ..ListResourcesResult::with_all_items(resources) })
    }

    /// The SDK has checked that `uri` ends in `/SKILL.md`.
    pub async fn get_skill_entry(&self, uri: String) -> Result<GetSkillResult> {
        let entry = self.handle_uri(uri, |skill, path| match path {
            FILE_NAME => skill.create_entry(),
            _ => Err("it is a file of another skill".into()),
        });
        entry.await.map(GetSkillResult::new).map_err(to_invalid_params)
    }

    pub async fn read_resource(&self, uri: String) -> Result<ReadResourceResult> {
        let contents = self.handle_uri(uri, |skill, path| {
            let (bytes, uri) = (skill.read_file(path)?, skill.format_uri(path));
            let (contents, default_type) = match str::from_utf8(&bytes) {
                Ok(text) if !text.contains('\0') => (ResourceContents::text(text, uri), "text/plain"),
                _ => {
                    (ResourceContents::blob(BASE64_STANDARD.encode(&bytes), uri), "application/octet-stream")
                }
            };
            Ok(contents.with_mime_type(find_mime_type(path).unwrap_or(default_type)))
        });
        Ok(ReadResourceResult::new(vec![contents.await?]))
    }

    pub async fn read_resource_directory(&self, uri: String) -> Result<ReadResourceDirectoryResult> {
        let children = self.handle_uri(uri, ServedSkill::list_children);
        children.await.map(ReadResourceDirectoryResult::with_all_items).map_err(to_invalid_params)
    }

    /// The cursor is the URI of the next page's first skill, which stays valid when skills are installed.
    async fn list_page<T: Send + 'static>(
        &self,
        request: Option<PaginatedRequestParams>,
        describe: fn(&ServedSkill) -> Option<T>,
    ) -> Result<(Vec<T>, Option<String>)> {
        let cursor = request.and_then(|request| request.cursor).unwrap_or_else(|| "skill://".into());
        if !cursor.starts_with("skill://") {
            return Err(ErrorData::invalid_params(
                format!("{cursor:?} is not a cursor of this server"),
                None,
            ));
        }
        self.process_skills(move |mut infos, guarded_paths| {
            infos.sort_by_cached_key(format_root_uri);
            infos.retain(|info| format_root_uri(info) >= cursor);
            let next_cursor = infos.get(PAGE_SIZE).map(format_root_uri);
            let skills =
                infos.into_iter().take(PAGE_SIZE).flat_map(|info| ServedSkill::open(info, guarded_paths));
            (skills.filter_map(|skill| describe(&skill)).collect(), next_cursor)
        })
        .await
    }

    /// `handle` gets the skill that contains `uri`, and the path below the skill's directory.
    async fn handle_uri<T: Send + 'static>(
        &self,
        uri: String,
        handle: fn(&ServedSkill, &str) -> Result<T, String>,
    ) -> Result<T> {
        self.process_skills(move |infos, guarded_paths| {
            let decoded = format!("{}/", percent_decode_str(&uri).decode_utf8_lossy());
            let found = infos.into_iter().find_map(|info| {
                let path = decoded.strip_prefix(&format_root_uri(&info))?;
                Some((info, path.trim_end_matches('/')))
            });
            found
                .ok_or_else(|| "no skill has this URI".to_owned())
                .and_then(|(info, path)| handle(&ServedSkill::open(info, guarded_paths)?, path))
                .map_err(|cause| ErrorData::resource_not_found(format!("{uri} is not served: {cause}"), None))
        })
        .await?
    }

    /// Runs `job` on another thread, as it reads and hashes files.
    async fn process_skills<T: Send + 'static>(
        &self,
        job: impl FnOnce(Vec<SkillInfo>, &[PathBuf]) -> T + Send + 'static,
    ) -> Result<T> {
        let infos = self.fetch_usable_skills().await.map_err(to_internal_error)?;
        let guarded_paths = Arc::clone(&self.guarded_paths);
        tokio::task::spawn_blocking(move || job(infos, &guarded_paths)).await.map_err(to_internal_error)
    }
}

/// A skill that conforms to the Agent Skills specification, as the extension requires. Errors are their cause.
struct ServedSkill {
    info: SkillInfo,
    directory: SkillDirectory,
    front_matter: SkillFrontmatter,
    files: Vec<(String, u64)>,
}

impl ServedSkill {
    fn open(info: SkillInfo, guarded_paths: &[PathBuf]) -> Result<ServedSkill, String> {
        let directory = SkillDirectory::open(info.skill_path.as_ref(), guarded_paths)
            .map_err(|cause| cause.to_string())?;
        let text = directory.read_file(FILE_NAME).map_err(|cause| cause.to_string())?;
        let front_matter = str::from_utf8(&text)
            .ok()
            .and_then(parse_strict_front_matter)
            .and_then(|fields| serde_json::from_value::<SkillFrontmatter>(fields.into()).ok())
            .filter(|fields| fields.name == info.skill_name && abilitykit_bundle::is_skill_name(&fields.name))
            .ok_or("its front matter does not conform to the specification; see `abilitykit check`")?;
        let files = directory.list_files();
        if files.len() > MAX_FILES || files.iter().map(|(_, size)| size).sum::<u64>() > MAX_BYTES {
            return Err(format!("the skill has over {MAX_FILES} files or {MAX_BYTES} bytes"));
        }
        Ok(ServedSkill { info, directory, front_matter, files })
    }

    fn create_entry(&self) -> Result<Skill, String> {
        let resources = self.files.iter().map(|(path, _)| {
            let bytes = self.read_file(path)?;
            let digest: String = Sha256::digest(&bytes).iter().map(|byte| format!("{byte:02x}")).collect();
            Ok(SkillResource::new(self.format_uri(path), format!("sha256:{digest}"), bytes.len() as u64))
        });
        let resources = SkillResources::Files(resources.collect::<Result<_, String>>()?);
        Ok(Skill::new(self.format_uri(FILE_NAME), self.front_matter.clone(), resources))
    }

    fn read_file(&self, path: &str) -> Result<Vec<u8>, String> {
        self.directory.read_file(path).map_err(|cause| cause.to_string())
    }

    fn list_children(&self, directory: &str) -> Result<Vec<Resource>, String> {
        let prefix = if directory.is_empty() { String::new() } else { format!("{directory}/") };
        let children = self.files.iter().filter_map(|(path, size)| {
            Some(match path.strip_prefix(&prefix)?.split_once('/') {
                Some((name, _)) => Resource::new(self.format_uri(&format!("{prefix}{name}")), name)
                    .with_mime_type(DIRECTORY_MIME_TYPE),
                None => self.describe_file(path).with_size(*size),
            })
        });
        let mut children: Vec<_> = children.collect();
        children.dedup();
        if children.is_empty() { Err("it is not a directory with files".into()) } else { Ok(children) }
    }

    fn describe_file(&self, path: &str) -> Resource {
        let SkillFrontmatter { name, description, .. } = &self.front_matter;
        let mut resource = match path {
            FILE_NAME => Resource::new(self.format_uri(path), name).with_description(description),
            _ => Resource::new(self.format_uri(path), path.rsplit('/').next().unwrap_or(path)),
        };
        resource.mime_type = find_mime_type(path).map(Into::into);
        resource
    }

    fn format_uri(&self, path: &str) -> String {
        let decoded = format!("{}{path}", format_root_uri(&self.info));
        format!("skill:{}", utf8_percent_encode(&decoded["skill:".len()..], ENCODED_IN_PATH))
    }
}

/// Not percent-encoded, and with a trailing slash.
fn format_root_uri(SkillInfo { bundle_name, module_name, skill_name, .. }: &SkillInfo) -> String {
    let separator = if module_name.is_empty() { "" } else { "/" };
    format!("skill://{bundle_name}/{module_name}{separator}{skill_name}/")
}

fn find_mime_type(path: &str) -> Option<&'static str> {
    match Path::new(path).extension()?.to_str()? {
        "md" => Some("text/markdown"),
        "json" => Some("application/json"),
        "pdf" => Some("application/pdf"),
        "png" => Some("image/png"),
        "jpg" | "jpeg" => Some("image/jpeg"),
        _ => None,
    }
}

/// The extension's own methods have this code in every revision of the protocol.
fn to_invalid_params(error: ErrorData) -> ErrorData {
    let is_not_found = error.code == rmcp::model::ErrorCode::RESOURCE_NOT_FOUND;
    if is_not_found { ErrorData::invalid_params(error.message, None) } else { error }
}

fn to_internal_error(cause: impl ToString) -> ErrorData {
    ErrorData::internal_error(cause.to_string(), None)
}
