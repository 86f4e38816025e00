// The broker starts this program, confined, at the first connection. To run it yourself, as under a debugger:
//   ABILITYKIT_SERVE=%bundle% entry/src/main/c/agent
#include <abilitykit.h>
#include <stdio.h>

static void on_connect(void *user_data, ak_context context, const ak_want_info *want, ak_proxy proxy) {
  (void)user_data, (void)context, (void)proxy;
  // `abilitykit logs %bundle%` shows this.
  fprintf(stderr, "process %lld has connected\n", (long long)want->caller_pid);
}

static void on_data(void *user_data, ak_proxy proxy, const char *data, size_t len) {
  (void)user_data;
  if (ak_proxy_send_data(proxy, data, len) != AK_OK) ak_host_close_connection(proxy, ak_last_error_detail());
}

int main(void) {
  ak_ability ability = {.struct_size = sizeof ability, .on_connect = on_connect, .on_data = on_data};
  if (ak_host_run(&ability) == AK_OK) return 0;
  fprintf(stderr, "%s\n", ak_last_error_detail());
  return 1;
}
