/* Code compiled against the header of 0.1.0 must run on this library. The include guard excludes the current header. */
#include "released/abilitykit.h"

#include <dlfcn.h>

#include "harness.h"

/* An old program leaves a struct's padding uninitialized, so a new field must not occupy it. */
#define ALLOCATE_STRUCT(type, last_field) \
  ((type *)allocate_struct(sizeof(type), offsetof(type, last_field) + sizeof(((type *)0)->last_field)))

/* On the heap, so that Valgrind reports a read past the released size. */
static void *allocate_struct(size_t size, size_t padding_offset) {
  char *memory = calloc(1, size);
  memcpy(memory, &size, sizeof size);
  memset(memory + padding_offset, 0xff, size - padding_offset);
  return memory;
}

static void append_event(void *buffer, uint32_t event, const char *data, size_t len) {
  if (event == AK_EVENT_STDOUT || event == AK_EVENT_EXIT) strncat(buffer, data, len);
}

static void append_message(void *buffer, ak_proxy proxy, const char *data, size_t len) {
  (void)proxy;
  strncat(buffer, data, len);
}

TEST(released_functions_are_exported) {
  FILE *names = popen("grep -v '^ *\\*' ../../tests/c/released/abilitykit.h | grep -o 'ak_[a-z_]*(' | tr -d '('", "r");
  char name[128];
  int function_count = 0;
  for (; fscanf(names, "%127s", name) == 1; function_count++) {
    if (!dlsym(RTLD_DEFAULT, name)) fail_test(__FILE__, __LINE__, "%s is not exported", name);
  }
  CHECK(pclose(names) == 0 && function_count > 100);
}

TEST(released_programs_run_commands) {
  ak_client_options *client_options = ALLOCATE_STRUCT(ak_client_options, poll);
  ak_client client;
  OK(ak_client_open(client_options, &client));
  free(client_options);

  char events[64] = "";
  ak_session_callbacks callbacks = {.struct_size = sizeof callbacks, .user_data = events, .on_event = append_event};
  ak_env_var env[] = {{"FIRST", "a"}, {"SECOND", "b"}};
  ak_exec_options *options = ALLOCATE_STRUCT(ak_exec_options, background);
  options->work_dir = "/usr";
  options->env = env;
  options->env_count = 2;
  options->callbacks = &callbacks;
  options->shell = "bash";
  ak_session_info *info;
  OK(ak_cli_exec_cmd(client, "printf $FIRST$SECOND$PWD; printf $0 >&2; exit 3", options, &info));
  CHECK_TEXT(events, "ab/usr3");
  CHECK_TEXT(info->output_text, "ab/usr");
  CHECK(strstr(info->error_text, "bash") && info->error_len == strlen(info->error_text));
  CHECK(info->status == AK_SESSION_STATUS_FAILED && info->exit_code == 3 && !info->limit_exceeded && !info->time_out);
  ak_free(info);

  options->callbacks = NULL;
  options->timeout = 1;
  OK(ak_cli_exec_cmd(client, "sleep 99", options, &info));
  ak_free(info);
  options->timeout = 1801;
  CHECK_STATUS(ak_cli_exec_cmd(client, "true", options, &info), AK_ERR_INVALID_PARAMETER);
  free(options);

  /* An inline array fixes the size of its element. */
  ak_session_list *sessions;
  OK(ak_cli_list_sessions(client, &sessions));
  CHECK(sessions->count == 2 && sessions->items[0].exit_code == 3 && sessions->items[1].time_out);
  CHECK_TEXT(sessions->items[1].tool_name, "shell");
  ak_free(sessions);
  OK(ak_client_close(client));
}

TEST(released_programs_call_agents_and_skills) {
  install_example("echo");
  install_example("weather");

  char messages[64] = "";
  ak_want *want = ALLOCATE_STRUCT(ak_want, clone_index);
  want->bundle_name = "com.example.echo";
  want->ability_name = "EchoAgent";
  ak_agent_callbacks callbacks = {.struct_size = sizeof callbacks, .user_data = messages, .on_data = append_message};
  ak_proxy proxy;
  OK(ak_agent_connect_agent_extension_ability(0, want, "echo", &callbacks, &proxy));
  free(want);
  OK(ak_proxy_send_data(proxy, "ping", 4));
  OK(ak_agent_disconnect_agent_extension_ability(proxy));
  CHECK_TEXT(messages, "ping");

  ak_skill_call *call = ALLOCATE_STRUCT(ak_skill_call, timeout);
  call->skill_name = "weather";
  call->function_name = "getToday";
  call->args_json = "[\"Atlantis\"]";
  ak_skill_result *result;
  OK(ak_skill_execute(0, call, &result));
  free(call);
  CHECK(result->code != 0 && result->uris.count == 0);
  CHECK_TEXT(result->err_code, "ERR_NOT_FOUND");
  ak_free(result);

  ak_skill_doc *doc;
  OK(ak_skill_describe(0, "weather", NULL, &doc));
  CHECK(doc->function_count == 2 && strstr(doc->functions[1].command, doc->functions[1].name));
  ak_free(doc);
}
