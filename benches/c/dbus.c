/* The same messages through D-Bus, with sd-bus on both sides. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <systemd/sd-bus.h>
#include <unistd.h>

#include "bench.h"

static sd_bus *bus;
static char service[64];

static sd_bus *open_bus(void) {
  sd_bus *opened;
  REQUIRE(sd_bus_new(&opened) >= 0 && sd_bus_set_address(opened, getenv("BENCH_BUS")) >= 0);
  REQUIRE(sd_bus_set_bus_client(opened, 1) >= 0 && sd_bus_start(opened) >= 0);
  return opened;
}

static int handle_echo(sd_bus_message *message, void *user_data, sd_bus_error *error) {
  const char *text;
  (void)user_data, (void)error;
  REQUIRE(sd_bus_message_read(message, "s", &text) >= 0);
  return sd_bus_reply_method_return(message, "s", text), 1;
}

static bool call_echo(const char *text) { return sd_bus_call_method(bus, service, "/", "bench.Echo", "Echo", NULL, NULL, "s", text) >= 0; }

static void start_service(void) {
  snprintf(service, sizeof service, "bench.Echo%d", getpid());
  if (fork() == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    bus = open_bus();
    REQUIRE(sd_bus_add_object(bus, NULL, "/", handle_echo, NULL) >= 0 && sd_bus_request_name(bus, service, 0) >= 0);
    for (int progress; (progress = sd_bus_process(bus, NULL)) >= 0;) {
      if (progress == 0) sd_bus_wait(bus, UINT64_MAX);
    }
    _exit(0);
  }
  bus = open_bus();
  while (!call_echo("")) usleep(1000);
}

static void run_round_trip(void) { REQUIRE(call_echo(payload)); }

static void send_burst(void) {
  for (int i = 1; i <= BURST_SIZE; i++) {
    REQUIRE(sd_bus_call_method_async(bus, NULL, service, "/", "bench.Echo", "Echo", NULL, NULL, "s", payload) >= 0);
    /* Without this the bus ends a sender whose receiver has fallen too far behind. */
    if (i % 1000 == 0) REQUIRE(call_echo("done"));
  }
}

const Mode DBUS_MODES[] = {{"dbus-round-trip", start_service, run_round_trip}, {"dbus-one-way", start_service, send_burst}, {0}};
