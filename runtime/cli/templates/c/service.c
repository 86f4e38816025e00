// The broker starts this program, confined, at the first connection. To run it yourself, as under a debugger:
//   ABILITYKIT_SERVE=%bundle% entry/src/main/c/service
#include <abilitykit.h>
#include <stdio.h>

enum { REQUEST_ADD = 1 };

static ak_status add_numbers(const ak_request *request, const ak_sequence *reply) {
  int32_t left, right;
  ak_status status = ak_sequence_read_int(request->data, &left);
  if (status == AK_OK) status = ak_sequence_read_int(request->data, &right);
  if (status == AK_OK) status = ak_sequence_write_long(reply, (int64_t)left + right);
  return status;
}

// To answer later, keep `request->proxy` and `request->id`.
static void on_call(void *user_data, const ak_request *request) {
  ak_sequence *reply = NULL;
  (void)user_data;
  // `abilitykit logs %bundle%` shows this.
  fprintf(stderr, "request %u from process %lld\n", (unsigned)request->code, (long long)request->caller->pid);
  if (request->code != REQUEST_ADD) {
    ak_host_fail_request(request->proxy, request->id, "unknown request code");
  } else if (ak_sequence_create(&reply) != AK_OK || add_numbers(request, reply) != AK_OK) {
    ak_host_fail_request(request->proxy, request->id, ak_last_error_detail());
  } else {
    ak_host_reply(request->proxy, request->id, reply);
  }
  ak_free(reply);
}

int main(void) {
  ak_ability ability = {.struct_size = sizeof ability, .descriptor = "%bundle%.Adder", .on_call = on_call};
  if (ak_host_run(&ability) == AK_OK) return 0;
  fprintf(stderr, "%s\n", ak_last_error_detail());
  return 1;
}
