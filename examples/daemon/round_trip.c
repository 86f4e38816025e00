/* daemon -> gzip -> gzip -d -> daemon, with a pipe at each arrow. */
#include "round_trip.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <unistd.h>

#include "event_loop.h"

enum { CHUNK_BYTES = 1 << 16 };

static struct round_trip {
  ak_proxy proxy;
  uint64_t request_id;
  /* NULL while none runs. */
  uint8_t *bytes;
  size_t byte_count, generated_count, written_count, verified_count;
  event_source writer, reader;
  /* The two commands, and the reader. */
  int pending_count;
  char error[256];
} trip;

static void answer_request(void) {
  ak_sequence *reply = NULL;
  if (trip.error[0]) {
    ak_host_fail_request(trip.proxy, trip.request_id, trip.error);
  } else if (ak_sequence_create(&reply) == AK_OK && ak_sequence_write_long(reply, (int64_t)trip.verified_count) == AK_OK) {
    ak_host_reply(trip.proxy, trip.request_id, reply);
  }
  ak_free(reply);
}

static void finish_step(void) {
  if (--trip.pending_count > 0) return;
  close_source(&trip.writer);
  answer_request();
  free(trip.bytes);
  trip.bytes = NULL;
}

static void record_error(const char *error) {
  if (!trip.error[0]) snprintf(trip.error, sizeof trip.error, "%s", error);
}

static void close_reader(void) {
  if (trip.reader.fd < 0) return;
  close_source(&trip.reader);
  finish_step();
}

static void write_chunk(void) {
  if (trip.written_count == trip.generated_count) {
    size_t missing_count = trip.byte_count - trip.generated_count;
    ssize_t count = getrandom(trip.bytes + trip.generated_count, missing_count < CHUNK_BYTES ? missing_count : CHUNK_BYTES, 0);
    if (count < 0) err(1, "getrandom");
    trip.generated_count += (size_t)count;
  }
  ssize_t count = write(trip.writer.fd, trip.bytes + trip.written_count, trip.generated_count - trip.written_count);
  if (count > 0) trip.written_count += (size_t)count;
  if (trip.written_count == trip.byte_count || (count < 0 && errno != EAGAIN)) close_source(&trip.writer);
}

static void verify_chunk(void) {
  uint8_t chunk[CHUNK_BYTES];
  ssize_t count = read(trip.reader.fd, chunk, sizeof chunk);
  if (count < 0 && errno == EAGAIN) return;
  if (count > 0 && (size_t)count <= trip.written_count - trip.verified_count &&
      memcmp(chunk, trip.bytes + trip.verified_count, (size_t)count) == 0) {
    trip.verified_count += (size_t)count;
    return;
  }
  if (count != 0) record_error("the bytes came back changed");
  close_reader();
}

static void on_command_done(void *user_data, ak_status status, const char *detail, const ak_session_info *info) {
  (void)user_data;
  if (status != AK_OK || info->exit_code != 0) {
    record_error(status != AK_OK ? detail : "gzip failed");
    close_reader();
  }
  finish_step();
}

/* Takes both descriptors. The command runs in the default sandbox. */
static void start_command(ak_client client, const char *const *argv, int input_fd, int output_fd) {
  const int32_t stdio[] = {input_fd, output_fd, -1};
  ak_exec_options options = {.struct_size = sizeof options, .stdio = stdio};
  ak_status status = ak_cli_exec_argv_async(client, argv, &options, on_command_done, NULL);
  close(input_fd);
  close(output_fd);
  if (status != AK_OK) on_command_done(NULL, status, ak_last_error_detail(), NULL);
}

void start_round_trip(ak_client client, const ak_request *request, size_t byte_count) {
  int input[2], compressed[2], output[2];
  if (trip.bytes) {
    ak_host_fail_request(request->proxy, request->id, "a round trip is running");
    return;
  }
  if (pipe2(input, O_CLOEXEC | O_NONBLOCK) || pipe2(compressed, O_CLOEXEC) || pipe2(output, O_CLOEXEC | O_NONBLOCK)) err(1, "pipe2");
  trip = (struct round_trip){.proxy = request->proxy, .request_id = request->id, .bytes = malloc(byte_count), .byte_count = byte_count,
                             .writer = {input[1], write_chunk}, .reader = {output[0], verify_chunk}, .pending_count = 3};
  if (!trip.bytes) err(1, "malloc");
  add_source(&trip.writer, EPOLLOUT);
  add_source(&trip.reader, EPOLLIN);
  start_command(client, (const char *const[]){"gzip", "-1", NULL}, input[0], compressed[1]);
  start_command(client, (const char *const[]){"gzip", "-d", NULL}, compressed[0], output[1]);
}
