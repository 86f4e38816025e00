#include "harness.h"

#include <stdarg.h>
#include <time.h>
#include <unistd.h>

static struct {
  const char *name;
  void (*run)(void);
} cases[256];
static size_t case_count;
static int report_fd = 2;

void register_test(const char *name, void (*run)(void)) {
  cases[case_count].name = name;
  cases[case_count++].run = run;
}

void fail_test(const char *file, int line, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  dprintf(report_fd, "%s:%d: ", file, line);
  vdprintf(report_fd, format, arguments);
  dprintf(report_fd, "\n");
  _exit(1);
}

long get_monotonic_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec;
}

void sleep_ms(int milliseconds) { nanosleep(&(struct timespec){milliseconds / 1000, milliseconds % 1000 * 1000000L}, NULL); }

long run_shell(const char *format, ...) {
  char command[2048], output[4096] = "";
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(command, sizeof command, format, arguments);
  va_end(arguments);
  FILE *pipe = popen(command, "r");
  CHECK(pipe);
  output[fread(output, 1, sizeof output - 1, pipe)] = '\0';
  if (pclose(pipe) != 0) fail_test(__FILE__, __LINE__, "%s failed: %s", command, output);
  return atol(output);
}

void install_example(const char *name) { run_shell("abilitykit install ../../examples/%s", name); }

void install_adder_service(void) {
  run_shell("mkdir -p ~/app/AppScope ~/app/entry/src/main && cp host ~/app/entry/src/main && cd ~/app &&"
        "echo '{app: {bundleName: \"com.example.service\"}}' >AppScope/app.json5 &&"
        "echo '{module: {name: \"entry\", extensionAbilities: [{name: \"Service\", type: \"service\", srcEntry: \"host\"}]}}'"
        "  >entry/src/main/module.json5 && abilitykit install .");
}

long get_broker_pid(void) { return run_shell("abilitykit ps --json | tr -c 0-9 ' '"); }

long get_only_host_pid(void) {
  long pid = run_shell("abilitykit ps --json | grep -o '\"pid\": *[0-9]*' | tr -c 0-9 ' '");
  CHECK(pid > 0);
  return pid;
}

long count_processes(const char *command_line) { return run_shell("pgrep -fx '%s' | wc -l", command_line); }

ak_session_info *run_command(const char *cmd) {
  ak_session_info *info;
  OK(ak_cli_exec_cmd(0, cmd, NULL, &info));
  return info;
}

ak_session_info *run_in_background(ak_client client, const char *cmd) {
  ak_exec_options options = {.struct_size = sizeof options, .background = true};
  ak_session_info *info;
  OK(ak_cli_exec_cmd(client, cmd, &options, &info));
  return info;
}

ak_client open_poll_client(void) {
  ak_client_options options = {.struct_size = sizeof options, .poll = true};
  ak_client client;
  OK(ak_client_open(&options, &client));
  return client;
}

int main(int argc, char **argv) {
  size_t chosen = 0;
  while (chosen < case_count && (argc != 2 || strcmp(cases[chosen].name, argv[1]) != 0)) chosen++;
  CHECK(chosen < case_count);

  report_fd = dup(2);
  cases[chosen].run();
  OK(ak_client_close(0));
  return 0;
}
