/*
 * Makes one agentManager call for each line of input, and prints its status. tests/node/support/driver.mjs
 * does the same through Node. Fields are separated by tabs. With --async it uses the asynchronous forms.
 */
#include <abilitykit.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool use_async;
static sem_t finished, service_settled, answered;
static ak_status outcome, service_outcome;
static uint64_t last_handle, proxies[256], services[256];
static size_t proxy_count, service_count, answer_bytes;

static void on_done(void *user_data, ak_status status, const char *detail) {
  (void)user_data, (void)detail;
  outcome = status;
  sem_post(&finished);
}

static void on_card_done(void *user_data, ak_status status, const char *detail, const ak_card *card) { (void)card, on_done(user_data, status, detail); }

static void on_list_done(void *user_data, ak_status status, const char *detail, const ak_card_list *list) { (void)list, on_done(user_data, status, detail); }

static void on_handle_done(void *user_data, ak_status status, const char *detail, uint64_t handle) { last_handle = handle, on_done(user_data, status, detail); }

static ak_status await_completion(ak_status started) { return started != AK_OK ? started : (sem_wait(&finished), outcome); }

#define CALL(name, ...) (use_async ? await_completion(ak_agent_##name##_async(__VA_ARGS__, on_done, NULL)) : ak_agent_##name(__VA_ARGS__))
#define CALL_FOR(name, on_done, out, ...) \
  (use_async ? await_completion(ak_agent_##name##_async(__VA_ARGS__, on_done, NULL)) : ak_agent_##name(__VA_ARGS__, out))

static void on_data(void *user_data, ak_proxy proxy, const char *data, size_t len) {
  (void)user_data, (void)proxy, (void)len;
  answer_bytes = strspn(data, "x");
  sem_post(&answered);
}

/* These three print their result before the status. */
static ak_status measure_echo(ak_proxy proxy, size_t size) {
  char *text = memset(malloc(size), 'x', size);
  ak_status status = ak_proxy_send_data(proxy, text, size);
  if (status == AK_OK) sem_wait(&answered), printf("%zu\n", answer_bytes);
  return free(text), status;
}

static ak_status call_adder(ak_connection service) {
  ak_sequence *data, *reply;
  int32_t sum = 0;
  ak_sequence_create(&data), ak_sequence_write_int(data, 40), ak_sequence_write_int(data, 2);
  ak_status status = ak_remote_send_message_request(service, 1, data, AK_TF_SYNC, &reply);
  if (status == AK_OK) ak_sequence_read_exception(reply), ak_sequence_read_int(reply, &sum), printf("%d\n", sum);
  return status;
}

static ak_status run_command(const char *cmd) {
  ak_session_info *info;
  ak_status status = ak_cli_exec_cmd(0, cmd, NULL, &info);
  if (status == AK_OK) fputs(info->output_text, stdout);
  return status;
}

static void on_failed(void *user_data, ak_status status, const char *detail) {
  (void)user_data, (void)detail;
  service_outcome = status;
  sem_post(&service_settled);
}

static void on_connect(void *user_data, ak_connection connection, const ak_element_name *name, const char *descriptor) {
  (void)connection, (void)name, on_failed(user_data, AK_OK, descriptor);
}

static ak_status run_operation(char **field) {
  const char *operation = field[0];
  ak_want want = {sizeof want, .bundle_name = field[1], .ability_name = field[2], .parameters_json = *field[4] ? field[4] : NULL,
                  .device_id = getenv("DEVICE")};
  ak_card_list *list;
  ak_card *card;
  ak_status status;
#define IS(name) (strcmp(operation, name) == 0)
  if (IS("all")) return CALL_FOR(get_all_agent_cards, on_list_done, &list, 0);
  if (IS("ofBundle")) return CALL_FOR(get_agent_cards_by_bundle_name, on_list_done, &list, 0, field[1]);
  if (IS("one")) return CALL_FOR(get_agent_card_by_agent_id, on_card_done, &card, 0, field[1], field[2]);
  if (IS("register")) return CALL(register_agent_card, 0, field[1]);
  if (IS("update")) return CALL(update_agent_card, 0, field[1]);
  if (IS("delete")) return CALL(delete_agent_card, 0, field[1], field[2]);
  if (IS("complete")) return CALL(notify_low_code_agent_complete, 0, field[1]);
  if (IS("disconnect")) return CALL(disconnect_agent_extension_ability, proxies[atoi(field[1])]);
  if (IS("send")) return ak_proxy_send_data(proxies[atoi(field[1])], field[2], strlen(field[2]));
  if (IS("ask")) return measure_echo(proxies[atoi(field[1])], atoi(field[2]));
  if (IS("add")) return call_adder(services[atoi(field[1])]);
  if (IS("exec")) return run_command(field[1]);
  if (IS("connect")) {
    ak_agent_callbacks callbacks = {sizeof callbacks, &proxies[proxy_count], .on_data = on_data};
    status = CALL_FOR(connect_agent_extension_ability, on_handle_done, &last_handle, 0, &want, field[3], &callbacks);
    if (status == AK_OK) proxies[proxy_count++] = last_handle;
    return status;
  }
  /* The last field chooses a context that is no longer live. */
  ak_context context = *field[3] ? UINT32_MAX : 0;
  if (IS("disconnectService")) return CALL(disconnect_service_extension_ability, context, services[atoi(field[1])]);
  if (!IS("connectService")) abort();
  ak_connect_options options = {sizeof options, .on_connect = on_connect, .on_failed = on_failed};
  status = CALL_FOR(connect_service_extension_ability, on_handle_done, &last_handle, context, &want, &options);
  if (status != AK_OK) return status;
  services[service_count++] = last_handle;
  sem_wait(&service_settled);
  return service_outcome;
}

int main(int argc, char **argv) {
  char *line = NULL;
  size_t size = 0;
  use_async = argc > 1 && strcmp(argv[1], "--async") == 0;
  sem_init(&finished, 0, 0), sem_init(&service_settled, 0, 0), sem_init(&answered, 0, 0);
  while (getline(&line, &size, stdin) > 0) {
    char *field[5], *rest = line;
    for (int i = 0; i < 5; i++) field[i] = rest ? strsep(&rest, "\t\n") : "";
    printf("%d\n", run_operation(field));
    fflush(stdout);
  }
  return 0;
}
