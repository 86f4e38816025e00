/* Messages to an agent and back, and the same over a bare socket pair. */
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "bench.h"

static ak_client client;
static ak_proxy proxy;
static size_t answer_count;
static int pair[2];

static void on_data(void *user_data, ak_proxy from, const char *data, size_t len) {
  (void)user_data, (void)from, (void)data, (void)len;
  answer_count++;
}

static ak_proxy connect_as(void *identity) {
  ak_want want = {sizeof want, .bundle_name = "com.bench.c", .ability_name = "Agent", .device_id = getenv("BENCH_DEVICE")};
  ak_agent_callbacks callbacks = {sizeof callbacks, identity, .on_data = on_data};
  ak_proxy connected;
  OK(ak_agent_connect_agent_extension_ability(client, &want, "probe", &callbacks, &connected));
  return connected;
}

/* Poll mode, so that one thread sends and waits, as the D-Bus client's does. */
static void open_agent(void) {
  OK(ak_client_open(&(ak_client_options){sizeof(ak_client_options), .poll = true}, &client));
  proxy = connect_as(NULL);
}

static void send_and_wait(const char *text, size_t len) {
  size_t before = answer_count;
  OK(ak_proxy_send_data(proxy, text, len));
  while (answer_count == before) OK(ak_client_dispatch(client, -1));
}

static void run_round_trip(void) { send_and_wait(payload, size); }

/* The agent does not answer a message that begins with "#". */
static void send_burst(void) {
  payload[0] = '#';
  for (int i = 0; i < BURST_SIZE; i++) OK(ak_proxy_send_data(proxy, payload, size));
  send_and_wait("done", 4);
}

static void connect_and_disconnect(void) { OK(ak_agent_disconnect_agent_extension_ability(connect_as(&proxy))); }

static bool transfer_payload(int fd, bool reading) {
  for (size_t done = 0; done < size;) {
    ssize_t count = reading ? read(fd, payload + done, size - done) : write(fd, payload + done, size - done);
    if (count <= 0) return false;
    done += count;
  }
  return true;
}

static void open_pair(void) {
  REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
  if (fork() != 0) return;
  close(pair[0]);
  while (transfer_payload(pair[1], true) && transfer_payload(pair[1], false)) {}
  _exit(0);
}

static void run_socket_round_trip(void) { REQUIRE(transfer_payload(pair[0], false) && transfer_payload(pair[0], true)); }

const Mode MESSAGE_MODES[] = {
    {"round-trip", open_agent, run_round_trip},
    {"one-way", open_agent, send_burst},
    {"connect", open_agent, connect_and_disconnect},
    {"socket-pair", open_pair, run_socket_round_trip},
    {0},
};
