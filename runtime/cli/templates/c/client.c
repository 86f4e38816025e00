// Asks the service for the sum of two numbers.
#include <abilitykit.h>
#include <stdio.h>
#include <stdlib.h>

enum { REQUEST_ADD = 1 };

static void check_status(ak_status status) {
  if (status == AK_OK) return;
  fprintf(stderr, "%s %s\n", ak_error_message(status), ak_last_error_detail());
  exit(1);
}

int main(int argc, char **argv) {
  ak_want want = {.struct_size = sizeof want, .bundle_name = "%bundle%", .ability_name = "Service"};
  ak_connect_options options = {.struct_size = sizeof options};
  ak_connection connection;
  ak_sequence *data, *reply;
  int64_t sum;
  if (argc != 3) {
    fprintf(stderr, "usage: %s NUMBER NUMBER\n", argv[0]);
    return 2;
  }
  check_status(ak_agent_connect_service_extension_ability(0, &want, &options, &connection));
  check_status(ak_sequence_create(&data));
  check_status(ak_sequence_write_int(data, atoi(argv[1])));
  check_status(ak_sequence_write_int(data, atoi(argv[2])));
  check_status(ak_remote_send_message_request(connection, REQUEST_ADD, data, AK_TF_SYNC, &reply));
  check_status(ak_sequence_read_long(reply, &sum));
  printf("%lld\n", (long long)sum);
  ak_free(data);
  ak_free(reply);
  check_status(ak_agent_disconnect_service_extension_ability(0, connection));
  return 0;
}
