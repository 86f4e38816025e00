/* Change tracking and undo from C. */
#include <limits.h>
#include <signal.h>
#include <stddef.h>
#include <unistd.h>

#include "harness.h"

static void store_undo_result(void *user_data, ak_status status, const char *detail, const ak_changes *changes) {
  CHECK(status == AK_OK && detail[0] == '\0' && changes->count == 1);
  *(_Atomic int *)user_data = changes->items[0].kind == AK_CHANGE_KIND_CREATED;
}

TEST(changes_are_listed_shown_and_undone) {
  char project[] = "/var/tmp/abilitykit-project.XXXXXX";
  ak_session_info *info;
  ak_change_set_list *sets;
  ak_changes *stored;
  ak_diff *diff;
  _Atomic int is_restored = 0;
  CHECK(mkdtemp(project));
  run_shell("echo 42 >%s/file", project);
  OK(ak_cli_exec_cmd(0, "rm file", &(ak_exec_options){sizeof(ak_exec_options), project, .track_changes = true}, &info));
  const ak_changes *changes = ak_session_get_changes(info);
  CHECK(changes->count == 1 && changes->items[0].kind == AK_CHANGE_KIND_DELETED && changes->unsaved_count == 0);
  CHECK_TEXT(changes->items[0].path, "file");

  OK(ak_cli_list_change_sets(0, project, &sets));
  CHECK(sets->count == 1 && sets->items[0].undo_of == NULL);
  CHECK_TEXT(sets->items[0].id, changes->change_set_id);
  OK(ak_cli_get_changes(0, changes->change_set_id, &stored));
  CHECK_TEXT(stored->summary, "deleted file");
  OK(ak_cli_get_change_diff(0, changes->change_set_id, &diff));
  CHECK(diff->len == strlen(diff->text) && strstr(diff->text, "\n-42\n"));
  CHECK_STATUS(ak_cli_undo_changes(0, "0", &stored), 16000003);
  OK(ak_cli_undo_changes_async(0, changes->change_set_id, store_undo_result, (void *)&is_restored));
  WAIT_UNTIL(is_restored);
  CHECK(run_shell("cat %s/file && rm -r %s", project, project) == 42);
  ak_free(diff), ak_free(stored), ak_free(sets), ak_free(info);
}

TEST(options_of_the_released_size_do_not_track_changes) {
  ak_session_info *info;
  ak_exec_options options = {offsetof(ak_exec_options, track_changes), .padding = 0xffff, .track_changes = true};
  CHECK(options.struct_size % sizeof(size_t) == 0);
  OK(ak_cli_exec_cmd(0, "true", &options, &info));
  CHECK(ak_session_get_changes(info) == NULL);
  ak_free(info);
}

static char *create_project(void) {
  static char project[PATH_MAX];
  snprintf(project, sizeof project, "%s/project", getenv("HOME"));
  run_shell("mkdir -p %s/src && cd %s && echo 42 >src/file && echo 7 >other", project, project);
  return project;
}

/* Covers names, types, modes, link targets and content. */
static long hash_tree(const char *path) {
  return run_shell("cd %s && { find . -printf '%%p %%y %%m %%l\\n'; find . -type f -exec cksum {} +; } | sort | cksum", path);
}

static ak_session_info *run_tracked(const char *project, const char *cmd, int64_t timeout) {
  ak_session_info *info;
  OK(ak_cli_exec_cmd(0, cmd, &(ak_exec_options){sizeof(ak_exec_options), project, .timeout = timeout, .track_changes = true}, &info));
  return info;
}

static void undo_and_free(ak_session_info *info) {
  ak_changes *undone;
  OK(ak_cli_undo_changes(0, ak_session_get_changes(info)->change_set_id, &undone));
  ak_free(undone), ak_free(info);
}

TEST(undo_works_after_a_timeout_and_after_kills) {
  const char *project = create_project();
  long expected_hash = hash_tree(project);
  ak_session_info *info = run_tracked(project, "rm -r src; kill -KILL $$", 0);
  CHECK(info->signal_number == SIGKILL);
  undo_and_free(info);
  CHECK(hash_tree(project) == expected_hash);
  info = run_tracked(project, "rm -r src; exec sleep 100", 2);
  CHECK(info->time_out);
  undo_and_free(info);
  CHECK(hash_tree(project) == expected_hash);

  ak_change_set_list *sets;
  ak_changes *undone;
  ak_exec_options options = {sizeof options, project, .background = true, .track_changes = true};
  OK(ak_cli_exec_cmd(0, "rm -r src; exec sleep 100", &options, &info));
  WAIT_UNTIL(run_shell("ls %s | wc -l", project) == 1);
  CHECK(kill(get_broker_pid(), SIGKILL) == 0);
  WAIT_UNTIL(ak_cli_list_change_sets(0, project, &sets) == AK_OK);
  CHECK(sets->count == 5);
  OK(ak_cli_undo_changes(0, sets->items[0].id, &undone));
  CHECK(hash_tree(project) == expected_hash);
  ak_free(undone), ak_free(sets), ak_free(info);
}

TEST(undo_refuses_later_edits_links_and_other_callers) {
  const char *project = create_project();
  ak_client app;
  ak_changes *undone;
  ak_diff *diff;
  ak_session_info *info = run_tracked(project, "rm src/file; echo 8 >other", 0);
  const char *id = ak_session_get_changes(info)->change_set_id;

  run_shell("cd %s && echo 9 >other && mv src ../outside && ln -s ../outside src", project);
  long edited_hash = hash_tree(project);
  CHECK_STATUS(ak_cli_undo_changes(0, id, &undone), 401);
  CHECK(strstr(ak_last_error_detail(), "other: modified later\n  src: no longer a directory"));
  CHECK(hash_tree(project) == edited_hash && run_shell("ls %s/../outside | wc -l", project) == 0);

  install_example("weather");
  OK(ak_client_open(&(ak_client_options){sizeof(ak_client_options), .act_as = "com.example.weather"}, &app));
  CHECK_STATUS(ak_cli_undo_changes(app, id, &undone), 201);
  CHECK_STATUS(ak_cli_get_change_diff(app, id, &diff), 201);
  OK(ak_client_close(app));

  OK(ak_cli_get_change_diff(0, id, &diff));
  CHECK(strstr(diff->text, "--- a/other\n+++ b/other\n@@ -1 +1 @@\n-7\n+8\n"));
  ak_free(diff), ak_free(info);
}

TEST(a_file_past_the_limit_is_reported) {
  const char *project = create_project();
  ak_changes *undone;
  run_shell("truncate -s 513M %s/large", project);
  ak_session_info *info = run_tracked(project, "rm large other", 0);
  const ak_changes *changes = ak_session_get_changes(info);
  CHECK(changes->unsaved_count == 1 && changes->unsaved[0].reason == AK_UNSAVED_REASON_FILE_TOO_LARGE);
  OK(ak_cli_undo_changes(0, changes->change_set_id, &undone));
  CHECK(undone->count == 1 && undone->unsaved_count == 1);
  CHECK_TEXT(undone->unsaved[0].path, "large");
  ak_free(undone), ak_free(info);
}
