#ifndef SCENARIO_H
#define SCENARIO_H

#include <abilitykit.h>

/* The SKIP_RETURN_CODE in CMakeLists.txt. */
#define EXIT_SKIPPED 77

typedef struct scenario {
  const char *name;
  ak_status expected;
  ak_status (*run)(void);
  struct scenario *next;
} scenario;

extern scenario *scenarios;

/* Defines a function that must return AK_ERR_<name>. */
#define SCENARIO(name)                                                 \
  static ak_status cause_##name(void);                               \
  __attribute__((constructor)) static void add_##name(void) {        \
    static scenario entry = {#name, AK_ERR_##name, cause_##name, NULL}; \
    entry.next = scenarios;                                            \
    scenarios = &entry;                                                \
  }                                                                  \
  static ak_status cause_##name(void)

#endif
