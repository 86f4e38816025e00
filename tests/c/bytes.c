/* Raw input and output, descriptors as stdio, and argument vectors. */
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "harness.h"

static const uint8_t GZIP_START[] = {0x1f, 0x8b, 0x00, 0xff};
#define PRINT_GZIP_START "printf '\\037\\213\\000\\377'"

typedef struct {
  char bytes[64];
  size_t length;
  int replacement_count;
} Collector;

static void collect_stdout(void *user_data, uint32_t event, const char *data, size_t len) {
  Collector *collector = user_data;
  if (event != AK_EVENT_STDOUT) return;
  CHECK(collector->length + len <= sizeof collector->bytes && data[len] == '\0');
  memcpy(collector->bytes + collector->length, data, len);
  collector->length += len;
}

static void count_replacement(void *user_data, uint32_t event) {
  CHECK(event == AK_EVENT_STDOUT);
  ((Collector *)user_data)->replacement_count++;
}

static ak_session_info *run_with_collector(const char *cmd, bool raw_output, Collector *collector) {
  ak_session_callbacks callbacks = {.struct_size = sizeof callbacks, .user_data = collector,
                                    .on_event = collect_stdout, .on_replaced_bytes = count_replacement};
  ak_exec_options options = {.struct_size = sizeof options, .raw_output = raw_output, .callbacks = &callbacks};
  ak_session_info *info;
  OK(ak_cli_exec_cmd(0, cmd, &options, &info));
  return info;
}

TEST(raw_output_is_unchanged) {
  Collector collector = {0};
  ak_session_info *info = run_with_collector(PRINT_GZIP_START "; printf '\\344\\270' >&2", true, &collector);
  CHECK(info->output_len == 4 && memcmp(info->output_text, GZIP_START, 4) == 0);
  CHECK(collector.length == 4 && memcmp(collector.bytes, GZIP_START, 4) == 0);
  CHECK_TEXT(info->error_text, "\344\270");
  CHECK(!ak_session_has_replaced_bytes(info, AK_EVENT_STDOUT) && collector.replacement_count == 0);
  ak_free(info);
}

TEST(text_with_replaced_bytes_is_flagged) {
  Collector collector = {0};
  /* Stderr has a U+FFFD of its own. */
  ak_session_info *info = run_with_collector(PRINT_GZIP_START "; printf '\\357\\277\\275' >&2", false, &collector);
  CHECK(info->output_len == 8 && collector.replacement_count == 1);
  CHECK(ak_session_has_replaced_bytes(info, AK_EVENT_STDOUT) && !ak_session_has_replaced_bytes(info, AK_EVENT_STDERR));
  CHECK(!ak_session_has_replaced_bytes(info, AK_EVENT_EXIT) && !ak_session_has_replaced_bytes(NULL, AK_EVENT_STDOUT));
  ak_free(info);
}

TEST(stdin_takes_any_bytes) {
  size_t size = 4 << 20;
  uint8_t *data = malloc(size + 1);
  for (size_t index = 0; index <= size; index++) data[index] = (uint8_t)(index * index >> 7);
  ak_exec_options options = {.struct_size = sizeof options, .raw_output = true, .background = true};
  ak_session_info *started, *info;
  OK(ak_cli_exec_cmd(0, "cat", &options, &started));
  CHECK_STATUS(ak_cli_write_stdin(0, started->session_id, data, size + 1), AK_ERR_INVALID_PARAMETER);
  OK(ak_cli_write_stdin(0, started->session_id, data, size));
  OK(ak_cli_close_stdin(0, started->session_id));
  OK(ak_cli_wait_session(0, started->session_id, AK_TIMEOUT_NEVER, &info));
  CHECK(info->output_len == size && memcmp(info->output_text, data, size) == 0);
  ak_free(started);
  ak_free(info);

  options = (ak_exec_options){.struct_size = sizeof options, .raw_output = true, .input = data, .input_len = size + 1};
  OK(ak_cli_exec_cmd(0, "cat", &options, &info));
  CHECK(info->output_len == size + 1 && memcmp(info->output_text, data, size + 1) == 0);
  ak_free(info);
  free(data);
}

TEST(an_argument_vector_is_not_parsed) {
  ak_session_info *info;
  OK(ak_cli_exec_argv(0, (const char *[]){"printf", "[%s]", "a b", "$HOME; *", "", NULL}, NULL, &info));
  CHECK_TEXT(info->output_text, "[a b][$HOME; *][]");
  CHECK(info->sandbox != AK_SANDBOX_UNCONFINED);
  ak_free(info);
  CHECK_STATUS(ak_cli_exec_argv(0, (const char *[]){"absent-program", NULL}, NULL, &info), AK_ERR_INVALID_PARAMETER);
  CHECK_TEXT(ak_last_error_detail(), "program \"absent-program\" is not on PATH");
  CHECK_STATUS(ak_cli_exec_argv(0, (const char *[]){NULL}, NULL, &info), AK_ERR_INVALID_PARAMETER);
  CHECK_STATUS(ak_cli_exec_argv(0, NULL, NULL, &info), AK_ERR_INVALID_PARAMETER);
  CHECK_TEXT(ak_last_error_detail(), "argv is null");
}

TEST(pipes_and_sockets_can_be_stdio) {
  int input[2], output[2];
  CHECK(pipe2(input, O_CLOEXEC) == 0 && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, output) == 0);
  ak_exec_options options = {.struct_size = sizeof options, .background = true, .stdio = (int32_t[]){input[0], output[0], -1}};
  ak_session_info *started, *info;
  OK(ak_cli_exec_cmd(0, "head -c 4; echo done >&2", &options, &started));
  CHECK(!(fcntl(input[0], F_GETFL) & O_NONBLOCK) && !(fcntl(output[0], F_GETFL) & O_NONBLOCK));
  close(input[0]);
  close(output[0]);
  CHECK(write(input[1], GZIP_START, 4) == 4);
  /* Stdin is still open, which must not delay the result. */
  OK(ak_cli_wait_session(0, started->session_id, AK_TIMEOUT_NEVER, &info));
  CHECK(info->exit_code == 0 && info->output_len == 0);
  CHECK_TEXT(info->error_text, "done\n");
  uint8_t received[8];
  CHECK(recv(output[1], received, sizeof received, MSG_DONTWAIT) == 4 && memcmp(received, GZIP_START, 4) == 0);
  CHECK(recv(output[1], received, sizeof received, MSG_DONTWAIT) == 0);
  ak_free(started);
  ak_free(info);
}
