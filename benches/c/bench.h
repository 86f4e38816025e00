/* bench MODE COUNT [SIZE [GAP_MS]] does one piece of work COUNT times, and prints each time as JSON. */
#ifndef BENCH_H
#define BENCH_H

#include <abilitykit.h>

typedef struct {
  const char *name;
  void (*prepare)(void);
  void (*run_once)(void);
} Mode;

extern const Mode COMMAND_MODES[], HTTP_MODES[], MESSAGE_MODES[], DBUS_MODES[], QUERY_MODES[];
extern size_t size;
/* How often `run_once` is called, including the warm-up. */
extern int total_run_count;
/* `size` bytes of text. */
extern char *payload;
/* How many messages make one sample of a one-way mode. */
enum { BURST_SIZE = 100000 };

#define REQUIRE(condition) ((condition) ? (void)0 : exit_with_error(#condition))
#define OK(call) REQUIRE((call) == AK_OK)
void exit_with_error(const char *what) __attribute__((noreturn));

#endif
