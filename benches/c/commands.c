/* Commands and their output: abilitykit, a bare vfork and pipe, and bubblewrap. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench.h"

enum { BLOCK = 1 << 20, STREAM_BLOCKS = 1024 };

/* Returns how many bytes the program wrote. */
static size_t capture_output(char *const argv[], int pipe_size) {
  static char buffer[BLOCK];
  int out[2], err[2], status;
  REQUIRE(pipe2(out, O_CLOEXEC) == 0 && pipe2(err, O_CLOEXEC) == 0);
  if (pipe_size) fcntl(out[0], F_SETPIPE_SZ, pipe_size);
  pid_t child = vfork();
  if (child == 0) {
    dup2(out[1], 1), dup2(err[1], 2);
    execv(argv[0], argv);
    _exit(127);
  }
  close(out[1]), close(err[1]);
  size_t total = 0;
  for (ssize_t count; (count = read(out[0], buffer, sizeof buffer)) > 0;) total += count;
  while (read(err[0], buffer, sizeof buffer) > 0) {}
  close(out[0]), close(err[0]);
  REQUIRE(waitpid(child, &status, 0) == child && status == 0);
  return total;
}

static void run_command(const char *cmd, ak_exec_options options) {
  ak_session_info *info;
  options.struct_size = sizeof options;
  if (!options.work_dir) options.work_dir = getenv("BENCH_PROJECT");
  OK(ak_cli_exec_cmd(0, cmd, &options, &info));
  REQUIRE(info->exit_code == 0 && info->sandbox == AK_SANDBOX_FULL);
  ak_free(info);
}

static void run_confined(void) { run_command("true", (ak_exec_options){0}); }

static void run_unconfined(void) { capture_output((char *[]){"/bin/sh", "-c", "true", NULL}, 0); }

static void run_bubblewrap(void) {
  char *project = getenv("BENCH_PROJECT");
  capture_output((char *[]){"/usr/bin/bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--bind", project, project,
                     "--unshare-all", "--die-with-parent", "--chdir", project, "/bin/sh", "-c", "true", NULL}, 0);
}

/* No pooled sandbox matches a policy that has not been used before. */
static void run_with_new_policy(void) {
  static int call_count;
  char policy[64];
  snprintf(policy, sizeof policy, "{\"deny\":[\"absent-%d-%d\"]}", getpid(), call_count++);
  run_command("true", (ak_exec_options){.policy = policy});
}

static char **next_work_dir;

static void create_work_dirs(void) {
  next_work_dir = calloc(total_run_count, sizeof *next_work_dir);
  for (int index = 0; index < total_run_count; index++) {
    REQUIRE(asprintf(&next_work_dir[index], "%s/XXXXXX", getenv("BENCH_WORK_DIRS")) > 0);
    REQUIRE(mkdtemp(next_work_dir[index]));
  }
}

static void run_in_new_work_dir(void) { run_command("true", (ak_exec_options){.work_dir = *next_work_dir++}); }

static char *words[16];

/* BENCH_WORDS has a program and its arguments, one on each line. */
static void split_words(void) {
  char *rest = getenv("BENCH_WORDS");
  for (size_t index = 0; rest && index < 15; index++) words[index] = strsep(&rest, "\n");
  REQUIRE(freopen("/dev/null", "r", stdin));
}

static void run_command_line(void) { capture_output(words, 0); }

static void allocate_memory(void) { REQUIRE(mmap(NULL, 4ul << 30, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0) != MAP_FAILED); }

/* Writes a GiB to stdout: of Chinese if SIZE is 3, and else of ASCII. */
static void emit_output(void) {
  static char block[BLOCK + 2];
  size_t length = size == 3 ? BLOCK + 2 : BLOCK;
  for (size_t index = 0; index < length; index++) block[index] = size == 3 ? "中"[index % 3] : 'x';
  for (int i = 0; i < STREAM_BLOCKS; i++) REQUIRE(write(1, block, length) == (ssize_t)length);
  exit(0);
}

static char *format_emit_command(void) {
  static char command[4096];
  snprintf(command, sizeof command, "exec %s emit 1", getenv("BENCH_PROGRAM"));
  return command;
}

static void count_bytes(void *total, uint32_t event, const char *data, size_t len) {
  (void)data;
  if (event == AK_EVENT_STDOUT) *(size_t *)total += len;
}

static void stream_confined(void) {
  size_t total = 0;
  ak_session_callbacks callbacks = {.struct_size = sizeof callbacks, &total, count_bytes, NULL};
  ak_exec_options options = {.policy = getenv("BENCH_STREAM_POLICY"), .callbacks = &callbacks};
  run_command(format_emit_command(), options);
  REQUIRE(total == (size_t)BLOCK * STREAM_BLOCKS);
}

static void stream_unconfined(void) { REQUIRE(capture_output((char *[]){"/bin/sh", "-c", format_emit_command(), NULL}, BLOCK) == (size_t)BLOCK * STREAM_BLOCKS); }

const Mode COMMAND_MODES[] = {
    {"command", NULL, run_confined},
    {"vfork", NULL, run_unconfined},
    {"bubblewrap", NULL, run_bubblewrap},
    {"new-policy", NULL, run_with_new_policy},
    {"new-work-dir", create_work_dirs, run_in_new_work_dir},
    {"large-host", allocate_memory, run_confined},
    {"emit", emit_output, NULL},
    {"stream", NULL, stream_confined},
    {"pipe", NULL, stream_unconfined},
    {"command-line", split_words, run_command_line},
    {0},
};
