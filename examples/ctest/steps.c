#include "steps.h"

#include <stdio.h>
#include <stdlib.h>

void require_ok(ak_status status) {
  if (status == AK_OK) return;
  fprintf(stderr, "a step failed with %d: %s\n", status, ak_last_error_detail());
  exit(1);
}

void run_shell(const char *command) {
  if (system(command) == 0) return;
  fprintf(stderr, "a step failed: %s\n", command);
  exit(1);
}

void write_config(const char *text) {
  setenv("CONFIG", text, 1);
  run_shell("printf '%s\\n' \"$CONFIG\" > \"$ABILITYKIT_HOME/config.toml\"");
}

ak_client open_caller_client(void) {
  ak_client_options options = {.struct_size = sizeof options, .act_as = CALLER};
  ak_client client;
  require_ok(ak_client_open(&options, &client));
  return client;
}

const char *create_card_json(const char *bundle, const char *agent_id, const char *version, ak_card_type type) {
  static char json[1024];
  snprintf(json, sizeof json,
           "{\"agentId\": \"%s\", \"version\": \"%s\", \"type\": %u,"
           " \"appInfo\": {\"bundleName\": \"%s\", \"abilityName\": \"Agent\"},"
           " \"name\": \"Agent\", \"description\": \"An agent\", \"category\": \"example\", \"iconUrl\": \"icon.png\","
           " \"defaultInputModes\": [\"text/plain\"], \"defaultOutputModes\": [\"text/plain\"],"
           " \"skills\": [{\"id\": \"one\", \"name\": \"One\", \"description\": \"A skill\", \"tags\": [\"example\"]}]}",
           agent_id, version, (unsigned)type, bundle);
  return json;
}

static void ignore_data(void *user_data, ak_proxy proxy, const char *data, size_t len) {
  (void)user_data, (void)proxy, (void)data, (void)len;
}

ak_status connect_want(ak_client client, const ak_want *want, const char *agent_id, ak_proxy *out) {
  ak_agent_callbacks callbacks = {.struct_size = sizeof callbacks, .on_data = ignore_data};
  ak_proxy unused;
  return ak_agent_connect_agent_extension_ability(client, want, agent_id, &callbacks, out ? out : &unused);
}

ak_status connect_agent(ak_client client, const char *bundle, const char *agent_id, ak_proxy *out) {
  ak_want want = {.struct_size = sizeof want, .bundle_name = bundle, .ability_name = "Agent"};
  return connect_want(client, &want, agent_id, out);
}

ak_status connect_service(ak_context context, const char *ability, ak_connection *out) {
  ak_want want = {.struct_size = sizeof want, .bundle_name = TARGET, .ability_name = ability};
  ak_connect_options options = {.struct_size = sizeof options};
  ak_connection unused;
  return ak_agent_connect_service_extension_ability(context, &want, &options, out ? out : &unused);
}

ak_status run_command(const char *command) {
  ak_session_info *info;
  ak_status status = ak_cli_exec_cmd(0, command, NULL, &info);
  if (status == AK_OK) ak_free(info);
  return status;
}

const char *start_command(const char *command) {
  static char id[128];
  ak_exec_options options = {.struct_size = sizeof options, .background = true};
  ak_session_info *info;
  require_ok(ak_cli_exec_cmd(0, command, &options, &info));
  snprintf(id, sizeof id, "%s", info->session_id);
  ak_free(info);
  return id;
}

ak_status get_skill_code(const char *function) {
  ak_skill_call call = {.struct_size = sizeof call, .skill_name = "careless", .function_name = function};
  ak_skill_result *result;
  require_ok(ak_skill_execute(0, &call, &result));
  ak_status code = result->code;
  ak_free(result);
  return code;
}
