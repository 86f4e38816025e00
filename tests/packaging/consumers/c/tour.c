/* A command, an agent and a skill, through the installed library. */
#include <abilitykit.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check_status(ak_status status) {
  if (status == AK_OK) return;
  fprintf(stderr, "error %d: %s\n", status, ak_last_error_detail());
  exit(1);
}

int main(void) {
  ak_session_info *info;
  check_status(ak_cli_exec_cmd(0, "echo $((6 * 7))", NULL, &info));
  printf("command: %s", info->output_text);
  ak_free(info);

  ak_want want = {.struct_size = sizeof want, .bundle_name = "com.example.my_agent", .ability_name = "Agent"};
  ak_task *task;
  check_status(ak_agent_send_agent_message(0, &want, "my-agent", "hello", NULL, &task));
  printf("agent: %s\n", task->text);
  ak_free(task);

  ak_skill_call call = {
      .struct_size = sizeof call, .skill_name = "my-skill", .function_name = "greet", .args_json = "[\"Ada\"]"};
  ak_skill_result *result;
  check_status(ak_skill_execute(0, &call, &result));
  const char *greeting = strstr(result->result_json, "Hello");
  if (greeting) printf("skill: %.*s\n", (int)strcspn(greeting, "\""), greeting);
  ak_free(result);
  return 0;
}
