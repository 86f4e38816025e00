/* skillManager from C, against the example app. */
#include "harness.h"

TEST(a_sentence_leads_to_a_result) {
  ak_skill_match_list *matches;
  ak_skill_doc *doc;
  ak_skill_result *result;
  install_example("weather");
  OK(ak_skill_match(0, "forecast for the coming days", 0, &matches));
  CHECK(matches->count == 1);
  CHECK_TEXT(matches->items[0].function_name, "getForecast");
  OK(ak_skill_describe(0, matches->items[0].skill_name, NULL, &doc));
  CHECK(doc->function_count == 2 && doc->triggers.count == 5 && strstr(doc->functions[1].args_schema, "arg2"));

  ak_skill_call call = {sizeof call, .skill_name = "weather", .function_name = "getForecast", .args_json = "[\"北京\", 2]"};
  OK(ak_skill_execute(0, &call, &result));
  CHECK(result->code == 0 && strstr(result->result_json, "\"city\":\"Beijing\"") && result->err_code == NULL);
  ak_free(result);
  call.args_json = "[\"Atlantis\"]";
  OK(ak_skill_execute(0, &call, &result));
  CHECK(result->code == -1 && strstr(result->suggestion, "Oslo"));
  CHECK_TEXT(result->err_code, "ERR_NOT_FOUND");
  ak_free(result), ak_free(doc), ak_free(matches);
}

TEST(skill_queries_follow_their_flags) {
  ak_skill_info_list *all, *own;
  ak_skill_info *info;
  ak_client app;
  int fd;
  install_example("weather");
  OK(ak_skill_get_all_skill_infos(0, 0, AK_CURRENT_USER, &all));
  CHECK(all->count == 1 && all->items[0].description == NULL);
  OK(ak_skill_get_skill_info(0, "com.example.weather", "entry", "weather", AK_SKILL_INFO_FLAG_WITH_SRC_ENTRIES, AK_CURRENT_USER, &info));
  CHECK(info->src_entries.count == 1 && info->version_code == 1);
  CHECK_STATUS(ak_skill_get_skill_info(0, "com.example.weather", "other", "weather", 0, AK_CURRENT_USER, &info), 17700002);
  CHECK_STATUS(ak_skill_get_skill_infos(0, "com.example.absent", 0, AK_CURRENT_USER, &own), 17700001);
  CHECK_STATUS(ak_skill_open_uri(0, "file:///etc/passwd", &fd), 201);

  OK(ak_client_open(&(ak_client_options){sizeof(ak_client_options), .act_as = "com.example.weather"}, &app));
  OK(ak_skill_get_skill_infos_for_self(app, 0, &own));
  CHECK(own->count == 1);
  CHECK_STATUS(ak_skill_get_all_skill_infos(app, 0, AK_CURRENT_USER, &all), 201);
  OK(ak_client_close(app));
  ak_free(own), ak_free(info), ak_free(all);
}

static void write_skill(const char *name, const char *fields) {
  run_shell("mkdir -p ~/pack/%s && printf -- '---\\nname: %s\\n%s\\n---\\n' > ~/pack/%s/SKILL.md", name, name, fields, name);
}

TEST(an_agent_skill_is_described_and_its_script_runs) {
  ak_skill_doc *doc;
  ak_skill_info *info;
  ak_skill_match_list *matches;
  char command[1024];
  write_skill("deploy", "description: Deploys a site\\ncompatibility: Needs git\\nargument-hint: [a] [b]\\ndisable-model-invocation: true");
  run_shell("cd ~/pack && echo 'echo deployed' > deploy/run.sh && mv deploy renamed && abilitykit install . 2>&1");
  OK(ak_skill_describe(0, "deploy", NULL, &doc));
  CHECK_TEXT(doc->compatibility, "Needs git");
  CHECK(doc->disable_model_invocation);
  OK(ak_skill_match(0, "deploy the site", 0, &matches));
  CHECK(matches->count == 0);

  OK(ak_skill_get_skill_info(0, "skills.pack", "", "deploy", 0, AK_CURRENT_USER, &info));
  snprintf(command, sizeof command, "sh %s/run.sh", info->skill_path);
  ak_session_info *session = run_command(command);
  CHECK_TEXT(session->output_text, "deployed\n");
  ak_free(session), ak_free(info), ak_free(matches), ak_free(doc);
}

TEST(a_model_matches_across_languages) {
  ak_skill_match_list *before, *after;
  write_skill("player", "description: 播放音乐");
  run_shell("abilitykit install ~/pack");
  OK(ak_skill_match(0, "some jazz", 0, &before));
  run_shell("node ../../tests/node/support/embedding-model.mjs ~/model && abilitykit model install ~/model");
  OK(ak_skill_match(0, "some jazz", 0, &after));
  CHECK(before->count == 0 && after->count == 1);
  CHECK_TEXT(after->items[0].skill_name, "player");
  ak_free(before), ak_free(after);
}
