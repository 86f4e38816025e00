/* A daemon and its callers, as two clients of this process. */
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "harness.h"

#define BUNDLE "com.example.daemon"

enum { REQUEST_DEFER = 1, REQUEST_IDENTIFY, REQUEST_FAIL, REQUEST_CLOSE };

/* The events of one side, each followed by ";". */
typedef struct {
  pthread_mutex_t mutex;
  char text[1024];
} event_log;

static event_log host_log = {PTHREAD_MUTEX_INITIALIZER, ""}, caller_log = {PTHREAD_MUTEX_INITIALIZER, ""};
static _Atomic ak_proxy deferred_proxy;
static _Atomic uint64_t deferred_id;

#define RECORD(log, ...)                                                                       \
  do {                                                                                         \
    pthread_mutex_lock(&(log).mutex);                                                          \
    snprintf(strchr((log).text, 0), sizeof(log).text - strlen((log).text) - 1, __VA_ARGS__); \
    strcat((log).text, ";");                                                                   \
    pthread_mutex_unlock(&(log).mutex);                                                        \
  } while (0)

static bool contains_event(event_log *log, const char *event) {
  pthread_mutex_lock(&log->mutex);
  bool is_found = strstr(log->text, event);
  pthread_mutex_unlock(&log->mutex);
  return is_found;
}

static void release_name(void *name) {
  RECORD(host_log, "release %s", (char *)name);
  free(name);
}

static void on_connect(void *user_data, ak_context context, const ak_want_info *want, ak_proxy proxy) {
  (void)user_data, (void)context;
  if (proxy && want->action) OK(ak_host_close_connection(proxy, want->action));
}

static void on_auth(void *user_data, ak_proxy proxy, const char *data, size_t len) {
  (void)user_data, (void)len;
  if (strcmp(data, "wrong") != 0) {
    OK(ak_host_set_connection_data(proxy, strdup(data), release_name));
    return;
  }
  /* Larger than the shared ring, so that most of it is still queued at the close. */
  size_t length = 4 << 20;
  char *farewell = memset(malloc(length), 'x', length);
  OK(ak_proxy_send_data(proxy, farewell, length));
  free(farewell);
  OK(ak_host_close_connection(proxy, "bad token"));
  CHECK_STATUS(ak_proxy_send_data(proxy, "late", 4), AK_ERR_SEND_FAILED);
}

static void on_data(void *user_data, ak_proxy proxy, const char *data, size_t len) {
  ak_caller *caller;
  const char *name = ak_host_get_connection_data(proxy);
  (void)user_data;
  OK(ak_host_get_caller(proxy, &caller));
  CHECK(caller->pid == getpid());
  ak_free(caller);
  RECORD(host_log, "%s from %s", data, name ? name : "nobody");
  ak_proxy_send_data(proxy, data, len);
}

static void on_disconnect(void *user_data, ak_context context, const ak_want_info *want, ak_proxy proxy) {
  const char *name = ak_host_get_connection_data(proxy);
  (void)user_data, (void)context, (void)want;
  if (proxy) RECORD(host_log, "disconnect %s", name ? name : "nobody");
}

static void on_call(void *user_data, const ak_request *request) {
  ak_sequence *reply;
  (void)user_data;
  if (request->code == REQUEST_DEFER) {
    deferred_id = request->id;
    deferred_proxy = request->proxy;
  }
  if (request->code == REQUEST_FAIL) OK(ak_host_fail_request(request->proxy, request->id, "on purpose"));
  if (request->code == REQUEST_CLOSE) OK(ak_host_close_connection(request->proxy, "enough"));
  if (request->code != REQUEST_IDENTIFY) return;
  CHECK(request->caller->pid == getpid() && request->caller->uid == geteuid() && !*request->caller->device_id);
  OK(ak_sequence_create(&reply));
  OK(ak_sequence_write_string(reply, request->caller->bundle_name));
  OK(ak_host_reply(request->proxy, request->id, reply));
  ak_free(reply);
}

static void on_detached(void *user_data, ak_status status, const char *detail) {
  (void)user_data, (void)detail;
  RECORD(host_log, "detached %d", status);
}

static void on_serving_ended(void *user_data) {
  (void)user_data;
  RECORD(host_log, "exit");
}

static const ak_ability ABILITY = {.struct_size = sizeof ABILITY, .bundle_name = BUNDLE, .on_connect = on_connect, .on_auth = on_auth,
                                   .on_data = on_data, .on_disconnect = on_disconnect, .on_call = on_call,
                                   .on_detached = on_detached, .on_exit = on_serving_ended};

static ak_client start_daemon(void) {
  ak_client client;
  install_example("daemon/app");
  OK(ak_client_open(NULL, &client));
  OK(ak_host_serve(client, &ABILITY));
  return client;
}

static void on_answer(void *user_data, ak_proxy proxy, const char *data, size_t len) {
  (void)user_data, (void)proxy;
  if (len < 100) RECORD(caller_log, "%s", data);
  else RECORD(caller_log, "%zu bytes", len);
}

static void on_close(void *user_data, uint64_t handle, ak_status status, const char *detail) {
  (void)user_data, (void)handle;
  RECORD(caller_log, "close %d %s", status, detail);
}

static ak_status connect_with_action(const char *action, ak_proxy *proxy) {
  static uintptr_t callback_count;
  ak_want want = {.struct_size = sizeof want, .bundle_name = BUNDLE, .ability_name = "Agent", .action = action};
  ak_agent_callbacks callbacks = {.struct_size = sizeof callbacks, .user_data = (void *)++callback_count, .on_data = on_answer, .on_close = on_close};
  return ak_agent_connect_agent_extension_ability(0, &want, "status", &callbacks, proxy);
}

static ak_proxy connect_as(const char *name) {
  ak_proxy proxy;
  OK(connect_with_action(NULL, &proxy));
  OK(ak_proxy_authorize(proxy, name, strlen(name)));
  return proxy;
}

static ak_connection connect_service(ak_client client) {
  ak_want want = {.struct_size = sizeof want, .bundle_name = BUNDLE, .ability_name = "Service"};
  ak_connect_options options = {.struct_size = sizeof options, .on_close = on_close};
  ak_connection connection;
  OK(ak_agent_connect_service_extension_ability(client, &want, &options, &connection));
  return connection;
}

static void store_proxy(void *proxy, ak_status status, const char *detail, uint64_t handle) {
  if (status != AK_OK) fail_test(__FILE__, __LINE__, "%s", detail);
  *(_Atomic ak_proxy *)proxy = handle;
}

static void record_reply(void *user_data, ak_status status, const char *detail, const ak_sequence *reply) {
  const char *text = detail;
  (void)user_data;
  if (status == AK_OK) OK(ak_sequence_read_string(reply, &text));
  RECORD(caller_log, "reply %d %s", status, text);
}

static void send_request(ak_connection connection, uint32_t code) {
  ak_sequence *data;
  OK(ak_sequence_create(&data));
  OK(ak_remote_send_message_request_async(connection, code, data, AK_TF_SYNC, record_reply, NULL));
  ak_free(data);
}

TEST(a_host_keeps_data_for_each_connection) {
  ak_client daemon = start_daemon();
  ak_proxy first = connect_as("ada"), second = connect_as("grace");
  OK(ak_proxy_send_data(first, "one", 3));
  OK(ak_agent_disconnect_agent_extension_ability(first));
  OK(ak_proxy_authorize(second, "hopper", 6));
  OK(ak_proxy_send_data(second, "two", 3));
  WAIT_UNTIL(contains_event(&caller_log, "two;"));
  OK(ak_client_close(daemon));
  CHECK_TEXT(host_log.text, "one from ada;disconnect ada;release ada;release grace;two from hopper;disconnect hopper;release hopper;"
                            "detached 16000050;exit;");
  WAIT_UNTIL(contains_event(&caller_log, "one;close 0 ;two;close 16000050 the daemon has exited"));
}

TEST(a_host_closes_a_connection_before_its_next_message) {
  install_example("daemon/app");
  ak_client daemon = open_poll_client();
  OK(ak_host_serve(daemon, &ABILITY));
  ak_want want = {.struct_size = sizeof want, .bundle_name = BUNDLE, .ability_name = "Agent"};
  ak_agent_callbacks callbacks = {.struct_size = sizeof callbacks, .on_data = on_answer, .on_close = on_close};
  _Atomic ak_proxy proxy = 0;
  OK(ak_agent_connect_agent_extension_ability_async(0, &want, "status", &callbacks, store_proxy, (void *)&proxy));
  WAIT_UNTIL(ak_client_dispatch(daemon, 0) == AK_OK && proxy);
  /* The daemon is not dispatching, so it finds both messages waiting. */
  OK(ak_proxy_authorize(proxy, "wrong", 5));
  OK(ak_proxy_send_data(proxy, "secret", 6));
  WAIT_UNTIL(ak_client_dispatch(daemon, 0) == AK_OK && contains_event(&caller_log, "close"));
  CHECK_TEXT(caller_log.text, "4194304 bytes;close 35600009 bad token;");
  CHECK_TEXT(host_log.text, "disconnect nobody;");
  CHECK_STATUS(ak_proxy_send_data(proxy, "late", 4), AK_ERR_SEND_FAILED);
  OK(ak_client_close(daemon));
}

TEST(a_host_refuses_a_connect) {
  ak_client daemon = start_daemon();
  ak_proxy proxy;
  CHECK_STATUS(connect_with_action("not today", &proxy), AK_ERR_CLOSED_BY_ABILITY);
  CHECK_TEXT(ak_last_error_detail(), "not today");
  proxy = connect_as("ada");
  CHECK_STATUS(ak_host_close_connection(proxy, "a caller's proxy"), 401);
  OK(ak_client_close(daemon));
}

TEST(a_service_defers_a_reply_and_knows_each_caller) {
  ak_client daemon = start_daemon(), app;
  run_shell("abilitykit install ../../examples/ctest/caller --system");
  OK(ak_client_open(&(ak_client_options){.struct_size = sizeof(ak_client_options), .act_as = "com.example.caller"}, &app));
  ak_connection own_connection = connect_service(0), app_connection = connect_service(app);
  send_request(own_connection, REQUEST_DEFER);
  send_request(own_connection, REQUEST_IDENTIFY);
  send_request(own_connection, REQUEST_FAIL);
  WAIT_UNTIL(contains_event(&caller_log, "on purpose"));
  send_request(app_connection, REQUEST_IDENTIFY);
  WAIT_UNTIL(contains_event(&caller_log, "com.example.caller"));

  ak_sequence *reply;
  OK(ak_sequence_create(&reply));
  OK(ak_sequence_write_string(reply, "deferred"));
  OK(ak_host_reply(deferred_proxy, deferred_id, reply));
  WAIT_UNTIL(contains_event(&caller_log, "deferred"));
  send_request(own_connection, REQUEST_CLOSE);
  WAIT_UNTIL(contains_event(&caller_log, "close"));
  CHECK_TEXT(caller_log.text, "reply 0 ;reply 16000050 on purpose;reply 0 com.example.caller;reply 0 deferred;reply 1900008 enough;"
                              "close 35600009 enough;");
  CHECK_STATUS(ak_host_reply(deferred_proxy, deferred_id, reply), AK_ERR_SEND_FAILED);
  ak_free(reply);
  OK(ak_client_close(app));
  OK(ak_client_close(daemon));
}

TEST(one_daemon_serves_an_ability_until_it_detaches) {
  ak_client daemon = start_daemon();
  ak_ability other = ABILITY;
  ak_proxy proxy;
  CHECK_STATUS(ak_host_serve(0, &other), 401);
  CHECK(strstr(ak_last_error_detail(), "serves Agent already"));
  other.ability_names = (const char *const[]){"Absent"}, other.ability_count = 1;
  CHECK_STATUS(ak_host_serve(0, &other), AK_ERR_ABILITY_NOT_FOUND);
  other.bundle_name = "com.example.absent";
  CHECK_STATUS(ak_host_serve(0, &other), AK_ERR_BUNDLE_NOT_FOUND);

  connect_as("ada");
  OK(ak_host_detach(daemon));
  CHECK_TEXT(host_log.text, "disconnect ada;release ada;exit;");
  WAIT_UNTIL(contains_event(&caller_log, "close 16000050 the daemon has stopped serving;"));
  CHECK_STATUS(ak_host_detach(daemon), 401);
  CHECK_STATUS(connect_with_action(NULL, &proxy), AK_ERR_INTERNAL);
  CHECK(strstr(ak_last_error_detail(), "no daemon serves Agent"));

  OK(ak_host_serve(daemon, &ABILITY));
  connect_as("grace");
  OK(ak_app_uninstall(0, BUNDLE, 0));
  WAIT_UNTIL(contains_event(&host_log, "detached 18500001;exit;"));
  OK(ak_client_close(daemon));
}
