/*
 * approvals PORT: approves one of two hosts, which both lead to an HTTP server on that port.
 * approvals SESSION_ID TARGET: prints the status of approving that request.
 */
#include <stdio.h>
#include <string.h>

#include "abilitykit.h"

static void on_request(void *user_data, const char *session_id, const char *kind, const char *target) {
  ++*(int *)user_data;
  ak_cli_resolve_approval(0, session_id, target, !strcmp(kind, "network") && !strncmp(target, "yes.test:", 9));
}

int main(int argc, char **argv) {
  if (argc == 3) return printf("%d\n", ak_cli_resolve_approval(0, argv[1], argv[2], true)) < 0;
  if (argc != 2) return 2;
  char command[128], policy[128];
  snprintf(command, sizeof command, "curl -s yes.test:%s/hello no.test:%s/hello", argv[1], argv[1]);
  snprintf(policy, sizeof policy, "{\"write\":[\"/absent\"],\"network\":{\"hostPorts\":[%s]}}", argv[1]);

  int request_count = 0;
  ak_approval_callbacks approvals = {.struct_size = sizeof approvals, .user_data = &request_count, .on_request = on_request};
  ak_exec_options options = {.struct_size = sizeof options, .policy = policy, .approvals = &approvals};
  ak_session_info *info;
  if (ak_cli_exec_cmd(0, command, &options, &info)) return fprintf(stderr, "%s\n", ak_last_error_detail()), 1;

  const ak_denial_list *denials = ak_session_get_denials(info);
  const ak_strings *warnings = ak_session_get_warnings(info);
  printf("%d requests; %s\n", request_count, info->output_text);
  for (size_t index = 0; index < denials->count; index++)
    printf("%s %s\n", denials->items[index].kind, denials->items[index].allow_with);
  for (size_t index = 0; index < warnings->count; index++) puts(warnings->items[index]);
  ak_free(info);
}
