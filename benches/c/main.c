#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "bench.h"

size_t size;
int total_run_count;
char *payload;

void exit_with_error(const char *what) {
  fprintf(stderr, "bench: %s failed: %s\n", what, ak_last_error_detail());
  exit(1);
}

static double get_time_us(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e6 + time.tv_nsec / 1e3;
}

/* Of all processors together, since most of the work is done in other processes. */
static double get_busy_time_us(void) {
  double up, idle;
  FILE *file = fopen("/proc/uptime", "r");
  REQUIRE(file && fscanf(file, "%lf %lf", &up, &idle) == 2);
  fclose(file);
  return get_time_us() * sysconf(_SC_NPROCESSORS_ONLN) - idle * 1e6;
}

static const Mode *find_mode(const char *name) {
  const Mode *tables[] = {COMMAND_MODES, HTTP_MODES, MESSAGE_MODES, DBUS_MODES, QUERY_MODES};
  for (size_t table = 0; table < sizeof tables / sizeof *tables; table++) {
    for (const Mode *mode = tables[table]; mode->name; mode++) {
      if (strcmp(mode->name, name) == 0) return mode;
    }
  }
  exit_with_error(name);
}

int main(int argc, char **argv) {
  REQUIRE(argc >= 3);
  const Mode *mode = find_mode(argv[1]);
  int count = atoi(argv[2]), gap_ms = argc > 4 ? atoi(argv[4]) : 0;
  size = argc > 3 ? strtoul(argv[3], NULL, 10) : 0;
  payload = memset(calloc(size + 1, 1), 'x', size);
  total_run_count = count + count / 10;
  if (mode->prepare) mode->prepare();
  for (int i = 0; i < count / 10; i++) mode->run_once();

  double *samples = malloc(count * sizeof *samples), busy = get_busy_time_us();
  for (int i = 0; i < count; i++) {
    if (gap_ms) usleep(gap_ms * 1000);
    double start = get_time_us();
    mode->run_once();
    samples[i] = get_time_us() - start;
  }
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  printf("{\"busy\":%.0f,\"peakMb\":%.1f,\"samples\":[", get_busy_time_us() - busy, usage.ru_maxrss / 1024.0);
  for (int i = 0; i < count; i++) printf(i ? ",%.3f" : "%.3f", samples[i]);
  puts("]}");
  return 0;
}
