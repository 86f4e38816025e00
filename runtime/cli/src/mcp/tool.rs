//! What all tools share: schemas, argument parsing, and results of bounded size.

use abilitykit::client::{Capture, Reply};
use abilitykit::model::{Error, OrInternal, Result};
use rmcp::RoleServer;
use rmcp::model::{CallToolResult, ContentBlock, JsonObject, Tool, ToolAnnotations};
use rmcp::service::RequestContext;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub type CallContext = RequestContext<RoleServer>;

/// A failure is text too, so that the model can act on it.
pub struct ToolOutput {
    pub text: String,
    pub is_error: bool,
}

impl ToolOutput {
    pub fn success(text: String) -> ToolOutput {
        ToolOutput { text, is_error: false }
    }

    pub fn failure(text: String) -> ToolOutput {
        ToolOutput { text, is_error: true }
    }

    /// Some clients show the model only the structured content, so `content` must say all that the text says.
    pub fn with_structured_content(self, content: &impl Serialize) -> CallToolResult {
        let mut result = CallToolResult::from(self);
        result.structured_content = Some(json!(content));
        result
    }
}

impl From<ToolOutput> for CallToolResult {
    fn from(ToolOutput { text, is_error }: ToolOutput) -> CallToolResult {
        let content = vec![ContentBlock::text(text)];
        if is_error { CallToolResult::error(content) } else { CallToolResult::success(content) }
    }
}

/// The doc comments of `Arguments` and of its fields are the descriptions that the model reads.
pub fn define_tool<Arguments: JsonSchema>(name: &'static str) -> Tool {
    let mut schema = generate_schema::<Arguments>(SchemaSettings::draft2020_12());
    let description = schema.shift_remove("description").unwrap_or_default();
    Tool::new(name, description.as_str().unwrap_or_default().replace('\n', " "), schema)
        .with_title(name[..1].to_uppercase() + &name[1..].replace('_', " "))
        .with_annotations(ToolAnnotations::new().read_only(false).destructive(true).open_world(true))
}

/// For a tool that changes something, but cannot reach the network.
pub fn define_local_tool<Arguments: JsonSchema>(name: &'static str) -> Tool {
    let annotations = ToolAnnotations::new().read_only(false).destructive(true).open_world(false);
    define_tool::<Arguments>(name).with_annotations(annotations)
}

pub fn define_read_only_tool<Arguments: JsonSchema>(name: &'static str) -> Tool {
    define_tool::<Arguments>(name).with_annotations(ToolAnnotations::new().read_only(true).open_world(false))
}

/// Each successful result of `tool` must then have an `Output` as its structured content.
pub fn add_output_schema<Output: JsonSchema>(tool: Tool) -> Tool {
    let schema = generate_schema::<Output>(SchemaSettings::draft2020_12().for_serialize());
    tool.with_raw_output_schema(schema.into())
}

fn generate_schema<T: JsonSchema>(settings: SchemaSettings) -> JsonObject {
    let mut schema = settings
        .with(|settings| (settings.meta_schema, settings.inline_subschemas) = (None, true))
        .with_transform(RecursiveTransform(simplify_schema))
        .into_generator()
        .into_root_schema_for::<T>();
    let object = schema.ensure_object();
    object.shift_remove("title");
    object.entry("properties").or_insert(json!({}));
    std::mem::take(object)
}

/// Keeps to the subset of JSON Schema that model APIs share: one `type`, and no `format` such as `uint32`.
fn simplify_schema(schema: &mut Schema) {
    schema.remove("format");
    if let Some(Value::Array(types)) = schema.get("type")
        && let Some(non_null_type) = types.iter().find(|name| *name != "null")
    {
        schema.insert("type".into(), non_null_type.clone());
    }
}

pub fn parse_arguments<Arguments: DeserializeOwned>(arguments: Value) -> Result<Arguments> {
    serde_path_to_error::deserialize(arguments).map_err(|cause| Error::invalid(cause.to_string()))
}

pub fn format_error(error: &Error) -> String {
    format!("Error {}: {}", error.code as i32, error.detail)
}

/// Keeps the head and the tail of a `text` that exceeds `max_bytes`.
pub fn truncate_output(text: &str, max_bytes: usize) -> String {
    let mut capture = Capture::new(max_bytes);
    capture.push(text);
    capture.text().0
}

/// Truncates two texts to `max_bytes` in total, of which each is guaranteed half.
pub fn truncate_pair([first, second]: &[Capture; 2], max_bytes: usize) -> [String; 2] {
    let remaining_bytes = |other: &Capture| max_bytes - other.kept_bytes().min(max_bytes / 2);
    [first.text_within(remaining_bytes(second)).0, second.text_within(remaining_bytes(first)).0]
}

/// Adapts one of the library's operations to a future.
pub async fn await_reply<T: Send + 'static>(start: impl FnOnce(Reply<T>) -> Result<()>) -> Result<T> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    start(Reply::new(move |result| _ = sender.send(result)))?;
    receiver.await.or_internal("wait for the broker")?
}
