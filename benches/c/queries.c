/* Cards, services and skills. */
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>

#include "bench.h"

static ak_connection connection;
static sem_t finished;

/* Among SIZE cards, of which each app has a thousand. */
static void get_card(void) {
  char bundle[48], id[32];
  size_t number = (size_t)rand() % size;
  ak_card *card;
  snprintf(bundle, sizeof bundle, "com.bench.cards%zu", number / 1000);
  snprintf(id, sizeof id, "a%zu", number % 1000);
  OK(ak_agent_get_agent_card_by_agent_id(0, bundle, id, &card));
  ak_free(card);
}

static void list_cards(void) {
  ak_card_list *cards;
  OK(ak_agent_get_all_agent_cards(0, &cards));
  ak_free(cards);
}

static void register_card(void) {
  OK(ak_agent_register_agent_card(0, getenv("BENCH_CARD")));
  OK(ak_agent_delete_agent_card(0, "com.bench.c", "registered"));
}

static void open_service(void) {
  ak_want want = {sizeof want, .bundle_name = "com.bench.c", .ability_name = "Service"};
  OK(ak_agent_connect_service_extension_ability(0, &want, &(ak_connect_options){.struct_size = sizeof(ak_connect_options)}, &connection));
}

static void send_request(void) {
  ak_sequence *data, *reply;
  OK(ak_sequence_create(&data));
  OK(ak_sequence_write_int(data, 1));
  OK(ak_sequence_write_int(data, 2));
  OK(ak_sequence_write_string(data, payload));
  OK(ak_remote_send_message_request(connection, 1, data, AK_TF_SYNC, &reply));
  ak_free(reply), ak_free(data);
}

static void call_skill(void) {
  ak_skill_result *result;
  OK(ak_skill_execute(0, &(ak_skill_call){sizeof(ak_skill_call), "echo", "echo", .args_json = "[\"hello\"]"}, &result));
  ak_free(result);
}

static void match_skills(void) {
  ak_skill_match_list *matches;
  OK(ak_skill_match(0, getenv("BENCH_SENTENCE"), 5, &matches));
  ak_free(matches);
}

static void handle_command_done(void *user_data, ak_status status, const char *detail, const ak_session_info *info) {
  (void)user_data, (void)detail;
  REQUIRE(status == AK_OK && info->exit_code == 0);
  sem_post(&finished);
}

static void run_concurrent_commands(void) {
  sem_init(&finished, 0, 0);
  for (size_t i = 0; i < size; i++) OK(ak_cli_exec_cmd_async(0, "true", NULL, handle_command_done, NULL));
  for (size_t i = 0; i < size; i++) sem_wait(&finished);
}

const Mode QUERY_MODES[] = {
    {"one-card", NULL, get_card},
    {"all-cards", NULL, list_cards},
    {"register", NULL, register_card},
    {"rpc", open_service, send_request},
    {"skill", NULL, call_skill},
    {"match", NULL, match_skills},
    {"many-commands", NULL, run_concurrent_commands},
    {0},
};
