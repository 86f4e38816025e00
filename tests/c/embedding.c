/* The library inside a host process that manages its own signals, children and descriptors. */
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness.h"

static void check_exit_code(void) {
  ak_session_info *info = run_command("exit 7");
  CHECK(info->exit_code == 7);
  ak_free(info);
}

TEST(a_host_may_ignore_sigchld) {
  signal(SIGCHLD, SIG_IGN);
  check_exit_code();
}

static atomic_int child_signals;

static void count_child_signal(int number) { (void)number, child_signals++; }

NATIVE_TEST(a_host_that_reaps_sees_only_its_own_children) {
  int status;
  pid_t own = fork();
  if (own == 0) _exit(42);
  CHECK(waitid(P_PID, own, &(siginfo_t){0}, WEXITED | WNOWAIT) == 0);
  signal(SIGCHLD, count_child_signal);
  check_exit_code();
  CHECK(waitpid(-1, &status, __WALL) == own && WEXITSTATUS(status) == 42);
  CHECK(waitpid(-1, &status, __WALL) == -1 && errno == ECHILD && child_signals == 0);
}

NATIVE_TEST(signals_stay_with_the_host) {
  signal(SIGPIPE, SIG_DFL);
  ak_session_info *info = run_in_background(0, "exec <&-; echo closed; sleep 99"), *now = NULL;
  WAIT_UNTIL((ak_free(now), ak_cli_query_session(0, info->session_id, &now), now->output_len > 0));
  ak_status status;
  WAIT_UNTIL((status = ak_cli_send_message(0, info->session_id, "x", 1)) != AK_OK);
  CHECK(status == AK_ERR_WRITE_FAILED);

  for (int number = 1; number < 32; number++) {
    struct sigaction action;
    CHECK(sigaction(number, NULL, &action) == 0 && (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN));
  }
  /* Blocked only now: if a library thread took it, the process would die. */
  sigset_t set;
  struct signalfd_siginfo received;
  sigemptyset(&set), sigaddset(&set, SIGUSR1), sigprocmask(SIG_BLOCK, &set, NULL);
  kill(getpid(), SIGUSR1);
  CHECK(read(signalfd(-1, &set, 0), &received, sizeof received) > 0 && received.ssi_signo == SIGUSR1);

  /* Writes to the socket of a dead broker. */
  kill(get_broker_pid(), SIGKILL);
  WAIT_UNTIL(ak_cli_exec_cmd(0, "true", NULL, &now) == AK_OK);
}

NATIVE_TEST(commands_start_clean_whatever_the_host_does) {
  sigset_t set;
  sigemptyset(&set), sigaddset(&set, SIGTERM), sigprocmask(SIG_BLOCK, &set, NULL);
  signal(SIGPIPE, SIG_IGN), signal(SIGINT, SIG_IGN);
  int inherited_pipe[2], listener = socket(AF_INET, SOCK_STREAM, 0);
  struct sockaddr_in loopback = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  CHECK(bind(listener, (struct sockaddr *)&loopback, sizeof loopback) == 0 && listen(listener, 1) == 0 && pipe(inherited_pipe) == 0);
  close(0), close(1), close(2);

  ak_session_info *info = run_command("yes | head -1; grep -E '^Sig(Blk|Ign)' /proc/self/status; cat; ls /proc/$$/fd");
  CHECK_TEXT(info->output_text, "y\nSigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n0\n1\n2\n");
  CHECK_TEXT(info->error_text, "");
  for (int fd = 0; fd <= 2; fd++) CHECK(fcntl(fd, F_GETFD) == -1);

  /* The pipe ends only if the broker has not kept a copy. */
  close(inherited_pipe[1]);
  CHECK(poll(&(struct pollfd){inherited_pipe[0], POLLIN, 0}, 1, 0) == 1);
}

NATIVE_TEST(a_forked_child_starts_afresh) {
  ak_client client;
  OK(ak_client_open(NULL, &client));
  ak_session_info *parents = run_in_background(client, "cat"), *info;
  int checked[2], status;
  CHECK(pipe(checked) == 0);
  check_exit_code();

  pid_t child = fork();
  if (child == 0) {
    CHECK_STATUS(ak_cli_exec_cmd(client, "true", NULL, &info), 401);
    CHECK_STATUS(ak_cli_query_session(0, parents->session_id, &info), AK_ERR_PERMISSION_DENIED);
    CHECK_STATUS(ak_cli_clear_session(0, parents->session_id), AK_ERR_PERMISSION_DENIED);
    check_exit_code();
    close(checked[1]);
    pause();
  }
  close(checked[1]);
  CHECK(read(checked[0], &status, 1) == 0);
  /* The child is alive, and must not be holding the command's stdin open. */
  OK(ak_cli_send_message(client, parents->session_id, "still here", 10));
  OK(ak_cli_close_stdin(client, parents->session_id));
  OK(ak_cli_wait_session(client, parents->session_id, -1, &info));
  CHECK_TEXT(info->output_text, "still here");
  kill(child, SIGKILL);
  CHECK(waitpid(child, &status, 0) == child && WIFSIGNALED(status));
}

NATIVE_TEST(dlclose_with_a_call_pending_is_harmless) { run_shell("./unload ../release/libabilitykit.so"); }

typedef struct {
  atomic_int events;
  char *owned;
} Listener;

static void run_command_and_sleep(void *user_data, uint32_t event, const char *data, size_t len) {
  Listener *listener = user_data;
  (void)event, (void)data, (void)len;
  check_exit_code();
  listener->events++;
  sleep_ms(20);
  CHECK_TEXT(listener->owned, "alive");
}

TEST(no_callback_runs_once_unsubscribe_has_returned) {
  ak_session_info *info = run_in_background(0, "while echo more; do sleep 0.001; done");
  for (int round = 0; round < 5; round++) {
    Listener *listener = calloc(1, sizeof *listener);
    listener->owned = strdup("alive");
    ak_session_callbacks callbacks = {sizeof callbacks, listener, .on_event = run_command_and_sleep};
    ak_subscription subscription;
    OK(ak_cli_subscribe_session(0, info->session_id, &callbacks, &subscription));
    WAIT_UNTIL(listener->events > 0);
    OK(ak_cli_unsubscribe_session(subscription));
    strcpy(listener->owned, "freed");
    free(listener->owned), free(listener);
    CHECK_STATUS(ak_cli_unsubscribe_session(subscription), 401);
  }
  ak_free(info);
}

/* A fork would make each page copy-on-write, so that the next write to it faults. `make bench` has the time. */
NATIVE_TEST(a_large_host_is_never_copied) {
  size_t size = 1ul << 30, page = 4096;
  struct rlimit files;
  getrlimit(RLIMIT_NOFILE, &files), files.rlim_cur = files.rlim_max, setrlimit(RLIMIT_NOFILE, &files);
  volatile char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise((void *)memory, size, MADV_NOHUGEPAGE);
  for (size_t offset = 0; offset < size; offset += page) memory[offset] = 1;

  struct rusage before, after;
  getrusage(RUSAGE_SELF, &before);
  check_exit_code();
  for (size_t offset = 0; offset < size; offset += page) memory[offset] = 2;
  getrusage(RUSAGE_SELF, &after);
  CHECK(after.ru_minflt - before.ru_minflt < (long)(size / page / 100));
}

static void *call_after_main(void *main_thread) {
  pthread_join((pthread_t)main_thread, NULL);
  check_exit_code();
  exit(0);
}

NATIVE_TEST(a_hosts_main_thread_may_exit_first) {
  pthread_t thread;
  pthread_create(&thread, NULL, call_after_main, (void *)pthread_self());
  pthread_exit(NULL);
}

static int count_large_pipes(void) {
  int count = 0;
  for (int fd = 3; fd < 1024; fd++) count += fcntl(fd, F_GETPIPE_SZ) > 64 << 10;
  return count;
}

NATIVE_TEST(few_pipes_are_grown_at_the_cost_of_the_users_quota) {
  for (int i = 0; i < 24; i++) {
    ak_session_info *info = run_in_background(0, "dd if=/dev/zero bs=1M count=1 status=none; sleep 99"), *now = NULL;
    WAIT_UNTIL((ak_free(now), ak_cli_query_session(0, info->session_id, &now), now->output_len == 1 << 20));
  }
  CHECK(count_large_pipes() > 0 && count_large_pipes() <= 8);
}

/* The kernel counts in-flight descriptors across all of a user's processes, against the sender's limit. */
NATIVE_TEST(a_call_whose_descriptors_cannot_be_sent_fails_alone) {
  ak_session_info *running = run_in_background(0, "cat"), *info;
  int pair[2], many[200] = {0};
  char control[CMSG_SPACE(sizeof many)] __attribute__((aligned(8))) = {0};
  struct msghdr message = {.msg_iov = &(struct iovec){"x", 1}, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
  *CMSG_FIRSTHDR(&message) = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof many), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  /* Root is exempt only while it has its capabilities. */
  if (geteuid() == 0) CHECK(seteuid(61009) == 0);
  CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0 && sendmsg(pair[0], &message, 0) == 1);
  CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){100, 1024}) == 0);
  CHECK_STATUS(ak_cli_exec_cmd(0, "true", NULL, &info), AK_ERR_CLI_INTERNAL);
  CHECK(strstr(ak_last_error_detail(), "limit on open files") && setrlimit(RLIMIT_NOFILE, &(struct rlimit){1024, 1024}) == 0);
  check_exit_code();
  OK(ak_cli_send_message(0, running->session_id, "still there", 11));
}
