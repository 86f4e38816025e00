/* agentManager from C, against the example app. */
#include <signal.h>
#include <stdatomic.h>

#include "harness.h"

static const ak_want ECHO = {sizeof ECHO, .bundle_name = "com.example.echo", .ability_name = "EchoAgent"};

typedef struct {
  atomic_size_t messages, bytes;
  atomic_int disconnects, releases, status;
  char auth[32];
} Received;

static void on_data(void *user_data, ak_proxy proxy, const char *data, size_t len) {
  Received *received = user_data;
  CHECK(proxy != 0 && data[len] == '\0' && received->disconnects == 0);
  /* Each message is filled with the letter for its index. */
  CHECK(len == 0 || (data[0] == (char)('a' + received->messages % 26) && data[len - 1] == data[0]));
  received->bytes += len;
  received->messages++;
}

static void on_auth(void *user_data, ak_proxy proxy, const char *data, size_t len) {
  (void)proxy, memcpy(((Received *)user_data)->auth, data, len + 1);
}

static void on_disconnect(void *user_data, ak_proxy proxy) {
  CHECK_STATUS(ak_proxy_send_data(proxy, "late", 4), AK_ERR_SEND_FAILED);
  ((Received *)user_data)->disconnects++;
}

static void on_release(void *user_data) { ((Received *)user_data)->releases++; }

static ak_agent_callbacks create_callbacks(Received *received) {
  return (ak_agent_callbacks){sizeof(ak_agent_callbacks), received, on_data, on_auth, on_disconnect, .release = on_release};
}

TEST(cards_have_getters) {
  ak_card_list *cards;
  ak_card *card;
  install_example("echo");
  OK(ak_agent_get_agent_cards_by_bundle_name(0, "com.example.echo", &cards));
  CHECK(cards->count == 2);
  CHECK_TEXT(ak_card_agent_id(cards->items[1]), "words");
  OK(ak_agent_get_agent_card_by_agent_id(0, "com.example.echo", "echo", &card));
  CHECK_TEXT(ak_card_bundle_name(card), "com.example.echo");
  CHECK_TEXT(ak_card_ability_name(card), "EchoAgent");
  CHECK_TEXT(ak_card_version(card), "1.0.0");
  CHECK_TEXT(ak_card_get(card, "skills.0.tags.0"), "example");
  CHECK(ak_card_count(card, "skills") == 1 && ak_card_get(card, "skills.1.id") == NULL);
  CHECK(ak_card_get_type(card) == AK_CARD_TYPE_APP);
  OK(ak_agent_delete_agent_card(0, "com.example.echo", "echo"));
  OK(ak_agent_register_agent_card(0, ak_card_json(card)));
  ak_free(card), ak_free(cards);
}

TEST(all_that_was_sent_arrives_before_the_disconnect) {
  static const size_t SIZES[] = {0, 1, 64, 262139, 262140, 262141, 5 << 20, 3, 16 << 20, 7};
  size_t count = sizeof SIZES / sizeof *SIZES, total = 0;
  char *buffer = malloc((16 << 20) + 1);
  Received received = {0};
  ak_agent_callbacks callbacks = create_callbacks(&received);
  ak_proxy proxy;
  install_example("echo");
  run_shell("printf '[agents]\\ndisconnect_timeout_ms = 60000' >$ABILITYKIT_HOME/config.toml");
  OK(ak_agent_connect_agent_extension_ability(0, &ECHO, "echo", &callbacks, &proxy));
  OK(ak_proxy_authorize(proxy, "token", 5));
  for (size_t i = 0; i < count; total += SIZES[i++]) OK(ak_proxy_send_data(proxy, memset(buffer, 'a' + i, SIZES[i]), SIZES[i]));
  CHECK_STATUS(ak_proxy_send_data(proxy, memset(buffer, 'x', (16 << 20) + 1), (16 << 20) + 1), AK_ERR_SEND_FAILED);
  OK(ak_proxy_drain(proxy, -1));
  OK(ak_agent_disconnect_agent_extension_ability(proxy));
  CHECK(received.messages == count && received.bytes == total && received.disconnects == 1 && received.releases == 1);
  CHECK_TEXT(received.auth, "token");
  CHECK_STATUS(ak_agent_disconnect_agent_extension_ability(proxy), 401);
  free(buffer);
}

TEST(the_same_callbacks_get_the_same_proxy) {
  Received received = {0}, other = {0};
  ak_agent_callbacks callbacks = create_callbacks(&received), others = create_callbacks(&other);
  ak_proxy first, again, separate;
  install_example("echo");
  OK(ak_agent_connect_agent_extension_ability(0, &ECHO, "echo", &callbacks, &first));
  OK(ak_agent_connect_agent_extension_ability(0, &ECHO, "echo", &callbacks, &again));
  OK(ak_agent_connect_agent_extension_ability(0, &ECHO, "echo", &others, &separate));
  CHECK(first == again && first != separate);
  OK(ak_client_close(0));
  CHECK(received.disconnects == 1 && received.releases == 1 && other.disconnects == 1 && other.releases == 1);
}

static void disconnect_in_callback(void *user_data, ak_proxy proxy, const char *data, size_t len) {
  (void)data, (void)len;
  ((Received *)user_data)->status = ak_agent_disconnect_agent_extension_ability(proxy);
}

TEST(a_callback_may_disconnect) {
  Received received = {.status = -1};
  ak_agent_callbacks callbacks = create_callbacks(&received);
  ak_proxy proxy;
  callbacks.on_data = disconnect_in_callback;
  install_example("echo");
  OK(ak_agent_connect_agent_extension_ability(0, &ECHO, "echo", &callbacks, &proxy));
  OK(ak_proxy_send_data(proxy, "a", 1));
  WAIT_UNTIL(received.releases == 1);
  CHECK(received.status == AK_OK && received.disconnects == 1);
}

static void on_service_connect(void *user_data, ak_connection connection, const ak_element_name *name, const char *descriptor) {
  CHECK(connection != 0 && strcmp(name->ability_name, "Service") == 0);
  strcpy(((Received *)user_data)->auth, descriptor);
  ((Received *)user_data)->messages++;
}

static ak_connection connect_adder(Received *received) {
  ak_want want = {sizeof want, .bundle_name = "com.example.service", .ability_name = "Service"};
  ak_connect_options options = {sizeof options, received, .on_connect = on_service_connect, .release = on_release};
  ak_connection connection;
  install_adder_service();
  OK(ak_agent_connect_service_extension_ability(0, &want, &options, &connection));
  WAIT_UNTIL(received->messages == 1);
  return connection;
}

TEST(a_service_answers_requests) {
  Received received = {0};
  ak_connection connection = connect_adder(&received);
  ak_sequence *data, *reply;
  int32_t sum;
  CHECK_TEXT(received.auth, "test.Adder");
  OK(ak_sequence_create(&data));
  OK(ak_sequence_write_int(data, 40));
  OK(ak_sequence_write_int(data, 2));
  OK(ak_remote_send_message_request(connection, 1, data, AK_TF_SYNC, &reply));
  OK(ak_sequence_read_exception(reply));
  OK(ak_sequence_read_int(reply, &sum));
  CHECK(sum == 42);
  CHECK_STATUS(ak_remote_send_message_request(connection, 99, data, AK_TF_SYNC, &reply), AK_ERR_INTERNAL);
  CHECK_STATUS(ak_remote_send_message_request(connection, 0, data, AK_TF_SYNC, &reply), 401);
  OK(ak_agent_disconnect_service_extension_ability(0, connection));
  CHECK_STATUS(ak_remote_send_message_request(connection, 1, data, AK_TF_SYNC, &reply), AK_ERR_REMOTE_OBJECT_INVALID);
  CHECK(received.releases == 1);
  ak_free(reply), ak_free(data);
}

static void count_reply(void *count, ak_status status, const char *detail, const ak_sequence *reply) {
  (void)detail, (void)reply;
  CHECK(status == AK_OK);
  ++*(atomic_int *)count;
}

TEST(requests_queue_behind_a_full_ring) {
  static char padding[30000];
  Received received = {0};
  atomic_int replies = 0;
  ak_connection connection = connect_adder(&received);
  long service = get_only_host_pid();
  ak_sequence *data;
  OK(ak_sequence_create(&data));
  OK(ak_sequence_write_int(data, 40));
  OK(ak_sequence_write_int(data, 2));
  OK(ak_sequence_write_string(data, memset(padding, 'x', sizeof padding - 1)));
  CHECK(kill(service, SIGSTOP) == 0);
  for (int i = 0; i < 24; i++) OK(ak_remote_send_message_request_async(connection, 1, data, AK_TF_SYNC, count_reply, &replies));
  CHECK(kill(service, SIGCONT) == 0);
  WAIT_UNTIL(replies == 24);
  OK(ak_agent_disconnect_service_extension_ability(0, connection));
  ak_free(data);
}

static void store_status(void *received, ak_status status, const char *detail) { (void)detail, ((Received *)received)->status = status; }

TEST(an_async_drain_waits_for_the_agent_to_read) {
  static char message[1 << 20];
  Received received = {.status = -1};
  ak_agent_callbacks callbacks = create_callbacks(&received);
  ak_proxy proxy;
  install_example("echo");
  OK(ak_agent_connect_agent_extension_ability(0, &ECHO, "echo", &callbacks, &proxy));
  long agent = get_only_host_pid();
  CHECK(kill(agent, SIGSTOP) == 0);
  OK(ak_proxy_send_data(proxy, memset(message, 'a', sizeof message), sizeof message));
  OK(ak_proxy_drain_async(proxy, 1, store_status, &received));
  WAIT_UNTIL(received.status == AK_ERR_SEND_FAILED);
  OK(ak_proxy_drain_async(proxy, -1, store_status, &received));
  CHECK(received.status == AK_ERR_SEND_FAILED && kill(agent, SIGCONT) == 0);
  WAIT_UNTIL(received.status == AK_OK && received.bytes == sizeof message);
  OK(ak_agent_disconnect_agent_extension_ability(proxy));
}

TEST(a_disconnect_reports_undelivered_messages) {
  Received received = {.status = -1};
  ak_agent_callbacks callbacks = create_callbacks(&received);
  ak_proxy proxy;
  install_example("echo");
  OK(ak_agent_connect_agent_extension_ability(0, &ECHO, "echo", &callbacks, &proxy));
  CHECK(kill(get_only_host_pid(), SIGSTOP) == 0);
  /* It fits in the shared ring, so the sender has no backlog. */
  OK(ak_proxy_send_data(proxy, "a", 1));
  OK(ak_agent_disconnect_agent_extension_ability_async(proxy, store_status, &received));
  WAIT_UNTIL(received.status != -1 && received.releases == 1);
  CHECK(received.status == AK_ERR_SEND_FAILED && received.messages == 0 && received.disconnects == 1);
}

TEST(a_polling_caller_gets_each_answer_however_soon_it_comes) {
  Received received = {0};
  ak_agent_callbacks callbacks = create_callbacks(&received);
  ak_client client = open_poll_client();
  ak_proxy proxy;
  install_example("echo");
  OK(ak_agent_connect_agent_extension_ability(client, &ECHO, "echo", &callbacks, &proxy));
  for (size_t sent = 0; sent < 3000; sent++) {
    OK(ak_proxy_send_data(proxy, &(char){'a' + sent % 26}, 1));
    if (sent % 500 == 7) sleep_ms(1);
    CHECK(received.messages == sent);
    while (received.messages == sent) OK(ak_client_dispatch(client, sent % 3 ? -1 : 0));
  }
  OK(ak_client_close(client));
  CHECK(received.messages == 3000 && received.disconnects == 1);
}
