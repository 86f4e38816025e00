/* Bad arguments give errors, never a crash. */
#include "harness.h"

static void fail_on_completion(void *user_data, ak_status status, const char *detail, const ak_session_info *info) {
  (void)user_data, (void)status, (void)detail, (void)info;
  CHECK(!"a refused call completes");
}

static void ignore_data(void *user_data, ak_proxy proxy, const char *data, size_t len) {
  (void)user_data, (void)proxy, (void)data, (void)len;
}

TEST(null_pointers_are_401) {
  ak_session_info *info = NULL;
  ak_card *card;
  ak_proxy proxy;
  ak_want want = {.struct_size = sizeof want};
  ak_agent_callbacks no_function = {.struct_size = sizeof no_function};
  ak_exec_options no_env = {.struct_size = sizeof no_env, .env_count = 1};

  CHECK_STATUS(ak_cli_exec_cmd(0, NULL, NULL, &info), 401);
  CHECK_TEXT(ak_last_error_detail(), "cmd is null");
  CHECK_STATUS(ak_cli_exec_cmd(0, "true", NULL, NULL), 401);
  CHECK_STATUS(ak_cli_exec_cmd(0, "true", &no_env, &info), 401);
  CHECK_STATUS(ak_cli_exec_cmd_async(0, "true", NULL, NULL, NULL), 401);
  CHECK_STATUS(ak_cli_exec_cmd_async(0, NULL, NULL, fail_on_completion, NULL), 401);
  CHECK_STATUS(ak_cli_query_session(0, NULL, &info), 401);
  CHECK_STATUS(ak_cli_send_message(0, "id", NULL, 3), 401);
  CHECK_STATUS(ak_cli_subscribe_session(0, "id", NULL, &proxy), 401);
  CHECK_STATUS(ak_agent_get_agent_card_by_agent_id(0, "bundle", NULL, &card), 401);
  CHECK_STATUS(ak_agent_register_agent_card(0, NULL), 401);
  CHECK_STATUS(ak_agent_connect_agent_extension_ability(0, &want, "id", NULL, &proxy), 401);
  CHECK_STATUS(ak_agent_connect_agent_extension_ability(0, &want, "id", &no_function, &proxy), 401);
  CHECK_STATUS(ak_client_open(NULL, NULL), 401);
  CHECK_STATUS(ak_host_run(NULL), 401);
  CHECK_STATUS(ak_sequence_write_int(NULL, 1), 401);
  CHECK_STATUS(ak_skill_execute(0, NULL, NULL), 401);
  CHECK(info == NULL && ak_card_name(NULL) == NULL && ak_card_count(NULL, NULL) == 0);
  ak_free(NULL);
}

TEST(bad_utf8_is_401) {
  ak_session_info *info;
  ak_card_list *cards;
  CHECK_STATUS(ak_cli_exec_cmd(0, "echo \xff", NULL, &info), 401);
  CHECK_TEXT(ak_last_error_detail(), "cmd is not UTF-8");
  CHECK_STATUS(ak_cli_send_message(0, "id", "\xe4\xb8", 2), 401);
  CHECK_STATUS(ak_agent_get_agent_cards_by_bundle_name(0, "\xc0\x80", &cards), 401);
  CHECK_STATUS(ak_proxy_send_data(1, "\xed\xa0\x80", 3), 401);
}

TEST(stale_and_mistaken_handles_are_errors) {
  ak_client client, next;
  ak_session_info *info;
  ak_context_info *context;
  int fd;
  OK(ak_client_open(NULL, &client));
  CHECK_STATUS(ak_proxy_send_data(client, "x", 1), 401);
  CHECK_STATUS(ak_cli_unsubscribe_session(client), 401);
  CHECK_STATUS(ak_agent_disconnect_agent_extension_ability(client), 401);
  CHECK_STATUS(ak_client_fd(client, &fd), 401);
  OK(ak_client_close(client));
  CHECK_STATUS(ak_client_close(client), 401);
  CHECK_STATUS(ak_cli_exec_cmd(client, "true", NULL, &info), 401);
  CHECK_STATUS(ak_proxy_send_data(0, "x", 1), 401);
  CHECK_STATUS(ak_proxy_send_data(UINT64_MAX, "x", 1), 401);
  CHECK_STATUS(ak_context_get_info(client, &context), AK_ERR_CONTEXT_NOT_FOUND);
  OK(ak_client_open(NULL, &next));
  CHECK(next != client);
  OK(ak_client_close(next));
}

TEST(structs_may_be_older_or_newer) {
  /* Allocated, so that a read past its end would be caught. */
  size_t older_size = offsetof(ak_exec_options, env);
  void *older = malloc(older_size);
  memcpy(older, &(ak_exec_options){.struct_size = older_size, .work_dir = "/usr"}, older_size);
  ak_session_info *info;
  OK(ak_cli_exec_cmd(0, "pwd", older, &info));
  CHECK_TEXT(info->output_text, "/usr\n");
  ak_free(info);
  free(older);

  struct {
    ak_exec_options known;
    uint64_t added;
  } newer = {.known.struct_size = sizeof newer};
  OK(ak_cli_exec_cmd(0, "true", &newer.known, &info));
  ak_free(info);
  newer.added = 1;
  CHECK_STATUS(ak_cli_exec_cmd(0, "true", &newer.known, &info), 401);
  CHECK_STATUS(ak_cli_exec_cmd(0, "true", &(ak_exec_options){.struct_size = 0}, &info), 401);
}

static void count_release(void *user_data) { ++*(int *)user_data; }

TEST(a_failed_call_leaves_user_data_with_the_caller) {
  int released = 0;
  ak_want want = {.struct_size = sizeof want, .bundle_name = "com.example.absent"};
  ak_agent_callbacks callbacks = {
      .struct_size = sizeof callbacks, .user_data = &released, .on_data = ignore_data, .release = count_release};
  ak_proxy proxy = 0;
  CHECK_STATUS(ak_agent_connect_agent_extension_ability(0, &want, "id", &callbacks, &proxy), AK_ERR_AGENT_NOT_FOUND);
  OK(ak_client_close(0));
  CHECK(released == 0 && proxy == 0);
}

TEST(every_status_has_a_text) {
  CHECK_TEXT(ak_error_message(AK_ERR_SESSION_NOT_FOUND), "The specified session does not exist.");
  CHECK_TEXT(ak_error_message(201), "Permission denied.");
  CHECK_TEXT(ak_error_message(-5), "Unknown error.");
}

TEST(a_sequence_gives_back_what_was_written_in_order) {
  ak_sequence *sequence;
  const char *texts[] = {"a", "中"}, *text;
  int64_t wide;
  double real;
  ak_bytes bytes;
  ak_strings strings;
  OK(ak_sequence_create(&sequence));
  OK(ak_sequence_write_long(sequence, INT64_MIN));
  OK(ak_sequence_write_double(sequence, -0.5));
  OK(ak_sequence_write_byte_array(sequence, (const uint8_t[]){0, 200}, 2));
  OK(ak_sequence_write_string_array(sequence, texts, 2));
  OK(ak_sequence_write_boolean(sequence, true));
  OK(ak_sequence_write_interface_token(sequence, "token"));
  CHECK_STATUS(ak_sequence_read_string(sequence, &text), AK_ERR_SEQUENCE_READ);
  OK(ak_sequence_read_long(sequence, &wide));
  OK(ak_sequence_read_double(sequence, &real));
  OK(ak_sequence_read_byte_array(sequence, &bytes));
  OK(ak_sequence_read_string_array(sequence, &strings));
  CHECK(wide == INT64_MIN && real == -0.5 && bytes.count == 2 && bytes.items[1] == 200 && strings.count == 2);
  CHECK_TEXT(strings.items[1], "中");
  bool flag = false;
  OK(ak_sequence_read_boolean(sequence, &flag));
  OK(ak_sequence_read_interface_token(sequence, &text));
  CHECK(flag && strcmp(text, "token") == 0);
  CHECK_STATUS(ak_sequence_read_long(sequence, &wide), AK_ERR_SEQUENCE_READ);
  ak_free(sequence);
}

TEST(a_sequence_holds_small_integers_and_arrays_of_every_type) {
  ak_sequence *sequence;
  OK(ak_sequence_create(&sequence));
  OK(ak_sequence_write_byte(sequence, INT8_MIN));
  OK(ak_sequence_write_short(sequence, INT16_MIN));
  OK(ak_sequence_write_char(sequence, 0x4e2d));
  OK(ak_sequence_write_short_array(sequence, (const int16_t[]){1, -2}, 2));
  OK(ak_sequence_write_char_array(sequence, NULL, 0));
  OK(ak_sequence_write_int_array(sequence, (const int32_t[]){INT32_MIN}, 1));
  OK(ak_sequence_write_long_array(sequence, (const int64_t[]){INT64_MAX}, 1));
  OK(ak_sequence_write_double_array(sequence, (const double[]){0.1}, 1));
  OK(ak_sequence_write_boolean_array(sequence, (const bool[]){false, true}, 2));
  CHECK_STATUS(ak_sequence_write_int_array(sequence, NULL, 1), AK_ERR_INVALID_PARAMETER);

  int8_t byte;
  int16_t small;
  uint16_t unit;
  OK(ak_sequence_read_byte(sequence, &byte));
  OK(ak_sequence_read_short(sequence, &small));
  OK(ak_sequence_read_char(sequence, &unit));
  CHECK(byte == INT8_MIN && small == INT16_MIN && unit == 0x4e2d);
  ak_shorts shorts;
  ak_chars chars;
  ak_ints ints;
  ak_longs longs;
  ak_doubles doubles;
  ak_booleans booleans;
  CHECK_STATUS(ak_sequence_read_char_array(sequence, &chars), AK_ERR_SEQUENCE_READ);
  OK(ak_sequence_read_short_array(sequence, &shorts));
  OK(ak_sequence_read_char_array(sequence, &chars));
  OK(ak_sequence_read_int_array(sequence, &ints));
  OK(ak_sequence_read_long_array(sequence, &longs));
  OK(ak_sequence_read_double_array(sequence, &doubles));
  OK(ak_sequence_read_boolean_array(sequence, &booleans));
  CHECK(shorts.count == 2 && shorts.items[1] == -2 && chars.count == 0 && ints.items[0] == INT32_MIN);
  CHECK(longs.items[0] == INT64_MAX && doubles.items[0] == 0.1 && !booleans.items[0] && booleans.items[1]);
  ak_free(sequence);
}

TEST(the_version_is_that_of_the_command) { run_shell("abilitykit --version | grep -Fx 'abilitykit %s'", ak_version()); }
