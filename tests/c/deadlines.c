/* Every call that waits ends at its timeout or abort, even when its peer is stopped. */
#include <signal.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

#include "harness.h"

#define TIMEOUT_MS 20
/* Well below every default, so a call that ignores its options fails the test on any machine. */
#define MAX_DELAY_MS 15000

static const ak_want ECHO = {sizeof ECHO, .bundle_name = "com.example.echo", .ability_name = "EchoAgent"};
static const ak_want SERVICE = {sizeof SERVICE, .bundle_name = "com.example.service", .ability_name = "Service"};
static const ak_skill_call SKILL_CALL = {sizeof SKILL_CALL, .skill_name = "weather", .function_name = "getToday"};
static const ak_connect_options SERVICE_OPTIONS = {.struct_size = sizeof SERVICE_OPTIONS};
static const ak_ability ABILITY = {.struct_size = sizeof ABILITY};
static const ak_grant GRANT = {sizeof GRANT, "bundle", .value = "INTERNET"};
static const char *const ARGV[] = {"true", NULL};

static atomic_int message_count;
static void count_message(void *user_data, ak_proxy proxy, const char *data, size_t len) {
  (void)user_data, (void)proxy, (void)data, (void)len;
  message_count++;
}
static void fail_on_event(void *user_data, uint32_t event, const char *data, size_t len) {
  (void)user_data, (void)event, (void)data, (void)len;
  CHECK(!"a callback of a failed call runs");
}
static const ak_agent_callbacks AGENT_CALLBACKS = {sizeof AGENT_CALLBACKS, .on_data = count_message};
static const ak_session_callbacks SESSION_CALLBACKS = {sizeof SESSION_CALLBACKS, .on_event = fail_on_event};
static void fail_on_change(void *user_data, uint32_t event, const char *bundle_name) { fail_on_event(user_data, event, bundle_name, 0); }
static const ak_watch_callbacks WATCH_CALLBACKS = {sizeof WATCH_CALLBACKS, .on_event = fail_on_change};

static ak_client daemon_client;
static ak_proxy proxy, congested_proxy;
static ak_connection service, idle_service;
static ak_sequence *sequence;
static const char *card_json;

/* WITH_RESULT and NO_RESULT take a function and its arguments before `out`. Each row covers both forms. */
#define WAITING_CALLS                                                                              \
  WITH_RESULT(ak_agent_send_agent_message, 0, &ECHO, "echo", "text", NULL)                         \
  WITH_RESULT(ak_agent_connect_agent_extension_ability, 0, &ECHO, "echo", &AGENT_CALLBACKS)        \
  NO_RESULT(ak_agent_disconnect_agent_extension_ability, proxy)                                    \
  NO_RESULT(ak_agent_notify_low_code_agent_complete, 0, "id")                                      \
  NO_RESULT(ak_proxy_drain, congested_proxy, AK_TIMEOUT_NEVER)                                     \
  WITH_RESULT(ak_agent_get_all_agent_cards, 0)                                                     \
  WITH_RESULT(ak_agent_get_agent_cards_by_bundle_name, 0, "bundle")                                \
  WITH_RESULT(ak_agent_get_agent_card_by_agent_id, 0, "bundle", "id")                              \
  NO_RESULT(ak_agent_register_agent_card, 0, card_json)                                            \
  NO_RESULT(ak_agent_update_agent_card, 0, card_json)                                              \
  NO_RESULT(ak_agent_delete_agent_card, 0, "bundle", "id")                                         \
  WITH_RESULT(ak_agent_connect_service_extension_ability, 0, &SERVICE, &SERVICE_OPTIONS)           \
  NO_RESULT(ak_agent_disconnect_service_extension_ability, 0, idle_service)                        \
  WITH_RESULT(ak_remote_send_message_request, service, 1, sequence, AK_TF_SYNC)                    \
  NO_RESULT(ak_host_serve, 0, &ABILITY)                                                            \
  NO_RESULT(ak_host_detach, daemon_client)                                                         \
  WITH_RESULT(ak_app_install, 0, "/nonexistent", NULL)                                             \
  NO_RESULT(ak_app_uninstall, 0, "bundle", 0)                                                      \
  WITH_RESULT(ak_app_get_all_apps, 0)                                                              \
  NO_RESULT(ak_app_grant, 0, &GRANT)                                                               \
  NO_RESULT(ak_app_revoke, 0, &GRANT)                                                              \
  WITH_RESULT(ak_app_watch, 0, AK_WATCH_APPS, &WATCH_CALLBACKS)                                    \
  WITH_RESULT(ak_cli_exec_cmd, 0, "true", NULL)                                                    \
  WITH_RESULT(ak_cli_exec_argv, 0, ARGV, NULL)                                                     \
  WITH_RESULT(ak_cli_exec_tool, 0, "ohos-tool", NULL, NULL, "challenge", NULL)                     \
  NO_RESULT(ak_cli_resolve_approval, 0, "id", "target", false)                                     \
  WITH_RESULT(ak_cli_list_change_sets, 0, NULL)                                                    \
  WITH_RESULT(ak_cli_get_changes, 0, "id")                                                         \
  WITH_RESULT(ak_cli_get_change_diff, 0, "id")                                                     \
  WITH_RESULT(ak_cli_undo_changes, 0, "id")                                                        \
  WITH_RESULT(ak_cli_subscribe_session, 0, "id", &SESSION_CALLBACKS)                               \
  WITH_RESULT(ak_cli_query_session, 0, "id")                                                       \
  WITH_RESULT(ak_cli_wait_session, 0, "id", AK_TIMEOUT_NEVER)                                      \
  NO_RESULT(ak_cli_send_message, 0, "id", "text", 4)                                               \
  NO_RESULT(ak_cli_write_stdin, 0, "id", (const uint8_t *)"\xff", 1)                               \
  NO_RESULT(ak_cli_close_stdin, 0, "id")                                                           \
  NO_RESULT(ak_cli_signal_session, 0, "id", SIGCONT)                                               \
  NO_RESULT(ak_cli_resize_session, 0, "id", 80, 24)                                                \
  NO_RESULT(ak_cli_clear_session, 0, "id")                                                         \
  WITH_RESULT(ak_cli_list_sessions, 0)                                                             \
  WITH_RESULT(ak_cli_query_tool_summaries, 0)                                                      \
  WITH_RESULT(ak_cli_query_tools, 0)                                                               \
  WITH_RESULT(ak_cli_get_tool_info_by_name, 0, "ohos-tool")                                        \
  WITH_RESULT(ak_skill_execute, 0, &SKILL_CALL)                                                    \
  WITH_RESULT(ak_skill_match, 0, "text", 0)                                                        \
  WITH_RESULT(ak_skill_describe, 0, "weather", NULL)                                               \
  WITH_RESULT(ak_skill_open_uri, 0, "file:///absent")                                              \
  WITH_RESULT(ak_skill_get_skill_info_for_self, 0, "entry", "weather", 0)                          \
  WITH_RESULT(ak_skill_get_skill_infos_for_self, 0, 0)                                             \
  WITH_RESULT(ak_skill_get_skill_info, 0, "bundle", "entry", "weather", 0, AK_CURRENT_USER)        \
  WITH_RESULT(ak_skill_get_skill_infos, 0, "bundle", 0, AK_CURRENT_USER)                           \
  WITH_RESULT(ak_skill_get_all_skill_infos, 0, 0, AK_CURRENT_USER)

/* These wait for no peer's reply: the first runs for the life of a host, and the second waits for its own callback. */
static const char *const EXEMPT_CALLS[] = {"ak_host_run", "ak_cli_unsubscribe_session"};

/* Every kind of `done` starts with these parameters. */
static void store_status(void *destination, ak_status status) { *(atomic_int *)destination = status; }
#define STORE_STATUS ((void *)store_status)
#define PENDING (-1)

static atomic_int async_status;
static uint64_t unused_result;

#define DEFINE_CALL(name, blocking_call, ...) \
  static ak_status call_##name(bool is_async) { \
    return is_async ? name##_async(__VA_ARGS__, STORE_STATUS, &async_status) : blocking_call; \
  }
#define WITH_RESULT(name, ...) DEFINE_CALL(name, name(__VA_ARGS__, (void *)&unused_result), __VA_ARGS__)
#define NO_RESULT(name, ...) DEFINE_CALL(name, name(__VA_ARGS__), __VA_ARGS__)
WAITING_CALLS
#undef WITH_RESULT
#undef NO_RESULT

#define WITH_RESULT(name, ...) {#name, call_##name},
#define NO_RESULT WITH_RESULT
static const struct {
  const char *name;
  ak_status (*start)(bool is_async);
} CALLS[] = {WAITING_CALLS};
#define COUNT(array) (sizeof(array) / sizeof *(array))

static long get_monotonic_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void set_next_call_options(int64_t timeout_ms, ak_abort abort) {
  OK(ak_set_next_call_options(&(ak_call_options){sizeof(ak_call_options), timeout_ms, abort}));
}

/* Stops the processes that a shell word lists, until pclose() or the exit of this process. */
static FILE *stop_processes(const char *pids) {
  char command[512];
  snprintf(command, sizeof command, "pids=%s; kill -STOP $pids; touch ~/stopped; cat; kill -CONT $pids", pids);
  FILE *resumer = popen(command, "we");
  WAIT_UNTIL(run_shell("if rm ~/stopped 2>/dev/null; then echo 1; fi"));
  return resumer;
}
/* This process is listed too, as a daemon. */
#define BROKER_AND_HOSTS "$(abilitykit ps --json | grep -Eo '\"(brokerPid|pid)\": *[0-9]+' | grep -vw $PPID | tr -c 0-9 ' ')"
#define BROKER "$(abilitykit ps --json | grep -o 'brokerPid\": *[0-9]*' | tr -c 0-9 ' ')"

static long count_connections(void) {
  return run_shell("abilitykit ps --json | grep -o 'connections\": *[0-9]*' | awk -F: '{ sum += $2 } END { print sum }'");
}

static void connect_to_peers(void) {
  ak_sequence *reply;
  install_example("echo");
  install_adder_service();
  ak_agent_callbacks callbacks = {sizeof callbacks, &proxy, .on_data = count_message};
  OK(ak_agent_connect_agent_extension_ability(0, &ECHO, "echo", &callbacks, &proxy));
  callbacks.user_data = &congested_proxy;
  OK(ak_agent_connect_agent_extension_ability(0, &ECHO, "echo", &callbacks, &congested_proxy));
  OK(ak_agent_connect_service_extension_ability(0, &SERVICE, &SERVICE_OPTIONS, &service));
  OK(ak_agent_connect_service_extension_ability(0, &SERVICE, &SERVICE_OPTIONS, &idle_service));
  OK(ak_sequence_create(&sequence));
  OK(ak_sequence_write_int(sequence, 1));
  OK(ak_sequence_write_int(sequence, 2));
  OK(ak_remote_send_message_request(service, 1, sequence, AK_TF_SYNC, &reply));
  ak_free(reply);
}

static void check_call(size_t index, bool is_async, ak_status expected) {
  ak_abort abort;
  OK(ak_abort_open(0, &abort));
  set_next_call_options(expected == AK_ERR_TIMED_OUT ? TIMEOUT_MS : AK_TIMEOUT_NEVER, abort);
  async_status = PENDING;
  long start_ms = get_monotonic_ms();
  ak_status status = CALLS[index].start(is_async);
  if (is_async && status == AK_OK) {
    if (expected == AK_ERR_ABORTED) OK(ak_abort_fire(abort));
    WAIT_UNTIL((status = async_status) != PENDING);
  }
  long elapsed_ms = get_monotonic_ms() - start_ms;
  if (status != expected || elapsed_ms > MAX_DELAY_MS || (expected == AK_ERR_TIMED_OUT && elapsed_ms < TIMEOUT_MS))
    fail_test(__FILE__, __LINE__, "%s%s gave %s after %ld ms: %s", CALLS[index].name, is_async ? "_async" : "",
              ak_error_name(status), elapsed_ms, ak_last_error_detail());
  OK(ak_abort_close(abort));
}

TEST(every_waiting_call_ends_at_its_deadline_while_its_peer_is_stopped) {
  static char message[4 << 20];
  ak_card *card;
  connect_to_peers();
  OK(ak_agent_get_agent_card_by_agent_id(0, ECHO.bundle_name, "echo", &card));
  card_json = ak_card_json(card);
  install_example("daemon/app");
  OK(ak_client_open(NULL, &daemon_client));
  OK(ak_host_serve(daemon_client, &(ak_ability){sizeof(ak_ability), .bundle_name = "com.example.daemon"}));
  setenv("ABILITYKIT_HOST", "token", 1);

  FILE *resumer = stop_processes(BROKER_AND_HOSTS);
  OK(ak_proxy_send_data(congested_proxy, message, sizeof message));
  for (size_t index = 0; index < COUNT(CALLS); index++) {
    check_call(index, false, AK_ERR_TIMED_OUT);
    check_call(index, true, AK_ERR_TIMED_OUT);
    check_call(index, true, AK_ERR_ABORTED);
  }
  CHECK(pclose(resumer) == 0);

  /* The late replies leave the client working, with no session and only the two connections that it kept. */
  ak_session_list *sessions;
  OK(ak_cli_list_sessions(0, &sessions));
  CHECK(sessions->count == 0);
  WAIT_UNTIL(count_connections() == 2 && message_count == 1);
  ak_free(sessions), ak_free(card), ak_free(sequence);
  OK(ak_client_close(daemon_client));
}

static bool is_covered(const char *name) {
  for (size_t index = 0; index < COUNT(CALLS); index++)
    if (strcmp(CALLS[index].name, name) == 0) return true;
  for (size_t index = 0; index < COUNT(EXEMPT_CALLS); index++)
    if (strcmp(EXEMPT_CALLS[index], name) == 0) return true;
  return false;
}

/* A call waits if it has an asynchronous form, or if its comment says so after "Threads:". */
NATIVE_TEST(the_table_has_every_waiting_call_of_the_header) {
  FILE *names = popen("awk '/^\\/\\*\\*/ { comment = \"\" } /^ \\* / { comment = comment substr($0, 3) }"
                      " /^[a-z].*\\(/ && !/^typedef/ { sub(/\\(.*/, \"\"); sub(/.*[ *]/, \"\");"
                      "   if (sub(/_async$/, \"\") || comment ~ /Threads:[^.]*; (blocks|waits)/) print }'"
                      " ../../include/abilitykit.h | sort -u", "r");
  char name[128];
  size_t name_count = 0;
  for (; fscanf(names, "%127s", name) == 1; name_count++)
    if (!is_covered(name)) fail_test(__FILE__, __LINE__, "WAITING_CALLS has no row for %s", name);
  CHECK(pclose(names) == 0 && name_count == COUNT(CALLS) + COUNT(EXEMPT_CALLS));
}

TEST(a_client_has_a_default_timeout_even_during_its_handshake) {
  ak_client connected, unconnected;
  ak_card_list *cards;
  ak_client_options options = {.struct_size = sizeof options, .poll = true, .call_timeout_ms = TIMEOUT_MS};
  OK(ak_client_open(&options, &connected));
  OK(ak_client_open(&options, &unconnected));
  set_next_call_options(AK_TIMEOUT_NEVER, 0);
  OK(ak_agent_get_all_agent_cards(connected, &cards));
  ak_free(cards);

  FILE *resumer = stop_processes(BROKER);
  long start_ms = get_monotonic_ms();
  for (int index = 0; index < 2; index++) {
    ak_client client = index == 0 ? connected : unconnected;
    CHECK_STATUS(ak_agent_get_all_agent_cards(client, &cards), AK_ERR_TIMED_OUT);
    CHECK_TEXT(ak_last_error_detail(), "it did not complete within 20 ms; the broker had not answered");
    OK(ak_client_dispatch(client, TIMEOUT_MS));
    OK(ak_client_close(client));
  }
  CHECK(get_monotonic_ms() - start_ms < MAX_DELAY_MS);
  CHECK(pclose(resumer) == 0);
}

NATIVE_TEST(a_commands_timeout_and_abort_hold_while_its_supervisor_is_stopped) {
  char line[64], command[80], supervisors[128];
  snprintf(line, sizeof line, "sleep 999.%d", getpid());
  snprintf(command, sizeof command, "exec %s", line);
  snprintf(supervisors, sizeof supervisors, "$(ps -o ppid= -p \"$(pgrep -d, -fx '%s')\")", line);
  atomic_int aborted = PENDING, timed_out = PENDING, waited = PENDING;
  ak_abort abort;
  ak_session_info *info;
  OK(ak_abort_open(0, &abort));
  OK(ak_cli_exec_cmd_async(0, command, &(ak_exec_options){sizeof(ak_exec_options), .abort = abort}, STORE_STATUS, &aborted));
  WAIT_UNTIL(count_processes(line) == 1);
  info = run_in_background(0, command);
  WAIT_UNTIL(count_processes(line) == 2);

  FILE *supervisor_resumer = stop_processes(supervisors);
  OK(ak_abort_fire(abort));
  set_next_call_options(TIMEOUT_MS, 0);
  CHECK_STATUS(ak_cli_clear_session(0, info->session_id), AK_ERR_TIMED_OUT);
  FILE *broker_resumer = stop_processes(BROKER);
  OK(ak_cli_exec_cmd_async(0, command, &(ak_exec_options){sizeof(ak_exec_options), .timeout = 1}, STORE_STATUS, &timed_out));
  OK(ak_cli_wait_session_async(0, info->session_id, 0, STORE_STATUS, &waited));
  WAIT_UNTIL(aborted == AK_ERR_ABORTED && timed_out == AK_ERR_TIMED_OUT && waited == AK_ERR_TIMED_OUT);
  pclose(broker_resumer), pclose(supervisor_resumer);
  WAIT_UNTIL(count_processes(line) == 0);
  ak_free(info);
}

TEST(a_command_does_not_outlive_its_call) {
  ak_session_info *info;
  set_next_call_options(200, 0);
  CHECK_STATUS(ak_cli_exec_cmd(0, "sleep 999", NULL, &info), AK_ERR_TIMED_OUT);
  WAIT_UNTIL(run_shell("abilitykit ps --json | grep -c 'sleep 999' || true") == 0);
}

static void store_proxy(void *destination, ak_status status, const char *detail, uint64_t handle) {
  if (status != AK_OK) fail_test(__FILE__, __LINE__, "%s", detail);
  *(_Atomic uint64_t *)destination = handle;
}

TEST(a_connect_can_be_repeated_after_its_timeout) {
  _Atomic uint64_t second_proxy = 0;
  ak_card_list *cards;
  install_example("echo");
  OK(ak_agent_get_all_agent_cards(0, &cards));
  FILE *resumer = stop_processes(BROKER);
  set_next_call_options(TIMEOUT_MS, 0);
  CHECK_STATUS(ak_agent_connect_agent_extension_ability(0, &ECHO, "echo", &AGENT_CALLBACKS, &proxy), AK_ERR_TIMED_OUT);
  OK(ak_agent_connect_agent_extension_ability_async(0, &ECHO, "echo", &AGENT_CALLBACKS, store_proxy, &second_proxy));
  CHECK(pclose(resumer) == 0);
  WAIT_UNTIL(second_proxy != 0);
  OK(ak_proxy_send_data(second_proxy, "a", 1));
  WAIT_UNTIL(message_count == 1 && count_connections() == 1);
  ak_free(cards);
}

TEST(call_options_apply_to_one_call) {
  ak_abort abort;
  ak_card_list *cards;
  ak_skill_result *result;
  OK(ak_abort_open(0, &abort));
  OK(ak_abort_fire(abort));
  set_next_call_options(0, abort);
  CHECK_STATUS(ak_agent_get_all_agent_cards(0, &cards), AK_ERR_ABORTED);
  set_next_call_options(0, abort);
  CHECK_STATUS(ak_agent_get_all_agent_cards(0, NULL), AK_ERR_INVALID_PARAMETER);
  OK(ak_agent_get_all_agent_cards(0, &cards));
  ak_free(cards);
  ak_skill_call call = SKILL_CALL;
  call.abort = abort;
  CHECK_STATUS(ak_skill_execute(0, &call, &result), AK_ERR_ABORTED);
}

TEST(every_timeout_takes_never_and_no_other_negative_number) {
  ak_client client = open_poll_client();
  ak_session_info *info;
  ak_skill_result *result;
  ak_skill_call call = SKILL_CALL;
  call.timeout = AK_TIMEOUT_NEVER;
  CHECK_STATUS(ak_skill_execute(0, &call, &result), AK_ERR_SKILL_NOT_FOUND);
  call.timeout = -2;
  CHECK_STATUS(ak_skill_execute(0, &call, &result), AK_ERR_INVALID_PARAMETER);
  CHECK_STATUS(ak_cli_exec_cmd(0, "true", &(ak_exec_options){sizeof(ak_exec_options), .timeout = -2}, &info), AK_ERR_INVALID_PARAMETER);
  CHECK_STATUS(ak_cli_wait_session(0, "id", -2, &info), AK_ERR_INVALID_PARAMETER);
  CHECK_STATUS(ak_set_next_call_options(&(ak_call_options){sizeof(ak_call_options), .timeout_ms = -2}), AK_ERR_INVALID_PARAMETER);
  CHECK_STATUS(ak_client_dispatch(client, -2), AK_ERR_INVALID_PARAMETER);
  CHECK_TEXT(ak_last_error_detail(), "timeout_ms is -2; the only negative timeout is AK_TIMEOUT_NEVER");
  set_next_call_options(INT64_MAX, 0);
  ak_free(run_command("true"));
  OK(ak_client_close(client));
}
