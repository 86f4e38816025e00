/* Each test runs in a process of its own, with a fresh state directory and broker. */
#ifndef HARNESS_H
#define HARNESS_H

#include <abilitykit.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

void register_test(const char *name, void (*run)(void));
void fail_test(const char *file, int line, const char *format, ...) __attribute__((noreturn, format(printf, 3, 4)));

#define TEST(name)                                                                \
  static void name(void);                                                         \
  __attribute__((constructor)) static void add_##name(void) { register_test(#name, name); } \
  static void name(void)
/* For tests of what a sanitizer or Valgrind would change: signal handlers, threads and memory use. */
#define NATIVE_TEST TEST

#define CHECK(condition) ((condition) ? (void)0 : fail_test(__FILE__, __LINE__, "%s", #condition))
#define CHECK_STATUS(call, expected)                                                                        \
  do {                                                                                                      \
    ak_status status_ = (call);                                                                             \
    if (status_ != (expected)) fail_test(__FILE__, __LINE__, "%s gave %d: %s", #call, status_, ak_last_error_detail()); \
  } while (0)
#define OK(call) CHECK_STATUS(call, AK_OK)
#define CHECK_TEXT(actual, expected)                                                                  \
  do {                                                                                                \
    const char *actual_ = (actual);                                                                   \
    if (!actual_ || strcmp(actual_, expected) != 0) fail_test(__FILE__, __LINE__, "%s is \"%s\"", #actual, actual_ ? actual_ : "NULL"); \
  } while (0)
/* Polls until the condition holds. The timeout only ends a failing test. */
#define WAIT_TIMEOUT_SECONDS 120
#define WAIT_UNTIL(condition)                                                                     \
  for (long deadline_ = get_monotonic_seconds() + WAIT_TIMEOUT_SECONDS; !(condition); sleep_ms(5)) { \
    if (get_monotonic_seconds() > deadline_) fail_test(__FILE__, __LINE__, "timed out: %s", #condition); \
  }

long get_monotonic_seconds(void);
void sleep_ms(int milliseconds);
/* Runs a shell command that must succeed, and returns the number that it prints, if any. */
long run_shell(const char *format, ...) __attribute__((format(printf, 1, 2)));
void install_example(const char *name);
/* Installs tools/host.c as the ability Service of com.example.service. */
void install_adder_service(void);
long get_broker_pid(void);
long get_only_host_pid(void);
/* How many processes have exactly this command line. */
long count_processes(const char *command_line);
ak_session_info *run_command(const char *cmd);
ak_session_info *run_in_background(ak_client client, const char *cmd);
ak_client open_poll_client(void);

#ifdef __cplusplus
}
#endif
#endif
