/*
 * Prints the result of one call as the JSON that Node would give, so that the Node tests can run through C too.
 *   exec WORK_DIR POLICY TRACKS_CHANGES CMD [NAME VALUE]...
 *   exec CHANGE_SET_ID
 */
#include <abilitykit.h>
#include <stdio.h>
#include <string.h>

#define MAX_VARIABLES 32

static void print_field(const char *name, const char *text, const char *suffix) {
  printf("\"%s\":\"", name);
  for (const unsigned char *byte = (const unsigned char *)(text ? text : ""); *byte; byte++)
    printf(*byte < ' ' || *byte == '"' || *byte == '\\' ? "\\u%04x" : "%c", *byte);
  printf("\"%s", suffix);
}

static void print_changes(const ak_changes *changes) {
  static const char *const KINDS[] = {"created", "modified", "deleted"};
  if (changes->change_set_id) print_field("changeSetId", changes->change_set_id, ",");
  if (changes->unsaved_count) printf("\"unsaved\":%zu,", changes->unsaved_count);
  printf("\"changes\":[");
  for (size_t index = 0; index < changes->count; index++) {
    printf(index ? ",{" : "{");
    print_field("path", changes->items[index].path, ",");
    print_field("kind", KINDS[changes->items[index].kind], "}");
  }
  printf("]");
}

static void print_denials(const ak_denial_list *denials) {
  printf("\"denials\":[");
  for (size_t index = 0; denials && index < denials->count; index++) {
    const ak_denial *denial = &denials->items[index];
    printf(index ? ",{" : "{");
    if (denial->allow_with) printf("\"allowWith\":%s,", denial->allow_with);
    print_field("kind", denial->kind, ",");
    print_field("target", denial->target, ",");
    printf("\"count\":%u}", denial->count);
  }
  printf("]");
}

static ak_status undo_changes(const char *id) {
  ak_changes *changes;
  ak_status status = ak_cli_undo_changes(0, id, &changes);
  if (status != AK_OK) return status;
  printf("{"), print_changes(changes), printf("}");
  return ak_free(changes), AK_OK;
}

static ak_status run_command(int argc, char **argv) {
  ak_env_var env[MAX_VARIABLES];
  ak_exec_options options = {sizeof options, argv[1], env, .policy = argv[2], .track_changes = !strcmp(argv[3], "true")};
  for (int index = 5; index + 1 < argc && options.env_count < MAX_VARIABLES; index += 2)
    env[options.env_count++] = (ak_env_var){argv[index], argv[index + 1]};
  ak_session_info *info;
  ak_status status = ak_cli_exec_cmd(0, argv[4], &options, &info);
  if (status != AK_OK) return status;
  printf("{"), print_field("status", info->status == AK_SESSION_STATUS_COMPLETED ? "completed" : "failed", ",");
  printf("\"result\":{\"exitCode\":%d,", info->exit_code);
  print_field("outputText", info->output_text, ",");
  print_field("errorText", info->error_text, ",");
  if (options.track_changes) print_changes(ak_session_get_changes(info)), printf(",");
  print_denials(ak_session_get_denials(info)), printf("}}");
  return ak_free(info), AK_OK;
}

int main(int argc, char **argv) {
  if (argc != 2 && argc < 5) return 2;
  ak_status status = argc == 2 ? undo_changes(argv[1]) : run_command(argc, argv);
  if (status != AK_OK) printf("{\"code\":%d,", status), print_field("message", ak_last_error_detail(), "}");
}
