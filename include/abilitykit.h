/*
 * abilitykit: agents, confined commands and Skills. SPDX-License-Identifier: Apache-2.0
 * Generated from src/ffi by `make header`. A function's symbol version is the release that added it.
 *
 * Status. Functions return 0 or an AK_ERR_* number, and write outputs only on success. The cause is in
 * ak_last_error_detail(). The common errors, which any function can return, are AK_ERR_INVALID_PARAMETER (a null
 * pointer, invalid UTF-8, a stale handle) and its API's internal error: AK_ERR_CLI_INTERNAL, AK_ERR_INTERNAL or
 * AK_ERR_SKILL_SERVICE.
 *
 * Memory. Inputs are copied. Free each result with ak_free(). A callback's arguments are valid until it
 * returns. Text is UTF-8 and NUL-terminated, even where it has a length.
 *
 * Structs. Zero them and set `struct_size` to their size; a zero field means the default.
 *
 * Callbacks. They run in order, on the client's callback thread or inside ak_client_dispatch(), and may call
 * any function. `release` runs once, after the last callback. If a call fails before any callback has run,
 * none will, `release` included, and the caller still owns `user_data`.
 *
 * Asynchronous forms. They never block. If one returns 0, `done` runs exactly once, as a callback; otherwise
 * it never runs.
 *
 * Timeouts. A `timeout` is in seconds, and a name that ends in `_ms` in milliseconds. Each may be
 * AK_TIMEOUT_NEVER, and no other negative number. In a struct 0 means the default; as an argument, not to wait.
 *
 * Deadlines. Every function that has an asynchronous form takes a timeout and an abort signal from
 * ak_set_next_call_options(), and can return AK_ERR_TIMED_OUT and AK_ERR_ABORTED, even if its peer is stopped.
 * By default, a call with a timeout of its own fails at most 5 seconds after that. Connecting to an agent,
 * delivering the last messages and a service's reply get 5 minutes each; installing, uninstalling, a diff and an
 * undo get an hour; any other wait for the broker gets 30 seconds.
 *
 * Thread exit. A thread may exit in a callback, or be cancelled there or in ak_client_dispatch(). It ends once the
 * library's function has finished. Elsewhere in the library, cancellation is deferred. If the library's callback
 * thread exits, the next callback runs on another, a second later.
 */

#ifndef ABILITYKIT_H
#define ABILITYKIT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/**
 * The version of this header. ak_version() gives that of the library.
 */
#define AK_VERSION_MAJOR 0
#define AK_VERSION_MINOR 1
#define AK_VERSION_PATCH 0
#define AK_VERSION_STRING "0.1.0"

/**
 * As any timeout: disables it.
 */
#define AK_TIMEOUT_NEVER -1

/**
 * Wait for the service's reply.
 */
#define AK_TF_SYNC 0

/**
 * Complete immediately, with an empty reply.
 */
#define AK_TF_ASYNC 1

/**
 * As a `user_id`: the caller's own.
 */
#define AK_CURRENT_USER -1

/**
 * What to watch; combine with `|`.
 */
enum ak_watch
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  AK_WATCH_APPS = 1,
  AK_WATCH_CARDS = 2,
  AK_WATCH_SKILLS = 4,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum ak_watch ak_watch;
#else
typedef uint32_t ak_watch;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

/**
 * The error codes. Each comment is the text that ak_error_message() returns.
 */
enum ak_err
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : int32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  /**
   * The call timed out.
   */
  AK_ERR_TIMED_OUT = 110,
  /**
   * The call was aborted.
   */
  AK_ERR_ABORTED = 125,
  /**
   * Permission denied.
   */
  AK_ERR_PERMISSION_DENIED = 201,
  /**
   * Not system application.
   */
  AK_ERR_NOT_SYSTEM_APP = 202,
  /**
   * Parameter error.
   */
  AK_ERR_INVALID_PARAMETER = 401,
  /**
   * Capability not supported. Failed to call the API due to limited device capabilities.
   */
  AK_ERR_NOT_SUPPORTED = 801,
  /**
   * The proxy or remote object is invalid.
   */
  AK_ERR_REMOTE_OBJECT_INVALID = 1900008,
  /**
   * Failed to write data to the message sequence.
   */
  AK_ERR_SEQUENCE_WRITE = 1900009,
  /**
   * Failed to read data from the message sequence.
   */
  AK_ERR_SEQUENCE_READ = 1900010,
  /**
   * The specified ability does not exist.
   */
  AK_ERR_ABILITY_NOT_FOUND = 16000001,
  /**
   * Incorrect ability type.
   */
  AK_ERR_WRONG_ABILITY_TYPE = 16000002,
  /**
   * The specified ID does not exist.
   */
  AK_ERR_REQUEST_NOT_FOUND = 16000003,
  /**
   * Cannot start an invisible component.
   */
  AK_ERR_INVISIBLE_ABILITY = 16000004,
  /**
   * The specified process does not have the permission.
   */
  AK_ERR_ABILITY_PERMISSION = 16000005,
  /**
   * Cross-user operations are not allowed.
   */
  AK_ERR_CROSS_USER = 16000006,
  /**
   * The crowdtesting application expires.
   */
  AK_ERR_EXPIRED = 16000008,
  /**
   * The context does not exist.
   */
  AK_ERR_CONTEXT_NOT_FOUND = 16000011,
  /**
   * The application is controlled.
   */
  AK_ERR_CONTROLLED = 16000012,
  /**
   * The application is controlled by enterprise device management (EDM).
   */
  AK_ERR_CONTROLLED_BY_EDM = 16000013,
  /**
   * The context is not ability context.
   */
  AK_ERR_NOT_ABILITY_CONTEXT = 16000020,
  /**
   * Internal error. Possible causes: 1.Connect to system service failed. 2.System service failed to communicate with dependency module.
   */
  AK_ERR_INTERNAL = 16000050,
  /**
   * The ability is not on the top of the UI.
   */
  AK_ERR_NOT_FOREGROUND = 16000053,
  /**
   * Installation-free timed out.
   */
  AK_ERR_INSTALL_TIMEOUT = 16000055,
  /**
   * The app clone index is invalid.
   */
  AK_ERR_INVALID_CLONE = 16000073,
  /**
   * The specified bundle is not found.
   */
  AK_ERR_SKILL_BUNDLE_NOT_FOUND = 17700001,
  /**
   * The specified module is not found.
   */
  AK_ERR_SKILL_MODULE_NOT_FOUND = 17700002,
  /**
   * The specified user ID is not found.
   */
  AK_ERR_USER_NOT_FOUND = 17700004,
  /**
   * The specified skill is not found.
   */
  AK_ERR_SKILL_NOT_FOUND = 17700093,
  /**
   * Bundle manager service exception.
   */
  AK_ERR_SKILL_SERVICE = 17700101,
  /**
   * The bundle does not exist or no patch has been applied.
   */
  AK_ERR_BUNDLE_NOT_FOUND = 18500001,
  /**
   * The specified agentId does not exist.
   */
  AK_ERR_AGENT_NOT_FOUND = 35600001,
  /**
   * Failed to send the IPC message.
   */
  AK_ERR_SEND_FAILED = 35600002,
  /**
   * Maximum connections from the same caller have been reached. Please disconnect at least one agent extension beforehand.
   */
  AK_ERR_TOO_MANY_CONNECTIONS = 35600003,
  /**
   * The specified agent card version is older than the current version.
   */
  AK_ERR_CARD_VERSION_OLDER = 35600004,
  /**
   * The specified agent card version is invalid.
   */
  AK_ERR_CARD_VERSION_INVALID = 35600005,
  /**
   * The specified agent card has already been registered. Use updateAgentCard instead.
   */
  AK_ERR_CARD_EXISTS = 35600006,
  /**
   * The specified LOW_CODE agent is already active and is not yet completed.
   */
  AK_ERR_LOW_CODE_ACTIVE = 35600007,
  /**
   * The number of AgentCards in the bundle reaches the limit.
   */
  AK_ERR_TOO_MANY_CARDS = 35600008,
  /**
   * The ability closed the connection.
   */
  AK_ERR_CLOSED_BY_ABILITY = 35600009,
  /**
   * No tool with the specified name exists.
   */
  AK_ERR_TOOL_NOT_FOUND = 35600030,
  /**
   * Maximum number of processes has been reached.
   */
  AK_ERR_TOO_MANY_SESSIONS = 35600031,
  /**
   * The specified session does not exist.
   */
  AK_ERR_SESSION_NOT_FOUND = 35600032,
  /**
   * Failed to write message to the tool process.
   */
  AK_ERR_WRITE_FAILED = 35600033,
  /**
   * System Error. 1. Failed to connect to the system service; 2. The system service failed to communicate with the dependent module.
   */
  AK_ERR_CLI_INTERNAL = 35600050,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum ak_err ak_err;
#else
typedef int32_t ak_err;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

/**
 * What happened to a path.
 */
enum ak_change_kind
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  AK_CHANGE_KIND_CREATED = 0,
  /**
   * Its content, mode or type changed.
   */
  AK_CHANGE_KIND_MODIFIED = 1,
  AK_CHANGE_KIND_DELETED = 2,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum ak_change_kind ak_change_kind;
#else
typedef uint32_t ak_change_kind;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

/**
 * Why the previous content of a path is not in the store.
 */
enum ak_unsaved_reason
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  /**
   * The file exceeds `changes.max_file_mb`.
   */
  AK_UNSAVED_REASON_FILE_TOO_LARGE = 1,
  /**
   * The change set exceeds `changes.max_store_mb`.
   */
  AK_UNSAVED_REASON_STORE_FULL = 2,
  /**
   * The state directory's file system is full.
   */
  AK_UNSAVED_REASON_DISK_FULL = 3,
  /**
   * Reading the path or writing the copy failed.
   */
  AK_UNSAVED_REASON_IO_ERROR = 4,
  /**
   * The command changed too many paths. This one and all later ones were not tracked.
   */
  AK_UNSAVED_REASON_TOO_MANY_PATHS = 5,
  /**
   * The machine or its disk failed before the journal was synced, so any part of it may be missing.
   */
  AK_UNSAVED_REASON_NOT_SYNCED = 6,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum ak_unsaved_reason ak_unsaved_reason;
#else
typedef uint32_t ak_unsaved_reason;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

enum ak_card_type
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  AK_CARD_TYPE_APP = 0,
  AK_CARD_TYPE_ATOMIC_SERVICE = 1,
  AK_CARD_TYPE_LOW_CODE = 2,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum ak_card_type ak_card_type;
#else
typedef uint32_t ak_card_type;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

enum ak_session_status
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  AK_SESSION_STATUS_RUNNING = 0,
  AK_SESSION_STATUS_COMPLETED = 1,
  AK_SESSION_STATUS_FAILED = 2,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum ak_session_status ak_session_status;
#else
typedef uint32_t ak_session_status;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

enum ak_event
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  AK_EVENT_STDOUT = 0,
  AK_EVENT_STDERR = 1,
  AK_EVENT_EXIT = 2,
  AK_EVENT_ERROR = 3,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum ak_event ak_event;
#else
typedef uint32_t ak_event;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

/**
 * How strongly a session is confined.
 */
enum ak_sandbox
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  /**
   * Not at all, on request.
   */
  AK_SANDBOX_UNCONFINED = 1,
  /**
   * Landlock and seccomp.
   */
  AK_SANDBOX_BASIC = 2,
  /**
   * Namespaces as well.
   */
  AK_SANDBOX_FULL = 3,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum ak_sandbox ak_sandbox;
#else
typedef uint32_t ak_sandbox;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

/**
 * What to add to a skill's info; combine with `|`.
 */
enum ak_skill_info_flag
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  AK_SKILL_INFO_FLAG_WITH_DESCRIPTION = 1,
  AK_SKILL_INFO_FLAG_WITH_SRC_ENTRIES = 2,
  AK_SKILL_INFO_FLAG_WITH_PERMISSIONS = 4,
  AK_SKILL_INFO_FLAG_WITH_REQUEST_PERMISSIONS = 8,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum ak_skill_info_flag ak_skill_info_flag;
#else
typedef uint32_t ak_skill_info_flag;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

/**
 * The bits of a skill result's `flags`.
 */
enum ak_uri_flag
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  AK_URI_FLAG_READ = 1,
  AK_URI_FLAG_WRITE = 2,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum ak_uri_flag ak_uri_flag;
#else
typedef uint32_t ak_uri_flag;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

/**
 * The events that a binding receives for a call's token or a listener's token.
 */
enum ak_binding_event
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  /**
   * A call succeeded. `text` is JSON.
   */
  AK_BINDING_EVENT_RESOLVE = 0,
  /**
   * A call failed. `number` is the error code, and `text` the cause.
   */
  AK_BINDING_EVENT_REJECT = 1,
  /**
   * The last event of a listener.
   */
  AK_BINDING_EVENT_RELEASE = 2,
  /**
   * Any other notification. `text` is JSON with a `type`.
   */
  AK_BINDING_EVENT_NOTICE = 3,
  /**
   * For this event and the next two, `number` is the connection's handle.
   */
  AK_BINDING_EVENT_DATA = 4,
  AK_BINDING_EVENT_AUTH = 5,
  /**
   * `text` is the request's id, a space and its JSON.
   */
  AK_BINDING_EVENT_REQUEST = 6,
  /**
   * For this event and the next, `number` is 1 if bytes were replaced, and 2 if `text` is raw output in Base64.
   */
  AK_BINDING_EVENT_STDOUT = 7,
  AK_BINDING_EVENT_STDERR = 8,
  AK_BINDING_EVENT_EXIT = 9,
  AK_BINDING_EVENT_ERROR = 10,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum ak_binding_event ak_binding_event;
#else
typedef uint32_t ak_binding_event;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

/**
 * The state of an A2A task. The numbers are those of `@kit.AgentFrameworkKit`.
 */
enum ak_task_state
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  /**
   * The agent has accepted the task.
   */
  AK_TASK_STATE_SUBMITTED = 0,
  /**
   * The agent is working on it.
   */
  AK_TASK_STATE_WORKING = 1,
  /**
   * It continues with a message that has its id.
   */
  AK_TASK_STATE_INPUT_REQUIRED = 2,
  /**
   * It has succeeded.
   */
  AK_TASK_STATE_COMPLETED = 3,
  /**
   * It was cancelled.
   */
  AK_TASK_STATE_CANCELED = 4,
  /**
   * It has failed.
   */
  AK_TASK_STATE_FAILED = 5,
  /**
   * The agent has refused it.
   */
  AK_TASK_STATE_REJECTED = 6,
  /**
   * It continues once the caller has authenticated.
   */
  AK_TASK_STATE_AUTH_REQUIRED = 7,
  /**
   * The agent reported no known state.
   */
  AK_TASK_STATE_UNSPECIFIED = 8,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum ak_task_state ak_task_state;
#else
typedef uint32_t ak_task_state;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

/**
 * What a watch reports.
 */
enum ak_watch_event
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  /**
   * Events may have been missed, as after a restart of the broker. List again what is watched.
   */
  AK_WATCH_EVENT_RESET = 0,
  AK_WATCH_EVENT_APP_INSTALLED = 1,
  /**
   * Its code, grants, settings or clones have changed.
   */
  AK_WATCH_EVENT_APP_UPDATED = 2,
  AK_WATCH_EVENT_APP_UNINSTALLED = 3,
  /**
   * A card of the bundle was written or deleted, or an app with agents was installed or removed.
   */
  AK_WATCH_EVENT_CARDS_CHANGED = 4,
  /**
   * An app with a skill that the caller can see was installed or removed.
   */
  AK_WATCH_EVENT_SKILLS_CHANGED = 5,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum ak_watch_event ak_watch_event;
#else
typedef uint32_t ak_watch_event;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

/**
 * Who holds a grant.
 */
enum ak_grantee
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  AK_GRANTEE_APP = 0,
  /**
   * A user of the system broker.
   */
  AK_GRANTEE_USER = 1,
  AK_GRANTEE_GROUP = 2,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum ak_grantee ak_grantee;
#else
typedef uint32_t ak_grantee;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

/**
 * What a grant allows.
 */
enum ak_right
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  /**
   * The permission `value`, with or without "ohos.permission.".
   */
  AK_RIGHT_PERMISSION = 0,
  /**
   * For an app: reading the path `value`.
   */
  AK_RIGHT_READ_PATH = 1,
  /**
   * For an app: reading and writing the path `value`.
   */
  AK_RIGHT_WRITE_PATH = 2,
  /**
   * For a user or a group: counting as a system app.
   */
  AK_RIGHT_SYSTEM = 3,
  /**
   * For a user or a group: serving the bundle `value` as a daemon.
   */
  AK_RIGHT_SERVE = 4,
  /**
   * For an app: connecting to the host `value`, as `abilitykit grant --host` takes it.
   */
  AK_RIGHT_HOST = 5,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum ak_right ak_right;
#else
typedef uint32_t ak_right;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

/**
 * An agent card. Read it with the ak_card_* functions.
 */
typedef struct ak_card ak_card;

/**
 * Typed values, read back in the order written. Strings and arrays that are read stay valid until it is freed.
 */
typedef struct ak_sequence ak_sequence;

/**
 * 0, or one of the AK_ERR_* numbers.
 */
typedef int32_t ak_status;

/**
 * A connection to the broker, with its own callbacks. 0 is the process's default client.
 */
typedef uint64_t ak_client;

/**
 * Identifies the ability to connect to. Any field may be NULL.
 */
typedef struct ak_want {
  size_t struct_size;
  const char *bundle_name;
  const char *ability_name;
  const char *module_name;
  /**
   * Another device's id.
   */
  const char *device_id;
  const char *action;
  const char *uri;
  const char *type;
  /**
   * A JSON object.
   */
  const char *parameters_json;
  const char *const *entities;
  size_t entity_count;
  uint32_t flags;
  /**
   * Which clone of the app; 0 is the app itself.
   */
  uint32_t clone_index;
} ak_want;

/**
 * A signal that ends the calls and commands that were started with it.
 */
typedef uint64_t ak_abort;

/**
 * One change of a task. It is valid until the callback returns.
 */
typedef struct ak_task_update {
  const char *task_id;
  /**
   * One of AK_TASK_STATE_*.
   */
  uint32_t state;
  /**
   * What the change adds to the answer's text.
   */
  const char *text;
  size_t text_len;
  /**
   * The A2A 1.0 `StreamResponse`.
   */
  const char *json;
} ak_task_update;

/**
 * Called when the library no longer uses `user_data`.
 */
typedef void (*ak_release)(void *user_data);

/**
 * The options of ak_agent_send_agent_message(). Any field may be zero.
 */
typedef struct ak_message_options {
  size_t struct_size;
  /**
   * Continues this task, which needs input.
   */
  const char *task_id;
  /**
   * Starts a task in this context.
   */
  const char *context_id;
  /**
   * An A2A message, in place of `text`.
   */
  const char *message_json;
  /**
   * In seconds; the default is 300. Or AK_TIMEOUT_NEVER.
   */
  int64_t timeout;
  /**
   * Cancels the task.
   */
  ak_abort abort;
  void *user_data;
  void (*on_update)(void *user_data, const struct ak_task_update *update);
  ak_release release;
} ak_message_options;

/**
 * One part of an artifact. A field that the part lacks is NULL.
 */
typedef struct ak_part {
  const char *text;
  const char *url;
  /**
   * A file's content, in Base64.
   */
  const char *raw;
  const char *data_json;
  const char *media_type;
  const char *filename;
} ak_part;

/**
 * One output of a task.
 */
typedef struct ak_artifact {
  const char *artifact_id;
  /**
   * May be NULL.
   */
  const char *name;
  size_t part_count;
  const struct ak_part *parts;
} ak_artifact;

/**
 * An A2A task that has ended or needs input.
 */
typedef struct ak_task {
  const char *id;
  const char *context_id;
  /**
   * One of AK_TASK_STATE_*.
   */
  uint32_t state;
  /**
   * The answer: the text of each artifact, and then that of the status, one to a line.
   */
  const char *text;
  size_t text_len;
  /**
   * The text of the status alone, such as a question or the cause of a failure.
   */
  const char *status_text;
  size_t artifact_count;
  const struct ak_artifact *artifacts;
  /**
   * The whole task, as A2A 1.0 JSON.
   */
  const char *json;
} ak_task;

/**
 * The completion of ak_agent_send_agent_message_async(). `task` is NULL on failure, and valid until this returns.
 */
typedef void (*ak_task_done)(void *user_data, ak_status status, const char *detail, const struct ak_task *task);

/**
 * One side of a connection with an agent. Like every handle, it is never 0 and never reused.
 */
typedef uint64_t ak_proxy;

/**
 * The callbacks for an agent's messages. Only `on_data` is required.
 */
typedef struct ak_agent_callbacks {
  size_t struct_size;
  void *user_data;
  void (*on_data)(void *user_data, ak_proxy proxy, const char *data, size_t len);
  void (*on_auth)(void *user_data, ak_proxy proxy, const char *data, size_t len);
  /**
   * Runs once, whichever side closed the connection, after the last message.
   */
  void (*on_disconnect)(void *user_data, ak_proxy proxy);
  ak_release release;
  /**
   * Runs directly before `on_disconnect`, with the reason: 0 after the caller's disconnect, AK_ERR_CLOSED_BY_ABILITY if
   * the agent closed the connection, AK_ERR_PERMISSION_DENIED or AK_ERR_NOT_SYSTEM_APP after a revocation, and
   * AK_ERR_INTERNAL if its process ended.
   */
  void (*on_close)(void *user_data, ak_proxy proxy, ak_status status, const char *detail);
} ak_agent_callbacks;

/**
 * The completion of a call whose result is a handle, which is 0 after a failure.
 */
typedef void (*ak_handle_done)(void *user_data, ak_status status, const char *detail, uint64_t handle);

/**
 * The completion of a call that has no result. `detail` is the cause of a failure, and "" otherwise.
 */
typedef void (*ak_done)(void *user_data, ak_status status, const char *detail);

/**
 * Options of ak_app_install().
 */
typedef struct ak_install_options {
  size_t struct_size;
  /**
   * Makes it a system app, with every permission that it requests.
   */
  bool system;
  /**
   * Uses the project in place, so that each edit applies from the next call.
   */
  bool link;
  /**
   * Also creates this clone, with its own data and process.
   */
  uint32_t clone_index;
  /**
   * When the app expires, in seconds since the epoch.
   */
  int64_t expires;
} ak_install_options;

/**
 * A list of strings.
 */
typedef struct ak_strings {
  size_t count;
  const char *const *items;
} ak_strings;

/**
 * The result of an install. An invalid card or skill is in `errors`, and the rest of the app is installed.
 */
typedef struct ak_install_report {
  const char *bundle_name;
  struct ak_strings agent_ids;
  struct ak_strings skill_names;
  struct ak_strings granted;
  /**
   * The permissions that the app requests and does not hold.
   */
  struct ak_strings not_granted;
  /**
   * Each is "FILE:LINE:COLUMN: SEVERITY: MESSAGE".
   */
  struct ak_strings errors;
  struct ak_strings warnings;
  /**
   * The whole report, as `abilitykit install --json` prints it.
   */
  const char *json;
} ak_install_report;

/**
 * Like ak_done, with a `result` that is NULL after a failure.
 */
typedef void (*ak_install_done)(void *user_data,
                                ak_status status,
                                const char *detail,
                                const struct ak_install_report *result);

/**
 * An installed app.
 */
typedef struct ak_app_info {
  const char *bundle_name;
  /**
   * The directory of its code.
   */
  const char *root;
  uint32_t version_code;
  bool system;
  bool linked;
  bool blocked;
  struct ak_strings permissions;
  /**
   * The granted paths. Each is in one of the two lists.
   */
  struct ak_strings read_only_paths;
  struct ak_strings writable_paths;
  /**
   * All of its fields, as `abilitykit apps --json` prints them.
   */
  const char *json;
} ak_app_info;

/**
 * The installed apps, ordered by name. The items are pointers, so that ak_app_info can grow.
 */
typedef struct ak_app_list {
  size_t count;
  const struct ak_app_info *const *items;
} ak_app_list;

/**
 * Like ak_done, with a `result` that is NULL after a failure.
 */
typedef void (*ak_app_list_done)(void *user_data,
                                 ak_status status,
                                 const char *detail,
                                 const struct ak_app_list *result);

/**
 * One right of one grantee.
 */
typedef struct ak_grant {
  size_t struct_size;
  /**
   * For AK_GRANTEE_APP.
   */
  const char *bundle_name;
  /**
   * An AK_GRANTEE_*.
   */
  uint32_t grantee;
  /**
   * The uid of AK_GRANTEE_USER, or the gid of AK_GRANTEE_GROUP.
   */
  uint32_t id;
  /**
   * An AK_RIGHT_*.
   */
  uint32_t right;
  const char *value;
} ak_grant;

/**
 * Receives the changes that a watch reports.
 */
typedef struct ak_watch_callbacks {
  size_t struct_size;
  void *user_data;
  /**
   * `event` is an AK_WATCH_EVENT_*. `bundle_name` is "" for AK_WATCH_EVENT_RESET.
   */
  void (*on_event)(void *user_data, uint32_t event, const char *bundle_name);
  ak_release release;
} ak_watch_callbacks;

/**
 * One watch of apps, cards and skills.
 */
typedef uint64_t ak_app_watcher;

/**
 * Receives an AK_BINDING_EVENT_* for a token. `text` does not end in a NUL.
 */
typedef void (*ak_binding_sink)(void *user_data,
                                uint32_t token,
                                uint32_t event,
                                uint64_t number,
                                const char *text,
                                size_t len);

/**
 * JSON text.
 */
typedef struct ak_json {
  const char *text;
  size_t len;
} ak_json;

/**
 * Cards, in unspecified order.
 */
typedef struct ak_card_list {
  size_t count;
  const struct ak_card *const *items;
} ak_card_list;

/**
 * Like ak_done, with a `result` that is NULL after a failure.
 */
typedef void (*ak_card_list_done)(void *user_data,
                                  ak_status status,
                                  const char *detail,
                                  const struct ak_card_list *result);

/**
 * Like ak_done, with a `result` that is NULL after a failure.
 */
typedef void (*ak_card_done)(void *user_data,
                             ak_status status,
                             const char *detail,
                             const struct ak_card *result);

/**
 * One environment variable.
 */
typedef struct ak_env_var {
  const char *name;
  const char *value;
} ak_env_var;

/**
 * Receives a session's events.
 */
typedef struct ak_session_callbacks {
  size_t struct_size;
  void *user_data;
  /**
   * `event` is an AK_EVENT_*. The last is AK_EVENT_EXIT, with the exit code (128+n for a signal) as text.
   */
  void (*on_event)(void *user_data, uint32_t event, const char *data, size_t len);
  ak_release release;
  /**
   * Optional. Runs directly before each `on_event` in whose text bytes that are not UTF-8 became U+FFFD.
   */
  void (*on_replaced_bytes)(void *user_data, uint32_t event);
} ak_session_callbacks;

/**
 * One listener of a session.
 */
typedef uint64_t ak_subscription;

/**
 * Receives a session's requests for approval.
 */
typedef struct ak_approval_callbacks {
  size_t struct_size;
  void *user_data;
  /**
   * `kind` is "network", and `target` is "host:port". Answer with ak_cli_resolve_approval(), now or later.
   * The connection waits, and is denied after 120 seconds.
   */
  void (*on_request)(void *user_data, const char *session_id, const char *kind, const char *target);
  ak_release release;
} ak_approval_callbacks;

/**
 * Options of ak_cli_exec_cmd(), ak_cli_exec_argv() and ak_cli_exec_tool().
 */
typedef struct ak_exec_options {
  size_t struct_size;
  /**
   * The working directory, which is writable. The default is "/", which is not.
   */
  const char *work_dir;
  const struct ak_env_var *env;
  size_t env_count;
  /**
   * JSON text that adds to the default confinement.
   */
  const char *policy;
  /**
   * Return after this long, if the command is still running. At most the timeout.
   */
  int64_t yield_ms;
  /**
   * In seconds, up to the default of 1800; or AK_TIMEOUT_NEVER.
   */
  int64_t timeout;
  /**
   * Subscribes before the command starts.
   */
  const struct ak_session_callbacks *callbacks;
  /**
   * Receives the handle of `callbacks`.
   */
  ak_subscription *subscription;
  /**
   * Runs `shell -c cmd`. The default is "/bin/sh".
   */
  const char *shell;
  /**
   * How many bytes of each stream the result keeps. The default is 16 MiB, and the maximum 64 MiB.
   */
  int64_t max_output_bytes;
  ak_abort abort;
  /**
   * The terminal's size. The default is 80 by 24.
   */
  uint16_t pty_cols;
  uint16_t pty_rows;
  /**
   * Gives the command a terminal, whose output is all AK_EVENT_STDOUT.
   */
  bool pty;
  /**
   * Return as soon as the command has started.
   */
  bool background;
  /**
   * Ignored: programs that were built before the next field existed leave these bytes unset.
   */
  uint16_t padding;
  /**
   * Records what the command changes, for ak_session_get_changes() and ak_cli_undo_changes().
   */
  bool track_changes;
  /**
   * Events, `output_text` and `error_text` hold the command's bytes, which are not decoded as UTF-8.
   */
  bool raw_output;
  /**
   * Asked before the command reaches a host that `policy` does not list.
   */
  const struct ak_approval_callbacks *approvals;
  /**
   * The command's whole stdin: up to 64 MiB of any bytes.
   */
  const uint8_t *input;
  size_t input_len;
  /**
   * NULL, or three descriptors, for stdin, stdout and stderr; -1 leaves a stream as it is. They are duplicated.
   * The command gets pipes, which the library copies from and to them, so it can only read or write the bytes.
   */
  const int32_t *stdio;
} ak_exec_options;

/**
 * A session, with its result once it has ended. While it runs, the texts are its output so far.
 */
typedef struct ak_session_info {
  const char *session_id;
  const char *tool_name;
  /**
   * An AK_SESSION_STATUS_*.
   */
  uint32_t status;
  /**
   * An AK_SANDBOX_*.
   */
  uint32_t sandbox;
  /**
   * -1 while it runs, and after a signal.
   */
  int32_t exit_code;
  /**
   * 0 unless a signal ended it.
   */
  int32_t signal_number;
  /**
   * Never NULL. It may hold NUL characters, and with `raw_output` any bytes.
   */
  const char *output_text;
  size_t output_len;
  const char *error_text;
  size_t error_len;
  /**
   * How many bytes are missing from the middle of each text.
   */
  uint64_t output_dropped;
  uint64_t error_dropped;
  uint64_t execution_time_ms;
  /**
   * NULL, or why the sandbox ended the session: a key of the policy's `limits`; "protectedPath" if a
   * protected path appeared or was replaced; "descendantTimeout" if a descendant was killed while it was
   * still working.
   */
  const char *limit_exceeded;
  bool time_out;
  /**
   * Descendants outlived the shell and were killed.
   */
  bool descendants_killed;
} ak_session_info;

/**
 * Like ak_done, with a `result` that is NULL after a failure.
 */
typedef void (*ak_session_done)(void *user_data,
                                ak_status status,
                                const char *detail,
                                const struct ak_session_info *result);

/**
 * A stored change set.
 */
typedef struct ak_change_set {
  const char *id;
  /**
   * The start of the command line, or "undo ID".
   */
  const char *command;
  const char *work_dir;
  const char *project_root;
  /**
   * NULL, or the change set that this one undid.
   */
  const char *undo_of;
  /**
   * In milliseconds since the Unix epoch.
   */
  uint64_t start_time_ms;
  uint64_t end_time_ms;
  size_t change_count;
  size_t unsaved_count;
} ak_change_set;

/**
 * Change sets, newest first.
 */
typedef struct ak_change_set_list {
  size_t count;
  const struct ak_change_set *items;
} ak_change_set_list;

/**
 * Like ak_done, with a `result` that is NULL after a failure.
 */
typedef void (*ak_change_set_list_done)(void *user_data,
                                        ak_status status,
                                        const char *detail,
                                        const struct ak_change_set_list *result);

/**
 * A path that changed.
 */
typedef struct ak_change {
  /**
   * Relative to `work_dir`.
   */
  const char *path;
  /**
   * An AK_CHANGE_KIND_*.
   */
  uint32_t kind;
} ak_change;

/**
 * A path that an undo cannot restore or, in its result, has not restored.
 */
typedef struct ak_unsaved_path {
  const char *path;
  /**
   * An AK_UNSAVED_REASON_*.
   */
  uint32_t reason;
} ak_unsaved_path;

/**
 * The changes of a command or of an undo.
 */
typedef struct ak_changes {
  /**
   * NULL if nothing changed.
   */
  const char *change_set_id;
  /**
   * A few lines that cover all changes. Never NULL.
   */
  const char *summary;
  size_t count;
  /**
   * Sorted by path.
   */
  const struct ak_change *items;
  /**
   * How many changes are missing from `items`.
   */
  size_t omitted_count;
  size_t unsaved_count;
  const struct ak_unsaved_path *unsaved;
  size_t unsaved_omitted_count;
} ak_changes;

/**
 * Like ak_done, with a `result` that is NULL after a failure.
 */
typedef void (*ak_changes_done)(void *user_data,
                                ak_status status,
                                const char *detail,
                                const struct ak_changes *result);

/**
 * A unified diff.
 */
typedef struct ak_diff {
  const char *text;
  size_t len;
} ak_diff;

/**
 * Like ak_done, with a `result` that is NULL after a failure.
 */
typedef void (*ak_diff_done)(void *user_data,
                             ak_status status,
                             const char *detail,
                             const struct ak_diff *result);

/**
 * Sessions, oldest first.
 */
typedef struct ak_session_list {
  size_t count;
  const struct ak_session_info *items;
} ak_session_list;

/**
 * Like ak_done, with a `result` that is NULL after a failure.
 */
typedef void (*ak_session_list_done)(void *user_data,
                                     ak_status status,
                                     const char *detail,
                                     const struct ak_session_list *result);

/**
 * A tool, from its config.
 */
typedef struct ak_tool {
  const char *name;
  const char *version;
  const char *description;
  /**
   * The whole ToolInfo, or ToolSummary.
   */
  const char *json;
} ak_tool;

/**
 * Tools, by name.
 */
typedef struct ak_tool_list {
  size_t count;
  const struct ak_tool *items;
} ak_tool_list;

/**
 * Like ak_done, with a `result` that is NULL after a failure.
 */
typedef void (*ak_tool_list_done)(void *user_data,
                                  ak_status status,
                                  const char *detail,
                                  const struct ak_tool_list *result);

/**
 * Like ak_done, with a `result` that is NULL after a failure.
 */
typedef void (*ak_tool_done)(void *user_data,
                             ak_status status,
                             const char *detail,
                             const struct ak_tool *result);

/**
 * Something that the sandbox refused.
 */
typedef struct ak_denial {
  /**
   * "network", "socket", "write" or "protectedPath".
   */
  const char *kind;
  /**
   * A path, a name, or "host:port". The command chose it.
   */
  const char *target;
  /**
   * The JSON text of a policy that would allow it, or NULL if none would.
   */
  const char *allow_with;
  uint32_t count;
} ak_denial;

/**
 * Denials, in the order of their first occurrence.
 */
typedef struct ak_denial_list {
  size_t count;
  const struct ak_denial *items;
} ak_denial_list;

/**
 * Options of ak_client_open().
 */
typedef struct ak_client_options {
  size_t struct_size;
  /**
   * The bundle to act as. Overrides ABILITYKIT_AS.
   */
  const char *act_as;
  /**
   * The state directory. Overrides ABILITYKIT_HOME.
   */
  const char *home;
  /**
   * Run callbacks inside ak_client_dispatch(), not on a library thread.
   */
  bool poll;
  /**
   * The default timeout of the calls that only need the broker. It is 30 seconds unless set here.
   */
  int64_t call_timeout_ms;
} ak_client_options;

/**
 * The options of ak_set_next_call_options().
 */
typedef struct ak_call_options {
  size_t struct_size;
  /**
   * Fails the call with AK_ERR_TIMED_OUT. It replaces the call's default, which is listed at the top of this file.
   */
  int64_t timeout_ms;
  /**
   * Fails the call with AK_ERR_ABORTED.
   */
  ak_abort abort;
} ak_call_options;

/**
 * A live ability. Outside an ability, pass a client handle as the context.
 */
typedef uint64_t ak_context;

/**
 * A want as an ability receives it. Absent strings are NULL.
 */
typedef struct ak_want_info {
  const char *bundle_name;
  const char *ability_name;
  const char *agent_id;
  const char *action;
  const char *uri;
  /**
   * The broker fills in these three; a caller cannot forge them. "" for a caller outside any bundle.
   */
  const char *caller_bundle_name;
  int64_t caller_uid;
  int64_t caller_pid;
  /**
   * The whole want, with its parameters.
   */
  const char *json;
} ak_want_info;

/**
 * Who opened a connection. The broker fills it in, so a caller cannot forge it.
 */
typedef struct ak_caller {
  /**
   * "" for a caller outside any app.
   */
  const char *bundle_name;
  /**
   * "" for a caller on this device. For another device, `uid` and `pid` are those of the local gateway.
   */
  const char *device_id;
  int64_t uid;
  int64_t pid;
} ak_caller;

/**
 * A request to a service. Keep `proxy` and `id` to answer it later.
 */
typedef struct ak_request {
  ak_context context;
  /**
   * The host's side of the caller's connection.
   */
  ak_proxy proxy;
  /**
   * 0 if the caller expects no reply. Answering such a request has no effect.
   */
  uint64_t id;
  uint32_t code;
  const struct ak_sequence *data;
  const struct ak_caller *caller;
} ak_request;

/**
 * The callbacks of this executable's agents and services, which `context` distinguishes. Each function is
 * optional.
 *
 * An agent gets `on_connect` and `on_disconnect` for each connection. A service gets them for its first
 * and last client, with a proxy of 0.
 */
typedef struct ak_ability {
  size_t struct_size;
  void *user_data;
  void (*on_create)(void *user_data, ak_context context, const struct ak_want_info *want);
  void (*on_connect)(void *user_data, ak_context context, const struct ak_want_info *want, ak_proxy proxy);
  /**
   * For each LOW_CODE agent.
   */
  void (*on_agent_invoked)(void *user_data, ak_context context, const char *agent_id);
  void (*on_data)(void *user_data, ak_proxy proxy, const char *data, size_t len);
  void (*on_auth)(void *user_data, ak_proxy proxy, const char *data, size_t len);
  /**
   * A service's requests, which it answers at once. Return false to decline one.
   */
  bool (*on_request)(void *user_data,
                     ak_context context,
                     uint32_t code,
                     const struct ak_sequence *data,
                     const struct ak_sequence *reply);
  /**
   * The proxy is already closed.
   */
  void (*on_disconnect)(void *user_data, ak_context context, const struct ak_want_info *want, ak_proxy proxy);
  void (*on_destroy)(void *user_data, ak_context context);
  /**
   * The last callback. If the broker started this process, it terminates it unless it exits within a second.
   */
  void (*on_exit)(void *user_data);
  /**
   * What a service's clients get from `getDescriptor`.
   */
  const char *descriptor;
  ak_release release;
  /**
   * Replaces `on_request`, with the caller of each request. Answer with ak_host_reply() or
   * ak_host_fail_request(), now or later and from any thread.
   */
  void (*on_call)(void *user_data, const struct ak_request *request);
  /**
   * The installed app to serve as a daemon, if the broker did not start this process. The default is
   * ABILITYKIT_SERVE.
   */
  const char *bundle_name;
  /**
   * The abilities that a daemon serves. With none, it serves all of the app's agents and services.
   */
  const char *const *ability_names;
  size_t ability_count;
  /**
   * Why a daemon no longer serves: the broker stopped, the app was uninstalled, the grant was revoked or the
   * client was closed. `on_exit` follows. It may serve again from either.
   */
  void (*on_detached)(void *user_data, ak_status status, const char *detail);
} ak_ability;

/**
 * The full name of an ability.
 */
typedef struct ak_element_name {
  const char *device_id;
  const char *bundle_name;
  const char *module_name;
  const char *ability_name;
} ak_element_name;

/**
 * The properties of an ability's context.
 */
typedef struct ak_context_info {
  struct ak_element_name name;
  /**
   * An agent's card as it was at creation; NULL for a service.
   */
  const struct ak_card *agent_card;
  /**
   * The directory for the app's own files.
   */
  const char *files_dir;
  /**
   * All of the context's fields, as a script sees them.
   */
  const char *json;
} ak_context_info;

/**
 * A byte array.
 */
typedef struct ak_bytes {
  size_t count;
  const uint8_t *items;
} ak_bytes;

/**
 * An array of 16-bit integers.
 */
typedef struct ak_shorts {
  size_t count;
  const int16_t *items;
} ak_shorts;

/**
 * An array of UTF-16 code units.
 */
typedef struct ak_chars {
  size_t count;
  const uint16_t *items;
} ak_chars;

/**
 * An array of 32-bit integers.
 */
typedef struct ak_ints {
  size_t count;
  const int32_t *items;
} ak_ints;

/**
 * An array of 64-bit integers.
 */
typedef struct ak_longs {
  size_t count;
  const int64_t *items;
} ak_longs;

/**
 * An array of doubles.
 */
typedef struct ak_doubles {
  size_t count;
  const double *items;
} ak_doubles;

/**
 * An array of booleans.
 */
typedef struct ak_booleans {
  size_t count;
  const bool *items;
} ak_booleans;

/**
 * A connection with a service.
 */
typedef uint64_t ak_connection;

/**
 * The callbacks of a connection with a service. Each function is optional.
 */
typedef struct ak_connect_options {
  size_t struct_size;
  void *user_data;
  void (*on_connect)(void *user_data,
                     ak_connection connection,
                     const struct ak_element_name *name,
                     const char *descriptor);
  /**
   * Called after the caller disconnects or the service exits.
   */
  void (*on_disconnect)(void *user_data, ak_connection connection, const struct ak_element_name *name);
  /**
   * The service did not start, or closed the connection before accepting it. No other function runs.
   */
  void (*on_failed)(void *user_data, ak_status status, const char *detail);
  ak_release release;
  /**
   * Runs directly before `on_disconnect`, with the reason, as in ak_agent_callbacks.
   */
  void (*on_close)(void *user_data, ak_connection connection, ak_status status, const char *detail);
} ak_connect_options;

/**
 * Like ak_done, with a `result` that is NULL after a failure.
 */
typedef void (*ak_sequence_done)(void *user_data,
                                 ak_status status,
                                 const char *detail,
                                 const struct ak_sequence *result);

/**
 * One call of a skill's function.
 */
typedef struct ak_skill_call {
  size_t struct_size;
  const char *skill_name;
  const char *function_name;
  /**
   * A JSON object or array, like `--args` of ohos-arkTSScript. This and the following strings may be NULL.
   */
  const char *args_json;
  /**
   * Needed only when two apps have a skill of this name.
   */
  const char *bundle_name;
  const char *script_path;
  /**
   * In seconds, up to 1800. The default is 180. AK_TIMEOUT_NEVER also means 1800, because a script that does not
   * yield delays its app's other calls.
   */
  int64_t timeout;
  /**
   * Cancels the call, which fails with AK_ERR_ABORTED.
   */
  ak_abort abort;
} ak_skill_call;

/**
 * The result that a skill reported.
 */
typedef struct ak_skill_result {
  /**
   * 0 for success.
   */
  int32_t code;
  /**
   * AK_URI_FLAG_* bits, for ak_skill_open_uri().
   */
  uint32_t flags;
  /**
   * NULL if the skill gave none.
   */
  const char *result_json;
  /**
   * The conventional fields of the result, each NULL if absent.
   */
  const char *err_code;
  const char *err_msg;
  const char *suggestion;
  struct ak_strings uris;
} ak_skill_result;

/**
 * Like ak_done, with a `result` that is NULL after a failure.
 */
typedef void (*ak_skill_result_done)(void *user_data,
                                     ak_status status,
                                     const char *detail,
                                     const struct ak_skill_result *result);

/**
 * A skill that matches the text of ak_skill_match().
 */
typedef struct ak_skill_match_item {
  const char *bundle_name;
  const char *skill_name;
  /**
   * The best-matching function, or NULL.
   */
  const char *function_name;
  double score;
} ak_skill_match_item;

/**
 * Skills, best match first.
 */
typedef struct ak_skill_match_list {
  size_t count;
  const struct ak_skill_match_item *items;
} ak_skill_match_list;

/**
 * Like ak_done, with a `result` that is NULL after a failure.
 */
typedef void (*ak_skill_match_list_done)(void *user_data,
                                         ak_status status,
                                         const char *detail,
                                         const struct ak_skill_match_list *result);

/**
 * A function that a SKILL.md documents.
 */
typedef struct ak_skill_function {
  const char *name;
  const char *summary;
  /**
   * The documented call, ready for ak_cli_exec_cmd().
   */
  const char *command;
  /**
   * JSON Schemas, each NULL if not documented.
   */
  const char *args_schema;
  const char *result_schema;
} ak_skill_function;

/**
 * A parsed SKILL.md.
 */
typedef struct ak_skill_doc {
  const char *description;
  const char *body;
  struct ak_strings triggers;
  struct ak_strings exclusions;
  size_t function_count;
  const struct ak_skill_function *functions;
  /**
   * What the skill needs of its environment, or NULL.
   */
  const char *compatibility;
  /**
   * The skill is for the user to invoke, so a model must not be offered it. ak_skill_match() omits it.
   */
  bool disable_model_invocation;
} ak_skill_doc;

/**
 * Like ak_done, with a `result` that is NULL after a failure.
 */
typedef void (*ak_skill_doc_done)(void *user_data,
                                  ak_status status,
                                  const char *detail,
                                  const struct ak_skill_doc *result);

/**
 * The completion of a call whose result is a file descriptor, which the caller must close. After a failure
 * `fd` is unspecified.
 */
typedef void (*ak_fd_done)(void *user_data, ak_status status, const char *detail, int32_t fd);

/**
 * An installed skill. Fields that the query's `flags` did not request are NULL or empty.
 */
typedef struct ak_skill_info {
  const char *bundle_name;
  const char *module_name;
  const char *skill_name;
  const char *skill_path;
  const char *ability_name;
  const char *version;
  /**
   * "private", "system" or "public".
   */
  const char *visibility;
  const char *description;
  struct ak_strings src_entries;
  struct ak_strings permissions;
  struct ak_strings request_permissions;
  /**
   * 0 for an app's skill; 1 for an instruction-only skill, which has no script.
   */
  uint32_t skill_type;
  uint32_t version_code;
} ak_skill_info;

/**
 * Like ak_done, with a `result` that is NULL after a failure.
 */
typedef void (*ak_skill_info_done)(void *user_data,
                                   ak_status status,
                                   const char *detail,
                                   const struct ak_skill_info *result);

/**
 * Skills, by bundle.
 */
typedef struct ak_skill_info_list {
  size_t count;
  const struct ak_skill_info *items;
} ak_skill_info_list;

/**
 * Like ak_done, with a `result` that is NULL after a failure.
 */
typedef void (*ak_skill_info_list_done)(void *user_data,
                                        ak_status status,
                                        const char *detail,
                                        const struct ak_skill_info_list *result);

/**
 * Success.
 */
#define AK_OK 0

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Sends an A2A message to an agent, and waits until its task has ended or needs input. A task that has failed is
 * still AK_OK: check its `state`. `options` may be NULL.
 *
 * Ownership: free `*out` with ak_free(). Threads: any; blocks. `on_update` runs before this returns, unless the client
 * is in poll mode or this call blocks the thread that runs callbacks.
 * Errors: those of ak_agent_connect_agent_extension_ability(); AK_ERR_SEND_FAILED if the agent disconnects;
 * AK_ERR_INTERNAL for an A2A error, a timeout or an abort.
 */
ak_status ak_agent_send_agent_message(ak_client client,
                                      const struct ak_want *want,
                                      const char *agent_id,
                                      const char *text,
                                      const struct ak_message_options *options,
                                      struct ak_task **out);

/**
 * The asynchronous form of ak_agent_send_agent_message().
 *
 * Ownership and Errors: as for the blocking form. Threads: any.
 */
ak_status ak_agent_send_agent_message_async(ak_client client,
                                            const struct ak_want *want,
                                            const char *agent_id,
                                            const char *text,
                                            const struct ak_message_options *options,
                                            ak_task_done done,
                                            void *user_data);

/**
 * Connects to an agent, starting its process if necessary. Connecting again with the same `user_data` and
 * functions returns the same proxy, and `release` still runs only once.
 *
 * Ownership: close the proxy with ak_agent_disconnect_agent_extension_ability(). Threads: any; blocks.
 * Errors: AK_ERR_NOT_SYSTEM_APP, AK_ERR_PERMISSION_DENIED, AK_ERR_NOT_FOREGROUND, AK_ERR_AGENT_NOT_FOUND,
 * AK_ERR_WRONG_ABILITY_TYPE, AK_ERR_ABILITY_NOT_FOUND, AK_ERR_LOW_CODE_ACTIVE, AK_ERR_TOO_MANY_CONNECTIONS,
 * AK_ERR_EXPIRED, AK_ERR_CONTROLLED, AK_ERR_CONTROLLED_BY_EDM, AK_ERR_INSTALL_TIMEOUT, AK_ERR_CROSS_USER,
 * AK_ERR_INVALID_CLONE, AK_ERR_ABILITY_PERMISSION, AK_ERR_INVISIBLE_ABILITY, AK_ERR_CLOSED_BY_ABILITY.
 */
ak_status ak_agent_connect_agent_extension_ability(ak_client client,
                                                   const struct ak_want *want,
                                                   const char *agent_id,
                                                   const struct ak_agent_callbacks *callbacks,
                                                   ak_proxy *out);

/**
 * The asynchronous form of ak_agent_connect_agent_extension_ability().
 *
 * Ownership and Errors: as for the blocking form. Threads: any.
 */
ak_status ak_agent_connect_agent_extension_ability_async(ak_client client,
                                                         const struct ak_want *want,
                                                         const char *agent_id,
                                                         const struct ak_agent_callbacks *callbacks,
                                                         ak_handle_done done,
                                                         void *user_data);

/**
 * Closes a connection, after delivering the messages of both sides. `on_disconnect` runs first, unless this
 * call blocks the thread that runs callbacks.
 *
 * Ownership: the proxy becomes stale. Threads: any; blocks.
 * Errors: AK_ERR_INVALID_PARAMETER already closed, AK_ERR_NOT_SYSTEM_APP, AK_ERR_PERMISSION_DENIED; AK_ERR_SEND_FAILED
 * if it closed with undelivered messages.
 */
ak_status ak_agent_disconnect_agent_extension_ability(ak_proxy proxy);

/**
 * The asynchronous form of ak_agent_disconnect_agent_extension_ability().
 *
 * Ownership and Errors: as for the blocking form. Threads: any.
 */
ak_status ak_agent_disconnect_agent_extension_ability_async(ak_proxy proxy, ak_done done, void *user_data);

/**
 * Releases a LOW_CODE agent's id. The connection closes when its last id is released.
 *
 * Ownership: none. Threads: any; blocks.
 * Errors: AK_ERR_NOT_SYSTEM_APP, AK_ERR_PERMISSION_DENIED, AK_ERR_AGENT_NOT_FOUND.
 */
ak_status ak_agent_notify_low_code_agent_complete(ak_client client, const char *agent_id);

/**
 * The asynchronous form of ak_agent_notify_low_code_agent_complete().
 *
 * Ownership and Errors: as for the blocking form. Threads: any.
 */
ak_status ak_agent_notify_low_code_agent_complete_async(ak_client client,
                                                        const char *agent_id,
                                                        ak_done done,
                                                        void *user_data);

/**
 * Sends one message of up to 16 MiB to the peer's `on_data`, in order. Both callers and agents use it.
 *
 * Ownership: `data` is copied. Threads: any; never blocks.
 * Errors: AK_ERR_SEND_FAILED if it is too large, 64 MiB are queued, or the connection is closed.
 */
ak_status ak_proxy_send_data(ak_proxy proxy, const char *data, size_t len);

/**
 * Like ak_proxy_send_data(), to the peer's `on_auth`.
 *
 * Ownership: `data` is copied. Threads: any; never blocks.
 * Errors: AK_ERR_SEND_FAILED.
 */
ak_status ak_proxy_authorize(ak_proxy proxy, const char *data, size_t len);

/**
 * Waits up to `timeout_ms` until the send queue is empty. The messages are then delivered
 * even if this process exits.
 *
 * Ownership: none. Threads: any; blocks.
 * Errors: AK_ERR_SEND_FAILED if the timeout expires or the peer has disconnected.
 */
ak_status ak_proxy_drain(ak_proxy proxy,
                         int32_t timeout_ms);

/**
 * The asynchronous form of ak_proxy_drain().
 *
 * Ownership and Errors: as for the blocking form. Threads: any.
 */
ak_status ak_proxy_drain_async(ak_proxy proxy, int32_t timeout_ms, ak_done done, void *user_data);

/**
 * Installs or updates the app in `directory`, as `abilitykit install` does. `options` may be NULL.
 *
 * Ownership: free `*out` with ak_free(). Threads: any; blocks.
 * Errors: AK_ERR_PERMISSION_DENIED unless the caller is the broker's own user, unconfined; AK_ERR_INVALID_PARAMETER if
 * it is not a project.
 */
ak_status ak_app_install(ak_client client,
                         const char *directory,
                         const struct ak_install_options *options,
                         struct ak_install_report **out);

/**
 * The asynchronous form of ak_app_install().
 *
 * Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
 */
ak_status ak_app_install_async(ak_client client,
                               const char *directory,
                               const struct ak_install_options *options,
                               ak_install_done done,
                               void *user_data);

/**
 * Removes an app with its cards and data or, if `clone_index` is not 0, only that clone.
 *
 * Ownership: none. Threads: any; blocks.
 * Errors: AK_ERR_PERMISSION_DENIED, AK_ERR_BUNDLE_NOT_FOUND, AK_ERR_INVALID_CLONE.
 */
ak_status ak_app_uninstall(ak_client client, const char *bundle_name, uint32_t clone_index);

/**
 * The asynchronous form of ak_app_uninstall().
 *
 * Ownership and Errors: as for the blocking form. Threads: any.
 */
ak_status ak_app_uninstall_async(ak_client client,
                                 const char *bundle_name,
                                 uint32_t clone_index,
                                 ak_done done,
                                 void *user_data);

/**
 * Lists the installed apps.
 *
 * Ownership: free `*out` with ak_free(). Threads: any; blocks.
 * Errors: AK_ERR_PERMISSION_DENIED.
 */
ak_status ak_app_get_all_apps(ak_client client, struct ak_app_list **out);

/**
 * The asynchronous form of ak_app_get_all_apps().
 *
 * Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
 */
ak_status ak_app_get_all_apps_async(ak_client client, ak_app_list_done done, void *user_data);

/**
 * Grants a right, as `abilitykit grant` does.
 *
 * Ownership: none. Threads: any; blocks.
 * Errors: AK_ERR_PERMISSION_DENIED, AK_ERR_BUNDLE_NOT_FOUND; AK_ERR_NOT_SYSTEM_APP if only a system app can hold it;
 * AK_ERR_NOT_SUPPORTED for a path in the broker's state.
 */
ak_status ak_app_grant(ak_client client, const struct ak_grant *grant);

/**
 * The asynchronous form of ak_app_grant().
 *
 * Ownership and Errors: as for the blocking form. Threads: any.
 */
ak_status ak_app_grant_async(ak_client client, const struct ak_grant *grant, ak_done done, void *user_data);

/**
 * Revokes a right, from running processes too.
 *
 * Ownership: none. Threads: any; blocks.
 * Errors: AK_ERR_PERMISSION_DENIED, AK_ERR_BUNDLE_NOT_FOUND; AK_ERR_INVALID_PARAMETER if it was not granted.
 */
ak_status ak_app_revoke(ak_client client, const struct ak_grant *grant);

/**
 * The asynchronous form of ak_app_revoke().
 *
 * Ownership and Errors: as for the blocking form. Threads: any.
 */
ak_status ak_app_revoke_async(ak_client client, const struct ak_grant *grant, ak_done done, void *user_data);

/**
 * Reports each later change of `topics`, which combines AK_WATCH_APPS, AK_WATCH_CARDS and AK_WATCH_SKILLS. Each
 * takes the permissions of its listing. When the broker stops, the watch gets AK_WATCH_EVENT_RESET, and it resumes
 * with the client's next call.
 *
 * Ownership: end `*out` with ak_app_unwatch(). Threads: any; blocks.
 * Errors: AK_ERR_PERMISSION_DENIED, AK_ERR_NOT_SYSTEM_APP.
 */
ak_status ak_app_watch(ak_client client,
                       uint32_t topics,
                       const struct ak_watch_callbacks *callbacks,
                       ak_app_watcher *out);

/**
 * The asynchronous form of ak_app_watch().
 *
 * Ownership and Errors: as for the blocking form. Threads: any.
 */
ak_status ak_app_watch_async(ak_client client,
                             uint32_t topics,
                             const struct ak_watch_callbacks *callbacks,
                             ak_handle_done done,
                             void *user_data);

/**
 * Ends a watch. When this returns, no callback is running on another thread and none will start.
 *
 * Ownership: `watcher` becomes stale. Threads: any. Errors: only the common errors.
 */
ak_status ak_app_unwatch(ak_app_watcher watcher);

/**
 * Creates a poll-mode client for ak_binding_call(). Do not make blocking calls on it.
 *
 * Ownership: close `*out` with ak_client_close(). Threads: any. Errors: only the common errors.
 */
ak_status ak_binding_open(ak_client *out);

/**
 * Starts an operation, given as JSON. The format is private to the bindings of the same release and may
 * change.
 *
 * Ownership: free `*out` with ak_free(); `user_data` must outlive the client.
 * Threads: the one that dispatches. Errors: the operation's.
 */
ak_status ak_binding_call(ak_client client,
                          const char *operation,
                          size_t len,
                          uint32_t token,
                          ak_binding_sink sink,
                          void *user_data,
                          struct ak_json **out);

/**
 * The whole card as JSON.
 *
 * Ownership: valid until the card is freed. Threads: any. Errors: NULL for a NULL card.
 */
const char *ak_card_json(const struct ak_card *card);

/**
 * A field as text, by a path such as "category", "capabilities.streaming" or "skills.0.tags.1".
 *
 * Ownership: valid until the card is freed. Threads: any. Errors: NULL if the card has no string, number or boolean there.
 */
const char *ak_card_get(const struct ak_card *card,
                        const char *path);

/**
 * The length of the array at a path such as "skills".
 *
 * Ownership: none. Threads: any. Errors: 0 if the card has no array there.
 */
size_t ak_card_count(const struct ak_card *card, const char *path);

/**
 * The card's type: an AK_CARD_TYPE_*.
 *
 * Ownership: none. Threads: any. Errors: -1 for a NULL card.
 */
int32_t ak_card_get_type(const struct ak_card *card);

/**
 * The card's `agentId`.
 *
 * Ownership: valid until the card is freed. Threads: any. Errors: NULL for a NULL card.
 */
const char *ak_card_agent_id(const struct ak_card *card);

/**
 * The card's `name`.
 *
 * Ownership: valid until the card is freed. Threads: any. Errors: NULL for a NULL card.
 */
const char *ak_card_name(const struct ak_card *card);

/**
 * The card's `description`.
 *
 * Ownership: valid until the card is freed. Threads: any. Errors: NULL for a NULL card.
 */
const char *ak_card_description(const struct ak_card *card);

/**
 * The card's `version`.
 *
 * Ownership: valid until the card is freed. Threads: any. Errors: NULL for a NULL card.
 */
const char *ak_card_version(const struct ak_card *card);

/**
 * The card's `appInfo.bundleName`.
 *
 * Ownership: valid until the card is freed. Threads: any. Errors: NULL for a NULL card.
 */
const char *ak_card_bundle_name(const struct ak_card *card);

/**
 * The card's `appInfo.abilityName`.
 *
 * Ownership: valid until the card is freed. Threads: any. Errors: NULL for a NULL card.
 */
const char *ak_card_ability_name(const struct ak_card *card);

/**
 * Lists all cards.
 *
 * Ownership: free `*out` with ak_free(). Threads: any; blocks.
 * Errors: AK_ERR_NOT_SYSTEM_APP, AK_ERR_PERMISSION_DENIED.
 */
ak_status ak_agent_get_all_agent_cards(ak_client client, struct ak_card_list **out);

/**
 * The asynchronous form of ak_agent_get_all_agent_cards().
 *
 * Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
 */
ak_status ak_agent_get_all_agent_cards_async(ak_client client, ak_card_list_done done, void *user_data);

/**
 * Lists the cards of `bundle_name`.
 *
 * Ownership: free `*out` with ak_free(). Threads: any; blocks.
 * Errors: AK_ERR_NOT_SYSTEM_APP, AK_ERR_PERMISSION_DENIED, AK_ERR_BUNDLE_NOT_FOUND.
 */
ak_status ak_agent_get_agent_cards_by_bundle_name(ak_client client,
                                                  const char *bundle_name,
                                                  struct ak_card_list **out);

/**
 * The asynchronous form of ak_agent_get_agent_cards_by_bundle_name().
 *
 * Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
 */
ak_status ak_agent_get_agent_cards_by_bundle_name_async(ak_client client,
                                                        const char *bundle_name,
                                                        ak_card_list_done done,
                                                        void *user_data);

/**
 * Gets the card `agent_id` of `bundle_name`.
 *
 * Ownership: free `*out` with ak_free(). Threads: any; blocks.
 * Errors: AK_ERR_NOT_SYSTEM_APP, AK_ERR_PERMISSION_DENIED, AK_ERR_BUNDLE_NOT_FOUND, AK_ERR_AGENT_NOT_FOUND.
 */
ak_status ak_agent_get_agent_card_by_agent_id(ak_client client,
                                              const char *bundle_name,
                                              const char *agent_id,
                                              struct ak_card **out);

/**
 * The asynchronous form of ak_agent_get_agent_card_by_agent_id().
 *
 * Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
 */
ak_status ak_agent_get_agent_card_by_agent_id_async(ak_client client,
                                                    const char *bundle_name,
                                                    const char *agent_id,
                                                    ak_card_done done,
                                                    void *user_data);

/**
 * Stores a new card. It is on disk when this completes.
 *
 * Ownership: none. Threads: any; blocks.
 * Errors: AK_ERR_INVALID_PARAMETER naming the field, AK_ERR_NOT_SYSTEM_APP, AK_ERR_PERMISSION_DENIED,
 * AK_ERR_CARD_VERSION_INVALID, AK_ERR_BUNDLE_NOT_FOUND, AK_ERR_ABILITY_NOT_FOUND, AK_ERR_WRONG_ABILITY_TYPE,
 * AK_ERR_CARD_EXISTS, AK_ERR_TOO_MANY_CARDS.
 */
ak_status ak_agent_register_agent_card(ak_client client, const char *card_json);

/**
 * The asynchronous form of ak_agent_register_agent_card().
 *
 * Ownership and Errors: as for the blocking form. Threads: any.
 */
ak_status ak_agent_register_agent_card_async(ak_client client, const char *card_json, ak_done done, void *user_data);

/**
 * Replaces a card with one of the same or a later version.
 *
 * Ownership: none. Threads: any; blocks.
 * Errors: AK_ERR_INVALID_PARAMETER naming the field, AK_ERR_NOT_SYSTEM_APP, AK_ERR_PERMISSION_DENIED,
 * AK_ERR_CARD_VERSION_INVALID, AK_ERR_BUNDLE_NOT_FOUND, AK_ERR_ABILITY_NOT_FOUND, AK_ERR_WRONG_ABILITY_TYPE,
 * AK_ERR_AGENT_NOT_FOUND, AK_ERR_CARD_VERSION_OLDER.
 */
ak_status ak_agent_update_agent_card(ak_client client, const char *card_json);

/**
 * The asynchronous form of ak_agent_update_agent_card().
 *
 * Ownership and Errors: as for the blocking form. Threads: any.
 */
ak_status ak_agent_update_agent_card_async(ak_client client, const char *card_json, ak_done done, void *user_data);

/**
 * Removes a card. Its connections stay open.
 *
 * Ownership: none. Threads: any; blocks.
 * Errors: AK_ERR_NOT_SYSTEM_APP, AK_ERR_PERMISSION_DENIED, AK_ERR_AGENT_NOT_FOUND.
 */
ak_status ak_agent_delete_agent_card(ak_client client, const char *bundle_name, const char *agent_id);

/**
 * The asynchronous form of ak_agent_delete_agent_card().
 *
 * Ownership and Errors: as for the blocking form. Threads: any.
 */
ak_status ak_agent_delete_agent_card_async(ak_client client,
                                           const char *bundle_name,
                                           const char *agent_id,
                                           ak_done done,
                                           void *user_data);

/**
 * Runs a shell command in a sandbox. `options` may be NULL. A command that fails is still a successful
 * call. With callbacks, every event comes before a final result.
 *
 * Ownership: free `*out` with ak_free(). Threads: any; blocks.
 * Errors: AK_ERR_PERMISSION_DENIED, AK_ERR_NOT_SUPPORTED (cannot be confined as asked), AK_ERR_TOO_MANY_SESSIONS;
 * AK_ERR_WRITE_FAILED if a descriptor of `stdio` fails; AK_ERR_INVALID_PARAMETER for an option out of range, and for
 * blocking until the end on the thread that would run the command's callbacks.
 */
ak_status ak_cli_exec_cmd(ak_client client,
                          const char *cmd,
                          const struct ak_exec_options *options,
                          struct ak_session_info **out);

/**
 * The asynchronous form of ak_cli_exec_cmd().
 *
 * Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
 */
ak_status ak_cli_exec_cmd_async(ak_client client,
                                const char *cmd,
                                const struct ak_exec_options *options,
                                ak_session_done done,
                                void *user_data);

/**
 * Like ak_cli_exec_cmd(), with no shell. `argv` ends with NULL. `argv[0]` is looked up in the command's PATH, unless
 * it contains a slash.
 *
 * Ownership: free `*out` with ak_free(). Threads: any; blocks.
 * Errors: those of ak_cli_exec_cmd(); AK_ERR_INVALID_PARAMETER if the program cannot be run.
 */
ak_status ak_cli_exec_argv(ak_client client,
                           const char *const *argv,
                           const struct ak_exec_options *options,
                           struct ak_session_info **out);

/**
 * The asynchronous form of ak_cli_exec_argv().
 *
 * Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
 */
ak_status ak_cli_exec_argv_async(ak_client client,
                                 const char *const *argv,
                                 const struct ak_exec_options *options,
                                 ak_session_done done,
                                 void *user_data);

/**
 * Runs a configured tool, with no shell. `sub_command`, `args_json` and `options` may be NULL.
 *
 * Ownership: free `*out` with ak_free(). Threads: any; blocks.
 * Errors: AK_ERR_NOT_SYSTEM_APP, AK_ERR_PERMISSION_DENIED, AK_ERR_TOO_MANY_SESSIONS, AK_ERR_TOOL_NOT_FOUND,
 * AK_ERR_NOT_SUPPORTED; AK_ERR_INVALID_PARAMETER if the arguments do not match the tool's schema.
 */
ak_status ak_cli_exec_tool(ak_client client,
                           const char *tool_name,
                           const char *sub_command,
                           const char *args_json,
                           const char *challenge,
                           const struct ak_exec_options *options,
                           struct ak_session_info **out);

/**
 * The asynchronous form of ak_cli_exec_tool().
 *
 * Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
 */
ak_status ak_cli_exec_tool_async(ak_client client,
                                 const char *tool_name,
                                 const char *sub_command,
                                 const char *args_json,
                                 const char *challenge,
                                 const struct ak_exec_options *options,
                                 ak_session_done done,
                                 void *user_data);

/**
 * Answers a request for approval, for the rest of the session. A late or repeated answer has no effect.
 *
 * Ownership: none. Threads: any; blocks.
 * Errors: AK_ERR_PERMISSION_DENIED, AK_ERR_SESSION_NOT_FOUND.
 */
ak_status ak_cli_resolve_approval(ak_client client, const char *session_id, const char *target, bool is_allowed);

/**
 * The asynchronous form of ak_cli_resolve_approval().
 *
 * Ownership and Errors: as for the blocking form. Threads: any.
 */
ak_status ak_cli_resolve_approval_async(ak_client client,
                                        const char *session_id,
                                        const char *target,
                                        bool is_allowed,
                                        ak_done done,
                                        void *user_data);

/**
 * Lists the caller's change sets: those of the project that contains `work_dir`, or all if it is NULL.
 *
 * Ownership: free `*out` with ak_free(). Threads: any; blocks.
 * Errors: AK_ERR_PERMISSION_DENIED.
 */
ak_status ak_cli_list_change_sets(ak_client client, const char *work_dir, struct ak_change_set_list **out);

/**
 * The asynchronous form of ak_cli_list_change_sets().
 *
 * Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
 */
ak_status ak_cli_list_change_sets_async(ak_client client,
                                        const char *work_dir,
                                        ak_change_set_list_done done,
                                        void *user_data);

/**
 * Gets the changes of a change set, with up to 100,000 paths.
 *
 * Ownership: free `*out` with ak_free(). Threads: any; blocks.
 * Errors: AK_ERR_PERMISSION_DENIED, AK_ERR_REQUEST_NOT_FOUND.
 */
ak_status ak_cli_get_changes(ak_client client, const char *change_set_id, struct ak_changes **out);

/**
 * The asynchronous form of ak_cli_get_changes().
 *
 * Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
 */
ak_status ak_cli_get_changes_async(ak_client client,
                                   const char *change_set_id,
                                   ak_changes_done done,
                                   void *user_data);

/**
 * Gets a change set as a unified diff. Binary files are only named.
 *
 * Ownership: free `*out` with ak_free(). Threads: any; blocks.
 * Errors: AK_ERR_PERMISSION_DENIED, AK_ERR_REQUEST_NOT_FOUND.
 */
ak_status ak_cli_get_change_diff(ak_client client, const char *change_set_id, struct ak_diff **out);

/**
 * The asynchronous form of ak_cli_get_change_diff().
 *
 * Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
 */
ak_status ak_cli_get_change_diff_async(ak_client client,
                                       const char *change_set_id,
                                       ak_diff_done done,
                                       void *user_data);

/**
 * Restores what a change set changed. `*out` has the changes that this made; its `unsaved` paths are not restored. If a
 * path was edited later, nothing is changed, and the error (AK_ERR_INVALID_PARAMETER) names the conflicts.
 *
 * Ownership: free `*out` with ak_free(). Threads: any; blocks.
 * Errors: AK_ERR_PERMISSION_DENIED, AK_ERR_REQUEST_NOT_FOUND.
 */
ak_status ak_cli_undo_changes(ak_client client, const char *change_set_id, struct ak_changes **out);

/**
 * The asynchronous form of ak_cli_undo_changes().
 *
 * Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
 */
ak_status ak_cli_undo_changes_async(ak_client client,
                                    const char *change_set_id,
                                    ak_changes_done done,
                                    void *user_data);

/**
 * Replays a session's retained output, then streams new output. A slow callback applies backpressure to the
 * command.
 *
 * Ownership: ends after the exit event, or with ak_cli_unsubscribe_session(). Threads: any; blocks.
 * Errors: AK_ERR_PERMISSION_DENIED, AK_ERR_SESSION_NOT_FOUND.
 */
ak_status ak_cli_subscribe_session(ak_client client,
                                   const char *session_id,
                                   const struct ak_session_callbacks *callbacks,
                                   ak_subscription *out);

/**
 * The asynchronous form of ak_cli_subscribe_session().
 *
 * Ownership and Errors: as for the blocking form. Threads: any.
 */
ak_status ak_cli_subscribe_session_async(ak_client client,
                                         const char *session_id,
                                         const struct ak_session_callbacks *callbacks,
                                         ak_handle_done done,
                                         void *user_data);

/**
 * Ends a subscription. Once this returns, no callback of it is running on another thread or will start.
 *
 * Ownership: the handle becomes stale. Threads: any; waits for a callback that is in progress.
 * Errors: AK_ERR_INVALID_PARAMETER if it has ended, as it does after the exit event.
 */
ak_status ak_cli_unsubscribe_session(ak_subscription subscription);

/**
 * Gets a session's state and output, without consuming the output.
 *
 * Ownership: free `*out` with ak_free(). Threads: any; blocks.
 * Errors: AK_ERR_PERMISSION_DENIED (also for another process's session), AK_ERR_SESSION_NOT_FOUND.
 */
ak_status ak_cli_query_session(ak_client client, const char *session_id, struct ak_session_info **out);

/**
 * The asynchronous form of ak_cli_query_session().
 *
 * Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
 */
ak_status ak_cli_query_session_async(ak_client client,
                                     const char *session_id,
                                     ak_session_done done,
                                     void *user_data);

/**
 * Like ak_cli_query_session(), once the session has ended or `timeout_ms` has passed.
 *
 * Ownership: free `*out` with ak_free(). Threads: any; blocks.
 * Errors: AK_ERR_PERMISSION_DENIED, AK_ERR_SESSION_NOT_FOUND; AK_ERR_INVALID_PARAMETER for blocking indefinitely on the
 * thread that runs the session's callbacks.
 */
ak_status ak_cli_wait_session(ak_client client,
                              const char *session_id,
                              int32_t timeout_ms,
                              struct ak_session_info **out);

/**
 * The asynchronous form of ak_cli_wait_session().
 *
 * Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
 */
ak_status ak_cli_wait_session_async(ak_client client,
                                    const char *session_id,
                                    int32_t timeout_ms,
                                    ak_session_done done,
                                    void *user_data);

/**
 * Writes to a command's stdin, adding no newline. It completes when all bytes are in the pipe.
 *
 * Ownership: none. Threads: any; blocks.
 * Errors: AK_ERR_PERMISSION_DENIED, AK_ERR_SESSION_NOT_FOUND, AK_ERR_WRITE_FAILED; AK_ERR_INVALID_PARAMETER over 10,240
 * UTF-16 units.
 */
ak_status ak_cli_send_message(ak_client client, const char *session_id, const char *message, size_t len);

/**
 * The asynchronous form of ak_cli_send_message().
 *
 * Ownership and Errors: as for the blocking form. Threads: any.
 */
ak_status ak_cli_send_message_async(ak_client client,
                                    const char *session_id,
                                    const char *message,
                                    size_t len,
                                    ak_done done,
                                    void *user_data);

/**
 * Like ak_cli_send_message(), for up to 4 MiB of any bytes. That is also the limit of all pending writes together.
 *
 * Ownership: `data` is copied. Threads: any; blocks.
 * Errors: AK_ERR_PERMISSION_DENIED, AK_ERR_SESSION_NOT_FOUND, AK_ERR_WRITE_FAILED.
 */
ak_status ak_cli_write_stdin(ak_client client,
                             const char *session_id,
                             const uint8_t *data,
                             size_t len);

/**
 * The asynchronous form of ak_cli_write_stdin().
 *
 * Ownership and Errors: as for the blocking form. Threads: any.
 */
ak_status ak_cli_write_stdin_async(ak_client client,
                                   const char *session_id,
                                   const uint8_t *data,
                                   size_t len,
                                   ak_done done,
                                   void *user_data);

/**
 * Closes a command's stdin, after the queued messages. A terminal receives Control-D again whenever it has
 * been read.
 *
 * Ownership: none. Threads: any; blocks.
 * Errors: AK_ERR_PERMISSION_DENIED, AK_ERR_SESSION_NOT_FOUND.
 */
ak_status ak_cli_close_stdin(ak_client client, const char *session_id);

/**
 * The asynchronous form of ak_cli_close_stdin().
 *
 * Ownership and Errors: as for the blocking form. Threads: any.
 */
ak_status ak_cli_close_stdin_async(ak_client client, const char *session_id, ak_done done, void *user_data);

/**
 * Sends a signal to a command's process group.
 *
 * Ownership: none. Threads: any; blocks.
 * Errors: AK_ERR_PERMISSION_DENIED, AK_ERR_SESSION_NOT_FOUND (also once it has ended).
 */
ak_status ak_cli_signal_session(ak_client client, const char *session_id, int32_t signal_number);

/**
 * The asynchronous form of ak_cli_signal_session().
 *
 * Ownership and Errors: as for the blocking form. Threads: any.
 */
ak_status ak_cli_signal_session_async(ak_client client,
                                      const char *session_id,
                                      int32_t signal_number,
                                      ak_done done,
                                      void *user_data);

/**
 * Changes the size of a session's terminal.
 *
 * Ownership: none. Threads: any; blocks.
 * Errors: AK_ERR_PERMISSION_DENIED, AK_ERR_SESSION_NOT_FOUND; AK_ERR_INVALID_PARAMETER if it has none.
 */
ak_status ak_cli_resize_session(ak_client client, const char *session_id, uint16_t cols, uint16_t rows);

/**
 * The asynchronous form of ak_cli_resize_session().
 *
 * Ownership and Errors: as for the blocking form. Threads: any.
 */
ak_status ak_cli_resize_session_async(ak_client client,
                                      const char *session_id,
                                      uint16_t cols,
                                      uint16_t rows,
                                      ak_done done,
                                      void *user_data);

/**
 * Terminates all of a session's processes, with TERM and then KILL, and removes the session.
 *
 * Ownership: none. Threads: any; blocks.
 * Errors: AK_ERR_PERMISSION_DENIED, AK_ERR_SESSION_NOT_FOUND.
 */
ak_status ak_cli_clear_session(ak_client client, const char *session_id);

/**
 * The asynchronous form of ak_cli_clear_session().
 *
 * Ownership and Errors: as for the blocking form. Threads: any.
 */
ak_status ak_cli_clear_session_async(ak_client client, const char *session_id, ak_done done, void *user_data);

/**
 * Lists this process's sessions, without their output.
 *
 * Ownership: free `*out` with ak_free(). Threads: any; blocks.
 * Errors: AK_ERR_PERMISSION_DENIED.
 */
ak_status ak_cli_list_sessions(ak_client client, struct ak_session_list **out);

/**
 * The asynchronous form of ak_cli_list_sessions().
 *
 * Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
 */
ak_status ak_cli_list_sessions_async(ak_client client, ak_session_list_done done, void *user_data);

/**
 * Lists the name, version and description of each tool.
 *
 * Ownership: free `*out` with ak_free(). Threads: any; blocks.
 * Errors: AK_ERR_NOT_SYSTEM_APP, AK_ERR_PERMISSION_DENIED.
 */
ak_status ak_cli_query_tool_summaries(ak_client client, struct ak_tool_list **out);

/**
 * The asynchronous form of ak_cli_query_tool_summaries().
 *
 * Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
 */
ak_status ak_cli_query_tool_summaries_async(ak_client client, ak_tool_list_done done, void *user_data);

/**
 * Lists the full configuration of each tool.
 *
 * Ownership: free `*out` with ak_free(). Threads: any; blocks.
 * Errors: AK_ERR_NOT_SYSTEM_APP, AK_ERR_PERMISSION_DENIED.
 */
ak_status ak_cli_query_tools(ak_client client, struct ak_tool_list **out);

/**
 * The asynchronous form of ak_cli_query_tools().
 *
 * Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
 */
ak_status ak_cli_query_tools_async(ak_client client, ak_tool_list_done done, void *user_data);

/**
 * Gets the full configuration of `tool_name`.
 *
 * Ownership: free `*out` with ak_free(). Threads: any; blocks.
 * Errors: AK_ERR_NOT_SYSTEM_APP, AK_ERR_PERMISSION_DENIED, AK_ERR_TOOL_NOT_FOUND.
 */
ak_status ak_cli_get_tool_info_by_name(ak_client client, const char *tool_name, struct ak_tool **out);

/**
 * The asynchronous form of ak_cli_get_tool_info_by_name().
 *
 * Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
 */
ak_status ak_cli_get_tool_info_by_name_async(ak_client client,
                                             const char *tool_name,
                                             ak_tool_done done,
                                             void *user_data);

/**
 * What the sandbox has refused so far: at most 64 targets. `info` must come from this library.
 *
 * Ownership: valid as long as `info`. Threads: any. Errors: none; NULL gives NULL.
 */
const struct ak_denial_list *ak_session_get_denials(const struct ak_session_info *info);

/**
 * What the policy names but could not be applied. `info` must come from this library.
 *
 * Ownership: valid as long as `info`. Threads: any. Errors: none; NULL gives NULL.
 */
const struct ak_strings *ak_session_get_warnings(const struct ak_session_info *info);

/**
 * What the command changed: at most 1,000 paths. NULL while it runs, and without `track_changes`. `info` must come
 * from this library.
 *
 * Ownership: valid as long as `info`. Threads: any. Errors: none; NULL gives NULL.
 */
const struct ak_changes *ak_session_get_changes(const struct ak_session_info *info);

/**
 * Whether bytes that are not UTF-8 became U+FFFD in `stream`, which is AK_EVENT_STDOUT or AK_EVENT_STDERR. `info`
 * must come from this library.
 *
 * Ownership: none. Threads: any. Errors: none; NULL or another `stream` gives false.
 */
bool ak_session_has_replaced_bytes(const struct ak_session_info *info,
                                   uint32_t stream);

/**
 * The library's version, such as "0.1.0".
 *
 * Ownership: static. Threads: any. Errors: none.
 */
const char *ak_version(void);

/**
 * Creates a client. `options` may be NULL. Its first call connects, and starts a broker if none is running.
 *
 * Ownership: close `*out` with ak_client_close(). Threads: any. Errors: only the common errors.
 */
ak_status ak_client_open(const struct ak_client_options *options, ak_client *out);

/**
 * Ends the client's sessions and connections, and completes each pending call.
 *
 * Ownership: its handles become stale. A closed default client opens again on its next use.
 * Threads: any. The last callbacks have run when it returns, or, inside one, run right after that.
 * Errors: only the common errors.
 */
ak_status ak_client_close(ak_client client);

/**
 * A descriptor that is readable whenever ak_client_dispatch() has work. It survives broker restarts.
 *
 * Ownership: owned by the client; do not read or close it. Threads: any.
 * Errors: AK_ERR_INVALID_PARAMETER not in poll mode.
 */
ak_status ak_client_fd(ak_client client, int32_t *out);

/**
 * Runs the pending callbacks, after waiting up to `timeout_ms` for one. It returns after a few milliseconds even
 * if more are pending, and may return without running any. It is a cancellation point.
 *
 * Ownership: none. Threads: one at a time.
 * Errors: AK_ERR_INVALID_PARAMETER not in poll mode, nested, or closed meanwhile.
 */
ak_status ak_client_dispatch(ak_client client,
                             int32_t timeout_ms);

/**
 * Sets the timeout and the abort signal of this thread's next call that has an asynchronous form, in either form.
 * That call consumes them even if it fails. NULL restores the defaults.
 *
 * A call that they end terminates its command, cancels its skill call or task, or closes its connection. Any other
 * request that was already sent may still take effect.
 *
 * Ownership: `options` is copied. Threads: any. Errors: only the common errors.
 */
ak_status ak_set_next_call_options(const struct ak_call_options *options);

/**
 * Creates an abort signal, which any number of calls may share.
 *
 * Ownership: close `*out` with ak_abort_close(). Threads: any. Errors: only the common errors.
 */
ak_status ak_abort_open(ak_client client, ak_abort *out);

/**
 * Fails the signal's pending and later calls with AK_ERR_ABORTED. As ak_exec_options.abort, it instead terminates the
 * commands with TERM and then KILL; their calls complete as usual, and later ones fail with AK_ERR_INVALID_PARAMETER.
 *
 * Ownership: none. Threads: any; never blocks. Errors: only the common errors.
 */
ak_status ak_abort_fire(ak_abort abort);

/**
 * Discards a signal without firing it.
 *
 * Ownership: the handle becomes stale. Threads: any. Errors: only the common errors.
 */
ak_status ak_abort_close(ak_abort abort);

/**
 * The name of a status's constant, such as "AK_ERR_TIMED_OUT".
 *
 * Ownership: static. Threads: any. Errors: none; an unknown status gives "AK_ERR_UNKNOWN".
 */
const char *ak_error_name(ak_status status);

/**
 * The fixed text for a status.
 *
 * Ownership: static. Threads: any. Errors: none; an unknown status gives "Unknown error.".
 */
const char *ak_error_message(ak_status status);

/**
 * The cause of this thread's last failed call, or "" if there was none.
 *
 * Ownership: valid until this thread's next failed call. Threads: any. Errors: none.
 */
const char *ak_last_error_detail(void);

/**
 * Serves agents and services, running the callbacks on this thread until `on_exit`.
 *
 * Ownership: `ability` is copied. Threads: call it once, from `main`; blocks.
 * Errors: those of ak_host_serve(), and the status that `on_detached` gets.
 */
ak_status ak_host_run(const struct ak_ability *ability);

/**
 * Like ak_host_run(), for a program with its own event loop: the callbacks run like the client's other
 * callbacks. A client serves one app at a time.
 *
 * A process that the broker did not start serves as a daemon. That takes the broker's own user, or a user whom
 * root has granted the bundle, and a process that is not confined.
 *
 * Ownership: `ability` is copied. Threads: any; blocks.
 * Errors: AK_ERR_PERMISSION_DENIED, AK_ERR_BUNDLE_NOT_FOUND, AK_ERR_ABILITY_NOT_FOUND; AK_ERR_INVALID_PARAMETER if a
 * daemon names no bundle, or another daemon serves the ability.
 */
ak_status ak_host_serve(ak_client client,
                        const struct ak_ability *ability);

/**
 * The asynchronous form of ak_host_serve().
 *
 * Ownership and Errors: as for the blocking form. Threads: any.
 */
ak_status ak_host_serve_async(ak_client client, const struct ak_ability *ability, ak_done done, void *user_data);

/**
 * Stops serving as a daemon. Its connections close, and its callbacks end with `on_exit`: before this
 * completes, unless this call blocks inside a callback or on a poll-mode client.
 *
 * Ownership: none. Threads: any; blocks.
 * Errors: AK_ERR_INVALID_PARAMETER if the client is not serving as a daemon.
 */
ak_status ak_host_detach(ak_client client);

/**
 * The asynchronous form of ak_host_detach().
 *
 * Ownership and Errors: as for the blocking form. Threads: any.
 */
ak_status ak_host_detach_async(ak_client client, ak_done done, void *user_data);

/**
 * Describes a live ability.
 *
 * Ownership: free `*out` with ak_free(). Threads: any.
 * Errors: AK_ERR_CONTEXT_NOT_FOUND.
 */
ak_status ak_context_get_info(ak_context context, struct ak_context_info **out);

/**
 * Answers a request that `on_call` has received. The caller ignores any answer after the first.
 *
 * Ownership: `reply` is copied. Threads: any; never blocks.
 * Errors: AK_ERR_SEND_FAILED if the connection is closed.
 */
ak_status ak_host_reply(ak_proxy proxy, uint64_t request_id, const struct ak_sequence *reply);

/**
 * Fails a request that `on_call` has received. The caller gets AK_ERR_INTERNAL with `detail`.
 *
 * Ownership: none. Threads: any; never blocks.
 * Errors: AK_ERR_SEND_FAILED if the connection is closed.
 */
ak_status ak_host_fail_request(ak_proxy proxy, uint64_t request_id, const char *detail);

/**
 * Closes a connection from the host's side. The caller gets what was sent before, and then AK_ERR_CLOSED_BY_ABILITY
 * with up to 4096 bytes of `reason`, which is omitted if it is NULL or not UTF-8. Its unread messages are discarded.
 * Inside an agent's `on_connect`, this fails the caller's connect.
 *
 * Ownership: the proxy becomes stale after `on_disconnect`. Threads: any; never blocks.
 * Errors: AK_ERR_SEND_FAILED if the proxy is stale.
 */
ak_status ak_host_close_connection(ak_proxy proxy,
                                   const char *reason);

/**
 * Identifies the caller of a host's connection.
 *
 * Ownership: free `*out` with ak_free(). Threads: any.
 * Errors: AK_ERR_SEND_FAILED if the proxy is stale.
 */
ak_status ak_host_get_caller(ak_proxy proxy, struct ak_caller **out);

/**
 * Keeps `data` with a host's connection. `release`, which may be NULL, runs as a callback when the connection has
 * closed, after an agent's `on_disconnect`; or inside the call that replaces `data`.
 *
 * Ownership: takes `data` on success. Threads: any.
 * Errors: AK_ERR_SEND_FAILED if the proxy is stale.
 */
ak_status ak_host_set_connection_data(ak_proxy proxy,
                                      void *data,
                                      ak_release release);

/**
 * The data of ak_host_set_connection_data(), or NULL if there is none or `proxy` is stale.
 *
 * Ownership: valid until its `release`. Threads: any. Errors: none.
 */
void *ak_host_get_connection_data(ak_proxy proxy);

/**
 * Frees a result and all that it points to. NULL is allowed.
 *
 * Ownership: takes `result`. Threads: any. Errors: none.
 *
 * # Safety
 * `result` is NULL, or came from an `out` parameter of this library and has not been freed.
 */
void ak_free(void *result);

/**
 * Creates an empty sequence. It holds up to 8 MiB, and each string must be under 40,960 UTF-16 units.
 *
 * Ownership: free `*out` with ak_free(). Threads: any. Errors: only the common errors.
 */
ak_status ak_sequence_create(struct ak_sequence **out);

/**
 * Appends an 8-bit integer.
 *
 * Ownership: none. Threads: any.
 * Errors: AK_ERR_SEQUENCE_WRITE if the sequence is full.
 */
ak_status ak_sequence_write_byte(const struct ak_sequence *sequence, int8_t value);

/**
 * Reads an 8-bit integer.
 *
 * Ownership: none. Threads: any.
 * Errors: AK_ERR_SEQUENCE_READ if the next item is absent or has another type.
 */
ak_status ak_sequence_read_byte(const struct ak_sequence *sequence, int8_t *out);

/**
 * Appends a 16-bit integer.
 *
 * Ownership: none. Threads: any.
 * Errors: AK_ERR_SEQUENCE_WRITE if the sequence is full.
 */
ak_status ak_sequence_write_short(const struct ak_sequence *sequence, int16_t value);

/**
 * Reads a 16-bit integer.
 *
 * Ownership: none. Threads: any.
 * Errors: AK_ERR_SEQUENCE_READ if the next item is absent or has another type.
 */
ak_status ak_sequence_read_short(const struct ak_sequence *sequence, int16_t *out);

/**
 * Appends a UTF-16 code unit.
 *
 * Ownership: none. Threads: any.
 * Errors: AK_ERR_SEQUENCE_WRITE if the sequence is full.
 */
ak_status ak_sequence_write_char(const struct ak_sequence *sequence, uint16_t value);

/**
 * Reads a UTF-16 code unit.
 *
 * Ownership: none. Threads: any.
 * Errors: AK_ERR_SEQUENCE_READ if the next item is absent or has another type.
 */
ak_status ak_sequence_read_char(const struct ak_sequence *sequence, uint16_t *out);

/**
 * Appends a 32-bit integer.
 *
 * Ownership: none. Threads: any.
 * Errors: AK_ERR_SEQUENCE_WRITE if the sequence is full.
 */
ak_status ak_sequence_write_int(const struct ak_sequence *sequence, int32_t value);

/**
 * Reads a 32-bit integer.
 *
 * Ownership: none. Threads: any.
 * Errors: AK_ERR_SEQUENCE_READ if the next item is absent or has another type.
 */
ak_status ak_sequence_read_int(const struct ak_sequence *sequence, int32_t *out);

/**
 * Appends a 64-bit integer.
 *
 * Ownership: none. Threads: any.
 * Errors: AK_ERR_SEQUENCE_WRITE if the sequence is full.
 */
ak_status ak_sequence_write_long(const struct ak_sequence *sequence, int64_t value);

/**
 * Reads a 64-bit integer.
 *
 * Ownership: none. Threads: any.
 * Errors: AK_ERR_SEQUENCE_READ if the next item is absent or has another type.
 */
ak_status ak_sequence_read_long(const struct ak_sequence *sequence, int64_t *out);

/**
 * Appends a double. `writeFloat` writes the same type.
 *
 * Ownership: none. Threads: any.
 * Errors: AK_ERR_SEQUENCE_WRITE if the sequence is full.
 */
ak_status ak_sequence_write_double(const struct ak_sequence *sequence, double value);

/**
 * Reads a double, or what `writeFloat` wrote.
 *
 * Ownership: none. Threads: any.
 * Errors: AK_ERR_SEQUENCE_READ if the next item is absent or has another type.
 */
ak_status ak_sequence_read_double(const struct ak_sequence *sequence, double *out);

/**
 * Appends a boolean.
 *
 * Ownership: none. Threads: any.
 * Errors: AK_ERR_SEQUENCE_WRITE if the sequence is full.
 */
ak_status ak_sequence_write_boolean(const struct ak_sequence *sequence, bool value);

/**
 * Reads a boolean.
 *
 * Ownership: none. Threads: any.
 * Errors: AK_ERR_SEQUENCE_READ if the next item is absent or has another type.
 */
ak_status ak_sequence_read_boolean(const struct ak_sequence *sequence, bool *out);

/**
 * Appends a string.
 *
 * Ownership: none. Threads: any.
 * Errors: AK_ERR_SEQUENCE_WRITE if the sequence is full.
 */
ak_status ak_sequence_write_string(const struct ak_sequence *sequence, const char *value);

/**
 * Reads a string.
 *
 * Ownership: valid until the sequence is freed. Threads: any.
 * Errors: AK_ERR_SEQUENCE_READ if the next item is absent or has another type.
 */
ak_status ak_sequence_read_string(const struct ak_sequence *sequence,
                                  const char **out);

/**
 * Appends the name of an interface.
 *
 * Ownership: none. Threads: any.
 * Errors: AK_ERR_SEQUENCE_WRITE if the sequence is full.
 */
ak_status ak_sequence_write_interface_token(const struct ak_sequence *sequence, const char *value);

/**
 * Reads the name of an interface.
 *
 * Ownership: valid until the sequence is freed. Threads: any.
 * Errors: AK_ERR_SEQUENCE_READ if the next item is absent or has another type.
 */
ak_status ak_sequence_read_interface_token(const struct ak_sequence *sequence,
                                           const char **out);

/**
 * Appends an array of bytes.
 *
 * Ownership: none. Threads: any.
 * Errors: AK_ERR_SEQUENCE_WRITE if the sequence is full.
 */
ak_status ak_sequence_write_byte_array(const struct ak_sequence *sequence, const uint8_t *items, size_t count);

/**
 * Reads an array of bytes.
 *
 * Ownership: valid until the sequence is freed. Threads: any.
 * Errors: AK_ERR_SEQUENCE_READ if the next item is absent or has another type.
 */
ak_status ak_sequence_read_byte_array(const struct ak_sequence *sequence,
                                      struct ak_bytes *out);

/**
 * Appends an array of strings.
 *
 * Ownership: none. Threads: any.
 * Errors: AK_ERR_SEQUENCE_WRITE if the sequence is full.
 */
ak_status ak_sequence_write_string_array(const struct ak_sequence *sequence, const char *const *items, size_t count);

/**
 * Reads an array of strings.
 *
 * Ownership: valid until the sequence is freed. Threads: any.
 * Errors: AK_ERR_SEQUENCE_READ if the next item is absent or has another type.
 */
ak_status ak_sequence_read_string_array(const struct ak_sequence *sequence,
                                        struct ak_strings *out);

/**
 * Appends the marker of a reply without an exception.
 *
 * Ownership: none. Threads: any.
 * Errors: AK_ERR_SEQUENCE_WRITE.
 */
ak_status ak_sequence_write_no_exception(const struct ak_sequence *sequence);

/**
 * Consumes the marker that ak_sequence_write_no_exception() writes.
 *
 * Ownership: none. Threads: any.
 * Errors: AK_ERR_SEQUENCE_READ if the next item is not that marker.
 */
ak_status ak_sequence_read_exception(const struct ak_sequence *sequence);

/**
 * Appends an array of 16-bit integers.
 *
 * Ownership: none. Threads: any.
 * Errors: AK_ERR_SEQUENCE_WRITE if the sequence is full.
 */
ak_status ak_sequence_write_short_array(const struct ak_sequence *sequence, const int16_t *items, size_t count);

/**
 * Reads an array of 16-bit integers.
 *
 * Ownership: valid until the sequence is freed. Threads: any.
 * Errors: AK_ERR_SEQUENCE_READ if the next item is absent or has another type.
 */
ak_status ak_sequence_read_short_array(const struct ak_sequence *sequence,
                                       struct ak_shorts *out);

/**
 * Appends an array of UTF-16 code units.
 *
 * Ownership: none. Threads: any.
 * Errors: AK_ERR_SEQUENCE_WRITE if the sequence is full.
 */
ak_status ak_sequence_write_char_array(const struct ak_sequence *sequence, const uint16_t *items, size_t count);

/**
 * Reads an array of UTF-16 code units.
 *
 * Ownership: valid until the sequence is freed. Threads: any.
 * Errors: AK_ERR_SEQUENCE_READ if the next item is absent or has another type.
 */
ak_status ak_sequence_read_char_array(const struct ak_sequence *sequence,
                                      struct ak_chars *out);

/**
 * Appends an array of 32-bit integers.
 *
 * Ownership: none. Threads: any.
 * Errors: AK_ERR_SEQUENCE_WRITE if the sequence is full.
 */
ak_status ak_sequence_write_int_array(const struct ak_sequence *sequence, const int32_t *items, size_t count);

/**
 * Reads an array of 32-bit integers.
 *
 * Ownership: valid until the sequence is freed. Threads: any.
 * Errors: AK_ERR_SEQUENCE_READ if the next item is absent or has another type.
 */
ak_status ak_sequence_read_int_array(const struct ak_sequence *sequence,
                                     struct ak_ints *out);

/**
 * Appends an array of 64-bit integers.
 *
 * Ownership: none. Threads: any.
 * Errors: AK_ERR_SEQUENCE_WRITE if the sequence is full.
 */
ak_status ak_sequence_write_long_array(const struct ak_sequence *sequence, const int64_t *items, size_t count);

/**
 * Reads an array of 64-bit integers.
 *
 * Ownership: valid until the sequence is freed. Threads: any.
 * Errors: AK_ERR_SEQUENCE_READ if the next item is absent or has another type.
 */
ak_status ak_sequence_read_long_array(const struct ak_sequence *sequence,
                                      struct ak_longs *out);

/**
 * Appends an array of doubles.
 *
 * Ownership: none. Threads: any.
 * Errors: AK_ERR_SEQUENCE_WRITE if the sequence is full.
 */
ak_status ak_sequence_write_double_array(const struct ak_sequence *sequence, const double *items, size_t count);

/**
 * Reads an array of doubles.
 *
 * Ownership: valid until the sequence is freed. Threads: any.
 * Errors: AK_ERR_SEQUENCE_READ if the next item is absent or has another type.
 */
ak_status ak_sequence_read_double_array(const struct ak_sequence *sequence,
                                        struct ak_doubles *out);

/**
 * Appends an array of booleans.
 *
 * Ownership: none. Threads: any.
 * Errors: AK_ERR_SEQUENCE_WRITE if the sequence is full.
 */
ak_status ak_sequence_write_boolean_array(const struct ak_sequence *sequence, const bool *items, size_t count);

/**
 * Reads an array of booleans.
 *
 * Ownership: valid until the sequence is freed. Threads: any.
 * Errors: AK_ERR_SEQUENCE_READ if the next item is absent or has another type.
 */
ak_status ak_sequence_read_boolean_array(const struct ak_sequence *sequence,
                                         struct ak_booleans *out);

/**
 * Connects to a service. It completes before the service has started; `options` receives the outcome of the
 * start.
 *
 * Ownership: close the connection with ak_agent_disconnect_service_extension_ability(). Threads: any; blocks.
 * Errors: AK_ERR_CONTEXT_NOT_FOUND, AK_ERR_NOT_SYSTEM_APP, AK_ERR_ABILITY_NOT_FOUND, AK_ERR_WRONG_ABILITY_TYPE,
 * AK_ERR_EXPIRED, AK_ERR_CONTROLLED, AK_ERR_CONTROLLED_BY_EDM, AK_ERR_CROSS_USER, AK_ERR_INVALID_CLONE,
 * AK_ERR_ABILITY_PERMISSION, AK_ERR_INVISIBLE_ABILITY.
 */
ak_status ak_agent_connect_service_extension_ability(ak_context context,
                                                     const struct ak_want *want,
                                                     const struct ak_connect_options *options,
                                                     ak_connection *out);

/**
 * The asynchronous form of ak_agent_connect_service_extension_ability().
 *
 * Ownership and Errors: as for the blocking form. Threads: any.
 */
ak_status ak_agent_connect_service_extension_ability_async(ak_context context,
                                                           const struct ak_want *want,
                                                           const struct ak_connect_options *options,
                                                           ak_handle_done done,
                                                           void *user_data);

/**
 * Closes a connection with a service.
 *
 * Ownership: the connection becomes stale. Threads: any; blocks.
 * Errors: AK_ERR_CONTEXT_NOT_FOUND, AK_ERR_INVALID_PARAMETER already closed, AK_ERR_NOT_SYSTEM_APP.
 */
ak_status ak_agent_disconnect_service_extension_ability(ak_context context, ak_connection connection);

/**
 * The asynchronous form of ak_agent_disconnect_service_extension_ability().
 *
 * Ownership and Errors: as for the blocking form. Threads: any.
 */
ak_status ak_agent_disconnect_service_extension_ability_async(ak_context context,
                                                              ak_connection connection,
                                                              ak_done done,
                                                              void *user_data);

/**
 * Calls a service. `code` is from 1 to 16777215, and `flags` AK_TF_SYNC or AK_TF_ASYNC.
 *
 * Ownership: free `*out` with ak_free(). Threads: any; blocks.
 * Errors: AK_ERR_REMOTE_OBJECT_INVALID if the service has disconnected, AK_ERR_INTERNAL if it declined the request or
 * threw.
 */
ak_status ak_remote_send_message_request(ak_connection connection,
                                         uint32_t code,
                                         const struct ak_sequence *data,
                                         uint32_t flags,
                                         struct ak_sequence **out);

/**
 * The asynchronous form of ak_remote_send_message_request().
 *
 * Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
 */
ak_status ak_remote_send_message_request_async(ak_connection connection,
                                               uint32_t code,
                                               const struct ak_sequence *data,
                                               uint32_t flags,
                                               ak_sequence_done done,
                                               void *user_data);

/**
 * Calls a skill's function. A skill that reports a failure is still a successful call.
 *
 * Ownership: free `*out` with ak_free(). Threads: any; blocks.
 * Errors: AK_ERR_SKILL_NOT_FOUND, AK_ERR_SKILL_BUNDLE_NOT_FOUND, AK_ERR_PERMISSION_DENIED, AK_ERR_EXPIRED,
 * AK_ERR_CONTROLLED, AK_ERR_CONTROLLED_BY_EDM; AK_ERR_NOT_SUPPORTED for an instruction-only skill;
 * AK_ERR_INVALID_PARAMETER for an unknown function or an ambiguous name; AK_ERR_INTERNAL if the script throws, never
 * completes or times out.
 */
ak_status ak_skill_execute(ak_client client,
                           const struct ak_skill_call *call,
                           struct ak_skill_result **out);

/**
 * The asynchronous form of ak_skill_execute().
 *
 * Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
 */
ak_status ak_skill_execute_async(ak_client client,
                                 const struct ak_skill_call *call,
                                 ak_skill_result_done done,
                                 void *user_data);

/**
 * Ranks skills by their relevance to `text`. `limit` is at most 1000; 0 means 5.
 *
 * Ownership: free `*out` with ak_free(). Threads: any; blocks. Errors: only the common errors.
 */
ak_status ak_skill_match(ak_client client, const char *text, uint32_t limit, struct ak_skill_match_list **out);

/**
 * The asynchronous form of ak_skill_match().
 *
 * Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
 */
ak_status ak_skill_match_async(ak_client client,
                               const char *text,
                               uint32_t limit,
                               ak_skill_match_list_done done,
                               void *user_data);

/**
 * Gets a skill's documentation. `bundle_name` may be NULL.
 *
 * Ownership: free `*out` with ak_free(). Threads: any; blocks.
 * Errors: AK_ERR_SKILL_NOT_FOUND, AK_ERR_SKILL_BUNDLE_NOT_FOUND; AK_ERR_INVALID_PARAMETER for an ambiguous name.
 */
ak_status ak_skill_describe(ak_client client, const char *name, const char *bundle_name, struct ak_skill_doc **out);

/**
 * The asynchronous form of ak_skill_describe().
 *
 * Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
 */
ak_status ak_skill_describe_async(ak_client client,
                                  const char *name,
                                  const char *bundle_name,
                                  ak_skill_doc_done done,
                                  void *user_data);

/**
 * Opens a file that a skill's result has listed, in the mode that the skill granted.
 *
 * Ownership: close the descriptor. Threads: any; blocks.
 * Errors: AK_ERR_PERMISSION_DENIED if no skill has shared it with this caller.
 */
ak_status ak_skill_open_uri(ak_client client, const char *uri, int32_t *out);

/**
 * The asynchronous form of ak_skill_open_uri().
 *
 * Ownership and Errors: as for the blocking form. Threads: any.
 */
ak_status ak_skill_open_uri_async(ak_client client, const char *uri, ak_fd_done done, void *user_data);

/**
 * Gets one of the calling app's skills. `flags` are AK_SKILL_INFO_FLAG_* bits.
 *
 * Ownership: free `*out` with ak_free(). Threads: any; blocks.
 * Errors: AK_ERR_SKILL_MODULE_NOT_FOUND, AK_ERR_SKILL_NOT_FOUND.
 */
ak_status ak_skill_get_skill_info_for_self(ak_client client,
                                           const char *module_name,
                                           const char *skill_name,
                                           uint32_t flags,
                                           struct ak_skill_info **out);

/**
 * The asynchronous form of ak_skill_get_skill_info_for_self().
 *
 * Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
 */
ak_status ak_skill_get_skill_info_for_self_async(ak_client client,
                                                 const char *module_name,
                                                 const char *skill_name,
                                                 uint32_t flags,
                                                 ak_skill_info_done done,
                                                 void *user_data);

/**
 * Lists the calling app's skills.
 *
 * Ownership: free `*out` with ak_free(). Threads: any; blocks. Errors: only the common errors.
 */
ak_status ak_skill_get_skill_infos_for_self(ak_client client,
                                            uint32_t flags,
                                            struct ak_skill_info_list **out);

/**
 * The asynchronous form of ak_skill_get_skill_infos_for_self().
 *
 * Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
 */
ak_status ak_skill_get_skill_infos_for_self_async(ak_client client,
                                                  uint32_t flags,
                                                  ak_skill_info_list_done done,
                                                  void *user_data);

/**
 * Gets one skill of `bundle_name`.
 *
 * Ownership: free `*out` with ak_free(). Threads: any; blocks.
 * Errors: AK_ERR_PERMISSION_DENIED, AK_ERR_USER_NOT_FOUND, AK_ERR_SKILL_BUNDLE_NOT_FOUND,
 * AK_ERR_SKILL_MODULE_NOT_FOUND, AK_ERR_SKILL_NOT_FOUND.
 */
ak_status ak_skill_get_skill_info(ak_client client,
                                  const char *bundle_name,
                                  const char *module_name,
                                  const char *skill_name,
                                  uint32_t flags,
                                  int64_t user_id,
                                  struct ak_skill_info **out);

/**
 * The asynchronous form of ak_skill_get_skill_info().
 *
 * Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
 */
ak_status ak_skill_get_skill_info_async(ak_client client,
                                        const char *bundle_name,
                                        const char *module_name,
                                        const char *skill_name,
                                        uint32_t flags,
                                        int64_t user_id,
                                        ak_skill_info_done done,
                                        void *user_data);

/**
 * Lists the skills of `bundle_name`.
 *
 * Ownership: free `*out` with ak_free(). Threads: any; blocks.
 * Errors: AK_ERR_PERMISSION_DENIED, AK_ERR_USER_NOT_FOUND, AK_ERR_SKILL_BUNDLE_NOT_FOUND.
 */
ak_status ak_skill_get_skill_infos(ak_client client,
                                   const char *bundle_name,
                                   uint32_t flags,
                                   int64_t user_id,
                                   struct ak_skill_info_list **out);

/**
 * The asynchronous form of ak_skill_get_skill_infos().
 *
 * Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
 */
ak_status ak_skill_get_skill_infos_async(ak_client client,
                                         const char *bundle_name,
                                         uint32_t flags,
                                         int64_t user_id,
                                         ak_skill_info_list_done done,
                                         void *user_data);

/**
 * Lists all skills that are visible to the caller.
 *
 * Ownership: free `*out` with ak_free(). Threads: any; blocks.
 * Errors: AK_ERR_PERMISSION_DENIED, AK_ERR_USER_NOT_FOUND.
 */
ak_status ak_skill_get_all_skill_infos(ak_client client,
                                       uint32_t flags,
                                       int64_t user_id,
                                       struct ak_skill_info_list **out);

/**
 * The asynchronous form of ak_skill_get_all_skill_infos().
 *
 * Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
 */
ak_status ak_skill_get_all_skill_infos_async(ak_client client,
                                             uint32_t flags,
                                             int64_t user_id,
                                             ak_skill_info_list_done done,
                                             void *user_data);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* ABILITYKIT_H */
