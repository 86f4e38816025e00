/* The steps of the scenarios. A step that returns no status ends the test if it fails. */
#ifndef STEPS_H
#define STEPS_H

#include <abilitykit.h>

#define TARGET "com.example.target"
#define CALLER "com.example.caller"
#define ABSENT "com.example.absent"

void require_ok(ak_status status);
void run_shell(const char *command);
/* Replaces config.toml, which takes effect at the next call. */
void write_config(const char *text);
/* A client with the permissions of CALLER. */
ak_client open_caller_client(void);

/* A card for the ability "Agent", valid until the next call. */
const char *create_card_json(const char *bundle, const char *agent_id, const char *version, ak_card_type type);
/* `out` may be null, here and below. */
ak_status connect_want(ak_client client, const ak_want *want, const char *agent_id, ak_proxy *out);
ak_status connect_agent(ak_client client, const char *bundle, const char *agent_id, ak_proxy *out);
/* Connects to a service of TARGET. */
ak_status connect_service(ak_context context, const char *ability, ak_connection *out);
ak_status run_command(const char *command);
/* Starts a command in the background and returns its session's id. */
const char *start_command(const char *command);
/* The code that a function of the skill "careless" reports. */
ak_status get_skill_code(const char *function);

#endif
