/* Poll mode, asynchronous calls, closing, and a broker that dies. */
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness.h"

typedef struct {
  ak_client client;
  atomic_int calls, status, nested;
  pthread_t thread;
} Completion;

static void complete(void *user_data, ak_status status, const char *detail, const ak_session_info *info) {
  Completion *completion = user_data;
  CHECK(status == AK_OK ? info && !*detail : !info && *detail);
  completion->nested = ak_client_dispatch(completion->client, 0);
  completion->thread = pthread_self();
  completion->status = status;
  completion->calls++;
}

static void dispatch_until_done(Completion *completion) {
  struct pollfd ready = {.events = POLLIN};
  OK(ak_client_fd(completion->client, &ready.fd));
  while (completion->calls == 0) {
    CHECK(poll(&ready, 1, -1) == 1);
    OK(ak_client_dispatch(completion->client, 0));
  }
}

TEST(poll_mode_runs_callbacks_only_inside_dispatch) {
  Completion completion = {.client = open_poll_client()};
  ak_session_info *info;
  OK(ak_cli_exec_cmd_async(completion.client, "true", NULL, complete, &completion));
  OK(ak_cli_exec_cmd(completion.client, "sleep 0.1", NULL, &info));
  CHECK(completion.calls == 0);
  dispatch_until_done(&completion);
  CHECK(completion.status == AK_OK && pthread_equal(completion.thread, pthread_self()) && completion.nested == 401);
  OK(ak_client_close(completion.client));
  CHECK(completion.calls == 1);
  ak_free(info);
}

static void ignore_event(void *user_data, uint32_t event, const char *data, size_t len) {
  (void)user_data, (void)event, (void)data, (void)len;
}

TEST(blocking_on_ones_own_callbacks_is_401) {
  ak_client client = open_poll_client();
  ak_session_callbacks callbacks = {.struct_size = sizeof callbacks, .on_event = ignore_event};
  ak_exec_options options = {.struct_size = sizeof options, .callbacks = &callbacks};
  ak_session_info *info, *none;
  CHECK_STATUS(ak_cli_exec_cmd(client, "yes", &options, &info), 401);
  options.background = true;
  OK(ak_cli_exec_cmd(client, "yes", &options, &info));
  CHECK_STATUS(ak_cli_wait_session(client, info->session_id, -1, &none), 401);
  OK(ak_cli_clear_session(client, info->session_id));
  OK(ak_client_close(client));
  ak_free(info);
}

TEST(closing_completes_each_call_once_and_ends_its_sessions) {
  for (int polled = 0; polled < 2; polled++) {
    Completion completion = {0};
    char sleeper[64];
    snprintf(sleeper, sizeof sleeper, "sleep 99.%d", getpid());
    OK(ak_client_open(&(ak_client_options){sizeof(ak_client_options), .poll = polled}, &completion.client));
    for (int i = 0; i < 3; i++) OK(ak_cli_exec_cmd_async(completion.client, sleeper, NULL, complete, &completion));
    WAIT_UNTIL(count_processes(sleeper) == 3);
    OK(ak_client_close(completion.client));
    CHECK(completion.calls == 3 && completion.status == AK_ERR_CLI_INTERNAL);
    WAIT_UNTIL(count_processes(sleeper) == 0);
  }
}

static void close_own_client(void *user_data, ak_status status, const char *detail, const ak_session_info *info) {
  Completion *completion = user_data;
  (void)status, (void)detail, (void)info;
  completion->status = ak_client_close(completion->client);
  completion->calls++;
}

TEST(a_callback_may_close_its_client) {
  static Completion completion;
  OK(ak_client_open(NULL, &completion.client));
  OK(ak_cli_exec_cmd_async(completion.client, "true", NULL, close_own_client, &completion));
  WAIT_UNTIL(completion.calls == 1);
  CHECK(completion.status == AK_OK);
}

TEST(a_killed_broker_fails_calls_and_is_replaced) {
  Completion pending = {.client = open_poll_client()}, next = {.client = pending.client};
  char sleeper[64];
  int fd, fd_after;
  snprintf(sleeper, sizeof sleeper, "sleep 99.%d", getpid());
  OK(ak_client_fd(pending.client, &fd));
  OK(ak_cli_exec_cmd_async(pending.client, sleeper, NULL, complete, &pending));
  WAIT_UNTIL(count_processes(sleeper) == 1);
  CHECK(kill(get_broker_pid(), SIGKILL) == 0);
  dispatch_until_done(&pending);
  CHECK(pending.status == AK_ERR_CLI_INTERNAL);
  WAIT_UNTIL(count_processes(sleeper) == 0);

  OK(ak_cli_exec_cmd_async(next.client, "true", NULL, complete, &next));
  dispatch_until_done(&next);
  OK(ak_client_fd(next.client, &fd_after));
  CHECK(next.status == AK_OK && fd == fd_after);
  OK(ak_client_close(next.client));
}

static void *run_commands(void *number) {
  char cmd[32], expected[32];
  snprintf(cmd, sizeof cmd, "echo %d", *(int *)number);
  snprintf(expected, sizeof expected, "%d\n", *(int *)number);
  for (int i = 0; i < 10; i++) {
    ak_session_info *info = run_command(cmd);
    CHECK_TEXT(info->output_text, expected);
    ak_free(info);
  }
  return NULL;
}

TEST(threads_share_the_default_client) {
  pthread_t threads[8];
  int numbers[8];
  for (int i = 0; i < 8; i++) numbers[i] = i, pthread_create(&threads[i], NULL, run_commands, &numbers[i]);
  for (int i = 0; i < 8; i++) pthread_join(threads[i], NULL);
}

static pthread_barrier_t start_barrier;

static void *open_and_close(void *unused) {
  pthread_barrier_wait(&start_barrier);
  OK(ak_client_close(open_poll_client()));
  return unused;
}

/* Each child has its own first call, and its own check for leaks as it exits. */
TEST(threads_that_race_to_the_first_call_leak_nothing) {
  for (int round = 0, status; round < 40; round++) {
    pid_t child = fork();
    if (child == 0) {
      pthread_t threads[4];
      pthread_barrier_init(&start_barrier, NULL, 4);
      for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, open_and_close, NULL);
      for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
      exit(0);
    }
    CHECK(waitpid(child, &status, 0) == child && status == 0);
  }
}

typedef struct {
  ak_client client;
  atomic_int outputs, exits;
  bool kills_broker;
} Watcher;

static void close_client_on_first_output(void *user_data, uint32_t event, const char *data, size_t len) {
  Watcher *watcher = user_data;
  ak_session_list *list = NULL;
  (void)data, (void)len;
  if (event == AK_EVENT_EXIT) watcher->exits++;
  if (event != AK_EVENT_STDOUT || watcher->outputs++ > 0) return;
  if (!watcher->kills_broker) {
    OK(ak_client_close(watcher->client));
    return;
  }
  CHECK(kill(get_broker_pid(), SIGKILL) == 0);
  WAIT_UNTIL(ak_cli_list_sessions(watcher->client, &list) == AK_OK);
  ak_free(list);
}

static void run_watched(Watcher *watcher) {
  ak_session_callbacks callbacks = {sizeof callbacks, watcher, .on_event = close_client_on_first_output};
  ak_session_info *info;
  OK(ak_client_open(NULL, &watcher->client));
  CHECK_STATUS(ak_cli_exec_cmd(watcher->client, "echo a; sleep 99", &(ak_exec_options){sizeof(ak_exec_options), .callbacks = &callbacks}, &info), AK_ERR_CLI_INTERNAL);
  CHECK(watcher->outputs == 1 && watcher->exits == 1);
}

TEST(a_foreground_commands_callback_may_close_its_client) { run_watched(&(Watcher){.kills_broker = false}); }

TEST(a_foreground_commands_callback_may_call_while_the_broker_dies) {
  Watcher watcher = {.kills_broker = true};
  run_watched(&watcher);
  OK(ak_client_close(watcher.client));
}
