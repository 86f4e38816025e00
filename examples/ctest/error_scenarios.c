/* How to get each error code of <abilitykit.h> from its real cause, for testing a program's error paths.
 *
 * Each recipe starts from what fixture.sh sets up, and with the default client, which has every right.
 * CROSS_USER alone needs a system broker, and so root; it is skipped otherwise. None needs a second device. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "scenario.h"
#include "steps.h"

#define FAULTY_CONFIG "[unclosed"

/* Deadlines */

SCENARIO(TIMED_OUT) {
  require_ok(ak_set_next_call_options(&(ak_call_options){.struct_size = sizeof(ak_call_options), .timeout_ms = 10}));
  return run_command("sleep 60");
}

SCENARIO(ABORTED) {
  ak_call_options options = {.struct_size = sizeof options};
  require_ok(ak_abort_open(0, &options.abort));
  require_ok(ak_abort_fire(options.abort));
  require_ok(ak_set_next_call_options(&options));
  return run_command("sleep 60");
}

/* Permissions and arguments */

SCENARIO(PERMISSION_DENIED) {
  run_shell("abilitykit revoke " CALLER " CONNECT_AGENT");
  return connect_agent(open_caller_client(), TARGET, "agent", NULL);
}

SCENARIO(NOT_SYSTEM_APP) {
  run_shell("abilitykit uninstall " CALLER " && abilitykit install caller");
  return connect_agent(open_caller_client(), TARGET, "agent", NULL);
}

SCENARIO(INVALID_PARAMETER) { return connect_agent(0, TARGET, "", NULL); }

SCENARIO(NOT_SUPPORTED) {
  write_config("device_type = 'phone'");
  return run_command("true");
}

/* Starting an agent or a service */

SCENARIO(ABILITY_NOT_FOUND) { return connect_service(0, "Absent", NULL); }

SCENARIO(WRONG_ABILITY_TYPE) { return connect_service(0, "Agent", NULL); }

/* Context 0 belongs to the default client, which reads this variable when it opens. */
SCENARIO(INVISIBLE_ABILITY) {
  setenv("ABILITYKIT_AS", CALLER, 1);
  return connect_service(0, "Hidden", NULL);
}

SCENARIO(ABILITY_PERMISSION) {
  setenv("ABILITYKIT_AS", CALLER, 1);
  return connect_service(0, "Guarded", NULL);
}

SCENARIO(CROSS_USER) {
  if (geteuid() != 0) exit(EXIT_SKIPPED);
  run_shell("abilitykit stop; abilitykit broker --system & until [ -S \"$ABILITYKIT_HOME/broker.sock\" ]; do sleep 0.1; done");
  ak_want want = {.struct_size = sizeof want,
                  .bundle_name = TARGET,
                  .ability_name = "Agent",
                  .parameters_json = "{\"ohos.extra.param.key.userId\": 4242}"};
  return connect_want(0, &want, "agent", NULL);
}

SCENARIO(EXPIRED) {
  run_shell("abilitykit install app --system --expires 2001-01-01");
  return connect_agent(0, TARGET, "agent", NULL);
}

/* A context that is used after its ability's on_destroy gives the same error. */
SCENARIO(CONTEXT_NOT_FOUND) { return connect_service(UINT64_MAX, "Guarded", NULL); }

SCENARIO(CONTROLLED) {
  run_shell("abilitykit control " TARGET " --block");
  return connect_agent(0, TARGET, "agent", NULL);
}

SCENARIO(CONTROLLED_BY_EDM) {
  run_shell("abilitykit control " TARGET " --block --edm");
  return connect_agent(0, TARGET, "agent", NULL);
}

SCENARIO(INTERNAL) {
  write_config(FAULTY_CONFIG);
  return connect_agent(0, TARGET, "agent", NULL);
}

SCENARIO(NOT_FOREGROUND) {
  run_shell("abilitykit control " CALLER " --background");
  return connect_agent(open_caller_client(), TARGET, "agent", NULL);
}

SCENARIO(INSTALL_TIMEOUT) {
  write_config("[install]\non_demand = ['sh', '-c', 'sleep 60']\ntimeout_ms = 100");
  require_ok(ak_agent_register_agent_card(0, create_card_json(ABSENT, "agent", "1.0.0", AK_CARD_TYPE_ATOMIC_SERVICE)));
  return connect_agent(0, ABSENT, "agent", NULL);
}

SCENARIO(INVALID_CLONE) {
  ak_want want = {.struct_size = sizeof want, .bundle_name = TARGET, .ability_name = "Agent", .clone_index = 2};
  return connect_want(0, &want, "agent", NULL);
}

SCENARIO(AGENT_NOT_FOUND) { return connect_agent(0, TARGET, "absent", NULL); }

SCENARIO(TOO_MANY_CONNECTIONS) {
  write_config("[agents]\nmax_connections = 1");
  require_ok(ak_agent_register_agent_card(0, create_card_json(TARGET, "second", "1.0.0", AK_CARD_TYPE_APP)));
  require_ok(connect_agent(0, TARGET, "agent", NULL));
  return connect_agent(0, TARGET, "second", NULL);
}

SCENARIO(LOW_CODE_ACTIVE) {
  require_ok(ak_agent_register_agent_card(0, create_card_json(TARGET, "flow", "1.0.0", AK_CARD_TYPE_LOW_CODE)));
  require_ok(connect_agent(0, TARGET, "flow", NULL));
  return connect_agent(0, TARGET, "flow", NULL);
}

/* Messages */

SCENARIO(SEND_FAILED) {
  ak_proxy proxy;
  require_ok(connect_agent(0, TARGET, "agent", &proxy));
  require_ok(ak_agent_disconnect_agent_extension_ability(proxy));
  return ak_proxy_send_data(proxy, "late", 4);
}

SCENARIO(CLOSED_BY_ABILITY) {
  ak_want want = {.struct_size = sizeof want, .bundle_name = TARGET, .ability_name = "Agent", .action = "refuse"};
  return connect_want(0, &want, "agent", NULL);
}

SCENARIO(REMOTE_OBJECT_INVALID) {
  ak_connection connection;
  ak_sequence *data, *reply;
  require_ok(ak_sequence_create(&data));
  require_ok(connect_service(0, "Guarded", &connection));
  require_ok(ak_agent_disconnect_service_extension_ability(0, connection));
  ak_status status = ak_remote_send_message_request(connection, 1, data, AK_TF_SYNC, &reply);
  ak_free(data);
  return status;
}

SCENARIO(SEQUENCE_WRITE) {
  static uint8_t too_many[16 << 20];
  ak_sequence *sequence;
  require_ok(ak_sequence_create(&sequence));
  ak_status status = ak_sequence_write_byte_array(sequence, too_many, sizeof too_many);
  ak_free(sequence);
  return status;
}

SCENARIO(SEQUENCE_READ) {
  ak_sequence *empty;
  int32_t value;
  require_ok(ak_sequence_create(&empty));
  ak_status status = ak_sequence_read_int(empty, &value);
  ak_free(empty);
  return status;
}

/* Cards */

SCENARIO(BUNDLE_NOT_FOUND) { return ak_agent_register_agent_card(0, create_card_json(ABSENT, "agent", "1.0.0", AK_CARD_TYPE_APP)); }

SCENARIO(CARD_VERSION_OLDER) { return ak_agent_update_agent_card(0, create_card_json(TARGET, "agent", "1.0.0", AK_CARD_TYPE_APP)); }

SCENARIO(CARD_VERSION_INVALID) { return ak_agent_update_agent_card(0, create_card_json(TARGET, "agent", "v3", AK_CARD_TYPE_APP)); }

SCENARIO(CARD_EXISTS) { return ak_agent_register_agent_card(0, create_card_json(TARGET, "agent", "3.0.0", AK_CARD_TYPE_APP)); }

SCENARIO(TOO_MANY_CARDS) {
  enum { MAX_CARDS = 1000 };
  for (int held = 1; held < MAX_CARDS; held++) {
    char id[32];
    snprintf(id, sizeof id, "agent%d", held);
    require_ok(ak_agent_register_agent_card(0, create_card_json(TARGET, id, "1.0.0", AK_CARD_TYPE_APP)));
  }
  return ak_agent_register_agent_card(0, create_card_json(TARGET, "last", "1.0.0", AK_CARD_TYPE_APP));
}

/* Commands */

SCENARIO(TOOL_NOT_FOUND) {
  ak_tool *tool;
  return ak_cli_get_tool_info_by_name(0, "absent", &tool);
}

SCENARIO(TOO_MANY_SESSIONS) {
  write_config("[commands]\nmax_running = 1");
  start_command("cat");
  return run_command("true");
}

SCENARIO(SESSION_NOT_FOUND) {
  const char *id = start_command("cat");
  require_ok(ak_cli_clear_session(0, id));
  return ak_cli_send_message(0, id, "late", 4);
}

SCENARIO(WRITE_FAILED) {
  const char *id = start_command("sleep 60");
  require_ok(ak_cli_close_stdin(0, id));
  return ak_cli_send_message(0, id, "late", 4);
}

SCENARIO(CLI_INTERNAL) {
  write_config(FAULTY_CONFIG);
  return run_command("true");
}

/* Skills. Only a script can get the first two. */

SCENARIO(REQUEST_NOT_FOUND) { return get_skill_code("wrongRequest"); }

SCENARIO(NOT_ABILITY_CONTEXT) { return get_skill_code("wrongContext"); }

static ak_status look_up_skill(const char *bundle, const char *module, const char *skill, int64_t user) {
  ak_skill_info *info;
  ak_status status = ak_skill_get_skill_info(0, bundle, module, skill, 0, user, &info);
  if (status == AK_OK) ak_free(info);
  return status;
}

SCENARIO(SKILL_BUNDLE_NOT_FOUND) { return look_up_skill(ABSENT, "entry", "careless", AK_CURRENT_USER); }

SCENARIO(SKILL_MODULE_NOT_FOUND) { return look_up_skill(TARGET, "absent", "careless", AK_CURRENT_USER); }

SCENARIO(SKILL_NOT_FOUND) { return look_up_skill(TARGET, "entry", "absent", AK_CURRENT_USER); }

SCENARIO(USER_NOT_FOUND) { return look_up_skill(TARGET, "entry", "careless", geteuid() + 1); }

SCENARIO(SKILL_SERVICE) {
  write_config(FAULTY_CONFIG);
  return look_up_skill(TARGET, "entry", "careless", AK_CURRENT_USER);
}
