/* A thread may exit, or be cancelled, in a callback or in the library. */
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "harness.h"

static atomic_int callback_count, cleanup_count, release_count;
static ak_client client;

static void count_result(void *user_data, ak_status status, const char *detail, const ak_session_info *info) {
  (void)user_data, (void)detail, (void)info;
  CHECK(status == AK_OK);
  callback_count++;
}

static void exit_thread(void *value, ak_status status, const char *detail, const ak_session_info *info) {
  count_result(value, status, detail, info);
  pthread_exit(value);
}

static void count_cleanup(void *argument) { (void)argument, cleanup_count++; }

static void *dispatch_forever(void *argument) {
  pthread_cleanup_push(count_cleanup, NULL);
  for (;;) OK(ak_client_dispatch(client, AK_TIMEOUT_NEVER));
  pthread_cleanup_pop(0);
  return argument;
}

static pthread_t start_thread(void *(*run)(void *)) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, run, NULL) == 0);
  return thread;
}

static void *join_thread(pthread_t thread) {
  void *value;
  CHECK(pthread_join(thread, &value) == 0);
  return value;
}

static void check_that_client_works(void) {
  int expected_count = callback_count + 1;
  OK(ak_cli_exec_cmd_async(client, "true", NULL, count_result, NULL));
  while (callback_count < expected_count) OK(ak_client_dispatch(client, AK_TIMEOUT_NEVER));
  OK(ak_client_close(client));
}

NATIVE_TEST(callbacks_continue_after_one_has_ended_the_library_thread) {
  for (int index = 1; index <= 2; index++) {
    OK(ak_cli_exec_cmd_async(0, "true", NULL, exit_thread, NULL));
    WAIT_UNTIL(callback_count == index);
  }
  OK(ak_cli_exec_cmd_async(0, "true", NULL, count_result, NULL));
  WAIT_UNTIL(callback_count == 3);
}

NATIVE_TEST(a_dispatching_thread_may_exit_in_a_callback) {
  client = open_poll_client();
  OK(ak_cli_exec_cmd_async(client, "true", NULL, exit_thread, &client));
  CHECK(join_thread(start_thread(dispatch_forever)) == &client && cleanup_count == 1);
  check_that_client_works();
}

static void pause_in_first_message(void *user_data, ak_proxy proxy, const char *data, size_t len) {
  (void)user_data, (void)proxy, (void)data, (void)len;
  if (++callback_count == 1) pause();
}

static void count_release(void *user_data) { (void)user_data, release_count++; }

NATIVE_TEST(a_thread_may_be_cancelled_in_a_callback) {
  ak_want want = {sizeof want, .bundle_name = "com.example.echo", .ability_name = "EchoAgent"};
  ak_agent_callbacks callbacks = {sizeof callbacks, .on_data = pause_in_first_message, .release = count_release};
  ak_proxy proxy;
  install_example("echo");
  client = open_poll_client();
  OK(ak_agent_connect_agent_extension_ability(client, &want, "echo", &callbacks, &proxy));
  OK(ak_proxy_send_data(proxy, "a", 1));
  pthread_t thread = start_thread(dispatch_forever);
  WAIT_UNTIL(callback_count == 1);
  CHECK(pthread_cancel(thread) == 0 && join_thread(thread) == PTHREAD_CANCELED && cleanup_count == 1);

  OK(ak_proxy_send_data(proxy, "b", 1));
  while (callback_count < 2) OK(ak_client_dispatch(client, AK_TIMEOUT_NEVER));
  check_that_client_works();
  CHECK(release_count == 1);
}

NATIVE_TEST(dispatch_is_a_cancellation_point) {
  client = open_poll_client();
  pthread_t thread = start_thread(dispatch_forever);
  CHECK(pthread_cancel(thread) == 0 && join_thread(thread) == PTHREAD_CANCELED && cleanup_count == 1);
  check_that_client_works();
}

static void *call_while_cancelled(void *argument) {
  pthread_cancel(pthread_self());
  ak_free(run_command("true"));
  callback_count++;
  pthread_testcancel();
  return argument;
}

NATIVE_TEST(other_calls_defer_cancellation) {
  CHECK(join_thread(start_thread(call_while_cancelled)) == PTHREAD_CANCELED && callback_count == 1);
}

/* Python ends each thread that calls into it while it shuts down. */
NATIVE_TEST(python_may_exit_during_callbacks) {
  run_shell("for run in 1 2 3; do /usr/bin/python3 ../../tests/c/tools/exit_during_callbacks.py || exit; done");
}
