/* Administration. */
#include "harness.h"

#define ECHO "com.example.echo"

static char events[512];

static void record_event(void *user_data, uint32_t event, const char *bundle_name) {
  static const char *const NAMES[] = {"reset", "installed", "updated", "uninstalled", "cards", "skills"};
  (void)user_data;
  sprintf(strchr(events, 0), "%s %s;", NAMES[event], bundle_name);
}

static void record_release(void *user_data) { (void)user_data, strcat(events, "release;"); }

static void record_status(void *user_data, ak_status status, const char *detail) {
  (void)user_data, (void)detail;
  sprintf(strchr(events, 0), "done %d;", status);
}

static void record_install(void *user_data, ak_status status, const char *detail, const ak_install_report *report) {
  (void)user_data;
  sprintf(strchr(events, 0), "done %s;", status == AK_OK ? report->skill_names.items[0] : detail);
}

static void record_apps(void *user_data, ak_status status, const char *detail, const ak_app_list *apps) {
  (void)user_data;
  sprintf(strchr(events, 0), "done %s;", status == AK_OK ? apps->items[0]->bundle_name : detail);
}

static void expect_events(ak_client client, const char *expected) {
  WAIT_UNTIL(ak_client_dispatch(client, 0) == AK_OK && strlen(events) >= strlen(expected));
  CHECK_TEXT(events, expected);
  events[0] = '\0';
}

static const ak_watch_callbacks CALLBACKS = {sizeof CALLBACKS, NULL, record_event, record_release};

TEST(apps_are_installed_granted_listed_and_removed) {
  ak_install_report *report;
  ak_app_list *apps;
  OK(ak_app_install(0, "../../examples/echo", &(ak_install_options){sizeof(ak_install_options), .clone_index = 2}, &report));
  CHECK_TEXT(report->bundle_name, ECHO);
  /* It has a JavaScript agent, which is an error unless Node was found. */
  CHECK(report->agent_ids.count == 2 && report->errors.count == 0);
  ak_free(report);
  CHECK_STATUS(ak_app_install(0, "/nonexistent", NULL, &report), 401);

  ak_grant permission = {sizeof permission, ECHO, .value = "INTERNET"};
  OK(ak_app_grant(0, &permission));
  OK(ak_app_grant(0, &(ak_grant){sizeof(ak_grant), ECHO, .right = AK_RIGHT_READ_PATH, .value = "/usr/include"}));
  OK(ak_app_get_all_apps(0, &apps));
  CHECK(apps->count == 1 && apps->items[0]->writable_paths.count == 0 && strstr(apps->items[0]->json, "\"clones\":[2]"));
  CHECK_TEXT(apps->items[0]->permissions.items[0], "ohos.permission.INTERNET");
  CHECK_TEXT(apps->items[0]->read_only_paths.items[0], "/usr/include");
  ak_free(apps);

  OK(ak_app_revoke(0, &permission));
  OK(ak_app_uninstall(0, ECHO, 2));
  OK(ak_app_get_all_apps(0, &apps));
  CHECK(apps->items[0]->permissions.count == 0 && strstr(apps->items[0]->json, "\"clones\":[]"));
  ak_free(apps);
  permission.value = "INTERNT";
  CHECK_STATUS(ak_app_grant(0, &permission), 401);
  CHECK(strstr(ak_last_error_detail(), "did you mean ohos.permission.INTERNET"));
  permission.right = 99;
  CHECK_STATUS(ak_app_grant(0, &permission), 401);
  CHECK(strstr(ak_last_error_detail(), "right is 99"));
  OK(ak_app_uninstall(0, ECHO, 0));
  CHECK_STATUS(ak_app_uninstall(0, ECHO, 0), AK_ERR_BUNDLE_NOT_FOUND);
}

TEST(a_watch_reports_changes_across_a_broker_restart) {
  ak_client client = open_poll_client();
  ak_app_watcher watcher;
  ak_grant grant = {sizeof grant, "com.example.weather", .value = "MANAGE_SKILL"};
  CHECK_STATUS(ak_app_watch(client, 0, &CALLBACKS, &watcher), 401);
  OK(ak_app_watch(client, AK_WATCH_APPS | AK_WATCH_CARDS | AK_WATCH_SKILLS, &CALLBACKS, &watcher));
  OK(ak_app_install_async(client, "../../examples/weather", NULL, record_install, NULL));
  expect_events(client, "installed com.example.weather;skills com.example.weather;done weather;");
  OK(ak_app_grant_async(client, &grant, record_status, NULL));
  expect_events(client, "updated com.example.weather;done 0;");
  OK(ak_app_revoke_async(client, &grant, record_status, NULL));
  expect_events(client, "updated com.example.weather;done 0;");

  run_shell("abilitykit stop");
  expect_events(client, "reset ;");
  OK(ak_app_get_all_apps_async(client, record_apps, NULL));
  expect_events(client, "done com.example.weather;");
  install_example("daemon/app");
  OK(ak_agent_delete_agent_card(0, "com.example.daemon", "status"));
  expect_events(client, "installed com.example.daemon;cards com.example.daemon;cards com.example.daemon;");
  OK(ak_app_uninstall_async(client, "com.example.weather", 0, record_status, NULL));
  expect_events(client, "uninstalled com.example.weather;skills com.example.weather;done 0;");

  OK(ak_app_unwatch(watcher));
  OK(ak_app_uninstall(client, "com.example.daemon", 0));
  expect_events(client, "release;");
  CHECK_STATUS(ak_app_unwatch(watcher), 401);
  OK(ak_app_watch(client, AK_WATCH_APPS, &CALLBACKS, &watcher));
  OK(ak_client_close(client));
  CHECK_TEXT(events, "release;");
}
