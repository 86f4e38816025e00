/* A daemon with one epoll loop. It serves an agent and a service, watches the cards, and runs confined commands. */
#include <abilitykit.h>
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>

#include "event_loop.h"
#include "round_trip.h"

enum { REQUEST_ROUND_TRIP = 1, MAX_ROUND_TRIP_BYTES = 1 << 28 };

/* The data of a connection that has authenticated. */
typedef struct {
  unsigned message_count;
} session;

static ak_client client;
static size_t card_count;

static void check_status(ak_status status) {
  if (status != AK_OK) errx(1, "%s %s", ak_error_message(status), ak_last_error_detail());
}

static void on_auth(void *user_data, ak_proxy proxy, const char *data, size_t len) {
  session *state = strcmp(data, "example-token") == 0 ? calloc(1, sizeof *state) : NULL;
  (void)user_data, (void)len;
  if (state && ak_host_set_connection_data(proxy, state, free) == AK_OK) return;
  free(state);
  ak_host_close_connection(proxy, "the token is wrong");
}

static void on_data(void *user_data, ak_proxy proxy, const char *data, size_t len) {
  session *state = ak_host_get_connection_data(proxy);
  char answer[64];
  (void)user_data, (void)data, (void)len;
  if (state) ak_proxy_send_data(proxy, answer, (size_t)sprintf(answer, "%u: %zu cards", ++state->message_count, card_count));
  else ak_host_close_connection(proxy, "authenticate first");
}

static void on_call(void *user_data, const ak_request *request) {
  int64_t byte_count;
  (void)user_data;
  warnx("request %u from uid %lld", (unsigned)request->code, (long long)request->caller->uid);
  if (request->code == REQUEST_ROUND_TRIP && ak_sequence_read_long(request->data, &byte_count) == AK_OK && byte_count > 0 &&
      byte_count <= MAX_ROUND_TRIP_BYTES) {
    start_round_trip(client, request, (size_t)byte_count);
  } else {
    ak_host_fail_request(request->proxy, request->id, "expected request 1, with a byte count of up to 256 MiB");
  }
}

/* A failure makes the service manager start this daemon again. */
static void on_detached(void *user_data, ak_status status, const char *detail) {
  (void)user_data, (void)status;
  warnx("no longer serving: %s", detail);
  stop_loop(1);
}

static void on_cards(void *user_data, ak_status status, const char *detail, const ak_card_list *cards) {
  (void)user_data;
  if (status == AK_OK) card_count = cards->count;
  else warnx("cannot list the cards: %s", detail);
}

static void on_cards_changed(void *user_data, uint32_t event, const char *bundle_name) {
  (void)user_data, (void)event, (void)bundle_name;
  ak_agent_get_all_agent_cards_async(client, on_cards, NULL);
}

static void dispatch_callbacks(void) { check_status(ak_client_dispatch(client, 0)); }

static void handle_stop_signal(void) { stop_loop(0); }

static int open_signal_fd(void) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  sigprocmask(SIG_BLOCK, &signals, NULL);
  signal(SIGPIPE, SIG_IGN);
  return signalfd(-1, &signals, SFD_CLOEXEC);
}

int main(void) {
  ak_client_options options = {.struct_size = sizeof options, .poll = true};
  ak_watch_callbacks watch_callbacks = {.struct_size = sizeof watch_callbacks, .on_event = on_cards_changed};
  ak_ability ability = {.struct_size = sizeof ability, .bundle_name = "com.example.daemon", .descriptor = "example.RoundTrip",
                        .on_auth = on_auth, .on_data = on_data, .on_call = on_call, .on_detached = on_detached};
  event_source signal_source = {open_signal_fd(), handle_stop_signal}, client_source = {-1, dispatch_callbacks};
  ak_app_watcher watcher;
  ak_card_list *cards;

  check_status(ak_client_open(&options, &client));
  check_status(ak_client_fd(client, &client_source.fd));
  add_source(&signal_source, EPOLLIN);
  add_source(&client_source, EPOLLIN);

  /* Only start-up blocks. The watch precedes the listing, so that no change falls between them. */
  check_status(ak_app_watch(client, AK_WATCH_CARDS, &watch_callbacks, &watcher));
  check_status(ak_agent_get_all_agent_cards(client, &cards));
  card_count = cards->count;
  ak_free(cards);
  check_status(ak_host_serve(client, &ability));
  puts("ready");
  fflush(stdout);

  int exit_status = run_loop();
  check_status(ak_client_close(client));
  return exit_status;
}
