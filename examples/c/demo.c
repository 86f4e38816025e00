/* A tour from C: cards, an agent, a streamed command and a skill. `make demo` runs it. */
#include <abilitykit.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check_status(ak_status status) {
  if (status != AK_OK) {
    fprintf(stderr, "error %d: %s %s\n", status, ak_error_message(status), ak_last_error_detail());
    exit(1);
  }
}

static void list_cards(void) {
  ak_card_list *cards;
  check_status(ak_agent_get_all_agent_cards(0, &cards));
  for (size_t i = 0; i < cards->count; i++) {
    printf("card: %s: %s\n", ak_card_agent_id(cards->items[i]), ak_card_description(cards->items[i]));
  }
  ak_free(cards);
}

static void print_reply(void *user_data, ak_proxy proxy, const char *data, size_t len) {
  (void)user_data, (void)proxy, (void)len;
  printf("agent: %s\n", data);
}

static void send_to_agent(void) {
  ak_want want = {.struct_size = sizeof want, .bundle_name = "com.example.echo", .ability_name = "EchoAgent"};
  ak_agent_callbacks callbacks = {.struct_size = sizeof callbacks, .on_data = print_reply};
  const char *message = "hello from C";
  ak_proxy proxy;
  check_status(ak_agent_connect_agent_extension_ability(0, &want, "echo", &callbacks, &proxy));
  check_status(ak_proxy_send_data(proxy, message, strlen(message)));
  /* The agent replies before it handles the disconnect, and the reply arrives before this returns. */
  check_status(ak_agent_disconnect_agent_extension_ability(proxy));
}

static void print_output(void *user_data, uint32_t event, const char *data, size_t len) {
  (void)user_data, (void)len;
  printf(event == AK_EVENT_EXIT ? "command: exit %s\n" : "command: %s", data);
  fflush(stdout);
}

static void stream_command(void) {
  ak_session_callbacks callbacks = {.struct_size = sizeof callbacks, .on_event = print_output};
  ak_exec_options options = {.struct_size = sizeof options, .callbacks = &callbacks, .timeout = 10};
  ak_session_info *info;
  check_status(ak_cli_exec_cmd(0, "uname -s; sleep 0.2; touch /etc/demo 2>&1 || true", &options, &info));
  ak_free(info);
}

static void call_matching_skill(const char *sentence) {
  ak_skill_match_list *matches;
  ak_skill_doc *doc;
  check_status(ak_skill_match(0, sentence, 1, &matches));
  if (matches->count == 0) check_status(AK_ERR_SKILL_NOT_FOUND);
  const ak_skill_match_item *best = &matches->items[0];
  printf("\"%s\" -> %s.%s\n", sentence, best->skill_name, best->function_name);

  /* A language model would fill in the arguments. This runs the documented example. */
  check_status(ak_skill_describe(0, best->skill_name, best->bundle_name, &doc));
  for (size_t i = 0; i < doc->function_count; i++) {
    if (strcmp(doc->functions[i].name, best->function_name) != 0) continue;
    ak_session_info *info;
    check_status(ak_cli_exec_cmd(0, doc->functions[i].command, NULL, &info));
    printf("skill: %s%s", info->output_text, info->error_text);
    ak_free(info);
  }
  ak_free(doc);
  ak_free(matches);
}

int main(void) {
  list_cards();
  send_to_agent();
  stream_command();
  call_matching_skill("what's the weather like in Oslo today?");
  return 0;
}
