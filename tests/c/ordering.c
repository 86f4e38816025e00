/* The order of callbacks relative to the return of a call. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "harness.h"

static void count_event(void *count, uint32_t event, const char *data, size_t len) {
  (void)event, (void)data, (void)len;
  ++*(atomic_int *)count;
}

static void count_call(void *count) { ++*(atomic_int *)count; }

static void count_result(void *count, ak_status status, const char *detail, const ak_session_info *info) {
  (void)detail, (void)info;
  CHECK(status == AK_OK);
  ++*(atomic_int *)count;
}

static ak_session_info *start_counting(ak_client client, const char *cmd, atomic_int *events) {
  ak_session_callbacks callbacks = {sizeof callbacks, events, .on_event = count_event};
  ak_exec_options options = {.struct_size = sizeof options, .callbacks = &callbacks, .background = true};
  ak_session_info *info;
  OK(ak_cli_exec_cmd(client, cmd, &options, &info));
  return info;
}

static void *kill_broker_once_running(void *command_line) {
  WAIT_UNTIL(count_processes(command_line) == 1);
  CHECK(kill(get_broker_pid(), SIGKILL) == 0);
  return NULL;
}

TEST(no_callback_follows_a_failed_exec) {
  atomic_int calls = 0;
  ak_client client = open_poll_client();
  ak_session_callbacks callbacks = {sizeof callbacks, &calls, count_event, .release = count_call};
  ak_exec_options options = {.struct_size = sizeof options, .callbacks = &callbacks, .yield_ms = 200000};
  ak_session_info *info;
  pthread_t killer;
  char sleeper[64];
  snprintf(sleeper, sizeof sleeper, "sleep 999.%d", getpid());
  pthread_create(&killer, NULL, kill_broker_once_running, sleeper);
  CHECK_STATUS(ak_cli_exec_cmd(client, sleeper, &options, &info), AK_ERR_CLI_INTERNAL);
  pthread_join(killer, NULL);
  OK(ak_client_close(client));
  CHECK(calls == 0);
  ak_free(run_command("true"));
}

TEST(no_callback_follows_a_refused_serve) {
  atomic_int calls = 0;
  ak_ability ability = {.struct_size = sizeof ability, .user_data = &calls, .on_exit = count_call};
  ak_free(run_command("true"));
  setenv("ABILITYKIT_HOST", "stale", 1);
  CHECK_STATUS(ak_host_run(&ability), 401);
  CHECK_STATUS(ak_host_serve(0, &ability), 401);
  CHECK(calls == 0);
}

TEST(no_client_waits_for_callbacks_that_the_waiting_thread_runs) {
  atomic_int events = 0;
  ak_client polled = open_poll_client();
  ak_session_info *brief = start_counting(polled, "sleep 0.2", &events), *endless = start_counting(polled, "cat", &events), *info;
  OK(ak_cli_wait_session(0, brief->session_id, 200000, &info));
  CHECK_STATUS(ak_cli_wait_session(0, endless->session_id, -1, &info), 401);
  OK(ak_cli_clear_session(0, endless->session_id));
  CHECK(events == 0);
  OK(ak_client_close(polled));
  CHECK(events == 2);
  ak_free(brief), ak_free(endless), ak_free(info);
}

TEST(the_result_of_an_ended_session_follows_its_events) {
  atomic_int events = 0, waits = 0, queries = 0;
  ak_client polled = open_poll_client();
  ak_session_info *started = start_counting(polled, "echo text", &events), *ended;
  OK(ak_cli_wait_session(polled, started->session_id, 200000, &ended));
  OK(ak_cli_wait_session_async(0, started->session_id, -1, count_result, &waits));
  /* One client's calls reach the session in order, so the wait has been dealt with by then. */
  OK(ak_cli_query_session_async(0, started->session_id, count_result, &queries));
  WAIT_UNTIL(queries == 1);
  CHECK(waits == 0);
  while (events < 2) OK(ak_client_dispatch(polled, -1));
  WAIT_UNTIL(waits == 1);
  OK(ak_client_close(polled));
  ak_free(started), ak_free(ended);
}

static void release_with_a_call(void *released) {
  ak_session_info *info;
  CHECK_STATUS(ak_cli_query_session(0, "none", &info), 35600032);
  ++*(atomic_int *)released;
}

static void ignore_event(void *user_data, uint32_t event, const char *data, size_t len) {
  (void)user_data, (void)event, (void)data, (void)len;
}

NATIVE_TEST(release_may_block_on_the_library) {
  enum { SUBSCRIPTIONS = 5000 };
  atomic_int released = 0;
  ak_session_info *ended = run_command("echo text");
  ak_session_callbacks callbacks = {sizeof callbacks, .user_data = &released, .on_event = ignore_event, .release = release_with_a_call};
  ak_subscription subscription;
  for (int i = 0; i < SUBSCRIPTIONS; i++) OK(ak_cli_subscribe_session(0, ended->session_id, &callbacks, &subscription));
  WAIT_UNTIL(released == SUBSCRIPTIONS);
  ak_free(ended);
}
