/* cliManager from C. */
#include <signal.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness.h"

typedef struct {
  char text[4][256];
  atomic_int released;
} Events;

static void record_event(void *user_data, uint32_t event, const char *data, size_t len) {
  Events *events = user_data;
  CHECK(strlen(data) == len && events->text[AK_EVENT_EXIT][0] == '\0');
  strcat(events->text[event], data);
}

static void release(void *user_data) { ((Events *)user_data)->released++; }

static ak_session_callbacks create_recording_callbacks(Events *events) {
  return (ak_session_callbacks){sizeof(ak_session_callbacks), events, record_event, .release = release};
}

TEST(a_result_has_both_streams_and_the_exit_code) {
  ak_env_var env[] = {{"GREETING", "hello"}};
  ak_exec_options options = {.struct_size = sizeof options, .work_dir = "/usr", .env = env, .env_count = 1};
  ak_session_info *info;
  OK(ak_cli_exec_cmd(0, "echo $GREETING $PWD; printf 'a\\0b' >&2; exit 3", &options, &info));
  CHECK_TEXT(info->output_text, "hello /usr\n");
  CHECK(info->error_len == 3 && memcmp(info->error_text, "a\0b", 3) == 0);
  CHECK(info->status == AK_SESSION_STATUS_FAILED && info->exit_code == 3 && info->signal_number == 0 && !info->time_out);
  CHECK(info->sandbox >= AK_SANDBOX_BASIC && strncmp(info->session_id, "shell_", 6) == 0);
  ak_free(info);
}

TEST(events_and_release_come_before_the_result) {
  Events events = {0};
  ak_session_callbacks callbacks = create_recording_callbacks(&events);
  ak_exec_options options = {.struct_size = sizeof options, .callbacks = &callbacks, .timeout = 1};
  ak_session_info *info;
  OK(ak_cli_exec_cmd(0, "echo out; echo err >&2; exec sleep 99", &options, &info));
  CHECK_TEXT(events.text[AK_EVENT_STDOUT], "out\n");
  CHECK_TEXT(events.text[AK_EVENT_STDERR], "err\n");
  CHECK_TEXT(events.text[AK_EVENT_ERROR], "session timed out");
  CHECK_TEXT(events.text[AK_EVENT_EXIT], "143");
  CHECK(info->time_out && events.released == 1);
  ak_free(info);
}

TEST(a_live_session_can_be_driven) {
  Events events = {0};
  ak_session_callbacks callbacks = create_recording_callbacks(&events);
  ak_session_info *started = run_in_background(0, "tr a-z A-Z"), *ended;
  const char *id = started->session_id;
  ak_subscription subscription;
  ak_session_list *list;
  CHECK(started->status == AK_SESSION_STATUS_RUNNING);
  OK(ak_cli_subscribe_session(0, id, &callbacks, &subscription));
  OK(ak_cli_send_message(0, id, "one two", 3));
  OK(ak_cli_list_sessions(0, &list));
  CHECK(list->count == 1 && strcmp(list->items[0].session_id, id) == 0);
  OK(ak_cli_close_stdin(0, id));
  OK(ak_cli_wait_session(0, id, -1, &ended));
  CHECK_TEXT(ended->output_text, "ONE");
  WAIT_UNTIL(events.released);
  CHECK_TEXT(events.text[AK_EVENT_STDOUT], "ONE");
  CHECK_STATUS(ak_cli_send_message(0, id, "late", 4), AK_ERR_WRITE_FAILED);
  OK(ak_cli_clear_session(0, id));
  CHECK_STATUS(ak_cli_clear_session(0, id), AK_ERR_SESSION_NOT_FOUND);
  ak_free(list), ak_free(ended), ak_free(started);
}

TEST(a_terminal_can_be_resized_and_signalled) {
  ak_exec_options options = {.struct_size = sizeof options, .pty = true, .pty_cols = 100, .background = true};
  ak_session_info *started, *info = NULL;
  OK(ak_cli_exec_cmd(0, "read line; stty size; exec sleep 99", &options, &started));
  OK(ak_cli_resize_session(0, started->session_id, 132, 50));
  OK(ak_cli_send_message(0, started->session_id, "\n", 1));
  WAIT_UNTIL((ak_free(info), ak_cli_query_session(0, started->session_id, &info), strstr(info->output_text, "50 132")));
  ak_free(info);
  OK(ak_cli_signal_session(0, started->session_id, SIGUSR1));
  OK(ak_cli_wait_session(0, started->session_id, -1, &info));
  CHECK(info->status == AK_SESSION_STATUS_FAILED && (info->signal_number == SIGUSR1 || info->exit_code == 128 + SIGUSR1));
  ak_free(info), ak_free(started);
}

TEST(an_abort_signal_ends_its_commands) {
  ak_exec_options options = {.struct_size = sizeof options, .background = true};
  ak_session_info *started, *ended;
  OK(ak_abort_open(0, &options.abort));
  OK(ak_cli_exec_cmd(0, "exec sleep 99", &options, &started));
  OK(ak_abort_fire(options.abort));
  OK(ak_cli_wait_session(0, started->session_id, -1, &ended));
  CHECK(ended->signal_number == SIGTERM && ended->exit_code == -1);
  CHECK_STATUS(ak_cli_exec_cmd(0, "true", &options, &ended), 401);
  OK(ak_abort_close(options.abort));
  ak_free(ended), ak_free(started);
}

TEST(values_out_of_range_are_401) {
  ak_session_info *info = run_in_background(0, "cat >/dev/null"), *none;
  static char message[3 * 10241];
  CHECK_STATUS(ak_cli_exec_cmd(0, "true", &(ak_exec_options){sizeof(ak_exec_options), .timeout = 1801}, &none), 401);
  CHECK_STATUS(ak_cli_exec_cmd(0, "true", &(ak_exec_options){sizeof(ak_exec_options), .timeout = 1, .yield_ms = 1001}, &none), 401);
  for (size_t offset = 0; offset < sizeof message; offset += 3) memcpy(message + offset, "中", 3);
  OK(ak_cli_send_message(0, info->session_id, message, sizeof message - 3));
  CHECK_STATUS(ak_cli_send_message(0, info->session_id, message, sizeof message), 401);
  CHECK_STATUS(ak_cli_query_session(0, "shell_1_1", &none), AK_ERR_SESSION_NOT_FOUND);
  ak_free(info);
}

TEST(a_session_belongs_to_the_whole_process) {
  ak_client other;
  ak_session_info *started = run_in_background(0, "cat"), *ended;
  OK(ak_client_open(NULL, &other));
  OK(ak_cli_send_message(other, started->session_id, "x", 1));
  OK(ak_cli_close_stdin(other, started->session_id));
  OK(ak_cli_wait_session(other, started->session_id, -1, &ended));
  CHECK_TEXT(ended->output_text, "x");
  OK(ak_client_close(other));
  ak_free(ended), ak_free(started);
}

TEST(a_command_has_the_callers_umask) {
  ak_free(run_command("true"));
  umask(027);
  ak_session_info *info = run_command("umask");
  CHECK_TEXT(info->output_text, "0027\n");
  ak_free(info);
}

TEST(tools_are_listed_and_run) {
  ak_tool_list *tools;
  ak_tool *tool;
  ak_session_info *info;
  run_shell("mkdir -p $ABILITYKIT_HOME/tools && echo '%s' >$ABILITYKIT_HOME/tools/say.json",
        "{\"name\":\"ohos-say\",\"version\":\"1\",\"description\":\"Says\",\"executablePath\":\"/bin/echo\","
        "\"requirePermissions\":[],\"inputSchema\":{\"properties\":{\"text\":{\"type\":\"string\"}}},\"outputSchema\":{}}");
  OK(ak_cli_query_tool_summaries(0, &tools));
  CHECK(tools->count == 2 && strcmp(tools->items[1].name, "ohos-say") == 0);
  OK(ak_cli_get_tool_info_by_name(0, "ohos-say", &tool));
  CHECK(strstr(tool->json, "\"executablePath\":\"/bin/echo\""));
  OK(ak_cli_exec_tool(0, "ohos-say", NULL, "{\"text\":\"$(id)\"}", "ticket", NULL, &info));
  CHECK_TEXT(info->output_text, "--text $(id)\n");
  CHECK_STATUS(ak_cli_exec_tool(0, "ohos-say", NULL, "{\"text\":1}", "ticket", NULL, &info), 401);
  CHECK_STATUS(ak_cli_exec_tool(0, "ohos-none", NULL, NULL, "ticket", NULL, &info), AK_ERR_TOOL_NOT_FOUND);
  ak_free(info), ak_free(tool), ak_free(tools);
}
