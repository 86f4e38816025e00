/* The `_async` forms of cliManager and skillManager. tools/driver.c runs those of agentManager. */
#include <semaphore.h>

#include "harness.h"

static sem_t finished;
static ak_status outcome;
/* A distinguishing field of the last result, copied because the result is valid only in its callback. */
static char seen[256];

static void done(void *user_data, ak_status status, const char *detail) {
  (void)user_data, (void)detail;
  outcome = status;
  sem_post(&finished);
}

#define ON(name, type, ...)                                                                \
  static void name(void *user_data, ak_status status, const char *detail, type result) { \
    if (status == AK_OK) snprintf(seen, sizeof seen, __VA_ARGS__);                         \
    done(user_data, status, detail);                                                       \
  }
ON(on_start, const ak_session_info *, "%s", result->session_id)
ON(on_end, const ak_session_info *, "%s", result->output_text)
ON(on_sessions, const ak_session_list *, "%zu", result->count)
ON(on_handle, uint64_t, "%d", result != 0)
ON(on_tools, const ak_tool_list *, "%s", result->items[0].name)
ON(on_tool, const ak_tool *, "%s", result->name)
ON(on_result, const ak_skill_result *, "%s", result->err_code)
ON(on_matches, const ak_skill_match_list *, "%s", result->items[0].function_name)
ON(on_doc, const ak_skill_doc *, "%zu", result->function_count)
ON(on_info, const ak_skill_info *, "%s", result->skill_name)
ON(on_infos, const ak_skill_info_list *, "%s", result->items[0].skill_name)
ON(on_fd, int32_t, "%d", result)

static ak_status await_completion(ak_status started) {
  while (started == AK_OK && sem_wait(&finished) != 0) continue;
  return started == AK_OK ? outcome : started;
}

#define GIVES(call, expected) \
  do {                        \
    seen[0] = 0;              \
    OK(await_completion(call));          \
    CHECK_TEXT(seen, expected); \
  } while (0)

static void ignore_event(void *user_data, uint32_t event, const char *data, size_t len) {
  (void)user_data, (void)event, (void)data, (void)len;
}

TEST(a_session_is_driven_by_async_forms) {
  char id[sizeof seen];
  sem_init(&finished, 0, 0);
  OK(await_completion(ak_cli_exec_cmd_async(0, "cat", &(ak_exec_options){sizeof(ak_exec_options), .background = true}, on_start, NULL)));
  strcpy(id, seen);
  GIVES(ak_cli_list_sessions_async(0, on_sessions, NULL), "1");
  GIVES(ak_cli_subscribe_session_async(0, id, &(ak_session_callbacks){sizeof(ak_session_callbacks), .on_event = ignore_event}, on_handle, NULL), "1");
  OK(await_completion(ak_cli_signal_session_async(0, id, 18, done, NULL)));
  CHECK_STATUS(await_completion(ak_cli_resize_session_async(0, id, 80, 24, done, NULL)), 401);
  OK(await_completion(ak_cli_send_message_async(0, id, "hello", 5, done, NULL)));
  OK(await_completion(ak_cli_close_stdin_async(0, id, done, NULL)));
  GIVES(ak_cli_wait_session_async(0, id, -1, on_end, NULL), "hello");
  OK(await_completion(ak_cli_clear_session_async(0, id, done, NULL)));
  GIVES(ak_cli_list_sessions_async(0, on_sessions, NULL), "0");
}

TEST(tools_and_skills_answer_async_forms) {
  const char *const TOOL = "ohos-arkTSScript", *const APP = "com.example.weather";
  ak_skill_call call = {sizeof call, .skill_name = "weather", .function_name = "getToday", .args_json = "[\"Atlantis\"]"};
  ak_tool_list *tools;
  ak_skill_info *info;
  ak_client app;
  sem_init(&finished, 0, 0);
  install_example("weather");
  GIVES(ak_cli_query_tool_summaries_async(0, on_tools, NULL), TOOL);
  GIVES(ak_cli_query_tools_async(0, on_tools, NULL), TOOL);
  GIVES(ak_cli_get_tool_info_by_name_async(0, TOOL, on_tool, NULL), TOOL);
  OK(await_completion(ak_cli_exec_tool_async(0, TOOL, NULL, "{\"skillName\":\"weather\",\"functionName\":\"getToday\"}", "ticket", NULL, on_end, NULL)));
  CHECK(strstr(seen, "\"type\":\"result\""));
  GIVES(ak_skill_execute_async(0, &call, on_result, NULL), "ERR_NOT_FOUND");
  GIVES(ak_skill_match_async(0, "forecast for the coming days", 0, on_matches, NULL), "getForecast");
  GIVES(ak_skill_describe_async(0, "weather", NULL, on_doc, NULL), "2");
  GIVES(ak_skill_get_skill_info_async(0, APP, "entry", "weather", 0, AK_CURRENT_USER, on_info, NULL), "weather");
  GIVES(ak_skill_get_skill_infos_async(0, APP, 0, AK_CURRENT_USER, on_infos, NULL), "weather");
  GIVES(ak_skill_get_all_skill_infos_async(0, 0, AK_CURRENT_USER, on_infos, NULL), "weather");
  CHECK_STATUS(await_completion(ak_skill_open_uri_async(0, "file:///etc/passwd", on_fd, NULL)), 201);

  OK(ak_client_open(&(ak_client_options){sizeof(ak_client_options), .act_as = APP}, &app));
  GIVES(ak_skill_get_skill_info_for_self_async(app, "entry", "weather", 0, on_info, NULL), "weather");
  GIVES(ak_skill_get_skill_infos_for_self_async(app, 0, on_infos, NULL), "weather");
  OK(ak_skill_get_skill_info_for_self(app, "entry", "weather", 0, &info));
  OK(ak_cli_query_tools(0, &tools));
  CHECK(strcmp(info->skill_name, "weather") == 0 && strcmp(tools->items[0].name, TOOL) == 0);
  OK(ak_client_close(app));
  ak_free(info), ak_free(tools);
}
